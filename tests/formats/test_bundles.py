""".npz, safetensors and .fbin, and values of 16 bits in every format that holds them."""

import gzip
import io
import struct
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import safetensors.numpy
import scipy.sparse
from ml_dtypes import bfloat16, float8_e4m3fn

import vqdesign
from tests.support.reading import read, refusal, rows_of
from vqdesign.formats.options import ReadOptions
from vqdesign.formats.shards import open_shards

X = np.random.default_rng(0).integers(-99, 99, size=(60, 3)) / 4  # exact in bfloat16
W = np.arange(60.0)


def npz(write):
    def written(**arrays):
        write(buffer := io.BytesIO(), **arrays)
        return buffer.getvalue()

    return written


WRITERS = {
    "npz": npz(np.savez),
    "compressed": npz(np.savez_compressed),
    "safetensors": lambda **arrays: safetensors.numpy.save(arrays),
}
bundles = pytest.mark.parametrize("bundle", WRITERS.values(), ids=WRITERS)


def counted(x, dtype, word="I"):
    return struct.pack(f"<2{word}", *x.shape) + x.astype(dtype).tobytes()


def streamed(path, monkeypatch, **options):
    """Return the rows and weights, as shards give them in any order."""
    monkeypatch.setattr("vqdesign.formats.limits.HELD_VALUES", 8)
    monkeypatch.setattr("vqdesign.formats.table.PIECE_VALUES", 12)
    parts = open_shards([path], ReadOptions(**options)).cut(13)
    assert len(parts) == 5
    return [block for blocks in [list(p.blocks()) for p in parts[::-1]][::-1] for block in blocks]


@bundles
def test_the_array_is_the_only_matrix_or_the_one_named(save, bundle):
    rows, weights, notes = read(save("x", bundle(v=X, w=W, n=np.array(3))), weights="w")
    assert (rows, weights) == (X.tolist(), W.tolist())
    assert "chosen among" in notes
    assert "choose one with --dataset" in refusal(save("x", bundle(a=X, b=-X)))
    assert rows_of("x", dataset="b") == (-X).tolist()
    assert "has no array 'c'; it holds 'a' (60 x 3)" in refusal("x", dataset="c")
    assert "one value for each of its 60 rows" in refusal("x", dataset="a", weights="b")
    assert rows_of(save("x", bundle(test=-X, train=X))) == X.tolist()
    assert "damaged or cut short" in refusal(save("x", bundle(v=X)[:-9]))


@bundles
def test_pipes_and_shards_give_the_same_rows(save, monkeypatch, bundle):
    contents = bundle(v=X, w=W)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(contents)))
    assert rows_of("-", save("x.gz", gzip.compress(contents))) == X.tolist() * 2
    blocks = streamed(save("x", contents), monkeypatch, weights="w")
    rows, weights = map(np.concatenate, zip(*blocks, strict=True))
    assert (rows.tolist(), weights.tolist()) == (X.tolist(), W.tolist())


@bundles
def test_a_codebook_is_read_and_three_axes_are_tables(save, bundle):
    assert vqdesign.load_code(save("x", bundle(c=X))).codebook.tolist() == X.tolist()
    assert vqdesign.load_code(save("x", bundle(c=X.reshape(2, 30, 3))), dim=6).kind == "product"


def test_what_is_no_dense_array_is_refused(save):
    scipy.sparse.save_npz("x.npz", scipy.sparse.csr_array(X))
    assert "sparse matrix" in refusal("x.npz")
    np.savez("x.npz", v=np.array([[None]]))
    assert "save a matrix of real numbers" in refusal("x.npz")
    eight = safetensors.numpy.save({"v": X.astype(float8_e4m3fn)})
    assert "float8; save them as float16" in refusal(save("x", eight))


def test_an_archive_stored_by_columns_is_read(save, monkeypatch):
    np.savez("x.npz", v=np.asfortranarray(X), names=np.array([{}]))
    assert np.concatenate([b.rows for b in streamed("x.npz", monkeypatch)]).tolist() == X.tolist()


@pytest.mark.parametrize("word", "IQ")
@pytest.mark.parametrize(
    ("suffix", "dtype"),
    [("fbin", "<f4"), ("f16bin", "<f2"), ("u8bin", "u1"), ("i8bin", "i1"), ("ibin", "<i4")],
)
def test_counts_before_the_rows(save, monkeypatch, suffix, dtype, word):
    x = (4 * X).astype(int).astype(dtype)
    name, contents = f"x.{suffix}", counted(x, dtype, word)
    for wrong in (contents[:-1], contents[: -x[0].nbytes], contents + x[0].tobytes(), b"ab"):
        assert "cut short" in refusal(save(name, wrong))
        assert "cut short" in refusal(save(f"{name}.gz", gzip.compress(wrong)))
    assert rows_of(save(name, contents), save(f"{name}.gz", gzip.compress(contents))) == [
        *x.tolist() * 2
    ]
    assert np.concatenate([b.rows for b in streamed(name, monkeypatch)]).tolist() == x.tolist()


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_sixteen_bits_give_the_same_design_in_every_format(save, run, dtype):
    x, name = X.astype(dtype), np.dtype(dtype).name
    np.save("wide.npy", X)
    np.save("x.npy", x)
    np.savez("x.npz", x)
    save("x.raw", x.tobytes())
    save("x.safetensors", safetensors.numpy.save({"v": x}))
    with h5py.File("x.h5", "w") as file:
        file["v"] = x
    expected = run("design", "wide.npy", "-k", 4).stdout
    assert run("design", "x.safetensors", "-k", 4).stdout == expected
    for path in ("x.npy", "x.npz", "x.raw", "x.h5"):
        assert run("design", path, "-k", 4, "--dim", 3, "--dtype", name).stdout == expected
    codebook = vqdesign.design(x, 4).codebook
    assert codebook.tolist() == vqdesign.design(X, 4).codebook.tolist()
    assert vqdesign.encode(x, x[:9]).tolist() == vqdesign.encode(X, X[:9]).tolist()
    x[7, 1] = np.nan
    Path("x.raw").write_bytes(x.tobytes())
    assert "row 8, column 2: nan is not" in refusal("x.raw", dim=3, dtype=name)


def test_two_bytes_of_no_type_are_not_guessed(save):
    np.save("x.npy", X.astype(bfloat16))
    assert "give --dtype bfloat16" in refusal("x.npy")
    np.save("x.npy", X.astype(bfloat16).view(np.uint16))
    assert rows_of("x.npy", dtype="bfloat16") == X.tolist()


def test_tensors_of_torch():
    torch = pytest.importorskip("torch")
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        tensor = torch.tensor(X, dtype=dtype, requires_grad=True)
        assert vqdesign.encode(tensor, tensor[:9]).tolist() == vqdesign.encode(X, X[:9]).tolist()
