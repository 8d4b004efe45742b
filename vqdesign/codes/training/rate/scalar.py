"""The entropy-constrained quantizer for d = 1: a point on the lower convex hull of all of them.

Each λ gives a vertex of the hull, by `kernels/entropy_cuts.py`. The slope of the chord between two
vertices gives one between them, if there is any.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Flags, Floats, Ints
from vqdesign.codes.entropy_codebook import (
    ESCAPES_BEYOND,
    EntropyCodebook,
    entropy_codebook,
    grid_indices,
)
from vqdesign.codes.entropy_coded import UNIFORM_SLOPE
from vqdesign.codes.entropy_model import gamma_bits
from vqdesign.codes.facts import entropy
from vqdesign.effort import Effort
from vqdesign.kernels.elementary import binary_logarithms, power_of_2
from vqdesign.kernels.entropy_cuts import best_cuts

MOST_EXACT = 2048  # distinct values; more are merged into runs
MOST_COUNTED = 256  # the largest cap on the cells that the shortest path takes among runs
_MOST_RUNS = 1 << 17
_TIE = 1e-12  # bits
_CLOSE = 3e-4  # among runs, this share of the rate may stay unused
_ISOLATED = 1.5  # steps: from about here an escape costs less than the nearest level
_ESCAPE_BITS, _ESCAPE_SHARE = 40, 0.05  # about its length; what of the rate it may add to new rows


class _Path(NamedTuple):
    cuts: Ints
    levels: Floats
    shares: Floats
    error: float  # beyond that within the runs
    entropy: float
    multiplier: float


class _Runs(NamedTuple):
    """Ascending values, with shares that add up to 1."""

    values: Floats
    shares: Floats

    def merged(self, starts: Ints) -> "_Runs":
        firsts, shares = self.values[starts], np.add.reduceat(self.shares, starts)
        gaps = self.values - np.repeat(firsts, np.diff(starts, append=len(self.values)))
        return _Runs(firsts + np.add.reduceat(gaps * self.shares, starts) / shares, shares)

    def at_most(self, width: float, most: int) -> "_Runs":
        """Merge within a grid of this width, or within a wider one if that leaves too many."""
        middle = self.values[len(self.values) // 2]
        while True:
            places = np.floor((self.values - middle) / width)
            starts = np.append(0, np.flatnonzero(places[1:] != places[:-1]) + 1)
            if len(starts) <= most:
                return self.merged(starts)
            width *= max(len(starts) / most, 1.1)

    def path(self, cuts: Ints, multiplier: float) -> _Path:
        levels, shares = self.merged(cuts[:-1])
        gaps = self.values - np.repeat(levels, np.diff(cuts))
        error = float((gaps * gaps * self.shares).sum())
        return _Path(cuts, levels, shares, error, entropy(shares), multiplier)

    def best(self, multiplier: float, most: int | None = None) -> _Path:
        return self.path(best_cuts(self.values, self.shares, multiplier, most), multiplier)


def fit_scalar(
    values: Floats, weights: Floats, rate: float, most: int | None, effort: Effort
) -> EntropyCodebook | None:
    """Return the best point of the hull at `rate` or below, for distinct ascending values.

    A weight of 1 is one observation. With at `most` so many levels, the code has no escape. None
    says that this cap is too large to count.
    """
    total = float(weights.sum())
    rows = _Runs(values, np.maximum(weights / total, 1e-200))
    n, is_exact = len(values), len(values) <= MOST_EXACT
    tails = _Tails(1.5 / total, _spread(rows) * 2.0**-20, rate)
    if n <= min(most or n, _MOST_RUNS) and entropy(rows.shares) <= rate + _TIE:
        gap = float(np.diff(values).min()) if n > 1 else 1.0
        found = rows.path(np.arange(n + 1), gap * gap / 256)
        return _capped(found) if most else tails.keeping(found, gap)
    with progress.task("hull", None, "paths") as task:
        multiplier, runs = _first_multiplier(rows, rate), rows
        if not is_exact:
            multiplier, runs = _fine_runs(rows, rate, multiplier, effort)
        length = None if is_exact else _length_on(rows, None if most else tails)
        hull = _Hull(runs, rate, length, task.advance)
        found = hull.search(multiplier, None)
        if most is None:
            step = _step(found.multiplier)
            return tails.keeping(found, step) if is_exact else tails.escaping(found)
        if len(found.levels) <= most:
            return _capped(found)
        if not is_exact:
            if most > MOST_COUNTED:
                return None
            count = min(max(16 * most, 512), MOST_EXACT)
            hull = hull._replace(runs=runs.at_most(_step(found.multiplier) / 64, count))
        return _capped(hull.search(found.multiplier, most))


def _step(multiplier: float) -> float:
    return math.sqrt(multiplier / UNIFORM_SLOPE)


def _spread(rows: _Runs) -> float:
    """Return the distance between the deciles, or else between the ends."""
    low, high = rows.values[np.searchsorted(np.cumsum(rows.shares), [0.1, 0.9])]
    return float(high - low or rows.values[-1] - rows.values[0])


def _capped(path: _Path) -> EntropyCodebook:
    return entropy_codebook(path.levels[:, None], path.shares, path.multiplier)


class _Tails(NamedTuple):
    """Provides for new values that fall far from every level.

    They are about as common as the levels that hold one observation and lie far from the others
    (Good and Turing).
    """

    single: float  # a level with less than this share holds one observation
    finest: float  # the least step of the escape's grid
    rate: float

    def _distances(self, path: _Path) -> Floats:
        """Return each level's distance from the next, or 0 if it holds several observations."""
        gaps = np.diff(path.levels, prepend=-np.inf, append=np.inf)
        is_single = (path.shares < self.single) & (path.shares < path.shares.max())
        return np.where(is_single, np.minimum(gaps[:-1], gaps[1:]), 0.0)

    def keeping(self, path: _Path, step: float) -> EntropyCodebook:
        """Keep every level, for an exact code. The grid is as fine as the rate can afford."""
        distances = self._distances(path)
        order = np.argsort(-distances, kind="stable")
        spare = (self.rate * (1 + _ESCAPE_SHARE) - path.entropy) / _ESCAPE_BITS
        too_common = distances[order][np.cumsum(path.shares[order]) > spare]
        step = max(step, too_common.max(initial=0) / ESCAPES_BEYOND, self.finest, 1e-150)
        return entropy_codebook(path.levels[:, None], path.shares, path.multiplier, step)

    def escapes(self, path: _Path) -> tuple[float, Flags, Ints]:
        """Return the grid's step, the levels to leave to it, and the bits after their escapes."""
        step = max(_step(path.multiplier), self.finest, 1e-150)
        offsets = path.levels - path.levels[path.shares.argmax()]
        left = (self._distances(path) > _ISOLATED * step) & (np.abs(offsets) < step * 2.0**28)
        return step, left, gamma_bits(grid_indices(offsets[left], step))

    def escaping(self, path: _Path) -> EntropyCodebook:
        """Leave the isolated levels to the escape, so that they cost what new rows will."""
        step, left, _ = self.escapes(path)
        levels, escapes = path.levels[~left, None], float(path.shares[left].sum())
        return entropy_codebook(levels, path.shares[~left], path.multiplier, step, escapes)


