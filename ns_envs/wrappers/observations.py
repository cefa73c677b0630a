"""What the agent sees besides, or in place of, the state's index.

Each gives a flat float32 `Box`, which SB3's `MlpPolicy` takes, and they stack. An index becomes one-hot,
so put `ObserveFeatures` innermost.
"""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from ns_envs import checks
from ns_envs.env import ModelEnv, NonStationaryEnv
from ns_envs.model import inputs
from ns_envs.model.sources import BLOCK_STEPS, time_blocks
from ns_envs.wrappers.drift import DriftParameters
from ns_envs.wrappers.reading import Drift, ParameterReader


class _Appending(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Appends `_extras(t)` to the flattened observation, where t is the step about to be taken."""

    def __init__(self, env: gym.Env, **arguments: Any) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, **arguments)
        gym.Wrapper.__init__(self, env)
        self._drift = _drift_of(env, type(self).__name__)
        self._inner_space = env.observation_space

    def _declare(self, low: Any, high: Any) -> None:
        flat = gym.spaces.flatten_space(self._inner_space)
        if not isinstance(flat, gym.spaces.Box):
            raise ValueError(f"{type(self).__name__} cannot flatten the observations {self._inner_space}.")
        low, high = np.append(flat.low, low), np.append(flat.high, high)
        self.observation_space = gym.spaces.Box(low.astype(np.float32), high.astype(np.float32))

    def _extras(self, t: int) -> Any:
        raise NotImplementedError

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._extended(observation, info["t"]), info

    def step(self, action: Any) -> tuple[np.ndarray, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._extended(observation, info["t"]), reward, terminated, truncated, info

    def _extended(self, observation: Any, t: int) -> np.ndarray:
        flat: Any = gym.spaces.flatten(self._inner_space, observation)
        return np.concatenate([flat, self._extras(t)], dtype=np.float32)


class ObserveTime(_Appending):
    """Appends t / horizon."""

    reveals = "time"

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._declare(0, 1)

    def _extras(self, t: int) -> Any:
        return [min(t / self._drift.horizon, 1.0)]


class ObserveStage(_Appending):
    """Appends the share of its `episode_length` that the episode has used. Any agent could count it."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._length: int = getattr(self._drift, "episode_length", None) or 0
        if not self._length:
            raise ValueError("ObserveStage needs episodes of fixed length. Pass episode_length= to gym.make.")
        self._declare(0, 1)

    def _extras(self, t: int) -> Any:
        return [t % self._length / self._length]


class ObserveParameters(_Appending):
    """Appends the parameters in force at the next step, in their own units.

    Args:
        names: The parameters to show; all of them by default.

    Attributes:
        parameter_names (list[str]): Their names, in the order in which they are appended.
    """

    reveals = "parameters"

    def __init__(self, env: gym.Env, names: Sequence[str] | None = None) -> None:
        super().__init__(env, names=names)
        self._reader = _reader(self._drift, names)
        self.parameter_names = self._reader.names
        self._declare(*_parameter_bounds(self._reader))

    def _extras(self, t: int) -> Any:
        return self._reader.at(t)


class ObserveChange(_Appending):
    """Appends 1 if the model has jumped since the last step taken, and otherwise 0.

    A notice that is due at the end of an episode is repeated by the unseeded reset that follows.

    Args:
        sizes: Also append how far each parameter has moved since then, which shows gradual drift too.
    """

    reveals = "changes"

    def __init__(self, env: gym.Env, sizes: bool = False) -> None:
        super().__init__(env, sizes=sizes)
        self._change_points = self._drift.change_points()
        self._reader = _reader(self._drift, None) if sizes else None
        self._shown: np.ndarray | None = None  # the regime's number and the parameters, as last observed
        self._acted: np.ndarray | None = None  # the same at the last step taken
        width = np.zeros(0) if self._reader is None else np.ptp(_parameter_bounds(self._reader), axis=0)
        self._declare(np.append(0, -width), np.append(1, width))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        if seed is not None:
            self._acted = None
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[np.ndarray, Any, bool, bool, dict[str, Any]]:
        self._acted = self._shown
        return super().step(action)

    def _extras(self, t: int) -> Any:
        regime = [self._change_points.searchsorted(t, side="right")]
        self._shown = np.concatenate([regime, () if self._reader is None else self._reader.at(t)])
        change = self._shown - (self._shown if self._acted is None else self._acted)
        change[0] = change[0] != 0
        return change


class ObserveFeatures(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Replaces the state's index with a vector of features. Apply it before the wrappers that append.

    Args:
        features: A row for each state. The default is `mdp.features`, or one-hot if the model has none.
    """

    def __init__(self, env: gym.Env, features: Any = None) -> None:
        plain = None if features is None else inputs.numbers("features", features).tolist()
        gym.utils.RecordConstructorArgs.__init__(self, features=plain, _disable_deepcopy=True)
        gym.ObservationWrapper.__init__(self, env)
        space = env.observation_space
        if not isinstance(space, gym.spaces.Discrete):
            raise ValueError(
                f"ObserveFeatures needs a state's index, not {space}. Apply it before the others."
            )
        if features is None and isinstance(env.unwrapped, NonStationaryEnv):
            features = env.unwrapped.mdp.features
        self._table = None if features is None else _feature_table(features, int(space.n))
        if self._table is None:
            self.observation_space = gym.spaces.Box(0, 1, (int(space.n),))
        else:
            self.observation_space = gym.spaces.Box(*_bounds(self._table))

    def observation(self, observation: Any) -> np.ndarray:
        if self._table is None:
            return np.asarray(gym.spaces.flatten(self.env.observation_space, observation), np.float32)
        return self._table[observation].copy()


def _feature_table(features: Any, n_states: int) -> np.ndarray:
    table = np.array(features, np.float32)
    if table.ndim not in (1, 2) or len(table) != n_states or not np.isfinite(table).all():
        raise ValueError(
            f"features has shape {table.shape}: give finite numbers for each of {n_states} states."
        )
    return table.reshape(n_states, -1)


def _drift_of(env: gym.Env, wrapper_name: str) -> Drift:
    while isinstance(env, gym.Wrapper) and not isinstance(env, DriftParameters):
        env = env.env
    if isinstance(env, DriftParameters):
        return env
    if isinstance(env, ModelEnv):
        return env.mdp
    raise ValueError(
        f"{wrapper_name} needs an ns-envs environment, or one inside DriftParameters, not {env}."
    )


def _reader(drift: Drift, names: Sequence[str] | None) -> ParameterReader:
    available = list(drift.parameters(0))
    chosen = available if names is None else [names] if isinstance(names, str) else list(names)
    checks.known_names("parameter", chosen, available)
    if not chosen:
        raise ValueError("There is no named parameter to observe. ObserveTime works on any model.")
    return ParameterReader(drift, chosen)


def _bounds(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bounds on each column that include [0, 1], since Gymnasium warns of a `Box` with no width."""
    return rows.min(axis=0, initial=0), rows.max(axis=0, initial=1)


def _parameter_bounds(reader: ParameterReader) -> tuple[np.ndarray, np.ndarray]:
    blocks = time_blocks(0, reader.drift.horizon, BLOCK_STEPS)
    return _bounds(np.concatenate([_bounds(reader.rows(times)) for times in blocks]))
