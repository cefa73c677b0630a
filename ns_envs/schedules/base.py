"""The Schedule class, its algebra and its plain-data form."""

import dataclasses
import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Annotated, Any, ClassVar, Self

import numpy as np

from ns_envs import checks
from ns_envs.schedules.fields import Bound, Flag, Numbers, Real
from ns_envs.schedules.paths import Binding, BoundSchedule, evident_jumps

_KINDS: dict[str, type["Schedule"]] = {}


@dataclass(frozen=True)
class Schedule:
    """How one number changes with time.

    Schedules and numbers combine with `+`, `-`, `*`, `/`, `**` and `clip`. In the plain form, the results
    have the kinds `Sum`, `Product`, `Quotient` and `Power`, each with `terms`, and `Clip`, with `schedule`,
    `low` and `high`.

    A schedule is a dataclass whose first field names its kind, so `dataclasses.asdict`, which
    `EnvSpec.to_json` calls, yields the plain form too. Only a `Function` has none.
    """

    kind: str = field(init=False, repr=False)
    __array_ufunc__ = None  # so that `numpy_value * schedule` comes to __rmul__

    def __init_subclass__(cls) -> None:
        if not cls.__name__.startswith("_"):
            _KINDS[cls.__name__] = cls

    def __post_init__(self) -> None:
        kind = type(self).__name__
        object.__setattr__(self, "kind", kind)
        for item in dataclasses.fields(self):
            for check in getattr(item.type, "__metadata__", ()):
                object.__setattr__(self, item.name, check(f"{kind}'s {item.name}", getattr(self, item.name)))
        self._check()

    def _check(self) -> None:
        """Refuse fields that are each valid but do not fit together."""

    def _path(self, binding: Binding) -> BoundSchedule:
        raise NotImplementedError

    def bind(self, horizon: int, drift_seed: int = 0, name: str = "schedule") -> BoundSchedule:
        """The schedule without an environment: a function from an array of steps to their values.

        Args:
            horizon: The number of steps, to which shares such as "25%" refer.
            drift_seed: Fixes the random parts.
            name: Random schedules under different names are independent. A task uses the parameter's name.
        """
        horizon = checks.integer("horizon", horizon, 1)
        return self._path(Binding(horizon, checks.integer("drift_seed", drift_seed), name))

    def to_dict(self) -> dict[str, Any]:
        """The plain form, for JSON or TOML. It is accepted wherever a schedule is."""
        return {item.name: _plain(getattr(self, item.name)) for item in dataclasses.fields(self)}

    def clip(self, low: float = -math.inf, high: float = math.inf) -> "Schedule":
        """This schedule, held inside [low, high]."""
        return Clip(self, low, high)

    def __deepcopy__(self, memo: dict) -> Self:
        return self  # immutable, and Gymnasium copies an environment's options again and again

    def __add__(self, other: Any) -> "Schedule":
        return Sum((self, other))

    def __radd__(self, other: Any) -> "Schedule":
        return Sum((other, self))

    def __mul__(self, other: Any) -> "Schedule":
        return Product((self, other))

    def __rmul__(self, other: Any) -> "Schedule":
        return Product((other, self))

    def __neg__(self) -> "Schedule":
        return self * -1

    def __sub__(self, other: Any) -> "Schedule":
        return self + -as_schedule(other)

    def __rsub__(self, other: Any) -> "Schedule":
        return other + -self

    def __truediv__(self, other: Any) -> "Schedule":
        return Quotient((self, other))

    def __rtruediv__(self, other: Any) -> "Schedule":
        return Quotient((other, self))

    def __pow__(self, other: Any) -> "Schedule":
        return Power((self, other))

    def __rpow__(self, other: Any) -> "Schedule":
        return Power((other, self))


def _plain(value: Any) -> Any:
    if isinstance(value, Schedule):
        return value.to_dict()
    if callable(value):
        raise ValueError("A callable has no plain form. Tabulate it: Array([f(t) for t in range(horizon)]).")
    return [_plain(item) for item in value] if isinstance(value, tuple) else value


def as_schedule(value: Any, name: str = "schedule") -> Schedule:
    """A number, plain form, array or function of t as a Schedule. Errors call it `name`."""
    if isinstance(value, Schedule):
        return value
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value.item()
    if isinstance(value, numbers.Real):
        return Constant(checks.number(name, value))
    if isinstance(value, type) or not (callable(value) or np.iterable(value)) or isinstance(value, str):
        raise ValueError(
            f"{name}={value!r} is not allowed: give a number, a schedule such as "
            "Sinusoid(mean=0.5, amplitude=0.2, period=1000), its plain form, an array or a function of t."
        )
    if callable(value):
        return Function(value)
    try:
        return _from_dict(value) if isinstance(value, Mapping) else Array(value)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error


def _from_dict(plain: Mapping[str, Any]) -> Schedule:
    options = dict(plain)
    if "kind" not in options:
        raise ValueError(f"A schedule's plain form needs a 'kind'.{checks.suggestion('', _KINDS)}")
    kind = checks.choice("schedule kind", options.pop("kind"), _KINDS)
    fields = [item for item in dataclasses.fields(_KINDS[kind]) if item.init]
    checks.known_names(f"{kind} field", options, (item.name for item in fields))
    missing = [f.name for f in fields if f.default is dataclasses.MISSING and f.name not in options]
    if missing:
        raise ValueError(f"{kind} also needs: {', '.join(missing)}.")
    return _KINDS[kind](**options)


