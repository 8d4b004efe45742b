"""K-center: K rows that keep the largest distance to a row within twice the least possible."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from vqdesign.arrays import Floats, Ints
from vqdesign.metric.farthest import farthest_first
from vqdesign.metric.prune import first_centres


@dataclass(frozen=True)
class KCenter:
    """Every row is within `radius` of one of rows[indices], to within rounding.

    No K points of space, rows or not, reach a radius below `lower_bound`, which is `radius` ÷ 2.
    Both are distances, not squares, and are rounded down.
    """

    indices: Ints
    radius: float
    lower_bound: float


def faster_algorithm(d: int, k: int) -> str:
    """Return "prune" or "farthest". The first takes a few passes; the second, 1 µs a centre."""
    return "prune" if d <= 2 and k >= 400_000 else "farthest"


def k_center(rows: Floats, k: int, algorithm: str | None = None, seed: int = 0) -> KCenter:
    """Choose `k` of the distinct `rows`, or all of them if there are no more than `k`."""
    if k >= len(rows):
        return KCenter(np.arange(len(rows)), 0.0, 0.0)
    pruned = (algorithm or faster_algorithm(rows.shape[1], k)) == "prune"
    seeds = first_centres(rows, k, seed) if pruned else None
    chosen, squares = farthest_first(rows, k + 1, seeds)
    # These K + 1 rows are all `radius` apart or more, and two of them must share a centre.
    radius = _separation(rows[chosen], float(squares[k]))
    return KCenter(chosen[:k], radius, radius / 2)


def _separation(points: Floats, square: float) -> float:
    """Return a distance that no two `points` fall below, given their least computed square."""
    if square < 1e-290:  # its terms may have underflowed
        return 0.0
    d = points.shape[1]
    steps = np.ldexp(points, (51 - d.bit_length()) // 2 - math.frexp(np.abs(points).max())[1])
    if (steps != np.rint(steps)).any():  # on so coarse a lattice, no operation would round
        square *= 1 - (d + 4) * 2.0**-53
    root = math.sqrt(square)
    return root if Fraction(root) ** 2 <= square else math.nextafter(root, 0)
