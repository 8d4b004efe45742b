"""Gonzalez's farthest-first traversal: each new centre is the row farthest from those before.

A row's gap is its squared distance to the nearest centre so far. A box tree finds the leaves whose
gaps a new centre could lower. Updates are lazy: a leaf keeps a list of pending centres until one
comes that could change its farthest row, and then applies them all in one pass.

Where boxes prune little, the traversal goes in rounds. A round runs on the farthest rows alone, for
as long as they stay farther than all the rest, whose gaps are then updated in one search.
"""

import math

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Flags, Floats, Indices, Ints
from vqdesign.data.training import find_extent
from vqdesign.kernels.distance import squared_distance
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.nearest import nearest
from vqdesign.kernels.pool import map_blocks
from vqdesign.kernels.simd import (
    aligned_zeros,
    greatest,
    lanes_at_most,
    lesser,
    load,
    lowest_bit,
    signed,
    splat,
    store,
    where_less,
)
from vqdesign.metric.boxdistance import to_boxes, to_rows
from vqdesign.metric.boxsearch import search_boxes
from vqdesign.metric.boxtree import WIDTH, BoxTree, box_tree

_MOST_PENDING = 15
_TAKEN = -1.0  # the gap of a row that is a centre already
_TREE_COLUMNS = 6  # above them, rounds are faster


def farthest_first(rows: Floats, count: int, seeds: Ints | None = None) -> tuple[Ints, Floats]:
    """Return `count` rows in order, and each one's squared distance from all those before it.

    The order starts with `seeds`, or else the row nearest the middle of the bounding box; their
    distances are infinite. A tie goes to the lowest index. `count` is at most len(rows).
    """
    chosen, squares = np.empty(count, np.int64), np.full(count, np.inf)
    tree = _tree_for(rows, count) if rows.shape[1] <= _TREE_COLUMNS and count > 3 else None
    given = 1 if seeds is None else len(seeds)
    chosen[:given] = _middle(rows, tree) if seeds is None else seeds
    with progress.task("farthest-first", count - given, "centres") as task:
        if tree is None:
            _in_rounds(rows, given, chosen, squares, task)
        else:
            gaps = None if seeds is None else _gaps(rows, seeds)
            _traverse(rows, tree, gaps, chosen[given - 1 :], squares[given - 1 :], _TAKEN, task)
    return chosen, squares


def _gaps(rows: Floats, centres: Ints) -> Floats:
    gaps = nearest(rows, rows.take(centres, axis=0))[1]
    gaps[centres] = _TAKEN
    return gaps


