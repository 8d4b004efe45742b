import numpy as np
import pytest

from tests.support.naive import SHAPES, cell_moments, rows_of
from vqdesign.kernels.moments import centroids, moments


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("n", "d"), [(1, 1), (40, 3), (9000, 33)])
def test_match_naive_twin(shape, n, d):
    rows, weights = rows_of(shape, n, d), np.random.default_rng(0).uniform(0.1, 9, n)
    _, centre, error = cell_moments(rows, weights)
    close = {"rel": 1e-9, "abs": 1e-12 * np.abs(rows).max()}
    assert moments(rows, weights)[0] == pytest.approx(centre, **close)
    assert moments(rows, weights)[1] == pytest.approx(error, rel=1e-7, abs=0)
    labels = np.arange(n, dtype=np.int32) % 3
    means, masses = centroids(rows, weights, labels, 4)
    assert masses[3] == 0
    for cell in range(min(n, 3)):
        mass, centre, _ = cell_moments(rows[cell::3], weights[cell::3])
        assert masses[cell] == pytest.approx(mass)
        assert means[cell] == pytest.approx(centre, **close)


def test_a_row_that_outweighs_the_rest_is_the_centroid():
    rows, weights = rows_of("normal", 9, 3), np.array([1, 1, 1, 1, 1e40, 1, 1, 1, 1])
    assert moments(rows, weights)[0].tolist() == rows[4].tolist()
    assert centroids(rows, weights, np.zeros(9, np.int32), 1)[0].tolist() == [rows[4].tolist()]
