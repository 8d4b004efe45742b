import json
from functools import partial

import numpy as np
import pytest
from click.testing import CliRunner

import vqdesign
from tests.release.data import bell, blobs, streaming, tails, weights
from tests.support.naive import squared_distances
from vqdesign.api.datasets import as_dataset
from vqdesign.cli.main import cli
from vqdesign.effort import Effort
from vqdesign.errors import InputError
from vqdesign.streaming.dataset import StreamedSet


def largest_cell(rows, codebook, row_weights=None):
    labels = squared_distances(rows, codebook).argmin(axis=1)
    counts = np.bincount(labels, row_weights, len(codebook))
    assert counts.min() > 0
    return counts.max() / counts.mean()


def dense_core(n, d):
    """Nine rows in ten lie in a clump that a plain design gives one codeword."""
    return bell(n, d) * np.where(np.arange(n) % 10, 0.01, 30)[:, None]


@pytest.mark.parametrize("factor", [1.15, 1.5, 3])
@pytest.mark.parametrize(("d", "k"), [(1, 9), (2, 4), (3, 40), (60, 30)])
@pytest.mark.parametrize("shape", [tails, dense_core])
def test_no_cell_is_above_the_limit_and_the_report_is_true(shape, d, k, factor):
    rows = shape(2400, d)
    result = vqdesign.design(rows, k, balance=factor, effort="fast")
    report, measured = result.report(), vqdesign.evaluate(rows, result)
    assert result.balanced and report["balance"] == factor
    assert report["largest_cell"] == pytest.approx(largest_cell(rows, result.codebook))
    assert report["largest_cell"] <= factor
    assert result.distortion == measured.distortion
    assert np.array_equal(result.counts, measured.counts)
    assert np.array_equal(result.codebook, np.unique(result.codebook, axis=0))


def test_a_design_that_is_balanced_already_is_kept():
    rows = blobs(1000, 3)
    plain = vqdesign.design(rows, 8)
    loose = vqdesign.design(rows, 8, balance=plain.report()["largest_cell"])
    assert np.array_equal(loose.codebook, plain.codebook)
    assert (plain.balanced, loose.balanced) == (None, True)


def test_balance_costs_little_in_many_dimensions():
    rows, held_out = np.split(bell(8000, 64) * (1 + np.arange(8000) % 3)[:, None], 2)
    plain, even = (vqdesign.design(rows, 200, validate=held_out, balance=f) for f in (None, 1.5))
    assert plain.report()["largest_cell"] > 3 and even.balanced
    assert even.held_out_distortion < 1.02 * plain.held_out_distortion


def test_the_same_bytes_for_any_threads_and_order():
    rows, own = tails(3000, 5), weights(3000)
    one = vqdesign.design(rows, 30, weights=own, balance=1.2, threads=1)
    other = vqdesign.design(rows[::-1], 30, weights=own[::-1], balance=1.2, threads=3)
    assert np.array_equal(one.codebook, other.codebook)
    assert largest_cell(rows, one.codebook, own) <= 1.2


@pytest.mark.parametrize("scale", [1e-90, 1e90])
def test_rows_of_any_size(scale):
    assert vqdesign.design(tails(1500, 3) * scale, 12, balance=1.2).balanced


def test_with_a_step_fixed_codewords_and_column_weights():
    rows, fixed, scales = bell(3000, 3), np.array([[0.0, 0, 0], [1, 1, 1]]), np.array([1, 4, 0.25])
    options = {"step": 2.0**-7, "fix": fixed, "column_weights": scales}
    codebook = vqdesign.design(rows, 24, balance=1.25, **options).codebook
    assert largest_cell(rows * np.sqrt(scales), codebook * np.sqrt(scales)) <= 1.25
    assert not (codebook % 2.0**-7).any()
    assert set(map(tuple, fixed)) <= set(map(tuple, codebook))


@pytest.mark.parametrize("shape", [{}, {"coarse": 20, "split": 2, "rotate": True}])
def test_under_cosine_the_first_table_is_balanced(shape):
    rows = tails(3000, 6) + 1
    result = vqdesign.design(rows, 8 if shape else 20, cosine=True, balance=1.2, **shape)
    table = result.code.tables[0]
    assert result.balanced
    assert np.allclose(np.linalg.norm(table, axis=1), 1, rtol=1e-14) != bool(shape)  # or centroids
    assert largest_cell(rows / np.linalg.norm(rows, axis=1)[:, None], table) <= 1.2


def test_balance_comes_before_the_distortion_of_an_initial_code():
    rows = tails(2000, 2)
    plain, even = (vqdesign.design(rows, 12, balance=f, effort="best") for f in (None, 1.3))
    assert vqdesign.design(rows, 12, init=plain, balance=1.3).balanced
    again = vqdesign.design(rows, 12, init=even, balance=1.3, effort="draft")
    assert again.balanced and again.distortion <= even.distortion


@pytest.mark.parametrize("factor", [1.1, 1.5])
@pytest.mark.parametrize("shape", [tails, dense_core])
def test_a_streamed_set(shape, factor):
    rows = shape(20_000, 4)
    with streaming():
        result = vqdesign.design(rows, 16, balance=factor, effort="fast")
    assert result.report()["streamed"] and result.balanced
    assert largest_cell(rows, result.codebook) <= factor


