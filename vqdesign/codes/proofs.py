"""Prove how near the optimum a code of several tables is, from proofs about plain codebooks."""

import math
from dataclasses import dataclass, replace

import numpy as np

from vqdesign.arrays import Floats, Indices, Numbers
from vqdesign.check.claim import proves
from vqdesign.check.parts import PartProofs, PartsClaim
from vqdesign.check.rotated import RotatedClaim, Rotating
from vqdesign.check.sphere import CosineClaim, free_bound_for
from vqdesign.check.verdict import Verdict, judge
from vqdesign.codes.code import Code, squared_lengths
from vqdesign.codes.rotation import Rotated
from vqdesign.codes.tables import compose, recompose
from vqdesign.codes.training.parallel import each_part
from vqdesign.codes.training.weighted import in_data_units
from vqdesign.data.columns import scale_columns
from vqdesign.data.dataset import Dataset
from vqdesign.data.quantizer import Encoder, Part
from vqdesign.data.sphere import are_unit
from vqdesign.effort import Effort
from vqdesign.errors import InputError, option, position
from vqdesign.pipeline import solver_for
from vqdesign.proof.prove import Proof
from vqdesign.spec import Spec, Structure

_MOST_OUTPUTS = 4096


def among_products(
    code: Code,
    data: Dataset,
    epsilon: float,
    effort: Effort,
    improve: bool,
    kind: type[PartsClaim] = PartsClaim,
    aim: float | None = None,
) -> tuple[Code, Verdict]:
    """The parts' errors add, so their lower bounds do.

    With `improve`, a better table that a part's proof comes upon takes that part's place. `kind`
    is that of the claim. If it adds to the parts' bounds, `aim` is the epsilon that they need.
    """
    parts = code.parts() or []
    if (verdict := _unprovable(code, data)) is not None:
        return code, verdict
    if len(set(code.sizes)) > 1:
        raise InputError(f"a proof needs all parts to have one size, and these have {code.sizes}")

    def prove_part(part: Part) -> tuple[Floats, Proof]:
        span, weights, table = part
        scaled, solver = scale_columns(table, weights), solver_for(data.project(span, weights))
        proof = solver.prove(scaled, aim or epsilon, effort, improve=improve)
        if not np.array_equal(proof.codebook, scaled):
            table = in_data_units(proof.codebook, data, span, weights, Spec(len(table)))
        return table, proof

    found = each_part("prove", prove_part, parts, one_at_a_time=data.in_memory is None)
    tables, proofs = zip(*found, strict=True)
    step = PartProofs(tuple(proof.step for proof in proofs))
    widths = np.array([table.shape[1] for table in tables], np.int64)
    claim = kind(data.fingerprint, np.hstack(tables), 0, 0, None, widths, code.column_weights)
    measured, ceiling = claim.measure(data)
    claim = replace(claim, distortion=measured.distortion, lower_bound=claim.bound(data, step))
    advice = next(
        (
            f"in part {position(number)}, " * (len(parts) > 1) + proof.advice
            for number, proof in enumerate(proofs)
            if proof.advice
        ),
        f"raise {option('effort')} or {option('epsilon')}",
    )
    verdict = replace(judge(claim, step, ceiling, epsilon), advice=advice, among=code.bound_among)
    return recompose(code, tables), verdict


def under_rotation(
    code: Rotated,
    data: Dataset,
    epsilon: float,
    effort: Effort,
    improve: bool,
    on_sphere: bool = False,
) -> tuple[Code, Verdict]:
    """Prove the inner product code on the rotated rows, and carry its bound back to the given."""
    if code.inner.parts() is None or not data.has_rows:
        return code, among_codebooks(code, data, epsilon, effort)
    matrix = code.transform.matrix
    rotated = data.mapped(Rotating(matrix))
    inner, found = among_products(code.inner, rotated, epsilon, effort, improve)
    tables, widths = np.hstack(inner.tables), np.array([t.shape[1] for t in inner.tables], np.int64)
    claim = RotatedClaim(data.fingerprint, tables, 0, 0, None, widths, None, matrix, on_sphere)
    (measured, ceiling), step = claim.measure(data), found.step
    lower_bound = claim.bound_from(data, rotated, step)
    claim = replace(claim, distortion=measured.distortion, lower_bound=lower_bound)
    verdict = judge(claim, step, ceiling, epsilon)
    return replace(code, inner=inner), replace(verdict, advice=found.advice, among=code.bound_among)


