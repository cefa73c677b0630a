"""What planners and the oracle share: a model, a clock, and preparation for a stretch of steps at a time."""

import abc
import operator
from typing import Any

import gymnasium as gym
import numpy as np

from ns_agents.core.agent import model_of
from ns_agents.core.compiled import CompiledAgent
from ns_agents.planning.leaves import changed, ends
from ns_envs import NonStationaryMDP, checks
from ns_envs.env import checked_index
from ns_envs.kernels.jit import hot, scalars
from ns_envs.model.mdp import check_tabular

STRETCH_CELLS = 2**20  # steps in a stretch times states
SLOW_STRETCH = 256  # steps, where each has a backward induction of its own: Ctrl-C waits for a stretch
COMPARED_TIMES = 8


@hot
def observe(
    memory: Any, state: int, action: int, reward: float, next_state: int, terminated: bool, truncated: bool
) -> None:
    """Advance `memory.clock` as the environment advances its own."""
    clock = memory.clock[0]
    clock.t += 1
    if terminated or truncated:
        clock.t = 0 if clock.rewinds else clock.t + -clock.t % clock.period


class ModelAgent(CompiledAgent):
    """An agent that learns nothing: it acts on the state, the time and the model.

    Its memory has a field `clock`, which its `act` kernel sets to the time it is given. Its constructor ends
    with `prepare(0)`.
    """

    def __init__(self, env: gym.Env, seed: int = 0, **common: Any) -> None:
        mdp = needed_model(self, env)
        super().__init__(env, seed, **common)
        self.mdp = mdp
        self.stretch_steps = int(np.clip(STRETCH_CELLS // mdp.n_states, 1, mdp.source.block_steps))
        if ends(mdp) and changed(*mdp.block(np.arange(self.stretch_steps)).frames).sum() > SLOW_STRETCH:
            self.stretch_steps = SLOW_STRETCH
        self._clock = scalars(t=int, period=int, rewinds=bool)
        self._clock[0] = 0, mdp.episode_length or 1, mdp.always_rewinds
        self._first = self._stop = 0

    @abc.abstractmethod
    def memory_for(self, times: np.ndarray) -> Any:
        """The memory with which to act at some consecutive times."""

    def prepare(self, t: int) -> int:
        t = min(t, self.mdp.horizon - 1)
        if not self._first <= t < self._stop:
            first = t - t % self.stretch_steps
            stop = min(first + self.stretch_steps, self.mdp.horizon)
            self.memory = self.memory_for(np.arange(first, stop))
            self._first, self._stop = first, stop
        return self._stop

    def act(self, state: int, t: int | None = None) -> int:
        """The action at time `t`, which is `info["t"]`. Without it, the agent counts what it observes."""
        if type(state) is not int or not 0 <= state < self.n_states:
            state = checked_index("state", state, self.n_states)
        if t is None:
            t = self._now()
        if type(t) is not int or not self._first <= t < self._stop:
            t = min(checks.integer("t", t), self.mdp.horizon - 1)
            self.prepare(t)
        return self._act(state, t)

    def actions(self, states: Any, t: int) -> np.ndarray:
        """The action in each of `states` at time `t`. The agent's clock stays where it is."""
        now = self._clock.copy()
        try:
            return np.array([self.act(state, t) for state in states], np.int64)
        finally:
            self._clock[:] = now

    def policy(self) -> np.ndarray:
        return np.eye(self.n_actions)[self.actions(range(self.n_states), self._now())]

    def check_model(self, mdp: Any) -> None:
        """Refuse to be scored on a model that is visibly not the one it plans in. A copy passes."""
        if mdp is not self.mdp and not (isinstance(mdp, NonStationaryMDP) and _look_alike(mdp, self.mdp)):
            raise ValueError(
                f"{type(self).__name__} plans in the model that it was made for, {self.mdp}, and this "
                "environment has another. Make it from this environment."
            )

    def _now(self) -> int:
        return self._clock.item(0)[0] % self.mdp.horizon  # a reset rewinds a clock that has run out


def needed_model(agent: ModelAgent, env: gym.Env) -> NonStationaryMDP:
    mdp: Any = model_of(env)
    if mdp:
        check_tabular(mdp, type(agent).__name__)
        return mdp
    raise ValueError(
        f"{type(agent).__name__} needs the model, which only an ns_envs environment has. "
        "Build one with NonStationaryMDP and ns_envs/Tabular-v0, or use a learner."
    )


def _look_alike(one: NonStationaryMDP, other: NonStationaryMDP) -> bool:
    """Whether two models agree in their settings, and in P and r at a few times."""
    settings = operator.attrgetter("n_states", "n_actions", "horizon", "episode_length", "discount")
    if settings(one) != settings(other) or not np.array_equal(one.terminal, other.terminal):
        return False
    return all(
        np.array_equal(one.r(t), other.r(t)) and not (one.P(t, sparse=True) != other.P(t, sparse=True)).nnz
        for t in np.linspace(0, one.horizon - 1, COMPARED_TIMES, dtype=int)
    )
