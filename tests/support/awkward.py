"""Tiny training sets of the kinds that break rounding, drawn from a seed."""

import numpy as np

from vqdesign.data.training import training_set


def awkward_set(seed, d=None, most=8):
    """Return a set of at least two distinct rows, a K below their number, and the generator."""
    rng = np.random.default_rng(seed)
    n, d = rng.integers(3, most + 1), d or rng.choice([1, 2, 3, 9])
    rows = [
        rng.normal(size=(n, d)),
        rng.integers(0, 3, (n, d)).astype(float),  # repeats and ties
        rng.normal(size=(n, 1)) * rng.normal(size=d),  # collinear
        rng.standard_cauchy((n, d)) ** 3,
        rng.normal(size=(n, d)) + 1e9 * rng.integers(0, 3, (n, 1)),
    ][rng.integers(5)]
    rows[0] = rows[1] + 1
    rows = (rows + rng.choice([0, 0, 1e12])) * rng.choice([1, 1, 1e-90, 1e70])
    weights = [np.ones(n), rng.integers(1, 9, n), 10 ** rng.uniform(-12, 12, n)][rng.integers(3)]
    data = training_set(rows, weights * rng.choice([1, 1, 1e-50, 1e50]))
    return data, int(rng.integers(1, len(data.rows))), rng
