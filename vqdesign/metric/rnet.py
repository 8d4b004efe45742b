"""The greedy r-net: in order, keep each row that is at least r from every row kept before it.

A hashed grid, a box tree and a blocked scan all find that same net, so the choice among them
changes only the time.
"""

import math

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Bits, Flags, Floats, Indices, Ints
from vqdesign.data.hashing import mix
from vqdesign.data.training import find_extent
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.distance import squared_distance
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.nearest import nearest
from vqdesign.kernels.simd import lanes_at_most, lowest_bit, signed, splat, unsigned
from vqdesign.metric.boxdistance import to_rows
from vqdesign.metric.boxtree import WIDTH, BoxTree, box_tree
from vqdesign.metric.boxwalk import new_stack, next_leaf

_GRID_AXES = 4
_GRID_CELLS = 2.0**36  # along one axis; beyond it, rounding could put a row in the wrong cell
_SMALL_NET = 2048  # scanning for so many rows costs about as much as building a tree


def closer_than(radius: float) -> float:
    """Return the greatest square whose rounded root is below the positive `radius`."""
    square = math.nextafter(radius * radius, math.inf)
    while math.sqrt(square) >= radius:
        square = math.nextafter(square, 0)
    return square


class Nets:
    """Finds nets of one set of distinct rows, at any radius."""

    def __init__(self, rows: Floats) -> None:
        self.rows = rows

    @cached_property
    def _box(self) -> Floats:
        extent = np.empty((2, self.rows.shape[1]))
        find_extent(self.rows, extent)
        return extent

    @cached_property
    def _tree(self) -> BoxTree:
        return box_tree(self.rows)

    def at(self, radius: float, limit: int | None = None) -> Ints:
        """Return the net's rows in ascending order, or its first `limit`."""
        n, d = self.rows.shape
        net = np.empty(n if limit is None else min(limit, n), np.int64)
        if d <= _GRID_AXES and (self._box[1] - self._box[0]).max() < _GRID_CELLS * radius:
            return net[: self._by_grid(radius, net)]
        square, everything = closer_than(radius), np.arange(n)
        count = _by_blocks(self.rows, everything, square, net[:_SMALL_NET], progress.Task())
        return net[: self._by_tree(square, net) if count == _SMALL_NET < len(net) else count]

    def _by_grid(self, radius: float, net: Ints) -> int:
        heads = np.zeros(2 << len(net).bit_length(), np.int32)
        links, cells = np.empty(len(net) + 1, np.int32), np.empty((2, _GRID_AXES), np.uint64)
        scale, square = 1 / (2.001 * radius), closer_than(radius)
        return _sweep_grid(self.rows, self._box[0], scale, square, heads, links, cells, net)

    def _by_tree(self, square: float, net: Ints) -> int:
        rows, tree = self.rows, self._tree
        covered, waiting = np.zeros(len(rows), np.bool_), new_stack(tree)
        count = start = 0
        with progress.task("r-net", len(rows), "rows") as task:
            while start < len(rows) and count < len(net):
                room = net[count : count + max(count // 4, 32)]
                kept, stop, tiles = _mark_balls(tree, rows, start, square, covered, waiting, room)
                task.advance(stop - start)
                count, start = count + kept, stop
                # The boxes prune too little: comparing the kept rows with every row is cheaper.
                if 400 * tiles > kept * (len(rows) - start) > 2**20 // rows.shape[1]:
                    left = start + np.flatnonzero(~covered[start:])
                    return count + _by_blocks(rows, left, square, net[count:], task)
        return count


def _by_blocks(rows: Floats, left: Ints, square: float, net: Ints, task: progress.Task) -> int:
    """Fill `net` from the rows `left`. Each block drops what the rows kept so far cover."""
    few, count = min(max(8192 // rows.shape[1], 48), 256), 0
    if len(left) <= few:
        return _sweep_block(rows, left, square, net)
    for start in range(0, len(left), step := max(-(-len(left) // 8), few)):
        block = left[start : start + step]
        if count:
            whole = block[-1] - block[0] < len(block)
            own = rows[block[0] : block[-1] + 1] if whole else rows.take(block, axis=0)
            block = block[nearest(own, rows.take(net[:count], axis=0))[1] > square]
        count += _by_blocks(rows, block, square, net[count:], progress.Task())
        task.advance(min(step, len(left) - start))
        if count == len(net):
            break
    return count


@kernel
def _sweep_grid(
    rows: Floats,
    low: Floats,
    scale: float,
    square: float,
    heads: Indices,
    links: Indices,
    cells: Bits,
    net: Ints,
) -> int:
    """Hash the kept rows into cells over twice the radius wide: a ball meets 2^d of them."""
    d, mask = rows.shape[1], unsigned(len(heads) - 1)
    count, cover = 0, 0
    for i in range(len(rows)):
        if count and squared_distance(rows, i, rows, cover) <= square:
            continue
        for axis in range(d):
            place = (rows[i, axis] - low[axis]) * scale + 1
            own = signed(place)
            other = own + 1 if place - own >= 0.5 else own - 1
            # Cells that follow on the first axis follow in the table, and so share cache lines.
            cells[0, axis] = mix(unsigned(4 * own + axis)) if axis else unsigned(own)
            cells[1, axis] = mix(unsigned(4 * other + axis)) if axis else unsigned(other)
        link, home = 0, unsigned(0)
        for corner in range(1 << d):
            bucket = unsigned(0)
            for axis in range(d):
                bucket += cells[corner >> axis & 1, axis]
            home = home if corner else bucket & mask
            link = heads[bucket & mask]
            while link and squared_distance(rows, i, rows, net[link - 1]) > square:
                link = links[link]
            if link:
                break
        if link:
            cover = net[link - 1]
            continue
        net[count] = cover = i
        count += 1
        links[count], heads[home] = heads[home], count
        if count == len(net):
            break
    return count


@kernel
def _mark_balls(
    tree: BoxTree,
    rows: Floats,
    start: int,
    square: float,
    covered: Flags,
    waiting: Indices,
    net: Ints,
) -> tuple[int, int, int]:
    """Fill `net` from row `start` on. Returns the rows kept, the next row and the tiles read."""
    tiles, members = tree.tiles, tree.members
    count, read, limit = 0, 0, splat(square)
    for i in range(start, len(rows)):
        if covered[i]:
            continue
        if count == len(net):
            return count, i, read
        net[count], waiting[0], top = i, 0, 1
        count += 1
        while top:
            first, last, top = next_leaf(tree, rows, i, square, waiting, top)
            for tile in range(first // WIDTH, last // WIDTH):
                if 0 <= members[tile * WIDTH + WIDTH - 1] < i:
                    continue
                inside = lanes_at_most(to_rows(tiles, tile, rows, i), limit)
                read += 1
                while inside:
                    covered[unsigned(members[tile * WIDTH + lowest_bit(inside)])] = True
                    inside &= inside - 1
    return count, len(rows), read


@kernel
def _sweep_block(rows: Floats, block: Ints, square: float, net: Ints) -> int:
    count = 0
    for i in block:
        kept = count - 1
        while kept >= 0:
            partial = 0.0
            for axis in range(rows.shape[1]):
                step = rows[i, axis] - rows[net[kept], axis]
                partial += step * step
                if partial > square:
                    break
            if partial <= square:
                break
            kept -= 1
        if kept < 0 and count < len(net):
            net[count] = i
            count += 1
    return count
