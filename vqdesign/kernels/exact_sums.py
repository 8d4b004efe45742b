"""Exact sums, which come out the same in any order.

An int128 is the last axis of an int64 array: its low 64 bits, then its high 64 bits. An accumulator
sums products of float64 with no rounding at all, in the manner of Kulisch: it has one int128 for
each binary exponent, to which the products of the mantissas are added.
"""

from fractions import Fraction
from typing import Any

import numpy as np
from llvmlite import ir

from vqdesign.arrays import Floats, Ints
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.llvm import internals, intrinsic, types
from vqdesign.kernels.simd import signed, unsigned

_LOW_BITS = 27
_PLACES = 2 * 2047 + _LOW_BITS
_POINT = 2 * 1075  # the place of 1 in a product of two float64


@intrinsic
def add_product(typing: Any, table: Any, at: Any, a: Any, b: Any) -> Any:
    """Add the product of two int64 to the int128 at index `at` of the flat table, unchecked."""
    int128 = ir.IntType(128)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = internals.array_data(context, builder, table, args[0])
        address = builder.gep(builder.bitcast(data, int128.as_pointer()), [args[1]])
        product = builder.mul(builder.sext(args[2], int128), builder.sext(args[3], int128))
        builder.store(builder.add(builder.load(address, align=8), product), address, align=8)

    return types.void(table, types.int64, types.int64, types.int64), emit


def int128_zeros(*shape: int) -> Ints:
    return np.zeros((*shape, 2), np.int64)


def add_int128(total: Ints, more: Ints) -> None:
    """Add one array of int128 to another, in place. This also merges two accumulators."""
    total += more
    total[..., 1] += total[..., 0].view(np.uint64) < more[..., 0].view(np.uint64)


def as_floats(int128: Ints) -> Floats:
    # With the low word signed, a small negative number keeps its digits.
    return (int128[..., 1] + (int128[..., 0] < 0)) * 2.0**64 + int128[..., 0]


def as_integer(number: Ints) -> int:
    return (int(number[1]) << 64) + int(number[0]) % 2**64


def new_accumulator() -> Ints:
    """Return an accumulator that holds 0."""
    return int128_zeros(_PLACES)


def exact_total(accumulator: Ints) -> Fraction:
    """Return the value that an accumulator holds."""
    places = np.flatnonzero(accumulator.any(axis=1)).tolist()
    return Fraction(sum(as_integer(accumulator[place]) << place for place in places), 1 << _POINT)


@inline
def _parts(value: float) -> tuple[int, int]:
    """Return the integer mantissa and the biased exponent of |value|."""
    bits = np.float64(abs(value)).view(np.uint64)
    exponent = signed(bits >> unsigned(52))
    return signed(bits & unsigned(2**52 - 1)) | (2**52 if exponent else 0), max(exponent, 1)


@kernel
def accumulate(accumulator: Ints, values: Floats, weights: Floats) -> None:
    """Add each |value| × its weight, exactly. No weights means 1 for each."""
    for i in range(len(values)):
        value, place = _parts(values[i])
        if len(weights):
            weight, shift = _parts(weights[i])
            add_product(accumulator, place + shift, value, weight & (2**_LOW_BITS - 1))
            add_product(accumulator, place + shift + _LOW_BITS, value, weight >> _LOW_BITS)
        else:
            add_product(accumulator, place + _POINT // 2, value, 1)


@kernel
def add_multiples(table: Ints, values: Ints, factor: int) -> None:
    """Add values[i] × factor to the int128 at each index i of the flat table."""
    for at in range(len(values)):
        add_product(table, at, values[at], factor)
