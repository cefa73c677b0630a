"""The three games, each described as a family whose action is the pair a * B + b."""

from collections.abc import Callable

import numpy as np

from ns_envs import checks
from ns_envs.families.kit.description import Description, Mix, Values, level_features
from ns_envs.families.kit.parameters import Parameters
from ns_envs.families.routing import routing
from ns_envs.model.tables import check_size, make_tables

HANDS = ["rock", "paper", "scissors"]
STAKES = {"rock_stake": 0.25, "paper_stake": 1.0, "scissors_stake": 0.5}
MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1), "stand": (0, 0)}


def rock_paper_scissors(parameters: Parameters) -> Description:
    """`RockPaperScissors-<Regime>-v0`: one state, in which actions 0 to 2 are rock, paper and scissors.

        raw reward = the stake of the winning hand, or minus that if it is the opponent's

    Keyword Args:
        rock_stake (float): What a win with rock is worth; 0.25 by default.
        paper_stake (float): What a win with paper is worth; 1 by default.
        scissors_stake (float): What a win with scissors is worth; 0.5 by default.
    """
    most = max(1, *(_add(parameters, name, stake) for name, stake in STAKES.items()))
    wins = np.eye(3)[:, :, None] * np.roll(np.eye(3), -1, axis=1)
    terms = (wins - wins.swapaxes(1, 2)).reshape(3, 1, 9)
    tables = make_tables(np.zeros((1, 9), int), np.zeros((1, 1, 1), int), terms=terms)
    return Description(
        tables, _stakes, (-most, most), {"family": "RockPaperScissors", "layout": {"moves": HANDS}}
    )


def _stakes(values: Values) -> Mix:
    return Mix([np.ones(len(values["rock_stake"]))], [values[name] for name in STAKES])


def jammed_routing(parameters: Parameters, servers: int = 3, buffer: int = 2) -> Description:
    """`JammedRouting-<Regime>-v0`: Routing, in which the opponent jams a server. A job sent there is lost.

    It takes Routing's parameters as numbers. By default `arrival_rate` and `job_reward` are 1, `speed_i` is
    `0.5^i`, and `holding_cost` is `0.12 / (servers * buffer)`.

    Args:
        servers: The number of servers, from 2 to 40.
        buffer: The most jobs at one server.
    """
    servers, buffer = checks.integer("servers", servers, 2, 40), checks.integer("buffer", buffer, 1, 10**6)
    check_size((servers + 1) * (buffer + 1) ** servers * servers**2)
    usual = {"arrival_rate": 1, "job_reward": 1, "holding_cost": 0.12 / (servers * buffer)}
    parameters.given = usual | {f"speed_{i}": 0.5**i for i in range(servers)} | parameters.given
    plain = routing(parameters, servers, buffer)
    successor, payoff = (
        x.reshape(servers + 1, -1, servers, 1).repeat(servers, axis=3)
        for x in (plain.tables.successor, plain.tables.payoff)
    )
    states, jammed = np.arange(successor.shape[1])[:, None], np.arange(servers)
    successor[0, states, jammed, jammed], payoff[0, states, jammed, jammed] = states, 0
    tables = make_tables(
        np.arange(successor[0].size).reshape(len(states), -1),
        successor.reshape(servers + 1, -1, 1),
        payoff=payoff.reshape(servers + 1, -1, 1),
        terms=plain.tables.terms[:1].repeat(servers, axis=2),
    )
    layout = {"buffer": buffer, "moves": plain.options["layout"]["actions"]}
    return Description(
        tables, plain.mix, plain.raw_range, plain.options | {"family": "JammedRouting", "layout": layout}
    )


