"""Q-learning that charges itself a toll for its impact, and finds the toll by trial (ours).

At the performative optimum, the policy is optimal for r - toll * impact at some toll. So it tries five tolls
in turn, scores each by the true reward over the second half of its trial, and then keeps the best.
"""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ns_agents.core.agent import Tunable
from ns_agents.core.compiled import compile_agent
from ns_agents.model_free.q_learning import QLearning, act
from ns_agents.model_free.q_learning import observe as learn
from ns_envs import checks
from ns_envs.kernels.jit import hot, scalars
from ns_envs.model.task import model_of

LADDER = (0, 1 / 8, 1 / 4, 1 / 2, 1)  # of the largest toll


class TollMemory(NamedTuple):
    step_size: float
    gain_ratio: float
    epsilon: float
    q: np.ndarray
    status: np.ndarray
    impact: np.ndarray
    tolls: np.ndarray
    scores: np.ndarray
    trial_steps: int
    search: np.ndarray


@hot
def observe(
    memory: TollMemory,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
) -> None:
    search, scores = memory.search[0], memory.scores
    charge = memory.tolls[search.chosen] * memory.impact[state, action]
    learn(memory, state, action, reward - charge, next_state, terminated, truncated)
    if search.tried < len(scores):
        search.steps += 1
        scores[search.tried] += reward * (2 * search.steps > memory.trial_steps)
        if search.steps == memory.trial_steps:
            search.best = search.tried if scores[search.tried] > scores[search.best] else search.best
            search.steps, search.tried = 0, search.tried + 1
            search.chosen = search.tried if search.tried < len(scores) else search.best


class TollSearch(QLearning):
    """Q-learning on the reward less a toll for the impact, with the best of five tolls.

    The method is ours. It tries each toll once, scores it by the true reward over the second half of its
    trial, and keeps the best. It never searches again after a switch. It also takes the parameters of
    `QLearning`, tuned anew.

    Keyword Args:
        largest_toll (float): A tuned constant, as a share of the rewards' range. It tries 0, 1/8, 1/4, 1/2
            and 1 of this.
        trial_share (float): A tuned constant: the share of the horizon that each trial takes.
    """

    told = "impact"
    supports = "continuing"
    kernels = compile_agent(act, observe)
    tunable = {
        "step_size": Tunable(0.27, 0.005, 1),
        "gain_ratio": Tunable(0.012, 0.0001, 1),
        "epsilon": Tunable(0.19, 0, 0.2, log=False),
        "largest_toll": Tunable(0.43, 0.1, 1),
        "trial_share": Tunable(0.044, 0.01, 0.2),
    }

    def __init__(self, env: gym.Env, seed: int = 0, **common: Any) -> None:
        super().__init__(env, seed, **common)
        impact = np.array(getattr(model_of(env), "impact", ()))
        if impact.shape != (self.n_states, self.n_actions):
            raise ValueError(
                "TollSearch is told the impact of each state and action, which only a performative task with "
                "its own observations states. Use one, such as ns_envs/Recommender-Stationary-v0."
            )
        share = checks.number("trial_share", self.constants["trial_share"], 0, 1 / len(LADDER))
        self.memory = TollMemory(
            **self.memory._asdict(),
            impact=impact,
            tolls=np.multiply(LADDER, self.constants["largest_toll"] * np.ptp(self.reward_range)),
            scores=np.zeros(len(LADDER)),
            trial_steps=max(round(share * self.horizon), 1),
            search=scalars(steps=int, tried=int, best=int, chosen=int),
        )

    @property
    def toll(self) -> float:
        """What a unit of impact is now charged, in the rewards' units."""
        return float(self.memory.tolls[self.memory.search["chosen"][0]])

    def diagnostics(self) -> dict[str, float]:
        return {"toll": self.toll}
