"""UCRL2 with exponential forgetting. It follows no single paper, so it has no paper preset."""

from typing import Any

import gymnasium as gym

from ns_agents.core.agent import Tunable
from ns_agents.ucrl.learner import memory_length, whole_steps
from ns_agents.ucrl.optimism import OptimisticAgent, Phase
from ns_agents.ucrl.ucrl2 import ucrl2_phase


class DiscountedUCRL2(OptimisticAgent):
    """UCRL2 on counts in which a step weighs exp(-age / memory), with epochs of at most `memory` steps.

    It also takes the keywords of `ucrl2`.

    Args:
        memory: By default `memory_scale * (S A)^(1/3) (T / max(B, 1))^(2/3)`, for a budget B.
    """

    told = "budget"
    has_paper_preset = False
    tunable = {
        "reward_radius": Tunable(0.0018, 0.0001, 1.0),
        "transition_radius": Tunable(0.00047, 1e-5, 1.0),
        "memory_scale": Tunable(0.42, 0.05, 50.0),
    }

    def __init__(self, env: gym.Env, seed: int = 0, *, memory: float | None = None, **common: Any) -> None:
        super().__init__(env, seed, **common)
        self.memory_length = memory_length(self, memory)
        self.begin()

    def next_phase(self, t: int) -> Phase:
        memory = self.memory_length
        return ucrl2_phase(self, self.delta)._replace(memory=memory, longest_epoch=whole_steps(memory))
