"""Repeated retraining, plain, delayed and mixed (Rank et al., 2024). Each seeks a stable point.

The objective and the "paper" values of the regularisation, `rounds` and `growth` follow the authors' code.
They discount; the average-reward form, the plug-in estimates, the rounds' length and `epsilon` are ours.
"""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ns_agents.core.agent import Tunable
from ns_agents.core.compiled import CompiledAgent, compile_agent
from ns_agents.performative.occupancy import regularised_occupancy
from ns_envs import checks
from ns_envs.kernels.jit import hot, scalars
from ns_envs.kernels.rng import stream_from, uniform, weighted_index

MOST_STATES = 1000  # a Newton step takes a time in proportion to the cube
CONSTANTS = {
    "regularisation": Tunable(0.1, 0.003, 1, paper=0.1),
    "round_steps": Tunable(1000, 100, 5000, paper=1000, whole=True),
    "epsilon": Tunable(0.05, 0, 0.2, log=False, paper=0.05),
    "rounds": Tunable(3, 2, 10, paper=3, whole=True),
    "growth": Tunable(1.1, 1, 4, paper=1.1),
}


class RetrainingMemory(NamedTuple):
    policy: np.ndarray
    moves: np.ndarray  # (S, A, S) weighted counts since the last retraining
    rewards: np.ndarray  # (S, A) weighted sums
    status: np.ndarray


@hot
def act(memory: RetrainingMemory, state: int, t: int) -> int:
    return weighted_index(memory.policy[state], uniform(memory.status[0]))


@hot
def observe(
    memory: RetrainingMemory,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
) -> None:
    memory.moves[state, action, next_state] += 1
    memory.rewards[state, action] += reward


def _tuned(**defaults: float) -> dict[str, Tunable]:
    return {name: CONSTANTS[name]._replace(default=value) for name, value in defaults.items()}


class RepeatedRetraining(CompiledAgent):
    """After each round, retrains on that round's steps as if the world would stay as it was.

    It plays the regularised optimum of the estimated model, as in Rank et al. (2024), whose constants are
    `preset="paper"`. The average-reward form, the estimates, the rounds' length and `epsilon` are ours.
    A pair that the data lack keeps its last estimate, or starts with the top reward and a uniform row. It
    takes at most 1,000 states.

    The three retrainers were tuned for snapshot regret, since tuning for regret turns them into random play.

    Keyword Args:
        regularisation (float): A tuned constant: the weight of the penalty on the squared occupancy.
        round_steps (int): A tuned constant: the steps in a round.
        epsilon (float): A tuned constant: the share of uniform play.
    """

    supports = "continuing"
    scales_rewards = True
    has_paper_preset = True
    kernels = compile_agent(act, observe)
    tunable = _tuned(regularisation=0.18, round_steps=4400, epsilon=0.11)

    def __init__(self, env: gym.Env, seed: int = 0, **common: Any) -> None:
        super().__init__(env, seed, **common)
        n, shape = self.n_states, (self.n_states, self.n_actions)
        if n > MOST_STATES:
            raise ValueError(f"Retraining takes at most {MOST_STATES:,} states, not {n:,}. Use fewer.")
        checks.fits_in_memory("Retraining's model", 48 * n * n * self.n_actions, "Use fewer actions.")
        self._round_steps = checks.integer("round_steps", self.constants["round_steps"], 1)
        self._rounds = checks.integer("rounds", self.constants.get("rounds", 1), 1)
        self._epsilon = checks.number("epsilon", self.constants["epsilon"], 0, 1)
        checks.number("regularisation", self.constants["regularisation"], 1e-4, 1e4)
        self._P, self._r, self._dual = np.full((*shape, n), 1 / n), np.ones(shape), np.zeros(n + 1)
        status = scalars(rng=np.uint64)
        status["rng"] = stream_from(self.generator)
        self.memory = RetrainingMemory(np.full(shape, 1 / shape[1]), 0 * self._P, 0 * self._r, status)

    def policy(self) -> np.ndarray:
        return self.memory.policy.copy()

    def prepare(self, t: int) -> int:
        return t + self._round_steps - self._steps % self._round_steps

    def play(self, *arguments: Any) -> int:
        n_steps = super().play(*arguments)
        self._end_round_if_due()
        return n_steps

    def observe(self, *step: Any, **named: Any) -> None:
        super().observe(*step, **named)
        self._end_round_if_due()

    def _end_round_if_due(self) -> None:
        if self._steps % self._round_steps:
            return
        kept = 1 / self.constants.get("growth", np.inf)  # of the earlier rounds' weight
        if self._steps // self._round_steps % self._rounds == 0:
            self._retrain()
            kept = 0
        self.memory.moves[:] *= kept
        self.memory.rewards[:] *= kept

    def _retrain(self) -> None:
        policy, moves, rewards, _ = self.memory
        visits = moves.sum(axis=2)
        seen = visits > 0
        self._P[seen], self._r[seen] = moves[seen] / visits[seen, None], rewards[seen] / visits[seen]
        q = regularised_occupancy(self._P, self._r, self.constants["regularisation"], self._dual)
        q[q.sum(axis=1) < 1e-8] = 1  # a state that the plan never visits
        policy[:] = (1 - self._epsilon) * q / q.sum(axis=1, keepdims=True) + self._epsilon / self.n_actions


class DelayedRetraining(RepeatedRetraining):
    """Holds a policy for some rounds, so that the world can settle, and retrains on the last of them.

    It also takes the constants of `RepeatedRetraining`, tuned anew.

    Keyword Args:
        rounds (int): A tuned constant: the rounds for which a policy is held.
    """

    tunable = _tuned(regularisation=0.18, round_steps=4900, epsilon=0.064, rounds=2)


class MixedRetraining(DelayedRetraining):
    """Holds a policy for some rounds, and retrains on all of them, with more weight on the later.

    It also takes the constants of `DelayedRetraining`, tuned anew.

    Keyword Args:
        growth (float): A tuned constant: round i has a weight in proportion to `growth ** i`.
    """

    tunable = _tuned(regularisation=0.12, round_steps=1100, epsilon=0.07, rounds=9, growth=1.25)
