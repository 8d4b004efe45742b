"""Fit a trellis to rows as they are: share out the bits, then place the levels and the gains."""

from dataclasses import replace

import numpy as np

from vqdesign.arrays import Floats, Ints
from vqdesign.codes.code import Code
from vqdesign.codes.gain import GainShape, lengths, nearest_gains
from vqdesign.codes.trellis import MOST_RATE, Trellis
from vqdesign.search.lloyd import HeavyBall, Lloyd

# The share of a Gaussian's variance that a trellis leaves at 0, 1, 2… bits.
_LEFT = np.cumprod([1, 0.303, 0.282, 0.272, 0.263, 0.256] + [0.25] * (MOST_RATE - 5))
_VALUES_PER_LEVEL = 48  # with fewer, Lloyd's algorithm would fit their noise
_KNEE = 3.0  # standard deviations, beyond which a histogram's bins widen


def allocate_bits(variances: Floats, bits: int) -> Ints:
    """Give each bit to the axis where it saves most: reverse water-filling, in whole bits."""
    savings = np.maximum(variances / (variances.max() or 1), 1e-100) * -np.diff(_LEFT)[:, None]
    taken = np.argsort(-savings.ravel(), kind="stable")[:bits]
    return np.bincount(taken % len(variances), minlength=len(variances))


def fit_trellis(rows: Floats, weights: Floats, rates: Ints, states: int, rounds: int) -> Trellis:
    """Standardise each column. Those of equal rate share levels, which Lloyd's algorithm moves."""
    weights = weights / weights.sum()
    centres, scales = _mean_and_deviation(rows, weights)
    axes = np.flatnonzero(rates)
    values = (rows.take(axes, 1) - centres[axes]) / scales[axes]
    masses = weights[:, None] * np.square(scales[axes] / scales[axes].max())
    groups = {rate: rates[axes] == rate for rate in np.unique(rates[axes]).tolist()}
    levels = {r: _companded(values[:, g], masses[:, g], r) for r, g in groups.items()}
    code = Trellis(states, rates, centres, scales, levels)
    moving = [r for r, g in groups.items() if len(rows) * g.sum() >= _VALUES_PER_LEVEL * (2 << r)]
    if not moving:
        return code
    stops, moments = np.cumsum([len(own) for own in levels.values()]), (values * masses).ravel()
    momentum = HeavyBall()
    with Lloyd[Trellis]("levels", rounds, 2e-5, patience=3) as lloyd:
        while lloyd.running:
            chosen, errors = code.viterbi.search(rows, 0)
            lloyd.record(code, float((errors * weights).sum()))
            places = (chosen + code.spans[:, 0]).ravel()
            mass = np.bincount(places, masses.ravel(), stops[-1])
            sums = np.bincount(places, moments, stops[-1])
            means = np.divide(sums, mass, out=code.all_levels.copy(), where=mass > 0)
            moved = zip(levels, np.split(momentum(means, lloyd.improved), stops[:-1]), strict=True)
            code = replace(code, levels=levels | {r: np.sort(v) for r, v in moved if r in moving})
    return lloyd.best


def fit_gain_shape(
    rows: Floats, weights: Floats, rates: Ints, states: int, rounds: int, gain_bits: int
) -> Code:
    """A vector's gain is the root mean square of its coded columns, once they are standardised."""
    weights = weights / weights.sum()
    centre, deviations = _mean_and_deviation(rows, weights)
    factors, offsets = (rates > 0) / (deviations * np.sqrt(np.count_nonzero(rates))), rows - centre
    sizes = lengths(offsets, factors)
    gains = _scalar_codebook(sizes, weights, 1 << gain_bits).clip(2.0**-20)
    own = gains[nearest_gains(sizes, gains)]
    shapes = fit_trellis(offsets / own[:, None], weights * own * own, rates, states, rounds)
    return GainShape(centre, factors, gains, shapes)


def mean_of(rows: Floats, shares: Floats) -> Floats:
    """Return the mean under weights that sum to 1. That of a constant column is exact."""
    return rows[0] + ((rows - rows[0]) * shares[:, None]).sum(axis=0)


def _mean_and_deviation(rows: Floats, shares: Floats) -> tuple[Floats, Floats]:
    mean = mean_of(rows, shares)
    deviations = np.sqrt((np.square(rows - mean) * shares[:, None]).sum(axis=0))
    return mean, deviations.clip(max(deviations.max() * 1e-30, 1e-150))


def _scalar_codebook(values: Floats, weights: Floats, k: int) -> Floats:
    """Return k ascending levels for values near 1, by Lloyd's algorithm."""
    levels = _spread(values, weights, k, 4).clip(values.min(), values.max())
    for _ in range(12 if len(values) >= _VALUES_PER_LEVEL * k else 0):
        cells = nearest_gains(values, levels)
        mass, sums = np.bincount(cells, weights, k), np.bincount(cells, weights * values, k)
        levels = np.sort(np.divide(sums, mass, out=levels, where=mass > 0))
    return levels


def _companded(values: Floats, masses: Floats, rate: int) -> Floats:
    """The best density of levels tends to p^⅓ at high rates, and is more peaked at low ones."""
    eighths = 6 if rate <= 2 else 5 if rate <= 3 else 4 if rate <= 5 else 3
    return _spread(values.ravel(), masses.ravel(), 2 << rate, eighths)


def _spread(values: Floats, masses: Floats, count: int, eighths: int) -> Floats:
    """Place levels with a density of p^(eighths / 8), where p is a histogram of the values.

    It reaches a little past them, as other rows will. Square roots are the same on any CPU.
    """
    values, bins = values.clip(-1e6, 1e6), int(np.clip(np.sqrt(len(values)) / 4, 2, 128))
    low, high = values.min(), values.max()
    ends = np.array([low, high]) + np.array([-1, 1]) * max((high - low) / 12, 1e-6)
    low, high = ends / (np.abs(ends) + _KNEE)
    squeezed = low + (high - low) * (np.arange(bins + 1) / bins)
    edges = _KNEE * squeezed / (1 - np.abs(squeezed))
    places = (values / (np.abs(values) + _KNEE) - low) * (bins / (high - low))
    mass = np.bincount(places.astype(np.int64).clip(0, bins - 1), masses, bins)
    widths = np.diff(edges).clip(1e-300)
    density = (mass / (mass.sum() or 1) + 0.1 / len(values)) / widths
    shares = widths * np.prod([np.sqrt(np.sqrt(np.sqrt(density)))] * eighths, axis=0)
    below = np.concatenate([[0], np.cumsum(shares)])
    wanted = (np.arange(count) + 0.5) / count * below[-1]
    at = np.searchsorted(below, wanted) - 1
    return np.sort(edges[at] + (wanted - below[at]) / shares[at] * widths[at])
