"""The type of a vector in kernels, and the pieces of LLVM code that intrinsics are built from."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from vqdesign.kernels.internals import array_data, cpu_features, declared

intrinsic: Callable[..., Any] = numba.extending.intrinsic

I32, I64 = ir.IntType(32), ir.IntType(64)
_ELEMENTS = {types.float32: ir.FloatType(), types.int32: I32, types.float64: ir.DoubleType()}


def _native_lanes() -> int:
    features = cpu_features()
    return 16 if "+avx512f" in features else 8 if "+avx" in features else 4


# Lanes of 32 bits never mix, so their number may follow the CPU. Lanes of float64 are summed,
# so theirs is fixed.
LANES = _native_lanes()
DOUBLE_LANES = 8


class Vector(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        self.lanes = DOUBLE_LANES if element == types.float64 else LANES
        self.llvm = ir.VectorType(_ELEMENTS[element], self.lanes)
        self.suffix = f"v{self.lanes}{element.name[0]}{element.bitwidth}"
        super().__init__(name=f"Vector({self.suffix})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def call(builder: Any, name: str, result: Any, args: list[Any]) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(declared(builder.module, kind, name), args)


def shuffled(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(lanes)), lanes))


def pointer(context: Any, builder: Any, kind: Any, array: Any, at: Any, target: Any) -> Any:
    """Return the address of the flat array's element `at`, as that of a `target`."""
    data = array_data(context, builder, kind, array)
    return builder.bitcast(builder.gep(data, [at]), target.as_pointer())


def repeated(builder: Any, value: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    return shuffled(builder, builder.insert_element(empty, value, I32(0)), empty, [0] * lanes)


def compared(builder: Any, vector: Vector, relation: str, a: Any, b: Any) -> Any:
    compare = builder.icmp_signed if vector.element == types.int32 else builder.fcmp_ordered
    return compare(relation, a, b)
