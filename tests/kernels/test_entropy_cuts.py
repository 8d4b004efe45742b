import itertools

import numpy as np
import pytest

from vqdesign.kernels.elementary import power_of_2
from vqdesign.kernels.entropy_cuts import best_cuts


def cost(values, shares, cuts, multiplier):
    total = 0.0
    for a, b in itertools.pairwise(cuts):
        gaps, mass = values[a:b] - values[a], shares[a:b].sum()
        error = shares[a:b] @ np.square(gaps - shares[a:b] @ gaps / mass)
        total += error - multiplier * mass * np.log2(mass)
    return total


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("most", [None, 1, 3])
def test_no_partition_into_runs_costs_less(seed, most):
    rng = np.random.default_rng(seed)
    values = np.sort(rng.standard_t(2, 8)) + 1e9 * (seed % 2)
    shares = rng.dirichlet(np.full(8, 0.5))
    every = [
        [0, *inner, 8]
        for count in range(most or 8)
        for inner in itertools.combinations(range(1, 8), count)
    ]
    for multiplier in (0.0, 0.003, 0.1, 3.0):
        cuts = best_cuts(values, shares, multiplier, most)
        assert cuts.tolist() in every
        least = min(cost(values, shares, own, multiplier) for own in every)
        assert cost(values, shares, cuts, multiplier) == pytest.approx(least, rel=1e-9, abs=1e-14)


def test_powers_of_2():
    for x in (-900.25, -1.5, -1e-9, 0, 0.5, 3, 77.7):
        assert power_of_2(x) == pytest.approx(2.0**x, rel=1e-14)
