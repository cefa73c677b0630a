"""What makes a deep agent optimise the return that an episode is scored by.

Deep libraries read a truncation as an interruption, and add the value of the next state to the reward.
"""

import copy
from typing import Any

import gymnasium as gym

from ns_agents.core.agent import model_of
from ns_envs.wrappers import ObserveStage
from ns_envs.wrappers.stack import layers

USUAL_DISCOUNT = 0.99


class EndReturns(gym.Wrapper):
    """Reports the last step of a scored episode as a termination."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._bare: Any = env.unwrapped
        self._length = scored_length(env)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if truncated and self._length and self._bare.t % self._length == 0:
            terminated = True
        return observation, reward, terminated, truncated, info


def scored_length(env: gym.Env) -> int | None:
    """After how many steps a truncation ends the return that is scored; None if it never does."""
    mdp = model_of(env)
    return (mdp.episode_length or mdp.horizon) if mdp and mdp.setting in ("episodic", "one episode") else None


def discount_setting(env: gym.Env) -> dict[str, float]:
    """The `gamma` that a task calls for. Only one that never ends leaves it to tuning."""
    mdp = model_of(env)
    if mdp is None:
        return {"gamma": USUAL_DISCOUNT}
    if mdp.setting == "episodic":
        return {"gamma": 1.0}  # regret is never discounted
    if not mdp.may_terminate:
        return {}
    return {"gamma": mdp.discount if mdp.setting == "one episode" or mdp.discount < 1 else USUAL_DISCOUNT}


def tuned_for(agent: Any, env: gym.Env) -> dict[str, Any]:
    """What an agent's `by_setting` puts in place of its usual defaults on this task."""
    mdp = model_of(env)
    return copy.deepcopy(agent.by_setting.get(mdp.setting if mdp else "no model", {}))


def hides_stage(env: gym.Env) -> bool:
    """Whether episodes have a fixed length, and the observation does not say how much is left.

    Without that, an episode's end looks like an accident, and DQN can aim at a policy worse than random play.
    """
    mdp = model_of(env)
    return bool(mdp and mdp.episode_length) and not any(isinstance(x, ObserveStage) for x in layers(env))
