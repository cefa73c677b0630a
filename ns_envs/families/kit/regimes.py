"""Piecewise, Drift and Lipschitz: routes through any family's waypoints, sized by the exact oracles.

Time is counted here in ticks, the moments at which the model may change: steps, or else episodes.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ns_envs import checks, variation
from ns_envs.families.kit.parameters import TIME_STREAM, generator
from ns_envs.families.kit.paths import Route
from ns_envs.variation import SMALLEST_STEP

DEFAULT_SWITCHES = 7
DEFAULT_SWEEPS = 2
SEASONS = 4  # waypoints in a sweep; between only two, one compromise policy does nearly as well as the best
DEFAULT_LEGS = 8
LIPSCHITZ_WAYPOINTS = 64  # a longer route goes round these again
SHORTEST_MOVE = 6  # ticks; anything quicker is a jump rather than a gradual move
PACE = 0.95  # of the Lipschitz constant: the middle of what is promised, as speed varies within a piece
STILL = Route(np.zeros(1, int), np.zeros(1, int), 1, gradual=False)


@dataclass(frozen=True)
class Terrain:
    """What a regime knows of a task."""

    ticks: int
    drift_seed: int
    curved: bool
    pieces: int  # in which a leg is measured
    model: Callable[[Route, int], Any]  # on a route, with a horizon
    changes: Callable[..., variation.Changes] = variation.changes  # of such a model

    def measure(
        self, legs: float, pieces: float, n_waypoints: int, wasserstein: bool = False
    ) -> variation.Changes:
        """The change over each piece of the first legs. A leg joins two waypoints in `pieces` pieces."""
        stops = np.arange(math.ceil(legs) + 1)
        route = Route(stops * pieces, stops, min(len(stops), n_waypoints), gradual=True)
        horizon = round(legs * pieces) + 1
        return self.changes(self.model(route, horizon), np.arange(horizon), wasserstein)

    def can_change(self, option: str, amount: float | None, legs: int, wasserstein: bool = False) -> bool:
        """Whether the model changes on the first legs. If not, refuse to be asked for some change."""
        # One leg nearly always tells, but a formula may be flat along it.
        sizes = (np.max(self.measure(count, 1, count + 1, wasserstein)) for count in (1, legs))
        possible = self.ticks > 1 and any(size > SMALLEST_STEP for size in sizes)
        if not possible and amount is not None and checks.number(option, amount, 0):
            raise ValueError(
                f"{option}={amount!r} cannot be met, only {option}=0: nothing in this task can change. "
                "Leave a parameter that matters unpinned, and give more than one step or episode."
            )
        return possible


def piecewise(
    terrain: Terrain, switches: int | None = None, recurring: int | None = None, spacing: str = "even"
) -> Route:
    """The `Piecewise` regime: the model holds still at a waypoint, and then jumps to the next.

    Args:
        switches: The exact number of jumps. The default is 7, or as many as fit in a shorter task.
        recurring: Cycle through this many waypoints. By default each jump leads to a fresh one.
        spacing: "even", or "random" to draw the times of the jumps uniformly.
    """
    if not terrain.can_change("switches", switches, DEFAULT_SWITCHES):
        switches = 0
    if switches is None:
        switches = min(DEFAULT_SWITCHES, terrain.ticks - 1)
    segments = checks.integer("switches", switches, 0, terrain.ticks - 1) + 1
    cycle = segments if recurring is None else checks.integer("recurring", recurring, 2, max(segments, 2))
    _check_knots(segments)
    stops = np.arange(segments)
    if checks.choice("spacing", spacing, ["even", "random"]) == "even":
        times = stops * terrain.ticks // segments
    else:
        drawn = generator(terrain.drift_seed, TIME_STREAM).choice(terrain.ticks - 1, segments - 1, False)
        times = np.append(0, np.sort(drawn) + 1)
    return Route(times, stops % cycle, cycle, gradual=False)


def drift(terrain: Terrain, budget: float | None = None) -> Route:
    """The `Drift` regime: the model moves gradually round one loop of four waypoints, again and again.

    A larger budget makes more trips round the same loop. With less than one trip's worth, the model goes only
    part of the way round. A leg from one waypoint to the next lasts at least six steps on average, and a step
    changes the model by at least 1e-13. A budget that cannot be met is refused with the range that can.

    Args:
        budget: The `variation_budget().total` to reach, within 1%. The default is that of two trips whatever
            the horizon, and less in a task of under about 50 steps or episodes.
    """
    steps = terrain.ticks - 1

    def loop(legs: float) -> tuple[np.ndarray, np.ndarray]:
        """Positions round the loop and the budget used to reach them, at a pace of this many legs."""
        pieces = round(min(steps / legs, terrain.pieces))
        used = np.cumsum(np.sum(terrain.measure(SEASONS, pieces, SEASONS), axis=0))
        return np.arange(len(used) + 1) / pieces, np.append(0, used)

    if not terrain.can_change("budget", budget, SEASONS - 1):
        return STILL
    legs = steps / SHORTEST_MOVE
    if budget is None:
        legs = min(legs, DEFAULT_SWEEPS * SEASONS)
    else:
        positions, used = loop(legs)
        most = legs // SEASONS * used[-1] + np.interp(legs % SEASONS, positions, used)
        if not _reachable("budget", budget, SMALLEST_STEP * steps, most):
            return STILL
        for _ in range(3):  # a quick leg cuts corners, so its length depends a little on the pace
            positions, used = loop(legs)
            legs = budget // used[-1] * SEASONS + np.interp(budget % used[-1], used, positions)
        if legs < 1:  # it may end within a piece, so measure just the part that it covers
            covered = np.sum(terrain.measure(legs, min(steps, terrain.pieces) / legs, SEASONS))
            legs *= budget / covered

    _check_knots(legs)
    times = np.floor(np.arange(math.floor(legs) + 1) * steps / legs)
    if times[-1] < steps and legs % 1:  # the last leg ends beyond the horizon
        times = np.append(times, times[-1] + (steps - times[-1]) / (legs % 1))
    return Route(times, np.arange(len(times)), SEASONS, gradual=True)


def lipschitz(terrain: Terrain, lipschitz: float | None = None) -> Route:
    """The `Lipschitz` regime: the model moves from waypoint to fresh waypoint at one steady speed.

    The waypoints repeat after 64 legs. The limits on speed are those of `drift`.

    Args:
        lipschitz: The bound L on one step's change. The aim is 0.95 L at every step. The larger of the two
            `lipschitz_constants()` is between 0.9 L and L, and the median step changes the model by at least
            0.5 L. The default covers eight legs, so it is inversely proportional to the horizon.
    """
    if not terrain.can_change("lipschitz", lipschitz, DEFAULT_LEGS, wasserstein=True):
        return STILL
    steps = terrain.ticks - 1
    pieces = terrain.pieces if terrain.curved else 1
    lengths = np.maximum(*terrain.measure(DEFAULT_LEGS, pieces, LIPSCHITZ_WAYPOINTS, wasserstein=True))
    most = lengths.sum() / (DEFAULT_LEGS * SHORTEST_MOVE * PACE)
    if lipschitz is None:
        speed = min(lengths.sum() / steps, PACE * most)
    else:
        speed = PACE * _reachable("lipschitz", lipschitz, SMALLEST_STEP, most)
    if not speed:
        return STILL

    legs = DEFAULT_LEGS
    while lipschitz is not None and lengths.sum() < speed * steps and legs < LIPSCHITZ_WAYPOINTS:
        legs *= 2
        lengths = np.maximum(*terrain.measure(legs, pieces, LIPSCHITZ_WAYPOINTS, wasserstein=True))
    if legs == LIPSCHITZ_WAYPOINTS:
        laps = math.ceil(speed * steps / lengths.sum())
        _check_knots(laps * len(lengths))
        lengths = np.tile(lengths, laps)
    times = np.append(0, np.cumsum(lengths)) / speed
    times = times[: np.searchsorted(times, steps) + 1]
    n_waypoints = min(math.ceil((len(times) - 1) / pieces) + 1, LIPSCHITZ_WAYPOINTS)
    return Route(times, np.arange(len(times)) / pieces, n_waypoints, gradual=True)


def _check_knots(count: float) -> None:
    checks.fits_in_memory(f"A path of {count:,.0f} pieces", 64 * count, "Ask for less change.")


def _reachable(name: str, value: float, least: float, most: float) -> float:
    # Rounded first, so that a limit copied from the message is accepted.
    decimals = 3 - math.floor(math.log10(most))
    least, most = float(f"{least:.4g}"), round(math.floor(most * 10**decimals) / 10**decimals, decimals)
    target = checks.number(name, value)
    if target and not least <= target <= most:
        raise ValueError(
            f"{name}={value!r} cannot be met by gradual change in this task: "
            f"give 0, or a number from {least:.12g} to {most:.12g}."
        )
    return target
