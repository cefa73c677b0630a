"""What `ObserveRich` and `ObservePixels` share: a noisy observation from which the state can be read.

Each state has a distinct row of bits, and no noise is large enough to flip one. That makes a block MDP:
a policy of observations can do all that one of states can, so regret stays exact.
"""

import functools
from typing import Any

import gymnasium as gym
import numpy as np

from ns_envs import checks

CODE_STREAM, NOISE_STREAM, SHUFFLE_STREAM = range(3)
ENTRIES_AT_ONCE = 2**14  # noise is drawn ahead, since a call costs as much as hundreds of draws


class Emitting(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Replaces a state's index with `_emit(state, noise, info)`. A subclass sets `_codes`, (S, bits)."""

    _codes: np.ndarray

    def __init__(self, env: gym.Env, noise: float, drift_seed: int, **arguments: Any) -> None:
        self.noise = checks.number("noise", noise, 0)
        if self.noise >= 1:
            raise ValueError(
                f"noise={noise!r} could make two states look alike, and regret would no longer be exact. "
                "Give a number below 1."
            )
        self.drift_seed = checks.integer("drift_seed", drift_seed)
        gym.utils.RecordConstructorArgs.__init__(
            self, noise=self.noise, drift_seed=self.drift_seed, **arguments
        )
        gym.Wrapper.__init__(self, env)
        space = env.observation_space
        if not isinstance(space, gym.spaces.Discrete) or space.start != 0:
            raise ValueError(
                f"{type(self).__name__} needs a state's index from 0, not {space}. "
                "Apply it before the other wrappers that change observations."
            )
        self._n_states = int(space.n)
        self._ahead: list[np.ndarray] = []

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        state, info = self.env.reset(seed=seed, options=options)
        if seed is not None:
            self._generator, self._ahead = stream(int(seed), NOISE_STREAM), []
        return self._emit(state, (self._ahead or self._draw_ahead()).pop(), info), info

    def step(self, action: Any) -> tuple[np.ndarray, Any, bool, bool, dict[str, Any]]:
        state, reward, terminated, truncated, info = self.env.step(action)
        observation = self._emit(state, (self._ahead or self._draw_ahead()).pop(), info)
        return observation, reward, terminated, truncated, info

    def _emit(self, state: int, noise: np.ndarray, info: dict[str, Any]) -> np.ndarray:
        raise NotImplementedError

    def _noise(self, steps: int) -> np.ndarray:
        raise NotImplementedError

    def _draw_ahead(self) -> list[np.ndarray]:
        self._ahead = list(self._noise(1 + ENTRIES_AT_ONCE // gym.spaces.flatdim(self.observation_space)))
        return self._ahead

    def _checked(self, observation: Any) -> np.ndarray:
        if np.shape(observation) != self.observation_space.shape:
            raise ValueError(
                f"An observation of shape {np.shape(observation)} cannot be decoded: give one of shape "
                f"{self.observation_space.shape}, as {type(self).__name__} itself returned it."
            )
        return np.asarray(observation)

    def _state_with(self, bits: np.ndarray) -> int:
        state = self._states.get(np.packbits(bits).tobytes())
        if state is None:
            raise ValueError(f"No state looks like this. Give an observation of this {type(self).__name__}.")
        return state

    @functools.cached_property
    def _generator(self) -> np.random.Generator:
        """For a reset with no seed. It is made late, since the benchmark keys runs by a new task's state."""
        return np.random.default_rng()

    @functools.cached_property
    def _states(self) -> dict[bytes, int]:
        return {code.tobytes(): state for state, code in enumerate(np.packbits(self._codes, axis=1))}


def stream(seed: int, *purpose: int) -> np.random.Generator:
    """A generator that shares no draws with a task or an agent given the same seed."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(2**31 + 1, *purpose)))


def distinct_codes(generator: np.random.Generator, count: int, bits: int) -> np.ndarray:
    """`count` random rows of `bits` booleans, no two alike."""
    numbered = min(bits, 62)
    numbers = generator.choice(2**numbered, count, replace=False).astype("<u8")
    first = np.unpackbits(numbers.view(np.uint8).reshape(count, 8), axis=1, count=numbered, bitorder="little")
    return np.hstack([first.view(bool), generator.integers(2, size=(count, bits - numbered), dtype=bool)])
