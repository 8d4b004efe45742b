"""Grow a codebook level by level: split every cell, and then mend the borders between them."""

from itertools import count
from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.formats.checkpoints import NOT_KEPT, Checkpoint
from vqdesign.progress import Task
from vqdesign.search.hierarchy.cells import Level
from vqdesign.search.hierarchy.passes import MOST_CANDIDATES, Lists
from vqdesign.search.hierarchy.plans import HierarchyPlan, Mending
from vqdesign.search.hierarchy.seeding import share_out
from vqdesign.search.hierarchy.vectors import Vectors

_BRANCHING = 64  # the most cells that a cell becomes, on average
_PARENT_DEGREE = 256
_POOL = 4  # sampled rows for each seed
ROUND = 4  # passes that share one graph


class _Mended(NamedTuple):
    """The checkpoint of the last level, after so many rounds. `labels` is in the rows' `order`."""

    rounds: int
    labels: Indices
    parents: Indices
    above: Lists


def grow_levels(
    rows: Vectors,
    weights: Floats,
    order: Indices,
    k: int,
    d: int,
    plan: HierarchyPlan,
    task: Task,
    name: object,
) -> Level:
    """Return k cells of the rows, with their means and the rows' errors up to date.

    `order` lists the distinct rows in a pseudo-random order that their values fix, so any first
    part of it is a fair sample. `name` tells these rows from others in a checkpoint.
    """
    level, saved = Level(rows, weights, order, task), Checkpoint("levels", _Mended, name, k, plan)
    first = 0
    if resumed := saved.resume():
        first, level.labels[order], level.parents, level.above = resumed
    else:
        _split(level, *_grow_parents(level, k, d, plan), plan.early_rows)
        if len(level.active) < len(order):
            _mend(level, plan.early, plan.cousins)
            level.admit(order, plan.early.breadth)
    _mend(level, plan.late, plan.cousins, first, saved)
    level.recentre()
    return level


def _grow_parents(level: Level, k: int, d: int, plan: HierarchyPlan) -> tuple[Lists, Ints]:
    """Grow every level but the last. Returns the graph over the cells, and their shares of k."""
    depth = next(depth for depth in count(1) if _BRANCHING**depth >= k)
    ratio = next(ratio for ratio in count(1) if ratio**depth >= k)
    above, order, sizes = level.above, level.active, [ratio**i for i in range(depth - 1, 0, -1)]
    while True:
        counts = _shares(level, max(sizes[-1], level.k) if sizes else k, d)
        if sizes:
            sizes.pop()
        elif counts.max() <= MOST_CANDIDATES:
            return above, counts
        else:  # on uneven data, one cell is owed so much of the codebook that it takes more levels
            counts = -(-counts // _BRANCHING)
        _split(level, above, np.minimum(counts, MOST_CANDIDATES), plan.coarse_rows)
        _mend(level, plan.coarse, plan.cousins)
        above = level.graph(_PARENT_DEGREE, plan.cousins)
        level.admit(order, plan.coarse.breadth)


def _shares(level: Level, k: int, d: int) -> Ints:
    return share_out(k, level.errors(), np.diff(level.members().starts), d)


def _sample_size(wanted: int, rows: int) -> int:
    return wanted if 1.5 * wanted < rows else rows


def _split(level: Level, above: Lists, counts: Ints, rows_each: int) -> None:
    """Make the level's cells the parents of the next level's."""
    level.parents, level.above = np.arange(level.k, dtype=np.int32), above
    level.split(counts, _POOL, _sample_size(rows_each * int(counts.sum()), len(level.active)))


def _mend(
    level: Level, work: Mending, cousins: int, first: int = 0, saved: Checkpoint[_Mended] = NOT_KEPT
) -> None:
    """Run rounds of swaps, and then of passes whose slack falls to 0. Each starts from labels."""

    def improve(slacks: list[float]) -> Lists:
        level.recentre()
        graph = level.graph(work.breadth, cousins)
        for slack in slacks:
            level.improve(graph, work.breadth, slack)
        return graph

    k, slacks = (
        level.k,
        work.slack * np.maximum(1 - np.arange(work.passes) / (0.7 * work.passes), 0),
    )
    rounds = np.array_split(slacks, -(-work.passes // ROUND))
    for turn in range(first, work.swaps + len(rounds)):
        if turn < work.swaps:  # as in breathing k-means, with ever fewer codewords
            improve([work.slack])
            level.insert(max(k // (8 + 24 * turn // work.swaps), 1), 2 * _POOL)
            graph = improve([work.slack, 0.0])
            while level.remove(level.k - k, graph, work.breadth) > k:
                graph = improve([])
        else:
            improve(rounds[turn - work.swaps].tolist())
        if saved.due:
            saved.offer(_Mended(turn + 1, level.labels[level.active], level.parents, level.above))
