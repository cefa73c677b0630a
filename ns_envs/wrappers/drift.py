"""Schedules on the attributes of any environment."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from ns_envs import checks
from ns_envs.env import ModelEnv, requested_clock
from ns_envs.schedules import as_schedule
from ns_envs.schedules.paths import Binding, BoundSchedule
from ns_envs.wrappers.attributes import Attribute
from ns_envs.wrappers.reading import ParameterReader
from ns_envs.wrappers.simulators import Derived
from ns_envs.wrappers.stack import layers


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
            Gymnasium's simulators need none for the attributes in `simulators.WORKING`, and without
            one their other attributes are refused.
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
        if isinstance(env.unwrapped, ModelEnv):
            raise ValueError(
                "To keep the oracles, give these schedules to ns_envs/<Family>-Custom-v0 instead."
            )
        if any(isinstance(layer, DriftParameters) for layer in layers(env)):
            raise ValueError("Two DriftParameters would keep two clocks. Give every schedule to one.")
        if not given:
            raise ValueError("Give at least one schedule, as in DriftParameters(env, gravity=Ramp(9.8, 20)).")
        self.always_rewinds = checks.choice("always_rewinds", always_rewinds, [False, True])
        if refresh is not None and not callable(refresh):
            raise ValueError(f"refresh={refresh!r} is not allowed: give a function of the bare environment.")
        self._refresh, self._derived = refresh, Derived(list(given))
        self._attributes = [Attribute(env.unwrapped, name) for name in given]
        self._paths = {}
        for attribute, (name, schedule) in zip(self._attributes, given.items(), strict=True):
            path, span = schedule.bind(horizon, drift_seed, name), attribute.range
            if span.whole:
                binding = Binding(self.horizon, drift_seed, name)
                path = BoundSchedule(
                    binding, partial(_rounded, path), path.change_points, stepwise=path.stepwise
                )
            least, greatest = path.check_range(span.low, span.high, above=span.above)
            if refresh is None:
                attribute.check_is_used(env.unwrapped, least, given)
            attribute.check_is_kept(env.unwrapped, least, greatest)
            self._paths[name] = path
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
        self._apply()  # the reset may have rebuilt the world
        return observation, {**info, "t": self.t}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self._apply()
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.t += 1
        return observation, reward, terminated, truncated or self.t >= self.horizon, {**info, "t": self.t}

    def _apply(self) -> None:
        bare, values = self.env.unwrapped, self._reader.at(self.t).tolist()
        changed = [
            each for each, value in zip(self._attributes, values, strict=True) if each.set(bare, value)
        ]
        for attribute in changed:
            self._derived.update(bare, attribute.name, attribute.owners(bare))
        if changed and self._refresh is not None:
            self._refresh(bare)


def _rounded(path: BoundSchedule, times: np.ndarray) -> np.ndarray:
    return np.floor(path(times) + 0.5)
