"""The best entropy-constrained scalar quantizer for one Lagrange multiplier λ.

Its cells are runs of the sorted values, so it is a shortest path (Muresan and Effros, 2008). A run
with a share W of the weight costs SSE − λ W log₂ W. That cost is not Monge, so every edge is tried.
"""

import math

import numpy as np

from vqdesign.arrays import Floats, Ints
from vqdesign.kernels.elementary import binary_logarithms
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.simd import signed, unsigned

LONGEST_RUN = 4096
_ROOT_2, _TWO_OVER_LN_2 = 1.4142135623730951, 2.8853900817779268


def best_cuts(values: Floats, shares: Floats, multiplier: float, most: int | None = None) -> Ints:
    """Return where each cell starts among the ascending values, and where the last one stops.

    `shares` are positive and add up to 1. There are at `most` so many cells, if that is given.
    """
    # At the optimum, no value gains by leaving for a cell of its own. That bounds a cell's width.
    bits = 1.45 - float(binary_logarithms(shares.min(keepdims=True))[0])
    width = math.inf if most else 2 * math.sqrt(multiplier * bits)
    costs, cuts = np.empty((len(values) + 1, (most or 0) + 1)), np.empty(len(values) + 1, np.int64)
    first = _shortest_path(values, shares, multiplier, width, costs, np.empty(len(values)), cuts)
    return cuts[first:]


@kernel
def _shortest_path(
    values: Floats,
    shares: Floats,
    multiplier: float,
    width: float,
    costs: Floats,
    edges: Floats,
    cuts: Ints,
) -> int:
    """costs[j, m] is the least cost of the first j values in m cells or fewer.

    With one column, the cells are not counted. Returns where the path starts in `cuts`.
    """
    n, layers = len(values), costs.shape[1]
    for m in range(layers):
        costs[0, m] = 0.0
    for stop in range(1, n + 1):
        first, own = _edges(values, shares, multiplier, width, stop, edges), costs[stop]
        for m in range(layers):
            own[m] = np.inf
        if layers == 1:
            least = np.inf
            for start in range(first, stop):
                least = min(least, costs[unsigned(start), 0] + edges[unsigned(start)])
            own[0] = least
            continue
        for start in range(first, stop):
            before, after, edge = costs[start], own[1:], edges[start]
            for m in range(min(layers - 1, start + 1)):
                total = before[m] + edge
                after[m] = total if total < after[m] else after[m]
        for m in range(1, layers):
            own[m] = min(own[m], own[m - 1])
    place, stop, layer = n, n, layers - 1
    while stop:
        cuts[place], layer = stop, max(layer - 1, 0)
        best = _edges(values, shares, multiplier, width, stop, edges)
        for start in range(best + 1, stop):
            if costs[start, layer] + edges[start] < costs[best, layer] + edges[best]:
                best = start
        place, stop = place - 1, best
    cuts[place] = 0
    return place


@inline
def _edges(
    values: Floats, shares: Floats, multiplier: float, width: float, stop: int, edges: Floats
) -> int:
    """Set the cost of each run that ends before `stop`, and return the first one's start.

    The SSE grows by Welford's recurrence, which an offset or an outlier cannot spoil.
    """
    last, start = values[stop - 1], signed(stop)
    mass, mean, error, power, exponent = 0.0, 0.0, 0.0, 1.0, 0.0
    while power > shares[stop - 1]:
        power, exponent = power / 16, exponent - 4
    while start > max(stop - LONGEST_RUN, 0) and last - values[unsigned(start - 1)] <= width:
        start -= 1
        share, gap = shares[unsigned(start)], values[unsigned(start)] - last - mean
        part = share / (mass + share)
        error, mean, mass = error + gap * gap * (mass * part), mean + gap * part, mass + share
        while mass > _ROOT_2 * power:
            power, exponent = 2 * power, exponent + 1
        # log₂(mass ÷ power), by the series of artanh.
        ratio = (mass - power) / (mass + power)
        square = ratio * ratio
        fourth = square * square
        even = 1 + fourth * (1 / 5 + fourth * (1 / 9 + fourth * (1 / 13 + fourth * (1 / 17))))
        odd = 1 / 3 + fourth * (1 / 7 + fourth * (1 / 11 + fourth * (1 / 15 + fourth * (1 / 19))))
        logarithm = exponent + _TWO_OVER_LN_2 * ratio * (even + square * odd)
        edges[unsigned(start)] = error - multiplier * mass * logarithm
    return signed(start)
