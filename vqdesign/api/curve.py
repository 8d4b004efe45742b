"""Distortion against the size of the codebook."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vqdesign.api.arguments import as_epsilon
from vqdesign.api.budget import as_rate
from vqdesign.api.codes import WeightsLike
from vqdesign.api.columns import names_of, weights_for
from vqdesign.api.datasets import Vectors, as_dataset
from vqdesign.api.docstrings import shared_parameters
from vqdesign.api.results import Result, reported
from vqdesign.api.spec import as_held_out, as_spec
from vqdesign.arrays import Floats
from vqdesign.check.claim import ratio
from vqdesign.codes.code import Code
from vqdesign.codes.facts import entropy, held_out_facts, rate, snr_db
from vqdesign.codes.tables import compose
from vqdesign.codes.training.curve import codebooks, on_sphere
from vqdesign.codes.training.design import design_code
from vqdesign.codes.training.weighted import in_data_units
from vqdesign.data.columns import spans_of
from vqdesign.data.dataset import Dataset
from vqdesign.data.quantizer import Measurement
from vqdesign.data.validation import as_count
from vqdesign.effort import Effort
from vqdesign.errors import InputError, Message, option, renaming
from vqdesign.formats.limits import check_curve_size
from vqdesign.kernels.pool import using_threads
from vqdesign.spec import Spec, Structure
from vqdesign.stopwatch import Stopwatch


def _each(key: str, facts: dict[str, Any]) -> list[Any] | None:
    """Return a figure of every point, or None if they have no such figure."""
    return [point[key] for point in facts["points"]] if key in facts["points"][0] else None


@dataclass(frozen=True, kw_only=True, eq=False)
class Curve(Result):
    """What `curve` returns. Each list has an item for each size.

    Attributes
    ----------
    sizes : list of int or of float
        The values of K, the budgets in bits or the mean rates, in ascending order.
    distortions : list of float
    codebooks : list of arrays of shape (size, d)
        A code of several tables, which a budget may get, is listed as a `Code`.
    lower_bounds : list of float, or None
        No codebook of that size has a lower distortion. This and the next three need an epsilon.
    ratio : float or None
        The largest distortion ÷ lower bound, if every size has one.
    certified : bool or None
        Whether every size is proven within 1 + epsilon of the best.
    advice : str or None
        What would help, if it is not certified.

    Examples
    --------
    >>> names, rows = vqdesign.curve([0, 2, 10, 12], [1, 2]).table()
    >>> names, rows[0]
    (['k', 'rate', 'distortion', 'snr_db', 'entropy'], [1, 0.0, 26.0, 0.0, 0.0])
    """

    sizes: list[Any] = reported(lambda facts: _each(next(iter(facts["points"][0])), facts))
    distortions: list[float] = reported(partial(_each, "distortion"))
    codebooks: list[Floats | Code] = field(repr=False)
    lower_bounds: list[float | None] | None = reported(partial(_each, "lower_bound"))
    certified: bool | None = reported(lambda facts: facts["epsilon"] and facts["certified"])
    advice: str | None = reported(lambda facts: facts["advice"], shown=False)

    @property
    def ratio(self) -> float | None:
        """The largest of the proven ratios, if every size has one."""
        ratios = [point.get("ratio") for point in self.facts["points"]]
        return None if None in ratios else float(max(ratios))

    def table(self) -> tuple[list[str], list[list[Any]]]:
        """Return the column names and the rows that the command prints."""
        points = self.facts["points"]
        return list(points[0]), [[_cell(value) for value in point.values()] for point in points]


def _cell(value: Any) -> Any:
    return math.nan if value is None else int(value) if isinstance(value, bool) else value


@shared_parameters
def curve(
    x: Vectors,
    sizes: Iterable[int] | None = None,
    *,
    bits: Iterable[int] | None = None,
    rates: Iterable[float] | None = None,
    weights: ArrayLike | None = None,
    epsilon: float | None = None,
    effort: str = "normal",
    column_weights: WeightsLike | None = None,
    cosine: bool = False,
    validate: Vectors | None = None,
    threads: int | None = None,
) -> Curve:
    """Design a codebook of each size, sharing the work, to see how the distortion falls with K.

    The largest codebook gets a full search, and the others a lighter one, so `design` may do a
    little better. On a source, each gets a full search.

    Parameters
    ----------
    {x}
    sizes : list of int
        The values of K, in any order. Give this, `bits` or `rates`.
    bits : list of int, optional
        Budgets in bits per vector. Each gets the code that `design` would choose, or that of a
        smaller budget if it is better.
    rates : list of float, optional
        Likewise, mean rates for entropy-coded quantizers. On a Gaussian source, each point also
        has `shannon_limit`, the least distortion of any code of its rate.
    {weights}
    {epsilon}
    {effort}
    {column_weights}
    {cosine}
    {validate}
    {threads}

    Returns
    -------
    Curve
        Its distortion never rises with the size.

    Examples
    --------
    >>> vqdesign.curve([0, 2, 10, 12], [1, 2, 4]).distortions
    [26.0, 1.0, 0.0]
    """
    lists = {"sizes": sizes, "bits": bits, "rates": rates}
    if len(given := [name for name, each in lists.items() if each is not None]) != 1:
        raise InputError(f"give either {option('sizes')} or {option('bits')} or {option('rates')}")
    if sizes is None and epsilon is not None:
        raise InputError(f"{option('epsilon')} needs {option('sizes')}, not {option(given[0])}")
    wanted = _ascending(lists[given[0]], given[0])
    epsilon = None if epsilon is None else as_epsilon(epsilon)
    spec = as_spec(1 if sizes is None else wanted[-1], None, effort)
    watch = Stopwatch()
    with using_threads(threads), renaming("k", f"the largest of {option('sizes')}"):
        data = as_dataset(x, weights, spec.k, cosine=cosine)
        held_out = None if validate is None else as_held_out(validate, data.d, names_of(x), cosine)
        metric = (
            None if column_weights is None else weights_for(column_weights, data.d, names_of(x))
        )
        shape = Structure(column_weights=metric, cosine=bool(cosine))
        key, trace = _TRACES[given[0]]
        codes, measured, more = trace(data, spec, shape, wanted)
        variance = data.variance if metric is None else data.weighted_variance(metric)
        points = [
            {key: size, **_point(code, each, variance)}
            for size, code, each in zip(wanted, codes, measured, strict=True)
        ]
        if rates is not None:
            more |= _add_limits(data, metric, points)
        if any(each.distortion_error is None for each in measured):
            for point, each in zip(points, measured, strict=True):
                point["estimated"] = each.distortion_error is None
        if held_out is not None:
            for point, code in zip(points, codes, strict=True):
                point |= held_out_facts(held_out, code)
        watch.lap("search")
        advice = None
        if epsilon is not None:
            advice = _prove(data, codes, points, epsilon, spec.effort)
            watch.lap("prove")
    for point, code, each in zip(points, codes, measured, strict=True):
        if rates is None:
            point["entropy"] = sum(entropy(each.counts[span]) for span in spans_of(code.sizes))
    facts = {**data.facts(), **more, "epsilon": epsilon, "effort": effort}
    facts |= {
        "certified": epsilon is not None and advice is None,
        "advice": advice,
        **({"estimated": "estimated" in points[0]} if data.accuracy(measured[0]) else {}),
        "points": points,
    }
    return Curve(
        codebooks=[code.codebook for code in codes], facts=facts, stage_seconds=watch.seconds
    )


def _ascending(counts: Any, name: str) -> list[Any]:
    listed = np.ravel([*counts] if isinstance(counts, Iterable) else counts).tolist()
    if not listed:
        raise InputError(f"{option(name)}: need at least one")
    check = as_rate if name == "rates" else as_count
    return sorted({check(count, f"each of {option(name)}") for count in listed})


# A code for each point, its measurement, and more fields for the report.
Traced = tuple[list[Code], list[Measurement], dict[str, Any]]


def _of_sizes(data: Dataset, spec: Spec, shape: Structure, sizes: list[int]) -> Traced:
    check_curve_size(sizes, data.d)
    metric = shape.column_weights
    scaled = data.project(slice(None), metric)
    scaled.check_size(spec.k)
    found = codebooks(scaled, spec, sizes)
    if shape.cosine:
        found = on_sphere(data, spec, found)
    tables = [f.codebook for f in found]
    if metric is not None:
        tables = [in_data_units(t, data, slice(None), metric, spec) for t in tables]
    codes = [compose([table], shape) for table in tables]
    measured = [
        f.measured if metric is None else data.measure(code)
        for f, code in zip(found, codes, strict=True)
    ]
    return codes, measured, codes[0].facts()


def _of_budgets(
    name: str, data: Dataset, spec: Spec, shape: Structure, budgets: list[Any]
) -> Traced:
    """`name` is the field of the specification that takes each budget."""
    spec = replace(spec, structure=replace(shape, widths=(data.d,)))
    found = (design_code(data, replace(spec, **{name: each}), None) for each in budgets)
    kept = list(accumulate(found, partial(min, key=lambda each: each.measured.distortion)))
    facts = {
        **shape.facts(),
        "structures": [each.code.describe() for each in kept],
    }
    if name == "bits":
        facts["choices"] = [each.choice["options"] for each in kept]
    return [each.code for each in kept], [each.measured for each in kept], facts


# For each way to list the points, the name of their first column, and what designs them.
_TRACES: dict[str, tuple[str, Callable[[Dataset, Spec, Structure, list[Any]], Traced]]] = {
    "sizes": ("k", _of_sizes),
    "bits": ("bits", partial(_of_budgets, "bits")),
    "rates": ("target_rate", partial(_of_budgets, "rate")),
}


def _add_limits(
    data: Dataset, metric: Floats | None, points: list[dict[str, Any]]
) -> dict[str, Any]:
    """Add Shannon's limit to each point, where it is known. Return the whole curve, to draw."""
    rates = [point["rate"] for point in points]
    grid = [max(rates) * step / 64 for step in range(65)]
    scaled = data if data.has_rows else data.project(slice(None), metric)
    if (limits := scaled.least_distortions(rates + grid)) is None:
        return {}
    for point, limit in zip(points, limits, strict=False):
        point["shannon_limit"] = limit
    return {"shannon_curve": {"rates": grid, "distortions": limits[len(rates) :]}}


def _point(code: Code, measured: Measurement, variance: float) -> dict[str, Any]:
    snr = snr_db(variance, measured.distortion)
    bits = rate(code) if measured.code_length is None else measured.code_length
    snr = math.inf if snr is None else snr
    return {"rate": bits, "distortion": measured.distortion, "snr_db": snr}


def _prove(
    data: Dataset, codes: list[Code], points: list[dict[str, Any]], epsilon: float, effort: Effort
) -> str | None:
    """Add each code's bound to its point. Unless all are certified, return advice."""
    proofs = [code.prove(data, epsilon, effort)[1] for code in codes]
    # Fewer codewords can do no better, so a bound holds for every smaller size too.
    bounds = [*accumulate((proof.lower_bound or 0.0 for proof in proofs[::-1]), max)][::-1]
    advice = None
    for point, proof, bound in zip(points, proofs, bounds, strict=True):
        proven = ratio(point["distortion"], bound)
        point |= {"lower_bound": bound, "ratio": proven, "certified": proof.certified}
        if point.get("estimated"):
            point |= {"lower_bound": None, "ratio": None}
        if not proof.certified:
            advice = Message(f"at K = {point['k']}, {proof.advice}")
    return advice
