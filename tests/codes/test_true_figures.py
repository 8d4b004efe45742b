"""Each figure in a report is what the decoded rows give, also beside huge values."""

from dataclasses import replace

import numpy as np
import pytest

import vqdesign
from tests.support.codes import naive_decode, naive_encode, random_code
from tests.support.streaming import in_passes, shrink
from vqdesign.codes.sums import SumErrors

SHAPES = {
    "plain": {},
    "weighted": {"column_weights": [2, 3, 5, 7]},
    "product": {"split": 2},
    "stages": {"residual": 3},
    "beam": {"residual": 3, "beam": 4},
    "parts in stages": {"residual": 2, "split": [1, 3]},
    "weighted beam": {"residual": 2, "split": 2, "beam": 3, "column_weights": [2, 3, 5, 7]},
    "stages on a grid": {"residual": 2, "step": 0.25},
}


def with_fill_values(sign=1, seed=0):
    x = np.random.default_rng(seed).normal(size=(50, 4))
    x[[3, 17, 30], [0, 0, 2]], x[41, 1] = sign * 9.97e36, 1e20
    return x


def decoded_error(x, code, weights=None):
    gaps = x - vqdesign.decode(vqdesign.encode(x, code), code)
    emphasis = 1 if code.column_weights is None else code.column_weights
    return np.average((gaps * gaps * emphasis).sum(axis=1), weights=weights)


@pytest.mark.parametrize("d", [1, 8, 19])
def test_the_error_of_a_sum_matches_its_twin(d):
    code, rng = random_code("residual", d, 5, 3, weighted=True), np.random.default_rng(1)
    x, indices = rng.normal(size=(30, d)), rng.integers(0, 5, (30, 3), np.int32)
    expected = (np.square(x - naive_decode(indices, code)) * code.column_weights).sum(axis=1)
    assert SumErrors(code.tables, code.column_weights)(x, indices) == pytest.approx(expected, 1e-13)


@pytest.mark.parametrize("x", [with_fill_values(), with_fill_values(-1), with_fill_values() + 1e14])
@pytest.mark.parametrize("name", SHAPES)
def test_the_distortion_is_that_of_the_decoded_rows(name, x):
    weights = 1 + np.arange(len(x)) % 3
    result = vqdesign.design(x, 8, weights=weights, validate=x, effort="fast", **SHAPES[name])
    error = pytest.approx(decoded_error(x, result.code, weights), rel=1e-12)
    assert result.distortion == error
    assert vqdesign.evaluate(x, result, weights=weights).distortion == error
    assert vqdesign.export(result, "h5", data=x, weights=weights).distortion == error
    assert result.held_out_distortion == pytest.approx(decoded_error(x, result.code), rel=1e-12)
    indices = vqdesign.encode(x, result).reshape(len(x), -1)
    assert np.array_equal(result.counts, np.hstack([np.bincount(i, weights, 8) for i in indices.T]))


@pytest.mark.parametrize("name", ["stages", "beam", "weighted beam", "product"])
def test_a_streamed_distortion_is_that_of_the_decoded_rows(name, monkeypatch):
    shrink(monkeypatch.setattr)
    x = np.vstack([with_fill_values(-1), np.random.default_rng(1).normal(size=(6000, 4))])
    result = vqdesign.design(in_passes(x), 8, effort="fast", **SHAPES[name])
    assert result.distortion == pytest.approx(decoded_error(x, result.code), rel=1e-9)


@pytest.mark.parametrize("sign", [1, -1])
def test_fill_values_do_not_spoil_the_beam_search_of_other_rows(sign):
    x = with_fill_values(sign)
    ordinary = x[np.abs(x).max(axis=1) < 10]
    code = vqdesign.design(x, 8, residual=2).code
    assert np.array_equal(
        vqdesign.encode(ordinary, code, beam=4), naive_encode(ordinary, replace(code, beam=4))
    )


def test_reordering_for_a_perfect_channel_reports_the_decoded_error():
    x = np.random.default_rng(0).normal(size=(50, 4)) + 1e14
    code = vqdesign.design(x, 4, **SHAPES["weighted"]).code
    result = vqdesign.reorder(code, x, ber=0)
    assert result.distortion == pytest.approx(decoded_error(x, result.code), rel=1e-12)


def test_a_report_says_how_even_the_cells_are():
    report = vqdesign.evaluate([0, 1, 2, 10], [1, 10]).report()
    assert (report["imbalance"], report["largest_cell"]) == (1.25, 1.5)
    assert (report["structure"], report["code_bytes"]) == ("2 codewords", 1)
    report = vqdesign.design([[0, 0], [0, 0], [0, 9], [9, 9]], 2, split=2).report()
    assert (report["imbalance"], report["largest_cell"]) == ([1.25, 1.0], [1.5, 1.0])
    assert (report["structure"], report["code_bytes"]) == ("2 parts of 2 codewords", 1)
