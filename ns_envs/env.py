"""The Gymnasium environment of a finite model, and what it shares with those of other models."""

import dataclasses
import enum
import functools
import operator
import os
import struct
from collections.abc import Callable
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from ns_envs import checks
from ns_envs.kernels.jit import Box, Kernel, bind, hot, kernel, packer, specialise
from ns_envs.kernels.rng import stream_from
from ns_envs.kernels.sampling import CURSOR, NO_ACTION, restart, take_step
from ns_envs.model.costs import charge
from ns_envs.model.mdp import NonStationaryMDP
from ns_envs.model.task import TaskModel

Outcome = tuple[int, float, bool, bool, int, float]  # state, reward, terminated, truncated, t, mean reward
NOT_READY = -1  # in place of a state: the clock has left the loaded block, or a reset is needed
_read_position: Any = struct.Struct("3q").unpack_from  # a cursor's first fields, 3 times as fast as `item`


class PlainSpec:
    """Keeps the options in `spec` as plain data, so that `spec.to_json()` works as they were typed."""

    @property
    def spec(self) -> EnvSpec | None:
        return vars(self).get("_spec")

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        self._spec = spec and dataclasses.replace(spec, kwargs=_plain(spec.kwargs))


class ModelEnv(PlainSpec, gym.Env):
    """The clock and the noise of any environment with a `TaskModel`.

    A subclass keeps `cursors` as `take_step` and `restart` do, and gives each step's info "t" and
    "expected_reward". One whose states or actions are not indices overrides `position`.

    Tabular agents play it on the compiled loop if it has a `step_kernel`, a `world_around`, and a model
    with `rules`. The kernel is `take_step` or stands in for it, with a world in place of the block, and
    `step` must call it too. A world that reacts to play keeps its memory in its arrays, or in the cursor.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 8}
    step_kernel: ClassVar[Kernel] = None  # a `staticmethod`
    cursor_type: ClassVar[np.dtype] = (
        CURSOR  # another must have its fields too, and start with the same three
    )

    def __init__(self, mdp: TaskModel, render_mode: str | None = None) -> None:
        self.mdp = mdp
        self.render_mode = checks.choice("render_mode", render_mode, [None, *self.metadata["render_modes"]])
        self.cursors = np.zeros(1, self.cursor_type)
        self._noise_seeded = False

    def position(self) -> tuple[int, Any, Any]:
        """The time, the state and the last action, as a scorer is given them."""
        return _read_position(self.cursors)

    def world_around(self, t: int) -> tuple[int, int, Any]:
        """(first, end, world): the world that `step_kernel` reads at t, and from `first` up to `end`."""
        raise NotImplementedError

    @property
    def t(self) -> int:
        """The time of the next step."""
        return _read_position(self.cursors)[0]

    @property
    def state(self) -> Any:
        return self.position()[1]

    @property
    def np_random(self) -> np.random.Generator:
        """Seeds the noise. Assign a new generator to give a copy of the environment a future of its own."""
        return super().np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._np_random, self._np_random_seed = generator, -1
        self._seed_noise()

    def render(self) -> Any:
        if self.render_mode is None:
            gym.logger.warn('Nothing is drawn without a render mode. Pass render_mode="ansi" or "rgb_array".')
            return None
        return self._draw(self.render_mode)

    def _draw(self, mode: str) -> Any:
        raise NotImplementedError(f"{type(self).__name__} draws no frames.")

    def _check_live(self) -> None:
        if not self.cursors["live"][0]:
            raise gym.error.ResetNeeded("No episode is under way. Call reset() before step().")

    def _begin_reset(self, seed: int | None, options: dict[str, Any] | None) -> int | None:
        """Seed the noise if need be, and give the time that the reset sets, if it sets one."""
        clock = requested_clock(self.mdp, options)
        if seed is not None:
            super().reset(seed=checks.integer("seed", seed))
            clock = clock or 0
        if seed is not None or not self._noise_seeded:
            self._seed_noise()
        return clock

    def _seed_noise(self) -> None:
        self.cursors["rng"] = stream_from(self.np_random)
        self._noise_seeded = True


class NonStationaryEnv(ModelEnv):
    """Samples a `NonStationaryMDP`, which is available as `mdp`.

    Actions and observations
        `Discrete(n_actions)` and `Discrete(n_states)`. Every action is legal in every state.
    Start
        A seeded reset rewinds the clock to 0. An unseeded one redraws the start state and keeps the
        clock, unless the horizon is reached. `options={"t": n}` sets the clock.
    End
        Truncates at the horizon and at the end of each episode; terminates in a terminal state.
    Info
        `"t"` is the time of the next step. `"expected_reward"` is r_t(s, a) of the step just taken.
        With a cost limit, `"cost"` and `"cost_limit"` are that step's too.
    """

    mdp: NonStationaryMDP
    model_class: ClassVar[type] = NonStationaryMDP
    step_kernel = staticmethod(take_step)
    _charged: np.ndarray | None = None  # the last step's cost and limit

    def __init__(self, mdp: NonStationaryMDP, render_mode: str | None = None) -> None:
        if not isinstance(mdp, self.model_class):
            name = self.model_class.__name__
            raise ValueError(f"mdp={mdp!r} is not a model. Build one with {name}.from_snapshots.")
        super().__init__(mdp, render_mode)
        self.observation_space = gym.spaces.Discrete(mdp.n_states)
        self.action_space = gym.spaces.Discrete(mdp.n_actions)
        self._n_actions = mdp.n_actions
        self._charged = np.zeros(2) if mdp.constraint else None
        self._step: Callable[[int], Outcome] = _not_ready
        self._restart: Callable[[int], tuple[int, int]] | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        clock = self._begin_reset(seed, options)
        if self._restart is None:
            self._restart = bind(_restart, _pack_for_restart((self.mdp.rules, self.cursors)), 0)
        state, t = self._restart(-1 if clock is None else clock)
        return state, {"t": t}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if type(action) is not int or not 0 <= action < self._n_actions:
            action = checked_index("action", action, self._n_actions)
        state, reward, terminated, truncated, t, mean = self._step(action)
        if state == NOT_READY:
            self._load_block()
            return NonStationaryEnv.step(self, action)
        info = {"t": t, "expected_reward": mean}
        if self._charged is not None:
            info["cost"], info["cost_limit"] = self._charged.tolist()
        return state, reward, terminated, truncated, info

    def _draw(self, mode: str) -> Any:
        from ns_envs import rendering

        t, state, action = self.position()
        return rendering.render(self._shown_model(), state, t, None if action == NO_ACTION else action, mode)

    def _shown_model(self) -> NonStationaryMDP:
        return self.mdp

    def world_around(self, t: int) -> tuple[int, int, Any]:
        first, block = self.mdp.block_around(t)
        return first, first + len(block.frames.price), block

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_step": _not_ready, "_restart": None}

    def _load_block(self) -> None:
        self._check_live()
        costs = self.mdp.costs_around(self.t) if self.mdp.constraint else None
        step, pack = _stepping(self.step_kernel)
        box = pack((self.mdp.rules, *self.world_around(self.t), self.cursors, costs, self._charged))
        self._step = bind(step, box, 0)


def requested_clock(mdp: TaskModel, options: dict[str, Any] | None) -> int | None:
    """The time that a reset's options ask for, if any."""
    if not options:
        return None
    checks.known_names("reset option", options, ["t"])
    t = checks.integer('options["t"]', options["t"], 0, mdp.horizon - 1)
    if mdp.episode_length and t % mdp.episode_length:
        raise ValueError(f'options["t"]={t} is inside an episode: give a multiple of {mdp.episode_length}.')
    return t