def _in_rounds(
    rows: Floats, given: int, chosen: Ints, squares: Floats, task: progress.Task
) -> None:
    gaps = _gaps(rows, chosen[:given])
    while given < len(chosen):
        top, floor = _widest(gaps, max(len(rows) // 24, 256))
        own, known, found = rows.take(top, axis=0), gaps.take(top), chosen[given:]
        found[0], squares[given] = known.argmax(), known.max()
        task.advance()
        tree = _tree_for(own, min(len(found), len(own)))
        found = found[: _traverse(own, tree, known, found, squares[given:], floor, task)]
        found[:], given = top[found], given + len(found)
        if given < len(chosen):
            np.minimum(gaps, _gaps(rows, found), out=gaps)


def _tree_for(rows: Floats, count: int) -> BoxTree:
    """Fewer centres repay less splitting. The size of a leaf changes only the time."""
    leaf_rows = int(min(max(20 * len(rows) ** 0.5 / count ** (1 / 3), 64), 16384))
    return box_tree(rows, leaf_rows, _runs_lie_close(rows, leaf_rows))


def _middle(rows: Floats, tree: BoxTree | None) -> int:
    """Return the row nearest the middle of the bounding box."""
    if tree is None:
        find_extent(rows, extent := np.empty((2, rows.shape[1])))
        return int(nearest(rows, (extent[:1] + extent[1:]) / 2)[1].argmin())
    used = tree.children[0] != 0
    middle = (tree.boxes[0, :, 0, used].min(axis=0) + tree.boxes[0, :, 1, used].max(axis=0)) / 2
    return int(search_boxes(tree, middle[None])[0][0])


def _widest(gaps: Floats, about: int) -> tuple[Ints, float]:
    """Return the rows with the widest gaps, and a floor above which no other row comes first."""
    sample = np.sort(gaps[:: max(about // 32, 1)])
    floor = float(sample[-33]) if len(sample) > 32 else _TAKEN
    if len(top := np.flatnonzero(gaps > floor)):
        return top, floor
    return np.flatnonzero(gaps == floor)[:about], math.nextafter(floor, _TAKEN)


def _traverse(
    rows: Floats,
    tree: BoxTree,
    known: Floats | None,
    chosen: Ints,
    squares: Floats,
    floor: float,
    task: progress.Task,
) -> int:
    """Go on from chosen[0], while the squared gaps exceed `floor`. Returns the centres listed."""
    gaps = _first_gaps(tree.members) if known is None else np.append(known, _TAKEN)[tree.members]
    state = (
        gaps,
        np.where(tree.children == 0, _TAKEN, np.inf),
        np.zeros_like(tree.children),
        np.zeros((len(tree.first_tile), _MOST_PENDING + 1), np.int32),
        np.empty((len(tree.children), 2), np.int32),
        np.zeros(len(rows), np.bool_),
    )
    for start in range(1, len(chosen), stride := 2**29 // rows.size + 16):
        stop = min(start + stride, len(chosen))
        done = _extend(tree, rows, *state, chosen, squares, floor, start, stop)
        task.advance(done - start)
        if done < stop:
            return done
    return len(chosen)


def _first_gaps(members: Indices) -> Floats:
    """Return a gap for each lane: infinite for a row, and taken if the lane is unused."""
    gaps: Floats = aligned_zeros((len(members),))

    def fill(start: int, stop: int) -> None:
        gaps[start:stop] = np.inf
        gaps[start + np.flatnonzero(members[start:stop] < 0)] = _TAKEN

    map_blocks(fill, len(members), 1 << 17)
    return gaps


def _runs_lie_close(rows: Floats, leaf_rows: int) -> bool:
    """Say whether the rows' own order makes WIDTH in a row much tighter than a leaf."""
    if len(rows) < 4 * leaf_rows:
        return False
    starts = np.linspace(0, len(rows) - leaf_rows - 1, 128).astype(np.int64)
    run, leaf = (np.abs(rows[starts + n] - rows[starts]).max(axis=1) for n in (WIDTH, leaf_rows))
    return bool(np.mean(2 * run < leaf) > 0.8)


@inline
def _apply_pending(
    tiles: Floats, start: int, stop: int, rows: Floats, pending: Indices, leaf: int, gaps: Floats
) -> int:
    """Bring a leaf's gaps up to date, and return the first lane that has the widest."""
    widest = splat(_TAKEN)
    for tile in range(start, stop):
        gap = load(gaps, tile * WIDTH)
        for entry in range(pending[leaf, _MOST_PENDING]):
            near = to_rows(tiles, tile, rows, signed(pending[leaf, entry]))
            gap = lesser(near, gap)
        store(gaps, tile * WIDTH, gap)
        widest = where_less(widest, gap, gap, widest)
    pending[leaf, _MOST_PENDING] = 0
    widest, at = splat(greatest(widest)), start * WIDTH
    while not lanes_at_most(widest, load(gaps, at)):
        at += WIDTH
    return at + lowest_bit(lanes_at_most(widest, load(gaps, at)))


@kernel
def _extend(
    tree: BoxTree,
    rows: Floats,
    gaps: Floats,
    widest: Floats,
    farthest_rows: Indices,
    pending: Indices,
    visits: Indices,
    taken: Flags,
    chosen: Ints,
    squares: Floats,
    floor: float,
    start: int,
    stop: int,
) -> int:
    """Choose centres `start` to `stop`, and return where they end.

    Each step first applies the centre before it. `widest` and `farthest_rows` give each child's
    largest gap, and the lowest row that has it.
    """
    children, boxes, first_tile, tiles, members, _ = tree
    for step in range(start, stop):
        centre, visited, queued = chosen[step - 1], 0, 1
        visits[0, 0], taken[centre] = 0, True
        while visited < queued:
            node = signed(visits[visited, 0])
            reached = lanes_at_most(to_boxes(boxes, node, rows, centre), load(widest, node * WIDTH))
            while reached:
                lane = lowest_bit(reached)
                reached &= reached - 1
                child = children[node, lane]
                if child > 0:
                    visits[queued, 0], visits[queued, 1] = child, node * WIDTH + lane
                    queued += 1
                elif child < 0:
                    leaf = signed(~child)
                    first, last = first_tile[leaf], first_tile[leaf + 1]
                    pending[leaf, pending[leaf, _MOST_PENDING]] = centre
                    pending[leaf, _MOST_PENDING] += 1
                    apart = squared_distance(rows, farthest_rows[node, lane], rows, centre)
                    if apart <= widest[node, lane] or pending[leaf, _MOST_PENDING] == _MOST_PENDING:
                        at = _apply_pending(tiles, first, last, rows, pending, leaf, gaps)
                        # A gap of 0 is a centre's own, or one whose square underflows.
                        while gaps[at] == 0 and taken[members[at]]:
                            gaps[at] = _TAKEN
                            at = _apply_pending(tiles, first, last, rows, pending, leaf, gaps)
                        widest[node, lane], farthest_rows[node, lane] = gaps[at], members[at]
            visited += 1
        for visit in range(queued - 1, -1, -1):
            node = signed(visits[visit, 0])
            gap, farthest_row = greatest(load(widest, node * WIDTH)), len(rows)
            tied = lanes_at_most(splat(gap), load(widest, node * WIDTH))
            while tied:
                farthest_row = min(farthest_row, farthest_rows[node, lowest_bit(tied)])
                tied &= tied - 1
            if visit:
                parent, lane = visits[visit, 1] // WIDTH, visits[visit, 1] % WIDTH
                widest[parent, lane], farthest_rows[parent, lane] = gap, farthest_row
            elif gap > floor:
                chosen[step], squares[step] = farthest_row, gap
            else:
                return step
    return stop
