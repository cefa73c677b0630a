"""`changes=`: finding which parameters move the rewards and which the transitions, and holding one kind."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ns_envs import variation
from ns_envs.families.kit.description import Description, FamilyMDP, Scheduled
from ns_envs.families.kit.parameters import Parameters
from ns_envs.families.kit.paths import OnSchedules, Values
from ns_envs.model.jumps import model_gaps

KINDS = ("rewards", "transitions")  # in the order of a budget
PROBES = 17  # values at which a parameter is tried, with the others where they would be held
CHECKED_TIMES = 256


def other_kind(changes: str | None) -> str | None:
    return None if changes is None else KINDS[1 - KINDS.index(changes)]


def gaps_in(description: Description) -> Callable[[Values], Any]:
    source = Scheduled(description, {})
    return lambda values: model_gaps(source.block_of(values))


def hold_other_kind(gaps_over: Callable[[Values], Any], parameters: Parameters, must_move: bool) -> None:
    """Pin every parameter that would move the kind that `parameters.changes` does not name.

    `gaps_over` says how far each kind moves along some values of the parameters.
    """
    changes, held = parameters.changes, other_kind(parameters.changes)
    resting = OnSchedules(parameters.all_paths()).parameters(np.zeros(PROBES, np.int64))
    moved = {}
    for name, (first, second) in parameters.moving_spans().items():
        gaps = gaps_over(resting | {name: np.linspace(first, second, PROBES)})
        moved[name] = [kind for kind, sizes in zip(KINDS, gaps, strict=True) if sizes.any()]
        if held not in moved[name]:
            continue
        if name in parameters.paths and name not in parameters.published:
            raise ValueError(
                f"{name} has a schedule and moves the {held}, which changes={changes!r} holds still. "
                "Pin it, or drop changes=."
            )
        parameters.pin(name, resting[name][0])
    if must_move and [changes] not in moved.values():
        both = ", ".join(name for name, kinds in moved.items() if len(kinds) == 2)
        remedy = "Give one a schedule" if parameters.takes_schedules else "Leave one unpinned"
        raise ValueError(
            f"changes={changes!r} cannot be met: no parameter that is free to move in this task changes only "
            f"the {changes}. "
            + (
                f"These change the {held} too: {both}. To move just those, drop changes= and pin the others."
                if both
                else f"{remedy} if the family has any, or drop changes=."
            )
        )


def check_held(mdp: FamilyMDP, changes: str) -> None:
    """Parameters were tried one at a time, and a user's formula may respond only to several at once."""
    times = np.linspace(0, mdp.horizon - 1, CHECKED_TIMES).astype(np.int64)
    if variation.changes(mdp, times)[1 - KINDS.index(changes)].any():
        raise ValueError(
            f"changes={changes!r} cannot be met: some parameters change the {other_kind(changes)} together, "
            "though none does alone. Pin one of them."
        )
