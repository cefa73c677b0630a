"""A task with a model is scored by the model's rewards, so its wrappers must pay those and no others."""

import math
from typing import Any

import gymnasium as gym

from ns_agents.core.agent import model_of
from ns_agents.core.compiled import ROUNDING
from ns_agents.core.run import TRANSPARENT_WRAPPERS
from ns_envs.wrappers.stack import layers

TRIAL_STEPS = 50


class _Noting:
    """Stands in for the bare environment's `step`. A copy of the environment gets its own."""

    def __init__(self, core: gym.Env) -> None:
        self.core, self.reward = core, math.nan

    def __call__(self, action: Any) -> Any:
        result = type(self.core).step(self.core, action)
        self.reward = float(result[1])
        return result


class _SameRewards(gym.Wrapper):
    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        vars(env.unwrapped)["step"] = self._bare = _Noting(env.unwrapped)

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        if not math.isclose(result[1], self._bare.reward, rel_tol=ROUNDING):
            raise ValueError(
                f"A wrapper of the task paid {result[1]:g} where the model paid {self._bare.reward:g}, and "
                "the score would leave that out. To change the task's rewards, change them in the model. "
                "To change only what an agent learns from, put the wrapper among the agent's wrappers."
            )
        return result


def checked(env: gym.Env) -> gym.Env:
    """`env`, made to refuse any step whose reward a wrapper has changed."""
    wrapped = any(type(layer) not in TRANSPARENT_WRAPPERS for layer in layers(env))
    return _SameRewards(env) if wrapped and model_of(env) else env


def try_out(env: gym.Env) -> None:
    """A few random steps, so that most such wrappers are refused before the work starts."""
    if (tried := checked(env)) is not env:
        tried.action_space.seed(0)
        tried.reset(seed=0)
        for _ in range(TRIAL_STEPS):
            if any(tried.step(tried.action_space.sample())[2:4]):
                tried.reset()
