"""The spectral bound, for K up to the dimension. docs/bounds.md has the argument.

K codewords lie in a flat of K − 1 dimensions, so they remove at most the K − 1 greatest
eigenvalues of the rows' scatter matrix from its trace.
"""

import math
from dataclasses import dataclass

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.check.spread import SpreadBound
from vqdesign.check.step import Step, is_array, require
from vqdesign.data.rounding import TINY, above, below, margin
from vqdesign.kernels.linalg import scatter


@dataclass(frozen=True)
class SpectralBound(Step, kind="spectral"):
    """The scatter about `centre` is Σ g v vᵀ, plus a rest that the check measures.

    `axes` holds the vectors v as rows, and `gains` is the stored name of their coefficients g. If t
    bounds the rest's eigenvalues, SSE ≥ (SSE of one codeword) − Σ (g)₊ |v|² − (K − 1) t.
    """

    centre: Floats
    axes: Floats
    gains: Floats

    def bound(self, rows: Floats, weights: Floats, k: int) -> float:
        """Return a lower bound on the weighted SSE of any `k` codewords."""
        n, d = rows.shape
        require(is_array(self.axes, np.float64, (None, d)) and len(self.axes), "a list of axes")
        require(np.abs(self.axes).max() <= 2, "axes of about unit length")
        require(is_array(self.gains, np.float64, (len(self.axes),)), "a coefficient for each axis")
        require(np.isfinite(self.gains).all(), "finite coefficients")
        with np.errstate(over="ignore", invalid="ignore"):
            spread = SpreadBound(self.centre).bound(rows, weights, 1)
            gaps = rows - self.centre
            whole, explained = scatter(gaps, weights), scatter(self.axes, self.gains)
            sizes = self.gains * (np.square(self.axes).sum(axis=1) + TINY)
            error_bound = margin(n + d + len(sizes) + 4) * float(
                whole.trace() + np.abs(sizes).sum()
            )
            underflow = TINY * (1 + float(np.abs(gaps).max()))
            # No eigenvalue of a symmetric matrix exceeds its greatest absolute row sum.
            rest = float(np.abs(whole - explained).sum(axis=1).max()) + error_bound + underflow
            removed = above(float(np.maximum(sizes, 0).sum()) + (k - 1) * rest, d + len(sizes) + 6)
        return below(spread - removed, 1) if removed < math.inf else 0.0
