"""Fit a transform code: choose the axes, sort the rows into classes, find the step and tables."""

import math
from typing import NamedTuple

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Floats
from vqdesign.codes.code import Code
from vqdesign.codes.coefficients import Coefficients, coefficient_model
from vqdesign.codes.entropy_coded import UNIFORM_SLOPE
from vqdesign.codes.entropy_model import integer_frequencies
from vqdesign.codes.facts import entropy
from vqdesign.codes.rotation import Rotation
from vqdesign.codes.training.levels import mean_of
from vqdesign.codes.training.rate.classes import (
    Classes,
    at_modes,
    doubled,
    moments,
    one_class,
    refined,
)
from vqdesign.codes.training.rate.samples import thinned, without_outliers
from vqdesign.codes.training.rate.tables import Estimate, Histograms
from vqdesign.codes.transformed import Transformed
from vqdesign.codes.trellis import PARITY_CHECKS
from vqdesign.data.holdout import Sample
from vqdesign.kernels.coefficients import Levels, tally, tally_rounded
from vqdesign.kernels.eigen import symmetric_eigen
from vqdesign.kernels.elementary import power_of_2, sine_of_turns
from vqdesign.kernels.linalg import scatter

_SLOPE_AT_LEVEL = 1.6  # about λ ÷ the water level
_LEAST_ON_TRELLIS = 0.3  # bits on an axis, as a scalar
_TRELLIS_SLOPE = 0.1  # λ ÷ step²: a trellis has less error than a scalar quantizer of its step
_FINEST = 2.0**-13  # the least step ÷ the widest spread, which gives that axis about 15 bits
_SKEWED = 0.25  # deviations
_ROWS_PER_CLASS = 512  # are enough while classes are still being split


class Recipe(NamedTuple):
    axes: str = "given"  # or "cosine" or "principal"
    classes: int = 1  # at most; a power of 2
    states: int = 1
    at_modes: bool = False  # the levels are centred on the modes, and not on the means


class Axes:
    """The rotations of a sample, or of a known `covariance`. Each is worked out once."""

    def __init__(self, sample: Sample, covariance: Floats | None) -> None:
        self.sample, self._covariance = without_outliers(sample), covariance
        self._found: dict[str, Rotation | None] = {"given": None}

    def __call__(self, name: str) -> Rotation | None:
        if name not in self._found:
            d = self.sample.rows.shape[1]
            self._found[name] = Rotation(_cosines(d) if name == "cosine" else self._principal())
        return self._found[name]

    def _principal(self) -> Floats:
        if self._covariance is not None:
            return symmetric_eigen(self._covariance)[1]
        rows, shares = self.sample.rows, self.sample.weights / self.sample.weights.sum()
        return symmetric_eigen(scatter(rows - mean_of(rows, shares), shares))[1]


def _cosines(d: int) -> Floats:
    """Return the DCT-II. It needs no rows, yet is near a stationary signal's principal axes."""
    values = np.array([sine_of_turns(j / (4 * d) + 0.25) for j in range(4 * d)]) * math.sqrt(2 / d)
    matrix = values[np.outer(np.arange(d), 2 * np.arange(d) + 1) % (4 * d)]
    matrix[0] = math.sqrt(1 / d)
    return matrix


