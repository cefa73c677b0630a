"""The Gymnasium environment of a linear-quadratic task."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from ns_envs.control.model import LinearQuadraticMDP
from ns_envs.control.stepping import has_nan, new_copies, restart, take_step
from ns_envs.env import ModelEnv
from ns_envs.kernels.jit import Box, bind, hot, kernel, packer
from ns_envs.kernels.sampling import NO_ACTION
from ns_envs.rendering.frames import draw
from ns_envs.rendering.scenes import gauge

NOT_READY, NOT_A_NUMBER = -1, -2  # in place of the clock
_FLOAT32 = np.dtype(np.float32)


class LinearQuadraticEnv(ModelEnv):
    """Samples a `LinearQuadraticMDP`, which is available as `mdp`.

    Actions and observations
        The action u is clipped to [-1, 1]. The observation is x / `mdp.box`, as float32.
    Rewards
        -cost / `mdp.cost_unit`: about -0.1 under the optimal controller, and often below -1 for a rescue.
    Start
        x = 0. The clock is that of `NonStationaryEnv`.
    End
        Truncates at the horizon, and never terminates.
    Info
        `"t"` is the time of the next step, `"expected_reward"` the reward again, and `"rescued"` whether
        the step was a rescue.
    """

    mdp: LinearQuadraticMDP

    def __init__(self, mdp: LinearQuadraticMDP, render_mode: str | None = None) -> None:
        super().__init__(mdp, render_mode)
        self.observation_space = gym.spaces.Box(-mdp.observation_bound, mdp.observation_bound, mdp.box.shape)
        self.action_space = gym.spaces.Box(-1, 1, (mdp.action_size,))
        self.copies = new_copies(1, mdp.state_size, mdp.action_size)
        self.cursors = self.copies.cursors
        self._horizon = mdp.horizon
        self._shape, self._action = (mdp.action_size,), np.zeros(mdp.action_size)
        self._seen = self.copies.observations[0]  # made anew with each block, since a pickle copies a view
        self._step: Callable[[], tuple[int, float, bool]] = _not_ready

    def position(self) -> tuple[int, np.ndarray, np.ndarray]:
        return self.t, self.copies.x[0].copy(), self.copies.u[0].copy()

    def world_around(self, t: int) -> tuple[int, int, Any]:
        first, block = self.mdp.block_around(t)
        return first, first + len(block.frame_of), block

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        clock = self._begin_reset(seed, options)
        restart(self.mdp.rules, self.copies, 0, -1 if clock is None else clock)
        return self.copies.observations[0].copy(), {"t": self.t}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if type(action) is not np.ndarray or action.dtype is not _FLOAT32 or action.shape != self._shape:
            action = checked_numbers("action", action, self._shape)
        self._action[...] = action
        t, reward, rescued = self._step()
        if t < 0:
            if t == NOT_A_NUMBER:
                raise nan_error("action", action)
            self._load_block()
            return LinearQuadraticEnv.step(self, action)
        info = {"t": t, "expected_reward": reward, "rescued": rescued}
        return self._seen.copy(), reward, False, t >= self._horizon, info

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_step": _not_ready}

    def _draw(self, mode: str) -> Any:
        mdp, (t, x, u) = self.mdp, self.position()
        rows = list(map(gauge, mdp.names, x, mdp.box))
        if self.cursors["action"][0] != NO_ACTION:
            rows += [gauge(f"last u{j}", push, 1) for j, push in enumerate(u)]
        return draw(mdp, t, "rescued" if self.copies.rescued[0] else "", rows, mode)

    def _load_block(self) -> None:
        self._check_live()
        first, block = self.mdp.block_around(self.t)
        self._seen = self.copies.observations[0]
        self._step = bind(_step, _pack((self.mdp.rules, block, first, self.copies, self._action)))


def checked_numbers(name: str, value: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Kernels check no bounds, and NumPy would spread one number over a whole vector."""
    array = np.asarray(value)
    if array.shape != shape or array.dtype.kind not in "fiu":
        raise ValueError(f"{name}={value!r} is not allowed: give numbers in an array of shape {shape}.")
    return array


def nan_error(name: str, action: Any) -> ValueError:
    return ValueError(f"{name}={action!r} holds NaN, so no step was taken. The agent may have diverged.")


def _not_ready() -> tuple[int, float, bool]:
    return NOT_READY, 0.0, False


@kernel
def _step(box: Box) -> tuple[int, float, bool]:
    return _checked_step(box.value)


@hot
def _checked_step(value: tuple) -> tuple[int, float, bool]:
    """Apart from `_step`, which would count references to each array that it unpacked."""
    rules, block, first, copies, action = value
    cursor = copies.cursors[0]
    if not (cursor.live and 0 <= cursor.t - first < len(block.frame_of)):
        return NOT_READY, 0.0, False
    if has_nan(action):
        return NOT_A_NUMBER, 0.0, False
    reward = take_step(rules, block, block.frame_of[cursor.t - first], copies, 0, action)
    return cursor.t, reward, copies.rescued[0]


_pack = packer(_step)
