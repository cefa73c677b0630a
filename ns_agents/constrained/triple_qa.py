"""Triple-QA (Wei, Liu and Ying, 2022): optimistic Q-learning of reward and of thrift, with a virtual queue.

With H = T^(1/6), gamma = 1 - 1/H and chi = T^(1/3), on a pair's n-th visit in a frame of T^(2/3) steps:

alpha    = (chi + 1) / (chi + n)
bonus    = kappa * sqrt(8 * alpha * ln(sqrt(2) * T))
Q(s, a) += alpha * (r + gamma * V(s') + bonus - Q(s, a))
C(s, a) += alpha * (1 - c + gamma * W(s') + bonus - C(s, a))

The kept tables take both values if neither would rise. The action maximises kept Q + (Z / H) * kept C, and V
and W are the kept values of that action. A frame ends with

Z = max(0, Z + 1 - b + tightening - the frame's mean of kept C(s, a) / H)

and then every table starts again at H, which is how it follows drift.
"""

import math
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ns_agents.core.agent import Tunable
from ns_agents.core.compiled import CompiledAgent, compile_agent
from ns_agents.parts.greedy import greedy_action, greedy_policy
from ns_envs.kernels.jit import hot, scalars
from ns_envs.kernels.rng import stream_from, uniform

REWARD, THRIFT = 0, 1


class TripleMemory(NamedTuple):
    span: float  # H
    chi: float
    bonus: float  # at alpha = 1
    tightening: float
    frame: int
    running: np.ndarray  # (S, A, 2) Q and C
    kept: np.ndarray  # (S, A, 2)
    scores: np.ndarray  # (S, A) what the action maximises
    values: np.ndarray  # (S, 2) V and W
    visits: np.ndarray
    status: np.ndarray


@hot
def act(memory: TripleMemory, state: int, t: int) -> int:
    return greedy_action(memory.scores[state], uniform(memory.status[0]))


@hot
def observe(
    memory: TripleMemory,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
    cost: float,
    cost_limit: float,
) -> None:
    status, running, kept = memory.status[0], memory.running[state, action], memory.kept[state, action]
    memory.visits[state, action] += 1
    alpha = (memory.chi + 1) / (memory.chi + memory.visits[state, action])
    bonus, gamma = memory.bonus * math.sqrt(alpha), 1 - 1 / memory.span
    for table, paid in enumerate((reward, 1 - cost)):
        running[table] += alpha * (paid + gamma * memory.values[next_state, table] + bonus - running[table])
    if running[REWARD] <= kept[REWARD] and running[THRIFT] <= kept[THRIFT]:
        kept[REWARD], kept[THRIFT] = running[REWARD], running[THRIFT]
        memory.scores[state, action] = kept[REWARD] + status.queue / memory.span * kept[THRIFT]
    best = greedy_action(memory.scores[state], 0.0)
    for table in range(2):
        memory.values[state, table] = memory.kept[state, best, table]

    status.shortfall += 1 - cost_limit - kept[THRIFT] / memory.span
    status.steps += 1
    if status.steps == memory.frame:
        queue = status.queue + memory.tightening + status.shortfall / memory.frame
        status.queue = queue if queue > 0 else 0.0
        _start_frame(memory)


@hot
def _start_frame(memory: TripleMemory) -> None:
    status, span = memory.status[0], memory.span
    status.steps, status.shortfall = 0, 0.0
    for state in range(len(memory.scores)):
        memory.values[state, REWARD] = memory.values[state, THRIFT] = span
        for action in range(memory.scores.shape[1]):
            memory.scores[state, action], memory.visits[state, action] = span + status.queue / span * span, 0
            for table in range(2):
                memory.running[state, action, table] = memory.kept[state, action, table] = span


class TripleQA(CompiledAgent):
    """Optimistic Q-learning in frames, with a virtual queue of the shortfall in thrift.

    This is Triple-QA (Wei, Liu and Ying, 2022). Thrift is 1 less the cost, and every table starts afresh in
    each frame. With the published bonus it plays like `random`, so there is no `preset="paper"`.

    Keyword Args:
        kappa (float): A tuned constant that scales the bonus. The published one is at least 1.
        tightening (float): A tuned constant: the margin by which it aims below the limit. The published one
            is about 100 at the default horizon.
        frame_scale (float): A tuned multiple of the published length of a frame.
    """

    constrained = True
    scales_rewards = True
    kernels = compile_agent(act, observe)
    tunable = {
        "kappa": Tunable(0.00018, 0.00001, 0.1),
        "tightening": Tunable(0.037, 0, 0.1, log=False),
        "frame_scale": Tunable(0.59, 0.1, 10),
    }

    def __init__(self, env: gym.Env, seed: int = 0, **common: Any) -> None:
        super().__init__(env, seed, **common)
        horizon, shape, constants = self.horizon, (self.n_states, self.n_actions), self.constants
        status = scalars(rng=np.uint64, queue=float, shortfall=float, steps=int)
        status["rng"], span = stream_from(self.generator), horizon ** (1 / 6)
        self.memory = TripleMemory(
            span=span,
            chi=horizon ** (1 / 3),
            bonus=constants["kappa"] * math.sqrt(8 * math.log(math.sqrt(2) * horizon)),
            tightening=constants["tightening"],
            frame=min(max(round(constants["frame_scale"] * horizon ** (2 / 3)), 1), horizon),
            running=np.full((*shape, 2), span),
            kept=np.full((*shape, 2), span),
            scores=np.full(shape, span),
            values=np.full((self.n_states, 2), span),
            visits=np.zeros(shape),
            status=status,
        )

    def policy(self) -> np.ndarray:
        return greedy_policy(self.memory.scores)

    def diagnostics(self) -> dict[str, float]:
        return {"price": float(self.memory.status["queue"][0] / self.memory.span)}
