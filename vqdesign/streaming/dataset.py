"""A training set that is read in passes, and the choice between that and one in memory."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np

from vqdesign.arrays import Floats, Indices, whole_if_possible
from vqdesign.data.columns import scale_columns
from vqdesign.data.dataset import BandSampler, Bounded, Dataset, LowerBound, WeightedRows
from vqdesign.data.quantizer import Codec, CodewordSums, Encoder, Measurement, Part, Quantizer
from vqdesign.data.rounding import TINY, above, below, bound_before_moving, margin, underflow
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.effort import Effort
from vqdesign.errors import InputError
from vqdesign.formats.limits import held_rows
from vqdesign.formats.shards import Shards
from vqdesign.formats.spool import narrowed
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.exact_sums import exact_total
from vqdesign.streaming.gather import Gathering, HashRange, Merging, RowFilter
from vqdesign.streaming.passes import JobPair, PassJob, run_pass
from vqdesign.streaming.statistics import SetStatistics, statistics_pass
from vqdesign.streaming.sums import UNEVEN_WEIGHTS, CellSums, Counting, ResidualSumming, Summing
from vqdesign.streaming.variances import ColumnMoments, MomentSumming, refined_variances

State = TypeVar("State")
Assign = Callable[[Floats], tuple[Indices, Floats]]

# Nine standard errors of the sketch's count, so a set that was held without a count is still held.
_MARGIN = 1.05
_FEW_REPEATS = 1.25  # up to this many times the rows that fit are read whole, and merged after


class StreamedSet(Dataset):
    """Every method reads all rows once, and gives the same bits however they are arranged."""

    def __init__(self, shards: Shards, statistics: SetStatistics) -> None:
        self.shards, self.statistics = shards, statistics
        self.fingerprint, self.total_weight = statistics.fingerprint, float(statistics.weight)
        widths = np.maximum(statistics.high - statistics.low, 1e-200)
        self.moments_job = MomentSumming(statistics.low, widths, statistics.weight_unit)
        self._column_moments: ColumnMoments | None = None

    @property
    def d(self) -> int:
        return self.shards.d

    @property
    def column_moments(self) -> ColumnMoments:
        if self._column_moments is None:
            self._column_moments = self.moments_job.result(
                self.run(self.moments_job), self.statistics.weight
            )
        return self._column_moments

    @cached_property
    def variances(self) -> Floats:
        """The variance of each column."""
        return refined_variances(self.column_moments, self.statistics, self.run)

    @property
    def variance(self) -> float:
        return float(self.variances.sum())

    def weighted_variance(self, column_weights: Floats) -> float:
        return float((self.variances * column_weights).sum())

    def facts(self) -> dict[str, Any]:
        n = whole_if_possible(self.total_weight)
        return {"n": n, "streamed": True, "d": self.d, "fingerprint": self.fingerprint}

    def project(self, span: slice, column_weights: Floats | None = None) -> Dataset:
        """Fewer columns may fit in memory."""
        width = len(range(self.d)[span])
        if column_weights is None and width == self.d:
            return self
        return held_or_streamed(self.shards.viewed(_Columns(span, column_weights), width))

    def on_grid(self, snap: Callable[[Floats], Floats]) -> Dataset:
        """A coreset may miss a rare grid point, so every row is rounded, in one pass."""
        return self.mapped(snap)

    @property
    def has_rows(self) -> bool:
        return True

    def mapped(self, view: Callable[[Floats], Floats]) -> Dataset:
        return held_or_streamed(self.shards.viewed(view, self.d))

    def on_sphere(self) -> Dataset:
        from vqdesign.streaming.sphere import unit_set

        return unit_set(self.shards)

    def coreset(self, k: int, effort: Effort) -> TrainingSet:
        from vqdesign.streaming import coreset  # here, so that `verify` loads no search

        return coreset.sample(self, k, coreset.wanted_rows(self, k, effort))

    def large_coreset(self, k: int, effort: Effort, distortion: float) -> WeightedRows:
        from vqdesign.streaming.coreset import sample_in_singles  # likewise

        found = sample_in_singles(self, k, effort, distortion)
        return found or super().large_coreset(k, effort, distortion)

    def band_sampler(self, k: int, effort: Effort, width: int, scaled: bool) -> BandSampler:
        from vqdesign.streaming.coreset import StreamedBands  # likewise

        return StreamedBands(self, k, effort, width, scaled)

    def solver(self) -> Any:
        from vqdesign.streaming.solver import StreamedSolver  # likewise

        return StreamedSolver(self)

    def measure(self, quantizer: Quantizer) -> Measurement:
        counts, error = self.count(_Encoding(quantizer), quantizer.sizes)
        return Measurement(self.per_vector(error), counts)

    def codeword_sums(
        self, code: Codec, spans: Sequence[slice], scale: float | None = None
    ) -> CodewordSums:
        scale = max(scale or float(np.sqrt(self.variance)) * 2.0**-10, 1e-150)
        job = ResidualSumming(code, tuple(spans), scale, self.statistics.weight_unit)
        error, weights, means = job.result(self.run(job))
        return CodewordSums(self.per_vector(error), weights, means)

    def bound_codebook(self, codebook: Floats, claimed: float | None = None) -> Bounded:
        """The sum of the rows' errors is exact, so only each error's own rounding counts."""
        measured = self.measure_codebook(codebook)
        return Bounded(measured, above(measured.distortion, self.d + 4))

    def bound_quantizer(self, quantizer: Quantizer, column_weights: Floats | None) -> Bounded:
        counts, error = self.count(_Encoding(quantizer), quantizer.sizes)
        measured = Measurement(self.per_vector(error), counts)
        ceiling = measured.distortion + underflow(column_weights, self.total_weight)
        return Bounded(measured, above(ceiling, 2 * self.d + 10) if error > 0 else 0.0)

    def bound_product(self, parts: Sequence[Part], proofs: Sequence[LowerBound]) -> float:
        return below(math.fsum(map(self._bound_part, parts, proofs)), 1)

    def _bound_part(self, part: Part, proof: LowerBound) -> float:
        span, weights, codebook = part
        # A part that fits memory has weights that were rounded as they were gathered.
        least = below(proof.distortion_bound(self.project(span, weights), len(codebook)), 8)
        if weights is None:
            return least
        largest = np.maximum(np.abs(self.statistics.low), np.abs(self.statistics.high))[span]
        lengths = above(float((largest * largest * weights).sum()) + TINY, self.d + 8)
        return bound_before_moving(least, above(margin(0) ** 2 * lengths, 2))

    def per_vector(self, error: Fraction) -> float:
        """Turn a weighted sum of squared errors into a distortion."""
        return float(error / self.statistics.weight)

    def run(self, job: PassJob[State]) -> State:
        """Make one pass, and return the job's state for all rows."""
        return run_pass(self.shards, job, self.fingerprint)

    def run_first(self, job: PassJob[State]) -> State:
        """Run a job, and find the columns' moments in the same pass unless they are known."""
        if self._column_moments is not None:
            return self.run(job)
        state, sums = self.run(JobPair(job, self.moments_job))
        self._column_moments = self.moments_job.result(sums, self.statistics.weight)
        return state

    def gather(self, choice: RowFilter, most: int) -> tuple[Floats, Floats]:
        """Return the distinct rows that `choice` keeps, in no fixed order, and their weights."""
        return self.run(Gathering(choice, self.d, self.statistics.weight_unit, most)).take()

    def sample(self, count: int) -> TrainingSet:
        """Return a uniform sample of about `count` distinct rows, each with its own weight."""
        found, weights = self.gather(
            HashRange.share(count / self.statistics.distinct), 4 * count + 64
        )
        if not weights.any():
            raise InputError(UNEVEN_WEIGHTS)
        return training_set(found, weights)

    def sum_cells(
        self, assign: Assign, anchors: Floats, scales: Floats, extra_bits: Indices | None = None
    ) -> CellSums:
        """Sum the rows by the cell that `assign` gives them. `Summing` describes the arguments."""
        unit = self.statistics.weight_unit
        job = Summing(assign, anchors, np.maximum(scales, 1e-150), unit, extra_bits)
        return job.result(self.run(job))

    def count(self, encode: Assign, sizes: tuple[int, ...]) -> tuple[Floats, Fraction]:
        """Return the counts of each of a code's tables in turn, and its exact weighted error."""
        counts, error = self.run_first(Counting(encode, sizes, self.statistics.weight_unit))
        return counts * self.statistics.weight_unit, exact_total(error)

    def mean_error(self, assign: Assign, cells: int) -> float:
        """Return the weighted mean of the errors that `assign` gives."""
        return self.per_vector(self.count(assign, (cells,))[1])


