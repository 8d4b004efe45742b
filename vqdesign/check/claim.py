"""What a certificate claims, and the check of that claim against the data."""

import math
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from vqdesign.api.datasets import Data
from vqdesign.arrays import Floats
from vqdesign.check.rounding import TINY, above, below, require
from vqdesign.check.spread import ZeroBound
from vqdesign.data.measurement import Measurement, measure, tally
from vqdesign.data.training import TrainingSet
from vqdesign.distributions.bounds import CornerBound, distortion_ceiling, source_ceiling
from vqdesign.distributions.measure import integrated
from vqdesign.distributions.source import Source
from vqdesign.errors import InputError
from vqdesign.kernels.nearest import nearest
from vqdesign.streaming.bounds import StreamedBound
from vqdesign.streaming.dataset import StreamedSet
from vqdesign.wording import percent, proven

# A later release may add in another order, and must still accept this one's figures.
_AGREEMENT = 1e-9
COARSEST = 0.01  # the share by which boxes may overstate a distortion on a source


class Node(Protocol):
    """A step of a proof: a frozen dataclass of numbers, arrays and other nodes."""

    def bound(self, rows: Floats, weights: Floats, k: int) -> float:
        """Return a rigorous lower bound on the weighted SSE of any k codewords."""


@dataclass(frozen=True)
class Claim:
    """No codebook of this size has a distortion below `lower_bound` on these rows.

    `epsilon` is None, or a further claim: `distortion` is within 1 + epsilon of that bound.
    """

    fingerprint: str
    codebook: Floats
    distortion: float
    lower_bound: float
    epsilon: float | None

    @property
    def ratio(self) -> float:
        return ratio(self.distortion, self.lower_bound)

    def measure(self, data: Data) -> tuple[Measurement, float]:
        """Measure the codebook, and give a rigorous upper bound on its distortion."""
        measured, ceiling = measure_and_ceiling(data, self.codebook)
        if not isinstance(data, Source) or measured.distortion <= self.distortion:
            return measured, ceiling
        found = integrated(data, self.codebook, finest=True)  # as the claim's release may have
        ceiling = source_ceiling(data, found.distortion, found.boxes)
        return Measurement(found.distortion, found.masses.copy(), found.doubt), ceiling

    def bound(self, data: Data, proof: Node) -> float:
        """Return the lower bound on the distortion that `proof` gives."""
        return least_distortion(data, len(self.codebook), proof)


def least_distortion(data: Data, k: int, proof: Node) -> float:
    """Return the lower bound that `proof` gives on the distortion of any k codewords."""
    if isinstance(data, StreamedSet):
        require(isinstance(proof, StreamedBound | ZeroBound), "a step for a streamed set")
        return proof.streamed_bound(data, k) if isinstance(proof, StreamedBound) else 0.0
    if not isinstance(data, Source):
        return per_vector(data, proof.bound(data.rows, data.weights, k))
    require(isinstance(proof, CornerBound | ZeroBound), "a grid on the source")
    return proof.source_bound(data, k) if isinstance(proof, CornerBound) else 0.0


def ratio(distortion: float, lower_bound: float) -> float:
    """Return distortion ÷ lower bound. Zero distortion has ratio 1."""
    return distortion / lower_bound if lower_bound else math.inf if distortion else 1.0


def per_vector(data: TrainingSet, sse_bound: float) -> float:
    """Turn a lower bound on the SSE into one on the distortion."""
    return below(sse_bound / data.total_weight, len(data.rows))


def measure_and_ceiling(data: Data, codebook: Floats) -> tuple[Measurement, float]:
    """Measure the codebook, and give a rigorous upper bound on its distortion."""
    if isinstance(data, Source):
        return measure(data, codebook), distortion_ceiling(data, codebook)
    if isinstance(data, StreamedSet):  # its sum of the rows' errors is exact
        measured = measure(data, codebook)
        return measured, above(measured.distortion, data.d + 4)
    labels, errors = nearest(data.rows, codebook)
    measured = tally(data, len(codebook), labels, errors)
    if measured.distortion == 0 and np.array_equal(data.rows, codebook[labels]):
        return measured, 0.0
    ceiling = measured.distortion + TINY / data.total_weight
    return measured, above(ceiling, 2 * len(labels) + data.d + 4)


def proves(ceiling: float, lower_bound: float, epsilon: float) -> bool:
    """Return whether ceiling ≤ (1 + epsilon) × lower_bound, whatever the rounding."""
    return ceiling <= below((1 + epsilon) * lower_bound, 2)


def check(
    data: Data, claim: Claim, proof: Node, wanted: float | None = None
) -> tuple[Claim, Measurement]:
    """Recompute the claim from the data and return it, or raise InputError with the cause.

    It must also prove the `wanted` epsilon, which then takes the place of its own.
    """
    d = claim.codebook.shape[1]
    for_source = isinstance(proof, CornerBound)
    if d != data.d:
        way_out = f"; give its --source with --dim {d}" * for_source
        raise InputError(f"it is for vectors of {d} values, but these have {data.d}{way_out}")
    if claim.fingerprint != data.fingerprint:
        raise InputError(
            f"it is for other data (fingerprint {claim.fingerprint}, not {data.fingerprint}); "
            + (
                "give the same --source"
                if for_source or isinstance(data, Source)
                else "give the same rows, columns and weights"
            )
        )
    measured, ceiling = claim.measure(data)
    doubt = measured.distortion_error or 0.0
    if isinstance(data, Source):  # the claim's release may have cut it into coarser boxes
        doubt = max(doubt, min(claim.distortion - measured.distortion, COARSEST * claim.distortion))
    lower_bound = claim.bound(data, proof)
    return confirm(claim, measured.distortion, doubt, ceiling, lower_bound, wanted), measured


def confirm(
    claim: Claim,
    distortion: float,
    doubt: float,
    ceiling: float,
    lower_bound: float,
    wanted: float | None,
) -> Claim:
    """Return the claim with its recomputed figures, or raise InputError unless they bear it out."""
    if not math.isclose(distortion, claim.distortion, rel_tol=_AGREEMENT, abs_tol=doubt):
        raise InputError(
            f"it claims a distortion of {claim.distortion!r}, but its codebook has {distortion!r}"
        )
    if not claim.lower_bound <= lower_bound * (1 + _AGREEMENT):
        size = f" for {len(claim.codebook)} codewords" * bool(claim.codebook.size)
        raise InputError(
            f"it claims a lower bound of {claim.lower_bound!r}{size}, "
            f"but proves only {lower_bound!r}"
        )
    for epsilon in (claim.epsilon, wanted):
        if epsilon is not None and not proves(ceiling, lower_bound, epsilon):
            raise InputError(
                f"it does not prove the code within {percent(epsilon)} of the optimum; "
                + proven(ratio(ceiling, lower_bound))
            )
    epsilon = wanted or claim.epsilon
    return replace(claim, distortion=distortion, lower_bound=lower_bound, epsilon=epsilon)
