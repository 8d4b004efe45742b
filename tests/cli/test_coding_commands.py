import gzip
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import vqdesign
from tests.support.codes import CODES, X, random_code
from vqdesign.formats.options import ReadOptions
from vqdesign.formats.reading import read_vectors


@pytest.fixture(autouse=True)
def files(save):
    np.save("x.npy", X)
    save("c.csv", "10,0\n0,0\n0.1,7\n")
    for name in ("plain", "product", "weighted beam"):
        vqdesign.save_code(f"{name}.h5", CODES[name])


def test_text_in_the_inputs_order(run):
    result = run("encode", "-", "--codebook", "c.csv", stdin="a,b\n0,6\n5,0\n1,1\n0,6\n")
    assert result.stdout == "2\n0\n1\n2\n"
    assert run("decode", "-", "--codebook", "c.csv", stdin="2\n0\n").stdout == "0.1,7\n10,0\n"


@pytest.mark.parametrize("name", ["plain", "product", "weighted beam"])
@pytest.mark.parametrize(
    "stored",
    [
        *("i.csv", "i.tsv", "i.csv.gz", "i.npy", "i.h5", "i.i32", "i.i32.gz", "i --format text"),
        *("i.bin --format int32", "i.bin --format packed-lsb", "i.bin --format packed-msb"),
        *("i.npy --format int32", "i.npy --format packed-lsb", "i.h5 --format packed-msb"),
    ],
)
def test_indices_come_back_from_every_format(run, name, stored):
    run("encode", "x.npy", "--codebook", f"{name}.h5", "-o", *stored.split())
    run("decode", *stored.split(), "--codebook", f"{name}.h5", "-o", "y.npy")
    code = CODES[name]
    assert np.array_equal(np.load("y.npy"), vqdesign.decode(vqdesign.encode(X, code), code))


@pytest.mark.parametrize("output", ["y.csv", "y.tsv.gz", "y.h5", "y.f64", "y.f32"])
def test_vectors_are_written_exactly(run, output):
    run("decode", "-", "--codebook", "plain.h5", "-o", output, stdin="3\n1\n")
    rows = read_vectors([output], ReadOptions(dim=6)).rows
    assert np.array_equal(rows, CODES["plain"].tables[0][[3, 1]].astype(rows.dtype))
    assert (rows.dtype == np.float32) == (output == "y.f32")


def test_raw_vectors_on_standard_output(run):
    result = run("decode", "-", "--codebook", "c.csv", "--dtype", "float32", stdin="0\n")
    assert result.stdout_bytes == np.float32([10, 0]).tobytes()


def test_packed_indices_may_spell_the_signature_of_gzip(run, save):
    vqdesign.save_code("bytes.h5", code := random_code("product", 3, 256))
    save("i.bin", gzip.compress(b"")[:3])
    run("decode", "i.bin", "--format", "packed-lsb", "--codebook", "bytes.h5", "-o", "y.npy")
    assert np.array_equal(np.load("y.npy"), vqdesign.decode([[31, 139, 8]], code))


def test_options_replace_what_the_code_stores(run):
    changes = ["--beam", 1, "--column-weights", "1,1,1,1,1,1"]
    run("encode", "x.npy", "--codebook", "weighted beam.h5", *changes, "-o", "i.npy")
    assert np.array_equal(np.load("i.npy"), vqdesign.encode(X, CODES["greedy"]))
    result = run("evaluate", "x.npy", "--codebook", "weighted beam.h5", *changes, "--report", "-")
    assert (
        json.loads(result.stdout)["distortion"] == vqdesign.evaluate(X, CODES["greedy"]).distortion
    )


def test_a_code_file_can_come_through_a_pipe(run):
    piped = run("encode", "x.npy", "--codebook", "-", stdin=Path("product.h5").read_bytes())
    assert piped.stdout == run("encode", "x.npy", "--codebook", "product.h5").stdout


def test_memory_does_not_grow_with_the_input(run):
    np.zeros(24_000_000, np.uint8).tofile("x.u8")
    run("encode", "x.npy", "--codebook", "plain.h5")
    tracemalloc.start()
    run("encode", "x.u8", "--dim", 6, "--codebook", "plain.h5", "-o", "i.npy")
    run("decode", "i.npy", "--codebook", "plain.h5", "--dtype", "float32", "-o", "/dev/null")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6  # the vectors take 192 MB as float64


@pytest.mark.parametrize(
    ("contents", "options", "cause"),
    [
        ("0\n3\n", [], "row 2: 3 is not an index from 0 to 2"),
        ("0,1\n", [], "needs 1"),
        ("label\n1\n", [], "only indices, or name their columns"),
        (b"\0\0\0\0\1", ["--format", "int32"], "do not divide"),
        (b"\x40", ["--format", "packed-lsb"], "another format"),
        (b"\3", ["--format", "packed-lsb"], "3 is not an index"),
        (b"\0\0\0\0\1\0\0\0", [], "--format"),
    ],
)
def test_bad_indices_leave_no_output(run, save, contents, options, cause):
    arguments = ["decode", save("i", contents), *options, "--codebook", "c.csv", "-o", "y.csv"]
    assert cause in run(*arguments, status=1).stderr
    assert not Path("y.csv").exists()


def test_packed_rows_in_an_array_are_not_read_with_its_header(run):
    vqdesign.save_code("bytes.h5", code := random_code("product", 2, 256, tables=2))
    np.save("i.npy", np.uint8([[7, 200]]))
    decode = "decode", "i.npy", "--format", "packed-lsb", "--codebook", "bytes.h5", "-o", "y.npy"
    run(*decode)
    assert np.array_equal(np.load("y.npy"), vqdesign.decode([[7, 200]], code))
    np.save("i.npy", np.int32([[7, 200]]))
    assert "not packed" in run(*decode, status=1).stderr


@pytest.mark.parametrize(
    "command",
    [
        "encode x.npy --format text -o i.npy",
        "encode x.npy --format int32 -o i.csv",
        "encode x.npy --format packed-msb -o i.i32",
        "decode i.csv.gz --format packed-lsb",
        "decode i.csv --dtype float32 -o y.fvecs",
    ],
)
def test_a_name_that_promises_another_format_is_refused(run, command):
    assert "does not fit" in run(*command.split(), "--codebook", "c.csv", status=2).stderr


def test_usage(run):
    assert "--format" in run("encode", "x.npy", "--codebook", "c.csv", "-o", "i.b", status=2).stderr
    assert (
        "overwrite" in run("encode", "x.npy", "--codebook", "c.csv", "-o", "c.csv", status=1).stderr
    )
    refused = run("encode", "x.npy", "--codebook", "c.csv", "--report", "-", status=2)
    assert "the indices (-o) and --report" in refused.stderr
    refused = run(
        "decode", "i", "--codebook", "c.csv", "--dtype", "float64", "-o", "y.f32", status=2
    )
    assert "--dtype float64 does not fit the name y.f32" in refused.stderr
