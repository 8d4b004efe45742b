from dataclasses import replace

import numpy as np
import pytest

import vqdesign
from tests.support.distributions import (
    CASES,
    GAUSSIAN_OPTIMA,
    LAPLACIAN_OPTIMA,
    PLANE_MIXTURE,
    assert_matches_samples,
    samples,
)
from vqdesign import InputError, source
from vqdesign.codes.tables import compose
from vqdesign.distributions.measurement import integrated
from vqdesign.distributions.voronoi import integrate_cells
from vqdesign.spec import Structure

KNOWN = [
    *(("gaussian", *known) for known in GAUSSIAN_OPTIMA.items()),
    *(("laplacian", *known) for known in LAPLACIAN_OPTIMA.items()),
]


@pytest.mark.parametrize(("name", "k", "known"), KNOWN)
@pytest.mark.parametrize("effort", ["fast", "normal"])
def test_known_scalar_optima(name, k, known, effort):
    result = vqdesign.design(source(name), k, epsilon=0.01, effort=effort)
    assert float(f"{result.distortion:.7g}") == known
    assert result.certified and result.distortion / 1.01 <= result.lower_bound < known
    assert np.array_equal(result.codebook, -result.codebook[::-1])


@pytest.mark.parametrize("k", [1, 2, 3, 7, 100, 1000])
def test_uniform(k):
    result = vqdesign.design(source("uniform"), k)
    assert result.distortion == pytest.approx(1 / (12 * k * k), rel=1e-12, abs=0)
    assert result.codebook[:, 0] == pytest.approx((np.arange(k) + 0.5) / k, abs=1e-10)


def test_the_unit_square():
    four = vqdesign.design(source("uniform", 2), 4, epsilon=0.03)
    assert four.distortion == pytest.approx(1 / 24, rel=1e-12)
    assert four.certified and four.lower_bound < 1 / 24
    for k in (2, 9, 30):
        assert 0.160375 / k < vqdesign.design(source("uniform", 2), k).distortion < 0.21 / k


def test_the_plane_gaussian_is_proven():
    result = vqdesign.design(source("gaussian", 2), 64, epsilon=0.1)
    assert result.certified and result.ratio <= 1.1 and result.distortion < 0.0592


@pytest.mark.parametrize(("name", "d"), CASES[:5])
@pytest.mark.parametrize("k", [1, 5])
def test_design_verify_and_evaluate_agree(name, d, k):
    result = vqdesign.design(source(name, d), k, epsilon=0.15)
    checked = vqdesign.verify(source(name, d), result.certificate.to_bytes(), k=k)
    assert result.certified and checked.certified
    assert (checked.lower_bound, checked.distortion) == (result.lower_bound, result.distortion)
    assert vqdesign.evaluate(source(name, d), result.codebook).distortion == result.distortion
    assert result.codebook.tolist() == sorted(result.codebook.tolist()) and result.counts.all()
    assert_matches_samples(result.distortion, name, result.codebook)
    trained = vqdesign.design(samples(name, d, 20_000), k, effort="best").codebook
    assert result.distortion <= vqdesign.evaluate(source(name, d), trained).distortion


@pytest.mark.parametrize("finest", [False, True])
def test_a_certificate_holds_if_its_release_cut_other_boxes(finest):
    given = source("gauss-markov:0.5", 4)
    made = vqdesign.design(given, 4, epsilon=0.5, effort="fast").certificate
    codewords, bound = made.claim.codebook, made.claim.lower_bound
    found = (
        integrated(given, codewords, True) if finest else integrate_cells(given, codewords, 1e-4)
    )
    assert (found.distortion < made.claim.distortion) == finest
    tightest = found.distortion / bound - 1 + 1e-6
    claim = replace(made.claim, distortion=found.distortion, epsilon=tightest)
    assert vqdesign.verify(given, replace(made, claim=claim)).certified
    for factor in (0.995, 1.02):
        wrong = replace(claim, distortion=factor * claim.distortion)
        with pytest.raises(InputError, match="claims a distortion"):
            vqdesign.verify(given, replace(made, claim=wrong))


