"""The value of a game frozen in time, and the best reply to a policy in it.

Both are certified alike. Let (T h)(s) be the value of r + P h in state s: of the matrix game, or of the best
action. For any h, the long-run reward lies between the least and the greatest of T h - h.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from numpy import uintp

from ns_envs import checks
from ns_envs.games.matrix import MatrixGame, matrix_game, solve_matrix
from ns_envs.kernels.jit import hot, kernel
from ns_envs.solvers.average_reward import Snapshot, policy_iteration

VALUE_GAP, REPLY_GAP = 1e-9, 1e-8
DAMPING = 0.9  # a full step would never settle on a periodic game
PATIENCE = 1000  # sweeps, and ten more for each state, in which the value's gap must shrink by a tenth
REPLY_ROUNDS, REPLY_SWEEPS = 40, 40  # past which the exact solver is quicker


class Seat(NamedTuple):
    """A frozen game as one player sees it. State s and its own action a have row s * A + a."""

    first: np.ndarray  # the first entry of each row, and then their number
    successor: np.ndarray  # of each entry
    chance: np.ndarray  # (entries, B): under each of the other player's actions
    reward: np.ndarray  # (S, A, B)


class Equilibrium(NamedTuple):
    """Each player's max-min policy, as action probabilities in each state."""

    agent: np.ndarray
    opponent: np.ndarray


