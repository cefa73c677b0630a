"""NS-NAC's tables, stored so that steps which touch every entry cost O(A).

Q is `scale * critic`, so scaling it changes one number, and `squares` keeps the sum of the critic's squares.
Between visits a row of `critic` is constant, so its logits are owed that row times the sum of `scale` over
the actor's steps since the last visit. They are paid when the row is next read or changed.
"""

import math
from typing import NamedTuple

import numpy as np

from ns_envs.kernels.jit import hot

SMALLEST_SCALE = 1e-3  # below it, differences of `scale_sum` lose too many digits


class NacMemory(NamedTuple):
    critic: np.ndarray  # (rows, A); a row is a state, or a feature in the linear agent
    logits: np.ndarray  # (rows, A), as of `settled_at`
    settled_at: np.ndarray  # (rows,) the value of `scale_sum` when the row's logits were last paid
    weights: np.ndarray  # (A,) scratch: one state's logits, then its unnormalised probabilities
    status: np.ndarray


def empty_tables(rows: int, n_actions: int, status: np.ndarray) -> NacMemory:
    status["scale"] = 1.0
    shape = rows, n_actions
    return NacMemory(np.zeros(shape), np.zeros(shape), np.zeros(rows), np.zeros(n_actions), status)


def whole_q(memory: NacMemory) -> np.ndarray:
    return memory.status["scale"] * memory.critic


def whole_logits(memory: NacMemory) -> np.ndarray:
    owed = memory.status["actor_lr"] * (memory.status["scale_sum"] - memory.settled_at)
    return memory.logits + owed[:, None] * memory.critic


@hot
def q_difference(memory: NacMemory, row: int, action: int, next_row: int, next_action: int) -> float:
    """Q(next_row, next_action) - Q(row, action). A negative `next_row` is worth nothing."""
    future = memory.critic[np.uintp(next_row), np.uintp(next_action)] if next_row >= 0 else 0.0
    return memory.status[0].scale * (future - memory.critic[np.uintp(row), np.uintp(action)])


@hot
def add_q_to_logits(memory: NacMemory) -> None:
    """logits += actor_lr * Q, in every row."""
    memory.status[0].scale_sum += memory.status[0].scale


@hot
def add_to_q(memory: NacMemory, row: int, action: int, amount: float) -> None:
    status = memory.status[0]
    settle(memory, row)
    old = memory.critic[row, action]
    new = old + amount / status.scale
    memory.critic[row, action] = new
    status.squares += new * new - old * old


@hot
def limit_norm(memory: NacMemory, radius: float) -> None:
    """Scale Q down to this Euclidean norm, if it is longer."""
    status = memory.status[0]
    if status.scale**2 * status.squares > radius**2:
        status.scale = radius / math.sqrt(status.squares)
        if status.scale < SMALLEST_SCALE:
            settle_all(memory)


@hot
def settle(memory: NacMemory, row: int) -> None:
    """Pay a row's logits the actor steps that they are owed."""
    status = memory.status[0]
    owed = status.actor_lr * (status.scale_sum - memory.settled_at[row])
    memory.settled_at[row] = status.scale_sum
    for action in range(len(memory.weights)):
        memory.logits[row, action] += owed * memory.critic[row, action]


@hot
def settle_all(memory: NacMemory) -> None:
    """Pay every row's logits, and fold `scale` into the critic."""
    status = memory.status[0]
    status.squares = 0.0
    for row in range(len(memory.critic)):
        settle(memory, row)
        memory.settled_at[row] = 0.0
        for action in range(len(memory.weights)):
            memory.critic[row, action] *= status.scale
            status.squares += memory.critic[row, action] ** 2
    status.scale, status.scale_sum = 1.0, 0.0


@hot
def zero_tables(memory: NacMemory) -> None:
    status = memory.status[0]
    for row in range(len(memory.critic)):
        memory.settled_at[row] = 0.0
        for action in range(len(memory.weights)):
            memory.critic[row, action] = memory.logits[row, action] = 0.0
    status.scale, status.scale_sum, status.squares = 1.0, 0.0, 0.0
