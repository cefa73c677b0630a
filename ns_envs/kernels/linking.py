"""Compiling a tree of kernels in one piece, which takes a third of the time.

numba makes every function callable from Python: it wraps it, optimises it together with all that it calls,
and emits machine code. So the innermost are optimised again at each level above. Here a kernel that is called
by another is only translated, to a `Part`, and the kernel that Python calls does the rest once for them all.
"""

import collections
import contextlib
import gc
from collections.abc import Iterator
from typing import Any, NamedTuple

from llvmlite import binding as llvm
from numba.core import compiler, event, ir, types, typing
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import register_pass
from numba.core.datamodel.models import TupleModel
from numba.core.lowering import Lower
from numba.core.registry import CPUDispatcher
from numba.core.typed_passes import NativeLowering

from ns_envs.kernels.cache import SharedCache


class Part(NamedTuple):
    """A kernel and all that it calls, for one signature, as LLVM code that is not yet optimised."""

    signature: Any
    descriptor: Any  # numba's, which names the code
    bitcode: bytes
    environments: list[Any]  # the Python objects that `print` and `objmode` need
    portable: bool  # whether it is free of this process's addresses


class LinkingDispatcher(CPUDispatcher):
    """numba's own to a caller in Python. A compiled caller is given a `Part`."""

    __name__: str
    _cache: Any
    targetctx: Any

    def __init__(self, py_func: Any, locals: dict, targetoptions: dict) -> None:
        super().__init__(py_func, locals, targetoptions, _Compiler)
        self._parts: dict[tuple, Part] = {}

    def compile(self, sig: Any) -> Any:
        with global_compiler_lock, _without_collection():
            return super().compile(sig)

    def add_overload(self, cres: Any) -> None:
        for environment in cres._find_referenced_environments():
            cres.codegen.set_env(environment.env_name, environment)
        super().add_overload(cres)

    def get_call_template(self, args: Any, kws: Any) -> tuple[Any, ...]:
        """numba calls this to type a call, and `get_overload` to translate it."""
        parameters, args = self.fold_argument_types(args, kws)
        args = tuple(map(types.unliteral, args))  # or f(1) and f(n) would be compiled apart
        with global_compiler_lock:
            if args not in self._parts:
                self._parts[args] = self._offer(self._find_part(args))
        signatures = [self._parts[args].signature]
        return typing.make_concrete_template(self.__name__, self.__name__, signatures), parameters, args, {}

    def get_overload(self, sig: Any) -> Any:
        return self._parts[tuple(sig)].descriptor

    def _find_part(self, args: tuple) -> Part:
        if not isinstance(self._cache, SharedCache):
            return self._translate(args)
        part = self._cache.load_part(args, self.targetctx)
        if part is None and (part := self._translate(args)).portable:
            self._cache.save_part(args, self.targetctx, part)
        return part

    def _translate(self, args: tuple) -> Part:
        flags = self.targetdescr.options.parse_as_flags(compiler.Flags(), self.targetoptions)
        contexts, details = (self.typingctx, self.targetctx), {"dispatcher": self, "args": args}
        with self._compiling_counter, event.trigger_event("numba:compile", data=details):
            result = compiler.compile_extra(
                *contexts, self.py_func, args, None, flags, {}, self._new_library(), _Compiler
            )
        result.fndesc.typemap = result.fndesc.calltypes = None  # large, and not always picklable
        bitcode = result.library._get_module_for_linking().as_bitcode()
        environments = result._find_referenced_environments()
        portable = not result.library.has_dynamic_globals
        return Part(result.signature, result.fndesc, bitcode, environments, portable)

    def _offer(self, part: Part) -> Part:
        """Tell numba what to link into a caller."""
        library = self._new_library()
        library._shared_module, library._finalized = llvm.parse_bitcode(part.bitcode), True
        self.targetctx.insert_user_function(part.descriptor, part.descriptor, [library])
        return part

    def _new_library(self) -> "_PartLibrary":
        return _PartLibrary(self.targetctx.codegen(), self.py_func.__qualname__)


class WholeTuple(TupleModel):
    """Passes a tuple as one value. numba takes it apart at each call, into seven or more for each array."""

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    def from_argument(self, builder: Any, value: Any) -> Any:
        return value


class _PartLibrary(JITCodeLibrary):
    """Links in what its function calls, and stops there."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


class _Lower(Lower):
    """Keeps off the stack what a `hot` kernel assigns once, before any branch, such as its arguments.

    LLVM is slow to undo the copying of a large tuple to the stack and back.
    """

    def init(self) -> None:
        super().init()
        assigned = {
            label: [statement.target.name for statement in block.find_insts(ir.Assign)]
            for label, block in self.blocks.items()
        }
        counts = collections.Counter(name for names in assigned.values() for name in names)
        first = [] if self.context.enable_nrt else assigned[min(assigned)]
        self._fixed = {name: None for name in first if counts[name] == 1}

    def storevar(self, value: Any, name: str, argidx: int | None = None) -> None:
        if name in self._fixed:
            self._fixed[name] = value
        else:
            super().storevar(value, name, argidx)

    def loadvar(self, name: str) -> Any:
        return self._fixed[name] if name in self._fixed else super().loadvar(name)

    def delvar(self, name: str) -> None:
        if self.context.enable_nrt:  # otherwise there is no reference to release
            super().delvar(name)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):
    _name = "ns_envs_native_lowering"
    lowering_class = _Lower

    def run_pass(self, state: Any) -> bool:
        if isinstance(state.library, _PartLibrary):  # not sooner, or an `objmode` block would inherit these
            state.flags.no_compile = state.flags.no_cpython_wrapper = True
        return super().run_pass(state)


class _Compiler(compiler.Compiler):
    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [(_Lowering if one is NativeLowering else one, why) for one, why in pipeline.passes]
        pipeline.finalize()
        return [pipeline]


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """The compiler makes so many objects that looking for garbage among them takes an eighth of its time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()
