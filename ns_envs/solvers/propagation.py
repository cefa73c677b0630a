"""The law of the state under a fixed policy, pushed forward step by step."""

import numpy as np

from ns_envs.kernels.jit import kernel
from ns_envs.model.tables import Block, certain_reward, expected_payoff

NEGLIGIBLE = 1e-100  # less likely states are dropped, before they become subnormal and slow
WORK_PER_CALL = 5e7  # table entries read between chances for Ctrl-C


def propagate(
    block: Block, policy: np.ndarray, law: np.ndarray, start: np.ndarray, t: int, period: int, out: np.ndarray
) -> None:
    """Move `law` through a block that begins at t, and write each step's expected reward.

    The law is set to `start` at each multiple of `period`. States where `policy` is all zero leave the law.
    """
    tables = block.tables
    steps = 1 + int(WORK_PER_CALL // (len(tables.successor) + tables.row_of.size))
    for first in range(0, len(out), steps):
        _push(block, policy, law, start, t, period, first, out[: first + steps], np.zeros(tables.n_rows))


@kernel
def _push(
    block: Block,
    policy: np.ndarray,
    law: np.ndarray,
    start: np.ndarray,
    t: int,
    period: int,
    first: int,
    out: np.ndarray,
    row_mass: np.ndarray,
) -> None:
    tables, frames = block
    for frame in range(first, len(out)):
        source, reward = start if (t + frame) % period == 0 else law, 0.0
        for state in range(len(law)):
            mass, law[state] = source[state], 0.0
            if mass > NEGLIGIBLE:
                for action in range(policy.shape[1]):
                    if policy[state, action] > 0:
                        row_mass[tables.row_of[state, action]] += mass * policy[state, action]
                        reward += mass * policy[state, action] * certain_reward(block, frame, state, action)
        for row in range(tables.n_rows):
            mass, row_mass[row] = row_mass[row], 0.0
            if mass > 0:
                reward += mass * expected_payoff(block, frame, row)
                for w in range(frames.weight.shape[1]):
                    at, share = frames.component[frame, w] * tables.n_rows + row, frames.weight[frame, w]
                    for entry in range(tables.first_entry[at], tables.first_entry[at + 1]):
                        law[tables.successor[entry]] += mass * share * tables.probability[entry]
        out[frame] = reward
