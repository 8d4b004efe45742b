"""The lower end of `estimate`: a proven bound that is quick, and only as close as it has to be."""

import math

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.check.spread import SpreadBound
from vqdesign.data.reduction import original_lower_bound
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.effort import Effort
from vqdesign.formats.reduced import Reduction
from vqdesign.proof.neighbours import NeighbourBound
from vqdesign.proof.scalar import scalar_proof
from vqdesign.search import local
from vqdesign.stages import adaptive
from vqdesign.stages.results import SPAN, Partition, cells_for_bracket
from vqdesign.stages.tree import grow, root_tree

_ROWS = (3, 4, 6, 9, 16, 32)  # in a group, for each codeword: more give a closer bound
_CHEAP_VALUES = 1024  # in a codebook: up to this, the neighbours cost little even in larger groups
_WIDE = 128  # dimensions, from which the smallest groups tend to be enough
_FORECAST_MARGIN = 1.05
_CLOSEST = 0.1  # the least epsilon that a proof is asked for


def lower_end(data: TrainingSet, codebook: Floats, wanted: float) -> float:
    """Return a lower bound on the optimum, of `wanted` or more if that can be had.

    The codebook is a good one of the size in question, and only guides the work.
    """
    k, n = len(codebook), len(data.rows)
    if k >= n or not wanted > 0:
        return 0.0
    if k == 1:
        return SpreadBound(data.moments[0]).distortion_bound(data, 1)
    if data.d == 1:
        if n > 2 * (count := cells_for_bracket(1) * k):
            cells = adaptive.leaves_of(data, grow(data, root_tree(data), count))
            if (least := lower_end_from_cells(cells, k, SPAN * wanted)) >= wanted:
                return least
        return scalar_proof(data, k).distortion_bound(data, k)
    least = _by_neighbours(data, k, wanted)
    if least >= wanted:
        return least
    from vqdesign.proof.prove import prove  # which takes long to import, and is seldom needed

    epsilon = max(data.bound_codebook(codebook).ceiling / wanted * 0.99 - 1, _CLOSEST)
    return max(least, prove(data, codebook, epsilon, Effort.FAST, improve=True).lower_bound or 0.0)


def _by_neighbours(data: TrainingSet, k: int, wanted: float) -> float:
    """Try ever larger groups, and finish those whose forecast is enough."""
    tree, least, sse = root_tree(data), 0.0, wanted * data.total_weight
    fewest = 9 if k * data.d <= _CHEAP_VALUES else 3 if data.d >= _WIDE else 4
    for rows in _ROWS[_ROWS.index(fewest) :]:
        # With fewer than two groups, all rows are in one.
        is_last = rows == _ROWS[-1] or 2 * rows * k > len(data.rows)
        tree = grow(data, tree, min(rows * k, len(data.rows)))
        with np.errstate(all="ignore"):
            neighbours = NeighbourBound(data, tree, k, SPAN * sse)
            if neighbours.forecast() > _FORECAST_MARGIN * sse or is_last:
                least = max(least, data.bound_per_vector(neighbours.bound()))
        if least >= wanted or is_last:
            break
    return least


def lower_end_from_cells(cells: Partition, k: int, upper: float) -> float:
    """As `lower_end`, for the data that these cells cut up, and for a bracket up to `upper`."""
    small, inner = training_set(cells.centroids, cells.weights), math.fsum(cells.distortions)
    if k >= len(small.rows):
        return 0.0
    if small.d == 1:
        least = scalar_proof(small, k).distortion_bound(small, k)
    else:
        tree, root = grow(small, root_tree(small), k), math.sqrt(upper / SPAN) + math.sqrt(inner)
        codebook = local.improve(small, tree.centroids[tree.leaves()], Effort.FAST, None)
        wanted, most = root * root * 1.001, small.measure_codebook(codebook).distortion
        # Where the cells are too coarse for any proof to be enough, settle for a quick one.
        least = lower_end(
            small, codebook, wanted if wanted * (1 + _CLOSEST) < most else most / SPAN
        )
    reduction = Reduction.of_cells(cells.centroids, cells.weights, cells.distortions)
    return original_lower_bound(least, reduction)
