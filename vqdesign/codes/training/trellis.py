"""Train a trellis code of exactly B bits, with whichever aids help on held-out rows.

Principal axes gather the variance, so that bits can go where it is. Mixing the axes that have equal
bits makes each nearly Gaussian, with the same variance. A gain suits vectors of unequal sizes.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Floats, Ints
from vqdesign.codes.code import Code
from vqdesign.codes.rotation import MOST_ROTATED, Rotation
from vqdesign.codes.scaling import Scaling
from vqdesign.codes.training.levels import allocate_bits, fit_gain_shape, fit_trellis, mean_of
from vqdesign.codes.transformed import ColumnWeights, Transformed
from vqdesign.codes.trellis import MOST_RATE
from vqdesign.data.dataset import Dataset
from vqdesign.data.holdout import Sample, Split, split
from vqdesign.errors import InputError, option
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.eigen import symmetric_eigen
from vqdesign.kernels.elementary import sine_of_turns
from vqdesign.kernels.linalg import product, scatter
from vqdesign.spec import Spec

_WORTHWHILE = 0.997  # an aid must bring the held-out distortion below this share
_TRIAL_STATES, _TRIAL_ROUNDS = 8, 5


class _Aids(NamedTuple):
    principal: bool = False
    mixed: bool = False
    gain_bits: int = 0


def train_trellis(data: Dataset, spec: Spec) -> Code:
    assert spec.bits is not None and spec.trellis is not None
    d, bits, effort, weights = data.d, spec.bits, spec.effort, spec.structure.column_weights
    if bits > MOST_RATE * d:
        raise InputError(
            f"{option('bits')} is {bits}, but a trellis spends at most {MOST_RATE} on each of the "
            f"{d} columns; lower it to {MOST_RATE * d}"
        )
    # The covariance gets all these rows. The levels need far fewer.
    most = min(max(effort.pick(fast=1 << 22, normal=1 << 24, best=1 << 25) // d, 256), 1 << 17)
    values = effort.pick(fast=1 << 19, normal=1 << 21, best=1 << 23)
    few = min(max(values // 4 // d, 256), 1 << 14)
    rows = split(data, most, few)
    if weights is not None:
        rows = Split(*(own._replace(rows=own.rows * np.sqrt(weights)) for own in rows))
    aids = _best_aids(_Fitter(rows.training, bits, few), rows.held_out)
    final = _Fitter(rows.whole, bits, max(values // d, 256))
    code = final.fit(aids, spec.trellis, effort.pick(fast=10, normal=24, best=60))
    if weights is None:
        return code
    return Transformed(ColumnWeights(weights), Transformed(Scaling(np.sqrt(weights)), code))


class _Fitter:
    """Fits codes to one sample. The levels are placed on `count` of its rows."""

    def __init__(self, sample: Sample, bits: int, count: int) -> None:
        self.bits, self._few = bits, sample.thinned(count)
        self._shares = sample.weights / sample.weights.sum()
        self._offsets = sample.rows - mean_of(sample.rows, self._shares)

    @cached_property
    def _variances(self) -> Floats:
        return (np.square(self._offsets) * self._shares[:, None]).sum(axis=0)

    @cached_property
    def _principal(self) -> tuple[Floats, Floats]:
        return symmetric_eigen(scatter(self._offsets, self._shares))

    def fit(self, aids: _Aids, states: int, rounds: int) -> Code:
        variances, axes = self._principal if aids.principal else (self._variances, None)
        rates = allocate_bits(variances, self.bits - aids.gain_bits)
        if aids.mixed:
            axes = _mixed(np.eye(len(rates)) if axes is None else axes, rates)
        rotation = None if axes is None else Rotation(axes)
        rows = self._few.rows if rotation is None else rotation.apply(self._few.rows)
        given = rows, self._few.weights, rates, states, rounds
        code = fit_gain_shape(*given, aids.gain_bits) if aids.gain_bits else fit_trellis(*given)
        return code if rotation is None else Transformed(rotation, code)


def _best_aids(fitter: _Fitter, held_out: Sample) -> _Aids:
    """Search one aid at a time. The axes come twice, since a gain changes which are best."""
    best, d = _Aids(), held_out.rows.shape[1]
    if not len(held_out.rows):
        return best
    turns = [(True, False), (True, True), (False, True)] if 1 < d <= MOST_ROTATED else []
    with progress.task("trials", None, "codes") as task:

        @cache
        def error(aids: _Aids) -> float:
            code = fitter.fit(aids, _TRIAL_STATES, _TRIAL_ROUNDS)
            errors = code.weighted_encoder(None, exact_errors=False)(held_out.rows)[1]
            task.advance()
            return float((errors * held_out.weights).sum())

        def better(kept: _Aids, tried: _Aids) -> _Aids:
            return tried if error(tried) < _WORTHWHILE * error(kept) else kept

        for turn in turns:
            best = better(best, _Aids(*turn))
        for gain_bits in range(2, min(fitter.bits, 9)):
            best = better(best, best._replace(gain_bits=gain_bits))
            if best.gain_bits < gain_bits - 1 and gain_bits > 2:
                break
        for turn in [(False, False), *turns] if best.gain_bits else []:
            best = better(best, _Aids(*turn, best.gain_bits))
    return best


def _mixed(axes: Floats, rates: Ints) -> Floats:
    """Return the axes, with those of each rate above 0 turned among themselves."""
    mixed = axes.copy()
    for rate in np.unique(rates[rates > 0]):
        group = rates == rate
        mixed[group] = product(_hartley(int(group.sum())), axes[group])
    return mixed


def _hartley(n: int) -> Floats:
    """Return the Hartley transform, (cos + sin)(2πjk/n) ÷ √n: orthogonal and dense for any n."""
    sums = [sine_of_turns(j / n) + sine_of_turns(j / n + 0.25) for j in range(n)]
    values = np.array(sums) / math.sqrt(n)
    return values[np.outer(np.arange(n), np.arange(n)) % n]
