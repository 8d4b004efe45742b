"""Train under column weights: scale each column by the root of its weight, design, scale back."""

from dataclasses import replace

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.constraints import Constraints
from vqdesign.data.columns import scale_columns
from vqdesign.data.dataset import Dataset
from vqdesign.errors import TooManyCodewordsError
from vqdesign.kernels.moments import centroids
from vqdesign.kernels.nearest import nearest
from vqdesign.kernels.ordering import lexicographic
from vqdesign.spec import Spec, Structure

_SAME = 2.0**-48  # relative differences below this come from the scaling


def scaled_spec(spec: Spec) -> Spec:
    """Return the specification of one table in the scaled columns, where the error is plain."""
    if (weights := spec.structure.column_weights) is None:
        return spec
    init = None if spec.start is None else (scale_columns(spec.start, weights),)
    constraints = spec.constraints.scaled(np.sqrt(weights))
    return replace(spec, constraints=constraints, init=init, structure=Structure())


def in_data_units(
    codewords: Floats, data: Dataset, span: slice, weights: Floats | None, spec: Spec
) -> Floats:
    """Return scaled codewords in the data's units, with no trace of rounding in those known there.

    These are centroids (a row that has a codeword to itself is one), grid points, and the fixed
    and initial codewords.
    """
    if weights is None:
        return codewords
    constraints, found = spec.constraints, codewords / np.sqrt(weights)
    means = found
    if (held := data.in_memory) is not None:
        rows = held.rows[:, span].copy()
        labels = nearest(rows, found, column_weights=weights)[0]
        means = centroids(rows, held.weights, labels, len(codewords))[0]
    found = constraints.snap(np.where(np.abs(means - found) <= _SAME * np.abs(found), means, found))
    start = None if spec.start is None else constraints.snap(spec.start)
    for known in (start, constraints.fixed):
        if known is not None and len(known):
            twins, gaps = nearest(codewords, scale_columns(known, weights))
            found[gaps == 0] = known[twins[gaps == 0]]
    return found[lexicographic(found)] + 0.0


def relocate_tied(codewords: Floats, rows: Floats, weights: Floats, grid: Constraints) -> Floats:
    """Return grid codewords of which each free one is nearest to some row, in the data's units.

    A row halfway between two grid points is a tie, which goes to the lower codeword. In the scaled
    columns rounding can break it the other way, so the search can keep a codeword of no use.
    """
    fixed = set() if grid.fixed is None else set(map(tuple, grid.fixed.tolist()))
    while True:
        labels, errors = nearest(rows, codewords, column_weights=weights)
        empty = np.flatnonzero(np.bincount(labels, minlength=len(codewords)) == 0)
        if not (unused := [i for i in empty if tuple(codewords[i].tolist()) not in fixed]):
            return codewords
        sites = grid.snap(rows)
        gains = errors * (1 - 1e-9) - ((sites - rows) ** 2 * weights).sum(axis=1)
        if gains.max() <= 0:
            raise TooManyCodewordsError(len(codewords), len(codewords) - len(unused))
        codewords = np.vstack([np.delete(codewords, unused[0], axis=0), sites[gains.argmax()]])
        codewords = codewords[lexicographic(codewords)] + 0.0
