"""A training set in memory, in canonical form."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.arrays import LARGEST, SMALLEST, Floats
from vqdesign.data.canonical import block_rows, merge_rows, merge_scalars, order_rows
from vqdesign.data.hashing import fingerprint, hash_rows, weighted_hash_sum
from vqdesign.data.validation import as_doubles, as_matrix, as_weights, check_range
from vqdesign.errors import InputError
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.moments import moments_and_outlier
from vqdesign.kernels.pool import map_blocks
from vqdesign.kernels.zcurve import Curve


@dataclass(frozen=True)
class TrainingSet:
    """Distinct rows in canonical order, with positive weights in the input's own units.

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
    def _survey(self) -> tuple[Floats, float, int]:
        return moments_and_outlier(self.rows, self.weights)

    @property
    def outlier(self) -> int:
        """A row that adds much to the variance."""
        return self._survey[2]

    @property
    def moments(self) -> tuple[Floats, float]:
        """The centroid, and the weighted sum of squared distances to it."""
        return self._survey[:2]

    @property
    def variance(self) -> float:
        """The distortion of one codeword at the centroid."""
        return self.moments[1] / self.total_weight


def training_set(x: "ArrayLike | TrainingSet", weights: ArrayLike | None = None) -> TrainingSet:
    """Check the (n, d) rows `x` and put them in canonical form. Rows of weight 0 are dropped."""
    if isinstance(x, TrainingSet):
        if weights is not None:
            raise InputError("a TrainingSet already holds its weights")
        return x
    rows = as_matrix(x)
    masses = None if weights is None else as_weights(weights, len(rows))
    if masses is not None and not masses.all():
        check_range(as_doubles(rows))
        rows, masses = rows[masses > 0], masses[masses > 0]
    if masses is not None and (masses == 1).all():
        masses = None
    hashes = np.empty(len(rows) if rows.shape[1] > 1 else 0, np.uint64)  # scalars sort by value

    def survey(start: int, stop: int) -> tuple[Floats, int]:
        block, extent = as_doubles(rows[start:stop]), np.empty((2, rows.shape[1]))
        if not find_extent(block, extent):
            check_range(block, start)
        own = hashes[start:stop] if len(hashes) else np.empty(len(block), np.uint64)
        hash_rows(block, own)
        block_weights = np.empty(0) if masses is None else masses[start:stop]
        return extent, int(weighted_hash_sum(own, block_weights))

    extents, sums = zip(*map_blocks(survey, len(rows), block_rows(rows.shape[1])), strict=True)
    low, high = np.min(extents, axis=(0, 1)), np.max(extents, axis=(0, 1))
    if 0 < (high - low).max() < SMALLEST:
        raise InputError(f"vectors: all lie within {SMALLEST:g} of each other; rescale the data")
    if rows.shape[1] == 1:
        return TrainingSet(*merge_scalars(rows[:, 0], masses), fingerprint(list(sums)))
    rows = np.ascontiguousarray(rows)
    order, first = order_rows(rows, hashes, Curve(low, high))
    hashes = hashes[:0].copy()  # frees them before the rows are copied
    return TrainingSet(*merge_rows(rows, masses, order, first), fingerprint(list(sums)))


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
