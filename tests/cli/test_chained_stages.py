"""Tables from `partition` and `reduce` carry a guarantee for the rows that they were made from."""

import json
from fractions import Fraction
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vqdesign
from tests.check.test_reference import weighted_rows
from tests.support import exact
from tests.support.streaming import in_passes
from vqdesign.data.reduction import original_ceiling, original_lower_bound
from vqdesign.data.training import training_set
from vqdesign.formats.reduced import Reduction

ROWS = np.random.default_rng(0).normal(size=(3000, 2)) * [1, 3]
WEIGHTED = "--weights", "weight"


@pytest.fixture
def shards(run):
    """Two shards of unequal size and spread. Returns all their rows."""
    parts = {"a": ROWS[:2500], "b": ROWS[2500:] * 4 + 3}
    for name, rows in parts.items():
        np.save(f"{name}.npy", rows)
    return np.vstack([*parts.values()])


def designed(run, *arguments, stdin=None):
    run("design", *arguments, "-k", 4, "-o", "code.h5", "--report", "report.json", stdin=stdin)
    return json.loads(Path("report.json").read_text())


def assert_holds(report, rows, within):
    true = vqdesign.evaluate(rows, "code.h5").distortion
    assert true <= report["original_distortion"] <= within * true


@settings(max_examples=30)
@given(weighted_rows(8, st.integers(1, 3)), st.integers(1, 3), st.integers(1, 6), st.booleans())
def test_both_bounds_hold_exactly_for_any_cells(case, k, count, is_far):
    data = training_set(case[0] + 1e9 * is_far, case[1])
    tree = vqdesign.stages.tree.grow(data, vqdesign.stages.tree.root_tree(data), count)
    cells = vqdesign.stages.adaptive.leaves_of(data, tree)
    reduction = Reduction.of_cells(cells.centroids, cells.weights, cells.distortions)
    found = vqdesign.design(cells.centroids, k, weights=cells.weights, epsilon=0.01, at_most=True)
    total = sum(map(Fraction, data.weights))
    true = exact.sse(data.rows, data.weights, found.codebook) / total
    assert true <= Fraction(original_ceiling(found.distortion, reduction))
    best = exact.optimum(data.rows, data.weights, len(found.codebook)) / total
    assert Fraction(original_lower_bound(found.lower_bound, reduction)) <= best


def test_a_pipe_from_partition(run, shards):
    cells = run("partition", "a.npy", "-k", 4, "-q").stdout
    report = designed(run, "-", *WEIGHTED, "--epsilon", 0.01, stdin=cells)
    inner = np.loadtxt(cells.splitlines()[1:], delimiter=",")[:, -1].sum()
    assert report["original_distortion"] == pytest.approx(report["distortion"] + inner, rel=1e-6)
    root = report["lower_bound"] ** 0.5 - inner**0.5
    assert report["original_lower_bound"] == pytest.approx(root**2, rel=1e-6)
    assert_holds(report, shards[:2500], 1.03)
    shown = run("design", "-", *WEIGHTED, "-k", 4, stdin=cells).stderr
    assert "not the original rows" in shown
    assert "distortion at most" in shown
    assert "original" not in run("design", "a.npy", "-k", 4).stderr


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("reduce a.h5", "reduce b.h5"),
        ("partition a.csv.gz", "reduce b.h5"),
        ("partition a2.npy", "partition b.h5"),
    ],
)
def test_the_tables_of_several_shards(run, shards, first, second):
    tables = [each.split()[1] for each in (first, second)]
    for name, (stage, table) in zip("ab", map(str.split, (first, second)), strict=True):
        run(stage, f"{name}.npy", "-k", 4, "-o", table)
    for options in ((), ("--split", 2), ("--step", 1), ("--no-measure",)):
        report = designed(run, *tables, *WEIGHTED, *options)
        assert report["original_lower_bound"] is None
        assert_holds(report, shards, 1.2)
    given = vqdesign.files(tables[::-1], weights="weight")
    checked = vqdesign.certify(given, "code.h5", 0.1)
    assert checked.original_distortion == pytest.approx(report["original_distortion"], rel=1e-12)
    assert 0 < checked.original_lower_bound < vqdesign.design(shards, 4).distortion


def test_a_reduction_of_reductions_remembers_the_first(run, shards):
    for name in "ab":
        run("reduce", f"{name}.npy", "-k", 4, "-o", f"{name}.h5")
    run("reduce", "a.h5", "b.h5", *WEIGHTED, "-k", 2, "-o", "both.h5")
    assert_holds(designed(run, "both.h5", *WEIGHTED), shards, 1.1)
    assert "already reduced" in run("partition", "a.h5", *WEIGHTED, "-k", 2).stderr
    run("reduce", "a.npy", "-k", 4, "-o", "a.csv")
    run("reduce", "a.csv", *WEIGHTED, "-k", 2, "-o", "again.h5")
    assert designed(run, "again.h5", *WEIGHTED)["original_distortion"] is None


def test_the_papers_points_are_not_centroids(run):
    np.save("x.npy", rows := ROWS[:300, :1])
    run("reduce", "x.npy", "-k", 2, "--method", "paper", "--epsilon", 1, "-o", "x.h5")
    report = designed(run, "x.h5", *WEIGHTED)
    with h5py.File("x.h5") as file:
        root = report["distortion"] ** 0.5 + file.attrs["reduction_error"] ** 0.5
    assert report["original_distortion"] == pytest.approx(root**2, rel=1e-6)
    assert_holds(report, rows, 2)


