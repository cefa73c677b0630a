"""A walk on a text map with walls, hazards, slip, wind and goals whose rewards change."""

import functools
from collections.abc import Sequence

import numpy as np

from ns_envs import checks
from ns_envs.families.kit.description import Description, Mix, Values, level_features
from ns_envs.families.kit.maps import DIRECTIONS, cells_of, checked_map, neighbours
from ns_envs.families.kit.parameters import Parameters
from ns_envs.model.tables import check_size, make_tables

LEGEND = "S start, . free, # wall, H hazard, G goal"
MAX_WIND = 0.99  # at 1 no action has any effect, and the walk can be trapped


def gridworld(
    parameters: Parameters,
    map: str | Sequence[str] | None = None,
    size: int | None = None,
    wind_direction: str = "right",
) -> Description:
    """`GridWorld-<Regime>-v0`: a walk on a map, to whichever goal now pays best.

    The states are the cells that are not walls, in reading order. Actions 0 to 3 are left, down, right and
    up. With probability `wind` the walker is blown one cell. Otherwise it moves as it chose, or with
    probability `slip` to either side. Walls and edges stop it. From a goal, any action leads to the start.

        raw reward = goal_reward_i on goal i, -hazard_cost on a hazard, and 0 elsewhere
        low = -hazard_cost, which is -0.3 by default, or 0 on a map without hazards
        high = the greatest goal reward, which is 1 by default

    | Parameter | Allowed | Usual | Swing | Group |
    |---|---|---|---|---|
    | `slip` | [0, 1] | 0.08 to 0.12 | 0 to 0.25 | |
    | `wind` | [0, 0.99] | 0.03 to 0.07 | 0 to 0.2 | |
    | `hazard_cost` | ≥ 0 | 0.2 to 0.3 | 0.1 to 0.3 | |
    | `goal_reward_0` | ≥ 0 | 0.9 to 1 | 0 to 1 | 0 |
    | `goal_reward_1` | ≥ 0 | 0.2 to 0.4 | 0 to 1 | 1 |

    Goals are numbered in reading order. Each further goal is like goal 1, in a group of its own. The metric
    is the Manhattan distance, ignoring walls, and the features are the level features of the row and the
    column. There are 16 transition entries for each state.

    Args:
        map: A list of rows, or one string with white space between the rows. It has exactly one start `S`,
            and any number of free cells `.`, walls `#`, hazards `H` and goals `G`.
        size: In place of `map`, the side of a square map; 5 by default. It has the start in the middle, a
            goal in each corner, a hazard halfway along the top and the bottom, and scattered walls.
        wind_direction: "left", "down", "right" or "up".
    """
    if map is not None and size is not None:
        raise ValueError("Give map= or size=, not both: size draws a square map for you.")
    rows = _square_map(5 if size is None else size) if map is None else checked_map(map, "S.#HG", LEGEND)
    blown = list(DIRECTIONS).index(checks.choice("wind_direction", wind_direction, DIRECTIONS))
    cells, kinds = cells_of(rows)
    goals, start = np.flatnonzero(kinds == "G"), int(np.argmax(kinds == "S"))
    n_pairs = 4 * len(cells)
    check_size(4 * n_pairs, (len(goals) + 2) * n_pairs)

    parameters.add("slip", (0.08, 0.12), (0.0, 0.25), limits=(0, 1))
    parameters.add("wind", (0.03, 0.07), (0.0, 0.2), limits=(0, MAX_WIND))
    hazard = parameters.add("hazard_cost", (0.2, 0.3), (0.1, 0.3))
    names = [f"goal_reward_{goal}" for goal in range(len(goals))]
    rewards = [
        parameters.add(name, (0.2, 0.4) if goal else (0.9, 1.0), (0.0, 1.0), turn=goal)
        for goal, name in enumerate(names)
    ]

    moved = neighbours(cells)
    moved[goals] = start
    sideways = np.stack([np.roll(moved, 1, axis=1), np.roll(moved, -1, axis=1)], axis=2)
    paid = np.vstack([-1.0 * (kinds == "H"), goals[:, None] == np.arange(len(cells))])
    tables = make_tables(
        np.arange(n_pairs).reshape(-1, 4),
        np.concatenate([moved.ravel(), np.repeat(moved[:, blown], 4), sideways.ravel()]),
        np.repeat([1.0, 0.5], 2 * n_pairs),
        terms=np.repeat(paid[..., None], 4, axis=2),
        row_lengths=np.repeat([[1], [1], [2]], n_pairs, axis=1),
    )
    return Description(
        tables,
        functools.partial(_mix, names),
        raw_range=(
            -hazard.greatest * ("H" in kinds),
            max((bounds.greatest for bounds in rewards), default=0),
        ),
        options={
            "family": "GridWorld",
            "start": start,
            "coordinates": cells,
            "features": level_features(cells),
            "layout": {
                "map": rows,
                "cells": cells.tolist(),
                "wind_direction": wind_direction,
                "actions": list(DIRECTIONS),
            },
        },
    )


def _mix(goal_names: list[str], values: Values) -> Mix:
    wind, slip = values["wind"], values["slip"]
    calm = 1 - wind
    return Mix(
        [calm * (1 - slip), wind, calm * slip], [values[name] for name in ["hazard_cost", *goal_names]]
    )


def _square_map(size: int) -> list[str]:
    """The start in the middle, a goal in each corner, a hazard at the top and bottom, and pillars."""
    size = checks.integer("size", size, 3)
    check_size(16 * size**2, 24 * size**2)
    grid = np.full((size, size), ".")
    grid[1:-1:4, 1:-1:4] = grid[3:-1:4, 3:-1:4] = "#"
    grid[:: size - 1, :: size - 1] = "G"
    grid[:: size - 1, size // 2] = "H"
    grid[size // 2, size // 2] = "S"
    return ["".join(row) for row in grid]
