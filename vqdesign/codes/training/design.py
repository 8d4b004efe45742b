"""Design any code that a specification describes: train it, prove it if asked, and measure it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from vqdesign import progress
from vqdesign.codes.code import Code
from vqdesign.codes.codebook import Codebook
from vqdesign.codes.facts import largest_cell
from vqdesign.codes.tables import compose, transformed
from vqdesign.codes.training.at_most import smaller_codebook, smaller_tables
from vqdesign.codes.training.balanced import balance_code
from vqdesign.codes.training.banded import band_sampler, train_in_bands
from vqdesign.codes.training.coarse import train_coarse
from vqdesign.codes.training.codebook import check_size, pipeline_for
from vqdesign.codes.training.product import train_parts
from vqdesign.codes.training.saved import SavedCode, reused
from vqdesign.codes.training.spherical import train_spherical
from vqdesign.data.dataset import Dataset
from vqdesign.data.quantizer import Measurement
from vqdesign.errors import TooFewRowsError
from vqdesign.formats.artifacts import Artifacts
from vqdesign.formats.checkpoints import keeping
from vqdesign.formats.limits import check_code_size
from vqdesign.spec import Spec
from vqdesign.staging import artifact_key

if TYPE_CHECKING:
    from vqdesign.check.verdict import Verdict


class Designed(NamedTuple):
    code: Code
    measured: Measurement
    verdict: "Verdict | None"
    seconds: dict[str, float]  # by stage
    choice: Mapping[str, Any] = {}  # the report's fields on how a code was chosen for a budget


def design_code(data: Dataset, spec: Spec, artifacts: Artifacts | None) -> Designed:
    if spec.rate:
        return _for_rate(data, spec, artifacts)
    if spec.bits and not spec.trellis:
        return _choose(data, spec, artifacts)
    if not spec.at_most or spec.structure.coarse:  # whose stages see to it themselves
        return _design(data, spec, artifacts)
    if spec.structure.tables > 1:
        return _design(data, smaller_tables(data, spec), artifacts)
    try:
        return _design(data, spec, artifacts)
    except TooFewRowsError:
        started = progress.clock()
    return _finish(data, spec, smaller_codebook(data, spec), started, improve=False)


class _ForRate(NamedTuple):
    code: SavedCode
    measured: Measurement
    facts: dict[str, Any]


def _for_rate(data: Dataset, spec: Spec, artifacts: Artifacts | None) -> Designed:
    from vqdesign.codes.training.rate.design import design_for_rate  # few runs need it

    seconds: dict[str, float] = {}

    def compute() -> _ForRate:
        (code, measured), facts, spent = design_for_rate(data, spec)
        seconds.update(spent)
        return _ForRate(SavedCode.of(code), measured, facts)

    saved, measured, facts = reused(artifacts, data, spec, "rate", _ForRate, compute)
    return Designed(saved.code(), measured, None, seconds, facts)


def _choose(data: Dataset, spec: Spec, artifacts: Artifacts | None) -> Designed:
    """Choose a code for the budget, and then design it as if its options had been given."""
    from vqdesign.codes.training.choice import Choice, choose  # few runs need it

    started = progress.clock()
    trials = partial(choose, data, spec, partial(train, artifacts=None))
    chosen, facts = reused(artifacts, data, spec, "choose", Choice, trials)
    seconds = {"choose": progress.clock() - started}
    found = design_code(data, chosen, artifacts)
    return found._replace(seconds=seconds | found.seconds, choice=facts)


def _design(data: Dataset, spec: Spec, artifacts: Artifacts | None) -> Designed:
    if spec.balance is not None and not spec.structure.coarse:
        return _design_balanced(data, spec, artifacts)
    if spec.structure.is_bare and not spec.bits:
        check_size(data, spec.k, spec.constraints)
        run = pipeline_for(data, spec, artifacts)
        found, proof = run.final, None if spec.epsilon is None else run.proof
        return Designed(Codebook(found.codebook), found.measured, proof, run.seconds)
    with keeping(artifacts, artifact_key(data, spec, "search")):
        started = progress.clock()
        if _is_spherical(spec):
            found = train_spherical(data, spec, artifacts)
            code = compose([found.codebook], spec.structure)
            return _finish(data, spec, code, started, False, found.measured)
        return _finish(data, spec, train(data, spec, artifacts), started, spec.improvable)


def _design_balanced(data: Dataset, spec: Spec, artifacts: Artifacts | None) -> Designed:
    with keeping(artifacts, artifact_key(data, spec, "search")):
        found = _balanced(data, spec, artifacts)
        if spec.epsilon is None and spec.init is None:
            return found
        code = _or_initial(data, spec, found.code)
        last = _finish(data, spec, code, progress.clock(), improve=False)
    return last._replace(seconds=last.seconds | found.seconds)


def _balanced(data: Dataset, spec: Spec, artifacts: Artifacts | None) -> Designed:
    """Train one table, and balance it. That measures it, so the training need not."""
    plain, started = replace(spec, balance=None, measure=False), progress.clock()
    if spec.structure.column_weights is not None:
        code, rough = train(data, plain, artifacts), None
    else:
        check_size(data, spec.k, spec.constraints)
        found = (
            train_spherical(data, plain, artifacts)
            if spec.structure.cosine
            else pipeline_for(data, plain, artifacts).found
        )
        code, rough = compose([found.codebook], spec.structure), found.measured
    trained = progress.clock()
    code, measured = balance_code(data, code, spec, rough)
    seconds = {"search": trained - started, "balance": progress.clock() - trained}
    return Designed(code, measured, None, seconds)


def _is_spherical(spec: Spec) -> bool:
    return spec.structure.cosine and spec.structure.tables == 1 and not spec.bits


def _finish(
    data: Dataset,
    spec: Spec,
    code: Code,
    started: float,
    improve: bool,
    known: Measurement | None = None,
) -> Designed:
    """Prove a trained code, if that is asked for, and measure it unless that is `known`."""
    trained, verdict = progress.clock(), None
    if spec.epsilon is not None:
        code, verdict = code.prove(data, spec.epsilon, spec.effort, improve=improve)
    measured, last = known or data.measure(code), "prove" if verdict else "evaluate"
    seconds = {"search": trained - started, last: progress.clock() - trained}
    return Designed(code, measured, verdict, seconds)


def train(data: Dataset, spec: Spec, artifacts: Artifacts | None) -> Code:
    """Return the code. It is no worse than any that the specification gives to start from."""
    structure, held = spec.structure, data.in_memory
    if structure.coarse:
        code = train_coarse(data, spec, partial(_train_stage, artifacts=artifacts))
        return _or_initial(data, spec, code)
    if spec.balance is not None:
        return _or_initial(data, spec, _balanced(data, spec, artifacts).code)
    if _is_spherical(spec):
        return compose([train_spherical(data, spec, artifacts).codebook], structure)
    if structure.cosine:
        inner = replace(spec, structure=structure.fine)
        return transformed(train(data, inner, artifacts), None, cosine=True)
    if spec.trellis:
        from vqdesign.codes.training.trellis import train_trellis  # few runs need it

        return train_trellis(data, spec)
    if held is None:
        data.check_size(spec.k, structure.stages)
    if spec.rotate:
        from vqdesign.codes.training.rotated import train_rotated  # likewise

        return train_rotated(data, spec, partial(train, artifacts=artifacts))
    if structure.tables == 1:
        return train_parts(data, spec, artifacts)
    width, rows = data.d + structure.parts, len(held.rows) if held else None
    check_code_size(spec.k, structure.stages, width, structure.beam, rows)
    if sampler := band_sampler(data, spec):
        code = train_in_bands(data, sampler, spec, artifacts)
    else:
        code = train_parts(data, spec, artifacts)
    return code if held else _or_initial(data, spec, code)


def _train_stage(data: Dataset, spec: Spec, artifacts: Artifacts | None) -> Code:
    """As `train`, for the coarse table or for the code behind it."""
    if spec.at_most and spec.padded:
        spec = smaller_tables(data, spec)
    try:
        return train(data, spec, artifacts)
    except TooFewRowsError:
        if not spec.at_most:
            raise
    return smaller_codebook(data, spec)


def _or_initial(data: Dataset, spec: Spec, code: Code) -> Code:
    """What is better on a sample, or stage by stage, need not be better on the whole."""
    if spec.init is None or not spec.constraints.free:
        return code

    def rank(each: Code) -> tuple[float, float]:
        """Balance comes first, as far as it is asked for."""
        measured = data.measure(each)
        largest = largest_cell(measured.counts[: each.sizes[0]])
        return max(largest, spec.balance) if spec.balance else 0, measured.distortion

    return min(code, compose(spec.init, spec.structure), key=rank)
