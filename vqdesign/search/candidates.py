"""The candidate set: the codewords that a full reassignment compares with a group of rows.

Let the group lie within r of its origin, and let the origin's second-nearest codeword be s away. By
the triangle inequality, each row's two nearest codewords lie within the pruning radius s + 2r of
the origin. They are found in a k-d tree if K is large. Otherwise the same test is made twice: for a
supergroup of adjacent groups, and then for each group among the codewords that are left.
"""

import numpy as np

from vqdesign.arrays import Floats, Indices
from vqdesign.kernels.distance import distance_by_lanes
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.simd import lanes_at_most, lowest_bit, signed, splat, store, unsigned
from vqdesign.metric.boxdistance import to_boxes, to_rows
from vqdesign.metric.boxtree import WIDTH, BoxTree, box_tree
from vqdesign.search.state import PassScratch
from vqdesign.search.tiles import Tiles

_SUPERGROUP = 24  # groups
_NEIGHBOURS = 16
_INDEXED_CODEWORDS, _INDEXED_GROUPS = 2048, 256  # with fewer of either, supergroups are quicker
_LEAF_CODEWORDS = 32
_LARGEST = float(np.finfo(np.float64).max)

NO_INDEX = BoxTree(
    children=np.empty((0, WIDTH), np.int32),
    boxes=np.empty((0, 0, 2, WIDTH)),
    first_tile=np.empty(0, np.int64),
    tiles=np.empty((0, 0, WIDTH)),
    members=np.empty(0, np.int32),
    depth=0,
)


def index_pays(k: int, groups: int) -> bool:
    return k >= _INDEXED_CODEWORDS and groups >= _INDEXED_GROUPS


def index_of(codewords: Floats, groups: int) -> BoxTree:
    """Return a k-d tree of the codewords in use, or NO_INDEX if it would not repay its cost.

    Without it each supergroup tries every codeword, which is quadratic where K nears n.
    """
    used = np.flatnonzero(np.isfinite(codewords[:, 0])).astype(np.int32)
    if not index_pays(len(used), groups):
        return NO_INDEX
    index = box_tree(codewords[used], _LEAF_CODEWORDS)
    return index._replace(members=used[index.members])  # a spare lane is infinitely far anyway


@inline
def _pruning_radius_squared(second: float, radius: float) -> float:
    """Return (s + 2r)², with a margin for rounding, from s² and r."""
    limit = 1.001 * (np.sqrt(second) + 2 * radius)
    return min(limit * limit, _LARGEST)


@kernel
def _ball_candidates(
    origin: Floats, radius: float, columns: Floats, distances: Floats, candidates: Indices
) -> int:
    """Count the codewords within the pruning radius of a ball, among the (d, K) `columns`.

    Their indices and squared distances from `origin` go to the front of the last two arrays.
    """
    least, second, count = np.inf, np.inf, 0
    for j in range(columns.shape[1]):
        distances[j] = 0.0
    for axis in range(len(origin)):
        value, line = origin[axis], columns[axis]
        for j in range(len(line)):
            distances[j] += (value - line[j]) * (value - line[j])
    for j in range(columns.shape[1]):
        if distances[j] < second:
            least, second = min(least, distances[j]), max(least, distances[j])
    limit = _pruning_radius_squared(second, radius)
    for j in range(columns.shape[1]):
        if distances[j] <= limit:
            candidates[count], distances[count] = j, distances[j]
            count += 1
    return count


@kernel
def _ball_candidates_by_index(
    origins: Floats, group: int, radius: float, index: BoxTree, scratch: PassScratch
) -> int:
    """Find the same codewords as `_ball_candidates` in a k-d tree, nearer boxes first."""
    candidates, distances, stack = scratch.candidates, scratch.distances, scratch.nearby
    lanes, gaps = scratch.columns[:WIDTH], scratch.columns[WIDTH:]
    least, second, limit, count = np.inf, np.inf, _LARGEST, 0
    stack[0], gaps[0], height = 0, 0.0, 1
    while height:
        height -= 1
        node, bottom = signed(stack[height]), height
        if gaps[height] > limit:
            continue
        if node >= 0:
            squares = to_boxes(index.boxes, node, origins, group)
            store(lanes, 0, squares)
            near = lanes_at_most(squares, splat(limit))
            while near:
                lane, at = lowest_bit(near), height
                while at > bottom and gaps[at - 1] < lanes[lane]:
                    stack[at], gaps[at] = stack[at - 1], gaps[at - 1]
                    at -= 1
                stack[at], gaps[at] = index.children[node, lane], lanes[lane]
                near, height = near & (near - 1), height + 1
            continue
        for tile in range(index.first_tile[~node], index.first_tile[~node + 1]):
            squares = to_rows(index.tiles, tile, origins, group)
            store(lanes, 0, squares)
            near = lanes_at_most(squares, splat(limit))
            while near:
                lane = lowest_bit(near)
                candidates[count], distances[count] = (
                    index.members[tile * WIDTH + lane],
                    lanes[lane],
                )
                near, count = near & (near - 1), count + 1
                if lanes[lane] < second:
                    least, second = min(least, lanes[lane]), max(least, lanes[lane])
                    limit = _pruning_radius_squared(second, radius)
    kept = 0
    for position in range(count):
        candidates[kept], distances[kept] = candidates[position], distances[position]
        kept += distances[position] <= limit
    return kept


