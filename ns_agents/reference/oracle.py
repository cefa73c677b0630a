"""The snapshot-optimal policy: the reference that relative regret sets to 0."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ns_agents.core.compiled import compile_agent
from ns_agents.planning.clock import ModelAgent, observe
from ns_agents.planning.leaves import best_actions, changed
from ns_envs.kernels.jit import hot

CACHE_BYTES = 2**26  # of solved policies, for each model


class OracleMemory(NamedTuple):
    clock: np.ndarray
    first: int
    policy_at: np.ndarray  # for each time from `first`, a row of `policies`
    policies: np.ndarray  # (rows, S) actions


@hot
def act(memory: OracleMemory, state: int, t: int) -> int:
    memory.clock[0].t = t
    return memory.policies[memory.policy_at[t - memory.first], state]


class Oracle(ModelAgent):
    """Plays the policy that would be optimal if the model stayed as it is now.

    It maximises the gain on a continuing task, the sum of the episode's remaining rewards in the episodic
    setting, and the discounted return up to the horizon on a task that ends. If that discount is 1, it does
    not put off a goal that it can reach now.

    It keeps time, and refuses another model, as a `Planner` does. Solved policies are kept on the model, up
    to 64 MB, so further runs on the same environment need not solve them again.
    """

    told = "snapshot"
    kind = "reference"
    deterministic = True
    kernels = compile_agent(act, observe)

    def __init__(self, env: gym.Env, seed: int = 0, **common: Any) -> None:
        super().__init__(env, seed, **common)
        self.prepare(0)

    def memory_for(self, times: np.ndarray) -> OracleMemory:
        return OracleMemory(self._clock, int(times[0]), *self.solution(times))

    def solve(self, times: np.ndarray) -> tuple[np.ndarray, ...]:
        actions = best_actions(self.mdp, times)
        new = changed(actions)
        return np.cumsum(new, dtype=np.int32) - 1, actions[new]

    def solution(self, times: np.ndarray) -> tuple[np.ndarray, ...]:
        """`solve(times)`, kept with the model."""
        first, kept = int(times[0]), self.mdp.cache.setdefault(f"{self.solve.__qualname__} policies", {})
        solved = kept.get(first)
        if solved is None:
            solved = self.solve(times)
            # Runs read from first to last, so a full cache that evicted would never be hit.
            if sum(array.nbytes for pair in (*kept.values(), solved) for array in pair) <= CACHE_BYTES:
                kept[first] = solved
        return solved
