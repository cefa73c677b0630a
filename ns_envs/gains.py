"""J*_t, the optimal gain of the model frozen at each time, with optimal policies and biases for planners.

Every answer is certified: see `ns_envs.solvers.windows`. Ranges are cut at multiples of the model's block
length and each piece is solved from a cold start, so no answer depends on what was asked before.
"""

from typing import Any

import numpy as np

from ns_envs import checks
from ns_envs.model.base import Model
from ns_envs.solvers.average_reward import Snapshot, policy_iteration
from ns_envs.solvers.driver import GainSolver
from ns_envs.solvers.elimination import good_ordering
from ns_envs.solvers.windows import ROUNDING, TOLERANCE, Plans

CACHED_PIECES = 512  # of at most 8,192 gains each: 32 MB
PLAN_CELLS = 2**20  # times by states that are solved together


def optimal_gains(mdp: Model, start: int, stop: int) -> np.ndarray:
    """J*_t from `start` up to `stop`."""
    refuse_terminal_states(mdp)
    checks.fits_in_memory(f"{stop - start:,} gains", 8 * (stop - start), "Ask for a range at a time.")
    gains = np.empty(stop - start)
    steps, end = mdp.source.block_steps, min(stop, mdp.horizon)
    for first in range(start - start % steps, end if start < end else 0, steps):
        low, high = max(first, start), min(first + steps, end)
        gains[low - start : high - start] = _piece(mdp, low, high)
    if stop > mdp.horizon:
        gains[max(end - start, 0) :] = _piece(mdp, mdp.horizon - 1, mdp.horizon)
    return gains


def optimal_plans(mdp: Model, times: Any, bias: bool = False) -> Plans:
    """At each of `times`: J*_t, an optimal action in each state and, if asked for, the optimal bias.

    The bias is zero in the first start state; without `bias` it has no columns. States that can never be
    reached get action 0 and the lowest bias.
    """
    refuse_terminal_states(mdp)
    times = np.atleast_1d(mdp.model_times(times))
    n, width = len(times), mdp.n_states
    checks.fits_in_memory(
        f"Plans for {n:,} times", n * width * (4 + 8 * bias), "Ask for fewer times at once."
    )
    plans = Plans(np.empty(n), np.empty((n, width), np.int32), np.empty((n, width * bias)))
    steps = max(1, min(mdp.source.block_steps, PLAN_CELLS // mdp.n_states, mdp.horizon))
    for first in range(0, n, steps):
        for whole, part in zip(plans, _solve(mdp, times[first : first + steps], True, bias), strict=True):
            whole[first : first + steps] = part
    if bias:
        reachable = mdp.reachable
        plans.bias[:] -= plans.bias[:, np.flatnonzero(mdp.start)[:1]]
        if not reachable.all():
            plans.bias[:, ~reachable] = plans.bias[:, reachable].min(axis=1, keepdims=True)
    return plans


def refuse_terminal_states(mdp: Model) -> None:
    if mdp.terminal.any():
        raise ValueError(
            "This model has terminal states, so it has no long-run gain. "
            "Give it an episode_length to measure regret by episode."
        )


def _piece(mdp: Model, start: int, stop: int) -> np.ndarray:
    pieces = mdp.cache.setdefault("gains", {})  # the least recently used comes first
    gains = pieces.pop((start, stop), None)
    if gains is None:
        gains = _solve(mdp, np.arange(start, stop), False, False).gain
    pieces[start, stop] = gains
    if len(pieces) > CACHED_PIECES:
        del pieces[next(iter(pieces))]
    return gains


def _solve(mdp: Model, times: np.ndarray, policy: bool, bias: bool) -> Plans:
    states = np.flatnonzero(mdp.reachable)
    if "ordering" not in mdp.cache:
        mdp.cache["ordering"] = good_ordering(mdp.moves, states)
    block = mdp.block(times)
    solver = GainSolver(block, mdp.cache["ordering"], policy, bias)
    while (row := solver.run()) is not None:
        frame = int(np.searchsorted(solver.row_of_frame, row))
        snapshot = Snapshot.of(block, frame).within(states)
        actions, h = np.zeros(mdp.n_states, np.int32), np.zeros(mdp.n_states)
        gain, h[states], actions[states] = policy_iteration(snapshot, solver.space.policy[states])
        solver.supply(_certified(snapshot, gain, h[states], states, times[frame]), actions, h)
    if len(solver.plans.gain) == len(times):
        return solver.plans
    return Plans._make(part[solver.row_of_frame] for part in solver.plans)


def _certified(snapshot: Snapshot, gain: np.ndarray, h: np.ndarray, states: np.ndarray, t: int) -> float:
    """The one gain that all states share."""
    scale = np.abs(snapshot.r).max()
    if np.ptp(gain) > max(TOLERANCE, ROUNDING * scale):
        low, high = gain.argmin(), gain.argmax()
        raise ValueError(
            f"At t={t} the optimal gain depends on the state: {gain[low]:.9g} from state {states[low]} and "
            f"{gain[high]:.9g} from state {states[high]}. Regret needs one gain: let every state reach the "
            "others, or give an episode_length. solve_average_reward(P, r) gives the gain of each state."
        )
    error = np.abs((snapshot.r + snapshot.drift(h)[0]).max(axis=1) - gain[0]).max()
    if not error <= max(2 * TOLERANCE, ROUNDING * (np.ptp(h) + scale)):
        raise ArithmeticError(
            f"At t={t} the optimal gain is {gain[0]:.9g}, but can be certified only to {error:.3g}: "
            f"the model mixes so slowly that its bias spans {np.ptp(h):.3g}."
        )
    return float(gain[0])
