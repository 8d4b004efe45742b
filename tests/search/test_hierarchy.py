"""Large codebooks, which are grown in levels, and designs that skip the final exact pass."""

import json

import numpy as np
import pytest

import vqdesign
from tests.support.streaming import blobs
from vqdesign import InputError
from vqdesign.data.sphere import unit_rows
from vqdesign.pipeline import Solver

K = 1024
X = blobs(9000, 32)


@pytest.fixture(params=["held", "streamed", "regions"])
def layout(request, monkeypatch):
    if request.param != "held":
        monkeypatch.setattr("vqdesign.formats.limits.HELD_VALUES", 100_000)
    if request.param == "regions":
        monkeypatch.setattr("vqdesign.streaming.regions.REGION_VALUES", 1 << 18)


@pytest.fixture
def no_flat_search(monkeypatch):
    monkeypatch.setattr("vqdesign.pipeline.Pipeline.tree", None)


def draft(x, k=K, **options):
    return vqdesign.design(x, k, **({"effort": "draft"} | options))


@pytest.mark.usefixtures("layout", "no_flat_search")
def test_the_bytes_depend_on_the_values_alone():
    weights = np.arange(len(X)) % 3
    repeats = np.random.default_rng(0).permutation(np.repeat(X, weights, axis=0))
    one = draft(X, weights=weights, threads=1, measure=False)
    other = draft(repeats.astype(float), threads=3, measure=False)
    assert one.codebook.tobytes() == other.codebook.tobytes()
    assert one.distortion_upper_bound == other.distortion_upper_bound
    assert np.array_equal(one.counts, other.counts)


@pytest.mark.usefixtures("layout", "no_flat_search")
@pytest.mark.parametrize("cosine", [False, True])
def test_without_the_exact_pass_the_codebook_is_the_same_and_the_bound_is_close(
    monkeypatch, cosine
):
    exact = draft(X, cosine=cosine)
    assert exact.distortion == vqdesign.evaluate(X, exact).distortion
    assert len(np.unique(exact.codebook, axis=0)) == K
    assert exact.counts.all()
    monkeypatch.setattr("vqdesign.data.dataset.Dataset.measure_codebook", None)
    monkeypatch.setattr("vqdesign.codes.training.spherical.polish_spherical", None)
    rough = draft(X, measure=False, cosine=cosine)
    assert np.array_equal(rough.codebook, exact.codebook)
    assert rough.distortion is rough.code.distortion is rough.report()["snr_db"] is None
    assert exact.distortion <= rough.distortion_upper_bound <= 1.02 * exact.distortion
    assert rough.counts.sum() == len(X)
    assert np.abs(rough.counts - exact.counts).sum() < 0.1 * len(X)


@pytest.mark.usefixtures("layout")
def test_spherical_codewords_have_length_one_and_beat_scaled_centroids(tmp_path):
    x = np.random.default_rng(0).normal(size=(9000, 32)) * np.linspace(0.2, 2, 32) + 0.3
    x = unit_rows(x)  # so that both designs have one fingerprint
    plain = draft(x, measure=False, artifacts=tmp_path)
    found = draft(x, measure=False, cosine=True, artifacts=tmp_path)
    assert np.linalg.norm(found.codebook, axis=1) == pytest.approx(1, abs=1e-14)
    scaled = vqdesign.evaluate(x, plain.codebook, cosine=True).distortion
    assert vqdesign.evaluate(x, found).distortion <= found.distortion_upper_bound
    assert vqdesign.evaluate(x, found).distortion < scaled


@pytest.mark.usefixtures("layout")
def test_more_effort_is_better_and_matches_the_flat_search(monkeypatch):
    found = [draft(X, effort=effort).distortion for effort in ("draft", "fast", "normal")]
    assert found == sorted(found, reverse=True)
    monkeypatch.undo()
    monkeypatch.setattr(Solver, "uses_hierarchy", lambda *_: False)
    assert found[1] <= 1.02 * draft(X, effort="fast").distortion