def test_a_wide_streamed_set_with_few_sampled_rows_to_a_codeword():
    rows = bell(5000, 96) * (1 + np.arange(5000) % 3)[:, None]
    with streaming():
        result = vqdesign.design(rows, 100, balance=1.5, effort="fast")
    assert result.report()["streamed"] and largest_cell(rows, result.codebook) <= 1.5


@pytest.mark.parametrize("options", [{}, {"cosine": True}, {"column_weights": [1, 4] * 16}])
def test_a_streamed_set_that_fits_in_float32_is_measured_once_it_is_balanced(monkeypatch, options):
    rows, passes, measure = tails(800, 32), [], StreamedSet.measure
    monkeypatch.setattr(StreamedSet, "measure", lambda *a: passes.append(a) or measure(*a))
    design = partial(vqdesign.design, k=12, balance=1.5, effort="fast", **options)
    with streaming():
        one = design(rows, weights=np.full(800, 2), threads=1)
        assert len(passes) <= 1 + bool(options)  # those two measure their own training
        other = design(np.tile(rows[::-1], (2, 1)), threads=3)
        assert one.distortion == vqdesign.evaluate(rows, one).distortion
    assert one.report()["streamed"] and one.balanced
    assert np.array_equal(one.codebook, other.codebook)


def test_a_coreset_in_float32_knows_its_share_of_the_rows():
    rows = tails(1000, 32)
    with streaming():  # which leaves room for 888 rows in float32
        data = as_dataset(rows)
        found = data.large_coreset(6, Effort.FAST, data.variance)
    assert found.rows.dtype == np.float32 and found.share == pytest.approx(0.89, abs=0.06)
    assert found.weights.sum() == pytest.approx(1000, rel=0.05)
    assert set(map(tuple, found.rows)) <= set(map(tuple, rows.astype(np.float32)))


@pytest.mark.parametrize("change", [lambda x: x + 1e9, lambda x: x * 1e60, lambda x: x * 1e-60])
def test_a_streamed_set_that_float32_cannot_show(change):
    with streaming():
        assert vqdesign.design(change(tails(800, 32)), 6, balance=1.5, effort="fast").balanced


def test_a_cluster_on_its_own_is_split_however_light_it_is():
    sizes = [138] * 6 + [20] * 10 + [972]  # the mean cell has 100 rows
    rows = np.repeat(1000 * bell(17, 2), sizes, axis=0) + bell(2000, 2)
    assert largest_cell(rows, vqdesign.design(rows, 20, balance=1.3, effort="fast").codebook) <= 1.3


@pytest.mark.parametrize("dim", [1, 2, 9])
def test_a_source(dim):
    source = vqdesign.source("laplacian", dim)
    result = vqdesign.design(source, 12, balance=1.1, effort="fast")
    assert result.balanced and vqdesign.evaluate(source, result).counts.max() <= 1.1 / 12


def test_the_proof_is_about_the_balanced_codebook_against_all_codebooks():
    rows = tails(600, 2)
    plain, even = (vqdesign.design(rows, 8, epsilon=0.05, balance=f) for f in (None, 1.2))
    assert even.balanced and not even.certified
    assert 0 < even.lower_bound <= plain.distortion < even.distortion
    assert vqdesign.verify(rows, even.certificate).distortion == even.distortion


def test_a_heavy_row_is_named_and_the_other_cells_are_still_evened_out(tmp_path):
    np.save(tmp_path / "x.npy", np.vstack([dense_core(1500, 2), np.full((500, 2), 9.0)]))
    paths = [str(tmp_path / name) for name in ("x.npy", "words.npy", "report.json")]
    words = ["design", paths[0], "-k", "20", "--balance", "1.5", "-o", paths[1], "--report"]
    run = CliRunner().invoke(cli, [*words, paths[2]])
    report = json.loads((tmp_path / "report.json").read_text())
    assert run.exit_code == 3 and np.load(paths[1]).shape == (20, 2)
    assert "one row, with its repeats, weighs 5 times" in " ".join(run.stderr.split())
    assert report["balanced"] is False and sorted(report["counts"])[-2] <= 150


def test_too_few_rows_to_share_out_are_named():
    report = vqdesign.design(bell(10, 2), 7, balance=1.2).report()
    assert not report["balanced"] and "must hold 2 distinct rows" in report["unbalanced_because"]


@pytest.mark.parametrize(
    "options",
    [
        *({"balance": bad} for bad in (0.9, np.nan, np.inf, "2", True)),
        {"balance": 2, "split": 2},
        {"balance": 2, "rotate": True},
        {"balance": 2, "measure": False},
        {"balance": 2, "residual": 2},
    ],
)
def test_what_cannot_be_balanced_is_refused(options):
    with pytest.raises(InputError, match="balance"):
        vqdesign.design(bell(100, 2), 4, **options)


def test_after_the_method_of_the_paper():
    rows = tails(30, 1)
    result = vqdesign.design(rows, 3, balance=1.5, method="paper", epsilon=0.9)
    assert result.balanced and largest_cell(rows, result.codebook) <= 1.5
