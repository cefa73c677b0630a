"""Certified policy iteration along a path of frames, a window of steps at a time.

If the advantage r + P h - h - g is at most e at every pair (s, a), and at least -e at a policy's pairs,
then g is within e of the optimal gain, whatever h is. On a window, the policy is evaluated at eight nodes
and h, g and the frames are interpolated. Each advantage is then a polynomial of degree 14, which two sweeps
determine, plus a remainder bounded by the frames' measured distance from their interpolant. The steps up to
the first that fails are accepted, and the policy is improved there. A window of eight has only nodes.
"""

from typing import NamedTuple

import numpy as np

from ns_envs.kernels.jit import Record, hot, kernel
from ns_envs.model.tables import Tables
from ns_envs.solvers.bellman import (
    LaneFrames,
    evaluate_by_elimination,
    evaluate_by_iteration,
    spread_improvement,
    sweep,
)
from ns_envs.solvers.elimination import Factors
from ns_envs.solvers.interpolation import TOP_LEVEL, Grids
from ns_envs.solvers.lanes import LANES, blend, filled, first, highest, load, magnitude, maximum, store, total
from ns_envs.solvers.paths import FramePath

TOLERANCE = 5e-9  # of the rewards' unit
ROUNDING = 1e-15  # times the size of h replaces the tolerance if it is larger,
LOOSEST = 1e-6  # up to this share of the unit
WORK_PER_CALL = 3e7  # vector operations between chances for Ctrl-C: about 0.1 s
MOST_SWEEPS = 60  # of one evaluation by iteration
REST = 4  # evaluations by elimination before iteration gets another chance; each failure quadruples it
FEWEST_STEPS = 6  # from one change of policy to the next, for a window to repay its probes


class Plans(NamedTuple):
    """For each of some times: the optimal gain, an optimal action in each state, and a bias."""

    gain: np.ndarray
    policy: np.ndarray
    bias: np.ndarray


class Workspace(NamedTuple):
    """Arrays with a leading axis of two hold the nodes and then the probes."""

    states: np.ndarray  # rising, as memory is read fastest
    order: np.ndarray  # the same states, as they are eliminated
    unit: np.ndarray  # for each frame
    policy: np.ndarray
    numbers: np.ndarray
    h: np.ndarray
    advantage: np.ndarray
    future: np.ndarray
    scratch: np.ndarray
    progress: np.ndarray  # one record; `driver.GainSolver` lists its fields


@kernel
def advance(
    tables: Tables,
    path: FramePath,
    grids: Grids,
    factors: Factors,
    space: Workspace,
    out: Plans,
    patience: int | None,
) -> bool:
    """Fill `out` for a while, from frame `progress.frame` on. False means that frame cannot be certified.

    Policies are evaluated by iteration while that takes at most `patience` sweeps. With None they never are,
    and numba leaves that code out.
    """
    progress, states, policy, h = space.progress[0], space.states, space.policy, space.h
    progress.work = 0.0
    while progress.frame < len(out.gain) and progress.work < WORK_PER_CALL:
        t = progress.frame
        level = progress.level if progress.failures < 2 else 0
        unit = min(space.unit[t], space.unit[min(t + (LANES << level), path.run_end[t]) - 1])
        unit = max(unit, space.unit[t] / (LANES << level))  # a blend may fade to rewards with no spread
        level, weight_error, reward_error = _fit(
            path, grids, t, level, progress.sensitivity, TOLERANCE * unit / 2, space.numbers[0]
        )
        length = LANES << level if LANES << level < path.run_end[t] - t else path.run_end[t] - t

        mix = LaneFrames(path.component[t], path.term[t], space.numbers[0])
        iterating = False
        if patience is not None:
            iterating = _iterate(tables, mix, space, TOLERANCE * unit / 50, patience)
        if not iterating:
            if not evaluate_by_elimination(tables, mix, space.order, policy, h[0], space.scratch, factors, 1):
                return False
            progress.work += progress.elimination_cost
        sensitivity = sweep(tables, mix, states, h[0], space.future, space.advantage[0])
        if level:
            _interpolate(grids, level, space.numbers[0], space.numbers[1])
            _interpolate(grids, level, h[0], h[1])
            probes = LaneFrames(mix.component, mix.term, space.numbers[1])
            sweep(tables, probes, states, h[1], space.future, space.advantage[1])
        progress.work += 2 * progress.sweep_cost * tables.row_of.shape[1]

        progress.sensitivity = sensitivity * grids.lebesgue[TOP_LEVEL]
        remainder = reward_error + weight_error * sensitivity * grids.lebesgue[level]
        tolerance, trusted = _tolerance(h[0], unit, level, length)
        accepted, error = _certified_steps(space, grids, level, trusted, tolerance - remainder)
        _record(space, grids, level, t, accepted, out)
        improved = accepted < length and _improve(space, grids, level, accepted, tolerance / 4)
        progress.frame += accepted
        progress.failures = 0 if accepted else progress.failures + 1
        if progress.failures > 100 + 2 * len(states) or not (accepted or improved or level or iterating):
            return False
        if progress.failures > 6 and improved and not iterating:
            spread_improvement(tables, mix, space.order, policy, h[0], tolerance)
        _adapt(progress, level, accepted, length, improved, error / tolerance)
    return True


