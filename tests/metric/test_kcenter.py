from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest

from tests.support.shapes import SHAPES, distances
from vqdesign.metric import prune
from vqdesign.metric.kcenter import k_center
from vqdesign.metric.rnet import Nets

ALGORITHMS = ["farthest", "prune"]


def tiny_set(seed):
    """Return nine rows at mixed scales, so that both the net step and the prune step occur."""
    random = np.random.default_rng(seed)
    steps = random.normal(size=(9, 1 + seed % 4)) * 10.0 ** random.integers(-6, 3, (9, 1))
    return steps.cumsum(axis=0)


def best_among_rows(rows, k):
    table = distances(rows, rows)
    return min(table[list(c)].min(axis=0).max() for c in combinations(range(len(rows)), k))


def best_on_a_line(values, k):
    """Return the exact optimum, with centres anywhere."""
    values = sorted(map(Fraction, values))
    return (
        min(
            max(
                values[b - 1] - values[a]
                for a, b in zip((0, *cuts), (*cuts, len(values)), strict=True)
            )
            for cuts in combinations(range(1, len(values)), k - 1)
        )
        / 2
    )


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("seed", range(12))
def test_radius_is_within_twice_the_enumerated_optimum(algorithm, seed):
    rows = tiny_set(seed)
    for k in range(1, len(rows)):
        found, best = k_center(rows, k, algorithm, seed), best_among_rows(rows, k)
        assert found.lower_bound <= best <= found.radius * (1 + 1e-14)
        assert found.radius <= 2 * found.lower_bound
        if rows.shape[1] == 1:
            assert found.lower_bound <= best_on_a_line(rows[:, 0], k)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("name", [name for name in SHAPES if name != "one row"])
@pytest.mark.parametrize("k", [1, 7, 60])
def test_radius_is_that_of_k_distinct_rows_and_has_witnesses(algorithm, name, k):
    rows = SHAPES[name]
    found = k_center(rows, k, algorithm)
    gaps = distances(rows, rows[found.indices]).min(axis=1)
    assert len(set(found.indices)) == k
    assert found.radius == pytest.approx(gaps.max(), rel=1e-13, abs=0)
    witnesses = rows[[*found.indices, gaps.argmax()]]
    assert distances(witnesses, witnesses)[np.triu_indices(k + 1, 1)].min() >= 2 * found.lower_bound


def test_rounding_never_lifts_a_tight_bound_above_the_optimum():
    random = np.random.default_rng(0)
    for rows in [np.array([[0.0, 0.0], [1.0, 1.0]]), *random.normal(size=(100, 2, 5))]:
        square = sum((Fraction(a) - Fraction(b)) ** 2 for a, b in rows.T)
        assert Fraction(2 * k_center(rows, 1).lower_bound) ** 2 <= square


def test_whole_numbers_give_an_exact_radius():
    assert k_center(np.array([[0.0, 0.0], [3.0, 4.0]]), 1).radius == 5


@pytest.mark.parametrize("k", [70, 71])
def test_as_many_centres_as_rows_give_radius_zero(k):
    found = k_center(SHAPES["simplex"], k)
    assert (found.indices.tolist(), found.radius, found.lower_bound) == (list(range(70)), 0, 0)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("k", [1, 2, 20])
def test_distances_that_underflow_still_give_k_rows(algorithm, k):
    rows = np.append(np.arange(50) * 1e-200, 1.0)[:, None]
    found = k_center(rows, k, algorithm)
    assert len(set(found.indices)) == k
    assert found.lower_bound == 0 or k == 1


@pytest.mark.parametrize("seed", range(12))
def test_decider_and_bracket_hold_the_enumerated_optimum(seed):
    rows = tiny_set(seed)
    for k in range(1, len(rows)):
        best = best_among_rows(rows, k)
        for radius in best * np.array([0.01, 0.4, 0.9, 1, 1.1, 2.5, 100]):
            low, high = prune.decide(Nets(rows), k, radius)
            assert low <= best <= high
            assert high <= radius or low > radius or high <= 4.26 * low
        low, high = prune.bracket(Nets(rows), k, seed)
        assert low <= best <= high <= 320 * low


@pytest.mark.parametrize("k", [3, 100, 19_000])
def test_rounds_of_net_and_prune_shrink_the_rows_geometrically(k, monkeypatch):
    random, sizes = np.random.default_rng(0), []
    rows = random.normal(size=(20_000, 2)) * 2.0 ** -random.uniform(0, 50, (20_000, 1))
    monkeypatch.setattr(prune, "Nets", lambda rows: sizes.append(len(rows)) or Nets(rows))
    for seed in range(5):
        prune.bracket(Nets(rows), k, seed)
    assert 0 < sum(sizes) / 5 < 4 * len(rows)
