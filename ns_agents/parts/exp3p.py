"""EXP3.P (Auer, Cesa-Bianchi, Freund and Schapire 2002): the bandit that tunes `borl` and `borl-ns-nac`.

With K arms and n rounds, arm i is drawn with probability u_i = (1 - gamma) softmax(alpha q)_i + gamma / K,
and feedback x adds (beta + [i was drawn] x) / u_i to every score q_i. The published constants are

    alpha = 0.95 sqrt(ln K / nK),   beta = sqrt(ln K / nK),   gamma = min(1, 1.05 sqrt(K ln K / n)).

With the few rounds of a tuning run gamma is 1 or near it, and mean rewards differ by hundredths, so the
draws stay uniform. The default therefore scales the constants, and takes x to be the reward's distance from
its recent mean, in units of its recent spread.
"""

import math
from typing import NamedTuple

import numpy as np

from ns_agents.core.agent import Tunable
from ns_envs.kernels.jit import kernel, scalars
from ns_envs.kernels.rng import stream_from, uniform, weighted_index

TUNER_CONSTANTS = {
    "tuner_rate": Tunable(2.0, 0.2, 20.0),  # multiplies alpha
    "tuner_exploration": Tunable(0.1, 0.01, 1.0),  # multiplies beta and gamma
}
RECENT_ROUNDS = 8  # the memory of the mean and the spread, short because the best reward drifts
LARGEST_FEEDBACK = 2.0


class Exp3P(NamedTuple):
    alpha: float
    beta: float
    gamma: float
    standardise: bool
    scores: np.ndarray
    probabilities: np.ndarray
    pulls: np.ndarray
    now: np.ndarray


def new_tuner(
    n_arms: int, n_rounds: int, constants: dict[str, float], paper: bool, generator: np.random.Generator
) -> Exp3P:
    """`constants` holds the names in `TUNER_CONSTANTS`, which an agent adds to its `tunable`."""
    unit = math.sqrt(math.log(n_arms) / (n_rounds * n_arms))
    exploration = constants["tuner_exploration"]
    now = scalars(rng=np.uint64, arm=np.int64, rounds=np.int64, mean=np.float64, spread=np.float64)
    now["rng"] = stream_from(generator)
    return Exp3P(
        alpha=constants["tuner_rate"] * 0.95 * unit,
        beta=exploration * unit,
        gamma=min(1.0, exploration * 1.05 * n_arms * unit),
        standardise=not paper,
        scores=np.zeros(n_arms),
        probabilities=np.full(n_arms, 1 / n_arms),
        pulls=np.zeros(n_arms, np.int64),
        now=now,
    )


@kernel
def draw_arm(tuner: Exp3P) -> int:
    now = tuner.now[0]
    now.arm = weighted_index(tuner.probabilities, uniform(now))
    tuner.pulls[now.arm] += 1
    return now.arm


@kernel
def reward_arm(tuner: Exp3P, mean_reward: float) -> None:
    """Learn from the mean reward per step, in [0, 1], of the arm last drawn."""
    now, scores, probabilities = tuner.now[0], tuner.scores, tuner.probabilities
    now.rounds += 1
    feedback = mean_reward
    if tuner.standardise:
        surprise = mean_reward - now.mean
        now.mean += surprise / min(now.rounds, RECENT_ROUNDS)
        if now.rounds > 1:
            now.spread += (abs(surprise) - now.spread) / min(now.rounds - 1, RECENT_ROUNDS)
        feedback = surprise / now.spread if now.spread > 0 else 0.0
        feedback = min(max(feedback, -LARGEST_FEEDBACK), LARGEST_FEEDBACK)

    n_arms, highest, total = len(scores), -math.inf, 0.0
    for arm in range(n_arms):
        scores[arm] += (tuner.beta + (arm == now.arm) * feedback) / probabilities[arm]
        highest = max(highest, scores[arm])
    for arm in range(n_arms):
        probabilities[arm] = math.exp(tuner.alpha * (scores[arm] - highest))
        total += probabilities[arm]
    for arm in range(n_arms):
        probabilities[arm] = (1 - tuner.gamma) * probabilities[arm] / total + tuner.gamma / n_arms
