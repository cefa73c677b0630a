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

    There are no oracles: nothing here knows the environment's transitions, so there is no optimal gain or
    regret. The clock is that of every ns-envs task: `info["t"]` is the time of the next step, a seeded
    reset rewinds, an unseeded one does not, and the horizon truncates. Each write is read back, and is
    repeated if a reset undoes it. Spaces are never changed.

    On Gymnasium's own environments and on any MuJoCo model, the attributes below are tested to take effect.
    Any other is refused unless you pass `refresh`, and so is a value out of range, such as a negative mass.
    In the names, `*` stands for any index or word, and `[12]` for 1 or 2.

    - **CartPole:** `gravity`, `force_mag`, `masscart`, `masspole`, `length`, `tau`, `x_threshold`,
      `theta_threshold_radians`, `total_mass`, `polemass_length`.
    - **Pendulum:** `g`, `m`, `l`, `dt`, `max_speed`, `max_torque`.
    - **Acrobot:** `LINK_MASS_[12]`, `LINK_COM_POS_[12]`, `LINK_LENGTH_1`, `LINK_MOI`, `MAX_VEL_[12]`,
      `AVAIL_TORQUE.[012]`, `torque_noise_max`, `dt`.
    - **Both mountain cars:** `goal_position`, `goal_velocity`, `min_position`, `max_position`, `max_speed`.
      The discrete one also has `force` and `gravity`, and the continuous one `power`, `min_action` and
      `max_action`.
    - **Taxi:** `fickle_probability`.
    - **Blackjack:** `natural`, `sab`.
    - **LunarLander:** `gravity`, `world.gravity.[01]`, `lander.fixtures.0.density`, `lander.linearDamping`,
      `lander.angularDamping`, `legs.[01].fixtures.0.density`, `legs.[01].fixtures.0.friction`. With
      `enable_wind=True`, also `wind_power` and `turbulence_power`.
    - **BipedalWalker:** `world.gravity.[01]`, `hull.fixtures.0.density`, `hull.linearDamping`,
      `hull.angularDamping`, `legs.[0-3].fixtures.0.density`, `legs.[13].fixtures.0.friction`.
    - **CarRacing:** `car.hull.fixtures.[0-3].density`, `car.hull.linearDamping`, `car.hull.angularDamping`.
    - **MuJoCo tasks:** `frame_skip`, `_forward_reward_weight`, `_ctrl_cost_weight`, `_contact_cost_weight`,
      `_impact_cost_weight`, `_reward_*_weight`, `_healthy_reward`, `_reset_noise_scale`.
    - **MuJoCo, after `model.`:** `opt.gravity.[012]`, `opt.timestep`, `opt.density`, `opt.viscosity`,
      `opt.wind.[012]`, `body_mass.*`, `body_inertia.*.[012]`, `dof_damping.*`, `dof_armature.*`,
      `dof_frictionloss.*`, `jnt_stiffness.*`, `jnt_range.*.[01]`, `geom_friction.*.0`, `actuator_gear.*.0`,
      `actuator_gainprm.*.0`.
    - **MuJoCo, after `data.`:** `xfrc_applied.*.[0-5]`, `qfrc_applied.*`.

    MuJoCo's derived constants are recomputed by `mj_setConst`, which leaves the state alone. In Box2D, a
    density sets both mass and inertia. `frame_skip`, `natural` and `sab` are rounded to whole numbers, and
    are reported as rounded. Any other integer attribute is given an `int` whenever its value is whole.
    `fickle_probability` and `_reset_noise_scale` describe how an episode starts, so they act at each reset.

    Args:
        env: Any environment but a task of ns-envs, which takes schedules through its `Custom` ID.
        schedules: A schedule for each attribute. A dotted name such as "model.opt.gravity.2" reaches into
            objects and arrays.
        horizon: The step at which the clock truncates.
        drift_seed: Fixes the random schedules.
        always_rewinds: Rewind at every reset, for drift within an episode.
        refresh: Called with the bare environment after each change, to recompute derived values.
        **more_schedules: More schedules, as keywords.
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
