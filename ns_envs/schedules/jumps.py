"""Schedules that jump at given, periodic or random times."""

import bisect
import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np

from ns_envs import checks
from ns_envs.model.sources import BLOCK_STEPS, time_blocks
from ns_envs.schedules import fields
from ns_envs.schedules.base import Nested, Schedule, as_schedule, path_of
from ns_envs.schedules.noise import uniforms
from ns_envs.schedules.paths import Binding, BoundSchedule

_BYTES_PER_EVENT = 64  # a time and a value, and the copies made while they are drawn


def _random_times(probability: Any, key: np.uint64, binding: Binding) -> np.ndarray:
    """The steps from 1 on at which a coin with this probability, a number or a schedule, comes up."""
    chance = path_of(probability, binding)
    chance.name = f"{binding.name}'s probability"
    _check_count(chance.check_range(0, 1)[1] * binding.horizon, binding)
    blocks = time_blocks(0, binding.horizon, BLOCK_STEPS)
    times = np.concatenate([t[uniforms(key, t) < chance(t)] for t in blocks])
    return times[times > 0]


def _check_count(events: float, binding: Binding) -> None:
    what = f"The {events:,.0f} jumps of {binding.name}"
    checks.fits_in_memory(what, events * _BYTES_PER_EVENT, "Make them rarer, or shorten the horizon.")


def _held(binding: Binding, jumps: np.ndarray, levels: np.ndarray) -> BoundSchedule:
    """levels[0] at first, and levels[i + 1] from jumps[i] on."""
    return BoundSchedule(binding, partial(_level_at, jumps, levels), jumps, stepwise=True)


def _level_at(jumps: np.ndarray, levels: np.ndarray, times: np.ndarray) -> np.ndarray:
    return levels[jumps.searchsorted(times, side="right")]


@dataclass(frozen=True)
class _Events(Schedule):
    """Something that happens at the given `times`, or `every` so often, or with a `probability` a step."""

    _: KW_ONLY
    times: fields.Times = ()
    every: fields.Time = 0
    probability: Nested = 0.0
    stream: fields.Stream = ""

    def _check(self) -> None:
        if bool(self.times) + bool(self.every) + bool(self.probability) != 1:
            raise ValueError(f"{self.kind} needs exactly one of times=[...], every= and probability=.")

    def _event_times(self, binding: Binding) -> np.ndarray:
        if self.probability:
            return _random_times(self.probability, binding.key(self.stream), binding)
        if self.every:
            gap = binding.steps(self.every)
            if gap < 1:
                raise ValueError(f"{binding.name}: every={self.every!r} is less than one step.")
            _check_count(binding.horizon / gap, binding)
            times = np.arange(1, math.ceil(binding.horizon / gap)) * gap
        else:
            times = np.array([binding.steps(time) for time in self.times])
        steps = np.rint(times).astype(np.int64)
        if (np.diff(steps) <= 0).any():
            raise ValueError(f"{binding.name}: {self.kind}'s times must rise, but are {steps.tolist()}.")
        return steps


def _levels(name: str, value: Any) -> Any:
    is_schedule = isinstance(value, Schedule | Mapping) or callable(value)
    return as_schedule(value, name) if is_schedule else fields.numbers(name, value)


