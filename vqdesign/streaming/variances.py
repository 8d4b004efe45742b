"""The variance of each column, from sums that no order of the rows changes."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from vqdesign.arrays import Floats, Ints
from vqdesign.kernels.exact_sums import (
    accumulate,
    add_int128,
    add_multiples,
    add_product,
    as_integer,
    exact_total,
    int128_zeros,
    new_accumulator,
)
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.simd import signed
from vqdesign.streaming.passes import Chunk, PassJob, Sums
from vqdesign.streaming.statistics import SetStatistics
from vqdesign.streaming.sums import weight_units

COLUMN_STEPS = 2.0**31
_LEAST_STEPS = 2.0**12  # in a standard deviation, for its square to be right to eight digits


@dataclass(frozen=True)
class ColumnMoments:
    means: Floats
    variances: Floats


@dataclass(frozen=True)
class MomentSumming(PassJob[Sums]):
    """Each column's mean and variance, with its range cut into COLUMN_STEPS whole steps."""

    name = "moments"

    low: Floats
    widths: Floats
    unit: float

    def start(self) -> Sums:
        """Three rows of int128: Σ w·step, with Σ w last; Σ w·step²; and more of that, in 2³¹s."""
        return [int128_zeros(3, len(self.low) + 1)]

    def add(self, state: Sums, chunk: Chunk) -> None:
        factors = COLUMN_STEPS / self.widths
        if len(chunk.weights):
            _add_weighted(chunk.rows, chunk.weights, 1 / self.unit, self.low, factors, state[0])
        else:
            sums = np.zeros(state[0].shape[:2], np.int64)
            _add_plain(chunk.rows, self.low, factors, sums)
            add_multiples(state[0], sums.ravel(), int(1 / self.unit))

    def join(self, state: Sums, sums: Sums) -> None:
        add_int128(state[0], sums[0])

    def result(self, state: Sums, weight: Fraction) -> ColumnMoments:
        (*firsts, mass), lows, highs = ([*map(as_integer, line)] for line in state[0])
        columns = [(first, lows[at] + (highs[at] << 31)) for at, first in enumerate(firsts)]
        share, step = Fraction(self.unit) / weight, self.widths / COLUMN_STEPS
        squares = [float((second - Fraction(first**2, mass)) * share) for first, second in columns]
        means = np.array([first / mass for first, _ in columns])
        return ColumnMoments(self.low + means * step, np.array(squares) * step**2)


def refined_variances(
    column_moments: ColumnMoments, statistics: SetStatistics, run: Callable[[PassJob[Sums]], Sums]
) -> Floats:
    """Return the variances, with exact passes for any column whose steps were too coarse.

    That happens where far, light rows stretch a column's range far beyond its standard deviation.
    """
    means, variances = column_moments.means.copy(), column_moments.variances.copy()
    steps = (statistics.high - statistics.low) / COLUMN_STEPS
    columns = np.flatnonzero(np.sqrt(variances) < _LEAST_STEPS * steps)
    while len(columns):
        totals = run(_DeviationSumming(columns, means[columns]))[0]
        over, under, squares = (
            np.array([float(exact_total(each) / statistics.weight) for each in kind])
            for kind in totals
        )
        shifts, before = over - under, means[columns]
        means[columns], variances[columns] = before + shifts, np.maximum(squares - shifts**2, 0)
        columns = columns[(variances[columns] < 2.0**-20 * squares) & (means[columns] != before)]
    return variances


@dataclass(frozen=True)
class _DeviationSumming(PassJob[Sums]):
    """For some columns, the exact sums of positive, negative and squared offsets from a centre."""

    name = "moments"

    columns: Ints
    centres: Floats

    def start(self) -> Sums:
        return [np.tile(new_accumulator(), (3, len(self.columns), 1, 1))]

    def add(self, state: Sums, chunk: Chunk) -> None:
        for place, (column, centre) in enumerate(zip(self.columns, self.centres, strict=True)):
            gaps = chunk.rows[:, column] - centre
            for kind, values in enumerate((np.maximum(gaps, 0), np.minimum(gaps, 0), gaps * gaps)):
                accumulate(state[0][kind, place], values, chunk.weights)

    def join(self, state: Sums, sums: Sums) -> None:
        add_int128(state[0], sums[0])


@kernel
def _add_weighted(
    rows: Floats, weights: Floats, per_unit: float, low: Floats, factors: Floats, table: Ints
) -> None:
    d = rows.shape[1]
    for i in range(len(rows)):
        weight = weight_units(weights, i, per_unit)
        add_product(table, d, weight, 1)
        for axis in range(d):
            step = signed((rows[i, axis] - low[axis]) * factors[axis])
            add_product(table, axis, weight, step)
            add_product(table, d + 1 + axis, weight, step * step)


@kernel
def _add_plain(rows: Floats, low: Floats, factors: Floats, sums: Ints) -> None:
    firsts, lows, highs = sums[0], sums[1], sums[2]
    firsts[rows.shape[1]] = len(rows)
    for i in range(len(rows)):
        for axis in range(rows.shape[1]):
            step = signed((rows[i, axis] - low[axis]) * factors[axis])
            firsts[axis] += step
            lows[axis] += step * step & (2**31 - 1)
            highs[axis] += step * step >> 31
