"""One step of a linear-quadratic task, shared by the environment, the vector environment and the run loop.

A state is unsafe if it is outside the box, or if the optimal action there is outside [-1, 1]. A step from
there is a rescue: it ignores the action, costs x'Px and leads to x' = w. With h(x) = x'Px, every step has

    cost + E h(x') - h(x) - J* = gap = (u + Kx)' H (u + Kx) if x is safe, and 0 if not

The gap is never negative and u = -Kx makes it 0, so J* = trace(PW) is the optimum of the bounded task too.
"""

from typing import NamedTuple

import numpy as np

from ns_envs.control.blocks import Block
from ns_envs.kernels.jit import hot, kernel
from ns_envs.kernels.rng import uniform
from ns_envs.kernels.sampling import CURSOR, NO_ACTION


class Rules(NamedTuple):
    """What a step needs to know besides the block."""

    horizon: int
    box: np.ndarray
    noise: np.ndarray
    cost_unit: float  # the cost that is paid as a reward of -1


class Copies(NamedTuple):
    """A row for each copy of an environment."""

    cursors: np.ndarray  # their `action` only says whether there has been one
    x: np.ndarray
    u: np.ndarray  # the last action, clipped
    observations: np.ndarray
    rescued: np.ndarray
    work: np.ndarray  # one row


def new_copies(count: int, n: int, m: int) -> Copies:
    x, u, seen = np.zeros((count, n)), np.zeros((count, m)), np.zeros((count, n), np.float32)
    return Copies(np.zeros(count, CURSOR), x, u, seen, np.zeros(count, bool), np.zeros(n))


@hot
def dot(row: np.ndarray, x: np.ndarray) -> float:
    total = 0.0
    for j in range(len(x)):
        total += row[j] * x[j]
    return total


@hot
def quadratic(matrix: np.ndarray, x: np.ndarray) -> float:
    total = 0.0
    for i in range(len(x)):
        total += x[i] * dot(matrix[i], x)
    return total


@hot
def has_nan(action: np.ndarray) -> bool:
    found = False
    for j in range(len(action)):
        found |= np.isnan(action[j])
    return found


@hot
def is_safe(box: np.ndarray, K: np.ndarray, x: np.ndarray) -> bool:
    safe = True
    for i in range(len(x)):
        safe &= abs(x[i]) <= box[i]
    for j in range(len(K)):
        safe &= abs(dot(K[j], x)) <= 1
    return safe


@hot
def take_step(rules: Rules, block: Block, frame: int, copies: Copies, copy: int, action: np.ndarray) -> float:
    """Move one copy, and give its reward. Every step makes the same draws, whatever the action."""
    cursor, x, u, moved = copies.cursors[copy], copies.x[copy], copies.u[copy], copies.work
    for j in range(len(u)):
        u[j] = min(max(action[j], -1.0), 1.0)
    safe = is_safe(rules.box, block.K[frame], x)
    cost = (
        quadratic(block.Q[frame], x) + quadratic(block.R[frame], u) if safe else quadratic(block.P[frame], x)
    )
    for i in range(len(x)):
        moved[i] = dot(block.A[frame, i], x) + dot(block.B[frame, i], u) if safe else 0.0
    for i in range(len(x)):
        x[i] = moved[i] + rules.noise[i] * (2 * uniform(cursor) - 1)
        copies.observations[copy, i] = x[i] / rules.box[i]
    copies.rescued[copy] = not safe
    cursor.action = 0
    cursor.t += 1
    return -cost / rules.cost_unit


@hot
def restart(rules: Rules, copies: Copies, copy: int, clock: int) -> None:
    """Put a copy at x = 0. A negative `clock` keeps its own, unless that has run out."""
    cursor = copies.cursors[copy]
    if clock >= 0 or cursor.t >= rules.horizon:
        cursor.t = max(clock, 0)
    for i in range(len(rules.box)):
        copies.x[copy, i] = copies.observations[copy, i] = 0.0
    cursor.action, cursor.live, copies.rescued[copy] = NO_ACTION, True, False


@kernel
def gaps(rules: Rules, block: Block, frames: np.ndarray, x: np.ndarray, u: np.ndarray) -> np.ndarray:
    """For some steps: the gap in units of reward, and 1 for each that is a rescue."""
    out, error = np.zeros((2, len(frames))), np.empty(u.shape[1])
    for step, frame in enumerate(frames):
        if is_safe(rules.box, block.K[frame], x[step]):
            for j in range(len(error)):
                error[j] = u[step, j] + dot(block.K[frame, j], x[step])
            out[0, step] = quadratic(block.H[frame], error) / rules.cost_unit
        else:
            out[1, step] = 1.0
    return out


@kernel
def optimal_rescues(rules: Rules, block: Block, copies: Copies, steps: int) -> float:
    """The share of steps on which the optimal controller is rescued, in `steps` of each frozen model."""
    count, action = 0, np.empty(copies.u.shape[1])
    for frame in block.frame_of:
        for _ in range(steps):
            for j in range(len(action)):
                action[j] = -dot(block.K[frame, j], copies.x[0])
            take_step(rules, block, frame, copies, 0, action)
            count += copies.rescued[0]
    return count / (steps * len(block.frame_of))
