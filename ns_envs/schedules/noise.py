"""Random schedules that move at every step.

The draw for step t is a hash of a key and t, so no draw is stored and steps can be read in any order.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from ns_envs.kernels.jit import kernel
from ns_envs.kernels.rng import uniform_at
from ns_envs.schedules.base import Schedule
from ns_envs.schedules.fields import Bound, Real, Scale, Stream, TimeScale
from ns_envs.schedules.paths import Binding, BoundSchedule

_MAX_CHECKPOINTS = 2**16


@kernel
def uniforms(key: np.uint64, times: np.ndarray) -> np.ndarray:
    """One draw from [0, 1) for each time."""
    draws = np.empty(len(times))
    for i in range(len(times)):
        draws[i] = uniform_at(key, times[i])
    return draws


@kernel
def _autoregression(
    key: np.uint64, memory: float, stride: int, checkpoints: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """x_t at each time, for x_{t+1} = memory * x_t + N(0, 1), given x at multiples of the even `stride`."""
    values = np.empty(len(times))
    t, x, spare = 0, checkpoints[0], 0.0
    for i in range(len(times)):
        if not t <= times[i] <= t + 1:
            index = min(times[i] // stride, len(checkpoints) - 1)
            if not index * stride <= t <= times[i]:
                t, x = index * stride, checkpoints[index]
        while t < times[i]:
            if t % 2 == 0:  # Box-Muller gives the normals of two steps
                radius = math.sqrt(-2 * math.log(1 - uniform_at(key, t)))
                angle = 2 * math.pi * uniform_at(key, t + 1)
                x, spare = memory * x + radius * math.cos(angle), radius * math.sin(angle)
            else:
                x = memory * x + spare
            t += 1
        values[i] = x
    return values


def _noise(binding: Binding, stream: str, memory: float) -> partial:
    """The autoregression from 0 as a function of times, with checkpoints of bounded size."""
    key = binding.key(stream)
    stride = 2 * max(8, math.ceil(binding.horizon / _MAX_CHECKPOINTS / 2))
    checkpoints = _autoregression(key, memory, stride, np.zeros(1), np.arange(0, binding.horizon, stride))
    return partial(_autoregression, key, memory, stride, checkpoints)


@dataclass(frozen=True)
class Uniform(Schedule):
    """An independent draw from [low, high) at every step. Inside Steps, a fresh value at every jump."""

    low: Real
    high: Real
    stream: Stream = ""

    def _check(self) -> None:
        if self.low > self.high:
            raise ValueError(f"Uniform's low={self.low:g} must not exceed its high={self.high:g}.")

    def _path(self, binding: Binding) -> BoundSchedule:
        # The complement keeps these draws apart from those of jump times on the same stream.
        return BoundSchedule(binding, partial(self._at, ~binding.key(self.stream)))

    def _at(self, key: np.uint64, times: np.ndarray) -> np.ndarray:
        return self.low + (self.high - self.low) * uniforms(key, times)


@dataclass(frozen=True)
class RandomWalk(Schedule):
    """From `initial`, normal steps of standard deviation `step`, reflected at `low` and `high`."""

    initial: Real
    step: Scale
    low: Bound = -math.inf
    high: Bound = math.inf
    stream: Stream = ""

    def _check(self) -> None:
        if not self.low <= self.initial <= self.high or self.low == self.high:
            raise ValueError(
                f"RandomWalk needs low < high with initial between them, "
                f"but has low={self.low:g}, initial={self.initial:g}, high={self.high:g}."
            )

    def _path(self, binding: Binding) -> BoundSchedule:
        return BoundSchedule(binding, partial(self._at, _noise(binding, self.stream, 1.0)))

    def _at(self, noise: partial, times: np.ndarray) -> np.ndarray:
        # Steps are symmetric, so a free walk folded into the interval has the law of a reflected one.
        x = self.initial + self.step * noise(times)
        period = 2 * (self.high - self.low)
        if math.isfinite(period):
            x -= period * np.floor((x - self.low) / period)
        x = np.where(x > self.high, 2 * self.high - x, x)
        return np.where(x < self.low, 2 * self.low - x, x)


@dataclass(frozen=True)
class OrnsteinUhlenbeck(Schedule):
    """Noise that starts at `mean` and reverts to it, halving a departure every `half_life` steps.

    `std` is its standard deviation in the long run. It has no bounds: clip it where there is a range.
    """

    mean: Real
    std: Scale
    half_life: TimeScale = "5%"
    stream: Stream = ""

    def _path(self, binding: Binding) -> BoundSchedule:
        memory = 0.5 ** (1 / binding.steps(self.half_life))
        shock = self.std * math.sqrt(1 - memory**2)
        return BoundSchedule(binding, partial(self._at, _noise(binding, self.stream, memory), shock))

    def _at(self, noise: partial, shock: float, times: np.ndarray) -> np.ndarray:
        return self.mean + shock * noise(times)
