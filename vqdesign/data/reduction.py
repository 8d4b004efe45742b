"""Carry bounds from a reduced set back to the original rows that its points stand for.

Each original row x was moved to a point m, at a mean squared distance ρ. By Minkowski's inequality,
the root of any code's distortion changes by at most √ρ. If each m is the centroid of its rows, a
code with distortion D on the points also has at most D + ρ on the rows: let x take m's codeword c,
and the cross term of |(x − m) + (m − c)|² adds up to 0.
"""

import math

from vqdesign.data.rounding import TINY, above, bound_before_moving, ceiling_before_moving
from vqdesign.formats.reduced import Reduction

# The most by which a stage's sums may be off, as a share of ρ or of its root. That is the worst
# case for a cell of a million rows, and far above the usual error.
_SUMS = 2e-7
_WEIGHTS = 1e-9  # likewise for a cell's weight
_DIGITS = 1e-14  # a centroid's own rounding, even in the 15 digits that a spreadsheet keeps


def _errors(reduction: Reduction) -> tuple[float, float]:
    """Bound ρ, and the mean squared distance of the points from the exact centroids."""
    inner = reduction.sse / reduction.weight * (1 + _SUMS) + TINY
    drift = _SUMS * math.sqrt(inner) + _DIGITS * math.sqrt(reduction.squares / reduction.weight)
    return inner, drift * drift


def original_lower_bound(least: float, reduction: Reduction) -> float:
    """Turn a lower bound for a class of codes on the points into one on the rows."""
    return bound_before_moving(least * (1 - _WEIGHTS), ceiling_before_moving(*_errors(reduction)))


def original_ceiling(distortion: float, reduction: Reduction) -> float:
    """Turn a code's distortion on the points into an upper bound on that on the rows."""
    if distortion == reduction.sse == 0:
        return 0.0
    inner, drift = _errors(reduction)
    most = ceiling_before_moving(distortion * (1 + _WEIGHTS), drift)
    return above(most + inner, 1) if reduction.are_centroids else ceiling_before_moving(most, inner)
