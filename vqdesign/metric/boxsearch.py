"""Nearest rows in a box tree, by depth-first branch and bound: exact, or within 1 + slack."""

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.pool import map_blocks
from vqdesign.kernels.simd import (
    lanes_at_most,
    least,
    lesser,
    load,
    lowest_bit,
    splat,
    store,
    where_less,
)
from vqdesign.kernels.zcurve import near_together
from vqdesign.metric.boxdistance import to_boxes, to_rows
from vqdesign.metric.boxtree import WIDTH, BoxTree

_RUN = 8  # tiles whose lanes fit the bits of one number, and so are compared without a branch
_LARGEST = float(np.finfo(np.float64).max)


def search_boxes(
    tree: BoxTree, queries: Floats, slack: float = 0.0, ranks: Ints | None = None
) -> tuple[Indices, Floats]:
    """Return for each query a row within 1 + `slack` of its nearest, and the squared distance.

    Among equally near rows that it meets (all of them, with no slack), the lowest of `ranks`
    wins, or else the lowest index.
    """
    found, squares = np.empty(len(queries), np.int32), np.empty(len(queries))
    tie_break = np.empty(0, np.int64) if ranks is None else ranks
    # A tree too large for the cache repays asking near queries in turn.
    order = near_together(queries) if tree.tiles.size > 2**18 and len(queries) > 2**12 else None
    with progress.task("search", len(queries), "queries") as task:

        def work(a: int, b: int) -> None:
            part = slice(a, b) if order is None else order[a:b]
            found[part], squares[part], _ = _run(tree, tie_break, queries[part], slack, -1.0)
            task.advance(b - a)

        map_blocks(work, len(queries), max(2**15 // queries.shape[1] ** 2, 256))
    return found, squares


def typical_work(tree: BoxTree, rows: Floats, slack: float) -> float:
    """Return the mean number of nodes and tiles read to find one row's nearest other row."""
    probes = rows[:: -(-len(rows) // 32)].copy()
    return _run(tree, np.empty(0, np.int64), probes, slack, 0.0)[2] / len(probes)


def _run(
    tree: BoxTree,
    ranks: Ints,
    queries: Floats,
    slack: float,
    floor: float,
) -> tuple[Indices, Floats, int]:
    found, squares = np.empty(len(queries), np.int32), np.empty(len(queries))
    room, shrink = WIDTH * (tree.depth + 1), 1 / (1 + slack) / (1 + slack)
    space = np.empty(room, np.int32), np.empty(room), np.zeros(_RUN * WIDTH)
    return found, squares, _search(tree, ranks, queries, shrink, floor, found, squares, *space)


@kernel
def _search(
    tree: BoxTree,
    ranks: Ints,
    queries: Floats,
    shrink: float,
    floor: float,
    found: Indices,
    squares: Floats,
    stack: Indices,
    bounds: Floats,
    lanes: Floats,
) -> int:
    """Answer the queries, and return the number of nodes and tiles read.

    A box is skipped if its squared distance is above `shrink` × the best so far. Rows whose squared
    distance is `floor` or less are ignored.
    """
    children, boxes, first_tile, tiles, members, _ = tree
    read = 0
    for query in range(len(queries)):
        best, limit, winner, top, node = _LARGEST, _LARGEST, 0, 0, 0
        while True:
            read += 1
            if node >= 0:
                near = to_boxes(boxes, node, queries, query)
                closest = least(near)
                if closest <= limit:
                    lane = lowest_bit(lanes_at_most(near, splat(closest)))
                    others, base = lanes_at_most(near, splat(limit)) ^ (1 << lane), top
                    store(lanes, 0, near)
                    while others:
                        other, place = lowest_bit(others), top
                        others &= others - 1
                        # Sorting pays only once a first row has ruled out some lanes.
                        while place > base and best < _LARGEST and bounds[place - 1] < lanes[other]:
                            stack[place], bounds[place] = stack[place - 1], bounds[place - 1]
                            place -= 1
                        stack[place], bounds[place] = children[node, other], lanes[other]
                        top += 1
                    node = children[node, lane]
                    continue
            else:
                last = first_tile[~node + 1]
                for first in range(first_tile[~node], last, _RUN):
                    count, nearest = min(_RUN, last - first), splat(np.inf)
                    for tile in range(count):
                        near = to_rows(tiles, first + tile, queries, query)
                        near = where_less(splat(floor), near, near, splat(np.inf))
                        nearest = lesser(near, nearest)
                        store(lanes, tile * WIDTH, near)
                    closest, tied, read = least(nearest), 0, read + count
                    if closest > best:
                        continue
                    for at in range(0, _RUN * WIDTH, WIDTH):
                        tied |= lanes_at_most(load(lanes, at), splat(closest)) << at
                    while tied and lowest_bit(tied) < count * WIDTH:
                        row = members[first * WIDTH + lowest_bit(tied)]
                        tied &= tied - 1
                        if closest < best or (
                            ranks[row] < ranks[winner] if len(ranks) else row < winner
                        ):
                            best, winner = closest, row
                limit = best * shrink
            while top and bounds[top - 1] > limit:
                top -= 1
            if not top:
                break
            top -= 1
            node = stack[top]
        found[query], squares[query] = winner, best
    return read
