import json
from pathlib import Path

import numpy as np
import pytest

import vqdesign
from tests.support.codes import CODES, X, random_code
from vqdesign import InputError
from vqdesign.formats.c_header import identifier


@pytest.fixture(autouse=True)
def files(save):
    np.save("x.npy", X)
    for name, code in CODES.items():
        vqdesign.save_code(f"{name}.h5", code)


@pytest.mark.parametrize("name", ["plain", "product", "greedy", "parts"])
@pytest.mark.parametrize(
    "options",
    [
        *("o.txt --format codec2", "o.f32", "o.f64", "o --format sptk"),
        *("o.faiss", "o.npy", "o.csv", "o.h5"),
    ],
)
def test_every_format_comes_back_with_the_reported_distortion(run, name, options):
    if "faiss" in options:
        pytest.importorskip("faiss")
    result = run("export", f"{name}.h5", "-o", *options.split(), "--data", "x.npy", "--report", "-")
    report = json.loads(result.stdout)
    codebook = [f"--codebook={path}" for path in sorted(Path().glob("o*"))]
    codebook += ["--codebook-dtype=float32"] * options.startswith("o ")  # its name does not tell
    measured = float(run("evaluate", "x.npy", *codebook).stdout)
    assert measured == pytest.approx(report["distortion"], rel=1e-13)
    assert report["distortion_before_rounding"] == vqdesign.evaluate(X, CODES[name]).distortion
    indices = run("encode", "x.npy", *codebook).stdout
    assert indices == run("encode", "x.npy", "--codebook", f"{name}.h5").stdout
    run("decode", "-", *codebook, "--dim", 6, "-o", "y.npy", stdin=indices)
    assert ((np.load("y.npy") - X) ** 2).sum(axis=1).mean() == pytest.approx(measured)


@pytest.mark.parametrize("name", ["weighted", "beam", "weighted beam", "weighted parts"])
@pytest.mark.parametrize("output", ["o.f32", "o.faiss", "o.csv", "o.h5"])
def test_data_is_measured_without_what_the_format_drops(name, output):
    format = "sptk" if output == "o.f32" else output[2:]
    if format == "faiss":
        pytest.importorskip("faiss")
    result = vqdesign.export(CODES[name], format, output, data=X)
    back, report = vqdesign.load_code(sorted(Path().glob("o*")), dim=6), result.report()
    assert (back.structure.beam, back.column_weights is None) == (
        result.code.structure.beam,
        format != "h5" or name == "beam",
    )
    assert report["distortion"] == vqdesign.evaluate(X, back).distortion
    assert report["distortion_before_rounding"] == pytest.approx(report["distortion"], rel=1e-6)
    designed = report.get("distortion_as_designed", report["distortion_before_rounding"])
    assert designed == vqdesign.evaluate(X, CODES[name]).distortion
    assert ("distortion_as_designed" in report) == bool(result.warnings)


def test_a_raw_codebook_says_what_it_needs(run):
    run("export", "plain.h5", "--format", "sptk", "--sptk-version", 4, "-o", "cb")
    assert "--codebook-dtype" in run("evaluate", "x.npy", "--codebook", "cb", status=1).stderr
    assert "--dim" in run("decode", "-", "--codebook", "cb", stdin="0\n", status=1).stderr
    run("export", "cb", "--dim", 6, "--codebook-dtype", "float64", "-o", "back.npy")
    assert np.array_equal(np.load("back.npy"), CODES["plain"].tables[0])


def test_codec2_text():
    assert vqdesign.export([[0.1, -2], [3e-7, 4]], "codec2").contents == [
        b"2 2\n0.1 -2.0\n3e-07 4.0\n"
    ]
    wide = random_code("plain", d=300)
    exported = vqdesign.export(wide, "codec2", "wide.txt")
    assert max(map(len, exported.contents[0].splitlines())) < 1023
    assert np.array_equal(vqdesign.load_code("wide.txt").tables, exported.code.tables)


@pytest.mark.parametrize(
    ("text", "table"),
    [
        ("1 2\r\n225\r\n250\r\n", [[225], [250]]),
        ("3 1\n1, 2,\n3\n", [[1, 2, 3]]),
        ("2 1\n5 6\n", [[5, 6]]),
        ("\ufeff2 1\n5 6\n", [[5, 6]]),
        ("2 1\r5 6\r", [[5, 6]]),
        ("# gains\n2 1 # shape\n5 6\n# end\n", [[5, 6]]),
        ("2.0 3\n5 6\n", [[2, 3], [5, 6]]),
        ("3 3\n5 6\n", [[3, 3], [5, 6]]),
        ("2,1\n5,6\n", [[2, 1], [5, 6]]),
    ],
)
def test_codec2_text_is_told_from_a_table_of_two_columns(save, text, table):
    assert vqdesign.load_code(save("c.txt", text)).tables[0].tolist() == table


def test_a_codec2_table_that_is_cut_short_is_refused(save):
    with pytest.raises(InputError, match="3 values follow, not 6"):
        vqdesign.load_code(save("c.txt", "3 2\n1 2 3\n"))
    with pytest.raises(InputError, match="4 values follow, not 6"):
        vqdesign.load_code(save("c.txt", "2 3\n1 2\n3 4\n"))


