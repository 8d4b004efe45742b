"""The best K of a set of points on a line, by dynamic programming.

Rows and points are merged into one ascending list of places. The recurrence alternates between
"the last codeword is here" and "the last cell ends here". In both, the best earlier place never
moves back, so halving finds it. Every sum has terms of one sign, so nothing cancels.
"""

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.kernels.jit import inline, kernel
from vqdesign.progress import task

_WEIGHT, _MEAN, _ERROR, _ORIGIN = range(4)
# Of places that tie to within rounding, the last is kept. An earlier one could hide the best place
# from an earlier j, whose error may be far smaller than that rounding.
_CLEARLY = 1 - 2.0**-44


def best_on_line(values: Floats, weights: Floats, points: Floats, k: int) -> Ints:
    """Return the indices of the best `k` of `points`. Both lists are distinct and ascending."""
    places = np.union1d(values, points)
    places = np.append(places[0], places)  # a place with nothing before it, to start from
    masses, barred = np.zeros(len(places)), np.full(len(places), np.inf)
    masses[1 + np.searchsorted(places[1:], values)] = weights
    barred[1 + np.searchsorted(places[1:], points)] = 0.0
    sums = np.zeros((2 * len(places), 4))
    _sum_up(places, masses, sums)

    ends, codewords = np.full((2, len(places)), np.inf)
    ends[0] = 0.0
    came_from = np.empty((k, 2, len(places)), np.int32)
    with task("search", k, "codewords") as progress:
        for step in came_from:
            _extend(places, masses, sums, True, ends, codewords, step[0])
            codewords += barred
            _extend(places, masses, sums, False, codewords, ends, step[1])
            progress.advance()
    chosen, end = [], len(places) - 1
    for step in came_from[::-1]:
        chosen.append(step[1, end])
        end = step[0, chosen[-1]]
    return np.searchsorted(points, places[chosen[::-1]])


@kernel
def _sum_up(places: Floats, masses: Floats, sums: Floats) -> None:
    """Fill a segment tree of moments. A node's mean is measured from one of its own places."""
    count = len(places)
    for i in range(count):
        sums[count + i, _WEIGHT], sums[count + i, _ORIGIN] = masses[i], places[i]
    for node in range(count - 1, 0, -1):
        heavy = 2 * node + (sums[2 * node + 1, _WEIGHT] > sums[2 * node, _WEIGHT])
        light = heavy ^ 1
        mass = sums[heavy, _WEIGHT] + sums[light, _WEIGHT]
        share = sums[light, _WEIGHT] / mass if mass > 0 else 0.0
        gap = _offset(sums, light, sums[heavy, _ORIGIN]) - sums[heavy, _MEAN]
        between = share * sums[heavy, _WEIGHT] * gap * gap
        sums[node, _WEIGHT], sums[node, _ORIGIN] = mass, sums[heavy, _ORIGIN]
        sums[node, _MEAN] = sums[heavy, _MEAN] + share * gap
        sums[node, _ERROR] = sums[heavy, _ERROR] + sums[light, _ERROR] + between


@inline
def _offset(sums: Floats, node: int, place: float) -> float:
    return (sums[node, _ORIGIN] - place) + sums[node, _MEAN]


@inline
def _about(sums: Floats, start: int, stop: int, place: float) -> tuple[float, float, float]:
    """Return Σw, Σw(x − place) and Σw(x − place)² over the places from `start` to `stop`."""
    mass = moment = error = 0.0
    start, stop = start + len(sums) // 2, stop + len(sums) // 2
    while start < stop:
        for node, taken in ((start, start & 1), (stop - 1, stop & 1)):
            weight, gap = taken * sums[node, _WEIGHT], _offset(sums, node, place)
            mass, moment = mass + weight, moment + weight * gap
            error += taken * sums[node, _ERROR] + weight * gap * gap
        start, stop = (start + 1) >> 1, stop >> 1
    return mass, moment, error


@kernel
def _extend(
    places: Floats,
    masses: Floats,
    sums: Floats,
    to_codeword: bool,
    before: Floats,
    after: Floats,
    came_from: Indices,
) -> None:
    """Set after[j] to the least of before[i] plus the error of the rows in (i, j].

    Those rows go to a codeword at j if `to_codeword`, and otherwise to one at i.
    """
    count, stride = len(places), 1
    after[0], came_from[0] = np.inf, 0
    while 2 * stride < count:
        stride *= 2
    while stride:
        for j in range(stride, count, 2 * stride):
            low, high = came_from[j - stride], j - to_codeword
            if j + stride < count:
                high = min(high, came_from[j + stride])
            mass, moment, error = _about(sums, high + 1, j + 1, places[j if to_codeword else high])
            least, best = before[high] + error, high
            for i in range(high, low, -1):
                if to_codeword:
                    gap = places[j] - places[i]
                    error += masses[i] * gap * gap
                else:
                    gap, mass = places[i] - places[i - 1], mass + masses[i]
                    error += gap * (2 * moment + gap * mass)
                    moment += gap * mass
                if before[i - 1] + error < _CLEARLY * least:
                    least, best = before[i - 1] + error, i - 1
            after[j], came_from[j] = least, best
        stride //= 2
