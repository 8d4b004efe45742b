"""Design a codebook, or run one of the stages on the way to it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import update_wrapper
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.api.arguments import METHODS, as_choice, as_effort, as_epsilon
from vqdesign.api.coded import coded_design, train_code
from vqdesign.api.codes import Codebook, ColumnWeights
from vqdesign.api.datasets import Vectors, as_data, check_size
from vqdesign.api.facts import describe, figures
from vqdesign.api.layout import as_held_out, as_layout, as_rules, lined_up
from vqdesign.api.results import UNPROVEN, Bracket, Design, Points, labelled
from vqdesign.codes.code import TableCode
from vqdesign.codes.measure import measure_code
from vqdesign.codes.training.table import check_ruled_size
from vqdesign.data.validation import as_count
from vqdesign.distributions.solver import OnSource
from vqdesign.errors import InputError
from vqdesign.formats.artifacts import Artifacts
from vqdesign.formats.checkpoints import keeping
from vqdesign.formats.suffixes import FilePath
from vqdesign.kernels.pool import using_threads
from vqdesign.routes import Stages, pipeline
from vqdesign.stages.adaptive import TreePartition
from vqdesign.staging import Settings, run_key

Result = TypeVar("Result", covariant=True)


class Stage(Protocol[Result]):
    def __call__(
        self,
        x: Vectors,
        k: int,
        *,
        weights: ArrayLike | None = None,
        epsilon: float | None = None,
        effort: str = "normal",
        method: str = "adaptive",
        threads: int | None = None,
        artifacts: FilePath | None = None,
    ) -> Result: ...


_ARGUMENTS = """

    x: the (n, d) training vectors, of any real type. A flat list has d = 1.
        Or `files`, or a `source`.
    k: the number of codewords, at most the number of distinct rows.
    weights: one non-negative number for each row. A whole weight equals that many repeats.
    epsilon: how far from the optimum the codebook may be; 0.05 is 5%.
    effort: "draft", "fast", "normal" or "best".
    method: "adaptive", or "paper" for the published construction, which needs `epsilon`.
    threads: by default, as many as the job may use. The result does not depend on it.
    artifacts: a folder in which each stage saves its result, and finds one saved earlier.

    Raises InputError, a ValueError, for input that cannot be used.
    """


def _settings(k: int, epsilon: float | None, effort: str, method: str) -> Settings:
    return Settings(
        as_count(k, "K"),
        None if epsilon is None else as_epsilon(epsilon),
        as_effort(effort),
        as_choice(method, METHODS, "method"),
        draft=effort == "draft",
    )


def _public(finish: Callable[[Stages], Result]) -> Stage[Result]:
    """Give a function of the stages the arguments that they all share."""

    def stage(
        x: Vectors,
        k: int,
        *,
        weights: ArrayLike | None = None,
        epsilon: float | None = None,
        effort: str = "normal",
        method: str = "adaptive",
        threads: int | None = None,
        artifacts: FilePath | None = None,
    ) -> Result:
        settings = _settings(k, epsilon, effort, method)
        saved = None if artifacts is None else Artifacts(Path(artifacts))
        with using_threads(threads):
            started = time.perf_counter()
            data = as_data(x, weights, settings.k, saved)
            check_size(data, settings.k)
            stages = pipeline(data, settings, saved)
            stages.seconds["prepare"] = time.perf_counter() - started
            return finish(stages)

    update_wrapper(stage, finish, ("__name__", "__qualname__"))
    delattr(stage, "__wrapped__")  # so that `help` shows these arguments
    stage.__doc__ = f"{finish.__doc__}{_ARGUMENTS}"
    return stage


def _shared(stages: Stages, **facts: Any) -> dict[str, Any]:
    facts = {**describe(stages.data), **stages.settings.named(), **facts}
    return {"facts": facts, "stage_seconds": stages.seconds}


def _caveat(stages: Stages) -> dict[str, bool]:
    return {"estimated": True} if isinstance(stages, OnSource) and stages.estimated else {}


def design(
    x: Vectors,
    k: int,
    *,
    weights: ArrayLike | None = None,
    epsilon: float | None = None,
    effort: str = "normal",
    method: str = "adaptive",
    threads: int | None = None,
    artifacts: FilePath | None = None,
    split: int | Sequence[int] | None = None,
    residual: int | None = None,
    beam: int | None = None,
    step: float | None = None,
    column_weights: ColumnWeights | None = None,
    init: Codebook | None = None,
    fix: Codebook | None = None,
    validate: Vectors | None = None,
) -> Design:
    """Design k codewords for squared error; with `epsilon`, prove how near the optimum they are.

    split: a product code of this many equal parts, or of parts of these widths, with k for each.
    residual: a code of this many stages of k codewords, each coding what those before it leave.
    beam: keep this many sums after each stage, and refine the stages together.
    step: make every value a whole multiple of this.
    column_weights: a positive weight on each column's squared error, as a list or by name.
    init: a codebook or code to improve. The result is never worse.
    fix: codewords that the result must hold.
    validate: more rows, not trained on, for `held_out_distortion`."""
    settings = _settings(k, epsilon, effort, method)
    if method == "paper" and any(given is not None for given in (step, init, fix)):
        raise InputError("step, init and fix need the adaptive method")
    saved = None if artifacts is None else Artifacts(Path(artifacts))
    with using_threads(threads):
        started = time.perf_counter()
        x, columns, init, fix, column_weights = lined_up(x, init, fix, column_weights)
        data = as_data(x, weights, settings.k, saved)
        settings = replace(settings, rules=as_rules(data.d, settings.k, step, fix))
        layout = as_layout(data.d, settings, split, residual, beam, column_weights, init)
        held_out = None if validate is None else as_held_out(validate, data.d, columns)
        seconds = {"prepare": time.perf_counter() - started}
        if layout.kind == "plain" and layout.column_weights is None:
            check_ruled_size(data, settings.k, settings.rules)
            stages = pipeline(data, layout.table_settings(settings, 0), saved)
            stages.seconds |= seconds
            result = _plain_design(stages)
        else:
            with keeping(saved, run_key(data, settings, "search")):
                code = train_code(data, settings, layout, saved)
                seconds["search"] = time.perf_counter() - started - seconds["prepare"]
                improve = settings.rules.free and method == "adaptive"
                result = coded_design(data, code, settings.named(), seconds, improve=improve)
        facts: dict[str, Any] = result.facts | (
            {} if step is None else {"step": settings.rules.step}
        )
        if held_out is not None:
            facts["held_out_distortion"] = measure_code(held_out, result.code).distortion
    result = replace(result, facts=facts, held_out_distortion=facts.get("held_out_distortion"))
    return labelled(result, columns)


design.__doc__ = f"{design.__doc__}{_ARGUMENTS}"


def _plain_design(stages: Stages) -> Design:
    found = stages.final
    proof = None if stages.settings.epsilon is None else stages.proof
    verdict = proof.verdict() if proof else UNPROVEN
    code = TableCode("plain", (found.codebook,))
    shared = _shared(stages, **figures(stages.data, code, found.measured), **verdict)
    if proof:
        shared |= {**verdict, "certificate": proof.certificate}
    return Design(codebook=found.codebook, code=code, **vars(found.measured), **shared)


@_public
def estimate(stages: Stages) -> Bracket:
    """Bracket the least distortion that k codewords can reach."""
    found = stages.bracket
    bounds: dict[str, Any] = {"lower_bound": found.lower_bound, "upper_bound": found.upper_bound}
    return Bracket(**bounds, **_shared(stages, **bounds))


@_public
def partition(stages: Stages) -> Points:
    """Cut the rows into cells; with `epsilon`, none holds more than εΔ̂/k of distortion."""
    cells = stages.partition
    distortion = float(cells.distortions.sum())
    shared = _shared(stages, cells=len(cells.weights), distortion=distortion, **_caveat(stages))
    if isinstance(cells, TreePartition):
        sizes = cells.tree.sizes(cells.leaves)
        shared["row_cells"] = np.empty_like(cells.tree.order)
        shared["row_cells"][cells.tree.order] = np.repeat(np.arange(len(sizes)), sizes)
    return Points(
        points=cells.centroids, weights=cells.weights, distortions=cells.distortions, **shared
    )


@_public
def net(stages: Stages) -> Points:
    """List the data net: the places that the search may put a codeword."""
    points = stages.net.points
    return Points(points=points, **_shared(stages, net_points=len(points)))


@_public
def reduce(stages: Stages) -> Points:
    """Replace the rows by a small weighted set, with weights in the input's own units."""
    reduced = stages.reduced
    shared = _shared(stages, reduced_rows=len(reduced.rows), **_caveat(stages))
    return Points(points=reduced.rows, weights=reduced.weights, **shared)