@pytest.mark.parametrize(("name", "kind"), [("product", "product"), ("greedy", "residual")])
def test_tables_of_one_width_are_not_guessed_to_be_stages(name, kind):
    paths = list(vqdesign.export(CODES[name], "csv", "t.csv").files("t.csv"))
    with pytest.raises(InputError, match="stages or parts"):
        vqdesign.load_code(paths)
    assert vqdesign.load_code(paths, dim=6).kind == kind
    assert np.array_equal(vqdesign.encode(X, paths), vqdesign.encode(X, CODES[name]))


def test_another_kind_of_faiss_index_is_not_read_as_raw_numbers(save):
    with pytest.raises(InputError, match="is not a flat, product, residual or IVF index"):
        vqdesign.load_code(save("ivf.index", b"IHNf" + bytes(20)), dim=6)


@pytest.mark.parametrize("format", ["c", "codec2", "sptk", "faiss"])
def test_a_code_that_float32_would_turn_to_zeros_is_refused(format):
    with pytest.raises(InputError, match="too small for float32"):
        vqdesign.export([[1e-50, 2e-50]], format)


@pytest.mark.parametrize(
    "options", ["c -o o.hdf5", "npy -o o.txt", "csv -o o.tsv", "sptk -o o.i16"]
)
def test_a_name_that_promises_another_format_is_refused(run, options):
    assert "not fit" in run("export", "plain.h5", "--format", *options.split(), status=2).stderr


def test_several_tables_cannot_go_to_standard_output():
    with pytest.raises(InputError, match="needs a file"):
        vqdesign.export(CODES["product"], "csv", "-")


@pytest.mark.parametrize("name", ["gamma", "logf", "index", "errno"])
def test_a_name_from_the_c_library_is_changed(name):
    assert vqdesign.export([[1.0]], "c", name=name).facts["name"] == f"{name}_table"


def test_fixed_point_is_rounded_published_and_measured():
    result = vqdesign.export([0.3, -1], "c", name="gain", frac_bits=2, data=[0.3, -1])
    header = result.contents[0].decode()
    assert (
        "#define GAIN_FRAC_BITS 2" in header and "int16_t gain[2] = {\n    1,\n    -4,\n" in header
    )
    assert result.distortion == pytest.approx(0.05**2 / 2)
    assert result.report()["distortion_before_rounding"] == 0


@pytest.mark.parametrize(
    ("words", "options", "cause"),
    [
        ([1.0], {"frac_bits": 15}, "overflow int16_t.*frac_bits=14"),
        ([255.6], {"ctype": "uint8_t"}, "overflow uint8_t"),
        ([-1], {"ctype": "uint32_t"}, "overflow uint32_t"),
        ([0.1, 0.2], {"ctype": "int8"}, "give frac_bits .up to 9"),
        ([1e60], {}, "too large for float32"),
        ([1], {"ctype": "float", "frac_bits": 3}, "integer type"),
        ([1], {"ctype": "int; exit(1)"}, "must be one of"),
    ],
)
def test_what_does_not_fit_is_refused(words, options, cause):
    with pytest.raises(InputError, match=cause):
        vqdesign.export(words, "c", "c.h", **options)
    assert not Path("c.h").exists()


@pytest.mark.parametrize(
    ("name", "safe"),
    [("lsp_cb", "lsp_cb"), ("2nd-é */", "vq_2nd"), ("int", "int_table"), ("__", "codebook")],
)
def test_names_are_made_safe(name, safe):
    assert identifier(name) == safe


@pytest.mark.parametrize(
    ("arguments", "warning"),
    [
        (["weighted.h5", "-o", "o.csv"], "column weights"),
        (["beam.h5", "-o", "o.f32"], "greedily"),
        (["beam.h5", "-o", "o.npy"], "beam"),
        (["three.csv", "--format", "codec2"], "power of 2"),
        (["three.csv", "--format", "c", "--frac-bits", 0], "1 of the codewords repeat"),
        (["weighted beam.h5", "--format", "c"], None),
    ],
)
def test_a_format_says_what_it_loses(run, save, arguments, warning):
    save("three.csv", "0.1\n0.2\n5\n")
    said = run("export", *arguments, "-q").stderr
    assert warning in said if warning else not said


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "Missing option '--format'"),
        ("--format codec2", "tables needs a file"),
        ("--format csv --name x -o o.csv", "--name is only for --format c"),
        ("--format codec2 --ctype double -o o.txt", "--ctype is only for --format c"),
        ("--format c -o o.npy", "--format c does not fit the name o.npy"),
        ("--format c --ctype long", "--ctype must be one of"),
        ("--sptk-version 4 -o o.f32", "--sptk-version 4 does not fit the name o.f32"),
        ("--format c --report -", "the code (-o) and --report"),
    ],
)
def test_usage(run, options, message):
    assert message in run("export", "product.h5", *options.split(), status=2).stderr


def test_a_numbered_file_does_not_overwrite_an_input(run):
    run("export", "greedy.h5", "-o", "o.csv")
    result = run("export", "o-2.csv", "o-1.csv", "--dim", 6, "-o", "o.csv", status=1)
    assert "overwrite" in result.stderr
