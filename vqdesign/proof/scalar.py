"""Find the Lagrange multiplier that proves a scalar quantizer optimal.

For any penalty P ≥ 0, SSE(K) ≥ min over m of (SSE(m) + mP) − KP. The least SSE is convex in K, so
equality holds at any P for which K codewords attain that minimum. The scalar search finds one.
"""

import numpy as np

from vqdesign.arrays import Ints
from vqdesign.check.scalar import ScalarBound
from vqdesign.data.training import TrainingSet
from vqdesign.kernels.moments import centroids
from vqdesign.search.scalar import optimal_cuts

# The check's margin is a share of K × penalty, so past this many SSEs it starts to show.
_DEAREST = 64


def scalar_proof(data: TrainingSet, k: int) -> ScalarBound:
    """Return the bound that is the optimum but for rounding, for fewer codewords than rows."""
    values = data.rows[:, 0]
    cuts, penalty = optimal_cuts(values, data.weights, k)
    error = _error(data, cuts)
    if k * penalty > _DEAREST * error:
        # What one more codeword saves is the least penalty at which k are optimal.
        finer, _ = optimal_cuts(values, data.weights, k + 1)
        penalty = max(error - _error(data, finer), 0.0)
    return ScalarBound(float(penalty))


def _error(data: TrainingSet, cuts: Ints) -> float:
    """Return the SSE of the cells that lie between these `cuts` of the sorted rows."""
    sizes = np.diff(cuts)
    labels = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    # Measured from each cell's first value, a centroid keeps its digits at any offset.
    offsets = data.rows - data.rows[cuts[:-1]][labels]
    centres, _ = centroids(offsets, data.weights, labels, len(sizes))
    return float((data.weights * np.square(offsets - centres[labels])[:, 0]).sum())
