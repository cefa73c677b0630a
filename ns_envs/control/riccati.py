"""The discrete Riccati equation, by structured doubling:

    H = R + B'PB      K = H^-1 B'PA      P = Q + A'PA - K'HK

From a = A, G = B R^-1 B' and P = Q, a round with M = (I + GP)^-1 makes P += a'PMa, G += aMGa' and a = aMa.
After k rounds P is the cost to go of 2^k steps. No warm start is used, so a model's digits do not depend on
which others are solved with it. Where control is very cheap the rounds lose digits. The error then solves the
same equation, with A - BK, H and the residual in place of A, R and Q, so another pass removes it.

Work arrays have a last axis of lanes, one model in each, so that the processor's vector units do the loops.
"""

import numpy as np

from ns_envs.kernels.jit import kernel

MAX_ROUNDS, MAX_PASSES = 40, 4
SETTLED = 1e-7  # the share by which a round may still move P. The next would move it by the square of that
POLISHED, TOLERANCE = 1e-12, 1e-8  # for the residual: the sum of each |entry (i, j)| / sqrt(P_ii P_jj)
LANES, LANE_CELLS = 128, 2**13
SOLVED, UNSTABLE, INEXACT = 0, 1, 2
NEITHER, FIRST, SECOND = np.arange(3)  # NumPy integers: numba compiles a kernel again for each literal


