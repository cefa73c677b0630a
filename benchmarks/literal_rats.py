"""RATS as the paper's recursion over a whole tree, in plain NumPy: the reference for our planners.

With `lipschitz_p` and `lipschitz_r` of 0 it is DP-snapshot, and DP-NSMDP if the model also varies with depth.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import linprog

Adversary = Callable[[np.ndarray, np.ndarray, np.ndarray, float, np.ndarray], float]


def lowest_by_linear_program(
    mass: np.ndarray, value: np.ndarray, distance: np.ndarray, radius: float, allowed: np.ndarray
) -> float:
    """The least mean of `value` when `mass` moves to `allowed` states, at a cost of at most `radius`."""
    n = len(mass)
    bounds = [(0, None if allowed[k] or i == k else 0) for i in range(n) for k in range(n)]
    leaving = np.kron(np.eye(n), np.ones(n))
    return linprog(np.tile(value, n), [distance.ravel()], [radius], leaving, mass, bounds).fun


def lowest_by_closed_form(
    mass: np.ndarray, value: np.ndarray, distance: np.ndarray, radius: float, allowed: np.ndarray
) -> float:
    """The paper's Property 3."""
    worst = np.argmin(np.where(allowed, value, np.inf))
    share = min(1, radius / max(mass @ distance[worst], 1e-300))
    return min(mass @ value, (1 - share) * mass @ value + share * value[worst])


def literal_rats(
    root: int,
    model: Callable[[int], tuple[np.ndarray, np.ndarray]],
    heuristic: np.ndarray,
    *,
    terminal: np.ndarray,
    metric: np.ndarray,
    successors: np.ndarray,
    discount: float,
    depth: int,
    lipschitz_p: float,
    lipschitz_r: float,
    lowest: Adversary = lowest_by_linear_program,
    published_backup: bool = False,
    steps_left: float = np.inf,
) -> np.ndarray:
    """The root's action values. `model(j)` gives P and r at depth j, each of shape (S, A, S)."""
    n_states, n_actions, _ = model(0)[0].shape

    def decision_node(state: int, j: int) -> float:
        if terminal[state] or j == steps_left:
            return 0.0
        if j == depth:
            return heuristic[state]
        return max(chance_node(state, action, j) for action in range(n_actions))

    def chance_node(state: int, action: int, j: int) -> float:
        p, r = (table[state, action] for table in model(j))
        future = discount * np.array([decision_node(child, j + 1) for child in range(n_states)])
        if published_backup:
            certain, worth = p @ r, future + discount * r * terminal * (j + 1 < depth)
        else:
            certain, worth = 0.0, r + future
        return certain + lowest(p, worth, metric, lipschitz_p * j, successors[state]) - lipschitz_r * j

    return np.array([chance_node(root, action, 0) for action in range(n_actions)])
