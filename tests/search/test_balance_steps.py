import numpy as np
import pytest

from tests.support.naive import SHAPES, rows_of, squared_distances
from vqdesign.kernels.nearest import nearest
from vqdesign.search.balance.borders import _SOFTNESS, Jacobian, project
from vqdesign.search.balance.cells import Problem, VoronoiCells


@pytest.mark.parametrize("shape", SHAPES)
def test_labels_stay_exact_while_codewords_move(shape):
    rows, draws = rows_of(shape, 600, 2), np.random.default_rng(0)
    codebook = np.unique(rows[:40], axis=0)
    problem = Problem(rows, np.ones(600), 20.0, None, lambda points: points)
    cells = VoronoiCells(problem, codebook, np.zeros(len(codebook), bool), *nearest(rows, codebook))
    for count in (0, 1, 3, 3, 5, 40):
        which = draws.permutation(len(codebook))[:count]
        cells = cells.moved(which, rows[draws.integers(0, 600, len(which))])
        naive = squared_distances(rows, cells.codebook)
        assert np.array_equal(cells.labels, naive.argmin(axis=1))
        assert np.array_equal(cells.errors, naive.min(axis=1))


def test_the_projection_matches_a_dense_twin():
    draws, k, d = np.random.default_rng(0), 6, 3
    dense = draws.normal(size=(k, k, d)) * (draws.random((k, k, 1)) < 0.6)
    dense[np.arange(k), np.arange(k)] = 1
    mobility, excess, start = draws.random(k), draws.normal(size=k), draws.normal(size=(k, d))
    cells, codewords = np.nonzero(dense.any(axis=2))
    sparse = Jacobian(
        np.searchsorted(cells, np.arange(k + 1)), codewords.copy(), dense[cells, codewords]
    )
    moves, multipliers = start.copy(), np.zeros(k)
    project(sparse, mobility, excess, 2000, moves, multipliers)
    # These are the conditions for the optimum.
    assert np.allclose(moves, start - mobility[:, None] * np.tensordot(multipliers, dense, 1))
    give = _SOFTNESS * multipliers * (np.square(dense).sum(axis=2) @ mobility)
    over = excess + (dense * moves).sum(axis=(1, 2)) - give
    assert multipliers.min() >= 0 < multipliers.max()
    assert (over < 1e-9).all() and np.allclose(over * multipliers, 0)
