"""Arithmetic on drifting parameters, recorded so that it can be done for any time.

A formula is a weighted sum of atoms. An atom is `ONE`, a parameter's name, or a NumPy function with its
arguments, which are sums in turn. Atoms are plain data, so a model made of them pickles.
"""

import itertools
import numbers
from collections.abc import Hashable, Iterable, Mapping
from functools import partialmethod
from typing import Any, NoReturn

import numpy as np

ONE = ""
# Over a box, each is least and greatest where every argument is at an end of its range, or at 0.
FUNCTIONS = (np.exp, np.expm1, np.log, np.log1p, np.sqrt, np.tanh, np.abs, np.minimum, np.maximum, np.power)
ALLOWED = "+, -, *, /, ** and " + ", ".join(f"np.{function.__name__}" for function in FUNCTIONS[:-1])

Sum = Iterable[tuple[Any, float]]  # atoms and their weights


class Formula:
    """A parameter, or a number computed from parameters. It has no one value, so it cannot be tested."""

    __slots__ = ("weights",)

    def __init__(self, weights: dict[Hashable, float]) -> None:
        self.weights = weights

    def __add__(self, other: Any) -> "Formula":
        weights = self.weights.copy()
        for atom, weight in weights_of(other).items():
            weights[atom] = weights.get(atom, 0.0) + weight
        return Formula(weights)

    def __mul__(self, other: Any) -> "Formula":
        weights: dict[Hashable, float] = {}
        for second, factor in weights_of(other).items():
            for first, weight in self.weights.items():
                atom = (
                    (np.multiply, ((first, 1.0),), ((second, 1.0),)) if first and second else first or second
                )
                weights[atom] = weights.get(atom, 0.0) + weight * factor
        return Formula(weights)

    def __neg__(self) -> "Formula":
        return self * -1

    def __pos__(self) -> "Formula":
        return self

    def __sub__(self, other: Any) -> "Formula":
        return self + other * -1.0

    def __rsub__(self, other: Any) -> "Formula":
        return -self + other

    def __truediv__(self, other: Any) -> "Formula":
        return self * (1 / other)

    def __rtruediv__(self, other: Any) -> "Formula":
        return self**-1 * other

    def __pow__(self, other: Any) -> "Formula":
        return _applied(np.power, self, other)

    def __rpow__(self, other: Any) -> "Formula":
        return _applied(np.power, other, self)

    def __abs__(self) -> "Formula":
        return _applied(np.abs, self)

    def __array_ufunc__(self, function: np.ufunc, method: str, *inputs: Any, **options: Any) -> "Formula":
        if method != "__call__" or options or function not in (*FUNCTIONS, *_OPERATORS):
            self._refuse(f"given to {function.__name__}")
        if function in FUNCTIONS:
            return _applied(function, *inputs)
        return _OPERATORS[function](Formula(weights_of(inputs[0])), *inputs[1:])

    def _refuse(self, use: str, *others: Any) -> NoReturn:
        raise ValueError(
            f"A parameter drifts, so it cannot be {use}. Rewards and the chances of events may combine "
            f"parameters and numbers with {ALLOWED}. To let a parameter decide what happens, make it the "
            "chance of an event, and test the event."
        )

    __radd__, __rmul__ = __add__, __mul__
    __bool__ = partialmethod(_refuse, "tested")
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = partialmethod(_refuse, "compared")
    __float__ = __int__ = __index__ = __round__ = partialmethod(_refuse, "turned into one number")
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = partialmethod(_refuse, "rounded")
    __hash__ = partialmethod(_refuse, "part of a state, an action or an event")


_OPERATORS: dict[np.ufunc, Any] = {
    np.add: Formula.__add__,
    np.subtract: Formula.__sub__,
    np.multiply: Formula.__mul__,
    np.divide: Formula.__truediv__,
    np.negative: Formula.__neg__,
}


def weights_of(value: Any) -> dict[Hashable, float]:
    """The atoms of a formula or a number."""
    if type(value) is Formula:
        return value.weights
    if not isinstance(value, (int, float, np.bool_, numbers.Real)):
        raise ValueError(f"{value!r} is not allowed: give one number, or a formula of the parameters.")
    return {ONE: float(value)}


def evaluate(total: Sum, known: dict[Any, Any]) -> Any:
    """`known` holds `ONE` and the parameters at some times, and gains the atoms that are computed."""
    result = 0.0
    for atom, weight in total:
        if atom not in known:
            known[atom] = atom[0](*(evaluate(argument, known) for argument in atom[1:]))
        result = result + weight * known[atom]
    return result


def bounds(total: Sum, ranges: Mapping[str, tuple[float, float]]) -> np.ndarray:
    """A least and a greatest value while the parameters stay in their ranges, by interval arithmetic."""
    result = np.zeros(2)
    for atom, weight in total:
        if isinstance(atom, str):
            values = np.array(ranges[atom] if atom else [1.0])
        else:
            ends = [bounds(argument, ranges) for argument in atom[1:]]
            corners = itertools.product(*((low, high, np.clip(0, low, high)) for low, high in ends))
            values = atom[0](*np.transpose(list(corners)))
            if atom[0] is np.power and ends[0][0] < 0 and ends[1][0] < ends[1][1]:
                values *= np.nan  # a drifting power of a negative number
        result += (weight * values).min(), (weight * values).max()
    return result


def _applied(function: np.ufunc, *arguments: Any) -> Formula:
    return Formula({(function, *(tuple(weights_of(argument).items()) for argument in arguments)): 1.0})
