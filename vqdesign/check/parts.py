"""Claims about product codes and weighted columns: the parts' bounds add up.

A product code's error is the sum of its parts' errors, and each part has K codewords of its own.
Column weights stretch each axis, and the bound allows for the rounding of the stretched rows.
"""

import math
from dataclasses import dataclass

import numpy as np

from vqdesign.api.datasets import Data
from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.check.claim import Claim, Node, least_distortion, per_vector
from vqdesign.check.moved import bound_before_moving
from vqdesign.check.rounding import TINY, above, below, is_array, margin, require
from vqdesign.data.columns import as_column_weights, spans_of, weights_in
from vqdesign.data.measurement import Measurement
from vqdesign.data.parts import measure_parts, part_of, source_parts
from vqdesign.data.training import TrainingSet
from vqdesign.distributions.bounds import distortion_ceiling
from vqdesign.distributions.source import Source
from vqdesign.kernels.nearest import nearest
from vqdesign.streaming.dataset import Assign, StreamedSet


@dataclass(frozen=True)
class PartProofs:
    """A proof for each part. It says nothing about codebooks that are not products."""

    proofs: tuple[Node, ...]

    def bound(self, rows: Floats, weights: Floats, k: int) -> float:
        require(False, "a claim about parts")
        return 0.0


@dataclass(frozen=True)
class PartsClaim(Claim):
    """As `Claim`, but among product codes whose parts have these widths.

    `codebook` holds their tables side by side. One part is a plain codebook.
    """

    widths: Ints
    column_weights: Floats | None

    def parts(self) -> list[tuple[slice, Floats | None]]:
        """Return each part's columns, and their weights."""
        d, widths, weights = self.codebook.shape[1], self.widths, self.column_weights
        require(is_array(widths, np.int64, (None,)), "the widths of its parts")
        require((widths > 0).all() and sum(widths.tolist()) == d, "parts that cover the columns")
        if weights is not None:
            require(is_array(weights, np.float64, (d,)), "a weight for each column")
            as_column_weights(weights, d)
        return [(span, weights_in(weights, span)) for span in spans_of(tuple(widths.tolist()))]

    def measure(self, data: Data) -> tuple[Measurement, float]:
        if isinstance(data, Source):
            parts = self._source_parts(data)
            ceiling = math.fsum(distortion_ceiling(*part) for part in parts)
            return measure_parts(parts), above(ceiling, 8)
        return mean_error(
            data, self, (len(self.codebook),) * len(self.parts()), self.column_weights
        )

    def __call__(self, rows: Floats) -> tuple[Indices, Floats]:
        """Code the rows. A row that is not its codeword has an error above 0."""
        errors, indices = np.zeros(len(rows)), []
        for span, weights in self.parts():
            own, table = rows[:, span], self.codebook[:, span].copy()
            labels, squares = nearest(own, table, column_weights=weights)
            if len(zeros := np.flatnonzero(squares == 0)):
                squares[zeros] = math.ulp(0) * (own[zeros] != table[labels[zeros]]).any(axis=1)
            errors += squares
            indices.append(labels)
        return np.column_stack(indices), errors

    def bound(self, data: Data, proof: Node) -> float:
        parts, sse = self.parts(), 0.0
        proofs = proof.proofs if isinstance(proof, PartProofs) else None
        require(isinstance(proofs, tuple) and len(proofs) == len(parts), "a proof for each part")
        if isinstance(data, Source):
            pairs = zip(self._source_parts(data), proofs or (), strict=True)
            bounds = (least_distortion(part, len(table), node) for (part, table), node in pairs)
            return below(math.fsum(bounds), 1)
        require(all(hasattr(node, "bound") for node in proofs or ()), "a proof for each part")
        if isinstance(data, StreamedSet):
            pieces = zip(parts, proofs or (), strict=True)
            bounds = (self._streamed_part(data, *part, node) for part, node in pieces)
            return below(math.fsum(bounds), 1)
        for (span, weights), node in zip(parts, proofs or (), strict=True):
            part = part_of(data, span, weights)
            own = node.bound(part.rows, part.weights, len(self.codebook))
            sse += own if weights is None else _unstretched(part, own)
        # Rows that are equal in a part had their weights added.
        return per_vector(data, below(sse, len(data.rows) + len(parts)))

    def _streamed_part(
        self, data: StreamedSet, span: slice, weights: Floats | None, node: Node
    ) -> float:
        """A part that fits memory has weights that were rounded as they were gathered."""
        least = below(least_distortion(part_of(data, span, weights), len(self.codebook), node), 8)
        if weights is None:
            return least
        reach = np.maximum(np.abs(data.survey.low), np.abs(data.survey.high))[span]
        lengths = above(float((reach * reach * weights).sum()) + TINY, data.d + 8)
        return bound_before_moving(least, above(margin(0) ** 2 * lengths, 2))

    def _source_parts(self, source: Source) -> list[tuple[Source, Floats]]:
        tables = [self.codebook[:, span].copy() for span, _ in self.parts()]
        return source_parts(source, tables, self.column_weights)


def mean_error(
    data: TrainingSet | StreamedSet, encode: Assign, sizes: tuple[int, ...], weights: Floats | None
) -> tuple[Measurement, float]:
    """Measure the rows' computed squared errors, and give an upper bound on their true mean.

    `encode` must give an error above 0 to every row that it does not code exactly.
    """
    if isinstance(data, StreamedSet):  # its sum of the rows' errors is exact
        counts, total = data.count(encode, sizes)
        distortion, inexact, terms = data.per_vector(total), total > 0, 2
    else:
        indices, errors = encode(data.rows)
        tallies = zip(indices.T, sizes, strict=True)
        counts = np.concatenate([np.bincount(own, data.weights, k) for own, k in tallies])
        distortion = float((errors * data.weights).sum()) / data.total_weight
        inexact, terms = bool(errors.any()), len(errors)
    underflow = TINY * (1 if weights is None else max(weights.max(), 1)) + TINY / data.total_weight
    ceiling = above(distortion + underflow, 2 * terms + 2 * data.d + 6) if inexact else 0.0
    return Measurement(distortion, counts), ceiling


def _unstretched(part: TrainingSet, sse: float) -> float:
    """Allow for the two roundings in each stretched value: a square root and a product."""
    lengths = float(((part.rows * part.rows).sum(axis=1) * part.weights).sum())
    lengths = above(lengths + TINY * part.total_weight, len(part.rows) + part.d + 2)
    return bound_before_moving(sse, above(margin(0) ** 2 * lengths, 2))
