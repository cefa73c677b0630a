"""Maps typed as text, and the moves on them. The states are the cells but the walls, in reading order."""

from collections.abc import Sequence

import numpy as np

DIRECTIONS = {"left": (0, -1), "down": (1, 0), "right": (0, 1), "up": (-1, 0)}  # the actions, in order


def checked_map(given: str | Sequence[str], symbols: str, legend: str) -> list[str]:
    """The rows. In a string, white space parts them, unless its lines have a space after every cell."""
    if isinstance(given, str):
        spaced = all(len(word) == 1 for word in given.split())
        lines = given.splitlines() if spaced else given.split()
    else:
        lines = list(given) if np.iterable(given) else []
    is_text = all(isinstance(line, str) for line in lines)
    rows = ["".join(line.split()) for line in lines if is_text and line.strip()]
    if not rows:
        raise ValueError(f'map={given!r} is not allowed: give rows of text, such as ["S.G"] ({legend}).')
    for number, row in enumerate(rows):
        if unknown := set(row) - set(symbols):
            raise ValueError(f"Row {number} of the map, {row!r}, has {min(unknown)!r}. Use: {legend}.")
        if len(row) != len(rows[0]):
            raise ValueError(
                f"Row {number} of the map, {row!r}, has {len(row)} cells, but row 0 has {len(rows[0])}. "
                "Fill short rows with # or a dot."
            )
    if (starts := "".join(rows).count("S")) != 1:
        raise ValueError(f"The map has {starts} start cells. Mark exactly one with S.")
    return rows


def cells_of(rows: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each state's (row, column), and its symbol."""
    grid = np.array([list(row) for row in rows])
    return np.argwhere(grid != "#"), grid[grid != "#"]


def neighbours(cells: np.ndarray) -> np.ndarray:
    """The (S, 4) states that lie in each of the `DIRECTIONS`. Walls and edges stop a move."""
    state_at = np.full(cells.max(axis=0) + 3, -1)  # with a border of walls
    state_at[tuple((cells + 1).T)] = np.arange(len(cells))
    moved = np.stack([state_at[tuple((cells + 1 + step).T)] for step in DIRECTIONS.values()], axis=1)
    return np.where(moved < 0, np.arange(len(cells))[:, None], moved)
