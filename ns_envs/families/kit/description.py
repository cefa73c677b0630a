"""What a family builds, and the model that it becomes once its parameters have a path."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ns_envs.families.kit.numbering import Numbering
from ns_envs.families.kit.paths import OnRoute, OnSchedules, Route, Values
from ns_envs.model.jumps import felt
from ns_envs.model.mdp import NonStationaryMDP
from ns_envs.model.sources import Source, steps_per_block
from ns_envs.model.tables import Block, Tables, make_frames, n_components
from ns_envs.schedules import BoundSchedule

ROUNDING_MARGIN = 1e-12  # widens a raw range so that a sum of scaled terms cannot round out of [0, 1]


class Mix(NamedTuple):
    """A family's components and terms at some times, in raw units. A column may be a number."""

    weights: Sequence[np.ndarray] | np.ndarray  # a column for each component, or all as (times, components)
    coefficients: Sequence[np.ndarray | float]  # a column for each term
    price: np.ndarray | float = 0.0  # of a unit of payoff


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
    """The model of a family's task. It pays (raw - low) / (high - low), where raw is in the family's units.

    Attributes:
        raw_range (tuple): The raw rewards (low, high) that are paid as 0 and as 1.
        numbering (Numbering): State i is the unshuffled task's state `numbering.states[i]`, and action j is
            its action `numbering.actions[j]`.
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
        return Block(self.tables, make_frames(weight, coefficient, price / self.raw_width))


class Scheduled(OnSchedules, _Parametric):
    def __init__(self, description: Description, paths: dict[str, BoundSchedule]) -> None:
        OnSchedules.__init__(self, paths)
        _Parametric.__init__(self, description)

    def jumps(self) -> np.ndarray:
        """A parameter's jump counts if it changes the model with the other parameters held still."""
        own = {name: path.change_points() for name, path in self.paths.items()}

        def across(times: np.ndarray) -> Block:
            values = {}
            for name, path in self.paths.items():
                jumped = np.append(own[name], -1)[own[name].searchsorted(times)] == times
                values[name] = path(np.column_stack([times - jumped, times]).ravel())
            return self.block_of(values)

        return felt(super().jumps(), across, self.block_steps)


class Routed(OnRoute, _Parametric):
    def __init__(self, description: Description, waypoints: Values, route: Route) -> None:
        OnRoute.__init__(self, waypoints, route)
        _Parametric.__init__(self, description)


def level_features(levels: np.ndarray) -> np.ndarray:
    """A constant, then for each column of `levels`: its share x of its largest, x^2, x = 0 and x = 1."""
    levels = levels.reshape(len(levels), -1)
    share = levels / np.maximum(levels.max(axis=0), 1)
    return np.hstack([np.ones((len(share), 1)), share, share**2, share == 0, share == 1])
