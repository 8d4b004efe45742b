import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vqdesign
from tests.support.exact import optimum
from tests.support.naive import SHAPES, distortion, rows_of, squared_distances
from vqdesign import InputError
from vqdesign.api.datasets import as_dataset
from vqdesign.data.training import training_set
from vqdesign.effort import Effort
from vqdesign.pipeline import Pipeline
from vqdesign.search.finish import finish
from vqdesign.search.local import improve
from vqdesign.spec import Spec

efforts = pytest.mark.parametrize("effort", ["draft", "fast", "normal", "best"])


def widened(values, d):
    """Return scalars as rows of d columns, with the same distances."""
    column = np.asarray(values).reshape(-1, 1)
    return np.pad(column, ((0, 0), (0, d - 1)))


def assert_keeps_the_contract(result, rows, k, weights=None):
    words = result.codebook.tolist()
    assert len(words) == k
    assert all(a < b for a, b in itertools.pairwise(words))
    counts = np.bincount(squared_distances(rows, result.codebook).argmin(axis=1), weights, k)
    assert counts.all()
    assert result.counts == pytest.approx(counts)
    naive = distortion(rows, result.codebook, weights)
    assert result.distortion == pytest.approx(naive, rel=1e-12, abs=0)


@efforts
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("n", "k", "d"), [(3000, 20, 1), (4000, 33, 2), (60, 59, 3), (900, 9, 40)])
def test_the_result_describes_the_codebook_as_written(effort, shape, n, k, d):
    rows = rows_of(shape, n, d)
    before = rows.copy()
    assert_keeps_the_contract(vqdesign.design(rows, k, effort=effort), rows, k)
    assert np.array_equal(rows, before)


@pytest.mark.parametrize("d", [1, 4])
def test_weights_across_sixty_orders_of_magnitude(d):
    rows, weights = rows_of("normal", 800, d), 10.0 ** np.linspace(-30, 30, 800)
    result = vqdesign.design(rows, 30, weights=weights)
    assert_keeps_the_contract(result, rows, 30, weights)
    assert result.distortion <= vqdesign.estimate(rows, 30, weights=weights).upper_bound


@efforts
@pytest.mark.parametrize("spread", [6, 20])
def test_heavy_rows_do_not_mislead_the_search(effort, spread):
    rows, weights = rows_of("normal", 5000, 8), np.random.default_rng(1).lognormal(0, spread, 5000)
    found = vqdesign.design(rows, 128, weights=weights, effort=effort).distortion
    split_tree = Pipeline(as_dataset(rows, weights), Spec(128)).tree
    assert found <= 0.9 * split_tree.upper_bound


@pytest.mark.filterwarnings("error")
def test_the_largest_values_and_weights_do_not_overflow():
    rows = rows_of("normal", 300, 3) * 1e99
    assert_keeps_the_contract(
        vqdesign.design(rows, 9, weights=np.full(300, 1e100)), rows, 9, np.full(300, 1e100)
    )


@pytest.mark.parametrize("d", [2, 7])
@pytest.mark.parametrize(("scale", "offset"), [(1, 1e9), (1e-40, 0), (1e40, 0)])
def test_offset_and_scale_cost_no_distortion(d, scale, offset):
    rows = rows_of("normal", 6000, d)
    moved = vqdesign.design(rows * scale + offset, 24).distortion / scale**2
    assert moved == pytest.approx(vqdesign.design(rows, 24).distortion, rel=0.01)


@efforts
@pytest.mark.parametrize("d", [2, 12])
def test_tight_clusters_far_apart_are_each_coded_well(effort, d):
    rows = rows_of("far clusters", 3000, d)
    apart = np.mean([vqdesign.design(rows[c::3], 10, effort=effort).distortion for c in range(3)])
    assert vqdesign.design(rows, 30, effort=effort).distortion <= 1.05 * apart


@efforts
@pytest.mark.parametrize("d", [2, 10])
@pytest.mark.parametrize("seed", range(2))
def test_k_near_n_merges_the_closest_pairs(effort, d, seed):
    rows = rows_of("normal", 600, d, seed)
    gaps, error = squared_distances(rows, rows), 0
    np.fill_diagonal(gaps, np.inf)
    for _ in range(10):  # pairs that share no row, so that a codebook can reach their error
        pair = list(np.unravel_index(gaps.argmin(), gaps.shape))
        error += gaps.min() / 2
        gaps[pair] = gaps[:, pair] = np.inf
    assert vqdesign.design(rows, 590, effort=effort).distortion * 600 <= 1.02 * error


@pytest.mark.parametrize("seed", [0, 4, 8])
def test_best_finds_the_optimal_halves_where_descent_has_many_traps(seed):
    data = training_set(rows_of("normal", 10, 5, seed))
    least = float(optimum(data.rows, data.weights, 2)) / 10
    assert vqdesign.design(data, 2, effort="best").distortion == pytest.approx(least)


