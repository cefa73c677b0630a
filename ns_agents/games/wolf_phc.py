"""WoLF-PHC (Bowling and Veloso, 2002; unverified against the paper): "win or learn fast" hill climbing.

Q(s, a) += step_size * (r + discount * max Q(s', .) - Q(s, a))
delta    = winning_step if pi(s) . Q(s) > mean_pi(s) . Q(s), and otherwise losing_step
Each other action gives min(pi(s, a), delta / (A - 1)) to a greedy one. mean_pi(s) is the mean over visits.
"""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ns_agents.core.agent import Tunable
from ns_agents.core.compiled import CompiledAgent, compile_agent
from ns_agents.games.mixed import act, checked_constants, explored
from ns_agents.parts.greedy import greedy_action, largest
from ns_envs.kernels.jit import hot, scalars
from ns_envs.kernels.rng import stream_from, uniform


class WolfMemory(NamedTuple):
    step_size: float
    winning_step: float
    losing_step: float
    discount: float
    epsilon: float
    q: np.ndarray
    strategy: np.ndarray
    mean_strategy: np.ndarray
    visits: np.ndarray
    status: np.ndarray


@hot
def observe(
    memory: WolfMemory,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
) -> None:
    q, strategy, mean = memory.q[state], memory.strategy[state], memory.mean_strategy[state]
    q[action] += memory.step_size * (
        2 * reward - 1 + memory.discount * largest(memory.q[next_state]) - q[action]
    )
    memory.visits[state] += 1
    lead = 0.0
    for a in range(len(q)):
        mean[a] += (strategy[a] - mean[a]) / memory.visits[state]
        lead += (strategy[a] - mean[a]) * q[a]
    share = (memory.winning_step if lead > 0 else memory.losing_step) / max(len(q) - 1, 1)
    best, others = greedy_action(q, uniform(memory.status[0])), 0.0
    for a in range(len(q)):
        strategy[a] = max(strategy[a] - share, 0.0) * (a != best)
        others += strategy[a]
    strategy[best] = 1 - others


class WoLFPHC(CompiledAgent):
    """Moves a mixed strategy towards the greedy action, slowly if winning and fast if losing.

    This is WoLF-PHC (Bowling and Veloso, 2002; unverified). It is winning while its strategy is worth more
    than its average strategy so far. Rewards are mapped onto [-1, 1]. These constants are tuned.

    Keyword Args:
        step_size (float): The step of Q-learning.
        winning_step (float): The most probability that moves in one step while it is winning.
        losing_ratio (float): The losing step over the winning one.
        discount (float): The discount of future values.
        epsilon (float): The share of uniform play.
    """

    supports = ("game", "continuing")
    scales_rewards = True
    kernels = compile_agent(act, observe)
    tunable = {
        "step_size": Tunable(0.64, 0.01, 1),
        "winning_step": Tunable(0.02, 0.0001, 0.5),
        "losing_ratio": Tunable(4.4, 2, 16),
        "discount": Tunable(0.94, 0.5, 0.99, log=False),
        "epsilon": Tunable(0.089, 0, 0.4, log=False),
    }

    def __init__(self, env: gym.Env, seed: int = 0, **common: Any) -> None:
        super().__init__(env, seed, **common)
        settings = checked_constants({k: v for k, v in self.constants.items() if k != "losing_ratio"})
        uniform_play = np.full((self.n_states, self.n_actions), 1 / self.n_actions)
        status = scalars(rng=np.uint64)
        status["rng"] = stream_from(self.generator)
        self.memory = WolfMemory(
            **settings,
            losing_step=self.constants["losing_ratio"] * settings["winning_step"],
            q=0 * uniform_play,
            strategy=uniform_play,
            mean_strategy=uniform_play.copy(),
            visits=np.zeros(self.n_states),
            status=status,
        )

    def policy(self) -> np.ndarray:
        return explored(self.memory)
