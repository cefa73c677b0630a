"""Telling a jump from gradual change, and any change from rounding, whatever the units.

A gap is the largest difference between one time and another. It comes as a pair: among the quantities
that differ by more than their own rounding, and among those that differ by `JUMP_RATIO` times that.
"""

from collections.abc import Callable

import numpy as np

from ns_envs.kernels.jit import kernel
from ns_envs.model.tables import Block, reward_mix, reward_parts

JUMP_RATIO = 10  # how many times larger than the changes beside it a change must be to count as a jump
ROUNDING = 1e-14  # of a sum, as a share of the sizes of its terms


def find_jumps(gaps_at: Callable[[np.ndarray], np.ndarray], horizon: int, steps: int) -> np.ndarray:
    """The times at which a gap of some kind dwarfs those just before and just after."""
    found = [np.zeros(0, np.int64)]
    for first in range(1, horizon, steps):
        around = np.arange(first - 2, min(first + steps, horizon) + 1)
        gaps = gaps_at(np.clip(around, 0, horizon - 1))
        beside = np.maximum(gaps[:, :-2, 0], gaps[:, 2:, 0])
        found.append(around[2:-1][(gaps[:, 1:-1, 1] > JUMP_RATIO * beside).any(axis=0)])
    return np.concatenate(found)


def felt(times: np.ndarray, across: Callable[[np.ndarray], Block], steps: int) -> np.ndarray:
    """Those of `times` that change P or r. `across` gives a frame from before and after each time."""
    parts = np.array_split(times, 1 + 2 * len(times) // steps)
    changed = [part[model_gaps(across(part), 2).any(axis=(0, 2))] for part in parts if len(part)]
    return np.concatenate([times[:0], *changed])


def model_gaps(block: Block, stride: int = 1) -> np.ndarray:
    """The gaps in r, and those in P, from every `stride`-th frame to the one after it."""
    tables, frames = block
    # A row of P is known by its mean of a fixed irregular function of the next state.
    marks = np.random.default_rng(0).uniform(1, 2, len(tables.row_of))[tables.successor]
    rows = np.add.reduceat(tables.probability * marks, tables.first_entry[:-1]).reshape(-1, tables.n_rows)
    rewards = reward_parts(tables)
    return np.stack(
        [
            _gaps(rewards.reshape(len(rewards), tables.row_of.size), *reward_mix(block), stride),
            _gaps(rows, frames.component, frames.weight, stride),
        ]
    )


def value_gaps(values: np.ndarray) -> np.ndarray:
    """The gaps from each of some numbers to the next."""
    index = np.zeros((len(values), 1), np.int32)
    return _gaps(np.ones((1, 1)), index, np.array(values[:, None], np.float64), 1)[None]


def entry_gaps(arrays: np.ndarray) -> np.ndarray:
    """The gaps from each of some arrays to the next."""
    rows = arrays.reshape(len(arrays), -1)
    change, size = np.abs(np.diff(rows, axis=0)), (np.abs(rows[1:]) + np.abs(rows[:-1])) / 2
    return np.column_stack([(change * (change > k * ROUNDING * size)).max(axis=1) for k in (1, JUMP_RATIO)])


@kernel
def _gaps(parts: np.ndarray, index: np.ndarray, value: np.ndarray, stride: int) -> np.ndarray:
    """The quantities at time i are the sum over w of `value[i, w] * parts[index[i, w]]`."""
    out = np.zeros(((len(index) + stride - 2) // stride, 2))
    change, size = np.zeros(parts.shape[1]), np.zeros(parts.shape[1])
    for gap in range(len(out)):
        i = gap * stride
        for w in range(index.shape[1]):
            old, new = parts[index[i, w]], parts[index[i + 1, w]]
            was, now = value[i, w], value[i + 1, w]
            if was != now or index[i, w] != index[i + 1, w]:
                for j in range(len(change)):
                    change[j] += now * new[j] - was * old[j]
                    size[j] += (abs(now * new[j]) + abs(was * old[j])) / 2
        for j in range(len(change)):
            for strict in range(2):
                if abs(change[j]) > max(out[gap, strict], ROUNDING * size[j] * (JUMP_RATIO if strict else 1)):
                    out[gap, strict] = abs(change[j])
            change[j] = size[j] = 0.0
    return out
