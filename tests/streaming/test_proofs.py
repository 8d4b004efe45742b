import re
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import vqdesign
from tests.check.test_boxes import best_codebook
from tests.support.awkward import awkward_set
from tests.support.exact import optimum
from tests.support.streaming import blobs, in_passes
from vqdesign import InputError
from vqdesign.check import pairs
from vqdesign.check.certificate import Certificate
from vqdesign.data.training import training_set
from vqdesign.streaming import bounds
from vqdesign.streaming import prove as streamed
from vqdesign.streaming.bounds import SimplexGrid


@pytest.mark.parametrize("d", [1, 2, 3, 4])
def test_the_nodes_keep_the_mean_and_never_overstate_an_error(d):
    draws = np.random.default_rng(d)
    x, weights = draws.integers(-4096, 4096, (200, d)) / 1024, draws.random(200)
    nodes, spread = SimplexGrid(np.zeros(d), 0.5).nodes(in_passes(x, weights))
    assert (nodes.rows % 1 == 0).all()
    assert nodes.moments[0] == pytest.approx(np.average(2 * x, 0, weights), abs=1e-12)
    for k in (1, 2, 5, 50):
        words = 4 * draws.normal(size=(k, d))
        true = vqdesign.evaluate(2 * x, words, weights=weights).distortion
        shared = vqdesign.evaluate(nodes, words).distortion - spread
        assert shared == pytest.approx(true, rel=1e-12) if k == 1 else shared <= true * (1 + 1e-12)


@pytest.mark.parametrize(
    ("d", "k", "epsilon"), [(1, 6, 0.001), (2, 5, 0.05), (3, 4, 0.1), (12, 3, 0.5), (12, 1, 1e-6)]
)
def test_a_streamed_proof_holds_and_is_checked_in_any_order(small, d, k, epsilon):
    x = blobs(24_000 // d, d).astype(float) + 1e6
    result = vqdesign.design(x, k, epsilon=epsilon)
    assert result.report()["streamed"] and result.certified
    assert result.lower_bound <= vqdesign.design(training_set(x), k, effort="best").distortion
    contents = result.certificate.to_bytes()
    assert vqdesign.verify(x[::-1], contents).lower_bound == result.lower_bound
    assert vqdesign.certify(x[::-1], result.codebook, epsilon).certificate.to_bytes() == contents
    claim = replace(result.certificate.claim, lower_bound=result.lower_bound * 1.001)
    with pytest.raises(InputError, match="proves only"):
        vqdesign.verify(x, Certificate(claim, result.certificate.proof))


@pytest.mark.parametrize("seed", range(6))
def test_no_bound_passes_the_exact_optimum_of_a_line(seed):
    draws = np.random.default_rng(seed)
    x, weights = draws.standard_t(1 + seed, 400) * 10.0 ** (20 * seed - 50), draws.random(400) ** 8
    best = vqdesign.design(x, 5, weights=weights)
    for epsilon in (1e-3, 1.0):
        proof = vqdesign.certify(in_passes(x, weights), best.codebook, epsilon)
        assert proof.certified and proof.lower_bound <= best.distortion


def test_a_poor_codebook_is_not_certified_and_a_full_certificate_is_named(small, monkeypatch):
    x = blobs(12_000, 2)
    assert not vqdesign.certify(x, x[:5], 0.05, effort="fast").certified
    x = blobs(12_000, 12)
    whole = vqdesign.design(x, 2, epsilon=0.3, effort="fast")
    assert whole.certified and len(whole.certificate.proof.proofs) > 8
    monkeypatch.setattr(streamed, "MOST_BYTES", len(whole.certificate.to_bytes()) // 2)
    result = vqdesign.design(x, 2, epsilon=0.01, effort="fast")
    assert not result.certified and re.search("only [1-7] of 12 groups", result.advice)
    assert vqdesign.verify(x, result.certificate).lower_bound == result.lower_bound > 0


def test_a_full_certificate_stops_growing_and_the_ratio_does_too(small, monkeypatch):
    monkeypatch.setattr(streamed, "MOST_BYTES", 1)
    x = np.random.default_rng(0).normal(size=(24_000, 12))
    short, long = (vqdesign.design(x[:n], 8, epsilon=0.4, effort="fast") for n in (8000, 24_000))
    assert len(long.certificate.proof.proofs) == 1 and long.certificate.proof.count > 20
    assert long.ratio < 1.05 * short.ratio < 1.7
    contents = long.certificate.to_bytes()
    assert vqdesign.verify(x[::-1], contents).lower_bound == long.lower_bound


def guided_shares_of_the_optimum():
    for seed in range(60):
        data, k, rng = awkward_set(seed, most=7)
        guide = best_codebook(data, k) if seed % 2 else data.rows[rng.integers(2, size=k)]
        bound = bounds.guided_bound(data, guide, rng.choice([0.1, 0.4, 1.0]))
        yield Fraction(bound) / optimum(data.rows, data.weights, k)


def test_no_guide_lifts_a_bound_above_the_exact_optimum(monkeypatch):
    found = list(guided_shares_of_the_optimum())
    assert max(found) <= 1 and sum(share > 0.5 for share in found) > 5
    monkeypatch.setattr(pairs, "near_pairs", lambda *_: ())
    assert max(guided_shares_of_the_optimum()) > 1


def test_steps_for_streamed_and_held_sets_do_not_mix():
    x = blobs(500, 2)
    streamed, held = (vqdesign.design(data, 3, epsilon=0.2) for data in (in_passes(x), x))
    for data, result in ((x, streamed), (in_passes(x), held)):
        with pytest.raises(InputError, match="streamed set"):
            vqdesign.verify(data, result.certificate)
    for change in ({"step": 0.0}, {"origin": np.array([np.nan, 0])}, {"proof": 1.0}):
        proof = replace(streamed.certificate.proof, **change)
        with pytest.raises(InputError, match="malformed"):
            vqdesign.verify(in_passes(x), Certificate(streamed.certificate.claim, proof))


def test_groups_beyond_the_grids_reach_still_get_a_finite_ratio():
    words = np.eye(3) * 1e9
    x = in_passes(np.tile(words, (90, 1)) + np.random.default_rng(0).normal(size=(270, 3)))
    result = vqdesign.certify(x, words, 0.1, effort="fast")
    assert vqdesign.verify(x, result.certificate).ratio == result.ratio < 10


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("far", [1, 4000], ids=["outlier", "cluster"])
def test_rows_beyond_the_grids_reach_still_count(small, d, far):
    x = blobs(12_000, d).astype(float)
    x[:far] += 1e12
    result = vqdesign.design(x, 5, epsilon=0.1)
    assert result.report()["streamed"] and result.certified
    assert result.lower_bound <= vqdesign.design(training_set(x), 5, effort="best").distortion
    assert vqdesign.verify(x[::-1], result.certificate).lower_bound == result.lower_bound
