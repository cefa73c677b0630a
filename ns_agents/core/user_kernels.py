"""Copies of a user's kernels that are safe to run: current, and with their indices checked.

numba freezes the globals and helpers of a function when it first compiles it. So each agent is given
kernels that were compiled from the globals as they stood when it was made.
"""

import types
from collections.abc import Iterator
from typing import Any

import numba
from numba.extending import is_jitted

from ns_envs.kernels.jit import Kernel, is_ours


class Copier:
    """Copies kernels and the user's kernels that they call. `read` lists every global that they name."""

    def __init__(self) -> None:
        self.read: list[Any] = []
        self._copies: dict[Any, Kernel] = {}

    def kernel(self, original: Any) -> Kernel:
        """`original` is a function, compiled or not. Ours, and one with declared types, stay as they are."""
        if is_ours(original) or not getattr(original, "_can_compile", True):
            return original
        if original not in self._copies:
            function = getattr(original, "py_func", original)
            namespace = dict(function.__globals__)
            copy = types.FunctionType(
                function.__code__, namespace, None, function.__defaults__, function.__closure__
            )
            # Stated, since a callee would otherwise take these from our loop.
            options = {"_nrt": True, "error_model": "python", **getattr(original, "targetoptions", {})}
            options |= {"nopython": True, "boundscheck": True, "locals": getattr(original, "locals", {})}
            self._copies[original] = numba.jit(**options)(copy)
            namespace |= self._replacements(namespace, sorted(set(_names(function.__code__))), set())
        return self._copies[original]

    def _replacements(self, namespace: dict[str, Any], names: list[str], entered: set[Any]) -> dict[str, Any]:
        """For those of `names` that are kernels, or modules through which a kernel is reached."""
        found: dict[str, Any] = {}
        for name in filter(namespace.__contains__, names):
            value = namespace[name]
            self.read.append(value)
            if is_jitted(value) and not is_ours(value):
                found[name] = self.kernel(value)
            elif isinstance(value, types.ModuleType) and value not in entered:
                inner = self._replacements(vars(value), names, entered | {value})
                if inner:
                    found[name] = types.ModuleType(value.__name__)
                    vars(found[name]).update(vars(value) | inner)
        return found


def _names(code: types.CodeType) -> Iterator[str]:
    """The globals and attributes that some code names."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)