def _first_multiplier(rows: _Runs, rate: float) -> float:
    """Guess by high-rate theory, for a Gaussian with the same deciles."""
    step = 1.6 * _spread(rows) * power_of_2(-rate)
    return max(UNIFORM_SLOPE * step * step, 1e-280)


def _fine_runs(rows: _Runs, rate: float, multiplier: float, effort: Effort) -> tuple[float, _Runs]:
    """Find λ roughly on a few runs for each cell. Return it, and runs that are fine enough."""
    base, width = rows, 0.0
    for _ in range(12):
        if not 0 < width <= _step(multiplier) / 8:
            width = _step(multiplier) / 512
            base = rows.at_most(width, _MOST_RUNS)
        found = base.at_most(_step(multiplier) / 8, _MOST_RUNS).best(multiplier)
        if abs(found.entropy - rate) < 0.1 * min(rate, 1) or len(found.levels) == len(base.values):
            break
        change = 4 * (found.entropy / rate - 1) if rate < 0.5 else 2 * (found.entropy - rate)
        multiplier = max(multiplier * power_of_2(min(max(change, -16), 4)), 1e-280)
    # A run meets those within about three cells, so the work is 3 × cells × (runs per cell)².
    pairs = effort.pick(fast=1 << 16, normal=1 << 18, best=1 << 23)
    per_cell = min(max(math.sqrt(pairs / 3 / len(found.levels)), 12), 512)
    base = base if width * 4 * per_cell <= _step(multiplier) else rows
    return multiplier, base.at_most(_step(multiplier) / per_cell, _MOST_RUNS)


