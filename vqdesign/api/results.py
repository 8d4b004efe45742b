"""What the public functions return. Distortions are mean squared errors per vector."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from vqdesign.arrays import Floats, Indices
from vqdesign.codes.code import Code

if TYPE_CHECKING:
    from vqdesign.check.certificate import Certificate
    from vqdesign.check.verdict import Verdict


def proof_facts(verdict: "Verdict | None") -> dict[str, Any]:
    """Return the report's fields about a proof, or about the lack of one."""
    return verdict.facts() if verdict else {"lower_bound": None, "ratio": None, "certified": False}


@dataclass(frozen=True, kw_only=True, eq=False)
class Result:
    facts: dict[str, Any] = field(repr=False)
    stage_seconds: dict[str, float] = field(repr=False)

    def report(self) -> dict[str, Any]:
        """Return the JSON report. Only its last two fields differ between runs."""
        seconds = dict(self.stage_seconds)
        return {**self.facts, "seconds": sum(seconds.values()), "stage_seconds": seconds}


@dataclass(frozen=True, kw_only=True, eq=False)
class Evaluation(Result):
    """How a codebook codes a set. `counts` is the weight of the rows nearest to each codeword.

    On a source, the true distortion may be lower by `distortion_error`; None marks an estimate.
    """

    distortion: float
    counts: Floats = field(repr=False)
    distortion_error: float | None = field(default=0.0, repr=False)

    @property
    def distortions(self) -> dict[str, float]:
        """The distortion of each decoder by its name, if the code names its decoders."""
        return {each["name"]: each["distortion"] for each in self.facts.get("decoders", ())}


@dataclass(frozen=True, kw_only=True, eq=False)
class Proven(Result):
    """A `code`, and what is proven about it. Without an epsilon, each of those is None."""

    code: Code = field(repr=False)
    verdict: "Verdict | None" = None

    @property
    def codebook(self) -> "Floats | Code":
        """The (K, d) array of codewords. Where the code has several tables, the code itself."""
        return self.code.codebook

    @property
    def lower_bound(self) -> float | None:
        """No code of this size and kind has a lower distortion."""
        return self.verdict.lower_bound if self.verdict else None

    @property
    def ratio(self) -> float | None:
        """The distortion ÷ `lower_bound`."""
        return self.verdict.ratio if self.verdict else None

    @property
    def certified(self) -> bool | None:
        """Whether `ratio` is proven to be at most 1 + epsilon."""
        return self.verdict.certified if self.verdict else None

    @property
    def advice(self) -> str | None:
        """What would help, if it is not certified."""
        return self.verdict.facts()["advice"] if self.verdict else None

    @property
    def certificate(self) -> "Certificate | None":
        """The proof, for `verify`. Its `to_bytes()` is the file."""
        found = self.verdict.certificate if self.verdict else None
        return found and replace(found, columns=self.code.columns)


@dataclass(frozen=True, kw_only=True, eq=False)
class Design(Evaluation, Proven):
    """A code, how it codes its training set, and any proof."""

    held_out_distortion: float | None = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True, eq=False)
class Bracket(Result):
    """The least distortion of any K codewords lies between the two bounds."""

    lower_bound: float
    upper_bound: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Points(Result):
    """A stage's points, with their weights and parts of the distortion where it has them."""

    points: Floats
    weights: Floats | None = None
    distortions: Floats | None = None
    # The cell of each row of the TrainingSet, in an adaptive partition.
    row_cells: Indices | None = field(default=None, repr=False)

    def table(self) -> tuple[list[str], Floats]:
        """Return the column names and the values that the stage's command prints."""
        extras = {"weight": self.weights, "distortion": self.distortions}
        present = {name: column for name, column in extras.items() if column is not None}
        names = [f"x{axis + 1}" for axis in range(self.points.shape[1])]
        return [*names, *present], np.column_stack([self.points, *present.values()])
