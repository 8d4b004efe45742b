"""Figures 5 and 6: the distance set L, and the shape of a cloud."""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np

from vqdesign.arrays import Floats, Indices
from vqdesign.kernels.distance import squared_distance
from vqdesign.kernels.elementary import taylor_sine
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.pool import map_blocks
from vqdesign.metric.boxtree import BoxTree, box_tree
from vqdesign.metric.boxwalk import nearest_between, new_stack

# The lemma's greedy choice costs |L| passes over all pairs. Doubling passes through the whole
# range of floats in fewer steps than this, so a ladder too has fewer distances than points.
GREEDY_POINTS = 2200
# With no shell this near, the net has no point between two neighbouring centroids.
_INNERMOST = 0.5


def distance_set(points: Floats, tree: BoxTree | None = None) -> Floats:
    """Return L, ascending: fewer distances than `points`, one within √2 of each pair's distance.

    The `points` are distinct. `tree` is their box tree, if the caller has one.
    """
    shortest = []  # squared; each stands for the pairs from that distance to twice it
    if len(points) <= GREEDY_POINTS:
        gap = _shortest_above(points, 0.0)
        while gap < math.inf:
            shortest.append(gap)
            gap = _shortest_above(points, 4 * gap)
    else:
        gap = _closest_pair(points, box_tree(points) if tree is None else tree)
        diagonal = np.square([np.ptp(column) for column in points.T]).sum()
        while gap <= diagonal:
            shortest.append(gap)
            gap *= 4
    return np.sqrt(2 * np.array(shortest))


@kernel
def _shortest_above(points: Floats, above: float) -> float:
    least = np.inf
    for i in range(len(points)):
        for j in range(i):
            gap = squared_distance(points, i, points, j)
            least = gap if above < gap < least else least
    return least


def _closest_pair(points: Floats, tree: BoxTree) -> float:
    def least(start: int, stop: int) -> float:
        return _least_gap(points[start:stop], points, tree, new_stack(tree))

    return min(map_blocks(least, len(points), 1 << 18))


@kernel
def _least_gap(rows: Floats, points: Floats, tree: BoxTree, stack: Indices) -> float:
    least = np.inf
    for i in range(len(rows)):
        least = nearest_between(tree, points, rows, i, 0.0, least, stack)[1]
    return least


def unit_cloud(d: int, epsilon: float) -> Floats:
    """Return the cloud of parameter ℓ = 1 about the origin: each direction, on each shell."""
    return (shell_radii(epsilon)[:, None, None] * directions(d, epsilon)).reshape(-1, d)


def shell_radii(epsilon: float) -> Floats:
    """Return radii from ε, or ½ if that is less, to 1/ε, spaced like the directions."""
    radii = [min(epsilon, _INNERMOST)]
    while radii[-1] < 1 / epsilon:
        radii.append(min(radii[-1] * (1 + epsilon), 1 / epsilon))
    return np.array(radii)


def cloud_size(d: int, epsilon: float) -> int:
    """Return the number of points in `unit_cloud`, without listing them."""
    return len(shell_radii(epsilon)) * _direction_count(d, epsilon)


def directions(d: int, spacing: float) -> Floats:
    """Return unit vectors on rings of latitude, no more than the angle `spacing` apart."""
    if d == 1:
        return np.array([[1.0], [-1.0]])
    parts = []
    for cosine, sine in _latitudes(spacing):
        ring = sine * directions(d - 1, spacing / sine) if sine else np.zeros((1, d - 1))
        parts.append(np.hstack([np.full((len(ring), 1), cosine), ring]))
    return np.vstack(parts)


@cache
def _direction_count(d: int, spacing: float) -> int:
    if d <= 2:
        return 2 * math.ceil(math.pi / spacing) if d == 2 else 2
    rings = _latitudes(spacing)
    return sum(_direction_count(d - 1, spacing / sine) if sine else 1 for _, sine in rings)


def _latitudes(spacing: float) -> Iterator[tuple[float, float]]:
    """Yield the cosine and sine of equal steps from one pole to the other."""
    steps = math.ceil(math.pi / spacing)
    for step in range(steps + 1):
        yield (
            taylor_sine(math.pi * (0.5 - step / steps)),
            taylor_sine(math.pi * min(step, steps - step) / steps),
        )
