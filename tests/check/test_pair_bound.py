from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from tests.support.awkward import awkward_set
from tests.support.exact import optimum
from vqdesign.check.near_pairs import near_pairs
from vqdesign.check.pairs import PairBound, member_weights
from vqdesign.errors import InputError


def naive_bound(leaf, rows, weights, k):
    result, weights = 0.0, weights / np.bincount(leaf.members, minlength=len(rows)).clip(1)
    for group in np.split(np.arange(len(leaf.members)), np.cumsum(leaf.sizes)[:-1]):
        lifts, prices = (leaf.lifts[group] - 128.0) * leaf.units[group, None], leaf.prices[group]
        points, w = np.hstack([rows[leaf.members[group]], lifts]), weights[leaf.members[group]]
        terms = prices + prices[:, None] - ((points - points[:, None]) ** 2).sum(2) / 2
        loads = sorted(np.maximum(terms, 0) @ w, reverse=True)
        result += max(w @ (2 * prices - (lifts**2).sum(1)) - sum(loads[:k]), 0)
    return result


def any_leaf(rng, n, scale, groups=1):
    members = rng.permutation(n)[: rng.choice([n, n, n - 1])].astype(np.int32)
    members = np.append(members, members[: rng.choice([0, 0, 1, n])])  # rows that are shared
    sizes = np.unique(rng.integers(0, groups, len(members)), return_counts=True)[1]
    lifts = rng.integers(0, 256, (len(members), rng.integers(3)), np.uint8)
    prices = scale * rng.uniform(-0.1, 1, len(members))
    return PairBound(
        members, sizes, prices, lifts, np.sqrt(scale) * rng.uniform(0, 3e-3, len(members))
    )


@pytest.mark.parametrize("d", [1, 5, 33])
@pytest.mark.parametrize("sizes", [[1], [64], [65], [3, 130, 1, 200, 50]])
def test_near_pairs_match_a_naive_twin(sizes, d):
    rng, n = np.random.default_rng(d), sum(sizes)
    points = rng.normal(size=(n, d)) + np.arange(n)[:, None] / 20
    reach, group = rng.uniform(-0.2, 1, n) * d, np.repeat(np.arange(len(sizes)), sizes)
    halves = ((points - points[:, None]) ** 2).sum(2) / 2
    wanted = np.triu((halves < reach + reach[:, None]) & (group == group[:, None]), 1)
    i, j, found = map(np.concatenate, zip(*near_pairs(points, reach, np.array(sizes)), strict=True))
    assert np.array_equal(np.sort(i * n + j), np.flatnonzero(wanted))
    assert found == pytest.approx(halves[i, j], rel=1e-13)


@pytest.mark.parametrize("seed", range(10))
def test_the_bound_is_just_below_its_formula(seed):
    rng = np.random.default_rng(seed)
    rows, weights = rng.normal(size=(300, 6)), rng.uniform(0.5, 2, 300)
    leaf = any_leaf(rng, 300, 1.0, groups=1 + seed % 4)
    naive = naive_bound(leaf, rows, weights, 3)
    assert 0 < naive * (1 - 1e-11) < leaf.bound(rows, weights, 3) < naive


def test_arbitrary_fields_never_pass_the_optimum():
    telling = 0
    for seed in range(300):
        data, k, rng = awkward_set(seed)
        best = optimum(data.rows, data.weights, k)
        for scale in float(best) / data.total_weight * 10 ** rng.uniform(-1, 2, 30):
            leaf = any_leaf(rng, len(data.rows), scale, groups=rng.choice([1, 1, 2]))
            bound = leaf.bound(data.rows, data.weights, k)
            assert 0 <= bound <= best, seed
            telling += bound > best / 2
    assert telling > 20


@pytest.mark.parametrize("weight", [1.0, 0.1, 1.5e-323, 5e-324])
@pytest.mark.parametrize("places", [1, 2, 3, 10])
def test_a_shared_row_has_no_more_weight_in_all_its_places_than_it_has(weight, places):
    shares = member_weights(np.array([weight]), np.zeros(places, np.int32))
    assert 0 <= Fraction(weight) - sum(map(Fraction, shares)) <= 1e-15 * weight + 1e-322


@pytest.mark.parametrize("price", [1e3, 1e12, 1e17, 1e300])
def test_huge_multipliers_gain_nothing_from_rounding(price):
    """With one codeword and equal loads the formula is exact, however much cancels in it."""
    for seed in range(50):
        rng = np.random.default_rng(seed)
        rows, weights = np.eye(5) * rng.uniform(1, 2), np.full(5, rng.uniform(1, 2))
        members, lifts = np.arange(5, dtype=np.int32), np.zeros((5, 0), np.uint8)
        leaf = PairBound(
            members, np.array([5]), np.full(5, price * rng.random()), lifts, np.ones(5)
        )
        assert leaf.bound(rows, weights, 1) <= optimum(rows, weights, 1)


@pytest.mark.parametrize(
    "fields",
    [
        {"members": np.array([0, 1, 3], np.int32)},
        {"members": np.array([0, 1, -1], np.int32)},
        {"members": np.zeros(0, np.int32)},
        {"members": np.arange(3.0)},
        {"sizes": np.array([2])},
        {"sizes": np.array([4, -1])},
        {"sizes": np.array([2**63 - 1, 2**63 - 1, 5])},
        {"sizes": 3},
        {"prices": np.ones(2)},
        {"prices": np.array([1, np.nan, 1])},
        {"prices": np.array([1, -np.inf, 1])},
        {"lifts": np.ones(3, np.uint8)},
        {"lifts": np.full((3, 1), np.nan, np.float32)},
        {"units": np.full(3, np.inf)},
        {"units": 1.0},
    ],
)
def test_malformed_fields_are_refused(fields):
    members, lifts = np.arange(3, dtype=np.int32), np.full((3, 1), 128, np.uint8)
    leaf = PairBound(members, np.array([3]), np.full(3, 0.5), lifts, np.ones(3))
    assert leaf.bound(np.eye(3), np.ones(3), 2) == pytest.approx(1)
    with pytest.raises(InputError, match="malformed"):
        replace(leaf, **fields).bound(np.eye(3), np.ones(3), 2)
