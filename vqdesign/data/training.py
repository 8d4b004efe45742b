"""A training set in memory, in canonical form."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vqdesign import progress
from vqdesign.arrays import LARGEST, SMALLEST, Floats, Ints, whole_if_possible
from vqdesign.data.canonical import block_rows, merge_rows, merge_scalars, order_rows
from vqdesign.data.columns import scale_columns
from vqdesign.data.dataset import Bounded, Dataset, LowerBound
from vqdesign.data.hashing import fingerprint, hash_rows, weighted_hash_sum
from vqdesign.data.quantizer import Codec, CodewordSums, Measurement, Part, Quantizer
from vqdesign.data.rounding import TINY, above, below, bound_before_moving, margin, underflow
from vqdesign.data.sphere import unit_rows
from vqdesign.data.tally import BLOCK, Tally
from vqdesign.data.validation import as_doubles, as_matrix, as_weights, check_range
from vqdesign.effort import Effort
from vqdesign.errors import VECTORS, InputError, TooFewRowsError, option
from vqdesign.formats.blocks import Block
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.moments import centroids, moments, moments_and_outlier
from vqdesign.kernels.nearest import nearest
from vqdesign.kernels.pool import map_blocks
from vqdesign.kernels.zcurve import ZCurve

_SLAB = 16 * BLOCK  # rows encoded at a time: all their labels could outweigh narrow rows


@dataclass(frozen=True)
class TrainingSet(Dataset):
    """Distinct (n, d) rows in canonical order, with (n,) positive weights in the input's units.

    Equal data gives equal arrays, whatever its order or type. Never write to them.
    """

    rows: Floats
    weights: Floats
    fingerprint: str

    @property
    def d(self) -> int:
        return int(self.rows.shape[1])

    @cached_property
    def total_weight(self) -> float:
        """The number of rows in the input, if it had no weights."""
        return float(self.weights.sum())

    @cached_property
    def _moments(self) -> tuple[Floats, float, int]:
        return moments_and_outlier(self.rows, self.weights)

    @property
    def outlier(self) -> int:
        """A row that adds much to the variance."""
        return self._moments[2]

    @property
    def moments(self) -> tuple[Floats, float]:
        """The centroid, and the weighted sum of squared distances to it."""
        return self._moments[:2]

    @property
    def variance(self) -> float:
        return self.moments[1] / self.total_weight

    def weighted_variance(self, column_weights: Floats) -> float:
        offsets = scale_columns(self.rows - self.rows[0], column_weights)
        return moments(offsets, self.weights)[1] / self.total_weight

    def facts(self) -> dict[str, Any]:
        return {
            "n": whole_if_possible(self.total_weight),
            "distinct_rows": len(self.rows),
            "d": self.d,
            "fingerprint": self.fingerprint,
        }

    def check_size(self, k: int, stages: int = 1) -> None:
        if k > len(self.rows):
            raise TooFewRowsError(
                f"{option('k')} is {k}, but the data has only {len(self.rows)} distinct rows; "
                f"lower {option('k')}"
            )

    @property
    def in_memory(self) -> "TrainingSet":
        return self

    def project(self, span: slice, column_weights: Floats | None = None) -> "TrainingSet":
        columns = self.rows[:, span]
        if column_weights is None and columns.shape[1] == self.d:
            return self
        return training_set(
            np.ascontiguousarray(scale_columns(columns, column_weights)), self.weights
        )

    @property
    def has_rows(self) -> bool:
        return True

    def mapped(self, view: Callable[[Floats], Floats]) -> "TrainingSet":
        return training_set(view(self.rows), self.weights)

    def on_sphere(self) -> "TrainingSet":
        # The sorted rows have lost their places.
        Block(self.rows, None).refuse_zeros(lambda _: f"{VECTORS}, one of the rows")
        rows = unit_rows(self.rows)
        return self if np.array_equal(rows, self.rows) else training_set(rows, self.weights)

    def sample(self, count: int) -> "TrainingSet":
        return self

    def coreset(self, k: int, effort: Effort) -> "TrainingSet":
        return self

    def measure(self, quantizer: Quantizer) -> Measurement:
        encode, tally = quantizer.encoder(), Tally(quantizer.sizes)
        n, size = len(self.rows), _SLAB if len(quantizer.sizes) == 1 else BLOCK  # tables are slower
        shown = progress.task("evaluate", n, "rows") if n > size else nullcontext(progress.Task())
        with shown as task:
            for start in range(0, n, size):
                slab = slice(start, start + size)
                tally.add(self.weights[slab], *encode(self.rows[slab]))
                task.advance(min(size, n - start))
        return tally.measurement(self.total_weight)

    def codeword_sums(
        self, code: Codec, spans: Sequence[slice], scale: float | None = None
    ) -> CodewordSums:
        indices, errors = code.encoder()(self.rows)
        residuals = self.rows - code.decode(indices)
        sums = [
            centroids(np.ascontiguousarray(residuals[:, span]), self.weights, labels.copy(), k)
            for span, labels, k in zip(spans, indices.T, code.sizes, strict=True)
        ]
        distortion = float((errors * self.weights).sum()) / self.total_weight
        return CodewordSums(distortion, [mass for _, mass in sums], [mean for mean, _ in sums])

    def bound_codebook(self, codebook: Floats, claimed: float | None = None) -> Bounded:
        (labels, errors), tally = nearest(self.rows, codebook), Tally((len(codebook),))
        tally.add(self.weights, labels[:, None], errors)
        measured = tally.measurement(self.total_weight)
        if measured.distortion == 0 and np.array_equal(self.rows, codebook[labels]):
            return Bounded(measured, 0.0)
        ceiling = measured.distortion + TINY / self.total_weight
        return Bounded(measured, above(ceiling, 2 * len(labels) + self.d + 4))

    def bound_quantizer(self, quantizer: Quantizer, column_weights: Floats | None) -> Bounded:
        indices, errors = quantizer.encoder()(self.rows)
        tables = zip(indices.T, quantizer.sizes, strict=True)
        counts = np.concatenate(
            [np.bincount(own, self.weights, k) for own, k in tables], dtype=float
        )
        measured = Measurement(float((errors * self.weights).sum()) / self.total_weight, counts)
        if not errors.any():
            return Bounded(measured, 0.0)
        ceiling = measured.distortion + underflow(column_weights, self.total_weight)
        return Bounded(measured, above(ceiling, 2 * len(errors) + 2 * self.d + 6))

    def bound_product(self, parts: Sequence[Part], proofs: Sequence[LowerBound]) -> float:
        sse = 0.0
        for (span, column_weights, codebook), proof in zip(parts, proofs, strict=True):
            part = self.project(span, column_weights)
            own = proof.bound(part.rows, part.weights, len(codebook))
            sse += own if column_weights is None else bound_before_moving(own, part._rounding())
        # Rows that are equal in a part had their weights added.
        return self.bound_per_vector(below(sse, len(self.rows) + len(parts)))

    def bound_per_vector(self, sse: float) -> float:
        """Turn a lower bound on the SSE into one on the distortion."""
        return below(sse / self.total_weight, len(self.rows))

    def _rounding(self) -> float:
        """Bound Σ weight × |rounding error|² of rows that `scale_columns` made."""
        lengths = float(((self.rows * self.rows).sum(axis=1) * self.weights).sum())
        lengths = above(lengths + TINY * self.total_weight, len(self.rows) + self.d + 2)
        return above(margin(0) ** 2 * lengths, 2)


def training_set(x: "ArrayLike | TrainingSet", weights: ArrayLike | None = None) -> TrainingSet:
    """Check the (n, d) rows `x` and put them in canonical form. Rows of weight 0 are dropped."""
    if isinstance(x, TrainingSet):
        if weights is not None:
            raise InputError("a TrainingSet already holds its weights")
        return x
    return _canonical(x, weights, with_places=False)[0]


def placed_training_set(
    x: "ArrayLike | TrainingSet", weights: ArrayLike | None = None
) -> tuple[TrainingSet, Ints]:
    """As `training_set`. Also return where each of its rows first stands in `x`, with a weight."""
    if isinstance(x, TrainingSet):
        return training_set(x, weights), np.arange(len(x.rows))
    return _canonical(x, weights, with_places=True)


def _canonical(
    x: ArrayLike, weights: ArrayLike | None, with_places: bool
) -> tuple[TrainingSet, Ints]:
    rows, kept, places = as_matrix(x), None, np.empty(0, np.int64)
    masses = None if weights is None else as_weights(weights, len(rows))
    if masses is not None and not masses.all():
        check_range(as_doubles(rows))
        kept = np.flatnonzero(masses)
        rows, masses = rows[kept], masses[kept]
    if masses is not None and (masses == 1).all():
        masses = None
    # Bare scalars are sorted themselves, which is quicker than finding their order.
    bare = rows.shape[1] == 1 and masses is None and not with_places
    hashes = np.empty(0 if bare else len(rows), np.uint64)

    def scan(start: int, stop: int) -> tuple[Floats, int]:
        block, extent = as_doubles(rows[start:stop]), np.empty((2, rows.shape[1]))
        if not find_extent(block, extent):
            check_range(block, start)
        own = np.empty(len(block), np.uint64) if bare else hashes[start:stop]
        hash_rows(block, own)
        block_weights = np.empty(0) if masses is None else masses[start:stop]
        return extent, int(weighted_hash_sum(own, block_weights))

    extents, sums = zip(*map_blocks(scan, len(rows), block_rows(rows.shape[1])), strict=True)
    low, high = np.min(extents, axis=(0, 1)), np.max(extents, axis=(0, 1))
    if 0 < (high - low).max() < SMALLEST:
        raise InputError(
            f"{VECTORS}: all rows lie within {SMALLEST:g} of each other; rescale the data"
        )
    if bare:
        return TrainingSet(*merge_scalars(rows[:, 0]), fingerprint(list(sums))), places
    rows = np.ascontiguousarray(rows)
    order, first = order_rows(rows, hashes, ZCurve(low, high))
    hashes = hashes[:0].copy()  # frees them before the rows are copied
    if with_places:
        places = order.compress(first) if kept is None else kept[order.compress(first)]
    return TrainingSet(*merge_rows(rows, masses, order, first), fingerprint(list(sums))), places


@kernel
def find_extent(rows: Floats, extent: Floats) -> bool:
    """Set each column's least and greatest value. Returns whether all values are in range."""
    low, high, in_range = extent[0], extent[1], True
    if rows.shape[1] <= 4:  # too narrow for vectors, so keep one column's ends in registers
        for axis in range(rows.shape[1]):
            least, greatest = np.inf, -np.inf
            for i in range(len(rows)):
                value = rows[i, axis]
                least = least if least < value else value
                greatest = greatest if greatest > value else value
                in_range &= abs(value) <= LARGEST
            low[axis], high[axis] = least, greatest
        return in_range
    for axis in range(rows.shape[1]):
        low[axis], high[axis] = np.inf, -np.inf
    for i in range(len(rows)):
        for axis in range(rows.shape[1]):
            value = rows[i, axis]
            low[axis] = value if value < low[axis] else low[axis]
            high[axis] = value if value > high[axis] else high[axis]
            in_range &= abs(value) <= LARGEST
    return in_range
