"""Small sets that are hard on trees and grids, and distances worked out the slow way."""

import numpy as np


def _shapes():
    random = np.random.default_rng(0)
    halvings = 2.0 ** -np.arange(51)
    return {
        "one row": np.array([[3.0, 4.0]]),
        "line": random.normal(size=(300, 1)),
        "plane": random.normal(size=(900, 2)),
        "lattice": np.indices((9, 9, 9)).reshape(3, -1).T.astype(float, order="C"),
        "clusters": (random.normal(size=(12, 1, 5)) * 50 + random.normal(size=(12, 60, 5))).reshape(
            -1, 5
        ),
        "offset": 1e9 + random.normal(size=(400, 3)),
        "tiny": 1e-90 * random.normal(size=(200, 2)),
        "huge": 1e90 * random.normal(size=(200, 2)),
        "spread": (random.normal(size=(10, 51, 2)) * halvings[:, None]).reshape(-1, 2),
        "mirrored spread": np.append(halvings, -halvings)[:, None],
        "simplex": np.eye(70),
        "wide": random.normal(size=(700, 40)),
    }


SHAPES = _shapes()


def squares(a, b):
    """Return every squared distance, adding the axes in order."""
    return sum((a[:, None, axis] - b[None, :, axis]) ** 2 for axis in range(a.shape[1]))


def distances(a, b):
    return np.sqrt(squares(a, b))


def queries_near(rows, count=150):
    """Return rows, midpoints (which tie) and points at every scale from a row."""
    random = np.random.default_rng(1)
    a, b = rows[random.integers(len(rows), size=(2, count))]
    scales = (np.ptp(rows) or 1) * 2.0 ** random.uniform(-55, 6, (count, 1))
    return np.concatenate([a[:20], (a + b) / 2, a + scales * random.normal(size=a.shape)])
