"""A pair bound whose multipliers follow from a codebook, so that a certificate need not hold them.

Any multipliers give a true bound, so none of this has to be trusted. But stored certificates claim
the bounds that it gives, so it must never change.
"""

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.check.near_pairs import near_pairs
from vqdesign.check.pairs import LARGEST_MULTIPLIER, PairBound
from vqdesign.kernels.nearest import nearest

_CELL_ROWS = 24  # of each cell in a group, on average
_STEPS = 10
_DAMPING = 0.6  # both rows of a pair move, so a whole Newton step would go twice as far


def guided_pairs(rows: Floats, weights: Floats, guide: Floats, level: float) -> PairBound:
    """Deal the cells of `guide` into groups, and bring every load to one level by Newton steps.

    `level` is that load, summed over the groups, as a share of a cell's mean SSE.
    """
    (labels, errors), n, k = nearest(rows, guide), len(rows), len(guide)
    order, count = np.argsort(labels, kind="stable"), max(n // (_CELL_ROWS * k), 1)
    dealt = [order[group::count] for group in range(count)]
    members, sizes = np.concatenate(dealt), np.array([len(group) for group in dealt])
    points, own = rows[members], weights[members]
    with np.errstate(all="ignore"):
        load = level * float((weights * errors).sum()) / k
        # At these multipliers, each row's own cell alone brings its load to the level.
        multipliers = _finite((errors + load / np.bincount(labels, weights)[labels])[members] / 2)
        for _ in range(_STEPS):
            loads, masses = own * np.maximum(2 * multipliers, 0), own.copy()
            for i, j, halves in near_pairs(points, multipliers, sizes):
                terms = multipliers[i] + multipliers[j] - halves
                for row, weight in ((i, own[j]), (j, own[i])):
                    np.add.at(loads, row, weight * terms)
                    np.add.at(masses, row, weight)
            multipliers = _finite(multipliers + _DAMPING * (load / count - loads) / masses)
    no_factors = np.zeros((n, 0), np.uint8), np.zeros(n)
    return PairBound(members.astype(np.int32), sizes, multipliers, *no_factors)


def _finite(multipliers: Floats) -> Floats:
    return np.nan_to_num(multipliers).clip(-LARGEST_MULTIPLIER, LARGEST_MULTIPLIER)
