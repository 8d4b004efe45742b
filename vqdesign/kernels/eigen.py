"""The principal axes of a covariance matrix, by Jacobi's rotations: LAPACK's bits vary."""

import math

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.kernels.jit import inline, kernel


def principal_axes(covariance: Floats) -> tuple[Floats, Floats]:
    """Return the variance along each principal axis, greatest first, and the axes as rows."""
    size = float(np.abs(covariance).max())
    matrix, axes = covariance / size, np.eye(len(covariance))
    for _ in range(60):
        if not _sweep(matrix, axes):
            break
    order = np.argsort(-matrix.diagonal(), kind="stable")
    return matrix.diagonal()[order] * size, axes[order]


@inline
def _turn(rows: Floats, p: int, q: int, cosine: float, sine: float) -> None:
    for i in range(len(rows)):
        a, b = rows[p, i], rows[q, i]
        rows[p, i], rows[q, i] = cosine * a - sine * b, sine * a + cosine * b


@kernel
def _sweep(matrix: Floats, axes: Floats) -> bool:
    """Turn each entry off the diagonal to 0, once. Returns whether any needed it."""
    turned = False
    for p in range(len(matrix)):
        for q in range(p + 1, len(matrix)):
            first, second, cross = matrix[p, p], matrix[q, q], matrix[p, q]
            if abs(cross) <= 1e-17 * (abs(first) + abs(second)):
                continue
            turned, slope = True, (second - first) / (2 * cross)
            tangent = math.copysign(1.0, slope) / (abs(slope) + math.sqrt(slope * slope + 1))
            cosine = 1 / math.sqrt(tangent * tangent + 1)
            _turn(axes, p, q, cosine, tangent * cosine)
            _turn(matrix, p, q, cosine, tangent * cosine)
            for i in range(len(matrix)):
                matrix[i, p], matrix[i, q] = matrix[p, i], matrix[q, i]
            matrix[p, p], matrix[q, q] = first - tangent * cross, second + tangent * cross
            matrix[p, q] = matrix[q, p] = 0.0
    return turned
