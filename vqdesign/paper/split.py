"""Figures 2 to 4: one call of the procedure `split`, with its shrink step."""

import math
from dataclasses import dataclass

import numpy as np

from vqdesign.arrays import Flags, Floats, Indices, Ints
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.running import ERROR, WEIGHT, add_row, add_rows, centroids_of, no_moments

# Where rounding would make a neighbour heavy, it takes this much less of the boundary.
_SHARE_MARGINS = (0.0, 2.0**-40, 2.0**-30, 2.0**-20, 2.0**-10, 1.0)


@dataclass(frozen=True)
class Cube:
    """A heavy region, and the rows in it. A row on its boundary may have part of its weight."""

    low: Floats
    high: Floats
    rows: Floats
    weights: Floats


def split(cube: Cube, limit: float) -> tuple[Floats, list[Cube]]:
    """Cut `cube` into 2^d regions. A region is heavy if its squared error is above `limit`.

    Returns the moments of the light regions that hold weight, and the heavy ones, all cubes.
    """
    count, d = cube.rows.shape
    middle = cube.low / 2 + cube.high / 2
    middle = np.where(middle < cube.high, middle, cube.low)  # the ends may be adjacent floats
    moments, labels = no_moments(1 << d, d), np.empty(count, np.int32)
    sizes = np.zeros(1 << d, np.int64)
    _label(cube.rows, cube.weights, middle, labels, sizes, moments)

    is_heavy = moments[:, ERROR] > limit
    sizes *= is_heavy
    stops = np.cumsum(sizes)
    rows, weights = np.empty((stops[-1], d)), np.empty(stops[-1])
    _gather(cube.rows, cube.weights, labels, is_heavy, stops - sizes, rows, weights)
    heavy = []
    for label in np.flatnonzero(is_heavy).tolist():
        upper, own = _upper_halves(label, d), slice(stops[label] - sizes[label], stops[label])
        low, high = np.where(upper, middle, cube.low), np.where(upper, cube.high, middle)
        heavy.append(Cube(low, high, rows[own], weights[own]))
    if len(heavy) == 1:
        heavy = _shrink(heavy[0], int(is_heavy.argmax()), moments, limit)
    return moments[(moments[:, WEIGHT] > 0) & (moments[:, ERROR] <= limit)], heavy


def _upper_halves(label: int, d: int) -> Flags:
    return (label >> np.arange(d)) & 1 == 1


