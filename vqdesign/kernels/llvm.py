"""The pieces of LLVM code that intrinsics are built from.

Defining an intrinsic does not import numba: `types` and `internals` load on first use.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from llvmlite import ir

from vqdesign.kernels.target import target


class _LazyModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):  # asked by tools that inspect a module's globals
            raise AttributeError(attribute)
        return getattr(import_module(self._name), attribute)


types: Any = _LazyModule("numba.types")
internals: Any = _LazyModule("vqdesign.kernels.internals")

I32, I64 = ir.IntType(32), ir.IntType(64)

# Lanes of 32 bits never mix, so their number may follow the CPU. Lanes of float64 are summed,
# so theirs is fixed.
LANES = 16 if target().has("avx512f") else 8 if target().has("avx") else 4
DOUBLE_LANES = 8


class _Intrinsic:
    def __init__(self, define: Callable[..., Any]) -> None:
        self._define = define

    @property
    def _numba_type_(self) -> Any:
        return internals.intrinsic_type(self._define)


def intrinsic(define: Callable[..., Any]) -> Any:
    """As `numba.extending.intrinsic`: `define` returns a signature, and a function to emit code."""
    return _Intrinsic(define)


def Vector(element: Any) -> Any:
    """Return the numba type of a vector of float32, int32 or float64."""
    return import_module("vqdesign.kernels.vector").VectorType(element)


def call(builder: Any, name: str, result: Any, args: list[Any]) -> Any:
    module, kind = builder.module, ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(module.globals.get(name) or ir.Function(module, kind, name), args)


def shuffled(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(lanes)), lanes))


def pointer(context: Any, builder: Any, kind: Any, array: Any, at: Any, target: Any) -> Any:
    """Return the address of the flat array's element `at`, as that of a `target`."""
    data = internals.array_data(context, builder, kind, array)
    return builder.bitcast(builder.gep(data, [at]), target.as_pointer())


def repeated(builder: Any, value: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    return shuffled(builder, builder.insert_element(empty, value, I32(0)), empty, [0] * lanes)


def compared(builder: Any, vector: Any, relation: str, a: Any, b: Any) -> Any:
    compare = builder.icmp_signed if vector.element == types.int32 else builder.fcmp_ordered
    return compare(relation, a, b)
