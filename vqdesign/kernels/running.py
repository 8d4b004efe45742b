"""The running weight, centroid and squared error of groups of rows.

A group is one row of a table: its weight, its squared error about its centroid, its first row,
and the centroid's offset from that row. Offsets keep a tight group accurate far from the origin.
"""

import numpy as np

from vqdesign.arrays import Floats, Indices
from vqdesign.kernels.jit import inline, kernel

WEIGHT, ERROR, _FIRST = 0, 1, 2


def no_moments(groups: int, d: int) -> Floats:
    """Return a table of empty groups."""
    return np.zeros((groups, _FIRST + 2 * d))


def centroids_of(moments: Floats) -> Floats:
    d = (moments.shape[1] - _FIRST) // 2
    return moments[:, _FIRST : _FIRST + d] + moments[:, _FIRST + d :]


@inline
def add_row(moments: Floats, group: int, rows: Floats, i: int, weight: float) -> None:
    """Add row `i`, with a positive `weight`, to a group."""
    d, before = rows.shape[1], moments[group, WEIGHT]
    if before == 0:
        for axis in range(d):
            moments[group, _FIRST + axis] = rows[i, axis]
    share, gap = weight / (before + weight), 0.0
    for axis in range(d):
        step = (rows[i, axis] - moments[group, _FIRST + axis]) - moments[group, _FIRST + d + axis]
        moments[group, _FIRST + d + axis] += share * step
        gap += step * step
    moments[group, WEIGHT] = before + weight
    moments[group, ERROR] += before * share * gap


@inline
def error_about(moments: Floats, group: int, points: Floats, j: int) -> float:
    """Return a group's weighted squared error about point `j`."""
    d, gap = points.shape[1], 0.0
    for axis in range(d):
        step = (points[j, axis] - moments[group, _FIRST + axis]) - moments[group, _FIRST + d + axis]
        gap += step * step
    return moments[group, ERROR] + moments[group, WEIGHT] * gap


@kernel
def add_rows(moments: Floats, groups: Indices, rows: Floats, weights: Floats) -> None:
    """Add each row of positive weight to its group."""
    for i in range(len(rows)):
        if weights[i] > 0:
            add_row(moments, groups[i], rows, i, weights[i])
