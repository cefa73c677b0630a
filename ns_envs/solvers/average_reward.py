"""The average-reward optimum of one stationary MDP, by multichain policy iteration (Puterman, 1994, 9.2)."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ns_envs.model import inputs
from ns_envs.model.tables import Block, fill_rewards, make_frames, mixed_rows
from ns_envs.solvers.units import levelled

if TYPE_CHECKING:
    from ns_envs.solvers.chains import Chain

NOISE = 1e-13  # differences below this share of the rewards behind them are ties,
CERTAIN = 1e-9  # and rounding may hide none above this share
LONGEST_WAIT = 1e235  # steps; chains cut waiting times short not far above


class Solution(NamedTuple):
    """The optimal gain, a bias and an optimal action, for each state."""

    gain: np.ndarray
    bias: np.ndarray
    policy: np.ndarray


class Snapshot(NamedTuple):
    """A stationary MDP whose pairs (s, a) may share rows."""

    rows: Any  # a CSR array of shape (n_rows, S)
    row_of: np.ndarray  # (S, A)
    r: np.ndarray  # (S, A)

    @classmethod
    def of(cls, block: Block, frame: int = 0) -> "Snapshot":
        tables, frames = block
        r = np.empty(tables.row_of.shape)
        fill_rewards(block, frame, r)
        return cls(mixed_rows(tables, frames.component[frame], frames.weight[frame]), tables.row_of, r)

    def within(self, states: np.ndarray) -> "Snapshot":
        """The MDP on a closed set of states."""
        used, row_of = np.unique(self.row_of[states], return_inverse=True)
        return Snapshot(self.rows[used][:, states], row_of.reshape(-1, self.r.shape[1]), self.r[states])

    def moves(self) -> Any:
        """An (S, S) CSR array that is positive where some action leads."""
        from ns_envs.model.reachability import rows_of_states

        return rows_of_states(self.row_of, self.rows.shape[0]) @ self.rows

    def chain(self, policy: np.ndarray) -> "Chain":
        """The Markov chain of a policy's (S, A) probabilities."""
        from scipy import sparse

        from ns_envs.solvers.chains import Chain

        states, actions = np.nonzero(policy)
        shares = (policy[states, actions], (states, self.row_of[states, actions]))
        return Chain(sparse.csr_array(shares, (len(policy), self.rows.shape[0])) @ self.rows)

    def drift(self, values: np.ndarray, noise: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """P values - values for each pair, and the chance of a move that changes the value.

        Differences are summed, so that rare moves are not lost in rounding. Those within a row's `noise`
        count as 0.
        """
        first, lengths = self.rows.indptr[:-1], np.diff(self.rows.indptr)
        peaks = np.flatnonzero(
            self.rows.data == np.repeat(np.maximum.reduceat(self.rows.data, first), lengths)
        )
        likeliest = peaks[np.searchsorted(peaks, first)]
        anchor = values[self.rows.indices[likeliest]]
        steps = values[self.rows.indices] - np.repeat(anchor, lengths), anchor[self.row_of] - values[:, None]
        limits = (0, 0) if noise is None else (np.repeat(noise, lengths), noise[self.row_of])
        inner, outer = (np.where(np.abs(x) > limit, x, 0) for x, limit in zip(steps, limits, strict=True))
        mean, chance = (np.add.reduceat(self.rows.data * x, first)[self.row_of] for x in (inner, inner != 0))
        return mean + outer, np.maximum(chance, outer != 0)


def solve_average_reward(P: Any, r: Any) -> Solution:
    """The optimal gain, a bias and an optimal policy of one stationary MDP.

    The MDP may be periodic, slowly mixing or multichain. The method is multichain policy iteration
    (Puterman, Markov Decision Processes, 1994, section 9.2). Policies are evaluated by elimination without
    subtraction (Grassmann, Taksar and Heyman, 1985), which loses no digits however slowly a chain mixes.

    Elimination is refused past 2 GB. A chain with local moves, such as a queue, stays far below that. With
    random moves the time grows as the cube of the number of states, which is practical up to a few thousand.

    Args:
        P: Transitions, in any layout that `NonStationaryMDP` takes.
        r: Rewards, likewise.

    Returns:
        A named tuple of `gain`, `bias` and `policy`, each with an entry for each state. The policy has the
            optimal gain from every state. The bias is that policy's: it solves the optimality equations, and
            has mean zero under each of the policy's stationary distributions. Where several policies have
            the optimal gain, it need not be the highest of their biases.
    """
    from ns_envs.solvers.driver import GainSolver
    from ns_envs.solvers.elimination import good_ordering

    tables = inputs.tables_from([P], [r])
    coefficient = np.ones((1, len(tables.terms)))
    states = np.arange(len(tables.row_of))
    block, origin, unit = levelled(tables, states).of(
        Block(tables, make_frames(np.ones((1, 1)), coefficient))
    )
    snapshot = Snapshot.of(block)
    first_guess = GainSolver(block, unit, good_ordering(snapshot.moves(), states), policy=False, bias=False)
    first_guess.run()
    solution = policy_iteration(snapshot, first_guess.space.policy)
    return solution._replace(gain=solution.gain + origin)


def policy_iteration(snapshot: Snapshot, policy: np.ndarray) -> Solution:
    """Improve the gain where an action can, and otherwise the bias among the actions that keep the gain."""
    from ns_envs.solvers.chains import Chain

    states, policy = np.arange(len(policy)), policy.astype(np.int64)
    tried = set()
    while (key := hash(policy.tobytes())) not in tried:
        tried.add(key)
        chain, reward = Chain(snapshot.rows[snapshot.row_of[states, policy]]), snapshot.r[states, policy]
        gain, bias = chain.gain(reward), chain.bias(reward)
        blur = NOISE * chain.sizes(reward)[0]
        noise = np.maximum.reduceat(blur[snapshot.rows.indices], snapshot.rows.indptr[:-1])
        rise, chance = snapshot.drift(gain, noise)
        margin = 2 * np.maximum(noise[snapshot.row_of], blur[:, None]) * chance
        rivals = (rise >= -margin) & (np.arange(rise.shape[1]) != policy[:, None])
        better = np.where(rivals & (rise > margin), rise, 0)
        if not better.any():
            better = _bias_improvements(snapshot, policy, chain, bias, rivals)
        if better.any():
            policy = np.where(better.any(axis=1), better.argmax(axis=1), policy)
        elif np.ptp(bias) <= LONGEST_WAIT * np.abs(snapshot.r).max():
            return Solution(gain, bias, policy)
    raise _too_slow(bias)


def _bias_improvements(
    snapshot: Snapshot, policy: np.ndarray, chain: "Chain", bias: np.ndarray, rivals: np.ndarray
) -> np.ndarray:
    """By how much each rival surely beats the policy's action. Those lost in rounding get a closer look."""
    own = np.arange(len(policy))[:, None], policy[:, None]
    reward = snapshot.r[own][:, 0]
    # A huge reward blurs only the comparisons that it enters.
    scale, collected = np.abs(reward).max(), chain.sizes(reward)[1]
    behind = np.abs(snapshot.r[own]) + collected[:, None] + (snapshot.rows @ collected)[snapshot.row_of]
    tie = NOISE * np.minimum(scale, behind)
    mark, leaving = snapshot.drift(np.sin(np.arange(len(policy)) ** 2.0))  # equal rows get equal marks
    exposure = np.maximum(leaving, leaving[own]) * (mark != mark[own])
    values, size, open_before = bias, np.abs(bias), np.inf
    while True:
        step = snapshot.drift(values)[0]
        rise = snapshot.r - snapshot.r[own] + (step - step[own])
        blur = 4e-15 * size[:, None] * exposure
        better = np.where(rivals & (rise > tie + blur), rise, 0)
        rivals = rivals & (rise > -blur) & (blur > CERTAIN * scale)
        if better.any() or not rivals.any():
            return better
        if rivals.sum() == open_before:
            raise _too_slow(bias)
        open_before = rivals.sum()
        values, size = chain.local_bias(reward, rivals.any(axis=1))


def _too_slow(bias: np.ndarray) -> ArithmeticError:
    return ArithmeticError(
        f"This model mixes too slowly to be solved in float64: its bias spans {np.ptp(bias):.3g}. "
        "Use fewer states, or give its rarest moves more probability."
    )
