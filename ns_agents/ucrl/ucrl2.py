"""UCRL2, and UCRL2 with restarts: Jaksch, Ortner and Auer, "Near-optimal Regret Bounds for Reinforcement
Learning", JMLR 2010, figure 1 and theorem 6."""

import math
from typing import Any

import gymnasium as gym

from ns_agents.core.agent import Tunable
from ns_agents.ucrl.learner import FOREVER, whole_steps
from ns_agents.ucrl.optimism import OptimisticAgent, Phase, Radius
from ns_envs import checks

LARGEST_CHANGE = 3  # of the budget: 1 in a reward and 2 in a row of P


class UCRL2(OptimisticAgent):
    """The stationary learner: it forgets nothing.

    For a pair with N visits at step tau, the paper's radii are `sqrt(7 ln(2 S A tau / delta) / 2N)` for the
    reward and `sqrt(14 S ln(2 A tau / delta) / N)` for the L1 distance of the transitions.

    Keyword Args:
        delta: The confidence parameter; by default 0.05.
        reward_radius: A tuned factor on the reward's radius.
        transition_radius: A tuned factor on the transitions' radius.
        sweeps_per_step: The mean number of sweeps of value iteration that a step may cost, of which up to
            1,000 can be saved. By default it is 100 / (S A), kept within [0.1, 10]; under the paper preset it
            is 10. In an episodic task, each episode adds as many sweeps as it may have steps.

    Attributes:
        epochs: How many times it has planned.
    """

    tunable = {
        "reward_radius": Tunable(0.082, 0.0001, 1.0),
        "transition_radius": Tunable(8.3e-05, 1e-5, 1.0),
    }

    def __init__(self, env: gym.Env, seed: int = 0, **common: Any) -> None:
        super().__init__(env, seed, **common)
        self.begin()

    def next_phase(self, t: int) -> Phase:
        return ucrl2_phase(self, self.delta)


class RestartUCRL2(OptimisticAgent):
    """For l - 1 changes, restarts UCRL2 at the steps `ceil(phase_scale * i^3 / l^2)`, with delta / l^2.

    It also takes the keywords of `ucrl2`. In its radii, tau counts from the last restart.

    Args:
        changes: l - 1. By default it is `ceil(B / 3)`, the fewest changes that could spend the budget B.
            That rule is ours. Outside the paper preset, B is taken to be at least 1.
        period: Restart at this fixed interval instead, with delta undivided.
    """

    told = "budget"
    tunable = {
        "reward_radius": Tunable(0.0048, 0.0001, 1.0),
        "transition_radius": Tunable(0.0025, 1e-5, 1.0),
        "phase_scale": Tunable(23.0, 1.0, 1e6),
    }

    def __init__(
        self,
        env: gym.Env,
        seed: int = 0,
        *,
        changes: int | None = None,
        period: int | None = None,
        **common: Any,
    ) -> None:
        super().__init__(env, seed, **common)
        if changes is not None and period is not None:
            raise ValueError("Give changes= or period=, not both.")
        self.period = None if period is None else checks.integer("period", period, 1, FOREVER)
        self.changes = 0 if self.period else number_of_changes(self, changes)
        self.begin()

    def next_phase(self, t: int) -> Phase:
        if self.period:
            return ucrl2_phase(self, self.delta)._replace(length=self.period)
        pieces, scale, step = self.changes + 1, self.constants["phase_scale"], t + 1
        i = int((step * pieces**2 / scale) ** (1 / 3))
        while (restart := math.ceil(scale * i**3 / pieces**2)) <= step:
            i += 1 + i // 10**9  # past that, rounding hides a step of 1
        return ucrl2_phase(self, self.delta / pieces**2)._replace(length=whole_steps(restart - step))


def ucrl2_phase(agent: OptimisticAgent, delta: float) -> Phase:
    S, A = agent.n_states, agent.n_actions
    return Phase(
        reward=Radius(math.sqrt(7 / 2), 2 * S * A / delta, power=1),
        transition=Radius(math.sqrt(14 * S), 2 * A / delta, power=1),
    )


def number_of_changes(agent: OptimisticAgent, given: int | None) -> int:
    if given is not None:
        return checks.integer("changes", given, 0, FOREVER)
    budget = agent.budget.total if agent.paper else max(agent.budget.total, 1)
    return math.ceil(min(budget / LARGEST_CHANGE, FOREVER))
