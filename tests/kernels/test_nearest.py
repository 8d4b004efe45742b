import os
import subprocess
import sys

import numpy as np
import pytest

from tests.support.naive import SHAPES, rows_of, squared_distances
from vqdesign.kernels import nearest as module
from vqdesign.kernels.nearest import nearest
from vqdesign.kernels.nearest.byte_codebook import byte_codebook
from vqdesign.kernels.nearest.byte_filter import filter_in_bytes
from vqdesign.kernels.pool import using_threads
from vqdesign.kernels.zcurve import ZCurve, near_together


@pytest.fixture(params=["direct", "filter", "pivots", "bytes"])
def way(request, monkeypatch):
    """Make the estimates favour one way, wherever it can be taken."""
    monkeypatch.setattr(module, "_FILTER_CYCLES", 1e30 if request.param == "direct" else -1e30)
    monkeypatch.setattr(module, "_PIVOT_CYCLES", -1e30 if request.param == "pivots" else 1e30)
    monkeypatch.setattr(module, "_BYTE_CYCLES", -1e30 if request.param == "bytes" else 1e30)


def assert_exact(rows, codebook):
    labels, errors = nearest(rows, codebook)
    naive = squared_distances(rows.astype(float), codebook)
    assert np.array_equal(labels, naive.argmin(axis=1))
    assert np.array_equal(errors, naive.min(axis=1))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("n", "k", "d"),
    [
        (1, 1, 1),
        (33, 2, 1),
        (1500, 300, 1),
        (1100, 700, 2),
        (1300, 257, 5),
        (1100, 2100, 3),
        (600, 30, 19),
        (70, 9, 400),
    ],
)
def test_matches_naive_twin(way, shape, n, k, d):
    rows, codebook = np.split(rows_of(shape, n + k, d), [n])
    assert_exact(rows, codebook)


@pytest.mark.parametrize("d", [1, 3, 64])
def test_rows_almost_midway_between_two_codewords(way, d):
    draws = np.random.default_rng(0)
    codebook = draws.normal(size=(2, d))
    nudges = draws.normal(size=(3000, 1)) * 10.0 ** draws.uniform(-16, -3, (3000, 1))
    rows = codebook.mean(axis=0) + nudges * (codebook[0] - codebook[1])
    assert_exact(
        np.vstack([rows, 50 * draws.normal(size=(40, d))])[draws.permutation(3040)], codebook
    )


def wide_rows(kind, n, d):
    draws = np.random.default_rng(0)
    normal = draws.normal(size=(n, d))
    return {
        "normal": normal,
        "signs": np.sign(normal),  # many ties, and the greatest sums of products
        "one direction": np.sign(normal[:, :1]) * (1 + normal * 0.7),
        "half the columns": np.sign(normal) * (np.arange(d) % 4 < 2),
        "heavy tails": normal * normal * normal,
        "uneven lengths": normal * draws.uniform(0.5, 2, (n, 1)) + 1e6,
    }[kind]


@pytest.mark.parametrize(
    "kind",
    ["normal", "signs", "one direction", "half the columns", "heavy tails", "uneven lengths"],
)
@pytest.mark.parametrize(("k", "d"), [(1100, 37), (70, 128), (500, 301)])
@pytest.mark.parametrize("biased", [False, True])
def test_the_filter_in_bytes_settles_wide_rows_by_itself(kind, k, d, biased):
    codebook, rows = np.split(wide_rows(kind, k + 250, d), [k])
    rows[:20] = codebook[:20]
    rows[20:60] = (
        codebook[:40] + codebook[squared_distances(codebook[:40], codebook).argsort()[:, 1]]
    ) / 2
    draws = np.random.default_rng(1)
    weights = draws.integers(1, 4, d).astype(float) if biased else np.ones(d)
    bias = draws.integers(-d, 0, k).astype(float) if biased else np.empty(0)
    naive = sum(np.square(rows[:, [j]] - codebook[:, j]) * weights[j] for j in range(d))
    labels = np.empty(len(rows), np.int32)
    filter_in_bytes(rows, codebook, bias, byte_codebook(codebook, weights, bias), labels)
    settled = labels >= 0
    assert settled.mean() > 0.5
    assert np.array_equal(labels[settled], (naive + bias if biased else naive).argmin(1)[settled])


