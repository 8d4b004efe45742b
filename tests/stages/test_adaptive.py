import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vqdesign
from tests.support.exact import optimum
from tests.support.naive import SHAPES, cell_moments, rows_of
from vqdesign.data.training import training_set
from vqdesign.stages.tree import best_cut, grow, highest_cut, root_tree


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("n", "d"), [(900, 1), (900, 3), (900, 20), (9000, 1), (9000, 3), (9000, 20)]
)
def test_every_node_matches_naive_twin(shape, n, d):
    data = training_set(rows_of(shape, n, d), np.random.default_rng(0).lognormal(0, 3, n))
    tree = grow(data, grow(data, root_tree(data), 6), 40)  # each from a sample, if the set is large
    assert len(tree.leaves()) == 40
    assert sorted(tree.order) == list(range(len(data.rows)))
    for node, (start, stop) in enumerate(tree.spans):
        rows = tree.order[start:stop]
        mass, centre, error = cell_moments(data.rows[rows], data.weights[rows])
        assert tree.masses[node] == pytest.approx(mass)
        # Bounds rest on the leaves. Other nodes are joined from centroids, which are rounded.
        rounding = np.sqrt(error * mass * d) * np.spacing(np.abs(centre).max())
        slack = 2 * rounding * bool(tree.children[node])
        assert tree.errors[node] == pytest.approx(error, rel=1e-6, abs=slack)
        slack = 1e-9 * np.sqrt(error / mass) + 1e-14 * np.abs(centre).max()
        assert tree.centroids[node] == pytest.approx(centre, rel=0, abs=slack)
        if first := tree.children[node]:
            (a, b), (c, e) = tree.spans[first : first + 2]
            assert start == a < b == c < e == stop
    assert np.diff(tree.spans[best_cut(tree, 7)]).sum() == len(data.rows)


def test_a_split_crosses_the_principal_direction():
    rows = np.random.default_rng(0).normal(size=(4000, 6)) + np.outer([-2, 2] * 2000, np.ones(6))
    data = training_set(rows)
    halves = grow(data, root_tree(data), 2).centroids[1:]
    assert np.sort(halves, axis=0) == pytest.approx(np.outer([-2, 2], np.ones(6)), abs=0.1)


def test_rows_that_the_sample_misses_get_their_own_leaves():
    far = np.array([[1e6, 0], [0, 1e6], [-1e6, 0]])
    data = training_set(np.vstack([np.random.default_rng(0).normal(size=(200_000, 2)), far]))
    tree = grow(data, root_tree(data), 32)
    assert tree.errors[tree.leaves()].sum() < 200_000


@pytest.mark.parametrize("seed", range(96, 112))
def test_heavy_tails_lose_nothing_to_the_sample(seed, monkeypatch):
    data = training_set(np.random.default_rng(seed).standard_cauchy((20_000, 24)))
    found = vqdesign.estimate(data, 64).upper_bound
    monkeypatch.setattr("vqdesign.stages.tree._LEAST_STRIDE", 10**9)
    assert found <= 1.05 * vqdesign.estimate(data, 64).upper_bound


def test_one_outlier_is_split_off_first():
    data = training_set(np.vstack([np.random.default_rng(0).normal(size=(50000, 9)), [1e4] * 9]))
    assert sorted(grow(data, root_tree(data), 2).masses[1:]) == [1, 50000]


@given(
    st.lists(
        st.tuples(st.integers(-9, 9), st.integers(-9, 9), st.integers(1, 5)), min_size=1, max_size=7
    ),
    st.integers(1, 4),
)
def test_estimate_brackets_the_optimum(lines, k):
    data = training_set(np.array(lines)[:, :2], np.array(lines)[:, 2])
    k = min(k, len(data.rows))
    found = vqdesign.estimate(data, k)
    least = optimum(data.rows, data.weights, k) / int(data.total_weight)
    assert found.lower_bound <= least <= found.upper_bound
    assert (found.lower_bound > 0) == (least > 0)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("epsilon", [0.5, 1e-4])
def test_every_cell_meets_property_a(shape, epsilon):
    rows = rows_of(shape, 3000, 2)
    cells = vqdesign.partition(rows, 8, epsilon=epsilon, effort="fast")
    assert cells.distortions.max() <= epsilon * vqdesign.estimate(rows, 8).upper_bound / 8
    assert cells.weights.sum() == 3000


def test_reduced_set_and_cells_account_for_all_the_variance():
    rows = rows_of("normal", 5000, 3)
    reduced, cells = vqdesign.reduce(rows, 4), vqdesign.partition(rows, 4)
    mass, centre, between = cell_moments(reduced.points, reduced.weights)
    assert mass == 5000
    assert centre == pytest.approx(rows.mean(axis=0))
    assert between / mass + cells.distortions.sum() == pytest.approx(rows.var(axis=0).sum())
    assert {*map(tuple, cells.points)} < {*map(tuple, vqdesign.net(rows, 4).points)}


@pytest.mark.parametrize("share", [0.0, 0.1, 0.3, 1.0])
def test_the_highest_cut_matches_naive_twin(share):
    rng = np.random.default_rng(0)
    data = training_set(rng.normal(size=(300, 2)))
    tree = grow(data, root_tree(data), 80)
    fits = rng.random(len(tree.children)) < share

    def below(node):
        first = tree.children[node]
        return [node] if fits[node] or not first else below(first) + below(first + 1)

    assert highest_cut(tree, fits).tolist() == sorted(below(0))
