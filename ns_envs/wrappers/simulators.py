"""What Gymnasium's simulators, MuJoCo and Box2D do with a number that is changed while they run.

Most of their attributes can be set and read back to no effect, so only those listed here are accepted.
"""

import fnmatch
import functools
import math
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from ns_envs import checks


class Range(NamedTuple):
    low: float = -math.inf
    high: float = math.inf
    above: bool = False  # whether `low` itself is left out
    whole: bool = False


ANY, NON_NEGATIVE, POSITIVE = Range(), Range(0), Range(0, above=True)
COUNT, FLAG = Range(1, whole=True), Range(0, 1, whole=True)

# By class, the patterns of the names that work.
WORKING: dict[str, dict[Range, str]] = {
    "CartPoleEnv": {
        ANY: "gravity force_mag",
        POSITIVE: "masscart masspole length tau x_threshold theta_threshold_radians total_mass "
        "polemass_length",
    },
    "PendulumEnv": {ANY: "g", POSITIVE: "m l dt", NON_NEGATIVE: "max_speed max_torque"},
    "AcrobotEnv": {
        ANY: "LINK_COM_POS_[12] AVAIL_TORQUE.[012]",
        POSITIVE: "LINK_MASS_[12] LINK_LENGTH_1 LINK_MOI dt",
        NON_NEGATIVE: "MAX_VEL_[12] torque_noise_max",
    },
    "MountainCarEnv": {
        ANY: "force gravity goal_position goal_velocity min_position max_position",
        NON_NEGATIVE: "max_speed",
    },
    "Continuous_MountainCarEnv": {
        ANY: "power goal_position goal_velocity min_position max_position min_action max_action",
        NON_NEGATIVE: "max_speed",
    },
    "TaxiEnv": {Range(0, 1): "fickle_probability"},
    "BlackjackEnv": {FLAG: "natural sab"},
    "LunarLander": {
        ANY: "gravity world.gravity.[01] wind_power turbulence_power",
        POSITIVE: "lander.fixtures.0.density legs.[01].fixtures.0.density",
        NON_NEGATIVE: "lander.linearDamping lander.angularDamping legs.[01].fixtures.0.friction",
    },
    "BipedalWalker": {
        ANY: "world.gravity.[01]",
        POSITIVE: "hull.fixtures.0.density legs.[0-3].fixtures.0.density",
        NON_NEGATIVE: "hull.linearDamping hull.angularDamping legs.[13].fixtures.0.friction",
    },
    "CarRacing": {
        POSITIVE: "car.hull.fixtures.[0-3].density",
        NON_NEGATIVE: "car.hull.linearDamping car.hull.angularDamping",
    },
    "MujocoEnv": {
        ANY: "_forward_reward_weight _ctrl_cost_weight _contact_cost_weight _impact_cost_weight "
        "_reward_*_weight _healthy_reward",
        COUNT: "frame_skip",
        NON_NEGATIVE: "_reset_noise_scale",
    },
    "MjModel": {
        ANY: "opt.gravity.[012] opt.wind.[012] actuator_gear.*.0 actuator_gainprm.*.0 jnt_range.*.[01]",
        POSITIVE: "opt.timestep body_mass.* body_inertia.*.[012]",
        NON_NEGATIVE: "opt.density opt.viscosity dof_damping.* dof_armature.* dof_frictionloss.* "
        "jnt_stiffness.* geom_friction.*.0",
    },
    "MjData": {ANY: "xfrc_applied.*.[0-5] qfrc_applied.*"},
}

# By class and name: the attribute that switches it on, and the option of gym.make that sets that.
_SWITCHES = {
    ("LunarLander", "wind_power"): ("enable_wind", True),
    ("LunarLander", "turbulence_power"): ("enable_wind", True),
    ("TaxiEnv", "fickle_probability"): ("fickle_passenger", True),
    ("BlackjackEnv", "natural"): ("sab", False),
    ("AntEnv", "_contact_cost_weight"): ("_use_contact_forces", True),
}
# By class and name: the attribute whose schedule would overrule it.
_OVERRULED = {("CartPoleEnv", "masscart"): "total_mass", ("LunarLander", "gravity"): "world.gravity.1"}

TABLE_REMEDY = "To change the table, give an environment for each value to NonStationaryMDP.from_gymnasium."


def is_a(thing: Any, class_name: str) -> bool:
    """`isinstance`, without importing a simulator that may not be installed."""
    return class_name in _class_names(thing.__class__)


@functools.lru_cache
def _class_names(cls: Any) -> set[str]:
    return {base.__name__ for base in cls.__mro__}


def working_names(owner: Any) -> dict[str, Range]:
    tables = [table for class_name, table in WORKING.items() if is_a(owner, class_name)]
    return {name: span for table in tables for span, names in table.items() for name in names.split()}


