"""SWUCRL2-CW as the paper states it, in plain NumPy: the reference for our optimistic agents."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

Step = tuple[int, int, float, int]  # state, action, reward, next state


class Regions(NamedTuple):
    reward: np.ndarray  # (S, A) the highest plausible
    centre: np.ndarray  # (S, A, S)
    radius: np.ndarray  # (S, A) in L1


def estimates(steps: Sequence[Step], weights: np.ndarray, shape: tuple[int, int]) -> tuple[np.ndarray, ...]:
    """Each pair's count N, mean reward and row of transitions."""
    moves, paid = np.zeros((*shape, shape[0])), np.zeros(shape)
    for weight, (state, action, reward, next_state) in zip(weights, steps, strict=True):
        moves[state, action, next_state] += weight
        paid[state, action] += weight * reward
    N = moves.sum(axis=-1)
    divisor = np.where(N > 0, N, 1)
    return N, paid / divisor, moves / divisor[..., None]


def confidence_radii(N: np.ndarray, horizon: int, delta: float) -> tuple[np.ndarray, np.ndarray]:
    S, A = N.shape
    log_term, N_plus = np.log(S * A * horizon / delta), np.maximum(1, N)
    return 2 * np.sqrt(2 * log_term / N_plus), 2 * np.sqrt(2 * S * log_term / N_plus)


def confidence_regions(
    N: np.ndarray, r_hat: np.ndarray, p_hat: np.ndarray, rad_r: np.ndarray, rad_p: np.ndarray
) -> Regions:
    """An unvisited pair may be anything."""
    return Regions(np.where(N > 0, np.minimum(1, r_hat + rad_r), 1), p_hat, np.where(N > 0, rad_p, 2))


def extended_value_iteration(regions: Regions, accuracy: float) -> tuple[float, np.ndarray]:
    """The optimistic gain and policy, by figure 2 of Jaksch, Ortner and Auer (2010)."""
    u = np.zeros(len(regions.reward))
    for _ in range(3000):
        p, order = regions.centre.copy(), np.argsort(u)
        p[..., order[-1]] = np.minimum(1, p[..., order[-1]] + regions.radius / 2)
        for worst in order[:-1]:
            p[..., worst] = np.maximum(0, p[..., worst] - (p.sum(axis=-1) - 1))
        q = regions.reward + p @ u
        change = q.max(axis=1) - u
        if np.ptp(change) < accuracy:
            break
        u += change / 2  # a whole step never settles on a periodic model
    return change.min(), q.argmax(axis=1)


def literal_sw_ucrl2_cw(
    step: Callable[[int, int], tuple[int, float]],
    state: int,
    shape: tuple[int, int],
    horizon: int,
    *,
    window: int,
    widening: float,
    delta: float,
    radius_factor: float = 1.0,
    plan: Callable[[Regions, float], tuple[float, np.ndarray]] = extended_value_iteration,
) -> list[Step]:
    """Play up to the horizon, and give the steps. `step(s, a)` gives (next state, reward)."""
    history: list[Step] = []
    while len(history) < horizon:
        tau, recent = len(history) + 1, history[-window:]
        N, r_hat, p_hat = estimates(recent, np.ones(len(recent)), shape)
        rad_r, rad_p = (radius_factor * radius for radius in confidence_radii(N, horizon, delta))
        _, policy = plan(confidence_regions(N, r_hat, p_hat, rad_r, rad_p + widening), tau**-0.5)

        played = np.zeros(shape)
        for t in range(tau, horizon + 1):
            action = int(policy[state])
            if t > tau and (t % window == 0 or played[state, action] >= max(1, N[state, action])):
                break
            next_state, reward = step(state, action)
            history.append((state, action, reward, next_state))
            played[state, action] += 1
            state = next_state
    return history
