"""From the options of `Spring`, `Puck` or `Racks` to the model, by the finite families' regimes."""

import functools
import itertools
import math
from typing import Any

import numpy as np

from ns_envs import checks
from ns_envs.control import plants
from ns_envs.control.blocks import Matrices, changed
from ns_envs.control.model import LinearQuadraticMDP
from ns_envs.control.model import changes as changes_of
from ns_envs.control.plants import ANGLE, Plant
from ns_envs.control.sources import Source
from ns_envs.families.building import COMMON_OPTIONS, DEFAULT_HORIZON, ROUTES, option_names, taken_by
from ns_envs.families.kit import kinds, regimes
from ns_envs.families.kit.parameters import STRUCTURE_STREAM, Parameters, generator
from ns_envs.families.kit.paths import OnRoute, OnSchedules, Route, Values
from ns_envs.model.task import MAX_HORIZON

PIECES = 32
PROBED_ANGLES = 65
REFUSED = {
    "episode_length": "the optimum is that of a task that never ends",
    "reward_noise": "a coin needs rewards within [0, 1], and a cost has no such bound",
    "shuffle": "continuous states and actions have no numbers to shuffle",
}


class _Parametric(Source):
    plant: Plant

    def frames(self, times: np.ndarray) -> tuple[np.ndarray, Matrices]:
        values = self.parameters(times)
        new = changed(np.column_stack(list(values.values())))
        return np.cumsum(new) - 1, self.plant.matrices({name: value[new] for name, value in values.items()})


class Scheduled(OnSchedules, _Parametric):
    def __init__(self, plant: Plant, parameters: Parameters) -> None:
        super().__init__(parameters.all_paths())
        self.plant = plant


class Routed(OnRoute, _Parametric):
    def __init__(self, plant: Plant, parameters: Parameters, route: Route) -> None:
        waypoints = parameters.waypoints(route.n_waypoints)
        if plant.turning not in parameters.paths:
            waypoints[plant.turning] = _turns(plant.turns, route, parameters.drift_seed)
        super().__init__(waypoints, route)
        self.plant = plant
        if ANGLE in self.names and route.gradual:
            angles = self.waypoints[:, self.names.index(ANGLE)]
            angles[:] = np.unwrap(angles)

    def parameters(self, times: np.ndarray) -> Values:
        values = super().parameters(times)
        return values | {name: values[name] % math.tau for name in values.keys() & {ANGLE}}


def build(
    family: str,
    regime: str,
    horizon: int = DEFAULT_HORIZON,
    drift_seed: int = 0,
    changes: str | None = None,
    **options: Any,
) -> LinearQuadraticMDP:
    """The options that `gym.make` takes for `Spring`, `Puck` and `Racks`, beside `render_mode`.

    `episode_length`, `reward_noise` and `shuffle` are refused. A step's change in the transitions is the
    Frobenius norm of the change in A and B together, and its change in the rewards is that of Q and R
    together, in the plant's units. `budget` is the sum of both over time, and `lipschitz` bounds either.

    Args:
        family: Set by the ID. The name of the plant's function in `plants`.
        regime: Set by the ID.
        horizon: The number of steps; 100,000 by default.
        drift_seed: Fixes the waypoints and random schedules. `Stationary` is the nominal plant on any seed.
        changes: With "transitions" or "rewards", only that kind changes.
        **options: The options of the regime, as for the finite families, and the plant's parameters. A number
            pins a parameter, and `Custom` takes a schedule.
    """
    for name, cause in REFUSED.items():
        if value := options.get(name):
            raise ValueError(f"{name}={value!r} is not allowed on a linear-quadratic task: {cause}. Drop it.")
    parameters = Parameters(
        options,
        checks.integer("horizon", horizon, 1, MAX_HORIZON),
        checks.integer("drift_seed", drift_seed),
        episode_length=None,
        takes_schedules=regime == "Custom",
        traced_rate=None,
        changes=checks.choice("changes", changes, [None, *kinds.KINDS]),
    )
    plant, plan = getattr(plants, family)(parameters), ROUTES.get(regime)
    allowed = [*parameters.declared, *(option_names(plan) if plan else []), *COMMON_OPTIONS]
    checks.known_names(
        f"{plant.family} option", options.keys() - REFUSED, [n for n in allowed if n not in REFUSED]
    )
    if changes:
        kinds.hold_other_kind(functools.partial(_moves, plant), parameters, must_move=regime != "Stationary")

    source: Source = Scheduled(plant, parameters)
    if plan:
        terrain = regimes.Terrain(
            ticks=parameters.horizon,
            drift_seed=parameters.drift_seed,
            curved=True,
            pieces=PIECES,
            model=lambda route, ticks: Routed(plant, parameters, route),
            changes=lambda routed, times, wasserstein: changes_of(routed, times),
        )
        source = Routed(plant, parameters, plan(terrain, **taken_by(plan, options)))
    nominal = {name: np.array(item.usual[:1], float) for name, item in parameters.declared.items()}
    return LinearQuadraticMDP(
        source,
        horizon,
        plant.noise,
        plant.box,
        extremes=plant.matrices(_corners(plant)),
        nominal=plant.matrices(nominal),
        family=plant.family,
        names=plant.names,
    )


def _turns(turns: tuple[float, ...], route: Route, drift_seed: int) -> np.ndarray:
    """Every turn equally often, or one fixed controller would do well. A gradual route keeps their order."""
    rng, count = generator(drift_seed, STRUCTURE_STREAM), route.n_waypoints
    if route.gradual:
        return np.resize(np.roll(turns, rng.integers(len(turns)))[:: rng.choice([1, -1])], count)
    values = np.unique(turns)
    order = rng.random((-(-count // len(values)), len(values))).argsort(axis=1).tolist()
    for before, sweep in itertools.pairwise(order):
        if sweep[0] == before[-1]:  # every switch turns the actuator
            sweep.reverse()
    return values[np.ravel(order)[:count]]


def _moves(plant: Plant, values: Values) -> list[np.ndarray]:
    A, B, Q, R = (np.ptp(stack, axis=0).max() for stack in plant.matrices(values))
    return [Q + R, A + B]


def _corners(plant: Plant) -> Values:
    """The values at which |A| and |B| are largest. They are monotone or convex in all but the angle."""
    spans = {name: np.linspace(*span, 2) for name, span in plant.bounds.items()}
    if ANGLE in spans:
        spans[ANGLE] = np.linspace(0, math.tau, PROBED_ANGLES)
    return dict(zip(spans, map(np.ravel, np.meshgrid(*spans.values())), strict=True))
