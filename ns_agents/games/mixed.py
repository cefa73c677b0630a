"""What learners of a mixed strategy share. Their memory has `strategy`, `epsilon` and `status`."""

from typing import Any

import numpy as np

from ns_envs import checks
from ns_envs.kernels.jit import hot
from ns_envs.kernels.rng import uniform, weighted_index


@hot
def act(memory: Any, state: int, t: int) -> int:
    status, strategy = memory.status[0], memory.strategy[state]
    if uniform(status) < memory.epsilon:
        return int(uniform(status) * len(strategy))
    return weighted_index(strategy, uniform(status))


def explored(memory: Any) -> np.ndarray:
    """The law of `act` in each state."""
    return (1 - memory.epsilon) * memory.strategy + memory.epsilon / memory.strategy.shape[1]


def checked_constants(constants: dict[str, float]) -> dict[str, Any]:
    """Each is at most 1, and the discount less."""
    return {name: checks.number(name, x, 0, 1 - 1e-6 * (name == "discount")) for name, x in constants.items()}
