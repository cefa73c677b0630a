"""Minimax-Q (Littman, ICML 1994; unverified against the paper), with a floor under its step.

Q(s, a, b)   += step * (r + discount * V(s') - Q(s, a, b))
V(s), pi(s)   = the value and the max-min strategy of the matrix game Q(s, ., .)
step          = max(n ** -decay, least_step), at the n-th play of (s, a, b)
"""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ns_agents.core.agent import Tunable
from ns_agents.core.compiled import CompiledAgent, compile_agent
from ns_agents.games.mixed import act, checked_constants, explored
from ns_envs.env import checked_index
from ns_envs.games.matrix import MatrixGame, matrix_game, solve_matrix
from ns_envs.kernels.jit import hot, scalars
from ns_envs.kernels.rng import stream_from
from ns_envs.model.task import model_of
from ns_envs.scoring import Chunk


class MinimaxMemory(NamedTuple):
    decay: float
    least_step: float
    discount: float
    epsilon: float
    q: np.ndarray  # (S, A, B)
    plays: np.ndarray  # (S, A, B)
    value: np.ndarray
    strategy: np.ndarray  # (S, A)
    stage: MatrixGame
    status: np.ndarray
    opponent_action: np.ndarray  # (1,)


@hot
def observe(
    memory: MinimaxMemory,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
) -> None:
    reply, q, stage = memory.opponent_action[0], memory.q[state], memory.stage
    memory.plays[state, action, reply] += 1
    step = max(memory.plays[state, action, reply] ** -memory.decay, memory.least_step)
    q[action, reply] += step * (
        2 * reward - 1 + memory.discount * memory.value[next_state] - q[action, reply]
    )
    for a in range(q.shape[0]):
        for b in range(q.shape[1]):
            stage.payoff[a, b] = q[a, b]
    memory.value[state] = solve_matrix(stage)[0]
    for a in range(len(q)):
        memory.strategy[state, a] = stage.row_strategy[a]


class MinimaxQ(CompiledAgent):
    """Learns the value of each pair of actions, and plays to make sure of the most that it can.

    This is Minimax-Q (Littman, 1994; unverified), with our own floor under its step. Rewards are mapped onto
    [-1, 1]. These constants are tuned.

    Keyword Args:
        decay (float): The step at the n-th play of a state and pair of actions is `n ** -decay`.
        least_step (float): The floor under that step.
        discount (float): The discount of future values.
        epsilon (float): The share of uniform play.
    """

    told = "opponent's action"
    supports = "game"
    sees_opponent = True
    scales_rewards = True
    kernels = compile_agent(act, observe)
    tunable = {
        "decay": Tunable(0.56, 0.3, 1, log=False),
        "least_step": Tunable(0.072, 0.001, 1),
        "discount": Tunable(0.91, 0.5, 0.99, log=False),
        "epsilon": Tunable(0.0097, 0, 0.4, log=False),
    }

    def __init__(self, env: gym.Env, seed: int = 0, **common: Any) -> None:
        super().__init__(env, seed, **common)
        game: Any = model_of(env)
        S, A, B = self.n_states, self.n_actions, game.n_opponent_actions
        status = scalars(rng=np.uint64)
        status["rng"] = stream_from(self.generator)
        self.memory = MinimaxMemory(
            **checked_constants(self.constants),
            q=np.zeros((S, A, B)),
            plays=np.zeros((S, A, B)),
            value=np.zeros(S),
            strategy=np.full((S, A), 1 / A),
            stage=matrix_game(A, B),
            status=status,
            opponent_action=np.zeros(1, np.int64),
        )

    def observe(self, *step: Any, opponent_action: int | None = None, **named: Any) -> None:
        if opponent_action is None:
            raise ValueError('This agent needs observe(..., opponent_action=info["opponent_action"]).')
        memory = self._memory
        memory.opponent_action[0] = checked_index("opponent_action", opponent_action, memory.q.shape[2])
        super().observe(*step, **named)

    def play(self, core: Any, stop: int, out: Chunk) -> int:
        own = self._memory
        self._memory = own._replace(opponent_action=core.opponent_action)
        try:
            return super().play(core, stop, out)
        finally:
            self._memory = own

    def check_model(self, mdp: Any) -> None:
        if getattr(mdp, "n_opponent_actions", None) != (B := self.memory.q.shape[2]):
            raise ValueError(f"This agent was made for an opponent with {B} actions. Make it from this game.")

    @property
    def q(self) -> np.ndarray:
        """The (S, A, B) values now."""
        return self.memory.q.copy()

    def policy(self) -> np.ndarray:
        return explored(self.memory)
