"""What makes a deep agent optimise the return that an episode is scored by.

Deep libraries read a truncation as an interruption, and add the value of the next state to the reward.
"""

from typing import Any

import gymnasium as gym

from ns_agents.core.agent import model_of
from ns_envs.wrappers import ObserveStage
from ns_envs.wrappers.stack import layers


class EndReturns(gym.Wrapper):
    """Reports the last step of a scored episode as a termination."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._bare: Any = env.unwrapped
        mdp = model_of(env)
        ends = mdp is not None and mdp.setting in ("episodic", "one episode")
        self._length = (mdp.episode_length or mdp.horizon) if mdp and ends else None

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if truncated and self._length and self._bare.t % self._length == 0:
            terminated = True
        return observation, reward, terminated, truncated, info


def scored_discount(env: gym.Env) -> float | None:
    """The discount by which the task is scored; None where returns need not be finite."""
    mdp = model_of(env)
    if mdp is None or mdp.setting == "continuing":
        return None
    if mdp.setting == "episodic":
        return 1.0  # regret is never discounted
    return mdp.discount if mdp.setting == "one episode" or mdp.discount < 1 else None


def lacks_stage(env: gym.Env) -> bool:
    """Whether episodes have a fixed length, and the observation is a vector that could say how much is left.

    Without that, an episode's end looks like an accident, and DQN can aim at a policy worse than random play.
    """
    mdp, space = model_of(env), env.observation_space
    if mdp is None or not mdp.episode_length or any(isinstance(layer, ObserveStage) for layer in layers(env)):
        return False
    return space.shape is not None and len(space.shape) <= 1
