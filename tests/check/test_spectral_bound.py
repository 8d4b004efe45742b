from dataclasses import replace

import numpy as np
import pytest

from tests.support.awkward import awkward_set
from tests.support.exact import optimum
from vqdesign.check import spectral
from vqdesign.check.spectral import SpectralBound
from vqdesign.check.spread import SpreadBound
from vqdesign.data.training import training_set
from vqdesign.effort import Effort
from vqdesign.errors import InputError
from vqdesign.proof.spectral import spectral_proof


def test_found_and_arbitrary_fields_never_pass_the_optimum():
    tight = 0
    for seed in range(100):
        data, k, rng = awkward_set(seed, d=9, most=7)
        best = optimum(data.rows, data.weights, k)
        found = spectral_proof(data, k, Effort.NORMAL)
        leaves = [
            found,
            replace(found, gains=found.gains * rng.uniform(0, 1.2, len(found.gains))),
            replace(found, gains=found.gains - 1e9 * np.abs(found.gains).max()),
            replace(found, axes=found.axes * rng.uniform(0.9, 1.1, found.axes.shape)),
            replace(found, centre=data.rows[0]),
        ]
        bounds = [leaf.bound(data.rows, data.weights, k) for leaf in leaves]
        assert min(bounds) >= 0 and max(bounds) <= best, seed
        tight += bounds[0] > 0.9 * best
    assert tight > 20


@pytest.mark.parametrize(("n", "d", "k"), [(200, 5, 2), (200, 37, 9), (12, 40, 4)])
@pytest.mark.parametrize("scale", [1e-90, 1.0, 1e90])
def test_the_bound_is_the_sum_of_the_lesser_eigenvalues(n, d, k, scale):
    rng = np.random.default_rng(0)
    rows, w = rng.normal(size=(n, d)) @ rng.normal(size=(d, d)) + 1e3, rng.uniform(1, 3, n)
    eigenvalues = np.linalg.eigvalsh(np.cov(rows.T, aweights=w, bias=True) * w.sum())
    data = training_set(rows * scale, w)
    leaf = spectral_proof(data, k, Effort.NORMAL)
    bound = leaf.bound(data.rows, data.weights, k) / scale**2
    assert bound == pytest.approx(eigenvalues[: d - k + 1].sum(), rel=1e-9)


@pytest.mark.parametrize(
    ("n", "fall", "share"), [(900, 0, 0.999), (900, 1, 0.9999), (20, 0, 0.9999)]
)
def test_many_dimensions_get_nearly_that_bound_from_a_few_axes(n, fall, share):
    rows = np.random.default_rng(0).normal(size=(n, 200)) / np.arange(1, 201) ** fall
    lesser = np.linalg.eigvalsh(np.cov(rows.T, bias=True) * n)[:-4].sum()
    data = training_set(rows)
    assert (
        share * lesser
        < spectral_proof(data, 5, Effort.FAST).bound(data.rows, data.weights, 5)
        < lesser
    )


def test_the_margin_covers_what_the_scatter_loses_to_rounding(monkeypatch):
    # Two heavy rows come first, so the scatter's sum loses all the light ones.
    rows, weights = np.tile([[-1.0, 0.0], [1.0, 0.0]], (513, 1)), np.full(1026, 2.0**-54)
    weights[:2] = 1
    # The exact spread, since that bound's own margin would hide the loss.
    monkeypatch.setattr(SpreadBound, "bound", lambda *_: 2 + 2.0**-44)
    leaf = SpectralBound(np.zeros(2), np.eye(2), np.array([2.0, 0.0]))
    assert leaf.bound(rows, weights, 2) == 0
    monkeypatch.setattr(spectral, "margin", lambda steps: 0.0)
    assert leaf.bound(rows, weights, 2) > 0


def test_more_codewords_than_dimensions_get_no_leaf():
    data = training_set(np.random.default_rng(0).normal(size=(20, 3)))
    assert spectral_proof(data, 4, Effort.NORMAL) is None


@pytest.mark.parametrize(
    "fields",
    [
        {"centre": np.zeros(2)},
        {"centre": np.full(3, np.nan)},
        {"axes": np.eye(2)},
        {"axes": np.full((3, 3), np.nan)},
        {"gains": np.array([0, 0, -np.inf])},
        {"gains": 0.0},
        {"gains": np.zeros(4)},
    ],
)
def test_malformed_fields_are_refused(fields):
    leaf = SpectralBound(np.full(3, 1 / 3), np.eye(3), np.zeros(3))
    with pytest.raises(InputError, match="malformed"):
        replace(leaf, **fields).bound(np.eye(3), np.ones(3), 2)
