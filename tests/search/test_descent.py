import numpy as np
import pytest

from tests.support.naive import SHAPES, cell_moments, rows_of, squared_distances
from vqdesign.constraints import FREE, Constraints
from vqdesign.data.training import training_set
from vqdesign.progress import Task
from vqdesign.search.descent import Descent, unassigned
from vqdesign.search.state import HARTIGAN_BATCH, HARTIGAN_SERIAL, LLOYD, REMOVAL_COSTS
from vqdesign.search.swaps import _empty_slots, _fill_slots, _insertion_sites, _score_cells
from vqdesign.search.tiles import lay_out
from vqdesign.search.update import move_rows, update_codewords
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
    narrow = Descent(tiles, cells, FREE, Task(), breadth=0.2)
    narrow._advance((0, 0, LLOYD, 0.0, np.inf, False), (1, 0.0, 4), 1)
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


def pass_naively(descent, rule, full, last_means, momentum_for):
    """Make one pass step by step, and return the number of moves."""
    work = descent._work
    descent._assign(rule, full)
    work.moved[:] = False
    moves = move_rows(descent.tiles, descent.cells, work.lists, rule, work.moved, work.queue)
    update_codewords(descent.cells, last_means, momentum_for(), work.steps, 0, work.moved)
    return moves


def descend_naively(descent, passes, tolerance, period):
    """Descend and then refine, and return the number of passes."""
    last_means, errors, since = descent.cells.means.copy(), [np.inf], period
    rule, overshot = HARTIGAN_BATCH, False
    for step in range(passes):
        since = 1 if (full := since >= period) else since + 1
        moves = pass_naively(
            descent, rule, full, last_means, lambda: 0.9 * (descent.error < errors[-1] < np.inf)
        )
        errors.append(descent.error)
        previous, error = errors[-2:]
        clash = error > previous and not overshot and rule == HARTIGAN_BATCH
        rule, overshot = HARTIGAN_SERIAL if clash else HARTIGAN_BATCH, error < previous < np.inf
        if step and (not moves or abs(previous - error) <= tolerance * error):
            if full or (not moves and step < period):
                break
            since = period
    work = descent._work
    update_codewords(descent.cells, last_means, 0.0, work.steps, 0, work.moved)
    work.moved[:] = True
    for _ in range(passes):
        pass_naively(descent, HARTIGAN_SERIAL, False, last_means, lambda: 0.0)
        errors.append(descent.error)
        if errors[-2] - errors[-1] <= tolerance * errors[-2]:
            break
    return len(errors) - 1


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("burst", [0, 1, 3, 1000])
@pytest.mark.parametrize(("passes", "tolerance", "period"), [(5, 0.0, 4), (99, 1e-4, 3)])
def test_the_loop_matches_naive_twin_however_it_is_cut_into_calls(
    shape, burst, passes, tolerance, period
):
    descent, twin = start(shape, 3)[0], start(shape, 3)[0]
    descent._burst = burst
    descent.descend(passes, tolerance, period)
    descent.refine(passes, tolerance)
    assert descent.snapshot().passes == descend_naively(twin, passes, tolerance, period)
    assert all(map(np.array_equal, descent.cells, twin.cells))


def test_on_a_grid_a_free_cell_has_the_error_about_its_grid_point():
    descent, rows, weights = start("normal", 3)
    descent.descend(5, 0)
    cells, grid = descent.cells, Constraints(step=np.array([0.1, 0.5, 2.0]))
    descent.adopt(grid)
    squares = ((rows - grid.snap(cells.means)[cells.labels]) ** 2).sum(axis=1)
    assert descent.errors() == pytest.approx(np.bincount(cells.labels, weights * squares, K + 2))


@pytest.mark.parametrize("at_random", [False, True])
@pytest.mark.parametrize("coin", [0.2, 0.7])
def test_the_choice_of_insertions_matches_naive_twin(at_random, coin):
    rng = np.random.default_rng(0)
    owners, (distances, weights) = rng.integers(0, 7, 40, np.int32), rng.random((2, 40))
    masses, errors, draws = rng.random(9), rng.random(9), rng.random(50)
    draws[40], scores, sites = coin, np.zeros(9), np.zeros(9, np.int64)
    found = owners, distances, weights, masses, errors, 0.5, at_random, draws, scores, sites
    gaining = _score_cells(*found)
    light, heavy = np.sort([weights, masses[owners] - weights], axis=0)
    gains = distances * light / heavy * masses[owners]
    gains = (np.sign(gains) if at_random else gains) * (1 - draws[:40] / 2)
    table = np.where(owners == np.arange(9)[:, None], gains, 0).clip(0)
    best = table.max(axis=1)
    assert gaining == np.count_nonzero(best) > 0
    assert np.array_equal(sites, table.argmax(axis=1))
    assert -scores == pytest.approx(
        (best if coin < 0.5 else errors * (best > 0)) * (1 - draws[41:] / 2)
    )


@pytest.mark.parametrize(
    ("count", "insist", "gone"),
    [(2, False, [2, 3]), (4, False, [2, 3, 4]), (4, True, [0, 2, 3, 4])],
)
def test_a_codeword_goes_with_its_runner_up_only_if_it_must(count, insist, gone):
    codewords, runners_up = np.zeros((5, 2)), np.array([1, 2, 0, 0, 0xFFFFFFFF])
    ranking = np.array([2, 0, 1, 3, 4])
    _empty_slots(codewords, ranking, runners_up, count, insist, np.zeros(5, np.bool_))
    assert np.flatnonzero(np.isinf(codewords).all(axis=1)).tolist() == gone
    points = np.arange(1.0, 7).reshape(3, 2)
    _fill_slots(codewords, points, np.array([2, 0]))
    assert np.array_equal(codewords[gone[:2]], points[[2, 0]])
    assert np.isinf(codewords[gone[2:]]).all()
