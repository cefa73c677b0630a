"""The compiled loop for linear-quadratic tasks. Each of its agents plays u = offset - gain @ observation."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ns_envs.control.blocks import Block
from ns_envs.control.env import LinearQuadraticEnv
from ns_envs.control.stepping import Copies, Rules, dot, take_step
from ns_envs.kernels.jit import Kernel, hot, kernel, specialise
from ns_envs.scoring import Chunk

observe: Kernel = None  # each copy of `_play` sees its agent's own here


@hot
def control(gain: np.ndarray, seen: np.ndarray, offset: np.ndarray, action: np.ndarray) -> None:
    for j in range(len(action)):
        action[j] = min(max(offset[j] - dot(gain[j], seen), -1.0), 1.0)


def compile_player(observe: Kernel) -> Callable[..., Chunk]:
    """A function that plays a step for each row of `offsets`, within the block that the clock is in.

    `gains` has a matrix for each of that block's frames, or one for all. After each step it calls
    `observe(memory, Q, R, seen, action, reward, next_seen)`, which may change that one.
    """
    compiled = specialise(kernel, _play, observe=observe)

    def play(core: LinearQuadraticEnv, gains: np.ndarray, offsets: np.ndarray, memory: Any = None) -> Chunk:
        mdp, times = core.mdp, core.t + np.arange(len(offsets))
        first, block = mdp.block_around(core.t)
        states, actions, rewards = np.empty((len(times), mdp.state_size)), np.empty_like(offsets), 0.0 * times
        compiled(mdp.rules, block, first, core.copies, gains, offsets, memory, states, actions, rewards)
        return Chunk(times, states, actions, rewards, rewards, times == mdp.horizon - 1)

    return play


def _play(
    rules: Rules,
    block: Block,
    first: int,
    copies: Copies,
    gains: np.ndarray,
    offsets: np.ndarray,
    memory: Any,
    states: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
) -> None:
    now = copies.observations[0]
    seen, action = np.empty(len(now), np.float32), np.empty(offsets.shape[1], np.float32)
    for step in range(len(offsets)):
        frame = block.frame_of[copies.cursors[0].t - first]
        for i in range(len(now)):
            states[step, i], seen[i] = copies.x[0, i], now[i]
        control(gains[min(frame, len(gains) - 1)], seen, offsets[step], action)
        for j in range(len(action)):
            actions[step, j] = action[j]
        rewards[step] = take_step(rules, block, frame, copies, 0, actions[step])
        observe(memory, block.Q[frame], block.R[frame], seen, action, rewards[step], now)
