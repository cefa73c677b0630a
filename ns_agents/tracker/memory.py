"""What the tracker remembers.

Time is measured by `age`, which grows by about 1 while the world becomes unrelated to what it was.
An outcome is a (state, action, next state) that has been seen; next state S stands for termination.
"""

from typing import NamedTuple

import numpy as np

from ns_envs import checks
from ns_envs.kernels.jit import record, scalars

OUTCOME_CELLS = 2**20  # past this many, a pair's rarest outcome gives way to a new one
FEWEST_SLOTS = 32
N_TRENDS = 4  # shared features beside one for each action: constant, state, action and move
N_TRUSTS = 5
MOST_CHANGES = 10_000  # the latest are listed


def _record(floats: str, integers: str = "") -> np.dtype:
    return record(**dict.fromkeys(floats.split(), np.float64), **dict.fromkeys(integers.split(), np.int64))


# `age` is that of the last visit, and `recent` is the count of visits, discounted up to then.
PAIR = _record("age visits recent last_reward level variance usual looks spread hope", "n_outcomes")
OUTCOME = _record("age visits recent exposure base last_reward offset noise_sum noise_weight")
MOVE = _record("seen expected tilt")


class TrackerSettings(NamedTuple):
    level_optimism: float
    shared_optimism: float
    transition_optimism: float
    novelty: float
    slowest_pace: float
    pace_step: float
    jump: float
    frontier: float
    level_prior: float
    shared_prior: float
    transition_forgetting: float
    move_forgetting: float
    move_prior: float
    trust: float
    surprise_limit: float
    shift_limit: float
    uses_offsets: bool
    learns_volatility: bool
    learns_trust: bool
    ended_reward: float


class Shared(NamedTuple):
    """A Kalman filter on the weights of the features that all outcomes share."""

    weights: np.ndarray
    covariance: np.ndarray
    usual: np.ndarray  # the weights' mean over the ages
    pull: np.ndarray  # covariance @ features, for the outcome last predicted


class TrackerMemory(NamedTuple):
    settings: TrackerSettings
    now: np.ndarray
    pairs: np.ndarray  # (S, A)
    outcomes: np.ndarray  # (S, A, slots), as are the next two
    successor: np.ndarray
    probability: np.ndarray
    moves: np.ndarray  # (2 S + 1,), by S + next state - state
    shared: Shared
    trust_belief: np.ndarray
    values: np.ndarray  # (S + 1,), relative to the best state visited
    backed_up: np.ndarray
    visited: np.ndarray
    changes: np.ndarray


def new_memory(settings: TrackerSettings, n_states: int, n_actions: int, discount: float) -> TrackerMemory:
    slots = min(n_states + 1, max(OUTCOME_CELLS // (n_states * n_actions), FEWEST_SLOTS))
    shape, n_features = (n_states, n_actions, slots), n_actions + N_TRENDS
    n_bytes = n_states * n_actions * slots * (OUTCOME.itemsize + 12) + 8 * n_features**2
    checks.fits_in_memory("The tracker's model", n_bytes, "Use fewer states or actions.")
    now = scalars(
        **dict.fromkeys(
            ["steps", "n_visited", "n_outcomes", "next_pair", "work", "n_changes", "alarm_step"], np.int64
        ),
        **dict.fromkeys(
            ["age", "pace", "alarm_age", "shared_age", "shared_looks", "trust", "discount"], float
        ),
        **dict.fromkeys(["surprise", "rise", "fall"], float),
        **dict.fromkeys(["reward_mean", "reward_variance", "reward_weight"], float),
        **dict.fromkeys(["noise_sum", "noise_weight", "offset_sum", "offset_weight"], float),
        **dict.fromkeys(["spread_sum", "spread_weight"], float),
    )
    now["pace"], now["trust"], now["discount"] = settings.slowest_pace, settings.trust, discount
    now["shared_looks"], now["reward_variance"] = 1, 0.05
    for pooled in ("noise", "offset"):  # one imagined sample with a deviation of 0.1
        now[f"{pooled}_sum"], now[f"{pooled}_weight"] = 0.01, 1
    moves = np.zeros(2 * n_states + 1, MOVE)
    moves["tilt"] = 1
    vector, matrix = (n_features,), (n_features, n_features)
    return TrackerMemory(
        settings,
        now,
        np.zeros(shape[:2], PAIR),
        np.zeros(shape, OUTCOME),
        np.zeros(shape, np.uint32),
        np.zeros(shape),
        moves,
        Shared(*map(np.zeros, (vector, matrix, vector, vector))),
        np.full(N_TRUSTS, 1 / N_TRUSTS),
        np.zeros(n_states + 1),
        np.zeros(n_states + 1),
        np.zeros(n_states + 1, np.bool_),
        np.zeros(MOST_CHANGES, np.int64),
    )
