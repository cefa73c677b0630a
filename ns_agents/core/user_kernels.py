"""Copies of a user's kernels that are safe to run: current, and with their indices checked.

numba freezes the globals and helpers of a function when it first compiles it. So each agent is given
kernels that were compiled from the globals as they stood when it was made.
"""

import dis
import hashlib
import random
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

from ns_envs.kernels.jit import Kernel, is_ours, kernel

FIXED = {"numpy", "numba", *sys.stdlib_module_names}  # numba knows these modules by identity


class Copier:
    """Copies kernels and the user's kernels that they call. `read` lists every value that they name."""

    def __init__(self) -> None:
        self.read: list[Any] = []
        self._contents: list[Any] = []  # of the arrays among those, which can change in place
        self._copies: dict[Any, Kernel] = {}

    def read_the_same(self, other: "Copier") -> bool:
        return list(map(id, self.read)) == list(map(id, other.read)) and self._contents == other._contents

    def kernel(self, original: Any) -> Kernel:
        """`original` is a function, compiled or not. Ours, and one with declared types, stay as they are."""
        if is_ours(original) or not getattr(original, "_can_compile", True):
            return original
        if original not in self._copies:
            function = getattr(original, "py_func", original)
            namespace = dict(function.__globals__)
            cells = {name: types.CellType() for name in function.__code__.co_freevars}
            defaults = self._frozen(function.__defaults__)
            copy = types.FunctionType(function.__code__, namespace, None, defaults, tuple(cells.values()))
            # Stated, since a callee would otherwise take these from our loop.
            options = {"_nrt": True, "error_model": "python", **getattr(original, "targetoptions", {})}
            options |= {"nopython": True, "boundscheck": True, "locals": getattr(original, "locals", {})}
            self._copies[original] = numba.jit(**options)(copy)
            attributes = list(_loaded(function.__code__, "LOAD_ATTR", "LOAD_METHOD"))
            namespace |= self._replacements(namespace, _loaded(function.__code__, "LOAD_GLOBAL"), attributes)
            enclosed = dict(zip(cells, (x.cell_contents for x in function.__closure__ or ()), strict=True))
            for name, value in (enclosed | self._replacements(enclosed, cells, attributes)).items():
                cells[name].cell_contents = value
        return self._copies[original]

    def _replacements(self, namespace: dict[str, Any], names: Iterable[str], attributes: list[str]) -> dict:
        """For those of `names` that are kernels or data, or modules whose `attributes` lead to one."""
        found = {}
        for name in filter(namespace.__contains__, dict.fromkeys(names)):
            value = namespace[name]
            self.read.append(value)
            if is_jitted(value) and not is_ours(value):
                found[name] = self.kernel(value)
            elif isinstance(value, np.ndarray | np.generic | tuple | int | float | complex | str):
                found[name] = self._frozen(value)
            elif isinstance(value, types.ModuleType) and value.__name__.partition(".")[0] not in FIXED:
                rest = [other for other in attributes if other != name]  # modules may import each other
                if inner := self._replacements(vars(value), attributes, rest):
                    found[name] = types.ModuleType(value.__name__)
                    found[name].__dict__.update(vars(value) | inner)
        return found

    def _frozen(self, value: Any) -> Any:
        """With copies of its arrays: numba reads them only when it compiles, and large ones at every call."""
        if isinstance(value, tuple):
            return getattr(value, "_make", tuple)(map(self._frozen, value))
        if isinstance(value, np.ndarray | np.void):
            self._contents.append((value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()))
            return value.copy("A")
        return value


@kernel
def seed_global_generators(seed: int) -> None:
    """Compiled code has its own `np.random` and `random`, which seeding them from Python does not reach."""
    np.random.seed(seed)  # noqa: NPY002
    random.seed(seed)


def _loaded(code: types.CodeType, *operations: str) -> Iterator[str]:
    """The names that some code loads with these operations."""
    yield from (step.argval for step in dis.get_instructions(code) if step.opname in operations)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _loaded(constant, *operations)
