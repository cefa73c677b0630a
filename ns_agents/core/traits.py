"""What an agent's class declares about itself. A user's class needs no base, so each has a default."""

from typing import Any, NamedTuple, get_args

from ns_agents.core.agent import Kind, Told
from ns_envs import checks


class Traits(NamedTuple):
    told: str
    kind: str
    deterministic: bool  # whether its action depends on the state and the time alone
    packages: tuple[str, ...]  # those it needs beyond our own, whose versions its results depend on
    assumes_gradual_change: bool


def traits(cls: type) -> Traits:
    def declared(name: str, default: Any, options: tuple[str, ...]) -> Any:
        value = getattr(cls, name, default)
        checks.known_names(f"{cls.__name__}.{name}", _several(value), options)
        return value

    packages = ("stable-baselines3", "torch") if is_sb3(cls) else ()
    # A subclass that overrides `act` may add chance, so it must declare itself anew.
    nearest: Any = next((vars(c) for c in cls.__mro__ if {"deterministic", "act"} & vars(c).keys()), {})
    return Traits(
        told=declared("told", "nothing", get_args(Told)),
        kind=declared("kind", "deep" if is_sb3(cls) else "learner", get_args(Kind)),
        deterministic=nearest.get("deterministic", False),
        packages=_several(getattr(cls, "packages", packages)),
        assumes_gradual_change=getattr(cls, "assumes_gradual_change", False),
    )


def is_sb3(cls: type) -> bool:
    """Whether `cls` is a Stable-Baselines3 algorithm, without importing torch to find out."""
    return any(
        base.__module__ == "stable_baselines3.common.base_class" for base in getattr(cls, "__mro__", ())
    )


def check_supported(cls: type, mdp: Any) -> None:
    """A class with no `supports` plays every setting."""
    setting = mdp.setting if mdp else "no model"
    supported = _several(getattr(cls, "supports", setting))
    if setting not in supported:
        raise ValueError(f"{cls.__name__} supports the settings {supported}, and this task's is {setting!r}.")
    check_costs(cls, mdp)


def check_costs(cls: type, mdp: Any) -> None:
    """A task with no model may still report a cost, which only its steps can show."""
    if getattr(cls, "constrained", False) and mdp and not mdp.constraint:
        raise ValueError(
            f"{cls.__name__} needs a cost and a limit, which this task lacks. "
            "Use a Constrained ID, or build the model with cost= and cost_limit=."
        )


def _several(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple | set) else (value,)
