from contextlib import closing, suppress
from dataclasses import astuple
from operator import itemgetter

import numpy as np
import pytest

from tests.support.awkward import awkward_set
from tests.support.exact import optimum
from vqdesign import InputError, design
from vqdesign.data.training import training_set
from vqdesign.effort import Effort
from vqdesign.kernels.nearest import nearest
from vqdesign.kernels.pool import using_threads
from vqdesign.kernels.simd import aligned_zeros
from vqdesign.proof.pairs import ascent as pairs_ascent
from vqdesign.proof.pairs.plan import Plan
from vqdesign.proof.pairs.search import PairSearch
from vqdesign.proof.pairs.sums import PairSums, move_factors, remove_factor_distances

RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=(600, 10))


def pair_leaves(data, codebook):
    with np.errstate(all="ignore"):
        search = PairSearch(data, codebook, Effort.FAST)
        yield from search.fallback_bounds()
        for plan in search.plans:
            yield from search.bounds(plan)


def best_leaf(data, codebook, enough=np.inf):
    best = 0.0, None
    with closing(pair_leaves(data, codebook)) as bounds:
        for leaf in bounds:
            with suppress(InputError):
                found = leaf.bound(data.rows, data.weights, len(codebook)), leaf
                best = max(best, found, key=itemgetter(0))
            if best[0] >= enough:
                break
    return best


def ratio_of(data, k, goal=1.0):
    codebook = design(data, k, effort="best" if len(data.rows) < 1000 else "fast").codebook
    sse = data.weights @ nearest(data.rows, codebook)[1]
    bound, leaf = best_leaf(data, codebook, sse / goal)
    return sse / bound, leaf


def test_optimised_bounds_are_positive_and_never_pass_the_optimum():
    shares = []
    for seed in range(100):
        data, k, _ = awkward_set(seed)
        best = optimum(data.rows, data.weights, k)
        codebook = data.rows[:k] if seed % 4 == 0 else design(data, k).codebook
        bound, _ = best_leaf(data, codebook)
        assert 0 < bound <= best, seed
        shares.append(bound / best)
    assert np.median(shares) > 0.99


@pytest.mark.parametrize(
    ("rows", "weights", "k", "goal"),
    [
        (NORMAL, None, 8, 1.2),
        (NORMAL + 1e12, None, 8, 1.2),
        (NORMAL * 1e-95, None, 8, 1.2),
        (NORMAL * 1e95, None, 8, 1.2),
        (np.vstack([NORMAL, np.full(10, 1e50)]), None, 9, 1.2),
        (NORMAL + 1e10 * RNG.integers(0, 8, (600, 1)), None, 8, 1.01),
        (NORMAL, None, 300, 1.1),
        (RNG.standard_cauchy((600, 10)), None, 20, 1.3),
        (NORMAL, 10 ** RNG.uniform(-8, 8, 600), 20, 1.2),
        (np.eye(100), None, 7, 1.01),
    ],
)
def test_hard_sets_get_a_good_ratio(rows, weights, k, goal):
    assert 1 <= ratio_of(training_set(rows, weights), k, goal)[0] <= goal


@pytest.mark.parametrize("merges", [1, 10])
def test_k_near_n_proves_the_cost_of_the_cheapest_merges(merges):
    twins = NORMAL[:merges] + np.random.default_rng(4).normal(size=(merges, 10)) / 10
    data, best = (
        training_set(np.vstack([NORMAL, twins])),
        ((twins - NORMAL[:merges]) ** 2).sum() / 2,
    )
    assert 0.999 * best <= best_leaf(data, NORMAL, 0.999 * best)[0] <= best


def test_rare_outliers_are_not_spread_over_the_groups():
    rng = np.random.default_rng(1)
    rows = np.vstack([rng.normal(size=(60_000, 6)), 1e4 * rng.normal(size=(60, 6))])
    assert ratio_of(training_set(rows), 12, 1.5)[0] <= 1.5


def test_pairs_too_many_to_keep_are_streamed(monkeypatch):
    monkeypatch.setattr(pairs_ascent, "MOST_PAIRS", 30_000)
    assert ratio_of(training_set(NORMAL), 8, 1.5)[0] <= 1.5


def test_threads_change_no_bits():
    data, results = training_set(np.random.default_rng(2).normal(size=(6000, 7))), []
    for threads in (1, 3):
        with using_threads(threads):
            ratio, leaf = ratio_of(data, 24)
        results.append((ratio, [np.asarray(field).tobytes() for field in astuple(leaf)]))
    assert results[0] == results[1]
    assert leaf.units.any() and len(leaf.sizes) > 1


def test_sharing_the_rows_of_sparse_cells_keeps_small_groups_useful():
    rng = np.random.default_rng(0)
    data = training_set(rng.normal(size=(6000, 10)) * rng.lognormal(0, 1, (6000, 1)))
    result = design(data, 16)
    with np.errstate(all="ignore"):
        (leaf,) = PairSearch(data, result.codebook, Effort.FAST).bounds(Plan(6000, 32, 0, 1.0))
    assert len(leaf.members) > 6000
    assert result.distortion * 6000 < 1.6 * leaf.bound(data.rows, data.weights, 16)


def test_the_move_of_the_factors_matches_a_naive_twin():
    rng = np.random.default_rng(0)
    (lifts, speeds, slopes), (own, rates, trusted) = rng.normal(size=(3, 9, 16)), rng.random((3, 9))
    whole, squares = slopes + own[:, None] * lifts, np.empty(9)
    steps = np.minimum(rates, np.sqrt(trusted / (whole**2).sum(1)))[:, None] * whole
    expected = lifts + 0.65 * speeds - steps
    move_factors(lifts, speeds, slopes, own, rates, trusted, squares)
    assert lifts == pytest.approx(expected)
    assert squares == pytest.approx((expected**2).sum(1))


def test_the_pair_sums_match_a_naive_twin():
    rng, lifts = np.random.default_rng(3), aligned_zeros((70, 16))
    lifts += rng.normal(size=lifts.shape)
    rows, (prices, opened, w) = rng.normal(size=(70, 3)), rng.random((3, 70))
    i, j = (index.astype(np.int32) for index in np.triu_indices(70, 1))
    points = np.hstack([rows, lifts])
    halves = ((points[i] - points[j]) ** 2).sum(1) / 2
    remove_factor_distances(i, j, halves, lifts)
    tally = PairSums(prices, opened, w, lifts, moving=True)
    tally.add((i, j, halves))
    terms = prices + prices[:, None] - ((rows - rows[:, None]) ** 2).sum(2) / 2 + lifts @ lifts.T
    positive = (terms > 0) & ~np.eye(70, dtype=bool)
    assert tally.load == pytest.approx(terms * positive @ w)
    assert tally.mass == pytest.approx(positive @ w)
    assert tally.squares == pytest.approx(positive @ w**2)
    assert tally.cover == pytest.approx(positive @ (w * opened))
    assert tally.slope == pytest.approx((positive * w * (opened + opened[:, None]) / 2) @ lifts)
