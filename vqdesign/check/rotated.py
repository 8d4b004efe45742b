"""Claims about product codes behind a rotation R, which decode to Rᵀc for a product codeword c.

R is a matrix of floats, so it is orthogonal only within η ≥ ‖RRᵀ − I‖₂. Whatever the encoder,

    |x − Rᵀc|² = |Rᵀ(R⁻ᵀx − c)|² ≥ (1 − η) |R⁻ᵀx − c|².

So it is enough to bound product codes on the rows R⁻ᵀx. The proofs are about the computed rows Rx,
which lie near those. Every singular value σ of R has |1/σ − σ| ≤ 2η, so |R⁻ᵀx − Rx| ≤ 2η|x|, and
rounding the product moves a row by at most γ ‖R‖_F |x|, where γ is the error of a sum of d terms.
"""

import math
from dataclasses import dataclass

import numpy as np

from vqdesign.arrays import Floats, Indices, Numbers
from vqdesign.check.parts import PartsClaim, proofs_in
from vqdesign.check.step import Step, is_array, require
from vqdesign.data.dataset import Bounded, Dataset
from vqdesign.data.quantizer import Encoder
from vqdesign.data.rounding import TINY, above, below, bound_before_moving, margin
from vqdesign.kernels.linalg import product


@dataclass(frozen=True)
class RotatedClaim(PartsClaim, own_field="rotation"):
    """As `PartsClaim`, among product codes behind this (d, d) `rotation`, whose rows are the axes.

    The fingerprint is that of the rows before the rotation: scaled to length 1, if `on_sphere`.
    """

    rotation: Floats
    on_sphere: bool

    def measure(self, data: Dataset) -> Bounded:
        self.departure()
        require(data.has_rows, "rows, for a rotated code")
        return data.bound_quantizer(_RoundTrip(self), None)

    def bound(self, data: Dataset, proof: Step) -> float:
        return self.bound_from(data, data.mapped(Rotating(self.rotation)), proof)

    def bound_from(self, data: Dataset, rotated: Dataset, proof: Step) -> float:
        """As `bound`, for a caller that has the rotated rows already."""
        parts, departure, d = self.parts(), self.departure(), data.d
        # Rows that the rotation made equal had their weights added.
        merged = 8 if data.in_memory is None else len(data.in_memory.rows)
        least = below(rotated.bound_product(parts, proofs_in(proof, len(parts))), 2 * merged)
        share = above(2 * departure + margin(d) * math.sqrt(2 * d), 4)
        mean_square = data.bound_codebook(np.zeros((1, d))).ceiling
        moved = above(share * share * mean_square + TINY, 4)
        return below(bound_before_moving(least, moved) * (1 - departure), 2)

    def departure(self) -> float:
        """Return η, from the Frobenius norm of the computed RRᵀ − I and its own rounding."""
        matrix, d = self.rotation, self.codebook.shape[1]
        require(self.column_weights is None and isinstance(self.on_sphere, bool), "a plain metric")
        require(is_array(matrix, np.float64, (d, d)) and (np.abs(matrix) <= 2).all(), "a rotation")
        excess = product(matrix, matrix.T) - np.eye(d)
        computed = math.sqrt(above(float((excess * excess).sum()), d * d))
        # No row is longer than √2, or the next test fails. So no entry is out by more than 2γ.
        departure = above(computed + 2 * d * margin(d), 4)
        require(departure < 0.25, "a rotation that is orthogonal")
        return departure


@dataclass(frozen=True)
class Rotating:
    """From rows x to the computed rows Rx."""

    matrix: Floats

    def __call__(self, rows: Numbers) -> Floats:
        return product(np.asarray(rows, np.float64), self.matrix.T)


@dataclass(frozen=True)
class _RoundTrip:
    """The claim's code as a `Quantizer`, with each row's error from what it decodes to."""

    claim: RotatedClaim

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.claim.sizes

    def parts(self) -> None:
        return None

    def encoder(self) -> Encoder:
        inner, parts, matrix = self.claim.encoder(), self.claim.parts(), self.claim.rotation

        def encode(rows: Numbers) -> tuple[Indices, Floats]:
            indices = inner(Rotating(matrix)(rows))[0]
            chosen = [part.codebook[own] for part, own in zip(parts, indices.T, strict=True)]
            gaps = rows - product(np.hstack(chosen), matrix)
            # Underflow must not hide an error.
            return indices, np.maximum((gaps * gaps).sum(axis=1), math.ulp(0) * gaps.any(axis=1))

        return encode