class TransformFitter:
    """Fits codes to `count` rows of a sample. Recipes share what they can."""

    def __init__(self, axes: Axes, count: int, rate: float) -> None:
        self._axes, self.sample, self._rate = axes, thinned(axes.sample, count), rate
        self._turned: tuple[str, Sample] = ("given", self.sample)
        self._classes: dict[tuple[str, int], Classes] = {}

    def fit(self, recipe: Recipe, rate: float, rounds: int) -> Code:
        rotation, sample = self._axes(recipe.axes), self._rows(recipe.axes)
        classes = self._grown(recipe.axes, recipe.classes)
        if recipe.classes > 1:
            classes = refined(sample, classes, rate, rounds // 2)
        if recipe.at_modes:
            classes = at_modes(sample, classes, rate)
        code = _fit_coefficients(sample, classes, recipe.states, rate, rounds)
        return code if rotation is None else Transformed(rotation, code)

    def is_skewed(self) -> bool:
        """Whether the columns' modes lie further from their means than chance would put them."""
        means = one_class(self.sample)
        gaps = np.abs(at_modes(self.sample, means, self._rate).centres - means.centres)
        return bool(gaps.sum() > _SKEWED * np.sqrt(means.variances).sum())

    def _rows(self, axes: str) -> Sample:
        if self._turned[0] != axes:
            rotation, rows = self._axes(axes), self.sample.rows
            turned = rows if rotation is None else rotation.apply(rows)
            self._turned = axes, self.sample._replace(rows=turned)
        return self._turned[1]

    def _grown(self, axes: str, count: int) -> Classes:
        if (axes, count) not in self._classes:
            sample = self._rows(axes)
            if count == 1:
                return one_class(sample)
            some = thinned(sample, max(_ROWS_PER_CLASS * count, 4096))
            self._classes[axes, count] = doubled(some, self._grown(axes, count // 2), self._rate)
        return self._classes[axes, count]


def _fit_coefficients(
    sample: Sample, classes: Classes, states: int, rate: float, rounds: int
) -> Coefficients:
    """Alternate encoding and estimating the tables, while the step closes in on the rate."""
    rows, weights, level = sample.rows, sample.weights, classes.water_level(rate)
    labels, centres = classes.of(rows, level), np.ascontiguousarray(classes.centres)
    found, spreads = moments(sample, labels, centres)
    shares, deviations = found.weights / found.weights.sum(), classes.deviations(level)
    naming = [integer_frequencies(classes.weights)] * (len(shares) > 1)
    slope = _TRELLIS_SLOPE if states > 1 else UNIFORM_SLOPE
    finest = max(_FINEST * float(spreads.max()), 1e-140)
    step = max(math.sqrt(_SLOPE_AT_LEVEL * level / slope), finest)
    on_trellis = np.zeros(centres.shape, np.bool_)

    def estimated(code: Coefficients | None) -> Estimate:
        """Return the tables for a code's indices, or for plain rounding."""
        counted = Histograms(spreads / step, found.weights, on_trellis)
        layout = Levels(
            centres, step, counted.spans, np.empty(0), *PARITY_CHECKS.get(states, (0, 0))
        )
        if code is None:
            tally_rounded(rows, weights, labels, layout, counted.sums)
        else:
            tally(rows, weights, code.indices_of(rows, labels), layout, counted.sums)
        return counted.estimate(len(naming))

    def coded(estimate: Estimate) -> Coefficients:
        model = coefficient_model(naming + estimate.tables, estimate.choice[..., :states], states)
        offsets = np.concatenate([np.zeros(len(table)) for table in naming] + estimate.offsets)
        return Coefficients(model, slope * step * step, step, centres, deviations, offsets)

    def excess(estimate: Estimate) -> float:
        """Return the octaves by which the step seems too small."""
        bits = shares[:, None] * estimate.bits
        # Halving the step adds a bit on each axis that is well above the water level.
        moving = max(float(np.minimum(3 * bits, shares[:, None]).sum()), min(rate, bits.shape[1]))
        return min(max((entropy(shares) + float(bits.sum()) - rate) / moving, -2), 1)

    with progress.task("tables", rounds, "rounds") as task:
        # Two scalar rounds show where the step will be, and which axes have bits to gain on.
        step = max(step * power_of_2(excess(estimated(coded(estimated(None))))), finest)
        estimate = estimated(coded(estimated(None)))
        if states > 1:
            on_trellis = estimate.bits > _LEAST_ON_TRELLIS
            estimate = estimated(coded(estimated(None)))
        gain, last = 1.0, 0.0
        for _ in range(rounds):
            # Near the water level, the rate is far more sensitive than that, and would swing.
            change = excess(estimate)
            # Where many values are 0, it is less so. Far from the rate, a leap could overshoot.
            is_slow = max(abs(last) / 2, 0.05) < abs(change) < 0.75 and last
            gain *= 0.5 if change * last < 0 else 2 if is_slow and gain < 4 else 1
            last = change
            step = max(step * power_of_2(gain * change), finest)
            estimate = estimated(coded(estimate))
            task.advance()
    return coded(estimate)
