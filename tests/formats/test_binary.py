"""Raw numbers, .npy, .fvecs and .bvecs."""

import gzip
import io
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import vqdesign
from tests.support.reading import read, refusal, rows_of
from vqdesign import load_code
from vqdesign.formats import table
from vqdesign.formats.options import ReadOptions
from vqdesign.formats.reading import read_vectors

X = np.random.default_rng(0).normal(100, 20, size=(60, 4))


@pytest.fixture(autouse=True)
def several_pieces(monkeypatch):
    monkeypatch.setattr(table, "PIECE_VALUES", 28)


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def vecs(array):
    return b"".join(len(row).to_bytes(4, "little") + row.tobytes() for row in array)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16", "uint8", ">f4", "float16"])
def test_raw_numbers(save, dtype):
    x = X.astype(dtype)
    assert rows_of(save("x.raw", x.tobytes()), dim=4, dtype=dtype) == x.tolist()
    assert "left over" in refusal("x.raw", dim=7, dtype=dtype)


def test_the_raw_type_comes_from_the_extension(save):
    assert rows_of(save("x.F64", X.tobytes()), dim=4) == X.tolist()
    assert "--dim" in refusal("x.F64")


@pytest.mark.parametrize("name", ["x.bin", "memmap.npy"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int16"])
def test_the_raw_type_is_never_guessed(save, name, dtype):
    x = X.astype(dtype)
    assert "--dtype" in refusal(save(name, x.tobytes()), dim=4)
    assert rows_of(name, dim=4, dtype=dtype) == x.tolist()


def test_raw_records_can_hold_their_weights(save):
    rows, weights, _ = read(save("x.f64", X.tobytes()), dim=4, weights="4")
    assert (rows, weights) == (X[:, :3].tolist(), X[:, 3].tolist())


def test_an_unknown_type_is_refused(save):
    assert "not a real number type" in refusal(save("x", X.tobytes()), dim=4, dtype="complex64")


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["f8", ">f4", "u1", "i8", "?"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_npy_keeps_its_values_and_type(save, order, dtype, pack):
    x = X.astype(dtype, order=order)
    rows = read_vectors([save("x.npy", pack(npy(x)))]).rows
    assert rows.tolist() == x.tolist()
    assert rows.dtype == x.dtype.newbyteorder("=") and rows.flags.c_contiguous


@pytest.mark.parametrize("order", "CF")
def test_more_than_two_axes_need_dim(save, order):
    assert "--dim" in refusal(save("x.npy", npy(X.reshape(10, 6, 4).copy(order))))
    assert rows_of("x.npy", dim=4) == X.tolist()
    assert rows_of("x.npy", dim=24) == X.reshape(10, 24).tolist()


def test_records_are_named_columns(save):
    x = np.array([(1, "a", (2, 3)), (4, "b", (5, 6))], [("n", "i2"), ("s", "U1"), ("v", "f4", 2)])
    rows, _, notes = read(save("x.npy", npy(x)))
    assert rows == [[1, 2, 3], [4, 5, 6]] and "('s')" in notes
    assert read("x.npy", weights="n", columns="v2")[:2] == ([[3], [6]], [1, 4])


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (npy(X)[:-8], "cut short"),
        (npy(X.copy("F"))[:-8], "cut short"),
        (npy(X) + npy(X), "more than one array"),
        (npy(X)[:40], "header is damaged"),
        (npy(X + 1j), "complex"),
        (npy(np.array([{}])), "Python objects"),
        (npy(np.array(["a"])), "real numbers"),
        (npy(X[:0]), "no vectors"),
        (npy(np.where(X[41, 2] == X, np.nan, X)), "row 42, column 3: nan"),
        (gzip.compress(npy(X))[:-20], "gzip data is damaged"),
    ],
    ids=range(10),
)
def test_bad_npy(save, contents, cause):
    assert cause in refusal(save("x.npy", contents))


@pytest.mark.parametrize(
    ("name", "dtype"), [("x.fvecs", "<f4"), ("x.bvecs", "u1"), ("x.ivecs", "<i4")]
)
def test_vecs(save, name, dtype):
    x = X.astype(dtype)
    assert rows_of(save(name, vecs(x))) == x.tolist()
    assert "left over" in refusal(save(name, vecs(x)[:-1]))
    changed = bytearray(vecs(x))
    changed[len(vecs(x[:20]))] = 3
    Path(name).write_bytes(changed)
    assert "row 21: has length 3" in refusal(name)


@pytest.mark.parametrize("name", ["float", "int", "uint", "i8", "u8", "f16"])
def test_a_type_that_other_tools_size_differently_is_refused(save, name):
    assert "two sizes" in refusal(save("x.bin", X.astype("f4").tobytes()), dim=4, dtype=name)
    for advised in refusal("x.bin", dim=4, dtype=name).split("give ")[1].split(" or "):
        x = X.astype(advised)
        assert rows_of(save("x.bin", x.tobytes()), dim=4, dtype=advised) == x.tolist()


def test_a_raw_length_past_the_limit_is_refused(save):
    assert "the limit is" in refusal(save("x.f32", X.astype("f4").tobytes()), dim=2**20 + 1)


def test_pictures_are_cut_without_memory_for_each_column(save):
    np.save("x.npy", np.ones((2, 1000, 1000), np.uint8))
    tracemalloc.start()
    try:
        rows = read_vectors(["x.npy"], ReadOptions(dim=4)).rows
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert rows.shape == (500_000, 4)
    assert peak < 4 * rows.nbytes


def test_a_raw_codebook_may_happen_to_look_like_text(save):
    words = np.frombuffer(b"abc?ABC@", np.float32)
    code = load_code(save("words", words.tobytes()), dim=1, dtype="float32")
    assert code.codebook.ravel().tolist() == words.tolist()


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "names", [["é", "温度"], ["é", "è"], [f"{'温' * 30_000}", "t"]], ids=range(3)
)
def test_fields_may_have_any_names(save, pack, names):
    x = np.array([(1, 2), (3, 4)], [(name, "f4") for name in names])
    assert rows_of(save("x.npy", pack(npy(x))), columns=names[1]) == [[2], [4]]


TABLES = np.array([[[0, 0], [10, 0]], [[0, -1], [0, 1]]])


@pytest.mark.parametrize("tables", ["c.npy", "f.npy", TABLES, list(TABLES), TABLES.tolist()])
def test_a_codebook_of_three_axes_is_several_tables(save, tables):
    np.save("c.npy", TABLES)
    np.save("f.npy", np.asfortranarray(TABLES))
    assert vqdesign.encode([[0, 1]], tables).tolist() == [[0, 1]]
    assert vqdesign.encode([[9, 0, 0, -1]], tables).tolist() == [[1, 0]]
    with pytest.raises(vqdesign.InputError, match=r"stages or parts; give .*load_code.. dim=2"):
        vqdesign.decode([[1, 1]], tables)
    assert vqdesign.decode([[1, 1]], load_code(tables, dim=2)).tolist() == [[10, 1]]


def test_tables_in_a_list_may_differ_in_size_or_be_one():
    assert vqdesign.encode([[9, 5]], [TABLES[0], [[0, 0], [0, 1], [0, 5]]]).tolist() == [[1, 2]]
    assert vqdesign.encode([[9, 5]], TABLES[:1]).tolist() == [1]
