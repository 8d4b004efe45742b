"""Under --cosine and --rotate, neither verifier's bound is above the optimum of a tiny set."""

from decimal import Decimal, localcontext
from fractions import Fraction
from itertools import product

import numpy as np
import pytest

import vqdesign
from tests.support import exact
from vqdesign.codes.rotation import Rotated, Rotation
from vqdesign.codes.tables import compose
from vqdesign.data.sphere import unit_rows
from vqdesign.spec import Structure

SEEDS = range(12)


def bounds(x, weights, certificate):
    return [
        vqdesign.verify(x, certificate, weights=weights, reference=reference).lower_bound
        for reference in (False, True)
    ]


def best_of_length_one(x, weights, k):
    """A cell's best unit codeword leaves its SSE + its weight × (1 − |its centroid|)²."""

    def decimal(value):
        return Decimal(value.numerator) / value.denominator

    with localcontext(prec=80):
        errors = {}
        for mask, (centroid, sse) in exact.cells(x, weights).items():
            mass = sum(Decimal(w) for i, w in enumerate(weights) if mask >> i & 1)
            length = decimal(sum(value * value for value in centroid)).sqrt()
            errors[mask] = decimal(sse) + mass * (1 - length) ** 2
        least = min(sum(map(errors.get, cut)) for cut in exact.partitions(len(x), k))
        return least / sum(map(Decimal, weights))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_bound_for_unit_codewords(seed):
    """With one codeword the bound is all but exact, even for near or opposite directions."""
    rng, k = np.random.default_rng(seed), 1 + seed % 2
    spread, d = (1, 1e-3, 1e-7)[seed % 3], rng.integers(2, 12)
    x = (rng.normal(size=d) + spread * rng.normal(size=(6, d))) * 10 ** rng.uniform(-50, 50, (6, 1))
    weights = 10 ** rng.uniform(-3, 3, 6)
    if seed % 4 == 0:
        x[3:], weights[3:] = -x[:3], weights[:3]
    found = vqdesign.design(x, k, weights=weights, cosine=True, epsilon=1e-3, effort="fast")
    best = best_of_length_one(unit_rows(x), weights, k)
    for bound in bounds(x, weights, found.certificate):
        assert Decimal(bound) <= best
        assert k > 1 or bound > 0.999 * float(best)


def best_behind(matrix, x, weights):
    """Fit two tables of two values by least squares, for every choice of the rows' indices."""
    n, fits = len(x), []
    roots, centred = np.sqrt(weights).repeat(2), (x - x[0]).ravel()
    for choice in product(np.ndindex(2, 2), repeat=n - 1):
        picks = np.eye(4)[np.add([(0, 0), *choice], [0, 2])]  # from the tables to each row's c
        system = (matrix.T @ picks).reshape(2 * n, 4)
        tables = np.linalg.lstsq(system * roots[:, None], centred * roots, rcond=None)[0]
        fits.append((np.square((system @ tables - centred) * roots).sum(), picks @ tables))
    rational = np.vectorize(Fraction)
    chosen = rational(min(fits, key=lambda fit: fit[0])[1])
    gaps = rational(x) - rational(x[0]) - chosen @ rational(matrix)  # the tables absorb any shift
    return ((gaps * gaps).sum(axis=1) * rational(weights)).sum() / rational(weights).sum()


@pytest.mark.parametrize("seed", SEEDS)
def test_the_bound_behind_a_sheared_rotation(seed):
    rng = np.random.default_rng(seed)
    shear, offset = ((0, 0), (0, 1e12), (1e-9, 1e3), (1e-3, 0), (0.03, 0), (0.03, 3))[seed % 6]
    x, weights = rng.normal(size=(5, 2)) + offset, 10 ** rng.uniform(-1, 1, 5)
    matrix = np.array([[0.6, 0.8], [-0.8, 0.6]]) + shear * rng.uniform(-1, 1, (2, 2))
    tables = [vqdesign.design(axis, 2, weights=weights).codebook for axis in matrix @ x.T]
    code = Rotated(Rotation(matrix), compose(tables, Structure()))
    found, best = vqdesign.certify(x, code, 1e-6, weights=weights), best_behind(matrix, x, weights)
    for bound in bounds(x, weights, found.certificate):
        assert Fraction(bound) <= best
        assert shear > 1e-9 or offset > 1e3 or bound > 0.9 * best
