"""RestartQ-UCB, Hoeffding form (Mao, Zhang, Zhu, Simchi-Levi and Basar, ICML 2021).

Each epoch starts from Q_h = V_h = H - h, for h = 0 ... H - 1, and acts greedily. The visits to (h, s, a)
form stages of lengths e_1 = H, e_{i+1} = floor((1 + 1/H) e_i). When a stage of n visits ends:

    Q_h(s, a) = min(Q_h(s, a), the stage's mean of r + V_{h+1}(s'), plus bonus / sqrt(n))
    V_h(s)    = max Q_h(s, .)

Outside the episodic setting the stream of steps is cut into pieces of H, with no resets.
"""

import math
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ns_agents.core.agent import Tunable
from ns_agents.core.compiled import CompiledAgent, compile_agent
from ns_agents.parts.greedy import greedy_action, greedy_policy, largest
from ns_envs import checks
from ns_envs.kernels.jit import hot, record, scalars
from ns_envs.kernels.rng import stream_from, uniform

STAGE = record(length=np.int64, visits=np.int64, targets=np.float64)


class RestartQMemory(NamedTuple):
    bonus: float
    epoch_steps: int
    horizon: int
    episodic: bool
    idle_reward: float  # a reward of 0 in scaled units: what each step after a termination is worth
    q: np.ndarray  # (H, S, A)
    values: np.ndarray  # (H + 1, S)
    stages: np.ndarray  # (H, S, A) of STAGE
    status: np.ndarray


@hot
def act(memory: RestartQMemory, state: int, t: int) -> int:
    status = memory.status[0]
    return greedy_action(memory.q[status.h, state], uniform(status))


@hot
def observe(
    memory: RestartQMemory,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
) -> None:
    status = memory.status[0]
    h, depth = status.h, len(memory.q)
    future = (depth - 1 - h) * memory.idle_reward if terminated else memory.values[h + 1, next_state]
    stage = memory.stages[h, state, action]
    stage.visits += 1
    stage.targets += reward + future
    if stage.visits == stage.length:
        optimistic = stage.targets / stage.visits + memory.bonus / math.sqrt(stage.visits)
        memory.q[h, state, action] = min(memory.q[h, state, action], optimistic)
        memory.values[h, state] = largest(memory.q[h, state])
        stage.length += stage.length // depth
        stage.visits, stage.targets = 0, 0.0

    status.h += 1
    if terminated or truncated or status.h == depth:
        status.clock += depth if memory.episodic else status.h
        status.h = 0
        # What was learnt is kept at the horizon, for inspection.
        if status.clock >= status.epoch_end and status.clock != memory.horizon:
            start_epoch(memory)


@hot
def start_epoch(memory: RestartQMemory) -> None:
    status = memory.status[0]
    status.epoch_end = status.clock + memory.epoch_steps
    depth, n_states, n_actions = memory.q.shape
    for h in range(depth):
        for state in range(n_states):
            memory.values[h, state] = depth - h
            for action in range(n_actions):
                memory.q[h, state, action] = depth - h
                stage = memory.stages[h, state, action]
                stage.length, stage.visits, stage.targets = depth, 0, 0.0


class RestartQUCB(CompiledAgent):
    """Optimistic episodic Q-learning that restarts.

    Below, T is the horizon and H is the length of an episode. Each default is the paper's formula times a
    constant in `tunable`, and `preset="paper"` sets those constants to 1. In the episodic setting an epoch
    also counts the steps that a termination skips. The agent does not restart at the horizon.

    Args:
        restarts: The number of epochs: `restart_scale` (SA)^(-1/3) (D / H)^(2/3) T^(1/3). By default the
            variation D is the total budget. The preset takes H times that, because the paper's Lemma 1
            needs a sum over an episode's steps too. We inferred that definition, so it is unverified.
        bonus: The bonus for one visit: `bonus_scale` (H + 1) sqrt(ln(2 / delta)), which is unverified.
            After a stage of n visits it is divided by sqrt(n).
        delta: The confidence level. The default is 1 / T, as in the paper's Remark 2.
        **common: The parameters of `Agent`, and the constants named above and below.

    Keyword Args:
        piece_length (float): Rounded, it is H on a task that has no `episode_length`. Its value under the
            preset is our choice.
    """

    told = "budget"
    has_paper_preset = True
    kernels = compile_agent(act, observe)
    tunable = {
        "bonus_scale": Tunable(0.005, 0.0003, 1),
        "restart_scale": Tunable(0.62, 0.01, 10),
        "piece_length": Tunable(3.1, 1, 20, paper=5),
    }

    def __init__(
        self,
        env: gym.Env,
        seed: int = 0,
        *,
        restarts: int | None = None,
        bonus: float | None = None,
        delta: float | None = None,
        **common: Any,
    ) -> None:
        super().__init__(env, seed, **common)
        if self.episode_length and "piece_length" in common:
            raise ValueError(f"piece_length is not allowed here: episodes last {self.episode_length} steps.")
        depth = self.episode_length or round(checks.number("piece_length", self.constants["piece_length"], 1))
        shape = depth, self.n_states, self.n_actions
        checks.fits_in_memory(
            f"Tables for H={depth}", 32 * math.prod(shape), "Use shorter episodes or pieces."
        )
        n_episodes = -(-self.horizon // depth)

        if restarts is None:
            variation = max(self.budget.total * (depth if self.paper else 1), 1)
            ideal = (variation / depth) ** (2 / 3) * (self.horizon / (self.n_states * self.n_actions)) ** (
                1 / 3
            )
            restarts = min(max(round(self.constants["restart_scale"] * ideal), 1), n_episodes)
        self.restarts = checks.integer("restarts", restarts, 1, n_episodes)
        delta = 1 / self.horizon if delta is None else checks.number("delta", delta, 0, 1, above=True)
        if bonus is None:
            bonus = self.constants["bonus_scale"] * (depth + 1) * math.sqrt(math.log(2 / delta))
        self.bonus = checks.number("bonus", bonus, 0)

        status = scalars(rng=np.uint64, h=int, clock=int, epoch_end=int)
        status["rng"] = stream_from(self.generator)
        self.memory = RestartQMemory(
            bonus=self.bonus,
            epoch_steps=depth * -(-n_episodes // self.restarts),
            horizon=self.horizon,
            episodic=bool(self.episode_length),
            idle_reward=self.ended_reward,
            q=np.zeros(shape),
            values=np.zeros((depth + 1, self.n_states)),
            stages=np.zeros(shape, STAGE),
            status=status,
        )
        start_epoch(self.memory)

    def unit_range(self) -> tuple[float, float]:
        low, high = self.reward_range
        # The steps after a termination pay 0, which optimism must cover.
        return (min(low, 0.0), max(high, 0.0)) if self.may_terminate else (low, high)

    @property
    def q(self) -> np.ndarray:
        """The (H, S, A) optimistic values now, for rewards scaled to [0, 1]."""
        return self.memory.q.copy()

    def policy(self) -> np.ndarray:
        """The policy for the coming step of the episode or piece."""
        return greedy_policy(self.memory.q[self.memory.status["h"][0]])