def _shrink(cube: Cube, label: int, moments: Floats, limit: float) -> list[Cube]:
    """Step 3: shrink the only heavy cube towards its outside corner, and grow its d neighbours.

    Updates `moments`, and returns the smaller cube if it is still heavy.
    """
    d = len(cube.low)
    upper = _upper_halves(label, d)
    corner = np.where(upper, cube.high, cube.low)
    depths, faces = np.empty(len(cube.rows)), np.empty(len(cube.rows), np.int32)
    _depths(cube.rows, corner, depths, faces)
    neighbours = label ^ (1 << np.arange(d))

    # The first d regions are the neighbours, and the last is the cube, which starts empty.
    regions = np.vstack([moments[neighbours], no_moments(1, d)])
    undecided, side = np.arange(len(depths)), 0.0
    boundary, given = undecided[:0], 0.0
    while len(undecided):
        ahead = depths[undecided]
        median = float(np.partition(ahead, len(ahead) // 2)[len(ahead) // 2])
        trial, rim = regions.copy(), no_moments(d, d)
        _deal(cube.rows, cube.weights, undecided, depths, faces, median, trial, rim)
        if trial[:d, ERROR].max() > limit:
            # Too far: the cube keeps all up to the median.
            regions[d], side = trial[d], median
            _keep(regions, cube, undecided[ahead == median], 1.0)
            undecided = undecided[ahead > median]
            continue
        boundary, side = undecided[ahead == median], median
        fits, unshared = _share_that_fits(trial[:d], rim, limit), trial
        for margin in _SHARE_MARGINS:
            given, trial = fits * (1 - margin), unshared.copy()
            add_rows(trial, faces[boundary], cube.rows[boundary], given * cube.weights[boundary])
            if trial[:d, ERROR].max() <= limit:
                break
        _keep(trial, cube, boundary, 1 - given)
        if given < 1 or trial[d, ERROR] <= limit:
            regions = trial
            break
        regions[:d], undecided = trial[:d], undecided[ahead < median]

    moments[neighbours], moments[label] = regions[:d], regions[d]
    if regions[d, ERROR] <= limit:
        return []
    weights = np.where(depths <= side, cube.weights, 0.0)
    weights[boundary] *= 1 - given
    kept = weights > 0
    low, high = np.where(upper, corner - side, corner), np.where(upper, corner, corner + side)
    return [Cube(low, high, cube.rows.compress(kept, axis=0), weights[kept])]


def _keep(regions: Floats, cube: Cube, chosen: Ints, share: float) -> None:
    last = np.full(len(chosen), len(regions) - 1, np.int32)
    add_rows(regions, last, cube.rows[chosen], share * cube.weights[chosen])


def _share_that_fits(neighbours: Floats, rim: Floats, limit: float) -> float:
    """Return the greatest share of its rows in `rim` that leaves every neighbour light."""
    gaps = np.square(centroids_of(neighbours) - centroids_of(rim)).sum(axis=1)
    share = 1.0
    for old, new, gap in zip(neighbours.tolist(), rim.tolist(), gaps.tolist(), strict=True):
        if new[WEIGHT] == 0:
            continue
        u, v = (part[WEIGHT] / (old[WEIGHT] + new[WEIGHT]) for part in (old, new))
        # A share f adds f·inside + f·between ÷ (u + f·v) to the neighbour's error.
        inside, between, room = new[ERROR], u * new[WEIGHT] * gap, limit - old[ERROR]
        whole = inside + between
        if whole <= room:
            continue
        a, b, c = v * inside / whole, (u * inside + between - v * room) / whole, u * room / whole
        root = math.sqrt(b * b + 4 * a * c)
        fits = 2 * c / (b + root) if b > 0 else (root - b) / (2 * a) if a > 0 else 0.0
        share = min(share, fits)
    return share


@kernel
def _label(
    rows: Floats, weights: Floats, middle: Floats, labels: Indices, sizes: Ints, moments: Floats
) -> None:
    """Label each row with its sub-cube: one bit an axis, set in the upper half."""
    for i in range(len(rows)):
        label = 0
        for axis in range(rows.shape[1]):
            label |= (rows[i, axis] > middle[axis]) << axis
        labels[i] = label
        sizes[label] += 1
        add_row(moments, label, rows, i, weights[i])


@kernel
def _gather(
    rows: Floats,
    weights: Floats,
    labels: Indices,
    wanted: Flags,
    places: Ints,
    out_rows: Floats,
    out_weights: Floats,
) -> None:
    """Copy the rows of each wanted label to where `places` says that label starts."""
    for i in range(len(rows)):
        if wanted[labels[i]]:
            place = places[labels[i]]
            for axis in range(rows.shape[1]):
                out_rows[place, axis] = rows[i, axis]
            out_weights[place] = weights[i]
            places[labels[i]] = place + 1


@kernel
def _depths(rows: Floats, corner: Floats, depths: Floats, faces: Indices) -> None:
    """Set each row's ℓ∞ distance from `corner`, and its axis: that neighbour would take it."""
    for i in range(len(rows)):
        depths[i] = -1.0
        for axis in range(rows.shape[1]):
            depth = abs(rows[i, axis] - corner[axis])
            if depth > depths[i]:
                depths[i], faces[i] = depth, axis


@kernel
def _deal(
    rows: Floats,
    weights: Floats,
    chosen: Ints,
    depths: Floats,
    faces: Indices,
    side: float,
    regions: Floats,
    rim: Floats,
) -> None:
    """Add the chosen rows to the cube of this `side`, to its neighbours, or to the rim between."""
    for i in chosen:
        if depths[i] == side:
            add_row(rim, faces[i], rows, i, weights[i])
        else:
            add_row(regions, faces[i] if depths[i] > side else len(rim), rows, i, weights[i])
