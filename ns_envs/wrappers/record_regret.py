"""Dynamic regret for any training code."""

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from ns_envs.env import NonStationaryEnv
from ns_envs.scoring import check_has_regret, check_single_step, gains_around, optimal_rewards


class RecordRegret(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Puts the cumulative dynamic regret in `info["regret"]`, and keeps it as `regret`.

    The sum starts again whenever a reset rewinds or sets the clock. In the episodic setting it moves
    when an episode ends.
    """

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)
        if not isinstance(env.unwrapped, NonStationaryEnv):
            raise ValueError(f"{env} has no model to measure regret on. Use an ns_envs environment.")
        self._core = env.unwrapped
        check_has_regret(self._core.mdp)
        self.regret = self._running = 0.0
        self._first = 0
        self._gains: list[float] = []

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        observation, info = self.env.reset(seed=seed, options=options)
        if self._core.t == 0 or options:
            self._running = 0.0
        self.regret = self._running
        return observation, {**info, "regret": self.regret}

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        t = self._core.t
        index = t - self._first
        best = self._gains[index] if 0 <= index < len(self._gains) else self._optimal_reward(t)
        observation, reward, terminated, truncated, info = self.env.step(action)
        check_single_step(t, info, terminated)
        self._running += best - info["expected_reward"]
        if terminated or truncated or not self._core.mdp.episode_length:
            self.regret = self._running
        info["regret"] = self.regret
        return observation, reward, terminated, truncated, info

    def _optimal_reward(self, t: int) -> float:
        mdp = self._core.mdp
        if not mdp.episode_length:
            self._first, gains = gains_around(mdp, t, t)
            self._gains = gains.tolist()
            return self._gains[t - self._first]
        if t % mdp.episode_length:
            return 0.0
        return float(optimal_rewards(mdp, np.array([t]), np.array([self._core.state]))[0])
