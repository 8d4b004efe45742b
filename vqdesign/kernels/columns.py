"""Exact distances, 32 rows at a time.

A tile is 32 rows transposed, so that each SIMD lane sums one row's squared differences in column
order. That order defines the distance, so the bits do not depend on the width of the vectors.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from vqdesign.arrays import Floats, Indices, Numbers
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.llvm import I32, I64, call, intrinsic, pointer, repeated, shuffled, types
from vqdesign.kernels.simd import (
    DOUBLE_LANES,
    aligned_zeros,
    lesser,
    load,
    signed,
    splat,
    splat_at,
    store,
    store_whole,
    unsigned,
    where_less,
)

TILE = 4 * DOUBLE_LANES  # rows; a tile is stored as (d, TILE)
# Address, bytes to a row, bytes to a value, and d. One compiled kernel then reads float32 and
# float64, read-only or sliced, in place. Whoever makes one must keep the array alive.
Rows = tuple[int, int, int, int]


def readable(rows: Numbers) -> Numbers:
    """Return the rows, or a copy if their type or layout cannot be read in place."""
    if rows.dtype in (np.float32, np.float64) and rows.strides[1] == rows.itemsize:
        return rows
    return np.array(rows, np.float32 if np.can_cast(rows.dtype, np.float32) else float, order="C")


def in_place(rows: Numbers) -> Rows:
    return rows.__array_interface__["data"][0], rows.strides[0], rows.itemsize, rows.shape[1]


def tile_space(d: int) -> Floats:
    tile: Floats = aligned_zeros((d + -d % DOUBLE_LANES, TILE))
    return tile


def _transposed(builder: Any, vectors: list[Any]) -> list[Any]:
    for step in (1, 2, 4):
        for a in (i for i in range(8) if not i & step):
            pair, low = (
                (vectors[a], vectors[a + step]),
                [i + (8 - step) * bool(i & step) for i in range(8)],
            )
            vectors[a] = shuffled(builder, *pair, low)
            vectors[a + step] = shuffled(builder, *pair, [i + step for i in low])
    return vectors


@intrinsic
def _transpose_block(
    typing: Any, rows: Any, chosen: Any, span: Any, axis: Any, tile: Any, at: Any
) -> Any:
    """Store eight columns from `axis` on, of eight chosen rows, from tile[at] on.

    The rows are those of chosen[span[0] : span[1]], and its last again if they are too few.
    """
    doubles, ints = ir.VectorType(ir.DoubleType(), 8), ir.VectorType(I32, 8)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, stride, size, d = (builder.extract_value(args[0], i) for i in range(4))
        start = builder.add(address, builder.mul(args[3], size))
        left = repeated(builder, builder.trunc(builder.sub(d, args[3]), I32), 8)
        wanted = builder.icmp_signed("<", ir.Constant(ints, list(range(8))), left)
        first, last = (
            builder.extract_value(args[2], 0),
            builder.sub(builder.extract_value(args[2], 1), I64(1)),
        )
        target = pointer(context, builder, tile, args[4], args[5], doubles)

        def read(lane: int, kind: Any, suffix: str) -> Any:
            at = call(builder, "llvm.smin.i64", I64, [builder.add(first, I64(lane)), last])
            row = builder.zext(
                builder.load(pointer(context, builder, chosen, args[1], at, I32)), I64
            )
            place = builder.inttoptr(
                builder.add(start, builder.mul(row, stride)), kind.as_pointer()
            )
            masked = [place, I32(1), wanted, ir.Constant(kind, None)]
            values = call(builder, f"llvm.masked.load.v8{suffix}.p0", kind, masked)
            return values if kind == doubles else builder.fpext(values, doubles)

        kinds = (doubles, "f64"), (ir.VectorType(ir.FloatType(), 8), "f32")
        with builder.if_else(builder.icmp_signed("==", size, I64(8))) as branches:
            for branch, kind in zip(branches, kinds, strict=True):
                with branch:
                    columns = _transposed(builder, [read(lane, *kind) for lane in range(8)])
                    for line, column in enumerate(columns):
                        builder.store(column, builder.gep(target, [I32(line * TILE // 8)]), 8)

    return types.void(
        rows, chosen, types.UniTuple(types.int64, 2), types.int64, tile, types.int64
    ), emit


@intrinsic
def _prefetch(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        place = builder.inttoptr(args[0], I32.as_pointer())
        call(builder, "llvm.prefetch.p0", ir.VoidType(), [place, I32(0), I32(2), I32(1)])

    return types.void(types.int64), emit


@kernel
def read_tile(rows: Rows, chosen: Indices, first: int, stop: int, tile: Floats) -> None:
    """Copy the rows chosen[first:stop] into the tile, as many as fit. The last fills the rest."""
    address, stride, size, d = rows
    for lane in range(0, TILE, DOUBLE_LANES):
        ahead = first + lane + TILE
        for axis in range(0, d, DOUBLE_LANES):
            _transpose_block(rows, chosen, (first + lane, stop), axis, tile, axis * TILE + lane)
            if ahead + DOUBLE_LANES <= stop:
                for step in range(DOUBLE_LANES):
                    _prefetch(address + chosen[unsigned(ahead + step)] * stride + axis * size)


@inline
def squares_to(tile: Floats, points: Floats, point: int, weights: Floats) -> Any:
    """Return the tile's squared distances to one of the (count, d) `points`, as four vectors."""
    d = len(weights)
    a = b = c = e = splat(0.0)
    for axis in range(d):
        value, weight = splat_at(points, point * d + axis), splat_at(weights, axis)
        p, q = load(tile, axis * TILE) - value, load(tile, axis * TILE + 8) - value
        r, s = load(tile, axis * TILE + 16) - value, load(tile, axis * TILE + 24) - value
        a, b, c, e = a + p * p * weight, b + q * q * weight, c + r * r * weight, e + s * s * weight
    return a, b, c, e


