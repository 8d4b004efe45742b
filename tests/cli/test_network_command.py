"""`vqdesign network`, and its codes through the other commands."""

import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

X = np.random.default_rng(0).normal(size=(600, 3)).cumsum(axis=1).round(3)
WEATHER = np.where(X[:, 0] > 0, "wet", "dry")


def table(result):
    return np.loadtxt(io.StringIO(result.stdout), delimiter=",", ndmin=2)


def error(output, wanted):
    return np.square(output - wanted).sum(axis=1).mean()


def loaded_by(*arguments):
    script = "import sys; from vqdesign.cli.main import cli\n"
    script += f"cli({[*arguments]}, standalone_mode=False); print(*sys.modules)"
    root = {"PYTHONPATH": str(Path(__file__).parents[2])}
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | root)
    return set(printed.decode().split())


@pytest.fixture
def design(run, save):
    rows = zip(X.tolist(), WEATHER, strict=True)
    save("x.csv", "a,weather,b,c\n" + "".join(f"{a},{w},{b},{c}\n" for (a, b, c), w in rows))

    def call(scenario, *arguments, status=0):
        common = "x.csv", "-o", "code.h5", "--effort", "fast", "--report", "-"
        result = run("network", scenario, *common, *arguments, status=status)
        if status in (1, 2):
            return result.stderr
        report = json.loads(result.stdout)
        assert (
            float(run("evaluate", "x.csv", "--codebook", "code.h5").stdout) == report["distortion"]
        )
        run("encode", "x.csv", "--codebook", "code.h5", "-o", "i.csv")
        return report

    return call


@pytest.fixture
def decode(run):
    return lambda *more: table(
        run("decode", "i.csv", "--codebook", "code.h5", "--no-header", *more)
    )


def test_layers(design, decode):
    first, second = design("multiresolution", "-k", "3,4", "--mix", "1,3")["decoders"]
    assert (first["weight"], second["weight"]) == (0.25, 0.75)
    assert error(decode("--layers", 1), X) == pytest.approx(first["distortion"])
    assert error(decode(), X) == pytest.approx(second["distortion"])


def test_a_table_of_loss_patterns(design, decode, save):
    save("loss.csv", "first,second,p\n1,1,0.8\n0,1,0.2\n")
    decoders = design("descriptions", "-k", "4,4", "--loss", "loss.csv")["decoders"]
    assert [decoder["weight"] for decoder in decoders] == [0.8, 0, 0.2, 0]
    assert error(decode("--lost", 1), X) == pytest.approx(decoders[2]["distortion"])


@pytest.mark.parametrize(("column", "kept"), [("weather", [0, 1, 2]), ("b", [0, 2])])
def test_the_encoder_runs_without_the_side_column(design, decode, run, save, column, kept):
    report = design("side-info", "-k", 4, "--side", column)
    np.savetxt("bare.csv", X[:, kept], delimiter=",")
    assert run("encode", "bare.csv", "--codebook", "code.h5").stdout == Path("i.csv").read_text()
    save("side.csv", "\n".join(map(str, WEATHER if column == "weather" else X[:, 1])))
    for side in ("x.csv", "side.csv"):
        assert error(decode("--side", side), X[:, kept]) == pytest.approx(report["distortion"])


@pytest.mark.parametrize(
    ("top", "row"),
    [
        ("a weather b\n", "1.5  {} 2\n"),
        ("a|weather\n", "1|{}\n"),
        ("# by hand\nSurvey\n\nb;Weather\r\n", '1,5;"{}"\r\n'),
        ("weather\n", "{}\n"),
        ("", "1,{},2,3\n"),
    ],
)
def test_labels_for_decode_in_any_layout(design, decode, save, top, row):
    design("side-info", "-k", 2, "--side", "weather")
    save("side.txt", top + "".join(map(row.format, WEATHER)))
    assert np.array_equal(decode("--side", "side.txt"), decode("--side", "x.csv"))


@pytest.mark.parametrize("last", ["3+", "none", "1.5.2"])
def test_labels_may_mix_numbers_and_text(run, save, last):
    labels = ["01", "2"] * 290 + [last] * 20
    lines = [f"{a},{label}\n" for a, label in zip(X[:, 0], labels, strict=True)]
    save("x.csv", "a,rooms\n" + "".join(lines))
    wanted = "--side", "rooms", "-k", 2, "--effort", "fast", "-o", "code.h5", "--report", "-"
    report = json.loads(run("network", "side-info", "x.csv", *wanted).stdout)
    assert report["side_levels"] == 3
    run("evaluate", save("few.csv", "a,rooms\n" + "".join(lines[:9])), "--codebook", "code.h5")
    run("encode", "x.csv", "--codebook", "code.h5", "-o", "i.csv")
    output = table(
        run("decode", "i.csv", "--codebook", "code.h5", "--side", "x.csv", "--no-header")
    )
    assert error(output, X[:, :1]) == pytest.approx(report["distortion"])