def test_streamed_rows_and_a_streamed_table(run, small):
    np.save("x.npy", rows := np.random.default_rng(0).normal(size=(9000, 2)))
    run("reduce", "x.npy", "-k", 4, "-o", "x.h5")
    report = designed(run, *["x.h5"] * 200, *WEIGHTED)
    assert_holds(report, rows, 1.05)


def unevenly_weighted():
    yield np.append(np.arange(4000.0), 1e12)[:, None], np.append(np.ones(4000), 1e-20)
    for seed in range(60):
        rng = np.random.default_rng(seed)
        rows = rng.standard_cauchy((40, 2)) + 10.0 ** rng.integers(16) * rng.integers(
            -1, 2, (40, 1)
        )
        yield rows, 10 ** rng.uniform(-15, 15, 40)


def test_no_light_row_is_lost_from_the_cells_of_a_streamed_set(small):
    for rows, weights in unevenly_weighted():
        cells = vqdesign.partition(in_passes(rows, weights), 2)
        reduction = Reduction.of_cells(cells.points, cells.weights, cells.distortions)
        true = vqdesign.evaluate(rows, cells.points, weights=weights).distortion
        assert true <= original_ceiling(0, reduction)


def test_a_shard_that_is_given_twice_counts_twice(run, shards):
    run("partition", "a.npy", "-k", 4, "-o", "a.csv")
    run("reduce", "b.npy", "-k", 2, "--effort", "draft", "-o", "b.h5")
    run("design", "a.csv", "b.h5", "b.h5", *WEIGHTED, "-k", 1, "-o", "code.h5", "--report", "r")
    # With one codeword, no row could do better than its point's, so the bound is exact.
    assert_holds(json.loads(Path("r").read_text()), np.vstack([shards, shards[2500:]]), 1 + 1e-6)


def test_partition_says_when_it_cut_only_a_sample_of_a_source(run):
    assert "a sample of" in run("partition", "--source", "gaussian", "--dim", 6, "-k", 4).stderr
    assert "a sample of" not in run("partition", "--source", "gaussian", "-k", 4).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.h5 --weights weight --residual 2", "only for a plain codebook"),
        ("a.h5 --weights weight --split 2 --rotate", "only for a plain codebook"),
        ("a.h5 --weights weight --coarse 2", "only for a plain codebook"),
        ("a.h5 --weights weight --cosine", "plain squared error"),
        ("a.h5 --weights weight --column-weights 1,2", "plain squared error"),
        ("a.h5 --columns x1,x2", "--weights weight"),
        ("a.h5 --weights weight --columns x1", "all its coordinates"),
        ("cells.csv --weights distortion --columns 1-2", "--weights weight"),
        ("cells.csv --weights weight --columns 1,2,4", "all its coordinates"),
        ("a.csv --weights weight", "how far any rows moved"),
        ("a.h5 a.csv --weights weight", "a.csv"),
        ("a.h5 other.csv --weights weight", "some inputs"),
        ("edited.h5 --weights weight", "was changed"),
        ("cut.h5 --weights weight", "was changed"),
        ("negative.csv --weights weight", "was changed"),
        ("sample.h5 --weights weight", "could not bound"),
    ],
)
def test_there_is_no_bound_where_it_would_not_hold(run, shards, arguments, cause):
    for name in ("a.h5", "a.csv", "edited.h5", "cut.h5"):
        run("reduce", "a.npy", "-k", 4, "-o", name)
    run("partition", "a.npy", "-k", 4, "-o", "cells.csv")
    if "sample" in arguments:
        run("reduce", "--source", "gaussian", "--dim", 6, "-k", 4, "-o", "sample.h5")
    Path("other.csv").write_text("p,q,weight\n0.5,1,2\n")
    Path("negative.csv").write_text(Path("cells.csv").read_text() + "0.5,0.5,1.0,-1.0\n")
    with h5py.File("edited.h5", "r+") as edited, h5py.File("cut.h5", "r+") as cut:
        edited["reduce"][0, 0] += 1
        whole = cut.pop("reduce")
        cut.create_dataset("reduce", data=whole[1:]).attrs.update(whole.attrs)
    report = designed(run, *arguments.split())
    assert report["original_distortion"] is report["original_lower_bound"] is None
    assert cause in report["original_unknown_because"]


def test_a_codes_bytes_do_not_depend_on_what_its_table_remembers(run, shards):
    codes = []
    for name in ("a.h5", "a.csv"):
        run("reduce", "a.npy", "-k", 4, "-o", name)
        designed(run, name, *WEIGHTED)
        codes.append(Path("code.h5").read_bytes())
    assert codes[0] == codes[1]


def test_the_json_of_estimate_is_no_input(run, shards):
    for vectors in (["a.npy"], ["--source", "gaussian"]):
        shown = run("estimate", *vectors, "-k", 4).stdout
        message = run("partition", "-", "-k", 4, stdin=shown, status=1).stderr
        assert "is the JSON of estimate" in message
        assert "--artifacts" in message
