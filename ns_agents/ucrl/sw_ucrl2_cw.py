"""SWUCRL2-CW: Cheung, Simchi-Levi and Zhu, "Reinforcement Learning for Non-Stationary Markov Decision
Processes: The Blessing of (More) Optimism", ICML 2020, section 4."""

import math
from typing import Any

import gymnasium as gym

from ns_agents.core.agent import Tunable
from ns_agents.ucrl.learner import whole_steps
from ns_agents.ucrl.optimism import OptimisticAgent, Phase, Radius
from ns_envs import checks


class SWUCRL2CW(OptimisticAgent):
    """UCRL2 on the last W steps, with every transition radius widened by eta.

    Args:
        window: W; by default `window_scale` * 3 S^(2/3) sqrt(A T / (B_r + B_p + 1)).
        widening: eta; by default `widening_scale` * sqrt((B_p + 1) W / T).
    """

    told = "budget"
    tunable = {
        "reward_radius": Tunable(0.0019, 0.0001, 1.0),
        "transition_radius": Tunable(0.00081, 1e-5, 1.0),
        "window_scale": Tunable(0.74, 0.1, 100.0),
        "widening_scale": Tunable(0.001, 1e-5, 1.0),
    }

    def __init__(
        self,
        env: gym.Env,
        seed: int = 0,
        *,
        window: int | None = None,
        widening: float | None = None,
        **common: Any,
    ) -> None:
        super().__init__(env, seed, **common)
        if window is None:
            longest = longest_window(self.n_states, self.n_actions, self.horizon)
            window = whole_steps(self.constants["window_scale"] * longest / math.sqrt(self.budget.total + 1))
        self.window = min(checks.integer("window", window, 1), self.horizon)
        if widening is None:
            drift_in_window = (self.budget.transition + 1) * self.window / self.horizon
            widening = self.constants["widening_scale"] * math.sqrt(drift_in_window)
        self.widening = checks.number("widening", widening, 0)
        self.begin(self.window)

    def usual_delta(self) -> float:
        return 1 / self.horizon

    def next_phase(self, t: int) -> Phase:
        return widened_phase(self, self.window, self.widening)


def longest_window(n_states: int, n_actions: int, horizon: int) -> float:
    """The paper's window at a budget of 0."""
    return 3 * n_states ** (2 / 3) * math.sqrt(n_actions * horizon)


def widened_phase(agent: OptimisticAgent, window: int, widening: float) -> Phase:
    inside = agent.n_states * agent.n_actions * agent.horizon / agent.delta
    return Phase(
        reward=Radius(2 * math.sqrt(2), inside),
        transition=Radius(2 * math.sqrt(2 * agent.n_states), inside, widening=widening),
        window=window,
        longest_epoch=window,
        aligned=True,
    )