@pytest.mark.usefixtures("no_flat_search")
def test_every_separate_cluster_gets_a_codeword():
    draws = np.random.default_rng(0)
    centres = 10 * draws.normal(size=(K, 32))
    x = np.repeat(centres, 12, axis=0) + draws.normal(size=(12 * K, 32))
    assert draft(x, effort="normal").distortion <= 32


@pytest.mark.usefixtures("no_flat_search")
def test_one_cell_may_be_owed_most_of_the_codebook():
    x = np.vstack([np.random.default_rng(0).normal(size=(9000, 32)), 3e3 * np.eye(32)[:31]])
    x[9000:] -= x[9000:].mean(axis=0)
    assert draft(x).distortion < 26


@pytest.mark.usefixtures("no_flat_search")
@pytest.mark.parametrize("scale", [1e-90, 1e90])
def test_extreme_scales_and_a_very_light_row_change_little(scale):
    weights = np.append(1e-300, np.full(len(X) - 1, 1e30))
    found = draft(X.astype(float) * scale, weights=weights).distortion / scale**2
    assert found == pytest.approx(draft(X).distortion, rel=0.02)


@pytest.mark.usefixtures("layout")
def test_cells_too_fine_for_int16_are_found_by_the_flat_search():
    x = X + np.where(np.arange(len(X)) % 2, 1e9, -1e9)[:, None]
    assert draft(x, measure=False).distortion_upper_bound < 1.3 * draft(X).distortion


@pytest.mark.usefixtures("layout")
def test_constraints_and_larger_codes_work_at_a_large_k():
    plain = draft(X)
    assert not (draft(X, step=0.25).codebook % 0.25).any()
    assert (draft(X, fix=np.zeros((1, 32))).codebook == 0).all(axis=1).any()
    assert draft(X, init=plain).distortion <= plain.distortion
    assert draft(X, residual=2).distortion < plain.distortion
    even = draft(X, balance=1.5)
    assert even.balanced and even.distortion == vqdesign.evaluate(X, even).distortion
    loose = draft(X, balance=K)
    assert loose.distortion == plain.distortion and np.array_equal(loose.counts, plain.counts)
    curve = vqdesign.curve(X, [8, 64, K], effort="draft")
    assert curve.distortions == sorted(curve.distortions, reverse=True)
    assert curve.distortions[-1] == plain.distortion


def test_a_long_streamed_set_is_sampled_and_its_figures_cover_every_row(small):
    x = blobs(40_000, 6)
    rough = draft(x, 64, measure=False)
    assert rough.counts.sum() == len(x)
    assert rough.distortion_upper_bound == pytest.approx(vqdesign.evaluate(x, rough).distortion)


@pytest.mark.parametrize("options", [[], ["--split", 2], ["--plot", "cells.png"]])
def test_the_command_reports_a_bound(run, options):
    np.save("x.npy", X[:500, :4])
    done = run("design", "x.npy", "-k", 4, "-o", "c.h5", "--no-measure", *options, "--report", "-")
    report = json.loads(done.stdout)
    exact = float(run("evaluate", "x.npy", "--codebook", "c.h5").stdout)
    assert report["distortion"] is None
    assert exact <= report["distortion_upper_bound"] <= 1.01 * exact
    assert "at most" in run("design", "x.npy", "-k", 4, "--no-measure").stderr


def test_what_needs_the_exact_pass_is_refused():
    with pytest.raises(InputError, match="proof needs the exact"):
        vqdesign.design(X, 4, epsilon=0.1, measure=False)
    with pytest.raises(InputError, match="needs the exact counts"):
        vqdesign.design(X, 4, balance=1.5, measure=False)
    with pytest.raises(InputError, match="source has no rows"):
        vqdesign.design(vqdesign.source("gaussian"), 4, measure=False)
