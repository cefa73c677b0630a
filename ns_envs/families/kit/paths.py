"""Where a family's parameters are at each time, whatever model is made of them."""

from typing import NamedTuple

import numpy as np

from ns_envs.kernels.jit import kernel
from ns_envs.model.sources import Timeline
from ns_envs.schedules import BoundSchedule

# A gradual route is curved, so it is outlined in short pieces: about so many in all, or so many a leg.
USUAL_KNOTS, MOST_KNOTS, LEG_KNOTS = 2**14, 2**22, 64
EXACT_STEPS = 2**24  # a shorter one is read at every step, which takes seconds at most

Values = dict[str, np.ndarray]  # each parameter at some times


class Route(NamedTuple):
    """A path through waypoints 0, 1, ...: at `times[i]` it is at `positions[i]`, and holds or moves on.

    Position 2.5 is halfway from waypoint 2 to waypoint 3. The waypoints repeat after `n_waypoints`.
    """

    times: np.ndarray
    positions: np.ndarray
    n_waypoints: int
    gradual: bool


class OnSchedules(Timeline):
    """Each parameter follows a path of its own."""

    def __init__(self, paths: dict[str, BoundSchedule]) -> None:
        self.paths = paths

    def parameters(self, times: np.ndarray) -> Values:
        return {name: path(times) for name, path in self.paths.items()}

    def jumps(self) -> np.ndarray:
        return np.unique(np.concatenate([path.change_points() for path in self.paths.values()]))

    def knots(self) -> np.ndarray | None:
        if not all(path.stepwise for path in self.paths.values()):
            return None
        return OnSchedules.jumps(self)


class OnRoute(Timeline):
    """The parameters follow one route together."""

    def __init__(self, waypoints: Values, route: Route) -> None:
        self.route = route._replace(times=route.times.astype(float), positions=route.positions.astype(float))
        self.names = list(waypoints)
        # One more than is reached, so that every position lies before some waypoint.
        order = np.arange(int(route.positions.max()) + 2) % route.n_waypoints
        self.waypoints = np.column_stack(list(waypoints.values()))[order]

    def parameters(self, times: np.ndarray) -> Values:
        route = self.route
        if route.gradual:
            positions = np.interp(times, route.times, route.positions)
        else:
            positions = route.positions[np.searchsorted(route.times, times, "right") - 1]
        values = np.empty((len(self.names), len(times)))
        _fill_between(self.waypoints, positions, values)
        return dict(zip(self.names, values, strict=True))

    def jumps(self) -> np.ndarray:
        return self.route.times[:0] if self.route.gradual else self.route.times[1:]

    def knots(self) -> np.ndarray | None:
        times, positions, _, gradual = self.route
        if not gradual:
            return times
        count = max(USUAL_KNOTS, int(LEG_KNOTS * positions[-1]))
        if count > MOST_KNOTS or times[-1] < EXACT_STEPS:
            return None
        return np.append(times, np.interp(np.linspace(0, positions[-1], count), positions, times))


@kernel
def _fill_between(waypoints: np.ndarray, positions: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(positions)):
        last = int(positions[i])
        for j in range(len(out)):
            out[j, i] = waypoints[last, j] + (positions[i] - last) * (
                waypoints[last + 1, j] - waypoints[last, j]
            )
