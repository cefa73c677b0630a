"""The nodes of a planner's search, and what spares it work.

A node is valued once in a search, and searches that see the same model share their values: each value is
stamped with its search. A node's row is read from the model only when the snapshot has changed.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uintp

from ns_agents.planning.graph import ONE, Graph, children
from ns_envs import checks
from ns_envs.kernels.jit import hot
from ns_envs.model.tables import Block, certain_reward, expected_payoff

NEVER = -1
IMPOSSIBLE = 1e-100  # the weight of an entry of probability zero in the mean payoff of its next state


class Stretch(NamedTuple):
    """The model over consecutive times. The arrays up to `heuristic_row` have an entry for each time."""

    first: int
    block: Block
    snapshot: np.ndarray  # equal numbers, in any stretch, mean equal snapshots
    search: np.ndarray  # and equal searches
    depth: np.ndarray  # cut short where time runs out
    preferred: np.ndarray  # (times, S) actions that win ties, or empty
    heuristic_row: np.ndarray
    heuristic: np.ndarray  # (rows, S) the values of the leaves
    safe_lead: np.ndarray  # (rows,) a lead at depth 1 that the full search cannot overturn


class Nodes(NamedTuple):
    # The snapshot. A reward is a certain part, and a payoff that depends on the next state.
    certain: np.ndarray  # (S, A)
    mean: np.ndarray  # (nodes,) the mean payoff
    ending: np.ndarray  # (nodes,) the part of that mean paid for entering terminal states
    mass: np.ndarray  # (children,)
    payoff: np.ndarray  # (children,) its mean given that child; the node's mean if the row omits the child
    # The values.
    value: np.ndarray  # (depth, S)
    chance_value: np.ndarray  # (depth, nodes) without the certain reward
    is_worst_case: np.ndarray  # (depth, nodes) whether that value is the adversary's, or still the snapshot's
    root_q: np.ndarray  # (S, A)
    # The stamps of the above.
    state_snapshot: np.ndarray
    node_snapshot: np.ndarray
    state_search: np.ndarray
    node_search: np.ndarray
    # Scratch space.
    in_full: np.ndarray  # (1,) set to search to full depth even when the action is clear sooner
    queue: np.ndarray  # (depth, S) the states to value
    n_queued: np.ndarray
    node_queue: np.ndarray
    slot: np.ndarray  # a state's position among one node's children
    listed: np.ndarray
    worth: np.ndarray  # of each child of one node
    slope: np.ndarray
    place: np.ndarray


class Tree(NamedTuple):
    clock: np.ndarray
    max_depth: int
    discount: float
    lipschitz_p: float
    lipschitz_r: float
    published_backup: bool
    exact_adversary: bool
    sees_future: bool  # whether depth j has the model of j steps later, or the root's snapshot
    graph: Graph
    stretch: Stretch
    nodes: Nodes


def new_nodes(graph: Graph, depth: int) -> Nodes:
    (S, A), n = graph.node_of.shape, len(graph.first_distance)
    checks.fits_in_memory(f"A search of depth={depth}", 24 * depth * (S + n), "Use a smaller depth.")
    return Nodes(
        certain=np.zeros((S, A)),
        mean=np.zeros(n),
        ending=np.zeros(n),
        mass=np.zeros(graph.first_child[-1]),
        payoff=np.zeros(graph.first_child[-1]),
        value=np.zeros((depth, S)),
        chance_value=np.zeros((depth, n)),
        is_worst_case=np.zeros((depth, n), bool),
        root_q=np.zeros((S, A)),
        state_snapshot=np.full(S, NEVER),
        node_snapshot=np.full(n, NEVER),
        state_search=np.full((depth, S), NEVER),
        node_search=np.full((depth, n), NEVER),
        in_full=np.zeros(1, bool),
        queue=np.zeros((depth, S), uintp),
        n_queued=np.zeros(depth, uintp),
        node_queue=np.zeros(n, uintp),
        slot=np.zeros(S, uintp),
        listed=np.zeros(S),
        worth=np.zeros(S),
        slope=np.zeros(S),
        place=np.zeros((2, S), uintp),
    )


@hot
def expand(tree: Tree, root: int, now: int, depth: int) -> bool:
    """At each depth, queue the live states within reach that have no value yet. Say if there are any."""
    graph, nodes, search = tree.graph, tree.nodes, _stamp(tree, now, depth)
    if nodes.state_search[0, root] == search:
        return False
    nodes.queue[0, 0], nodes.n_queued[0], nodes.state_search[0, root] = root, 1, search
    for j in range(ONE, uintp(depth)):
        n = uintp(0)
        for parent in nodes.queue[j - ONE][: nodes.n_queued[j - ONE]]:
            for k in children(graph, graph.node_of[parent, 0]):
                state = graph.child[k]
                if nodes.state_search[j, state] != search and not graph.terminal[state]:
                    nodes.queue[j, n], nodes.state_search[j, state] = state, search
                    n += ONE
            if n == len(graph.terminal):
                break
        nodes.n_queued[j] = n
    return True


@hot
def queue_chance_nodes(tree: Tree, now: int, depth: int, j: Any) -> Any:
    """Read the model for the states queued at depth j. Queue and count their nodes that have no value."""
    graph, nodes, block = tree.graph, tree.nodes, tree.stretch.block
    frame = now + np.int64(j) * tree.sees_future
    snapshot, search, n = tree.stretch.snapshot[frame], _stamp(tree, now, depth), uintp(0)
    for state in nodes.queue[j][: nodes.n_queued[j]]:
        for action in range(uintp(graph.node_of.shape[1])):
            node = graph.node_of[state, action]
            if nodes.state_snapshot[state] != snapshot:
                nodes.certain[state, action] = certain_reward(block, frame, state, action)
            if nodes.node_snapshot[node] != snapshot:
                _read_row(tree, frame, block.tables.row_of[state, action], node)
                nodes.node_snapshot[node] = snapshot
            if nodes.node_search[j, node] != search:
                nodes.node_queue[n], nodes.node_search[j, node] = node, search
                nodes.is_worst_case[j, node] = False
                n += ONE
        nodes.state_snapshot[state] = snapshot
    return n


@hot
def may_stop_early(tree: Tree, root: int, now: int) -> bool:
    """Whether a search of depth 1 could save the full one."""
    known = tree.nodes.state_search[0, root] == tree.stretch.search[now]
    return not (known or tree.nodes.in_full[0]) and _safe_lead(tree, now) < np.inf


@hot
def clear_leader(tree: Tree, root: int, now: int) -> int:
    """After a search of depth 1, the action that no deeper search can overtake, or -1."""
    q, node_of = tree.nodes.root_q[root], tree.graph.node_of[root]
    first, floor = -1, tree.nodes.value[0, root] - _safe_lead(tree, now)
    for action in range(len(q)):
        if q[action] >= floor:
            first = action if first < 0 else first
            if node_of[action] != node_of[first] or q[action] > q[first]:  # more than a mere copy of it
                return -1
    return first


@hot
def _safe_lead(tree: Tree, now: int) -> float:
    return tree.stretch.safe_lead[tree.stretch.heuristic_row[now]]


@hot
def _stamp(tree: Tree, now: int, depth: int) -> int:
    """A search that is stopped early has a stamp of its own."""
    return (
        tree.stretch.search[now] if depth == tree.stretch.depth[now] else NEVER - 1 - tree.stretch.search[now]
    )


@hot
def _read_row(tree: Tree, frame: int, row: int, node: Any) -> None:
    (tables, frames), graph, nodes = tree.stretch.block, tree.graph, tree.nodes
    i, price = uintp(frame), frames.price[frame]
    first, stop = graph.first_child[node], graph.first_child[node + ONE]
    for k in range(first, stop):
        nodes.slot[graph.child[k]] = k
        nodes.mass[k] = nodes.payoff[k] = nodes.listed[k - first] = 0.0
    for w in range(uintp(frames.weight.shape[1])):
        weight, at = frames.weight[i, w], uintp(frames.component[i, w] * tables.n_rows + row)
        if weight == 0:  # such a component may be a later snapshot
            continue
        for entry in range(uintp(tables.first_entry[at]), uintp(tables.first_entry[at + ONE])):
            child, share = uintp(tables.successor[entry]), weight * tables.probability[entry]
            k = nodes.slot[child]
            if not first <= k < stop or graph.child[k] != child:  # an entry of probability zero at all times
                continue
            nodes.mass[k] += share
            if price != 0:
                nodes.listed[k - first] += share + IMPOSSIBLE
                nodes.payoff[k] += (share + IMPOSSIBLE) * tables.payoff[entry]
    mean, ending = expected_payoff(tree.stretch.block, frame, row), 0.0
    for k in range(first, stop if price != 0 else first):
        nodes.payoff[k] = (
            price * nodes.payoff[k] / nodes.listed[k - first] if nodes.listed[k - first] else mean
        )
        ending += graph.terminal[graph.child[k]] * nodes.mass[k] * nodes.payoff[k]
    nodes.mean[node], nodes.ending[node] = mean, ending
