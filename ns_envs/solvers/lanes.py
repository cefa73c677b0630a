"""Eight float64 numbers that kernels treat as one, so that a solver works on eight times at once.

LLVM does not vectorise loops this short, so the vector instructions are written out. They add and multiply
in a fixed order, without fusing, and so give the same bits on every processor. Lanes support + - * /,
with each other and with floats, and live in C-ordered float64 arrays, eight numbers to a row.
A one-dimensional array holds plain floats instead, so the same kernel can also solve a single problem.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.extending import lower_builtin, models, register_model, type_callable

from ns_envs.kernels.jit import COMPILING, hot

LANES = 8
Lanes = Any
intrinsic: Any = extending.intrinsic  # callers leave out an intrinsic's first parameter

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _shuffled(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(ir.IntType(32), LANES), lanes))


def _as_vector(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    return _shuffled(builder, builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0)), [0] * LANES)


def _greater(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _define(function: Callable[..., Any], instruction: Callable[..., Any]) -> None:
    operands = [(_lanes, _lanes), (_lanes, types.float64), (types.float64, _lanes)]
    type_callable(function)(lambda context: lambda a, b: _lanes if (a, b) in operands else None)
    for pair in operands:
        lower_builtin(function, *pair)(
            lambda context, builder, signature, values: instruction(
                builder, *(_as_vector(builder, value) for value in values)
            )
        )


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.iadd, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    if signature.args[0].ndim > 1:
        data = builder.bitcast(data, _VECTOR.as_pointer())
    return builder.gep(data, [values[1]])


@intrinsic
def load(typing: Any, array: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8)

    return (_lanes if array.ndim > 1 else types.float64)(array, types.int64), generate


@intrinsic
def store(typing: Any, array: Any, row: Any, value: Any) -> Any:
    """A float fills every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        stored = _as_vector(builder, values[2]) if array.ndim > 1 else values[2]
        builder.store(stored, _address(context, builder, signature, values), align=8)

    return types.void(array, types.int64, value), generate


@intrinsic
def filled(typing: Any, value: Any) -> Any:
    return _lanes(types.float64), lambda context, builder, signature, values: _as_vector(builder, values[0])


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    """The greater of the two, lane by lane."""
    return _lanes(_lanes, _lanes), lambda context, builder, signature, values: _greater(builder, *values)


@intrinsic
def exceeding(typing: Any, a: Any, b: Any) -> Any:
    """`a` where it is greater than `b`, and 0 in the other lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *values), values[0], _VECTOR(None))

    return _lanes(_lanes, _lanes), generate


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """The place of the lowest bit that is set."""
    return word(word), lambda context, builder, signature, values: builder.cttz(values[0], ir.IntType(1)(0))


def _reduction(instruction: Callable[..., Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = values[0]
        for half in (4, 2, 1):
            vector = instruction(
                builder, vector, _shuffled(builder, vector, [i ^ half for i in range(LANES)])
            )
        return builder.extract_element(vector, ir.IntType(32)(0))

    return intrinsic(lambda typing, value: (types.float64(_lanes), generate))


highest = _reduction(_greater)
total = _reduction(ir.IRBuilder.fadd)
first = _reduction(lambda builder, a, b: a)

if not COMPILING:

    class _Row(np.ndarray):
        __iadd__: Any = np.ndarray.__add__  # lanes are values: a sum must not reach another name for them

    def _place(array: np.ndarray, row: int) -> Any:
        return slice(row * LANES, (row + 1) * LANES) if array.ndim > 1 else row

    def _load(array: np.ndarray, row: int) -> Lanes:
        return array.view(_Row).flat[_place(array, row)]

    def _store(array: np.ndarray, row: int, value: Lanes) -> None:
        array.flat[_place(array, row)] = value

    def _filled(value: float) -> Lanes:
        return np.full(LANES, value, np.float64).view(_Row)

    def _total(value: Lanes) -> float:
        return value.reshape(2, 2, 2).sum(axis=0).sum(axis=0).sum().item()

    def _lowest_bit(word: int) -> int:
        return (int(word) & -int(word)).bit_length() - 1

    exceeding, lowest_bit = lambda a, b: a * (a > b), _lowest_bit
    load, store, filled, maximum = _load, _store, _filled, np.maximum
    highest, total, first = max, _total, operator.itemgetter(0)


def unfilled(*shape: int) -> np.ndarray:
    """An array that starts on a cache line. A row of lanes that straddles two takes longer to move."""
    memory = np.empty(math.prod(shape) + LANES)
    first = -memory.ctypes.data // memory.itemsize % LANES
    return memory[first : first - LANES].reshape(shape)


def zeros(*shape: int) -> np.ndarray:
    """Zeros that start on a cache line."""
    array = unfilled(*shape)
    array[...] = 0
    return array


@hot
def add_to(array: np.ndarray, row: int, value: Lanes) -> None:
    store(array, row, load(array, row) + value)


@hot
def magnitude(value: Lanes) -> Lanes:
    return maximum(value, 0.0 - value)


@hot
def blend(basis: np.ndarray, chunk: int, values: np.ndarray, row: int) -> Lanes:
    """The product of the lanes `values[row]` with the 8 x 8 matrix `basis[chunk]`."""
    result = filled(0.0)
    for lane in range(LANES):
        result += values[row, lane] * load(basis, chunk * LANES + lane)
    return result
