import numpy as np
import pytest

from tests.support.shapes import SHAPES, squares
from vqdesign.metric.farthest import _runs_lie_close, farthest_first


@pytest.fixture(autouse=True, params=[0, 1000], ids=["rounds", "tree"])
def way(request, monkeypatch):
    monkeypatch.setattr("vqdesign.metric.farthest._TREE_COLUMNS", request.param)


def naive_farthest_first(rows, count, seeds):
    table, chosen, gaps = squares(rows, rows), list(seeds), [np.inf] * len(seeds)
    left = table[chosen].min(axis=0)
    while len(chosen) < count:
        left[chosen] = -1
        chosen.append(int(left.argmax()))
        gaps.append(left.max())
        left = np.minimum(left, table[chosen[-1]])
    return chosen, gaps


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("share", [0.01, 1.0])
def test_order_matches_naive_twin(name, share):
    rows = SHAPES[name]
    count = int(np.ceil(share * len(rows)))
    middle = (rows.min(axis=0) + rows.max(axis=0)) / 2
    chosen, gaps = farthest_first(rows, count)
    expected = naive_farthest_first(rows, count, [squares(middle[None], rows).argmin()])
    assert (chosen.tolist(), gaps.tolist()) == expected


@pytest.mark.parametrize("name", ["plane", "lattice", "wide"])
def test_order_continues_from_seeds(name):
    rows, seeds = SHAPES[name], np.arange(5, 300, 7)
    chosen, gaps = farthest_first(rows, len(rows), seeds)
    assert (chosen.tolist(), gaps.tolist()) == naive_farthest_first(rows, len(rows), seeds)


def test_rows_whose_distances_underflow_are_each_chosen_once():
    rows = np.append(np.arange(200) * 1e-200, 1.0)[:, None]
    assert sorted(farthest_first(rows, len(rows))[0]) == list(range(len(rows)))


@pytest.mark.parametrize("n", [1200, 1203])
def test_sorted_rows_are_indexed_in_runs_with_the_same_result(n):
    rows = np.sort(np.random.default_rng(0).normal(size=(n, 1)), axis=0)
    assert _runs_lie_close(rows, 64)
    chosen, gaps = farthest_first(rows, n)
    assert (chosen.tolist(), gaps.tolist()) == naive_farthest_first(rows, n, chosen[:1])
