from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vqdesign
from tests.support.naive import SHAPES, rows_of
from vqdesign.data.training import training_set
from vqdesign.search.scalar import optimal_cuts
from vqdesign.streaming.scalar import _passed


def cell_errors(values, weights):
    """Return the exact error of each run of values, by its start and stop."""
    errors = {}
    for start in range(len(values)):
        mass = first = second = Fraction(0)
        for stop in range(start, len(values)):
            value, weight = Fraction(values[stop]), Fraction(weights[stop])
            mass, first, second = mass + weight, first + weight * value, second + weight * value**2
            errors[start, stop + 1] = float(second - first * first / mass)
    return errors


def assert_optimal_at_every_size(data):
    values, n = data.rows[:, 0], len(data.rows)
    errors, least = cell_errors(values, data.weights), [0.0] + [np.inf] * n
    for k in range(1, n + 1):
        least = [np.inf] + [min(least[j] + errors[j, i] for j in range(i)) for i in range(1, n + 1)]
        cuts, _ = optimal_cuts(values, data.weights, k)
        assert (len(cuts), cuts[0], cuts[-1]) == (k + 1, 0, n)
        assert sum(errors[run] for run in pairwise(cuts)) <= least[n] * (1 + 1e-10)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("spread", [0, 6])
def test_matches_naive_twin(shape, spread):
    weights = np.random.default_rng(1).lognormal(0, spread, 90)
    assert_optimal_at_every_size(training_set(rows_of(shape, 90, 1), weights))


@pytest.mark.parametrize("n", [4, 7, 60])
def test_even_spacing_where_many_sizes_tie(n):
    assert_optimal_at_every_size(training_set(np.arange(n)))


@given(st.lists(st.integers(-30, 30), min_size=1, max_size=25))
def test_small_whole_numbers(values):
    assert_optimal_at_every_size(training_set(values))


def test_a_guess_from_the_reduced_set_changes_nothing():
    data = training_set(rows_of("heavy tails", 60000, 1))
    cuts, _ = optimal_cuts(data.rows[:, 0], data.weights, 9)
    for effort in ("normal", "best"):
        assert vqdesign.design(data, 9, effort=effort).counts.tolist() == np.diff(cuts).tolist()


@pytest.mark.parametrize("count", [0, 1, 2, 3, 8, 21])
def test_streamed_values_find_their_runs(count):
    edges, values = np.arange(float(count)), np.arange(-2, 2 * count + 2) / 2
    assert np.array_equal(_passed(edges, values[:, None]), (edges <= values[:, None]).sum(axis=1))
