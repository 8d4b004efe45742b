"""Sum every row of a streamed set in the cells of a tree, for the partition."""

import math
from dataclasses import dataclass

import numpy as np

from vqdesign.arrays import Flags, Floats, Indices
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.errors import InputError, option
from vqdesign.stages.results import Partition
from vqdesign.stages.tree import Tree, grow, root_tree
from vqdesign.streaming.dataset import Assign, StreamedSet
from vqdesign.streaming.passes import Chunk
from vqdesign.streaming.router import Router
from vqdesign.streaming.sums import CellSums

CELL_VALUES = 1 << 23  # cells × (d + 4): each thread has sums of its own for every cell
_LEAST_PER_CODEWORD = 8
_PIECES = 4  # the fewest that a coarse cell is split into
_MOST_ROUNDS = 64
_LEAST_UNITS = 2.0**32  # of weight in a cell
_MOST_BLUR = 1e4  # the cells' squared scales and shifts from their anchors, over their errors
_SHRINK = 2.0**-14  # a scale may be this share of the greatest distance in its cell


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
        if not (coarse := sums.errors > most).any():
            return _refined(data, router, sums)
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


def _refined(data: StreamedSet, router: Router, sums: CellSums) -> Partition:
    """Return the cells, after more passes in finer units if fixed-point rounding blurs them.

    Bounds for the original rows rest on these sums. It takes very uneven weights to blur them: a
    cell of light rows may lose its weight, or lie far from the anchor that the sample gave it.
    """
    extra_bits, anchors, last_blur = np.zeros(len(sums.masses), np.int32), router.anchors, math.inf
    while True:
        units = np.ldexp(sums.masses, extra_bits) / data.statistics.weight_unit
        light = (sums.farthest >= 0) & (units < _LEAST_UNITS)
        shifts = float((sums.masses * np.square(sums.centroids - anchors).sum(axis=1)).sum())
        blur, summed = (
            shifts + float((sums.masses * sums.scales**2).sum()),
            float(sums.errors.sum()),
        )
        if not (light.any() or (sums.error and _MOST_BLUR * summed < blur < last_blur / 4)):
            break
        # Each row lost less than a unit of weight, and a cell has room for 2⁶².
        extra_bits = extra_bits + light * (61 - np.frexp(units + data.statistics.rows)[1])
        spreads = np.sqrt(sums.errors / np.where(sums.masses > 0, sums.masses, 1))
        anchors, scales = sums.centroids, np.maximum(spreads, sums.scales * _SHRINK)
        sums = _without_overflow(data, _Anchored(router, anchors), anchors, scales, extra_bits)
        last_blur = math.inf if light.any() else blur
    # A light row in a heavy cell is missing from that cell's error, but not from the exact total.
    errors, total, full = sums.errors, float(sums.error) - shifts, sums.masses > 0
    if total > summed * (1 + 1e-8):
        errors = (errors / summed if summed else sums.masses / data.total_weight) * total
    return Partition(sums.centroids[full], sums.masses[full], errors[full] / data.total_weight)


def cell_sums(data: StreamedSet, sample: TrainingSet, assign: Assign, anchors: Floats) -> CellSums:
    """Return the sums of every row in these cells, in units that suit each cell's size."""
    (labels, errors), spreads = assign(sample.rows), np.zeros(len(anchors))
    np.maximum.at(spreads, labels, errors)
    seen = np.sort(spreads[spreads > 0])  # a cell of one sampled row shows no spread
    scales = np.sqrt(np.maximum(spreads, seen[len(seen) // 2] if len(seen) else 0.0))
    return _without_overflow(data, assign, anchors, scales, None)


def _without_overflow(
    data: StreamedSet, assign: Assign, anchors: Floats, scales: Floats, extra_bits: Indices | None
) -> CellSums:
    while (sums := data.sum_cells(assign, anchors, scales, extra_bits)).overflowed.any():
        scales[sums.overflowed] = np.sqrt(sums.farthest[sums.overflowed]) * _SHRINK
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


@dataclass(frozen=True)
class _Anchored:
    """The router's cells, with the rows' squared distances to other anchors."""

    router: Router
    anchors: Floats

    def __call__(self, rows: Floats) -> tuple[Indices, Floats]:
        labels = self.router(rows)[0]
        return labels, np.square(rows - self.anchors[labels]).sum(axis=1)
