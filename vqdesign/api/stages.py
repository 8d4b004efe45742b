"""Run one of the four stages that come before the search for a codebook."""

from __future__ import annotations

from collections.abc import Callable
from functools import update_wrapper
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from vqdesign import progress
from vqdesign.api.datasets import Vectors, as_dataset
from vqdesign.api.docstrings import shared_parameters
from vqdesign.api.original import reduction_of, stage_facts
from vqdesign.api.results import Bracket, Points
from vqdesign.api.spec import (
    as_spec,
)
from vqdesign.codes.training.codebook import pipeline_for
from vqdesign.formats.artifacts import Artifacts
from vqdesign.formats.reduced import Reduction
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


def _public(finish: Callable[[Pipeline, Reduction | None], Result]) -> Stage[Result]:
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
            started = progress.clock()
            data = as_dataset(x, weights, spec.k, saved)
            data.check_size(spec.k)
            stages = pipeline_for(data, spec, saved)
            stages.seconds["prepare"] = progress.clock() - started
            return finish(stages, reduction_of(x))

    update_wrapper(stage, finish, ("__name__", "__qualname__", "__doc__"))
    delattr(stage, "__wrapped__")  # so that `help` shows these arguments
    stage.__annotations__["return"] = finish.__annotations__["return"]
    return stage


def _shared(stages: Pipeline, **facts: Any) -> dict[str, Any]:
    facts = {**stages.data.facts(), **stages.spec.facts(), **facts}
    return {"facts": facts, "stage_seconds": dict(stages.seconds)}


@_public
@shared_parameters
def estimate(stages: Pipeline, _: Reduction | None) -> Bracket:
    """Bound the least distortion of K codewords from both sides, quickly.

    Both bounds are proven, and as a rule they are within a factor of 3 of each other.

    Parameters
    ----------
    {x}
    {k}
    {weights}
    {stage_epsilon}
    {effort}
    {method}
    {threads}
    {artifacts}

    Returns
    -------
    Bracket

    Examples
    --------
    >>> bounds = vqdesign.estimate([0, 2, 10, 12], 2)
    >>> bounds.lower_bound <= 1 <= bounds.upper_bound
    True
    """
    found = stages.estimate
    bounds: dict[str, Any] = {"lower_bound": found.lower_bound, "upper_bound": found.upper_bound}
    return Bracket(**bounds, **_shared(stages, **bounds))


@_public
@shared_parameters
def partition(stages: Pipeline, before: Reduction | None) -> Points:
    """Cut the rows into cells that are much finer than those of K codewords.

    With `epsilon`, no cell holds more than epsilon / K of the upper bound from `estimate`.

    Parameters
    ----------
    {x}
    {k}
    {weights}
    {stage_epsilon}
    {effort}
    {method}
    {threads}
    {artifacts}

    Returns
    -------
    Points
        Each cell's centroid, its weight, and its part of the distortion.

    Examples
    --------
    >>> cells = vqdesign.partition([0, 0, 10, 12], 2)
    >>> float(cells.weights.sum())
    4.0
    """
    cells = stages.partition
    distortion = float(cells.distortions.sum())
    shared = _shared(
        stages,
        cells=len(cells.weights),
        distortion=distortion,
        **stage_facts(stages, distortion, True, before),
    )
    if before is not None or shared["facts"].get("estimated"):
        what = "an input that is already reduced" if before else "a sample of the source"
        shared["facts"]["notes"] = [
            f"the cells are of {what}, and only HDF5 output remembers that; from any other, "
            "original_distortion is about those points alone"
        ]
    if isinstance(cells, TreePartition):
        sizes = cells.tree.sizes(cells.leaves)
        shared["row_cells"] = np.empty_like(cells.tree.order)
        shared["row_cells"][cells.tree.order] = np.repeat(np.arange(len(sizes)), sizes)
    return Points(
        points=cells.centroids, weights=cells.weights, distortions=cells.distortions, **shared
    )


@_public
@shared_parameters
def net(stages: Pipeline, _: Reduction | None) -> Points:
    """List the data net: the candidate places for a codeword in the search.

    Parameters
    ----------
    {x}
    {k}
    {weights}
    {stage_epsilon}
    {effort}
    {method}
    {threads}
    {artifacts}

    Returns
    -------
    Points
        The candidates, without weights.

    Examples
    --------
    >>> [1.0] in vqdesign.net([0, 2, 10, 12], 2).points.tolist()
    True
    """
    points = stages.net.points
    return Points(points=points, **_shared(stages, net_points=len(points)))


@_public
@shared_parameters
def reduce(stages: Pipeline, before: Reduction | None) -> Points:
    """Replace the rows by a small weighted set, a coreset, on which to design K codewords.

    Parameters
    ----------
    {x}
    {k}
    {weights}
    {stage_epsilon}
    {effort}
    {method}
    {threads}
    {artifacts}

    Returns
    -------
    Points
        Its weights are in the input's own units, so the coresets of several sets can be joined.

    Examples
    --------
    >>> small = vqdesign.reduce([0, 0, 10, 12], 2)
    >>> vqdesign.design(small.points, 2, weights=small.weights).codebook.tolist()
    [[0.0], [11.0]]
    """
    reduced = stages.reduced
    facts = stage_facts(stages, *stages.reduction_error(), before)
    shared = _shared(stages, reduced_rows=len(reduced.rows), **facts)
    return Points(points=reduced.rows, weights=reduced.weights, **shared)
