"""The optimum of an episode: H undiscounted steps in the model frozen at its start. Terminals are worth 0."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ns_envs import checks
from ns_envs.model.base import Model
from ns_envs.model.memos import Recent
from ns_envs.solvers.induction import Induction
from ns_envs.solvers.lanes import LANES
from ns_envs.solvers.paths import path_of

GROUP_CELLS = 2**18  # episodes by states that are solved together,
GROUP_STEPS = 2**14  # within this many steps


class Stages(NamedTuple):
    """For each of n episodes, by the number of steps already taken."""

    values: np.ndarray  # (n, H + 1, S), zero at the last stage
    policy: np.ndarray  # (n, H, S) int32


def optimal_values(mdp: Model, times: Any, states: Any) -> np.ndarray:
    """The optimal value of each of some states, over the whole episode that holds the matching time.

    Rewards are not discounted, and terminal states are worth 0.

    Args:
        mdp: A model with an `episode_length`.
        times: An array of steps.
        states: An array of states, of the same shape.
    """
    length = _episode_length(mdp)
    size = max(1, min(GROUP_CELLS // mdp.n_states, max(GROUP_STEPS // length, LANES), mdp.source.block_steps))
    groups, places = np.divmod(mdp.model_times(times) // length, size)
    states, values = np.asarray(states), np.empty(groups.shape)
    if (
        states.shape != groups.shape
        or states.dtype.kind not in "iu"
        or np.any((states < 0) | (states >= mdp.n_states))
    ):
        raise ValueError(
            f"states={states!r} is not allowed: give one from 0 to {mdp.n_states - 1} for each time."
        )

    def solve(group: int) -> np.ndarray:
        starts = np.arange(group * size * length, min((group + 1) * size * length, mdp.horizon), length)
        return _solve(mdp, starts, False).values[:, 0]

    kept = mdp.cache.setdefault("episode values", Recent())
    for group in set(groups.ravel().tolist()):
        wanted = groups == group
        values[wanted] = kept.get(group, functools.partial(solve, group))[places[wanted], states[wanted]]
    return values


def optimal_stages(mdp: Model, times: Any) -> Stages:
    """The optimal values and actions at every stage of n episodes of H steps.

    Args:
        mdp: A model with an `episode_length`.
        times: A step in each of the episodes.

    Returns:
        A named tuple of `values` (n, H + 1, S) and `policy` (n, H, S), by the number of steps already taken.
    """
    times = np.atleast_1d(mdp.model_times(times))
    cells = (len(times) + LANES) * (_episode_length(mdp) + 1) * mdp.n_states
    checks.fits_in_memory(f"Plans for {len(times):,} episodes", 36 * cells, "Ask for fewer or shorter ones.")
    steps = mdp.source.block_steps
    parts = [_solve(mdp, times[first : first + steps], True) for first in range(0, len(times), steps)]
    return Stages._make(map(np.concatenate, zip(*parts, strict=True)))


def _episode_length(mdp: Model) -> int:
    if not mdp.episode_length:
        raise ValueError("This model has no episodes of fixed length: build it with episode_length=H.")
    return mdp.episode_length


def _solve(mdp: Model, times: np.ndarray, every_stage: bool) -> Stages:
    block, length = mdp.block(times), _episode_length(mdp)
    place, path = path_of(block)
    n, stages = len(path.run_end), length * every_stage
    solved = Stages(np.zeros((n, stages + 1, mdp.n_states)), np.zeros((n, stages, mdp.n_states), np.int32))
    induction = Induction(mdp.terminal, mdp.n_actions)
    first = 0
    while first < n:
        stop = min(first + LANES, path.run_end[first])
        frames = np.broadcast_to(np.minimum(first + np.arange(LANES), stop - 1), (length, LANES))
        induction.values[:] = 0
        kept = induction.prepend(block.tables, path, frames, every_stage)
        solved.values[first:stop, 0] = induction.values[:-1, : stop - first].T
        if every_stage:
            for whole, part in zip(solved, kept, strict=True):
                whole[first:stop, :length] = part.transpose(2, 0, 1)[: stop - first]
        first = stop
    return Stages(solved.values[place], solved.policy[place])
