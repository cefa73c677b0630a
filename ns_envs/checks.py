"""Argument checks whose errors name the value and the remedy."""

import difflib
import importlib
import inspect
import math
import numbers
import operator
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

import numpy as np

MEMORY_LIMIT = 4 * 2**30
LARGEST = 1e100  # a product of three such numbers is still a float


def integer(name: str, value: Any, low: float = 0, high: float = math.inf) -> int:
    """`value` as an int in [low, high]. A whole float such as 1e5 counts."""
    whole = isinstance(value, float | np.floating) and value.is_integer()
    try:
        result = int(value) if whole else operator.index(value)
    except TypeError:
        result = None
    if result is None or isinstance(value, bool) or not low <= result <= high:
        raise ValueError(f"{name}={value!r} is not allowed: give a whole number{_span(low, high)}.")
    _refuse_huge(name, result)
    return result


def number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, above: bool = False
) -> float:
    """`value` as a finite float in [low, high], or in (low, high] if `above`."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool) and abs(value) != math.inf
    if not real or not low <= value <= high or (above and value == low):
        raise ValueError(f"{name}={value!r} is not allowed: give a finite number{_span(low, high, above)}.")
    _refuse_huge(name, int(value))
    return float(value)


def choice(name: str, value: Any, options: Iterable[Any]) -> Any:
    """`value` if it is one of `options`."""
    options = list(options)
    if value not in options:
        raise ValueError(f"Unknown {name} {value!r}.{suggestion(value, options)}")
    return value


def known_names(what: str, given: Iterable[str], allowed: Iterable[str]) -> None:
    """Refuse the first of `given` that is not `allowed`; `what` reads like "ns-nac parameter"."""
    allowed = list(allowed)
    for name in given:
        choice(what, name, allowed)


def keywords(target: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The parameters that a function or class takes by name. A class's `**kwargs` lead on to its bases.

    The key "**" stands for a `**kwargs` that takes any other name.
    """
    chain = [target]
    if isinstance(target, type):
        chain = [vars(base)["__init__"] for base in target.__mro__[:-1] if "__init__" in vars(base)]
    found: dict[str, inspect.Parameter] = {}
    for function in chain:
        parameters = list(inspect.signature(function).parameters.values())[isinstance(target, type) :]
        found.pop("**", None)
        for parameter in parameters:
            if parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
                found.setdefault(
                    "**" if parameter.kind is parameter.VAR_KEYWORD else parameter.name, parameter
                )
        if "**" not in found:
            break
    return found


def suggestion(value: Any, options: Iterable[Any]) -> str:
    """The nearest option, if one is near, and then all of them."""
    names = [str(option) for option in options]
    nearest = difflib.get_close_matches(str(value), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return f"{hint} Choose from: {', '.join(names)}." if names else " There are none to choose from."


def fits_in_memory(what: str, n_bytes: float, remedy: str) -> None:
    """Refuse an allocation past the size limit before it is tried."""
    if n_bytes > MEMORY_LIMIT:
        raise ValueError(
            f"{what} would need {n_bytes / 2**30:,.1f} GB of memory, "
            f"past the limit of {MEMORY_LIMIT / 2**30:g} GB. {remedy}"
        )


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'This needs {error.name}. Install it with: pip install "ns-envs[{extra}]" '
            f'(in a checkout: pip install ".[{extra}]")',
            name=error.name,
        ) from error


def _refuse_huge(name: str, value: int) -> None:
    if abs(value) > LARGEST:
        raise ValueError(f"{name} is too large to compute with: give a number within ±{LARGEST:g}.")


def _span(low: float, high: float, above: bool = False) -> str:
    """The words that follow "give a number"."""
    if low == -math.inf:
        return "" if high == math.inf else f" of at most {high:.12g}"
    if high == math.inf:
        return f" above {low:.12g}" if above else f" of at least {low:.12g}"
    return f" above {low:.12g} and at most {high:.12g}" if above else f" from {low:.12g} to {high:.12g}"
