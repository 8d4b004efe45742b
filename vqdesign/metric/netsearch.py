"""Nearest rows in a net-tree, in a number of levels that does not grow with the spread.

The spread is the ratio of the greatest distance to the least. A search from the root would take
log(spread) levels, so it starts lower (Har-Peled and Mendel). A start node lists its related nodes:
subtrees, none of a higher level, that hold every row within its cover radius. The ring tree gives a
rough neighbour. The search begins at the related nodes of the lowest start node above it that
covers the ball around the query through that neighbour.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Flags, Floats, Indices, Ints
from vqdesign.kernels.distance import squared_distance
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.pool import map_blocks, map_items
from vqdesign.kernels.simd import lanes_at_most, load, lowest_bit, signed, splat, splat_at, store
from vqdesign.kernels.zcurve import near_together
from vqdesign.metric.boxtree import WIDTH
from vqdesign.metric.nettree import NetTree, net_tree, scale
from vqdesign.metric.ringtree import RingTree, ring_tree, rough_neighbour

_COVER = 2.0  # in units of τ^level; at least 1.21, so that a parent's ball holds its children's
_MOST_RELATED = 128
# The triangle inequality is trusted up to these, which cover rounding and underflow.
_LOOSE, _FLOOR = 1 + 1e-9, 1e-150


class StartNodes(NamedTuple):
    """Where a search may start. All but `related` have one entry for each node of the tree."""

    above: Ints  # the nearest start node strictly above
    jump: Ints  # a farther one, such that any is found in O(log depth) steps
    cover_radius: Floats
    spans: Ints  # start and stop in `related`; empty unless the node is a start node
    related: Ints
    child_radius: Floats  # the largest radius of a child


class Entries(NamedTuple):
    """Each node's children, then each start node's related nodes, laid out for SIMD."""

    nodes: Ints
    columns: Floats  # (d, entries + WIDTH): their representatives
    radii: Floats


class NetSearch:
    """A net-tree over distinct rows, ready for queries."""

    def __init__(self, rows: Floats, slack: float = 0.0, ranks: Ints | None = None) -> None:
        self.rows, self.slack = rows, slack
        self.ranks = np.arange(len(rows)) if ranks is None else ranks
        builders: list[Callable[[Floats], Any]] = [net_tree, ring_tree]
        self.tree, self.rings = map_items(lambda build: build(rows), builders)
        self.starts = _start_nodes(rows, self.tree)
        nodes = np.concatenate([self.tree.children, self.starts.related, [0] * WIDTH])
        columns = rows.take(self.tree.representative.take(nodes), axis=0).T.copy()
        self.entries = Entries(nodes, columns, self.tree.radius.take(nodes))

    def search(self, queries: Floats) -> tuple[Indices, Floats]:
        """Return a row within 1 + slack of each query's nearest, and its squared distance."""
        found, squares = np.empty(len(queries), np.int32), np.empty(len(queries))
        index = self.rows, self.ranks, self.tree, self.starts, self.entries, self.rings
        order = near_together(queries)  # near queries read the same nodes
        with progress.task("search", len(queries), "queries") as task:

            def work(a: int, b: int) -> None:
                space = np.empty(len(self.tree.level), np.int64), np.empty(len(self.tree.level))
                asked = queries, order[a:b], 1 / (1 + self.slack)
                _search(*index, *asked, found, squares, *space, np.empty(WIDTH))
                task.advance(b - a)

            map_blocks(work, len(queries), 1024)
        return found, squares


def _start_nodes(rows: Floats, tree: NetTree) -> StartNodes:
    count, n = len(tree.level), len(rows)
    child_radius = np.zeros(count)
    np.maximum.at(child_radius, tree.parent[:-1], tree.radius[:-1])
    # Starting one level higher costs little, and spares the many nodes that hold only leaves.
    candidates = np.unique(tree.parent[n:])[:-1]
    wanted = np.zeros(count, np.bool_)
    wanted[candidates] = True
    cover_radius = np.append(_COVER * scale(tree.level[:-1]), np.inf)
    above, jump = np.full(count, count - 1), np.full(count, count - 1)
    related = np.empty(_MOST_RELATED * len(candidates) + 2, np.int64)
    starts = StartNodes(
        above, jump, cover_radius, np.zeros((count, 2), np.int64), related, child_radius
    )
    used = _link(rows, tree, starts, wanted, np.zeros(count, np.int64), np.empty(count, np.int64))
    return starts._replace(related=related[:used].copy())


@inline
def _first_from(offsets: Floats, start: int, stop: int, least: float) -> int:
    while start < stop:
        middle = (start + stop) // 2
        start, stop = (middle + 1, stop) if offsets[middle] < least else (start, middle)
    return start