def nested(name: str, value: Any) -> Any:
    """A field that takes a number or any schedule. Numbers stay numbers, to keep the plain form short."""
    schedule = as_schedule(value, name)
    return schedule.value if isinstance(schedule, Constant) else schedule


def _operands(name: str, values: Any) -> tuple:
    if not isinstance(values, list | tuple) or not values:
        raise ValueError(f"{name}={values!r} is not allowed: give a list of numbers or schedules.")
    return tuple(nested(name, value) for value in values)


Nested = Annotated[Any, nested]


def path_of(value: Any, binding: Binding) -> BoundSchedule:
    """Bind a part of a larger schedule."""
    return as_schedule(value)._path(binding)


@dataclass(frozen=True)
class Constant(Schedule):
    """The same value at every step. A plain number does the same."""

    value: Real

    def _path(self, binding: Binding) -> BoundSchedule:
        return BoundSchedule(
            binding, partial(np.full_like, fill_value=self.value, dtype=float), stepwise=True
        )


@dataclass(frozen=True)
class Array(Schedule):
    """Values for equal periods, stretched over the horizon. A plain list or array does the same.

    With more values than steps, a step takes the mean of the values that it covers. With a value for each
    step, a change counts as a jump if it is more than ten times the changes just before and after it.

    Args:
        values: One number for each period.
        interpolate: Join the values by straight lines.
    """

    values: Numbers
    interpolate: Flag = False

    def _path(self, binding: Binding) -> BoundSchedule:
        values, horizon = np.array(self.values), binding.horizon
        if len(values) > horizon:
            edges = np.arange(horizon + 1) * len(values) // horizon
            # Averaged about each step's first value, so that a flat stretch stays exactly flat.
            first, counts = values[edges[:-1]], np.diff(edges)
            values = first + np.add.reduceat(values - np.repeat(first, counts), edges[:-1]) / counts
        if len(values) == horizon:
            return BoundSchedule(binding, values.take, partial(evident_jumps, values.take, horizon))
        if self.interpolate:
            return BoundSchedule(
                binding, partial(np.interp, xp=np.linspace(0, horizon - 1, len(values)), fp=values)
            )
        starts = -(-np.arange(len(values)) * horizon // len(values))
        return BoundSchedule(binding, partial(_stretched, values, horizon), starts, stepwise=True)


def _stretched(values: np.ndarray, horizon: int, times: np.ndarray) -> np.ndarray:
    return values[times * len(values) // horizon]


@dataclass(frozen=True)
class Function(Schedule):
    """Any function of the step. A plain function does the same.

    A change counts as a jump if it is more than ten times the changes just before and after it.

    Args:
        function: It must depend on t alone.
        vectorized: Call it with an array of steps, which is much faster.
    """

    function: Callable[[Any], Any]
    vectorized: Flag = False

    def _path(self, binding: Binding) -> BoundSchedule:
        values = partial(self._evaluate, binding.name)
        return BoundSchedule(binding, values, partial(evident_jumps, values, binding.horizon))

    def _evaluate(self, name: str, times: np.ndarray) -> np.ndarray:
        values = self.function(times) if self.vectorized else [self.function(t) for t in times.tolist()]
        result = np.array(values, dtype=float)
        if result.shape != times.shape:
            raise ValueError(
                f"The function for {name} must give one number a step, "
                f"but gave shape {result.shape} for {len(times)} steps."
            )
        return result


@dataclass(frozen=True)
class Clip(Schedule):
    """`schedule`, held inside [low, high]."""

    schedule: Nested
    low: Bound = -math.inf
    high: Bound = math.inf

    def _check(self) -> None:
        if self.low > self.high:
            raise ValueError(f"Cannot clip to low={self.low:g}, high={self.high:g}: low must be the smaller.")

    def _path(self, binding: Binding) -> BoundSchedule:
        inner = path_of(self.schedule, binding)
        return BoundSchedule(
            binding, partial(self._clipped, inner), inner.change_points, stepwise=inner.stepwise
        )

    def _clipped(self, inner: BoundSchedule, times: np.ndarray) -> np.ndarray:
        return np.clip(inner(times), self.low, self.high)


@dataclass(frozen=True)
class _Operation(Schedule):
    terms: Annotated[tuple, _operands]
    operator: ClassVar[np.ufunc]

    def _path(self, binding: Binding) -> BoundSchedule:
        paths = [path_of(term, binding) for term in self.terms]
        stepwise = all(path.stepwise for path in paths)
        return BoundSchedule(
            binding, partial(self._combined, paths), partial(_all_jumps, paths), stepwise=stepwise
        )

    def _combined(self, paths: list[BoundSchedule], times: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):  # check_range names the step of an overflow or a division by 0
            return reduce(self.operator, (path(times) for path in paths))


def _all_jumps(paths: list[BoundSchedule]) -> np.ndarray:
    return np.concatenate([path.change_points() for path in paths])


class Sum(_Operation):
    """What `a + b` builds."""

    operator = np.add


class Product(_Operation):
    """What `a * b` builds."""

    operator = np.multiply


class Quotient(_Operation):
    """What `a / b` builds."""

    operator = np.divide


class Power(_Operation):
    """What `a ** b` builds."""

    operator = np.power
