"""List the pairs of points with ½|x_i − x_j|² < threshold_i + threshold_j, a tile at a time."""

from collections.abc import Iterator

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.pool import map_items, thread_count
from vqdesign.kernels.simd import (
    add_square,
    aligned_zeros,
    load,
    splat,
    splat_at,
    store,
    total,
    unsigned,
    where_less,
)

Pairs = tuple[Indices, Indices, Floats]

_TILE = 64


def near_pairs(points: Floats, threshold: Floats, sizes: Ints) -> Iterator[Pairs]:
    """Yield (i, j, ½|x_i − x_j|²) for each such pair with i < j in one group, in parts.

    The groups are runs of `sizes` points. It is fastest when a run of points is near in space.
    """
    n, d = points.shape
    count = -(-n // _TILE)
    tiles = aligned_zeros((count, d, _TILE))
    padded = np.minimum(np.arange(count * _TILE), n - 1).reshape(count, _TILE)
    tiles[:] = points[padded].transpose(0, 2, 1)
    thresholds = np.append(threshold, np.full(padded.size - n, -np.inf)).reshape(count, _TILE)
    stops = np.repeat(np.cumsum(sizes), sizes)[padded]
    low, high, farthest = tiles.min(axis=2), tiles.max(axis=2), thresholds.max(axis=1)

    def from_tile(tile: int) -> Pairs:
        others = np.empty(-(-stops[tile, -1] // _TILE) - tile, np.int32)
        others = others[: _near_tiles(low, high, farthest, tile, others)]
        room = len(others) * _TILE * _TILE + 1
        i, j, halves = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room)
        squares = aligned_zeros((_TILE, _TILE))
        found = _list_pairs(tiles, thresholds, stops[tile], tile, others, squares, i, j, halves)
        return i[:found].copy(), j[:found].copy(), halves[:found].copy()

    batch = 8 * thread_count()
    for start in range(0, count, batch):
        yield from map_items(from_tile, range(count)[start : start + batch])


@kernel
def _near_tiles(low: Floats, high: Floats, farthest: Floats, tile: int, others: Indices) -> int:
    """List the tiles from `tile` on whose bounding boxes are near enough to hold a pair."""
    found = 0
    for other in range(tile, tile + len(others)):
        square, limit = 0.0, 2 * (farthest[tile] + farthest[other])
        for axis in range(low.shape[1]):
            gap = max(low[tile, axis] - high[other, axis], low[other, axis] - high[tile, axis], 0.0)
            square += gap * gap
        others[found] = other
        found += square < limit
    return found


@kernel
def _list_pairs(
    tiles: Floats,
    thresholds: Floats,
    stops: Ints,
    tile: int,
    others: Indices,
    squares: Floats,
    first: Indices,
    second: Indices,
    halves: Floats,
) -> int:
    """Write the near pairs between `tile` and `others`, and return how many there are."""
    found = unsigned(0)
    for other in others:
        _square_distances(tiles[tile], tiles[other], squares)
        for i in range(_TILE):
            own, hits = thresholds[tile, i], splat(0.0)
            for j in range(0, _TILE, 8):
                limit = splat(own) + load(thresholds, other * _TILE + j)
                hits = where_less(load(squares, i * _TILE + j), limit + limit, splat(1.0), hits)
            if total(hits):
                stop = min(stops[i] - other * _TILE, _TILE)
                for j in range(i + 1 if other == tile else 0, stop):
                    square = squares[i, unsigned(j)]
                    first[found], second[found] = tile * _TILE + i, other * _TILE + j
                    halves[found] = square / 2
                    found += unsigned(square < 2 * (own + thresholds[other, unsigned(j)]))
    return int(found)


@kernel
def _square_distances(left: Floats, right: Floats, squares: Floats) -> None:
    """Set squares[i, j] to Σ (left[axis, i] − right[axis, j])², for 4 × 16 pairs at a time."""
    for j in range(0, _TILE, 16):
        for i in range(0, _TILE, 4):
            a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = splat(0.0)
            for at in range(0, left.size, _TILE):
                y0, y1 = load(right, at + j), load(right, at + j + 8)
                a, b = splat_at(left, at + i), splat_at(left, at + i + 1)
                c, d = splat_at(left, at + i + 2), splat_at(left, at + i + 3)
                a0, a1 = add_square(a0, a - y0), add_square(a1, a - y1)
                b0, b1 = add_square(b0, b - y0), add_square(b1, b - y1)
                c0, c1 = add_square(c0, c - y0), add_square(c1, c - y1)
                d0, d1 = add_square(d0, d - y0), add_square(d1, d - y1)
            for row, (start, end) in enumerate(((a0, a1), (b0, b1), (c0, c1), (d0, d1))):
                store(squares, (i + row) * _TILE + j, start)
                store(squares, (i + row) * _TILE + j + 8, end)
