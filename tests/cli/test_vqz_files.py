""".vqz files as users make and read them, from the shell and from Python."""

import gzip
import io
import json
import struct
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import vqdesign as vq
from tests.codes.test_c_functions import EVERY
from tests.support.codes import CODES, X
from tests.support.vqz import in_chunks, parts_of, resealed

PLAIN = "--codebook", "plain.h5"


@pytest.fixture(autouse=True)
def _inputs(save):
    np.save("x.npy", X)
    vq.save_code("plain.h5", CODES["plain"])


def expected(code=CODES["plain"], **decoder):
    return vq.decode(vq.encode(X, code), code, **decoder)


@pytest.mark.parametrize("name", EVERY)
def test_every_kind_of_code_goes_through_a_file(name, run):
    vq.save_code("code.h5", code := EVERY[name])
    run("encode", "x.npy", "--codebook", "code.h5", "-o", "x.vqz", "--report", "r.json")
    data = Path("x.vqz").read_bytes()
    assert data == vq.encode(X, code, format="vqz")
    assert json.loads(Path("r.json").read_text())["vqz_bytes"] == len(data)
    run("decode", "x.vqz", "--codebook", "code.h5", "-o", "y.npy")
    assert np.array_equal(np.load("y.npy"), expected(code))


def test_a_network_code_takes_its_decoders_options(run):
    side = (X[:, 0] > 0).astype(int)
    np.save("side.npy", side)
    for code, decoder, flags in (
        (vq.descriptions(X, [2, 3], 0.1, effort="fast"), {"lost": 1}, ("--lost", 1)),
        (vq.side_info(X, 3, side=side, effort="fast"), {"side": side}, ("--side", "side.npy")),
        (vq.remote(X, 3, target=X[:, :2] * 2, effort="fast"), {}, ()),
    ):
        vq.save_code("code.h5", code)
        run("encode", "x.npy", "--codebook", "code.h5", "-o", "x.vqz")
        run("decode", "x.vqz", "--codebook", "code.h5", "-o", "y.npy", *flags)
        assert np.array_equal(np.load("y.npy"), expected(code, **decoder))
        assert np.array_equal(vq.decode("x.vqz", code, **decoder), expected(code, **decoder))


def test_the_bytes_ignore_the_inputs_format_and_the_threads(run):
    frame = pd.DataFrame(X.astype(float), columns=[*"abcdef"])
    frame.to_csv("x.csv", index=False)
    frame.assign(weight=2).to_csv("weighted.csv", index=False)
    frame.to_parquet("x.parquet")
    X.tofile("x.f32")
    np.save("a.npy", X[:7])
    np.save("b.npy", X[7:])
    data = vq.encode(X, "plain.h5", format="vqz")
    for given in (
        *("x.csv", "x.parquet", "x.f32 --dim 6", "a.npy b.npy", "x.npy --threads 3"),
        "weighted.csv --weights weight",
    ):
        assert run("encode", *given.split(), *PLAIN, "--format", "vqz").stdout_bytes == data
    for x in frame, X.tolist(), pd.DataFrame({"v": list(X)}):
        assert vq.encode(x, "plain.h5", format="vqz", threads=2) == data


@pytest.mark.parametrize(
    ("name", "export", "files"),
    [
        ("weighted", "-o t.csv", "t.csv"),
        ("plain", "-o t.f64", "t.f64"),
        ("weighted product", "-o t.npy", "t-1.npy t-2.npy t-3.npy"),
        ("product", "-o t.f64", "t-1.f64 t-2.f64 t-3.f64"),
        ("beam", "-o t.csv", "t-1.csv t-2.csv t-3.csv"),
    ],
)
def test_the_code_may_come_from_any_file_that_keeps_its_numbers(name, export, files, run):
    vq.save_code("code.h5", CODES[name])
    run("export", "code.h5", *export.split())
    run("encode", "x.npy", "--codebook", "code.h5", "-o", "x.vqz")
    run("decode", "x.vqz", *(f"--codebook={file}" for file in files.split()), "-o", "y.npy")
    assert np.array_equal(np.load("y.npy"), expected(CODES[name]))
    assert np.array_equal(vq.decode("x.vqz", files.split()), expected(CODES[name]))


def test_options_of_the_search_leave_the_code_the_same(run):
    run("encode", "x.npy", *PLAIN, "--cosine", "-o", "x.vqz")
    assert Path("x.vqz").read_bytes() == vq.encode(X, "plain.h5", cosine=True, format="vqz")
    for code, options in (
        ("plain.h5", {"cosine": True}),
        (EVERY["gain"], {"cosine": True}),
        (CODES["beam"], {"beam": 2, "column_weights": range(1, 7)}),
    ):
        data, indices = (vq.encode(X, code, format=form, **options) for form in ("vqz", None))
        assert np.array_equal(vq.decode(data, code), vq.decode(indices, code))


@pytest.mark.parametrize("shape", [(900,), (75, 12), (50, 3, 6), (2, 75, 2, 3), (1, 5, 180)])
def test_an_array_gets_its_shape_back(shape, run, monkeypatch):
    monkeypatch.setattr("vqdesign.formats.table.PIECE_VALUES", 100)
    np.save("shaped.npy", X.reshape(shape))
    run("encode", "shaped.npy", "--dim", 6, *PLAIN, "-o", "x.vqz")
    for output in "y.npy", "y.h5", "y.csv":
        run("decode", "x.vqz", *PLAIN, "-o", output)
    with h5py.File("y.h5") as file:
        for found in np.load("y.npy"), file["vectors"][()], vq.decode("x.vqz", "plain.h5"):
            assert np.array_equal(found, expected().reshape(shape))
    assert np.array_equal(np.loadtxt("y.csv", delimiter=","), expected())