def test_bytes_allow_for_rounding_errors_that_all_point_one_way():
    """The second codeword rounds away from the row, and the first towards it."""
    rows, codebook = np.ones((1, 64)), np.full((4, 64), [[9.51], [10.49], [-9.51], [-10.49]])
    codebook[:, 0] = [127, 127, -127, -127]
    bias = -np.square(codebook).sum(axis=1) + [-120, 0, 0, 0]  # the second wins by 3.48
    labels = np.empty(1, np.int32)
    filter_in_bytes(rows, codebook, bias, byte_codebook(codebook, np.ones(64), bias), labels)
    assert labels.tolist() == [1]


@pytest.mark.parametrize("scale", [1e-140, 1e-99, 1e-30, 1e30, 1e100])
def test_wide_rows_of_any_size(way, scale):
    rows, codebook = np.split(wide_rows("normal", 400, 40) * scale, [300])
    assert_exact(rows, codebook)


def test_ties_go_to_the_lowest_index(way):
    codebook = np.array([[5.0, 5], [1, 0], [-1, 0], [1, 0]])
    assert nearest(np.array([[0.0, 0], [1, 0]]), codebook)[0].tolist() == [1, 1]


def test_no_rows():
    assert nearest(np.empty((0, 1)), np.arange(100.0)[:, None])[0].size == 0


@pytest.mark.parametrize("shape", SHAPES)
def test_column_weights_match_naive_twin(way, shape):
    rows, codebook = np.split(rows_of(shape, 1400, 3), [1200])
    weights = np.array([3, 1e-6, 70])
    naive = sum((rows[:, [j]] - codebook[:, j]) ** 2 * weights[j] for j in range(3))
    labels, errors = nearest(rows, codebook, column_weights=weights)
    assert np.array_equal(labels, naive.argmin(axis=1)) and np.array_equal(
        errors, naive.min(axis=1)
    )


def test_distances_that_underflow_tie(way):
    assert_exact(np.array([[0.0], [3e-200]]), np.array([[1.0], [2e-200], [0.0]]))


@pytest.mark.parametrize("d", [1, 2, 7, 64])
def test_near_ties_among_strays_of_every_size(way, d):
    draws = np.random.default_rng(0)
    codebook = draws.normal(size=(70, d))
    near, far = codebook[draws.integers(0, 70, (2, 1500))]
    nudges = draws.normal(size=(1500, 1)) * 10.0 ** draws.uniform(-6, -2, (1500, 1))
    strays = draws.normal(size=(100, d)) * np.geomspace(1, 1e30, 100)[:, None]
    rows = np.vstack([(near + far) / 2 + nudges * (near - far), strays, codebook])
    assert_exact(draws.permutation(rows).astype(np.float32), codebook)


@pytest.mark.parametrize("offset", [1e3, 1e9])
def test_rows_for_which_every_codeword_is_a_candidate(way, offset):
    rows, codebook = np.split(rows_of("normal", 1500, 2), [1200])
    assert_exact(rows + offset, codebook)
    assert_exact(rows / offset, codebook / np.hypot(*codebook.T)[:, None])


