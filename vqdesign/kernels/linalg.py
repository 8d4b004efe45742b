"""Matrix products, eigenvectors and linear solvers that give the same bits on any machine.

BLAS and LAPACK do not: their order of summation depends on the processor and the threads. Here
every entry of a product adds its terms one by one, in order, with no fused multiply-add.
"""

import math

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.pool import map_blocks
from vqdesign.kernels.simd import (
    DOUBLE_LANES,
    aligned_zeros,
    load,
    load_some,
    splat,
    splat_at,
    store,
    unsigned,
)

PANEL = 2 * DOUBLE_LANES  # columns of a product that are computed together
_ROWS = 4  # rows of a product that are computed together
_BLOCK_VALUES = 1 << 15


def product(left: Floats, right: Floats, start: Floats | float = 0.0) -> Floats:
    """Return start + left @ right, on the threads. A row's result depends on no other row."""
    total, right = np.empty((len(left), right.shape[1])), np.require(right, float, ["C", "W"])
    total[:] = start

    def work(low: int, high: int) -> None:
        own = np.require(left[low:high], float, ["C", "W"])
        _add_product(own, right, total[low:high], np.zeros((_ROWS, 2 * DOUBLE_LANES)))

    map_blocks(work, len(left), max(_BLOCK_VALUES // max(len(right), 1), 32))
    return total


@kernel
def _add_product(left: Floats, right: Floats, total: Floats, tile: Floats) -> None:
    (n, inner), m, lanes = left.shape, right.shape[1], DOUBLE_LANES
    for column in range(0, m, 2 * lanes):
        width = min(m - column, 2 * lanes)
        for row in range(0, n, _ROWS):
            height = min(n - row, _ROWS)
            for i in range(height):
                for j in range(width):
                    tile[i, j] = total[unsigned(row + i), unsigned(column + j)]
            a0, a1, b0, b1 = load(tile, 0), load(tile, 8), load(tile, 16), load(tile, 24)
            c0, c1, d0, d1 = load(tile, 32), load(tile, 40), load(tile, 48), load(tile, 56)
            b, c, d = min(row + 1, n - 1), min(row + 2, n - 1), min(row + 3, n - 1)
            for term in range(inner):
                low = load_some(right, term * m + column, width)
                high = load_some(right, term * m + column + lanes, width - lanes)
                factor = splat_at(left, row * inner + term)
                a0, a1 = a0 + factor * low, a1 + factor * high
                factor = splat_at(left, b * inner + term)
                b0, b1 = b0 + factor * low, b1 + factor * high
                factor = splat_at(left, c * inner + term)
                c0, c1 = c0 + factor * low, c1 + factor * high
                factor = splat_at(left, d * inner + term)
                d0, d1 = d0 + factor * low, d1 + factor * high
            for place, sums in enumerate((a0, a1, b0, b1, c0, c1, d0, d1)):
                store(tile, place * lanes, sums)
            for i in range(height):
                for j in range(width):
                    total[unsigned(row + i), unsigned(column + j)] = tile[i, j]


def scatter(vectors: Floats, weights: Floats) -> Floats:
    """Return Σ weight × vector × vectorᵀ, each entry summed in the vectors' order."""
    d = vectors.shape[1]
    total, step = np.zeros((d, d)), max(_BLOCK_VALUES // d, 256)
    for start in range(0, len(vectors), step):
        block = vectors[start : start + step]
        total = product(block.T * weights[start : start + step], block, total)
    return np.tril(total) + np.tril(total, -1).T


def pad_to_panels(values: Floats, filler: float) -> Floats:
    """Append `filler` along the first axis, up to a multiple of PANEL."""
    extra = np.full((-len(values) % PANEL, *values.shape[1:]), filler)
    return np.concatenate([values, extra])


def pack_panels(vectors: Floats) -> Floats:
    """Lay (m, d) vectors out as (panels, d, PANEL), for repeated use in `panel_product`."""
    packed = pad_to_panels(vectors, 0.0).reshape(-1, PANEL, vectors.shape[1]).transpose(0, 2, 1)
    panels: Floats = aligned_zeros(packed.shape)
    panels[:] = packed
    return panels


def panel_product(rows: Floats, panels: Floats, aligned: bool = False) -> Floats:
    """Return rows @ vectors.T, with zero columns up to a multiple of PANEL.

    The bits are those of `product`. This is quicker when the same vectors are used many times, and
    it stays on the caller's thread. `rows` must be C-contiguous float64. A result that will be read
    many times is worth having `aligned` to cache lines.
    """
    out: Floats = (aligned_zeros if aligned else np.empty)((len(rows), len(panels) * PANEL))
    _multiply(rows, panels, out)
    return out


@kernel
def _multiply(rows: Floats, panels: Floats, out: Floats) -> None:
    (n, d), width = rows.shape, out.shape[1]
    for first in range(0, n, 64):
        for panel in range(len(panels)):
            for a in range(first, min(first + 64, n), 4):
                b, c, e = min(a + 1, n - 1), min(a + 2, n - 1), min(a + 3, n - 1)
                a0 = a1 = b0 = b1 = c0 = c1 = e0 = e1 = splat(0.0)
                for axis in range(d):
                    at = (panel * d + axis) * PANEL
                    left, right = load(panels, at), load(panels, at + DOUBLE_LANES)
                    value = splat_at(rows, a * d + axis)
                    a0, a1 = a0 + value * left, a1 + value * right
                    value = splat_at(rows, b * d + axis)
                    b0, b1 = b0 + value * left, b1 + value * right
                    value = splat_at(rows, c * d + axis)
                    c0, c1 = c0 + value * left, c1 + value * right
                    value = splat_at(rows, e * d + axis)
                    e0, e1 = e0 + value * left, e1 + value * right
                for row, left, right in ((a, a0, a1), (b, b0, b1), (c, c0, c1), (e, e0, e1)):
                    store(out, row * width + panel * PANEL, left)
                    store(out, row * width + panel * PANEL + DOUBLE_LANES, right)


def principal_axes(covariance: Floats) -> tuple[Floats, Floats]:
    """Diagonalise a symmetric matrix by the cyclic Jacobi method.

    Returns the (d,) eigenvalues, greatest first, and the (d, d) eigenvectors as rows.
    """
    size = float(np.abs(covariance).max())
    matrix, axes = covariance / size, np.eye(len(covariance))
    for _ in range(60):
        if not _jacobi_sweep(matrix, axes):
            break
    order = np.argsort(-matrix.diagonal(), kind="stable")
    return matrix.diagonal()[order] * size, axes[order]


@inline
def _rotate(rows: Floats, p: int, q: int, cosine: float, sine: float) -> None:
    for i in range(len(rows)):
        a, b = rows[p, i], rows[q, i]
        rows[p, i], rows[q, i] = cosine * a - sine * b, sine * a + cosine * b


@kernel
def _jacobi_sweep(matrix: Floats, axes: Floats) -> bool:
    """Rotate each off-diagonal entry to 0, once. Returns whether any needed it."""
    rotated = False
    for p in range(len(matrix)):
        for q in range(p + 1, len(matrix)):
            first, second, cross = matrix[p, p], matrix[q, q], matrix[p, q]
            if abs(cross) <= 1e-17 * (abs(first) + abs(second)):
                continue
            rotated, slope = True, (second - first) / (2 * cross)
            tangent = math.copysign(1.0, slope) / (abs(slope) + math.sqrt(slope * slope + 1))
            cosine = 1 / math.sqrt(tangent * tangent + 1)
            _rotate(axes, p, q, cosine, tangent * cosine)
            _rotate(matrix, p, q, cosine, tangent * cosine)
            for i in range(len(matrix)):
                matrix[i, p], matrix[i, q] = matrix[p, i], matrix[q, i]
            matrix[p, p], matrix[q, q] = first - tangent * cross, second + tangent * cross
            matrix[p, q] = matrix[q, p] = 0.0
    return rotated


def orthonormalise(rows: Floats) -> Floats:
    """Make linearly independent rows orthonormal, in place, by modified Gram–Schmidt."""
    for done, row in enumerate(rows, 1):
        row /= math.sqrt(np.square(row).sum())
        rows[done:] -= (rows[done:] * row).sum(axis=1)[:, None] * row
    return rows


@kernel
def cholesky(matrix: Floats) -> bool:
    """Overwrite the upper triangle with the Cholesky factor R, for which RᵀR = matrix.

    Returns False, with the matrix spoilt, unless it is positive definite.
    """
    for i in range(len(matrix)):
        row = matrix[i, i:]
        for above in range(i):
            earlier = matrix[above, i:]
            for j in range(len(row)):
                row[j] -= matrix[above, i] * earlier[j]
        if not row[0] > 0:
            return False
        scale = 1 / np.sqrt(row[0])
        for j in range(len(row)):
            row[j] *= scale
    return True


def solve_normal_equations(systems: Floats) -> None:
    """Solve many least-squares problems in place, by Gaussian elimination.

    `systems` is (count, n, n + m): each is a Gram matrix, then m right sides, which the solutions
    replace. An unknown whose column depends on the earlier ones is set to 0.
    """
    _eliminate(systems, np.empty(systems.shape[1]))


@kernel
def _eliminate(systems: Floats, diagonal: Floats) -> None:
    """`diagonal` is scratch. It keeps the first diagonal, by which a pivot is judged to be 0."""
    width, length = systems.shape[1:]
    for system in systems:
        for pivot in range(width):
            diagonal[pivot] = system[pivot, pivot]
        for pivot in range(width):
            lead = system[pivot, pivot]
            scale = 1 / lead if lead > 1e-10 * diagonal[pivot] else 0.0
            for row in range(pivot + 1, width):
                factor = system[pivot, row] * scale
                for column in range(unsigned(row), unsigned(length)):
                    system[row, column] -= factor * system[pivot, column]
            for column in range(unsigned(pivot), unsigned(length)):
                system[pivot, column] *= scale
        for pivot in range(width - 1, 0, -1):
            for row in range(pivot):
                factor = system[row, pivot]
                for column in range(unsigned(width), unsigned(length)):
                    system[row, column] -= factor * system[pivot, column]


def solve_tridiagonal(diagonal: Floats, beside: Floats, right: Floats) -> Floats | None:
    """Solve a symmetric tridiagonal system by the Thomas algorithm.

    `beside` holds the n − 1 entries next to the diagonal. Returns None unless the matrix is
    positive definite.
    """
    pivots, solution, entries = diagonal.tolist(), right.tolist(), beside.tolist()
    for i, entry in enumerate(entries):
        if pivots[i] <= 0:
            return None
        pivots[i + 1] -= entry * entry / pivots[i]
        solution[i + 1] -= entry * solution[i] / pivots[i]
    if pivots[-1] <= 0:
        return None
    solution[-1] /= pivots[-1]
    for i in reversed(range(len(entries))):
        solution[i] = (solution[i] - entries[i] * solution[i + 1]) / pivots[i]
    return np.array(solution)
