"""Vectors as int16 with a scale each (block floating point), and their distances.

They take a quarter of the memory of float64. Their inner products are whole numbers, so every
processor gets the same ones, however it orders the sum.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from vqdesign.arrays import Floats, Indices, Numbers, Singles
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.llvm import (
    I32,
    I64,
    LANES,
    internals,
    intrinsic,
    pointer,
    repeated,
    shuffled,
    types,
)
from vqdesign.kernels.nearest.int16 import emit_pair_products
from vqdesign.kernels.simd import (
    DOUBLE_LANES,
    aligned_zeros,
    load,
    load_some,
    prefetch,
    signed,
    splat,
    to_singles,
    total,
    unsigned,
)

LENGTH = 32000  # of every int16 vector, so that an inner product fits int32
LINE = 32  # values in a cache line; vectors are padded with zeros to whole lines
RUN = 16  # lists of vectors are padded to a multiple of this, the most lanes of any processor
FAR = np.float32(1e30)

_SMALLEST_SCALE = 2.0**-56  # so that the product of two is a normal float32
_ROWS, _COLUMNS = (4 if LANES == 16 else 2), 4  # their sums fill half of the registers
_SINGLES = ir.VectorType(ir.FloatType(), RUN)


class Vectors(NamedTuple):
    """Vector i is scales[i] × values[i]."""

    values: Numbers  # (n, padded d) int16
    scales: Singles
    norms: Singles  # squared lengths


def width_for(d: int) -> int:
    return -(-d // LINE) * LINE


def new_vectors(n: int, d: int) -> Vectors:
    values = aligned_zeros((n, width_for(d)), np.int16)
    return Vectors(values, np.zeros(n, np.float32), np.zeros(n, np.float32))


@kernel
def round_rows(rows: Floats, origin: Floats, per_unit: float, out: Vectors, first: int) -> None:
    """Store (rows − origin) × per_unit in `out`, from its vector `first` on."""
    d = rows.shape[1]
    whole, factors = d - d % DOUBLE_LANES, splat(per_unit)
    for i in range(len(rows)):
        rest = np.int32(d - whole)
        gaps = (load_some(rows, i * d + whole, rest) - load_some(origin, whole, rest)) * factors
        sums = gaps * gaps
        for axis in range(0, whole, DOUBLE_LANES):
            gaps = (load(rows, i * d + axis) - load(origin, axis)) * factors
            sums = sums + gaps * gaps
        scale = _scale_for(total(sums))
        factor, row, values, norm = per_unit / scale, rows[i], out.values[first + i], np.int32(0)
        for axis in range(d):
            value = np.int32(np.rint((row[axis] - origin[axis]) * factor))
            values[axis], norm = value, np.int32(norm + value * value)
        out.scales[first + i], out.norms[first + i] = scale, norm * scale * scale


@inline
def _scale_for(norm: float) -> float:
    return np.float64(np.float32(max(np.sqrt(norm) / LENGTH, _SMALLEST_SCALE)))


@inline
def round_point(points: Singles, i: int, out: Vectors, at: int) -> None:
    """Store one of the padded float32 `points` as vector `at` of `out`."""
    scale = _scale_for(distance_to(out.values, at, np.float32(0), points, i))
    factor, point, values, norm = np.float32(1 / scale), points[i], out.values[at], np.int32(0)
    for axis in range(len(point)):
        value = np.int32(np.rint(point[axis] * factor))
        values[axis], norm = value, np.int32(norm + value * value)
    out.scales[at], out.norms[at] = scale, norm * scale * scale


@intrinsic
def distance_to(typing: Any, values: Any, i: Any, scale: Any, points: Any, j: Any) -> Any:
    """Return |scale × values[i] − points[j]|² in float32, in RUN lanes on every processor."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        width = internals.array_width(context, builder, values, args[0])
        halves = ir.VectorType(ir.IntType(16), RUN)
        row = pointer(context, builder, values, args[0], builder.mul(args[1], width), halves)
        point = pointer(context, builder, points, args[3], builder.mul(args[4], width), _SINGLES)
        scales = repeated(builder, args[2], RUN)
        sums = [internals.variable(builder, ir.Constant(_SINGLES, None)) for _ in range(2)]
        with internals.for_range(builder, builder.udiv(width, I64(LINE))) as loop:
            for half, own in enumerate(sums):
                at = [builder.add(builder.mul(loop.index, I64(2)), I64(half))]
                x = builder.sitofp(builder.load(builder.gep(row, at), align=2), _SINGLES)
                c = builder.load(builder.gep(point, at), align=4)
                gap = builder.fsub(builder.fmul(x, scales), c)
                builder.store(builder.fadd(builder.load(own), builder.fmul(gap, gap)), own)
        value, lanes = builder.fadd(*map(builder.load, sums)), RUN
        while lanes := lanes // 2:
            parts = (shuffled(builder, value, value, [*range(at, at + lanes)]) for at in (0, lanes))
            value = builder.fadd(*parts)
        return builder.extract_element(value, I32(0))

    return types.float32(values, types.int64, types.float32, points, types.int64), emit


