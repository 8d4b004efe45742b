"""Products of bytes, four to a lane: four times as many to an instruction as float32, and exact.

The instructions multiply an unsigned byte by a signed one, so a row's values are stored plus
OFFSET, and each sum starts from −OFFSET × the sum of the codeword's values.

With VNNI the sums are int32. AVX2 is quick only if they stay in int16: two to a lane, one for
bytes 0 and 1 and one for bytes 2 and 3. They are widened after each run of RUN columns. They may
wrap around on the way, but each must end within int16. By the Cauchy–Schwarz inequality it does,
if the values that it takes from each vector have a length of at most 181, as 181² < 2¹⁵.
"""

from functools import reduce
from itertools import chain
from typing import Any

from llvmlite import ir

from vqdesign.kernels.llvm import (
    I32,
    I64,
    Vector,
    call,
    internals,
    intrinsic,
    pointer,
    repeated,
    types,
)
from vqdesign.kernels.nearest.int16 import emit_pair_products
from vqdesign.kernels.simd import DOUBLE_LANES, LANES
from vqdesign.kernels.target import target

_VNNI = LANES == 16 and target().has("avx512vnni")
SHORT_SUMS = not _VNNI and target().has("avx512bw" if LANES == 16 else "avx2")
NATIVE = _VNNI or SHORT_SUMS  # other processors get plain code, which is not worth using

OFFSET = 64 if SHORT_SUMS else 128  # with 64, no pair of products saturates int16
RUN = 128 if SHORT_SUMS else 1 << 14
RUN_LENGTH = 181 - 4  # before rounding, which moves 64 values by at most √64 ÷ 2

# So many rows meet a panel of codewords at once. Their sums fill most of the registers.
ROWS = 6 if _VNNI else 5
PANEL = LANES * (4 if LANES == 16 else 2)
CHUNK = 1024  # the most codewords whose scores are kept for each row

_INTS, _SINGLES = ir.VectorType(I32, LANES), ir.VectorType(ir.FloatType(), LANES)
_SHORTS, _BYTES = ir.VectorType(ir.IntType(16), 2 * LANES), ir.VectorType(ir.IntType(8), 4 * LANES)
_MULTIPLY_BYTES = "llvm.x86." + ("avx512.pmaddubs.w.512" if LANES == 16 else "avx2.pmadd.ub.sw")


def _add_products(builder: Any, sums: Any, row: Any, codewords: Any) -> Any:
    if _VNNI:
        return call(builder, "llvm.x86.avx512.vpdpbusd.512", _INTS, [sums, row, codewords])
    if SHORT_SUMS:
        factors = [builder.bitcast(each, _BYTES) for each in (row, codewords)]
        return builder.add(sums, call(builder, _MULTIPLY_BYTES, _SHORTS, factors))
    down = ir.Constant(_INTS, [24] * LANES)
    for bits in (0, 8, 16, 24):
        a, b = (builder.shl(each, ir.Constant(_INTS, [bits] * LANES)) for each in (row, codewords))
        sums = builder.add(sums, builder.mul(builder.lshr(a, down), builder.ashr(b, down)))
    return sums


def _widened(builder: Any, sums: Any) -> Any:
    ones = ir.Constant(_INTS, [0x10001] * LANES)
    return emit_pair_products(builder, sums, ones) if SHORT_SUMS else sums