@dataclass(frozen=True)
class _Columns:
    span: slice
    column_weights: Floats | None

    def __call__(self, rows: Floats) -> Floats:
        return scale_columns(rows[:, self.span], self.column_weights)


@dataclass(frozen=True)
class _Encoding:
    """A quantizer's encoder in a form that can be sent to a worker, which prepares it once."""

    quantizer: Quantizer

    @cached_property
    def _encoder(self) -> Encoder:
        return self.quantizer.encoder()

    def __call__(self, rows: Floats) -> tuple[Indices, Floats]:
        return self._encoder(rows)


def streamed_set(shards: Shards) -> StreamedSet:
    """Return the set in passes, however small it is."""
    return StreamedSet(shards, statistics_pass(shards))


def held_or_streamed(shards: Shards) -> TrainingSet | StreamedSet:
    """Return the set in memory if few enough of its rows are distinct, and otherwise in passes."""
    found, most = statistics_pass(shards), held_rows(shards.d)
    if found.distinct > _MARGIN * most:
        return StreamedSet(shards, found)
    if max(found.rows, shards.rows) <= _FEW_REPEATS * most and shards.view is None:
        return training_set(*shards.whole())
    job = Merging(HashRange.share(1), shards.d, found.weight_unit, 2 * most + 64)
    rows, weights = run_pass(shards, job, found.fingerprint).take()
    rows = narrowed(rows)  # before it is copied into canonical order
    return replace(training_set(rows, weights), fingerprint=found.fingerprint)
