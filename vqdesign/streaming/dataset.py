"""A training set that is read in passes, and the choice between that and one in memory."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np

from vqdesign.arrays import Floats, Indices, whole_if_possible
from vqdesign.data.columns import stretch
from vqdesign.data.dataset import BandSampler, Bounded, Dataset, LowerBound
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
from vqdesign.streaming.gather import Choice, Gathering, HashRange, Merging
from vqdesign.streaming.passes import Both, Job, run_pass
from vqdesign.streaming.statistics import Survey, survey
from vqdesign.streaming.sums import UNEVEN_WEIGHTS, CellSums, Counting, ResidualSumming, Summing
from vqdesign.streaming.variances import Spread, Spreading, sharpened

State = TypeVar("State")
Assign = Callable[[Floats], tuple[Indices, Floats]]

# Nine standard errors of the survey's count: a set that was held unsurveyed would be held anyway.
_MARGIN = 1.05
_FEW_REPEATS = 1.25  # rows for each that may be held: so many are read whole, and merged after


class StreamedSet(Dataset):
    """Every method reads all rows once, and gives the same bits however they are arranged."""

    def __init__(self, shards: Shards, surveyed: Survey) -> None:
        self.shards, self.survey = shards, surveyed
        self.fingerprint, self.total_weight = surveyed.fingerprint, float(surveyed.weight)
        widths = np.maximum(surveyed.high - surveyed.low, 1e-200)
        self.spreading = Spreading(surveyed.low, widths, surveyed.weight_unit)
        self._spread: Spread | None = None

    @property
    def d(self) -> int:
        return self.shards.d

    @property
    def spread(self) -> Spread:
        if self._spread is None:
            self._spread = self.spreading.result(self.run(self.spreading), self.survey.weight)
        return self._spread

    @cached_property
    def variances(self) -> Floats:
        """Of each column."""
        return sharpened(self.spread, self.survey, self.run)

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
        return held_or_streamed(replace(self.shards, d=width, view=_Columns(span, column_weights)))

    def coreset(self, k: int, effort: Effort) -> TrainingSet:
        from vqdesign.streaming import coreset  # here, so that `verify` loads no search

        return coreset.sample(self, k, coreset.wanted_rows(self, k, effort))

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
        job = ResidualSumming(code, tuple(spans), scale, self.survey.weight_unit)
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
        largest = np.maximum(np.abs(self.survey.low), np.abs(self.survey.high))[span]
        lengths = above(float((largest * largest * weights).sum()) + TINY, self.d + 8)
        return bound_before_moving(least, above(margin(0) ** 2 * lengths, 2))

    def per_vector(self, error: Fraction) -> float:
        return float(error / self.survey.weight)

    def run(self, job: Job[State]) -> State:
        return run_pass(self.shards, job, self.fingerprint)

    def run_first(self, job: Job[State]) -> State:
        """Run a job that a command may start with. The columns' spread rides on it."""
        if self._spread is not None:
            return self.run(job)
        state, sums = self.run(Both(job, self.spreading))
        self._spread = self.spreading.result(sums, self.survey.weight)
        return state

    def gather(self, choice: Choice, most: int) -> tuple[Floats, Floats]:
        """Return the distinct rows that `choice` keeps, in no fixed order, and their weights."""
        return self.run(Gathering(choice, self.d, self.survey.weight_unit, most)).take()

    def sample(self, count: int) -> TrainingSet:
        """Each distinct row is as likely to be drawn, and keeps its own weight."""
        found, weights = self.gather(HashRange.share(count / self.survey.distinct), 4 * count + 64)
        if not weights.any():
            raise InputError(UNEVEN_WEIGHTS)
        return training_set(found, weights)

    def sum_cells(self, assign: Assign, anchors: Floats, scales: Floats) -> CellSums:
        job = Summing(assign, anchors, np.maximum(scales, 1e-150), self.survey.weight_unit)
        return job.result(self.run(job))

    def count(self, encode: Assign, sizes: tuple[int, ...]) -> tuple[Floats, Fraction]:
        """Return the counts of each of a code's tables in turn, and its exact weighted error."""
        counts, error = self.run_first(Counting(encode, sizes, self.survey.weight_unit))
        return counts * self.survey.weight_unit, exact_total(error)

    def mean_error(self, assign: Assign, cells: int) -> float:
        """Return the weighted mean of the errors that `assign` gives."""
        return self.per_vector(self.count(assign, (cells,))[1])


@dataclass(frozen=True)
class _Columns:
    span: slice
    column_weights: Floats | None

    def __call__(self, rows: Floats) -> Floats:
        return stretch(rows[:, self.span], self.column_weights)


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
    return StreamedSet(shards, survey(shards))


def held_or_streamed(shards: Shards) -> TrainingSet | StreamedSet:
    """Return the set in memory if few enough of its rows are distinct, and otherwise in passes."""
    found, most = survey(shards), held_rows(shards.d)
    if found.distinct > _MARGIN * most:
        return StreamedSet(shards, found)
    if max(found.rows, shards.rows) <= _FEW_REPEATS * most and shards.view is None:
        return training_set(*shards.whole())
    job = Merging(HashRange.share(1), shards.d, found.weight_unit, 2 * most + 64)
    rows, weights = run_pass(shards, job, found.fingerprint).take()
    rows = narrowed(rows)  # before it is copied into canonical order
    return replace(training_set(rows, weights), fingerprint=found.fingerprint)
