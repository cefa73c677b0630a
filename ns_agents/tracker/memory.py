"""What the tracker remembers.

An outcome is a (state, action, next state) that has been seen; next state S stands for termination.
It has a slot: an index into the arrays of outcomes, where each pair owns a block of consecutive slots.
An axis of length K has an entry for each time scale, and one of length M for each regime. A time scale
has its own clock, `age`, which grows by about 1 while the world becomes unrelated to what it was.
"""

import math
from typing import NamedTuple

import numpy as np

from ns_envs import checks
from ns_envs.kernels.jit import Record, hot, record, scalars

OUTCOME_CELLS = 2**20  # past this many, a pair's rarest outcome gives way to a new one
FEWEST_SLOTS = 32
SMALL_BLOCK = 16  # most pairs never outgrow one, so the memory of their full blocks is never touched
PACE_RATIO = 4  # between neighbouring time scales
N_TRENDS = 4  # shared features beside one for each action: constant, state, action and move
N_TRUSTS, N_CAPS = 5, 7  # candidates 1, 4, 16, ... for the visits that old counts are worth
DELAY = 8  # steps before one is credited to a regime, so that a switch can be noticed first
MOST_CHANGES = 10_000  # the latest are listed


def _record(floats: str, integers: str = "") -> np.dtype:
    return record(**dict.fromkeys(floats.split(), np.float64), **dict.fromkeys(integers.split(), np.int64))


# `step` is that of the last visit. A pair's block has `room` slots from `first`.
PAIR = _record("visits last_reward hope", "step n_outcomes first room")
OUTCOME = _record("visits last_reward mean_reward noise_sum noise_weight", "step")
FILTER = _record(
    "pace age loss surprise spread_sum spread_weight miss_sum miss_weight shared_age shared_looks",
    "alarm_step",
)
LEVEL = _record("age mean variance usual looks spread")
RATE = _record("base exposure")
MOVE = _record("seen expected")
SLOPE = _record("value evidence information")
TALLY = record(count=np.float64, mean=np.float32, variance=np.float32)
WAITING = _record("reward miss weight", "state action place")  # the place in its block, which may move


class TrackerSettings(NamedTuple):
    level_optimism: float
    shared_optimism: float
    transition_optimism: float
    novelty: float
    frontier: float
    curiosity: float
    slowest_pace: float
    fastest_pace: float
    jump: float
    surprise_limit: float
    level_prior: float
    shared_prior: float
    pooled_looks: float
    long_absence: float  # steps; under smooth drift, only such absences show how large a change can be
    transition_forgetting: float
    move_forgetting: float
    move_prior: float
    lean_prior: float
    uses_offsets: bool
    calibrates: bool
    learns_trust: bool
    remembers: bool
    ended_reward: float


class Rewards(NamedTuple):
    """A Kalman filter for each time scale."""

    filters: np.ndarray  # (K,)
    levels: np.ndarray  # (S, A, K)
    offsets: np.ndarray  # (K, slots)
    weights: np.ndarray  # (K, features), as are their mean and spread over the ages
    usual: np.ndarray
    spread: np.ndarray
    covariance: np.ndarray  # (K, features, features)
    pull: np.ndarray  # covariance @ features, for the outcome last predicted


class Transitions(NamedTuple):
    rates: np.ndarray  # (slots,)
    recent: np.ndarray  # (K, slots); times `unit`, they are the discounted counts
    unit: np.ndarray  # (S, A, K), as are the counts' sums
    recent_total: np.ndarray
    moves: np.ndarray  # (K, 2 S + 1), by S + next state - state, as are the next two
    leans: np.ndarray
    tilts: np.ndarray
    new_moves: np.ndarray  # (2 S + 1,), since the tilts were last set
    slopes: np.ndarray  # (K + 1,); the last holds what is new
    tilt_belief: np.ndarray  # (K,)
    belief: np.ndarray  # (N_TRUSTS, K)


class Regimes(NamedTuple):
    tallies: np.ndarray  # (M, slots): each outcome's count, its mean reward and that mean's variance
    totals: np.ndarray  # (S, A, M)
    steps: np.ndarray  # (M,)
    belief: np.ndarray  # (M,)
    cap_belief: np.ndarray
    waiting: np.ndarray  # a ring of the last DELAY steps
    now: np.ndarray


class TrackerMemory(NamedTuple):
    settings: TrackerSettings
    now: np.ndarray
    pairs: np.ndarray  # (S, A)
    outcomes: np.ndarray  # (slots,), as are the next three
    successor: np.ndarray
    probability: np.ndarray
    payoff: np.ndarray  # each outcome's reward, when its pair was last estimated
    rewards: Rewards
    transitions: Transitions
    regimes: Regimes
    values: np.ndarray  # (S + 1,), relative to the best state visited
    backed_up: np.ndarray
    visited: np.ndarray
    changes: np.ndarray


@hot
def slots_of(pair: Record) -> range:
    return range(np.uintp(pair.first), np.uintp(pair.first + pair.n_outcomes))


