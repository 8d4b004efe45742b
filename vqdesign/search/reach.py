"""The codewords that a survey compares with a group of rows."""

import numpy as np

from vqdesign.arrays import Floats, Indices
from vqdesign.kernels.distance import distance_by_lanes
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.simd import lanes_at_most, lowest_bit, signed, splat, store, unsigned
from vqdesign.metric.boxdistance import to_boxes, to_rows
from vqdesign.metric.boxtree import WIDTH, BoxTree, box_tree
from vqdesign.search.state import Scratch
from vqdesign.search.tiles import Tiles

_DISTRICT = 24  # groups that are pruned together first, which pays when K is large
_NEIGHBOURS = 16
_INDEXED_WORDS, _INDEXED_GROUPS = 2048, 256  # with fewer of either, districts are quicker
_LEAF_WORDS = 32
_LARGEST = float(np.finfo(np.float64).max)

NO_INDEX = BoxTree(
    children=np.empty((0, WIDTH), np.int32),
    boxes=np.empty((0, 0, 2, WIDTH)),
    first_tile=np.empty(0, np.int64),
    tiles=np.empty((0, 0, WIDTH)),
    members=np.empty(0, np.int32),
    depth=0,
)


def index_of(words: Floats, groups: int) -> BoxTree:
    """Return a k-d tree of the codewords in use, if so many groups repay one.

    Without it each district tries every codeword, which is quadratic where K nears n.
    """
    used = np.flatnonzero(np.isfinite(words[:, 0])).astype(np.int32)
    if len(used) < _INDEXED_WORDS or groups < _INDEXED_GROUPS:
        return NO_INDEX
    index = box_tree(words[used], _LEAF_WORDS)
    return index._replace(members=used[index.members])  # a spare lane is infinitely far anyway


@inline
def _reach(second: float, radius: float) -> float:
    """Return how far from a ball's centre, squared, a point's two nearest codewords can be."""
    reach = 1.001 * (np.sqrt(second) + 2 * radius)
    return min(reach * reach, _LARGEST)


@kernel
def _within_reach(
    origin: Floats, radius: float, columns: Floats, distances: Floats, names: Indices
) -> int:
    """Name the columns that can be nearest or second nearest to a point of a ball."""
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
    reach = _reach(second, radius)
    for j in range(columns.shape[1]):
        if distances[j] <= reach:
            names[count], distances[count] = j, distances[j]
            count += 1
    return count


@kernel
def _within_reach_by_index(
    origins: Floats, group: int, radius: float, index: BoxTree, scratch: Scratch
) -> int:
    """Name the same codewords as `_within_reach`, in another order. Nearer boxes go first."""
    names, distances, stack = scratch.names, scratch.distances, scratch.locals
    lanes, gaps = scratch.columns[:WIDTH], scratch.columns[WIDTH:]
    least, second, reach, count = np.inf, np.inf, _LARGEST, 0
    stack[0], gaps[0], height = 0, 0.0, 1
    while height:
        height -= 1
        node, bottom = signed(stack[height]), height
        if gaps[height] > reach:
            continue
        if node >= 0:
            squares = to_boxes(index.boxes, node, origins, group)
            store(lanes, 0, squares)
            near = lanes_at_most(squares, splat(reach))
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
            near = lanes_at_most(squares, splat(reach))
            while near:
                lane = lowest_bit(near)
                names[count], distances[count] = index.members[tile * WIDTH + lane], lanes[lane]
                near, count = near & (near - 1), count + 1
                if lanes[lane] < second:
                    least, second = min(least, lanes[lane]), max(least, lanes[lane])
                    reach = _reach(second, radius)
    kept = 0
    for place in range(count):
        names[kept], distances[kept] = names[place], distances[place]
        kept += distances[place] <= reach
    return kept


@inline
def enter_district(
    tiles: Tiles, first: int, last: int, columns: Floats, scratch: Scratch
) -> tuple[int, int]:
    """Put the codewords within reach of some groups from `first` on in `scratch`.

    Returns where those groups end, which is early if they leap away, and the number of codewords.
    """
    origins, radii, end, radius = tiles.origins, tiles.radii, first + 1, 0.0
    while end < min(first + _DISTRICT, last):
        leap = _DISTRICT * (radii[end] + radii[first])
        if distance_by_lanes(origins, end, origins, first) > leap * leap > 0:
            break
        end += 1
    middle = (first + end) // 2
    for group in range(first, end):
        away = np.sqrt(distance_by_lanes(origins, group, origins, middle))
        radius = max(radius, away + radii[group])
    count = _within_reach(origins[middle], radius, columns, scratch.distances, scratch.locals)
    for axis in range(len(columns)):
        for place in range(count):
            scratch.columns[axis * count + place] = columns[axis, unsigned(scratch.locals[place])]
    return end, count


@inline
def candidates(
    tiles: Tiles,
    group: int,
    labels: Indices,
    index: BoxTree,
    near: int,
    breadth: float,
    scratch: Scratch,
) -> int:
    """Name and count the codewords that the group should try: of the index, or the district's.

    In many dimensions nearly all are within reach. So a group keeps only those that its rows have,
    and about `breadth` × (their number + _NEIGHBOURS) of the nearest.
    """
    names, distances, marks = scratch.names, scratch.distances, scratch.slot_of
    origins, radius = tiles.origins, tiles.radii[group]
    if index.depth:
        count = _within_reach_by_index(origins, group, radius, index, scratch)
    else:
        columns = scratch.columns[: origins.shape[1] * near].reshape((origins.shape[1], near))
        count = _within_reach(origins[group], radius, columns, distances, names)
        for place in range(count):
            names[place] = scratch.locals[unsigned(names[place])]
    if count <= breadth * _NEIGHBOURS:
        return count
    own, held, kept = labels[tiles.first_places[group] : tiles.first_places[group + 1]], 0, 0
    for label in own:
        held += label < 0 or marks[unsigned(label)] == 0
        marks[unsigned(max(label, 0))] = 1
    limit = _nearly_nth(distances[:count], breadth * (held + _NEIGHBOURS))
    for place in range(count):
        names[unsigned(kept)] = names[place]
        kept += (distances[place] <= limit) | (marks[unsigned(names[place])] != 0)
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
        for place in range(len(values)):
            under += values[place] <= middle
        low, high = (middle, high) if under < n else (low, middle)
        if n <= under <= 1.1 * n:
            break
    return high
