"""Extended value iteration (Jaksch, Ortner and Auer 2010, section 3.1.2).

    (Tu)(s) = max_a { reward(s, a) + max { p . u : ||p - estimate(s, a)||_1 <= radius(s, a) } }

is applied until span(Tu - u) < accuracy. State S stands for "the episode has terminated".
"""

import math
from typing import NamedTuple

import numpy as np

from ns_agents.ucrl.counts import ONE, Index, Rows
from ns_envs.kernels.jit import Record, hot, kernel, scalars
from ns_envs.kernels.rng import stream_from, uniform, uniform_at

MAX_SWEEPS = 1000
DAMPING = 0.8  # u moves this share of the way to Tu; the whole way never settles on a periodic model


class ValueIteration(NamedTuple):
    """The extended MDP's rewards and radii, and the values and policy found for it."""

    reward: np.ndarray  # by pair, set by the caller, as is the radius
    radius: np.ndarray
    ended_reward: float  # what each step left after a termination is worth
    values: np.ndarray
    backed_up: np.ndarray
    priority: np.ndarray  # by pair; breaks ties
    actions: np.ndarray  # row k is for k + 1 steps to go, and row depth - 1 for any more
    now: np.ndarray


def new_value_iteration(
    n_states: int, n_actions: int, episode_length: int, ended_reward: float, generator: np.random.Generator
) -> ValueIteration:
    reward, radius, priority = np.zeros((3, n_states * n_actions))
    values, backed_up = np.zeros((2, n_states + 1))
    actions = np.zeros((min(episode_length, MAX_SWEEPS), n_states), np.int32)
    now = scalars(rng=np.uint64, depth=np.int64, gain=float)
    now["rng"] = stream_from(generator)
    return ValueIteration(reward, radius, ended_reward, values, backed_up, priority, actions, now)


@kernel
def iterate(evi: ValueIteration, rows: Rows, accuracy: float, max_sweeps: int, episodic: bool) -> int:
    """Set `actions` and the gain, and count the sweeps.

    A continuing task starts from the last call's values. An episodic one is solved by backward induction.
    """
    now, values, backed_up = evi.now[0], evi.values, evi.backed_up
    n_states = len(values) - 1
    n_values = n_states + episodic
    _draw_priorities(evi.priority, now)
    if episodic:
        for state in range(n_values):
            values[state] = 0.0

    sweeps = 0
    while sweeps < max_sweeps:
        now.depth = sweeps + 1 if episodic else 1
        _sweep(evi, rows, n_values, evi.actions[now.depth - 1])
        backed_up[n_states] = values[n_states] + evi.ended_reward
        sweeps += 1
        least, most = math.inf, -math.inf
        for state in range(n_values):
            change = backed_up[state] - values[state]
            least, most = min(least, change), max(most, change)
        now.gain = (least + most) / 2
        for state in range(n_values):
            damped = values[state] + DAMPING * (backed_up[state] - values[state] - now.gain)
            values[state] = backed_up[state] if episodic else damped
        if most - least < accuracy:
            break
    return sweeps


@hot
def _draw_priorities(priority: np.ndarray, now: Record) -> None:
    """Take the stream's next draws, then move it past them: one loop that did both would not vectorise."""
    stream = now.rng
    for pair in range(len(priority)):
        priority[pair] = uniform_at(stream, pair + 1)
    for _ in range(len(priority)):
        uniform(now)


@hot
def _sweep(evi: ValueIteration, rows: Rows, n_values: int, actions: np.ndarray) -> None:
    top = -math.inf
    for state in range(n_values):
        top = max(top, evi.values[state])
    n_actions = np.uintp(len(evi.reward) // len(actions))
    for state in range(len(actions)):
        first = np.uintp(state) * n_actions
        best, highest_priority, chosen = -math.inf, -1.0, first
        action = np.uintp(actions[state])  # the last choice goes first, so that the test below skips more
        for _ in range(n_actions):
            pair = first + action
            action = action + ONE if action + ONE < n_actions else np.uintp(0)
            if evi.reward[pair] + top < best:
                continue
            value = evi.reward[pair] + best_expectation(rows, pair, evi.radius[pair], evi.values, top)
            if value >= best:  # ties are common and their winner is random, so it is found without a branch
                to_beat = highest_priority if value == best else -1.0
                chosen = pair if evi.priority[pair] > to_beat else chosen
                best, highest_priority = value, max(to_beat, evi.priority[pair])
        evi.backed_up[state], actions[state] = best, chosen - first


@hot
def best_expectation(rows: Rows, pair: Index, radius: float, values: np.ndarray, top: float) -> float:
    """The largest p . values within L1 distance `radius` of the pair's row; `top` is the largest value.

    The best p moves radius / 2 of the mass from the worst successors to the best state. They are found by a
    selection sort that stops early, since tuned radii move few, and the row is left in that order.
    """
    if radius >= 2 or rows.width[pair] == 0:
        return top
    first, stop = np.uintp(rows.first[pair]), np.uintp(rows.first[pair] + rows.width[pair])
    shortfall, lowest = 0.0, top
    for entry in range(first, stop):
        value = values[rows.successor[entry]]
        shortfall += rows.mass[entry] * (top - value)
        lowest = min(lowest, value)
    excess = radius / 2 * rows.total[pair]
    while excess > 0 and stop > first:
        stop -= ONE
        if values[rows.successor[stop]] != lowest:  # the sweep before has usually left the worst one last
            lowest = _put_worst_last(rows, first, stop, values)
        shortfall -= min(excess, rows.mass[stop]) * (top - lowest)
        excess -= rows.mass[stop]
    return top - shortfall / rows.total[pair]


@hot
def _put_worst_last(rows: Rows, first: Index, last: Index, values: np.ndarray) -> float:
    """Swap the entry whose successor has the lowest value into the place `last`, and give that value."""
    worst, lowest = last, values[rows.successor[last]]
    for entry in range(first, last):
        if values[rows.successor[entry]] < lowest:
            worst, lowest = np.uintp(entry), values[rows.successor[entry]]
    rows.successor[worst], rows.successor[last] = rows.successor[last], rows.successor[worst]
    rows.mass[worst], rows.mass[last] = rows.mass[last], rows.mass[worst]
    return lowest
