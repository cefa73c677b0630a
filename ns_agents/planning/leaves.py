"""What a state is worth, and what to do in it, if the model stayed frozen."""

from typing import Any

import numpy as np

from ns_envs import NonStationaryMDP
from ns_envs.kernels.jit import hot
from ns_envs.model.tables import Block, certain_reward, expected_payoff

SETTLED = 1e-13  # backward induction stops early once no value moves by more than this


def is_continuing(mdp: NonStationaryMDP) -> bool:
    return mdp.has_regret and not mdp.episode_length


def discount_of(mdp: NonStationaryMDP) -> float:
    """Agents optimise what they are scored by, and regret is never discounted."""
    return 1.0 if mdp.has_regret else mdp.discount


def steps_left(mdp: NonStationaryMDP, times: np.ndarray) -> np.ndarray:
    """From each time to the end of its episode, or to the horizon."""
    length = mdp.episode_length or mdp.horizon
    return length - times % length


def changed(*columns: np.ndarray) -> np.ndarray:
    """Whether each row is the first, or differs from the row before in any of some arrays."""
    differs = np.arange(len(columns[0])) == 0
    for column in columns:
        differs[1:] |= (column[1:] != column[:-1]).any(axis=tuple(range(1, column.ndim)))
    return differs


def best_values(mdp: NonStationaryMDP, times: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The (times, S) optimal values with some steps to go; the optimal bias on a continuing task."""
    if is_continuing(mdp):
        return _plans(mdp, times, bias=True).bias
    return frozen(mdp, times, steps, greedy=True)[0]


def best_actions(mdp: NonStationaryMDP, times: np.ndarray) -> np.ndarray:
    """The (times, S) optimal actions."""
    if is_continuing(mdp):
        return _plans(mdp, times, bias=False).policy
    return frozen(mdp, times, steps_left(mdp, times), greedy=True)[1]


def frozen(
    mdp: NonStationaryMDP, times: np.ndarray, steps: np.ndarray, greedy: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Backward induction in each time's snapshot, for the best policy or else for uniform random play."""
    block, shape = mdp.block(times), (len(times), mdp.n_states)
    values, actions = np.zeros(shape), np.zeros(shape, np.int32)
    fresh, scratch = changed(*block.frames), np.empty(mdp.n_states)
    _induct(block, fresh, steps, discount_of(mdp), mdp.terminal, greedy, scratch, values, actions)
    return values, actions


def _plans(mdp: NonStationaryMDP, times: np.ndarray, bias: bool) -> Any:
    from ns_envs.gains import optimal_plans  # it loads scipy

    return optimal_plans(mdp, times, bias)


@hot
def _induct(
    block: Block,
    fresh: np.ndarray,
    steps: np.ndarray,
    discount: float,
    terminal: np.ndarray,
    greedy: bool,
    later: np.ndarray,
    values: np.ndarray,
    actions: np.ndarray,
) -> None:
    """The frames are taken last to first, so that one with more steps to go carries on from the next."""
    done, settled = 0, False
    for frame in range(len(steps) - 1, -1, -1):
        if frame + 1 < len(steps) and not fresh[frame + 1] and done <= steps[frame]:
            for state in range(len(later)):
                values[frame, state] = values[frame + 1, state]
                actions[frame, state] = actions[frame + 1, state]
        else:
            done, settled = 0, False
        while done < steps[frame] and not settled:
            done, settled = done + 1, True
            for state in range(len(later)):
                later[state] = values[frame, state]
            for state in range(len(later)):
                if not terminal[state]:
                    values[frame, state], actions[frame, state] = _back_up(
                        block, frame, state, discount, later, greedy
                    )
                    settled &= abs(values[frame, state] - later[state]) <= SETTLED


@hot
def _back_up(
    block: Block, frame: int, state: int, discount: float, later: np.ndarray, greedy: bool
) -> tuple[float, int]:
    tables, frames = block
    n_actions = tables.row_of.shape[1]
    best, choice, total = -np.inf, 0, 0.0
    for action in range(n_actions):
        row = tables.row_of[state, action]
        q = certain_reward(block, frame, state, action) + expected_payoff(block, frame, row)
        for w in range(frames.weight.shape[1]):
            at, weight = frames.component[frame, w] * tables.n_rows + row, discount * frames.weight[frame, w]
            for entry in range(tables.first_entry[at], tables.first_entry[at + 1]):
                q += weight * tables.probability[entry] * later[tables.successor[entry]]
        total += q
        if q > best + SETTLED:
            best, choice = q, action
    return (best if greedy else total / n_actions), choice
