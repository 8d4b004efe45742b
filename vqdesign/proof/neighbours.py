"""The neighbour bound: a quick lower bound on the optimum, about half of it, in any dimension.

A cell S of weight W has 2 SSE(S) = Σ_i Σ_j w_i w_j |x_i − x_j|² ÷ W. Take any penalty P, and give
each row a level t_i with Σ_j w_j (t_i − |x_i − x_j|²)₊ ≤ P. Then Σ_S w_j |x_i − x_j|² ≥ W t_i − P
for any S, so 2 SSE(S) ≥ Σ_S w_i t_i − P, and K cells have

    2 SSE  ≥  Σ w t − K P.

A level depends only on the row's near neighbours, so nothing is iterated over the whole set. To
keep those few, the rows are dealt into groups of several rows for each codeword, whose bounds add.
`estimate` uses this bound. It is in no certificate.
"""

import math
from typing import NamedTuple

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Floats, Indices, Ints, Singles
from vqdesign.data.rounding import above, below, bound_before_moving
from vqdesign.data.training import TrainingSet, find_extent
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.pool import map_items
from vqdesign.kernels.simd import (
    LANES,
    add_square,
    aligned_zeros,
    lanes_at_most,
    lesser,
    load,
    signed,
    splat,
    splat_at,
    store,
    unsigned,
    where_less,
)
from vqdesign.stages.tree import Tree

_SINGLE = 2.0**-23  # twice the relative error of one operation in float32
_LIGHTEST = 1e-12  # of the mean weight; a lighter row is left out
_LEAST_PENALTY = 1e-24  # far above what underflow in float32 can hide
_TASK_TILES = 512
_PILOT_TILES = 24, 256  # the least and the most; between them, one tile in 64
_PILOT_ROUNDS = 12
_TILE = 16  # rows whose levels are found together, in one vector or several, on any processor
_ALL_LANES = (1 << LANES) - 1


class Dealt(NamedTuple):
    """Group g is members[g::groups]. Rows count as (x − centre) × scale, within the unit cube."""

    rows: Floats
    members: Indices
    shares: Singles  # the weight of each member, rounded down
    centre: Floats
    scale: float
    groups: int


class Group(NamedTuple):
    """Room for one group, in tiles of _TILE rows."""

    points: Singles
    weights: Singles
    boxes: Singles  # a binary heap of bounding boxes, whose second half is those of the tiles
    tile: Singles  # (d + 1, _TILE): the rows whose levels are being found, and those levels
    squares: Singles  # from that tile to each row that may be near it
    near_weights: Singles
    pair: Singles  # two vectors, to read lane by lane
    stack: Ints