def test_python_takes_an_array_of_many_axes_whole_or_in_blocks(run):
    np.save("shaped.npy", x := X.reshape(5, 30, 2, 3))
    data = run("encode", "shaped.npy", "--dim", 6, *PLAIN, "--format", "vqz").stdout_bytes
    assert vq.encode(x, "plain.h5", format="vqz") == data
    assert b"".join(vq.encode_blocks([x[:2], x[2:]], "plain.h5", format="vqz")) == data
    with pytest.raises(vq.InputError, match="give them all one shape"):
        list(vq.encode_blocks([x, X], "plain.h5", format="vqz"))
    with pytest.raises(vq.InputError, match="last axes do not make"):
        vq.encode(X.reshape(-1, 6, 5), "plain.h5", format="vqz")


def test_python_reads_a_path_bytes_or_a_file_that_gives_a_little_at_a_time(save):
    class Trickle(io.BytesIO):
        def read(self, size):
            return super().read(min(size, 3))

    path = Path(save("x.vqz", data := vq.encode(X, "plain.h5", format="vqz")))
    for given in path, bytearray(data), save("x.vqz.gz", gzip.compress(data)), Trickle(data):
        assert np.array_equal(np.concatenate([*vq.decode_blocks(given, "plain.h5")]), expected())
    with path.open() as text, pytest.raises(vq.InputError, match=r"x\.vqz: is open as text"):
        vq.decode(text, "plain.h5")


def test_no_rows_make_a_file_of_no_rows(run, save):
    run("encode", save("none.csv", ""), *PLAIN, "-o", "x.vqz.gz")
    run("decode", "x.vqz.gz", *PLAIN, "-o", "y.npy")
    assert np.load("y.npy").shape == vq.decode("x.vqz.gz", "plain.h5").shape == (0, 6)
    assert gzip.decompress(Path("x.vqz.gz").read_bytes()) == b"".join(
        vq.encode_blocks([], "plain.h5", format="vqz")
    )


@pytest.mark.parametrize("output", ["y.npy", "y.csv", "y.h5", "y.parquet", "y.f32"])
def test_a_refusal_names_its_cause_and_leaves_no_output(output, run, save):
    data = in_chunks(CODES["plain"], vq.encode(X, "plain.h5")[:, None], 50)
    before = {*Path().iterdir(), Path("x.vqz")}
    for contents, cause in {
        data[:-1]: "x.vqz: is cut short in the row count",
        data[:-30] + b"\xff\0" + data[-28:]: "x.vqz: is damaged: chunk 3 fails its checksum",
        data[:4] + b"\2" + data[5:]: "version 2",
        vq.encode(X, CODES["product"], format="vqz"): "x.vqz: was encoded with another code",
        vq.encode([1], [0, 1], format="vqz"): "x.vqz: was encoded with another code",
        b"1\n2\n": "x.vqz: is not a .vqz file",
        b"": "x.vqz: is empty",
    }.items():
        said = run("decode", save("x.vqz", contents), *PLAIN, "-o", output, status=1).stderr
        assert cause in said
        assert set(Path().iterdir()) == before


@pytest.mark.parametrize("output", ["y.npy", "y.h5"])
def test_a_vast_claimed_shape_takes_no_room_in_an_output(output, run, save):
    header, *rest = parts_of(vq.encode(np.tile(X, (400, 1))[:, None], "plain.h5", format="vqz"))
    data = resealed([header[:28] + struct.pack("<3I", 2**20, 2**20, 0), *rest])
    said = run("decode", save("x.vqz", data), *PLAIN, "-o", output, status=1).stderr
    assert "60,000 rows do not fill its shape" in said
    assert not Path(output).exists()


def test_a_pipe_gets_the_verified_chunks_and_then_a_failure():
    parts = parts_of(in_chunks(CODES["plain"], vq.encode(X, "plain.h5")[:, None], 50))
    parts[3] = parts[3][:10] + bytes([parts[3][10] ^ 1]) + parts[3][11:]
    command = sys.executable, "-m", "vqdesign", "decode", "-", "--format", "vqz", *PLAIN
    done = subprocess.run(command, input=b"".join(parts), capture_output=True, check=False)
    assert done.returncode == 1
    assert b"standard input: is damaged: chunk 3" in done.stderr
    assert np.array_equal(np.loadtxt(io.BytesIO(done.stdout), delimiter=","), expected()[:100])


def test_options_that_do_not_fit_are_refused(run, save):
    assert (
        "--keep and --distances need"
        in run("encode", "x.npy", *PLAIN, "--distances", "-o", "x.vqz", status=2).stderr
    )
    for layout, name in ("vqz", "x.npy"), ("packed-lsb", "x.vqz"), ("text", "x.vqz"):
        said = run("decode", save(name, b""), *PLAIN, "--format", layout, status=2).stderr
        assert "does not fit the name" in said
    data = vq.encode(X, "plain.h5", format="vqz")
    assert "--format vqz" in run("decode", "-", *PLAIN, stdin=data, status=1).stderr
    assert "is a .vqz file" in run("design", save("x.vqz", data), "-k", 2, status=1).stderr
    with pytest.raises(vq.InputError, match="cannot hold keep or distances"):
        vq.encode(X, "plain.h5", format="vqz", distances=True)
