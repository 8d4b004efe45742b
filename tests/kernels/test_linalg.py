import numpy as np
import pytest

from vqdesign.kernels.linalg import (
    cholesky,
    orthonormalise,
    pack_panels,
    panel_product,
    principal_axes,
    product,
    solve_normal_equations,
    solve_tridiagonal,
)


@pytest.mark.parametrize(("n", "inner", "m"), [(1, 1, 1), (7, 3, 9), (70, 1100, 35), (0, 2, 2)])
def test_terms_are_added_in_turn(n, inner, m):
    rng = np.random.default_rng(0)
    left, right, start = rng.normal(size=(inner, n)).T, rng.normal(size=(inner, m)), rng.random(m)
    expected = np.tile(start, (n, 1))
    for term in range(inner):
        expected += left[:, term, None] * right[term]
    assert np.array_equal(product(left, right, start), expected)


def gram(n, seed=0):
    rows = np.random.default_rng(seed).normal(size=(3 * n, n))
    return product(rows.T, rows)


@pytest.mark.parametrize(("n", "d", "m"), [(1, 1, 1), (7, 3, 17), (131, 40, 32)])
def test_packed_vectors_give_the_same_bits(n, d, m):
    rng = np.random.default_rng(0)
    rows, vectors = rng.normal(size=(n, d)), rng.normal(size=(m, d))
    found = panel_product(rows, pack_panels(vectors))
    assert np.array_equal(found[:, :m], product(rows, vectors.T))
    assert not found[:, m:].any()


@pytest.mark.parametrize("n", [1, 2, 9])
def test_factorisations_agree_with_lapack(n):
    matrix = gram(n)
    values, axes = principal_axes(matrix)
    assert np.allclose(values, np.linalg.eigvalsh(matrix)[::-1])
    assert np.allclose(axes.T * values @ axes, matrix)
    assert np.allclose(np.abs(orthonormalise(matrix.copy())), np.abs(np.linalg.qr(matrix)[0].T))
    assert cholesky(factor := matrix.copy())
    assert np.allclose(np.triu(factor), np.linalg.cholesky(matrix).T)
    assert not cholesky(matrix - 1.01 * values[-1] * np.eye(n))


def test_normal_equations_skip_a_dependent_column():
    rng = np.random.default_rng(0)
    inputs, wanted = rng.normal(size=(30, 3)), rng.normal(size=(30, 2))
    repeated = inputs[:, [0, 1, 0, 2]]
    systems = (repeated.T @ np.hstack([repeated, wanted]))[None].copy()
    solve_normal_equations(systems)
    expected = np.insert(np.linalg.lstsq(inputs, wanted, rcond=None)[0], 2, 0, axis=0)
    assert np.allclose(systems[0, :, 4:], expected)


@pytest.mark.parametrize("n", [1, 2, 20])
def test_a_tridiagonal_system_is_solved_if_positive_definite(n):
    rng = np.random.default_rng(0)
    diagonal, beside, right = 2 + rng.random(n), rng.uniform(-1, 1, n - 1), rng.normal(size=n)
    matrix = np.diag(diagonal) + np.diag(beside, 1) + np.diag(beside, -1)
    assert np.allclose(solve_tridiagonal(diagonal, beside, right), np.linalg.solve(matrix, right))
    assert solve_tridiagonal(diagonal - 3, beside, right) is None
