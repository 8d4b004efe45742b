"""A training set that is read in passes, and the choice between that and one in memory."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TypeVar

import numpy as np

from vqdesign.arrays import Floats, Indices
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.errors import InputError
from vqdesign.formats.limits import held_rows
from vqdesign.formats.shards import Shards
from vqdesign.formats.spool import narrowed
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.nearest import nearest
from vqdesign.kernels.wide import exact_total
from vqdesign.streaming.gather import Choice, Gathering, HashRange, Merging
from vqdesign.streaming.passes import Both, Job, run_pass
from vqdesign.streaming.statistics import Survey, survey
from vqdesign.streaming.sums import UNEVEN_WEIGHTS, CellSums, Counting, Summing
from vqdesign.streaming.variances import Spread, Spreading, sharpened

State = TypeVar("State")
Assign = Callable[[Floats], tuple[Indices, Floats]]

# Nine standard errors of the survey's count: a set that was held unsurveyed would be held anyway.
_MARGIN = 1.05
_FEW_REPEATS = 1.25  # rows for each that may be held: so many are read whole, and merged after


@dataclass(frozen=True)
class Nearest:
    codebook: Floats

    def __call__(self, rows: Floats) -> tuple[Indices, Floats]:
        return nearest(rows, self.codebook)


class StreamedSet:
    """Every method reads all rows once, and gives the same bits however they are arranged."""

    def __init__(self, shards: Shards, surveyed: Survey) -> None:
        self.shards, self.survey, self.d = shards, surveyed, shards.d
        self.fingerprint, self.total_weight = surveyed.fingerprint, float(surveyed.weight)
        widths = np.maximum(surveyed.high - surveyed.low, 1e-200)
        self.spreading = Spreading(surveyed.low, widths, surveyed.weight_unit)
        self._spread: Spread | None = None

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

    def some(self, rows: int) -> TrainingSet:
        """Return about so many of the distinct rows, each as likely, with their own weights."""
        found, weights = self.gather(HashRange.share(rows / self.survey.distinct), 4 * rows + 64)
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

    def measure(self, encode: Assign, sizes: tuple[int, ...]) -> tuple[float, Floats]:
        """Return a code's distortion, and its counts."""
        counts, error = self.count(encode, sizes)
        return self.per_vector(error), counts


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
