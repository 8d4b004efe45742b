"""What the public functions return. Distortions are mean squared errors per vector."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from vqdesign.arrays import Floats, Indices
from vqdesign.codes.code import TableCode
from vqdesign.formats.names import Names

UNPROVEN = {"lower_bound": None, "ratio": None, "certified": False}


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


@dataclass(frozen=True, kw_only=True, eq=False)
class Design(Evaluation):
    """A (K, d) codebook, and the whole `code`, which also has any column weights.

    Where the code has several tables, `codebook` is the code too, and `counts` runs through them
    in turn. The fields from `lower_bound` on are None unless a proof was asked for.
    """

    codebook: Any
    code: TableCode = field(repr=False)
    held_out_distortion: float | None = field(default=None, repr=False)
    lower_bound: float | None = None
    ratio: float | None = None
    certified: bool | None = None
    advice: str | None = field(default=None, repr=False)
    certificate: Any = field(default=None, repr=False)


def labelled(design: Design, columns: Names) -> Design:
    """Return the design with a code and a certificate that know the names of their columns."""
    code = replace(design.code, columns=columns, distortion=design.distortion)
    certificate = design.certificate and replace(design.certificate, columns=columns)
    codebook = design.codebook if code.kind == "plain" else code
    return replace(design, code=code, codebook=codebook, certificate=certificate)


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
