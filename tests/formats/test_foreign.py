"""No format's header becomes values, and the advice of each refusal gives the right rows."""

import bz2
import gzip
import io
import lzma
import pickle
import re
import struct
import subprocess
import sys
import tarfile
import wave
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import PIL.Image
import pyarrow as pa
import pyarrow.feather
import pytest
import scipy.io

from tests.support.reading import read, refusal, rows_of
from vqdesign.errors import InputError

X = np.random.default_rng(0).integers(0, 200, size=(60, 3)).astype("f4")
ARROW = pa.table(dict(zip("abc", X.T, strict=True)))


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def arrow_stream(file):
    with pa.ipc.new_stream(file, ARROW.schema) as writer:
        writer.write(ARROW)


def sound(file):
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, 8000, 0, "NONE", ""))
        writer.writeframes(X.astype("<i2").tobytes())


def tar(file):
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("x"))


def picture(kind):
    return written(lambda file: PIL.Image.fromarray(X.astype("u1")[None]).save(file, kind))


def framed(head, dtype="<f4", tail=b""):
    return b"".join(head + row.astype(dtype).tobytes() + tail for row in X)


def counted(dtype, x=X):
    return struct.pack("<II", *x.shape) + x.astype(dtype).tobytes()


HTK = struct.pack(">IIHH", 60, 100_000, 12, 9) + X.astype(">f4").tobytes()
IDX = struct.pack(">4B2I", 0, 0, 8, 2, 60, 3) + X.astype("u1").tobytes()
MARK = struct.pack("<I", 12)
FORMATS = [
    ("Arrow", written(lambda file: pa.feather.write_feather(ARROW, file))),
    ("Arrow", written(arrow_stream)),
    ("GGUF", b"GGUF" + struct.pack("<IQQ", 3, 1, 0) + X.tobytes()),
    ("sound", written(sound)),
    ("archive", written(tar)),
    ("NetCDF", b"CDF\x01" + bytes(28) + X.tobytes()),
    ("point cloud", b"ply\nformat binary_little_endian 1.0\nend_header\n" + X.tobytes()),
    ("word2vec", b"60 3\n" + framed(b"cat ")),
    ("Kaldi", b"one \0BFM " + struct.pack("<BIBI", 4, 60, 4, 3) + X.tobytes()),
    (".fbin", counted("<f4")),
    (".fbin", counted("u1")),
    ("HTK", HTK),
    ("IDX", IDX),
    ("Sphinx", struct.pack("<I", X.size) + X.tobytes()),
    (".fvecs", framed(struct.pack("<I", 3))),
    (".bvecs", framed(struct.pack("<I", 3), "u1")),
    ("Fortran", framed(MARK, tail=MARK)),
    ("damaged header", b"xx" + written(lambda file: np.save(file, X))[2:]),
    ("holds text", b"name,x,y\n" + b"cat,1.5,2.5\n" * 9),
    *(("pickle", pickle.dumps(X, protocol)) for protocol in range(6)),
    *(("compressed", pack(X.tobytes())) for pack in (bz2.compress, lzma.compress, zlib.compress)),
    *(("compressed", pa.compress(X.tobytes(), kind, asbytes=True)) for kind in ("zstd", "lz4")),
    *(("picture", picture(kind)) for kind in ("jpeg2000", "avif")),
    *(("MATLAB", written(lambda f, v=v: scipy.io.savemat(f, {"x": X}, format=v))) for v in "45"),
]


@pytest.mark.parametrize(("cause", "contents"), FORMATS, ids=[cause for cause, _ in FORMATS])
def test_a_header_never_becomes_values(save, monkeypatch, cause, contents):
    assert cause in refusal(save("x.bin", contents), dim=1, dtype="float32")
    assert cause in refusal(save("x.f32", contents), dim=1)
    assert cause in refusal(save("x.gz", gzip.compress(contents)), dim=1, dtype="float16")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(contents)))
    with pytest.raises(InputError, match=cause):
        read("-", dim=1, dtype="float64")


@pytest.mark.parametrize("dtype", ["<f4", "u1", "i1", "<i4"])
def test_a_count_is_checked_at_the_end_of_a_long_pipe(save, dtype):
    packed = gzip.compress(counted(dtype, np.ones((40_000, 2))))
    assert ".fbin" in refusal(save("x.gz", packed), dim=2, dtype=dtype)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f4", "u1", "i2", "i4", "int64"])
def test_ordinary_raw_numbers_are_not_taken_for_a_header(save, dtype):
    random = np.random.default_rng(0)
    for n in (4, 8, 12, 64, 2000):
        draws = [random.integers(0, top, n) for top in (2, 5, 256) for _ in range(8)]
        for x in (*draws, np.zeros(n), np.ones(n), np.arange(n), np.full(n, 4)):
            x = x.astype(dtype).reshape(-1, 4)
            assert rows_of(save("x.bin", x.tobytes()), dim=4, dtype=dtype) == x.tolist()


def test_an_extension_settles_integers_that_look_like_a_header(save):
    contents = np.int32([[20, 2]] + [[3, 4]] * 20).tobytes()
    assert "name it .u8, .i16 or .i32" in refusal(save("x.bin", contents), dim=2, dtype="int32")
    assert rows_of(save("x.i32", contents), dim=2, dtype="int32") == [[20, 2]] + [[3, 4]] * 20


@pytest.mark.parametrize(
    ("name", "contents", "options"),
    [
        ("x.bin", counted("<f4"), {}),
        ("x.bin", counted("u1"), {"dim": 3, "dtype": "uint8"}),
        ("my x.htk", HTK, {"dim": 3, "dtype": ">f4"}),
        ("x.htk.gz", gzip.compress(HTK), {}),
        ("images-idx2-ubyte", IDX, {}),
        ("x.f64", b"twelve bytes" + X.astype("f8").tobytes(), {"dim": 3}),
    ],
    ids=range(6),
)
def test_the_advised_command_skips_the_header(save, name, contents, options):
    advice = refusal(save(name, contents), **options)
    command, dim, dtype = re.search(r".*: (.*) \| vq.* --dim (\d+) --dtype (\S+)", advice).groups()
    save("rest", subprocess.check_output(command, shell=True))
    assert rows_of("rest", dim=int(dim), dtype=dtype.strip("'")) == X.tolist()


def test_the_advised_python_converts_the_file(save):
    call = refusal(save("x.bin", pickle.dumps(X))).partition(" by ")[2]
    names = {"numpy": np, "pandas": pd, "FILE": "x.bin"}
    eval(call, names)
    assert rows_of("x.npy") == X.tolist()


def test_the_advice_to_rename_or_drop_an_option_works(save):
    assert "name it .fvecs" in refusal(save("x", framed(struct.pack("<I", 3))))
    assert rows_of(Path("x").rename("x.fvecs")) == X.tolist()
    assert "name it .fbin" in refusal(save("x", counted("<f4")))
    assert rows_of(Path("x").rename("x.fbin")) == X.tolist()
    assert "leave out --dtype" in refusal(save("x", "1.5,2.5\n3.5,4.5\n"), dim=2, dtype="uint8")
    assert rows_of("x", dim=2) == [[1.5, 2.5], [3.5, 4.5]]
    assert "pipe it in unpacked" in refusal(save("x.xz", lzma.compress(b"1.5,2.5\n3.5,4.5\n")))
    assert rows_of(save("x", lzma.decompress(Path("x.xz").read_bytes())))[1] == [3.5, 4.5]


def test_text_may_start_like_another_format(save):
    assert rows_of(save("x", "PAR1,PAR2\n1.5,2.5\n")) == [[1.5, 2.5]]