def checked_index(name: str, value: Any, size: int) -> int:
    """A state or an action as an int. Kernels check no bounds, so nothing else may reach them."""
    try:
        index = operator.index(value)
    except TypeError:
        index = -1
    if not 0 <= index < size:
        raise ValueError(f"{name}={value!r} is not allowed: give an integer from 0 to {size - 1}.")
    return index


def _plain(option: Any) -> Any:
    if type(option) is dict:
        return {name: _plain(value) for name, value in option.items()}
    if type(option) in (list, tuple):
        return type(option)(map(_plain, option))
    if isinstance(option, enum.Enum):
        return option.value
    if isinstance(option, os.PathLike):
        return os.fspath(option)
    return option.tolist() if hasattr(option, "tolist") else option


def _not_ready(action: int) -> Outcome:
    return NOT_READY, 0.0, False, False, 0, 0.0


@functools.cache
def _stepping(step_kernel: Kernel) -> tuple[Kernel, Kernel]:
    """`_step` over a step kernel, and the packer of its box."""
    step = specialise(kernel, _step, _checked_step=specialise(hot, _checked_step, take_step=step_kernel))
    return step, packer(step)


def _step(box: Box, action: int) -> Outcome:
    return _checked_step(box.value, action)


def _checked_step(value: tuple, action: int) -> Outcome:
    """Apart from `_step`, which would count references to each array that it unpacked."""
    rules, first, end, world, cursors, costs, charged = value
    cursor = cursors[0]
    frame = cursor.t - first
    if not (cursor.live and first <= cursor.t < end):
        return NOT_READY, 0.0, False, False, 0, 0.0
    charge(costs, frame, cursor.state, action, charged)
    reward, mean, terminated, truncated = take_step(rules, world, frame, cursor, action)
    return cursor.state, reward, terminated, truncated, cursor.t, mean


@kernel
def _restart(box: Box, clock: int) -> tuple[int, int]:
    rules, cursors = box.value
    cursor = cursors[0]
    restart(rules, cursor)
    if clock >= 0:
        cursor.t = clock
    return cursor.state, cursor.t


_pack_for_restart = packer(_restart)
