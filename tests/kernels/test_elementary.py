import math

import numpy as np
import pytest

from vqdesign.kernels import elementary
from vqdesign.kernels.jit import kernel

ULP = 2.0**-52


@kernel
def exponentials(values, decayed, rough):
    for i in range(len(values)):
        decayed[i], rough[i] = elementary.decay(values[i]), elementary.rough_exp(-values[i])


def test_exponentials_match_the_c_library():
    values = np.append(np.linspace(0, 88, 5001), [5e-324, 1e-17, 1e-9])
    decayed, rough = np.empty((2, len(values)))
    exponentials(values, decayed, rough)
    exact = np.array([math.exp(-value) for value in values])
    np.testing.assert_allclose(decayed, exact, rtol=3 * ULP)
    np.testing.assert_allclose(rough, exact, rtol=0, atol=0.005)
    np.testing.assert_allclose(rough[values <= 2], exact[values <= 2], rtol=0.035)
    assert (np.diff(rough[:5001]) <= 0).all()
    assert 3e-11 < rough.min() < 5e-11


def positive_values():
    draws = np.random.default_rng(0)
    spread = np.ldexp(draws.uniform(0.5, 1, 1000), draws.integers(-1000, 1000, 1000))
    return np.concatenate([spread, np.linspace(0.5, 2, 601), [5e-324, 1 + ULP, 1 - ULP, 1.7e308]])


def test_logarithms_match_the_c_library():
    values = positive_values()
    exact = np.array([math.log2(value) for value in values])
    np.testing.assert_allclose(elementary.binary_logarithms(values), exact, rtol=4 * ULP)
    np.testing.assert_allclose(elementary.rough_log(values), exact * math.log(2), 1e-4, 0.02)
    for value in values[:100].tolist():
        assert elementary.logarithm(value, 10) == pytest.approx(math.log10(value), rel=4 * ULP)


def test_logarithms_of_whole_powers_are_whole():
    powers = np.arange(-1074, 1024)
    assert np.array_equal(elementary.binary_logarithms(np.ldexp(1.0, powers)), powers)
    assert elementary.logarithm(24.0, 2, over=3.0) == 3
    assert elementary.logarithm(1e300, 10, over=1e-300) == 600


def test_sines_match_the_c_library():
    for angle in [*np.linspace(0, math.pi / 2, 501).tolist(), 1e-300]:
        assert abs(elementary.taylor_sine(angle) - math.sin(angle)) <= 3 * ULP * math.sin(angle)
