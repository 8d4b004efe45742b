"""Explicit vectors for kernels, where LLVM would not keep a loop's state in registers by itself.

`+ - * & |` act lane by lane. `load` and `store` index the array as if it were flat, unchecked.
"""

import ctypes
import math
from typing import Any

import numpy as np
from llvmlite import ir

from vqdesign.kernels.jit import inline
from vqdesign.kernels.llvm import DOUBLE_LANES as DOUBLE_LANES
from vqdesign.kernels.llvm import (
    I32,
    I64,
    Vector,
    call,
    compared,
    intrinsic,
    pointer,
    repeated,
    shuffled,
    types,
)
from vqdesign.kernels.llvm import LANES as LANES


def aligned_zeros(shape: tuple[int, ...], dtype: type = np.float64) -> Any:
    """Return zeros that start on a cache line, so that no whole vector straddles two."""
    room = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(room.data))
    return np.ndarray(shape, dtype, room, -address % 64)


def padded(d: int) -> int:
    """Return the width in whole vectors of a row of d float64."""
    return -(-d // DOUBLE_LANES) * DOUBLE_LANES


@inline
def rows_ahead(d: int) -> int:
    """Return how many rows of d float64 to prefetch ahead."""
    return min(256 // d + 1, 24)


# In a kernel, an unsigned index skips the test for a negative one, and a signed constant does
# not make its callee compile again for that one value.
signed: Any = np.int64
unsigned: Any = np.uint64


def _address(context: Any, builder: Any, signature: Any, args: Any, target: Any = None) -> Any:
    """Return where args[0][args[1]] is, as a `target` or else as a vector of that array's type."""
    array = signature.args[0]
    target = Vector(array.dtype).llvm if target is None else target
    return pointer(context, builder, array, args[0], args[1], target)


@intrinsic
def load(typing: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return Vector(array.dtype)(array, types.int64), emit


@intrinsic
def load_some(typing: Any, array: Any, at: Any, count: Any) -> Any:
    """Load the first `count` lanes; the rest are zero, and their memory is not touched."""
    vector = Vector(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        steps = ir.Constant(ir.VectorType(I32, vector.lanes), list(range(vector.lanes)))
        wanted = builder.icmp_signed("<", steps, repeated(builder, args[2], vector.lanes))
        address, zeros = _address(context, builder, signature, args), ir.Constant(vector.llvm, None)
        name = f"llvm.masked.load.{vector.suffix}.p0"
        return call(builder, name, vector.llvm, [address, I32(4), wanted, zeros])

    return vector(array, types.int64, types.int32), emit


@intrinsic
def store(typing: Any, array: Any, at: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(array, types.int64, Vector(array.dtype)), emit


@intrinsic
def store_narrowed(typing: Any, singles: Any, at: Any, doubles: Any) -> Any:
    """Store float64 lanes in a float32 array."""
    narrow = ir.VectorType(ir.FloatType(), DOUBLE_LANES)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, narrow)
        builder.store(builder.fptrunc(args[2], narrow), address, align=4)

    return types.void(singles, types.int64, doubles), emit


@intrinsic
def prefetch(typing: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, I32)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, I32(0), I32(3), I32(1)])

    return types.void(array, types.int64), emit


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """Return a vector with `value` in every lane."""
    vector = Vector(value)
    return vector(value), lambda context, builder, _, args: repeated(builder, args[0], vector.lanes)


@intrinsic
def splat_at(typing: Any, array: Any, at: Any) -> Any:
    """Return a vector with the flat array's element `at` in every lane."""
    vector = Vector(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args, vector.llvm.element)
        return repeated(builder, builder.load(address), vector.lanes)

    return vector(array, types.int64), emit


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a × b + c, fused where the CPU can: for filters, or where the product is exact."""
    name = f"llvm.fmuladd.{a.suffix}"
    return a(a, a, a), lambda context, builder, _, args: call(builder, name, a.llvm, list(args))


@intrinsic
def where_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Return `then` in the lanes where a < b, and `otherwise` in the rest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(compared(builder, a, "<", *args[:2]), args[2], args[3])

    return then(a, a, then, then), emit


@intrinsic
def as_bits(typing: Any, singles: Any) -> Any:
    """View float32 lanes as int32, in which non-negative numbers keep their order."""
    bits = Vector(types.int32)
    return bits(singles), lambda context, builder, _, args: builder.bitcast(args[0], bits.llvm)


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """Return the sum of the lanes, adding halves, so in one fixed order."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, lanes = args[0], vector.lanes
        while lanes := lanes // 2:
            kind = ir.VectorType(I32, lanes)
            halves = [ir.Constant(kind, list(range(at, at + lanes))) for at in (0, lanes)]
            value = builder.fadd(*(builder.shuffle_vector(value, value, half) for half in halves))
        return builder.extract_element(value, I32(0))

    return vector.element(vector), emit


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """Return the place of the lowest set bit of a non-zero int64."""
    undefined_at_zero = ir.IntType(1)(1)
    return bits(bits), lambda context, builder, _, args: builder.cttz(args[0], undefined_at_zero)


@intrinsic
def lanes_at_most(typing: Any, a: Any, b: Any) -> Any:
    """Return a number whose bit i says whether a ≤ b in lane i."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(compared(builder, a, "<=", *args), ir.IntType(a.lanes))
        return builder.zext(bits, I64)

    return types.int64(a, a), emit


def _extreme(comparison: str) -> Any:
    @intrinsic
    def fold(typing: Any, doubles: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value, step = args[0], doubles.lanes
            while step := step // 2:
                other = shuffled(builder, value, value, [i ^ step for i in range(doubles.lanes)])
                value = builder.select(builder.fcmp_ordered(comparison, value, other), value, other)
            return builder.extract_element(value, I32(0))

        return types.float64(doubles), emit

    return fold


least = _extreme("<")
greatest = _extreme(">")


@intrinsic
def lesser(typing: Any, a: Any, b: Any) -> Any:
    """Return a in the lanes where a < b, and b in the rest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(compared(builder, a, "<", *args), *args)

    return a(a, a), emit


@intrinsic
def add_square(typing: Any, sums: Any, vector: Any) -> Any:
    """Return sums + vector², rounded once. A CPU that cannot fuse the two emulates it, slowly."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call(builder, f"llvm.fma.{sums.suffix}", sums.llvm, [args[1], args[1], args[0]])

    return sums(sums, sums), emit


@intrinsic
def square_root(typing: Any, a: Any) -> Any:
    return a(a), lambda _, builder, __, args: call(
        builder, f"llvm.sqrt.{a.suffix}", a.llvm, [*args]
    )


@intrinsic
def to_singles(typing: Any, ints: Any) -> Any:
    singles = Vector(types.float32)
    return singles(ints), lambda _, builder, __, args: builder.sitofp(args[0], singles.llvm)


@intrinsic
def to_ints(typing: Any, singles: Any) -> Any:
    """Round float32 lanes that fit int32 towards zero."""
    ints = Vector(types.int32)
    return ints(singles), lambda _, builder, __, args: builder.fptosi(args[0], ints.llvm)


@intrinsic
def store_whole(typing: Any, ints: Any, at: Any, doubles: Any) -> Any:
    """Store float64 lanes that fit int32 in an int32 array, rounded towards zero."""
    narrow = ir.VectorType(I32, doubles.lanes)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, narrow)
        builder.store(builder.fptosi(args[2], narrow), address, align=4)

    return types.void(ints, types.int64, doubles), emit
