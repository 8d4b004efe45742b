"""Prove how near the optimum a code is, from a proof for each of its parts."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vqdesign.api.datasets import Data
from vqdesign.arrays import Floats, Indices
from vqdesign.check.certificate import Certificate
from vqdesign.check.claim import Node, proves, ratio
from vqdesign.check.parts import PartProofs, PartsClaim, mean_error
from vqdesign.codes.code import TableCode
from vqdesign.codes.measure import measure_code
from vqdesign.codes.training.table import each_part, unstretch
from vqdesign.data.columns import stretch, weights_in
from vqdesign.data.parts import part_of
from vqdesign.data.training import TrainingSet
from vqdesign.distributions.prove import beyond_boxes
from vqdesign.distributions.source import Source
from vqdesign.errors import InputError
from vqdesign.routes import prove_given
from vqdesign.staging import Settings
from vqdesign.streaming.dataset import StreamedSet

_MOST_SUMS = 4096


@dataclass(frozen=True)
class CodeProof:
    """A residual code's has no certificate."""

    code: TableCode
    distortion: float
    lower_bound: float
    certified: bool
    advice: str
    certificate: Certificate | None = None
    estimated: bool = False  # then nothing is proven

    def verdict(self) -> dict[str, Any]:
        return {
            "lower_bound": None if self.estimated else self.lower_bound,
            "ratio": None if self.estimated else ratio(self.distortion, self.lower_bound),
            "certified": self.certified,
            "advice": None if self.certified else self.advice or "raise --effort or --epsilon",
        }


def prove_code(
    data: Data, code: TableCode, epsilon: float, effort: str, *, improve: bool
) -> CodeProof:
    """With `improve`, a better table that a part's proof comes upon takes that part's place."""
    if isinstance(data, Source) and (way := _only_estimated(code)):
        return CodeProof(code, measure_code(data, code).distortion, 0.0, False, way, None, True)
    if code.kind == "residual" and not isinstance(data, Source):
        return _prove_sums(data, code, epsilon, effort)
    if len(set(code.sizes)) > 1:
        raise InputError(f"a proof needs all parts to have one size, and these have {code.sizes}")

    def prove_part(number: int) -> tuple[Floats, Node, str]:
        table, span = code.tables[number], code.spans[number]
        weights = weights_in(code.column_weights, span)
        words = stretch(table, weights)
        proof = prove_given(part_of(data, span, weights), words, epsilon, effort, improve=improve)
        if not np.array_equal(proof.codebook, words):
            table = unstretch(proof.codebook, data, span, weights, Settings(len(table)))
        place = f"in part {number + 1}, " if code.kind == "product" else ""
        return table, proof.certificate.proof, proof.advice and place + proof.advice

    parts = each_part("prove", prove_part, range(len(code.tables)), isinstance(data, StreamedSet))
    tables, nodes, advice = zip(*parts, strict=True)
    widths, node = np.array(code.widths, np.int64), PartProofs(nodes)
    claim = PartsClaim(data.fingerprint, np.hstack(tables), 0, 0, None, widths, code.column_weights)
    (measured, ceiling), lower_bound = claim.measure(data), claim.bound(data, node)
    certified = proves(ceiling, lower_bound, epsilon)
    claim = replace(
        claim,
        distortion=measured.distortion,
        lower_bound=lower_bound,
        epsilon=epsilon if certified else None,
    )
    return CodeProof(
        replace(code, tables=tables),
        measured.distortion,
        lower_bound,
        certified,
        next(filter(None, advice), ""),
        Certificate(claim, node),
    )


def _only_estimated(code: TableCode) -> str:
    """Return advice if the code's distortion on a source is only an estimate."""
    if code.kind == "residual":
        return "on a source, a residual code's distortion is only an estimate: use no --epsilon"
    return next(filter(None, (beyond_boxes(*table.shape) for table in code.tables)), "")


@dataclass(frozen=True)
class _Decoded:
    """Gives each row its error from what it decodes to, which is above 0 unless they are equal."""

    code: TableCode

    def __call__(self, rows: Floats) -> tuple[Indices, Floats]:
        indices, weights = self.code.encoder()(rows)[0], self.code.column_weights
        gaps = rows - self.code.decode(indices)
        squares = (gaps * gaps * (1 if weights is None else weights)).sum(axis=1)
        return indices, np.maximum(squares, math.ulp(0) * gaps.any(axis=1))


def _prove_sums(
    data: TrainingSet | StreamedSet, code: TableCode, epsilon: float, effort: str
) -> CodeProof:
    """A residual code is a codebook of all its sums, so none beats the best codebook that large."""
    weights, count = code.column_weights, math.prod(code.sizes)
    measured, ceiling = mean_error(data, _Decoded(code), code.sizes, weights)
    lower_bound = 0.0
    advice = "a residual code is held to the best plain codebook of its rate"
    if isinstance(data, TrainingSet) and count >= len(data.rows):
        advice += ", which here could hold every row"
    elif count > _MOST_SUMS:
        advice += f", which is bounded only up to {_MOST_SUMS} codewords"
    elif ceiling:
        sums = code.decode(np.indices(code.sizes, np.int32).reshape(len(code.sizes), -1).T)
        flat = TableCode("plain", (sums,), weights)
        # An exhaustive search of the sums does better than the code's own, by this factor.
        head_start = measure_code(data, flat).distortion / ceiling
        wanted = (1 + epsilon) * head_start - 1
        proof = prove_code(data, flat, wanted if wanted > 0 else epsilon, effort, improve=False)
        lower_bound, advice = proof.lower_bound, f"{advice}: raise --beam, --effort or --epsilon"
    certified = proves(ceiling, lower_bound, epsilon)
    return CodeProof(code, measured.distortion, lower_bound, certified, advice)
