"""The kernels of one pass of the descent, each against its naive twin."""

import numpy as np
import pytest

from tests.support.naive import SHAPES, cell_moments, rows_of, squared_distances
from vqdesign.constraints import FREE
from vqdesign.data.training import training_set
from vqdesign.kernels.columns import TILE
from vqdesign.progress import Task
from vqdesign.search import candidates as pruning
from vqdesign.search.descent import Descent, copy_of, unassigned
from vqdesign.search.scan import FAR, scan_space, scan_tile
from vqdesign.search.state import (
    HARTIGAN_BATCH,
    HARTIGAN_SERIAL,
    LLOYD,
    REMOVAL_COSTS,
    Clustering,
    PassScratch,
)
from vqdesign.search.tiles import lay_out
from vqdesign.search.update import move_rows, update_codewords
from vqdesign.stages.tree import grow, root_tree

N, K = 400, 24
ROUNDING = 1.03  # of a ratio of distances, by the scan's twelve bits


@pytest.mark.parametrize("d", [1, 3, 19])
@pytest.mark.parametrize("count", [1, 2, 7, 256, 257, 601])
def test_the_scan_finds_the_two_nearest(d, count):
    rng = np.random.default_rng(count)
    rows, codebook = (rng.integers(-25, 26, (n, d)) for n in (2 * TILE, 700))  # exact in float32
    codewords, norms, slots, found = scan_space(700, d)
    codewords[1:701], norms[1:] = -2 * codebook, (codebook * codebook).sum(axis=1)
    slots[:count] = 1 + rng.permutation(700)[:count]
    tiles = np.ascontiguousarray(rows.reshape(2, TILE, d).transpose(0, 2, 1), np.float32)
    scan_tile(tiles, 1, codewords, norms, slots, count, found)

    distances = squared_distances(rows[TILE:], codebook[slots[:count] - 1])
    least = (found[:2] & -256).view(np.float32)
    for rank in range(min(count, 2)):
        expected = np.sort(distances, axis=1)[:, rank]
        assert np.array_equal(least[rank], expected)
        assert np.array_equal(distances[np.arange(TILE), found[2 + rank]], expected)
    assert (found[2] != found[3]).all() if count > 1 else (least[1] > FAR / 2).all()
    assert np.array_equal(found[4].view(np.float32), (rows[TILE:] * rows[TILE:]).sum(axis=1))


def misassigned(d, seed):
    """Return a descent with a row in every cell, but many in a wrong one; its rows and weights."""
    rng = np.random.default_rng(seed)
    data = training_set(rows_of("normal", N, d, seed), rng.integers(1, 30, N))
    tree = grow(data, root_tree(data), K)
    leaves = tree.leaves()
    tiles = lay_out(data.rows, data.weights, tree.order, tree, tree.spans, 0.002)
    rows, weights = data.rows[tree.order], data.weights[tree.order]
    cells = unassigned(tiles, tree.centroids[leaves], 2, FREE)
    cells.labels[:] = np.repeat(np.arange(K), tree.sizes(leaves))
    cells.counts[:K] = tree.sizes(leaves)
    cells.masses[:K], cells.errors[:K] = tree.masses[leaves], tree.errors[leaves]
    return Descent(tiles, cells, FREE, Task()), rows, weights


def tiles_and_lanes(tiles):
    """Return the tile of each position, and its lane there."""
    sizes = np.diff(tiles.first_positions)
    within = np.arange(sizes.sum()) - np.repeat(tiles.first_positions[:-1], sizes)
    return np.repeat(tiles.first_tiles[:-1], sizes) + within // TILE, within % TILE


def targets_of(descent):
    """Return the cell that each row should have after an assignment step."""
    tile, lane = tiles_and_lanes(descent.tiles)
    to_reassign = descent._work.lists.to_reassign[tile] >> lane & 1
    return np.where(to_reassign, descent._work.lists.targets, descent.cells.labels)


def assert_targets(descent, weights, distances, rule):
    """Compare with Lloyd's rule and then Hartigan's, wherever rounding cannot change them."""
    labels, masses, found, checked = (
        descent.cells.labels,
        descent.cells.masses,
        targets_of(descent),
        0,
    )
    for i, weight in enumerate(weights):
        first, second, _ = order = np.argsort(distances[i])[:3]
        near = distances[i, order]
        target, ratios = first, [near[1] / near[0]]
        if first == labels[i] and rule != LLOYD and masses[first] > weight:
            saved = near[0] * masses[first] / (masses[first] - weight)
            added = near[1] * masses[second] / (masses[second] + weight)
            target = second if added < saved else first
            ratios += [near[2] / near[1], max(added / saved, saved / added)]
        if min(ratios) > ROUNDING:
            assert found[i] == target
            checked += 1
    assert checked > N / 2


