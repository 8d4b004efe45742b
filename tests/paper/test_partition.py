import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.exact import optimum
from tests.support.weighted_sets import cells_of, weighted_sets
from vqdesign.data.training import training_set
from vqdesign.kernels.pool import using_threads
from vqdesign.kernels.running import ERROR, WEIGHT, centroids_of
from vqdesign.paper.sizes import region_cap
from vqdesign.paper.split import Cube, split
from vqdesign.search.scalar import optimal_cuts

EPSILONS = st.sampled_from([1.0, 0.5, 0.2, 0.1])


def spread(rows, weights):
    rows = rows - rows[0]
    return (weights * np.square(rows - np.average(rows, axis=0, weights=weights)).sum(1)).sum()


@settings(max_examples=80)
@given(weighted_sets(8, 1500), st.integers(1, 5), EPSILONS)
def test_theorem_3_cells_are_light_few_and_make_up_the_whole(data, k, epsilon):
    cells = cells_of(data, k, epsilon)
    assert cells.distortions.max() <= epsilon * cells.delta / k * (1 + 1e-12)
    assert len(cells.weights) <= cells.regions <= region_cap(data.d, k, epsilon)
    assert cells.weights.min() > 0
    assert cells.weights.sum() == pytest.approx(data.total_weight, rel=1e-12)
    between = spread(cells.centroids, cells.weights)
    within = cells.distortions.sum() * data.total_weight
    assert between + within == pytest.approx(spread(data.rows, data.weights), rel=1e-8)


@settings(max_examples=60)
@given(weighted_sets(3, 8), st.integers(1, 3), EPSILONS)
def test_the_search_ends_at_or_below_the_optimum(data, k, epsilon):
    best = optimum(data.rows, data.weights, k) / data.total_weight
    assert cells_of(data, k, epsilon).delta <= best


@settings(max_examples=40)
@given(weighted_sets(500, 3000, [1]), st.integers(1, 8), EPSILONS)
def test_the_cap_stops_the_search_at_or_below_the_optimum_of_scalars(data, k, epsilon):
    k = min(k, len(data.rows))
    cuts = optimal_cuts(data.rows[:, 0].copy(), data.weights, k)[0][1:-1]
    best = sum(map(spread, np.split(data.rows, cuts), np.split(data.weights, cuts)))
    assert cells_of(data, k, epsilon).delta <= best / data.total_weight


@settings(max_examples=30)
@given(weighted_sets(1500, 3000, [2, 3]), EPSILONS)
def test_the_cap_stops_the_search_at_or_below_the_optimum_of_one_codeword(data, epsilon):
    assert cells_of(data, 1, epsilon).delta <= spread(data.rows, data.weights) / data.total_weight


def naive_split(cube, limit):
    """Return the (weight, error) of each region, finding the shrunken side by bisection."""
    upper = cube.rows > (cube.low + cube.high) / 2
    bits = 1 << np.arange(cube.rows.shape[1])
    labels = upper @ bits

    def regions(labels):
        masks = [labels == label for label in range(2 * bits[-1])]
        parts = [(cube.rows[mask], cube.weights[mask]) for mask in masks]
        return np.array([(w.sum(), spread(x, w) if len(w) else 0) for x, w in parts])

    (heavy,) = np.flatnonzero(regions(labels)[:, 1] > limit)
    depths = np.abs(cube.rows - np.where(heavy & bits, cube.high, cube.low))
    for side in np.sort(depths.max(axis=1)[labels == heavy]):
        moved = (labels == heavy) & (depths.max(axis=1) > side)
        found = regions(np.where(moved, heavy ^ bits[depths.argmax(axis=1)], labels))
        if np.delete(found[:, 1], heavy).max() <= limit:
            return side, found[heavy]


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("corner", [0, 1])
def test_the_only_heavy_cube_shrinks_until_a_neighbour_reaches_the_limit(d, corner):
    rng = np.random.default_rng(d)
    rows = np.abs(corner - np.vstack([rng.random((400, d)) / 2, rng.random((6, d))]))
    cube = Cube(np.zeros(d), np.ones(d), rows, rng.uniform(1, 2, len(rows)))
    limit = 0.8 * d
    side, (weight, _) = naive_split(cube, limit)
    light, (heavy,) = split(cube, limit)
    assert heavy.high - heavy.low == pytest.approx([side] * d)
    assert (heavy.high if corner else heavy.low).tolist() == [corner] * d
    assert light[:, ERROR].max() == pytest.approx(limit, rel=1e-8)
    assert light[:, ERROR].max() <= limit
    assert weight - 2 < heavy.weights.sum() < weight  # the row on the boundary is shared
    assert heavy.weights.sum() + light[:, WEIGHT].sum() == pytest.approx(cube.weights.sum())


def test_a_boundary_row_is_shared_in_the_fraction_that_reaches_the_limit():
    cube = Cube(np.zeros(1), np.full(1, 8.0), np.array([[0.0], [3], [5]]), np.array([9.0, 9, 1]))
    light, (heavy,) = split(cube, 2.0)
    assert light[0, [WEIGHT, ERROR]] == pytest.approx([2, 2])
    assert centroids_of(light)[0] == pytest.approx([4])
    assert heavy.weights == pytest.approx([9, 8])


def test_two_heavy_cubes_are_left_as_they_are():
    rows = np.array([[0.0], [3], [5], [8]])
    light, heavy = split(Cube(np.zeros(1), np.full(1, 8.0), rows, np.ones(4)), 1.0)
    assert not len(light)
    assert [(cube.low[0], cube.high[0]) for cube in heavy] == [(0, 4), (4, 8)]


def test_m_does_not_grow_with_n():
    rng = np.random.default_rng(0)
    sizes = [cells_of(training_set(rng.normal(size=(n, 2))), 3, 0.5).regions for n in (3000, 90000)]
    assert region_cap(2, 3, 0.5) / 4 < min(sizes) <= max(sizes) <= region_cap(2, 3, 0.5)


def test_threads_change_no_bits():
    data = training_set(np.random.default_rng(0).normal(size=(20000, 2)))
    with using_threads(1):
        one = cells_of(data, 4, 0.5)
    with using_threads(3):
        assert cells_of(data, 4, 0.5).centroids.tobytes() == one.centroids.tobytes()


def test_adjacent_floats_are_told_apart():
    values = 1 + np.arange(12) * 2.0**-52
    data = training_set(np.column_stack([values, values[::-1]]))
    assert cells_of(data, 6, 0.1).distortions.max() == 0