def soccer(parameters: Parameters, rows: int = 2, columns: int = 4) -> Description:
    """`Soccer-v0`: Littman's game. A state is the agent's cell, the opponent's, and who has the ball.

    Actions 0 to 4 are up, down, left, right and stand, and the players act in a random order. Walking into
    the other cancels the move, and leaves the ball with the one who was hit. The agent scores by carrying it
    off the right edge in the middle two rows, and the opponent off the left. Play then restarts.

        raw reward = [the agent scores] - [the opponent scores]

    Args:
        rows: An even number. Littman's pitch has 4.
        columns: Littman's pitch has 5.

    Keyword Args:
        draw_chance (float): The chance, above 0, that a step is void and play restarts; 0.1 by default.
    """
    rows, columns = checks.integer("rows", rows, 2), checks.integer("columns", columns, 2)
    if rows % 2:
        raise ValueError(
            f"rows={rows} is odd, and one player could block a goal of one cell: use {rows + 1}."
        )
    cells = rows * columns
    check_size(2 * cells**2 * 25 * 8)
    _add(parameters, "draw_chance", 0.1, limits=(0, 1), positive=True)
    places = np.argwhere(np.dstack([~np.eye(cells, dtype=bool)] * 2))
    state_of = np.zeros((cells, cells, 2), int)
    state_of[*places.T] = np.arange(len(places))
    first = rows // 2 * columns + 1
    kick_offs = state_of[first, cells - 1 - first]

    successor, payoff = np.empty((2, len(places), 25, 2, 2), int), np.zeros((2, len(places), 25, 2, 2))
    successor[1] = kick_offs  # the components are a played step and a void one; entries are (order, coin)
    for order in (0, 1):
        after, goal = _played(places, (order, 1 - order), rows, columns)
        successor[0, :, :, order] = np.where(goal[..., None], kick_offs, state_of[*after][..., None])
        payoff[0, :, :, order] = goal[..., None]
    shape = 2, len(places) * 25, 4
    tables = make_tables(
        np.arange(shape[1]).reshape(-1, 25), successor.reshape(shape), 0.25, payoff=payoff.reshape(shape)
    )
    levels = np.hstack([*np.divmod(places[:, :2], columns), places[:, 2:]])
    options = {
        "family": "Soccer",
        "start": np.isin(np.arange(len(places)), kick_offs) / 2,
        "features": level_features(levels),
        "layout": {"rows": rows, "columns": columns, "places": places.tolist(), "moves": list(MOVES)},
    }
    return Description(tables, _void_or_played, (-1, 1), options)


def _played(
    places: np.ndarray, order: tuple[int, int], rows: int, columns: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each state and pair of moves: the three parts of the next state, and 1, 0 or -1 for a goal."""
    after = places.T[..., None].repeat(25, axis=2)
    ball, goal = after[2], np.zeros(after[2].shape, int)
    for player in order:
        down, right = np.array(list(MOVES.values()))[np.divmod(np.arange(25), 5)[player]].T
        row, column = after[player] // columns + down, after[player] % columns + right
        in_goal = (column == (columns, -1)[player]) & np.isin(row, (rows // 2 - 1, rows // 2))
        goal[(goal == 0) & in_goal & (ball == player)] = (1, -1)[player]
        inside, target = (
            (row >= 0) & (row < rows) & (column >= 0) & (column < columns),
            row * columns + column,
        )
        hit = inside & (target == after[1 - player])
        ball[hit] = 1 - player
        after[player] = np.where(inside & ~hit, target, after[player])
    return after, goal


def _void_or_played(values: Values) -> Mix:
    return Mix([1 - values["draw_chance"], values["draw_chance"]], [], 1.0)


def _add(parameters: Parameters, name: str, usual: float, **checked: object) -> float:
    """Declare a parameter that is `usual` unless it is given, and get its value."""
    parameters.given = {name: usual} | parameters.given
    return parameters.add(name, (usual, usual), (usual, usual), **checked).greatest  # type: ignore[arg-type]


# Each game's description, its default period, and what marks the parameters that take turns.
GAMES: dict[str, tuple[Callable[..., Description], int, str]] = {
    "RockPaperScissors": (rock_paper_scissors, 1, "_stake"),
    "JammedRouting": (jammed_routing, 100, "speed_"),
    "Soccer": (soccer, 100, "draw_chance"),
}
