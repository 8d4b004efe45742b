"""Generated weighted sets in one to three dimensions, for the theorems about the data net."""

import numpy as np
from hypothesis import strategies as st

from tests.support.shapes import squares
from vqdesign.data.training import training_set
from vqdesign.paper.estimate import estimate
from vqdesign.paper.net import net
from vqdesign.paper.partition import partition
from vqdesign.paper.reduce import reduce

SHAPES = {
    "normal": lambda rng, n, d: rng.normal(size=(n, d)),
    "lattice": lambda rng, n, d: rng.integers(0, 3 + int(n ** (1 / d)), (n, d)).astype(float),
    "heavy tail": lambda rng, n, d: rng.standard_cauchy((n, d)),
    "clumps": lambda rng, n, d: 1e4 * rng.integers(0, 2, (n, d)) + rng.normal(size=(n, d)),
    "scales": lambda rng, n, d: rng.normal(size=(n, d)) * 10.0 ** rng.integers(-3, 3, (n, 1)),
    "line": lambda rng, n, d: rng.normal(size=(n, 1)) * np.arange(d, 0, -1),
    "offset": lambda rng, n, d: 1e6 + rng.normal(size=(n, d)),
}
WEIGHTS = {
    "equal": lambda rng, n: np.ones(n),
    "counts": lambda rng, n: rng.integers(1, 9, n).astype(float),
    "spread": lambda rng, n: 10.0 ** rng.uniform(-3, 3, n),
}


@st.composite
def weighted_sets(draw, least, most, dimensions=(1, 2, 3)):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, d = int(rng.integers(least, most + 1)), rng.choice(dimensions)
    shape, weights = rng.choice(list(SHAPES)), rng.choice(list(WEIGHTS))
    return training_set(SHAPES[shape](rng, n, int(d)), WEIGHTS[weights](rng, n))


def cells_of(data, k, epsilon):
    return partition(data, estimate(data, k), k, epsilon)


def net_and_reduced(data, k, epsilon):
    points = net(cells_of(data, k, epsilon), epsilon)
    return points, reduce(data, points)


def error_of(weighted, codebook):
    return (weighted.weights * squares(weighted.rows, codebook).min(axis=1)).sum()


def assert_least_cost(rows, found, points, penalties):
    """Each found point is one of `points` with the least distance plus penalty from its row."""
    for row, point in zip(rows, found, strict=True):
        costs = np.linalg.norm(points - row, axis=1) + penalties
        (same,) = np.nonzero((points == point).all(axis=1))
        assert costs[same].min() <= costs.min() * (1 + 1e-9) + 4 * np.spacing(np.abs(row).max())
