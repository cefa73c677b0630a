"""Certainty equivalence, on least squares that forget.

With z = (x, u) and y the next state, each step that is not a rescue makes

    G = (1 - 1 / memory) G + z z'      C = (1 - 1 / memory) C + z y'

Every `period` steps, (G + ridge I)^-1 C estimates (A, B)', and the agent takes that plant's optimal
controller. It keeps the old one if there is none. States are in the units of the observations.
"""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ns_agents.control.controller import LinearController
from ns_agents.control.loop import compile_player
from ns_agents.core.agent import Tunable
from ns_envs import checks
from ns_envs.control.env import LinearQuadraticEnv, checked_numbers
from ns_envs.control.riccati import SOLVED, divide, solve
from ns_envs.control.stepping import quadratic
from ns_envs.kernels.jit import hot, kernel
from ns_envs.scoring import Chunk

SAME_COST = 1e-4  # relative; observations are rounded to float32


class Estimate(NamedTuple):
    moments: np.ndarray  # G beside C
    gain: np.ndarray  # (1, m, n)
    counts: np.ndarray  # steps, and those of them that were rescues
    work: np.ndarray  # (z, y)
    box: np.ndarray
    cost_unit: float
    decay: float
    ridge: float
    period: int


@hot
def observe(
    estimate: Estimate,
    Q: np.ndarray,
    R: np.ndarray,
    seen: np.ndarray,
    action: np.ndarray,
    reward: float,
    next_seen: np.ndarray,
) -> None:
    n, moments, work = len(seen), estimate.moments, estimate.work
    for i in range(n):
        work[i] = seen[i] * estimate.box[i]
    cost = quadratic(Q, work[:n]) + quadratic(R, action)
    if abs(cost + reward * estimate.cost_unit) <= SAME_COST * cost:  # a rescue shows in its fee
        for i in range(n):
            work[i], work[len(moments) + i] = seen[i], next_seen[i]
        for j in range(len(action)):
            work[n + j] = action[j]
        for i in range(len(moments)):
            for j in range(len(work)):
                moments[i, j] = estimate.decay * moments[i, j] + work[i] * work[j]
    else:
        estimate.counts[1] += 1
    estimate.counts[0] += 1
    if estimate.counts[0] % estimate.period == 0:
        _replan(moments, estimate.ridge, estimate.box, Q, R, estimate.gain)


@kernel
def _replan(
    moments: np.ndarray, ridge: float, box: np.ndarray, Q: np.ndarray, R: np.ndarray, gain: np.ndarray
) -> None:
    _, m, n = gain.shape
    G, model = np.empty((n + m, n + m, 1)), np.empty((1, n + m, n, 1))
    for i in range(n + m):
        for j in range(n + m):
            G[i, j, 0] = moments[i, j] + ridge * (i == j)
        for j in range(n):
            model[0, i, j, 0] = moments[i, n + m + j]
    divide(G, model)
    A, B, costs, K = np.empty((1, n, n)), np.empty((1, n, m)), np.empty((1, n, n)), np.empty((1, m, n))
    for i in range(n):
        for j in range(n):
            A[0, i, j], costs[0, i, j] = model[0, j, i, 0], box[i] * Q[i, j] * box[j]
        for j in range(m):
            B[0, i, j] = model[0, n + j, i, 0]
    if solve(A, B, costs, R.reshape(1, m, m), np.empty((1, n, n)), K, np.empty((1, m, m)))[0] == SOLVED:
        for j, i in np.ndindex(m, n):
            gain[0, j, i] = K[0, j, i]


_play = compile_player(observe)


class RLS(LinearController):
    """Recursive least squares with certainty-equivalent control, told the costs Q_t and R_t.

    It recognises a rescue by its reward, so it refuses wrappers that change rewards or observations. Its
    defaults come from a small search on the built-in plants; on one with 20 states it did worse than `idle`.

    Args:
        period: The steps between plans.

    Keyword Args:
        memory (float): A tuned constant: about how many steps it remembers.
        exploration (float): A tuned constant: the standard deviation of the Gaussian noise on each action.
        ridge (float): A tuned constant that shrinks the estimate towards 0.
    """

    told = "costs"
    tunable = {
        "memory": Tunable(200, 20, 2000),
        "exploration": Tunable(0.025, 0.005, 0.2),
        "ridge": Tunable(0.001, 1e-5, 0.1),
    }

    def __init__(self, env: gym.Env, seed: int = 0, *, period: int = 10, **common: Any) -> None:
        super().__init__(env, seed, **common)
        mdp, n, m = self.mdp, self.mdp.state_size, self.mdp.action_size
        self.estimate = Estimate(
            moments=np.zeros((n + m, 2 * n + m)),
            gain=np.zeros((1, m, n)),
            counts=np.zeros(2, np.int64),
            work=np.zeros(2 * n + m),
            box=mdp.box,
            cost_unit=mdp.cost_unit,
            decay=1 - 1 / checks.number("memory", self.constants["memory"], 1),
            ridge=self.constants["ridge"],
            period=checks.integer("period", period, 1, 2**62),
        )

    def gain(self) -> np.ndarray:
        return self.estimate.gain[0]

    def offsets(self, count: int, generator: np.random.Generator) -> np.ndarray:
        return generator.normal(0, self.constants["exploration"], (count, self.mdp.action_size))

    def observe(
        self,
        state: Any,
        action: Any,
        reward: float,
        next_state: Any,
        terminated: bool = False,
        truncated: bool = False,
    ) -> None:
        seen, next_seen = self._seen("state", state), self._seen("next_state", next_state)
        pushed = checked_numbers("action", action, (self.mdp.action_size,)).astype(np.float32).clip(-1, 1)
        if not np.isfinite(seen.sum() + next_seen.sum() + pushed.sum() + reward):
            raise ValueError(
                f"The step {(state, action, reward, next_state)} is not allowed: give finite numbers."
            )
        first, block = self.mdp.block_around(self._t)
        frame, rescues = block.frame_of[self._t - first], self.estimate.counts[1]
        observe(self.estimate, block.Q[frame], block.R[frame], seen, pushed, float(reward), next_seen)
        if self.estimate.counts[1] > rescues and not seen.any():  # x = 0 is always safe
            raise ValueError(
                f"reward={reward!r} is not the task's at t={self._t}, and RLS tells a rescue by its reward. "
                'Remove the wrapper that changes rewards, or give act the clock, as in t=info["t"].'
            )
        super().observe()

    def advance(self, core: LinearQuadraticEnv, stop: int) -> Chunk:
        self._move_clock(stop)
        return _play(core, self.estimate.gain, self.offsets(stop - core.t, self.generator), self.estimate)
