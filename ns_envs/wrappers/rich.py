"""The state hidden in a noisy vector: U [c + e; d].

c is the state's code of signs, e is uniform within ±noise, the distractors d are uniform within ±1, and U is
a fixed random orthogonal matrix. The signs of the first entries of U'o are the code.
"""

import warnings
from typing import Any

import gymnasium as gym
import numpy as np

from ns_envs import checks
from ns_envs.wrappers.emissions import CODE_STREAM, SHUFFLE_STREAM, Emitting, distinct_codes, stream
from ns_envs.wrappers.stack import stated_horizon

LARGEST_SIZE = 2048
ROUNDING = 1e-4  # more than float32 can move an entry by, so that rounding flips no sign and leaves no bound


class ObserveRich(Emitting):
    """Replaces the state's index with `size` noisy float32 numbers, none of which gives the state alone.

    Each state has a random code of signs. Noise is added to it, distractors that are uniform within ±1 are
    appended, and the whole is multiplied by a fixed random orthogonal matrix.

    Args:
        size: The entries in an observation, at most 2,048.
        signal: The length of a state's code. The model may have up to `2 ** signal` states.
        noise: An entry of the code moves uniformly by up to this. It must be below 1, or two states could
            look alike.
        shuffle_every: Permute the entries afresh whenever the clock reaches a multiple of this. You are
            warned if the horizon comes first.
        drift_seed: Fixes the codes, the matrix and the permutations. The seed of `reset` fixes the noise.
    """

    def __init__(
        self,
        env: gym.Env,
        size: int = 64,
        signal: int = 16,
        noise: float = 0.5,
        shuffle_every: int | None = None,
        drift_seed: int = 0,
    ) -> None:
        size = checks.integer("size", size, 1, LARGEST_SIZE)
        signal = checks.integer("signal", signal, 1, size)
        if shuffle_every is not None:
            shuffle_every = checks.integer("shuffle_every", shuffle_every, 1)
        super().__init__(env, noise, drift_seed, size=size, signal=signal, shuffle_every=shuffle_every)
        if self._n_states > 2**signal:
            raise ValueError(
                f"signal={signal} gives too few codes for {self._n_states:,} states. "
                f"Give at least {(self._n_states - 1).bit_length()}."
            )
        if shuffle_every:
            _check_clock(env, shuffle_every)
        checks.fits_in_memory("ObserveRich", self._n_states * (12 * size + 9 * signal), "Use a smaller size.")
        self.size, self.signal, self.shuffle_every = size, signal, shuffle_every

        generator = stream(self.drift_seed, CODE_STREAM)
        self._codes = distinct_codes(generator, self._n_states, signal)
        basis, triangle = np.linalg.qr(generator.standard_normal((size, size)))
        self._basis = _on_grid(basis * np.sign(np.diag(triangle))).T  # U', whatever QR's signs
        self._clean = (np.where(self._codes, 1.0, -1.0) @ self._basis[:signal]).astype(np.float32)
        self._reach = np.ones(size)
        self._reach[:signal] = min(self.noise, 1 - ROUNDING)
        self._period, self._order = 0, np.arange(size)

        bound = ((self._reach + (np.arange(size) < signal)) @ np.abs(self._basis)).max() * (1 + ROUNDING)
        self.observation_space = gym.spaces.Box(-np.float32(bound), np.float32(bound), (size,), np.float32)

    def decode(self, observation: Any, t: int | None = None) -> int:
        """The state behind an observation. With shuffling, `t` is its `info["t"]`, by default the latest."""
        order = self._order
        if t is not None and self.shuffle_every:
            order = self._order_in(checks.integer("t", t) // self.shuffle_every)
        return self._state_with(self._basis[: self.signal, order] @ self._checked(observation) > 0)

    def _emit(self, state: int, noise: np.ndarray, info: dict[str, Any]) -> np.ndarray:
        observation = self._clean[state] + noise
        if not self.shuffle_every:
            return observation
        if (period := info["t"] // self.shuffle_every) != self._period:
            self._period, self._order = period, self._order_in(period)
        return observation[self._order]

    def _noise(self, steps: int) -> np.ndarray:
        draws = (2 * self._generator.random((steps, self.size), np.float32) - 1) * self._reach
        return (_on_grid(draws) @ self._basis).astype(np.float32)

    def _order_in(self, period: int) -> np.ndarray:
        if period == 0:
            return np.arange(self.size)
        return stream(self.drift_seed, SHUFFLE_STREAM, period).permutation(self.size)


def _on_grid(values: np.ndarray) -> np.ndarray:
    """Sums of products of these are exact in float64, so no order of summing changes an observation.

    BLAS chooses that order by the processor and the number of threads, and a network magnifies a last bit.
    """
    return np.round(values * 2**23) / 2**23


def _check_clock(env: gym.Env, shuffle_every: int) -> None:
    horizon = stated_horizon(env)
    if horizon is None:
        raise ValueError(f"shuffle_every needs the clock of an ns-envs environment, which {env} lacks.")
    if shuffle_every >= horizon:  # not refused, so that a suite can be tried out on a short horizon
        warnings.warn(
            f"ObserveRich never shuffles in this task: shuffle_every={shuffle_every} is not below "
            f"horizon={horizon}. Lower shuffle_every, or raise the horizon.",
            stacklevel=3,
        )
