"""The box tree: a k-d tree with eight children to a node, each in its tight bounding box.

One SIMD vector has WIDTH = 8 lanes, so it measures the distance to all of a node's children at
once, or to a tile of eight rows.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.pool import map_blocks
from vqdesign.kernels.simd import (
    DOUBLE_LANES,
    aligned_zeros,
    greatest,
    least,
    lesser,
    load,
    splat,
    unsigned,
    where_less,
)

WIDTH = DOUBLE_LANES

_SAMPLE = 64
_TASK_VALUES = 1 << 17


class BoxTree(NamedTuple):
    """Node 0 is the root, and a node comes before its children. Unused lanes are infinitely far."""

    children: Indices  # (nodes, WIDTH): a node's number, ~leaf, or 0 in an unused lane
    boxes: Floats  # (nodes, d, 2, WIDTH): each child's least and greatest values
    first_tile: Ints  # (leaves + 1,)
    tiles: Floats  # (tiles, d, WIDTH): the rows, leaf by leaf
    members: Indices  # (tiles × WIDTH,): each lane's row, ascending in a leaf; −1 if unused
    depth: int


def box_tree(rows: Floats, leaf_rows: int = 128, in_runs: bool = False) -> BoxTree:
    """Index `rows`, with at most `leaf_rows` in a leaf. The tree never depends on the threads.

    `in_runs` keeps each WIDTH rows together, which builds faster if they lie close anyway.
    """
    d, run = rows.shape[1], WIDTH if in_runs else 1
    heads = rows.take(np.arange(0, len(rows), run), axis=0) if in_runs else rows
    order, spans, depth = _nested_spans(heads, leaf_rows // run)
    sizes = (spans[:, 1] - spans[:, 0]) * run
    inner = np.flatnonzero(sizes > leaf_rows)
    leaves = np.flatnonzero((sizes > 0) & (sizes <= leaf_rows))
    children = np.zeros(len(spans), np.int32)
    children[inner], children[leaves] = np.arange(1, len(inner) + 1), ~np.arange(len(leaves))
    first_tile = np.append(0, np.cumsum(-(-sizes[leaves] // WIDTH)))
    tiles = aligned_zeros((first_tile[-1], d, WIDTH))
    members = np.empty(first_tile[-1] * WIDTH, np.int32)
    boxes = aligned_zeros((len(inner) + 1, d, 2, WIDTH))
    boxes[:] = np.inf

    def fill(a: int, b: int) -> None:
        _fill_leaves(
            rows, order, in_runs, spans, leaves[a:b], first_tile[a:], tiles, members, boxes
        )

    map_blocks(fill, len(leaves), len(leaves) * _TASK_VALUES // rows.size + 1)
    _enclose_nodes(inner, boxes)
    return BoxTree(children.reshape(-1, WIDTH), boxes, first_tile, tiles, members, depth)


def _nested_spans(rows: Floats, leaf_rows: int) -> tuple[Indices, Ints, int]:
    """Return an order of the rows, the span in it of each lane of each node, and the depth."""
    n, d = rows.shape
    order, spare, parts = np.arange(n, dtype=np.int32), np.empty(n, np.int32), np.empty(n, np.uint8)

    def split(spans: Ints) -> Ints:
        cuts = np.zeros((len(spans), WIDTH + 1), np.int64)

        def work(a: int, b: int) -> None:
            plan = np.empty(WIDTH, np.int64), np.empty(WIDTH), np.empty(2 * WIDTH + 1, np.int64)
            space = np.empty(_SAMPLE, np.int32), np.empty(max(d, _SAMPLE)), *plan
            _split(rows, order, spare, parts, spans[a:b], leaf_rows, cuts[a:b], *space)

        map_blocks(work, len(spans), len(spans) * _TASK_VALUES // rows.size + 1)
        return np.stack([cuts[:, :-1].ravel(), cuts[:, 1:].ravel()], axis=1)

    levels = [split(np.array([[0, n]]))]
    while (large := levels[-1][:, 1] - levels[-1][:, 0] > leaf_rows).any():
        levels.append(split(levels[-1][large]))
    return order, np.concatenate(levels), len(levels)


@inline
def _widest_axis(rows: Floats, sample: Indices, start: int, stop: int, sums: Floats) -> int:
    d, origin = rows.shape[1], unsigned(sample[start])
    widest, chosen = -1.0, 0
    for axis in range(d):
        total, squares = 0.0, 0.0
        for place in range(start, stop):
            step = rows[unsigned(sample[unsigned(place)]), axis] - rows[origin, axis]
            total += step
            squares += step * step
        sums[axis] = rows[origin, axis] + total / (stop - start)
        spread = squares * (stop - start) - total * total
        if spread > widest:
            widest, chosen = spread, axis
    return chosen


@inline
def _halve(rows: Floats, sample: Indices, start: int, stop: int, axis: int, cut: float) -> int:
    """Put the sampled rows that are at most `cut` first, and return where the others start."""
    middle = start
    for place in range(start, stop):
        row = sample[unsigned(place)]
        sample[unsigned(place)] = sample[unsigned(middle)]
        sample[unsigned(middle)] = row
        middle += rows[unsigned(row), axis] <= cut
    return middle


@inline
def _median_cut(
    rows: Floats, sample: Indices, start: int, stop: int, axis: int, values: Floats
) -> float:
    """Return the sampled median, or the next value down if none lies above it."""
    for count in range(stop - start):
        value, place = rows[sample[start + count], axis], count
        while place > 0 and values[place - 1] > value:
            values[place] = values[place - 1]
            place -= 1
        values[place] = value
    place = (stop - start - 1) // 2
    while place > 0 and values[place] == values[stop - start - 1]:
        place -= 1
    return values[place]


@kernel
def _split(
    rows: Floats,
    order: Indices,
    spare: Indices,
    parts: NDArray[np.uint8],
    spans: Ints,
    leaf_rows: int,
    cuts: Ints,
    sample: Indices,
    values: Floats,
    axes: Ints,
    limits: Floats,
    ends: Ints,
) -> None:
    """Sort each span of `order` into WIDTH parts, by seven cuts that are planned on a sample."""
    for node in range(len(spans)):
        first, size = spans[node, 0], spans[node, 1] - spans[node, 0]
        count = min(size, _SAMPLE)
        for place in range(count):
            sample[place] = order[first + (2 * place + 1) * size // (2 * count)]
        # Cut c of the binary heap has parts 2c and 2c + 1; ends[c] is where its sample stops.
        ends[1] = count
        for cut in range(1, WIDTH):
            start, stop = (ends[cut - 1] if cut & (cut - 1) else 0), ends[cut]
            axis, limit, middle = 0, np.inf, stop
            if (stop - start) * size > 0.75 * leaf_rows * count:
                axis = _widest_axis(rows, sample, start, stop, values)
                limit = values[axis]
                middle = _halve(rows, sample, start, stop, axis, limit)
                # The mean parts clusters well, but alone it lets the depth grow with the spread.
                if 8 * min(middle - start, stop - middle) < stop - start:
                    limit = _median_cut(rows, sample, start, stop, axis, values)
                    middle = _halve(rows, sample, start, stop, axis, limit)
            axes[cut], limits[cut], ends[2 * cut], ends[2 * cut + 1] = axis, limit, middle, stop
        for part in range(WIDTH):
            ends[part] = 0
        for at in range(unsigned(first), unsigned(first + size)):
            row, turn = unsigned(order[at]), unsigned(1)
            for _ in range(3):
                turn += turn + unsigned(rows[row, unsigned(axes[turn])] > limits[turn])
            turn -= unsigned(WIDTH)
            parts[at], spare[at] = turn, row
            ends[turn] += 1
        cuts[node, 0], stuck = first, False
        for part in range(WIDTH):
            stuck |= ends[part] == size > leaf_rows
            cuts[node, part + 1] = cuts[node, part] + ends[part]
            ends[part] = cuts[node, part]
        if stuck:  # the sampled rows are all alike
            for part in range(WIDTH):
                cuts[node, part] = first + part * size // WIDTH
            continue
        for at in range(unsigned(first), unsigned(first + size)):
            order[unsigned(ends[parts[at]])] = spare[at]
            ends[parts[at]] += 1


@inline
def _copy_run(rows: Floats, run: int, tiles: Floats, members: Indices, tile: int) -> None:
    for lane in range(WIDTH):
        members[unsigned(tile * WIDTH + lane)] = run + lane
    for axis in range(rows.shape[1]):
        for lane in range(WIDTH):
            tiles[unsigned(tile), axis, lane] = rows[unsigned(run + lane), axis]


@kernel
def _fill_leaves(
    rows: Floats,
    order: Indices,
    in_runs: bool,
    spans: Ints,
    slots: Ints,
    first_tile: Ints,
    tiles: Floats,
    members: Indices,
    boxes: Floats,
) -> None:
    d = rows.shape[1]
    for leaf in range(len(slots)):
        slot, base = slots[leaf], first_tile[leaf] * WIDTH
        first, size = spans[slot, 0], spans[slot, 1] - spans[slot, 0]
        for tile in range(first_tile[leaf], first_tile[leaf + 1]):
            run = order[unsigned(first + tile - first_tile[leaf])] * WIDTH if in_runs else 0
            if in_runs and run + WIDTH <= len(rows):
                _copy_run(rows, run, tiles, members, tile)
                continue
            for lane in range(WIDTH):
                at, row = tile * WIDTH + lane, len(rows)
                if in_runs:
                    row = run + lane
                elif at - base < size:
                    row = order[unsigned(first + at - base)]
                members[unsigned(at)] = row if row < len(rows) else -1
                for axis in range(d):
                    value = rows[unsigned(row), axis] if row < len(rows) else np.inf
                    tiles[unsigned(tile), axis, lane] = value
        for axis in range(d):
            low, high = splat(np.inf), splat(-np.inf)
            for tile in range(first_tile[leaf], first_tile[leaf + 1]):
                values = load(tiles, (tile * d + axis) * WIDTH)
                low = lesser(values, low)
                values = where_less(values, splat(np.inf), values, high)
                high = where_less(high, values, values, high)
            boxes[slot // WIDTH, axis, 0, slot % WIDTH] = least(low)
            boxes[slot // WIDTH, axis, 1, slot % WIDTH] = greatest(high)


@kernel
def _enclose_nodes(slots: Ints, boxes: Floats) -> None:
    """Give each node but the root its box, in lane slots[node − 1] of all the parents' lanes."""
    for node in range(len(slots), 0, -1):
        parent, own = slots[node - 1] // WIDTH, slots[node - 1] % WIDTH
        for axis in range(boxes.shape[1]):
            low, high = np.inf, -np.inf
            for lane in range(WIDTH):
                if boxes[node, axis, 0, lane] < np.inf:
                    low = min(low, boxes[node, axis, 0, lane])
                    high = max(high, boxes[node, axis, 1, lane])
            boxes[parent, axis, 0, own], boxes[parent, axis, 1, own] = low, high