@intrinsic
def _block(
    typing: Any, a: Any, rows: Any, i: Any, b: Any, columns: Any, j: Any, out: Any, at: Any
) -> Any:
    """Multiply _ROWS vectors a[rows[i:]] by _COLUMNS vectors b[columns[j:]], into out[at:, j:]."""
    ints = ir.VectorType(I32, LANES)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        width = internals.array_width(context, builder, a, args[0])
        stride = internals.array_width(context, builder, out, args[6])

        def starts(first: int, count: int) -> list[Any]:
            kinds, (values, indices, place) = signature.args[first:], args[first : first + 3]
            listed = pointer(context, builder, kinds[1], indices, place, I32)
            numbers = (builder.load(builder.gep(listed, [I64(n)])) for n in range(count))
            offsets = (builder.mul(builder.sext(number, I64), width) for number in numbers)
            return [pointer(context, builder, kinds[0], values, o, ints) for o in offsets]

        sides = starts(0, _ROWS), starts(3, _COLUMNS)
        zeros = ir.Constant(ints, None)
        sums = [internals.variable(builder, zeros) for _ in range(_ROWS * _COLUMNS)]
        with internals.for_range(builder, builder.udiv(width, I64(2 * LANES))) as loop:
            xs, cs = (
                [builder.load(builder.gep(p, [loop.index]), align=2) for p in s] for s in sides
            )
            for place, own in enumerate(sums):
                more = emit_pair_products(builder, xs[place // _COLUMNS], cs[place % _COLUMNS])
                builder.store(builder.add(builder.load(own), more), own)
        # Add up the lanes of four vectors at once, first within each group of four lanes.
        for row in range(_ROWS):
            parts = [builder.load(own) for own in sums[row * _COLUMNS : (row + 1) * _COLUMNS]]
            for low, high in (((0, LANES, 1, LANES + 1), 2), ((0, 1, LANES, LANES + 1), 2)):
                lanes = [group + lane for group in range(0, LANES, 4) for lane in low]
                parts = [
                    builder.add(
                        *(shuffled(builder, p, q, [n + s for n in lanes]) for s in (0, high))
                    )
                    for p, q in zip(parts[::2], parts[1::2], strict=True)
                ]
            sums[row * _COLUMNS] = parts[0]
        # Then across the groups, until each is one row's four products.
        parts, groups = sums[::_COLUMNS], LANES // 4
        while groups > 1:
            pairs = list(zip(parts[::2], parts[1::2], strict=True))
            lanes = [group + lane for group in range(0, 2 * LANES, 8) for lane in range(4)]
            parts = [
                builder.add(*(shuffled(builder, p, q, [n + s for n in lanes]) for s in (0, 4)))
                for p, q in pairs
            ]
            groups //= 2
        for row in range(_ROWS):
            part, lane = parts[4 * row // LANES], 4 * row % LANES
            four = shuffled(builder, part, part, [*range(lane, lane + 4)])
            place = builder.add(builder.mul(builder.add(args[7], I64(row)), stride), args[5])
            builder.store(four, pointer(context, builder, out, args[6], place, four.type), align=4)

    number = types.int64
    return types.void(a, rows, number, b, columns, number, out, number), emit


class Batch(NamedTuple):
    """One thread's room for comparing a few rows with a list of vectors, its columns."""

    rows: Indices  # (RUN,)
    columns: Indices  # padded by `set_columns`
    scales: Singles  # by column: −2 × its scale
    norms: Singles  # by column; FAR in the padding
    factors: Singles  # by column: for the caller to multiply distances by; 1 in the padding
    products: Indices  # (RUN, columns)


def new_batch(columns: int) -> Batch:
    room = -(-columns // RUN) * RUN
    lists = np.zeros(RUN, np.int32), np.zeros(room, np.int32)
    singles = aligned_zeros((3, room), np.float32)
    return Batch(
        *lists, singles[0], singles[1], singles[2], aligned_zeros((RUN, room + RUN), np.int32)
    )


@kernel
def set_columns(batch: Batch, vectors: Vectors, count: int) -> int:
    """Prepare batch.columns[:count], and return their number with the padding."""
    padded = -(-count // RUN) * RUN
    for j in range(count):
        column = unsigned(batch.columns[j])
        batch.scales[j], batch.norms[j] = -2 * vectors.scales[column], vectors.norms[column]
    for j in range(count, padded):
        batch.columns[j], batch.scales[j], batch.norms[j] = batch.columns[0], 0, FAR
        batch.factors[j] = 1
    return padded


@kernel
def multiply(
    batch: Batch, a: Numbers, rows: Indices, start: int, stop: int, b: Numbers, columns: int
) -> None:
    """Set batch.products to a[rows[start:stop]], at most RUN, times the first `columns` of b.

    Meanwhile it fetches the rows that follow in the list, which are scattered in memory.
    """
    count, width = stop - start, a.shape[1]
    for i in range(RUN):
        batch.rows[i] = rows[min(start + i, stop - 1)]
    ahead, last, line = stop, min(stop + count, len(rows)), signed(0)
    lines = width // LINE * RUN * _COLUMNS * _ROWS // (columns * RUN) + 1
    for j in range(0, columns, _COLUMNS):
        for i in range(0, count, _ROWS):
            for _ in range(lines if ahead < last else 0):
                prefetch(a, rows[unsigned(min(ahead, last - 1))] * width + line)
                line += LINE
                if line == width:
                    ahead, line = ahead + 1, signed(0)
            _block(a, batch.rows, i, b, batch.columns, j, batch.products, i)


@inline
def distances_at(batch: Batch, i: int, j: int, scale: Any, norm: Any) -> Any:
    """Return a vector of squared distances from the batch's row i to its columns from j on."""
    products = to_singles(load(batch.products, i * batch.products.shape[1] + j))
    return products * load(batch.scales, j) * scale + load(batch.norms, j) + norm
