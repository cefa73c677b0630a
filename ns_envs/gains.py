"""J*_t, the optimal gain of the model frozen at each time, with optimal policies and biases for planners.

Every answer is certified: see `ns_envs.solvers.windows`, and `ns_envs.solvers.constrained` for a model with
a cost limit. Ranges are cut at multiples of the model's block length and each piece is solved from a cold
start, so no answer depends on what was asked before.
"""

from typing import Any

import numpy as np

from ns_envs import checks
from ns_envs.model.base import Model
from ns_envs.model.costs import lagrangian
from ns_envs.model.memos import Recent, of_tables
from ns_envs.model.tables import Block
from ns_envs.solvers import constrained
from ns_envs.solvers.average_reward import NOISE, Snapshot, Solution, policy_iteration
from ns_envs.solvers.driver import GainSolver
from ns_envs.solvers.elimination import Ordering, good_ordering
from ns_envs.solvers.paths import path_of
from ns_envs.solvers.units import levelled
from ns_envs.solvers.windows import ROUNDING, TOLERANCE, Plans

PLAN_CELLS = 2**20  # times by states that are solved together


def optimal_gains(mdp: Model, start: int, stop: int, prices: bool = False) -> np.ndarray:
    """J*_t from `start` up to `stop`, or else the `prices` of its cost limit."""
    refuse_terminal_states(mdp)
    checks.fits_in_memory(f"{stop - start:,} gains", 8 * (stop - start), "Ask for a range at a time.")
    gains = np.empty(stop - start)
    steps, end = mdp.source.block_steps, min(stop, mdp.horizon)
    for first in range(start - start % steps, end if start < end else 0, steps):
        low, high = max(first, start), min(first + steps, end)
        gains[low - start : high - start] = _piece(mdp, low, high, prices)
    if stop > mdp.horizon:
        gains[max(end - start, 0) :] = _piece(mdp, mdp.horizon - 1, mdp.horizon, prices)
    return gains


def optimal_plans(mdp: Model, times: Any, bias: bool = False) -> Plans:
    """The optimal gain, an optimal policy and, if asked for, the optimal bias, at each of n times.

    The gains are certified as in `NonStationaryMDP.optimal_gains`, but are blind to any cost limit. States
    that can never be reached get action 0 and the lowest bias.

    Args:
        mdp: A model with no terminal states.
        times: The steps at which the model is frozen.
        bias: Whether to give the bias.

    Returns:
        A named tuple of `gain` (n,), `policy` (n, S) and `bias` (n, S). The bias is 0 in the first start
            state, and has no columns unless it was asked for.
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


def optimal_mixes(mdp: Model, times: Any, policies: bool = False) -> tuple[np.ndarray, constrained.Mixes]:
    """For at most a block of times: the row of each, and in rows the optimum under the model's cost limit."""
    times, states = mdp.model_times(times), np.flatnonzero(mdp.reachable)
    (block, origin, unit), costs = _levelled(mdp, times, states), mdp.costs(times)
    assert costs is not None
    joint = lagrangian(block, costs)
    rows, path = path_of(joint)
    first_frames = np.flatnonzero(np.diff(rows, prepend=-1))
    reward_terms, start = path.term.shape[1] - costs.part.shape[1] - 1, np.flatnonzero(mdp.start)[0]
    search = constrained.new_search(joint.tables, _ordering(mdp), start, len(path.numbers), reward_terms)
    mixes = constrained.new_mixes(len(first_frames), mdp.n_states * policies)
    row, helped, stride = 0, 0, 1 + PLAN_CELLS // mdp.n_states**2  # Ctrl-C is heard between calls
    while row < len(first_frames):
        before, stop = row, min(row + stride, len(first_frames))
        row, count = constrained.advance(joint.tables, path, unit[first_frames], search, row, stop, mixes)
        if count > 0:
            continue
        frame, asked, helped = first_frames[row], search.asked, 1 + helped * (row == before)
        if count == constrained.INFEASIBLE:
            limit = costs.limit[frame]
            raise ValueError(
                f"At t={times[frame]} no policy keeps cost_limit={limit:.12g}: the least long-run cost is "
                f"{limit + search.excess[constrained.PROBE, 0]:.12g}. Give a higher cost_limit."
            )
        if count == constrained.SPLIT:
            raise ValueError(
                f"At t={times[frame]} the optimum under the cost limit divides its time between states that "
                "cannot reach each other, so no run can sustain it. Let every state reach the others."
            )
        if helped > constrained.MOST_ROUNDS:
            raise ArithmeticError(
                f"At t={times[frame]} the optimum under the cost limit cannot be certified."
            )
        weight, price = asked["reward_weight"].item(), asked["price"].item()
        snapshot = Snapshot.of(lagrangian(block, costs, price, weight), frame).within(states)
        solution = policy_iteration(snapshot, search.policies[constrained.PROBE, states])
        try:
            tolerance = TOLERANCE * (unit[frame] if weight else 1)
            _certify(snapshot, solution, weight * origin[frame], tolerance, states, times[frame])
        except ValueError as error:
            error.add_note(f"These are gains of {weight:g} * reward - {price:g} * (cost - cost_limit).")
            raise
        search.policies[constrained.PROBE, states] = solution.policy
        asked["gain"], asked["supplied"] = solution.gain[0], True
    return rows, mixes._replace(gain=mixes.gain + origin[first_frames])