@kernel
def solve(
    A: np.ndarray, B: np.ndarray, Q: np.ndarray, R: np.ndarray, P: np.ndarray, K: np.ndarray, H: np.ndarray
) -> tuple[int, int]:
    """Fill P, K and H for a stack of models. Gives SOLVED, or else a failure and the first model with one."""
    count, n, m = B.shape
    width = max(1, min(LANES, LANE_CELLS // max(n, m) ** 2))
    for first in range(0, count, width):
        lanes = min(width, count - first)
        a, b = _gather(A, first, lanes), _gather(B, first, lanes)
        q, r = _gather(Q, first, lanes), _gather(R, first, lanes)
        p, closed, residual, h = np.zeros((n, n, lanes)), a, q, r
        stable = np.ones(lanes, np.bool_)
        for _ in range(MAX_PASSES):
            settled = _double(closed, b, residual, h, p)
            k, h, closed, residual = _improve(a, b, q, r, p)
            errors, done = _errors(residual, p), True
            for lane in range(lanes):
                stable[lane] &= settled[lane]
                done &= errors[lane] <= POLISHED or not stable[lane]
            if done:
                break
        for lane in range(lanes):
            if not (stable[lane] and errors[lane] <= TOLERANCE):
                return INEXACT if stable[lane] else UNSTABLE, first + lane
        _scatter(p, first, P)
        _scatter(k, first, K)
        _scatter(h, first, H)
    return SOLVED, 0


@kernel
def _improve(A: np.ndarray, B: np.ndarray, Q: np.ndarray, R: np.ndarray, P: np.ndarray) -> tuple:
    """K, H, A - BK, and the residual of the equation at P."""
    n, m, lanes = B.shape
    PA, PB, K, H = np.zeros((n, n, lanes)), np.zeros((n, m, lanes)), np.zeros((1, m, n, lanes)), R.copy()
    _add_product(P, A, PA, 1.0, NEITHER)
    _add_product(P, B, PB, 1.0, NEITHER)
    _add_product(B, PB, H, 1.0, FIRST)
    _add_product(B, PA, K[0], 1.0, FIRST)
    HK, closed, residual = K[0].copy(), A.copy(), Q.copy()
    divide(H.copy(), K)
    _add_product(B, K[0], closed, -1.0, NEITHER)
    _add_product(A, PA, residual, 1.0, FIRST)
    _add_product(K[0], HK, residual, -1.0, FIRST)
    for i in range(n):
        for j in range(n):
            for lane in range(lanes):
                residual[i, j, lane] -= P[i, j, lane]
    return K[0], H, closed, residual


@kernel
def _errors(residual: np.ndarray, P: np.ndarray) -> np.ndarray:
    """The size of each lane's residual. One that needs no polishing is set to 0, so its P stays as it is."""
    n, _, lanes = P.shape
    errors, scale = np.zeros(lanes), np.empty((n, lanes))
    for i in range(n):
        for lane in range(lanes):
            scale[i, lane] = 1 / np.sqrt(P[i, i, lane])
    for i, j in np.ndindex(n, n):
        for lane in range(lanes):
            errors[lane] += abs(residual[i, j, lane]) * scale[i, lane] * scale[j, lane]
    for i, j in np.ndindex(n, n):
        for lane in range(lanes):
            residual[i, j, lane] *= errors[lane] > POLISHED
    return errors


@kernel
def _double(A: np.ndarray, B: np.ndarray, Q: np.ndarray, R: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Add the solution to `total`, and say in which lanes it settled."""
    n, m, lanes = B.shape
    P, settled = Q.copy(), np.zeros(lanes, np.bool_)
    pushes = np.zeros((1, m, n, lanes))
    _add_product(B, _identity(n, lanes), pushes[0], 1.0, FIRST)
    divide(R.copy(), pushes)
    pair = np.zeros((2, n, n, lanes))
    a, G = pair[0], pair[1]
    _add_product(A, _identity(n, lanes), a, 1.0, NEITHER)
    _add_product(B, pushes[0], G, 1.0, NEITHER)
    for _ in range(MAX_ROUNDS):
        divisor, divided, work = _identity(n, lanes), pair.copy(), np.zeros((4, n, n, lanes))
        PMa, aMG, aMa, step = work[0], work[1], work[2], work[3]
        _add_product(G, P, divisor, 1.0, NEITHER)
        divide(divisor, divided)
        _add_product(P, divided[0], PMa, 1.0, NEITHER)
        _add_product(a, PMa, step, 1.0, FIRST)
        for lane in range(lanes):
            settled[lane] = True
        for i in range(n):
            for j in range(n):
                for lane in range(lanes):
                    P[i, j, lane] += step[i, j, lane]
            for lane in range(lanes):  # each coordinate apart, or a cheap unstable one would go unseen
                size = total[i, i, lane] + P[i, i, lane]
                settled[lane] &= abs(step[i, i, lane]) <= SETTLED * size < np.inf
        if settled.all():
            break
        _add_product(a, divided[1], aMG, 1.0, NEITHER)
        _add_product(aMG, a, G, 1.0, SECOND)
        _add_product(a, divided[0], aMa, 1.0, NEITHER)
        for i in range(n):
            for j in range(n):
                for lane in range(lanes):  # with a = 0 a lane stands still
                    a[i, j, lane] = 0.0 if settled[lane] else aMa[i, j, lane]
    for i, j in np.ndindex(n, n):
        for lane in range(lanes):
            total[i, j, lane] += (P[i, j, lane] + P[j, i, lane]) / 2
    return settled


@kernel
def _add_product(x: np.ndarray, y: np.ndarray, out: np.ndarray, sign: float, turned: int) -> None:
    """out += sign x y. `turned` says which of them is transposed."""
    turn_x, turn_y = turned == FIRST, turned == SECOND
    terms = x.shape[0] if turn_x else x.shape[1]
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            for k in range(0, terms, 2):  # two terms at a time halve the traffic to `out`
                k1, weight = min(k + 1, terms - 1), sign * (k + 1 < terms)
                x0, x1 = (x[k, i], x[k1, i]) if turn_x else (x[i, k], x[i, k1])
                y0, y1 = (y[j, k], y[j, k1]) if turn_y else (y[k, j], y[k1, j])
                for lane in range(out.shape[2]):
                    out[i, j, lane] += sign * x0[lane] * y0[lane] + weight * x1[lane] * y1[lane]


@kernel
def divide(M: np.ndarray, sides: np.ndarray) -> None:
    """Replace each of `sides` by M^-1 times it, by Gauss-Jordan elimination with pivoting. M is used up."""
    n, _, lanes = M.shape
    count, _, columns, _ = sides.shape
    factor, swap = np.empty(lanes), np.empty(lanes, np.bool_)
    for c in range(n):
        for r in range(c + 1, n):
            for lane in range(lanes):
                swap[lane] = abs(M[r, c, lane]) > abs(M[c, c, lane])
            if swap.any():
                _swap_rows(M, r, c, swap)
                for side in range(count):
                    _swap_rows(sides[side], r, c, swap)
        for lane in range(lanes):
            M[c, c, lane] = 1 / M[c, c, lane]
        for r in range(n):
            if r != c:
                for lane in range(lanes):
                    factor[lane] = M[r, c, lane] * M[c, c, lane]
                for j in range(c + 1, n):
                    for lane in range(lanes):
                        M[r, j, lane] -= factor[lane] * M[c, j, lane]
                for side in range(count):
                    for j in range(columns):
                        for lane in range(lanes):
                            sides[side, r, j, lane] -= factor[lane] * sides[side, c, j, lane]
    for side in range(count):
        for r in range(n):
            for j in range(columns):
                for lane in range(lanes):
                    sides[side, r, j, lane] *= M[r, r, lane]


@kernel
def _swap_rows(x: np.ndarray, r: int, c: int, swap: np.ndarray) -> None:
    for j in range(x.shape[1]):
        for lane in range(len(swap)):
            one, other = x[r, j, lane], x[c, j, lane]
            x[r, j, lane], x[c, j, lane] = (other, one) if swap[lane] else (one, other)


@kernel
def _identity(n: int, lanes: int) -> np.ndarray:
    out = np.zeros((n, n, lanes))
    for i in range(n):
        for lane in range(lanes):
            out[i, i, lane] = 1.0
    return out


@kernel
def _gather(stack: np.ndarray, first: int, lanes: int) -> np.ndarray:
    out = np.empty((stack.shape[1], stack.shape[2], lanes))
    for i, j in np.ndindex(stack.shape[1:]):
        for lane in range(lanes):
            out[i, j, lane] = stack[first + lane, i, j]
    return out


@kernel
def _scatter(values: np.ndarray, first: int, stack: np.ndarray) -> None:
    for i, j in np.ndindex(stack.shape[1:]):
        for lane in range(values.shape[2]):
            stack[first + lane, i, j] = values[i, j, lane]
