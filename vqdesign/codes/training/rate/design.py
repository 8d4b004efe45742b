"""Design for a rate: choose a code, train it, allow for new rows, and meet the rate."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from vqdesign import progress
from vqdesign.codes.code import Code
from vqdesign.codes.entropy_codebook import entropy_codebook
from vqdesign.codes.rotation import MOST_ROTATED
from vqdesign.codes.scaling import Scaling
from vqdesign.codes.tables import transformed
from vqdesign.codes.training.levels import mean_of
from vqdesign.codes.training.parallel import quietly
from vqdesign.codes.training.rate.meeting import ROUNDING, Measured, meet_rate
from vqdesign.codes.training.rate.samples import Rows, draw_rows, observations, thinned
from vqdesign.codes.training.rate.scalar import MOST_EXACT, fit_scalar
from vqdesign.codes.training.rate.transform import Axes, Recipe, TransformFitter
from vqdesign.codes.training.rate.trials import coded, mean, run_trials
from vqdesign.codes.training.rate.vectors import fit_vectors, fits_whole
from vqdesign.codes.transformed import Transformed
from vqdesign.data.dataset import Dataset
from vqdesign.data.holdout import Sample, hashed
from vqdesign.spec import Spec

Fit = Callable[[float], Code]  # trains a code for a rate

_ALLOWED = 0.004  # the share by which new rows may be expected to pass the rate
_MOST_FOR_CHANCE = 0.009  # of the rate, for the luck of the sample
_SCALAR_ROWS = 1 << 20


def design_for_rate(data: Dataset, spec: Spec) -> tuple[Measured, dict[str, Any], dict[str, float]]:
    """Return the code and its measurement, more fields for the report, and each stage's seconds."""
    started = progress.clock()
    plain = data.project(slice(None), spec.structure.column_weights)
    plan = _plan_scalar if data.d == 1 else _plan_vectors
    fit, target, facts = plan(plain, spec)
    code, trained = fit(target), progress.clock()
    if facts.get("exact"):
        whole = _wrapped(code, spec)
        found: Measured | None = Measured(whole, whole.measure(data))
        facts["exact"] = found is not None and found.rate <= target + ROUNDING
    if not facts.get("exact"):
        found = _met(data, plain, spec, code, target)
        for share in (0.9, 0.5):  # its tables are too far from the rate for any λ to reach it
            found = found or _met(data, plain, spec, fit(share * target), target)
    if found is None:
        rows = plain.sample(4096)
        centre = mean_of(rows.rows, rows.weights / rows.total_weight)
        whole = _wrapped(entropy_codebook(centre[None], np.ones(1), 0.0), spec)
        found = Measured(whole, whole.measure(data))
    return found, facts, {"search": trained - started, "evaluate": progress.clock() - trained}


def _wrapped(code: Code, spec: Spec) -> Code:
    """Put the code of plain squared error behind what the user's measure calls for."""
    weights = spec.structure.column_weights
    scaled = code if weights is None else Transformed(Scaling(np.sqrt(weights)), code)
    return transformed(scaled, weights, spec.structure.cosine)


