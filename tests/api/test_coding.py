from dataclasses import replace

import h5py
import numpy as np
import pytest

import vqdesign
from tests.support.codes import CODES, X, naive_decode, naive_distortion, naive_encode, random_code
from vqdesign import InputError
from vqdesign.codes.tables import compose
from vqdesign.spec import Structure


@pytest.mark.parametrize("name", CODES)
def test_every_kind_matches_its_naive_twin(name):
    code = CODES[name]
    indices = vqdesign.encode(X, code)
    assert indices.dtype == np.int32 and np.array_equal(indices, naive_encode(X, code))
    assert np.array_equal(vqdesign.decode(indices, code), naive_decode(indices, code))
    assert vqdesign.evaluate(X, code).distortion == pytest.approx(naive_distortion(X, code))


@pytest.mark.parametrize(
    ("d", "k", "tables", "beam"),
    [(1, 3, 4, 2), (2, 17, 3, 5), (9, 33, 2, 40), (7, 1, 3, 4), (20, 5, 4, 7), (5, 9, 1, 3)],
)
def test_beam_search_with_and_without_tables_of_products(d, k, tables, beam):
    code = random_code("residual", d, k, tables, beam=beam)
    x = np.random.default_rng(2).normal(size=(70, d))
    assert np.array_equal(vqdesign.encode(x, code), naive_encode(x, code))


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("d", [2, 5])
def test_beam_search_settles_ties_like_its_twin_at_any_offset(d, offset):
    draws = np.random.default_rng(3)
    first, *rest = draws.integers(-2, 3, (3, 6, d)).astype(float)
    code = compose((first + offset, *rest), Structure(stages=1 + len(rest), beam=3))
    x = draws.integers(-4, 5, (200, d)) + offset
    assert np.array_equal(vqdesign.encode(x, code), naive_encode(x, code))


@pytest.mark.parametrize("name", CODES)
def test_blocks_and_threads_change_nothing(name):
    x = np.random.default_rng(4).normal(size=(100_000, 6))
    whole = vqdesign.encode(x, CODES[name], threads=3)
    blocks = vqdesign.encode_blocks(np.split(x, [1, 777, 60_001]), CODES[name])
    assert np.array_equal(np.concatenate(list(blocks)), whole)


def test_weighted_ties_go_to_the_lowest_index():
    x = np.arange(2.0, 400, 2)[:, None] * [1, 0]
    words = np.arange(1.0, 401, 2)[:, None] * [1, 0]
    assert vqdesign.encode(x, words, column_weights=[2, 3]).tolist() == list(range(199))


@pytest.mark.parametrize("weights", [None, [1, 9, 0.5, 1, 2, 3, 1, 2]])
def test_slack_bounds_the_distance(weights):
    x, words = np.split(np.random.default_rng(5).normal(size=(102_000, 8)), [2000])
    exact, loose = (
        ((x - words[vqdesign.encode(x, words, slack=slack, column_weights=weights)]) ** 2)
        @ (weights or np.ones(8))
        for slack in (0, 1)
    )
    assert (exact <= loose).all() and (loose <= 4 * exact).all() and (exact < loose).any()


def test_the_report_of_several_tables():
    code = compose((np.array([[0.0], [4]]), np.array([[0.0], [1], [9], [9]])), Structure())
    report = vqdesign.evaluate([[0, 0], [4, 2]], code).report()
    assert report["counts"] == [[1, 1], [1, 1, 0, 0]] and report["unused"] == 2
    assert (report["rate"], report["entropy"], report["distortion"]) == (3, 2, 0.5)


def test_snr_is_against_the_weighted_variance():
    report = vqdesign.evaluate([[0, 0], [2, 4]], [[1, 2]], column_weights=[5, 7]).report()
    assert report["distortion"] == 33 and report["snr_db"] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("name", CODES)
def test_a_saved_code_comes_back_whole(name, tmp_path):
    code = CODES[name]
    vqdesign.save_code(tmp_path / "c.h5", code)
    again = vqdesign.load_code(tmp_path / "c.h5")
    assert again.facts() == code.facts() and np.array_equal(again.tables, code.tables)
    assert np.array_equal(vqdesign.encode(X, tmp_path / "c.h5"), vqdesign.encode(X, code))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda file: file.pop("table2"), "lacks 'table2'"),
        (lambda file: file.attrs.modify("tables", 10**12), "lacks 'table4'"),
        (lambda file: file.attrs.create("code", "lattice"), "upgrade"),
        (lambda file: file.attrs.modify("format_version", 99), "upgrade"),
        (lambda file: file.attrs.modify("beam", 0), "beam"),
        (lambda file: file["table1"].write_direct(np.full((8, 6), np.nan)), "nan"),
        (lambda file: file.create_dataset("column_weights", data=[1, 2]), "column_weights has 2"),
    ],
)
def test_a_damaged_code_file_is_refused(change, cause, tmp_path):
    vqdesign.save_code(tmp_path / "c.h5", CODES["beam"])
    with h5py.File(tmp_path / "c.h5", "r+") as file:
        change(file)
    with pytest.raises(InputError, match=f"c.h5.*{cause}"):
        vqdesign.load_code(tmp_path / "c.h5")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: vqdesign.encode(X[:, :5], CODES["product"]), "6 columns"),
        (lambda: vqdesign.encode([1.0, np.nan], [0]), r"x\[1\]: nan"),
        (lambda: vqdesign.encode([[1.0, 2], [3, np.nan]], [[0, 0]]), r"x\[1, 1\]"),
        (lambda: vqdesign.encode(X, CODES["plain"], slack=-1), "slack"),
        (lambda: vqdesign.encode(X, CODES["beam"], slack=1), "residual"),
        (lambda: vqdesign.encode(X, CODES["plain"], beam=2), "residual"),
        (
            lambda: vqdesign.encode(X, CODES["plain"], column_weights=[1, 1, 0, 1, 1, 1]),
            "column 2,",
        ),
        (lambda: replace(CODES["beam"], beam=10**6), "1 to 1024"),
        (lambda: vqdesign.decode([0, 8], CODES["plain"]), r"indices\[1\]: 8 is not"),
        (lambda: vqdesign.decode([-1], CODES["plain"]), "-1 is not"),
        (lambda: vqdesign.decode([0.5], CODES["plain"]), "0.5 is not"),
        (lambda: vqdesign.decode([[0, 1]], CODES["product"]), "needs 3"),
        (lambda: vqdesign.save_code("c.csv", CODES["product"]), ".h5"),
        (lambda: vqdesign.save_code("c.npy", CODES["weighted"]), ".h5"),
    ],
)
def test_refusals(call, cause, save):
    with pytest.raises(InputError, match=cause):
        call()
