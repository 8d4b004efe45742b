import numpy as np
import pytest

from vqdesign.kernels.eigen import symmetric_eigen


def matrices():
    rng = np.random.default_rng(0)
    for d, rank in ((1, 1), (2, 2), (3, 1), (17, 17), (60, 9), (90, 200)):
        factor = rng.normal(size=(rank, d)) * 0.8 ** np.arange(d)
        yield factor.T @ factor
    noise = rng.normal(size=(12, 12))
    yield from (np.zeros((4, 4)), np.eye(5), np.ones((7, 7)) * 1e200, (noise + noise.T) * 1e-200)


@pytest.mark.parametrize("matrix", list(matrices()))
def test_it_agrees_with_lapack(matrix):
    (values, axes), size = symmetric_eigen(matrix), np.abs(matrix).max() or 1
    assert np.allclose(values / size, np.linalg.eigvalsh(matrix / size)[::-1], rtol=0, atol=1e-12)
    assert np.allclose(axes @ axes.T, np.eye(len(matrix)), rtol=0, atol=1e-13)
    assert np.allclose(axes.T * (values / size) @ axes, matrix / size, rtol=0, atol=1e-12)
