"""What a state is worth, and what to do in it, if the model stayed frozen."""

from typing import Any, NamedTuple

import numpy as np
from numpy import uintp

from ns_envs import NonStationaryMDP
from ns_envs.kernels.jit import hot, record
from ns_envs.model.tables import Block, certain_reward, expected_payoff

ROUNDING = 1e-13  # differences below this share of a state's value are ignored
STAGE = record(value=float, rise=float, action=np.int32)


class Backup(NamedTuple):
    discount: float
    terminal: np.ndarray
    greedy: bool  # or else actions are drawn uniformly
    hurries: bool  # whether a tie goes to the action that needs the fewest steps, or to the first


def ends(mdp: NonStationaryMDP) -> bool:
    """Whether the task is scored by its discounted return up to a terminal state."""
    return mdp.setting in ("terminating", "one episode")


def discount_of(mdp: NonStationaryMDP) -> float:
    """Agents optimise what they are scored by, and regret is never discounted."""
    return mdp.discount if ends(mdp) else 1.0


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
    if mdp.setting == "continuing":
        return _plans(mdp, times, bias=True).bias
    return frozen(mdp, times, steps, greedy=True)[0]


def best_actions(mdp: NonStationaryMDP, times: np.ndarray) -> np.ndarray:
    """The (times, S) optimal actions."""
    if mdp.setting == "continuing":
        return _plans(mdp, times, bias=False).policy
    return frozen(mdp, times, steps_left(mdp, times), greedy=True)[1]


def frozen(
    mdp: NonStationaryMDP, times: np.ndarray, steps: np.ndarray, greedy: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Backward induction in each time's snapshot, for the best policy or else for uniform random play."""
    block, shape = mdp.block(times), (len(times), mdp.n_states)
    values, actions = np.zeros(shape), np.zeros(shape, np.int32)
    backup = Backup(discount_of(mdp), mdp.terminal, greedy, hurries=ends(mdp) and mdp.discount == 1)
    stages, later = np.zeros((2, mdp.n_states), STAGE), np.empty(mdp.n_states)
    _induct(block, changed(*block.frames), steps, backup, stages, later, values, actions)
    return values, actions


def _plans(mdp: NonStationaryMDP, times: np.ndarray, bias: bool) -> Any:
    from ns_envs.gains import optimal_plans  # it loads scipy

    return optimal_plans(mdp, times, bias)


@hot
def _induct(
    block: Block,
    fresh: np.ndarray,
    steps: np.ndarray,
    backup: Backup,
    stages: np.ndarray,
    later: np.ndarray,
    values: np.ndarray,
    actions: np.ndarray,
) -> None:
    """The frames are taken last to first, so that one with more steps to go carries on from the next.

    Once each sweep adds the discount times what the last one added, sweeps are skipped. A backup is convex,
    so if the sweep after the gap still follows that rule, so did those in it.
    """
    old, new, done, skip, settled = stages[0], stages[1], 0, 0, False
    for frame in range(len(steps) - 1, -1, -1):
        if frame + 1 == len(steps) or fresh[frame + 1] or done > steps[frame]:
            done, skip, settled = 0, 0, False
            for stage in old:
                stage.value, stage.rise, stage.action = 0.0, 0.0, 0
        while done < steps[frame] and not settled:
            skip = min(skip, steps[frame] - done - 1)
            steady, still = _sweep(block, frame, backup, old, skip, later, new)
            if steady or skip == 0:
                old, new, done, settled = new, old, done + skip + 1, still
            skip = 16 * skip + 1 if steady else skip // 2
        for state in range(len(old)):
            values[frame, state], actions[frame, state] = old[state].value, old[state].action


@hot
def _sweep(
    block: Block, frame: int, backup: Backup, old: np.ndarray, skip: int, later: np.ndarray, new: np.ndarray
) -> tuple[bool, bool]:
    """One sweep after `skip` skipped ones. Say if the values rose by the rule, and if none rose at all."""
    gamma, decay = backup.discount, backup.discount ** float(skip) if skip else 1.0
    skipped = gamma * (1 - decay) / (1 - gamma) if gamma < 1 else skip
    for state in range(len(old)):
        later[state] = old[state].value + skipped * old[state].rise
    steady = still = True
    for state in range(len(old)):
        if not backup.terminal[state]:
            first = old[state].action if backup.hurries else 0
            value, action, noise = _back_up(block, frame, backup, state, first, later)
            rise, expected = value - later[state], gamma * decay * old[state].rise
            steady &= abs(rise - expected) <= noise
            still &= abs(rise) <= noise
            new[state].value, new[state].action = value, action
            new[state].rise = expected if skip else rise * (abs(rise) > noise)
    return steady, still


@hot
def _back_up(
    block: Block, frame: int, backup: Backup, state: int, first: int, later: np.ndarray
) -> tuple[float, int, float]:
    """A state's value, its action, which is `first` unless another is better, and the value's noise."""
    tables, frames = block
    n_actions = tables.row_of.shape[1]
    best, choice, best_noise, total = -np.inf, 0, 0.0, 0.0
    for turn in range(first, first + n_actions):
        action = turn if turn < n_actions else turn - n_actions
        row, future = tables.row_of[state, action], 0.0
        reward = certain_reward(block, frame, state, action) + expected_payoff(block, frame, row)
        for w in range(frames.weight.shape[1]):
            at, weight = frames.component[frame, w] * tables.n_rows + row, frames.weight[frame, w]
            for entry in range(uintp(tables.first_entry[at]), uintp(tables.first_entry[at + 1])):
                future += weight * tables.probability[entry] * later[uintp(tables.successor[entry])]
        q, noise = reward + backup.discount * future, ROUNDING * (abs(reward) + abs(future))
        total += q
        if q > best + noise:
            best, choice, best_noise = q, action, noise
    return (best if backup.greedy else total / n_actions), choice, best_noise
