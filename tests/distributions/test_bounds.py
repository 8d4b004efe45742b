from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vqdesign
from tests.support.distributions import CASES, samples
from vqdesign import InputError
from vqdesign.data.rounding import bound_before_moving, ceiling_before_moving
from vqdesign.distributions.bounds import corners
from vqdesign.distributions.voronoi import integrate_within


@given(st.sampled_from(CASES[:5]), st.integers(0, 1000), st.integers(2, 30), st.integers(1, 9))
def test_no_grid_puts_a_codebook_above_its_distortion(case, seed, size, k):
    source, draws = vqdesign.source(*case), np.random.default_rng(seed)
    sizes = np.full((len(source.components), source.d), size)
    knots = np.sort(source.shape.knots(draws.random((sizes.size, size))), axis=1).ravel()
    grid, codebook = corners(source, knots, sizes), draws.permutation(samples(*case, 50))[:k]
    sse = grid.weights @ np.square(grid.rows[:, None] - codebook).sum(axis=2).min(axis=1)
    assert grid.source_bound(source, sse) <= integrate_within(source, codebook, 1e5).distortion


@pytest.mark.parametrize(("name", "d"), CASES[:5])
def test_corners_add_exactly_the_stated_variance(name, d):
    source = vqdesign.source(name, d)
    sizes = np.full((len(source.components), d), 6)
    knots = np.tile(np.array([-1, -0.1, -0.02, 0.01, 0.3, 1]) * source.shape.cutoff, sizes.size)
    grid = corners(source, knots, sizes)
    assert grid.weights @ grid.rows == pytest.approx(source.mean, abs=1e-12)
    sse = grid.weights @ np.square(grid.rows - source.mean).sum(axis=1)
    assert sse - grid.added == pytest.approx(source.variance, rel=1e-12)
    assert 1 - 1e-5 < grid.source_bound(source, sse) / source.variance < 1 - 1e-10


def test_the_ceiling_is_just_above_the_truth():
    ceiling = vqdesign.source("uniform", 2).bound_codebook(np.array([[0.5, 0.5]])).ceiling
    assert (1 + 1e-10) / 6 < ceiling < (1 + 1e-8) / 6


def test_the_reduced_set_step():
    assert 4 - 1e-13 < bound_before_moving(9.0, 1.0) < 4
    assert bound_before_moving(1.0, 9.0) == 0
    assert 16 < ceiling_before_moving(9.0, 1.0) < 16 + 1e-13


@pytest.fixture(scope="module")
def certificate():
    return vqdesign.design(vqdesign.source("gaussian", 2), 4, epsilon=0.1).certificate


@pytest.mark.parametrize(
    ("field", "change", "cause"),
    [
        ("knots", lambda knots: knots[::-1].copy(), "ascending knots"),
        ("knots", lambda knots: knots * 10, "within the source's reach"),
        ("knots", lambda knots: knots * np.nan, "within the source's reach"),
        ("knots", lambda knots: knots * 0.5, "proves only"),
        ("knots", lambda knots: knots[1:], "a grid's knots"),
        ("sizes", lambda sizes: sizes << 40, "a smaller grid"),
        ("sizes", lambda sizes: -sizes, "a grid's sizes"),
        ("kept", lambda kept: kept[1:], "a bit for each corner"),
        ("kept", lambda kept: kept * 0, "corners with weight"),
        ("inner", lambda inner: 1.0, "a bound on the corners"),
    ],
)
def test_a_changed_grid_is_refused(certificate, field, change, cause):
    proof = replace(certificate.proof, **{field: change(getattr(certificate.proof, field))})
    with pytest.raises(InputError, match=cause):
        vqdesign.verify(vqdesign.source("gaussian", 2), replace(certificate, proof=proof))


def test_a_certificate_holds_only_for_its_own_claim_and_source(certificate):
    source, claim = vqdesign.source("gaussian", 2), certificate.claim
    assert vqdesign.verify(source, certificate).lower_bound == claim.lower_bound
    raised = replace(certificate, claim=replace(claim, lower_bound=claim.lower_bound * 1.001))
    for data, given_certificate, cause in [
        (source, raised, "proves only"),
        (
            source,
            replace(certificate, proof=certificate.proof.inner),
            "a step for a streamed set or a source",
        ),
        (vqdesign.source("laplacian", 2), certificate, "the same vqdesign.source"),
        (vqdesign.source("gaussian"), certificate, "dim=2"),
        (np.eye(2), certificate, "the same vqdesign.source"),
    ]:
        with pytest.raises(InputError, match=cause):
            vqdesign.verify(data, given_certificate)
