import numpy as np
import pytest

from vqdesign.kernels.procrustes import nearest_orthogonal


def squares(d):
    full = np.random.default_rng(d).normal(size=(d, d))
    yield from (full, full * 1e150, full * 1e-150, np.zeros((d, d)), np.eye(d), np.ones((d, d)))
    yield from (full[:, : d // 2] @ full[: d // 2], full * 0.1 ** np.arange(d), np.eye(d, k=1))


@pytest.mark.parametrize("d", [1, 2, 3, 8, 17, 70])
def test_the_nearest_orthogonal_matrix_attains_the_sum_of_the_singular_values(d):
    for matrix in squares(d):
        found = nearest_orthogonal(matrix)
        assert np.allclose(found @ found.T, np.eye(d), rtol=0, atol=1e-13)
        best = np.linalg.svd(matrix, compute_uv=False).sum()
        assert (found * matrix).sum() == pytest.approx(best, rel=1e-6, abs=0)
