"""Eigenvectors of a large symmetric matrix, with the same bits on any machine.

Householder reflections make the matrix tridiagonal, and the implicit QL method with Wilkinson's
shift diagonalises that (Golub and Van Loan, Matrix Computations, section 8.3). Every inner loop
adds a multiple of one row to another, so it is vectorised without reordering any sum.
"""

import math

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.kernels.jit import inline, kernel


def symmetric_eigen(matrix: Floats) -> tuple[Floats, Floats]:
    """Return the (d,) eigenvalues, greatest first, and the (d, d) eigenvectors as rows.

    It takes about a tenth of the work of `linalg.principal_axes`, but each eigenvalue is accurate
    only relative to the greatest.
    """
    d, size = len(matrix), float(np.abs(matrix).max()) or 1.0
    work, axes, beside = np.ascontiguousarray(matrix / size), np.eye(d), np.zeros(d)
    _tridiagonalise(work, axes, beside, np.empty(d))
    values = work.diagonal().copy()
    _diagonalise(values, beside, axes)
    order = np.argsort(-values, kind="stable")
    return values[order] * size, axes[order]


@inline
def _add_multiple(target: Floats, factor: float, source: Floats) -> None:
    for i in range(len(target)):
        target[i] += factor * source[i]


@kernel
def _tridiagonalise(matrix: Floats, axes: Floats, beside: Floats, scratch: Floats) -> None:
    """Leave T's diagonal in `matrix`, the entries next to it in `beside`, and Q in `axes`.

    Then Q matrix Qᵀ = T. Step k reflects by I − v vᵀ, with |v|² = 2, and keeps v in row k.
    """
    d = len(matrix)
    for k in range(d - 1):
        v, p, squares = matrix[k, k + 1 :], scratch[k + 1 :], 0.0
        for i in range(1, len(v)):
            squares += v[i] * v[i]
        beside[k] = v[0]
        if squares < 1e-200:
            continue
        length = math.copysign(math.sqrt(squares + v[0] * v[0]), v[0])
        beside[k], v[0] = -length, v[0] + length
        factor = 1 / math.sqrt(length * v[0])
        for i in range(len(v)):
            v[i], p[i] = v[i] * factor, 0.0
        for i in range(len(v)):
            _add_multiple(p, v[i], matrix[k + 1 + i, k + 1 :])
        inner = 0.0
        for i in range(len(v)):
            inner += v[i] * p[i]
        _add_multiple(p, -inner / 2, v)
        for i in range(len(v)):
            row, own_v, own_p = matrix[k + 1 + i, k + 1 :], v[i], p[i]
            for j in range(len(v)):
                row[j] -= own_v * p[j] + own_p * v[j]
        for j in range(d):
            scratch[j] = 0.0
        for i in range(len(v)):
            _add_multiple(scratch, v[i], axes[k + 1 + i])
        for i in range(len(v)):
            _add_multiple(axes[k + 1 + i], -v[i], scratch)


@kernel
def _diagonalise(values: Floats, beside: Floats, axes: Floats) -> None:
    """Rotate each entry of `beside` to 0 in turn, and the rows of `axes` with it."""
    d = len(values)
    for low in range(d):
        for _ in range(100):
            high = low
            while high < d - 1 and abs(beside[high]) > 1e-17 + 1e-16 * abs(values[high]):
                high += 1
            if high == low:
                break
            slope = (values[low + 1] - values[low]) / (2 * beside[low])
            root = math.copysign(math.sqrt(slope * slope + 1), slope)
            lead = values[high] - values[low] + beside[low] / (slope + root)
            sine, cosine, moved = 1.0, 1.0, 0.0
            for i in range(high - 1, low - 1, -1):
                bulge, kept = sine * beside[i], cosine * beside[i]
                beside[i + 1] = length = math.sqrt(bulge * bulge + lead * lead)
                sine, cosine = (bulge / length, lead / length) if length > 1e-150 else (0.0, 1.0)
                shifted = values[i + 1] - moved
                turn = (values[i] - shifted) * sine + 2 * cosine * kept
                moved, lead = sine * turn, cosine * turn - kept
                values[i + 1] = shifted + moved
                first, second = axes[i], axes[i + 1]
                for j in range(d):
                    a, b = first[j], second[j]
                    first[j], second[j] = cosine * a - sine * b, sine * a + cosine * b
            values[low] -= moved
            beside[low], beside[high] = lead, 0.0