def test_measurements_with_a_bad_cell_are_not_taken_for_labels(run, save):
    save("x.csv", "a,b\n" + "1,0.5\n2,1.5\n" * 9 + "3,1.x\n")
    assert (
        "line 20" in run("network", "side-info", "x.csv", "-k", 2, "--side", "b", status=1).stderr
    )


def test_labels_for_decode_must_be_text(design, run, save):
    design("side-info", "-k", 2, "--side", "weather")
    side = save("side.txt", "\n".join(WEATHER).encode("utf-16"))
    result = run("decode", "i.csv", "--codebook", "code.h5", "--side", side, status=1)
    assert "UTF-8" in result.stderr


def test_a_column_of_weights_is_not_dropped_unnoticed(run, save):
    save("x.csv", "a,b,weight\n1,0,1\n2,1,5\n4,0,2\n")
    weighted = "x.csv", "--weights", "weight"
    run("network", "side-info", *weighted, "-k", 1, "--side", "b", "-o", "code.h5")
    evaluate = "evaluate", "--codebook", "code.h5", "--report", "-"
    assert "give --weights" in run(*evaluate, "x.csv").stdout
    assert "give --weights" not in run(*evaluate, *weighted).stdout


def test_labels_that_cannot_be_told_apart_are_refused(run, save):
    save("x.csv", "x,sex\n1,男\n2,女\n3,男\n".encode("euc-jp"))
    result = run("network", "side-info", "x.csv", "-k", 2, "--side", "sex", status=1)
    assert "line 2" in result.stderr and "UTF-8" in result.stderr


@pytest.mark.parametrize("roles", [("--side", "weather"), ("--target", "c", "--side", "a")])
def test_export_measures_with_side_and_target_columns(design, run, roles):
    wanted = design("side-info", "-k", 4, *roles)["distortion"]
    options = "-o", "code.h", "--frac-bits", 1, "--data", "x.csv", "--report", "-"
    report = json.loads(run("export", "code.h5", *options).stdout)
    assert report["distortion_before_rounding"] == wanted < report["distortion"]


def test_decode_reports_the_width_of_what_it_wrote(run, save):
    save("wide.csv", "a,b,c\n" + "".join(f"{n},{n % 3},{n % 5}\n" for n in range(7, 19)))
    run("network", "remote", "wide.csv", "-k", 2, "--target", "c", "-o", "code.h5")
    run("encode", "wide.csv", "--codebook", "code.h5", "-o", "i.csv")
    result = run("decode", "i.csv", "--codebook", "code.h5", "-o", "c.npy", "--report", "-")
    assert (json.loads(result.stdout)["d"], np.load("c.npy").shape) == (1, (12, 1))


def test_remote_target(design, decode):
    report = design("remote", "-k", 4, "--target", "c")
    assert report["d"] == 2 and error(decode(), X[:, 2:]) == pytest.approx(report["distortion"])


def test_broadcast_takes_columns_by_name(design, decode, save):
    receivers = {
        "one": {"receives": ["p"], "wants": ["s"]},
        "two": {"receives": ["p", "q"], "wants": ["t"]},
    }
    spec = {
        "sources": {"s": ["c", "a"], "t": [3]},
        "parts": {"p": 4, "q": 2},
        "receivers": receivers,
    }
    one, two = design("broadcast", "--spec", save("spec.json", json.dumps(spec)))["decoders"]
    assert error(decode("--receiver", "one"), X[:, [2, 0]]) == pytest.approx(one["distortion"])
    assert error(decode("--receiver", "two"), X[:, [1]]) == pytest.approx(two["distortion"])


def test_an_unproven_code_is_still_saved(design, save):
    save("m.csv", "0.9,0.1\n0.2,0.8\n")
    report = design("channel", "-k", 2, "--matrix", "m.csv", "--epsilon", 0.05, status=3)
    assert 0 < report["lower_bound"] < report["distortion"]


def test_a_certificate_finds_its_columns_and_loads_no_optimiser(design, run):
    roles = "--side", "weather", "--target", "a,b"
    wanted = "--epsilon", 0.01, "--certificate", "p.vqc"
    report = design("side-info", "-k", 2, *roles, *wanted, status=3)
    verify = "verify", "x.csv", "--certificate", "p.vqc", "--codebook", "code.h5"
    assert json.loads(run(*verify, "--report", "-").stdout)["ratio"] == report["ratio"]
    run(*verify, "--target", "b,a")
    assert "other data" in run(*verify, "--target", "b,a", "--by-position", status=1).stderr
    assert not loaded_by(*verify) & {"vqdesign.proof", "vqdesign.search"}
    assert "numba" not in loaded_by("decode", "i.csv", "--codebook", "code.h5", "--side", "x.csv")
    assert "--epsilon" in design("side-info", "-k", 2, *roles, *wanted[2:], status=2)


