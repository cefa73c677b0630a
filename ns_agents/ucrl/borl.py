"""BORL, Bandit-over-Reinforcement Learning: Cheung, Simchi-Levi and Zhu, ICML 2020, section 5."""

import itertools
import math
from typing import Any

import gymnasium as gym

from ns_agents.core.agent import Tunable
from ns_agents.parts.exp3p import TUNER_CONSTANTS, draw_arm, new_tuner, reward_arm
from ns_agents.ucrl.counts import clear
from ns_agents.ucrl.learner import ModelBasedAgent, whole_steps
from ns_agents.ucrl.sw_ucrl2_cw import SWUCRL2CW, checked_delta, longest_window, new_memory, start_epoch
from ns_envs import checks


class BORL(ModelBasedAgent):
    """Runs a fresh SWUCRL2-CW in each block of H steps, with a window and a widening drawn by EXP3.P.

    The structure is the paper's; all the constants are unverified. With K arms and n blocks, the paper's
    bandit has `alpha = 0.95 sqrt(ln K / nK)`, `beta = sqrt(ln K / nK)` and
    `gamma = min(1, 1.05 sqrt(K ln K / n))`, and its feedback is a block's mean reward. At the benchmark's
    horizons gamma is 1, so the paper preset draws arms uniformly.

    The default departs from that in order to learn. It keeps only the three longest windows and the two
    smallest widenings. Its feedback is the reward's distance from its recent mean, in units of its recent
    spread and cut to [-2, 2]. The keywords `reward_radius`, `transition_radius` and `sweeps_per_step` are as
    in `ucrl2`.

    Args:
        block_length: H; by default `block_scale * 3 S^(2/3) sqrt(A T)`.
        windows: The windows to choose from. The paper has `H^(j / m)` for j = 0..m, with `m = floor(ln H)`.
        widenings: The widenings to choose from. The paper has `S^(1/3) A^(1/4) Phi^(k / m)` for k = 0..m,
            with `Phi = 1 / (2 sqrt T)` and `m = floor(ln(1 / Phi))`; `widening_scale` multiplies those.
        delta: The confidence parameter; by default 1 / T.

    Keyword Args:
        tuner_rate: A tuned factor on alpha.
        tuner_exploration: A tuned factor on beta and gamma.

    Attributes:
        arms: The (window, widening) pairs.
        tuner: The bandit. `tuner.pulls` counts the draws of each arm.
    """

    has_paper_preset = True
    kernels = SWUCRL2CW.kernels
    tunable = {
        "reward_radius": Tunable(0.00069, 0.0001, 1.0),
        "transition_radius": Tunable(0.0019, 1e-5, 1.0),
        "block_scale": Tunable(0.61, 0.03, 10.0),
        "widening_scale": Tunable(0.014, 0.001, 1.0),
        "tuner_rate": TUNER_CONSTANTS["tuner_rate"]._replace(default=7.9),
        "tuner_exploration": TUNER_CONSTANTS["tuner_exploration"]._replace(default=0.016),
    }

    def __init__(
        self,
        env: gym.Env,
        seed: int = 0,
        *,
        block_length: int | None = None,
        windows: Any = None,
        widenings: Any = None,
        delta: float | None = None,
        **common: Any,
    ) -> None:
        super().__init__(env, seed, **common)
        S, A, T = self.n_states, self.n_actions, self.horizon
        if block_length is None:
            block_length = whole_steps(self.constants["block_scale"] * longest_window(S, A, T))
        self.block_length = H = min(checks.integer("block_length", block_length, 1), T)
        if windows is None:
            windows = [int(window) for window in _powers(H)][0 if self.paper else -3 :]
        if widenings is None:
            largest = self.constants["widening_scale"] * S ** (1 / 3) * A ** (1 / 4)
            widenings = [largest / power for power in _powers(2 * math.sqrt(T))][0 if self.paper else -2 :]
        windows = [min(checks.integer("windows", window, 1), H) for window in _listed("windows", windows)]
        widenings = [checks.number("widenings", widening, 0) for widening in _listed("widenings", widenings)]
        self.arms = list(itertools.product(windows, widenings))
        self.tuner = new_tuner(len(self.arms), math.ceil(T / H), self.constants, self.paper, self.generator)
        self._block_start = 0
        self.delta = checked_delta(delta, T)
        self.memory = new_memory(self, max(windows), 0.0, self.delta)
        self.upkeep()

    def start_phase(self, t: int) -> int:
        if t > 0:
            reward_arm(self.tuner, self.memory.learner.now["phase_reward"][0] / (t - self._block_start))
        self._block_start = t
        window, widening = self.arms[draw_arm(self.tuner)]
        self.memory = self.memory._replace(window=window, widening=widening)
        clear(self.memory.learner.counts, window)
        start_epoch(self.memory)
        return self.block_length


def _powers(last: float) -> list[float]:
    """From 1 to `last`, in ratios of about e."""
    m = max(1, int(math.log(last)))
    return [last ** (j / m) for j in range(m + 1)]


def _listed(name: str, values: Any) -> list[Any]:
    if not hasattr(values, "__len__") or len(values) == 0:
        raise ValueError(f"{name}={values!r} is not allowed: give a list of one or more numbers.")
    return list(values)
