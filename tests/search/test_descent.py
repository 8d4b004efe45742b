import numpy as np
import pytest

from tests.support.naive import SHAPES, cell_moments, rows_of, squared_distances
from vqdesign.constraints import FREE
from vqdesign.data.training import training_set
from vqdesign.progress import Task
from vqdesign.search.descent import Descent, unassigned
from vqdesign.search.state import LLOYD, REMOVAL_COSTS
from vqdesign.search.swaps import _insertion_sites
from vqdesign.search.tiles import lay_out
from vqdesign.stages.adaptive import TreeNet
from vqdesign.stages.tree import best_cut, grow, root_tree

K = 12


def start(shape, d):
    data = training_set(rows_of(shape, 1500, d), np.random.default_rng(0).integers(1, 9, 1500))
    tree = grow(data, root_tree(data), min(60, len(data.rows)))
    cut = best_cut(tree, K)
    distortion = tree.errors[cut].sum() / data.total_weight
    tiles = lay_out(data.rows, data.weights, tree.order, tree, tree.spans, distortion)
    descent = Descent(tiles, unassigned(tiles, tree.centroids[cut], 2, FREE), FREE, Task())
    return descent, data.rows[tree.order], data.weights[tree.order]


@pytest.mark.parametrize("shape", SHAPES)
def test_tiles_hold_the_rows_in_twelve_bits(shape):
    descent, rows, _ = start(shape, 11)
    tiles = descent.tiles
    assert not (tiles.values.view(np.int32) & 0xFFF).any()
    for group, origin in enumerate(tiles.origins):
        gaps = rows[slice(*tiles.first_positions[group : group + 2])] - origin
        stored = np.hstack(tiles.values[slice(*tiles.first_tiles[group : group + 2])]).T
        np.testing.assert_allclose(stored[: len(gaps)], gaps * tiles.scale, 2**-12, 2**-40)
        assert np.linalg.norm(gaps, axis=1).max() <= tiles.radii[group]


def test_a_swap_may_insert_at_an_outlier_that_the_tree_found_late():
    descent, rows, _ = start("normal", 2)
    descent.descend(5, 0)
    points = np.vstack([rows[:20], [1e3, 1e3], rows[20:30]])
    sites = _insertion_sites(descent, TreeNet(points, np.ones(31)), 10)
    assert np.array_equal(sites.points, points[[*range(10), 20]])


def test_a_narrow_full_reassignment_finds_most_and_harms_no_row():
    data = training_set(rows_of("normal", 8000, 12))
    tree = grow(data, root_tree(data), 400)
    tiles = lay_out(data.rows, data.weights, tree.order, tree, tree.spans, 1.0)
    cells = unassigned(tiles, tree.centroids[tree.leaves()], 0, FREE)
    Descent(tiles, cells, FREE, Task()).descend(1, 0)
    distances, before = (
        squared_distances(data.rows[tree.order], cells.codewords),
        cells.labels.copy(),
    )
    Descent(tiles, cells, FREE, Task(), breadth=0.2)._pass(LLOYD, full=True)
    old, new = (distances[np.arange(8000), own] for own in (before, cells.labels))
    assert (new <= 1.01 * old).all()
    least = distances.min(axis=1).sum()
    assert 0 < new.sum() - least < (old.sum() - least) / 2


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("d", [2, 11])
def test_passes_match_naive_twin(shape, d):
    descent, rows, weights = start(shape, d)
    cells, everyone = descent.cells, np.arange(len(rows))
    distances = squared_distances(rows, cells.codewords[:K])
    descent.descend(1, 0)
    assert weights @ distances[everyone, cells.labels] <= 1.001 * (weights @ distances.min(axis=1))

    descent.descend(200, 0)
    descent.refine(200, 0)
    for cell in range(K):
        own = cells.labels == cell
        mass, centre, error = cell_moments(rows[own], weights[own])
        assert (cells.counts[cell], cells.masses[cell]) == (own.sum(), mass)
        assert cells.errors[cell] == pytest.approx(error, abs=1e-6 * descent.error)
        assert cells.codewords[cell] == pytest.approx(centre, abs=1e-4 / descent.tiles.scale)

    distances = squared_distances(rows, cells.codewords[:K])
    own = distances[everyone, cells.labels]
    distances[everyone, cells.labels] = np.inf
    second = distances.argmin(axis=1)
    added = distances[everyone, second] * cells.masses[second] / (cells.masses[second] + weights)
    shared = cells.counts[cells.labels] > 1
    masses = cells.masses[cells.labels][shared]
    assert (own[shared] * masses / (masses - weights[shared]) <= 1.01 * added[shared]).all()
    # Twelve bits may take any of several cells that nearly tie for second, whose masses differ.
    masses = cells.masses[:K]
    costs = distances * masses / (masses + weights[:, None])
    costs[distances > 1.002 * distances.min(axis=1, keepdims=True)] = np.nan
    low, high = (
        np.bincount(cells.labels, weights * (end(costs, axis=1) - own), K)
        for end in (np.nanmin, np.nanmax)
    )
    descent._assign(
        REMOVAL_COSTS, full=True
    )  # a row's second codeword may be new since the last one
    removal_costs = descent.removal_costs()[0][:K]
    assert removal_costs == pytest.approx(np.clip(removal_costs, low, high), rel=0.02, abs=0)
