"""A step of a performative task: blend the model's two ends by the exposure, step that, and react."""

from typing import NamedTuple

import numpy as np
from numpy import uintp

from ns_envs.kernels.jit import Record, hot, kernel, record
from ns_envs.kernels.sampling import Rules, take_step
from ns_envs.model.tables import Block

# With the exposure last, numba would take this for a subtype of the usual cursor, and warn.
CURSOR = record(t=np.int64, state=np.int64, action=np.int64, exposure=float, rng=np.uint64, live=np.bool_)
NEGLIGIBLE = 1e-100  # an exposure that decays past this is 0, since subnormal numbers are slow


class World(NamedTuple):
    """A phase is one state of the outside world. It has two ends, at exposures 0 and 1."""

    phase: np.ndarray  # at each of some consecutive times
    weight: np.ndarray  # (phases, 2, W) of the components
    coefficient: np.ndarray  # (phases, 2, V) of the terms
    scratch: Block  # a frame for each phase, in which a step writes its blend
    impact: np.ndarray
    response_rate: float


@hot
def reacting_step(
    rules: Rules, world: World, frame: int, cursor: Record, action: int
) -> tuple[float, float, bool, bool]:
    phase, x, frames = world.phase[uintp(frame)], cursor.exposure, world.scratch.frames
    _blend(world.weight, uintp(phase), x, frames.weight, uintp(phase))
    _blend(world.coefficient, uintp(phase), x, frames.coefficient, uintp(phase))
    cursor.exposure = _reacted(x, world.impact[uintp(cursor.state), uintp(action)], world.response_rate)
    return take_step(rules, world.scratch, phase, cursor, action)


@kernel
def blended(ends: np.ndarray, phases: np.ndarray, exposures: np.ndarray) -> np.ndarray:
    """A row of weights or coefficients for each phase and exposure."""
    out = np.empty((len(phases), ends.shape[2]))
    for i in range(len(phases)):
        _blend(ends, uintp(phases[i]), exposures[i], out, uintp(i))
    return out


@kernel
def exposures_after(x: float, impacts: np.ndarray, response_rate: float) -> np.ndarray:
    """x, and the exposure after each of some steps from there."""
    path = np.empty(len(impacts) + 1)
    path[0] = x
    for i in range(len(impacts)):
        path[i + 1] = _reacted(path[i], impacts[i], response_rate)
    return path


@hot
def _blend(ends: np.ndarray, phase: uintp, x: float, out: np.ndarray, row: uintp) -> None:
    for j in range(ends.shape[2]):
        out[row, j] = ends[phase, 0, j] + x * (ends[phase, 1, j] - ends[phase, 0, j])


@hot
def _reacted(x: float, impact: float, response_rate: float) -> float:
    x += response_rate * (impact - x)
    return x if x > NEGLIGIBLE else 0.0
