"""Tracking rewards with a Kalman filter for each time scale. The one with the least squared error leads.

    reward(s, a, s') = shared weights . features(s, a, s') + level(s, a) + offset(s, a, s') + noise

The weights and the levels wander, and return to their usual values; the offsets nearly stand still. The
three are filtered as if independent. The features are the action's indicator, a constant, and the
numbers s, a and s' - s, so one pair's news of a price reaches every pair that pays that price.
"""

import math

import numpy as np

from ns_agents.tracker.memory import TrackerMemory, slots_of
from ns_agents.tracker.noise import age_since, learn_noise, learn_signal, noise_of, offset_prior
from ns_envs.kernels.jit import Record, hot

LEAST_OFFSET_VARIANCE = 2e-4  # of the reward variance
OFFSET_WANDER = 0.01  # of the offsets' prior variance, in one age
SURPRISE_CAP, SURPRISE_ALLOWANCE = 20.0, 3.0  # in squared standard deviations
MISS_CAP, MISS_PRIOR = 16.0, 10.0
LEADERS_EDGE = 0.002  # of its loss
WANDER_STEPS = 16


@hot
def learn_reward(memory: TrackerMemory, s: int, a: int, slot: int, reward: float) -> tuple[float, bool]:
    """Filter one reward at each time scale. Give the leader's error, and whether it raised an alarm."""
    now, pair, outcome = memory.now[0], memory.pairs[s, a], memory.outcomes[slot]
    learn_signal(now, pair, reward)
    noise, prior = noise_of(now, outcome), offset_prior(now)
    # The floor: without noise, an offset would keep the other parts' errors of its first visit for good.
    settled = LEAST_OFFSET_VARIANCE * now.reward_variance + 1 / (1 / prior + outcome.visits / noise)
    lag, forgotten = now.steps - pair.step, 2 / (now.steps + 2)
    weight, absence = (lag + 100) / (lag + 1100), lag / (lag + memory.settings.long_absence)
    leader = best = np.uintp(now.reward_scale)
    leaders_error, least_loss = 0.0, math.inf
    for k in range(np.uintp(len(memory.rewards.filters))):
        scale = memory.rewards.filters[k]
        scale.age += scale.pace
        offset_variance = settled + OFFSET_WANDER * prior * min(age_since(now, scale, outcome.step), 1.0)
        offset_variance *= memory.settings.uses_offsets
        error, surprise, level_gain = kalman_step(memory, k, s, a, slot, reward, offset_variance, noise)
        if outcome.visits > 0:
            scale.loss += weight * error**2 - forgotten * scale.loss
            telling = absence * level_gain * (pair.step > scale.alarm_step)
            scale.miss_sum += telling * min(surprise, MISS_CAP) - forgotten * scale.miss_sum
            scale.miss_weight += telling - forgotten * scale.miss_weight
            _watch(memory, scale, surprise)
        if now.steps % WANDER_STEPS == 0 or scale.alarm_step == now.steps:
            _let_shared_wander(memory, k)
        loss = scale.loss
        if k == leader:
            leaders_error, loss = error, (1 - LEADERS_EDGE) * loss
        if loss < least_loss:
            least_loss, best = loss, np.uintp(k)
    # A faster filter must not take over, and absorb a switch, while the leader is about to raise the alarm.
    if now.steps > 5 * memory.pairs.size and memory.rewards.filters[leader].surprise < SURPRISE_ALLOWANCE:
        now.reward_scale = best
    if pair.visits > 0:
        learn_noise(memory, pair, outcome, reward)
    return leaders_error, memory.rewards.filters[leader].alarm_step == now.steps


@hot
def kalman_step(
    memory: TrackerMemory,
    k: int,
    s: int,
    a: int,
    slot: int,
    reward: float,
    offset_variance: float,
    noise: float,
) -> tuple[float, float, float]:
    """Update filter k. Give its error, that error's square over its variance, and the level's gain."""
    rewards = memory.rewards
    scale, level = rewards.filters[k], rewards.levels[s, a, k]
    shared, shared_variance = _shared_now(memory, k, s, a, memory.successor[slot] - 1.0 * s)
    if memory.pairs[s, a].visits == 0:
        level.mean = level.usual = reward - shared
        level.variance, level.looks, level.age = noise + shared_variance, 1.0, scale.age
        return 0.0, 0.0, 1.0

    mean, level_variance = level_now(memory, scale, level)
    error = reward - shared - mean - rewards.offsets[k, slot]
    precision = 1 / (shared_variance + level_variance + offset_variance + noise)
    level_gain = level_variance * precision
    rewards.offsets[k, slot] += error * offset_variance * precision
    level.mean, level.variance = mean + level_gain * error, level_variance * (1 - level_gain)
    weights, covariance, pull = rewards.weights[k], rewards.covariance[k], rewards.pull
    for i in range(np.uintp(len(pull))):
        gain = pull[i] * precision
        weights[i] += gain * error
        for j in range(np.uintp(len(pull))):
            covariance[i, j] -= gain * pull[j]
    _learn_volatility(scale, level)
    level.age = scale.age
    return error, error**2 * precision, level_gain


