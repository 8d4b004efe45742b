"""Mini-batch k-means (Sculley, 2010) for a code of several tables, with no random numbers."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Indices
from vqdesign.codes.codebook import Codebook
from vqdesign.codes.training.polish import moved_table
from vqdesign.constraints import Constraints
from vqdesign.data.training import TrainingSet
from vqdesign.kernels.moments import centroids
from vqdesign.search.lloyd import Tables

_GOLDEN = 0.6180339887498949  # its multiples, less their whole parts, spread evenly


class MiniBatch(NamedTuple):
    """(n, d) rows, and their (n,) weights. Those from `batches` add up to 1, as damping needs."""

    rows: Floats
    weights: Floats


def batches(data: TrainingSet, size: int, errors: Floats | None = None) -> Iterator[MiniBatch]:
    """Yield samples of up to `size` rows, without end. A set that is no larger comes whole.

    This is systematic sampling. Half the draws follow the weights and half are uniform, so that
    neither the heavy rows nor the light ones are missed. Given each row's squared error under some
    code, a third of the draws follow those instead, as in sensitivity sampling.
    """
    n, shares = len(data.rows), data.weights / data.total_weight
    while n <= size:
        yield MiniBatch(data.rows, shares)
    odds = shares + 1 / n
    if errors is not None and (total := (shares * errors).sum()) > 0:
        odds += shares * errors / total
    ends = np.cumsum(odds)
    for number in count(1):
        marks = (np.arange(size) + number * _GOLDEN % 1) * (ends[-1] / size)
        chosen, draws = np.unique(np.searchsorted(ends[:-1], marks), return_counts=True)
        weights = draws * shares[chosen] / odds[chosen]
        yield MiniBatch(data.rows[chosen], weights / weights.sum())


def backfit(
    tables: Tables,
    batch: MiniBatch,
    indices: Indices,
    constraints: Sequence[Constraints],
    stride: float = 1.0,
    damping: float = 0.0,
    sweeps: int = 1,
) -> Tables:
    """Keep the indices, and move each stage in turn towards the mean of what the others leave.

    That is block Gauss–Seidel on the least-squares problem of all the stages. `damping` makes it
    ridge regression towards the present codewords, each of which then counts as that share of an
    average cell. `stride` is the share of each move that is made.
    """
    moved, labels, residuals = list(tables), np.ascontiguousarray(indices.T), batch.rows.copy()
    for table, chosen in zip(moved, labels, strict=True):
        Codebook(table).subtract(residuals, chosen[:, None])
    for stage in [*range(len(moved))] * sweeps:
        table = moved[stage]
        moves, masses = centroids(residuals, batch.weights, labels[stage], len(table))
        if damping:
            moves *= (masses / (masses + damping / len(table)))[:, None]
        moved[stage] = moved_table(table, stride * moves, constraints[stage])
        Codebook(moved[stage] - table).subtract(residuals, labels[stage, :, None])
    return tuple(moved)
