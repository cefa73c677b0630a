"""The environments and agents that an experiment can name."""

import difflib
import fnmatch
import importlib
import pkgutil
import re
import sys
import traceback
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import gymnasium as gym

import ns_agents
import ns_envs
from ns_agents.core.agent import Kind
from ns_agents.core.traits import is_sb3, traits
from ns_bench.experiment.code import install_hint
from ns_envs import checks
from ns_envs.env import ModelEnv
from ns_envs.registration import make_env

KINDS = get_args(Kind)
_OWN_ID = re.compile(r"ns_envs/([\w*-]+)-v0\b")


def short(label: str) -> str:
    """Queue-Drift for ns_envs/Queue-Drift-v0."""
    return _OWN_ID.sub(r"\1", label)


def env_ids(name: Any) -> list[str]:
    """The IDs that a full ID, a short one or a wildcard stands for.

    A wildcard stands for ordinary finite tasks, and for those of other collections only if it fits none.
    """
    if isinstance(name, str) and (":" in name or name in gym.registry):
        env_spec(name)
        return [name]
    ids = {short(env_id): env_id for env_id in ns_envs.env_ids("all")}
    wanted = str(name).removeprefix("ns_envs/").removesuffix("-v0")
    ready = [key for key in fnmatch.filter(ids, wanted) if gym.registry[ids[key]].kwargs.get("mdp", True)]
    matches = [key for key in ready if ids[key] in ns_envs.env_ids()] or ready
    if not matches and difflib.get_close_matches(str(name), gym.registry.keys() - ids.values(), cutoff=0.85):
        checks.choice("environment", name, gym.registry)
    return [ids[found] for found in matches or [checks.choice("environment", wanted, ids)]]


def env_spec(env_id: str) -> gym.envs.registration.EnvSpec:
    module, _, name = env_id.rpartition(":")
    if module:
        _import(module)
    spec = gym.registry[checks.choice("environment", name, gym.registry)]
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):  # no worker has it
        return replace(spec, entry_point=pkgutil.resolve_name(spec.entry_point))
    return spec


def env_keywords(spec: gym.envs.registration.EnvSpec) -> set[str]:
    """Which of `horizon` and `drift_seed` the benchmark sets on an environment."""
    if "mdp" in spec.kwargs:  # The model is given whole.
        return set()
    creator = _builder(spec) or _resolved(spec.entry_point)
    taken = checks.keywords(creator)
    # A simulator's class hands its **kwargs on to code that knows neither.
    open_ended = "**" in taken and (not isinstance(creator, type) or issubclass(creator, ModelEnv))
    return {"horizon", "drift_seed"} if open_ended else {"horizon", "drift_seed"} & taken.keys()


def has_own_horizon(spec: gym.envs.registration.EnvSpec) -> bool:
    """Whether its model is given whole, or comes from a function that takes no horizon."""
    return ("mdp" in spec.kwargs or bool(_builder(spec))) and "horizon" not in env_keywords(spec)


def _builder(spec: gym.envs.registration.EnvSpec) -> Any:
    """The function that builds the model, if the environment is made our way."""
    return _resolved(spec.kwargs.get("builder")) if _resolved(spec.entry_point) is make_env else None


def _resolved(target: Any) -> Any:
    return pkgutil.resolve_name(target) if isinstance(target, str) else target


def wrapper(name: Any) -> Any:
    """A wrapper of ours or of Gymnasium's by its name, `module:Wrapper`, or the class or function itself."""
    if callable(name):
        return name
    if ":" in str(name):
        return _member(name, callable)
    homes = {
        name: home for home in (gym.wrappers, ns_envs.wrappers) for name in home.__all__ if name[0].isupper()
    }
    return getattr(homes[checks.choice("wrapper", name, homes)], name)


def agent_names(name: Any) -> list[Any]:
    """The agents that a name, a wildcard, `module:Class` or a class stands for.

    As with tasks, a wildcard stands for the agents of other collections only if it fits no ordinary one.
    """
    if str(name).startswith("__main__:"):  # No worker has the script, so the class itself must travel.
        return [agent_class(name)]
    if isinstance(name, type) or (isinstance(name, str) and ":" in name):
        return [name]
    usual, every = (fnmatch.filter(ns_agents.names(part), str(name)) for part in ("tabular", "all"))
    return usual or every or [checks.choice("agent", name, ns_agents.names("all"))]


def is_built_in(target: str | type) -> bool:
    return isinstance(target, str) and ":" not in target


def agent_class(target: str | type) -> type:
    if isinstance(target, type):
        return target
    if is_built_in(target):
        return ns_agents.agent_class(target)
    return _member(target, lambda value: isinstance(value, type))


def agent_keywords(target: str | type) -> Collection[str]:
    """The names that an agent is built with. For an SB3 algorithm, those of the agent that runs it."""
    cls = agent_class(target)
    return checks.keywords(ns_agents.agent_class("ppo") if is_sb3(cls) else cls)


def kind(target: str | type) -> str:
    return traits(agent_class(target)).kind


def _member(path: str, fits: Callable[[Any], bool]) -> Any:
    module_name, _, name = path.rpartition(":")
    module = _import(module_name)
    if not fits(found := getattr(module, name, None)):
        others = [key for key, value in vars(module).items() if fits(value)]
        raise ValueError(f"{module_name} has no class {name!r}.{checks.suggestion(name, others)}")
    return found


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
            hint += f" If it is a library: {install_hint(str(error.name))}"
            raise ValueError(
                f"There is no module {name!r} in {here} or among those installed.{hint}"
            ) from error
        raise ValueError(f"Importing {name} failed:\n{traceback.format_exc(limit=-2)}") from error
