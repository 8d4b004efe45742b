import json

import numpy as np
import pytest

import vqdesign
from tests.support.streaming import blobs

ROWS = [[0.1, 1.0], [2.2, 3.0], [4.0, 5.3]]
X = np.array(ROWS * 3)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ROWS),
        ({"effort": "draft"}, ROWS),
        ({"method": "paper"}, ROWS),
        ({"column_weights": [3, 7]}, ROWS),
        ({"init": np.arange(16).reshape(8, 2)}, ROWS),
        ({"init": [[0, 0]]}, ROWS),
        ({"weights": [1, 0, 2] * 3}, ROWS[::2]),
        ({"fix": [[9, 9], ROWS[0]]}, [*ROWS, [9, 9]]),
        ({"step": 4}, [[0, 0], [4, 4]]),
        ({"step": 4, "fix": [[8, 8]], "column_weights": [3, 7]}, [[0, 0], [4, 4], [8, 8]]),
    ],
)
def test_few_rows_are_their_own_codebook_with_a_true_report(options, expected):
    result = vqdesign.design(X, 8, at_most=True, epsilon=0.1, **options)
    report, weights = result.report(), options.get("weights")
    assert result.codebook.tolist() == expected
    assert (report["k"], len(report["counts"])) == (len(expected),) * 2
    assert report["rate"] == pytest.approx(np.log2(len(expected)))
    assert result.distortion == vqdesign.evaluate(X, result, weights=weights).distortion
    assert result.certified == ("step" not in options)
    assert result.lower_bound <= result.distortion
    vqdesign.verify(X, result.certificate, weights=weights, codebook=result)


@pytest.mark.parametrize("options", [{}, {"step": 0.5}, {"split": 2}, {"column_weights": [1, 2]}])
def test_it_changes_nothing_where_there_are_enough_rows(options):
    x = blobs(300, 2)
    given, usual = (vqdesign.design(x, 8, at_most=flag, **options) for flag in (True, False))
    assert given.facts == usual.facts
    assert np.array_equal(given.code.tables, usual.code.tables)


def test_a_grid_point_that_only_ties_is_left_out():
    result = vqdesign.design([1.0, 1.5], 5, step=1, at_most=True)
    assert (result.codebook.tolist(), result.distortion) == ([[1.0]], 0.125)


def test_a_smaller_init_grows_to_k():
    assert len(vqdesign.design(blobs(300, 2), 8, init=ROWS, at_most=True).codebook) == 8


@pytest.mark.parametrize("options", [{"split": 2}, {"residual": 2}, {"residual": 2, "beam": 2}])
def test_each_table_of_a_larger_code_shrinks(options):
    result = vqdesign.design(X, 2**22, at_most=True, **options)
    assert (result.code.sizes, result.distortion, result.report()["k"]) == ((3, 3), 0, 3)


@pytest.mark.parametrize("column_weights", [None, [2, 3]])
def test_a_streamed_set_keeps_even_its_rarest_grid_point(small, column_weights):
    x = np.random.default_rng(0).uniform(0, 1, (30_000, 2))
    x[17] = 1.6, 0.2
    result = vqdesign.design(x, 16, step=1, at_most=True, column_weights=column_weights)
    assert result.report()["streamed"]
    assert result.codebook.tolist() == [[0, 0], [0, 1], [1, 0], [1, 1], [2, 0]]
    assert result.counts.sum() == len(x)


def test_the_command_takes_it(run, save):
    save("x.csv", "1.5,2\n3.5,4\n1.5,2\n")
    run("design", "x.csv", "-k", 4, status=1)
    done = run("design", "x.csv", "-k", 4, "--at-most", "-o", "c.csv", "--report", "-")
    assert json.loads(done.stdout)["k"] == 2
    assert vqdesign.load_code("c.csv").codebook.tolist() == [[1.5, 2], [3.5, 4]]
