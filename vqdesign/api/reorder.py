"""Renumber the codewords of an ordinary code for a noisy channel."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.api.arguments import as_effort
from vqdesign.api.codes import CodeLike, as_code
from vqdesign.api.columns import in_order, names_of, sized
from vqdesign.api.datasets import Vectors
from vqdesign.api.docstrings import shared_parameters
from vqdesign.api.results import Result, proof_facts
from vqdesign.arrays import Ints
from vqdesign.codes.code import Code
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.distributions.sobol import sobol_points
from vqdesign.distributions.source import Source
from vqdesign.errors import InputError, option
from vqdesign.kernels.pool import using_threads
from vqdesign.network import reordering
from vqdesign.network.channels import Channel
from vqdesign.stopwatch import Stopwatch

_POINTS, _MOST_VALUES = 1 << 18, 1 << 23  # of the Sobol sample that `reorder` takes of a source


@dataclass(frozen=True, kw_only=True, eq=False)
class Reordered(Result):
    """orders[t][i] is the old index of the codeword that now has index i in table t."""

    code: Code = field(repr=False)
    orders: list[Ints] = field(repr=False)
    distortion: float
    distortion_before: float


@shared_parameters
def reorder(
    codebook: CodeLike,
    x: Vectors | None = None,
    *,
    ber: float | None = None,
    gray: bool = False,
    matrix: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    effort: str = "normal",
    threads: int | None = None,
) -> Reordered:
    """Renumber a code's codewords so that a channel's errors cost least (index assignment).

    No codeword changes, and the result is never worse than the given order. Each table is
    reordered on its own: exactly up to 8 codewords, and above that by simulated annealing.

    Parameters
    ----------
    codebook : array of shape (k, d), Code, Design or path
        With `ber`, the size of each table must be a power of two.
    x : array of shape (n, d), or source, optional
        Vectors that show how often each codeword is sent. Without them all count alike, and the
        distortion is only what the channel adds.
    {channel}
    {weights}
    {effort}
    {threads}

    Returns
    -------
    Reordered
        The new `code`, its `distortion` over the channel, and the `distortion_before`.
        `orders[t][i]` is the old index of the codeword that now has index i in table t.

    Examples
    --------
    >>> result = vqdesign.reorder([[0.0], [3.0], [1.0], [2.0]], ber=0.01)
    >>> round(result.distortion_before, 4), round(result.distortion, 4)
    (0.0598, 0.05)
    """
    watch, carrier = Stopwatch(), Channel(ber, matrix, gray)
    if not carrier.given:
        raise InputError(f"a channel needs {option('ber')} or {option('matrix')}")
    with using_threads(threads):
        given = None if x is None else sized(x)
        code = as_code(codebook, None if given is None else given.d, columns=names_of(given))
        rows = in_order(given, code.columns)
        data: TrainingSet | None
        if isinstance(rows, Source):
            points = sobol_points(rows, min(_POINTS, _MOST_VALUES // rows.d), "measure")
            data, head = TrainingSet(*points, ""), {**rows.facts(), "estimated": True}
        else:
            data = None if rows is None else training_set(rows, weights)
            head = data.facts() if data else {}
        if code.structure is None:
            raise InputError("a network code's indices already suit its network; design it again")
        found = reordering.reorder(code, data, carrier, as_effort(effort).at_least_fast)
    errors: dict[str, Any] = {"distortion": found.after, "distortion_before": found.before}
    facts = {
        **head,
        "d": code.d,
        "k": max(code.sizes),
        **code.facts(),
        **errors,
        **proof_facts(None),
    }
    facts["noiseless_distortion"] = found.noiseless if data else None
    facts["orders"] = [np.asarray(order).tolist() for order in found.orders]
    seconds = watch.lap("reorder")
    return Reordered(
        code=found.code, orders=found.orders, **errors, facts=facts, stage_seconds=seconds
    )