@pytest.mark.parametrize("rule", [HARTIGAN_BATCH, HARTIGAN_SERIAL, LLOYD])
@pytest.mark.parametrize(("d", "seed"), [(2, 0), (3, 1), (11, 2)])
def test_the_assignment_step_finds_the_rows_to_reassign(rule, d, seed):
    descent, rows, weights = misassigned(d, seed)
    codewords, lists, (tile, _) = (
        descent.cells.codewords,
        descent._work.lists,
        tiles_and_lanes(descent.tiles),
    )
    descent._assign(rule, full=True)
    distances = squared_distances(rows, codewords[:K])
    assert_targets(descent, weights, distances, rule)
    listed = np.array([np.isin(range(K), lists.candidates[t, : lists.lengths[t]]) for t in tile])
    nearest_two = [np.sort(table)[:, :2] for table in (np.where(listed, distances, 1e9), distances)]
    assert (nearest_two[0] <= ROUNDING * nearest_two[1]).all()

    codewords[:K] += 0.2 * np.random.default_rng(seed).normal(size=(K, d))
    descent._assign(rule, full=False)
    distances = np.where(listed, squared_distances(rows, codewords[:K]), np.inf)
    assert_targets(descent, weights, distances, rule)

    everywhere, descent._work.moved[:] = targets_of(descent), np.arange(K + 2) == 0
    descent._assign(rule, full=False)
    assert np.array_equal(
        targets_of(descent), np.where(listed[:, 0], everywhere, descent.cells.labels)
    )


def test_a_shortlist_holds_the_codeword_of_every_row():
    data = training_set(rows_of("normal", TILE, 2))
    tree = grow(data, root_tree(data), TILE)
    tiles = lay_out(data.rows, data.weights, tree.order, tree, tree.spans, 1.0)
    descent = Descent(tiles, unassigned(tiles, data.rows, 0, FREE), FREE, Task())
    descent.descend(2, 0)
    assert len(tiles.values) == 1
    assert (descent.removal_costs()[0] > 0).all()


@pytest.mark.parametrize("seed", range(3))
def test_removal_costs_and_runners_up_match_naive_twin(seed):
    descent, rows, weights = misassigned(3, seed)
    descent.cells.masses[:K] = 200.0  # so that a near tie for second place changes no cost
    ((removal_costs, runners_up),) = descent._assign(REMOVAL_COSTS, full=True)
    distances = squared_distances(rows, descent.cells.codewords[:K])
    first, second = np.sort(distances)[:, :2].T
    costs = weights * 200 / (200 + weights) * second * descent.tiles.scale**2
    for codeword in range(K):
        maybe = distances[:, codeword] <= ROUNDING * first
        surely = maybe & (second > ROUNDING * first)
        assert (
            costs[surely].sum() / ROUNDING
            <= removal_costs[codeword]
            <= costs[maybe].sum() * ROUNDING
        )
        runner_up = runners_up[codeword] & 0xFFFFFFFF
        assert runner_up != codeword
        assert distances[maybe, runner_up].min() <= ROUNDING * second[surely].min(initial=np.inf)


def moved_naively(rows, weights, labels, targets, codewords, rule):
    """Return the labels after each row in turn has tried its target."""
    labels = labels.copy()

    def error(labels, pair):
        return sum(cell_moments(rows[labels == j], weights[labels == j])[2] for j in pair)

    for i in np.flatnonzero(targets != labels):
        pair, after = (labels[i], targets[i]), labels.copy()
        after[i] = targets[i]
        if labels[i] >= 0 and np.isfinite(codewords[labels[i], 0]):
            if np.count_nonzero(labels == labels[i]) == 1:
                continue
            heavy = 4 * weights[i] > min(weights[labels == j].sum() for j in pair)
            tested = rule == HARTIGAN_SERIAL or (rule == HARTIGAN_BATCH and heavy)
            if tested and error(after, pair) >= error(labels, pair):
                continue
        labels = after
    return labels


