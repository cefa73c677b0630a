"""`oracle` in a game."""

from typing import Any

import gymnasium as gym

from ns_agents.reference.phased_oracle import PhasedOracle


class EquilibriumOracle(PhasedOracle):
    """`oracle` in a game: plays the max-min policy of the game as it is now, whoever the opponent is."""

    def __init__(self, env: gym.Env, seed: int = 0, **common: Any) -> None:
        super().__init__(env, seed, **common)
        self.hold(self.mdp.starts, self.mdp.phases, [pair.agent for pair in self.mdp.equilibria])
