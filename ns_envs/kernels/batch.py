"""The compiled loops of the vector environment, over the single environment's `take_step` and `restart`."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ns_envs.kernels.jit import Box, Kernel, hot, kernel, packer, specialise
from ns_envs.kernels.sampling import CURSOR, Rules, restart, take_step
from ns_envs.model.costs import Costs, charge

NONE = -1  # in place of a page, a copy or a clock


class Batch(NamedTuple):
    """An entry for each copy."""

    cursors: np.ndarray
    elapsed: np.ndarray  # steps since its reset
    actions: np.ndarray
    waiting: np.ndarray  # has yet to take the current step
    stepped: np.ndarray  # took it, rather than being reset
    states: np.ndarray
    times: np.ndarray
    rewards: np.ndarray
    means: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    ended: np.ndarray  # awaits a reset


def new_batch(n: int, cursor_type: np.dtype = CURSOR) -> Batch:
    dtypes: list[Any] = [cursor_type, int, int, bool, bool, int, int, float, float, bool, bool, bool]
    return Batch(*(np.zeros(n, dtype) for dtype in dtypes))


@hot
def _restart_copy(rules: Rules, batch: Batch, i: int, clock: int) -> None:
    cursor = batch.cursors[i]
    restart(rules, cursor)
    if clock != NONE:
        cursor.t = clock
    batch.states[i], batch.times[i], batch.elapsed[i], batch.means[i] = cursor.state, cursor.t, 0, 0.0
    batch.ended[i] = False


@kernel
def restart_masked(rules: Rules, batch: Batch, mask: np.ndarray, clock: int) -> None:
    for i in range(len(mask)):
        if mask[i]:
            _restart_copy(rules, batch, i, clock)


@hot
def _begin_step(rules: Rules, batch: Batch, n_actions: int) -> int:
    """Restart the copies that have ended and mark the rest as waiting, or give the first bad action."""
    n = len(batch.actions)
    unusual = False
    for i in range(n):  # no branch, so that it vectorises
        unusual |= batch.ended[i] | (np.uintp(batch.actions[i]) >= np.uintp(n_actions))
    for i in range(n):
        batch.waiting[i] = batch.stepped[i] = not batch.ended[i]
    if not unusual:
        return NONE
    for i in range(n):
        if not (batch.ended[i] or 0 <= batch.actions[i] < n_actions):
            return i
    for i in range(n):
        if batch.ended[i]:
            _restart_copy(rules, batch, i, NONE)
            batch.rewards[i], batch.terminated[i], batch.truncated[i] = 0.0, False, False
    return NONE


def _step_waiting(
    rules: Rules, world: Any, costs: Costs | None, charged: Any, first: int, span: int, batch: Batch
) -> int:
    next_page = NONE
    start, n = 0, len(batch.actions)
    while start < n:
        # Neighbours with one clock, usually the whole batch, find their frame together.
        t, waiting, stop = batch.times[start], batch.waiting[start], start + 1
        while stop < n and batch.times[np.uintp(stop)] == t and batch.waiting[np.uintp(stop)] == waiting:
            stop += 1
        if waiting and 0 <= t - first < span:
            frame = (t - first) // max(rules.episode_length, 1)
            for i in range(np.uintp(start), np.uintp(stop)):
                if costs is not None:
                    charge(costs, frame, batch.cursors[i].state, batch.actions[i], charged[i])
                outcome = take_step(rules, world, frame, batch.cursors[i], batch.actions[i])
                batch.rewards[i], batch.means[i], batch.terminated[i], batch.truncated[i] = outcome
            for i in range(np.uintp(start), np.uintp(stop)):
                batch.waiting[i] = False
        elif waiting:
            next_page = t // span
        start = stop
    return next_page


@hot
def _finish_step(batch: Batch, limit: int) -> None:
    for i in range(len(batch.actions)):
        batch.states[i], batch.times[i] = batch.cursors[i].state, batch.cursors[i].t
    if limit:
        for i in range(len(batch.actions)):
            batch.elapsed[i] += batch.stepped[i]
            batch.truncated[i] |= batch.elapsed[i] == limit
    for i in range(len(batch.actions)):
        batch.ended[i] = batch.terminated[i] | batch.truncated[i]


def _step_page(box: Box, begin: bool) -> int:
    """Step the waiting copies whose clock is in this page.

    Gives a page that others still wait for, -1 if none do, or -2 - i if copy i's action is not valid.
    """
    rules, n_actions, world, costs, charged, first, span, limit, batch = box.value
    if begin:
        bad = _begin_step(rules, batch, n_actions)
        if bad != NONE:
            return NONE - 1 - bad
    next_page = _step_waiting(rules, world, costs, charged, first, span, batch)
    if next_page == NONE:
        _finish_step(batch, limit)
    return next_page


@functools.cache
def page_stepping(step_kernel: Kernel) -> tuple[Kernel, Kernel]:
    """`_step_page` over an environment's step kernel, and the packer of its box."""
    step = specialise(kernel, _step_page, _step_waiting=specialise(hot, _step_waiting, take_step=step_kernel))
    return step, packer(step)
