"""Design for a rate: choose a code, train it, allow for new rows, and meet the rate."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from vqdesign import progress
from vqdesign.codes.code import Code
from vqdesign.codes.entropy_codebook import EntropyCodebook, entropy_codebook
from vqdesign.codes.entropy_coded import innermost
from vqdesign.codes.rotation import MOST_ROTATED
from vqdesign.codes.scaling import Scaling
from vqdesign.codes.tables import transformed
from vqdesign.codes.training.levels import mean_of
from vqdesign.codes.training.parallel import quietly
from vqdesign.codes.training.rate.meeting import ROUNDING, Measured, measured, meet_rate
from vqdesign.codes.training.rate.samples import Rows, draw_rows, observations, thinned
from vqdesign.codes.training.rate.scalar import MOST_EXACT, fit_scalar
from vqdesign.codes.training.rate.transform import Axes, TransformFitter
from vqdesign.codes.training.rate.trials import Trial, coded, mean, run_trials
from vqdesign.codes.training.rate.vectors import (
    fit_vectors,
    fits_whole,
    refit_vectors,
    starting_size,
)
from vqdesign.codes.transformed import Transformed
from vqdesign.data.dataset import Dataset
from vqdesign.data.holdout import Sample, hashed
from vqdesign.effort import Effort
from vqdesign.spec import Spec

Fit = Callable[[float], Code]  # trains a code for a rate

_ALLOWED = 0.004  # the share by which new rows may be expected to pass the rate
_MOST_FOR_CHANCE = 0.009  # of the rate, for the luck of the sample
_STRAINED = 1.5  # times the λ that a code was trained for
_SCALAR_ROWS = 1 << 20


class _Plan(NamedTuple):
    """A trained code, the rate that it may spend on the data, and how to train it for less."""

    code: Code
    target: float
    fit: Fit
    facts: dict[str, Any]  # for the report
    is_exact: bool = False  # it is on the hull, and any adjustment would take it off


def design_for_rate(data: Dataset, spec: Spec) -> tuple[Measured, dict[str, Any], dict[str, float]]:
    """Return the code and its measurement, more fields for the report, and each stage's seconds."""
    assert spec.rate is not None
    started = progress.clock()
    plain = data.project(slice(None), spec.structure.column_weights)
    plan = (_plan_scalar if data.d == 1 else _plan_vectors)(plain, spec, spec.rate)
    trained = progress.clock()
    found = measured(data, _wrapped(plan.code, spec)) if plan.is_exact else None
    is_exact = found is not None and found.rate <= plan.target + ROUNDING
    if found is None or not is_exact:
        found = _within_rate(data, plain, spec, plan)
    facts = plan.facts | ({"exact": is_exact} if data.d == 1 else {})
    return found, facts, {"search": trained - started, "evaluate": progress.clock() - trained}


def _within_rate(data: Dataset, plain: Dataset, spec: Spec, plan: _Plan) -> Measured:
    """Adjust the code. If that takes a much larger λ, or fails, also train it for less."""
    met: list[Measured] = []
    for share in (1, 0.98, 0.9, 0.5):
        code = plan.code if share == 1 else plan.fit(share * plan.target)
        if found := _met(data, plain, spec, code, plan.target):
            met.append(found)
            if (
                share < 1
                or innermost(found.code).multiplier <= _STRAINED * innermost(code).multiplier
            ):
                break
    if met:
        return min(met, key=lambda each: each.measured.distortion)
    rows = plain.sample(4096)
    centre = mean_of(rows.rows, rows.weights / rows.total_weight)
    return measured(data, _wrapped(entropy_codebook(centre[None], np.ones(1), 0.0), spec))


def _wrapped(code: Code, spec: Spec) -> Code:
    """Put the code of plain squared error behind what the user's measure calls for."""
    weights = spec.structure.column_weights
    scaled = code if weights is None else Transformed(Scaling(np.sqrt(weights)), code)
    return transformed(scaled, weights, spec.structure.cosine)


