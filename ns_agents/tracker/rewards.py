"""Tracking rewards with Kalman filters whose noise and volatility are learned.

    reward(s, a, s') = shared weights . features(s, a, s') + level(s, a) + offset(s, a, s') + noise

The weights and the levels wander, and return to their usual values; the offsets nearly stand still. The
three are filtered as if independent. The features are the action's indicator, a constant, and the
numbers s, a and s' - s, so one pair's news of a price reaches every pair that pays that price.
"""

import math

from ns_agents.tracker.memory import TrackerMemory
from ns_envs.kernels.jit import Record, hot

NOISE_PRIOR_WEIGHT = 10.0  # visits that the pooled noise counts for, in an outcome's own
POOLED_LOOKS = 6.0  # ages that the pooled volatility counts for, in a pair's own
LEAST_OFFSET_VARIANCE = 2e-4  # of the reward variance
NOISE_MEMORY = 100.0
POOLED_NOISE_MEMORY = 500.0
CLOSE = 30.0  # two visits measure noise rather than change if they are within about 1 / CLOSE in age


@hot
def level_now(memory: TrackerMemory, pair: Record) -> tuple[float, float]:
    """A pair's level and its variance. The variance never stops growing, so no pair is given up for good."""
    now = memory.now[0]
    elapsed = now.age - pair.age
    volatility = (now.spread_sum + memory.settings.level_prior * now.reward_variance) / (
        now.spread_weight + 1
    )
    if memory.settings.learns_volatility:
        volatility = (pair.spread + POOLED_LOOKS * volatility) / (pair.looks - 1 + POOLED_LOOKS)
    return pair.usual + math.exp(-elapsed) * (
        pair.level - pair.usual
    ), pair.variance + 2 * volatility * elapsed


@hot
def shared_now(memory: TrackerMemory, state: int, action: int, move: float) -> tuple[float, float]:
    """The shared part of a reward and its variance. Leaves covariance @ features in `pull`."""
    weights, covariance, _, pull = memory.shared
    n_states, n = memory.pairs.shape
    place, effort, move = 2 * state / n_states - 1, 4 * action / n, 2 * move / n_states
    for i in range(len(pull)):
        trends = place * covariance[n + 1, i] + effort * covariance[n + 2, i] + move * covariance[n + 3, i]
        pull[i] = covariance[action, i] + covariance[n, i] + trends
    mean = (
        weights[action]
        + weights[n]
        + place * weights[n + 1]
        + effort * weights[n + 2]
        + move * weights[n + 3]
    )
    variance = pull[action] + pull[n] + place * pull[n + 1] + effort * pull[n + 2] + move * pull[n + 3]
    return mean, max(variance, 0.0)


@hot
def reward_per_move(memory: TrackerMemory) -> float:
    """What the shared part pays for each unit of s' - s."""
    return 2 * memory.shared.weights[-1] / len(memory.pairs)


@hot
def learn_reward(
    memory: TrackerMemory, state: int, action: int, move: int, outcome: Record, reward: float
) -> tuple[float, float, float]:
    """Filter one reward. Give its prediction error, that error's variance, and the part that is noise."""
    now, pair = memory.now[0], memory.pairs[state, action]
    _learn_scale(now, pair, reward)
    pooled_noise = now.noise_sum / now.noise_weight
    noise = (outcome.noise_sum + NOISE_PRIOR_WEIGHT * pooled_noise) / (
        outcome.noise_weight + NOISE_PRIOR_WEIGHT
    )
    noise += 1e-8
    shared, shared_variance = shared_now(memory, state, action, move)
    if pair.visits == 0:
        pair.level = pair.usual = reward - shared
        pair.variance, pair.looks = noise + shared_variance, 1.0
        return 0.0, noise, noise

    level, level_variance = level_now(memory, pair)
    offset_prior = max(now.offset_sum / now.offset_weight - 2 * pooled_noise, 1e-3 * now.reward_variance)
    # The floor: without noise, an offset would keep the other parts' errors of its first visit for good.
    offset_variance = LEAST_OFFSET_VARIANCE * now.reward_variance + 1 / (
        1 / offset_prior + outcome.visits / noise
    )
    offset_variance *= memory.settings.uses_offsets
    error = reward - shared - level - outcome.offset
    variance = shared_variance + level_variance + offset_variance + noise

    outcome.offset += error * offset_variance / variance
    pair.level = level + error * level_variance / variance
    pair.variance = level_variance * (1 - level_variance / variance)
    weights, covariance, _, pull = memory.shared
    for i in range(len(pull)):
        gain = pull[i] / variance
        weights[i] += gain * error
        for j in range(len(pull)):
            covariance[i, j] -= gain * pull[j]

    _learn_noise(memory, pair, outcome, reward)
    _learn_volatility(now, pair)
    return error, variance, noise


@hot
def let_shared_wander(memory: TrackerMemory, elapsed: float) -> None:
    """Age the shared filter."""
    now = memory.now[0]
    weights, covariance, usual, _ = memory.shared
    look = -math.expm1(-elapsed)
    now.shared_looks += look
    volatility = memory.settings.shared_prior * now.reward_variance / now.shared_looks
    for i in range(len(weights)):
        usual[i] += look * (weights[i] - usual[i]) / now.shared_looks
        weights[i] -= look * (weights[i] - usual[i])
        covariance[i, i] += 2 * volatility * elapsed


@hot
def _learn_scale(now: Record, pair: Record, reward: float) -> None:
    """The variance of rewards across pairs, mostly from their first visits. Priors are multiples of it."""
    weight = 1 / (pair.visits + 1) ** 2
    now.reward_weight += weight
    now.reward_mean += weight * (reward - now.reward_mean) / now.reward_weight
    now.reward_variance += (
        weight * ((reward - now.reward_mean) ** 2 - now.reward_variance) / (now.reward_weight + 1)
    )


@hot
def _learn_noise(memory: TrackerMemory, pair: Record, outcome: Record, reward: float) -> None:
    """From differences between successive rewards, which a wrong estimate of their mean cannot inflate."""
    now = memory.now[0]
    if outcome.visits == 0:
        weight = 1 / (1 + CLOSE * (now.age - pair.age)) ** 2
        now.offset_sum += weight * (reward - pair.last_reward) ** 2
        now.offset_weight += weight
        return
    previous = outcome.last_reward if memory.settings.uses_offsets else pair.last_reward
    sample = (reward - previous) ** 2 / 2
    weight = 1 / (1 + CLOSE * (now.age - outcome.age)) ** 2
    outcome.noise_sum += weight * (sample - outcome.noise_sum / NOISE_MEMORY)
    outcome.noise_weight += weight * (1 - outcome.noise_weight / NOISE_MEMORY)
    weight /= 1 + outcome.noise_weight  # so that a few busy outcomes do not speak for all
    now.noise_sum += weight * (sample - now.noise_sum / POOLED_NOISE_MEMORY)
    now.noise_weight += weight * (1 - now.noise_weight / POOLED_NOISE_MEMORY)


@hot
def _learn_volatility(now: Record, pair: Record) -> None:
    """The mean and spread of a level over the ages. A visit counts by how much of the last was forgotten."""
    look = -math.expm1(pair.age - now.age)
    pair.looks += look
    deviation = pair.level - pair.usual
    pair.usual += look * deviation / pair.looks
    spread = look * deviation * (pair.level - pair.usual)
    pair.spread += spread
    now.spread_sum += spread / pair.looks
    now.spread_weight += look / pair.looks
