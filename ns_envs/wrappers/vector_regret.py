"""Dynamic regret for each copy in a batch."""

from typing import Any

import gymnasium as gym
import numpy as np

from ns_envs.scoring import check_has_regret, gains_around, optimal_rewards
from ns_envs.vector import NonStationaryVectorEnv


class VectorRecordRegret(gym.vector.VectorWrapper):
    """`RecordRegret` around each copy of `gym.make_vec(id)`: `info["regret"]` and `regret` are arrays.

    `steps` and `earned` are each copy's steps and summed mean rewards over the same stretch. A call
    that only resets a copy adds to none of them.
    """

    def __init__(self, envs: gym.vector.VectorEnv) -> None:
        super().__init__(envs)
        if not isinstance(envs.unwrapped, NonStationaryVectorEnv):
            raise ValueError(
                f"{envs} is not the batch that gym.make_vec gives for an ns_envs ID by default. "
                "With another vectorization_mode, pass wrappers=[RecordRegret] to gym.make_vec."
            )
        self._core = envs.unwrapped
        check_has_regret(self._core.mdp)
        self.regret, self.earned, self._running = np.zeros((3, self.num_envs))
        self.steps = np.zeros(self.num_envs, np.int64)
        self._first, self._gains = 0, np.zeros(0)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observations, info = self.env.reset(seed=seed, options=options)
        self._restart(info["_t"] & ((self._core.t == 0) | ("t" in (options or {}))))
        self.regret = np.where(info["_t"], self._running, self.regret)
        return observations, self._with_regret(info)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        times, states = self._core.t, self._core.states
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        stepped, means = info["_expected_reward"], info["expected_reward"]
        if final := info.get("final_info"):
            stepped = stepped | final["_expected_reward"]
            means = np.where(final["_expected_reward"], final["expected_reward"], means)
        self._running[stepped] += self._optimal_rewards(times[stepped], states[stepped]) - means[stepped]
        self.earned = self.earned + means
        self.steps = self.steps + stepped
        settled = terminated | truncated | (not self._core.mdp.episode_length)
        self.regret = np.where(settled, self._running, self.regret)
        if final:
            self._with_regret(final)
        self._restart(info["t"] == 0)
        return observations, rewards, terminated, truncated, self._with_regret(info)

    def _with_regret(self, info: dict[str, Any]) -> dict[str, Any]:
        info["regret"], info["_regret"] = self.regret.copy(), info["_t"].copy()
        return info

    def _restart(self, copies: np.ndarray) -> None:
        if copies.any():
            sums = self.regret, self.earned, self._running, self.steps
            self.regret, self.earned, self._running, self.steps = (np.where(copies, 0, x) for x in sums)

    def _optimal_rewards(self, times: np.ndarray, states: np.ndarray) -> np.ndarray:
        mdp = self._core.mdp
        if not len(times):
            return np.zeros(0)
        if mdp.episode_length:
            credit = np.empty(len(times))
            order = times.argsort()
            credit[order] = optimal_rewards(mdp, times[order], states[order])
            return credit
        earliest, latest = int(times.min()), int(times.max())
        if earliest < self._first or latest >= self._first + len(self._gains):
            self._first, self._gains = gains_around(mdp, earliest, latest)
        return self._gains[times - self._first]