def seat_of(rows: Any, row_of: np.ndarray, reward: np.ndarray) -> Seat:
    """From sparse rows, and the (S, A, B) arrays of each joint action's row and reward."""
    S, A, B = reward.shape
    moves = rows[row_of.ravel()].tocoo()
    pair, other = np.divmod(moves.row.astype(np.int64), B)
    keys, entry = np.unique(pair * S + moves.col, return_inverse=True)
    checks.fits_in_memory("This game's moves", 8 * len(keys) * B, "Use fewer states or actions.")
    chance = np.zeros((len(keys), B))
    chance[entry, other] = moves.data
    first = np.searchsorted(keys // S, np.arange(S * A + 1))
    return Seat(first.astype(uintp), (keys % S).astype(uintp), chance, np.ascontiguousarray(reward))


def solve_game(seat: Seat, t: int) -> tuple[float, Equilibrium]:
    """By relative value iteration. `t` only names the game in an error."""
    S, A, B = seat.reward.shape
    h, policies, gap = np.zeros(S), Equilibrium(np.zeros((S, A)), np.zeros((S, B))), np.inf
    while True:
        low, high = _iterate(seat, h, *policies, matrix_game(A, B), PATIENCE + 10 * S)
        if high - low <= VALUE_GAP:
            return (low + high) / 2, policies
        if not high - low <= 0.9 * gap:
            raise ValueError(
                f"The value of the game at t={t} does not converge: it is stuck between {low:.9g} and "
                f"{high:.9g}. It depends on the start state, or the game mixes too slowly. Give every step "
                "a chance, such as 0.01, of going back to the start."
            )
        gap = high - low


def exact_reply(seat: Seat, other: np.ndarray, choice: np.ndarray) -> np.ndarray:
    """Improve `choice` into a best reply to the policy `other`, and give its gain from each state."""
    from scipy import sparse

    (S, A, _), first = seat.reward.shape, seat.first.astype(np.int64)
    chance = (seat.chance * other.repeat(np.diff(first[::A]), axis=0)).sum(axis=1)
    rows = sparse.csr_array((chance, seat.successor.astype(np.int64), first), (S * A, S))
    rows.eliminate_zeros()
    reward = (seat.reward * other[:, None]).sum(axis=2)
    solution = policy_iteration(Snapshot(rows, np.arange(S * A).reshape(S, A), reward), choice)
    choice[:] = solution.policy
    return solution.gain


@kernel
def best_reply(seat: Seat, other: np.ndarray, h: np.ndarray, choice: np.ndarray, state: int) -> float:
    """`exact_reply` from one state, by modified policy iteration from the last `h` where that works."""
    S, A, B = seat.reward.shape
    room = np.empty(len(seat.successor) + S * A + S)
    rise, reward, chance = room[:S], room[S : S + S * A], room[S + S * A :]
    _face(seat, other, chance, reward)
    for _ in range(REPLY_ROUNDS):
        for s in range(S):
            rise[s] = -np.inf
            for a in range(A):
                value = _backed_up(seat, chance, reward, h, uintp(s * A + a)) - h[s]
                if value > rise[s] + 1e-12:  # rounding does not choose between equal actions
                    rise[s], choice[s] = value, a
        low, high = _advance(h, rise)
        if high - low <= REPLY_GAP:
            return (low + high) / 2
        for _ in range(REPLY_SWEEPS):
            for s in range(S):
                rise[s] = _backed_up(seat, chance, reward, h, uintp(s * A + choice[s])) - h[s]
            least, most = _advance(h, rise)
            if most - least <= max(0.01 * (high - low), REPLY_GAP / 2):
                break
    h[:] = 0
    return _ask_exact_solver(seat, other, choice, state)


@kernel
def _ask_exact_solver(seat: Seat, other: np.ndarray, choice: np.ndarray, state: int) -> float:
    """For a policy that cuts the states apart, or nearly."""
    with numba.objmode(gain="float64"):
        gain = exact_reply(seat, other, choice)[state]
    return gain  # noqa: RET504  # numba cannot return from that block


@kernel
def _iterate(
    seat: Seat, h: np.ndarray, own: np.ndarray, other: np.ndarray, stage: MatrixGame, sweeps: int
) -> tuple[float, float]:
    """Give what the policy `own` surely earns, and the most that `other` pays."""
    S, A, B = seat.reward.shape
    rise = np.empty(S)
    for _ in range(sweeps):
        low, high = np.inf, -np.inf
        for s in range(S):
            for a in range(A):
                for b in range(B):
                    value = seat.reward[s, a, b]
                    for entry in range(seat.first[s * A + a], seat.first[s * A + a + 1]):
                        value += seat.chance[entry, b] * (h[seat.successor[entry]] - h[s])
                    stage.payoff[a, b] = value
            least, most = solve_matrix(stage)
            for a in range(A):
                own[s, a] = stage.row_strategy[a]
            for b in range(B):
                other[s, b] = stage.column_strategy[b]
            rise[s], low, high = (least + most) / 2, min(low, least), max(high, most)
        if high - low <= VALUE_GAP:
            break
        _advance(h, rise)
    return low, high


@hot
def _face(seat: Seat, other: np.ndarray, chance: np.ndarray, reward: np.ndarray) -> None:
    """Write the MDP that a policy of the other player leaves."""
    S, A, B = seat.reward.shape
    for s in range(S):
        for a in range(A):
            reward[s * A + a] = mean_under(other[s], seat.reward[s, a])
        for entry in range(seat.first[s * A], seat.first[s * A + A]):
            chance[entry] = mean_under(other[s], seat.chance[entry])


@hot
def mean_under(chances: np.ndarray, values: np.ndarray) -> float:
    total = 0.0
    for i in range(uintp(len(chances))):
        total += chances[i] * values[i]
    return total


@hot
def _backed_up(seat: Seat, chance: np.ndarray, reward: np.ndarray, h: np.ndarray, row: uintp) -> float:
    value = reward[row]
    for entry in range(seat.first[row], seat.first[row + uintp(1)]):
        value += chance[entry] * h[seat.successor[entry]]
    return value


@hot
def _advance(h: np.ndarray, rise: np.ndarray) -> tuple[float, float]:
    """Move h towards h + rise with h[0] held, and give the least and the greatest rise."""
    low, high, origin = np.inf, -np.inf, rise[0]
    for s in range(len(h)):
        low, high = min(low, rise[s]), max(high, rise[s])
        h[s] += DAMPING * (rise[s] - origin)
    return low, high
