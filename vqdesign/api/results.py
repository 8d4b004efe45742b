"""What the public functions return. Distortions are mean squared errors per vector."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from vqdesign.arrays import Floats, Indices
from vqdesign.codes.code import Code

if TYPE_CHECKING:
    from vqdesign.check.certificate import Certificate
    from vqdesign.check.verdict import Verdict
    from vqdesign.data.dataset import Dataset
    from vqdesign.data.quantizer import Measurement


def proof_facts(verdict: Verdict | None) -> dict[str, Any]:
    """Return the report's fields about a proof, or about the lack of one."""
    return verdict.facts() if verdict else {"lower_bound": None, "ratio": None, "certified": False}


def reported(read: Callable[[dict[str, Any]], Any], shown: bool = True) -> Any:
    """Declare a field of a result that is read from its `facts`, so that one place holds it."""
    return field(init=False, repr=shown, default=property(lambda result: read(result.facts)))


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
    """What `evaluate` returns: how well a code codes some vectors.

    Attributes
    ----------
    distortion : float
        The mean squared error per vector.
    counts : array of shape (k,)
        The weight of the rows that each codeword codes. Several tables follow each other.
    distortion_error : float or None
        On a source, how much lower the true distortion may be. None marks an estimate.
    code_length : float or None
        Of an entropy-coded code, the mean bits per vector. The report gives it as `rate`.

    Examples
    --------
    >>> report = vqdesign.evaluate([0, 2, 10, 12], [1, 11]).report()
    >>> report["distortion"], report["rate"], report["counts"]
    (1.0, 1.0, [2, 2])
    """

    distortion: float
    counts: Floats = field(repr=False)
    distortion_error: float | None = field(default=0.0, repr=False)
    code_length: float | None = field(default=None, repr=False)

    @property
    def distortions(self) -> dict[str, float]:
        """The distortion of each decoder by its name, if the code names its decoders."""
        return {each["name"]: each["distortion"] for each in self.facts.get("decoders", ())}


@dataclass(frozen=True, kw_only=True, eq=False)
class Proven(Result):
    """A `code`, and what is proven about it. Without an epsilon, each of those is None."""

    code: Code = field(repr=False)
    verdict: Verdict | None = None

    @property
    def codebook(self) -> Floats | Code:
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
    def certificate(self) -> Certificate | None:
        """The proof, for `verify`. Its `to_bytes()` is the file."""
        found = self.verdict.certificate if self.verdict else None
        return found and replace(found, columns=self.code.columns)


@dataclass(frozen=True, kw_only=True, eq=False)
class Design(Evaluation, Proven):
    """What `design` and `certify` return: a code, how well it codes the data, and any proof.

    Pass it wherever a codebook is wanted.

    Attributes
    ----------
    code : Code
        The whole code, with its column weights and the names of its columns.
    codebook : array of shape (k, d), or Code
        Its codewords or, if it has several tables, the code itself.
    distortion : float
        The mean squared error per vector.
    counts : array of shape (k,)
        The weight of the rows that each codeword codes. Several tables follow each other.
    distortion_error : float or None
        On a source, how much lower the true distortion may be. None marks an estimate.
    code_length : float or None
        With `rate`, the mean bits per vector. The report gives it as `rate`.
    distortion_upper_bound : float or None
        With `measure=False`, the distortion is at most this, and `distortion` itself is None.
    balanced : bool or None
        With `balance`, whether it was reached. If not, the report's `unbalanced_because` says why.
    held_out_distortion : float or None
        The distortion on `validate`.
    original_distortion, original_lower_bound : float or None
        For `files` that `partition` or `reduce` wrote, bounds for the rows that those were made
        from: the distortion is at most the first, and the least possible at least the second.
    lower_bound : float or None
        No code of this size and kind has a lower distortion. This and the rest need an epsilon.
    ratio : float or None
        `distortion` ÷ `lower_bound`.
    certified : bool or None
        Whether `ratio` is proven to be at most 1 + epsilon.
    advice : str or None
        What would help, if it is not certified.
    certificate : Certificate or None
        The proof, for `verify`.

    Examples
    --------
    >>> result = vqdesign.design([0, 2, 10, 12], 2, validate=[3, 9])
    >>> result.distortion, result.held_out_distortion, result.lower_bound
    (1.0, 4.0, None)
    """

    held_out_distortion: float | None = field(default=None, repr=False)
    distortion_upper_bound: float | None = field(default=None, repr=False)

    @property
    def balanced(self) -> bool | None:
        """Whether no cell is heavier than `balance` allows."""
        return self.facts.get("balanced")

    @property
    def original_distortion(self) -> float | None:
        """On the rows that reduced tables were made from, the distortion is at most this."""
        return self.facts.get("original_distortion")

    @property
    def original_lower_bound(self) -> float | None:
        """On those rows, no code of this size and kind has a lower distortion."""
        return self.facts.get("original_lower_bound")


@dataclass(frozen=True, kw_only=True, eq=False)
class Bracket(Result):
    """What `estimate` returns: the least distortion of any K codewords lies between its bounds.

    Attributes
    ----------
    lower_bound, upper_bound : float

    Examples
    --------
    >>> round(vqdesign.estimate([0, 2, 10, 12], 2).upper_bound, 6)
    1.0
    """

    lower_bound: float
    upper_bound: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Points(Result):
    """What `partition`, `net` and `reduce` return.

    Attributes
    ----------
    points : array of shape (m, d)
    weights : array of shape (m,), or None
        The weight of the rows that each point stands for.
    distortions : array of shape (m,), or None
        In a partition, each cell's part of the distortion.

    Examples
    --------
    >>> names, values = vqdesign.reduce([0, 0, 10, 12], 2).table()
    >>> names
    ['x1', 'weight']
    """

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


def design_result(
    data: Dataset,
    settings: dict[str, Any],
    code: Code,
    measured: Measurement,
    verdict: Verdict | None,
    stage_seconds: dict[str, float],
    more: dict[str, Any],
) -> Design:
    """Return a result, and derive its report: the data, `settings`, the figures, then `more`."""
    from vqdesign.codes.facts import figures  # here, so that decoding loads no compiler

    return Design(
        code=replace(code, distortion=measured.distortion),
        **vars(measured),
        verdict=verdict,
        held_out_distortion=more.get("held_out_distortion"),
        facts=data.facts() | settings | figures(data, code, measured) | proof_facts(verdict) | more,
        stage_seconds=stage_seconds,
    )


def unmeasured(result: Design) -> Design:
    """Return the result with its distortion as what it is without an exact pass: an upper bound."""
    bound = result.distortion * (1 + 1e-12)  # another order of the sums may round the other way
    unknown: dict[str, Any] = {"distortion": None}
    facts = result.facts | unknown | {"distortion_per_sample": None, "snr_db": None}
    return replace(
        result,
        code=replace(result.code, **unknown),
        facts=facts | {"distortion_upper_bound": bound},
        distortion_upper_bound=bound,
        **unknown,
    )
