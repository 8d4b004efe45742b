"""Measure a code on some vectors."""

from __future__ import annotations

from numpy.typing import ArrayLike

from vqdesign.api.codes import CodeLike, WeightsLike, as_code, as_context
from vqdesign.api.columns import in_order, names_of, sized
from vqdesign.api.datasets import Vectors, as_dataset
from vqdesign.api.docstrings import shared_parameters
from vqdesign.api.results import Evaluation, proof_facts
from vqdesign.codes.context import Context
from vqdesign.kernels.pool import using_threads
from vqdesign.stopwatch import Stopwatch


@shared_parameters
def evaluate(
    x: Vectors,
    codebook: CodeLike,
    *,
    weights: ArrayLike | None = None,
    beam: int | None = None,
    column_weights: WeightsLike | None = None,
    cosine: bool = False,
    side: ArrayLike | None = None,
    target: ArrayLike | None = None,
    threads: int | None = None,
) -> Evaluation:
    """Measure how well a code, from any tool, codes some vectors.

    Parameters
    ----------
    {x}
    {codebook}
    {weights}
    {beam}
    {column_weights}
    {cosine}
    {side_and_target}
    {threads}

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> result = vqdesign.evaluate([0, 2, 11, 11], [1, 11])
    >>> result.distortion, result.counts.tolist()
    (0.5, [2.0, 2.0])
    """
    watch = Stopwatch()
    with using_threads(threads):
        given = sized(x)
        code = as_code(
            codebook, given.d, column_weights, beam, columns=names_of(given), cosine=cosine
        )
        context = as_context(code, Context(side=side, target=target))
        joined = code.join_context(in_order(given, code.columns), weights, context)
        data = as_dataset(*joined, cosine=code.cosine)
        measured, facts = code.evaluate(data)
    facts |= proof_facts(None)
    seconds = watch.lap("evaluate")
    return Evaluation(**vars(measured), facts=facts, stage_seconds=seconds)
