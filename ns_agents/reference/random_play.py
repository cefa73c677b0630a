"""Uniform random play: the reference that relative regret sets to 1."""

import copy
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ns_agents.core.agent import is_tabular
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
    """Plays each action with equal probability, or what any other action space samples."""

    kind = "reference"
    kernels = compile_agent(act, observe)

    def __init__(self, env: gym.Env, seed: int = 0, **common: Any) -> None:
        super().__init__(env, seed, **common)
        die = scalars(rng=np.uint64, faces=np.int64)
        die[0] = stream_from(self.generator), self.n_actions
        self.memory = RandomMemory(die)
        self._tabular = all(map(is_tabular, self.spaces))
        self._sampler = None if is_tabular(env.action_space) else copy.deepcopy(env.action_space)
        if self._sampler is not None:
            self._sampler.seed(int(self.generator.integers(2**31)))

    def table_shape(self) -> tuple[int, int]:
        spaces: Any = self.spaces
        n_states, n_actions = (int(space.n) if is_tabular(space) else 1 for space in spaces)
        return n_states, n_actions

    def act(self, state: Any, t: int | None = None) -> Any:
        if self._sampler is not None:
            return self._sampler.sample()
        return super().act(state if self._tabular else 0)

    def observe(self, *step: Any, **named: Any) -> None:
        """It learns nothing."""

    def policy(self) -> np.ndarray:
        shape = super().table_shape()  # refuses the spaces that have no table
        return np.full(shape, 1 / self.n_actions)
