"""A family and a compiled agent as a user would write them, for the survey to time."""

from typing import Any

import gymnasium as gym
import numpy as np

import ns_agents
import ns_envs
from ns_envs.kernels import hot


def shop(parameters: Any, shelf: int = 9) -> ns_envs.Logic:
    busy = parameters.add("busy", (0.2, 0.9), limits=(0, 1))
    price = parameters.add("price", (1.0, 3.0))

    def step(stock: int, order: int, customers: int) -> tuple[int, Any]:
        sold = min(stock, customers)
        return min(stock - sold + order, shelf), price * sold - 0.5 * order

    return ns_envs.Logic(states=range(shelf + 1), actions=[0, 1, 2], events={0: 1 - busy, 2: busy}, step=step)


ns_envs.register_family("timing/Shop", shop)


@hot
def act(means: np.ndarray, state: int, t: int) -> Any:
    return means[state].argmax()


@hot
def observe(
    means: np.ndarray, state: int, action: int, reward: float, next_state: int, ended: bool, cut: bool
) -> None:
    means[state, action] += 0.1 * (reward - means[state, action])


class Greedy(ns_agents.CompiledAgent):
    kernels = ns_agents.compile_agent(act, observe)

    def __init__(self, env: gym.Env, seed: int = 0, **common: Any) -> None:
        super().__init__(env, seed, **common)
        self.memory = np.ones((self.n_states, self.n_actions))
