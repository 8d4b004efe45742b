"""The orthogonal Procrustes problem, solved with the same bits on any machine."""

import math

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.kernels.eigen import symmetric_eigen
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.linalg import product
from vqdesign.kernels.simd import DOUBLE_LANES, load_some, splat, total


def nearest_orthogonal(matrix: Floats) -> Floats:
    """Return UVᵀ, where the square matrix is UΣVᵀ.

    That is the orthogonal R with the greatest trace(Rᵀ matrix), even if the matrix is singular.
    """
    matrix = matrix / (float(np.abs(matrix).max()) or 1.0)
    right = symmetric_eigen(product(matrix.T, matrix))[1]
    # These rows are those of ΣUᵀ, longest first. The short ones are mostly rounding error, so a
    # Householder factorisation takes the place of dividing by Σ.
    scaled, left, signs = product(right, matrix.T), np.eye(len(matrix)), np.empty(len(matrix))
    _factor(scaled, left, signs)
    return product(left.T * signs, right)


@inline
def _dot(a: Floats, b: Floats) -> float:
    sums = splat(0.0)
    for at in range(0, len(a), DOUBLE_LANES):
        sums = sums + load_some(a, at, len(a) - at) * load_some(b, at, len(a) - at)
    return float(total(sums))


@inline
def _reflect(rows: Floats, first: int, v: Floats) -> None:
    """Multiply the last len(v) columns of the rows from `first` on by I − vvᵀ."""
    for i in range(first, len(rows)):
        row = rows[i, len(rows) - len(v) :]
        along = _dot(row, v)
        for j in range(len(v)):
            row[j] -= along * v[j]


@kernel
def _factor(matrix: Floats, identity: Floats, signs: Floats) -> None:
    """Factor the matrix as LQ. `identity` becomes Q, and `signs` get those of L's diagonal."""
    for k in range(len(matrix)):
        v = matrix[k, k:]
        length = math.copysign(math.sqrt(_dot(v, v)), v[0])
        v[0], signs[k] = v[0] + length, math.copysign(1.0, -length)
        scale = 1 / math.sqrt(length * v[0]) if abs(length) > 1e-100 else 0.0
        for j in range(len(v)):
            v[j] *= scale
        _reflect(matrix, k + 1, v)
    for k in range(len(matrix) - 1, -1, -1):
        _reflect(identity, k, matrix[k, k:])
