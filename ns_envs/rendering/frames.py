"""A scene, with the clock, the last action and the parameters, as text or as pixels."""

import functools
from typing import Any

import numpy as np

from ns_envs import checks
from ns_envs.model.mdp import NonStationaryMDP
from ns_envs.rendering.scenes import Row, action_name, scene

WIDTH, HEIGHT = 512, 320  # multiples of 16, which video codecs want
MAX_PARAMETERS = 9

_MARGIN, _LINE, _LARGEST_CELL = 14, 17, 44
_SCENE_TOP, _SCENE_BOTTOM = 42, 252
_INK, _FAINT_INK, _AGENT = "#1f2933", "#616e7c", "#0072b2"
_COLOURS = {
    "o": "#0072b2",
    "+": "#9ccbe8",
    "~": "#cfe8f7",
    "#": "#3e4c59",
    "H": "#f2a477",
    "G": "#7fd1b3",
    **{str(tenths): f"hsl(202, 60%, {86 - 7 * tenths}%)" for tenths in range(10)},
}
_FLOOR = "#eceff2"


def render(mdp: NonStationaryMDP, state: int, t: int, last_action: int | None, mode: str) -> str | np.ndarray:
    """The frame before step t: a string for "ansi", and (HEIGHT, WIDTH, 3) bytes for "rgb_array"."""
    last = "" if last_action is None else f"   last: {action_name(mdp, last_action)}"
    return draw(mdp, t, f"state {state}{last}", scene(mdp, state, t), mode)


def draw(mdp: Any, t: int, caption: str, rows: list[Row], mode: str) -> str | np.ndarray:
    """Any model's scene, between a title and the parameters at t."""
    title = f"{mdp.family or 'Model'}   t = {t:,}   {caption}".strip()
    parameters = [f"{name} = {value:.3g}" for name, value in mdp.parameters(t).items()]
    if len(parameters) > MAX_PARAMETERS:
        parameters[MAX_PARAMETERS - 1 :] = [f"and {len(parameters) - MAX_PARAMETERS + 1} more"]
    show = _text if checks.choice("render mode", mode, ["ansi", "rgb_array"]) == "ansi" else _pixels
    return show(title, rows, parameters)


def _text(title: str, rows: list[Row], parameters: list[str]) -> str:
    indent = max(len(row.label) for row in rows)
    lines = [title]
    for row in rows:
        cells = "".join("@" if column == row.agent else cell for column, cell in enumerate(row.cells))
        lines.append(f"{row.label:<{indent}} {cells} {row.note}".strip())
    return "\n".join([*lines, ", ".join(parameters)]) + "\n"


@functools.cache
def _font(size: int) -> Any:
    from PIL import ImageFont

    return ImageFont.load_default(size)


def _pixels(title: str, rows: list[Row], parameters: list[str]) -> np.ndarray:
    from PIL import Image, ImageDraw

    image = Image.new("RGB", (WIDTH, HEIGHT), "white")
    pen = ImageDraw.Draw(image)
    pen.text((_MARGIN, _MARGIN), title, _INK, _font(15))
    for index, text in enumerate(parameters):
        line, column = divmod(index, 3)
        corner = (_MARGIN + column * (WIDTH - _MARGIN) // 3, _SCENE_BOTTOM + 8 + line * _LINE)
        pen.text(corner, text, _FAINT_INK, _font(12))

    side = 96 if any(row.label for row in rows) else _MARGIN
    columns = len(rows[0].cells)
    size = min(_LARGEST_CELL, (WIDTH - 2 * side) // columns, (_SCENE_BOTTOM - _SCENE_TOP) // len(rows))
    size = max(size, 3)
    left, top = (
        (WIDTH - size * columns) // 2,
        max(_SCENE_TOP, (_SCENE_TOP + _SCENE_BOTTOM - size * len(rows)) // 2),
    )
    for index, row in enumerate(rows[: (_SCENE_BOTTOM - _SCENE_TOP) // size]):
        _draw_row(pen, row, left, top + index * size, size)
    return np.array(image)


def _draw_row(pen: Any, row: Row, left: int, top: int, size: int) -> None:
    middle, font = top + size / 2 - 1, _font(min(12, size + 2))
    pen.text((left - 8, middle), row.label, _INK, font, anchor="rm")
    pen.text((left + size * len(row.cells) + 6, middle), row.note, _INK, font, anchor="lm")
    for column, cell in enumerate(row.cells):
        x = left + column * size
        pen.rectangle((x, top, x + size - 2, top + size - 2), _COLOURS.get(cell, _FLOOR))
        centre = (x + size / 2 - 1, middle)
        if column == row.agent:
            pen.circle(centre, 0.33 * size, _AGENT)
        elif cell in "SHG" and size >= 12:
            pen.text(centre, cell, _INK, _font(max(10, size // 2 - 4)), anchor="mm")
