"""Design a code."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.api.budget import check_rate_fits, with_budget
from vqdesign.api.codes import CodeLike, WeightsLike
from vqdesign.api.constraints import as_constraints, as_range, as_step
from vqdesign.api.datasets import Vectors, as_dataset
from vqdesign.api.docstrings import shared_parameters
from vqdesign.api.original import reduction_of, with_original
from vqdesign.api.results import Design, design_result, unmeasured
from vqdesign.api.spec import (
    as_held_out,
    as_spec,
    front_of_code,
    lined_up,
    with_balance,
    with_measure,
    with_rotation,
    with_structure,
)
from vqdesign.codes.facts import held_out_facts, rotation_facts, table_bytes
from vqdesign.codes.training.balanced import balance_facts
from vqdesign.codes.training.design import Designed, design_code
from vqdesign.data.dataset import Dataset
from vqdesign.errors import InputError, option, renaming
from vqdesign.formats.artifacts import Artifacts
from vqdesign.formats.limits import check_codebook_size
from vqdesign.formats.suffixes import FilePath
from vqdesign.kernels.pool import using_threads
from vqdesign.spec import Spec
from vqdesign.stopwatch import Stopwatch


@shared_parameters
def design(
    x: Vectors,
    k: int | None = None,
    *,
    bits: int | None = None,
    rate: float | None = None,
    trellis: int | None = None,
    for_format: str | None = None,
    weights: ArrayLike | None = None,
    epsilon: float | None = None,
    effort: str = "normal",
    method: str = "adaptive",
    threads: int | None = None,
    artifacts: FilePath | None = None,
    split: int | Sequence[int] | None = None,
    residual: int | None = None,
    beam: int | None = None,
    rotate: bool = False,
    coarse: int | None = None,
    cosine: bool = False,
    balance: float | None = None,
    step: float | Sequence[float] | None = None,
    range: tuple[float, float] | None = None,
    column_weights: WeightsLike | None = None,
    init: CodeLike | None = None,
    fix: CodeLike | None = None,
    validate: Vectors | None = None,
    at_most: bool = False,
    measure: bool = True,
) -> Design:
    """Design K codewords for squared error and, with `epsilon`, prove how near the best they are.

    Parameters
    ----------
    {x}
    k : int
        The number of codewords, in each table if the code has several. Give this, `bits` or
        `rate`.
    bits : int, optional
        In place of `k`, the most bits that one vector's indices may take. The kind of code is
        chosen by trials on held-out rows, and options such as `split` pin parts of that choice.
        The report's `options` are the keywords that give the same code directly.
    rate : float, optional
        In place of `k`, the most bits that a vector may take on average, once it is entropy coded.
        The kind of code is chosen by trials on held-out rows. With `k` too, it is one codebook of
        at most K codewords.
    trellis : int, optional
        With `bits` or `rate`, design a trellis-coded quantizer of 4, 8, 32 or 256 states. More
        states are slower, with less distortion.
    for_format : str, optional
        With `bits`, choose only among the codes that this format of `export` can carry.
    {weights}
    {epsilon}
    {effort}
    {method}
    {threads}
    {artifacts}
    split : int or list of int, optional
        Design a product code of this many equal parts, or of parts of these widths.
    residual : int, optional
        Design a code of this many stages, each of which codes what those before it leave.
    beam : int, optional
        With `residual`, keep this many partial sums after each stage, and train the stages
        together, as an additive code.
    rotate : bool, default False
        With `split`, learn an orthogonal transform before the parts (OPQ), and keep it if it helps.
    coarse : int, optional
        Start with a codebook of this size, as an IVF index does. The rest of the code, with its K,
        is for the residuals.
    {cosine}
    balance : float, optional
        Let no codeword be the nearest to more than this many times the mean weight, as in 1.5. It
        applies to a plain codebook, or to that of `coarse`, and comes before the distortion.
    step : float or list of float, optional
        Make every value a whole multiple of this. A list has a step for each column, or for each
        channel of a picture.
    range : pair of float, optional
        The least and the greatest value that a codeword may have, as in (0, 255).
    {column_weights}
    init : array of shape (k, d), Code, Design or path, optional
        A code to improve. The result is never worse.
    fix : array of shape (m, d), Code, Design or path, optional
        Codewords that must be among the K, or among those of `coarse`.
    {validate}
    at_most : bool, default False
        With fewer than K distinct rows, return those rows instead of refusing.
    measure : bool, default True
        If False, skip the final exact pass where the search has assigned every row itself, as for
        a large K. The result has `distortion_upper_bound` in place of `distortion`, and the
        search's own `counts`.

    Returns
    -------
    Design
        A proof that falls short raises nothing: look at its `certified`. Likewise, see `balanced`.

    Examples
    --------
    >>> result = vqdesign.design([[0, 0], [0, 2], [9, 0], [9, 2]], 2, epsilon=0.05)
    >>> result.codebook.tolist(), result.distortion, result.certified
    ([[0.0, 1.0], [9.0, 1.0]], 1.0, True)
    >>> vqdesign.design([3, 3, 7], 16, at_most=True).codebook.tolist()
    [[3.0], [7.0]]
    """
    spec = with_budget(as_spec(1 if k is None else k, epsilon, effort, method), locals())
    if method == "paper" and any(given is not None for given in (step, range, init, fix)):
        raise InputError(
            f"{option('step')}, {option('range')}, {option('init')} and {option('fix')} need "
            f"{option('method', 'adaptive')}"
        )
    saved = None if artifacts is None else Artifacts(Path(artifacts))
    with using_threads(threads):
        watch, reduction = Stopwatch(), reduction_of(x)
        x, columns, start, fixed, column_weights, moved = lined_up(x, init, fix, column_weights)
        coarse, cosine, start, fixed = front_of_code(coarse, cosine, start, fixed)
        data = as_dataset(x, weights, spec.k, saved, cosine)
        steps, limits = as_step(step, data.d, columns, moved), as_range(range)
        with renaming("k", option("coarse" if coarse else "k")):
            check_codebook_size(coarse, data.d)
            constraints = as_constraints(coarse or spec.k, steps, limits, fixed)
        spec = replace(spec, constraints=constraints, at_most=bool(at_most))
        spec = with_structure(
            spec, data.d, split, residual, beam, column_weights, start, coarse, cosine
        )
        spec = with_rotation(spec, data.d) if rotate else spec
        check_rate_fits(spec, data.d)
        spec = with_measure(with_balance(spec, balance), data, measure)
        held_out = None if validate is None else as_held_out(validate, data.d, columns, cosine)
        watch.lap("prepare")
        found = design_code(data, spec, saved)
        more: dict[str, Any] = {} if steps is None else {"step": np.asarray(steps).tolist()}
        more |= {} if limits is None else {"range": list(limits)}
        more |= _feature_facts(data, spec, found)
        more |= {} if held_out is None else held_out_facts(held_out, found.code)
        code, seconds = replace(found.code, columns=columns), watch.seconds | found.seconds
        result = design_result(
            data, spec.facts(), code, found.measured, found.verdict, seconds, more
        )
        result = with_original(result, reduction)
        return result if spec.measure else unmeasured(result)


def _feature_facts(data: Dataset, spec: Spec, found: Designed) -> dict[str, Any]:
    """Return the report's fields on what became of `balance`, `rotate` and a budget."""
    facts = balance_facts(data, found.code, found.measured, spec)
    if spec.rotate and not spec.rate:
        facts |= rotation_facts(found.code)
    if spec.bits or spec.rate:
        facts |= {"table_bytes": table_bytes(found.code), **found.choice}
    return facts
