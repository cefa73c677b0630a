"""How much rewards differ for reasons other than change: between pairs, between outcomes, and by chance."""

import numpy as np

from ns_agents.tracker.memory import TrackerMemory
from ns_envs.kernels.jit import Record, hot

NOISE_PRIOR_WEIGHT = 10.0  # visits that the pooled noise counts for, in an outcome's own
NOISE_MEMORY = 100.0
POOLED_NOISE_MEMORY = 500.0
LEAST_SIGNAL = 0.05  # of the reward variance
CLOSE = 30.0  # two visits measure noise rather than change if they are within about 1 / CLOSE in age


@hot
def noise_of(now: Record, outcome: Record) -> float:
    pooled = NOISE_PRIOR_WEIGHT * now.noise_sum / now.noise_weight
    return (outcome.noise_sum + pooled) / (outcome.noise_weight + NOISE_PRIOR_WEIGHT) + 1e-8


@hot
def offset_prior(now: Record) -> float:
    """How far apart a pair's outcomes pay, as a variance."""
    beyond_noise = now.offset_sum / now.offset_weight - 2 * now.noise_sum / now.noise_weight
    return max(beyond_noise, 1e-3 * now.reward_variance)


@hot
def learn_signal(now: Record, pair: Record, reward: float) -> None:
    """The variance of rewards across pairs, mostly from first visits. Less the noise, it is the signal."""
    weight = 1 / (pair.visits + 1) ** 2
    now.reward_weight += weight
    now.reward_mean += weight * (reward - now.reward_mean) / now.reward_weight
    now.reward_variance += (
        weight * ((reward - now.reward_mean) ** 2 - now.reward_variance) / (now.reward_weight + 1)
    )
    now.signal = max(
        now.reward_variance - now.noise_sum / now.noise_weight, LEAST_SIGNAL * now.reward_variance
    )


@hot
def learn_noise(memory: TrackerMemory, pair: Record, outcome: Record, reward: float) -> None:
    """From differences between successive rewards, which a wrong estimate of their mean cannot inflate."""
    now = memory.now[0]
    if outcome.visits == 0:
        weight = _closeness(memory, pair.step)
        now.offset_sum += weight * (reward - pair.last_reward) ** 2
        now.offset_weight += weight
        return
    previous = outcome.last_reward if memory.settings.uses_offsets else pair.last_reward
    sample, weight = (reward - previous) ** 2 / 2, _closeness(memory, outcome.step)
    outcome.noise_sum += weight * (sample - outcome.noise_sum / NOISE_MEMORY)
    outcome.noise_weight += weight * (1 - outcome.noise_weight / NOISE_MEMORY)
    weight /= 1 + outcome.noise_weight  # so that a few busy outcomes do not speak for all
    now.noise_sum += weight * (sample - now.noise_sum / POOLED_NOISE_MEMORY)
    now.noise_weight += weight * (1 - now.noise_weight / POOLED_NOISE_MEMORY)


@hot
def age_since(now: Record, scale: Record, step: int) -> float:
    """A filter's age since `step`, with any number of alarms counted as 1."""
    return scale.pace * (now.steps - step) + (step < scale.alarm_step)


@hot
def _closeness(memory: TrackerMemory, step: int) -> float:
    now = memory.now[0]
    return 1 / (1 + CLOSE * age_since(now, memory.rewards.filters[np.uintp(now.reward_scale)], step)) ** 2
