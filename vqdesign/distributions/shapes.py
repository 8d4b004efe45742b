"""The three standard densities on the line, and their integrals over intervals.

All is plain arithmetic, so the bits are the same on any machine. docs/sources.md derives ERROR.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.elementary import decay
from vqdesign.kernels.jit import kernel

ERROR = 1e-10  # the greatest relative error of any positive integral here
LOW, HIGH, MASS, MEAN, VARIANCE = range(5)  # the columns of `Shape.tree`
DEPTH = 16

_PANELS_PER_UNIT = 16
# The 8-point Gauss–Legendre rule, moved to the interval from 0 to 1.
_ROOTS = np.array([0.1834346424956498, 0.525532409916329, 0.7966664774136267, 0.9602898564975363])
_SHARES = np.array(
    [0.362683783378362, 0.31370664587788727, 0.22238103445337448, 0.10122853629037626]
)
_PLACES, _WEIGHTS = np.append(1 - _ROOTS, 1 + _ROOTS) / 2, np.tile(_SHARES, 2) / 2


class Integrals(NamedTuple):
    """Each interval's probability, and the mean and variance within it.

    `above_low` and `below_high` are the mean's distances to the ends, without cancellation.
    """

    masses: Floats
    means: Floats
    variances: Floats
    above_low: Floats
    below_high: Floats


@dataclass(frozen=True, eq=False)
class Shape:
    """The density `peak` · exp(−`linear`·|t| − `square`·t²), taken as 0 beyond `cutoff`."""

    name: str
    peak: float
    linear: float
    square: float
    cutoff: float
    variance: float
    entropy_power: float
    stretch: float  # the density's cube root has the same shape, this many times as wide

    def integrate(self, lows: Floats, highs: Floats) -> Integrals:
        """Integrate over each interval. Its ends may be infinite."""
        lows, highs = (ends.clip(-self.cutoff, self.cutoff) for ends in (lows, highs))
        modes = np.minimum(np.maximum(lows, 0.0), highs)
        sums = np.empty((2, len(lows), 3))
        _integrate(self.linear, self.square, np.abs(modes), highs - modes, sums[0])
        _integrate(self.linear, self.square, np.abs(modes), modes - lows, sums[1])
        masses = sums[0, :, 0] + sums[1, :, 0]
        divisors = np.where(masses > 0, masses, 1.0)
        offsets = (sums[0, :, 1] - sums[1, :, 1]) / divisors
        variances = (sums[0, :, 2] + sums[1, :, 2]) / divisors - offsets * offsets
        ends = (modes - lows) + offsets, (highs - modes) - offsets
        return Integrals(self.peak * masses, modes + offsets, variances, *ends)

    def density(self, places: Floats) -> Floats:
        heights = np.empty(len(places))
        _densities(self.linear, self.square, np.minimum(np.abs(places), self.cutoff), heights)
        return np.where(np.abs(places) <= self.cutoff, self.peak * heights, 0.0)

    def quantiles(self, shares: Floats) -> Floats:
        """Return about the places that have these shares of the probability below them."""
        if not (self.linear or self.square):
            return shares - 0.5
        places, tails = self._lower_tails
        lesser = np.minimum(shares, 1 - shares)
        at = np.searchsorted(tails, lesser).clip(1, len(tails) - 1)
        way = (tails[at] - lesser) / (tails[at] - tails[at - 1])
        return np.sign(0.5 - shares) * (places[at] - way * (places[at] - places[at - 1])) + 0.0

    def knots(self, shares: Floats) -> Floats:
        """Spread `shares` from 0 to 1 over the line as a fine quantizer spreads its thresholds."""
        return (self.stretch * self.quantiles(shares)).clip(-self.cutoff, self.cutoff)

    @cached_property
    def _lower_tails(self) -> tuple[Floats, Floats]:
        places = (np.arange(4097) / 4096 - 1) * self.cutoff
        tails = np.append(0.0, np.cumsum(self.integrate(places[:-1], places[1:]).masses))
        return places, tails / tails[-1] / 2

    @cached_property
    def tree(self) -> Floats:
        """Nested intervals, one to a row: row 1 is the line, and rows 2i and 2i + 1 halve row i."""
        edges = self.knots(np.arange(2**DEPTH + 1) / 2**DEPTH)
        level = np.column_stack([edges[:-1], edges[1:], *self.integrate(edges[:-1], edges[1:])[:3]])
        levels = [level]
        while len(level) > 1:
            left, right = level[::2].T, level[1::2].T
            mass = left[MASS] + right[MASS]
            p, q, gap = left[MASS] / mass, right[MASS] / mass, right[MEAN] - left[MEAN]
            mean = p * left[MEAN] + q * right[MEAN]
            variance = p * left[VARIANCE] + q * right[VARIANCE] + p * q * gap * gap
            levels.append(level := np.column_stack([left[LOW], right[HIGH], mass, mean, variance]))
        return np.vstack([level, *levels[::-1]])


GAUSSIAN = Shape("gaussian", 1 / math.sqrt(2 * math.pi), 0.0, 0.5, 12.0, 1.0, 1.0, math.sqrt(3))
LAPLACIAN = Shape("laplacian", math.sqrt(0.5), math.sqrt(2), 0.0, 56.0, 1.0, math.e / math.pi, 3.0)
UNIFORM = Shape("uniform", 1.0, 0.0, 0.0, 0.5, 1 / 12, 1 / (2 * math.pi * math.e), 1.0)


@kernel
def _densities(linear: float, square: float, places: Floats, heights: Floats) -> None:
    for i in range(len(places)):
        heights[i] = decay(places[i] * (linear + square * places[i]))


@kernel
def _integrate(linear: float, square: float, starts: Floats, widths: Floats, sums: Floats) -> None:
    """Integrate 1, u and u² times the unscaled density at start + u, for u from 0 to the width."""
    for i in range(len(starts)):
        panels = int(widths[i] * _PANELS_PER_UNIT) + 1 if widths[i] > 0 else 0
        step = widths[i] / max(panels, 1)
        sums[i, 0] = sums[i, 1] = sums[i, 2] = 0.0
        for panel in range(panels):
            mass = first = second = 0.0
            for node in range(len(_PLACES)):
                offset = (panel + _PLACES[node]) * step
                place = starts[i] + offset
                weight = _WEIGHTS[node] * decay(place * (linear + square * place))
                mass += weight
                first += weight * offset
                second += weight * offset * offset
            sums[i, 0] += step * mass
            sums[i, 1] += step * first
            sums[i, 2] += step * second