def test_certify_leaves_a_poor_codebook_unproven():
    result = vqdesign.certify(source("gaussian"), [1.0, -2.0], 0.05)
    assert result.codebook.tolist() == [[1.0], [-2.0]]
    assert not result.certified and "epsilon=" in result.advice
    assert 0.33 < result.lower_bound < GAUSSIAN_OPTIMA[2]
    assert not vqdesign.verify(source("gaussian"), result.certificate).certified


@pytest.mark.parametrize(("name", "d"), [*CASES, ("gauss-markov:0.9", 12)])
def test_stages(name, d):
    given, k = source(name, d), 6
    bracket, best = vqdesign.estimate(given, k), vqdesign.design(given, k, effort="fast")
    assert best.distortion / 10 < bracket.lower_bound < best.distortion < bracket.upper_bound
    cells = vqdesign.partition(given, k, epsilon=1e-3)
    assert cells.distortions.max() <= 1e-3 * bracket.upper_bound / k
    assert cells.report().get("estimated", False) == (d > 4)
    assert vqdesign.reduce(given, k).weights.sum() == pytest.approx(1)
    assert vqdesign.net(given, k).points[0] == pytest.approx(given.mean, abs=1e-9)


def test_estimates_prove_nothing():
    result = vqdesign.design(source("gaussian", 8), 16, epsilon=5, effort="fast")
    for found in (result, vqdesign.certify(source("gaussian", 8), result.codebook, 5)):
        assert (found.lower_bound, found.ratio, found.certificate) == (None, None, None)
        assert found.report()["estimated"] and not found.certified and "estimate" in found.advice
    assert_matches_samples(result.distortion, "gaussian", result.codebook)


def test_a_weighted_product_is_measured_exactly():
    table = vqdesign.design(source("gaussian"), 4).codebook
    code = compose((table, table), Structure(column_weights=np.array([1.0, 3.0])))
    report = vqdesign.evaluate(source("gaussian", 2), code).report()
    assert not report["estimated"]
    assert report["distortion"] == pytest.approx(4 * GAUSSIAN_OPTIMA[4], rel=1e-6)
    assert report["snr_db"] == pytest.approx(9.30, abs=0.01)


def test_a_product_in_many_dimensions_is_proven():
    given, weights = source("gauss-markov:0.9", 6), np.arange(1.0, 7)
    result = vqdesign.design(given, 4, split=6, column_weights=weights, epsilon=0.01)
    assert result.distortion == pytest.approx(21 * GAUSSIAN_OPTIMA[4], rel=1e-6)
    assert result.certified and result.lower_bound < 21 * GAUSSIAN_OPTIMA[4] * (1 + 1e-6)
    checked = vqdesign.verify(given, result.certificate.to_bytes(), codebook=result)
    assert (checked.distortion, checked.lower_bound) == (result.distortion, result.lower_bound)
    with pytest.raises(InputError, match="other data"):
        vqdesign.verify(source("gaussian", 6), result.certificate)


@pytest.mark.parametrize(
    ("name", "d", "layout"),
    [
        (PLANE_MIXTURE, 2, {"column_weights": [9, 0.5]}),
        ("laplacian", 2, {"column_weights": [1, 4], "step": 0.25, "fix": [[1, 1]]}),
        ("gauss-markov:-0.9", 3, {"split": (1, 2)}),
        ("gauss-markov:0.7", 10, {"split": 2}),
        ("gauss-markov:0.7", 3, {"residual": 2, "column_weights": [1, 2, 3]}),
    ],
)
def test_codes_of_every_kind_match_samples(name, d, layout):
    result = vqdesign.design(source(name, d), 5, epsilon=0.3, effort="fast", **layout)
    rows = samples(name, d, 400_000)
    assert result.distortion == pytest.approx(vqdesign.evaluate(rows, result).distortion, rel=0.01)
    rival = vqdesign.evaluate(source(name, d), vqdesign.design(rows[::20], 5, **layout)).distortion
    assert result.distortion < 1.03 * rival
    estimated = d > 4 or "residual" in layout
    assert result.report()["estimated"] == estimated == (result.certificate is None)
    assert result.lower_bound is None if estimated else 0 < result.lower_bound < rival


