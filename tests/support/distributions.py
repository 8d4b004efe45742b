"""Sources for tests, and slow, independent ways to integrate and to sample them."""

from decimal import Decimal, localcontext

import numpy as np

import vqdesign

GAUSSIAN_OPTIMA = {2: 0.3633802, 4: 0.1174818, 8: 0.03454776, 16: 0.009501008}
LAPLACIAN_OPTIMA = {2: 0.5, 4: 0.1761949, 8: 0.05447599}
LINE_MIXTURE = {"weights": [0.3, 0.7], "means": [-2, 1], "variances": [0.25, 1]}
PLANE_MIXTURE = {
    "weights": [0.5, 0.3, 0.2],
    "means": [[0, 0], [3, 1], [-1, 4]],
    "covariances": [[[1, 0.8], [0.8, 1]], [[0.5, -0.3], [-0.3, 1]], [[2, 0], [0, 0.01]]],
}
CASES = [
    ("gaussian", 1),
    (LINE_MIXTURE, 1),
    ("laplacian", 2),
    (PLANE_MIXTURE, 2),
    ("gauss-markov:-0.9", 3),
    ("uniform", 4),
]


def samples(name, d, n):
    """Draw from the distribution's definition."""
    draws = np.random.default_rng(0)
    if isinstance(name, dict):
        spreads = name.get("covariances") or np.reshape(name["variances"], (-1, 1, 1))
        parts = zip(name["weights"], np.reshape(name["means"], (-1, d)), spreads, strict=True)
        return np.vstack([draws.multivariate_normal(m, c, round(w * n)) for w, m, c in parts])
    if name == "uniform":
        return draws.random((n, d))
    if name == "laplacian":
        return draws.laplace(scale=0.5**0.5, size=(n, d))
    rows, rho = draws.normal(size=(n, d)), float(name.partition(":")[2] or 0)
    for axis in range(1, d):
        rows[:, axis] = rho * rows[:, axis - 1] + (1 - rho**2) ** 0.5 * rows[:, axis]
    return rows


def assert_matches_samples(distortion, name, codebook):
    rows = samples(name, codebook.shape[1], 400_000)
    errors = np.square(rows - codebook[vqdesign.encode(rows, codebook)]).sum(axis=1)
    assert abs(distortion - errors.mean()) < 4 * errors.std() / len(rows) ** 0.5


def exact_integrals(shape, low, high):
    """Return an interval's mass, mean, variance and the mean's distance to each end."""
    with localcontext(prec=200):
        low, high = Decimal(low), Decimal(high)
        ends = zip(_moments_from_zero(shape, low), _moments_from_zero(shape, high), strict=True)
        mass, first, second = (b - a for a, b in ends)
        mean = first / mass
        return [float(x) for x in (mass, mean, second / mass - mean**2, mean - low, high - mean)]


def _moments_from_zero(shape, end):
    x, sign = abs(end), Decimal(1).copy_sign(end)
    if shape == "uniform":
        moments = x, x**2 / 2, x**3 / 3
    elif shape == "laplacian":
        rate = Decimal(2).sqrt()
        tail = (-rate * x).exp() / 2
        half = Decimal("0.5")
        moments = (
            half - tail,
            half / rate - tail * (x + 1 / rate),
            half - tail * (x * x + rate * x + 1),
        )
    else:
        peak = 1 / (2 * Decimal("3.14159265358979323846264338327950288")).sqrt()
        height, series, term = peak * (-x * x / 2).exp(), Decimal(0), x
        for odd in range(3, 2000, 2):
            series, term = series + term, term * x * x / odd
        moments = height * series, peak - height, height * (series - x)
    return sign * moments[0], moments[1], sign * moments[2]
