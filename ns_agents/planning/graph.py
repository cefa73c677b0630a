"""The shape of the search tree, which does not change with time, and reading a snapshot into it.

A state's neighbourhood is where its moves can lead or the adversary can put mass. Equal neighbourhoods are
stored once, and pairs (s, a) with the same row of P and the same neighbourhood share a chance node.
"""

from typing import NamedTuple

import numpy as np
from numpy import uintp

from ns_envs import NonStationaryMDP, checks
from ns_envs.kernels.jit import hot
from ns_envs.model.tables import Block, certain_reward, expected_payoff

ONE = uintp(1)  # indices are unsigned throughout, which spares numba's test for negative ones
NEVER = -1
IMPOSSIBLE = 1e-100  # the weight of an entry of probability zero in the mean payoff of its next state


class Graph(NamedTuple):
    terminal: np.ndarray  # (S,)
    hood_of: np.ndarray  # (S,) each state's neighbourhood
    first_member: np.ndarray  # (neighbourhoods + 1,)
    member: np.ndarray  # each neighbourhood's states, rising
    allowed: np.ndarray  # whether the adversary may put mass on that member
    first_distance: np.ndarray  # (neighbourhoods + 1,)
    distance: np.ndarray  # each neighbourhood's flat metric; empty under the 0/1 metric
    shortest: float  # the least distance between two members of a neighbourhood
    node_of: np.ndarray  # (S, A)
    first_child: np.ndarray  # (nodes + 1,) a node has a child for each member of its neighbourhood


class Loaded(NamedTuple):
    """Each state and node as it is in the snapshot that it was last read from."""

    state_snapshot: np.ndarray  # (S,)
    certain: np.ndarray  # (S, A) the reward that does not depend on the next state
    node_snapshot: np.ndarray  # (nodes,)
    mean: np.ndarray  # (nodes,) the mean of the rest, the payoff
    ending: np.ndarray  # (nodes,) the part of that mean paid for entering terminal states
    mass: np.ndarray  # (children,)
    payoff: np.ndarray  # (children,) its mean given that child; the node's mean if the row omits the child
    slot: np.ndarray  # (S,) scratch: a state's position in one neighbourhood
    listed: np.ndarray  # (S,) scratch


def graph_of(mdp: NonStationaryMDP, with_distances: bool) -> Graph:
    name = f"search graph {with_distances}"
    if name not in mdp.cache:
        has_geometry = mdp.given_metric is not None or mdp.coordinates is not None
        mdp.cache[name] = _build(mdp, with_distances and has_geometry)
    return mdp.cache[name]


def nothing_loaded(graph: Graph) -> Loaded:
    n_states, n_nodes, n_children = len(graph.terminal), len(graph.first_child) - 1, graph.first_child[-1]
    return Loaded(
        state_snapshot=np.full(n_states, NEVER),
        certain=np.zeros(graph.node_of.shape),
        node_snapshot=np.full(n_nodes, NEVER),
        mean=np.zeros(n_nodes),
        ending=np.zeros(n_nodes),
        mass=np.zeros(n_children),
        payoff=np.zeros(n_children),
        slot=np.zeros(n_states, uintp),
        listed=np.zeros(n_states),
    )


@hot
def load(block: Block, frame: int, snapshot: int, graph: Graph, states: np.ndarray, out: Loaded) -> None:
    """Read some states and their nodes from a frame, unless they hold that snapshot already."""
    tables, frames = block
    i, price = uintp(frame), frames.price[frame]
    for state in states:
        hood = graph.hood_of[state]
        members = graph.member[graph.first_member[hood] : graph.first_member[hood + ONE]]
        n = uintp(len(members))
        for action in range(uintp(graph.node_of.shape[1])):
            if out.state_snapshot[state] != snapshot:
                out.certain[state, action] = certain_reward(block, frame, state, action)
            node, row = graph.node_of[state, action], tables.row_of[state, action]
            if out.node_snapshot[node] == snapshot:
                continue
            first = graph.first_child[node]
            for k in range(n):
                out.slot[members[k]] = k
                out.mass[first + k] = out.payoff[first + k] = out.listed[k] = 0.0
            for w in range(uintp(frames.weight.shape[1])):
                weight, at = frames.weight[i, w], uintp(frames.component[i, w] * tables.n_rows + row)
                if weight == 0:  # such a component may be a later snapshot
                    continue
                for entry in range(uintp(tables.first_entry[at]), uintp(tables.first_entry[at + ONE])):
                    child, share = uintp(tables.successor[entry]), weight * tables.probability[entry]
                    k = out.slot[child]
                    if k >= n or members[k] != child:  # an entry of probability zero at all times
                        continue
                    out.mass[first + k] += share
                    if price != 0:
                        out.listed[k] += share + IMPOSSIBLE
                        out.payoff[first + k] += (share + IMPOSSIBLE) * tables.payoff[entry]
            mean, ending = expected_payoff(block, frame, row), 0.0
            for k in range(n if price != 0 else uintp(0)):
                payoff = price * out.payoff[first + k] / out.listed[k] if out.listed[k] else mean
                out.payoff[first + k] = payoff
                ending += graph.terminal[members[k]] * out.mass[first + k] * payoff
            out.node_snapshot[node], out.mean[node], out.ending[node] = snapshot, mean, ending
        out.state_snapshot[state] = snapshot


def _build(mdp: NonStationaryMDP, with_distances: bool) -> Graph:
    links = (mdp.moves.astype(np.int64) + 2 * mdp.successors.astype(np.int64)).sorted_indices()
    marked = np.split(2 * links.indices.astype(np.int64) + (links.data >= 2), links.indptr[1:-1])
    numbers: dict[bytes, int] = {}
    hood_of = np.array([numbers.setdefault(hood.tobytes(), len(numbers)) for hood in marked])
    hoods = [np.frombuffer(hood, np.int64) for hood in numbers]
    sizes = np.array([len(hood) for hood in hoods])

    row_of = mdp.block([0]).tables.row_of.astype(np.int64)
    nodes, node_of = np.unique(row_of * len(hoods) + hood_of[:, None], return_inverse=True)
    n_children, n_distances = sizes[nodes % len(hoods)], sizes**2 * with_distances
    checks.fits_in_memory(
        "The search tree", 16 * (n_children.sum() + n_distances.sum()), "Use a model with fewer successors."
    )
    distances = [mdp.distance(hood[:, None] // 2, hood // 2).ravel() for hood in hoods if with_distances]
    members, distance = np.concatenate(hoods), np.concatenate([np.zeros(0), *distances])
    return Graph(
        terminal=mdp.terminal,
        hood_of=hood_of.astype(uintp),
        first_member=_offsets(sizes),
        member=(members // 2).astype(uintp),
        allowed=members % 2 == 1,
        first_distance=_offsets(n_distances),
        distance=distance,
        shortest=float(distance.min(where=distance > 0, initial=np.inf)) if with_distances else 1.0,
        node_of=node_of.reshape(row_of.shape).astype(uintp),
        first_child=_offsets(n_children),
    )


def _offsets(sizes: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(sizes)).astype(uintp)
