"""Refusals of play on which regret would be a wrong number."""

from typing import Any

import gymnasium as gym

from ns_envs.kernels.sampling import NO_ACTION
from ns_envs.wrappers.stack import layers

RESTARTS = (
    "Restarts change the MDP that regret is measured on. Remove what causes them, "
    "or on a finite task pass episode_length= to gym.make."
)


def refuse_time_limit(env: Any) -> None:
    limited = any(isinstance(layer, gym.wrappers.TimeLimit) for layer in layers(env))
    if limited or getattr(env.unwrapped, "max_episode_steps", None):
        raise ValueError(f"The environment has a TimeLimit (max_episode_steps). {RESTARTS}")


def check_step(core: Any, t: int, info: dict[str, Any], terminated: bool, truncated: bool) -> None:
    """Refuse a step from time `t` that hides others, has lost the model's info, or ends an episode early."""
    if "expected_reward" not in info or (info.get("t") != t + 1 and not terminated):
        raise ValueError(
            f"One step from t={t} gave the info {info}, so its regret is unknown. Remove the wrapper that "
            "repeats actions or drops the info, or put RecordRegret inside it."
        )
    if (terminated or truncated) and under_way(core.mdp, core.cursors)[0]:
        raise ValueError(f"A wrapper ended the episode at t={core.t}. {RESTARTS}")


def under_way(mdp: Any, cursors: Any) -> Any:
    """For each cursor, whether a reset that keeps its clock would cut play short."""
    return cursors["live"] & (cursors["action"] != NO_ACTION) & (cursors["t"] < mdp.horizon)
