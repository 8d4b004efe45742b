from itertools import product

import numpy as np
import pytest
from scipy import integrate, stats

import vqdesign
from tests.support.distributions import CASES, LINE_MIXTURE, assert_matches_samples, samples
from vqdesign.distributions.voronoi import integrate_cells, integrate_within


@pytest.mark.parametrize(("name", "d"), [*CASES, ("gauss-markov:0.9", 7)])
def test_any_codebook_matches_samples(name, d):
    codebook = samples(name, d, 10)
    result = vqdesign.evaluate(vqdesign.source(name, d), codebook)
    assert_matches_samples(result.distortion, name, codebook)
    labels = vqdesign.encode(samples(name, d, 400_000), codebook)
    assert result.counts == pytest.approx(np.bincount(labels) / len(labels), abs=3e-3)
    assert result.report()["estimated"] == (d > 4) == (result.distortion_error is None)


def test_the_line_is_exact():
    codewords = np.array([0.5, -3.0, 2.25, 0.5, -1.0, 1e9])

    def error(x):
        height = 0.3 * stats.norm.pdf(x, -2, 0.5) + 0.7 * stats.norm.pdf(x, 1)
        return height * np.square(x - codewords).min()

    exact = integrate.quad(error, -14, 14, points=[-2, -0.25, 1.375], epsabs=1e-14)[0]
    result = vqdesign.evaluate(vqdesign.source(LINE_MIXTURE), codewords)
    assert result.distortion == pytest.approx(exact, rel=1e-13)
    assert result.counts[0] > 0 == result.counts[3] == result.counts[5]


@pytest.mark.parametrize(("d", "closeness"), [(2, 1e-7), (3, 1e-4), (4, 3e-3)])
def test_a_turned_product_is_bracketed(d, closeness):
    """A Gaussian looks the same from every side, so the true distortion is d times the line's."""
    line = vqdesign.design(vqdesign.source("gaussian"), 3)
    turn = np.linalg.qr(np.random.default_rng(d).normal(size=(d, d)))[0]
    codebook = np.array(list(product(line.codebook[:, 0], repeat=d))) @ turn
    source, exact = vqdesign.source("gaussian", d), d * line.distortion
    for tolerance in (1.0, 1e-3, 1e-6):
        found = integrate_cells(source, codebook, tolerance)
        assert found.distortion - found.error_bound <= exact <= found.distortion
    assert exact <= vqdesign.evaluate(source, codebook).distortion <= exact * (1 + closeness)


@pytest.mark.parametrize("d", [8, 32])
def test_estimates_are_close(d):
    signs = np.array(list(product([-1, 1], repeat=6))) * np.sqrt(2 / np.pi)
    codebook = signs @ np.linalg.qr(np.random.default_rng(d).normal(size=(d, d)))[0][:6]
    result = vqdesign.evaluate(vqdesign.source("gaussian", d), codebook)
    assert result.distortion == pytest.approx(d - 12 / np.pi, rel=1e-3)


def test_pulls_lead_to_the_centroids():
    codewords = np.array([[0.1, 0.1], [0.6, 0.6], [0.1, 0.1]])  # the wall is x + y = 0.7
    found = integrate_within(vqdesign.source("uniform", 2), codewords, 1e6)
    assert found.masses == pytest.approx([0.245, 0.755, 0], abs=1e-4)
    assert codewords[0] + found.residual_sums[0] / found.masses[0] == pytest.approx(
        0.7 / 3, abs=1e-4
    )


@pytest.mark.parametrize(("name", "d"), CASES[2:])
def test_grids_give_each_region_its_share_and_its_centroid(name, d):
    rows, codewords = samples(name, d, 2_000_000), samples(name, d, 12)
    labels = vqdesign.encode(rows, codewords)
    residual_sums = [np.bincount(labels, gaps) / len(rows) for gaps in (rows - codewords[labels]).T]
    rough, fine = (
        integrate_cells(vqdesign.source(name, d), codewords, limit) for limit in (1e-4, 1e-7)
    )
    assert rough.distortion - rough.error_bound <= fine.distortion <= rough.distortion
    assert fine.masses == pytest.approx(np.bincount(labels) / len(rows), abs=1.5e-3)
    assert pytest.approx(np.array(residual_sums), abs=1.5e-3) == fine.residual_sums.T


def test_far_codewords_and_far_means_lose_nothing():
    codewords = np.array([[-1.0, 0.25], [1.0, 0.5]])
    expected = vqdesign.evaluate(vqdesign.source("gaussian", 2), codewords).distortion
    moved = vqdesign.source({"means": [[1e8, -1e8]], "variances": [1]})
    codebook = np.vstack([codewords + moved.mean, [1e100, 1e100]])
    assert vqdesign.evaluate(moved, codebook).distortion == pytest.approx(expected, rel=1e-8)
