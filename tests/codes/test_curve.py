import csv
import io

import numpy as np
import pytest

import vqdesign
from vqdesign.codes.training import curve as curves
from vqdesign.data.training import training_set
from vqdesign.pipeline import Pipeline
from vqdesign.search.finish import finish
from vqdesign.spec import Spec

X = np.random.default_rng(0).normal(size=(400, 2))


@pytest.mark.parametrize("effort", ["fast", "normal"])
@pytest.mark.parametrize("column_weights", [None, [1, 5]])
def test_it_never_rises_and_measures_its_own_codebooks(effort, column_weights):
    options = {"effort": effort, "column_weights": column_weights}
    result = vqdesign.curve(X, [*range(60, 0, -1), 7], **options)
    assert result.sizes == list(range(1, 61)) and (np.diff(result.distortions) <= 0).all()
    for k, words, distortion in zip(
        result.sizes, result.codebooks, result.distortions, strict=True
    ):
        measured = vqdesign.evaluate(X, words, column_weights=column_weights)
        assert measured.distortion == distortion and np.count_nonzero(measured.counts) == k
    assert result.distortions[-1] <= vqdesign.design(X, 60, **options).distortion


def test_a_codebook_worse_than_a_smaller_one_is_replaced():
    stages = Pipeline(training_set(X), Spec(6), None)
    vars(stages)["found"] = poor = finish(stages.data, X[:6] / 100)
    smaller, found = curves._on_rows(stages, [5, 6])
    assert len(found.codebook) == 6
    assert found.measured.distortion < smaller.measured.distortion < poor.measured.distortion


def test_a_draft_can_be_proven():
    assert vqdesign.curve(X, [2, 4], effort="draft", epsilon=0.2).certified


def test_the_command_prints_known_values(run, save):
    save("held.csv", "1\n")
    result = run(
        "curve", save("x.csv", "0\n2\n10\n12\n"), "--sizes", "4,1,2", "--validate", "held.csv"
    )
    assert result.stdout.splitlines() == [
        "k,rate,distortion,snr_db,held_out_distortion,entropy",
        "1,0.0,26.0,0.0,25.0,0.0",
        "2,1.0,1.0,14.14973347970818,0.0,1.0",
        "4,2.0,0.0,inf,1.0,2.0",
    ]
    assert "4 distinct" in run("curve", "x.csv", "--sizes", "2,5", status=1).stderr
    refused = run("curve", "x.csv", "--sizes", "2,,4", status=2)
    assert "'' is not a whole number" in refused.stderr


def test_the_bounds_are_proven_or_the_status_is_3(run):
    np.save("x.npy", X[:60])
    printed = run("curve", "x.npy", "--sizes", "1,2,4", "--epsilon", 0.2).stdout
    for row in csv.DictReader(io.StringIO(printed)):
        assert 1 <= float(row["distortion"]) / float(row["lower_bound"]) <= 1.2
    arguments = "--sizes", "1", "--epsilon", 1e-30, "-o", "c.npy"
    assert "K = 1" in run("curve", "x.npy", *arguments, status=3).stderr
    assert np.load("c.npy").shape == (1, 8)


def test_threads_change_nothing():
    x = np.random.default_rng(1).normal(size=(20_000, 3))
    one, two = (vqdesign.curve(x, [2, 5, 9, 20, 33, 64], threads=count) for count in (1, 2))
    assert np.array_equal(np.vstack(one.codebooks), np.vstack(two.codebooks))


def test_a_long_line_is_near_its_exact_optimum():
    x = np.random.default_rng(2).laplace(size=140_000)
    exact = vqdesign.design(x, 8).distortion
    assert exact <= vqdesign.curve(x, [8, 32]).distortions[0] <= exact * (1 + 1e-4)


def test_small_sizes_of_a_large_set_are_designed_on_its_cells_and_lose_little(monkeypatch):
    x, taken, suffice = np.random.default_rng(0).normal(size=(60_000, 2)), [], curves._cells_suffice
    monkeypatch.setattr(curves, "_cells_suffice", lambda *a: taken.append(suffice(*a)) or taken[-1])
    result = vqdesign.curve(x, [3, 7, 64])
    assert taken == [True, True]
    for k, codebook, distortion in zip((3, 7), result.codebooks, result.distortions, strict=False):
        assert distortion == pytest.approx(vqdesign.evaluate(x, codebook).distortion, rel=1e-12)
        assert distortion < 1.005 * vqdesign.design(x, k).distortion
    assert vqdesign.curve(x[::-1], [3, 7, 64], threads=1).distortions == result.distortions


def test_a_curve_of_budgets_has_the_codes_that_design_chooses():
    x = np.random.default_rng(0).normal(size=(600, 6))
    found = vqdesign.curve(x, bits=[12, 3], effort="fast")
    designs = [vqdesign.design(x, bits=bits, effort="fast").report() for bits in (3, 12)]
    assert found.distortions == [each["distortion"] for each in designs]
    assert found.report()["choices"] == [each["options"] for each in designs]
    names, rows = found.table()
    assert (names[0], names[-1]) == ("bits", "entropy")
    assert [row[-1] for row in rows] == pytest.approx([each["entropy"] for each in designs])


def test_the_command_takes_ranges_and_plots_budgets(run, save, tmp_path):
    x = save("x.csv", "".join(f"{i * i}\n" for i in range(99)))
    lines = run("curve", x, "--sizes", "2-4,8").stdout.splitlines()
    assert [line.split(",")[0] for line in lines] == ["k", "2", "3", "4", "8"]
    assert "must rise" in run("curve", x, "--sizes", "4-2", status=2).stderr
    run("curve", x, "--bits", "1-2", "--plot", tmp_path / "curve.svg")
    assert "bits per vector" in (tmp_path / "curve.svg").read_text()
