"""Bring a trained code's measured rate to just below a target, by coarsening or refining it."""

from dataclasses import replace
from typing import NamedTuple

from vqdesign.codes.code import Code
from vqdesign.codes.entropy_coded import EntropyCoded, innermost
from vqdesign.codes.transformed import Transformed
from vqdesign.data.dataset import Dataset
from vqdesign.data.quantizer import Measurement
from vqdesign.kernels.elementary import power_of_2

ROUNDING = 1e-6  # bits: what integer frequencies and an escape can add to an entropy
_CLOSE = 1e-3  # this share of the rate may stay unused
_MOST_PASSES = 14


class Measured(NamedTuple):
    code: Code
    measured: Measurement

    @property
    def rate(self) -> float:
        assert self.measured.code_length is not None
        return self.measured.code_length


def measured(data: Dataset, code: Code) -> Measured:
    return Measured(code, code.measure(data))


def coarsened(code: Code, factor: float) -> Code:
    if isinstance(code, Transformed):
        return replace(code, inner=coarsened(code.inner, factor))
    assert isinstance(code, EntropyCoded)
    return code.coarsened(factor)


def meet_rate(data: Dataset, code: Code, rate: float, patience: int) -> Measured | None:
    """Return the best version found that is within the rate, if any is.

    It is the secant method on log₂ of the factor, kept inside a bracket once there is one. After
    `patience` passes, any version within the rate will do.
    """
    best: Measured | None = None
    aim, x, tried = rate * (1 - _CLOSE / 3), 0.0, list[tuple[float, float]]()
    for done in range(1, _MOST_PASSES + 1):
        found = measured(data, coarsened(code, power_of_2(x)))
        fits = found.rate <= rate
        if fits and (best is None or found.measured.distortion < best.measured.distortion):
            best = found
        is_done = fits and (found.rate >= rate * (1 - _CLOSE) or not found.measured.distortion)
        if is_done or (best and done >= patience) or not innermost(code).multiplier:
            break
        tried.append((x, found.rate - aim))
        x = _next(tried, _first_slope(found))
    return best


def _first_slope(found: Measured) -> float:
    """Guess the bits that doubling the factor saves. λ alone does a small part of a step's work."""
    inner = innermost(found.code)
    axes = min(1.386 * found.measured.distortion / inner.multiplier, inner.d, 3 * found.rate)
    return max(axes / (4 if inner.tables else 1), 1e-9)


def _next(tried: list[tuple[float, float]], slope: float) -> float:
    over, under = ([pair for pair in tried if (pair[1] > 0) == side] for side in (True, False))
    if over and under:
        (low, above), (high, below) = over[-1], under[-1]
        return low + (high - low) * min(max(above / (above - below), 0.03), 0.97)
    x, excess = tried[-1]
    if len(tried) > 1:
        moved = x - tried[-2][0]
        slope = max((tried[-2][1] - excess) / moved, abs(excess / moved) / 8, 1e-12)
    return x + min(max(excess / slope, -0.5), 1.0)
