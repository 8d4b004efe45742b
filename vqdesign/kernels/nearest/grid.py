"""A grid of int16 steps around a group of rows, with the codewords that the rows may need."""

from typing import Any, NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.kernels.columns import TILE, Rows, read_tile, squares_to
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.nearest.shorts import store_pairs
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
_ROUNDER = 1.5 * 2.0**52  # adding this leaves the nearest whole number in the last bits
_RINGS = 256


class Cells(NamedTuple):
    """The codewords, grouped around some of them, so that far groups need not be looked at."""

    pivots: Indices
    radii: Floats
    cuts: Ints  # cell c has members[cuts[c] : cuts[c + 1]]
    members: Indices


class Grid(NamedTuple):
    """A rounded tile has a line for each pair of columns, and one for half the squared length."""

    origin: Floats  # (d + 1,), and zero at the end, to make up a pair
    scales: Floats  # likewise: the steps to a unit
    words: Indices  # rounded tiles of the codewords, negated, from the middle outwards
    names: Indices  # their indices in the codebook
    inner: Floats  # for each tile, the steps from the origin to the nearest word in or after it


def grid_space(k: int, d: int) -> tuple[Grid, tuple[Indices, Floats, Indices]]:
    """Return an empty grid, and the last arguments of `lay_grid`."""
    tiles = -(-k // TILE)
    names, unsorted = np.empty((2, tiles * TILE), np.int32)
    words = aligned_zeros((tiles * ((d + 3) // 2), TILE), np.int32)
    origin, scales = np.zeros((2, d + 1))
    spare = unsorted, np.empty(tiles * TILE), np.empty(_RINGS, np.int32)
    return Grid(origin, scales, words, names, np.empty(tiles)), spare


@inline
def round_tile(tile: Floats, grid: Grid, sign: float, rounded: Indices, line: int) -> None:
    """Round onto the grid, from `line` on. A row beyond the edge gets only its length right."""
    pairs, edge, rounder = len(grid.origin) // 2, splat(STEPS + 700.0), splat(_ROUNDER)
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
def _steps(tile: Floats, grid: Grid, axis: int, lane: int, sign: float) -> Any:
    moved = load(tile, axis * TILE + lane) - splat_at(grid.origin, axis)
    return moved * (splat_at(grid.scales, axis) * splat(sign))


@kernel
def _measure(
    rows: Rows,
    names: Indices,
    count: int,
    origin: Floats,
    weights: Floats,
    tile: Floats,
    squares: Floats,
) -> float:
    """Set the squared distances from the origin to rows names[:count], and return the least."""
    closest = splat(np.inf)
    for first in range(0, count, TILE):
        read_tile(rows, names, first, count, tile)
        at = first
        for part in squares_to(tile, origin, signed(0), weights):
            store(squares, at, part)
            closest, at = lesser(part, closest), at + DOUBLE_LANES
    return least(closest)


@inline
def _sort_outwards(
    unsorted: Indices, squares: Floats, count: int, top: float, rings: Indices, grid: Grid
) -> None:
    """Set `names` by rings, eight to each doubling of the square, and `inner` to those squares."""
    names, inner = grid.names, grid.inner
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
        names[at], rings[ring] = unsorted[place], at + unsigned(1)
        inner[at // unsigned(TILE)] = min(inner[at // unsigned(TILE)], squares[place])
    for place in range(count, count + -count % TILE):
        names[place] = names[count - 1]


@inline
def _ring(square: float, top: float) -> int:
    inwards = signed(np.float64(top).view(np.int64) - np.float64(square).view(np.int64)) >> 49
    return unsigned(_RINGS - 1 - min(max(inwards, 0), _RINGS - 1))


@kernel
def lay_grid(
    rows: Rows,
    group: Indices,
    table: Rows,
    cells: Cells,
    weights: Floats,
    grid: Grid,
    tile: Floats,
    spare: tuple[Indices, Floats, Indices],
) -> tuple[int, float]:
    """Fit the grid to a sample of the group's rows.

    Returns the number of words, filled up to whole vectors, and the steps within which no
    codeword is left out; or zeros, if squares overflow.
    """
    (origin, scales, words, names, inner), (unsorted, squares, rings) = grid, spare
    d, floor = len(weights), 1e-140  # covers differences whose squares underflow
    for lane in range(TILE):
        names[lane] = group[lane * (len(group) - 1) // (TILE - 1)]
    read_tile(rows, names, signed(0), signed(TILE), tile)
    for axis in range(d):
        origin[axis], floor = 0.0, max(floor, 1e-140 * np.sqrt(weights[axis]))
        for lane in range(TILE):
            origin[axis] += tile[axis, lane] / TILE
    _measure(rows, names, signed(TILE), origin, weights, tile, squares)
    radius = floor
    for lane in range(TILE):
        radius = max(radius, 1.25 * np.sqrt(squares[lane]))

    # A pivot bounds the reach, which rules out whole cells. The nearest codeword then tightens it.
    closest = np.sqrt(
        _measure(table, cells.pivots, len(cells.pivots), origin, weights, tile, squares)
    )
    reach, listed = _reach(closest, radius), signed(0)
    for cell in range(len(cells.pivots)):
        far = (reach + cells.radii[cell]) * (1 + 1e-9)
        if not squares[cell] > far * far:
            for j in cells.members[cells.cuts[cell] : cells.cuts[cell + 1]]:
                unsorted[unsigned(listed)], listed = j, listed + 1
    closest = np.sqrt(_measure(table, unsorted, listed, origin, weights, tile, squares))
    radius, reach = max(radius, closest / 16), _reach(closest, radius)
    if not reach < 1e153:
        return 0, 0.0
    count, top = signed(0), radius * radius
    for place in range(listed):
        square = squares[place]
        unsorted[unsigned(count)], squares[unsigned(count)] = unsorted[place], square
        count += square <= reach * reach
        top = max(top, square if square <= reach * reach else 0.0)
    whole = count == len(cells.members)
    top = top if whole else reach * reach
    _sort_outwards(unsorted, squares, count, top, rings, grid)

    scale, lines, last = (STEPS - np.sqrt(d)) / np.sqrt(top), (d + 3) // 2, (count - 1) // TILE
    for axis in range(d):
        scales[axis] = scale * np.sqrt(weights[axis])
    closest = np.inf
    for part in range(last, -1, -1):
        read_tile(table, names, part * TILE, count, tile)
        round_tile(tile, grid, -1.0, words, part * lines)
        closest = min(closest, inner[part])
        inner[part] = np.sqrt(closest) * scale
    for lane in range(count - last * TILE, TILE):
        for line in range(lines):
            words[last * lines + line, lane] = FAR if line == lines - 1 else 0
    return count + -count % LANES, np.inf if whole else reach * scale


@inline
def _reach(closest: float, radius: float) -> float:
    """Return how far from the origin a row's nearest codeword can be.

    The radius is raised so that it spans many steps, even if the rows are all alike.
    """
    return (closest + 2 * max(radius, closest / 16)) * (1 + 1e-9)
