"""The environment IDs. Each names a function, imported on first use, that builds its model."""

import importlib
import pkgutil
import re
from collections.abc import Callable
from typing import Any, Self

import cloudpickle
import gymnasium as gym

from ns_envs import checks
from ns_envs.env import ModelEnv
from ns_envs.model.mdp import NonStationaryMDP
from ns_envs.model.task import TaskModel

NAMESPACE = "ns_envs"
REGIMES = ("Stationary", "Piecewise", "Drift", "Lipschitz", "Custom")

_collections: dict[str, str] = {}  # of each ID


def env_ids(collection: str = "tabular") -> list[str]:
    """The IDs that this package registers.

    Args:
        collection: "tabular" for the ordinary finite tasks, "control", "constrained", "performative",
            "games", or "all".
    """
    checks.choice("collection", collection, [*dict.fromkeys(_collections.values()), "all"])
    ours = [spec.id for spec in gym.registry.values() if spec.namespace == NAMESPACE]
    return [env_id for env_id in ours if collection in ("all", _collections.get(env_id, "tabular"))]


def build_mdp(builder: str, **options: Any) -> Any:
    """A builder's signature declares its task's options. One that takes `**options` checks them itself."""
    build = pkgutil.resolve_name(builder)
    if "**" not in (taken := checks.keywords(build)):
        checks.known_names(f"{build.__name__.title()} option", options, taken)
    return build(**options)


def make_env(builder: str, render_mode: str | None = None, **options: Any) -> ModelEnv:
    mdp: TaskModel = build_mdp(builder, **options)
    return pkgutil.resolve_name(mdp.environment)(mdp, render_mode)


make_env.metadata = ModelEnv.metadata  # type: ignore[attr-defined]  # gym.make derives modes from it


def given_mdp(mdp: NonStationaryMDP | None = None, **others: Any) -> NonStationaryMDP:
    """`Tabular-v0`: the environment of your own `NonStationaryMDP`. It takes only `mdp` and `render_mode`."""
    if mdp is None or others:
        extra = f", not {', '.join(others)}: those belong to the model's constructor" if others else ""
        raise ValueError(f"ns_envs/Tabular-v0 takes mdp=, a NonStationaryMDP{extra}.")
    if not isinstance(mdp, NonStationaryMDP):
        raise ValueError(f"mdp={mdp!r} is not a model with tables. Use NonStationaryMDP.from_snapshots.")
    return mdp


def register(
    env_id: str,
    builder: str,
    collection: str = "tabular",
    vector_entry_point: str | None = "ns_envs.vector:make_vector_env",
    **options: Any,
) -> None:
    """`builder` is the "module:function" that gives the model. Each setting has its `collection`."""
    _collections[env_id] = collection
    # The environment checks its own calls, so gym.make need not wrap it; a wrapper costs half a step.
    gym.register(
        env_id,
        entry_point="ns_envs.registration:make_env",
        vector_entry_point=vector_entry_point,
        kwargs={"builder": builder, **options},
        order_enforce=False,
        disable_env_checker=True,
    )


class _Family(str):
    """The text "namespace/Name module" that a spec's JSON holds. A pickle holds the function too."""

    describe: Callable[..., Any]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __getstate__(self) -> bytes:
        return cloudpickle.dumps(self.describe)  # it may live in a script or a notebook

    def __setstate__(self, state: bytes) -> None:
        self.describe = cloudpickle.loads(state)


