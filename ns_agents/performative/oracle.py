"""`oracle` on a performative task."""

from typing import Any

import gymnasium as gym

from ns_agents.reference.phased_oracle import PhasedOracle


class PerformativeOracle(PhasedOracle):
    """`oracle` on a performative task: holds the optimum's policy for the outside world as it is now."""

    def __init__(self, env: gym.Env, seed: int = 0, **common: Any) -> None:
        super().__init__(env, seed, **common)
        ends = self.mdp.source
        policies = [self.mdp.performative_optimum(t).policy for t in ends.starts[ends.first_segments]]
        self.hold(ends.starts, ends.phases, policies)
