from decimal import Decimal

import numpy as np
import pytest
from scipy import stats

from tests.support.distributions import exact_integrals
from vqdesign.distributions.shapes import ERROR, GAUSSIAN, LAPLACIAN, UNIFORM
from vqdesign.kernels.linalg import principal_axes, product

every_shape = pytest.mark.parametrize("shape", [GAUSSIAN, LAPLACIAN, UNIFORM], ids=lambda s: s.name)
TWINS = {
    "gaussian": stats.norm(),
    "laplacian": stats.laplace(scale=0.5**0.5),
    "uniform": stats.uniform(-0.5),
}


@every_shape
def test_integrals_are_far_inside_their_stated_error(shape):
    draws, cutoff = np.random.default_rng(0), shape.cutoff
    lows = np.append(draws.uniform(-1, 1, 150) ** 3 * cutoff, [-cutoff, -cutoff, 0, -1e-12, -1e-9])
    widths = np.append(10 ** draws.uniform(-12, 2, 150), [200, 1e-12, 200, 3e-12, 200])
    highs = np.minimum(lows + widths, cutoff)
    found = np.column_stack(shape.integrate(lows, highs))
    exact = np.array([exact_integrals(shape.name, *ends) for ends in zip(lows, highs, strict=True)])
    sizes = np.abs(exact)
    sizes[:, 1] += np.sqrt(exact[:, 2])
    assert (np.abs(found - exact) / sizes).max() < ERROR / 1000


def test_the_exponential_is_within_a_few_roundings():
    places = np.arange(769) / 64  # their squares are exact
    exact = [float((-(Decimal(x) ** 2) / 2).exp()) for x in places]
    assert GAUSSIAN.density(places) / GAUSSIAN.peak == pytest.approx(exact, rel=6e-16, abs=0)


@every_shape
def test_constants_and_quantiles(shape):
    twin, shares = TWINS[shape.name], np.array([1e-7, 0.01, 0.3, 0.5, 0.9])
    whole = shape.integrate(np.array([-np.inf, np.inf]), np.array([np.inf, np.inf]))
    assert whole.masses == pytest.approx([1, 0], abs=1e-14)
    assert whole.variances[0] == pytest.approx(twin.var()) == shape.variance
    assert shape.entropy_power == pytest.approx(np.exp(2 * twin.entropy()) / (2 * np.pi * np.e))
    assert shape.quantiles(shares) == pytest.approx(twin.ppf(shares), abs=1e-4)
    assert twin.sf(shape.cutoff) < 1e-32


@every_shape
def test_the_tree_holds_each_intervals_integrals(shape):
    tree = shape.tree
    assert tree[1, :2].tolist() == [-shape.cutoff, shape.cutoff]
    assert np.array_equal(tree[2::2, 1], tree[3::2, 0]) and (tree[:, 0] < tree[:, 1]).all()
    for low, high, mass, mean, variance in tree[[2, 3, 7, 100, 5000, 1 << 16, 98304, -1]]:
        exact = exact_integrals(shape.name, low, high)
        assert mass == pytest.approx(exact[0], rel=ERROR / 1000, abs=0)
        assert [mean, variance**0.5] == pytest.approx([exact[1], exact[2] ** 0.5], abs=ERROR / 1000)


@pytest.mark.parametrize("d", [2, 5, 40])
@pytest.mark.parametrize("scale", [1e-50, 1, 1e50])
def test_principal_axes(d, scale):
    root = np.random.default_rng(d).normal(size=(d, d))
    covariance = root @ root.T * scale
    variances, axes = principal_axes(covariance)
    assert variances / scale == pytest.approx(np.linalg.eigvalsh(root @ root.T)[::-1], abs=1e-11)
    assert axes @ axes.T == pytest.approx(np.eye(d), abs=1e-13)
    assert product(axes.T * variances, axes) / scale == pytest.approx(root @ root.T, abs=1e-11)
