"""Stepping and resetting, shared by the environment, the vector environment and the run loop."""

from typing import NamedTuple

import numpy as np
from numpy import uintp  # an unsigned index spares numba's test for a negative one: a third of a step

from ns_envs.kernels.jit import Record, hot, record
from ns_envs.kernels.rng import uniform, weighted_index
from ns_envs.model.tables import Block, certain_reward, drawn_reward, expected_payoff

# Where one copy of an environment stands. `live` is False while it needs a reset.
CURSOR = record(t=np.int64, state=np.int64, action=np.int64, rng=np.uint64, live=np.bool_)
NO_ACTION = -1


class Rules(NamedTuple):
    """What a step needs to know besides the block."""

    horizon: int
    episode_length: int  # 0 on a continuing task
    always_rewinds: bool
    bernoulli: bool
    terminal: np.ndarray  # (S,) bool
    start_states: np.ndarray  # those of positive probability
    start_cdf: np.ndarray


@hot
def take_step(
    rules: Rules, block: Block, frame: int, cursor: Record, action: int
) -> tuple[float, float, bool, bool]:
    """Move `cursor`, and give (reward, mean reward, terminated, truncated).

    Every step uses the same number of draws, so agents run with one seed meet the same luck.
    """
    tables, frames = block
    i, row = uintp(frame), tables.row_of[uintp(cursor.state), uintp(action)]
    component = frames.component[i, uintp(weighted_index(frames.weight[i], uniform(cursor)))]
    drawn = component * tables.n_rows + row
    first = tables.first_entry[uintp(drawn)]
    level = uniform(cursor) * (tables.first_entry[uintp(drawn + 1)] - first)
    position = int(level)
    kept = level - position < tables.keep[uintp(first + position)]
    alias = tables.alias[uintp(first + position)]
    entry = uintp(first + alias + kept * (position - alias))  # no branch: this one cannot be predicted

    certain = certain_reward(block, frame, cursor.state, action)
    mean = certain + expected_payoff(block, frame, row)
    reward = drawn_reward(block, frame, component, cursor.state, action) if tables.event_terms else certain
    if frames.price[i] != 0:
        reward += frames.price[i] * tables.payoff[entry]
    if rules.bernoulli:
        reward = 1.0 * (uniform(cursor) < reward)

    cursor.state = tables.successor[entry]
    cursor.action = action
    cursor.t += 1
    terminated = rules.terminal[uintp(cursor.state)]
    if rules.episode_length:
        truncated = cursor.t % rules.episode_length == 0
        if terminated:
            _skip_to_episode_start(rules, cursor)
        cursor.live = not (terminated or truncated)
    else:
        truncated = cursor.t >= rules.horizon
        cursor.live = not terminated
    return reward, mean, terminated, truncated


@hot
def restart(rules: Rules, cursor: Record) -> None:
    """An unseeded reset: draw a start state and keep the clock, unless it has run out."""
    if rules.episode_length:
        _skip_to_episode_start(rules, cursor)
    if rules.always_rewinds or cursor.t >= rules.horizon:
        cursor.t = 0
    level = uniform(cursor)
    low, high = 0, len(rules.start_cdf) - 1
    while low < high:
        middle = (low + high) // 2
        if level < rules.start_cdf[middle]:
            high = middle
        else:
            low = middle + 1
    cursor.state = rules.start_states[low]
    cursor.action = NO_ACTION
    cursor.live = True


@hot
def _skip_to_episode_start(rules: Rules, cursor: Record) -> None:
    cursor.t += -cursor.t % rules.episode_length
