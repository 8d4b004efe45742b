"""The bounds that need no search: one codeword, and none at all."""

import math
from dataclasses import dataclass

import numpy as np

from vqdesign.arrays import LARGEST, Floats
from vqdesign.check.step import Step, is_array, require
from vqdesign.data.dataset import Dataset
from vqdesign.data.rounding import TINY, above, below, margin


@dataclass(frozen=True)
class SpreadBound(Step, kind="spread"):
    """One codeword has SSE at least Σ w|x − z|² − |Σ w(x − z)|² ÷ Σ w, for any `centre` z."""

    centre: Floats

    def bound(self, rows: Floats, weights: Floats, k: int) -> float:
        n, d = rows.shape
        require(k == 1, "one codeword, for a bound by the spread")
        require(is_array(self.centre, np.float64, (d,)), "a centre")
        require((np.abs(self.centre) <= 2 * LARGEST).all(), "a finite centre")
        gaps = rows - self.centre
        mass = float(weights.sum())
        squares = float((weights * (gaps * gaps).sum(axis=1)).sum())
        underflow = TINY * mass
        moments = (weights[:, None] * gaps).sum(axis=0) / math.sqrt(below(mass, n + 2))
        # By Cauchy–Schwarz, rounding moves `pulls` by at most this margin × √squares.
        error_bound = margin(n + 2) * math.sqrt(above(squares + underflow, n + d + 4))
        moment = math.sqrt(above(float((moments * moments).sum()), d + 4)) + error_bound
        least = below(squares, n + d + 3) - above(moment * moment + underflow, 8)
        return below(least, 1) if least < math.inf else 0.0


@dataclass(frozen=True)
class ZeroBound(Step, kind="zero"):
    """No SSE is below 0."""

    def bound(self, rows: Floats, weights: Floats, k: int) -> float:
        return 0.0

    def distortion_bound(self, data: Dataset, k: int) -> float:
        return 0.0