def on_unit_rows(
    code: Code, data: Dataset, epsilon: float, effort: Effort, improve: bool
) -> tuple[Code, Verdict]:
    """Prove the code behind `--cosine`, on rows that have been scaled to length 1."""
    if isinstance(code, Rotated):
        return under_rotation(code, data, epsilon, effort, improve, on_sphere=True)
    if code.parts() is None:
        return code, among_codebooks(code, data, epsilon, effort)
    aim = None
    if code.is_one_table and are_unit(code.tables[0]):
        distortion = data.measure(code).distortion
        needed = free_bound_for(min(distortion / (1 + 0.999 * epsilon), 2.0))
        aim = distortion / needed - 1 if needed > 0 else None
        improve = False  # a proof comes upon centroids, which are shorter
    return among_products(code, data, epsilon, effort, improve, CosineClaim, aim)


def among_codebooks(code: Code, data: Dataset, epsilon: float, effort: Effort) -> Verdict:
    """Any code is a codebook of all its outputs, so none beats the best codebook that large.

    There is no certificate, since checking the code's own distortion would need its encoder.
    """
    if (verdict := _unprovable(code, data)) is not None:
        return verdict
    weights, count, held = code.column_weights, math.prod(code.sizes), data.in_memory
    measured, ceiling = data.bound_quantizer(_RoundTrip(code), weights)
    lower_bound = 0.0
    advice = f"a {code.kind} code is held to the best plain codebook of its rate"
    if held is not None and count >= len(held.rows):
        advice += ", which here could hold every row"
    elif count > _MOST_OUTPUTS:
        advice += f", which is bounded only up to {_MOST_OUTPUTS} codewords"
    elif ceiling:
        outputs = code.decode(np.indices(code.sizes, np.int32).reshape(len(code.sizes), -1).T)
        flat = compose([outputs], Structure(column_weights=weights))
        # An exhaustive search of the outputs does better than the code's own, by this factor.
        head_start = data.measure(flat).distortion / ceiling
        wanted = (1 + epsilon) * head_start - 1
        _, verdict = among_products(flat, data, wanted if wanted > 0 else epsilon, effort, False)
        lower_bound = verdict.lower_bound or 0.0
        beam = f"{option('beam')}, " if code.structure and code.structure.stages > 1 else ""
        advice += f": raise {beam}{option('effort')} or {option('epsilon')}"
    verdict = Verdict.unproven(measured.distortion, advice, code.bound_among)
    return replace(
        verdict, lower_bound=lower_bound, certified=proves(ceiling, lower_bound, epsilon)
    )


def _unprovable(code: Code, data: Dataset) -> Verdict | None:
    """Return the empty verdict, if the code's own distortion on this data is only an estimate."""
    if not (advice := solver_for(data).why_unprovable(code)):
        return None
    return Verdict.unproven(data.measure(code).distortion, advice, code.bound_among)


@dataclass(frozen=True)
class _RoundTrip:
    """Gives each row its error from what it decodes to, which is above 0 unless they are equal."""

    code: Code

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.code.sizes

    def parts(self) -> None:
        return None

    def encoder(self) -> Encoder:
        encode = self.code.weighted_encoder(None, exact_errors=False)
        weights = self.code.column_weights

        def round_trip(rows: Numbers) -> tuple[Indices, Floats]:
            indices = encode(rows)[0]
            gaps = rows - self.code.decode(indices)
            squares = squared_lengths(gaps, weights)
            return indices, np.maximum(squares, math.ulp(0) * gaps.any(axis=1))

        return round_trip