def test_rows_that_are_all_alike_and_repeated_codewords(way):
    codebook = np.repeat(rows_of("normal", 30, 3), 4, axis=0)
    assert_exact(np.full((1100, 3), 7.0), codebook)
    assert_exact(np.tile(codebook[9], (1100, 1)), codebook)


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f4", "f8", "u1", "i2", "i4", "i8", "?"])
def test_any_type_and_layout(way, dtype):
    whole = np.abs(rows_of("lattice", 300, 12)).astype(dtype)
    whole.flags.writeable = False
    for rows in (
        whole[:, 2:7],
        whole[::-2, :5],
        whole[:, ::-1][:, :5],
        np.asfortranarray(whole[:, :5]),
    ):
        assert_exact(rows, np.abs(rows_of("lattice", 40, 5, seed=1)))


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e200])
def test_a_row_without_a_finite_distance_spoils_no_other(way, bad):
    rows, codebook = np.split(rows_of("normal", 1300, 2), [1200])
    expected = squared_distances(rows, codebook).argmin(axis=1)
    rows[5], expected[5] = bad, 0
    assert np.array_equal(nearest(rows, codebook)[0], expected)


def test_slabs_on_any_threads(way, monkeypatch):
    monkeypatch.setattr(module, "_SLAB_VALUES", 1)
    rows, codebook = np.split(rows_of("far clusters", 30_080, 2), [30_000])
    for threads in (1, 3, 8):
        with using_threads(threads):
            assert_exact(rows, codebook)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="names x86 features")
def test_narrower_vectors_without_int16_products():
    chosen = [
        "-k",
        "test_matches_naive_twin and (pivots or bytes)",
        "-p",
        "no:cacheprovider",
        __file__,
    ]
    cpu = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": "+sse2,+avx"}
    subprocess.run([sys.executable, "-m", "pytest", *chosen], env=os.environ | cpu, check=True)


def test_curve_interleaves_the_bits_of_the_coordinates():
    steps = np.random.default_rng(0).integers(0, 256, (50, 3))
    keys = np.zeros(50, np.uint64)
    ZCurve(np.zeros(3), np.full(3, 256.0)).prefix(steps.astype(float), keys)
    naive = [
        sum(
            (value >> bit & 1) << (3 * bit + axis)
            for axis, value in enumerate(row)
            for bit in range(8)
        )
        for row in steps.tolist()
    ]
    assert (keys >> np.uint64(40)).tolist() == naive


def test_near_together_is_not_upset_by_a_stray_row():
    rows = np.vstack([[1e12, 1e12], np.random.default_rng(0).random((5000, 2))])
    order = near_together(rows)
    assert sorted(order) == list(range(5001))
    assert np.median(np.abs(np.diff(rows[order], axis=0))) < 0.02


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("n", "k", "d"), [(1, 1, 1), (700, 200, 1), (1100, 2100, 3), (300, 70, 8)])
def test_a_bias_is_added_to_each_distance(way, shape, n, k, d):
    rng = np.random.default_rng(0)
    rows = rows_of(shape, n + k, d)
    rows, codebook, weights = rows[:n], rows[n:], rng.integers(1, 3, d).astype(float)
    naive = np.zeros((n, k))
    for axis in range(d):
        naive += np.square(rows[:, axis, None] - codebook[:, axis]) * weights[axis]
    size, levels = np.median(naive.min(axis=1)), rng.integers(0, 4, k).astype(float)
    # Whole numbers make ties, and so does an offset that rounds most digits of a distance away.
    offsets = [0, -2 * size, 1e15 * size, -1e15 * size]
    for bias in [levels - 2, 1e3 * size * rng.random(k), *(size * levels + o for o in offsets)]:
        labels, errors = nearest(rows, codebook, weights, bias=bias)
        assert np.array_equal(labels, (naive + bias).argmin(axis=1))
        assert np.array_equal(errors, naive[np.arange(n), labels])


@pytest.mark.parametrize("bias", [[0.0], [0.0, np.nan], [0.0, np.inf]])
def test_a_bias_needs_a_finite_number_for_each_codeword(bias):
    with pytest.raises(ValueError, match="bias"):
        nearest(np.zeros((3, 1)), np.zeros((2, 1)), bias=np.array(bias))
