"""Slow, obvious twins and test sets that several test modules share."""

import numpy as np


def squared_distances(rows, codebook):
    """Return the (n, K) squared distances, summed in column order."""
    total = np.zeros((len(rows), len(codebook)))
    for axis in range(rows.shape[1]):
        total += (rows[:, None, axis] - codebook[None, :, axis]) ** 2
    return total


def distortion(rows, codebook, weights=None):
    return np.average(squared_distances(rows, codebook).min(axis=1), weights=weights)


def cell_moments(rows, weights):
    """Return the weight, centroid and weighted squared error of the rows."""
    shifted = rows - rows[0]
    mean = np.average(shifted, axis=0, weights=weights)
    return weights.sum(), rows[0] + mean, weights @ ((shifted - mean) ** 2).sum(axis=1)


SHAPES = ("normal", "lattice", "offset", "tiny", "huge", "far clusters", "heavy tails")


def rows_of(shape, n, d, seed=0):
    """Return n rows of one of SHAPES, each hard on numerics in its own way."""
    draws = np.random.default_rng(seed)
    rows = draws.normal(size=(n, d))
    centres, cauchy = draws.normal(size=(3, d)), draws.standard_cauchy((n, d))
    return {
        "normal": rows,
        "lattice": np.round(rows * 9),
        "offset": rows + 1e9,
        "tiny": rows * 1e-60,
        "huge": rows * 1e60,
        "far clusters": rows + 1e8 * centres[np.arange(n) % 3],
        "heavy tails": cauchy * cauchy * cauchy,  # `**` differs between processors
    }[shape]
