"""What `oracle` and `rls` share on a linear-quadratic task: the model, a clock, and a linear controller."""

import abc
from typing import Any

import gymnasium as gym
import numpy as np

from ns_agents.control.loop import control
from ns_agents.core.agent import Agent, model_of
from ns_agents.core.traits import check_supported
from ns_envs import LinearQuadraticMDP, checks
from ns_envs.control.env import LinearQuadraticEnv, checked_numbers

COMPARED_TIMES = 8


class ControlAgent(Agent):
    """An agent for linear-quadratic tasks, which `run` plays in compiled code through its `advance`."""

    supports = LinearQuadraticMDP.setting

    def __init__(self, env: gym.Env, seed: int = 0, **common: Any) -> None:
        check_supported(type(self), model_of(env))
        super().__init__(env, seed, **common)

    def compiles_on(self, core: Any) -> bool:
        return isinstance(core, LinearQuadraticEnv)

    def table_shape(self) -> tuple[int, int]:
        return 0, 0

    def policy(self) -> np.ndarray:
        raise ValueError(
            "policy() is a table, and these states are continuous. Use predict, and no checkpoints."
        )


class LinearController(ControlAgent):
    """Reads something of the model at each step, so it needs the task's own observations and actions."""

    def __init__(self, env: gym.Env, seed: int = 0, **common: Any) -> None:
        super().__init__(env, seed, **common)
        bare: Any = env.unwrapped
        if self.spaces != (bare.observation_space, bare.action_space):
            raise ValueError(
                f"{type(self).__name__} needs the task's own observations and actions, not {self.spaces}. "
                "Remove the wrapper that changes them."
            )
        self.mdp: LinearQuadraticMDP = bare.mdp
        self._t = 0

    @abc.abstractmethod
    def gain(self) -> np.ndarray:
        """The matrix that multiplies an observation at the agent's clock."""

    def offsets(self, count: int, generator: np.random.Generator) -> np.ndarray:
        """What is added to the next actions."""
        return np.zeros((count, self.mdp.action_size))

    def act(self, state: Any, t: int | None = None) -> Any:
        """The action at time `t`, which is `info["t"]`. Without it, the agent counts what it observes."""
        if t is not None:
            self._t = t if type(t) is int and t >= 0 else checks.integer("t", t)
        return self._action(state, self.offsets(1, self.generator)[0])

    def observe(self, *step: Any, **flags: Any) -> None:
        self._move_clock(self._t + 1)

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[np.ndarray, Any]:
        """Stable-Baselines3's interface to the present controller, for one observation or a batch."""
        rows = np.atleast_2d(observation)
        offsets = self.offsets(len(rows), self._predict_generator) * (not deterministic)
        actions = np.array(list(map(self._action, rows, offsets)))
        return actions if np.ndim(observation) == 2 else actions[0], state

    def check_model(self, mdp: Any) -> None:
        """Refuse to be scored on a model that is visibly not the one it reads. A copy passes."""
        if not isinstance(mdp, LinearQuadraticMDP) or not all(
            map(np.array_equal, _sample(mdp), _sample(self.mdp))
        ):
            raise ValueError(
                f"{type(self).__name__} reads the model that it was made for, {self.mdp}, and this "
                "environment has another. Make it from this environment."
            )

    def _move_clock(self, t: int) -> None:
        self._t = t % self.mdp.horizon  # a reset rewinds a clock that has run out

    def _seen(self, name: str, observation: Any) -> np.ndarray:
        return checked_numbers(name, observation, self.mdp.box.shape).astype(np.float32)

    def _action(self, observation: Any, offset: np.ndarray) -> np.ndarray:
        action = np.empty(len(offset), np.float32)
        control(self.gain(), self._seen("state", observation), offset, action)
        return action


def _sample(mdp: LinearQuadraticMDP) -> list[Any]:
    return [*mdp.rules, *mdp.block(np.linspace(0, mdp.horizon - 1, COMPARED_TIMES, dtype=int))]
