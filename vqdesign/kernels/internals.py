"""The compiler: every use of numba's private interfaces. No other module touches them.

numba translates a kernel and its callees to LLVM's language. It would then optimise each function
and make machine code of it, and again within each caller. Here they are linked first, so that both
steps run once. Only a process that has to compile imports this module, and with it numba.

The private interfaces can move in any release of numba, which is why pyproject.toml caps its
version. To raise the cap, run tests/kernels and the pins in tests/release under the new version.
"""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, codegen
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from vqdesign.kernels.entry import Entry
from vqdesign.kernels.loader import ENTRY, MachineCode
from vqdesign.kernels.signature import Signature, Type
from vqdesign.kernels.target import target_machine

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
    "_nrt": False,  # no reference counts
}

# For intrinsics: a variable on the stack, and a counted loop.
variable: Callable[..., Any] = cgutils.alloca_once_value
for_range: Callable[..., Any] = cgutils.for_range


def array_data(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    """Return the address of the first element of an array in an intrinsic."""
    return context.make_array(kind)(context, builder, array).data


def array_width(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    """Return the length of a matrix's rows."""
    return builder.extract_value(context.make_array(kind)(context, builder, array).shape, 1)


def make_tuple(context: Any, builder: Any, kind: Any, values: list[Any]) -> Any:
    return context.make_tuple(builder, kind, values)


@cache
def start() -> Any:
    """Set up numba, which also tells LLVM of its C functions. Return its context."""
    with global_compiler_lock:
        cpu_target.target_context.refresh()
        return cpu_target.target_context


@cache
def function_type(function: Callable[..., Any], inline: bool) -> Any:
    """Return the numba type by which a kernel calls `function`."""
    return types.Dispatcher(_dispatcher(function, inline))


@cache
def intrinsic_type(define: Callable[..., Any]) -> Any:
    """Return the numba type by which a kernel calls the intrinsic that `define` defines."""
    intrinsic = numba.extending.intrinsic(define)
    cpu_target.typing_context.refresh()
    return cpu_target.typing_context.resolve_value_type(intrinsic)


@cache
def _dispatcher(function: Callable[..., Any], inline: bool) -> Any:
    dispatcher: Any = numba.njit(function, forceinline=inline, **_OPTIONS)
    if inline:
        # numba would compile it again for each constant passed. Inlining folds them anyway.
        template = dispatcher.get_call_template
        dispatcher.get_call_template = lambda args, named: template(
            tuple(map(types.unliteral, args)), named
        )
    return dispatcher


def compile_kernel(function: Callable[..., Any], signature: Signature) -> MachineCode:
    context, kinds = start(), tuple(map(_numba_type, signature))
    with global_compiler_lock:
        with _deferring(context):
            dispatcher = _dispatcher(function, False)
            dispatcher.compile(kinds)
            result = dispatcher.overloads[kinds]
            library = context.codegen().create_library(ENTRY)
        library.add_ir_module(_entry_module(context, library, result))
        library.add_linking_library(result.library)
        module = library.linked()
        for name in (ENTRY, result.fndesc.llvm_func_name):
            module.get_function(name).linkage = "external" if name == ENTRY else "internal"
        return _machine_code(module)


def _numba_type(kind: Type) -> Any:
    if isinstance(kind, tuple):
        module, _, name = kind[0].partition(":")
        named = getattr(import_module(module), name) if name else None
        return types.BaseTuple.from_types(list(map(_numba_type, kind[1:])), named)
    name, _, axes = kind.rstrip("]").partition("[")
    scalar = numba.from_dtype(np.dtype(name))
    ndim, _, strided = axes.partition(" ")
    return types.Array(scalar, int(ndim), "A" if strided else "C") if axes else scalar


def _entry_module(context: Any, library: Any, result: Any) -> ir.Module:
    def make_array(builder: Any, kind: Any, data: Any, shape: Any, strides: Any) -> Any:
        array = context.make_array(kind)(context, builder)
        size = context.get_abi_sizeof(context.get_data_type(kind.dtype))
        data = builder.bitcast(data, array.data.type)
        context.populate_array(
            array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None
        )
        return array._getvalue()

    kinds, returned = result.signature.args, result.signature.return_type
    module = library.create_ir_module(ENTRY)
    _define_reshape(module)
    entry = Entry(module, make_array, context.make_tuple)
    values, callee = entry.begin(kinds), context.declare_function(module, result.fndesc)
    status, value = context.call_conv.call_function(
        entry.builder, callee, returned, kinds, values, attrs=("noinline",)
    )
    entry.end(returned, value, status.is_error, status.excinfoptr)
    return module


def _define_reshape(module: ir.Module) -> None:
    """Stand in for the C function by which numba finds the strides of a reshaped array.

    numba lets only a C-contiguous array be reshaped, so they follow from the new shape alone.
    """
    word, words, flag = ir.IntType(64), ir.IntType(64).as_pointer(), ir.IntType(32)
    kind = ir.FunctionType(flag, [word, words, words, word, words, words, word, flag])
    function = ir.Function(module, kind, "numba_attempt_nocopy_reshape")
    ndim, shape, strides, item_size = function.args[3:7]
    builder = ir.IRBuilder(function.append_basic_block())
    stride = variable(builder, item_size)
    with for_range(builder, ndim) as loop:
        axis = builder.sub(builder.sub(ndim, word(1)), loop.index)
        builder.store(step := builder.load(stride), builder.gep(strides, [axis]))
        builder.store(builder.mul(step, builder.load(builder.gep(shape, [axis]))), stride)
    builder.ret(flag(1))


def _machine_code(module: Any) -> MachineCode:
    machine = target_machine()
    tuning = binding.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization, tuning.slp_vectorization = True, False  # as numba has them
    builder = binding.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
    if any(each.name.startswith("numba.dynamic.globals") for each in module.global_variables):
        raise TypeError("a kernel cannot use a large global array, whose address would be saved")
    called = [f.name for f in module.functions if f.is_declaration]
    called += [each.name for each in module.global_variables if each.is_declaration]
    foreign = [n for n in called if not n.startswith("llvm.") and not hasattr(ctypes.pythonapi, n)]
    return MachineCode(machine.emit_object(module), bool(foreign))


@contextmanager
def _deferring(context: Any) -> Iterator[None]:
    """Make numba keep what it compiles in a `_Deferred`. Hold its lock, so that it is only ours."""
    generator = context.codegen()
    generator._library_class = _Deferred
    # A user's NUMBA_DISABLE_JIT is meant for their own code: kernels cannot run as Python.
    settings: Any = numba.config
    disabled, settings.DISABLE_JIT = settings.DISABLE_JIT, False
    try:
        yield
    finally:
        settings.DISABLE_JIT = disabled
        del generator._library_class


class _Deferred(codegen.JITCodeLibrary):
    """One function in LLVM's language, neither optimised nor turned into machine code."""

    # numba would write an address into the machine code, for Python objects that no kernel has.
    codegen: Any = SimpleNamespace(set_env=lambda name, environment: None)

    def add_ir_module(self, module: ir.Module) -> None:
        self._final_module.link_in(binding.parse_assembly(cgutils.normalize_ir_text(str(module))))

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    def linked(self) -> Any:
        """Return a module of this function and all that it calls, to be dropped where unused."""
        module, libraries = self._final_module.clone(), [self]
        for library in libraries:
            if isinstance(library, _Deferred):
                libraries += [
                    x for x in dict.fromkeys(library._linking_libraries) if x not in libraries
                ]
                if library is not self:
                    module.link_in(library._final_module, preserve=True)
            else:
                module.link_in(library._get_module_for_linking(), preserve=True)
        for value in (*module.functions, *module.global_variables):
            if not value.is_declaration and value.linkage.name in ("external", "common"):
                value.linkage = "linkonce_odr"
        return module

    # numba shares its compiled helpers with other users of it in the process, who link by this.
    _get_module_for_linking = linked
