"""Thin a set, design for the worst case, search within an error, and estimate dimension.

Distances here are Euclidean, not squared. Rows of weight 0 are ignored. Chosen rows come in
lexicographic order.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.api.arguments import as_choice, as_number, as_slack
from vqdesign.api.columns import in_order, names_of
from vqdesign.api.docstrings import shared_parameters
from vqdesign.api.metric_results import Centres, Dimension, Matches, Subset
from vqdesign.arrays import Floats, Ints
from vqdesign.data.training import TrainingSet, placed_training_set
from vqdesign.data.validation import as_count, as_vectors
from vqdesign.errors import InputError, option
from vqdesign.kernels.ordering import lexicographic
from vqdesign.kernels.pool import using_threads
from vqdesign.metric.dimension import doubling_dimension
from vqdesign.metric.hit import VC_DIMENSIONS, draws_needed, hitting_set
from vqdesign.metric.kcenter import faster_algorithm, k_center
from vqdesign.metric.neighbours import Neighbours
from vqdesign.metric.netsearch import NetSearch
from vqdesign.metric.rnet import Nets
from vqdesign.stopwatch import Stopwatch


@shared_parameters
def rnet(
    x: ArrayLike | TrainingSet,
    radius: float,
    *,
    counts: bool = False,
    weights: ArrayLike | None = None,
    threads: int | None = None,
) -> Subset:
    """Thin a set to an r-net: rows at least `radius` apart, with every row closer than that to one.

    Parameters
    ----------
    {rows}
    radius : float
        A Euclidean distance, not squared.
    counts : bool, default False
        Also give the weight of the rows nearest to each chosen one.
    {weights}
    {threads}

    Returns
    -------
    Subset

    Examples
    --------
    >>> vqdesign.rnet([0, 0.1, 0.2, 5], 1, counts=True).weights.tolist()
    [3.0, 1.0]
    """
    radius = as_number(
        radius, option("radius"), "a number from 1e-150 to 1e150", lambda r: 1e-150 <= r <= 1e150
    )
    with _running(x, weights, threads) as run:
        data = run.data
        points, indices = run.chosen(Nets(data.rows).at(radius))
        shares = None
        if counts:
            labels = Neighbours(points).search(data.rows)[0]
            shares = np.bincount(labels, data.weights).astype(np.float64)
        ending = run.finish("rnet", radius=radius, size=len(points))
    return Subset(points=points, indices=indices, weights=shares, **ending)


@shared_parameters
def kcenter(
    x: ArrayLike | TrainingSet,
    k: int,
    *,
    algorithm: str | None = None,
    seed: int = 0,
    weights: ArrayLike | None = None,
    threads: int | None = None,
) -> Centres:
    """Choose K rows as codewords, with a largest error at most twice that of any K codewords.

    Parameters
    ----------
    {rows}
    {k}
    algorithm : {"farthest", "prune"}, optional
        Farthest-first traversal, or net and prune. By default, the faster for this d and K.
    seed : int, default 0
        Only "prune" uses it.
    {weights}
    {threads}

    Returns
    -------
    Centres

    Examples
    --------
    >>> vqdesign.kcenter([0, 2, 10, 12], 2).radius
    2.0
    """
    k, seed = as_count(k, option("k")), _as_seed(seed)
    if algorithm is not None:
        as_choice(algorithm, ("farthest", "prune"), "algorithm")
    with _running(x, weights, threads) as run:
        run.data.check_size(k)
        algorithm = algorithm or faster_algorithm(run.data.d, k)
        found = k_center(run.data.rows, k, algorithm, seed)
        codebook, indices = run.chosen(found.indices)
        bounds = {"radius": found.radius, "lower_bound": found.lower_bound}
        ending = run.finish("kcenter", k=k, **bounds, algorithm=algorithm, seed=seed)
    return Centres(codebook=codebook, indices=indices, **ending)


@shared_parameters
def nearest(
    x: ArrayLike | TrainingSet,
    queries: ArrayLike,
    *,
    slack: float = 0.0,
    algorithm: str = "boxes",
    weights: ArrayLike | None = None,
    threads: int | None = None,
) -> Matches:
    """Find the nearest row to each query. With no slack, a tie goes to the lowest index.

    Parameters
    ----------
    {rows}
    queries : array of shape (m, d)
    {slack}
    algorithm : {"boxes", "net-tree"}, default "boxes"
        The tree to search: one of bounding boxes, or one of nested r-nets.
    {weights}
    {threads}

    Returns
    -------
    Matches

    Examples
    --------
    >>> vqdesign.nearest([0, 5, 10], [9, 4]).indices.tolist()
    [2, 1]
    """
    slack = as_slack(slack)
    as_choice(algorithm, ("boxes", "net-tree"), "algorithm")
    asked = as_vectors(in_order(queries, names_of(x), "queries", "the set"), "queries")
    with _running(x, weights, threads) as run:
        rows = run.data.rows
        if asked.shape[1] != run.data.d:
            raise InputError(
                f"the queries have length {asked.shape[1]}, but the vectors have length "
                f"{run.data.d}; give each query as one row of the same columns"
            )
        places = run.places
        index = (Neighbours if algorithm == "boxes" else NetSearch)(rows, slack, places)
        if isinstance(index, Neighbours):
            index.prepare(len(asked))
        run.watch.lap("build")
        found, squares = index.search(asked)
        indices, distances = places[found], np.sqrt(squares)
        ending = run.finish(
            "search",
            queries=len(asked),
            slack=slack,
            algorithm=algorithm,
            largest_distance=float(distances.max()),
        )
    return Matches(indices=indices, distances=distances, **ending)


@shared_parameters
def hit(
    x: ArrayLike | TrainingSet,
    ranges: str,
    mass: float,
    delta: float = 0.01,
    *,
    seed: int = 0,
    weights: ArrayLike | None = None,
    threads: int | None = None,
) -> Subset:
    """Choose an ε-net: rows that meet every range which holds at least a given share of the weight.

    Parameters
    ----------
    {rows}
    ranges : {"halfspaces", "balls", "boxes"}
    mass : float
        That share, from 1e-9 to 1.
    delta : float, default 0.01
        The rows are a random sample, which fails for at most this share of the seeds.
    seed : int, default 0
    {weights}
    {threads}

    Returns
    -------
    Subset

    Examples
    --------
    >>> chosen = vqdesign.hit(np.arange(10_000), "boxes", 0.25).points
    >>> len(chosen) < 1000, bool((chosen < 2500).any())
    (True, True)
    """
    as_choice(ranges, VC_DIMENSIONS, "ranges")
    mass = as_number(
        mass, option("mass"), "a share of the weight, from 1e-9 to 1", lambda m: 1e-9 <= m <= 1
    )
    delta = as_number(
        delta, option("delta"), "a probability above 0 and below 1", lambda p: 0 < p < 1
    )
    seed, asked = _as_seed(seed), {"mass": mass, "delta": delta}
    with _running(x, weights, threads) as run:
        data = run.data
        vc = VC_DIMENSIONS[ranges](data.d)
        draws = draws_needed(vc, **asked)
        points, indices = run.chosen(hitting_set(data.rows, data.weights, draws, seed))
        ending = run.finish(
            "hit", ranges=ranges, **asked, seed=seed, vc_dimension=vc, draws=draws, size=len(points)
        )
    return Subset(points=points, indices=indices, **ending)


@shared_parameters
def dimension(
    x: ArrayLike | TrainingSet, *, weights: ArrayLike | None = None, threads: int | None = None
) -> Dimension:
    """Estimate the doubling dimension: how many times an r-net doubles when its radius halves.

    Parameters
    ----------
    {rows}
    {weights}
    {threads}

    Returns
    -------
    Dimension

    Examples
    --------
    >>> line = np.arange(1000)[:, None] * [1, 2, 3]
    >>> round(vqdesign.dimension(line).estimate)
    1
    """
    with _running(x, weights, threads) as run:
        estimate, scales = doubling_dimension(run.data.rows)
        table = [scale._asdict() for scale in scales]
        ending = run.finish("dimension", dimension_estimate=estimate, scales=table)
    return Dimension(**ending)


class _Run:
    """One call's rows in canonical form, their places in the input, and its clock."""

    def __init__(self, x: ArrayLike | TrainingSet, weights: ArrayLike | None) -> None:
        self.watch = Stopwatch()
        self.data, self.places = placed_training_set(x, weights)
        self.watch.lap("prepare")

    def chosen(self, chosen: Ints) -> tuple[Floats, Ints]:
        """Return these canonical rows in lexicographic order, and their places."""
        chosen = chosen[lexicographic(self.data.rows.take(chosen, axis=0))]
        return self.data.rows.take(chosen, axis=0), self.places[chosen]

    def finish(self, stage: str, **facts: Any) -> dict[str, Any]:
        """End the last stage, and return the fields that every result has."""
        return {"facts": self.data.facts() | facts, "stage_seconds": self.watch.lap(stage)}


@contextmanager
def _running(
    x: ArrayLike | TrainingSet, weights: ArrayLike | None, threads: int | None
) -> Iterator[_Run]:
    with using_threads(threads):
        yield _Run(x, weights)


def _as_seed(seed: Any) -> int:
    if not (isinstance(seed, Integral) and 0 <= int(seed) < 2**64):
        raise InputError(
            f"{option('seed')} must be a whole number from 0 to 2^64 − 1, not {seed!r}"
        )
    return int(seed)
