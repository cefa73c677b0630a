"""PPO and DQN at SB3's own settings, changed so that they forget."""

from typing import Any

import gymnasium as gym

from ns_agents.deep.sb3 import SB3Agent
from ns_envs import checks


class RestartPPOAgent(SB3Agent):
    """PPO at SB3's own settings, begun again from time to time.

    Args:
        restarts: The number of equal segments in a run, each begun with a new network and optimiser. A
            restart waits for the current rollout to end, and leaves the environment as it is.
        **options: The parameters of `SB3Agent`.
    """

    def __init__(self, env: gym.Env, seed: int = 0, *, restarts: int = 3, **options: Any) -> None:
        self.restarts = checks.integer("restarts", restarts, 1)
        self._segment = 0
        super().__init__(env, seed, **options)

    def _before_rollout(self, done: int, steps: int) -> None:
        previous, self._segment = self._segment, done * self.restarts // steps
        if self._segment > previous:
            model = self.model
            spaces = model.observation_space, model.action_space
            network = model.policy_class(
                *spaces, model.lr_schedule, use_sde=model.use_sde, **model.policy_kwargs
            )
            model.policy = network.to(model.device)
            model.policy.set_training_mode(False)


class WindowDQNAgent(SB3Agent):
    """DQN at SB3's own settings, but with a short replay buffer.

    Args:
        window: How many of the latest steps are replayed; 5,000 by default. The target network is refreshed
            20 times in each window.
        **options: The parameters of `SB3Agent`.
    """

    algorithm_name = "DQN"

    def __init__(self, env: gym.Env, seed: int = 0, *, window: int | None = None, **options: Any) -> None:
        if window is not None and "buffer_size" in options:
            raise ValueError("window and buffer_size are the same setting: give only one.")
        self.window = checks.integer(
            "window", options.get("buffer_size", 5000) if window is None else window, 1
        )
        options = {"buffer_size": self.window, "target_update_interval": max(self.window // 20, 1)} | options
        super().__init__(env, seed, **options)