@inline
def prune_for_supergroup(
    tiles: Tiles, first: int, last: int, columns: Floats, scratch: PassScratch
) -> tuple[int, int]:
    """Put the candidates of some groups, from `first` on, in `scratch.nearby` and its `columns`.

    Returns where the supergroup ends, which is early if the next group is far off, and the number
    of candidates.
    """
    origins, radii, end, radius = tiles.origins, tiles.radii, first + 1, 0.0
    while end < min(first + _SUPERGROUP, last):
        leap = _SUPERGROUP * (radii[end] + radii[first])
        if distance_by_lanes(origins, end, origins, first) > leap * leap > 0:
            break
        end += 1
    middle = (first + end) // 2
    for group in range(first, end):
        away = np.sqrt(distance_by_lanes(origins, group, origins, middle))
        radius = max(radius, away + radii[group])
    count = _ball_candidates(origins[middle], radius, columns, scratch.distances, scratch.nearby)
    for axis in range(len(columns)):
        for position in range(count):
            scratch.columns[axis * count + position] = columns[
                axis, unsigned(scratch.nearby[position])
            ]
    return end, count


@inline
def group_candidates(
    tiles: Tiles,
    group: int,
    labels: Indices,
    index: BoxTree,
    near: int,
    breadth: float,
    scratch: PassScratch,
) -> int:
    """List a group's candidates in `scratch.candidates`, and return how many they are.

    They come from `index` or, if that is empty, from the supergroup's `near` codewords. In many
    dimensions the pruning radius excludes little. So the group keeps only the codewords that its
    rows have now, and about `breadth` × (their number + _NEIGHBOURS) of those nearest its origin.
    That can miss a better codeword, but never makes a row worse.
    """
    candidates, distances, marks = scratch.candidates, scratch.distances, scratch.slot_of
    origins, radius = tiles.origins, tiles.radii[group]
    if index.depth:
        count = _ball_candidates_by_index(origins, group, radius, index, scratch)
    else:
        columns = scratch.columns[: origins.shape[1] * near].reshape((origins.shape[1], near))
        count = _ball_candidates(origins[group], radius, columns, distances, candidates)
        for position in range(count):
            candidates[position] = scratch.nearby[unsigned(candidates[position])]
    if count <= breadth * _NEIGHBOURS:
        return count
    own, held, kept = labels[tiles.first_positions[group] : tiles.first_positions[group + 1]], 0, 0
    for label in own:
        held += label < 0 or marks[unsigned(label)] == 0
        marks[unsigned(max(label, 0))] = 1
    limit = _nearly_nth(distances[:count], breadth * (held + _NEIGHBOURS))
    for position in range(count):
        candidates[unsigned(kept)] = candidates[position]
        kept += (distances[position] <= limit) | (marks[unsigned(candidates[position])] != 0)
    for label in own:
        marks[unsigned(max(label, 0))] = 0
    return kept


@inline
def _nearly_nth(values: Floats, n: float) -> float:
    """Return a limit with n of the non-negative values under it, or a few more."""
    low, high = np.inf, 0.0
    for value in values:
        low, high = min(low, value), max(high, value)
    for _ in range(24 * (len(values) > n)):
        middle, under = np.sqrt(low) * np.sqrt(high) if low else high / 64, 0
        for position in range(len(values)):
            under += values[position] <= middle
        low, high = (middle, high) if under < n else (low, middle)
        if n <= under <= 1.1 * n:
            break
    return high
