"""A step of Lloyd's algorithm that keeps the cells under the cap, by moving their borders.

This is sequential quadratic programming. Moves δ of the codewords change the weight of cell j by

    (J δ)[j] = Σ over its neighbours l of 2 ρ ((b − c[j])·δ[j] − (b − c[l])·δ[l]),

to first order. Here b is the centroid of the rows near the border of j and l, and ρ is their weight
for each unit of the difference between their two squared distances. The step minimises
Σ weight[j] |δ[j] − (centroid[j] − c[j])|², subject to weight + J δ ≤ cap.
"""

from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Ints
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.moments import centroids
from vqdesign.search.balance.cells import VoronoiCells

_BAND = 0.3  # the share of a cell's rows that count as near its borders
_SWEEPS, _BLOCK = 40, 1024
_SOFTNESS = 0.02  # lets a constraint give a little, so that nearly dependent ones stay tame


class Jacobian(NamedTuple):
    """A sparse matrix of (d,) vectors: how each cell's weight changes as each codeword moves."""

    starts: Ints  # cell j has the entries from starts[j] to starts[j + 1]
    codewords: Ints
    slopes: Floats  # (entries, d)


def constrained_step(
    cells: VoronoiCells, limit: float, stride: float, trust: float, groups: int
) -> Floats:
    """Return the codebook, moved towards its centroids by `stride` and to cells within `limit`.

    No codeword moves by more than `trust` × the width of its cell's borders. `groups` is as in
    `VoronoiCells.runners_up`. Vary it, so that no border stays unseen.
    """
    problem, (k, d) = cells.problem, cells.codebook.shape
    roots = np.ones(d) if problem.column_weights is None else np.sqrt(problem.column_weights)
    unit = np.sqrt(cells.error / cells.counts.sum()) or 1.0  # keeps the squares within range
    mean = cells.counts.mean()
    means, counts = centroids(problem.rows, problem.weights, cells.labels, k)
    free = ~cells.fixed & (counts > 0)
    jacobian, radii = _linearised(cells, groups, roots / unit, unit)
    moves = np.where(free[:, None], stride * (means - cells.codebook) * (roots / unit), 0)
    mobility = np.where(free, 1 / np.maximum(counts / mean, 1e-3), 0)
    excess = np.minimum(counts - limit, 0.25 * counts) / mean  # more is beyond a linear model
    project(jacobian, mobility, excess, _SWEEPS, moves, np.zeros(k))
    lengths = np.sqrt(np.square(moves).sum(axis=1))
    moves *= np.minimum(trust * radii / np.maximum(lengths, 1e-150), 1)[:, None]
    return cells.codebook + moves * (unit / roots)


def _linearised(
    cells: VoronoiCells, groups: int, scales: Floats, unit: float
) -> tuple[Jacobian, Floats]:
    """Return J, and the width of each cell's borders.

    They are for weights ÷ their mean, and columns × `scales`, which divides distances by `unit`.
    """
    problem, labels, k = cells.problem, cells.labels.astype(np.int64), len(cells.codebook)
    weights = problem.weights / cells.counts.mean()
    rivals, margins = cells.runners_up(np.arange(len(labels)), groups)
    margins, sizes = margins / unit / unit, np.bincount(labels, minlength=k)
    ranks = np.cumsum(sizes) - sizes + (_BAND * sizes).astype(np.int64)
    bands = margins[np.lexsort((margins, labels))][np.minimum(ranks, len(labels) - 1)]
    near = np.flatnonzero((margins <= bands[labels]) & (bands[labels] > 0))
    own, other = labels[near], rivals[near].astype(np.int64)
    pairs, border = np.unique(np.minimum(own, other) * k + np.maximum(own, other), False, True)
    # Each side of a border gives an estimate of ρ, so their sum is 2 ρ.
    shares = weights[near] / np.maximum(bands[own], 1e-30)
    middles, densities = centroids(problem.rows[near], shares, border.astype(np.int32), len(pairs))
    low, high = pairs // k, pairs % k
    cell = np.concatenate([low, high, np.arange(k)])
    neighbour = np.concatenate([high, low, np.arange(k)])
    order = np.argsort(cell, kind="stable")
    places, slopes = np.argsort(order), np.zeros((len(cell), len(scales)))
    for start in range(0, 2 * len(pairs), _BLOCK):  # the slopes can be larger than the rows
        entries = np.arange(start, min(start + _BLOCK, 2 * len(pairs)))
        borders = entries % len(pairs)
        gaps = cells.codebook[neighbour[entries]] - middles[borders]
        slopes[places[entries]] = gaps * scales * densities[borders, None]
    # What a codeword's move gives to its neighbours, its own cell loses.
    means, counts = centroids(slopes, np.ones(len(slopes)), neighbour[order].astype(np.int32), k)
    slopes[places[-k:]] = -means * counts[:, None]
    starts = np.append(0, np.cumsum(np.bincount(cell, minlength=k)))
    return Jacobian(starts, neighbour[order], slopes), np.sqrt(bands)


@kernel
def project(
    jacobian: Jacobian,
    mobility: Floats,
    excess: Floats,
    sweeps: int,
    moves: Floats,
    multipliers: Floats,
) -> None:
    """Change `moves` as little as makes excess + J moves ≤ 0, by Hildreth's method.

    That is coordinate ascent on the Lagrange `multipliers`, which start at 0. A change to a move
    costs its square ÷ that codeword's `mobility`.
    """
    starts, codewords, slopes = jacobian
    for _ in range(sweeps):
        for cell in range(len(excess)):
            over, curvature = excess[cell], 0.0
            for entry in range(starts[cell], starts[cell + 1]):
                slope, move, square = slopes[entry], moves[codewords[entry]], 0.0
                for axis in range(len(slope)):
                    over += slope[axis] * move[axis]
                    square += slope[axis] * slope[axis]
                curvature += square * mobility[codewords[entry]]
            if not curvature > 0:
                continue
            change = (over / curvature - _SOFTNESS * multipliers[cell]) / (1 + _SOFTNESS)
            change = max(change, -multipliers[cell])
            multipliers[cell] += change
            for entry in range(starts[cell], starts[cell + 1] if change else 0):
                slope, move = slopes[entry], moves[codewords[entry]]
                factor = change * mobility[codewords[entry]]
                for axis in range(len(slope)):
                    move[axis] -= factor * slope[axis]
