"""Weighted centroids and squared errors of sets of rows."""

from functools import partial
from typing import Any

import numpy as np

from vqdesign.arrays import Floats, Indices
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.pool import map_blocks, thread_count
from vqdesign.kernels.simd import (
    DOUBLE_LANES,
    aligned_zeros,
    load,
    load_some,
    padded,
    prefetch,
    rows_ahead,
    splat,
    store,
    total,
    unsigned,
)

_BLOCK_VALUES = 1 << 18


def centroids(rows: Floats, weights: Floats, labels: Indices, k: int) -> tuple[Floats, Floats]:
    """Return the centroid and the weight of each of k cells. An empty cell has zeros.

    A cell of one row gets that row exactly.
    """
    anchors, sums = np.zeros((2, k, rows.shape[1]))
    masses = np.zeros(k)
    # Each thread owns some cells and adds their rows in order, so the threads change no bits.
    shares = thread_count() if rows.size > _BLOCK_VALUES and rows.shape[1] >= 8 else 1
    map_blocks(
        lambda low, high: _add_up(rows, weights, labels, low, high, anchors, sums, masses),
        k,
        -(-k // shares),
    )
    return anchors + sums / np.where(masses > 0, masses, 1)[:, None], masses


def moments(rows: Floats, weights: Floats) -> tuple[Floats, float]:
    """Return the centroid of the rows, and their weighted sum of squared distances to it."""
    return moments_and_outlier(rows, weights)[:2]


def moments_and_outlier(rows: Floats, weights: Floats) -> tuple[Floats, float, int]:
    """Also return a row that adds much to that sum."""

    def of(points: Floats, masses: Floats, start: int, stop: int) -> tuple[Any, ...]:
        centre, chosen = points[start].copy(), np.arange(start, stop, dtype=np.int32)
        return centre, *cell_moments(points, masses, chosen, centre, sums_space(len(centre)))

    blocks = map_blocks(partial(of, rows, weights), len(rows), _BLOCK_VALUES // rows.shape[1] + 1)
    if len(blocks) == 1:
        return blocks[0][0], *blocks[0][2:]
    centres, masses, errors, outliers = map(np.array, zip(*blocks, strict=True))
    centre, _, between, _ = of(centres, masses, 0, len(masses))
    parts = weights[outliers] * ((rows[outliers] - centre) ** 2).sum(axis=1)
    return centre, between + float(errors.sum()), int(outliers[parts.argmax()])


def sums_space(d: int) -> Floats:
    """Return the scratch that `cell_moments` needs."""
    return aligned_zeros((padded(d),))


@kernel
def cell_moments(
    rows: Floats, weights: Floats, chosen: Indices, centre: Floats, sums: Floats
) -> tuple[float, float, int]:
    """Move `centre` from a guess to the chosen rows' centroid, which one row gives exactly.

    Returns their weight, their squared error about it, and a row that adds much to that.
    """
    for attempt in range(len(chosen) == 1, 3):
        if attempt == 1:
            heaviest = chosen[0]
            for i in chosen:
                heaviest = i if weights[i] > weights[heaviest] else heaviest
            for axis in range(len(centre)):
                centre[axis] = rows[heaviest, axis]
        mass, about_guess, outlier = _sum_gaps(rows, weights, chosen, centre, sums)
        shift = 0.0
        for axis in range(len(centre)):
            step = sums[axis] / mass
            centre[axis] += step
            shift += step * step
        error = about_guess - mass * shift
        if error >= 1e-3 * about_guess:  # else the guess was so far off that digits are lost
            break
    return mass, max(error, 0.0), outlier


@inline
def _sum_gaps(
    rows: Floats, weights: Floats, chosen: Indices, centre: Floats, sums: Floats
) -> tuple[float, float, int]:
    """Set `sums` to Σ w (x − centre). Return Σ w, Σ w |x − centre|² and its greatest term's row."""
    d, last = rows.shape[1], len(chosen) - 1
    for at in range(DOUBLE_LANES, d, DOUBLE_LANES):
        store(sums, at, splat(0.0))
    # The first lanes stay in registers, which is all of a narrow row.
    first_sums, first_centre, ahead = splat(0.0), load_some(centre, 0, d), rows_ahead(d)
    mass, error, worst, outlier = 0.0, 0.0, -1.0, 0
    for place in range(len(chosen)):
        i, soon = chosen[place], chosen[unsigned(min(place + ahead, last))]
        prefetch(weights, soon)
        prefetch(rows, soon * d)
        weight, gap = weights[unsigned(i)], load_some(rows, i * d, d) - first_centre
        first_sums, squares = first_sums + gap * splat(weight), gap * gap
        for at in range(DOUBLE_LANES, d, DOUBLE_LANES):
            prefetch(rows, soon * d + at)
            gap = load_some(rows, i * d + at, d - at) - load_some(centre, at, d - at)
            store(sums, at, load(sums, at) + gap * splat(weight))
            squares = squares + gap * gap
        part = weight * total(squares)
        mass, error = mass + weight, error + part
        if part > worst:
            worst, outlier = part, i
    store(sums, 0, first_sums)
    return mass, error, outlier


@kernel
def _add_up(
    rows: Floats,
    weights: Floats,
    labels: Indices,
    low: int,
    high: int,
    anchors: Floats,
    sums: Floats,
    masses: Floats,
) -> None:
    # Sums are taken from a heavy row of the cell, so that neither it nor an offset costs digits.
    for i in range(len(rows)):
        if low <= labels[i] < high:
            cell, weight = unsigned(labels[i]), weights[i]
            if weight > masses[cell]:
                for axis in range(rows.shape[1]):
                    sums[cell, axis] += masses[cell] * (anchors[cell, axis] - rows[i, axis])
                    anchors[cell, axis] = rows[i, axis]
            masses[cell] += weight
            for axis in range(rows.shape[1]):
                sums[cell, axis] += weight * (rows[i, axis] - anchors[cell, axis])
