"""Design any code that a specification describes: choose it, train it, prove it and measure it."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from vqdesign.codes.code import Code
from vqdesign.codes.codebook import Codebook
from vqdesign.codes.training.at_most import smaller_codebook, smaller_tables
from vqdesign.codes.training.codebook import check_size, pipeline_for
from vqdesign.codes.training.saved import SavedCode, reused
from vqdesign.codes.training.train import train, train_measured
from vqdesign.data.dataset import Dataset
from vqdesign.data.quantizer import Measurement
from vqdesign.errors import TooFewRowsError
from vqdesign.formats.artifacts import Artifacts
from vqdesign.formats.checkpoints import keeping
from vqdesign.spec import Spec
from vqdesign.staging import artifact_key
from vqdesign.stopwatch import Stopwatch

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
        watch = Stopwatch()
    return _finish(data, spec, smaller_codebook(data, spec), watch, improve=False)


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

    watch = Stopwatch()
    trials = partial(choose, data, spec, partial(train, artifacts=None))
    chosen, facts = reused(artifacts, data, spec, "choose", Choice, trials)
    seconds = watch.lap("choose")
    found = design_code(data, chosen, artifacts)
    return found._replace(seconds=seconds | found.seconds, choice=facts)


def _design(data: Dataset, spec: Spec, artifacts: Artifacts | None) -> Designed:
    if spec.structure.is_bare and not spec.bits and spec.balance is None:
        # The pipeline saves and times each of its stages, the proof among them.
        check_size(data, spec.k, spec.constraints)
        run = pipeline_for(data, spec, artifacts)
        found, proof = run.final, None if spec.epsilon is None else run.proof
        return Designed(Codebook(found.codebook), found.measured, proof, run.seconds)
    with keeping(artifacts, artifact_key(data, spec, "search")):
        watch = Stopwatch()
        code, known = train_measured(data, spec, artifacts, watch)
        return _finish(data, spec, code, watch, spec.improvable and known is None, known)


def _finish(
    data: Dataset,
    spec: Spec,
    code: Code,
    watch: Stopwatch,
    improve: bool,
    known: Measurement | None = None,
) -> Designed:
    """Prove a trained code, if that is asked for, and measure it unless that is `known`."""
    watch.lap("search")
    if spec.epsilon is None:
        return Designed(code, known or data.measure(code), None, watch.lap("evaluate"))
    code, verdict = code.prove(data, spec.epsilon, spec.effort, improve=improve)
    return Designed(code, known or data.measure(code), verdict, watch.lap("prove"))