def _met(data: Dataset, plain: Dataset, spec: Spec, code: Code, target: float) -> Measured | None:
    """A pass over all the data may be slow, so a sample goes first."""
    count, held = max((1 << 21) // data.d, 2048), data.in_memory
    if held is None and (fresh := plain.fresh_sample(min(count, 1 << 16))) and data.d > 8:
        code = (meet_rate(fresh, code, target, 4) or Measured(code, code.measure(fresh))).code
    is_small = held is not None and len(held.rows) <= count // 4
    return meet_rate(data, _wrapped(code, spec), target, 8 if is_small else 4)


def _plan_scalar(data: Dataset, spec: Spec) -> tuple[Fit, float, dict[str, Any]]:
    assert spec.rate is not None
    rows = data.sample(_SCALAR_ROWS if data.has_rows else _SCALAR_ROWS // 4)
    is_exact = data.in_memory is not None and len(rows.rows) <= MOST_EXACT

    @cache
    def fit(rate: float) -> Code:
        if code := fit_scalar(
            rows.rows[:, 0], rows.weights, rate, spec.most_codewords, spec.effort
        ):
            return code
        sample = hashed(rows.rows, observations(rows.weights))
        return _vector_fit(sample, spec)(rate)

    target = spec.rate
    if data.in_memory is not None and not is_exact:
        # Each level's frequency, and each threshold, flatters the rows by about a nat in all.
        levels = fit(target).k
        flattery = (2.2 * levels + min(levels, 48)) / float(observations(rows.weights).sum())
        target = _allowing(spec.rate, flattery)
    return fit, target, {"exact": is_exact}


def _plan_vectors(data: Dataset, spec: Spec) -> tuple[Fit, float, dict[str, Any]]:
    assert spec.rate is not None
    rate, effort, d = spec.rate, spec.effort, data.d
    held = None if spec.trellis or spec.rotate else data.in_memory
    if held and fits_whole(held.weights, rate, spec.most_codewords):
        return _vector_fit(hashed(held.rows, held.weights), spec), rate, {}
    # The covariance gets all these rows. The classes and tables need fewer.
    values = effort.pick(fast=1 << 22, normal=1 << 24, best=1 << 25)
    most = min(max(values // d, 1024), effort.pick(fast=1, normal=4, best=16) << 15)
    covariance = data.covariance if d <= MOST_ROTATED else None
    count = max(values // 4 // d, 1024)
    rows = draw_rows(data, most if covariance is None else min(most, count))
    axes, facts = Axes(rows.training, covariance), dict[str, Any]()
    recipe: Recipe | None = None
    if spec.most_codewords is None:
        with progress.task("choose", None, "trials") as task, quietly():
            trials = run_trials(axes, rows.held_out, spec, task.advance)
        recipe, facts = trials[0].recipe, {"trials": [trial.facts() for trial in trials]}
        recipe = recipe and recipe._replace(states=spec.trellis or recipe.states)

    def fitter(sample: Sample) -> Fit:
        if recipe is None:
            return _vector_fit(sample, spec)
        own = TransformFitter(axes if sample is rows.training else Axes(sample, None), count, rate)
        return partial(own.fit, recipe, rounds=effort.pick(fast=4, normal=6, best=20))

    fit = cache(fitter(rows.whole))
    if not (rows.holds_out and rows.share > 0.02):
        return fit, rate, facts
    with quietly():
        rival = fitter(rows.training)(rate)
    target = _allowing(rate, _flattery(fit(rate), rival, rows, count, rate))
    return (
        (fit if target < 0.99 * rate else lambda own: fit(rate if own == target else own)),
        target,
        facts,
    )


def _vector_fit(sample: Sample, spec: Spec) -> Fit:
    rounds = spec.effort.pick(fast=24, normal=48, best=160)
    return partial(fit_vectors, sample, most=spec.most_codewords, effort=spec.effort, rounds=rounds)


def _flattery(code: Code, rival: Code, rows: Rows, count: int, rate: float) -> float:
    """Estimate how many more bits new rows will take than the data does.

    The `rival` is the same code, trained without the held-out rows. On those it loses to `code` by
    more than on the rest. Each comparison is on the same rows, so their own luck cancels.
    """
    gaps, variance = [], 0.0
    for sample in (thinned(rows.held_out, count // 4), thinned(rows.training, count // 2)):
        bits = coded(code, sample)[1]
        gaps.append(mean(coded(rival, sample)[1] - bits, sample))
        variance = mean(np.square(bits - mean(bits, sample)), sample)
    error = math.sqrt(variance * rows.share / float(rows.whole.weights.sum()))
    return 0.85 * rows.share * max(gaps[0] - gaps[1], 0) + min(2 * error, _MOST_FOR_CHANCE * rate)


def _allowing(rate: float, flattery: float) -> float:
    """Return the rate to spend on the data, if new rows take so many more bits."""
    return min(max(rate * (1 + _ALLOWED) - flattery, rate / 4), rate)