@inline
def squares_between(
    tile: Floats, rows: Rows, chosen: Indices, weights: Floats, spare: Floats, squares: Floats
) -> None:
    """Set each lane's squared distance to its own row of chosen[:TILE]."""
    d = len(weights)
    for lane in range(0, TILE, DOUBLE_LANES):
        sums = splat(0.0)
        for first in range(0, d, DOUBLE_LANES):
            _transpose_block(rows, chosen, (lane, lane + DOUBLE_LANES), first, spare, 0)
            for axis in range(first, min(first + DOUBLE_LANES, d)):
                gap = load(tile, axis * TILE + lane) - load(spare, (axis - first) * TILE)
                sums = sums + gap * gap * splat_at(weights, axis)
        store(squares, lane, sums)


@inline
def _keep(squares: Any, label: Any, best: Any, labels: Any) -> tuple[Any, Any]:
    return lesser(squares, best), where_less(squares, best, label, labels)


def compare_all(
    rows: Numbers, codebook: Floats, weights: Floats, bias: Floats, labels: Indices, errors: Floats
) -> None:
    """Set each row's label and least cost, by computing every distance.

    The rows must be `readable`. The cost is the squared distance, plus the codeword's `bias` unless
    that is empty.
    """
    space = tile_space(len(weights)), np.arange(2 * TILE, dtype=np.int32), np.empty(TILE, np.int32)
    _compare_all(in_place(rows), codebook, weights, bias, labels, errors, *space)


@kernel
def _compare_all(
    rows: Rows,
    codebook: Floats,
    weights: Floats,
    bias: Floats,
    labels: Indices,
    errors: Floats,
    tile: Floats,
    counting: Indices,
    spare: Indices,
) -> None:
    n, (address, stride, size, d) = len(labels), rows
    for start in range(0, n, TILE):
        rest = address + start * stride, stride, size, d
        read_tile(rest, counting, signed(0), min(n - start, 2 * TILE), tile)
        a = b = c = e = splat(np.inf)
        i = j = k = m = splat(0.0)
        for codeword in range(len(codebook)):
            p, q, r, s = squares_to(tile, codebook, codeword, weights)
            if len(bias):
                extra = splat_at(bias, codeword)
                p, q, r, s = p + extra, q + extra, r + extra, s + extra
            label = splat(np.float64(codeword))
            (a, i), (b, j) = _keep(p, label, a, i), _keep(q, label, b, j)
            (c, k), (e, m) = _keep(r, label, c, k), _keep(s, label, e, m)
        whole = start + TILE <= n
        found, squares, at = (labels, errors, start) if whole else (spare, tile[0], 0)
        for indices, values in ((i, a), (j, b), (k, c), (m, e)):
            store_whole(found, at, indices)
            store(squares, at, values)
            at += DOUBLE_LANES
        for lane in range(0 if whole else n - start):
            labels[start + lane], errors[start + lane] = spare[lane], tile[0, lane]


def distances_to_labels(
    rows: Numbers, codebook: Floats, weights: Floats, labels: Indices, errors: Floats
) -> None:
    """Set each row's squared distance to its label's codeword. The rows must be `readable`."""
    padded = np.concatenate([labels, np.zeros(TILE, np.int32)])
    space = tile_space(len(weights)), np.arange(2 * TILE, dtype=np.int32), tile_space(DOUBLE_LANES)
    _distances(in_place(rows), in_place(codebook), weights, padded, errors, *space, np.empty(TILE))


@kernel
def _distances(
    rows: Rows,
    codebook: Rows,
    weights: Floats,
    labels: Indices,
    errors: Floats,
    tile: Floats,
    counting: Indices,
    spare: Floats,
    squares: Floats,
) -> None:
    n, (address, stride, size, d) = len(errors), rows
    for start in range(0, n, TILE):
        rest = address + start * stride, stride, size, d
        read_tile(rest, counting, signed(0), min(n - start, 2 * TILE), tile)
        squares_between(tile, codebook, labels[start:], weights, spare, squares)
        for lane in range(min(n - start, TILE)):
            errors[start + lane] = squares[lane]
