"""Products of int16, two to a lane: twice as many to an instruction as float32, and exact."""

from functools import reduce
from typing import Any

from llvmlite import binding, ir

from vqdesign.kernels.columns import TILE
from vqdesign.kernels.llvm import (
    I32,
    I64,
    Vector,
    call,
    internals,
    intrinsic,
    pointer,
    repeated,
    shuffled,
    types,
)
from vqdesign.kernels.simd import LANES
from vqdesign.kernels.target import target

AT_ONCE = max(LANES // 2, 4)  # codewords whose sums fill half of the registers

_INTS = ir.VectorType(I32, LANES)
_FEATURE, _INSTRUCTION = {
    16: ("avx512bw", "llvm.x86.avx512.pmaddw.d.512"),
    8: ("avx2", "llvm.x86.avx2.pmadd.wd"),
    4: ("sse2", "llvm.x86.sse2.pmadd.wd"),
}[LANES]
_ALWAYS = _FEATURE == "sse2" and binding.get_process_triple().startswith("x86_64")
_NATIVE = _ALWAYS or target().has(_FEATURE)


def emit_pair_products(builder: Any, a: Any, b: Any) -> Any:
    if _NATIVE:
        halves = [builder.bitcast(v, ir.VectorType(ir.IntType(16), 2 * LANES)) for v in (a, b)]
        return call(builder, _INSTRUCTION, _INTS, halves)
    half = ir.Constant(_INTS, [16] * LANES)
    lows = (builder.ashr(builder.shl(v, half), half) for v in (a, b))
    return builder.add(builder.mul(*lows), builder.mul(*(builder.ashr(v, half) for v in (a, b))))


@intrinsic
def pair_products(typing: Any, a: Any, b: Any) -> Any:
    """Read each int32 lane as two int16, and return the sum of their two products."""
    return a(a, a), lambda context, builder, _, args: emit_pair_products(builder, *args)


@intrinsic
def store_pairs(typing: Any, ints: Any, at: Any, low: Any, high: Any) -> Any:
    """Store the last 16 bits of two vectors of float64 as the halves of as many int32."""
    halves = ir.VectorType(ir.IntType(16), 4 * low.lanes)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        order = [4 * (i // 2) + i % 2 * halves.count for i in range(2 * low.lanes)]
        a, b = (builder.bitcast(arg, halves) for arg in args[2:])
        pairs = shuffled(builder, a, b, order)
        builder.store(pairs, pointer(context, builder, ints, args[0], args[1], pairs.type), align=4)

    return types.void(ints, types.int64, low, low), emit


@intrinsic
def least_scores(typing: Any, tile: Any, lane: Any, codewords: Any, at: Any, pairs: Any) -> Any:
    """Return, for two vectors of the tile's rows, the least score among AT_ONCE codewords.

    Both arrays hold lines of TILE lanes. A score is the codeword's entry in line `pairs`, plus
    its products with the row over the lines before. The first codeword starts at words[at].
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = pointer(context, builder, tile, args[0], args[1], I32)
        table = pointer(context, builder, codewords, args[2], args[3], I32)

        def place(base: Any, line: Any, offset: int) -> Any:
            return builder.gep(base, [builder.add(builder.mul(line, I64(TILE)), I64(offset))])

        def codeword(line: Any, j: int) -> Any:
            return repeated(builder, builder.load(place(table, line, j)), LANES)

        def lesser(a: Any, b: Any) -> Any:
            return builder.select(builder.icmp_signed("<", a, b), a, b)

        starts = [codeword(args[4], j) for j in range(AT_ONCE)]
        sums = [[internals.variable(builder, start) for start in starts] for _ in range(2)]
        with internals.for_range(builder, args[4]) as loop:
            factors = [codeword(loop.index, j) for j in range(AT_ONCE)]
            for side, variables in enumerate(sums):
                address = place(rows, loop.index, side * LANES)
                values = builder.load(builder.bitcast(address, _INTS.as_pointer()), align=4)
                for factor, each in zip(factors, variables, strict=True):
                    more = emit_pair_products(builder, values, factor)
                    builder.store(builder.add(builder.load(each), more), each)
        least = [reduce(lesser, map(builder.load, variables)) for variables in sums]
        return internals.make_tuple(context, builder, signature.return_type, least)

    return types.UniTuple(Vector(types.int32), 2)(
        tile, types.int64, codewords, types.int64, types.int64
    ), emit
