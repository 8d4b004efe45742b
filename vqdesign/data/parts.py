"""The training set, or the source, that one table of a code sees."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import overload

import numpy as np

from vqdesign.api.datasets import Data
from vqdesign.arrays import Floats
from vqdesign.data.columns import spans_of, stretch, weights_in
from vqdesign.data.measurement import Measurement, measure
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.distributions.source import Source
from vqdesign.streaming.dataset import StreamedSet, held_or_streamed


@dataclass(frozen=True)
class _Part:
    span: slice
    column_weights: Floats | None

    def __call__(self, rows: Floats) -> Floats:
        return stretch(rows[:, self.span], self.column_weights)


@overload
def part_of(data: TrainingSet, span: slice, column_weights: Floats | None) -> TrainingSet: ...
@overload
def part_of(data: Source, span: slice, column_weights: Floats | None) -> Source: ...
@overload
def part_of(data: Data, span: slice, column_weights: Floats | None) -> Data: ...
def part_of(data: Data, span: slice, column_weights: Floats | None) -> Data:
    """Return a run of the columns, stretched by their weights. A streamed set's may fit memory."""
    columns, part = range(data.d)[span], _Part(span, column_weights)
    if isinstance(data, Source):
        return data.marginal(columns, column_weights)
    if column_weights is None and len(columns) == data.d:
        return data
    if isinstance(data, StreamedSet):
        return held_or_streamed(replace(data.shards, d=len(columns), view=part))
    return training_set(np.ascontiguousarray(part(data.rows)), data.weights)


def source_parts(
    source: Source, tables: Sequence[Floats], column_weights: Floats | None
) -> list[tuple[Source, Floats]]:
    """Return the source that each table of a product sees, and the table, both stretched."""
    spans = spans_of(tuple(table.shape[1] for table in tables))
    weights = [weights_in(column_weights, span) for span in spans]
    pieces = zip(spans, weights, tables, strict=True)
    return [(part_of(source, span, own), stretch(table, own)) for span, own, table in pieces]


def measure_parts(parts: list[tuple[Source, Floats]]) -> Measurement:
    """Add up the parts' distortions. The sum is an estimate if any of them is."""
    found = [measure(*part) for part in parts]
    errors = [each.distortion_error for each in found if each.distortion_error is not None]
    return Measurement(
        math.fsum(each.distortion for each in found),
        np.concatenate([each.counts for each in found]),
        math.fsum(errors) if len(errors) == len(found) else None,
    )
