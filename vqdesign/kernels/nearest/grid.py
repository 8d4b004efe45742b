"""An int16 grid around a group of rows, and the candidate codewords rounded onto it."""

from typing import Any, NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.kernels.columns import TILE, Rows, read_tile, squares_to
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.nearest.int16 import store_pairs
from vqdesign.kernels.simd import (
    DOUBLE_LANES,
    LANES,
    aligned_zeros,
    least,
    lesser,
    load,
    signed,
    splat,
    splat_at,
    store,
    store_whole,
    unsigned,
)

FAR = 2**31 - 1
MOST_COLUMNS = 1 << 14  # rounding more would blur much of the grid

STEPS = 32_000  # from the middle to the edge; within it, |x − c|² ÷ 2 fits int32
ROUNDER = 1.5 * 2.0**52  # adding this leaves the nearest whole number in the last bits
_RINGS = 256


class CodewordClusters(NamedTuple):
    """The codewords, clustered around some of them, so that far clusters can be skipped whole."""

    pivots: Indices  # each cluster's central codeword
    radii: Floats  # the greatest distance from it to a member
    cuts: Ints  # cluster c has members[cuts[c] : cuts[c + 1]]
    members: Indices


class Int16Grid(NamedTuple):
    """A rounded tile has a line for each pair of columns, and one for half the squared length."""

    origin: Floats  # (d + 1,), and zero at the end, to make up a pair
    scales: Floats  # likewise: the steps to a unit
    codewords: Indices  # rounded tiles of the codewords, negated, from the middle outwards
    indices: Indices  # their indices in the codebook
    inner: Floats  # for each tile, the steps from the origin to the nearest codeword from it on


