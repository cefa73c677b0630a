"""`oracle` where it holds one random policy for each phase of the model."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ns_agents.core.compiled import CompiledAgent, compile_agent
from ns_agents.reference.random_play import observe
from ns_envs.kernels.jit import hot, scalars
from ns_envs.kernels.rng import stream_from, uniform, weighted_index
from ns_envs.model.task import model_of


class PhasedMemory(NamedTuple):
    edges: np.ndarray  # the first step of each segment, and then the horizon
    phases: np.ndarray  # of each segment
    policies: np.ndarray  # (phases, S, A)
    status: np.ndarray


@hot
def act(memory: PhasedMemory, state: int, t: int) -> int:
    status, edges = memory.status[0], memory.edges
    t = t if t < edges[-1] else t % edges[-1]  # a reset rewinds a clock that has run out
    while not edges[status.segment] <= t < edges[status.segment + 1]:
        status.segment += 1 if t > edges[status.segment] else -1
    return weighted_index(memory.policies[memory.phases[status.segment], state], uniform(status))


class PhasedOracle(CompiledAgent):
    """A subclass's constructor calls `hold`."""

    told = "snapshot"
    kind = "reference"
    kernels = compile_agent(act, observe)

    def __init__(self, env: gym.Env, seed: int = 0, **common: Any) -> None:
        super().__init__(env, seed, **common)
        self.mdp: Any = model_of(env)

    def hold(self, starts: np.ndarray, phases: np.ndarray, policies: list[np.ndarray]) -> None:
        """From `starts[i]` on, play `policies[phases[i]]`."""
        status = scalars(rng=np.uint64, segment=int)
        status["rng"] = stream_from(self.generator)
        self.memory = PhasedMemory(np.append(starts, self.mdp.horizon), phases, np.array(policies), status)

    def policy(self) -> np.ndarray:
        edges, phases, policies, _ = self.memory
        return policies[phases[edges.searchsorted(self._steps % self.mdp.horizon, "right") - 1]].copy()

    def check_model(self, mdp: Any) -> None:
        """Refuse to be scored on another model. A copy passes."""
        if type(mdp) is not type(self.mdp) or not all(map(np.array_equal, mdp.content(), self.mdp.content())):
            raise ValueError(f"This oracle was made for another model, {self.mdp}. Make it from this one.")
