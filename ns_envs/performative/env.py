"""The environment of a `PerformativeMDP`, and a batch of its copies."""

from typing import Any

import numpy as np

from ns_envs.env import NonStationaryEnv
from ns_envs.kernels.batch import NONE
from ns_envs.performative.model import PerformativeMDP
from ns_envs.performative.stepping import CURSOR, World, reacting_step
from ns_envs.vector import NonStationaryVectorEnv


class PerformativeEnv(NonStationaryEnv):
    """Samples a `PerformativeMDP`, as `NonStationaryEnv` does its model.

    Start
        A reset that rewinds or sets the clock also clears the exposure. Any other keeps both.
    Info
        `"exposure"` is that of the next step. It is for analysis: agents are not meant to see it.
    """

    mdp: Any
    model_class, cursor_type = PerformativeMDP, CURSOR
    step_kernel = staticmethod(reacting_step)
    _world: tuple[int, int, World | None] = (0, 0, None)

    @property
    def exposure(self) -> float:
        return self.cursors.item(0)[3]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        state, info = super().reset(seed=seed, options=options)
        if info["t"] == 0 or options:
            self.cursors["exposure"] = 0
        return state, info | {"exposure": self.exposure}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        outcome = NonStationaryEnv.step(self, action)
        outcome[4]["exposure"] = self.cursors.item(0)[3]
        return outcome

    def world_around(self, t: int) -> tuple[int, int, Any]:
        if not self._world[0] <= t < self._world[1]:
            steps = self.mdp.source.block_steps
            first = t - t % steps
            self._world = first, first + steps, self.mdp.world(np.arange(first, first + steps))
        return self._world

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_world": PerformativeEnv._world}

    def _shown_model(self) -> Any:
        return self.mdp.snapshot(self.exposure, self.t)


class PerformativeVectorEnv(NonStationaryVectorEnv):
    """Each copy has an exposure of its own."""

    mdp: Any

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        states, info = super().reset(seed=seed, options=options)
        return states, self._with_exposure(info)

    def _restart(self, mask: np.ndarray, clock: int) -> None:
        super()._restart(mask, clock)
        if clock != NONE:
            self.cursors["exposure"][mask] = 0

    def _info(self, has_time: np.ndarray, has_reward: np.ndarray) -> dict[str, Any]:
        return self._with_exposure(super()._info(has_time, has_reward))

    def _with_exposure(self, info: dict[str, Any]) -> dict[str, Any]:
        exposures = self.cursors["exposure"]
        exposures *= info["t"] > 0  # every reset, the automatic ones too, comes this way before the next step
        info["exposure"], info["_exposure"] = exposures.copy(), info["_t"].copy()
        return info

    def _world(self, times: np.ndarray) -> World:
        return self.mdp.world(times)
