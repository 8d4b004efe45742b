"""What a certificate claims, and the check of that claim against the data."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

from vqdesign.arrays import Floats
from vqdesign.check.step import Step
from vqdesign.data.dataset import Bounded, Dataset
from vqdesign.data.quantizer import Measurement
from vqdesign.data.rounding import below
from vqdesign.errors import SOURCE, InputError, option
from vqdesign.formats.code_file import Record
from vqdesign.wording import percent, proven

# A later release may add in another order, and must still accept this one's figures.
_AGREEMENT = 1e-9
# The other kinds of claim, each by the field that only it has in a certificate.
CLAIMS: "dict[str, type[Claim]]" = {}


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

    holds_codebook: ClassVar[bool] = True

    def __init_subclass__(cls, own_field: str) -> None:
        CLAIMS[own_field] = cls

    @property
    def ratio(self) -> float:
        return ratio(self.distortion, self.lower_bound)

    def record(self) -> Record | None:
        """Return the code as its own file holds it, unless `codebook` is all of its tables."""
        return None

    def measure(self, data: Dataset) -> Bounded:
        """Measure the codebook, and give a rigorous upper bound on its distortion."""
        return data.bound_codebook(self.codebook, self.distortion)

    def bound(self, data: Dataset, proof: Step) -> float:
        """Return the lower bound on the distortion that `proof` gives."""
        return proof.distortion_bound(data, len(self.codebook))


def ratio(distortion: float, lower_bound: float) -> float:
    """Return distortion ÷ lower bound. Zero distortion has ratio 1."""
    return distortion / lower_bound if lower_bound else math.inf if distortion else 1.0


def proves(ceiling: float, lower_bound: float, epsilon: float) -> bool:
    """Return whether ceiling ≤ (1 + epsilon) × lower_bound, whatever the rounding."""
    return ceiling <= below((1 + epsilon) * lower_bound, 2)


def check(
    data: Dataset, claim: Claim, proof: Step, wanted: float | None = None
) -> tuple[Claim, Measurement]:
    """Recompute the claim from the data and return it, or raise InputError with the cause.

    It must also prove the `wanted` epsilon, which then takes the place of its own.
    """
    d = claim.codebook.shape[1]
    if d != data.d:
        way_out = f"; give its {SOURCE} with {option('dim', d)}" * proof.for_distribution
        raise InputError(f"it is for vectors of {d} values, but these have {data.d}{way_out}")
    if claim.fingerprint != data.fingerprint:
        same = SOURCE if proof.for_distribution else "rows, columns and weights"
        raise InputError(
            f"it is for other data (fingerprint {claim.fingerprint}, not {data.fingerprint}); "
            f"give the same {same}"
        )
    measured, ceiling = claim.measure(data)
    tolerance, lower_bound = data.tolerance(measured, claim.distortion), claim.bound(data, proof)
    return confirm(claim, measured.distortion, tolerance, ceiling, lower_bound, wanted), measured


def confirm(
    claim: Claim,
    distortion: float,
    tolerance: float,
    ceiling: float,
    lower_bound: float,
    wanted: float | None,
) -> Claim:
    """Return the claim with its recomputed figures, or raise InputError unless they bear it out.

    `ceiling` is a rigorous upper bound on `distortion`, which may be `tolerance` from the claimed
    one.
    """
    if not math.isclose(distortion, claim.distortion, rel_tol=_AGREEMENT, abs_tol=tolerance):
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