def refuse_terminal_states(mdp: Model) -> None:
    if mdp.terminal.any():
        raise ValueError(
            "This model has terminal states, so it has no long-run gain. "
            "Give it an episode_length to measure regret by episode."
        )


def _piece(mdp: Model, start: int, stop: int, prices: bool) -> np.ndarray:
    def solved() -> np.ndarray:
        if not mdp.constraint:
            return _solve(mdp, np.arange(start, stop), False, False).gain[None]
        rows, mixes = optimal_mixes(mdp, np.arange(start, stop))
        return np.stack([mixes.gain[rows], mixes.price[rows]])

    return mdp.cache.setdefault("gains", Recent()).get((start, stop), solved)[int(prices)]


def _ordering(mdp: Model) -> Ordering:
    if "ordering" not in mdp.cache:
        mdp.cache["ordering"] = good_ordering(mdp.moves, mdp.in_natural_order(np.flatnonzero(mdp.reachable)))
    return mdp.cache["ordering"]


def _levelled(mdp: Model, times: np.ndarray, states: np.ndarray) -> tuple[Block, np.ndarray, np.ndarray]:
    """The block without its rewards' origin, and each frame's origin and unit."""
    block = mdp.block(times)
    if mdp.reward_unit:
        return block, np.zeros(len(times)), np.full(len(times), mdp.reward_unit)
    return of_tables(mdp.cache, "levelled", block.tables, lambda: levelled(block.tables, states)).of(block)


def _solve(mdp: Model, times: np.ndarray, policy: bool, bias: bool) -> Plans:
    states = np.flatnonzero(mdp.reachable)
    block, origin, unit = _levelled(mdp, times, states)
    ordering = _ordering(mdp)
    solver = GainSolver(block, unit, ordering, policy, bias)
    if (row := solver.run()) is not None:  # a long chain that fails from one end may be easy from the other
        turned = GainSolver(block, unit, ordering._replace(order=ordering.order[::-1].copy()), policy, bias)
        if turned.run() is None:
            solver, row = turned, None
    while row is not None:
        frame = int(np.searchsorted(solver.row_of_frame, row))
        snapshot = Snapshot.of(block, frame).within(states)
        solution = policy_iteration(snapshot, solver.space.policy[states])
        _certify(snapshot, solution, origin[frame], TOLERANCE * unit[frame], states, times[frame])
        actions, h = np.zeros(mdp.n_states, np.int32), np.zeros(mdp.n_states)
        h[states], actions[states] = solution.bias, solution.policy
        solver.supply(solution.gain[0], actions, h)
        row = solver.run()
    plans = solver.plans
    if len(plans.gain) < len(times):
        plans = Plans._make(part[solver.row_of_frame] for part in plans)
    return plans._replace(gain=plans.gain + origin)


def _certify(
    snapshot: Snapshot, solution: Solution, origin: float, tolerance: float, states: np.ndarray, t: int
) -> None:
    """Refuse a solution unless all states share one gain, which meets the optimality equations."""
    gain, h, policy = solution
    if np.ptp(gain) > max(tolerance, NOISE * np.abs(gain).max()):
        low, high = gain.argmin(), gain.argmax()
        raise ValueError(
            f"At t={t} the optimal gain depends on the state: {origin + gain[low]:.15g} from state "
            f"{states[low]} and {origin + gain[high]:.15g} from state {states[high]}. Regret needs one gain: "
            "let every state reach the others, or give an episode_length. solve_average_reward(P, r) gives "
            "the gain of each state."
        )
    error = np.abs((snapshot.r + snapshot.drift(h)[0]).max(axis=1) - gain[0]).max()
    earned = np.abs(snapshot.r[np.arange(len(policy)), policy]).max()
    if not error <= max(2 * tolerance, ROUNDING * np.ptp(h) + 4 * NOISE * earned):
        raise ArithmeticError(
            f"At t={t} the optimal gain is {origin + gain[0]:.9g}, but can be certified only to {error:.3g}: "
            f"the model mixes so slowly that its bias spans {np.ptp(h):.3g}."
        )
