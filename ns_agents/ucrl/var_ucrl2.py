"""Variation-aware UCRL with restarts: Ortner, Gajane and Auer, "Variational Regret Bounds for Reinforcement
Learning", UAI 2019."""

import math
from typing import Any

import gymnasium as gym
import numpy as np

from ns_agents.core.agent import Tunable, model_of, tabular_model_of
from ns_agents.ucrl.learner import FOREVER
from ns_agents.ucrl.optimism import OptimisticAgent, Phase, Radius
from ns_envs import NonStationaryMDP, variation
from ns_envs.model.sources import time_blocks


class VarUCRL2(OptimisticAgent):
    """Restarts UCRL2 in growing phases, and widens its radii by the variation within each.

    All of this is unverified. Phase i lasts `ceil(phase_scale * i^2 / B^2)` steps for a budget B, which
    outside the paper preset is taken to be at least 1. The last phase runs on past the horizon.

    At step tau of a phase that began at step t0, let `L = ln(16 S A tau^3 t0^2 / delta)`. A pair with N
    visits has the radii `V_r + sqrt(8 L / N)` and `V_p + sqrt(8 S L / N)`. V_r and V_p are the variation of
    the rewards and of the transitions within the phase, times `widening_scale`. The agent is told them in
    advance, which no deployed agent could be. It also takes the keywords of `ucrl2`.

    Args:
        budget: B, or (B_r, B_p). On an environment without a model it is taken to be spread evenly.

    Attributes:
        ends: The step after each phase.
        local_variation: Each phase's (V_r, V_p), before `widening_scale`.
    """

    told = "local variation"
    tunable = {
        "reward_radius": Tunable(0.0052, 0.0001, 1.0),
        "transition_radius": Tunable(0.00022, 1e-5, 1.0),
        "phase_scale": Tunable(450.0, 10.0, 1e7),
        "widening_scale": Tunable(9.4e-05, 1e-5, 1.0),
    }

    def __init__(self, env: gym.Env, seed: int = 0, *, budget: Any = None, **common: Any) -> None:
        super().__init__(env, seed, **common)
        mdp = tabular_model_of(env)
        self._budget = self._known_budget(model_of(env), budget)
        total = self.budget.total if self.paper else max(self.budget.total, 1)
        ends = [0]
        while ends[-1] < self.horizon:
            length = self.constants["phase_scale"] * len(ends) ** 2 / total / total if total else math.inf
            ends.append(ends[-1] + max(1, math.ceil(min(length, self.horizon - ends[-1]))))
        starts, self.ends = np.array(ends[:-1]), np.array(ends[1:])
        if mdp is None:
            self.local_variation = np.outer((self.ends - starts) / self.horizon, self.budget)
        else:
            low, high = self.model_reward_range(mdp)
            self.local_variation = _variation_within(mdp, self.ends) / [high - low, 1]
        self.begin()

    @classmethod
    def parameter_names(cls) -> list[str]:
        return list(dict.fromkeys([*super().parameter_names(), "budget"]))

    def next_phase(self, t: int) -> Phase:
        i = int(np.searchsorted(self.ends[:-1], t, side="right"))
        reward_variation, transition_variation = self.constants["widening_scale"] * self.local_variation[i]
        delta = self.delta / (2 * (t + 1) ** 2)
        inside = 8 * self.n_states * self.n_actions / delta
        return Phase(
            reward=Radius(math.sqrt(8), inside, power=3, widening=reward_variation),
            transition=Radius(math.sqrt(8 * self.n_states), inside, power=3, widening=transition_variation),
            length=int(self.ends[i]) - t if i + 1 < len(self.ends) else FOREVER,
        )


def _variation_within(mdp: NonStationaryMDP, ends: np.ndarray) -> np.ndarray:
    """The summed changes in r and in P between consecutive steps of each phase."""
    sums = np.zeros((len(ends), 2))
    for times in time_blocks(0, int(ends[-1]) - 1, max(mdp.source.block_steps - 1, 1)):
        phase = np.searchsorted(ends, times, side="right")
        inside = times + 1 < ends[phase]
        for column, sizes in enumerate(variation.changes(mdp, np.append(times, times[-1] + 1))):
            sums[phase[0] : phase[-1] + 1, column] += np.bincount(phase - phase[0], sizes * inside)
    return sums
