"""A family's rates and costs: what the user gave, and what `drift_seed` draws for the rest."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ns_envs import checks
from ns_envs.schedules import BoundSchedule, Constant, Schedule, as_schedule

END_SHARE = 0.2  # a parameter that takes turns stays within this share of an end of its swing
USUAL_STREAM, WAYPOINT_STREAM, TIME_STREAM, STRUCTURE_STREAM, NUMBERING_STREAM = range(5)

Span = tuple[float, float]


class Bounds(NamedTuple):
    least: float
    greatest: float


class Declared(NamedTuple):
    usual: Span
    swing: Span
    turn: int | None


def generator(drift_seed: int, *stream: int) -> np.random.Generator:
    """Independent of every other stream, and of noise that is seeded with the same number."""
    return np.random.default_rng(np.random.SeedSequence(drift_seed, spawn_key=(2**31, *stream)))


@dataclass
class Parameters:
    """Collects the parameters that a family declares, and checks the values given for them."""

    given: dict[str, Any]
    horizon: int
    drift_seed: int
    episode_length: int | None
    takes_schedules: bool
    traced_rate: Callable[[float, float], tuple[Schedule, str]] | None  # from a default peak and a limit
    changes: str | None = None  # the only kind that may change: "rewards" or "transitions"
    note: str = ""  # what was read, if a trace was
    declared: dict[str, Declared] = field(default_factory=dict)
    paths: dict[str, BoundSchedule] = field(default_factory=dict)  # of the parameters that were given
    bounds: dict[str, Bounds] = field(default_factory=dict)  # of those paths
    published: set[str] = field(default_factory=set)  # those whose path is the task's default

    def add(
        self,
        name: str,
        usual: Span,
        swing: Span,
        *,
        turn: int | None = None,
        limits: Span = (0, math.inf),
        positive: bool = False,
        trace_peak: float | None = None,
    ) -> Bounds:
        """Declare a parameter, and get bounds on its values that depend on neither regime nor seed.

        Args:
            usual: The range that it is drawn from when nothing changes it.
            swing: The two ends between which a regime moves it.
            turn: The parameter is near the second end of its swing at waypoints with this turn, and near
                the first at others; with no turn it is anywhere. Waypoints take every turn once, and
                then any turn but the previous one.
            limits, positive: The values that a user may give.
            trace_peak: For the parameter that a trace drives, what the trace's largest value becomes.
        """
        self.declared[name] = Declared(usual, swing, turn)
        value = self.given.get(name)
        if self.traced_rate and trace_peak:
            if value is not None:
                raise ValueError(f"{name} follows the trace here. Scale it with peak_rate=, or use Custom.")
            value, self.note = self.traced_rate(trace_peak, limits[1])
        if value is None:
            return Bounds(min(*usual, *swing), max(*usual, *swing))
        return self._bind(name, value, limits, positive)

    def add_scheduled(self, name: str, default: Schedule, *, limits: Span, positive: bool = False) -> None:
        """Declare a parameter of a task that has one published path rather than regimes."""
        self.declared[name] = Declared(limits, limits, None)
        if self.given.get(name) is None:
            self.published.add(name)
        self._bind(name, default if name in self.published else self.given[name], limits, positive)

    def all_paths(self) -> dict[str, BoundSchedule]:
        """Each parameter as given, or else constant at a draw from its usual range."""
        shares = generator(self.drift_seed, USUAL_STREAM).random(len(self.declared))
        return {
            name: self.paths.get(name) or Constant(_between(item.usual, share)).bind(self.horizon, 0, name)
            for (name, item), share in zip(self.declared.items(), shares, strict=True)
        }

    def pin(self, name: str, value: float) -> None:
        self._bind(name, value, (-math.inf, math.inf), positive=False)

    def moving_spans(self) -> dict[str, Span]:
        """The ends between which each parameter may move, for those that may."""
        swings = {} if self.takes_schedules else {name: item.swing for name, item in self.declared.items()}
        return {name: span for name, span in {**swings, **self.bounds}.items() if span[0] != span[1]}

    def waypoints(self, count: int) -> dict[str, np.ndarray]:
        """Each parameter's first `count` fresh values. Pinning one leaves the others' as they were."""
        checks.fits_in_memory(f"{count:,} waypoints", 24 * count * len(self.declared), "Ask for less change.")
        rng = generator(self.drift_seed, WAYPOINT_STREAM)
        n_turns = max(2, *((item.turn or 0) + 1 for item in self.declared.values()))
        first_round = rng.permutation(n_turns)
        choices, *draws = rng.random((count, len(self.declared) + 1)).T
        later = first_round[-1] + np.cumsum(1 + (choices * (n_turns - 1)).astype(int))
        turns = np.append(first_round, later % n_turns)[:count]
        values = {}
        for (name, item), draw in zip(self.declared.items(), draws, strict=True):
            if item.turn is None:  # around a circle by a quarter or more, so that it always moves
                share = (draw[0] / 2 - 0.25 + np.cumsum(0.25 + draw / 2)) % 1
            else:
                share = np.where(turns == item.turn, 1 - END_SHARE * draw, END_SHARE * draw)
            pinned = self.paths.get(name)
            values[name] = pinned(np.zeros(count, int)) if pinned else _between(item.swing, share)
        return values

    def _bind(self, name: str, value: Any, limits: Span, positive: bool) -> Bounds:
        schedule = as_schedule(value, name)
        if isinstance(schedule, Constant):
            checks.number(name, schedule.value, *limits, above=positive)
        elif not self.takes_schedules:
            raise ValueError(
                f"{name} must be a number here, which pins it. For a schedule, use the family's Custom ID."
            )
        self.paths[name] = schedule.bind(self.horizon, self.drift_seed, name)
        self.bounds[name] = Bounds(*self.paths[name].check_range(*limits, above=positive))
        return self.bounds[name]


def scaled(span: Span, factor: float) -> Span:
    return span[0] * factor, span[1] * factor


def _between(span: Span, share: Any) -> Any:
    return span[0] + (span[1] - span[0]) * share