def grid_scratch(k: int, d: int) -> tuple[Int16Grid, tuple[Indices, Floats, Indices]]:
    """Return an empty grid, and the last arguments of `fit_grid`."""
    tiles = -(-k // TILE)
    indices, unsorted = np.empty((2, tiles * TILE), np.int32)
    codewords = aligned_zeros((tiles * ((d + 3) // 2), TILE), np.int32)
    origin, scales = np.zeros((2, d + 1))
    spare = unsorted, np.empty(tiles * TILE), np.empty(_RINGS, np.int32)
    return Int16Grid(origin, scales, codewords, indices, np.empty(tiles)), spare


@inline
def round_tile(tile: Floats, grid: Int16Grid, sign: float, rounded: Indices, line: int) -> None:
    """Round onto the grid, from `line` on. A row beyond the edge gets only its length right."""
    pairs, edge, rounder = len(grid.origin) // 2, splat(STEPS + 700.0), splat(ROUNDER)
    for lane in range(0, TILE, DOUBLE_LANES):
        even = odd = splat(0.0)
        for pair in range(pairs):
            low = _steps(tile, grid, 2 * pair, lane, sign) + rounder
            high = _steps(tile, grid, 2 * pair + 1, lane, sign) + rounder
            store_pairs(rounded, (line + pair) * TILE + lane, low, high)
            low, high = low - rounder, high - rounder
            even, odd = even + low * low, odd + high * high
        halves = lesser(even + odd, edge * edge) * splat(0.5)
        store_whole(rounded, (line + pairs) * TILE + lane, halves)


@inline
def _steps(tile: Floats, grid: Int16Grid, axis: int, lane: int, sign: float) -> Any:
    moved = load(tile, axis * TILE + lane) - splat_at(grid.origin, axis)
    return moved * (splat_at(grid.scales, axis) * splat(sign))


@kernel
def _measure(
    rows: Rows,
    indices: Indices,
    count: int,
    origin: Floats,
    weights: Floats,
    tile: Floats,
    squares: Floats,
) -> float:
    """Set the squared distances from the origin to rows names[:count], and return the least."""
    closest = splat(np.inf)
    for first in range(0, count, TILE):
        read_tile(rows, indices, first, count, tile)
        at = first
        for part in squares_to(tile, origin, signed(0), weights):
            store(squares, at, part)
            closest, at = lesser(part, closest), at + DOUBLE_LANES
    return least(closest)


@inline
def _sort_outwards(
    unsorted: Indices, squares: Floats, count: int, top: float, rings: Indices, grid: Int16Grid
) -> None:
    """Bucket-sort the candidates by distance into `indices`, and set each tile's least square."""
    indices, inner = grid.indices, grid.inner
    for ring in range(_RINGS):
        rings[ring] = 0
    for place in range(count):
        rings[_ring(squares[place], top)] += 1
    before = 0
    for ring in range(_RINGS):
        rings[ring], before = before, before + rings[ring]
    for part in range(-(-count // TILE)):
        inner[part] = np.inf
    for place in range(count):
        ring = _ring(squares[place], top)
        at = unsigned(rings[ring])
        indices[at], rings[ring] = unsorted[place], at + unsigned(1)
        inner[at // unsigned(TILE)] = min(inner[at // unsigned(TILE)], squares[place])
    for place in range(count, count + -count % TILE):
        indices[place] = indices[count - 1]


@inline
def _ring(square: float, top: float) -> int:
    inwards = signed(np.float64(top).view(np.int64) - np.float64(square).view(np.int64)) >> 49
    return unsigned(_RINGS - 1 - min(max(inwards, 0), _RINGS - 1))


@kernel
def fit_grid(
    rows: Rows,
    group: Indices,
    table: Rows,
    clusters: CodewordClusters,
    weights: Floats,
    grid: Int16Grid,
    tile: Floats,
    spare: tuple[Indices, Floats, Indices],
) -> tuple[int, float]:
    """Fit the grid to a sample of the group's rows.

    Returns the number of codewords, filled up to whole vectors, and the steps within which no
    codeword is left out; or zeros, if squares overflow.
    """
    (origin, scales, codewords, indices, inner), (unsorted, squares, rings) = grid, spare
    d, floor = len(weights), 1e-140  # covers differences whose squares underflow
    for lane in range(TILE):
        indices[lane] = group[lane * (len(group) - 1) // (TILE - 1)]
    read_tile(rows, indices, signed(0), signed(TILE), tile)
    for axis in range(d):
        origin[axis], floor = 0.0, max(floor, 1e-140 * np.sqrt(weights[axis]))
        for lane in range(TILE):
            origin[axis] += tile[axis, lane] / TILE
    _measure(rows, indices, signed(TILE), origin, weights, tile, squares)
    radius = floor
    for lane in range(TILE):
        radius = max(radius, 1.25 * np.sqrt(squares[lane]))

    # The nearest pivot gives a radius that rules out whole clusters. The nearest codeword then
    # tightens it.
    closest = np.sqrt(
        _measure(table, clusters.pivots, len(clusters.pivots), origin, weights, tile, squares)
    )
    pruning_radius, listed = _pruning_radius(closest, radius), signed(0)
    for cluster in range(len(clusters.pivots)):
        far = (pruning_radius + clusters.radii[cluster]) * (1 + 1e-9)
        if not squares[cluster] > far * far:
            for j in clusters.members[clusters.cuts[cluster] : clusters.cuts[cluster + 1]]:
                unsorted[unsigned(listed)], listed = j, listed + 1
    closest = np.sqrt(_measure(table, unsorted, listed, origin, weights, tile, squares))
    radius, pruning_radius = max(radius, closest / 16), _pruning_radius(closest, radius)
    if not pruning_radius < 1e153:
        return 0, 0.0
    count, top = signed(0), radius * radius
    for place in range(listed):
        square = squares[place]
        unsorted[unsigned(count)], squares[unsigned(count)] = unsorted[place], square
        count += square <= pruning_radius * pruning_radius
        top = max(top, square if square <= pruning_radius * pruning_radius else 0.0)
    whole = count == len(clusters.members)
    top = top if whole else pruning_radius * pruning_radius
    _sort_outwards(unsorted, squares, count, top, rings, grid)

    scale, lines, last = (STEPS - np.sqrt(d)) / np.sqrt(top), (d + 3) // 2, (count - 1) // TILE
    for axis in range(d):
        scales[axis] = scale * np.sqrt(weights[axis])
    closest = np.inf
    for part in range(last, -1, -1):
        read_tile(table, indices, part * TILE, count, tile)
        round_tile(tile, grid, -1.0, codewords, part * lines)
        closest = min(closest, inner[part])
        inner[part] = np.sqrt(closest) * scale
    for lane in range(count - last * TILE, TILE):
        for line in range(lines):
            codewords[last * lines + line, lane] = FAR if line == lines - 1 else 0
    return count + -count % LANES, np.inf if whole else pruning_radius * scale


@inline
def _pruning_radius(closest: float, radius: float) -> float:
    """Return how far from the origin a row's nearest codeword can be.

    The radius is raised so that it spans many steps, even if the rows are all alike.
    """
    return (closest + 2 * max(radius, closest / 16)) * (1 + 1e-9)
