"""One retraining: the occupancy q of an estimated model that maximises r.q - regularisation / 2 * |q|^2.

It is q = max(0, r + P h - h - g) / regularisation, where (h, g) minimises g + regularisation / 2 * |q|^2.
That function is convex and piecewise quadratic, and its gradient is q's breach of the flow equations.
"""

import numpy as np

TOLERANCE = 1e-9
MOST_STEPS = 200


def regularised_occupancy(
    P: np.ndarray, r: np.ndarray, regularisation: float, dual: np.ndarray
) -> np.ndarray:
    """By Newton's method from `dual`, which is (h, g) and is updated. The problem ignores a shift of h."""
    n_states = len(r)
    slopes = np.column_stack([(P - np.eye(n_states)[:, None]).reshape(-1, n_states), -np.ones(r.size)])
    for _ in range(MOST_STEPS):
        surplus = r.ravel() + slopes @ dual
        q = np.maximum(surplus, 0) / regularisation
        gradient = q @ slopes
        gradient[-1] += 1
        if np.abs(gradient).max() <= TOLERANCE:
            break
        used = slopes[surplus > 0]
        direction = -np.linalg.solve(used.T @ used + 1e-11 * np.eye(len(dual)), gradient)
        dual += direction * _best_length(surplus, slopes @ direction, regularisation * direction[-1])
    return q.reshape(r.shape)


def _best_length(surplus: np.ndarray, rate: np.ndarray, slope: float) -> float:
    """The t > 0 that minimises slope * t + |max(0, surplus + rate * t)|^2 / 2."""
    used = surplus > 0
    turns = np.flatnonzero(np.where(used, rate < 0, rate > 0))  # pairs that leave or join on the way
    turns = turns[np.argsort(-surplus[turns] / rate[turns])]
    times, signed = -surplus[turns] / rate[turns], np.abs(rate[turns])
    # Between two turns, the derivative is level + curvature * t.
    level = np.cumsum([slope + surplus[used] @ rate[used], *(signed * surplus[turns])])
    curvature = np.cumsum([rate[used] @ rate[used], *(signed * rate[turns])])
    piece = np.argmax(np.append(level[:-1] + curvature[:-1] * times >= 0, True))
    start = times[piece - 1] if piece else 0.0
    return max(start, -level[piece] / curvature[piece]) if curvature[piece] > 0 else start