@hot
def _iterate(tables: Tables, mix: LaneFrames, space: Workspace, accuracy: float, patience: int) -> bool:
    """Evaluate the policy by iteration, unless that is resting after being slow, and say whether it was."""
    progress = space.progress[0]
    if progress.rest:
        progress.rest -= 1
        return False
    sweeps = evaluate_by_iteration(
        tables, mix, space.states, space.policy, space.h[0], space.scratch, accuracy, MOST_SWEEPS
    )
    progress.work += sweeps * progress.sweep_cost
    # Sweeps that did not converge count for several, since more of them will follow.
    progress.sweeps = sweeps if sweeps < MOST_SWEEPS else progress.sweeps + 4 * sweeps
    if progress.sweeps > patience:
        progress.rest = progress.last_rest = 4 * progress.last_rest if progress.last_rest else REST
        progress.sweeps = 0
    elif sweeps < MOST_SWEEPS:
        progress.last_rest = 0
    return True


@hot
def _adapt(progress: Record, level: int, accepted: int, length: int, improved: bool, error: float) -> None:
    """Choose the next window's level: long enough to reach the next change of policy, if accuracy allows."""
    if level and accepted < length and not improved:
        progress.top, progress.streak = level - 1, 0
    elif level == progress.top < TOP_LEVEL and accepted:
        progress.streak += accepted / length
        if (level and error < 1e-3) or progress.streak > 4:  # doubling multiplies the error by about 2**8
            progress.top, progress.streak = level + 1, 0
    if accepted == length:
        progress.usual = length if length > progress.usual else progress.usual
    elif accepted and improved:
        progress.usual += (accepted - progress.usual) / 4
    progress.level = 0
    while progress.level < progress.top and FEWEST_STEPS <= progress.usual > (LANES << progress.level) / 4:
        progress.level += 1


@kernel
def _fit(
    path: FramePath,
    grids: Grids,
    t: int,
    level: int,
    sensitivity: float,
    allowed: float,
    at_nodes: np.ndarray,
) -> tuple[int, float, float]:
    """The longest window up to `level` on which the frames are smooth, and their errors of interpolation."""
    while level:
        if t + (LANES << level) <= path.run_end[t]:
            weight_error = reward_error = 0.0
            for number in range(len(path.numbers)):
                values, worst = path.numbers[number : number + 1, t:], filled(0.0)
                for lane in range(LANES):
                    at_nodes[number, lane] = values[0, grids.nodes[level, lane]]
                for chunk in range(1 << level):
                    fitted = blend(grids.to_steps, (1 << level) - 1 + chunk, at_nodes, number)
                    worst = maximum(worst, magnitude(fitted - load(values, chunk)))
                weight_error += highest(worst) * (number < path.component.shape[1])
                reward_error += highest(worst) * path.reach[number]
                if reward_error + weight_error * sensitivity > allowed:
                    break
            else:
                return level, weight_error, reward_error
        level -= 1
    last = path.run_end[t] - 1
    for number in range(len(path.numbers)):
        for lane in range(LANES):
            at_nodes[number, lane] = path.numbers[number, t + lane if t + lane < last else last]
    return level, 0.0, 0.0