@pytest.mark.parametrize("rule", [HARTIGAN_BATCH, HARTIGAN_SERIAL, LLOYD])
@pytest.mark.parametrize(("d", "seed"), [(2, 0), (3, 1), (11, 2)])
def test_moves_keep_the_moments_of_every_cell(rule, d, seed):
    descent, rows, weights = misassigned(d, seed)
    cells, lists, rng = descent.cells, descent._work.lists, np.random.default_rng(seed)
    before, distances = copy_of(cells), squared_distances(rows, cells.codewords[:K])
    if rule != HARTIGAN_SERIAL:  # a serial pass follows others, which have emptied such a cell
        cells.codewords[1] = distances[:, 1] = np.inf
    distances[np.arange(N), cells.labels] = np.inf
    to_reassign = (rng.random(N) < 0.3) | (cells.labels < 2)
    lists.targets[:] = targets = np.where(to_reassign, distances.argmin(axis=1), cells.labels)
    tile, lane = tiles_and_lanes(descent.tiles)
    np.add.at(lists.to_reassign, tile[to_reassign], 1 << lane[to_reassign])
    moved = np.zeros(K + 2, np.bool_)
    moves = move_rows(descent.tiles, cells, lists, rule, moved, descent._work.queue)

    expected = moved_naively(rows, weights, before.labels, targets, cells.codewords, rule)
    assert np.array_equal(cells.labels, expected)
    changed = expected != before.labels
    assert moves == changed.sum() > 0
    assert set(np.flatnonzero(moved)) == {*before.labels[changed], *expected[changed]}
    assert np.array_equal(cells.counts, np.bincount(expected, minlength=K + 2))
    assert np.array_equal(cells.masses, np.bincount(expected, weights, K + 2))
    for cell in set(expected):
        _, centre, error = cell_moments(rows[expected == cell], weights[expected == cell])
        assert cells.means[cell] == pytest.approx(centre, abs=1e-9)
        assert cells.errors[cell] == pytest.approx(error, abs=1e-9)


@pytest.mark.parametrize("momentum", [0.0, 0.9])
@pytest.mark.parametrize("steps", [[], [0.5, -1, 0.5, 0.25, -np.inf, np.inf, 0, -0.3, 0.2]])
def test_the_update_step_puts_free_codewords_beyond_their_means(momentum, steps):
    codewords, means, last = np.random.default_rng(0).normal(size=(3, 8, 3))
    counts, steps = np.array([1, 1, 0, 3, 1, 0, 2, 2], np.int32), np.array(steps)
    expected = means + momentum * (means - last)
    for column, (step, low, high) in zip(expected.T, steps.reshape(-1, 3), strict=False):
        column[:] = np.clip(np.rint(column / step) * step if step else column, low, high)
    codewords[6:] = expected[6:]
    free = ((np.arange(8) >= 2) & (counts > 0))[:, None]
    expected, remembered = np.where(free, expected, codewords), np.where(free, means, last)
    moved = np.arange(8) == 7
    cells = Clustering(counts, codewords, means, np.ones(8), np.ones(8), counts)
    update_codewords(cells, last, momentum, steps, 2, moved)
    assert np.array_equal(codewords, expected)
    assert np.array_equal(last, remembered)
    assert np.flatnonzero(moved).tolist() == [3, 4, 7]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("d", [1, 4, 11])
def test_both_ways_find_the_codewords_within_the_pruning_radius(shape, d):
    k = 2500
    codewords, origins = np.split(rows_of(shape, k + 12, d), [k])
    codewords[::7] = np.inf
    index, columns = pruning.index_of(codewords, groups=k), np.ascontiguousarray(codewords.T)
    per_codeword = np.empty((5, k + 1), np.int32)
    scratch = PassScratch(*scan_space(k, d), *per_codeword, np.empty(k), np.empty(k * d))
    candidates, found = scratch.candidates, scratch.distances

    def named(count):
        return sorted(zip(candidates[:count].tolist(), found[:count].tolist(), strict=True))

    for group, squares in enumerate(squared_distances(origins, codewords)):
        second = np.sqrt(np.sort(squares)[1])
        radius = group % 4 * second / 3
        near = np.flatnonzero(np.sqrt(squares) <= 1.001 * (second + 2 * radius))
        expected = list(zip(near.tolist(), squares[near].tolist(), strict=True))
        assert (
            named(pruning._ball_candidates(origins[group], radius, columns, found, candidates))
            == expected
        )
        count = pruning._ball_candidates_by_index(origins, group, radius, index, scratch)
        assert named(count) == expected
