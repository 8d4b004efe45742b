import dataclasses
import gzip
import json
from pathlib import Path

import h5py
import numpy as np
import pytest

import vqdesign
from tests.support.codes import read_codebook
from vqdesign.formats.matrices import csv_bytes

SAMPLES = Path(__file__).parents[2] / "sample_data"
X = np.random.default_rng(0).integers(0, 12, size=(600, 3))
SQUARE = "0,0\n0,2\n10,0\n10,2\n"


def report_of(run, *arguments):
    run("design", *arguments, "-o", "out.csv", "--report", "report.json")
    return json.loads(Path("report.json").read_text())


def test_data_goes_to_standard_output_and_the_report_to_standard_error(run):
    result = run("design", "-", "-k", 2, stdin=SQUARE)
    assert result.stdout == "0.0,1.0\n10.0,1.0\n"
    for text in (
        "1 mean squared error per vector, 0.5 per dimension",
        "14.15 dB",
        "entropy",
        "2 to 2 vectors per codeword",
        "search",
    ):
        assert text in result.stderr
    assert run("design", "-", "-k", 2, "-q", stdin=SQUARE).output == result.stdout


def test_the_json_report(run, save):
    shown = run("design", save("x.csv", SQUARE), "-k", 2, "-o", "c.npy", "--report", "-").stdout
    report = json.loads(shown)
    expected = {
        **{"n": 4, "d": 2, "k": 2, "distortion": 1, "distortion_per_sample": 0.5, "rate": 1},
        **{"entropy": 1, "counts": [2, 2], "snr_db": pytest.approx(10 * np.log10(26))},
        **{"lower_bound": None, "ratio": None, "certified": False, "notes": []},
    }
    assert {key: report[key] for key in expected} == expected
    assert report["seconds"] == pytest.approx(sum(report["stage_seconds"].values()))
    assert report_of(run, "x.csv", "-k", 4)["snr_db"] is None


@pytest.mark.parametrize(
    ("text", "k", "codebook", "sse"),
    [
        ("a,b\n10,20\n12,22\n", 1, [[11, 21]], 4),
        (",x\n0,0\n1,1\n2,0\n3,1\n4,0\n5,1\n", 2, [[0], [1]], 0),
        ("1,5;2,5\n3,5;4,5\n", 1, [[2.5, 3.5]], 4),
        ("0\n0\n-0.0\n5\n5\n9\n", 3, [[0], [5], [9]], 0),
        ("1000000000\n1000000001\n1000000010\n1000000011\n", 2, [[1e9 + 0.5], [1e9 + 10.5]], 1),
        (np.array([0, 1, 254, 255], np.uint8), 2, [[0.5], [254.5]], 1),
        (np.full(4, 2**62), 1, [[2**62]], 0),
    ],
)
def test_known_answers(run, save, text, k, codebook, sse):
    if isinstance(text, str):
        save("x", text)
    else:
        with h5py.File("x", "w") as file:
            file["x"] = text
    report = report_of(run, "x", "-k", k)
    assert read_codebook("out.csv").tolist() == codebook
    assert report["distortion"] * report["n"] == pytest.approx(sse)


def test_notes_reach_both_reports_as_plain_text(run, save):
    save("[red]x.csv", "x,[bold]\x1b[2J\n1,a\n2,b\n")
    shown = run("design", "[red]x.csv", "-k", 1).stderr
    (note,) = report_of(run, "[red]x.csv", "-k", 1)["notes"]
    assert note == r"[red]x.csv: left out column 2 ('[bold]\x1b[2J'): it holds text"
    assert note in shown


