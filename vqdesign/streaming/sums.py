"""Fixed-point sums over the rows, by cell or by codeword.

Each value is rounded to a whole number of some unit, and multiplied exactly by its whole number of
weight units. So no order of the rows changes a sum, and a whole weight equals that many repeats. A
row is taken relative to its cell's anchor, a point near the centroid, so that no digits are spent
on where the cell lies.
"""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from vqdesign.arrays import Flags, Floats, Indices, Ints
from vqdesign.data.dataset import Nearest
from vqdesign.data.quantizer import Codec
from vqdesign.errors import option
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.exact_sums import (
    accumulate,
    add_int128,
    add_multiples,
    add_product,
    as_floats,
    exact_total,
    int128_zeros,
    new_accumulator,
)
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.simd import prefetch, signed, unsigned
from vqdesign.streaming.passes import Chunk, PassJob, Sums

_FINE = 2.0**30  # units to a cell's scale, and to its square
_LARGEST = 2.0**62
_NEAR = 2.0**10  # squared scales: a chunk of such rows adds up to under 2⁶¹ units
_ROWS_PER_CODEWORD = 32  # in a chunk: a search has a set-up for each codeword
UNEVEN_WEIGHTS = (
    "weights: a streamed set cannot weigh rows below 1e-18 of the total, and here they matter; "
    f"lower the largest weights, and use {option('fix')} to pin a codeword"
)


@dataclass(frozen=True)
class CellSums:
    """The result of `Summing`. The arrays have an entry for each cell."""

    masses: Floats  # the weight of its rows
    centroids: Floats
    errors: Floats  # their weighted squared error about the centroid
    farthest: Floats  # the greatest squared distance to its anchor, or −1 if it is empty
    scales: Floats  # as they were given
    overflowed: Flags  # a row was too far for its scale, so its centroid and error are wrong
    error: Fraction  # the exact weighted squared error of all rows about their anchors
    light_error: Fraction  # the part of that from rows too light to count in any other sum


@dataclass(frozen=True)
class Summing(PassJob[Sums]):
    """Sums w, w·|x − anchor|² and w·(x − anchor) for each cell.

    `assign` gives each row's cell, and its squared distance to that cell's anchor. `unit` is the
    weight that counts as 1, or in each cell that divided by 2 to the power of its `extra_bits`.
    """

    name = "sum"

    assign: Callable[[Floats], tuple[Indices, Floats]]
    anchors: Floats
    scales: Floats  # of a typical distance in each cell
    unit: float
    extra_bits: Indices | None = None

    @property
    def least_rows(self) -> int:  # type: ignore[override]
        return max(_ROWS_PER_CODEWORD * len(self.anchors), 8192)

    def start(self) -> Sums:
        cells, d = self.anchors.shape
        return [
            int128_zeros(cells, d + 2),
            new_accumulator(),
            np.full(cells, -1.0),
            new_accumulator(),
        ]

    def add(self, state: Sums, chunk: Chunk) -> None:
        labels, errors = self.assign(chunk.rows)
        accumulate(state[1], errors, chunk.weights)
        if (light := chunk.weights < self.unit).any():
            accumulate(state[3], errors[light], chunk.weights[light])
        weights = chunk.weights
        if self.extra_bits is not None:
            weights = np.ldexp(weights if len(weights) else 1.0, self.extra_bits[labels])
        self.add_coded(state[0], state[2], chunk.rows, weights, labels, errors)

    def add_coded(
        self,
        table: Ints,
        farthest: Floats,
        rows: Floats,
        weights: Floats,
        labels: Indices,
        errors: Floats,
    ) -> None:
        """Add to the cells' own sums. `errors` may overstate the rows' squared distances."""
        # Rows that weigh 1 can first add up in 64 bits, which is several times faster.
        batched = not len(weights) and len(rows) >= 4 * len(self.anchors)
        pending = np.zeros(table.shape[:2] if batched else (0, 0), np.int64)
        cells = self.anchors, 1 / self.scales, table, pending, farthest
        _add_to_cells(rows, weights, 1 / self.unit, labels, errors, *cells)
        if batched:
            add_multiples(table, pending.ravel(), int(1 / self.unit))

    def join(self, state: Sums, sums: Sums) -> None:
        add_int128(state[0], sums[0])
        add_int128(state[1], sums[1])
        np.maximum(state[2], sums[2], out=state[2])
        add_int128(state[3], sums[3])

    def centroids(self, table: Ints) -> Floats:
        """Return the (cells, d) centroids from a table of sums. An empty cell has its anchor."""
        sums = as_floats(table)
        return (
            self.anchors + sums[:, 2:] / np.maximum(sums[:, :1], 1) / _FINE * self.scales[:, None]
        )

    def result(self, state: Sums) -> CellSums:
        table, farthest, scales = as_floats(state[0]), state[2], self.scales
        means = table[:, 1:] / np.maximum(table[:, :1], 1) / _FINE
        offsets, masses = means[:, 1:], table[:, 0] * self.unit
        masses = masses if self.extra_bits is None else np.ldexp(masses, -self.extra_bits)
        variances = np.maximum(means[:, 0] - (offsets * offsets).sum(axis=1), 0)
        centroids, errors = self.centroids(state[0]), masses * (variances * scales**2)
        overflowed = farthest > scales**2 * (_LARGEST / _FINE / 2)
        totals = exact_total(state[1]), exact_total(state[3])
        return CellSums(masses, centroids, errors, farthest, scales, overflowed, *totals)


