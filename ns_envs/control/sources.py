"""Where a plant's matrices come from. A user's are read and checked once; the families' are in `plants`."""

import abc
import math
from typing import Any

import numpy as np

from ns_envs import checks
from ns_envs.control.blocks import Matrices, changed
from ns_envs.model import inputs
from ns_envs.model.jumps import entry_gaps, find_jumps
from ns_envs.model.sources import Timeline, steps_per_block, time_blocks

MAX_DIMENSIONS = 200  # of a state or an action
MAX_CALLS = 10**7  # of a user's function
ASYMMETRY = 1e-6  # that a cost may have, as a share of its largest entry: enough for float32


class Source(Timeline, abc.ABC):
    """The matrices as a pure function of time."""

    block_steps = 4096  # so that a block is solved within the processor's cache

    @abc.abstractmethod
    def frames(self, times: np.ndarray) -> tuple[np.ndarray, Matrices]:
        """The frame of each time, and the frames' matrices."""


class Stored(Source):
    """A user's matrices. Each is kept once for each stretch of steps over which it holds still."""

    def __init__(self, given: dict[str, Any], horizon: int) -> None:
        B = _value_at("B", given["B"], 0)
        if B.ndim != 2 or not 1 <= min(B.shape) <= max(B.shape) <= MAX_DIMENSIONS:
            raise ValueError(
                f"B has shape {B.shape}: give a matrix with a row for each entry of the state and a "
                f"column for each entry of the action, at most {MAX_DIMENSIONS} of either."
            )
        n, m = B.shape
        shapes = {"A": (n, n), "B": (n, m), "Q": (n, n), "R": (m, m)}
        if called := [name for name in shapes if callable(given[name])]:
            checks.integer("With a function of t, horizon", horizon, 1, MAX_CALLS)
            n_bytes = 16 * horizon * sum(math.prod(shapes[name]) for name in called)
            checks.fits_in_memory(f"{', '.join(called)} at every step", n_bytes, "Use a shorter horizon.")
        self.block_steps = min(steps_per_block((n + m) ** 2), self.block_steps)
        self.starts, self.stacks = zip(
            *(_read(name, given[name], shape, horizon) for name, shape in shapes.items()), strict=True
        )
        self.horizon = horizon

    def frames(self, times: np.ndarray) -> tuple[np.ndarray, Matrices]:
        places = np.column_stack([starts.searchsorted(times, "right") - 1 for starts in self.starts])
        new = changed(places)
        return np.cumsum(new) - 1, Matrices(*map(np.ndarray.__getitem__, self.stacks, places[new].T))

    def jumps(self) -> np.ndarray:
        def gaps_at(times: np.ndarray) -> np.ndarray:
            frame_of, matrices = self.frames(times)
            return np.stack([entry_gaps(stack[frame_of]) for stack in matrices])

        return find_jumps(gaps_at, min(self.knots()[-1] + 2, self.horizon), self.block_steps)

    def knots(self) -> np.ndarray:
        return np.unique(np.concatenate(self.starts))


def _read(name: str, given: Any, shape: tuple[int, int], horizon: int) -> tuple[np.ndarray, np.ndarray]:
    """The first step of each stretch, and its matrix."""
    if callable(given):
        parts = (
            np.array([_shaped(f"{name}({t})", _value_at(name, given, t), shape) for t in times.tolist()])
            for times in time_blocks(0, horizon, steps_per_block(shape[0] * shape[1]))
        )
        stack = np.concatenate(list(parts))
    else:
        stack = inputs.numbers(name, given)
        if stack.ndim != 3:
            stack = _shaped(name, _value_at(name, given, 0), shape)[None]
        elif stack.shape != (horizon, *shape):
            raise ValueError(f"{name} has shape {stack.shape}: give {shape}, or {(horizon, *shape)}.")
    starts = np.flatnonzero(changed(stack.reshape(len(stack), -1)))
    stack = stack[starts]
    bounded = (np.abs(stack) <= checks.LARGEST).all(axis=(1, 2))
    _refuse_unless(bounded, starts, name, f"has an entry that is not a number within ±{checks.LARGEST:g}.")
    return starts, _checked_costs(name, stack, starts) if name in "QR" else stack


def _value_at(name: str, given: Any, t: int) -> np.ndarray:
    """A copy, since a function may fill one array again and again. A number is a 1 by 1 matrix."""
    value = inputs.numbers(name, given(t) if callable(given) else given)
    if value.ndim == 3 and len(value) and not callable(given):
        value = value[t]
    return value.copy() if value.ndim else value.reshape(1, 1).copy()


def _shaped(name: str, matrix: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    if matrix.shape != shape:
        raise ValueError(f"{name} has shape {matrix.shape}, but the shape of B at t=0 calls for {shape}.")
    return matrix


def _checked_costs(name: str, stack: np.ndarray, starts: np.ndarray) -> np.ndarray:
    turned = stack.transpose(0, 2, 1)
    symmetric = np.abs(stack - turned).max(axis=(1, 2)) <= ASYMMETRY * np.abs(stack).max(axis=(1, 2))
    _refuse_unless(
        symmetric, starts, name, f"is not symmetric. ({name} + {name}.T) / 2 gives the same costs."
    )
    stack = (stack + turned) / 2
    remedy = "Give every direction some cost, for example by adding a small multiple of the identity."
    _refuse_unless(np.linalg.eigvalsh(stack)[:, 0] > 0, starts, name, f"is not positive definite. {remedy}")
    return stack


def _refuse_unless(good: np.ndarray, starts: np.ndarray, name: str, fault: str) -> None:
    if not good.all():
        raise ValueError(f"{name} at t={starts[good.argmin()]} {fault}")
