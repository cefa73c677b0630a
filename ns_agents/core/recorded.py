"""The environment that `run` hands to a loop written in Python."""

import functools
from collections.abc import Callable
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from ns_agents.core.record import Recorder
from ns_envs.model.sources import BLOCK_STEPS
from ns_envs.scoring import Chunk
from ns_envs.wrappers import guards

PENDING_BYTES = 2**24
FIELDS = len(Chunk._fields)
CUT_SHORT = (
    "The return of an episode that is cut short cannot be compared with those of whole ones. Reset only "
    "when the task ends an episode, or give the task itself a TimeLimit, which then holds for every agent."
)


class Recorded(gym.Wrapper):
    """Feeds a `Recorder`. Only its first reset is seeded, with the run's seed, whatever the caller passes."""

    def __init__(self, env: gym.Env, seed: int, recorder: Recorder, altered: bool) -> None:
        super().__init__(env)
        self.t = 0
        self.finished = False
        self._seed: int | None = seed
        self._recorder, self._mdp = recorder, recorder.scorer.mdp
        self._core: Any = env.unwrapped
        self._bare = not altered and isinstance(env.observation_space, gym.spaces.Discrete)
        self._one_episode = self._mdp is not None and self._mdp.always_rewinds
        self._as_state, self._as_action = _encoder(env.observation_space), _encoder(env.action_space)
        self._room = min(1 + PENDING_BYTES // step_bytes(env, self._mdp), BLOCK_STEPS)
        self._pending: list[Any] = []  # the fields of one step after another
        self._due = min(self._room, recorder.horizon)  # the time of the next flush
        self._state: Any = None
        self._ended: bool | None = None  # whether the last step ended the episode; None after a reset

    def totals(self) -> dict[str, float]:
        """Each series of the task's scorer, summed over the steps so far."""
        self._flush()
        return dict(self._recorder.totals)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        if self._seed is None and not self.finished:
            if self._mdp and guards.under_way(self._mdp, self._core.cursors)[0]:
                raise ValueError(f"The agent or its wrapper called reset() at t={self.t}. {guards.RESTARTS}")
            if self._ended is False and not self._mdp:
                raise ValueError(f"The agent or its wrapper called reset() at t={self.t}. {CUT_SHORT}")
        observation, info = self.env.reset(seed=self._seed)
        self._seed = self._ended = None
        self._state = self._core.state if self._mdp else self._as_state(observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        if self._ended is not False:
            self._check_reset()
        result = self.env.step(action)
        if self.finished:
            return result
        observation, reward, terminated, truncated, info = result
        t, state = self.t, self._state
        self._ended = ended = bool(terminated or truncated)
        if self._bare and info["t"] == t + 1:  # it shows the model's own state, and hides no step
            self.t, self._state = t + 1, observation
            action, mean = int(action), info["expected_reward"]
        elif self._mdp is None:
            self.t, self._state = t + 1, self._as_state(observation)
            action, mean = self._as_action(action), float(reward)
        else:
            guards.check_step(self._core, t, info, terminated, truncated)
            self.t, self._state, action = self._core.position()
            mean = info["expected_reward"]
        self._pending += t, state, action, float(reward), mean, ended
        if self.t >= self._due or (ended and self._one_episode):
            self.finished = self.t >= self._recorder.horizon or (ended and self._one_episode)
            self._flush()
        return result

    def _check_reset(self) -> None:
        if self._seed is not None:
            raise gym.error.ResetNeeded("The run has not begun. Call reset() before step().")
        if self._ended and not (self._mdp or self.finished):  # each further step would pass for an episode
            raise gym.error.ResetNeeded(f"The episode ended at t={self.t}. Call reset() before step().")

    def _flush(self) -> None:
        if self._pending:
            self._recorder.add(Chunk._make(np.array(self._pending[i::FIELDS]) for i in range(FIELDS)))
            self._pending.clear()
            self._due = min(self.t + self._room, self._recorder.horizon)


def step_bytes(env: gym.Env, mdp: Any) -> int:
    """About what a recorded step takes. With a model, states and actions are recorded as it has them."""
    played = env.unwrapped if mdp else env
    spaces = played.observation_space, played.action_space
    arrays = (space for space in spaces if space.is_np_flattenable and space.shape != ())
    return 48 + sum(gym.spaces.flatdim(space) * np.dtype(space.dtype).itemsize for space in arrays)


def _encoder(space: gym.Space) -> Callable[[Any], Any]:
    """An index as it is, an array as a copy, a tuple or dict flattened, and anything else as -1."""
    if isinstance(space, gym.spaces.Discrete):
        return int
    if isinstance(space, gym.spaces.Box | gym.spaces.MultiDiscrete | gym.spaces.MultiBinary):
        return lambda value: np.array(value, space.dtype).reshape(space.shape)
    return functools.partial(gym.spaces.flatten, space) if space.is_np_flattenable else lambda value: -1
