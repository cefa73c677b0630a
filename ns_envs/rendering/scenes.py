"""What a frame shows of each family, as rows of symbols that text and pixels both draw.

Symbols: `.` empty, `o` a job or a unit in stock, `+` a unit on order, `~` water, `#` a wall, `S` the start,
`H` a hazard, `G` a goal, and a digit for a probability in tenths, rounded down.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ns_envs.model.mdp import NonStationaryMDP

MAX_COLUMNS = 32  # a longer bar is scaled, and a larger map is shown around the agent
MAX_ACTIONS = 10
GAUGE_CELLS = 19


class Row(NamedTuple):
    cells: str
    label: str = ""
    note: str = ""
    agent: int | None = None  # the column in which the agent stands


def scene(mdp: NonStationaryMDP, state: int, t: int) -> list[Row]:
    # A user's model may borrow a family's name, but then has none of its layout.
    draw = _SCENES.get(mdp.family or "") if mdp.layout else None
    return (draw or _any_model)(mdp, state, t)


def gauge(label: str, value: float, limit: float) -> Row:
    """A number on a line from -limit to limit, with a hazard beyond each end."""
    cell = min(int((value / limit + 1) / 2 * GAUGE_CELLS), GAUGE_CELLS - 1) + 1
    column = cell if abs(value) <= limit else (GAUGE_CELLS + 1) * int(value > 0)
    return Row(f"H{'.' * GAUGE_CELLS}H", label, f"{value:+.2g}", column)


def action_name(mdp: NonStationaryMDP, action: int) -> str:
    return mdp.layout["actions"][action] if "actions" in mdp.layout else f"action {action}"


def state_line(n_states: int, state: int) -> Row:
    shown = _window(state, n_states)
    return Row(
        "." * (shown.stop - shown.start), f"states {shown.start}-{shown.stop - 1}", agent=state - shown.start
    )


def _window(position: int, size: int) -> slice:
    first = max(0, min(position - MAX_COLUMNS // 2, size - MAX_COLUMNS))
    return slice(first, min(first + MAX_COLUMNS, size))


def _bar(label: str, count: int, capacity: int, symbol: str = "o") -> Row:
    width = min(capacity, MAX_COLUMNS)
    return Row((symbol * math.ceil(count * width / capacity)).ljust(width, "."), label, f"{count}/{capacity}")


def _levels(mdp: NonStationaryMDP, state: int) -> list[int]:
    assert mdp.coordinates is not None
    return mdp.coordinates[state].astype(int).tolist()


def _queue(mdp: NonStationaryMDP, state: int, t: int) -> list[Row]:
    return [_bar("jobs", _levels(mdp, state)[0], mdp.layout["buffer"])]


def routing(mdp: NonStationaryMDP, state: int, t: int) -> list[Row]:
    return [_bar(f"server {i}", jobs, mdp.layout["buffer"]) for i, jobs in enumerate(_levels(mdp, state))]


def _inventory(mdp: NonStationaryMDP, state: int, t: int) -> list[Row]:
    stock, *orders = _levels(mdp, state)
    capacity = mdp.layout["capacity"]
    due = [_bar(f"due in {steps}", units, capacity, "+") for steps, units in enumerate(orders, 1)]
    return [_bar("stock", stock, capacity), *due]


def _river(mdp: NonStationaryMDP, state: int, t: int) -> list[Row]:
    (place,) = _levels(mdp, state)
    shown = _window(place, mdp.n_states)
    river = "G" + "~" * (mdp.n_states - 2) + "G"
    return [Row(river[shown], "downstream", "upstream", place - shown.start)]


def _grid(mdp: NonStationaryMDP, state: int, t: int) -> list[Row]:
    lines = mdp.layout["map"]
    row, column = mdp.layout["cells"][state]
    rows, columns = _window(row, len(lines)), _window(column, len(lines[0]))
    return [
        Row(line[columns], agent=column - columns.start if index == row else None)
        for index, line in enumerate(lines[rows], rows.start)
    ]


def _ground(mdp: NonStationaryMDP, state: int, t: int) -> list[Row]:
    """A grid whose regions show their slip."""
    tenths = {ord(name[-1]): str(int(10 * slip + 1e-9)) for name, slip in mdp.parameters(t).items()}
    return [row._replace(cells=row.cells.translate(tenths)) for row in _grid(mdp, state, t)]


def _any_model(mdp: NonStationaryMDP, state: int, t: int) -> list[Row]:
    """The states in a line, and below them where each action leads from here and what it pays."""
    shown = _window(state, mdp.n_states)
    rows = [state_line(mdp.n_states, state)]
    first = state * mdp.n_actions
    chances = mdp.P(t, sparse=True)[first : first + min(mdp.n_actions, MAX_ACTIONS)].toarray()
    rewards = mdp.r(t)[state]
    for action, row in enumerate(chances):
        tenths = np.minimum(10 * row[shown] + 1e-9, 9).astype(int).astype(str)
        cells = "".join(np.where(row[shown] > 0, tenths, "."))
        out_of_view = "" if shown.start <= row.argmax() < shown.stop else f", to {row.argmax()}"
        rows.append(Row(cells, action_name(mdp, action), f"r = {rewards[action]:.3g}{out_of_view}"))
    return rows


_SCENES: dict[str, Callable[[NonStationaryMDP, int, int], list[Row]]] = {
    "Queue": _queue,
    "Routing": routing,
    "Inventory": _inventory,
    "RiverSwim": _river,
    "GridWorld": _grid,
    "Bridge": _grid,
    "Crossing": _ground,
}
