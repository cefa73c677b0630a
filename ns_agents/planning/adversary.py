"""How far an adversary can lower a mean by moving mass within a Wasserstein (W1) ball."""

from typing import Any, NamedTuple

import numpy as np
from numpy import uintp

from ns_envs.kernels.jit import hot

ROUNDING = 1e-12  # values within this share of each other are equal


class Ball(NamedTuple):
    """The distributions on n points within `radius` of `mass`."""

    mass: np.ndarray  # (n,)
    allowed: np.ndarray  # whether mass may be moved to each point
    distance: np.ndarray  # starts with the flat (n, n) metric, or is empty for the 0/1 metric
    radius: float


@hot
def closed_form_loss(ball: Ball, value: np.ndarray) -> float:
    """Property 3 of the RATS paper: blend toward the worst point. Feasible, but not always the optimum."""
    n, worst = uintp(len(ball.mass)), _worst_point(ball, value)
    if worst == n:
        return 0.0
    cost = loss = 0.0
    for i in range(n):
        cost += ball.mass[i] * _between(ball, i, worst)
        loss += ball.mass[i] * (value[i] - value[worst])
    return max(loss, 0.0) * (1.0 if cost <= ball.radius else ball.radius / cost)


@hot
def exact_loss(ball: Ball, value: np.ndarray, slope: np.ndarray, place: np.ndarray) -> float:
    """The optimum of the transport linear program, which is a fractional multiple-choice knapsack.

    Each point's mass climbs the concave hull of its (distance, loss) options, and the radius is spent on
    the steepest edge on offer. Scratch: mass i lies at `place[0, i]`, and its next edge, of `slope[i]`,
    leads to `place[1, i]`.
    """
    n, worst = uintp(len(ball.mass)), _worst_point(ball, value)
    if worst == n:
        return 0.0
    for k in range(n):
        place[0, k], slope[k] = k, 0.0
        if ball.mass[k] > 0:
            slope[k], place[1, k] = _steepest_edge(ball, value, worst, k, k)
    loss, left = 0.0, ball.radius
    while True:
        i, steepest = n, 0.0
        for k in range(n):
            if slope[k] > steepest:
                i, steepest = uintp(k), slope[k]
        if i == n:
            return loss
        here, there = place[0, i], place[1, i]
        cost = ball.mass[i] * (_between(ball, i, there) - _between(ball, i, here))
        if cost >= left:
            return loss + steepest * left
        loss += steepest * cost
        left -= cost
        place[0, i] = there
        slope[i], place[1, i] = _steepest_edge(ball, value, worst, i, there)


@hot
def _steepest_edge(ball: Ball, value: np.ndarray, worst: Any, origin: Any, here: Any) -> tuple[float, Any]:
    """The most loss for each unit of further distance from `origin`, and the point that gives it."""
    if len(ball.distance) == 0:  # all points are equally far, so only the worst is worth going to
        return value[here] - value[worst], worst
    n = uintp(len(ball.mass))
    best_loss, best_cost, best, row = 0.0, 1.0, here, origin * n
    for k in range(n):
        loss, cost = value[here] - value[k], ball.distance[row + k] - ball.distance[row + here]
        if loss * best_cost > best_loss * cost and cost > 0 and ball.allowed[k]:
            best_loss, best_cost, best = loss, cost, k
    return best_loss / best_cost, best


@hot
def _worst_point(ball: Ball, value: np.ndarray) -> Any:
    """The first allowed point of lowest value; n if none is allowed."""
    worst, lowest = uintp(len(ball.mass)), np.inf
    for k in range(uintp(len(ball.mass))):
        if value[k] + ROUNDING * abs(value[k]) < lowest and ball.allowed[k]:
            worst, lowest = uintp(k), value[k]
    return worst


@hot
def _between(ball: Ball, i: Any, k: Any) -> float:
    return ball.distance[i * uintp(len(ball.mass)) + k] if len(ball.distance) else 1.0 * (i != k)
