"""A walk to a goal past holes, on ground that worsens or improves, region by region, within the episode."""

from collections.abc import Sequence

import numpy as np

from ns_envs import checks
from ns_envs.families.kit.maps import DIRECTIONS, cells_of, checked_map, neighbours
from ns_envs.families.kit.parameters import generator
from ns_envs.model.mdp import NonStationaryMDP
from ns_envs.model.sources import Snapshots
from ns_envs.model.tables import Tables, check_size, make_tables

MAPS = {
    "pass": """
        1111111
        1111111
        11HHH11
        S22222G
        33HHH33
    """,
    "cliff": """
        11111111
        11111111
        S222222G
        2HHHHHH2
    """,
    "lake": """
        11111111
        111111H1
        11H22221
        S22222HG
        3H2H2223
        33333333
        333H3333
    """,
}
LEGEND = "S start, G goal, H hole, # wall, . or F ground, 1 to 9 the ground of that region"
DIGITS = "123456789"
SLIPPERY = 0.2, 0.6  # the range from which a region's worst slip is drawn
WORSENING = 0.75  # the chance that a region starts firm and worsens, rather than the reverse
PATIENCE = 4  # an episode lasts this many times the walk to the farthest cell
DISCOUNT = 0.97
# For each action, how a unit of slip changes the chance of going in each direction.
SLIP = (np.roll(np.eye(4), 1, axis=1) + np.roll(np.eye(4), -1, axis=1)) / 2 - np.eye(4)


class Ground(Snapshots):
    """Blends snapshots in which region `regions[i]` has the slip `slips[:, i]`."""

    def __init__(self, tables: Tables, times: np.ndarray, regions: np.ndarray, slips: np.ndarray) -> None:
        super().__init__(tables, times, interpolate=True)
        self.slips = {f"slip_{region}": slip for region, slip in zip(regions, slips.T, strict=True)}

    def parameters(self, times: np.ndarray) -> dict[str, np.ndarray]:
        return {name: np.interp(times, self.times, slips) for name, slips in self.slips.items()}


def crossing(
    map: str | Sequence[str] = "pass", lipschitz: float = 0.03, drift_seed: int = 0
) -> NonStationaryMDP:
    """`Crossing-v0`: a walk to a goal past holes, on ground that changes within the episode.

    The states are the cells that are not walls, in reading order. Actions 0 to 3 are left, down, right and
    up. The walker moves as it chose or, with its cell's slip, to either side. Walls and edges stop it. A goal
    pays 1, a hole pays -1, and both terminate. The episode is truncated after four times the steps from the
    start to the farthest cell. The discount is 0.97, and the metric is Manhattan distance.

    `gym.make` takes only these arguments and `render_mode`. In a text frame, a digit is a slip in tenths.

    Args:
        map: "pass", "cliff", "lake", or your own, as a list of rows or one string. `S` is the start, `G` a
            goal, `H` a hole and `#` a wall. A digit from 1 to 9 puts a cell in that region, and `.`, `F` and
            the start are firm. A map with no digit has the ground of its four quarters as regions.
        lipschitz: The most that a row of P changes in a step, in W1 distance, from 0 to 1. All slips move at
            one speed, which is `lipschitz / 2` on open ground. It is the model's true constant unless the
            change takes less than one step.
        drift_seed: Draws each region's level, uniformly from 0.2 to 0.6, and its direction. With probability
            3/4 the slip rises from 0 to the level, and otherwise it falls from the level to 0.
    """
    lipschitz = checks.number("lipschitz", lipschitz, 0, 1)
    draws = generator(checks.integer("drift_seed", drift_seed))
    if isinstance(map, str) and map.isalpha() and not map.isupper():
        map = MAPS[checks.choice("map", map, MAPS)]
    rows = checked_map(map, f"SGH#.F{DIGITS}", LEGEND)
    text = "".join(rows).replace("#", "")
    check_size(16 * len(text) * (2 + (len(set(text) & set(DIGITS)) or 4)))  # a snapshot as each region stops
    rows = _with_regions(rows)
    cells, kinds = cells_of(rows)
    regions = np.intersect1d(kinds, list(DIGITS))
    start, terminal = int(np.argmax(kinds == "S")), np.isin(kinds, ["G", "H"])
    moved = np.where(terminal[:, None], np.arange(len(cells))[:, None], neighbours(cells))
    horizon = PATIENCE * _longest_walk(moved, start, kinds == "G")

    # Slip takes mass from one cell to two others, so its W1 distance is the mean of those two distances.
    apart = np.abs(cells[moved] - cells[np.roll(moved, 1, axis=1)]).sum(axis=-1)
    lengths = (apart + np.roll(apart, -1, axis=1)) / 2
    speed = lipschitz / lengths[np.isin(kinds, regions)].max(initial=0.5)
    worsens = draws.random(len(regions)) < WORSENING
    level = draws.uniform(*SLIPPERY, len(regions))
    times = np.unique([0, horizon, *(level[level < speed * horizon] / speed)])
    travelled = speed * times[:, None]
    travelled = np.where(travelled < level * (1 - 1e-12), travelled, level)  # firm ground is exactly 0
    slips = np.where(worsens, travelled, level - travelled)

    # Every row lists all four neighbours, so that RATS's adversary is paid for any move that it forces.
    chances = np.eye(4) + (slips @ (regions[:, None] == kinds))[..., None, None] * SLIP
    successor = np.broadcast_to(moved[:, None], chances.shape).reshape(len(times), -1, 4)
    paid = (1.0 * (kinds == "G") - (kinds == "H"))[moved] * ~terminal[:, None]
    tables = make_tables(
        np.arange(moved.size).reshape(-1, 4),
        successor,
        chances.reshape(successor.shape),
        payoff=np.repeat(paid, 4, axis=0),
    )
    return NonStationaryMDP(
        Ground(tables, times, regions, slips),
        horizon,
        start=start,
        terminal=terminal,
        discount=DISCOUNT,
        coordinates=cells,
        always_rewinds=True,
        family="Crossing",
        layout={"map": rows, "cells": cells.tolist(), "actions": list(DIRECTIONS)},
    )


def _with_regions(rows: list[str]) -> list[str]:
    """A map with no digit gets 1 and 2 on the ground of its upper quarters, and 3 and 4 on the lower."""
    grid = np.array([list(row) for row in rows])
    if np.char.isdigit(grid).any():
        return rows
    south, east = 2 * np.indices(grid.shape) >= np.reshape(grid.shape, (2, 1, 1))
    quarters = np.array(list("1234"))[2 * south + east]
    return ["".join(row) for row in np.where(np.isin(grid, [".", "F"]), quarters, grid)]


def _longest_walk(moved: np.ndarray, start: int, goal: np.ndarray) -> int:
    """The steps from the start to the farthest cell that can be reached."""
    from scipy.sparse import csgraph, csr_matrix

    links = csr_matrix((np.ones(moved.size), moved.ravel(), 4 * np.arange(len(moved) + 1)), (len(moved),) * 2)
    steps = csgraph.dijkstra(links, indices=start, unweighted=True)
    if not goal.any():
        raise ValueError("The map has no goal. Mark one or more with G.")
    if np.isinf(steps[goal]).all():
        raise ValueError("Holes and walls cut the start off from every goal. Open a way with dots.")
    return int(steps[np.isfinite(steps)].max())
