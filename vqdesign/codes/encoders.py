"""Search a code's tables for each row's indices."""

import numpy as np

from vqdesign.arrays import Floats, Indices, Numbers
from vqdesign.codes.beam import Beam
from vqdesign.codes.code import Encoder
from vqdesign.codes.sums import SumErrors
from vqdesign.data.columns import spans_of, stretch, weights_in
from vqdesign.data.validation import as_doubles
from vqdesign.errors import InputError
from vqdesign.formats.table import piece_rows
from vqdesign.kernels.nearest import nearest
from vqdesign.kernels.pool import map_blocks, thread_count
from vqdesign.metric.neighbours import Neighbours

_BLOCK_VALUES = 1 << 20
_LEAST_WORK = 1 << 22  # products that repay another thread


def table_encoder(
    tables: tuple[Floats, ...], stages: int, weights: Floats | None, beam: int, slack: float
) -> Encoder:
    """The tables make parts side by side, each of `stages` tables that add up."""
    if stages > 1 and slack:
        raise InputError("slack bounds nothing in a residual code; lower the beam for speed")

    def part(own: tuple[Floats, ...], weights: Floats | None) -> Encoder:
        if stages == 1:
            return _search(own[0], weights, slack)
        return _greedy(own, weights) if beam == 1 else Beam(own, weights, beam).search

    if len(tables) == 1:
        return part(tables, weights)
    spans = spans_of(tuple(table.shape[1] for table in tables[::stages]))
    parts = [
        (part(tables[number * stages : (number + 1) * stages], weights_in(weights, span)), span)
        for number, span in enumerate(spans)
    ]
    return _side_by_side(parts, len(tables), max(map(len, tables)))


def _search(table: Floats, weights: Floats | None, slack: float) -> Encoder:
    tree = Neighbours(stretch(table, weights), slack) if slack else None

    def encode(rows: Numbers) -> tuple[Indices, Floats]:
        if tree is None or not tree.prunes:
            labels, errors = nearest(rows, table, column_weights=weights)
        else:
            labels, errors = tree.search(stretch(as_doubles(rows), weights))
        return labels[:, None], errors

    return encode


def _side_by_side(parts: list[tuple[Encoder, slice]], tables: int, k: int) -> Encoder:
    """Go by blocks of rows, which stay in the cache and bound the memory that residuals take."""

    def encode(rows: Numbers) -> tuple[Indices, Floats]:
        n = len(rows)
        indices, errors = np.empty((n, tables), np.int32), np.empty(n)

        def work(a: int, b: int) -> None:
            labels, squares = zip(*(part(rows[a:b, span]) for part, span in parts), strict=True)
            np.concatenate(labels, axis=1, out=indices[a:b])
            errors[a:b] = sum(squares[1:], squares[0])

        threads = thread_count() if n * k * rows.shape[1] > _LEAST_WORK else 1
        block = max(_BLOCK_VALUES // (rows.shape[1] + tables), 8192, 4 * k)
        map_blocks(work, n, n // (threads * (n // (block * threads) + 1)) + 1)
        return indices, errors

    return encode


def _greedy(tables: tuple[Floats, ...], weights: Floats | None) -> Encoder:
    errors_of = SumErrors(tables, weights)

    def encode(rows: Numbers) -> tuple[Indices, Floats]:
        rest, chosen = np.array(rows, np.float64, order="C"), list[Indices]()
        for stage, table in enumerate(tables):
            if stage:
                subtract(rest, tables[stage - 1], chosen[-1])
            chosen.append(nearest(rest, table, column_weights=weights)[0])
        indices = np.column_stack(chosen)
        rest[:] = rows  # spares another float64 copy
        return indices, errors_of(rest, indices)

    return encode


def subtract(rows: Floats, table: Floats, labels: Indices) -> None:
    """Take from each row its codeword, in place."""

    def work(start: int, stop: int) -> None:
        rows[start:stop] -= table.take(labels[start:stop], axis=0)

    map_blocks(work, len(rows), piece_rows(32 * rows.shape[1]))