@pytest.mark.parametrize("output", ["c.csv", "c.npy", "c.h5"])
def test_the_bytes_do_not_depend_on_how_the_data_is_stored(run, save, output):
    distinct, counts = np.unique(X, axis=0, return_counts=True)
    np.save("x.npy", X[::-1].astype(np.uint8))
    with h5py.File("x.h5", "w") as file:
        file["rows"], file["counts"] = distinct.astype(np.float32), counts
    ways = [
        [save("x.csv", csv_bytes(X))],
        ["x.npy", "--threads", 3],
        ["x.h5", "--weights", "counts", "--threads", 1],
        [save("w.csv", csv_bytes(np.column_stack([counts, distinct]))), "--weights", 1],
        [
            save("a.gz", gzip.compress(csv_bytes(X[100:]))),
            save("b.tsv", csv_bytes(X[:100], None, "\t")),
        ],
        [save("text.csv", csv_bytes(X).replace(b"\n", b",word\r\n"))],
        [save("x.raw", X.astype(np.int16).tobytes()), "--dim", 3, "--dtype", "int16"],
    ]
    written = set()
    for way in ways:
        run("design", *way, "-k", 9, "-o", output)
        written.add(Path(output).read_bytes())
    assert len(written) == 1
    assert read_codebook(output).tolist() == vqdesign.design(X, 9).codebook.tolist()


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        *[(f"1,2\n{c},4\n5,6\n", [], "x.csv, line 2, column 1: ") for c in ("nan", "inf", "", "a")],
        ("1,2\n3\n5,6\n", [], "x.csv, line 2: "),
        ("", [], "x.csv: is empty"),
        ("0,2\n10,-1\n", ["--weights", 2], "x.csv, line 2, column 2: the weight -1"),
        ("3,0\n10,0\n", ["--weights", 2], "x.csv: weights: all are zero"),
        ("0\n0\n-0.0\n5\n5\n9\n", ["-k", 4], " 3 distinct"),
        ("1e200\n-1e200\n", [], "1e+100"),
        (SQUARE, ["missing.csv"], "missing.csv: cannot be read: No such file"),
        (SQUARE, ["-o", "./x.csv"], "would overwrite the input x.csv"),
        (SQUARE, ["--report", "x.csv"], "would overwrite the input x.csv"),
        ("nan", ["-o", "missing/c.csv"], "there is no folder"),
    ],
)
def test_bad_input_gets_one_line_and_no_file(run, save, text, options, cause):
    outputs = ["-o", "c.csv", "--report", "r.json", "-q"]
    result = run("design", save("x.csv", text), "-k", 2, *outputs, *options, status=1)
    assert cause in result.stderr and result.stderr.count("\n") == 1 and not result.stdout
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"x.csv": text}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--report", "-"], "the codebook (-o) and --report"),
        (["-o", "c.csv", "--report", "./c.csv"], "the codebook (-o) and --report"),
        (
            ["-o", "c.csv", "--epsilon", 0.1, "--certificate", "c.csv"],
            "the codebook (-o) and --certificate",
        ),
        (["--certificate", "proof"], "--certificate needs --epsilon"),
        (["-o", "c.mat"], "'--output': c.mat"),
        (["-", "-"], "can be read only once"),
        (["-k", 0], "'-k': '0' is not a whole number"),
        (["-k", 2.5], "'-k': '2.5' is not a whole number"),
        (["--threads", 0], "'--threads': '0' is not a whole number"),
        *[
            (["--epsilon", e], f"'{e}' is not a finite number above 0")
            for e in (0, -1, "nan", "inf")
        ],
    ],
    ids=str,
)
def test_bad_usage(run, save, options, message):
    assert message in run("design", save("x.csv", SQUARE), "-k", 2, *options, status=2).stderr
    assert [path.name for path in Path().iterdir()] == ["x.csv"]


@pytest.mark.parametrize(("certified", "status"), [(True, 0), (False, 3)])
def test_outputs_are_written_whether_or_not_the_proof_is_reached(
    run, save, monkeypatch, certified, status
):
    proven = vqdesign.design([[0], [1]], 1, epsilon=0.1)
    ratio, proof = 1.2 - certified / 8, proven.certificate.to_bytes()
    verdict = dataclasses.replace(
        proven.verdict, lower_bound=0.25 / ratio, certified=certified, advice="try harder"
    )
    result = dataclasses.replace(proven, facts=proven.facts | verdict.facts(), verdict=verdict)
    monkeypatch.setattr(vqdesign, "design", lambda *_, **__: result)
    arguments = ["design", save("x.csv", "0\n1\n"), "-k", 1, "--epsilon", 0.1, "--certificate", "p"]
    assert ("not proven" in run(*arguments, status=status).stderr) != certified
    quiet = run(*arguments, "-q", status=status)
    assert ("try harder" in quiet.stderr) != certified
    assert (quiet.stdout, Path("p").read_bytes()) == ("0.5\n", proof)


@pytest.mark.parametrize(
    ("name", "n", "d"), [("colours.csv", 15_000, 3), ("blocks.h5", 16_384, 16)]
)
def test_the_samples(run, name, n, d):
    report = report_of(run, SAMPLES / name, "-k", 16, "--effort", "fast")
    assert (report["n"], report["d"], report["notes"]) == (n, d, [])
    assert (
        float(run("evaluate", SAMPLES / name, "--codebook", "out.csv").stdout)
        == report["distortion"]
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("design bad.csv absent -k 2", "absent: cannot be read"),
        ("design bad.csv -k 2 --init absent", "absent: cannot be read"),
        ("design bad.csv -k 2 --validate .", ".: is a folder"),
        ("design bad.csv -k 2 --artifacts bad.csv/saved", "cannot hold artifacts"),
        ("certify bad.csv --codebook absent --epsilon 1", "absent: cannot be read"),
        ("evaluate bad.csv --codebook absent", "absent: cannot be read"),
        ("verify bad.csv --certificate absent", "absent: cannot be read"),
    ],
)
def test_every_path_is_checked_before_the_input_is_read(run, save, line, cause):
    save("bad.csv", "1,2\n3\n")
    assert cause in run(*line.split(), status=1).stderr
