"""The kernels of the hierarchical search, each beside a naive twin."""

import numpy as np
import pytest

from vqdesign.data.hashing import hashes_of, shuffled_order
from vqdesign.progress import Task
from vqdesign.search.hierarchy import graph, passes, seeding, vectors
from vqdesign.search.hierarchy.cells import Level
from vqdesign.search.hierarchy.passes import Lists
from vqdesign.streaming.rounded import RoundedTable, round_piece

WIDTHS = [1, 31, 32, 75]


def rounded(x):
    out = vectors.new_vectors(*x.shape)
    vectors.round_rows(x, np.zeros(x.shape[1]), 1.0, out, 0)
    return out


def plain(v):
    return v.values * v.scales[:, None].astype(float)


def squared(a, b):
    return ((a[:, None] - b) ** 2).sum(axis=2)


def level_of(n, d, k):
    draws = np.random.default_rng(d)
    rows = rounded(draws.normal(size=(n, d)) / 64)
    level = Level(rows, draws.integers(1, 4, n).astype(float), shuffled_order(n), Task())
    level.labels[:], level.parents = np.arange(n) % k, np.zeros(k, np.int32)
    level.recentre()
    return level


def error_of(x, weights, labels):
    cells = [labels == label for label in np.unique(labels)]
    gaps = [x[own] - np.average(x[own], 0, weights[own]) for own in cells]
    return sum(weights[own] @ (gap**2).sum(axis=1) for own, gap in zip(cells, gaps, strict=True))


@pytest.mark.parametrize("d", WIDTHS)
def test_a_row_is_rounded_to_half_of_its_own_step(d):
    x = np.random.default_rng(0).normal(size=(40, d)) * np.logspace(-9, 0, 40)[:, None]
    x[0], origin, out = 3.0, np.full(d, 3.0), vectors.new_vectors(41, d)
    x[1:] += origin
    vectors.round_rows(x, origin, 0.25, out, 1)
    gaps = np.abs(plain(out)[1:, :d] - (x - origin) / 4)
    assert (gaps <= 0.5001 * out.scales[1:, None]).all()
    assert not out.values[:, d:].any()
    assert np.linalg.norm(out.values[2:], axis=1) == pytest.approx(vectors.LENGTH, abs=5)
    assert out.norms == pytest.approx((plain(out) ** 2).sum(axis=1), rel=1e-6, abs=0)


@pytest.mark.parametrize("d", WIDTHS)
@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (7, 21), (16, 64)])
def test_products_are_exact(d, rows, columns):
    draws = np.random.default_rng(1)
    v, batch = rounded(draws.normal(size=(90, d))), vectors.new_batch(columns)
    listed = draws.integers(90, size=rows + 9).astype(np.int32)
    batch.columns[:columns] = chosen = draws.integers(90, size=columns)
    vectors.set_columns(batch, v, columns)
    vectors.multiply(batch, v.values, listed, 2, rows + 2, v.values, columns)
    whole = v.values.astype(np.int64)
    assert np.array_equal(batch.products[:rows, :columns], whole[listed[2:-7]] @ whole[chosen].T)


