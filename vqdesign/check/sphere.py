"""Claims about rows that are scaled to length 1, and the better bound for codewords that are too.

Say that no K codewords have a distortion below L. Let a cell have the centroid m, and a codeword c
of length 1. Averaged over the cells by weight,

    distortion = (distortion about the centroids) + mean |c − m|²  ≥  L + mean (|c| − |m|)².

The first term is also 1 − mean |m|², so mean |m|² ≤ 1 − L. By Minkowski's inequality the second
term is then at least (1 − √(1 − L))².
"""

import math
from dataclasses import dataclass

from vqdesign.check.parts import PartsClaim
from vqdesign.check.step import Step, require
from vqdesign.data.dataset import Dataset
from vqdesign.data.rounding import above, below
from vqdesign.data.sphere import are_unit, length_error


@dataclass(frozen=True)
class CosineClaim(PartsClaim, own_field="cosine"):
    """As `PartsClaim`, but about the scaled rows, which the fingerprint is also that of.

    If there is one part and its codewords have length 1, the bound is only for such codebooks.
    """

    cosine: bool = True

    def bound(self, data: Dataset, proof: Step) -> float:
        require(self.cosine is True and self.column_weights is None, "a plain claim about cosines")
        free = super().bound(data, proof)
        on_sphere = len(self.widths) == 1 and are_unit(self.codebook)
        return unit_codeword_bound(free, data.d) if on_sphere else free


def unit_codeword_bound(free: float, d: int) -> float:
    """Turn a bound on any codewords into one on those of length 1, allowing for inexact lengths."""
    error = length_error(d)
    longest_centroids = above(math.sqrt(max(1 - free, 0.0) + 2 * error), 3)
    gap = max(below(1 - error, 1) - longest_centroids, 0.0)
    return max(below(free + gap * gap, 4), free)


def free_bound_for(wanted: float) -> float:
    """Return about the bound on any codewords that `unit_codeword_bound` turns into this one."""
    return wanted - wanted * wanted / 4
