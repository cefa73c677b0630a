"""Agents whose rules are kernels, and the one compiled loop that plays any of them.

An agent keeps its state in `memory`: a named tuple of arrays and constants, whose class name is unique
in the package. Its module defines two `hot` kernels and hands them to `compile_agent`:

    act(memory, state, t) -> action         Only planners may read t.
    observe(memory, state, action, reward, next_state, terminated, truncated)

The methods `act` and `observe` and the loop all call these, so they give the same trajectory.
"""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ns_agents.core.agent import Agent
from ns_envs.env import checked_index
from ns_envs.kernels.jit import Box, Kernel, bind, hot, kernel, packer, specialise
from ns_envs.kernels.sampling import Rules, restart, take_step
from ns_envs.model.tables import Block
from ns_envs.scoring import Chunk

act: Kernel = None  # each agent's copy of the templates below sees its own kernels here
observe: Kernel = None


class Kernels(NamedTuple):
    pack: Kernel
    act: Kernel
    observe: Kernel
    play: Kernel


def compile_agent(name: str, act: Kernel, observe: Kernel) -> Kernels:
    """The entry points of an agent. Each is compiled when it is first called."""
    return Kernels(
        pack=packer(name, act),
        act=specialise(kernel, _act, name, act=act),
        observe=specialise(kernel, _observe, name, observe=observe),
        play=specialise(hot, _play, name, act=act, observe=observe),
    )


class CompiledAgent(Agent):
    """An agent that `run` plays without leaving compiled code. Its constructor sets `memory`."""

    kernels: ClassVar[Kernels]

    @property
    def memory(self) -> Any:
        return self._memory

    @memory.setter
    def memory(self, memory: Any) -> None:
        self._memory = memory
        self._reward_map = self.reward_map()
        for name in _BINDINGS:
            vars(self).pop(name, None)

    def reward_map(self) -> tuple[float, float]:
        """(offset, scale): the `observe` kernel is given (reward - offset) * scale."""
        low, high = self.reward_range
        return low, 1 / (high - low)

    def prepare(self, t: int) -> int:
        """Make `memory` ready for step t, and give the first later step that it is not ready for."""
        return sys.maxsize

    def act(self, state: int, t: int | None = None) -> int:
        if type(state) is not int or not 0 <= state < self.n_states:
            state = checked_index("state", state, self.n_states)
        return self._act(state, 0)

    def observe(
        self,
        state: int,
        action: int,
        reward: float,
        next_state: int,
        terminated: bool = False,
        truncated: bool = False,
    ) -> None:
        if type(state) is not int or not 0 <= state < self.n_states:
            state = checked_index("state", state, self.n_states)
        if type(action) is not int or not 0 <= action < self.n_actions:
            action = checked_index("action", action, self.n_actions)
        if type(next_state) is not int or not 0 <= next_state < self.n_states:
            next_state = checked_index("next_state", next_state, self.n_states)
        if not math.isfinite(reward):
            raise ValueError(f"reward={reward!r} is not allowed: give a finite number.")
        self._observe(state, action, reward, next_state, terminated, truncated)

    def play(self, rules: Rules, block: Block, first: int, cursors: np.ndarray, stop: int, out: Chunk) -> int:
        """Play until the clock reaches `stop`, on a block whose first time is `first`; count the steps."""
        return self.kernels.play(self._memory, self._reward_map, rules, block, first, cursors, stop, out)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _BINDINGS}

    @functools.cached_property
    def _box(self) -> Box:
        return self.kernels.pack((self._memory, self._reward_map))

    @functools.cached_property
    def _act(self) -> Callable[[int, int], int]:
        return bind(self.kernels.act, self._box, 0, 0)

    @functools.cached_property
    def _observe(self) -> Callable[..., None]:
        return bind(self.kernels.observe, self._box, 0, 0, 0.0, 0, False, False)


_BINDINGS = ("_box", "_act", "_observe")


def _act(box: Box, state: int, t: int) -> int:
    return act(box.value[0], state, t)


def _observe(
    box: Box, state: int, action: int, reward: float, next_state: int, terminated: bool, truncated: bool
) -> None:
    memory, (offset, scale) = box.value
    observe(memory, state, action, (reward - offset) * scale, next_state, terminated, truncated)


def _play(
    memory: Any,
    reward_map: tuple[float, float],
    rules: Rules,
    block: Block,
    first: int,
    cursors: np.ndarray,
    stop: int,
    out: Chunk,
) -> int:
    offset, scale = reward_map
    cursor = cursors[0]
    n = 0
    while cursor.live and cursor.t < stop:
        t, state = cursor.t, cursor.state
        action = np.int64(act(memory, state, t))
        reward, mean, terminated, truncated = take_step(rules, block, t - first, cursor, action)
        observe(memory, state, action, (reward - offset) * scale, cursor.state, terminated, truncated)
        i = np.uintp(n)
        out.time[i], out.state[i], out.action[i] = t, state, action
        out.reward[i], out.mean[i], out.ended[i] = reward, mean, terminated or truncated
        n += 1
        if not cursor.live and cursor.t < rules.horizon and not rules.always_rewinds:
            restart(rules, cursor)
    return n
