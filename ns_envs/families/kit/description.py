"""What a family builds, and the model that it becomes once its parameters have a path."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ns_envs.families.kit.numbering import Numbering
from ns_envs.kernels.jit import kernel
from ns_envs.model.jumps import felt
from ns_envs.model.mdp import NonStationaryMDP
from ns_envs.model.sources import Source, steps_per_block
from ns_envs.model.tables import Block, Frames, Tables, n_components
from ns_envs.schedules import BoundSchedule

ROUNDING_MARGIN = 1e-12  # widens a raw range so that a sum of scaled terms cannot round out of [0, 1]

# A gradual route is curved, so it is outlined in short pieces: about so many in all, or so many a leg.
USUAL_KNOTS, MOST_KNOTS, LEG_KNOTS = 2**14, 2**22, 64
EXACT_STEPS = 2**24  # a shorter one is read at every step, which takes seconds at most

Values = dict[str, np.ndarray]  # each parameter at some times


class Mix(NamedTuple):
    """A family's components and terms at some times, in raw units. A column may be a number."""

    weights: Sequence[np.ndarray] | np.ndarray  # a column for each component, or all as (times, components)
    coefficients: Sequence[np.ndarray | float]  # a column for each term
    price: np.ndarray | float = 0.0  # of a unit of payoff


class Route(NamedTuple):
    """A path through waypoints 0, 1, ...: at `times[i]` it is at `positions[i]`, and holds or moves on.

    Position 2.5 is halfway from waypoint 2 to waypoint 3. The waypoints repeat after `n_waypoints`.
    """

    times: np.ndarray
    positions: np.ndarray
    n_waypoints: int
    gradual: bool


@dataclass
class Description:
    """A family at one size."""

    tables: Tables
    mix: Callable[[Values], Mix]  # must pickle
    raw_range: tuple[float, float]  # the raw rewards that are paid as 0 and as 1
    options: dict[str, Any]  # for NonStationaryMDP
    snapshots: Callable[[Route], Source] | None = None  # if the waypoints are whole models, not parameters
    reward_unit: float = 1.0  # the spread of the paid rewards that matter
    pieces: int = 32  # a leg is measured in this many, since the model may be curved in its parameters
    held: str | None = None  # the kind that `changes=` keeps still

    def __post_init__(self) -> None:
        low, high = self.raw_range
        if low == high:
            high = low + 1
        if low or self.tables.payoff.any():
            margin = ROUNDING_MARGIN * (high - low)
            low, high = low - margin, high + margin
        self.raw_range = float(low), float(high)
        if low:
            offset = np.full((1, *self.tables.row_of.shape), -low / (high - low))
            self.tables = self.tables._replace(terms=np.concatenate([self.tables.terms, offset]))


class FamilyMDP(NonStationaryMDP):
    """A family's task. It pays (raw - low) / (high - low), where `raw_range` is (low, high).

    State i is the family's state `numbering.states[i]`, and action j its action `numbering.actions[j]`.
    """

    def __init__(
        self,
        source: Any,
        horizon: int,
        description: Description,
        episode_length: int | None = None,
        numbering: Numbering | None = None,
    ) -> None:
        options = description.options
        if numbering:
            source.tables, options = numbering.tables(source.tables), numbering.options(options)
        super().__init__(source, horizon, episode_length=episode_length, **options)
        self.numbering = numbering or Numbering(np.arange(self.n_states), np.arange(self.n_actions))
        self.held = description.held
        self.raw_range, self.reward_unit = description.raw_range, description.reward_unit
        self.reward_range = (0.0, 1.0)

    def in_natural_order(self, states: np.ndarray) -> np.ndarray:
        """As if unshuffled: a long river is solved far faster from its foot than from its top."""
        return states[np.argsort(self.numbering.states[states])]

    def raw_reward(self, reward: Any) -> Any:
        """A reward, mean reward or gain in the family's own units, in which costs are negative."""
        low, high = self.raw_range
        return low + (high - low) * reward


class _Parametric(Source):
    """Frames that are a function of `parameters`."""

    blends = False

    def __init__(self, description: Description) -> None:
        self.tables = description.tables
        self.mix = description.mix
        self.raw_width = description.raw_range[1] - description.raw_range[0]
        self.block_steps = steps_per_block(n_components(self.tables) + len(self.tables.terms))

    def block(self, times: np.ndarray) -> Block:
        return self.block_of(self.parameters(times))

    def block_of(self, values: Values) -> Block:
        weights, coefficients, price = self.mix(values)
        weight = weights if isinstance(weights, np.ndarray) else np.stack(weights, axis=1)
        coefficient = np.ones((len(weight), len(self.tables.terms)))  # the offset, if any, keeps its 1
        for term, column in enumerate(coefficients):
            coefficient[:, term] = column / self.raw_width
        price = np.full(len(weight), price / self.raw_width)
        return Block(
            self.tables,
            Frames(_columns(weight.shape), weight, _columns(coefficient.shape), coefficient, price),
        )


class Scheduled(_Parametric):
    """Each parameter follows a path of its own."""

    def __init__(self, description: Description, paths: dict[str, BoundSchedule]) -> None:
        super().__init__(description)
        self.paths = paths

    def parameters(self, times: np.ndarray) -> Values:
        return {name: path(times) for name, path in self.paths.items()}

    def jumps(self) -> np.ndarray:
        """A parameter's jump counts if it changes the model with the other parameters held still."""
        own = {name: path.change_points() for name, path in self.paths.items()}

        def across(times: np.ndarray) -> Block:
            values = {}
            for name, path in self.paths.items():
                jumped = np.append(own[name], -1)[own[name].searchsorted(times)] == times
                values[name] = path(np.column_stack([times - jumped, times]).ravel())
            return self.block_of(values)

        return felt(np.unique(np.concatenate(list(own.values()))), across, self.block_steps)

    def knots(self) -> np.ndarray | None:
        if not all(path.stepwise for path in self.paths.values()):
            return None
        return np.concatenate([path.change_points() for path in self.paths.values()])


class Routed(_Parametric):
    """The parameters follow one route together."""

    def __init__(self, description: Description, waypoints: Values, route: Route) -> None:
        super().__init__(description)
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


def level_features(levels: np.ndarray) -> np.ndarray:
    """A constant, then for each column of `levels`: its share x of its largest, x^2, x = 0 and x = 1."""
    levels = levels.reshape(len(levels), -1)
    share = levels / np.maximum(levels.max(axis=0), 1)
    return np.hstack([np.ones((len(share), 1)), share, share**2, share == 0, share == 1])


@functools.lru_cache(maxsize=8)
def _columns(shape: tuple[int, int]) -> np.ndarray:
    """The column number of each entry."""
    return np.tile(np.arange(shape[1], dtype=np.int32), (shape[0], 1))


@kernel
def _fill_between(waypoints: np.ndarray, positions: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(positions)):
        last = int(positions[i])
        for j in range(len(out)):
            out[j, i] = waypoints[last, j] + (positions[i] - last) * (
                waypoints[last + 1, j] - waypoints[last, j]
            )