@dataclass(frozen=True)
class Steps(_Events):
    """A value that holds still between jumps. Give exactly one of `times`, `every` and `probability`.

    Args:
        values: A list, which is followed in order and starts again when it runs out. Or a schedule, which is
            read at each jump and held until the next.
        paused: The inner schedule stands still between jumps, so that jump n reads its step n.
        times: Jump at these steps.
        every: Jump at each multiple of this.
        probability: Jump at each step independently with this chance, which may itself be a schedule.
        stream: Random parts with the same name here share their draws.

    Examples:
        Changes that become rarer:

            Steps(Uniform(0.2, 0.8), probability=ExponentialDecay(0.01))

        A rise of 0.1 at each jump, up to 0.9:

            Steps(Ramp(0.1, 0.9, stop=8), probability=0.001, paused=True)

        A walk that moves only inside a window:

            Steps(RandomWalk(0.5, 0.01), probability=Bursts(0, 1, 200, times=[500]), paused=True)
    """

    values: Annotated[Any, _levels]
    paused: fields.Flag = False

    def _check(self) -> None:
        if isinstance(self.values, tuple) and self.times and len(self.values) > len(self.times) + 1:
            raise ValueError(
                f"Steps has {len(self.values)} values but {len(self.times)} times: give one time "
                "for each value after the first."
            )
        if self.times and self.times[0] == 0:
            raise ValueError("Steps starts with its first value: leave 0 out of times, which are the jumps.")
        super()._check()

    def _path(self, binding: Binding) -> BoundSchedule:
        jumps = self._event_times(binding)
        count = np.arange(len(jumps) + 1)
        if isinstance(self.values, tuple):
            levels = np.array(self.values)[count % len(self.values)]
        else:
            levels = path_of(self.values, binding)(count if self.paused else np.append(0, jumps))
        return _held(binding, jumps, levels)


@dataclass(frozen=True)
class Bursts(_Events):
    """`peak` for `duration` steps from each start, and otherwise `base`. Overlapping bursts merge.

    The starts are given as the jumps of `Steps` are, by exactly one of `times`, `every` and `probability`.
    """

    base: fields.Real
    peak: fields.Real
    duration: fields.Duration

    def _path(self, binding: Binding) -> BoundSchedule:
        starts = self._event_times(binding)
        stops = starts + max(1, round(binding.steps(self.duration)))
        jumps = np.union1d(starts, stops)
        active = starts.searchsorted(jumps, side="right") > stops.searchsorted(jumps, side="right")
        return _held(binding, jumps, np.append(self.base, np.where(active, self.peak, self.base)))


def _switching(name: str, value: Any) -> Any:
    if isinstance(value, str) or not np.iterable(value):
        return checks.number(name, value, 0, 1)
    rows = tuple(fields.numbers(f"{name}[{i}]", row) for i, row in enumerate(value))
    for i, row in enumerate(rows):
        if min(row) < 0 or abs(sum(row) - 1) > 1e-6:
            raise ValueError(f"{name}[{i}]={list(row)} must hold probabilities that sum to 1.")
    return rows


@dataclass(frozen=True)
class MarkovSwitching(Schedule):
    """A Markov chain over some values.

    Args:
        values: At least two numbers. The chain starts at the first.
        probability: The chance at each step of moving to another value, chosen uniformly. Or the whole
            one-step transition matrix.
        stream: Random parts with the same name here share their draws.
    """

    values: fields.Numbers
    probability: Annotated[Any, _switching]
    stream: fields.Stream = ""

    def _check(self) -> None:
        n = len(self.values)
        if n < 2:
            raise ValueError("MarkovSwitching needs at least two values.")
        if isinstance(self.probability, tuple) and [len(row) for row in self.probability] != [n] * n:
            raise ValueError(f"MarkovSwitching has {n} values, so its matrix must be {n} by {n}.")

    def _path(self, binding: Binding) -> BoundSchedule:
        n = len(self.values)
        is_matrix = isinstance(self.probability, tuple)
        moves = np.array(self.probability) if is_matrix else np.full((n, n), self.probability / (n - 1))
        np.fill_diagonal(moves, 0)
        # Uniformisation: offer a move at the largest rate of leaving, and let slower regimes decline it.
        rate = min(1.0, moves.sum(axis=1).max())
        key = binding.key(self.stream)
        offers = _random_times(rate, key, binding)
        thresholds = moves.cumsum(axis=1).tolist()
        regimes = [0]
        for draw in (rate * uniforms(~key, offers)).tolist():
            target = bisect.bisect_right(thresholds[regimes[-1]], draw)
            regimes.append(target if target < n else regimes[-1])
        return _held(binding, offers, np.array(self.values)[regimes])
