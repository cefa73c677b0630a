"""Greedy actions, with ties broken at random."""

import numpy as np

from ns_envs.kernels.jit import hot


@hot
def largest(values: np.ndarray) -> float:
    top = values[0]
    for i in range(1, len(values)):
        value = values[np.uintp(i)]
        top = value if value > top else top
    return top


@hot
def greedy_action(values: np.ndarray, level: float) -> int:
    """The index of a largest value. `level`, drawn from [0, 1), chooses among equals."""
    top, ties = largest(values), 0
    for value in values:
        ties += value == top
    wanted, chosen = int(level * ties), 0
    for action in range(len(values)):
        best = values[action] == top
        chosen += action * (best & (wanted == 0))
        wanted -= best
    return chosen


def greedy_policy(values: np.ndarray) -> np.ndarray:
    """The law of `greedy_action` in each row."""
    best = values == values.max(axis=1, keepdims=True)
    return best / best.sum(axis=1, keepdims=True)