def working_range(owner: Any, name: str) -> Range | None:
    """The values that `owner`'s attribute can take; None if it is not listed."""
    return next((span for key, span in working_names(owner).items() if fnmatch.fnmatchcase(name, key)), None)


def is_unlisted(owner: Any, name: str) -> bool:
    """Whether `owner` is a simulator that the table speaks for, and omits `name`. A user's class is not."""
    known = type(owner).__module__.startswith(("gymnasium.envs.", "mujoco."))
    return known and working_range(owner, name) is None


def why_unused(owner: Any, name: str, least: float, scheduled: Collection[str]) -> str | None:
    """Why `owner` would ignore `name`, which falls as low as `least`, with the remedy. None if it won't."""
    if is_unlisted(owner, name):
        if hasattr(owner, "P"):
            return f"it steps by a table that was built when it was made. {TABLE_REMEDY}"
        return f"it is not known to act on a step.{checks.suggestion(name, working_names(owner))}"
    for (class_name, switched), (switch, needed) in _SWITCHES.items():
        on = switch in scheduled or getattr(owner, switch, needed) == needed
        if name == switched and is_a(owner, class_name) and not on:
            return f"it is switched off. Pass {switch.lstrip('_')}={needed} to gym.make."
    for (class_name, overruled), rival in _OVERRULED.items():
        if name == overruled and is_a(owner, class_name) and rival in scheduled:
            return f"the schedule of {rival} overrules it. Keep only one of them."
    return _why_mujoco_ignores(owner, name, least, scheduled) if is_a(owner, "MjModel") else None


def _why_mujoco_ignores(model: Any, name: str, least: float, scheduled: Collection[str]) -> str | None:
    field, index, *_ = name.split(".")
    if field in ("body_mass", "body_inertia") and model.body_weldid[int(index)] == 0:
        return "that body is fixed to the world. Choose one that moves."
    if field == "jnt_range" and not model.jnt_limited[int(index)]:
        return "that joint has no limits. Choose one that has."
    fluid = model.opt.density or model.opt.viscosity or {"opt.density", "opt.viscosity"} & set(scheduled)
    if index == "wind" and not fluid:
        return "wind needs a fluid. Give opt.density or opt.viscosity a value too."
    if field == "geom_friction":
        geom = int(index)
        partners = _rubbing_geoms(model, geom)
        if not len(partners):
            return "that geom rubs against nothing. Choose one that does."
        equals = partners[model.geom_priority[partners] == model.geom_priority[geom]]
        rougher = equals[model.geom_friction[equals, 0] > least]
        if len(rougher) and not any(f"geom_friction.{other}.0" in scheduled for other in equals):
            return (
                f"a contact takes the larger friction of its two geoms, and that of geoms {rougher.tolist()} "
                f"is above {least:g}. Give their friction a schedule too; a constant 0 will do."
            )
    return None


def _rubbing_geoms(model: Any, geom: int) -> np.ndarray:
    """The geoms that can touch this one with friction, and that do not overrule its coefficient."""
    kind, affinity, body = model.geom_contype, model.geom_conaffinity, model.body_weldid[model.geom_bodyid]
    touches = ((kind & affinity[geom]) | (affinity & kind[geom])).astype(bool) & (body != body[geom])
    has_friction = np.maximum(model.geom_condim, model.geom_condim[geom]) > 1
    return np.flatnonzero(touches & has_friction & (model.geom_priority <= model.geom_priority[geom]))


class Derived:
    """Recomputes what a simulator derives from the attributes that have changed."""

    def __init__(self, scheduled: Collection[str]) -> None:
        self._scheduled = scheduled
        self._scratch: Any = None

    def update(self, bare: Any, name: str, owners: list[Any]) -> None:
        """`owners` are the objects that the dotted `name` passes through, starting with `bare`."""
        if is_a(bare, "CartPoleEnv"):
            if "total_mass" not in self._scheduled:
                bare.total_mass = bare.masspole + bare.masscart
            if "polemass_length" not in self._scheduled:
                bare.polemass_length = bare.masspole * bare.length
        if name == "gravity" and is_a(bare, "LunarLander"):  # a reset builds the next world from it
            bare.world.gravity = (bare.world.gravity[0], bare.gravity)
        if name == "world.gravity.1" and is_a(bare, "LunarLander"):
            bare.gravity = bare.world.gravity[1]
        for owner in owners:
            if is_a(owner, "b2Fixture"):
                owner.body.ResetMassData()
                for edge in owner.body.contacts:
                    edge.contact.ResetFriction()
                    edge.contact.ResetRestitution()
            if is_a(owner, "MjModel"):
                import mujoco

                # mj_setConst moves the data that it is given to the reference pose.
                self._scratch = self._scratch or mujoco.MjData(owner)
                mujoco.mj_setConst(owner, self._scratch)
