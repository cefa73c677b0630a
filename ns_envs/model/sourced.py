"""`SourcedModel`: a model that is a function of the step alone, and the times at which it is read."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ns_envs import checks
from ns_envs.model.sources import Timeline
from ns_envs.model.task import TaskModel

OUTLINED_TICKS = 2**17  # a model with no more steps, or episodes, is read at every one


class SourcedModel(TaskModel):
    def __init__(self, source: Timeline, horizon: int) -> None:
        super().__init__(horizon)
        self.source = source

    def parameters(self, t: Any) -> dict[str, Any]:
        """The named rates and costs in force at step t, or arrays of them for an array of steps."""
        if np.ndim(t):
            return self.source.parameters(self.model_times(t))
        values = self.source.parameters(self.model_times([checks.integer("t", t)]))
        return {name: float(value[0]) for name, value in values.items()}

    @property
    def tick(self) -> int:
        """The number of steps from one chance of change to the next."""
        return self.episode_length or 1

    def model_times(self, times: Any) -> np.ndarray:
        """The times at which the source is read: held past the horizon and within an episode."""
        steps = np.asarray(times)
        if steps.dtype.kind not in "iu" or (steps := steps.astype(np.int64, copy=False)).min(initial=0) < 0:
            raise ValueError(f"Times must be whole numbers of at least 0 and below 2**63, not {times!r}.")
        held = np.minimum(steps, self.horizon - 1)
        return held // self.episode_length * self.episode_length if self.episode_length else held

    def outline(self) -> Iterator[np.ndarray]:
        """Rising times from first to last, between which the model holds still or moves straight.

        They come a block at a time, and each block starts with the last time of the one before.
        """
        n_ticks = self.horizon // self.tick
        knots = self.source.knots() if n_ticks > OUTLINED_TICKS else None
        ticks = None
        if knots is not None and 4 * len(knots) < n_ticks:
            around = np.append(knots // self.tick, [0, n_ticks])[:, None] + np.arange(-1, 3)
            ticks = np.unique(np.clip(around, 0, n_ticks - 1)).astype(np.int64)
        count, steps = n_ticks if ticks is None else len(ticks), max(self.source.block_steps - 1, 1)
        for first in range(0, max(count - 1, 1), steps):
            places = np.arange(first, min(first + steps + 1, count))
            yield (places if ticks is None else ticks[places]) * self.tick