@dataclass(frozen=True)
class ResidualSumming(PassJob[Sums]):
    """A code's exact error, and then for each table the sums of the residuals by codeword."""

    name = "sum"
    least_rows = 8192

    code: Codec
    spans: tuple[slice, ...]  # each table's columns
    scale: float  # about the length of a residual
    unit: float

    @cached_property
    def _tables(self) -> list[Summing]:
        shapes = zip(self.code.sizes, self.spans, strict=True)
        zeros = (np.zeros((k, span.stop - span.start)) for k, span in shapes)
        return [Summing(Nearest(z), z, np.full(len(z), self.scale), self.unit) for z in zeros]

    def start(self) -> Sums:
        return [new_accumulator(), *(job.start()[0] for job in self._tables)]

    def add(self, state: Sums, chunk: Chunk) -> None:
        code, weights = self.code, self.code.column_weights
        indices, errors = code.encoder()(chunk.rows)
        accumulate(state[0], errors, chunk.weights)
        residuals = chunk.rows - code.decode(indices)
        errors = errors if weights is None else errors / weights.min()
        for job, table, span, labels in zip(
            self._tables, state[1:], self.spans, indices.T, strict=True
        ):
            rows, farthest = np.ascontiguousarray(residuals[:, span]), np.zeros(len(table))
            job.add_coded(table, farthest, rows, chunk.weights, labels.copy(), errors)

    def join(self, state: Sums, sums: Sums) -> None:
        for total, more in zip(state, sums, strict=True):
            add_int128(total, more)

    def result(self, state: Sums) -> tuple[Fraction, list[Floats], list[Floats]]:
        """Return the weighted squared error, and each table's weights and mean residuals."""
        weights = [as_floats(table[:, 0]) * self.unit for table in state[1:]]
        means = [job.centroids(table) for job, table in zip(self._tables, state[1:], strict=True)]
        return exact_total(state[0]), weights, means


@dataclass(frozen=True)
class Counting(PassJob[Sums]):
    """`encode` gives each row's index in each of the tables of `sizes`, and its squared error."""

    name = "measure"

    encode: Callable[[Floats], tuple[Indices, Floats]]
    sizes: tuple[int, ...]
    unit: float

    @property
    def least_rows(self) -> int:  # type: ignore[override]
        return max(_ROWS_PER_CODEWORD * max(self.sizes), 8192)

    def start(self) -> Sums:
        return [np.zeros(sum(self.sizes), np.int64), new_accumulator()]

    def add(self, state: Sums, chunk: Chunk) -> None:
        indices, errors = self.encode(chunk.rows)
        accumulate(state[1], errors, chunk.weights)
        starts = np.cumsum([0, *self.sizes[:-1]])
        indices = np.ascontiguousarray(indices.reshape(len(errors), -1), np.int32)
        _count(indices, starts, chunk.weights, 1 / self.unit, state[0])

    def join(self, state: Sums, sums: Sums) -> None:
        state[0] += sums[0]
        add_int128(state[1], sums[1])


@inline
def weight_units(weights: Floats, i: int, per_unit: float) -> int:
    """Return row i's weight as a whole number of units, rounded down."""
    return signed(weights[i] * per_unit if len(weights) else per_unit)


@inline
def _rounded(value: float) -> int:
    return signed(np.rint(max(min(value * _FINE, _LARGEST), -_LARGEST)))


@kernel
def _add_to_cells(
    rows: Floats,
    weights: Floats,
    per_unit: float,
    labels: Indices,
    errors: Floats,
    anchors: Floats,
    factors: Floats,
    table: Ints,
    pending: Ints,
    farthest: Floats,
) -> None:
    d = rows.shape[1]
    for i in range(len(rows)):
        cell = unsigned(labels[i])
        factor = factors[cell]
        error, farthest[cell] = errors[i] * factor * factor, max(farthest[cell], errors[i])
        if len(pending) and error < _NEAR:
            sums = pending[cell]
            sums[0] += 1
            sums[1] += signed(np.rint(error * _FINE))
            for axis in range(d):
                offset = (rows[i, axis] - anchors[cell, axis]) * factor
                sums[unsigned(2 + axis)] += signed(np.rint(offset * _FINE))
            continue
        soon = labels[min(i + 8, len(rows) - 1)] * (d + 2) * 2
        prefetch(table, soon)
        prefetch(table, soon + 8)
        at, weight = labels[i] * (d + 2), weight_units(weights, i, per_unit)
        add_product(table, at, weight, 1)
        add_product(table, at + 1, weight, _rounded(error))
        for axis in range(d):
            offset = (rows[i, axis] - anchors[cell, axis]) * factor
            add_product(table, at + 2 + axis, weight, _rounded(offset))


@kernel
def _count(indices: Indices, starts: Ints, weights: Floats, per_unit: float, counts: Ints) -> None:
    for i in range(len(indices)):
        for table in range(len(starts)):
            counts[unsigned(starts[table] + indices[i, table])] += weight_units(
                weights, i, per_unit
            )
