"""Dynamic regret for each copy in a batch."""

from typing import Any

import gymnasium as gym
import numpy as np

from ns_envs.vector import NonStationaryVectorEnv
from ns_envs.wrappers import guards
from ns_envs.wrappers.record_regret import Violation, check_restarts, regret_scorer


class VectorRecordRegret(gym.vector.VectorWrapper):
    """`RecordRegret` around each copy of `gym.make_vec(id)`: `info["regret"]` and `regret` are arrays.

    A call that only resets a copy counts as no step. Under the "SameStep" autoreset mode, an ended copy's
    regret is in `info["final_info"]`. `max_episode_steps` is refused.

    Attributes:
        steps (np.ndarray): Each copy's number of steps, over the same stretch as its regret.
        earned (np.ndarray): Each copy's summed mean rewards over that stretch.
    """

    _violation: Violation | None = None

    def __init__(self, envs: gym.vector.VectorEnv) -> None:
        super().__init__(envs)
        if not isinstance(envs.unwrapped, NonStationaryVectorEnv):
            raise ValueError(
                f"{envs} is not a compiled batch of ns_envs. For a game, which has none, or with another "
                "vectorization_mode, pass wrappers=[RecordRegret] to gym.make_vec."
            )
        self._core = envs.unwrapped
        self._scorer = regret_scorer(envs)
        self.regret, self.earned, self._running = np.zeros((3, self.num_envs))
        self.steps, self._restarts = np.zeros((2, self.num_envs), np.int64)
        self._violation = Violation(*np.zeros((3, self.num_envs))) if self._core.mdp.constraint else None

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        cut_short = guards.under_way(self._core.mdp, self._core.cursors)
        observations, info = self.env.reset(seed=seed, options=options)
        self._restarts += cut_short & info["_t"]
        self._restart(info["_t"] & ((self._core.t == 0) | ("t" in (options or {}))))
        if self._restarts.any():
            check_restarts(self._restarts.max())
        self.regret = np.where(info["_t"], self._running, self.regret)
        return observations, self._with_regret(info)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        times, states = self._core.t, self._core.states
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        stepped, means = info["_expected_reward"], info["expected_reward"]
        if final := info.get("final_info"):
            stepped = stepped | final["_expected_reward"]
            means = np.where(final["_expected_reward"], final["expected_reward"], means)
        if stepped.any():
            self._running[stepped] += self._scorer.optimum(times[stepped], states[stepped]) - means[stepped]
        if self._violation:  # a copy's step is in one of the two, and has zeros in the other
            self._violation = self._violation.after(info)
            self._violation = self._violation.after(final) if final else self._violation
        self.earned = self.earned + means
        self.steps = self.steps + stepped
        settled = terminated | truncated | (not self._scorer.has_episodes)
        self.regret = np.where(settled, self._running, self.regret)
        if final:
            self._with_regret(final)
        self._restart(info["t"] == 0)
        return observations, rewards, terminated, truncated, self._with_regret(info)

    def _with_regret(self, info: dict[str, Any]) -> dict[str, Any]:
        info["regret"], info["_regret"] = self.regret.copy(), info["_t"].copy()
        for name, values in self._violation.info().items() if self._violation else ():
            info[name], info[f"_{name}"] = values.copy(), info["_t"].copy()
        return info

    def _restart(self, copies: np.ndarray) -> None:
        if copies.any():
            self._restarts[copies] = 0
            self._violation = self._violation and Violation(*np.where(copies, 0, self._violation))
            sums = self.regret, self.earned, self._running, self.steps
            self.regret, self.earned, self._running, self.steps = (np.where(copies, 0, x) for x in sums)
