"""Design a codebook, or run one of the stages on the way to it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import update_wrapper
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.api.codes import CodeLike, WeightsLike
from vqdesign.api.datasets import Vectors, as_dataset
from vqdesign.api.results import Bracket, Design, Points, proof_facts
from vqdesign.api.spec import as_constraints, as_held_out, as_spec, lined_up, with_structure
from vqdesign.codes.facts import figures
from vqdesign.codes.training.codebook import pipeline_for
from vqdesign.codes.training.design import design_code
from vqdesign.errors import InputError, option
from vqdesign.formats.artifacts import Artifacts
from vqdesign.formats.suffixes import FilePath
from vqdesign.kernels.pool import using_threads
from vqdesign.pipeline import Pipeline
from vqdesign.stages.adaptive import TreePartition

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


def _public(finish: Callable[[Pipeline], Result]) -> Stage[Result]:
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
        spec = as_spec(k, epsilon, effort, method)
        saved = None if artifacts is None else Artifacts(Path(artifacts))
        with using_threads(threads):
            started = time.perf_counter()
            data = as_dataset(x, weights, spec.k, saved)
            data.check_size(spec.k)
            stages = pipeline_for(data, spec, saved)
            stages.seconds["prepare"] = time.perf_counter() - started
            return finish(stages)

    update_wrapper(stage, finish, ("__name__", "__qualname__"))
    delattr(stage, "__wrapped__")  # so that `help` shows these arguments
    stage.__doc__ = f"{finish.__doc__}{_ARGUMENTS}"
    return stage


def _shared(stages: Pipeline, **facts: Any) -> dict[str, Any]:
    facts = {**stages.data.facts(), **stages.spec.facts(), **facts}
    return {"facts": facts, "stage_seconds": dict(stages.seconds)}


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
    column_weights: WeightsLike | None = None,
    init: CodeLike | None = None,
    fix: CodeLike | None = None,
    validate: Vectors | None = None,
    at_most: bool = False,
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
    spec = as_spec(k, epsilon, effort, method)
    if method == "paper" and any(given is not None for given in (step, init, fix)):
        raise InputError(
            f"{option('step')}, {option('init')} and {option('fix')} need "
            f"{option('method', 'adaptive')}"
        )
    saved = None if artifacts is None else Artifacts(Path(artifacts))
    with using_threads(threads):
        started = time.perf_counter()
        x, columns, start, fixed, column_weights = lined_up(x, init, fix, column_weights)
        data = as_dataset(x, weights, spec.k, saved)
        spec = replace(spec, constraints=as_constraints(data.d, spec.k, step, fixed))
        spec = replace(spec, at_most=bool(at_most))
        spec = with_structure(spec, data.d, split, residual, beam, column_weights, start)
        held_out = None if validate is None else as_held_out(validate, data.d, columns)
        prepared = time.perf_counter() - started
        code, measured, verdict, seconds = design_code(data, spec, saved)
        facts = data.facts() | spec.facts() | figures(data, code, measured) | proof_facts(verdict)
        if step is not None:
            facts["step"] = spec.constraints.step
        if held_out is not None:
            facts["held_out_distortion"] = held_out.measure(code).distortion
    return Design(
        code=replace(code, columns=columns, distortion=measured.distortion),
        **vars(measured),
        verdict=verdict,
        held_out_distortion=facts.get("held_out_distortion"),
        facts=facts,
        stage_seconds={"prepare": prepared, **seconds},
    )


design.__doc__ = f"{design.__doc__}{_ARGUMENTS}"


@_public
def estimate(stages: Pipeline) -> Bracket:
    """Bracket the least distortion that k codewords can reach."""
    found = stages.estimate
    bounds: dict[str, Any] = {"lower_bound": found.lower_bound, "upper_bound": found.upper_bound}
    return Bracket(**bounds, **_shared(stages, **bounds))


@_public
def partition(stages: Pipeline) -> Points:
    """Cut the rows into cells; with `epsilon`, none holds more than εΔ̂/k of distortion."""
    cells = stages.partition
    distortion = float(cells.distortions.sum())
    shared = _shared(
        stages,
        cells=len(cells.weights),
        distortion=distortion,
        **stages.solver.facts(stages.spec.k),
    )
    if isinstance(cells, TreePartition):
        sizes = cells.tree.sizes(cells.leaves)
        shared["row_cells"] = np.empty_like(cells.tree.order)
        shared["row_cells"][cells.tree.order] = np.repeat(np.arange(len(sizes)), sizes)
    return Points(
        points=cells.centroids, weights=cells.weights, distortions=cells.distortions, **shared
    )


@_public
def net(stages: Pipeline) -> Points:
    """List the data net: the places that the search may put a codeword."""
    points = stages.net.points
    return Points(points=points, **_shared(stages, net_points=len(points)))


@_public
def reduce(stages: Pipeline) -> Points:
    """Replace the rows by a small weighted set, with weights in the input's own units."""
    reduced = stages.reduced
    shared = _shared(stages, reduced_rows=len(reduced.rows), **stages.solver.facts(stages.spec.k))
    return Points(points=reduced.rows, weights=reduced.weights, **shared)