def test_reordering_needs_no_input(run, save):
    result = run("network", "channel", "--codebook", save("c.csv", "0\n3\n1\n2\n"), "--ber", 0.01)
    words = table(result).ravel()
    assert sum((words[i] - words[i ^ bit]) ** 2 for i in range(4) for bit in (1, 2)) == 20


def test_bad_input_is_one_line(design, run, save):
    assert "--side" in design("side-info", "-k", 2, "--side", "rain", status=1)
    assert "--side" in design("side-info", "-k", 2, status=2)
    assert "JSON" in design("broadcast", "--spec", save("spec.json", "{"), status=1)
    twice = save("spec.json", '{"receivers": {"near": {}, "near": {}}}')
    assert "'near' is given 2 times" in design("broadcast", "--spec", twice, status=1)
    assert "--mix" in design("multiresolution", "-k", "2,2", "--mix", "", status=2)
    design("side-info", "-k", 2, "--side", "weather")
    reorder = "network", "channel", "--codebook", "code.h5", "--ber", 0.1
    assert "design it again" in run(*reorder, status=1).stderr
    for option, columns in (("--init", "a,b,c"), ("--init", "a"), ("--fix", "a")):
        again = run("design", "x.csv", "--columns", columns, "-k", 2, option, "code.h5", status=1)
        assert "a network code cannot be used for design" in again.stderr
    assert "--method" in run(*reorder, "--method", "paper", status=2).stderr
    with h5py.File("code.h5", "r+") as file:
        file["cell_levels"][0] = 9
    assert "damaged" in run("encode", "x.csv", "--codebook", "code.h5", status=1).stderr


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_c_header_encodes_alike(design, run, save):
    design("channel", "-k", 8, "--ber", 0.05)
    run("export", "code.h5", "-o", "code.h", "--ctype", "double")
    program = """#include <stdio.h>
    #include "code.h"
    int main(void) { double x[3];
      while (scanf("%lf %lf %lf", x, x + 1, x + 2) == 3) { int best = 0; double least = 1e300;
        for (int i = 0; i < codebook_sizes[0]; i++) { double cost = codebook_offsets1[i];
          for (int j = 0; j < 3; j++) { double gap = x[j] - codebook_centres1[i * 3 + j];
            cost += codebook_importance1[j] * gap * gap; }
          if (cost < least) { least = cost; best = i; } }
        printf("%d\\n", best); } }"""
    subprocess.run(["cc", save("main.c", program), "-o", "main"], check=True)
    text = " ".join(map(str, X.ravel()))
    found = subprocess.run(["./main"], input=text, capture_output=True, text=True, check=True)
    assert found.stdout == Path("i.csv").read_text()
    assert table(run("export", "code.h5", "--format", "csv")).shape == (8, 3)


def test_unused_codewords_are_counted_once(design, run):
    report = design("channel", "-k", "64", "--ber", "0.2")
    sent = np.unique(np.loadtxt("i.csv"))
    assert report["unused"] == 64 - len(sent) > 0
    shown = run("evaluate", "x.csv", "--codebook", "code.h5").stderr
    assert shown.count("unused") == 1 and f"{report['unused']} unused" in shown


def test_every_command_counts_the_same_codewords(design, run):
    assert design("descriptions", "-k", "4,3", "--loss", "0.1")["k"] == 12
    for command in (
        ("encode", "x.csv", "--codebook", "code.h5", "-o", "j.csv"),
        ("decode", "i.csv", "--codebook", "code.h5", "-o", "y.csv"),
        ("export", "code.h5", "--format", "c", "-o", "code.h"),
    ):
        assert json.loads(run(*command, "--report", "-").stdout)["k"] == 12


def test_a_report_gives_the_k_of_encode_and_only_the_heaviest_of_many_decoders(run):
    np.save("few.npy", np.random.default_rng(0).normal(size=(100, 2)))
    asked = "network descriptions few.npy -k 2,2,2,2,2 --loss 0.1 --effort fast -o five.h5"
    designed = run(*asked.split()).stderr
    for report in (designed, run("encode", "few.npy", "--codebook", "five.h5").stderr):
        assert "codewords 32" in " ".join(report.split())
    lines = [line for line in designed.splitlines() if line.startswith("decoder")]
    assert len(lines) == 17 and "1+2+3+4+5" in lines[0] and "16 more" in lines[-1]
