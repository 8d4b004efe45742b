import json
from pathlib import Path

import numpy as np
import pytest

import vqdesign


@pytest.fixture
def files(save):
    rows = np.random.default_rng(0).normal(size=(400, 2)).round(3)
    np.savetxt("x.csv", rows, delimiter=",", fmt="%.3f")
    np.save("words.npy", vqdesign.design(rows, 6, effort="best").codebook[::-1])
    return rows


@pytest.fixture
def proven(files, run):
    options = "--codebook", "words.npy", "--epsilon", 0.05, "--certificate", "proof"
    return json.loads(run("certify", "x.csv", *options, "--report", "-").stdout)


def test_verify_recomputes_what_certify_reported(proven, run):
    assert proven["certified"]
    assert 1 <= proven["ratio"] <= 1.05
    done = run("verify", "x.csv", "--certificate", "proof", "--report", "-")
    checked = json.loads(done.stdout)
    for key in ("n", "k", "distortion", "lower_bound", "ratio", "certified", "epsilon", "counts"):
        assert checked[key] == proven[key]
    assert "within 5% of the optimum: proven" in done.stderr


def test_verify_accepts_the_same_rows_in_another_form(files, proven, run):
    np.save("a.npy", files[:99:-1])
    np.save("b.npy", files[:100])
    wanted = "-k", 6, "--codebook", "words.npy", "--epsilon", 0.1
    done = run(
        "verify",
        "a.npy",
        "b.npy",
        "--certificate",
        "-",
        *wanted,
        "-q",
        stdin=Path("proof").read_bytes(),
    )
    assert done.output == ""


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["fewer.npy"], "for other data"),
        (["x.csv", "--columns", "1"], "for vectors of 2 values"),
        (["x.csv", "-k", 7], "for K = 6, not K = 7"),
        (["x.csv", "--codebook", "other.npy"], "for another codebook"),
        (["x.csv", "--epsilon", 1e-9], "does not prove the code within 1e-7%"),
        (["x.csv", "--certificate", "cut"], "damaged or edited"),
        (["x.csv", "--certificate", "x.csv"], "not a vqdesign certificate"),
        (["x.csv", "--certificate", "absent"], "cannot be read"),
    ],
)
def test_verify_fails_with_the_cause(files, proven, run, save, arguments, cause):
    np.save("fewer.npy", files[1:])
    np.save("other.npy", files[:6])
    save("cut", Path("proof").read_bytes()[:-100])
    message = run("verify", "--certificate", "proof", *arguments, status=1).stderr
    assert cause in message
    assert message.count("\n") == 1


def test_a_poor_codebook_exits_3_with_a_certificate_for_the_ratio_it_has(files, run):
    np.save("poor.npy", files[:6])
    options = "--codebook", "poor.npy", "--epsilon", 0.01, "--certificate", "proof", "--report", "-"
    done = run("certify", "x.csv", *options, "-q", status=3)
    report = json.loads(done.stdout)
    assert not report["certified"]
    assert "less distortion exists" in done.stderr
    checked = json.loads(run("verify", "x.csv", "--certificate", "proof", "--report", "-").stdout)
    assert (checked["ratio"], checked["certified"]) == (report["ratio"], False)
    run("certify", "x.csv", "--codebook", "poor.npy", "--epsilon", done.stderr.split()[-1])
