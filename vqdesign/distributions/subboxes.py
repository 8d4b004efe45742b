"""Cut a box into some hundreds of sub-boxes, and share them among its candidate codewords.

Each goes whole to the codeword nearest its mean, which bounds the distortion from above. The least
of the candidates' gaps (see `walk.py`) is concave, so by Jensen's inequality its mean over a
sub-box is at least that over its corners, weighted to have the same mean. That is the lower bound.
"""

import numpy as np

from vqdesign.arrays import Floats, Ints
from vqdesign.distributions.shapes import DEPTH, HIGH, LOW, MASS, MEAN
from vqdesign.kernels.jit import inline
from vqdesign.kernels.simd import (
    DOUBLE_LANES,
    lesser,
    load,
    splat,
    store,
    total,
    unsigned,
    where_less,
)

AXES = 4  # the first lies along the lanes; those that the source lacks have one interval
MOST_CANDIDATES = 16
_STEPS = 3 * DOUBLE_LANES  # room for an axis's intervals, or their ends
# For an axis: the intervals' shares of the box and their means less its own; the same for the ends.
_SHARE, _SHIFT, _END_SHARE, _END_SHIFT = range(4)
# A candidate's vectors: its gaps along the lanes, those in the row at hand, and four sums.
_LINES = 2 + AXES


def subbox_scratch() -> tuple[Floats, Ints, Floats]:
    """Return the `grid`, `sizes` and `lines` of the functions below."""
    lines = np.empty((MOST_CANDIDATES, _LINES, DOUBLE_LANES))
    return np.empty((AXES, 4, _STEPS)), np.empty((2, AXES), np.int64), lines


@inline
def cut_subboxes(tree: Floats, nodes: Ints, first: int, grid: Floats, sizes: Ints) -> None:
    """Cut a box's intervals, from axis `first` on. `sizes` gets the pieces and their ends."""
    d = len(nodes)
    for at in range(0, grid.size, DOUBLE_LANES):
        store(grid, at, splat(0.0))
    for place in range(d, AXES):
        grid[place, _SHARE, 0] = grid[place, _END_SHARE, 0] = 1.0
        sizes[0, place] = sizes[1, place] = 1
    for place in range(d):
        node, size = nodes[(first + place) % d], 64 >> d if place else DOUBLE_LANES
        while node * size >= 2 << DEPTH:
            size //= 2
        line, centre, scale = grid[place], tree[node, MEAN], 1 / tree[node, MASS]
        for step in range(unsigned(size)):
            own, after = unsigned(node * size) + step, step + unsigned(1)
            share, mean, low, high = (
                tree[own, MASS] * scale,
                tree[own, MEAN],
                tree[own, LOW],
                tree[own, HIGH],
            )
            line[_SHARE, step], line[_SHIFT, step] = share, mean - centre
            line[_END_SHIFT, step], line[_END_SHIFT, after] = low - centre, high - centre
            line[_END_SHARE, after] = upper = share * (mean - low) / (high - low)
            line[_END_SHARE, step] += share - upper
        sizes[0, place], sizes[1, place] = size, size + 1


@inline
def mean_at_corners(grid: Floats, sizes: Ints, gaps: Floats, count: int, lines: Floats) -> float:
    """Return the corners' mean of the least gap.

    A row of `gaps` is a candidate's slope on each axis of the grid, then its gap at the box's mean.
    """
    lanes, ends = DOUBLE_LANES, _END_SHIFT * _STEPS
    for candidate in range(count):
        slope, gap = splat(gaps[candidate, 0]), splat(gaps[candidate, AXES])
        store(lines, _LINES * candidate * lanes, gap + slope * load(grid, ends))
        store(lines, (_LINES * candidate + 1) * lanes, gap + slope * load(grid, ends + lanes))
    lows = highs = splat(0.0)
    for a in range(unsigned(sizes[1, 1])):
        for b in range(unsigned(sizes[1, 2])):
            for c in range(unsigned(sizes[1, 3])):
                x, y, z = grid[1, _END_SHIFT, a], grid[2, _END_SHIFT, b], grid[3, _END_SHIFT, c]
                low = high = splat(np.inf)
                for candidate in range(unsigned(count)):
                    rise = splat(
                        gaps[candidate, 1] * x + gaps[candidate, 2] * y + gaps[candidate, 3] * z
                    )
                    low = lesser(low, load(lines, _LINES * candidate * lanes) + rise)
                    high = lesser(high, load(lines, (_LINES * candidate + 1) * lanes) + rise)
                share = grid[1, _END_SHARE, a] * grid[2, _END_SHARE, b] * grid[3, _END_SHARE, c]
                lows, highs = lows + splat(share) * low, highs + splat(share) * high
    shares = _END_SHARE * _STEPS
    return total(lows * load(grid, shares) + highs * load(grid, shares + lanes))


@inline
def assign_subboxes(grid: Floats, sizes: Ints, gaps: Floats, count: int, lines: Floats) -> float:
    """Return the sub-boxes' mean of the least gap.

    Each row of `gaps` then holds its candidate's Σ share × shift on each axis, and Σ share.
    """
    lanes, zero, mean = DOUBLE_LANES, splat(0.0), splat(0.0)
    shares, shifts = load(grid, _SHARE * _STEPS), load(grid, _SHIFT * _STEPS)
    for candidate in range(count):
        along = splat(gaps[candidate, AXES]) + splat(gaps[candidate, 0]) * shifts
        for line in range(_LINES):
            store(lines, (_LINES * candidate + line) * lanes, zero if line else along)
    for a in range(unsigned(sizes[0, 1])):
        for b in range(unsigned(sizes[0, 2])):
            for c in range(unsigned(sizes[0, 3])):
                x, y, z = grid[1, _SHIFT, a], grid[2, _SHIFT, b], grid[3, _SHIFT, c]
                least = splat(np.inf)
                for candidate in range(unsigned(count)):
                    rise = splat(
                        gaps[candidate, 1] * x + gaps[candidate, 2] * y + gaps[candidate, 3] * z
                    )
                    values = load(lines, _LINES * candidate * lanes) + rise
                    store(lines, (_LINES * candidate + 1) * lanes, values)
                    least = lesser(least, values)
                free = shares * splat(grid[1, _SHARE, a] * grid[2, _SHARE, b] * grid[3, _SHARE, c])
                mean = mean + free * least
                for at in range(lanes, _LINES * count * lanes, _LINES * lanes):
                    own = where_less(least, load(lines, at), zero, free)
                    free = free - own
                    store(lines, at + lanes, load(lines, at + lanes) + own)
                    store(lines, at + 2 * lanes, load(lines, at + 2 * lanes) + own * splat(x))
                    store(lines, at + 3 * lanes, load(lines, at + 3 * lanes) + own * splat(y))
                    store(lines, at + 4 * lanes, load(lines, at + 4 * lanes) + own * splat(z))
    for candidate in range(count):
        own = load(lines, (_LINES * candidate + 2) * lanes)
        gaps[candidate, 0], gaps[candidate, AXES] = total(own * shifts), total(own)
        for place in range(1, AXES):
            gaps[candidate, place] = total(load(lines, (_LINES * candidate + 2 + place) * lanes))
    return total(mean)
