"""SW-UCRL: Gajane, Ortner and Auer, "A Sliding-Window Algorithm for Markov Decision Processes with
Arbitrarily Changing Rewards and Transitions", 2018."""

import math
from typing import Any

import gymnasium as gym

from ns_agents.core.agent import Tunable
from ns_agents.ucrl.learner import whole_steps
from ns_agents.ucrl.optimism import OptimisticAgent, Phase
from ns_agents.ucrl.ucrl2 import number_of_changes, ucrl2_phase
from ns_envs import checks


class SWUCRL(OptimisticAgent):
    """UCRL2 on the last W steps, with epochs of at most W steps (unverified).

    It also takes the keywords of `ucrl2`.

    Args:
        window: W, which is cut to the horizon T and takes 16 bytes a step. By default it is
            `window_scale * (16.53 T D S sqrt(A ln(T / delta)) / l)^(2/3)`, as Alami, Mahfoud and Moulines
            (CoLLAs 2023) quote it. Under the paper preset it often reaches T, which gives plain UCRL2.
        changes: l. Its default follows from the budget, as in `restart-ucrl2`.
        diameter: D. The agent is not told it, so the default is the least possible.
    """

    told = "budget"
    tunable = {
        "reward_radius": Tunable(0.00018, 0.0001, 1.0),
        "transition_radius": Tunable(0.00073, 1e-5, 1.0),
        "window_scale": Tunable(0.02, 0.001, 1.0),
    }

    def __init__(
        self,
        env: gym.Env,
        seed: int = 0,
        *,
        window: int | None = None,
        changes: int | None = None,
        diameter: float = 1.0,
        **common: Any,
    ) -> None:
        super().__init__(env, seed, **common)
        if changes is not None and window is not None:
            raise ValueError("Give changes= or window=, not both.")
        S, A, T, D = self.n_states, self.n_actions, self.horizon, checks.number("diameter", diameter, 1)
        if window is None:
            changes = number_of_changes(self, changes)
            base = 16.53 * T * D * S * math.sqrt(A * math.log(T / self.delta))
            window = (
                whole_steps(self.constants["window_scale"] * (base / changes) ** (2 / 3)) if changes else T
            )
        self.window = min(checks.integer("window", window, 1), T)
        self.begin(self.window)

    def next_phase(self, t: int) -> Phase:
        return ucrl2_phase(self, self.delta)._replace(window=self.window, longest_epoch=self.window)