def register_family(name: str, describe: Callable[..., Any]) -> list[str]:
    """Register a family of your own in every regime but Trace, and return the IDs, `<name>-<Regime>-v0`.

    A pickled environment or spec carries `describe` with it, so a family from a script or a notebook reaches
    other processes. A spec's JSON names the family and the module of `describe`. Opening it imports that
    module, unless the family is already registered.

    Args:
        name: With a namespace of your own, as in "my_lab/Kiosk".
        describe: `describe(parameters, **options)` declares what drifts with `parameters.add`, and returns
            an `ns_envs.Logic`. Its other arguments become options of `gym.make`. It is called for each task
            that is made.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[\w-]+/\w+", name) or name.startswith(f"{NAMESPACE}/"):
        raise ValueError(
            f'name={name!r} is not allowed: give a namespace of your own and a word, as in "my_lab/Kiosk".'
        )
    if not callable(describe):
        raise ValueError(f"describe={describe!r} is not allowed: give a function that returns ns_envs.Logic.")
    family = _Family(f"{name} {getattr(describe, 'func', describe).__module__}")
    family.describe = describe
    ids = [f"{name}-{regime}-v0" for regime in REGIMES]
    for env_id, regime in zip(ids, REGIMES, strict=True):
        register(env_id, "ns_envs.families.own:build", family=family, regime=regime)
    return ids


def described_by(family: str) -> tuple[str, Callable[..., Any]]:
    """The name and the function of a user's family. One read from JSON is looked up in the registry."""
    name, module = family.split(" ")
    if not isinstance(family, _Family):
        env_id = f"{name}-{REGIMES[0]}-v0"
        if env_id not in gym.registry:
            importlib.import_module(module)
        if env_id not in gym.registry:
            raise ValueError(f"{name} is not registered. Run its call of ns_envs.register_family first.")
        family = gym.registry[env_id].kwargs["family"]
    return name, family.describe


register(f"{NAMESPACE}/Tabular-v0", "ns_envs.registration:given_mdp", mdp=None)

FAMILIES = {
    "Queue": "queue",
    "Inventory": "inventory",
    "GridWorld": "gridworld",
    "RandomMDP": "random_mdp",
    "Routing": "routing",
    "RiverSwim": "riverswim",
}


def _register_ours(name: str, module: str, regime: str, **defaults: Any) -> None:
    family = f"ns_envs.families.{module}:{module}"
    register(
        f"{NAMESPACE}/{name}-v0", "ns_envs.families.building:build", family=family, regime=regime, **defaults
    )


for _name, _module in FAMILIES.items():
    for _regime in REGIMES + (("Trace",) if _name in ("Queue", "Inventory") else ()):
        _register_ours(f"{_name}-{_regime}", _module, _regime)
for _name in ("Queue", "Inventory", "GridWorld"):
    for _regime in REGIMES:
        register(
            f"{NAMESPACE}/Constrained{_name}-{_regime}-v0",
            "ns_envs.families.building:build",
            "constrained",
            family=f"ns_envs.families.constrained:constrained_{FAMILIES[_name]}",
            regime=_regime,
        )
_register_ours("TwoState", "two_state", "Custom", horizon=5000)
_register_ours("CombinationLock", "combination_lock", "Custom", horizon=25_000, episode_length=5)
register(f"{NAMESPACE}/Bridge-v0", "ns_envs.families.bridge:bridge")
register(f"{NAMESPACE}/Crossing-v0", "ns_envs.families.crossing:crossing")

for _name in ("Spring", "Puck", "Racks"):
    for _regime in REGIMES:
        _options = {"collection": "control", "family": _name.lower(), "regime": _regime}
        register(f"{NAMESPACE}/{_name}-{_regime}-v0", "ns_envs.control.building:build", **_options)
register(f"{NAMESPACE}/LinearQuadratic-v0", "ns_envs.control.model:given_mdp", "control", mdp=None)

for _name in ("Recommender", "PerformativeInventory", "PerformativeQueue"):
    for _regime in REGIMES[:2]:
        _options = {"collection": "performative", "family": _name, "regime": _regime}
        register(f"{NAMESPACE}/{_name}-{_regime}-v0", "ns_envs.performative.families:build", **_options)
register(f"{NAMESPACE}/Performative-v0", "ns_envs.performative.model:given_mdp", "performative", mdp=None)


# Each copy has an opponent of its own, so `gym.make_vec` steps single environments.
_GAME = "ns_envs.games.building:build"
for _name in ("RockPaperScissors", "JammedRouting"):
    for _regime in REGIMES[:2]:
        register(f"{NAMESPACE}/{_name}-{_regime}-v0", _GAME, "games", None, family=_name, regime=_regime)
register(f"{NAMESPACE}/Soccer-v0", _GAME, "games", None, family="Soccer", regime="Stationary")
register(f"{NAMESPACE}/Game-v0", "ns_envs.games.model:given_game", "games", None, mdp=None)
