"""The assignment step: each row takes the index of least expected cost, the lowest in a tie."""

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.nearest import nearest
from vqdesign.kernels.pool import map_blocks, map_items, shares
from vqdesign.kernels.simd import DOUBLE_LANES, load, padded, splat, store, unsigned
from vqdesign.network.code import LevelDistribution
from vqdesign.network.transitions import EffectiveCentroids

_TASK_WORK = 1 << 17
_SLAB_VALUES = 1 << 18  # of many rows, widened as they are needed


class PlainAssignment:
    """The assignment without side information, as a search for the nearest codeword.

    The cost is a weighted squared distance plus an offset. Scaling the columns, and adding one that
    is 0 for rows and √offset for codewords, makes it a plain squared distance.
    """

    def __init__(self, rows: Floats, column_weights: Floats) -> None:
        self._rows, self._scale = np.require(rows, float, ["C", "W"]), np.sqrt(column_weights)

    def __call__(self, effective: EffectiveCentroids) -> Indices:
        codewords = self._widened(effective.centres[:, 0])
        codewords[:, -1] = np.sqrt(effective.offsets[:, 0] - effective.offsets.min())
        slab = max(_SLAB_VALUES // codewords.shape[1], 64 * len(codewords))
        if len(self._rows) <= slab:
            return nearest(self._whole, codewords)[0]

        def work(low: int, high: int) -> Indices:
            return nearest(self._widened(self._rows[low:high]), codewords)[0]

        return np.concatenate(map_blocks(work, len(self._rows), slab))

    @cached_property
    def _whole(self) -> Floats:
        return self._widened(self._rows)

    def _widened(self, rows: Floats) -> Floats:
        wide = np.empty((len(rows), rows.shape[1] + 1))
        _widen(rows, self._scale, wide)
        return wide


@kernel
def _widen(rows: Floats, scale: Floats, wide: Floats) -> None:
    for n in range(len(rows)):
        for axis in range(len(scale)):
            wide[n, axis] = rows[n, axis] * scale[axis]
        wide[n, len(scale)] = 0.0


def by_cell(cells: Indices, count: int) -> tuple[Ints, Ints]:
    """Return the order that sorts the rows by cell, and where each cell starts in that order."""
    keys = cells.astype(np.min_scalar_type(count))  # numpy sorts short keys by radix
    return np.argsort(keys, kind="stable"), np.append(0, np.bincount(cells, None, count).cumsum())


class SideAssignment:
    """The assignment of Wyner–Ziv coding: the cost is averaged over the decoder's possible levels.

    Row n lies in cells[n], and its target is expected at shifts[n] from that cell's mean at each
    level.
    """

    def __init__(
        self,
        distribution: LevelDistribution,
        cells: Indices,
        shifts: Floats,
        column_weights: Floats,
    ) -> None:
        self._distribution, self._column_weights = distribution, column_weights
        self._order, self._firsts = by_cell(cells, len(distribution.starts) - 1)
        self._shifts = shifts.take(self._order, axis=0)
        costs = (np.diff(self._firsts) + np.diff(distribution.starts)) * (len(column_weights) + 4)
        self._shares = shares(costs, _TASK_WORK)

    def __call__(self, effective: EffectiveCentroids) -> Indices:
        k, levels, d = effective.centres.shape
        columns = np.zeros((levels, d + 1, padded(k)))
        columns[:, :d, :k], columns[:, d, :k] = (
            effective.centres.transpose(1, 2, 0),
            effective.offsets.T,
        )
        labels = np.empty(len(self._order), np.int32)
        rows = self._firsts, self._order, self._shifts

        def work(share: tuple[int, int]) -> None:
            terms = np.empty((d + 2, columns.shape[2]))
            _assign(
                *self._distribution, *rows, self._column_weights, columns, k, *share, terms, labels
            )

        map_items(work, self._shares)
        return labels


@kernel
def _assign(
    starts: Ints,
    levels: Indices,
    probabilities: Floats,
    means: Floats,
    firsts: Ints,
    order: Ints,
    shifts: Floats,
    column_weights: Floats,
    columns: Floats,
    k: int,
    low: int,
    high: int,
    terms: Floats,
    labels: Indices,
) -> None:
    """Assign the rows of the cells from `low` up to `high`.

    With x = mean + shift, the term in shift² is the same for every index, so within a cell the
    costs are linear in the shift. The rows of `terms` hold the d slopes, the intercept, and a row's
    costs. `columns` is (levels, d + 1, padded k): the effective centroids, then their offsets.
    """
    d, width, slopes = len(column_weights), columns.shape[2], shifts.shape[1]
    for cell in range(low, high):
        if firsts[cell] == firsts[cell + 1]:
            continue
        for lane in range(0, width, DOUBLE_LANES):
            base = splat(0.0)
            for n in range(starts[cell], starts[cell + 1]):
                offsets = load(columns, (levels[n] * (d + 1) + d) * width + lane)
                base = base + splat(probabilities[n]) * offsets
            for axis in range(d):
                slope = squares = splat(0.0)
                for n in range(starts[cell], starts[cell + 1]):
                    centres = load(columns, (levels[n] * (d + 1) + axis) * width + lane)
                    gaps = splat(means[unsigned(n), axis]) - centres
                    part = splat(probabilities[unsigned(n)]) * gaps
                    slope, squares = slope + part, squares + part * gaps
                store(terms, axis * width + lane, slope * splat(2 * column_weights[axis]))
                base = base + squares * splat(column_weights[axis])
            store(terms, d * width + lane, base)
        for row in range(firsts[cell], firsts[cell + 1]):
            for lane in range(0, width, DOUBLE_LANES):
                costs = load(terms, d * width + lane)
                for axis in range(slopes):
                    shift = splat(shifts[unsigned(row), axis])
                    costs = costs + shift * load(terms, axis * width + lane)
                store(terms, (d + 1) * width + lane, costs)
            best, least = 0, np.inf
            for i in range(k):
                cost = terms[d + 1, i]
                best = i if cost < least else best
                least = cost if cost < least else least
            labels[order[row]] = best
