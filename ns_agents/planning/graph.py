"""The shape of the search tree, which does not change with time.

A state's neighbourhood is where its moves can lead or the adversary can put mass. Pairs (s, a) with the same
row of P and the same neighbourhood share a chance node, whose children are that neighbourhood.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uintp

from ns_envs import NonStationaryMDP, checks
from ns_envs.kernels.jit import hot

ONE = uintp(1)  # indices are unsigned throughout, which spares numba's test for negative ones


class Graph(NamedTuple):
    terminal: np.ndarray  # (S,)
    node_of: np.ndarray  # (S, A)
    first_child: np.ndarray  # (nodes + 1,)
    child: np.ndarray  # each node's states, rising
    allowed: np.ndarray  # whether the adversary may put mass on that child
    first_distance: np.ndarray  # (nodes,)
    distance: np.ndarray  # each neighbourhood's flat metric; empty under the 0/1 metric
    shortest: float  # the least distance between two children of a node


def graph_of(mdp: NonStationaryMDP, with_distances: bool) -> Graph:
    name = f"search graph {with_distances}"
    if name not in mdp.cache:
        has_geometry = mdp.given_metric is not None or mdp.coordinates is not None
        mdp.cache[name] = _build(mdp, with_distances and has_geometry)
    return mdp.cache[name]


@hot
def children(graph: Graph, node: Any) -> range:
    """The positions of a chance node's children."""
    return range(graph.first_child[node], graph.first_child[node + ONE])


def _build(mdp: NonStationaryMDP, with_distances: bool) -> Graph:
    links = (mdp.moves.astype(np.int64) + 2 * mdp.successors.astype(np.int64)).sorted_indices()
    marked = np.split(2 * links.indices.astype(np.int64) + (links.data >= 2), links.indptr[1:-1])
    numbers: dict[bytes, int] = {}
    hood_of = np.array([numbers.setdefault(hood.tobytes(), len(numbers)) for hood in marked])
    hoods = [np.frombuffer(hood, np.int64) for hood in numbers]
    sizes = np.array([len(hood) for hood in hoods])

    row_of = mdp.block([0]).tables.row_of.astype(np.int64)
    nodes, node_of = np.unique(row_of * len(hoods) + hood_of[:, None], return_inverse=True)
    hood_of_node = nodes % len(hoods)
    n_children, n_distances = sizes[hood_of_node], sizes**2 * with_distances
    checks.fits_in_memory(
        "The search tree",
        24 * n_children.sum() + 16 * n_distances.sum(),
        "Use a model with fewer successors.",
    )
    distances = [mdp.distance(hood[:, None] // 2, hood // 2).ravel() for hood in hoods if with_distances]
    distance = np.concatenate([np.zeros(0), *distances])
    members = np.concatenate([hoods[hood] for hood in hood_of_node], dtype=np.uint32, casting="unsafe")
    return Graph(
        terminal=mdp.terminal,
        node_of=node_of.reshape(row_of.shape).astype(uintp),
        first_child=_offsets(n_children),
        child=members // 2,
        allowed=members % 2 == 1,
        first_distance=_offsets(n_distances)[hood_of_node],
        distance=distance,
        shortest=float(distance.min(where=distance > 0, initial=np.inf)) if with_distances else 1.0,
    )


def _offsets(sizes: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(sizes)).astype(uintp)
