"""Schedules that move gradually along a formula."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from ns_envs.schedules.base import Schedule
from ns_envs.schedules.fields import Real, Time, TimeScale
from ns_envs.schedules.paths import Binding, BoundSchedule


@dataclass(frozen=True)
class Ramp(Schedule):
    """`initial` until `start`, a straight line to `final` at `stop`, then `final`."""

    initial: Real
    final: Real
    start: Time = 0
    stop: Time = "100%"

    def _path(self, binding: Binding) -> BoundSchedule:
        start, stop = binding.steps(self.start), binding.steps(self.stop)
        if start >= stop:
            raise ValueError(f"{binding.name}: Ramp's start={start:g} must come before its stop={stop:g}.")
        if stop == binding.horizon and start < stop - 1:
            stop -= 1  # arrive on the last step
        return BoundSchedule(binding, partial(np.interp, xp=[start, stop], fp=[self.initial, self.final]))


@dataclass(frozen=True)
class Sigmoid(Schedule):
    """A logistic move: `initial + (final - initial) / (1 + exp((midpoint - t) / width))`."""

    initial: Real
    final: Real
    midpoint: Time = "50%"
    width: TimeScale = "5%"

    def _path(self, binding: Binding) -> BoundSchedule:
        return BoundSchedule(
            binding, partial(self._at, binding.steps(self.midpoint), binding.steps(self.width))
        )

    def _at(self, midpoint: float, width: float, times: np.ndarray) -> np.ndarray:
        return _between(self.initial, self.final, 0.5 + 0.5 * np.tanh((times - midpoint) / (2 * width)))


@dataclass(frozen=True)
class ExponentialDecay(Schedule):
    """From `initial` towards `final`, halving the distance every `half_life` steps."""

    initial: Real
    final: Real = 0.0
    half_life: TimeScale = "20%"

    def _path(self, binding: Binding) -> BoundSchedule:
        return BoundSchedule(binding, partial(self._at, binding.steps(self.half_life)))

    def _at(self, half_life: float, times: np.ndarray) -> np.ndarray:
        return _between(self.final, self.initial, np.exp2(-times / half_life))


@dataclass(frozen=True)
class Sinusoid(Schedule):
    """A wave: `mean + amplitude * sin(2 pi t / period + phase)`, with `phase` in radians."""

    mean: Real
    amplitude: Real
    period: TimeScale = "100%"
    phase: Real = 0.0

    def _path(self, binding: Binding) -> BoundSchedule:
        return BoundSchedule(binding, partial(self._at, 2 * math.pi / binding.steps(self.period)))

    def _at(self, frequency: float, times: np.ndarray) -> np.ndarray:
        return self.mean + self.amplitude * np.sin(frequency * times + self.phase)


def _between(first: float, second: float, share: np.ndarray) -> np.ndarray:
    # Clipped, so that rounding never carries a value past an end that is also the end of a range.
    return np.clip(first + (second - first) * share, min(first, second), max(first, second))
