"""numba decorators whose disk cache stays right, and cheap calls into kernels from Python.

numba watches only a cached function's own file. Here each kernel's cache entry is named after a digest
of its module and of every module that it imports kernels or named tuples from, so import those by
name (`from ns_envs.kernels.rng import uniform`), at the top of the file.

Only the kernels of our own packages are cached on disk. Anyone else's are compiled in each process, so
they cannot go stale, and their indices are checked.
"""

import contextlib
import functools
import hashlib
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.datamodel.models import TupleModel
from numba.experimental import structref
from numba.extending import is_jitted, register_model

from ns_envs.kernels import linking, uncompiled
from ns_envs.kernels.cache import SharedCache

Kernel = Any  # a numba dispatcher
Record = Any  # one element of a structured array, whose fields kernels read as attributes

COMPILING = not numba.config.DISABLE_JIT  # type: ignore[attr-defined]


def kernel(function: Callable[..., Any]) -> Kernel:
    """Compile `function`, which may allocate arrays. It is inlined only if it is small."""
    return _compile(function, _nrt=True, forceinline=False)


def hot(function: Callable[..., Any]) -> Kernel:
    """Compile a per-step function: inlined, and free of reference counting.

    It cannot allocate or assign one array to a slice of another, but may call a `kernel` that does
    and that returns no array. Counting references to a named tuple's arrays costs more than a step.
    """
    return _compile(function, _nrt=False, forceinline=True)


def specialise(decorator: Callable[..., Kernel], template: Callable[..., Any], **hooks: Kernel) -> Kernel:
    """A copy of `template` in which each global named in `hooks` is that kernel.

    Kernels passed as arguments or closed over would be recompiled in every process.
    """
    copy = types.FunctionType(template.__code__, {**template.__globals__, **hooks})
    sources = "".join(hook.__qualname__ for hook in hooks.values())
    copy.__qualname__ = f"{template.__name__}_{_hash(sources.encode())}"
    vars(copy)["hooks"] = list(hooks.values())
    return decorator(copy)


def is_ours(thing: Any) -> bool:
    """Whether a function or a class was defined in one of our packages."""
    return str(thing.__module__).partition(".")[0] in ("ns_envs", "ns_agents")


def record(**fields: type) -> np.dtype:
    """The type of an array of records, whose fields kernels read and assign as attributes."""
    if list(fields) == ["rng"]:  # numba would take every record that starts so for a subtype, and warn
        fields["spare"] = bool
    layout = np.dtype(list(fields.items()), align=True)
    return layout if COMPILING else np.dtype((uncompiled.Fields, layout))


def scalars(**fields: type) -> np.ndarray:
    """A zeroed one-record array: mutable numbers that live beside the arrays of a named tuple."""
    return np.zeros(1, record(**fields))


@register_model(numba.types.NamedTuple)
def _tuple_model(manager: Any, kind: Any) -> Any:
    return (linking.WholeTuple if is_ours(kind.instance_class) else TupleModel)(manager, kind)


@structref.register
class _BoxType(numba.types.StructRef):
    """numba tells boxes apart by their contents' names, which two classes of named tuple may share."""

    _code: int  # numba's number for each distinct key

    @property
    def key(self) -> Any:
        return self._fields

    def get_data_type(self) -> Any:
        return numba.types.StructRefPayload(f"Box{self._code}", self._fields)


class Box(structref.StructRefProxy):
    """A tuple of arrays already unpacked for kernels, which read it as `box.value`. Not picklable."""

    value: Any


structref.define_proxy(Box, _BoxType, ["value"])


def _pack(value: Any) -> Box:
    return Box(value)


def packer(*users: Kernel) -> Kernel:
    """A kernel that puts a value in a `Box`. `users` are kernels from the modules that define its type."""
    if not COMPILING:
        return lambda value: types.SimpleNamespace(value=value)
    return specialise(kernel, _pack, **{f"user_{i}": user for i, user in enumerate(users)})


def bind(function: Kernel, box: Box, *example: Any) -> Callable[..., Any]:
    """`function` with `box` as its first argument, skipping numba's dispatch on argument types.

    The other arguments are converted to the types of `example` unchecked: validate them first.
    """
    if not COMPILING:
        return functools.partial(uncompiled.call, function, box)
    signature = tuple(numba.typeof(argument) for argument in (box, *example))
    return functools.partial(function.compile(signature), box)


def _compile(function: Callable[..., Any], **options: Any) -> Kernel:
    if not COMPILING:
        return uncompiled.interpreted(function)
    options |= {"nopython": True, "no_cfunc_wrapper": True}
    if not is_ours(function):
        return numba.jit(error_model="python", boundscheck=True, **options)(function)
    function.__qualname__ += f"_{_digest(function.__module__)}"
    hooks = vars(function).pop("hooks", ())
    # What is left unsaid would be taken from the first caller, and then cached.
    options |= {"error_model": "numpy", "fastmath": False, "boundscheck": None}
    dispatcher = linking.LinkingDispatcher(function, {}, options)
    if all(isinstance(getattr(hook, "_cache", None), SharedCache) for hook in hooks):  # none calls a user's
        with contextlib.suppress(RuntimeError):  # no writable folder for the cache
            dispatcher._cache = SharedCache(function)
    return dispatcher


@functools.cache
def _digest(module_name: str) -> str:
    module = sys.modules[module_name]
    imported = {
        value.__module__
        for value in vars(module).values()
        if (is_jitted(value) or (isinstance(value, type) and issubclass(value, tuple))) and is_ours(value)
    }
    digests = [_digest(name) for name in sorted(imported - {module_name})]
    constants = [
        repr(value)
        for name, value in vars(module).items()
        if name.isupper() and isinstance(value, int | float)
    ]
    source = b"".join(Path(str(path)).read_bytes() for path in (module.__file__, __file__, linking.__file__))
    return _hash(source + "".join(digests + constants).encode())


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:10]
