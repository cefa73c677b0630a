"""Posterior sampling (Strens 2000; Osband, Russo and Van Roy 2013) with exponential forgetting.

Each epoch plays the best policy of one model drawn from the posterior. For a pair with N discounted visits:

    row of P     Dirichlet((counts + prior_weight / S) / transition_spread^2)
    mean reward  Normal((sum of rewards + prior_weight * prior_reward) / n, reward_spread^2 / n),
                 with n = N + prior_weight

A `transition_spread` of 1 is the exact posterior; less draws closer to its mean.
"""

import math
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ns_agents.core.agent import Tunable
from ns_agents.core.compiled import compile_agent
from ns_agents.ucrl.counts import Counts, Rows, apply_discount, clear
from ns_agents.ucrl.learner import (
    FOREVER,
    Learner,
    ModelBasedAgent,
    act,
    epoch_is_over,
    extended_value_iteration,
    hold_policy,
    memory_length,
    record_step,
    whole_steps,
)
from ns_envs.kernels.jit import Record, hot, kernel
from ns_envs.kernels.rng import uniform

PRIOR_STATES = 3  # the prior's share of a drawn row falls on this many random states, which keeps it sparse
DRAW_COST = 10  # drawing a model takes about as long as this many sweeps


class PSRLMemory(NamedTuple):
    learner: Learner
    prior_weight: float
    prior_reward: float
    reward_spread: float
    transition_spread: float
    longest_epoch: int


@hot
def observe(
    memory: PSRLMemory,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
) -> None:
    record_step(memory.learner, state, action, reward, next_state, terminated, truncated)
    due = epoch_is_over(memory.learner, next_state, terminated or truncated)
    if due and memory.learner.now[0].sweeps_left >= 2 * DRAW_COST:
        resample(memory)


@kernel
def resample(memory: PSRLMemory) -> None:
    learner = memory.learner
    counts, noise, tau = learner.counts, learner.evi.now[0], learner.now[0].tau
    apply_discount(counts)
    for pair, visits in enumerate(counts.rows.total):
        weight = visits + memory.prior_weight
        mean = (counts.reward_sum[pair] + memory.prior_weight * memory.prior_reward) / weight
        learner.evi.reward[pair] = mean + memory.reward_spread / math.sqrt(weight) * _normal(noise)
    rows = draw_rows(counts, memory.prior_weight, memory.transition_spread, noise)
    learner.now[0].sweeps_left -= DRAW_COST
    extended_value_iteration(learner, rows, accuracy=tau**-0.5)
    hold_policy(learner, until=tau + memory.longest_epoch)


@kernel
def draw_rows(counts: Counts, prior_weight: float, spread: float, noise: Record) -> Rows:
    """Independent gamma draws, which are Dirichlet once divided by their total."""
    seen, n_pairs, size = counts.rows, len(counts.room), 0
    for width in seen.width:
        size += width + PRIOR_STATES
    first, width = np.empty(n_pairs, np.int64), np.empty(n_pairs, np.int64)
    rows = Rows(first, width, np.empty(size, np.uint32), np.empty(size), np.empty(n_pairs))
    entry = 0
    for pair in range(n_pairs):
        first[pair], width[pair], total = entry, seen.width[pair] + PRIOR_STATES, 0.0
        for offset in range(width[pair]):
            if offset < seen.width[pair]:
                rows.successor[entry] = seen.successor[seen.first[pair] + offset]
                shape = seen.mass[seen.first[pair] + offset]
            else:
                rows.successor[entry] = int(uniform(noise) * (counts.n_outcomes - 1))
                shape = prior_weight / PRIOR_STATES
            rows.mass[entry] = _gamma(shape / spread**2, noise) + 1e-300  # small shapes underflow
            total += rows.mass[entry]
            entry += 1
        rows.total[pair] = total
    return rows


@hot
def _normal(noise: Record) -> float:
    return math.sqrt(-2 * math.log(1 - uniform(noise))) * math.cos(2 * math.pi * uniform(noise))


@hot
def _gamma(shape: float, noise: Record) -> float:
    """Marsaglia and Tsang's method (2000)."""
    factor = 1.0
    if shape < 1:
        factor = uniform(noise) ** (1 / shape)
        shape += 1
    d = shape - 1 / 3
    while True:
        x, u = _normal(noise), uniform(noise)
        v = (1 + x / math.sqrt(9 * d)) ** 3
        if v > 0 and (u < 1 - 0.0331 * x**4 or math.log(u) < x * x / 2 + d * (1 - v + math.log(v))):
            return factor * d * v


class PSRL(ModelBasedAgent):
    """Plays the best policy of a model drawn from the posterior, anew in each epoch.

    A mean reward is drawn from a normal distribution, and a row of transitions from a Dirichlet one. The
    prior's share of a row falls on three random states, so that rows stay sparse. The forgetting is ours.

    Args:
        memory: A step weighs exp(-age / memory). The default has the formula of `discounted-ucrl2`.

    Keyword Args:
        epoch_scale: An epoch lasts at most this share of `memory`, if planning can be afforded.
        prior_weight: How many observations the prior is worth.
        prior_reward: The prior's mean reward, on the scale from 0 to 1.
        reward_spread: The standard deviation of one observed reward.
        transition_spread: The Dirichlet parameters are divided by its square. 1 gives the exact posterior,
            and the tuned value a much narrower one.
        sweeps_per_step: As in `ucrl2`. A draw counts as 10 sweeps, and waits until 20 can be afforded.
    """

    told = "budget"
    kernels = compile_agent(act, observe)
    tunable = {
        "memory_scale": Tunable(0.33, 0.05, 50.0),
        "epoch_scale": Tunable(0.18, 0.02, 1.0),
        "prior_weight": Tunable(0.0013, 0.0003, 3.0),
        "prior_reward": Tunable(0.88, 0.0, 1.0, log=False),
        "reward_spread": Tunable(0.0027, 0.0003, 1.0),
        "transition_spread": Tunable(0.13, 0.003, 1.0),
    }

    def __init__(self, env: gym.Env, seed: int = 0, *, memory: float | None = None, **common: Any) -> None:
        super().__init__(env, seed, **common)
        self.memory_length = memory_length(self, memory)
        posterior = {name: self.constants[name] for name in PSRLMemory._fields if name in self.constants}
        longest_epoch = whole_steps(self.constants["epoch_scale"] * self.memory_length)
        self.memory = PSRLMemory(self.new_learner(), longest_epoch=longest_epoch, **posterior)
        self.upkeep()

    def start_phase(self, t: int) -> int:
        clear(self.memory.learner.counts, memory=self.memory_length)
        resample(self.memory)
        return FOREVER
