"""Schedules on the attributes of any environment."""

import numbers
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from ns_envs import checks
from ns_envs.env import NonStationaryEnv, requested_clock
from ns_envs.schedules import as_schedule
from ns_envs.wrappers.reading import ParameterReader

# Attributes of Gymnasium's own environments that their equations divide by.
_POSITIVE = {"CartPoleEnv": ("masscart", "masspole", "length"), "PendulumEnv": ("m", "l")}
_DERIVED: dict[str, dict[str, Callable[[Any], float]]] = {
    "CartPoleEnv": {
        "total_mass": lambda env: env.masspole + env.masscart,
        "polemass_length": lambda env: env.masspole * env.length,
    }
}


class DriftParameters(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Sets attributes of the bare environment from schedules before every step.

    There are no oracles: nothing here knows the environment's transitions, so there is no P_t, J*_t or
    regret. The clock is that of every ns-envs task: `info["t"]` is the time of the next step, a seeded
    reset rewinds, an unseeded one does not, and the horizon truncates.

    Args:
        schedules: A schedule for each attribute; keywords do the same. A dotted name such as
            "model.opt.gravity.2" reaches into objects and arrays.
        always_rewinds: Rewind at every reset, for drift within an episode.
        refresh: Called with the bare environment after each change, to recompute derived values.
            CartPole's are recomputed without it.
    """

    keeps_clock = True
    episode_length = None

    def __init__(
        self,
        env: gym.Env,
        schedules: Mapping[str, Any] | None = None,
        *,
        horizon: int = 100_000,
        drift_seed: int = 0,
        always_rewinds: bool = False,
        refresh: Callable[[Any], None] | None = None,
        **more_schedules: Any,
    ) -> None:
        given = {name: as_schedule(x, name) for name, x in {**(schedules or {}), **more_schedules}.items()}
        self.horizon = checks.integer("horizon", horizon, 1)
        gym.utils.RecordConstructorArgs.__init__(
            self,
            schedules=given,
            horizon=self.horizon,
            drift_seed=checks.integer("drift_seed", drift_seed),
            always_rewinds=always_rewinds,
            refresh=refresh,
        )
        gym.Wrapper.__init__(self, env)
        if isinstance(env.unwrapped, NonStationaryEnv):
            raise ValueError(
                "To keep the oracles, give these schedules to ns_envs/<Family>-Custom-v0 instead."
            )
        inner = env
        while isinstance(inner, gym.Wrapper):
            if isinstance(inner, DriftParameters):
                raise ValueError("Two DriftParameters would keep two clocks. Give every schedule to one.")
            inner = inner.env
        if not given:
            raise ValueError("Give at least one schedule, as in DriftParameters(env, gravity=Ramp(9.8, 20)).")
        self._classes = [cls.__name__ for cls in type(env.unwrapped).__mro__]
        positive = {name for cls in self._classes for name in _POSITIVE.get(cls, ())}
        self._paths = {name: x.bind(horizon, drift_seed, name) for name, x in given.items()}
        for name, path in self._paths.items():
            _check_attribute(env.unwrapped, name)
            path.check_range(0 if name in positive else -np.inf, above=True)
        self.always_rewinds, self._refresh = always_rewinds, refresh
        self._reader = ParameterReader(self, list(given))
        self.t = 0

    @property
    def mdp(self) -> Any:
        raise AttributeError(
            "DriftParameters has no oracles (no P_t, J*_t or regret), since it has no transition table. "
            "For those use ns_envs/<Family>-Custom-v0 or NonStationaryMDP.from_gymnasium."
        )

    def parameters(self, t: Any) -> dict[str, Any]:
        """The value of each attribute at step t, or arrays of them for an array of steps."""
        return {name: path(t) if np.ndim(t) else float(path(t)) for name, path in self._paths.items()}

    def change_points(self) -> np.ndarray:
        """The first step after each jump in an attribute."""
        return np.unique(np.concatenate([path.change_points() for path in self._paths.values()]))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if options and "t" in options:
            self.t = requested_clock(self, {"t": options["t"]}) or 0  # type: ignore[arg-type]
            options = {key: value for key, value in options.items() if key != "t"} or None
        elif seed is not None or self.always_rewinds or self.t >= self.horizon:
            self.t = 0
        self._apply()
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, {**info, "t": self.t}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self._apply()
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.t += 1
        return observation, reward, terminated, truncated or self.t >= self.horizon, {**info, "t": self.t}

    def _apply(self) -> None:
        bare = self.env.unwrapped
        for name, value in zip(self._paths, self._reader.at(self.t).tolist(), strict=True):
            owner, key = _locate(bare, name)
            if key.isdigit():
                owner[int(key)] = value
            else:
                setattr(owner, key, value)
        for cls in self._classes:
            for name, formula in _DERIVED.get(cls, {}).items():
                if name not in self._paths:
                    setattr(bare, name, formula(bare))
        if self._refresh is not None:
            self._refresh(bare)


def _child(owner: Any, key: str) -> Any:
    return owner[int(key)] if key.isdigit() else getattr(owner, key)


def _locate(owner: Any, name: str) -> tuple[Any, str]:
    *parents, key = name.split(".")
    for parent in parents:
        owner = _child(owner, parent)
    return owner, key


def _check_attribute(bare: Any, name: str) -> None:
    """Setting a misspelt attribute would succeed, and nothing would drift."""
    try:
        value = _child(*_locate(bare, name))
    except (AttributeError, LookupError, TypeError):
        value = None
    if not isinstance(value, numbers.Real):
        attributes = {**vars(type(bare)), **vars(bare)}
        options = [key for key, x in attributes.items() if isinstance(x, numbers.Real) and key[0] != "_"]
        raise ValueError(
            f"{type(bare).__name__} has no number called {name!r}.{checks.suggestion(name, options)}"
        )
