"""A frame of a game."""

from typing import Any

from ns_envs.games.model import MarkovGame
from ns_envs.rendering import frames, scenes
from ns_envs.rendering.scenes import Row


def picture(game: MarkovGame, t: int, state: int, last: tuple[int, int] | None, mode: str) -> Any:
    """`last` holds both players' actions."""
    names: Any = game.joint.layout.get("moves")
    caption = "" if last is None else " against ".join(names[x] if names else str(x) for x in last)
    if game.family == "Soccer":
        rows = _pitch(game.joint.layout, *game.joint.layout["places"][state])
    elif game.family == "JammedRouting":
        rows = scenes.routing(game.joint, state, t)
    elif game.family == "RockPaperScissors":
        chosen = zip(("agent", "opponent"), last or (None, None), strict=True)
        rows = [Row("...", player, "" if x is None else names[x], x) for player, x in chosen]
    else:
        rows = [scenes.state_line(game.n_states, state)]
    return frames.draw(game, t, caption, rows, mode)


def _pitch(layout: dict[str, Any], agent: int, opponent: int, ball: int) -> list[Row]:
    """The opponent is an H, and the agent scores in the goal marked G."""
    rows, columns = layout["rows"], layout["columns"]
    lines = []
    for row in range(rows):
        cells = "".join("H" if row * columns + column == opponent else "." for column in range(columns))
        left, right = "~G" if row in (rows // 2 - 1, rows // 2) else "##"
        note = ("our ball", "H's ball")[ball] * (row == (agent, opponent)[ball] // columns)
        lines.append(
            Row(left + cells + right, "", note, agent % columns + 1 if agent // columns == row else None)
        )
    return lines
