"""SWUCRL2-CW: Cheung, Simchi-Levi and Zhu, "Reinforcement Learning for Non-Stationary Markov Decision
Processes: The Blessing of (More) Optimism", ICML 2020, section 4.

`start_epoch` and `observe` are the paper's outer and inner loops; it calls an epoch an episode. The window
slides in `counts` and is never recounted. `benchmarks/literal_sw_ucrl2_cw.py` is the same in plain NumPy.
"""

import math
from typing import Any, NamedTuple

import gymnasium as gym

from ns_agents.core.agent import Tunable
from ns_agents.core.compiled import compile_agent
from ns_agents.ucrl.counts import clear
from ns_agents.ucrl.learner import (
    FOREVER,
    Learner,
    ModelBasedAgent,
    act,
    epoch_is_over,
    extended_value_iteration,
    hold_policy,
    record_step,
    set_confidence_regions,
    whole_steps,
)
from ns_envs import checks
from ns_envs.kernels.jit import hot, kernel


class WindowMemory(NamedTuple):
    learner: Learner
    window: int  # W
    widening: float  # eta
    log_term: float  # ln(S A T / delta)
    reward_radius: float  # tuned factors, which are 1 in the paper
    transition_radius: float


@kernel
def start_epoch(memory: WindowMemory) -> None:
    learner, W, eta, log_term, reward_factor, transition_factor = memory
    estimates, tau, S = learner.counts.rows, learner.now[0].tau, learner.n_states

    # 1. Sliding window: the estimates, and each pair's count N, are those of the last W steps.
    for pair in range(len(estimates.total)):
        N = estimates.total[pair]
        # 2. Confidence radii, 2 sqrt(2 log_term / N+) and 2 sqrt(2 S log_term / N+).
        shrink = 1 / math.sqrt(max(1.0, N))
        rad_r = reward_factor * 2 * math.sqrt(2 * log_term) * shrink
        rad_p = transition_factor * 2 * math.sqrt(2 * S * log_term) * shrink
        # 3. Confidence widening: the region of the transitions gains eta.
        set_confidence_regions(learner, pair, rad_r, rad_p + eta)

    # 4. Optimism: the best policy of the best model in those regions.
    extended_value_iteration(learner, estimates, accuracy=tau**-0.5)
    # 5. It is held up to the next multiple of W, and for at most N+ plays of any pair.
    hold_policy(learner, until=tau - tau % W + W)


@hot
def observe(
    memory: WindowMemory,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
) -> None:
    record_step(memory.learner, state, action, reward, next_state, terminated, truncated)
    if epoch_is_over(memory.learner, next_state, terminated or truncated):
        start_epoch(memory)


class SWUCRL2CW(ModelBasedAgent):
    """UCRL2 on the last W steps, with every transition radius widened by eta.

    For a pair with N visits in the window, the paper's radii are `2 sqrt(2 ln(S A T / delta) / N)` for the
    reward and `2 sqrt(2 S ln(S A T / delta) / N) + eta` for the transitions. An epoch also ends at each
    multiple of W, and lasts at least one step. The keywords `reward_radius`, `transition_radius` and
    `sweeps_per_step` are as in `ucrl2`.

    Args:
        window: W, which is cut to the horizon T and takes 16 bytes a step. By default it is
            `window_scale * 3 S^(2/3) sqrt(A T / (B_r + B_p + 1))`, for the budgets B_r of the rewards and
            B_p of the transitions.
        widening: eta; by default `widening_scale * sqrt((B_p + 1) W / T)`.
        delta: The confidence parameter; by default 1 / T.
    """

    told = "budget"
    has_paper_preset = True
    kernels = compile_agent(act, observe)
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
        delta: float | None = None,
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
        self.delta = checked_delta(delta, self.horizon)
        self.memory = new_memory(self, self.window, self.widening, self.delta)
        self.upkeep()

    def start_phase(self, t: int) -> int:
        clear(self.memory.learner.counts, self.window)
        start_epoch(self.memory)
        return FOREVER


def longest_window(n_states: int, n_actions: int, horizon: int) -> float:
    """The paper's window at a budget of 0."""
    return 3 * n_states ** (2 / 3) * math.sqrt(n_actions * horizon)


def checked_delta(delta: float | None, horizon: int) -> float:
    return 1 / horizon if delta is None else checks.number("delta", delta, 0, 1, above=True)


def new_memory(agent: ModelBasedAgent, window: int, widening: float, delta: float) -> WindowMemory:
    log_term = math.log(agent.n_states * agent.n_actions * agent.horizon / delta)
    factors = agent.constants["reward_radius"], agent.constants["transition_radius"]
    return WindowMemory(agent.new_learner(window), window, widening, log_term, *factors)
