"""The environments and agents that an experiment can name."""

import fnmatch
import importlib
import inspect
import pkgutil
import re
import sys
import traceback
from functools import cache
from pathlib import Path
from typing import Any, get_args

import gymnasium as gym

import ns_agents
import ns_envs
from ns_agents.core.agent import Kind
from ns_agents.core.traits import is_sb3
from ns_envs import checks

KINDS = get_args(Kind)
_OWN_ID = re.compile(r"ns_envs/([\w*-]+)-v0\b")


def short(label: str) -> str:
    """Queue-Drift for ns_envs/Queue-Drift-v0."""
    return _OWN_ID.sub(r"\1", label)


def env_ids(name: Any) -> list[str]:
    """The IDs that a full ID, a short one or a wildcard stands for."""
    if isinstance(name, str) and (":" in name or name in gym.registry):
        env_spec(name)
        return [name]
    ids = {short(env_id): env_id for env_id in ns_envs.env_ids()}
    wanted = str(name).removeprefix("ns_envs/").removesuffix("-v0")
    matches = fnmatch.filter([key for key in ids if key != "Tabular"], wanted)  # It needs an `mdp`.
    return [ids[found] for found in matches or [checks.choice("environment", wanted, ids)]]


def env_spec(env_id: str) -> gym.envs.registration.EnvSpec:
    module, _, name = env_id.rpartition(":")
    if module:
        _import(module)
    return gym.registry[checks.choice("environment", name, gym.registry)]


@cache
def takes_horizon(env_id: str) -> bool:
    """Whether the benchmark sets `horizon` and `drift_seed`: not when the model comes ready made."""
    spec = env_spec(env_id)
    if "mdp" in spec.kwargs or short(spec.id) in ("Bridge", "Tabular"):
        return False
    creator = spec.entry_point if callable(spec.entry_point) else pkgutil.resolve_name(str(spec.entry_point))
    parameters = inspect.signature(creator).parameters.values()
    return any(p.name == "drift_seed" or p.kind is p.VAR_KEYWORD for p in parameters)


def agent_names(name: Any) -> list[Any]:
    """The agents that a name, a wildcard, `module:Class` or a class stands for."""
    if isinstance(name, type) or (isinstance(name, str) and ":" in name):
        return [name]
    return fnmatch.filter(ns_agents.names(), str(name)) or [checks.choice("agent", name, ns_agents.names())]


def is_built_in(target: str | type) -> bool:
    return isinstance(target, str) and ":" not in target


def agent_class(target: str | type) -> type:
    if isinstance(target, type):
        return target
    if is_built_in(target):
        return ns_agents.agent_class(target)
    module_name, _, name = target.rpartition(":")
    module = _import(module_name)
    if not isinstance(found := getattr(module, name, None), type):
        classes = [key for key, value in vars(module).items() if isinstance(value, type)]
        raise ValueError(f"{module_name} has no class {name!r}.{checks.suggestion(name, classes)}")
    return found


def uses_sb3(target: str | type) -> bool:
    return is_sb3(agent_class(target)) or (is_built_in(target) and kind(target) == "deep")


def kind(target: str | type) -> str:
    cls = agent_class(target)
    return checks.choice(
        f"{cls.__name__}.kind", getattr(cls, "kind", "deep" if is_sb3(cls) else "learner"), KINDS
    )


def _import(name: str) -> Any:
    """Import a user's module. Their working directory is searched, as it is under `python -m`."""
    if not all(part.isidentifier() for part in name.split(".")) or name.endswith(".py"):
        raise ValueError(
            f"{name!r} is not a module's name. For the class Mine in lab/agent.py, write lab.agent:Mine."
        )
    here = str(Path.cwd())
    if here not in sys.path:
        sys.path.insert(0, here)
    importlib.invalidate_caches()
    try:
        return importlib.import_module(name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            nearby = [module.name for module in pkgutil.iter_modules([here])]
            hint = checks.suggestion(name, nearby) if nearby else ""
            raise ValueError(
                f"There is no module {name!r} in {here} or among those installed.{hint}"
            ) from error
        raise ValueError(f"Importing {name} failed:\n{traceback.format_exc(limit=-2)}") from error
