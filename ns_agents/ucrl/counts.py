"""The estimator: visits, rewards and sparse transition counts, in a sliding window or discounted.

A pair is state * A + action. Its successors and their counts are a stretch of two shared arrays; a pair
that outgrows its stretch moves to one twice as long, so memory follows the transitions seen.
"""

import math
import sys
from typing import NamedTuple

import numpy as np

from ns_envs import checks
from ns_envs.kernels.jit import hot, kernel, record, scalars

NEGLIGIBLE = 1e-9  # a count below this is dropped
LARGEST_WEIGHT = 1e6
FIRST_ROOM = 4
SPARE_STEPS = 256
STEP = record(pair=np.int32, outcome=np.uint32, reward=np.float64)

# The inner loops index by unsigned integers, which spare numba a test for a negative index at each access.
Index = int | np.uintp
ONE = np.uintp(1)  # adding a plain 1 would make an index signed again


class Rows(NamedTuple):
    """Pair i has `mass[j]` on `successor[j]`, for `width[i]` values of j from `first[i]`."""

    first: np.ndarray
    width: np.ndarray
    successor: np.ndarray
    mass: np.ndarray
    total: np.ndarray  # each pair's summed mass


class Counts(NamedTuple):
    rows: Rows  # the totals are the visits
    reward_sum: np.ndarray
    room: np.ndarray  # the length of each pair's stretch
    n_outcomes: int
    past: np.ndarray  # a ring of the steps in the window
    now: np.ndarray


def new_counts(n_pairs: int, n_outcomes: int, longest_window: int = 0) -> Counts:
    checks.fits_in_memory("The window", longest_window * STEP.itemsize, "Give a shorter window.")
    first, width, room = np.zeros((3, n_pairs), np.int64)
    rows = Rows(first, width, np.zeros(0, np.uint32), np.zeros(0), np.zeros(n_pairs))
    now = scalars(used=np.int64, window=np.int64, slot=np.int64, full=np.bool_, weight=float, growth=float)
    counts = Counts(rows, np.zeros(n_pairs), room, n_outcomes, np.zeros(longest_window, STEP), now)
    clear(counts)
    return enlarged(counts)


def clear(counts: Counts, window: int = 0, memory: float = math.inf) -> None:
    """Forget everything. From now on keep `window` steps (0 for all), or weigh by exp(-age / memory)."""
    for array in (counts.rows.width, counts.rows.total, counts.reward_sum, counts.room):
        array.fill(0)
    counts.now[0] = (0, window, 0, False, 1.0, math.exp(1 / memory))


def steps_with_room(counts: Counts) -> int:
    """How many more steps are sure to fit. Kernels cannot enlarge the arrays."""
    size = len(counts.rows.mass)
    if size == _largest_size(counts):
        return sys.maxsize // 2
    return (size - int(counts.now["used"][0])) // counts.n_outcomes


def enlarged(counts: Counts) -> Counts:
    rows = counts.rows
    size = min(max(2 * len(rows.mass), 8 * SPARE_STEPS * counts.n_outcomes), _largest_size(counts))
    padding = (0, size - len(rows.mass))
    return counts._replace(
        rows=rows._replace(successor=np.pad(rows.successor, padding), mass=np.pad(rows.mass, padding))
    )


def _largest_size(counts: Counts) -> int:
    return 3 * len(counts.room) * counts.n_outcomes  # a full stretch, and the shorter ones left behind


@hot
def count_step(counts: Counts, pair: int, reward: float, outcome: int) -> None:
    now = counts.now[0]
    if now.window:
        step = counts.past[now.slot]
        if now.full:
            _add(counts, np.int64(step.pair), step.reward, np.int64(step.outcome), -1.0)
        step.pair, step.outcome, step.reward = pair, outcome, reward
        now.slot += 1
        if now.slot == now.window:
            now.slot, now.full = 0, True
    now.weight *= now.growth  # raising the new weight stands for shrinking all the old ones
    _add(counts, pair, reward, outcome, now.weight)
    if now.weight > LARGEST_WEIGHT:
        apply_discount(counts)


@kernel
def apply_discount(counts: Counts) -> None:
    """Rescale so that the latest step weighs 1. Call it before reading discounted counts."""
    now, rows = counts.now[0], counts.rows
    if now.weight == 1:
        return
    factor, now.weight = 1 / now.weight, 1.0
    for pair in range(len(rows.total)):
        total, first = 0.0, np.uintp(rows.first[pair])
        entry = first + np.uintp(rows.width[pair])
        while entry > first:  # backwards, because dropping an entry puts the last one in its place
            entry -= ONE
            rows.mass[entry] *= factor
            if rows.mass[entry] < NEGLIGIBLE:
                _drop(rows, pair, entry)
            else:
                total += rows.mass[entry]
        if rows.total[pair] > 0:
            counts.reward_sum[pair] *= total / rows.total[pair]
        rows.total[pair] = total


@hot
def _add(counts: Counts, pair: int, reward: float, outcome: int, weight: float) -> None:
    rows = counts.rows
    rows.total[pair] += weight
    counts.reward_sum[pair] += weight * reward
    for entry in range(np.uintp(rows.first[pair]), np.uintp(rows.first[pair] + rows.width[pair])):
        if rows.successor[entry] == outcome:
            rows.mass[entry] += weight
            if rows.mass[entry] == 0:
                _drop(rows, pair, entry)
            return
    if rows.width[pair] == counts.room[pair]:
        _move(counts, pair)
    entry = rows.first[pair] + rows.width[pair]
    rows.successor[entry], rows.mass[entry] = outcome, weight
    rows.width[pair] += 1


@hot
def _drop(rows: Rows, pair: int, entry: Index) -> None:
    rows.width[pair] -= 1
    last = rows.first[pair] + rows.width[pair]
    rows.successor[entry], rows.mass[entry] = rows.successor[last], rows.mass[last]


@hot
def _move(counts: Counts, pair: int) -> None:
    now, rows = counts.now[0], counts.rows
    for offset in range(rows.width[pair]):
        rows.successor[now.used + offset] = rows.successor[rows.first[pair] + offset]
        rows.mass[now.used + offset] = rows.mass[rows.first[pair] + offset]
    rows.first[pair] = now.used
    counts.room[pair] = min(max(2 * counts.room[pair], FIRST_ROOM), counts.n_outcomes)
    now.used += counts.room[pair]