def _length_on(rows: _Runs, tails: _Tails | None) -> Callable[[_Path], float]:
    """The encoder's thresholds cut through runs, so its mean length is not quite their entropy."""
    below = np.append(0, np.cumsum(rows.shares))

    def length(path: _Path) -> float:
        levels, bits = path.levels, -binary_logarithms(path.shares)
        shifts = path.multiplier * np.diff(bits) / np.diff(levels)
        thresholds = np.maximum.accumulate((levels[:-1] + levels[1:] + shifts) / 2)
        ends = below[np.searchsorted(rows.values, thresholds, "right")]
        if tails and (escaped := tails.escapes(path))[1].any():
            _, left, after = escaped
            bits[left] = after - binary_logarithms(path.shares[left].sum(keepdims=True))
        return float((np.diff(ends, prepend=0, append=below[-1]) * bits).sum())

    return length


class _Hull(NamedTuple):
    runs: _Runs
    rate: float
    length: Callable[[_Path], float] | None  # None where each run is one value
    advance: Callable[[], None]

    def search(self, multiplier: float, most: int | None) -> _Path:
        """Step λ until two vertices lie around the rate, and then close in by chords."""
        below: _Path | None = None
        above: _Path | None = None
        if most:
            above = self.runs.best(0.0, most)
            if self._excess(above) <= 0:
                return above
        least = 1 / 64
        while True:
            is_chord = below is not None and above is not None
            if below is not None and above is not None:
                if above.entropy <= below.entropy or above.error >= below.error:
                    return below
                multiplier = (below.error - above.error) / (above.entropy - below.entropy)
            found = self.runs.best(multiplier, most)
            self.advance()
            if is_chord and below and above and not below.entropy < found.entropy < above.entropy:
                return self._on_chord(below, above, multiplier, most)
            if (excess := self._excess(found)) > 0:
                above = found
            else:
                below, is_finest = found, len(found.levels) == len(self.runs.values)
                if is_finest or not multiplier or (self.length and -excess < _CLOSE * self.rate):
                    return found
            change, least = min(max(2.4 * abs(excess), least), 16), 2 * least
            multiplier *= power_of_2(math.copysign(change, excess or -1))

    def _excess(self, path: _Path) -> float:
        return (self.length(path) if self.length else path.entropy - _TIE) - self.rate

    def _on_chord(self, below: _Path, above: _Path, slope: float, most: int | None) -> _Path:
        """Both are best for this slope, and so is any mix of their pieces between shared cuts."""
        shared, best = np.intersect1d(below.cuts, above.cuts), below
        counts = [np.diff(np.searchsorted(path.cuts, shared)) for path in (below, above)]
        differing = np.flatnonzero(np.maximum(*counts) > 1)
        for piece in differing[: MOST_EXACT // 2] if len(differing) > 1 else ():
            low, high = shared[piece : piece + 2]
            inside = above.cuts[(above.cuts > low) & (above.cuts < high)]
            cuts = np.concatenate(
                [best.cuts[best.cuts <= low], inside, best.cuts[best.cuts >= high]]
            )
            mixed = self.runs.path(cuts, slope)
            fits = self._excess(mixed) <= 0 and len(mixed.levels) <= (most or len(cuts))
            best = mixed if fits and mixed.error < best.error else best
        return best
