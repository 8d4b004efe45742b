"""The results of `design` and `certify` for a product, residual or weighted code."""

import time
from dataclasses import replace
from typing import Any

from vqdesign.api.arguments import as_effort
from vqdesign.api.datasets import Data, check_size
from vqdesign.api.facts import describe, figures
from vqdesign.api.results import UNPROVEN, Design
from vqdesign.codes.code import TableCode
from vqdesign.codes.measure import measure_code
from vqdesign.codes.proofs import prove_code
from vqdesign.codes.training.sampled import train_streamed
from vqdesign.codes.training.tables import Layout, train
from vqdesign.data.training import TrainingSet
from vqdesign.distributions import stages as distribution
from vqdesign.distributions.source import Source
from vqdesign.formats.artifacts import Artifacts
from vqdesign.formats.limits import check_code_size, check_source_stages
from vqdesign.staging import Settings
from vqdesign.streaming.dataset import StreamedSet


def train_code(
    data: Data, settings: Settings, layout: Layout, artifacts: Artifacts | None
) -> TableCode:
    """Design the code. The stages of a source are designed on rows that stand in for it."""
    if isinstance(data, Source):
        check_size(data, settings.k)
        check_source_stages(settings.k, layout.stages)
    if layout.kind != "plain":
        rows = len(data.rows) if isinstance(data, TrainingSet) else None
        width = data.d + len(layout.widths)
        check_code_size(settings.k, layout.stages, width, layout.beam or 1, rows)
    if isinstance(data, StreamedSet) and layout.kind != "plain":
        code = train_streamed(data, settings, layout, artifacts)
    elif isinstance(data, Source) and layout.kind == "residual":
        stand_ins = distribution.stand_ins(data, settings.k * layout.stages, settings.effort)
        code = train(stand_ins, settings, layout, artifacts)
    else:
        return train(data, settings, layout, artifacts)
    if layout.init is None or not settings.rules.free:
        return code
    rivals = code, replace(code, tables=layout.init)
    return min(rivals, key=lambda each: measure_code(data, each).distortion)


def coded_design(
    data: Data,
    code: TableCode,
    settings: dict[str, Any],
    seconds: dict[str, float],
    *,
    improve: bool,
) -> Design:
    """Measure the code, after a proof if `settings` has an epsilon."""
    started, epsilon = time.perf_counter(), settings["epsilon"]
    verdict, proven = dict[str, Any](UNPROVEN), dict[str, Any]()
    if epsilon is not None:
        proof = prove_code(data, code, epsilon, as_effort(settings["effort"]), improve=improve)
        code, verdict = proof.code, {**proof.verdict(), **code.rivals}
        proven = {**proof.verdict(), "certificate": proof.certificate}
    measured = measure_code(data, code)
    last = "evaluate" if epsilon is None else "prove"
    return Design(
        codebook=code.codebook,
        code=code,
        **vars(measured),
        **proven,
        facts={**describe(data), **settings, **figures(data, code, measured), **verdict},
        stage_seconds={**seconds, last: time.perf_counter() - started},
    )
