"""Differential Q-learning (Wan, Naik and Sutton, ICML 2021), with a constant step so that it tracks drift.

error    = r - gain + max Q(s', .) - Q(s, a)
Q(s, a) += step_size * error
gain    += gain_ratio * step_size * error
"""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ns_agents.core.agent import Tunable
from ns_agents.core.compiled import CompiledAgent, compile_agent
from ns_agents.parts import endings
from ns_agents.parts.endings import baseline, return_ends
from ns_agents.parts.greedy import greedy_action, greedy_policy, largest
from ns_envs import checks
from ns_envs.kernels.jit import hot, scalars
from ns_envs.kernels.rng import stream_from, uniform


class QMemory(NamedTuple):
    step_size: float
    gain_ratio: float
    epsilon: float
    q: np.ndarray
    status: np.ndarray


@hot
def act(memory: QMemory, state: int, t: int) -> int:
    status, values = memory.status[0], memory.q[state]
    if uniform(status) < memory.epsilon:
        return int(uniform(status) * len(values))
    return greedy_action(values, uniform(status))


@hot
def observe(
    memory: QMemory,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
) -> None:
    status = memory.status[0]
    future = 0.0 if return_ends(status, terminated, truncated) else largest(memory.q[next_state])
    change = memory.step_size * (reward - baseline(status) + future - memory.q[state, action])
    memory.q[state, action] += change
    if status.episodic:  # the gain is then only a baseline: the mean reward keeps the targets small
        status.gain += memory.step_size * memory.gain_ratio * (reward - status.gain)
    else:
        status.gain += memory.gain_ratio * change


class QLearning(CompiledAgent):
    """Epsilon-greedy differential Q-learning with a constant step.

    Ties are broken at random. In the episodic setting the gain is only a baseline, and follows the mean
    reward. There is no preset.

    Args:
        first_gain: Where the gain starts: the top of the reward range if that is known, or else 0.
            A high start lowers the value of every action tried, so that the others are tried too.
        **common: The parameters of `Agent`, and the tuned constants below, each of which is at most 1.

    Keyword Args:
        step_size (float): The step of the action values.
        gain_ratio (float): The step of the gain, as a share of `step_size`.
        epsilon (float): The chance of a random action.
    """

    kernels = compile_agent(act, observe)
    tunable = {
        "step_size": Tunable(0.36, 0.005, 1),
        "gain_ratio": Tunable(0.0033, 0.0001, 1),
        "epsilon": Tunable(0.042, 0, 0.5, log=False),
    }

    def __init__(
        self, env: gym.Env, seed: int = 0, *, first_gain: float | None = None, **common: Any
    ) -> None:
        super().__init__(env, seed, **common)
        settings = {name: checks.number(name, self.constants[name], 0, 1) for name in QLearning.tunable}
        if first_gain is None:
            first_gain = self.reward_range[1] if self._reward_range else 0.0
        status = scalars(rng=np.uint64, **endings.FIELDS)
        status["rng"], status["episodic"] = stream_from(self.generator), bool(self.episode_length)
        status["terminates"] = endings.known_to_terminate(env)
        status["gain"] = checks.number("first_gain", first_gain)
        self.memory = QMemory(**settings, q=np.zeros((self.n_states, self.n_actions)), status=status)

    @property
    def q(self) -> np.ndarray:
        """The (S, A) action values now."""
        return self.memory.q.copy()

    @property
    def gain(self) -> float:
        """The estimate of the best average reward."""
        return float(self.memory.status["gain"][0])

    def policy(self) -> np.ndarray:
        epsilon = self.memory.epsilon
        return (1 - epsilon) * greedy_policy(self.memory.q) + epsilon / self.n_actions
