"""A coreset of a streamed set, by importance (sensitivity) sampling.

A small uniform pilot sample shapes a split tree. A row's sensitivity is its squared error in that
tree, plus a floor, times a factor for its weight. Each distinct row is kept with a probability p in
proportion to that, and its weight is multiplied by 1 ÷ p. So outliers and heavy rows are all kept,
and the sample goes where the distortion is. The row's hash serves as the random number, so the
choice does not depend on the order of the rows.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from vqdesign.arrays import Bits, Floats, Indices, Ints, Numbers
from vqdesign.data.dataset import WeightedRows
from vqdesign.data.hashing import hashes_of, mix
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.data.validation import as_doubles
from vqdesign.effort import Effort
from vqdesign.errors import InputError
from vqdesign.formats.shards import View
from vqdesign.formats.spool import narrowed
from vqdesign.formats.table import piece_rows
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.simd import prefetch, signed, unsigned
from vqdesign.stages.tree import Tree, grow, root_tree
from vqdesign.streaming.dataset import StreamedSet
from vqdesign.streaming.gather import Gathering, HashRange, TooManyRows
from vqdesign.streaming.passes import Chunk, JobPair, PassJob, Sums
from vqdesign.streaming.router import Router
from vqdesign.streaming.sums import UNEVEN_WEIGHTS, weight_units

SAMPLE_VALUES = 9 << 22  # rows × (d + 4): 3/4 of a set in memory, as it is copied once
_LEAST_CODEWORDS, _LEAST_PER_CODEWORD, _DRAFT_PER_CODEWORD = 128, 16, 96
_PILOT_ROWS, _PILOT_ROWS_PER_CELL, _MOST_CELLS = 1 << 15, 16, 4096
_ROWS_PER_BUCKET, _MOST_BUCKETS = 16, 1 << 17
_WORST_ODDS = 4  # no row is more than this many times less likely than in a plain sample
_LONE_ROWS = 2
_VALUES_BESIDE = 8  # for each row in float32: its weight, label and error, and their copies
# A factor is a whole number of sixteenths, so that a whole weight times it is exact.
_STEPS, _LARGEST_FACTOR = 16, 2.0**36


def most_rows(d: int, k: int) -> int:
    """Return how many rows of d values a sample for k codewords has room for."""
    return max(SAMPLE_VALUES // (d + 4), _LEAST_PER_CODEWORD * k, 64)


def wanted_rows(data: StreamedSet, k: int, effort: Effort) -> int:
    """Return the size past which a sample for k codewords gains too little."""
    rows = effort.pick(draft=512, fast=2048, normal=4096, best=16_384) * max(k, _LEAST_CODEWORDS)
    if effort is Effort.DRAFT:
        return min(rows, max(data.statistics.distinct // 4, _DRAFT_PER_CODEWORD * k))
    return rows


def sample(data: StreamedSet, k: int, rows: int) -> TrainingSet:
    """Return a sample for k codewords, of about so many rows if they fit."""
    drawn = draw_coreset(
        data, sampling_rule(data, k, min(rows, most_rows(data.d, k))), None, data.d
    )
    drawn.check_size(k)
    return drawn


def sample_in_singles(
    data: StreamedSet, k: int, effort: Effort, distortion: float
) -> WeightedRows | None:
    """Return a sample in float32, which has room for over twice the rows of a wide set.

    Return None if `sample` has room enough, or if the rounding would show beside `distortion`.
    """
    room = 4 * SAMPLE_VALUES // 3 // (data.d // 2 + _VALUES_BESIDE)  # it is never copied
    rows, statistics = min(wanted_rows(data, k, effort), room), data.statistics
    reach = float(np.square(np.maximum(statistics.high, -statistics.low)).sum())
    if rows <= most_rows(data.d, k) or not 1e-60 < reach < min(1e6 * distortion, 1e60):
        return None
    rule = sampling_rule(data, k, rows)
    found, weights = _gathered(data, rule, data.d, "float32")
    step = piece_rows(data.d)
    pieces = (as_doubles(found[start : start + step]) for start in range(0, len(found), step))
    hashes = np.concatenate([hashes_of(piece) for piece in pieces])
    order = np.argsort(hashes)
    if not np.diff(hashes[order]).all():
        order = np.lexsort((*found.T, hashes))
    for start in range(0, data.d, 64):  # in bands, to need no second copy
        found[:, start : start + 64] = found[order, start : start + 64]
    return WeightedRows(
        found, weights[order], min(len(found) / statistics.distinct, 1) if rule.sensitivity else 1.0
    )


@dataclass(frozen=True)
class Sensitivity:
    """Estimates how much each row can matter to the distortion, up to a common factor."""

    router: Router
    floors: Floats  # by cell: what is added to a row's error
    boosts: Floats  # by bucket of hashes: the factor for its weight

    def __call__(self, rows: Floats, hashes: Bits) -> Floats:
        cells, errors = self.router(rows)
        _to_sensitivities(errors, cells, self.floors, hashes, self.boosts)
        return errors


@dataclass(frozen=True)
class SamplingRule:
    """Keeps a row with probability 1 ÷ f, where f = `level` ÷ sensitivity, `least` to `most`."""

    sensitivity: Sensitivity | None  # None keeps every row
    level: float
    rows: int  # about how many it keeps
    least: float = 1.0
    most: float = 1.0
    salt: int = 0  # another gives other rows
    view: View | None = None  # of the rows that it keeps

    @property
    def scale(self) -> float | None:
        """About the distance from a typical row to its codeword."""
        return None if self.sensitivity is None else float(np.sqrt(self.sensitivity.floors.min()))

    def weight_unit(self, of_set: float) -> float:
        """Return the unit for the kept rows' weights, which the rule multiplies."""
        return of_set * (_LARGEST_FACTOR if self.sensitivity else 1)

    def thinned(self, times: float) -> "SamplingRule":
        """Return the rule that keeps `times` fewer rows, but still all that it is sure to keep."""
        return replace(self, level=self.level * times, most=min(self.most * times, _LARGEST_FACTOR))

    def __call__(self, chunk: Chunk) -> tuple[Floats, Floats]:
        rows, weights = chunk.rows, chunk.weights
        if self.sensitivity is not None:
            factors, kept = self.sensitivity(rows, chunk.hashes), np.empty(len(rows), np.int64)
            count = _keep(chunk.hashes, self.salt, self.level, self.least, self.most, factors, kept)
            rows, weights = chunk.only(kept[:count])
            weights = weights * factors[:count] if len(weights) else factors[:count]
        return self.view(rows) if self.view and len(rows) else rows, weights


