"""Uniform random play: the reference that relative regret sets to 1."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ns_agents.core.compiled import CompiledAgent, compile_agent
from ns_envs.kernels.jit import hot, scalars
from ns_envs.kernels.rng import stream_from, uniform


class RandomMemory(NamedTuple):
    die: np.ndarray


@hot
def act(memory: RandomMemory, state: int, t: int) -> int:
    return int(uniform(memory.die[0]) * memory.die[0].faces)


@hot
def observe(
    memory: RandomMemory,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
) -> None:
    pass


class RandomAgent(CompiledAgent):
    """Plays each action with equal probability."""

    kind = "reference"
    kernels = compile_agent(act, observe)

    def __init__(self, env: gym.Env, seed: int = 0, **common: Any) -> None:
        super().__init__(env, seed, **common)
        # Not `rng` alone: numba would take other agents' records for subtypes of this one, and warn.
        die = scalars(rng=np.uint64, faces=np.int64)
        die[0] = stream_from(self.generator), self.n_actions
        self.memory = RandomMemory(die)

    def policy(self) -> np.ndarray:
        return np.full((self.n_states, self.n_actions), 1 / self.n_actions)
