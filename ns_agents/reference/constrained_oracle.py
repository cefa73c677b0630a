"""`oracle` on a task with a cost limit."""

import math
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ns_agents.core.compiled import compile_agent
from ns_agents.planning.clock import observe
from ns_agents.planning.leaves import changed
from ns_agents.reference.oracle import Oracle
from ns_envs.gains import optimal_mixes
from ns_envs.kernels.jit import hot, scalars
from ns_envs.kernels.rng import stream_from, uniform
from ns_envs.solvers.constrained import mixed_policy


class MixMemory(NamedTuple):
    clock: np.ndarray
    status: np.ndarray
    first: int
    pair_at: np.ndarray  # for each time from `first`, a row of `pairs`
    pairs: np.ndarray  # (rows, S, 2) a thrifty action and a lavish one
    chance_at: np.ndarray  # likewise, a row of `chances`
    chances: np.ndarray  # (rows, S) of the lavish action


@hot
def act(memory: MixMemory, state: int, t: int) -> int:
    memory.clock[0].t = t
    lavish = uniform(memory.status[0]) < memory.chances[memory.chance_at[t - memory.first], state]
    return memory.pairs[memory.pair_at[t - memory.first], state, int(lavish)]


class ConstrainedOracle(Oracle):
    """Plays the best mix of two policies that keeps the limit in the model as it is now.

    It draws between their actions in each state. Where the two hardly share a state, that would leave it with
    one of them for good, so it follows each in turn for a long spell.
    """

    deterministic = False
    kernels = compile_agent(act, observe)

    def __init__(self, env: gym.Env, seed: int = 0, **common: Any) -> None:
        self._status = scalars(rng=np.uint64)
        super().__init__(env, seed, **common)
        self._status["rng"] = stream_from(self.generator)

    def memory_for(self, times: np.ndarray) -> Any:
        return MixMemory(self._clock, self._status, int(times[0]), *self.solution(times))

    def solve(self, times: np.ndarray) -> tuple[np.ndarray, ...]:
        rows, mixes = optimal_mixes(self.mdp, times, policies=True)
        # A switch loses a little, and a spell runs up a violation in proportion to its length.
        cycle = 2 * math.isqrt(self.mdp.horizon)
        spells = len(mixes.share) + (times % cycle + 0.5 < mixes.share[rows] * cycle)
        chances = np.vstack([mixes.chance, np.zeros(self.n_states), np.ones(self.n_states)], dtype=np.float32)
        pairs = np.stack([mixes.thrifty, mixes.lavish], axis=2)
        new = changed(pairs)
        chance_at = np.where(mixes.overlap[rows] < 1 / cycle, spells, rows)
        return (np.cumsum(new) - 1)[rows], pairs[new], chance_at, chances

    def policy(self) -> np.ndarray:
        self.prepare(now := self._now())
        _, _, first, pair_at, pairs, chance_at, chances = self.memory
        thrifty, lavish = pairs[pair_at[now - first]].T
        return mixed_policy(thrifty, lavish, chances[chance_at[now - first]], self.n_actions)
