"""From the options of a user's family to its model."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ns_envs import checks
from ns_envs.families import building
from ns_envs.families.kit.description import Description, FamilyMDP
from ns_envs.families.kit.formulas import Formula
from ns_envs.families.kit.logic import Logic, tabulate
from ns_envs.families.kit.parameters import Parameters, Span
from ns_envs.registration import described_by

CHECKED_TIMES = 1024  # at which the events' chances are checked when a task is made; later ones when read
RESERVED = {
    *building.COMMON_OPTIONS,
    *(name for plan in building.ROUTES.values() for name in building.option_names(plan)),
    *("family", "regime", "builder", "num_envs", "autoreset_mode", "max_episode_steps", "cost_limit"),
}


class Declarations:
    """The first argument of a family's `describe` function.

    Attributes:
        drift_seed (int): The task's seed, from which any random layout should be drawn.
    """

    def __init__(self, parameters: Parameters, options: list[str]) -> None:
        self.drift_seed = parameters.drift_seed
        self.ranges: dict[str, Span] = {}
        self._parameters, self._options = parameters, options

    def add(
        self,
        name: str,
        swing: Span,
        *,
        usual: Span | float | None = None,
        turn: int | None = None,
        limits: Span = (-math.inf, math.inf),
    ) -> Formula:
        """Declare a parameter that drifts, and get a symbol that stands for its value at every time.

        Chances and rewards may combine symbols and numbers with `+`, `-`, `*`, `/`, `**`, `abs` and NumPy's
        `exp`, `expm1`, `log`, `log1p`, `sqrt`, `tanh`, `minimum` and `maximum`.

        Args:
            name: Its keyword in `gym.make`, where a number pins it and `Custom` takes a schedule.
            swing: The two ends between which Piecewise, Drift and Lipschitz move it.
            usual: Its value, or the range that it is drawn from, when nothing moves it; by default `swing`.
            turn: The number of its group, from 0. Each waypoint chooses one group, whose parameters are near
                the second end of their swings, while those of other groups are near the first. A parameter
                with no group may be anywhere in its swing.
            limits: The least and the greatest value that may be given for it.
        """
        if not isinstance(name, str) or not name or name in {*RESERVED, *self._options, *self.ranges}:
            raise ValueError(f"A parameter cannot be called {name!r}: give a name that no other option has.")
        if np.shape(limits) != (2,):
            raise ValueError(f"{name}'s limits={limits!r} is not allowed: give (least, greatest).")
        self.ranges[name] = self._parameters.add(
            name,
            swing=_span(f"{name}'s swing", swing, limits),
            usual=_span(f"{name}'s usual", swing if usual is None else usual, limits),
            turn=None if turn is None else checks.integer(f"{name}'s turn", turn, 0, 1000),
            limits=limits,
        )
        return Formula({name: 1.0})


def build(family: str, regime: str, **options: Any) -> FamilyMDP:
    """The model of a family that `register_family` registered."""
    name, describe = described_by(family)
    mdp = building.build(_tabulated(name, describe), regime, **options)
    times = np.linspace(0, mdp.horizon - 1, CHECKED_TIMES).astype(np.int64)
    for part in np.array_split(times, math.ceil(CHECKED_TIMES / mdp.source.block_steps)):
        mdp.block(part)
    # The regimes count on smooth change, which a formula need not give.
    if regime == "Piecewise" and options.get("switches"):
        _check_promise("switches", options["switches"], len(mdp.change_points()), 1, 1)
    if regime == "Drift" and options.get("budget"):
        _check_promise("budget", options["budget"], mdp.variation_budget().total, 0.99, 1.01)
    if regime == "Lipschitz" and options.get("lipschitz"):
        _check_promise("lipschitz", options["lipschitz"], max(mdp.lipschitz_constants()), 0.9, 1.0)
    return mdp


def _tabulated(name: str, describe: Callable[..., Logic]) -> Callable[..., Description]:
    own_options = building.option_names(describe)
    if taken := RESERVED.intersection(own_options):
        raise ValueError(f"{name}'s describe takes {min(taken)}=, an option of every family. Rename it.")

    @functools.wraps(describe)  # its signature names the family's options
    def tabulated(parameters: Parameters, **options: Any) -> Description:
        declarations = Declarations(parameters, own_options)
        logic = describe(declarations, **options)
        if not isinstance(logic, Logic):
            raise ValueError(f"{name}'s describe returned {logic!r}. Return an ns_envs.Logic.")
        if not declarations.ranges:
            raise ValueError(f"{name} has nothing that can drift. Declare a parameter with parameters.add.")
        return tabulate(logic, name, declarations.ranges)

    return tabulated


def _span(name: str, ends: Any, limits: Span) -> Span:
    if np.shape(ends) not in ((), (2,)):
        raise ValueError(f"{name}={ends!r} is not allowed: give its two ends.")
    first, second = ends if np.ndim(ends) else (ends, ends)
    return checks.number(name, first, *limits), checks.number(name, second, *limits)


def _check_promise(option: str, asked: float, found: float, least: float, most: float) -> None:
    if not least * asked <= found <= most * asked:
        raise ValueError(
            f"{option}={asked!r} cannot be met: the nearest route gives {found:.4g}, because a formula is "
            "flat or bends too sharply. Narrow the swing of its parameters, or ask for another amount."
        )
