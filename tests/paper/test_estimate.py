from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.exact import optimum
from tests.support.weighted_sets import weighted_sets
from vqdesign.data.training import training_set
from vqdesign.paper.estimate import estimate


@settings(max_examples=80)
@given(weighted_sets(2, 8), st.integers(1, 4))
def test_lemma_1_brackets_the_optimum(data, k):
    best = optimum(data.rows, data.weights, k) / data.total_weight
    n = data.total_weight / data.weights.min()
    found = estimate(data, k)
    assert found.lower_bound <= best <= found.upper_bound <= 4 * n * best


def test_estimate_is_the_square_of_the_k_center_radius():
    found = estimate(training_set([0, 3, 100, 103]), 2)
    assert 9 <= found.upper_bound < 9.000001
    assert found.lower_bound == 9 / 16


def test_k_distinct_rows_have_no_distortion():
    found = estimate(training_set([0, 0, -0.0, 5, 5, 9]), 3)
    assert (found.lower_bound, found.upper_bound) == (0, 0)