@hot
def _interpolate(grids: Grids, level: int, at_nodes: np.ndarray, at_probes: np.ndarray) -> None:
    for row in range(len(at_nodes)):
        store(at_probes, row, blend(grids.to_probes, level, at_nodes, row))


@hot
def _tolerance(h: np.ndarray, unit: float, level: int, length: int) -> tuple[float, int]:
    """The tolerance, and for how many steps rounding stays within it: a huge h swallows the rewards."""
    rounding = filled(TOLERANCE * unit)
    for row in range(len(h)):
        rounding = maximum(rounding, magnitude(load(h, row)) * ROUNDING)
    least = -highest(0.0 - rounding)
    if first(rounding) > LOOSEST * unit:
        return TOLERANCE * unit, 0
    if highest(rounding) > 2 * least:
        return first(rounding), 0 if level else 1
    return least, length


@kernel
def _certified_steps(
    space: Workspace, grids: Grids, level: int, length: int, allowed: float
) -> tuple[int, float]:
    """How many of the window's first steps pass, and the largest error at the policy's own pairs."""
    at_nodes, at_probes = space.advantage[0], space.advantage[1 if level else 0]
    n_actions = len(at_nodes) // len(space.policy)
    overshoot, error, buffer = (grids.lebesgue[level] - 1) / 2, 0.0, space.future
    for state in space.states:
        for action in range(n_actions):
            pair, chosen = state * n_actions + action, action == space.policy[state]
            a, b = load(at_nodes, pair), load(at_probes, pair)
            high, depth = highest(maximum(a, b)), highest(maximum(0.0 - a, 0.0 - b))
            bound = (depth if chosen and depth > high else high) + overshoot * (high + depth)
            if chosen and bound > error:
                error = bound
            if bound <= allowed:
                continue
            for chunk in range((length + LANES - 1) // LANES):
                at = (1 << level) - 1 + chunk
                value = blend(grids.nodes_share, at, at_nodes, pair)
                value += blend(grids.probes_share, at, at_probes, pair)
                value = magnitude(value) if chosen else value
                if not highest(value) <= allowed:
                    store(buffer, 0, value)
                    step = chunk * LANES
                    while step < length and buffer[0, step % LANES] <= allowed:
                        step += 1
                    length = step
                    break
            if length == 0:
                return length, error
    return length, error


@kernel
def _improve(space: Workspace, grids: Grids, level: int, step: int, margin: float) -> bool:
    """Make the policy greedy at one step of the window, and say whether it changed."""
    at_nodes, at_probes = space.advantage[0], space.advantage[1 if level else 0]
    n_actions = len(at_nodes) // len(space.policy)
    chunk, buffer = (1 << level) - 1 + step // LANES, space.scratch
    for lane in range(LANES):
        buffer[0, 0, lane] = grids.nodes_share[chunk, lane, step % LANES]
        buffer[1, 0, lane] = grids.probes_share[chunk, lane, step % LANES]
    nodes_share, probes_share = load(buffer[0], 0), load(buffer[1], 0)
    changed = False
    for state in space.states:
        best, choice = -np.inf, space.policy[state]
        for action in range(n_actions):
            pair = state * n_actions + action
            value = total(load(at_nodes, pair) * nodes_share + load(at_probes, pair) * probes_share)
            if action == space.policy[state]:
                value += margin + ROUNDING / 2 * abs(space.h[0, state, 0])
            if value > best:
                best, choice = value, action
        changed |= choice != space.policy[state]
        space.policy[state] = choice
    return changed


@kernel
def _record(space: Workspace, grids: Grids, level: int, t: int, steps: int, out: Plans) -> None:
    n_states, buffer = len(space.policy), space.future
    for start in range(0, steps, LANES):
        chunk = (1 << level) - 1 + start // LANES
        count = LANES if start + LANES < steps else steps - start
        store(buffer, 0, blend(grids.to_steps, chunk, space.h[0], n_states))
        for lane in range(count):
            out.gain[t + start + lane] = buffer[0, lane]
            for state in range(out.policy.shape[1]):
                out.policy[t + start + lane, state] = space.policy[state]
        for state in range(out.bias.shape[1]):
            store(buffer, 0, blend(grids.to_steps, chunk, space.h[0], state))
            for lane in range(count):
                out.bias[t + start + lane, state] = buffer[0, lane]