@hot
def estimate_payoffs(memory: TrackerMemory, s: int, a: int) -> tuple[float, float]:
    """Fill `payoff` from the leader. Give the variances of the pair's level and of the shared part."""
    k, rewards = np.uintp(memory.now[0].reward_scale), memory.rewards
    scale, successor, offsets = rewards.filters[k], memory.successor, rewards.offsets[k]
    place = 0.0
    for slot in slots_of(memory.pairs[s, a]):
        place += memory.probability[slot] * successor[slot]
    shared, shared_variance = _shared_now(memory, k, s, a, place - s)
    level, level_variance = level_now(memory, scale, rewards.levels[s, a, k])
    per_move = 2 * rewards.weights[k, -1] / len(memory.pairs)
    for slot in slots_of(memory.pairs[s, a]):
        memory.payoff[slot] = shared + level + offsets[slot] + per_move * (successor[slot] - place)
    if memory.settings.calibrates:
        level_variance *= (scale.miss_sum + MISS_PRIOR) / (scale.miss_weight + MISS_PRIOR)
    return level_variance, shared_variance


@hot
def level_now(memory: TrackerMemory, scale: Record, level: Record) -> tuple[float, float]:
    """A pair's level and its variance. The variance never stops growing, so no pair is given up for good."""
    settings, elapsed = memory.settings, scale.age - level.age
    pooled = (scale.spread_sum + settings.level_prior * memory.now[0].signal) / (scale.spread_weight + 1)
    volatility = (level.spread + settings.pooled_looks * pooled) / (level.looks - 1 + settings.pooled_looks)
    mean = level.usual + (level.mean - level.usual) / (1 + elapsed**2)
    return mean, level.variance + 2 * volatility * elapsed


@hot
def _shared_now(memory: TrackerMemory, k: int, s: int, a: int, move: float) -> tuple[float, float]:
    """The shared part of a reward and its variance. Leaves covariance @ features in `pull`."""
    weights, covariance, pull = memory.rewards.weights[k], memory.rewards.covariance[k], memory.rewards.pull
    n_states, n = memory.pairs.shape
    place, effort, move = 2 * s / n_states - 1, 4 * a / n, 2 * move / n_states
    one, by_place, by_effort, by_move = np.uintp(n), np.uintp(n + 1), np.uintp(n + 2), np.uintp(n + 3)
    for i in range(np.uintp(len(pull))):
        trends = place * covariance[by_place, i] + effort * covariance[by_effort, i]
        pull[i] = covariance[a, i] + covariance[one, i] + trends + move * covariance[by_move, i]
    mean = weights[a] + weights[one] + place * weights[by_place] + effort * weights[by_effort]
    variance = pull[a] + pull[one] + place * pull[by_place] + effort * pull[by_effort]
    return mean + move * weights[by_move], max(variance + move * pull[by_move], 0.0)


@hot
def _watch(memory: TrackerMemory, scale: Record, surprise: float) -> None:
    """Page's CUSUM on the size of errors. An alarm erases nothing: everything known just becomes old."""
    scale.surprise = max(0.0, scale.surprise + min(surprise, SURPRISE_CAP) - SURPRISE_ALLOWANCE)
    if scale.surprise > memory.settings.surprise_limit:
        scale.age += memory.settings.jump
        scale.surprise, scale.alarm_step = 0.0, memory.now[0].steps


@hot
def _let_shared_wander(memory: TrackerMemory, k: int) -> None:
    """Age filter k's weights, each by its own spread over the ages."""
    rewards, scale = memory.rewards, memory.rewards.filters[k]
    weights, usual, spread = rewards.weights[k], rewards.usual[k], rewards.spread[k]
    elapsed, scale.shared_age = scale.age - scale.shared_age, scale.age
    look, prior = -math.expm1(-elapsed), memory.settings.shared_prior * memory.now[0].signal
    scale.shared_looks += look
    for i in range(np.uintp(len(weights))):
        spread[i] += look * (weights[i] - usual[i]) ** 2
        usual[i] += look * (weights[i] - usual[i]) / scale.shared_looks
        weights[i] -= look * (weights[i] - usual[i])
        rewards.covariance[k, i, i] += 2 * elapsed * (prior + spread[i]) / scale.shared_looks


@hot
def _learn_volatility(scale: Record, level: Record) -> None:
    """The mean and spread of a level over the ages. A visit counts by how much of the last was forgotten."""
    elapsed = scale.age - level.age
    look = 1 - 1 / (1 + elapsed + elapsed**2 / 2)
    level.looks += look
    deviation, share = level.mean - level.usual, look / level.looks
    level.usual += share * deviation
    squared = deviation * (level.mean - level.usual)
    level.spread += look * squared
    scale.spread_sum += share * squared
    scale.spread_weight += share
