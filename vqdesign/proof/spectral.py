"""Find the spectral bound: SSE ≥ trace C − (the K − 1 greatest eigenvalues of the scatter C).

Subspace iteration gives the leading eigenvectors. A Cholesky factor then shows that no other
eigenvalue is higher, so that the checker needs no eigenvalue solver.
"""

import math

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.check.spectral import SpectralBound
from vqdesign.data.training import TrainingSet
from vqdesign.effort import Effort
from vqdesign.kernels.linalg import cholesky, orthonormalise, principal_axes, product, scatter
from vqdesign.kernels.moments import moments

_MOST_CODEWORDS = 64  # with more, the pair bound does better
_ITERATIONS = 20


def spectral_proof(data: TrainingSet, k: int, effort: Effort) -> SpectralBound | None:
    """Return the step, unless K or the work is too great for it."""
    (n, d), (centre, spread) = data.rows.shape, moments(data.rows, data.weights)
    allowed = effort.pick(fast=1e10, normal=1e11, best=1e12)
    if k > min(d, _MOST_CODEWORDS) or (n + 2 * d) * d * d > allowed:
        return None
    if not 1e-300 < spread < 1e300:
        return None
    matrix = scatter(data.rows - centre, data.weights) / spread
    values, axes, margin = leading_axes(matrix, k)
    coefficients = values - values[-1]
    rest = matrix - scatter(axes, coefficients)
    # A Cholesky factor of cap − rest exists only if no eigenvalue of the rest is above the cap.
    while not cholesky(factor := (values[-1] + margin) * np.eye(d) - rest):
        if not (margin := 2 * margin) < 4:  # underflow has spoilt the matrix
            return None
    coefficients = np.append(coefficients, np.full(d, -4.0)) * spread
    return SpectralBound(centre, np.vstack([axes, np.triu(factor) / 2]), coefficients)


def leading_axes(matrix: Floats, count: int) -> tuple[Floats, Floats, float]:
    """Estimate the `count` greatest eigenvalues of a matrix of trace 1, by subspace iteration.

    Returns them, their eigenvectors as rows, and the greatest residual norm, which bounds their
    error.
    """
    d, size = len(matrix), 2 * count + 32
    basis = np.eye(d)
    if 2 * size < d:
        basis = (np.random.PCG64(0).random_raw((size, d)) >> 40) / 2**23 - 1
        for _ in range(_ITERATIONS):  # the shift keeps the basis whole if the rank is low
            basis = orthonormalise(product(basis, matrix) + basis * (0.001 / d))
    small = product(product(basis, matrix), basis.T)
    values, turns = (part[:count] for part in principal_axes(small + small.T))
    axes = product(turns, basis)
    misses = product(axes, matrix) - axes * (values[:, None] / 2)
    return values / 2, axes, math.sqrt(np.square(misses).sum(axis=1).max()) + 1e-15
