"""A schedule bound to a horizon and a seed: a pure function of the step."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ns_envs.model.jumps import find_jumps, value_gaps
from ns_envs.model.sources import BLOCK_STEPS, time_blocks


@dataclass
class Binding:
    """What every part of one schedule is bound to."""

    horizon: int
    drift_seed: int
    name: str
    keys_drawn: int = 0

    def steps(self, span: float | str) -> float:
        """A number of steps, or a share of the horizon such as "25%", in steps."""
        return float(span[:-1]) * self.horizon / 100 if isinstance(span, str) else span

    def key(self, stream: str) -> np.uint64:
        """The key of a random part: shared by name if it has a `stream`, otherwise its own."""
        if stream:
            label: tuple = (self.drift_seed, stream)
        else:
            label = (self.drift_seed, self.name, self.keys_drawn)
            self.keys_drawn += 1
        return np.uint64(int.from_bytes(hashlib.sha256(repr(label).encode()).digest()[:8], "little"))


class BoundSchedule:
    """The values of a schedule. Times come in any order; past the horizon the last value holds."""

    def __init__(
        self,
        binding: Binding,
        values: Callable[[np.ndarray], Any],
        jumps: ArrayLike | Callable[[], np.ndarray] = (),
        *,
        stepwise: bool = False,
    ) -> None:
        """`jumps` are the times at which it may jump; `stepwise` promises that it is flat between them."""
        self.name = binding.name
        self.horizon = binding.horizon
        self.stepwise = stepwise
        self._values = values
        self._jumps = jumps

    def __call__(self, times: ArrayLike) -> np.ndarray:
        times = np.asarray(times, dtype=np.int64)
        inside = np.maximum(np.minimum(times.ravel(), self.horizon - 1), 0)
        return self._values(inside).reshape(times.shape)

    def change_points(self) -> np.ndarray:
        """Each t at which the value jumps from that of t - 1. Gradual change is not listed."""
        times = np.unique(np.asarray(self._jumps() if callable(self._jumps) else self._jumps, np.int64))
        times = times[(times > 0) & (times < self.horizon)]
        return times[self(times) != self(times - 1)]

    def check_range(
        self, low: float = -math.inf, high: float = math.inf, *, above: bool = False
    ) -> tuple[float, float]:
        """The least and greatest value. Refuses one outside [low, high], or (low, high] if `above`."""
        least, greatest = math.inf, -math.inf
        every_step = time_blocks(0, self.horizon, BLOCK_STEPS)
        for times in [np.append(0, self.change_points())] if self.stepwise else every_step:
            values = self(times)
            valid = np.isfinite(values) & (values > low if above else values >= low) & (values <= high)
            if not valid.all():
                first = valid.argmin()
                raise ValueError(
                    f"{self.name} is {values[first]:.12g} at t={times[first]}, outside its range "
                    f"{'(' if above else '['}{low:g}, {high:g}]. Give a value inside it, "
                    "or bound a schedule with .clip(low, high)."
                )
            least, greatest = min(least, float(values.min())), max(greatest, float(values.max()))
        return least, greatest


def evident_jumps(values: Callable[[np.ndarray], np.ndarray], horizon: int) -> np.ndarray:
    """The jumps of a path that is known only by its values."""
    return find_jumps(lambda times: value_gaps(values(times)), horizon, BLOCK_STEPS)
