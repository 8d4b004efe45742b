"""Choose among entropy-constrained codes, one feature at a time, on held-out rows."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.codes.code import Code
from vqdesign.codes.entropy_coded import innermost
from vqdesign.codes.rotation import MOST_ROTATED
from vqdesign.codes.training.rate.samples import thinned
from vqdesign.codes.training.rate.transform import Axes, Recipe, TransformFitter
from vqdesign.codes.training.rate.vectors import fit_vectors, starting_size
from vqdesign.data.holdout import Sample
from vqdesign.effort import Effort
from vqdesign.kernels.elementary import power_of_2
from vqdesign.spec import Spec

_WORTHWHILE = 0.997  # a feature must bring the held-out distortion below this share
_ROUNDS, _VECTOR_ROUNDS = 2, 24
_ROWS_PER_CLASS = 96


class Trial(NamedTuple):
    recipe: Recipe | None  # None is a codebook
    code: Code
    rows: int
    size: int  # the codewords that a codebook would start from
    distortion: float  # these two are on the held-out rows
    rate: float
    score: float  # the distortion that it would have there at the rate that is wanted
    luck: Floats  # each row's part in the relative error of the score

    def beats(self, other: "Trial") -> bool:
        """Whether it is better by a margin, and by two standard errors of the difference."""
        error = math.sqrt(float(np.square(self.luck - other.luck).sum()))
        return self.score < other.score * (_WORTHWHILE - min(2 * error, 0.1))

    def facts(self) -> dict[str, Any]:
        held_out = {"held_out_distortion": self.distortion, "held_out_rate": self.rate}
        return {"structure": self.code.describe(), "rows": self.rows, **held_out}


def coded(code: Code, sample: Sample) -> tuple[Floats, Floats]:
    """Return each row's squared error and code length."""
    indices, errors = code.weighted_encoder(None, exact_errors=False)(sample.rows)
    return errors, innermost(code).model.bits(indices)


def mean(values: Floats, sample: Sample) -> float:
    return float((values * sample.weights).sum() / sample.weights.sum())


def run_trials(
    axes: Axes, held_out: Sample, spec: Spec, advance: Callable[[], None]
) -> list[Trial]:
    """Return every trial, the winner first. They train on the sample of `axes`."""
    assert spec.rate is not None
    rate, effort, d = spec.rate, spec.effort, held_out.rows.shape[1]
    values = effort.pick(fast=1 << 18, normal=1 << 20, best=1 << 22)
    count = min(max(values // d, 512), values // 32)
    fitter, held_out = TransformFitter(axes, count, rate), thinned(held_out, count // 2)
    sample, trials = fitter.sample, dict[Recipe | None, Trial]()
    size = starting_size(sample, rate, None)

    def trial(recipe: Recipe | None) -> Trial:
        if recipe not in trials:
            if recipe is None:
                code: Code = fit_vectors(sample, rate, None, Effort.FAST, _VECTOR_ROUNDS)
            else:
                code = fitter.fit(recipe, rate, _ROUNDS)
            errors, bits = coded(code, held_out)
            error, length = mean(errors, held_out), mean(bits, held_out)
            # Along its curve, an error falls by λ per bit. Bits that it cannot use are worthless.
            saved = min(rate - length, 0.1 * length)
            slope = min(1.4427 * innermost(code).multiplier / (error or 1), 2.0)
            score = error * power_of_2(min(-slope * saved, 64))
            costs = errors / (error or 1) - 1 + slope / 1.4427 * (bits - length)
            luck = costs * np.sqrt(held_out.weights) / held_out.weights.sum() * bool(error)
            trials[recipe] = Trial(recipe, code, len(sample.rows), size, error, length, score, luck)
            advance()
        return trials[recipe]

    def better(kept: Recipe, tried: Recipe) -> Recipe:
        return tried if trial(tried).beats(trial(kept)) else kept

    best = Recipe("principal" if spec.rotate else "given", 1, 8 if spec.trellis else 1)
    turns = ["principal", "cosine"] if d <= MOST_ROTATED and not spec.rotate else []
    for name in turns:
        best = better(best, best._replace(axes=name))
    classes, most = 4, effort.pick(fast=16, normal=64, best=256)
    while (
        classes <= min(most, sample.weights.sum() / _ROWS_PER_CLASS)
        and classes <= 16 * best.classes
    ):
        best, classes = better(best, best._replace(classes=classes)), 4 * classes
    if best.classes > 1 and best.axes != "given" and not spec.rotate:
        best = better(best, best._replace(axes="given"))  # classes can do a rotation's work
    if not spec.rotate and fitter.is_skewed():  # a rotation would smooth the peaks away
        for classes in sorted({1, best.classes}):
            best = better(best, Recipe("given", classes, best.states, at_modes=True))
    if not spec.trellis:
        best = better(best, best._replace(states=8))
        for states in effort.pick(fast=(), normal=(32, 256), best=(32, 256)):
            best = better(best, best._replace(states=states)) if best.states > 1 else best
    winner = trial(best)
    is_enough = size == len(sample.rows) or size >= 1.5 * power_of_2(min(rate, 30))
    if is_enough and not (spec.trellis or spec.rotate):
        winner = min(trial(None), winner, key=lambda each: each.score)
    return sorted(trials.values(), key=lambda each: (each is not winner, each.score))