class NeighbourBound:
    """The bound for groups that each take about one row from every leaf of a split tree."""

    def __init__(self, data: TrainingSet, tree: Tree, k: int, sse: float) -> None:
        """`sse` is that of a good codebook, from which the penalty starts."""
        self._data, self._k = data, k
        leaves, (centre, _) = tree.leaves(), data.moments
        groups = max(len(data.rows) // len(leaves), 1)
        self._mass = data.total_weight / len(leaves) / groups  # the weight that counts as 1
        # A row that is much of its leaf is shared among groups, so that none lacks that leaf.
        weights = data.weights[tree.order]
        wanted = weights / np.repeat(tree.masses[leaves], tree.sizes(leaves)) * groups
        copies = np.clip(wanted + 0.5, 1, groups).astype(np.int32)
        shares = weights / copies / self._mass * (1 - _SINGLE)
        shares = np.where(shares < _LIGHTEST, 0, shares).astype(np.float32)
        find_extent(data.rows, extent := np.empty((2, data.d)))
        self._scale = scale = 2.0 ** -math.frexp(np.abs(extent - centre).max())[1]
        self._dealt = Dealt(
            data.rows,
            np.repeat(tree.order, copies),
            np.repeat(shares, copies),
            centre,
            scale,
            groups,
        )
        self._tiles = -(-len(self._dealt.members) // (groups * _TILE))  # in a group, at most
        self.penalty = max(sse * scale * scale / self._mass / groups / k / 2, _LEAST_PENALTY)

    def forecast(self) -> float:
        """Set the penalty on a few tiles, and return about the bound on the SSE that it gives.

        The best penalty is that at which the rows' neighbourhoods add up to K cells.
        """
        groups, k = self._dealt.groups, self._k
        wanted = min(max(self._tiles * groups // 64, _PILOT_TILES[0]), _PILOT_TILES[1])
        some, stride = min(-(-wanted // self._tiles), groups), max(self._tiles // wanted, 1)
        low, high, best = 0.0, math.inf, (-math.inf, self.penalty)
        for _ in range(_PILOT_ROUNDS):
            credit, cells, _ = self._sums(0, some, stride // 2, stride) * stride / some
            best = max(best, (credit - k * self.penalty, self.penalty))
            if 0.9 < cells / k < 1.1:
                break
            low, high = (self.penalty, high) if cells > k else (low, self.penalty)
            guess = self.penalty * min(max(cells / k, 0.25), 4) * min(max(cells / k, 0.25), 4)
            self.penalty = guess if low < guess < high else math.sqrt(low * high)
            if self.penalty < _LEAST_PENALTY:
                break
        self.penalty = best[1]
        return self._in_data_units(max(best[0], 0.0) * groups)

    def bound(self) -> float:
        """Return a rigorous lower bound on the SSE of any k codewords."""
        data, groups, tiles = self._data, self._dealt.groups, self._tiles
        step, stride = max(_TASK_TILES // tiles, 1), min(-(-tiles // _TASK_TILES), 16)
        tasks = [(first, tile) for first in range(0, groups, step) for tile in range(stride)]
        with progress.task("bounds", len(tasks), "parts") as task:

            def work(at: tuple[int, int]) -> Floats:
                sums = self._sums(at[0], min(at[0] + step, groups), at[1], stride)
                task.advance()
                return sums

            credits, _, counts = np.transpose(map_items(work, tasks))
        # Each allowance is twice the error of a square, or of a sum over the most near rows.
        credit = math.fsum(credits) * (1 - (data.d + 12) * _SINGLE)
        charge = groups * self._k * self.penalty * (1 + (counts.max() + 8) * _SINGLE)
        least = self._in_data_units(max(credit - charge, 0.0))
        # Rounding to float32 moved each value by a share of its distance from the centre.
        moved = _SINGLE**2 * data.moments[1] + 1e-80 * data.d * data.total_weight / self._scale**2
        return bound_before_moving(below(least, 8), above(moved, 8))

    def _in_data_units(self, twice: float) -> float:
        return twice / 2 * self._mass / self._scale / self._scale

    def _sums(self, first: int, stop: int, tile: int, stride: int) -> Floats:
        d, size, sums = self._data.d, self._tiles * _TILE, np.zeros(3)
        nodes = 2 << (self._tiles - 1).bit_length()
        shapes = (
            (size, d),
            (size,),
            (nodes, 2, d),
            (d + 1, _TILE),
            (size, _TILE),
            (size,),
            (2, _TILE),
        )
        arrays = [aligned_zeros(shape, np.float32) for shape in shapes]
        room = Group._make([*arrays, np.empty(64, np.int64)])
        _add_levels(self._dealt, room, first, stop, tile, stride, self.penalty, sums)
        return sums


@kernel
def _add_levels(
    dealt: Dealt,
    group: Group,
    first: int,
    stop: int,
    start: int,
    stride: int,
    penalty: float,
    sums: Floats,
) -> None:
    """For every `stride`th tile of some groups, add to sums[0] its Σ w t, and to sums[1] its share
    of the cells. sums[2] becomes the most rows that were near one tile.
    """
    points, weights, boxes, tile = group.points, group.weights, group.boxes, group.tile
    d, leaves, pair, stack = points.shape[1], len(boxes) // 2, group.pair, group.stack
    for number in range(first, stop):
        tiles = _fill(dealt, group, number)
        for own in range(start, tiles, stride):
            for lane in range(_TILE):
                row = own * _TILE + lane
                for axis in range(d):
                    tile[axis, lane] = points[row, axis]
                tile[d, lane] = min(penalty / max(weights[row], _LIGHTEST), 64.0 * d)
            # Search outwards: the tile, and then the other half of each box around it.
            node, found, settled, top = leaves + own, signed(0), 0, 1
            stack[0] = node
            while top:
                top -= 1
                if _is_near(boxes, stack[top], tile):
                    if stack[top] < leaves:
                        stack[top], stack[top + 1] = 2 * stack[top] + 1, 2 * stack[top]
                        top += 2
                    else:
                        found = _list_near(group, (stack[top] - leaves) * _TILE, found)
                        if found > 2 * settled:
                            found = settled = _newton_step(group, found, penalty)[0]
                if not top and node > 1:
                    stack[0], node, top = node ^ 1, node // 2, 1
            for _ in range(24):
                found, is_done = _newton_step(group, found, penalty)
                if is_done:
                    break
            sums[2] = max(sums[2], found)
            # The load is convex in the level and 0 at 0, so scaling a level down scales it too.
            _set_loads(group, found)
            for lane in range(_TILE):
                weight = np.float64(weights[own * _TILE + lane])
                if weight > 0:
                    sums[0] += weight * tile[d, lane] * (penalty / max(pair[0, lane], penalty))
                    sums[1] += weight / max(pair[1, lane], weight)


@kernel
def _fill(dealt: Dealt, group: Group, number: int) -> int:
    """Set a group's points, weights and boxes. Returns its tiles; the last is padded."""
    points, boxes, d, leaves = group.points, group.boxes, dealt.rows.shape[1], len(group.boxes) // 2
    size = (len(dealt.members) - 1 - number) // dealt.groups + 1
    tiles = (size + _TILE - 1) // _TILE
    for row in range(tiles * _TILE):
        place = number + min(row, size - 1) * dealt.groups
        source, point = dealt.rows[dealt.members[place]], points[row]
        group.weights[row] = dealt.shares[place] if row < size else 0.0
        for axis in range(d):
            point[axis] = (source[axis] - dealt.centre[axis]) * dealt.scale
    for node in range(2 * leaves - 1, 0, -1):
        low, high = boxes[node, 0], boxes[node, 1]
        if node < leaves:
            for axis in range(d):
                low[axis] = min(boxes[2 * node, 0, axis], boxes[2 * node + 1, 0, axis])
                high[axis] = max(boxes[2 * node, 1, axis], boxes[2 * node + 1, 1, axis])
            continue
        for axis in range(d):
            low[axis], high[axis] = 1e3, -1e3  # a box with no rows is beyond every level
        for row in range((node - leaves) * _TILE, min(node - leaves + 1, tiles) * _TILE):
            for axis in range(d):
                low[axis] = min(low[axis], points[row, axis])
                high[axis] = max(high[axis], points[row, axis])
    return tiles


@inline
def _is_near(boxes: Singles, node: int, tile: Singles) -> bool:
    """Whether the box is nearer to some row of the tile than that row's level."""
    d, beyond = boxes.shape[2], _ALL_LANES
    for lane in range(0, _TILE, LANES):
        zero = square = splat(np.float32(0))
        for axis in range(d):
            x, at = load(tile, axis * _TILE + lane), 2 * node * d + axis
            gap = lesser(lesser(x - splat_at(boxes, at), splat_at(boxes, at + d) - x), zero)
            square = add_square(square, gap)
        beyond &= lanes_at_most(load(tile, d * _TILE + lane), square)
    return beyond != _ALL_LANES


@inline
def _keep_if_near(group: Group, place: int, weight: float, kept: int) -> int:
    """Move the squares at `place` to `kept`. Returns kept + 1 if any is below its row's level."""
    beyond, last = _ALL_LANES, group.points.shape[1] * _TILE
    for lane in range(0, _TILE, LANES):
        square = load(group.squares, place * _TILE + lane)
        store(group.squares, kept * _TILE + lane, square)
        beyond &= lanes_at_most(load(group.tile, last + lane), square)
    group.near_weights[unsigned(kept)] = weight
    return kept + (beyond != _ALL_LANES)


@inline
def _list_near(group: Group, first: int, found: int) -> int:
    """Append the rows of the tile that starts at `first` that are within some row's level."""
    points, squares, d, kept = group.points, group.squares, group.points.shape[1], found
    for row in range(0, _TILE, 4):
        for lane in range(0, _TILE, LANES):
            a = b = c = e = splat(np.float32(0))
            for axis in range(d):
                x, at = load(group.tile, axis * _TILE + lane), (first + row) * d + axis
                a = add_square(a, x - splat_at(points, at))
                b = add_square(b, x - splat_at(points, at + d))
                c = add_square(c, x - splat_at(points, at + 2 * d))
                e = add_square(e, x - splat_at(points, at + 3 * d))
            for offset, square in enumerate((a, b, c, e)):
                store(squares, (found + row + offset) * _TILE + lane, square)
    for row in range(_TILE):
        kept = _keep_if_near(group, found + row, group.weights[unsigned(first + row)], kept)
    return kept


@inline
def _set_loads(group: Group, found: int) -> None:
    """Set `pair` to each row's Σ w (level − square)₊ over the near rows, and the weight in it."""
    for lane in range(0, _TILE, LANES):
        levels = load(group.tile, group.points.shape[1] * _TILE + lane)
        zero = loads = masses = splat(np.float32(0))
        for i in range(found):
            square = load(group.squares, i * _TILE + lane)
            weight = where_less(square, levels, splat_at(group.near_weights, i), zero)
            loads, masses = loads + weight * (levels - square), masses + weight
        store(group.pair, lane, loads)
        store(group.pair, _TILE + lane, masses)


@kernel
def _newton_step(group: Group, found: int, penalty: float) -> tuple[int, bool]:
    """Lower each level towards the one whose load is the penalty, and drop rows beyond them all.

    Returns how many rows are left, and whether the levels had all but arrived.
    """
    levels, pair, kept, moving = group.tile[len(group.tile) - 1], group.pair, signed(0), 0
    for lane in range(0, _TILE, LANES):
        zero, own = splat(np.float32(0)), load(levels, lane)
        moments, masses = splat(np.float32(penalty)), splat(np.float32(1e-30))
        for i in range(found):
            square = load(group.squares, i * _TILE + lane)
            weight = where_less(square, own, splat_at(group.near_weights, i), zero)
            moments, masses = moments + weight * square, masses + weight
        store(pair, lane, moments)
        store(pair, _TILE + lane, masses)
    for lane in range(_TILE):
        moving += pair[1, lane] * levels[lane] - pair[0, lane] > np.float32(0.01 * penalty)
        levels[lane] = min(pair[0, lane] / pair[1, lane], levels[lane])
    for i in range(found):
        kept = _keep_if_near(group, i, group.near_weights[i], kept)
    return kept, not moving