def new_memory(settings: TrackerSettings, n_states: int, n_actions: int, discount: float) -> TrackerMemory:
    n_pairs = n_states * n_actions
    full_block = min(n_states + 1, max(OUTCOME_CELLS // n_pairs, FEWEST_SLOTS))
    first_block = SMALL_BLOCK if full_block > FEWEST_SLOTS else full_block
    slots = n_pairs * (first_block + full_block * (first_block < full_block))
    shape, n_regimes = (n_states, n_actions, slots), 16 if settings.remembers else 1
    n_scales = 1 + int(math.log(max(settings.fastest_pace / settings.slowest_pace, 1), PACE_RATIO))
    cell_bytes = OUTCOME.itemsize + RATE.itemsize + 20 + 16 * n_scales + TALLY.itemsize * n_regimes
    n_bytes = slots * cell_bytes + 8 * n_scales * (n_actions + N_TRENDS) ** 2
    checks.fits_in_memory("The tracker's model", n_bytes, "Use fewer states or actions.")

    counts = (
        "steps n_visited n_tried n_outcomes n_changes switch_step alarm_step tilt_step free_slot full_block"
    )
    planning = "next_pair refresh_work sweep_work"
    now = scalars(
        **dict.fromkeys(f"{counts} {planning} reward_scale row_scale tilt_scale".split(), np.int64),
        **dict.fromkeys(["trust", "discount", "repeats"], float),
        **dict.fromkeys(["reward_mean", "reward_variance", "reward_weight", "signal"], float),
        **dict.fromkeys(["noise_sum", "noise_weight", "offset_sum", "offset_weight"], float),
    )
    now["trust"], now["discount"], now["reward_variance"] = 30, discount, 0.05
    now["reward_scale"] = now["row_scale"] = now["tilt_scale"] = min(1, n_scales - 1)
    for pooled in ("noise", "offset"):  # one imagined sample with a deviation of 0.1
        now[f"{pooled}_sum"], now[f"{pooled}_weight"] = 0.01, 1
    now["free_slot"], now["full_block"] = n_pairs * first_block, full_block
    pairs = np.zeros(shape[:2], PAIR)
    pairs["first"], pairs["room"] = first_block * np.arange(n_pairs).reshape(pairs.shape), first_block
    return TrackerMemory(
        settings,
        now,
        pairs,
        np.zeros(slots, OUTCOME),
        np.zeros(slots, np.uint32),
        np.zeros(slots),
        np.zeros(slots),
        _new_rewards(*shape, settings.slowest_pace * PACE_RATIO ** np.arange(n_scales)),
        _new_transitions(*shape, n_scales),
        _new_regimes(*shape, n_regimes),
        np.zeros(n_states + 1),
        np.zeros(n_states + 1),
        np.zeros(n_states + 1, np.bool_),
        np.zeros(MOST_CHANGES, np.int64),
    )


def _new_rewards(S: int, A: int, slots: int, paces: np.ndarray) -> Rewards:
    K, n_features = len(paces), A + N_TRENDS
    filters = np.zeros(K, FILTER)
    filters["pace"], filters["shared_looks"] = paces, 1
    levels, offsets = np.zeros((S, A, K), LEVEL), np.zeros((K, slots))
    weights, usual, spread = np.zeros((3, K, n_features))
    covariance = np.zeros((K, n_features, n_features))
    return Rewards(filters, levels, offsets, weights, usual, spread, covariance, np.zeros(n_features))


def _new_transitions(S: int, A: int, slots: int, K: int) -> Transitions:
    return Transitions(
        rates=np.zeros(slots, RATE),
        recent=np.zeros((K, slots)),
        unit=np.ones((S, A, K)),
        recent_total=np.zeros((S, A, K)),
        moves=np.zeros((K, 2 * S + 1), MOVE),
        leans=np.ones((K, 2 * S + 1)),
        tilts=np.ones((K, 2 * S + 1)),
        new_moves=np.zeros(2 * S + 1, MOVE),
        slopes=np.zeros(K + 1, SLOPE),
        tilt_belief=np.ones(K),
        belief=np.ones((N_TRUSTS, K)),
    )


def _new_regimes(S: int, A: int, slots: int, M: int) -> Regimes:
    now = scalars(
        **dict.fromkeys(["current", "n_regimes", "n_switches", "n_waiting"], np.int64),
        **dict.fromkeys(["strangeness", "resolution", "cap"], float),
        **dict.fromkeys(["between_sum", "between_weight", "misfit_sum", "misfit_weight"], float),
    )
    now["n_regimes"], now["resolution"] = 1, 0.02
    return Regimes(
        tallies=np.zeros((M, slots), TALLY),
        totals=np.zeros((S, A, M)),
        steps=np.zeros(M),
        belief=1.0 * (np.arange(M) == 0),
        cap_belief=np.ones(N_CAPS),
        waiting=np.zeros(DELAY, WAITING),
        now=now,
    )
