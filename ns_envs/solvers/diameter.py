"""The diameter of a stationary MDP: a stochastic shortest path problem for each target state."""

import numpy as np
from scipy.sparse import csgraph

from ns_envs.solvers.average_reward import Snapshot
from ns_envs.solvers.chains import LEAK, PinnedChains


def diameter(snapshot: Snapshot) -> float:
    """The longest of the least expected travel times between two states."""
    moves = snapshot.moves()
    if csgraph.connected_components(moves, connection="strong")[0] > 1:
        return np.inf
    equations, backwards = PinnedChains(snapshot.rows, snapshot.row_of, moves), moves.T.tocsr()
    longest, targets = 0.0, set(range(len(snapshot.r)))
    farthest = 0
    while targets and longest < 1e-10 / LEAK:
        target = farthest if farthest in targets else max(targets)  # long trips first, to rule out the rest
        targets.remove(target)
        hops = csgraph.dijkstra(backwards, indices=target, unweighted=True)
        times = _travel_times(snapshot, equations, _approaching(snapshot, hops), target, longest)
        longest, farthest = max(longest, times.max()), int(times.argmax())
    return float(longest) if longest < 1e-10 / LEAK else np.inf


def _approaching(snapshot: Snapshot, hops: np.ndarray) -> np.ndarray:
    """A policy that surely arrives: in each state, the most promising action that can save a hop."""
    rows = snapshot.rows
    nearest = np.minimum.reduceat(hops[rows.indices], rows.indptr[:-1])[snapshot.row_of]
    return np.where(nearest < hops[:, None], (rows @ hops)[snapshot.row_of], np.inf).argmin(axis=1)


def _travel_times(
    snapshot: Snapshot, equations: PinnedChains, policy: np.ndarray, target: int, known: float
) -> np.ndarray:
    """Policy iteration, which stops early once no time exceeds `known`."""
    states, ones = np.arange(len(policy)), np.ones(len(policy))
    tried = set()
    while (key := policy.tobytes()) not in tried:
        tried.add(key)
        equations.pin(policy, [target])
        times = equations.totals(ones, 0)
        if times.max() <= known:
            break
        # Times from the states of a trap differ by less than rounding, so compare them with its centre's.
        centre = int(np.argmax(equations.visits(ones) * (states != target)))
        equations.pin(policy, [centre, target])
        relative = equations.totals(ones, [0, -times[centre]])
        step, chance = snapshot.drift(relative)
        saving = step[states, policy, None] - step
        margin = 1e-12 + 1e-14 * np.abs(relative) * chance.max(axis=1)
        policy = np.where((saving.max(axis=1) > margin) & (states != target), saving.argmax(axis=1), policy)
    return times
