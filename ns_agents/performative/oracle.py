"""`oracle` on a performative task."""

from typing import Any, NamedTuple, cast

import gymnasium as gym
import numpy as np

from ns_agents.core.compiled import CompiledAgent, compile_agent
from ns_agents.reference.random_play import observe
from ns_envs import PerformativeMDP
from ns_envs.kernels.jit import hot, scalars
from ns_envs.kernels.rng import stream_from, uniform, weighted_index
from ns_envs.model.task import model_of


class OptimumMemory(NamedTuple):
    edges: np.ndarray  # the first step of each segment, and then the horizon
    phases: np.ndarray  # of each segment
    policies: np.ndarray  # (phases, S, A)
    status: np.ndarray


@hot
def act(memory: OptimumMemory, state: int, t: int) -> int:
    status, edges = memory.status[0], memory.edges
    t = t if t < edges[-1] else t % edges[-1]  # a reset rewinds a clock that has run out
    while not edges[status.segment] <= t < edges[status.segment + 1]:
        status.segment += 1 if t > edges[status.segment] else -1
    return weighted_index(memory.policies[memory.phases[status.segment], state], uniform(status))


class PerformativeOracle(CompiledAgent):
    """Holds the policy of the performative optimum, for the outside world as it is now."""

    told = "snapshot"
    kind = "reference"
    kernels = compile_agent(act, observe)

    def __init__(self, env: gym.Env, seed: int = 0, **common: Any) -> None:
        super().__init__(env, seed, **common)
        self.mdp = cast(PerformativeMDP, model_of(env))
        ends = self.mdp.source
        policies = np.array(
            [self.mdp.performative_optimum(t).policy for t in ends.starts[ends.first_segments]]
        )
        status = scalars(rng=np.uint64, segment=int)
        status["rng"] = stream_from(self.generator)
        self.memory = OptimumMemory(np.append(ends.starts, self.mdp.horizon), ends.phases, policies, status)

    def policy(self) -> np.ndarray:
        return self.mdp.performative_optimum(self._steps % self.mdp.horizon).policy.copy()

    def check_model(self, mdp: Any) -> None:
        """Refuse to be scored on another model. A copy passes."""
        if type(mdp) is not type(self.mdp) or not all(map(np.array_equal, mdp.content(), self.mdp.content())):
            raise ValueError(f"This oracle was made for another model, {self.mdp}. Make it from this one.")
