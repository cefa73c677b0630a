"""Copies of a user's kernels that are safe to run: current, and with their indices checked.

numba freezes the globals and helpers of a function when it first compiles it. So each agent is given
kernels that were compiled from the globals as they stood when it was made.
"""

import dis
import types
from collections.abc import Iterable, Iterator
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
            attributes = list(_loaded(function.__code__, "LOAD_ATTR", "LOAD_METHOD"))
            namespace |= self._replacements(namespace, _loaded(function.__code__, "LOAD_GLOBAL"), attributes)
        return self._copies[original]

    def _replacements(self, namespace: dict[str, Any], names: Iterable[str], attributes: list[str]) -> dict:
        """For those of `names` that are kernels, or modules whose `attributes` lead to one."""
        found = {}
        for name in filter(namespace.__contains__, dict.fromkeys(names)):
            value = namespace[name]
            self.read.append(value)
            if is_jitted(value) and not is_ours(value):
                found[name] = self.kernel(value)
            elif isinstance(value, types.ModuleType):
                rest = [other for other in attributes if other != name]  # modules may import each other
                if inner := self._replacements(vars(value), attributes, rest):
                    found[name] = types.ModuleType(value.__name__)
                    found[name].__dict__.update(vars(value) | inner)
        return found


def _loaded(code: types.CodeType, *operations: str) -> Iterator[str]:
    """The names that some code loads with these operations."""
    yield from (step.argval for step in dis.get_instructions(code) if step.opname in operations)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _loaded(constant, *operations)
