import json
from pathlib import Path

import numpy as np
import pytest

import vqdesign

X = np.random.default_rng(0).normal(size=(120, 4)) * 10


@pytest.fixture(autouse=True)
def files(save):
    np.save("x.npy", X)
    save("zero.csv", "0,0,0,0\n")


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ("--split 2", {"split": 2}),
        ("--split 1,3 --step 0.5", {"split": [1, 3], "step": 0.5}),
        ("--residual 2 --beam 3 --fix zero.csv", {"residual": 2, "beam": 3, "fix": [[0] * 4]}),
        ("--column-weights 1,2,3,4", {"column_weights": [1, 2, 3, 4]}),
    ],
)
def test_the_file_holds_what_python_designs(run, options, arguments):
    result = run("design", "x.npy", "-k", 4, *options.split(), "-o", "c.h5", "--report", "-")
    wanted = vqdesign.design(X, 4, **arguments)
    assert json.loads(result.stdout)["counts"] == wanted.report()["counts"]
    assert float(run("evaluate", "x.npy", "--codebook", "c.h5").stdout) == wanted.distortion
    run("design", "x.npy", "-k", 4, "--init", "c.h5", "-o", "better.h5")
    assert float(run("evaluate", "x.npy", "--codebook", "better.h5").stdout) <= wanted.distortion


def test_a_product_code_is_certified_and_verified(run):
    proof = "--epsilon", 0.3, "--certificate", "p.vqc"
    assert (
        "product codes"
        in run("design", "x.npy", "-k", 2, "--split", 2, *proof, "-o", "c.h5").stderr
    )
    assert "product codes" in run("verify", "x.npy", *proof[2:], "--codebook", "c.h5").stderr
    run("certify", "x.npy", "--codebook", "c.h5", "--column-weights", "2,2,1,1", *proof)
    assert "weights" in run("verify", "x.npy", *proof[2:], "--codebook", "c.h5", status=1).stderr


def test_a_format_without_column_weights_warns_even_when_quiet(run):
    arguments = "design", "x.npy", "-k", 2, "--column-weights", "1,2,3,4", "-q"
    assert "cannot hold the column weights" in run(*arguments).stderr
    assert not run(*arguments, "-o", "c.h5").stderr


def test_held_out_columns_follow_their_names(run, save):
    arguments = save("a.csv", "p,q\n0,5\n2,5\n"), "--validate", save("b.csv", "q,p\n5,4\n")
    result = run("design", *arguments, "-k", 1, "-o", "c.csv", "--report", "-")
    assert json.loads(result.stdout)["held_out_distortion"] == 9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--split 2", "a product code has several tables"),
        ("--residual 2 -o c.npy", "a residual code has several tables"),
        ("--beam 2", "--beam needs --residual"),
        ("--residual 2 --epsilon 1 --certificate p -o c.h5", "a residual code has no certificate"),
        ("--method paper --epsilon 1 --step 1", "need --method adaptive"),
        ("--column-weights 1,0,1,1", "'0' is not a finite number above 0"),
        ("--column-weights a=1,a=2", "name each column once"),
        ("--column-weights a=1,2", "name each column once"),
        ("--plot p.jpg", "use .png or .svg"),
    ],
)
def test_usage_is_checked_before_the_input_is_read(run, options, message):
    assert message in run("design", "missing.csv", "-k", 2, *options.split(), status=2).stderr


def test_init_is_not_overwritten(run):
    arguments = "design", "x.npy", "-k", 1, "--init", "zero.csv", "-o", "zero.csv"
    assert "overwrite" in run(*arguments, status=1).stderr


@pytest.mark.parametrize(
    "command",
    [
        "design x.npy -k 5",
        "design x.npy -k 5 --columns 1",
        "design x.npy -k 5 --columns 1,2 --residual 2 -o c.h5",
        "design zero.csv -k 1",
        "design zero.csv -k 1 --columns 1",
        "partition x.npy -k 3 --columns 1,2",
        "net x.npy -k 3",
        "curve x.npy --sizes 1,2 --columns 1,2 --epsilon 0.5 --validate zero.csv",
    ],
)
def test_pictures(run, command):
    image = pytest.importorskip("matplotlib.image")
    run(*command.split(), "--plot", "p.png")
    inside_the_axes = image.imread("p.png")[60:-90, 120:-20]
    assert (inside_the_axes < 0.7).any(axis=2).sum() > 20


def test_svg_has_the_same_bytes_on_every_run(run):
    pytest.importorskip("matplotlib")
    for name in ("a.svg", "b.svg"):
        run("design", "x.npy", "-k", 3, "--plot", name)
    assert Path("a.svg").read_text() == Path("b.svg").read_text()
    assert "3 codewords" in Path("a.svg").read_text()