@intrinsic
def score_panel(
    typing: Any, rows: Any, panel: Any, factors: Any, scores: Any, at: Any, quads: Any
) -> Any:
    """Score ROWS rows against one panel of codewords, as a register-blocked matrix product.

    `rows` is (ROWS, quads) int32, each of four bytes, and `factors` is (ROWS, 2). `panel` is laid
    out as in `ByteCodebook`, and ends with the lines (scale, size, base). A score is

        base + factors[0] × scale × (row · codeword) + factors[1] × size

    They go to scores[row, at : at + PANEL], in rows of CHUNK + LANES. A row's last LANES entries
    keep the least score of each lane.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        row_data, lines, row_factors, out = (
            pointer(context, builder, kind, array, I64(0), I32)
            for kind, array in zip(signature.args[:4], args, strict=False)
        )
        at, quads = args[4:]
        kind, sides = _SHORTS if SHORT_SUMS else _INTS, range(0, PANEL, LANES)

        def place(base: Any, index: Any, offset: int, kind: Any) -> Any:
            address = builder.gep(base, [builder.add(index, I64(offset))])
            return builder.bitcast(address, kind.as_pointer())

        def line(number: Any, kind: Any, later: int = 0) -> list[Any]:
            start = builder.mul(builder.add(number, I64(later)), I64(PANEL))
            return [builder.load(place(lines, start, side, kind), align=4) for side in sides]

        def variables(start: Any) -> list[list[Any]]:
            return [[internals.variable(builder, start) for _ in sides] for _ in range(ROWS)]

        totals, sums = variables(ir.Constant(_INTS, None)), variables(ir.Constant(kind, None))

        def add_run(number: Any) -> None:
            first = builder.mul(number, I64(RUN // 4))
            count = call(builder, "llvm.smin.i64", I64, [builder.sub(quads, first), I64(RUN // 4)])
            for own in sums:
                for start, each in zip(line(builder.add(first, number), kind), own, strict=True):
                    builder.store(start, each)
            with internals.for_range(builder, count) as loop:
                quad = builder.add(first, loop.index)
                codewords = line(builder.add(quad, number), _INTS, 1)
                for row, own in enumerate(sums):
                    index = builder.add(builder.mul(quads, I64(row)), quad)
                    values = repeated(builder, builder.load(place(row_data, index, 0, I32)), LANES)
                    for side, each in zip(codewords, own, strict=True):
                        more = _add_products(builder, builder.load(each), values, side)
                        builder.store(more, each)
            for whole, each in zip(chain(*totals), chain(*sums), strict=True):
                more = _widened(builder, builder.load(each))
                builder.store(builder.add(builder.load(whole), more), whole)

        runs = I64(1)
        if SHORT_SUMS:
            runs = builder.sdiv(builder.add(quads, I64(RUN // 4 - 1)), I64(RUN // 4))
        with internals.for_range(builder, runs) as outer:
            add_run(outer.index)

        def fused(*terms: Any) -> Any:
            return call(builder, f"llvm.fmuladd.v{LANES}f32", _SINGLES, list(terms))

        def lesser(a: Any, b: Any) -> Any:
            return builder.select(builder.fcmp_ordered("<", a, b), a, b)

        for row, own in enumerate(totals):
            ends = [line(builder.add(quads, runs), _SINGLES, later) for later in range(3)]
            pair = [place(row_factors, I64(2 * row), i, _SINGLES.element) for i in range(2)]
            step, margin = (repeated(builder, builder.load(each), LANES) for each in pair)
            found, start = [], row * (CHUNK + LANES)
            for side, each, scale, size, base in zip(sides, own, *ends, strict=True):
                product = builder.fmul(builder.sitofp(builder.load(each), _SINGLES), scale)
                found.append(fused(step, product, fused(margin, size, base)))
                builder.store(found[-1], place(out, at, start + side, _SINGLES), align=4)
            least = place(out, I64(CHUNK), start, _SINGLES)
            builder.store(reduce(lesser, [*found, builder.load(least, align=4)]), least, align=4)

    return types.void(rows, panel, factors, scores, types.int64, types.int64), emit


@intrinsic
def store_bytes(typing: Any, ints: Any, at: Any, doubles: Any) -> Any:
    """Store the last 8 bits of each float64 lane in the two int32 from ints[at] on."""
    wide, narrow = (ir.VectorType(ir.IntType(bits), DOUBLE_LANES) for bits in (64, 8))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = pointer(context, builder, ints, args[0], args[1], narrow)
        builder.store(builder.trunc(builder.bitcast(args[2], wide), narrow), address, align=4)

    return types.void(ints, types.int64, doubles), emit


@intrinsic
def load_columns(typing: Any, rows: Any, row: Any, axis: Any, count: Any) -> Any:
    """Load `count` values of one of the `Rows`, from `axis` on, as float64. Other lanes are 0."""
    vector = Vector(types.float64)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, stride, size = (builder.extract_value(args[0], i) for i in range(3))
        start = builder.add(address, builder.mul(args[1], stride))
        steps = ir.Constant(ir.VectorType(I32, DOUBLE_LANES), list(range(DOUBLE_LANES)))
        wanted = builder.icmp_signed("<", steps, repeated(builder, args[3], DOUBLE_LANES))
        values = internals.variable(builder, ir.Constant(vector.llvm, None))
        kinds = (vector.llvm, 8), (ir.VectorType(ir.FloatType(), DOUBLE_LANES), 4)
        with builder.if_else(builder.icmp_signed("==", size, I64(8))) as branches:
            for branch, (kind, width) in zip(branches, kinds, strict=True):
                with branch:
                    at = builder.add(start, builder.mul(args[2], I64(width)))
                    masked = [builder.inttoptr(at, kind.as_pointer()), I32(1), wanted]
                    name = f"llvm.masked.load.v8f{8 * width}.p0"
                    read = call(builder, name, kind, [*masked, ir.Constant(kind, None)])
                    builder.store(read if width == 8 else builder.fpext(read, vector.llvm), values)
        return builder.load(values)

    return vector(rows, types.int64, types.int64, types.int32), emit