def test_a_shuffle_is_a_permutation_whose_start_is_spread():
    order = shuffled_order(10_000)
    assert sorted(order) == list(range(10_000))
    assert np.bincount(order[:1000] // 2500) == pytest.approx(250, abs=60)


def test_rows_are_listed_by_label_in_their_order():
    rows, labels = shuffled_order(50), (np.arange(50) % 7 * 2).astype(np.int32)
    lists = passes.by_label(rows, labels, 14)
    assert np.array_equal(lists.items, rows[np.argsort(labels[rows], kind="stable")])
    assert np.array_equal(np.diff(lists.starts), np.bincount(labels, minlength=14))


@pytest.mark.parametrize("d", WIDTHS)
def test_means_and_errors(d):
    level = level_of(200, d, 9)
    x, w = plain(level.rows), level.weights
    means = np.array([np.average(x[cell::9], 0, w[cell::9]) for cell in range(9)])
    assert level.means.points == pytest.approx(means, abs=1e-7)
    errors = ((x - means[level.labels]) ** 2).sum(axis=1)
    assert level.errors() == pytest.approx(np.bincount(level.labels, w * errors), rel=1e-5)


@pytest.mark.parametrize("d", WIDTHS[1:])
def test_moved_codewords_get_their_errors_and_their_nearest_rows(d):
    level = level_of(200, d, 9)
    level.means.points[:8, :d] += np.random.default_rng(1).normal(size=(8, d)) / 256
    level.means.points[8, :d] = 0.1  # so far off that all its rows would leave
    gaps, before = squared(plain(level.rows), level.means.points), level.labels.copy()
    level.remeasure()
    assert level.choices.errors == pytest.approx(gaps[np.arange(200), before], rel=1e-5)
    level.reassign(level.graph(9, 9, hartigan=False), 9)
    assert np.array_equal(level.labels == 8, before == 8)
    others = np.flatnonzero(before != 8)
    assert gaps[others, level.labels[others]] == pytest.approx(gaps[others].min(axis=1), rel=1e-3)


@pytest.mark.parametrize("d", WIDTHS[1:])
def test_a_pass_finds_the_best_other_cell_and_lowers_the_error(d):
    level = level_of(300, d, 21)
    x, w, before = plain(level.rows), level.weights, level.labels.copy()
    masses, counts = level.means.masses.copy(), level.means.counts.copy()
    costs = squared(x, level.means.points) * masses / (masses + (masses / counts)[before, None])
    costs[np.arange(300), before] = np.inf
    level.improve(level.graph(21, 21), 21, 0.0)
    assert costs[np.arange(300), level.choices.targets] == pytest.approx(costs.min(1), rel=1e-3)
    assert level.choices.costs == pytest.approx(costs.min(axis=1), rel=1e-3)

    expected = before.copy()
    for row in passes.by_label(level.active, before, 21).items:
        tried = expected.copy()
        tried[row], mass = level.choices.targets[row], masses[before[row]]
        wanted = level.choices.errors[row] * mass > level.choices.costs[row] * (mass - w[row])
        if wanted and error_of(x, w, tried) < error_of(x, w, expected):
            expected = tried
    assert np.array_equal(level.labels, expected)
    assert (expected != before).any()
    shifted = level.means.points.copy()
    level.recentre()
    assert shifted == pytest.approx(level.means.points, abs=1e-6)


@pytest.mark.parametrize("degree", [1, 10, 70])
def test_neighbours_are_the_nearest_cousins_in_order(degree):
    draws = np.random.default_rng(2)
    v = rounded(draws.normal(size=(90, 40)) / 64)
    errors, factors = draws.uniform(0.5, 1, (2, 90)) * [[0.01], [1]]
    errors, factors = errors.astype(np.float32), factors.astype(np.float32)
    children = passes.by_label(np.arange(90, dtype=np.int32), np.arange(90, dtype=np.int32) % 3, 3)
    above = Lists(np.array([0, 2, 1, 2, 0, 1], np.int32), np.array([0, 2, 3, 6]))
    cousins = graph.cousins_of(children, above, 50)
    found = graph.neighbours(v, errors, factors, children, cousins, degree)
    costs = (squared(plain(v), plain(v)) + errors[:, None]) * factors
    for own in range(90):
        near = above.items[above.starts[own % 3] : above.starts[own % 3 + 1]]
        others = [c for c in np.concatenate([np.arange(p, 90, 3) for p in near])[:50] if c != own]
        first, *listed = found.items[found.starts[own] : found.starts[own + 1]]
        assert first == own
        assert len(set(listed) & set(others)) == len(listed)
        best = np.sort(costs[own, others])[: degree - 1]
        assert costs[own, listed] == pytest.approx(best, rel=2e-3)


def test_each_distinct_cluster_gets_a_seed_even_a_single_far_row():
    draws = np.random.default_rng(3)
    truth = np.append(np.arange(999) % 5, 5)
    x = np.eye(32)[truth] * np.where(truth == 5, 0.9, 0.03)[:, None]
    x += draws.normal(size=x.shape) * 1e-5
    v, members = rounded(x), Lists(shuffled_order(1000), np.array([0, 1000]))
    seeds, left = seeding.seeds_for(v, np.ones(1000), v.norms, members, np.array([0, 6]), 16)
    assert sorted(truth[seeds]) == list(range(6))
    assert left[0] < 1e-3


def test_equal_rows_give_distinct_seeds():
    v, members = rounded(np.zeros((9, 4))), Lists(shuffled_order(9), np.array([0, 9]))
    seeds, _ = seeding.seeds_for(v, np.ones(9), v.norms, members, np.array([0, 9]), 4)
    assert sorted(seeds) == list(range(9))


@pytest.mark.parametrize("k", [5, 6, 17, 60, 111])
def test_shares_add_up_and_follow_the_errors(k):
    errors, most = np.array([4.0, 4, 0, 16, 1e9]), np.array([30, 30, 9, 40, 2])
    shares = seeding.share_out(k, errors, most, 2)
    assert shares.sum() == k
    assert ((shares >= 1) & (shares <= most)).all()
    assert k != 60 or shares.tolist() == [14, 14, 1, 29, 2]


def test_a_table_merges_repeats_in_any_order_even_if_hashes_collide():
    x = np.random.default_rng(4).normal(size=(300, 5)) / 16
    picks, hashes, taken = np.arange(900) % 300, hashes_of(x) & np.uint64(63), []
    for listed in (picks, picks[::-1]):
        table = RoundedTable(5, 10, 2.0**-50)
        for own in np.array_split(listed, 7):
            table.add(round_piece(x[own], own / 4 + 1, hashes[own], np.zeros(5), 1.0))
        rows = table.take(np.zeros(5), 1.0)
        taken.append((plain(rows.vectors)[rows.order, :5], rows.weights[rows.order]))
    assert all(map(np.array_equal, *taken))
    matches = squared(taken[0][0], x).argmin(axis=1)
    assert sorted(matches) == list(range(300))
    assert np.array_equal(taken[0][1], 3 * (matches / 4 + 1))