def _met(data: Dataset, plain: Dataset, spec: Spec, code: Code, target: float) -> Measured | None:
    """A pass over all the data may be slow, so a sample goes first."""
    count, held = max((1 << 21) // data.d, 2048), data.in_memory
    if held is None and (fresh := plain.fresh_sample(min(count, 1 << 16))) and data.d > 8:
        code = (meet_rate(fresh, code, target, 4) or measured(fresh, code)).code
    is_small = held is not None and len(held.rows) <= count // 4
    return meet_rate(data, _wrapped(code, spec), target, 8 if is_small else 4)


def _plan_scalar(data: Dataset, spec: Spec, rate: float) -> _Plan:
    rows = data.sample(_SCALAR_ROWS if data.has_rows else _SCALAR_ROWS // 4)
    weights = observations(rows.weights)

    def fit(own: float) -> Code:
        code = fit_scalar(rows.rows[:, 0], weights, own, spec.most_codewords, spec.effort)
        return code or _vector_fit(hashed(rows.rows, weights), spec)(own)

    code = fit(rate)
    if data.in_memory is None or len(rows.rows) <= MOST_EXACT:
        return _Plan(code, rate, fit, {}, is_exact=data.in_memory is not None)
    # Each level's frequency, and each threshold, flatters the rows by about a nat in all.
    target = _allowing(rate, (2.2 * code.k + min(code.k, 48)) / float(weights.sum()))
    return _Plan(code if target == rate else fit(target), target, fit, {})


def _plan_vectors(data: Dataset, spec: Spec, rate: float) -> _Plan:
    effort, d = spec.effort, data.d
    held = None if spec.trellis or spec.rotate else data.in_memory
    if held and fits_whole(held.weights, rate, spec.most_codewords):
        whole = _vector_fit(hashed(held.rows, held.weights), spec)
        return _Plan(whole(rate), rate, whole, {})
    # The covariance gets all these rows. The classes and tables need fewer.
    values = effort.pick(fast=1 << 22, normal=1 << 24, best=1 << 25)
    most = min(max(values // d, 1024), effort.pick(fast=1, normal=4, best=16) << 15)
    covariance = data.covariance if d <= MOST_ROTATED else None
    count = max(values // 4 // d, 1024)
    rows = draw_rows(data, most if covariance is None else min(most, count))
    if spec.most_codewords is not None:
        return _plan_capped(rows, spec, rate, count)
    axes = Axes(rows.training, covariance)
    with progress.task("choose", None, "trials") as task, quietly():
        trials = run_trials(axes, rows.held_out, spec, task.advance)

    def fitter(sample: Sample) -> Fit:
        if (recipe := trials[0].recipe) is None:
            return _vector_fit(sample, spec, trials[0])
        own = TransformFitter(axes if sample is rows.training else Axes(sample, None), count, rate)
        recipe = recipe._replace(states=spec.trellis or recipe.states)
        return partial(own.fit, recipe, rounds=effort.pick(fast=4, normal=6, best=20))

    fit = fitter(rows.whole)
    code, target = fit(rate), rate
    if rows.can_flatter:
        with quietly():
            rival = fitter(rows.training)(rate)
        flattery = _flattery(code, rival, rows, count)
        target = _allowing(rate, flattery + _luck(code, rows, count, rate))
    return _retrained(_Plan(code, target, fit, {"trials": [each.facts() for each in trials]}), rate)


def _plan_capped(rows: Rows, spec: Spec, rate: float, count: int) -> _Plan:
    fit = _vector_fit(rows.whole, spec)
    code, target = fit(rate), rate
    if rows.can_flatter:
        # With no escape, only its frequencies flatter the rows, each by about a nat in all.
        flattery = 1.5 * code.k * rows.share / float(rows.whole.weights.sum())
        target = _allowing(rate, flattery + _luck(code, rows, count, rate))
    return _retrained(_Plan(code, target, fit, {}), rate)


def _retrained(plan: _Plan, rate: float) -> _Plan:
    """A code that was trained for `rate` can be adjusted only a little without loss."""
    return plan._replace(code=plan.fit(plan.target)) if plan.target < 0.99 * rate else plan


def _vector_fit(sample: Sample, spec: Spec, trial: Trial | None = None) -> Fit:
    """It goes on from a trial's codebook, unless more rows would allow a larger one."""
    effort, most = spec.effort, spec.most_codewords
    rounds = effort.pick(fast=24, normal=48, best=160)

    def fit(rate: float) -> Code:
        size = starting_size(sample, rate, most)
        if trial and effort is not Effort.BEST and trial.size >= 0.7 * size:
            assert isinstance(trial.code, EntropyCodebook)
            if code := refit_vectors(sample, trial.code, rate, rounds // 4):
                return code
        return fit_vectors(sample, rate, most, effort, rounds)

    return fit


def _flattery(code: Code, rival: Code, rows: Rows, count: int) -> float:
    """Estimate how many more bits new rows will take than the data does.

    The `rival` is the same code, trained without the held-out rows. On those it loses to `code` by
    more than on the rest. Each comparison is on the same rows, so their own luck cancels.
    """
    unseen, seen = (
        mean(coded(rival, sample)[1] - coded(code, sample)[1], sample)
        for sample in (thinned(rows.held_out, count // 4), thinned(rows.training, count // 2))
    )
    return 0.85 * rows.share * max(unseen - seen, 0)


def _luck(code: Code, rows: Rows, count: int, rate: float) -> float:
    """Return two standard errors of the data's mean length, up to a limit."""
    sample = thinned(rows.whole, min(count // 2, 4096))
    bits = coded(code, sample)[1]
    variance = mean(np.square(bits - mean(bits, sample)), sample)
    error = math.sqrt(variance * rows.share / float(rows.whole.weights.sum()))
    return min(2 * error, _MOST_FOR_CHANCE * rate)


def _allowing(rate: float, flattery: float) -> float:
    """Return the rate to spend on the data, if new rows take so many more bits."""
    return min(max(rate * (1 + _ALLOWED) - flattery, rate / 4), rate)
