"""A ring-separator tree: a rough neighbour in O(log n) steps, whatever the spread.

Each node splits its rows by a sphere that lies in an empty ring around one of them. A query that
goes to the wrong side is at least half the ring's width from its nearest row, so the centre, which
it has met, is only O(n) times farther.
"""

from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.kernels.distance import squared_distance
from vqdesign.kernels.jit import inline, kernel

_LEAF = 16
_TRIES = 3


class RingTree(NamedTuple):
    order: Indices
    nodes: Ints  # start and stop in `order`, the centre, and the first of two children or 0
    squares: Floats  # each sphere's squared radius


def ring_tree(rows: Floats) -> RingTree:
    n = len(rows)
    tree = RingTree(np.arange(n, dtype=np.int32), np.zeros((2 * n, 4), np.int64), np.zeros(2 * n))
    count = _build(rows, *tree, np.empty(n), np.empty((n + 1, 2)), np.empty(_LEAF))
    return RingTree(tree.order, tree.nodes[:count].copy(), tree.squares[:count].copy())


@inline
def rough_neighbour(rows: Floats, tree: RingTree, queries: Floats, query: int) -> tuple[int, float]:
    """Return a row near the query, and its squared distance."""
    order, nodes, squares = tree
    best, winner, node = np.inf, 0, 0
    while nodes[node, 3]:
        square = squared_distance(queries, query, rows, nodes[node, 2])
        if square < best:
            best, winner = square, nodes[node, 2]
        node = nodes[node, 3] + (square > squares[node])
    for at in range(nodes[node, 0], min(nodes[node, 1], nodes[node, 0] + _LEAF)):
        square = squared_distance(queries, query, rows, order[at])
        if square < best:
            best, winner = square, order[at]
    return winner, best


@inline
def _quartiles(rows: Floats, span: Indices, centre: int, sample: Floats) -> tuple[float, float]:
    for count in range(_LEAF):
        row, place = span[(2 * count + 1) * len(span) // (2 * _LEAF)], count
        square = squared_distance(rows, row, rows, centre)
        while place and sample[place - 1] > square:
            sample[place] = sample[place - 1]
            place -= 1
        sample[place] = square
    return np.sqrt(sample[_LEAF // 4]), np.sqrt(sample[3 * _LEAF // 4 - 1])


@inline
def _empty_ring(lengths: Floats, inner: float, outer: float, buckets: Floats) -> float:
    """Return the middle of a wide gap between `lengths`, found by the pigeonhole principle."""
    size = len(lengths)
    for bucket in range(size + 1):
        buckets[bucket, 0], buckets[bucket, 1] = np.inf, -np.inf
    for length in lengths:
        if inner <= length <= outer:
            bucket = int((length - inner) / (outer - inner) * size)
            buckets[bucket, 0] = min(buckets[bucket, 0], length)
            buckets[bucket, 1] = max(buckets[bucket, 1], length)
    widest, middle, last = 0.0, inner, inner
    for bucket in range(size + 1):
        if buckets[bucket, 0] < np.inf:
            if buckets[bucket, 0] - last > widest:
                widest, middle = buckets[bucket, 0] - last, (buckets[bucket, 0] + last) / 2
            last = buckets[bucket, 1]
    return middle


@kernel
def _build(
    rows: Floats,
    order: Indices,
    nodes: Ints,
    squares: Floats,
    lengths: Floats,
    buckets: Floats,
    sample: Floats,
) -> int:
    nodes[0, 1], node, count = len(rows), -1, 1
    while node + 1 < count:
        node += 1
        start, stop = nodes[node, 0], nodes[node, 1]
        span, size = order[start:stop], stop - start
        if size <= _LEAF:
            continue
        # The best centre has the most room between its quartiles, for their size.
        centre, inner, outer = 0, 1.0, 1.0
        for attempt in range(_TRIES):
            row = span[(2 * attempt + 1) * size // (2 * _TRIES)]
            near, far = _quartiles(rows, span, row, sample)
            if near * outer < inner * far:
                centre, inner, outer = row, near, far
        if inner == outer:  # the rows are about equally far apart, so any of them will do
            continue
        for at in range(size):
            lengths[at] = np.sqrt(squared_distance(rows, span[at], rows, centre))
        radius, inside = _empty_ring(lengths[:size], inner, outer, buckets), 0
        for at in range(size):
            span[at], span[inside] = span[inside], span[at]
            inside += lengths[at] <= radius
        if inside < size:
            nodes[node, 2], nodes[node, 3], squares[node] = centre, count, radius * radius
            nodes[count, 0], nodes[count, 1] = start, start + inside
            nodes[count + 1, 0], nodes[count + 1, 1] = start + inside, stop
            count += 2
    return count
