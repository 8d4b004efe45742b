"""Claims about product codes and weighted columns: the parts' bounds add up.

A product code's error is the sum of its parts' errors, and each part has K codewords of its own.
Column weights scale each axis, and the bound allows for the rounding of the scaled rows.
"""

import math
from dataclasses import dataclass

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints, Numbers
from vqdesign.check.claim import Claim
from vqdesign.check.step import Step, is_array, malformed, require
from vqdesign.data.columns import as_column_weights, spans_of, weights_in
from vqdesign.data.dataset import Bounded, Dataset
from vqdesign.data.quantizer import Encoder, Part
from vqdesign.kernels.nearest import nearest


@dataclass(frozen=True)
class PartProofs(Step, kind="parts"):
    """A proof for each part. It says nothing about codebooks that are not products."""

    proofs: tuple[Step, ...]

    @property
    def for_distribution(self) -> bool:  # type: ignore[override]
        listed = self.proofs if isinstance(self.proofs, tuple) else ()
        return any(isinstance(step, Step) and step.for_distribution for step in listed)

    def bound(self, rows: Floats, weights: Floats, k: int) -> float:
        raise malformed("a claim about parts")


def proofs_in(proof: Step, count: int, of: str = "part") -> tuple[Step, ...]:
    """Return the proofs of `count` parts, or refuse a step that does not hold them."""
    proofs = proof.proofs if isinstance(proof, PartProofs) else None
    if not (isinstance(proofs, tuple) and [isinstance(p, Step) for p in proofs] == [True] * count):
        raise malformed(f"a proof for each {of}")
    return proofs


@dataclass(frozen=True)
class PartsClaim(Claim, own_field="widths"):
    """As `Claim`, but among product codes whose parts have these widths.

    `codebook` holds their tables side by side. One part is a plain codebook. The claim is its own
    `Quantizer`, so that checking it trusts no encoder from `codes/`.
    """

    widths: Ints
    column_weights: Floats | None

    def measure(self, data: Dataset) -> Bounded:
        return data.bound_quantizer(self, self.column_weights)

    def bound(self, data: Dataset, proof: Step) -> float:
        parts = self.parts()
        return data.bound_product(parts, proofs_in(proof, len(parts)))

    @property
    def sizes(self) -> tuple[int, ...]:
        return (len(self.codebook),) * len(self.parts())

    def parts(self) -> list[Part]:
        d, widths, weights = self.codebook.shape[1], self.widths, self.column_weights
        require(is_array(widths, np.int64, (None,)), "the widths of its parts")
        require((widths > 0).all() and sum(widths.tolist()) == d, "parts that cover the columns")
        if weights is not None:
            require(is_array(weights, np.float64, (d,)), "a weight for each column")
            as_column_weights(weights, d)
        spans = spans_of(tuple(widths.tolist()))
        return [Part(own, weights_in(weights, own), self.codebook[:, own].copy()) for own in spans]

    def encoder(self) -> Encoder:
        parts = self.parts()

        def encode(rows: Numbers) -> tuple[Indices, Floats]:
            errors, indices = np.zeros(len(rows)), []
            for span, weights, table in parts:
                own = rows[:, span]
                labels, squares = nearest(own, table, column_weights=weights)
                if len(zeros := np.flatnonzero(squares == 0)):  # underflow must not hide an error
                    squares[zeros] = math.ulp(0) * (own[zeros] != table[labels[zeros]]).any(axis=1)
                errors += squares
                indices.append(labels)
            return np.column_stack(indices), errors

        return encode
