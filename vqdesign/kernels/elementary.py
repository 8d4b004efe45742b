"""Exponentials, logarithms and sines with the same bits on every machine, unlike the C library's.

The rough ones only steer searches. The others are good to about the last digit.
"""

import math
from decimal import Context, Decimal
from functools import cache

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.kernels.jit import inline

_DIGITS = Context(prec=20)
_ln_of_base = cache(_DIGITS.ln)
_TWO_OVER_LN_2 = float(2 / _ln_of_base(2))
_SERIES = np.array([1 / math.factorial(power) for power in range(13, -1, -1)])
_HALVES = np.array([1 / 2**power for power in range(128)])
_LN2_HEAD, _LN2_TAIL = 0.6931471803691238, 1.9082149292705877e-10


@inline
def decay(x: float) -> float:
    """Return exp(−x), for x from 0 to 88. The proofs for sources rely on its accuracy."""
    halvings = int(x * 1.4426950408889634 + 0.5)
    rest = (halvings * _LN2_HEAD - x) + halvings * _LN2_TAIL
    value = 0.0
    for term in range(len(_SERIES)):
        value = value * rest + _SERIES[term]
    return value * _HALVES[halvings]


def logarithm(value: float, base: int, over: float = 1.0) -> float:
    """Return the logarithm of value ÷ over, as Decimal rounds it."""
    quotient = _DIGITS.divide(Decimal(value), Decimal(over))
    return float(_DIGITS.divide(_DIGITS.ln(quotient), _ln_of_base(base)))


def binary_logarithms(values: Floats) -> Floats:
    """Return log₂ of many positive values, by the series of artanh: Decimal would be slow."""
    fractions, exponents = np.frexp(values)
    low = fractions < 0.75
    fractions, exponents = fractions + fractions * low, exponents - low
    ratios = (fractions - 1) / (fractions + 1)
    squares, series = ratios * ratios, 1 / 25
    for power in range(23, 0, -2):
        series = series * squares + 1 / power
    return exponents + series * ratios * _TWO_OVER_LN_2


def taylor_sine(angle: float) -> float:
    """Return the sine of an angle up to π/2."""
    factor = 1.0
    for power in range(23, 1, -2):
        factor = 1 - factor * angle * angle / (power * (power - 1))
    return angle * factor


def sine_of_turns(turns: float) -> float:
    """Return sin(2π × turns)."""
    turns = (turns + 0.25) % 1 - 0.25
    return taylor_sine(2 * math.pi * min(turns, 0.5 - turns))


@inline
def rough_exp(x: float) -> float:
    """Return about exp(x), but no less than about 4·10⁻¹¹."""
    value = 1.0 + max(x, -20.0) / 64
    for _ in range(6):
        value *= value
    return value


def rough_log(values: Floats) -> Floats:
    fractions, exponents = np.frexp(values)
    return 0.6931 * exponents + 2.04 * (fractions - 1) / (fractions + 1)


def power_of_2(x: float) -> float:
    """Return 2ˣ, by the series of exp."""
    whole, value = round(x), 0.0
    for term in _SERIES.tolist():
        value = value * ((x - whole) * (_LN2_HEAD + _LN2_TAIL)) + term
    return math.ldexp(value, whole)