def test_a_curve_with_column_weights():
    result = vqdesign.curve(source("gaussian"), [2, 4], column_weights=[3], epsilon=0.01)
    assert result.distortions == pytest.approx([3 * GAUSSIAN_OPTIMA[k] for k in (2, 4)], rel=1e-6)
    assert result.certified


def test_artifacts_and_threads_change_nothing(tmp_path):
    def outcome(k=6, **options):
        result = vqdesign.design(source(PLANE_MIXTURE), k, epsilon=0.1, **options)
        return result.facts, result.certificate.to_bytes()

    expected = outcome(threads=1)
    vqdesign.partition(source(PLANE_MIXTURE), 6, epsilon=0.1, artifacts=tmp_path)
    assert outcome(threads=3, artifacts=tmp_path) == expected == outcome(artifacts=tmp_path)


def test_the_fingerprint_is_of_the_distribution():
    turned = {key: values[::-1] for key, values in PLANE_MIXTURE.items()}
    assert source(turned).fingerprint == source(PLANE_MIXTURE).fingerprint
    assert source("gauss-markov:0", 3).fingerprint == source("Gaussian", 3).fingerprint
    names = ["gaussian", "laplacian", "uniform", "gauss-markov:0.5", "gauss-markov:-0.5"]
    assert len({source(name, d).fingerprint for name in names for d in (2, 3)}) == 10


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: source("cauchy"), "must be gaussian, laplacian"),
        (lambda: source("gaussian:2"), "must be gaussian, laplacian"),
        (lambda: source("mixture"), "mixture:FILE.json"),
        (lambda: source("gauss-markov"), "as in gauss-markov:0.9"),
        (lambda: source("gauss-markov:1"), "below 1"),
        (lambda: source("gauss-markov:nan"), "below 1"),
        (lambda: source("gauss-markov:0.99999999999999", 4), "weaken the correlation"),
        (lambda: vqdesign.design(source(PLANE_MIXTURE), 2, column_weights=[1, 1e20]), "far apart"),
        (lambda: source("uniform", 0), "at least 1"),
        (lambda: source("uniform", 10**6), "at most 1024"),
        (lambda: source(PLANE_MIXTURE, 3), "length 2, not 3"),
        (lambda: vqdesign.design("gaussian", 2), r"vqdesign.source\('gaussian'\)"),
        (
            lambda: vqdesign.design(source("uniform"), 2, weights=[1]),
            "weights are for an array of rows",
        ),
        (lambda: vqdesign.design(source("uniform"), 10**6), "at most 65536"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_curve():
    result = vqdesign.curve(source("gaussian"), GAUSSIAN_OPTIMA, epsilon=0.01)
    assert result.distortions == pytest.approx([*GAUSSIAN_OPTIMA.values()], rel=5e-7)
    assert result.certified and np.less(result.lower_bounds, result.distortions).all()


def test_a_curve_of_near_sizes_never_rises():
    distortions = vqdesign.curve(source("uniform", 2), range(60, 70), effort="fast").distortions
    assert distortions == sorted(distortions, reverse=True)


def test_a_curve_of_estimates():
    result = vqdesign.curve(source("gaussian", 6), [1, 2], epsilon=0.5, effort="fast")
    assert result.distortions == pytest.approx([6, 6 - 2 / np.pi], rel=2e-3)
    assert result.lower_bounds == [None, None] and not result.certified
    assert result.report()["estimated"] and "estimated" in result.table()[0]


def test_init_fix_and_step():
    plane = source("gaussian", 2)
    best = vqdesign.design(plane, 12)
    assert vqdesign.design(plane, 12, init=best, effort="fast").distortion <= best.distortion
    ruled = vqdesign.design(plane, 5, fix=[[3, 3]], step=0.25)
    assert [3, 3] in ruled.codebook.tolist() and not (ruled.codebook % 0.25).any()
    assert ruled.distortion == vqdesign.evaluate(plane, ruled.codebook).distortion < 0.74