@kernel
def _link(
    rows: Floats, tree: NetTree, starts: StartNodes, wanted: Flags, depth: Ints, waiting: Ints
) -> int:
    """Find each start node's related nodes among those of the one above. Returns their total."""
    representative, level, parent, first_child, children, offsets, radius = tree
    above, jump, cover_radius, spans, related, child_radius = starts
    root, used = len(level) - 1, 1
    related[0], spans[root, 1] = root, 1
    for node in range(root - 1, -1, -1):
        up = above[node] = parent[node] if spans[parent[node], 1] else above[parent[node]]
        if not wanted[node]:
            continue
        top, stop = 0, used
        for at in range(spans[up, 0], spans[up, 1]):
            waiting[top] = related[at]
            top += 1
        while top and stop - used <= _MOST_RELATED:
            top -= 1
            other = waiting[top]
            apart = np.sqrt(
                squared_distance(rows, representative[node], rows, representative[other])
            )
            if apart > (cover_radius[node] + radius[other]) * _LOOSE + _FLOOR:
                continue
            if level[other] <= level[node]:
                related[stop] = other
                stop += 1
                continue
            width, last = (
                (cover_radius[node] + child_radius[other]) * _LOOSE + _FLOOR,
                first_child[other + 1],
            )
            at = _first_from(offsets, first_child[other], last, apart / _LOOSE - width)
            while at < last and offsets[at] <= apart * _LOOSE + width:
                waiting[top] = children[at]
                top, at = top + 1, at + 1
        if stop - used <= _MOST_RELATED:
            spans[node, 0], spans[node, 1], used, depth[node] = used, stop, stop, depth[up] + 1
            even = depth[up] - depth[jump[up]] == depth[jump[up]] - depth[jump[jump[up]]]
            jump[node] = jump[jump[up]] if even else up
    return used


@inline
def _holds(
    rows: Floats, row: int, cover_radius: float, queries: Floats, query: int, length: float
) -> bool:
    """Return whether the ball of `cover_radius` at a row holds that of `length` at the query."""
    return (
        np.sqrt(squared_distance(queries, query, rows, row)) + length
    ) * _LOOSE + _FLOOR <= cover_radius


@inline
def _close(
    columns: Floats, radii: Floats, at: int, queries: Floats, query: int, within: float
) -> tuple[Any, int]:
    """Return the squared distances to eight entries, and a bit for each that may hold a winner."""
    d, squares = len(columns), splat(0.0)
    for axis in range(d):
        gap = load(columns, axis * columns.shape[1] + at) - splat_at(queries, query * d + axis)
        squares = squares + gap * gap
    far = (splat(within) + load(radii, at)) * splat(_LOOSE) + splat(_FLOOR)
    return squares, lanes_at_most(squares, far * far)


@kernel
def _search(
    rows: Floats,
    ranks: Ints,
    tree: NetTree,
    starts: StartNodes,
    entries: Entries,
    rings: RingTree,
    queries: Floats,
    order: Indices,
    shrink: float,
    found: Indices,
    squares: Floats,
    waiting: Ints,
    lengths: Floats,
    lanes: Floats,
) -> int:
    """Answer the queries. Returns how many nodes were opened."""
    representative, _, _, first_child, children, offsets, radius = tree
    above, jump, cover_radius, spans, _, child_radius = starts
    (nodes, columns, radii), opened = entries, 0
    for place in range(len(order)):
        query = signed(order[place])
        winner, best = rough_neighbour(rows, rings, queries, query)
        length, node = np.sqrt(best), above[winner]
        while not _holds(rows, representative[node], cover_radius[node], queries, query, length):
            far = jump[node]
            enough = _holds(rows, representative[far], cover_radius[far], queries, query, length)
            node = above[node] if enough else far
        at, last, apart = len(children) + spans[node, 0], len(children) + spans[node, 1], np.inf
        within, top = length * shrink, 0
        while True:
            floor = top
            while at < last and (
                apart == np.inf
                or offsets[at] <= (apart + within + child_radius[node]) * _LOOSE + _FLOOR
            ):
                near, close = _close(columns, radii, at, queries, query, within)
                close &= (1 << min(last - at, WIDTH)) - 1
                store(lanes, 0, near)
                while close:
                    lane, close = lowest_bit(close), close & (close - 1)
                    other, square = nodes[at + lane], lanes[lane]
                    row = representative[other]
                    if square < best or (square == best and ranks[row] < ranks[winner]):
                        winner, best, within = row, square, np.sqrt(square) * shrink
                    if other >= len(rows):
                        waiting[top], lengths[top] = other, np.sqrt(square)
                        if top > floor and lengths[top] > lengths[top - 1]:  # the nearest on top
                            waiting[top], waiting[top - 1] = waiting[top - 1], other
                            lengths[top], lengths[top - 1] = lengths[top - 1], lengths[top]
                        top += 1
                at += WIDTH
            while top and lengths[top - 1] > (within + radius[waiting[top - 1]]) * _LOOSE + _FLOOR:
                top -= 1
            if not top:
                break
            top, opened = top - 1, opened + 1
            node, apart = waiting[top], lengths[top]
            last = first_child[node + 1]
            least = apart / _LOOSE - (within + child_radius[node]) * _LOOSE - _FLOOR
            at = _first_from(offsets, first_child[node], last, least)
        found[query], squares[query] = winner, best
    return opened