def test_swaps_give_each_of_many_clusters_its_codeword():
    draws = np.random.default_rng(0)
    centres = draws.uniform(0, 300, (60, 3))
    rows = np.repeat(centres, draws.integers(20, 400, 60), axis=0)
    rows += draws.normal(size=rows.shape)
    assert vqdesign.design(rows, 60).distortion <= distortion(rows, centres)


@given(
    st.lists(st.tuples(st.integers(-9, 9), st.integers(-9, 9)), min_size=1, max_size=8),
    st.integers(1, 4),
)
def test_best_is_optimal_on_tiny_sets(rows, k):
    data = training_set(rows)
    k = min(k, len(data.rows))
    found = vqdesign.design(data, k, effort="best").distortion * len(rows)
    assert found == pytest.approx(float(optimum(data.rows, data.weights, k)), rel=1e-9)


@efforts
@pytest.mark.parametrize("d", [1, 2, 17])
@pytest.mark.parametrize(
    ("values", "weights", "words", "sse"),
    [
        ([0, 0, -0.0, 5, 5, 9], None, [0, 5, 9], 0),
        ([0] * 999 + [1], None, [0, 1], 0),
        ([0] * 50000 + [1] * 50000 + [10**6], None, [0.5, 10**6], 25000),
        (10**9 + np.array([0, 1, 10, 11]), None, [10**9 + 0.5, 10**9 + 10.5], 1),
        (np.array([0, 1, 254, 255], np.uint8), None, [0.5, 254.5], 1),
        (np.full(4, 2**62), None, [2**62], 0),
        ([0, 4, 7, 13], None, [11 / 3, 13], 74 / 3),
        ([0, 2, 10, 12, 10**6], [1, 1, 1, 1, 0], [1, 11], 4),
    ],
)
def test_small_inputs_that_other_tools_get_wrong(effort, d, values, weights, words, sse):
    result = vqdesign.design(widened(values, d), len(words), weights=weights, effort=effort)
    assert result.codebook.tolist() == widened(words, d).tolist()
    assert result.distortion * result.report()["n"] == pytest.approx(sse, rel=1e-14, abs=0)


@efforts
def test_a_tie_between_codebooks_is_broken_alike_in_any_order(effort):
    corners = itertools.permutations([(0, 0), (0, 2), (2, 0), (2, 2)])
    results = [vqdesign.design(rows, 2, effort=effort) for rows in corners]
    assert {(result.codebook.tobytes(), result.distortion) for result in results} == {
        (results[0].codebook.tobytes(), 1.0)
    }


def test_no_array_of_rows_by_codewords():
    grid = np.mgrid[:500, :500].reshape(2, -1).T
    vqdesign.design(grid[:999], 9, effort="fast")
    tracemalloc.start()
    result = vqdesign.design(grid, 4096, effort="fast")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 60e6
    assert result.distortion < 11  # squares of that area have 10.0


@pytest.mark.parametrize(
    ("k", "options", "message"),
    [
        (4, {}, "only 3 distinct rows"),
        (0, {}, "at least 1"),
        (2.5, {}, "whole number"),
        (2, {"effort": "hard"}, "fast, normal, best"),
        (2, {"method": "other"}, "adaptive, paper"),
        (2, {"threads": 1.5}, "whole number"),
        (2, {"epsilon": 0}, "above 0"),
        (2, {"epsilon": float("nan")}, "above 0"),
    ],
)
def test_bad_settings_are_named(k, options, message):
    with pytest.raises(InputError, match=message):
        vqdesign.design([0, 0, -0.0, 5, 5, 9], k, **options)


@pytest.mark.parametrize("d", [1, 2])
def test_rows_too_close_to_tell_apart_are_refused(d):
    with pytest.raises(InputError, match="lower k"):
        vqdesign.design(widened([0, 1e-200, 2e-200, 1], d), 3)


def test_report():
    report = vqdesign.design([[0, 0], [0, 2], [10, 0], [10, 2]], 2).report()
    assert report["snr_db"] == pytest.approx(10 * np.log10(26))
    expected = {"n": 4, "d": 2, "k": 2, "distortion": 1, "distortion_per_sample": 0.5, "rate": 1}
    expected |= {"entropy": 1, "counts": [2, 2], "lower_bound": None, "certified": False}
    assert {key: report[key] for key in expected} == expected
    assert vqdesign.design([1, 2], 2).report()["snr_db"] is None


def test_unused_codewords_move_to_rows_that_need_them():
    data = training_set([[0, 0], [1, 0], [9, 0], [30, 0]])
    found = finish(data, np.array([[0.5, 0], [0.5, 0], [99.0, 99]]))
    assert found.codebook.tolist() == [[0.5, 0], [9, 0], [30, 0]]


@pytest.mark.parametrize("d", [1, 3])
def test_improve_mends_a_poor_codebook_and_never_harms_a_good_one(d):
    data = training_set(rows_of("normal", 3000, d))
    good = vqdesign.design(data, 16, effort="best")
    mended = improve(data, np.zeros((16, d)), Effort.NORMAL)
    assert distortion(data.rows, mended) <= 1.03 * good.distortion
    assert (
        vqdesign.evaluate(data, improve(data, good.codebook, Effort.FAST)).distortion
        <= good.distortion
    )
