"""A plant's matrices over some steps, with their solution. Steps and oracles both read these."""

from typing import NamedTuple

import numpy as np

from ns_envs.control import riccati


class Matrices(NamedTuple):
    """x' = Ax + Bu + w, at the cost x'Qx + u'Ru. Each is a stack, with a matrix for each frame."""

    A: np.ndarray
    B: np.ndarray
    Q: np.ndarray
    R: np.ndarray


class Block(NamedTuple):
    """Steps in a row that have the same matrices share a frame."""

    frame_of: np.ndarray  # for each step
    A: np.ndarray
    B: np.ndarray
    Q: np.ndarray
    R: np.ndarray
    P: np.ndarray  # x'Px is the optimal cost to go
    K: np.ndarray  # u = -Kx is optimal
    H: np.ndarray  # R + B'PB, which prices a departure from it

    @property
    def size(self) -> int:
        return sum(array.size for array in self)


def solved(frame_of: np.ndarray, matrices: Matrices, times: np.ndarray) -> Block:
    """Solve each frame, or refuse the first of `times` that has no certified optimum."""
    A, B, Q, R = (np.require(stack, np.float64, ["C", "W"]) for stack in matrices)
    count, n, m = B.shape
    P, K, H = np.empty((count, n, n)), np.empty((count, m, n)), np.empty((count, m, m))
    status, frame = riccati.solve(A, B, Q, R, P, K, H)
    if status != riccati.SOLVED:
        t = times[np.argmax(frame_of == frame)]
        raise ValueError(
            f"The plant cannot be stabilised at t={t}: A has a mode that does not die out, and B does not "
            "reach it strongly enough. Keep the actuator away from 0, or make that mode stable."
            if status == riccati.UNSTABLE
            else f"The optimum at t={t} cannot be certified: the Riccati equation is ill-conditioned. "
            "Use units in which the entries of B, Q and R are nearer 1, or a larger R."
        )
    return Block(frame_of, A, B, Q, R, P, K, H)


def changed(rows: np.ndarray) -> np.ndarray:
    """Whether each row differs from the one before. The first does."""
    return np.append(True, (rows[1:] != rows[:-1]).any(axis=1))
