from fractions import Fraction

import numpy as np
import pytest

from tests.support.awkward import awkward_set
from tests.support.exact import optimum
from vqdesign.check.scalar import ScalarBound
from vqdesign.data.training import training_set
from vqdesign.errors import InputError
from vqdesign.proof.scalar import scalar_proof
from vqdesign.search.scalar import optimal_cuts


def proven(data, k):
    leaf = scalar_proof(data, k)
    return leaf.bound(data.rows, data.weights, k)


def least_penalised(values, weights, penalty):
    """Try every cell, in rational arithmetic."""
    pairs = [(Fraction(x), Fraction(w)) for x, w in zip(values, weights, strict=True)]
    least = [Fraction(0)]
    for end in range(len(pairs)):
        mass = first = second = 0
        costs = []
        for start in range(end, -1, -1):
            x, w = pairs[start]
            mass, first, second = mass + w, first + w * x, second + w * x * x
            costs.append(least[start] + second - first * first / mass)
        least.append(min(costs) + Fraction(penalty))
    return least[-1]


def test_the_found_penalty_proves_the_optimum_and_no_more():
    for seed in range(300):
        data, k, _ = awkward_set(seed, d=1)
        best = optimum(data.rows, data.weights, k)
        assert best * Fraction(1 - 1e-9) <= proven(data, k) <= best, seed


@pytest.mark.parametrize("seed", range(60))
def test_any_penalty_gives_what_the_exact_programme_gives_or_just_less(seed):
    data, k, rng = awkward_set(seed, d=1, most=70)
    values, k = data.rows[:, 0], 1 + k // 8
    penalty = float(optimal_cuts(values, data.weights, k)[1] * 10 ** rng.uniform(-3, 0.3))
    exact = max(least_penalised(values, data.weights, penalty) - k * Fraction(penalty), 0)
    bound = ScalarBound(penalty).bound(data.rows, data.weights, k)
    assert exact - (exact + Fraction(penalty)) / 10**9 <= bound <= exact


@pytest.mark.parametrize(
    ("values", "weights", "penalty"),
    [
        ([81.7, 92.8], [90, 6], 693.7493062499992),
        ([31.3, 98.6], [33, 24], 62996.22592421051),
        ([4.8, 8.4, 37.7], [83, 40, 78], 48101.414547935936),
        ([23.3, 67.4, 83.9], [88, 91, 76], 153653.91353323282),
    ],
)
def test_the_margin_covers_cells_whose_error_rounds_up(values, weights, penalty):
    """Without the margin, each of these bounds is above the optimum."""
    rows, weights = np.array(values)[:, None], np.array(weights, float)
    best = optimum(rows, weights, 1)
    assert best * Fraction(1 - 1e-12) <= ScalarBound(penalty).bound(rows, weights, 1) <= best


@pytest.mark.parametrize("k", [2, 300, 20_000])
@pytest.mark.parametrize("kind", ["offset", "outlier", "clusters", "density"])
def test_large_sets_are_proven_to_nine_digits(kind, k):
    rng = np.random.default_rng(0)
    x, grid = rng.normal(size=50_000), np.linspace(-30, 30, 50_000)
    data = training_set(
        *{
            "offset": (x + 1e9,),
            "outlier": (np.append(x, 1e30),),
            "clusters": (x + 1e8 * rng.integers(0, 300, len(x)),),
            "density": (grid, np.exp(-grid * grid / 2)),
        }[kind]
    )
    cuts, _ = optimal_cuts(data.rows[:, 0], data.weights, k)
    cells = zip(*(np.split(a, cuts[1:-1]) for a in (data.rows[:, 0], data.weights)), strict=True)
    sse = sum(w @ (v - v[0] - w @ (v - v[0]) / w.sum()) ** 2 for v, w in cells)
    assert sse * (1 - 1e-9) <= proven(data, k) <= sse


@pytest.mark.parametrize("penalty", [0.0, 5e-324, 1e300, 1.7e308])
def test_extreme_penalties_prove_nothing(penalty):
    assert ScalarBound(penalty).bound(np.arange(4.0)[:, None], np.ones(4), 2) == 0


@pytest.mark.parametrize("penalty", [-1.0, np.nan, np.inf, "1", np.ones(2), None])
def test_a_malformed_penalty_is_refused(penalty):
    with pytest.raises(InputError, match="penalty"):
        ScalarBound(penalty).bound(np.arange(4.0)[:, None], np.ones(4), 2)


@pytest.mark.parametrize("rows", [np.eye(3), np.array([[0.0], [2.0], [1.0]])])
def test_rows_that_are_not_ascending_scalars_are_refused(rows):
    with pytest.raises(InputError, match="malformed"):
        ScalarBound(1.0).bound(rows, np.ones(3), 2)
