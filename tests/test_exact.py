from fractions import Fraction

import numpy as np
import pytest

from tests.support.exact import cells, optimum, partitions, sse


def test_optimum_of_a_worked_example():
    rows, weights = [[0.0], [1.0], [10.0]], [1.0, 2.0, 5.0]
    assert optimum(rows, weights, 2) == Fraction(2, 3)
    assert optimum(rows, weights, 3) == optimum(rows, weights, 4) == 0
    assert optimum(rows, weights, 1) == sse(rows, weights, [[6.5]])


def test_partitions_are_counted_by_the_bell_numbers():
    assert [len(set(partitions(n, n))) for n in range(1, 7)] == [1, 2, 5, 15, 52, 203]


@pytest.mark.parametrize("k", [1, 2, 3, 6])
def test_optimum_is_the_least_over_all_partitions(k):
    random = np.random.default_rng(k)
    rows, weights = random.normal(size=(6, 2)), random.uniform(0.1, 3, 6)
    table = cells(rows, weights)
    listed = min(sum(table[cell][1] for cell in cut) for cut in partitions(6, k))
    assert optimum(rows, weights, k) == listed
