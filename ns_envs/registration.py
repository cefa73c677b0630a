"""The environment IDs. Each names a function, imported on first use, that builds its model."""

import pkgutil
from typing import Any

import gymnasium as gym

from ns_envs.env import NonStationaryEnv
from ns_envs.model.mdp import NonStationaryMDP

NAMESPACE = "ns_envs"


def env_ids() -> list[str]:
    """Every ID that this package registers."""
    return [spec.id for spec in gym.registry.values() if spec.namespace == NAMESPACE]


def build_mdp(builder: str, **options: Any) -> NonStationaryMDP:
    return pkgutil.resolve_name(builder)(**options)


def make_env(builder: str, render_mode: str | None = None, **options: Any) -> NonStationaryEnv:
    return NonStationaryEnv(build_mdp(builder, **options), render_mode)


make_env.metadata = NonStationaryEnv.metadata  # type: ignore[attr-defined]  # gym.make derives modes from it


def given_mdp(mdp: NonStationaryMDP | None = None, **others: Any) -> NonStationaryMDP:
    if mdp is None or others:
        extra = f", not {', '.join(others)}: those belong to the model's constructor" if others else ""
        raise ValueError(f"ns_envs/Tabular-v0 takes mdp=, a NonStationaryMDP{extra}.")
    return mdp


def register(name: str, builder: str, **options: Any) -> None:
    # The environment checks its own calls, so gym.make need not wrap it; a wrapper costs half a step.
    gym.register(
        f"{NAMESPACE}/{name}",
        entry_point="ns_envs.registration:make_env",
        vector_entry_point="ns_envs.vector:make_vector_env",
        kwargs={"builder": builder, **options},
        order_enforce=False,
        disable_env_checker=True,
    )


register("Tabular-v0", "ns_envs.registration:given_mdp")

FAMILIES = {
    "Queue": "queue",
    "Inventory": "inventory",
    "GridWorld": "gridworld",
    "RandomMDP": "random_mdp",
    "Routing": "routing",
    "RiverSwim": "riverswim",
}
REGIMES = ("Stationary", "Piecewise", "Drift", "Lipschitz", "Custom")


def _register_family(name: str, module: str, regime: str, **defaults: Any) -> None:
    family = f"ns_envs.families.{module}:{module}"
    register(f"{name}-v0", "ns_envs.families.building:build", family=family, regime=regime, **defaults)


for _name, _module in FAMILIES.items():
    for _regime in REGIMES + (("Trace",) if _name in ("Queue", "Inventory") else ()):
        _register_family(f"{_name}-{_regime}", _module, _regime)
_register_family("TwoState", "two_state", "Custom", horizon=5000)
_register_family("CombinationLock", "combination_lock", "Custom", horizon=25_000, episode_length=5)
register("Bridge-v0", "ns_envs.families.bridge:bridge")