def sampling_rule(data: StreamedSet, k: int, rows: int) -> SamplingRule:
    """Return the rule that keeps about so many rows, for k codewords. It takes a pass."""
    distinct = data.statistics.distinct
    if distinct <= rows:
        return SamplingRule(None, 0.0, distinct)
    cells = min(k, _MOST_CELLS)
    size = min(max(_PILOT_ROWS, _PILOT_ROWS_PER_CELL * cells), most_rows(data.d, k) // 6, rows)
    buckets = min(1 << (distinct // _ROWS_PER_BUCKET // 2).bit_length(), _MOST_BUCKETS)
    unit, choice = data.statistics.weight_unit, HashRange.share(max(size, 128) / distinct)
    gathering = Gathering(choice, data.d, unit, 2 * size + 512)
    table, (bucket_weights,) = data.run_first(JobPair(gathering, _BucketWeighing(buckets, unit)))
    pilot = training_set(table.take()[0]).rows
    # The tree fits its own rows too well, so the other half tells how many a level keeps.
    own, other = training_set(pilot[::2]), pilot[1::2].copy()
    sensitivity = _fit_sensitivity(
        grow(own, root_tree(own), min(cells, len(own.rows) // 4)), other, bucket_weights
    )
    most = _WORST_ODDS * distinct / rows
    level = _level(sensitivity(other, hashes_of(other)), rows / distinct, 1 / most)
    return SamplingRule(sensitivity, level, rows, most=most)


def _fit_sensitivity(tree: Tree, unseen: Floats, bucket_weights: Ints) -> Sensitivity:
    """Fit the floors on `unseen` rows, which did not shape the tree."""
    router = Router.of(tree)
    errors, leaves = np.sort(router(unseen)[1]), router.leaves
    typical = max(float(np.minimum(errors, errors[-len(errors) // 50]).mean()), 1e-280)
    # An outlier in the pilot has a cell to itself. Without it, it would have been this far off.
    siblings = np.maximum((leaves - 1 ^ 1) + 1, 0)
    apart = np.square(router.anchors - tree.centroids[siblings]).sum(axis=1)
    floors = typical / 4 + apart * (tree.masses[leaves] <= _LONE_ROWS)
    usual = max(int(np.sort(bucket_weights)[len(bucket_weights) // 2]), 1)
    return Sensitivity(router, floors, np.maximum(bucket_weights / usual - 0.5, 1.0))


def _level(sensitivity: Floats, share: float, least: float) -> float:
    """Return the level at which sensitivity ÷ level, kept within `least` to 1, averages `share`."""
    low, high = float(sensitivity.min()), float(sensitivity.max()) / least
    while high > 1.001 * low:
        middle = math.sqrt(low) * math.sqrt(high)
        many = np.maximum(np.minimum(sensitivity, middle) / middle, least).mean() > share
        low, high = (middle, high) if many else (low, middle)
    return high


def draw_coreset(data: StreamedSet, rule: SamplingRule, view: View | None, d: int) -> TrainingSet:
    """Return the d columns that `view` makes of the kept rows."""
    rows, weights = _gathered(data, replace(rule, view=view), d, "float64")
    rows = narrowed(rows)  # before it is copied into canonical order
    return training_set(rows, weights)


def _gathered(data: StreamedSet, rule: SamplingRule, d: int, dtype: str) -> tuple[Numbers, Floats]:
    """Return the kept rows and their weights. If too many are kept, try fewer."""
    unit = rule.weight_unit(data.statistics.weight_unit)
    while True:
        try:
            most = rule.rows + rule.rows // 8 + 4096
            rows, weights = data.run(Gathering(rule, d, unit, most, dtype)).take()
            break
        except TooManyRows:
            rule = replace(rule.thinned(2), least=_thinner(rule))
    if np.count_nonzero(weights) < len(weights) // 2:
        raise InputError(UNEVEN_WEIGHTS)
    return rows, weights


class StreamedBands:
    """The `BandSampler` of a streamed set. Making it takes a pass, and so does each draw."""

    def __init__(self, data: StreamedSet, k: int, effort: Effort, width: int, scaled: bool) -> None:
        self._data, self._k, self._scaled = data, k, scaled
        self._rule = sampling_rule(data, k, min(wanted_rows(data, k, effort), self._room(width)))
        self.keeps_all, self.scale = self._rule.sensitivity is None, self._rule.scale

    def _room(self, width: int) -> int:
        return most_rows(width, self._k) * (2 if self._scaled else 3) // 3

    def fits(self, width: int) -> bool:
        return self._room(width) >= self._rule.rows

    def draw(self, view: View, width: int, salt: int) -> TrainingSet:
        return draw_coreset(self._data, replace(self._rule, salt=salt), view, width)


def _thinner(rule: SamplingRule) -> float:
    """Outliers are given up only after a first try has shown that they are the excess."""
    return 4 * rule.least if rule.least > 1 else 1 + 2.0**-20


@dataclass(frozen=True)
class _BucketWeighing(PassJob[Sums]):
    """Sums the weight in each bucket of hashes, which shows a row that is heavy by its repeats."""

    buckets: int
    unit: float

    def start(self) -> Sums:
        return [np.zeros(self.buckets, np.int64)]

    def add(self, state: Sums, chunk: Chunk) -> None:
        _weigh_buckets(chunk.hashes, chunk.weights, 1 / self.unit, state[0])

    def join(self, state: Sums, sums: Sums) -> None:
        state[0] += sums[0]


@kernel
def _weigh_buckets(hashes: Bits, weights: Floats, per_unit: float, bucket_weights: Ints) -> None:
    mask = unsigned(len(bucket_weights) - 1)
    for i in range(len(hashes)):
        prefetch(bucket_weights, signed(hashes[min(i + 16, len(hashes) - 1)] & mask))
        bucket_weights[hashes[i] & mask] += weight_units(weights, i, per_unit)


@kernel
def _to_sensitivities(
    errors: Floats, cells: Indices, floors: Floats, hashes: Bits, boosts: Floats
) -> None:
    for i in range(len(errors)):
        boost = boosts[hashes[i] & unsigned(len(boosts) - 1)]
        errors[i] = (errors[i] + floors[unsigned(cells[i])]) * boost


@kernel
def _keep(
    hashes: Bits, salt: int, level: float, least: float, most: float, factors: Floats, kept: Ints
) -> int:
    """List the rows to keep. `factors` holds the sensitivities, and gets the kept rows' 1 ÷ p."""
    count = 0
    for i in range(len(hashes)):
        uniform = signed(mix(hashes[i] + unsigned(salt)) >> unsigned(11)) * 2.0**-53
        if uniform * min(level, factors[i] * most) > 1.1 * factors[i]:  # far from being kept
            continue
        factor = np.rint(max(min(level / factors[i], most), least) * _STEPS) / _STEPS
        kept[count], factors[count] = i, factor
        count += uniform * factor < 1
    return count
