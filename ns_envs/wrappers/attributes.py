"""One number inside an environment, reached by a dotted name."""

import copy
import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np

from ns_envs import checks
from ns_envs.wrappers import simulators

_NOT_THERE = (AttributeError, LookupError, TypeError)


class Attribute:
    """It is looked up afresh each time, since a reset may rebuild the objects that hold it."""

    def __init__(self, bare: Any, name: str) -> None:
        self.name = name
        self._keys = [int(key) if key.isdigit() else key for key in name.split(".")]
        self._asked = self._held = math.nan  # as last written, and as it then read back
        # Box2D's bodies are made at the first reset. Their names are known, and need no other check.
        self._comes_at_reset = "." in name and simulators.working_range(bare, name) is not None
        value = self._read(bare)
        if not isinstance(value, numbers.Real) and not self._comes_at_reset:
            hint = checks.suggestion(name, _names_on_offer(bare))
            hint += f" {simulators.TABLE_REMEDY}" if hasattr(bare, "P") else ""
            raise ValueError(f"{type(bare).__name__} has no number called {name!r}.{hint}")
        self._integer_type: Any = type(value) if isinstance(value, numbers.Integral) else None
        self._simulator_depth = 0
        if value is not None:
            for depth, owner in enumerate(self.owners(bare)):
                if depth and simulators.working_names(owner):
                    self._simulator_depth = depth
        self.range = simulators.working_range(*self._in_simulator(bare)) or simulators.ANY

    def owners(self, bare: Any) -> list[Any]:
        """The objects that the name passes through, starting with `bare`."""
        owners = [bare]
        for key in self._keys[:-1]:
            owners.append(_get(owners[-1], key))
        return owners

    def check_is_used(self, bare: Any, least: float, scheduled: Collection[str]) -> None:
        simulator, name = self._in_simulator(bare)
        siblings = [other.removeprefix(self.name.removesuffix(name)) for other in scheduled]
        if reason := simulators.why_unused(simulator, name, least, siblings):
            raise ValueError(f"{self.name} cannot drift in {type(bare).__name__}: {reason}")

    def check_is_kept(self, bare: Any, *values: float) -> None:
        """Try writing `values`, and put back what was there."""
        shared = getattr(type(bare), str(self._keys[0]), None)
        if isinstance(shared, list | np.ndarray):  # a class's own, through which every instance would drift
            vars(bare).setdefault(self._keys[0], copy.deepcopy(shared))
        if (original := self._read(bare)) is not None:
            for value in (*values, original):
                self._write(bare, value)
            self._asked = math.nan

    def set(self, bare: Any, value: float) -> bool:
        """Make it `value`, and say whether that changed anything."""
        found = self._read(bare)
        if (value == self._asked and found == self._held) or (found is None and self._comes_at_reset):
            return False
        self._write(bare, value)
        return True

    def _write(self, bare: Any, value: float) -> None:
        stays_integer = self._integer_type and self._integer_type(value) == value
        owners, new = self.owners(bare), self._integer_type(value) if stays_integer else value
        try:
            # A property may hand out a copy, as Box2D's vectors are, which then has to be assigned back.
            for owner, key in zip(reversed(owners), reversed(self._keys), strict=True):
                _put(owner, key, new)
                self._asked, self._held, new = value, self._read(bare), owner
                if math.isclose(self._held, value, rel_tol=1e-6, abs_tol=1e-30):  # it may be a float32
                    return
        except _NOT_THERE:
            pass
        raise ValueError(
            f"{self.name} cannot drift in {type(bare).__name__}: set to {value:g}, it reads "
            f"{self._read(bare)}. Give a schedule to what it is computed from, or values that it can hold."
        )

    def _read(self, bare: Any) -> Any:
        try:
            for key in self._keys:
                bare = _get(bare, key)
        except _NOT_THERE:
            return None
        return bare

    def _in_simulator(self, bare: Any) -> tuple[Any, str]:
        """The innermost simulator on the way, such as MuJoCo's model, and the name from there."""
        depth = self._simulator_depth
        return self.owners(bare)[depth] if depth else bare, ".".join(map(str, self._keys[depth:]))


def _get(owner: Any, key: int | str) -> Any:
    return owner[key] if isinstance(key, int) else getattr(owner, key)


def _put(owner: Any, key: int | str, value: Any) -> None:
    if isinstance(key, int):
        owner[key] = value
    else:
        setattr(owner, key, value)


def _names_on_offer(bare: Any) -> list[str]:
    attributes = {**vars(type(bare)), **vars(bare)}
    names = [key for key, value in attributes.items() if isinstance(value, numbers.Real)]
    names = [name for name in names if not simulators.is_unlisted(bare, name)]
    names += [name for name in simulators.working_names(bare) if "." in name]
    return names + [f"{key}.{name}" for key, x in vars(bare).items() for name in simulators.working_names(x)]
