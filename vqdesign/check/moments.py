"""The fourth-moment bound, for few codewords in many dimensions. docs/bounds.md has the argument.

A cell whose centroid lies far from the mean needs many rows far out in one direction, which small
fourth moments rule out. Each row y gets a vector of features, of degree 0, 1 and 2:

    φ = (γ, γ y, y yᵀ − |y|² diag(a))

If no eigenvalue of Σ w φ φᵀ exceeds V, then a cell of weight W has |Σ w φ|² ≤ W V, by the
Cauchy–Schwarz inequality. That limits what its centroid removes from the error.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from vqdesign import progress
from vqdesign.arrays import LARGEST, Floats
from vqdesign.check.step import Step, is_array, require
from vqdesign.data.rounding import TINY, above, below, bound_before_moving, margin
from vqdesign.kernels.linalg import PANEL, cholesky, pack_panels, panel_product, product, scatter
from vqdesign.kernels.pool import map_items

MOST_DIMENSIONS = 96  # the matrix of moments then takes 180 MB
_CHUNK = 256  # rows at a time, so that a panel of their features stays in the cache
_STRIP = 8 * PANEL


@dataclass(frozen=True)
class MomentBound(Step, kind="moments"):
    """The rows are taken as y = `axes` (x − `centre`), with weights that sum to 1.

    `shares` is a, `gain` is γ, and `cap` is V, which the check confirms by a Cholesky factor.
    """

    centre: Floats
    axes: Floats
    shares: Floats
    gain: float
    cap: float

    def bound(self, rows: Floats, weights: Floats, k: int) -> float:
        """Return a lower bound on the weighted SSE of any `k` codewords."""
        n, d = rows.shape
        self._validate(d)
        whole = float(weights.sum())
        weights = np.nextafter(weights / whole, 0)
        with np.errstate(over="ignore", invalid="ignore"):
            gaps = rows - self.centre
            points = product(gaps, self.axes.T)
            squares = np.square(points).sum(axis=1)
            matrix = feature_moments(points, weights, self.shares, self.gain)
            allowance = rounding_allowance(squares, weights, self.gain, self.cap, len(matrix))
            if not is_capped(matrix, self.cap - allowance):
                return 0.0
            # The map lengthens no vector's square by more than the greatest row sum of AAᵀ.
            gram = scatter(self.axes.T, np.ones(d))
            error_bound = margin(d) * float(gram.trace())
            stretch = above(float(np.abs(gram).sum(axis=1).max()) + error_bound, d + 2)
            # The computed points lie within (d + 1)u ‖A‖_F |x − centre| of the exact ones.
            spread = float((weights * (np.square(gaps).sum(axis=1) + TINY)).sum())
            moved = above(margin(d) * error_bound * above(spread, n + d), 4)
        total = float((weights * squares).sum())
        spared = above(float(self.shares.max()) * total, n + 2 * d + 2)
        removed = most_removed(k, self.cap, self.gain, spared, margin(2 * n))
        least = bound_before_moving(below(below(total, n + d + 2) - removed, 1), moved)
        return below(below(least / stretch, 1) * whole, 1) if least < math.inf else 0.0

    def _validate(self, d: int) -> None:
        require(d <= MOST_DIMENSIONS, f"at most {MOST_DIMENSIONS} dimensions, for moments")
        require(is_array(self.centre, np.float64, (d,)), "a centre")
        require((np.abs(self.centre) <= 2 * LARGEST).all(), "a finite centre")
        require(is_array(self.axes, np.float64, (d, d)), "an axis for each dimension")
        require(np.abs(self.axes).max() <= 1e150, "finite axes")
        require(is_array(self.shares, np.float64, (d,)), "a share for each axis")
        require(self.shares.min() >= 0 and self.shares.max() <= 2, "shares from 0 to 2")
        require(self.shares.sum() <= 2, "shares that sum to about 1")
        for value in (self.gain, self.cap):
            require(isinstance(value, float) and 1e-30 <= value <= 1e30, "a gain and a cap")


def most_removed(k: int, cap: float, gain: float, spared: float, doubt: float = 0.0) -> float:
    """Return the greatest Z for which γ²(W + Z) + (Z − `spared`)₊² ÷ W ≤ K V, rounded up.

    The total weight W is within `doubt` of 1.
    """
    square = below(gain * gain, 1)
    room = above(max(above(k * cap, 2) - below(square * (1 - doubt + spared), 4), 0.0), 1)
    root = math.sqrt(square * square + 4 * room / (1 + doubt))
    return above(spared + 2 * room / (square + root), 10)


def feature_moments(points: Floats, weights: Floats, shares: Floats, gain: float) -> Floats:
    """Return Σ w φ φᵀ. Each product y_i y_j with i < j is one feature, times √2."""
    first, second = np.triu_indices(points.shape[1], 1)
    size = 1 + 2 * points.shape[1] + len(first)
    matrix = np.zeros((size, size))

    def add_strip(features: Floats, panels: Floats, low: int) -> None:
        high = min(low + _STRIP, size)
        sums = panel_product(features[low:high], panels[: -(-high // PANEL)])
        matrix[low:high, :high] += sums[:, :high]

    with progress.task("moments", len(points), "rows") as task:
        for start in range(0, len(points), _CHUNK):
            chunk, roots = points[start : start + _CHUNK], np.sqrt(weights[start : start + _CHUNK])
            y = chunk.T.copy()
            diagonal = y * y - shares[:, None] * np.square(chunk).sum(axis=1)
            crosses = (y * (roots * math.sqrt(2)))[first] * y[second]
            features = np.vstack([gain * roots, y * (gain * roots), diagonal * roots, crosses])
            strips = range(0, size, _STRIP)[::-1]
            map_items(partial(add_strip, features, pack_panels(features)), strips)
            task.advance(len(chunk))
    for low in range(_STRIP, size, _STRIP):
        matrix[:low, low : low + _STRIP] = matrix[low : low + _STRIP, :low].T
    return matrix


def rounding_allowance(
    squares: Floats, weights: Floats, gain: float, cap: float, size: int
) -> float:
    """Return more than rounding can hide of an eigenvalue, in the moments and in their factor.

    `squares` holds each row's |y|², and `size` is the number of features.
    """
    lengths = gain * gain * (1 + squares) + 9 * squares * squares  # at least |φ|²
    in_moments = margin(len(squares) + 32) * float((weights * lengths).sum())
    return in_moments + margin(size + 4) * size * cap + TINY * (1 + float(lengths.max()))


def is_capped(matrix: Floats, cap: float) -> bool:
    """Return whether cap × I − matrix has a Cholesky factor, in floating point."""
    rest = -matrix
    rest[np.diag_indices(len(rest))] += cap
    return bool(cholesky(rest))
