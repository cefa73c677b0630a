"""The max-min strategies of one zero-sum matrix game, by the simplex method.

With the payoffs M moved into [1, 2], the column player solves: maximise sum(y) subject to M y <= 1, y >= 0.
Its strategy is y / sum(y), and the row player's comes from the prices of the constraints.
"""

from typing import NamedTuple

import numpy as np

from ns_envs.kernels.jit import hot

NEGLIGIBLE = 1e-12  # no smaller gain calls for a pivot
ATTEMPTS = 16


class MatrixGame(NamedTuple):
    """Fill in `payoff`, which the row player maximises. `solve_matrix` writes the rest."""

    payoff: np.ndarray  # (A, B)
    row_strategy: np.ndarray
    column_strategy: np.ndarray
    tableau: np.ndarray  # (A + 1, B + 1)
    labels: np.ndarray  # the variable of each row and then of each column: A slacks, and then the y


def matrix_game(rows: int, columns: int) -> MatrixGame:
    shapes = (rows, columns), (rows,), (columns,), (rows + 1, columns + 1)
    return MatrixGame._make([*(np.zeros(shape) for shape in shapes), np.zeros(rows + columns, np.int64)])


@hot
def solve_matrix(game: MatrixGame) -> tuple[float, float]:
    """Give the least that the row strategy earns and the most that the column strategy pays.

    The value lies between the two, whatever rounding did. Both strategies are uniform in a flat game.
    """
    least, most = np.inf, -np.inf
    for a in range(len(game.payoff)):
        for entry in game.payoff[a]:
            least, most = min(least, entry), max(most, entry)
    # Near ties can force a tiny pivot. Each attempt starts elsewhere, with twice the slack.
    best, narrowest, attempt = 0, np.inf, 0
    while True:
        _simplex(game, least, most - least, attempt if attempt < ATTEMPTS else best)
        low, high = _bounds(game)
        if high - low <= 10 * NEGLIGIBLE * (most - least) + 1e-15 * abs(high) or attempt == ATTEMPTS:
            return low, high
        if high - low < narrowest:
            best, narrowest = attempt, high - low
        attempt += 1


@hot
def _bounds(game: MatrixGame) -> tuple[float, float]:
    payoff, x, y = game.payoff, game.row_strategy, game.column_strategy
    A, B = payoff.shape
    _normalise(x)
    _normalise(y)
    low, high = np.inf, -np.inf
    for b in range(B):
        earned = 0.0
        for a in range(A):
            earned += x[a] * payoff[a, b]
        low = min(low, earned)
    for a in range(A):
        paid = 0.0
        for b in range(B):
            paid += y[b] * payoff[a, b]
        high = max(high, paid)
    return low, high


@hot
def _simplex(game: MatrixGame, origin: float, width: float, attempt: int) -> None:
    table, labels = game.tableau, game.labels
    A, B = game.payoff.shape
    game.row_strategy[:] = 0.0
    game.column_strategy[:] = 0.0
    if not width > 1e-300:
        return
    scale, slack = 1 / width, NEGLIGIBLE * 2**attempt
    for a in range(A):
        for b in range(B):
            table[a, b] = 1 + (game.payoff[a, b] - origin) * scale
        table[a, B], labels[a] = 1.0, a
    for b in range(B):
        table[A, b], labels[A + b] = -1.0, A + b
    table[A, B] = 0.0
    for _ in range(50 * (A + B)):  # only a cycle takes so long
        column = attempt % B
        for b in range(B):
            column = b if table[A, b] < table[A, column] else column
        row = _leaving_row(table, column, slack) if table[A, column] < -NEGLIGIBLE else -1
        if row < 0:
            break
        _pivot(table, row, column)
        labels[row], labels[A + column] = labels[A + column], labels[row]
    for a in range(A):
        if labels[a] >= A:
            game.column_strategy[labels[a] - A] = max(table[a, B], 0.0)
    for b in range(B):
        if labels[A + b] < A:
            game.row_strategy[labels[A + b]] = max(table[A, b], 0.0)


@hot
def _leaving_row(table: np.ndarray, column: int, slack: float) -> int:
    """Of the rows that nearly bind first, the one with the largest pivot: a small one magnifies rounding."""
    limit, row, largest = np.inf, -1, 0.0
    for a in range(len(table) - 1):
        if table[a, column] > 0:
            limit = min(limit, (max(table[a, -1], 0.0) + slack) / table[a, column])
    for a in range(len(table) - 1):
        if table[a, column] > largest and table[a, -1] <= limit * table[a, column]:
            row, largest = a, table[a, column]
    return row


@hot
def _pivot(table: np.ndarray, row: int, column: int) -> None:
    inverse = 1 / table[row, column]
    table[row, -1], table[row, column] = max(table[row, -1], 0.0), 1.0
    for b in range(table.shape[1]):
        table[row, b] *= inverse
    for a in range(len(table)):
        if a != row:
            factor, table[a, column] = table[a, column], 0.0
            for b in range(table.shape[1]):
                table[a, b] -= factor * table[row, b]


@hot
def _normalise(weights: np.ndarray) -> None:
    total = 0.0
    for weight in weights:
        total += weight
    for i in range(len(weights)):
        weights[i] = weights[i] / total if total > 0 else 1 / len(weights)
