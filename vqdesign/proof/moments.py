"""Find the fourth-moment bound: scale the principal axes, then cap the features' eigenvalues."""

import math

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.check.moments import (
    MOST_DIMENSIONS,
    MomentBound,
    feature_moments,
    is_capped,
    most_removed,
    rounding_allowance,
)
from vqdesign.data.training import TrainingSet
from vqdesign.effort import Effort
from vqdesign.kernels.linalg import principal_axes, product, scatter
from vqdesign.kernels.moments import moments
from vqdesign.proof.spectral import leading_axes

_LEAST_CAP = 0.01


def moment_proof(data: TrainingSet, k: int, effort: Effort, beat: float) -> MomentBound | None:
    """Return the step, unless the work is too great, or its bound could not be above `beat`."""
    n, d = data.rows.shape
    size, flattened = (d + 1) * (d + 2) // 2, math.isqrt(2 * k) - 1
    allowed = effort.pick(fast=7e11, normal=6e12, best=5e13)
    if d > MOST_DIMENSIONS or flattened >= d or (n + 16 * size) * size * size > allowed:
        return None
    centre, spread = moments(data.rows, data.weights)
    if not 1e-280 < spread / data.total_weight < 1e280:
        return None
    gaps, weights = data.rows - centre, data.weights / data.total_weight
    variances, axes = principal_axes(scatter(gaps, weights))
    # The cells take about √(2K) times the greatest variance, so it pays to shrink that many axes.
    if not (unit := float(variances[flattened])) > 1e-12 * variances[0]:
        return None
    axes /= np.sqrt(np.maximum(variances, unit))[:, None]
    points = product(gaps, axes.T)
    squares = np.square(points).sum(axis=1)
    total = float((weights * squares).sum())
    shares = (weights[:, None] * points * points).sum(axis=0) / total
    hoped = _least_cap(points, weights, squares, shares)
    best = total - most_removed(k, hoped, math.sqrt(hoped), 1.0)
    if not (best * unit * data.total_weight > beat and hoped < 1e20):
        return None
    matrix = feature_moments(points, weights, shares, 1.0)
    # At this gain, the features of lower degree have the same top eigenvalue as the others.
    gain = math.sqrt(max(_top_eigenvalue(matrix[d + 1 :, d + 1 :])[0], _LEAST_CAP))
    matrix[: d + 1] *= gain
    matrix[:, : d + 1] *= gain
    top, step = _top_eigenvalue(matrix)
    while not is_capped(matrix, top + step):
        if not (step := 2 * step) < 1e20:
            return None
    cap = top + step + 2 * rounding_allowance(squares, weights, gain, top + step, size)
    return MomentBound(centre, axes, shares, gain, cap)


def _least_cap(points: Floats, weights: Floats, squares: Floats, shares: Floats) -> float:
    """Return about the least that the cap can be: what one feature or one row needs alone."""
    diagonal = points * points - squares[:, None] * shares
    feature = (weights[:, None] * diagonal * diagonal).sum(axis=0).max()
    return max(float(feature), 0.5 * float((weights * squares * squares).max()), _LEAST_CAP)


def _top_eigenvalue(matrix: Floats) -> tuple[float, float]:
    """Estimate a positive semidefinite matrix's greatest eigenvalue, and that estimate's error."""
    if (trace := float(matrix.trace())) < _LEAST_CAP:
        return trace, _LEAST_CAP
    values, _, error = leading_axes(matrix / trace, 1)
    return float(values[0]) * trace, (error + 1e-12) * trace
