"""The outcome of trying to prove, or of checking, that a code is near the optimum."""

from dataclasses import dataclass, field, replace
from typing import Any

from vqdesign.check.certificate import Certificate
from vqdesign.check.claim import Claim, proves, ratio
from vqdesign.check.step import Step
from vqdesign.errors import Message


@dataclass(frozen=True, kw_only=True, eq=False)
class Verdict:
    """No code of its class has a distortion below `lower_bound`.

    `certified` says that the code's own `distortion` is proven within 1 + epsilon of that, and if
    not, `advice` says what would help, as marked text (see `errors`). The class is all codebooks
    of its size, unless `among` names another. Where the distortion is only an estimate, there is
    no bound.
    """

    distortion: float
    lower_bound: float | None
    certified: bool = False
    advice: str = field(default="", repr=False)
    among: str | None = field(default=None, repr=False)
    certificate_bytes: bytes | None = field(default=None, repr=False)

    @classmethod
    def on(cls, claim: Claim, among: str | None = None) -> "Verdict":
        """Return the verdict that a claim states. The caller has proven or checked it."""
        return cls(
            distortion=claim.distortion,
            lower_bound=claim.lower_bound,
            certified=claim.epsilon is not None,
            among=among,
        )

    @classmethod
    def unproven(cls, distortion: float, advice: str, among: str | None = None) -> "Verdict":
        """Return the verdict on a code about which nothing is proven yet."""
        return cls(distortion=distortion, lower_bound=None, advice=advice, among=among)

    @property
    def ratio(self) -> float | None:
        return None if self.lower_bound is None else ratio(self.distortion, self.lower_bound)

    @property
    def certificate(self) -> Certificate | None:
        stored = self.certificate_bytes
        return None if stored is None else Certificate.from_bytes(stored)

    @property
    def step(self) -> Step:
        """The proof in its certificate, for use inside a larger one."""
        certificate = self.certificate
        assert certificate is not None, "nothing was proven"
        return certificate.proof

    def facts(self) -> dict[str, Any]:
        """Return the fields that a report gives about a proof."""
        return {
            "lower_bound": self.lower_bound,
            "ratio": self.ratio,
            "certified": self.certified,
            "advice": None if self.certified else Message(self.advice),
            **({} if self.among is None else {"bound_among": self.among}),
        }


def judge(claim: Claim, step: Step, ceiling: float, epsilon: float) -> Verdict:
    """Return the verdict on a claim that `step` proves, with its certificate.

    That also claims `epsilon`, if the upper bound `ceiling` is within it.
    """
    claim = replace(claim, epsilon=epsilon if proves(ceiling, claim.lower_bound, epsilon) else None)
    return replace(Verdict.on(claim), certificate_bytes=Certificate(claim, step).to_bytes())
