"""The references of a linear-quadratic task: the optimal controller, random play, and doing nothing."""

from typing import Any

import numpy as np

from ns_agents.control.controller import ControlAgent, LinearController
from ns_agents.control.loop import compile_player
from ns_agents.reference.random_play import RandomAgent
from ns_envs.control.env import LinearQuadraticEnv
from ns_envs.kernels.jit import hot
from ns_envs.scoring import Chunk


@hot
def _learn_nothing(
    memory: Any, Q: Any, R: Any, seen: Any, action: Any, reward: float, next_seen: Any
) -> None:
    pass


_play = compile_player(_learn_nothing)


class OptimalController(LinearController):
    """`oracle` on a linear-quadratic task: u = -K_t x."""

    told = "snapshot"
    kind = "reference"
    deterministic = True

    def gain(self) -> np.ndarray:
        first, block = self.mdp.block_around(self._t)
        return block.K[block.frame_of[self._t - first]] * self.mdp.box

    def advance(self, core: LinearQuadraticEnv, stop: int) -> Chunk:
        gains = core.mdp.block_around(core.t)[1].K * self.mdp.box
        self._move_clock(stop)
        return _play(core, gains, self.offsets(stop - core.t, self.generator))


class RandomControl(RandomAgent):
    """`random` on a linear-quadratic task."""

    def compiles_on(self, core: Any) -> bool:
        return isinstance(core, LinearQuadraticEnv)

    def advance(self, core: Any, stop: int) -> Chunk:
        sampler: Any = self._sampler  # these are the numbers that its `sample` would give
        return _play_blind(core, sampler.np_random.uniform(-1, 1, (stop - core.t, core.mdp.action_size)))


class Idle(ControlAgent):
    """Always plays u = 0. A learner that loses more has done harm."""

    kind = "reference"
    deterministic = True

    def act(self, state: Any, t: int | None = None) -> Any:
        return np.zeros(self.spaces[1].shape or (), np.float32)

    def observe(self, *step: Any, **flags: Any) -> None:
        """It learns nothing."""

    def predict(self, observation: Any, state: Any = None, *_: Any, **__: Any) -> tuple[np.ndarray, Any]:
        return np.tile(self.act(None), (*np.shape(observation)[:-1], 1)), state

    def advance(self, core: LinearQuadraticEnv, stop: int) -> Chunk:
        return _play_blind(core, np.zeros((stop - core.t, core.mdp.action_size)))


def _play_blind(core: LinearQuadraticEnv, actions: np.ndarray) -> Chunk:
    return _play(core, np.zeros((1, core.mdp.action_size, core.mdp.state_size)), actions)
