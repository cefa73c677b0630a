"""The recommender, and the inventory and the queue with a world that reacts. Their IDs build them here."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ns_envs import checks
from ns_envs.families.building import DEFAULT_HORIZON, option_names, taken_by
from ns_envs.families.inventory import inventory
from ns_envs.families.kit import regimes
from ns_envs.families.kit.description import (
    Description,
    FamilyMDP,
    Mix,
    Route,
    Routed,
    Values,
    level_features,
)
from ns_envs.families.kit.numbering import shuffled
from ns_envs.families.kit.parameters import Parameters
from ns_envs.families.queue import queue
from ns_envs.model.tables import check_size, make_tables
from ns_envs.model.task import MAX_HORIZON
from ns_envs.performative.ends import Ends
from ns_envs.performative.model import RESPONSE_RATE, PerformativeMDP

CALM = 0.2  # the share of the sensitivity that is left in every other segment of Piecewise
COMMON_OPTIONS = ["horizon", "drift_seed", "sensitivity", "response_rate", "reward_noise", "shuffle"]


def recommender(parameters: Parameters, n_states: int = 5) -> Description:
    """`Recommender-<Regime>-v0`: showing a user a plain item (action 0) or bait (action 1).

    The state is the user's engagement, from 0. A click raises it by 1, and no click lowers it by 1.

        raw reward = [click] * (engagement + 1) / n_states

    Args:
        n_states: The number of levels of engagement.
    """
    n_states = checks.integer("n_states", n_states, 2)
    check_size(8 * n_states)
    for name in ("plain_click", "bait_click"):
        parameters.add(name, (0, 1), (0, 1), limits=(0, 1))
    levels = np.arange(n_states)
    # The components: which of the two items the user would click now.
    clicks = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])[:, None]
    successor = np.clip(levels[:, None] + 2 * clicks - 1, 0, n_states - 1)
    paid = clicks * (levels[:, None] + 1) / n_states
    rows = np.arange(2 * n_states).reshape(-1, 2)
    return Description(
        make_tables(rows, successor.reshape(4, -1, 1), payoff=paid.reshape(4, -1, 1)),
        _clicks,
        raw_range=(0, 1),
        options={
            "family": "Recommender",
            "coordinates": levels,
            "features": level_features(levels),
            "layout": {"actions": ["plain item", "bait"]},
        },
    )


def _clicks(values: Values) -> Mix:
    """One draw decides for both items, which keeps the weights linear as both chances are scaled."""
    plain, bait = values["plain_click"], values["bait_click"]
    both = np.minimum(plain, bait)
    return Mix([1 - np.maximum(plain, bait), plain - both, bait - both, both], [], 1.0)


def _bait(description: Description) -> np.ndarray:
    return np.array([0.0, 1.0])


def _share_bought(description: Description) -> np.ndarray:
    layout, held = description.options["layout"], description.options["coordinates"].sum(axis=1)
    most = layout["max_order"]
    return np.minimum(np.arange(most + 1), layout["capacity"] - held[:, None]) / most


def _squared_effort(description: Description) -> np.ndarray:
    levels = description.options["layout"]["service_levels"]
    return ((np.arange(2 * levels) // 2 + 1) / levels) ** 2


class Family(NamedTuple):
    describe: Callable[..., Description]
    impact: Callable[[Description], np.ndarray]
    defaults: dict[str, float]
    raw_range: tuple[float, float]  # widened if the parameters call for it
    sensitivity: float
    worn: tuple[str, ...] = ()  # parameters that are multiplied by 1 - sensitivity * x
    raised: tuple[str, ...] = ()  # and those to which sensitivity * x is added

    def exposed(self, values: dict[str, Any], sensitivity: Any) -> dict[str, Any]:
        worn = {name: values[name] * (1 - sensitivity) for name in self.worn}
        return values | worn | {name: values[name] + sensitivity for name in self.raised}


_CLICKS = {"plain_click": 0.6, "bait_click": 0.9}
_STORE = {"demand_rate": 4, "price": 2, "fixed_cost": 0.5, "unit_cost": 0.4, "holding_cost": 0.1}
_SERVER = {"arrival_rate": 0.7, "service_rate": 0.85, "job_reward": 0.9, "holding_cost": 0.025}
FAMILIES = {
    "Recommender": Family(recommender, _bait, _CLICKS, (0, 1), 0.5, worn=tuple(_CLICKS)),
    "PerformativeInventory": Family(inventory, _share_bought, _STORE, (-21, 20), 2, raised=("unit_cost",)),
    "PerformativeQueue": Family(
        queue, _squared_effort, _SERVER | {"energy_price": 0.05}, (-0.97, 1), 0.8, worn=("service_rate",)
    ),
}


def build(
    family: str,
    regime: str,
    horizon: int = DEFAULT_HORIZON,
    drift_seed: int = 0,
    sensitivity: float | None = None,
    response_rate: float = RESPONSE_RATE,
    reward_noise: str | None = None,
    shuffle: bool = False,
    **options: Any,
) -> PerformativeMDP:
    """The options that `gym.make` takes for the performative tasks, beside `render_mode`.

    Each task also takes the sizes of `recommender`, `inventory` or `queue`, and a number for each parameter.
    The defaults below are fixed, and chosen so that the optimum lies far from the stable point.

    - `Recommender` has `plain_click=0.6` and `bait_click=0.9`, which are the chances of a click.
    - `PerformativeInventory` has `demand_rate=4`, `price=2`, `fixed_cost=0.5`, `unit_cost=0.4` and
      `holding_cost=0.1`.
    - `PerformativeQueue` has `arrival_rate=0.7`, `service_rate=0.85`, `job_reward=0.9`, `holding_cost=0.025`
      and `energy_price=0.05`.

    Args:
        family: Set by the ID.
        regime: Set by the ID. Under Piecewise, the sensitivity alternates between its value and a fifth
            of it.
        horizon: The number of steps; 100,000 by default.
        drift_seed: It matters only with `shuffle=True` or `spacing="random"`.
        sensitivity: How strongly the exposure acts. The default is 0.5 for the recommender, 2 for the
            inventory and 0.8 for the queue. It must be below 1, except for the inventory.
        response_rate: The share of the way to a step's impact that the exposure moves; 0.001 by default.
        reward_noise: With "bernoulli", a step pays 0 or 1 with the same mean.
        shuffle: Renumbers the states and actions by `drift_seed`.
        **options: The sizes and parameters above, and under Piecewise `switches` and `spacing`.
    """
    task, of_regime = FAMILIES[family], ["switches", "spacing"] * (regime == "Piecewise")
    if options.pop("episode_length", None) is not None:
        raise ValueError("A performative task is measured once its exposure settles: drop episode_length=.")
    allowed = [*option_names(task.describe), *task.defaults, *of_regime, *COMMON_OPTIONS]
    checks.known_names(f"{family} option", options, allowed)
    horizon = checks.integer("horizon", horizon, 1, MAX_HORIZON)
    drift_seed = checks.integer("drift_seed", drift_seed)
    sensitivity = checks.number("sensitivity", task.sensitivity if sensitivity is None else sensitivity, 0)
    if task.worn and sensitivity >= 1:
        raise ValueError(f"sensitivity={sensitivity} would wear {task.worn[0]} down to 0: give less than 1.")
    given = {name: value for name, value in options.items() if value is not None}
    values = {name: checks.number(name, given.get(name, usual), 0) for name, usual in task.defaults.items()}

    def described(values: dict[str, float]) -> Description:
        parameters = Parameters(values, horizon, drift_seed, None, takes_schedules=False, traced_rate=None)
        return task.describe(parameters, **taken_by(task.describe, given))

    described(values)  # checks them as they were given
    description = _widened(described(task.exposed(values, sensitivity)), task.raw_range)
    description.options["reward_noise"] = reward_noise
    shape = description.tables.row_of.shape
    numbering = shuffled(shape, drift_seed) if checks.choice("shuffle", shuffle, [False, True]) else None

    levels = sensitivity * np.array([1, CALM])
    unexposed = {name: np.full(2, value) for name, value in values.items()} | {"sensitivity": levels}
    exposed = task.exposed(unexposed, levels)

    def model(waypoints: Values, route: Route, horizon: int = horizon) -> FamilyMDP:
        source = Routed(description, waypoints, route._replace(n_waypoints=2))
        return FamilyMDP(source, horizon, description, None, numbering)

    route = regimes.STILL
    if of_regime:
        terrain = regimes.Terrain(horizon, drift_seed, False, 1, lambda *path: model(exposed, *path))
        route = regimes.piecewise(terrain, recurring=2, **taken_by(regimes.piecewise, given))
    impact = np.broadcast_to(task.impact(description), shape)
    impact = impact[np.ix_(*numbering)] if numbering else impact
    return PerformativeMDP(Ends(model(unexposed, route), model(exposed, route)), impact, response_rate)


def _widened(description: Description, raw_range: tuple[float, float]) -> Description:
    """With a raw range that holds `raw_range` too, so that a lower sensitivity keeps the rewards' scale."""
    (low, high), tables = description.raw_range, description.tables
    return dataclasses.replace(
        description,
        tables=tables._replace(terms=tables.terms[:-1]) if low else tables,  # without the old offset
        raw_range=(min(low, raw_range[0]), max(high, raw_range[1])),
    )
