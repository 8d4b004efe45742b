"""Prove how near the optimum any codebook is, and check such a proof."""

from __future__ import annotations

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from vqdesign.api import reference as by_reference
from vqdesign.api.arguments import as_effort, as_epsilon
from vqdesign.api.codes import CodeLike, WeightsLike, as_code, as_context
from vqdesign.api.columns import in_order, names_of, sized
from vqdesign.api.datasets import Vectors, as_dataset
from vqdesign.api.docstrings import shared_parameters
from vqdesign.api.original import reduction_of, with_original
from vqdesign.api.results import Design, Proven, design_result
from vqdesign.check.certificate import Certificate
from vqdesign.check.claim import Claim
from vqdesign.check.parts import PartsClaim
from vqdesign.check.rotated import RotatedClaim
from vqdesign.check.sphere import CosineClaim
from vqdesign.check.verdict import Verdict
from vqdesign.codes import registry
from vqdesign.codes.code import Code
from vqdesign.codes.codebook import Codebook
from vqdesign.codes.context import Context
from vqdesign.codes.rotation import Rotated, Rotation
from vqdesign.codes.tables import compose, transformed
from vqdesign.data.validation import as_count
from vqdesign.errors import InputError, about, option
from vqdesign.formats.artifacts import Artifacts
from vqdesign.formats.checkpoints import keeping
from vqdesign.formats.stream import input_name, open_stream
from vqdesign.formats.suffixes import FilePath
from vqdesign.kernels.pool import using_threads
from vqdesign.spec import Structure
from vqdesign.stopwatch import Stopwatch
from vqdesign.version import VERSION


@dataclass(frozen=True, kw_only=True, eq=False)
class Verified(Proven):
    """What `verify` returns: the figures of a certificate, recomputed.

    Attributes
    ----------
    code : Code
        The code that the certificate is about.
    codebook : array of shape (k, d), or Code
        Its codewords or, if it has several tables, the code itself.
    distortion : float
    lower_bound : float
        No code of this size and kind has a lower distortion.
    ratio : float or None
        `distortion` ÷ `lower_bound`.
    epsilon : float or None
        The ratio is proven to be at most 1 + epsilon. None if only the bound is claimed.
    certified : bool
        Whether there is such an epsilon.

    Examples
    --------
    >>> x = [0, 2, 10, 12]
    >>> checked = vqdesign.verify(x, vqdesign.design(x, 2, epsilon=0.01).certificate)
    >>> checked.distortion, checked.epsilon
    (1.0, 0.01)
    """

    distortion: float
    epsilon: float | None


@shared_parameters
def certify(
    x: Vectors,
    codebook: CodeLike,
    epsilon: float,
    *,
    weights: ArrayLike | None = None,
    effort: str = "normal",
    column_weights: WeightsLike | None = None,
    cosine: bool = False,
    threads: int | None = None,
    artifacts: FilePath | None = None,
) -> Design:
    """Try to prove that a code, from any tool, is within 1 + epsilon of the best.

    The code is left as it is. A product code is compared with others of the same parts. A residual
    or coarse code is compared with any codebook of its rate, and gets no certificate.

    Parameters
    ----------
    {x}
    {codebook}
    epsilon : float
        How far from the least possible distortion it may be; 0.05 is 5%.
    {weights}
    {effort}
    {column_weights}
    {cosine}
    {threads}
    {artifacts}

    Returns
    -------
    Design
        Its `certified` says whether the proof succeeded. Its `lower_bound`, `ratio` and
        `certificate` hold either way.

    Examples
    --------
    >>> vqdesign.certify([0, 2, 10, 12], [1, 11], 0.01).certified
    True
    >>> poor = vqdesign.certify([0, 2, 10, 12], [0, 12], 0.01)
    >>> poor.certified, poor.distortion, poor.lower_bound <= 1
    (False, 2.0, True)
    """
    epsilon, level = as_epsilon(epsilon), as_effort(effort).at_least_fast
    watch, settings = Stopwatch(), {"epsilon": epsilon, "effort": level.value}
    saved = None if artifacts is None else Artifacts(Path(artifacts))
    with using_threads(threads):
        rows = sized(x)
        code = as_code(codebook, rows.d, column_weights, columns=names_of(rows), cosine=cosine)
        columns = code.columns or names_of(rows)
        data = as_dataset(in_order(rows, columns), weights, artifacts=saved, cosine=code.cosine)
        with keeping(saved, {"version": VERSION, "fingerprint": data.fingerprint, **settings}):
            code, verdict = code.prove(data, epsilon, level)
            measured = data.measure(code)
        code, seconds = replace(code, columns=columns), watch.lap("prove")
        result = design_result(data, settings, code, measured, verdict, seconds, {})
        return with_original(result, reduction_of(x))


