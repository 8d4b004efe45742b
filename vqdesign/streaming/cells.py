"""Sum every row of a streamed set in the cells of a tree, for the estimate and the partition."""

import math
from dataclasses import dataclass

import numpy as np

from vqdesign.arrays import Flags, Floats
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.errors import InputError, option
from vqdesign.stages.adaptive import TreeEstimate, separation_bound
from vqdesign.stages.results import Estimate, Partition
from vqdesign.stages.tree import Tree, grow, root_tree
from vqdesign.streaming.dataset import Assign, StreamedSet
from vqdesign.streaming.passes import Chunk
from vqdesign.streaming.router import Router
from vqdesign.streaming.sums import CellSums

CELL_VALUES = 1 << 23  # cells × (d + 4): each thread has sums of its own for every cell
_LEAST_PER_CODEWORD = 8
_PIECES = 4  # the fewest that a coarse cell is split into
_MOST_ROUNDS = 64


def estimate(data: StreamedSet, start: TreeEstimate, k: int) -> Estimate:
    """Bound the optimum from above, by the distortion of all rows in the coreset's k cells."""
    return Estimate(0.0, data.mean_error(Router.of(start.tree), k) * (1 + 1e-9))


def bracket(data: StreamedSet, start: Estimate, k: int) -> Estimate:
    """Add a lower bound, from a uniform sample."""
    some = data.sample(max(_LEAST_PER_CODEWORD * k, CELL_VALUES // 8 // (data.d + 4), 64))
    return Estimate(separation_bound(some, k, data.total_weight), start.upper_bound)


def partition(
    data: StreamedSet, sample: TrainingSet, tree: Tree, k: int, limit: float
) -> Partition:
    """Sum every row in the tree's cells, split until none has a distortion above `limit`."""
    room, most = (
        max(CELL_VALUES // (data.d + 4), _LEAST_PER_CODEWORD * k),
        limit * data.total_weight,
    )
    router = Router.of(grow(sample, tree, 1, most / 2))
    for _ in range(_MOST_ROUNDS):
        if len(router.leaves) > room and limit < math.inf:
            break
        sums = cell_sums(data, sample, router, router.anchors)
        coarse, full = sums.errors > most, sums.masses > 0
        if not coarse.any():
            distortions = sums.errors[full] / data.total_weight
            return Partition(sums.centroids[full], sums.masses[full], distortions)
        members = _members(sample.rows, sample.weights, router, coarse)
        # A cell with one sampled row or none has few rows in all.
        lone = coarse.copy()
        lone[[cell for cell, own in members.items() if len(own.rows) > 1]] = False
        if lone.any():
            members |= _members(*data.gather(_InCells(router, lone), 4 * room), router, lone)
        router = router.grafted(
            {
                cell: grow(own, root_tree(own), min(len(own.rows), _PIECES), most / 2)
                for cell, own in members.items()
            }
        )
    raise InputError(
        f"this {option('epsilon')} needs more than the {room:,} cells that a streamed set has "
        "room for; raise it, or leave it out"
    )


def cell_sums(data: StreamedSet, sample: TrainingSet, assign: Assign, anchors: Floats) -> CellSums:
    """Return the sums of every row in these cells, in units that suit each cell's size."""
    (labels, errors), spreads = assign(sample.rows), np.zeros(len(anchors))
    np.maximum.at(spreads, labels, errors)
    seen = np.sort(spreads[spreads > 0])  # a cell of one sampled row shows no spread
    scales = np.sqrt(np.maximum(spreads, seen[len(seen) // 2] if len(seen) else 0.0))
    while (sums := data.sum_cells(assign, anchors, scales)).overflowed.any():
        scales[sums.overflowed] = np.sqrt(sums.farthest[sums.overflowed]) * 2.0**-14
    return sums


def _members(rows: Floats, weights: Floats, router: Router, cells: Flags) -> dict[int, TrainingSet]:
    """Return the rows that each of the flagged cells gets."""
    labels = router(rows)[0]
    chosen = np.flatnonzero(cells[labels])
    chosen = chosen[np.argsort(labels[chosen], kind="stable")]
    found, starts = np.unique(labels[chosen], return_index=True)
    runs = zip(found.tolist(), np.split(chosen, starts[1:]), strict=False)
    return {cell: training_set(rows[own], weights[own]) for cell, own in runs}


@dataclass(frozen=True)
class _InCells:
    router: Router
    cells: Flags

    def __call__(self, chunk: Chunk) -> tuple[Floats, Floats]:
        return chunk.only(np.flatnonzero(self.cells[self.router(chunk.rows)[0]]))
