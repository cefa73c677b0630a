"""Policy evaluation and the Bellman sweep of the average-reward problem, for eight frames at once.

`LaneFrames` holds the frames. `h` has a row of lanes for each state and then one for the gain g.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uintp

from ns_envs.kernels.jit import hot, kernel
from ns_envs.model.tables import Tables
from ns_envs.solvers.elimination import Factors, accumulate, count_visits, factorise, substitute
from ns_envs.solvers.lanes import Lanes, filled, first, highest, load, magnitude, maximum, store

LEAK = 1e-17  # gives a policy with several recurrent classes a finite bias, and is lost in rounding otherwise


class LaneFrames(NamedTuple):
    component: np.ndarray  # (W,)
    term: np.ndarray  # (V,)
    numbers: np.ndarray  # lanes: W weights, V coefficients and, if there are payoffs, W priced weights


@kernel
def sweep(
    tables: Tables,
    mix: LaneFrames,
    states: np.ndarray,
    h: np.ndarray,
    future: np.ndarray,
    advantage: np.ndarray,
) -> float:
    """Write r + P h - h - g for each pair (s, a). Return its largest derivative in a weight."""
    n_states, n_actions = tables.row_of.shape
    sensitivity = filled(0.0)
    for row in range(tables.n_rows):
        value, steepest = _future(tables, mix, h, row)
        store(future, row, value)
        sensitivity = maximum(sensitivity, steepest)
    for state in states:
        baseline = load(h, state) + load(h, n_states)
        for action in range(n_actions):
            value = load(future, tables.row_of[uintp(state), action]) - baseline
            store(advantage, state * n_actions + action, value + _certain(tables, mix, state, action))
    return highest(sensitivity)


@kernel
def evaluate_by_iteration(
    tables: Tables,
    mix: LaneFrames,
    states: np.ndarray,
    policy: np.ndarray,
    h: np.ndarray,
    scratch: np.ndarray,
    accuracy: float,
    most: int,
) -> int:
    """Relative value iteration from the present `h`, for at most `most` sweeps. Return their number."""
    steps, reward = scratch[0], scratch[1]
    _fill_rewards(tables, mix, states, policy, reward)
    for count in range(most):
        high = depth = filled(-np.inf)
        for i in range(len(states)):
            state = uintp(states[i])
            row = np.int64(tables.row_of[state, uintp(policy[state])])
            step = load(reward, i) - load(h, states[i])
            for w in range(len(mix.component)):
                step += load(mix.numbers, w) * _mean(tables, _at(tables, mix, w, row), h, filled(0.0))
            store(steps, i, step)
            high, depth = maximum(high, step), maximum(depth, 0.0 - step)
        store(h, len(policy), (high - depth) * 0.5)
        origin = load(h, states[0]) + load(steps, 0)
        for i in range(len(states)):
            store(h, states[i], load(h, states[i]) + load(steps, i) - origin)
        if highest(high + depth) <= accuracy:
            return count + 1
    return most


@kernel
def evaluate_by_elimination(
    tables: Tables,
    mix: LaneFrames,
    states: np.ndarray,
    policy: np.ndarray,
    h: np.ndarray,
    scratch: np.ndarray,
    factors: Factors,
    n_pins: int,
) -> bool:
    """Solve for the policy's gain and bias, and say whether the factors had room.

    The bias is a difference of totals collected on the way to the pin, so the pin must be often visited.
    """
    order, pin = factors.order, len(states) - 1
    reward, duration = scratch[0], scratch[1]
    for attempt in range(2):
        if not factorise(tables, policy, mix.component, mix.numbers, n_pins, LEAK, factors):
            return False
        for i in range(pin + 1):
            store(duration, i, 1.0)
        accumulate(factors, duration)
        if attempt or duration[pin, 0] <= 4 * len(states):
            break
        _pin_most_visited(factors, states, duration)
    _fill_rewards(tables, mix, order, policy, reward)
    accumulate(factors, reward)
    gain = load(reward, pin) / load(duration, pin)
    for i in range(pin):
        store(reward, i, load(reward, i) - gain * load(duration, i))
    store(reward, pin, 0.0)
    substitute(factors, reward)
    for i in range(pin + 1):
        store(h, order[i], load(reward, i))
    store(h, len(policy), gain)
    return True


@kernel
def spread_improvement(
    tables: Tables, mix: LaneFrames, states: np.ndarray, policy: np.ndarray, h: np.ndarray, margin: float
) -> None:
    """Improve the policy for the first lane by Gauss-Seidel sweeps up and down, which only raise `h`.

    A plain greedy step carries good news one move far, and so needs a round for each state of a long chain.
    """
    for i in range(2 * len(states)):
        state = states[i if i < len(states) else 2 * len(states) - 1 - i]
        for action in range(tables.row_of.shape[1]):
            value = _future(tables, mix, h, np.int64(tables.row_of[state, action]))[0]
            value += _certain(tables, mix, state, action) - load(h, len(policy))
            if first(value) > h[state, 0] + margin + 1e-14 * abs(h[state, 0]):
                store(h, state, value)
                policy[state] = action


@kernel
def _fill_rewards(
    tables: Tables, mix: LaneFrames, states: np.ndarray, policy: np.ndarray, reward: np.ndarray
) -> None:
    for i in range(len(states)):
        state = uintp(states[i])
        action = policy[state]
        payoff = _payoff(tables, mix, np.int64(tables.row_of[state, uintp(action)]))
        store(reward, i, payoff + _certain(tables, mix, states[i], action))


@hot
def _pin_most_visited(factors: Factors, states: np.ndarray, visits: np.ndarray) -> None:
    last = len(states) - 1
    for i in range(last):
        store(visits, i, 0.0)
    store(visits, last, 1.0)
    count_visits(factors, visits)
    best = last
    for i in range(last):
        if visits[i, 0] > visits[best, 0]:
            best = i
    pin, free = factors.order[best], 0
    for state in states:
        i = last if state == pin else free
        factors.order[i], factors.position[state] = state, i
        free += state != pin


@hot
def _future(tables: Tables, mix: LaneFrames, h: np.ndarray, row: int) -> tuple[Lanes, Lanes]:
    """A row's mean payoff plus P h, and how much that can move with one weight.

    Means are taken relative to one of the row's next states, so weights that miss a sum of 1 do no harm.
    """
    first_entry, successor = tables.first_entry, tables.successor
    possible = first_entry[_at(tables, mix, np.int64(0), row)]
    while tables.probability[uintp(possible)] == 0:  # a state out of reach may have a huge value
        possible += 1
    anchor = load(h, successor[uintp(possible)])
    value, steepest = _payoff(tables, mix, row), filled(0.0)
    for w in range(len(mix.component)):
        mean = _mean(tables, _at(tables, mix, w, row), h, 0.0 - anchor)
        value += load(mix.numbers, w) * mean
        steepest = maximum(steepest, magnitude(mean))
    return value + anchor, steepest


@hot
def _mean(tables: Tables, at: uintp, h: np.ndarray, total: Lanes) -> Lanes:
    """`total` plus the mean of `h` after one row of one component."""
    entry, stop = tables.first_entry[at], tables.first_entry[at + uintp(1)]
    while entry < stop:
        total += tables.probability[uintp(entry)] * load(h, tables.successor[uintp(entry)])
        entry += 1
    return total


@hot
def _payoff(tables: Tables, mix: LaneFrames, row: int) -> Lanes:
    offset = len(mix.component) + len(mix.term)
    value = filled(0.0)
    for w in range(len(mix.numbers) - offset):
        value += load(mix.numbers, offset + w) * tables.mean_payoff[_at(tables, mix, w, row)]
    return value


@hot
def _certain(tables: Tables, mix: LaneFrames, state: int, action: int) -> Lanes:
    value = filled(0.0)
    for v in range(len(mix.term)):
        term = tables.terms[uintp(mix.term[uintp(v)]), uintp(state), uintp(action)]
        value += load(mix.numbers, len(mix.component) + v) * term
    return value


@hot
def _at(tables: Tables, mix: LaneFrames, w: Any, row: int) -> uintp:
    """Unsigned, like the other indices here, to spare numba's test for negative ones."""
    return uintp(mix.component[uintp(w)] * tables.n_rows + row)