@shared_parameters
def verify(
    x: Vectors,
    certificate: Certificate | bytes | FilePath,
    *,
    weights: ArrayLike | None = None,
    k: int | None = None,
    codebook: CodeLike | None = None,
    epsilon: float | None = None,
    side: ArrayLike | None = None,
    target: ArrayLike | None = None,
    reference: bool = False,
    threads: int | None = None,
) -> Verified:
    """Check a certificate against the data, by recomputing its distortion and its lower bound.

    Parameters
    ----------
    {x}
    certificate : Certificate, bytes or path
        A result's `certificate`, its bytes, or its file.
    {weights}
    k : int, optional
        Also require that it is for this K.
    codebook : array of shape (k, d), Code, Design or path, optional
        Also require that it is for these codewords, in any order.
    epsilon : float, optional
        Also require that it proves this ratio, beside any that it claims.
    {side_and_target}
    reference : bool, default False
        Check with the reference verifier: one slow, short file that needs only NumPy. It holds
        all rows in memory, and refuses the bounds for streamed sets, sources and network codes.
    {threads}

    Returns
    -------
    Verified

    Raises
    ------
    InputError
        With the cause, unless the certificate holds.

    Examples
    --------
    >>> x = [0, 2, 10, 12]
    >>> certificate = vqdesign.design(x, 2, epsilon=0.01).certificate
    >>> vqdesign.verify(x, certificate, k=2).ratio <= 1.01
    True
    """
    watch = Stopwatch()
    k = None if k is None else as_count(k, option("k"))
    epsilon = None if epsilon is None else as_epsilon(epsilon)
    name = "certificate"
    if isinstance(certificate, str | PathLike):
        name, certificate = input_name(certificate), _read(certificate)
    with using_threads(threads):
        with about(name):
            given = _as_certificate(certificate)
            code = _code_of(given.claim)
            if reference:
                content = certificate if isinstance(certificate, bytes) else given.to_bytes()
                by_reference.check_covered(content)
        rows = sized(x)
        wanted = None if codebook is None else as_code(codebook, rows.d, columns=names_of(rows))
        code = replace(code, columns=given.columns or (wanted.columns if wanted else None))
        rows = in_order(rows, code.columns, other="the certificate")
        with about(name):
            code.check_same(k, wanted)
            context = as_context(code, Context(side=side, target=target))
            joined = code.join_context(rows, weights, context)
        if reference:
            held = by_reference.given_rows(*joined, code.cosine)
            with about(name):
                claim, facts = by_reference.check(*held, content, given.claim, epsilon)
        else:
            data = as_dataset(*joined, cosine=code.cosine)
            with about(name):
                claim, facts = code.verify(data, given.claim, given.proof, epsilon)
        return _verified(code, claim, facts, watch)


def certified_code(path: FilePath, reference: bool = False) -> Code:
    """Return the code that a certificate's file is about, without checking the claim."""
    content = _read(path)
    with about(input_name(path)):
        given = _as_certificate(content)
        code = _code_of(given.claim)
        if reference:
            by_reference.check_covered(content)
    return replace(code, columns=given.columns or code.columns)


def _verified(code: Code, claim: Claim, facts: dict[str, Any], watch: Stopwatch) -> Verified:
    verdict = Verdict.on(claim, code.bound_among)
    proven = {key: value for key, value in verdict.facts().items() if key != "advice"}
    return Verified(
        code=code,
        distortion=claim.distortion,
        verdict=verdict,
        epsilon=claim.epsilon,
        facts={**facts, **proven, "epsilon": claim.epsilon, "verified": True},
        stage_seconds=watch.lap("verify"),
    )


def _read(path: FilePath) -> bytes:
    with open_stream(path) as stream:
        return stream.read_all()


def _as_certificate(given: Certificate | bytes) -> Certificate:
    # Importing a kind of step or claim lets certificates hold it.
    import vqdesign.distributions.bounds
    import vqdesign.network.claim
    import vqdesign.streaming.bounds  # noqa: F401

    if not isinstance(given, Certificate | bytes):
        raise InputError(f"need one that design or certify gave with an epsilon, not {given!r:.40}")
    return Certificate.from_bytes(given if isinstance(given, bytes) else given.to_bytes())


def _code_of(claim: Claim) -> Code:
    if (record := claim.record()) is not None:
        return registry.build(record)
    if not isinstance(claim, PartsClaim):
        return Codebook(claim.codebook)
    tables = [part.codebook for part in claim.parts()]
    if isinstance(claim, RotatedClaim):
        claim.departure()
        rotated = Rotated(Rotation(claim.rotation), compose(tables, Structure()))
        return transformed(rotated, None, claim.on_sphere)
    return compose(
        tables,
        Structure(column_weights=claim.column_weights, cosine=isinstance(claim, CosineClaim)),
    )
