"""What an environment's stack of wrappers holds."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym


def layers(env: Any) -> Iterator[Any]:
    """The wrappers around a single or vector environment, outermost first."""
    while isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        yield env
        env = env.env


def stated_horizon(env: gym.Env) -> int | None:
    """The horizon of the environment's model, or of the wrapper that keeps its clock."""
    clocks = [layer for layer in layers(env) if getattr(layer, "keeps_clock", False)]
    return getattr(clocks[0] if clocks else getattr(env.unwrapped, "mdp", None), "horizon", None)
