"""Sort vectors into classes, each with its own centre and deviation on every axis.

They are a mixture of Gaussians, fitted by splitting and by hard expectation-maximisation. No
variance counts as less than the water level, since below it an axis gets no bits in any case.
"""

from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Indices
from vqdesign.codes.coefficients import likeliest_classes
from vqdesign.codes.facts import entropy
from vqdesign.data.holdout import Sample
from vqdesign.data.water import water_level
from vqdesign.kernels.coefficients import class_sums
from vqdesign.kernels.elementary import binary_logarithms

_FEWEST = 24.0  # observations in a class
_ROUNDS = 4  # after each split
_MODE_ROWS = 2048  # for each class


class Classes(NamedTuple):
    """The weight of each class, and its (classes, d) moments."""

    weights: Floats
    centres: Floats
    variances: Floats

    def water_level(self, rate: float) -> float:
        """Return the error on each coded axis at this rate, by reverse water-filling."""
        shares = np.repeat(self.weights / self.weights.sum(), self.variances.shape[1])
        left = max(rate - entropy(self.weights), rate / 4)
        level = water_level(self.variances.ravel(), shares, left)
        return max(level, float(self.variances.max()) * 2.0**-60, 1e-280)

    def deviations(self, level: float) -> Floats:
        return np.sqrt(np.maximum(self.variances, level))

    def of(self, rows: Floats, level: float) -> Indices:
        bits = -binary_logarithms(self.weights / self.weights.sum())
        return likeliest_classes(rows, self.centres, self.deviations(level), bits)

    def costs(self, level: float) -> Floats:
        """Return each class's bits + squared error ÷ λ, but for a constant on each row."""
        coded = np.maximum(self.variances, level)
        each = (binary_logarithms(coded / level) + 1.4427 * self.variances / coded).sum(axis=1) / 2
        return self.weights * (each - binary_logarithms(self.weights.clip(1e-100)))


def moments(sample: Sample, labels: Indices, origins: Floats) -> tuple[Classes, Floats]:
    """Return the classes of these labels, and their mean distances from (classes, d) `origins`."""
    sums = np.zeros((len(origins), 3, origins.shape[1]))
    class_sums(sample.rows, sample.weights, labels, np.ascontiguousarray(origins), sums)
    weights = np.bincount(labels, sample.weights, len(origins)).astype(np.float64)
    shifts, squares, sizes = np.moveaxis(sums / weights.clip(1e-100)[:, None, None], 1, 0)
    return Classes(weights, origins + shifts, (squares - shifts * shifts).clip(0)), sizes


def one_class(sample: Sample) -> Classes:
    labels = np.zeros(len(sample.rows), np.int32)
    return moments(sample, labels, moments(sample, labels, sample.rows[:1])[0].centres)[0]


def refined(sample: Sample, classes: Classes, rate: float, rounds: int) -> Classes:
    """Reassign the rows and update the moments. A class with too few rows is dropped."""
    for _ in range(rounds):
        labels = classes.of(sample.rows, classes.water_level(rate))
        found = moments(sample, labels, classes.centres)[0]
        kept = found.weights >= min(_FEWEST, found.weights.max())
        classes = Classes(*(each[kept] for each in found))
    return classes


def at_modes(sample: Sample, classes: Classes, rate: float) -> Classes:
    """Move each centre to the middle of the narrowest run that holds a quarter of its values.

    A peak, such as the zeros of sparse data, then has a level of its own whatever the step.
    """
    some = sample.thinned(_MODE_ROWS * len(classes.weights))
    labels, modes = classes.of(some.rows, classes.water_level(rate)), classes.centres.copy()
    for label in np.unique(labels):
        values = np.sort(some.rows[labels == label] + 0.0, axis=0)  # no −0 to tie with 0
        run = len(values) // 4
        starts = (values[run:] - values[: len(values) - run]).argmin(axis=0)
        modes[label] = values[starts + run // 2, np.arange(values.shape[1])]
    return Classes(classes.weights, modes, classes.variances + np.square(modes - classes.centres))


def doubled(sample: Sample, classes: Classes, rate: float) -> Classes:
    """Split each class in the best of a few ways: by size, by position, or by shape."""
    level, count = classes.water_level(rate), len(classes.weights)
    labels, deviations = classes.of(sample.rows, level), classes.deviations(level)
    own = moments(sample, labels, classes.centres)[0]
    standard = (sample.rows - own.centres[labels]) / deviations[labels]
    sizes, widest = np.abs(standard), np.argsort(-own.variances, axis=1, kind="stable")
    scores = [sizes.sum(axis=1)]
    for rank in range(min(standard.shape[1], 3)):
        values = np.take_along_axis(standard, widest[labels, rank][:, None], 1)[:, 0]
        scores += [values, np.abs(values)]
    best, least = Classes(*(np.repeat(each, 2, axis=0) for each in own)), np.full(count, np.inf)
    origins = best.centres.copy()
    for score in scores:
        means = np.bincount(labels, sample.weights * score, count) / own.weights.clip(1e-100)
        halves = moments(sample, 2 * labels + (score > means[labels]), origins)[0]
        costs = halves.costs(level).reshape(-1, 2).sum(axis=1)
        better = (costs < least) & (halves.weights.reshape(-1, 2).min(axis=1) >= _FEWEST)
        least[better] = costs[better]
        for kept, new in zip(best, halves, strict=True):
            kept[np.repeat(better, 2)] = new[np.repeat(better, 2)]
    used = np.column_stack([own.weights > 0, least < np.inf]).ravel()
    return refined(sample, Classes(*(each[used] for each in best)), rate, _ROUNDS)
