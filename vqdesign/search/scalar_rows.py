"""An optimal scalar quantizer for each row of a matrix, with no Python between the rows."""

from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Indices, Numbers
from vqdesign.kernels.intervals import count_below
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.simd import signed, unsigned
from vqdesign.search.scalar import (
    ERROR,
    FOUND,
    PENALTY,
    PenaltySearch,
    cell_means,
    cell_offset,
    new_search,
    search_penalty,
)

# A coreset gives the first penalty. These are its bins for each cell, and the values in each.
_LEAST_BINS, _MOST_BINS, _BIN_VALUES = 3, 64, 20
_ZOOM = 2.0**250  # for values so small that their weighted squares could vanish


class Tables(NamedTuple):
    """A codebook for each of m sets of n vectors."""

    codebooks: Floats  # (m, k, d)
    indices: Indices  # (m, n)
    distortions: Floats  # (m,)


def design_scalars(rows: Numbers, weights: Floats | None, out: Tables) -> None:
    """Fill `out` for the (m, n) finite `rows`. A row whose weights are all 0 gets equal ones."""
    rows = np.asarray(rows, np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64)
    if weights is None:
        ordered, weights = np.sort(rows), np.empty((len(rows), 0))
    else:
        order = np.argsort(rows)  # the order of ties changes no bit: see `_sum_in_any_order`
        ordered, weights = (np.take_along_axis(each, order, 1) for each in (rows, weights))
    given, ordered, weights = (np.ascontiguousarray(a, float) for a in (rows, ordered, weights))
    n = rows.shape[1]
    _design_rows(given, ordered, weights, np.empty((4, n)), new_search(n), out)


def optimal_table(rows: Floats, weights: Floats, k: int) -> Floats:
    """Return the codebook that `design` gives for more than k distinct, ascending (n, 1) rows."""
    n, search = len(rows), new_search(len(rows))
    out = Tables(np.empty((1, k, 1)), np.empty((1, 0), np.int32), np.empty(1))
    _design_rows(np.empty((1, 0)), rows.reshape(1, n), weights[None], np.empty((4, n)), search, out)
    return cell_means(rows, weights, search.cuts[FOUND, : k + 1]) + 0.0  # rounded as there


@kernel
def _design_rows(
    rows: Floats, ordered: Floats, weights: Floats, room: Floats, search: PenaltySearch, out: Tables
) -> None:
    """`ordered` has each row ascending, and `weights` either follows it or has no columns."""
    k = out.codebooks.shape[1]
    for row in range(len(rows)):
        n, total = _merge(ordered[row], weights[row], room[0], room[1])
        # Spare codewords go to the values of no weight, if there are enough for all of them.
        spare = n < k and _merge(ordered[row], weights[row, :0], room[2], room[3])[0] <= k
        if spare or not n:
            n, total = _merge(ordered[row], weights[row, :0], room[0], room[1])
        values, masses, cells, guess = room[0, :n], room[1, :n], min(k, n), 0.0
        zoom = _ZOOM if max(-values[0], values[n - 1]) < 1 / _ZOOM else 1.0
        for i in range(n):
            values[i] *= zoom
        if n >= _BIN_VALUES * k:
            per_cell = min(max(n // (_BIN_VALUES * k), _LEAST_BINS), _MOST_BINS)
            bins = _coarsen(values, masses, per_cell * k, room[2], room[3])
            means, sizes = room[2, :bins], room[3, :bins]
            # For a bell-shaped density, the penalty is about 6 / K³ times the error of one cell.
            guess = 6 * _solve(means, sizes, signed(1), guess, search) / (float(k) * k * k)
            guess = _solve(means, sizes, k, guess, search)
        _solve(values, masses, cells, guess, search)
        cuts, table = search.cuts[FOUND], out.codebooks[row]
        for cell in range(k):  # spare codewords repeat the last
            start, stop = cuts[min(cell, cells - 1)], cuts[min(cell + 1, cells)]
            table[cell, 0] = (values[start] + cell_offset(values, masses, start, stop)) / zoom
        out.distortions[row] = search.figures[FOUND, ERROR] / total / zoom / zoom
        thresholds = room[2, : cells - 1]
        for cell in range(cells - 1):
            low, high = table[cell, 0], table[cell + 1, 0]
            middle = (low + high) / 2
            thresholds[cell] = middle if middle < high else low  # neighbouring floats have none
        count_below(thresholds, rows[row], out.indices[row])


@inline
def _solve(values: Floats, weights: Floats, k: int, guess: float, search: PenaltySearch) -> float:
    """Run a new search to its end, and return the penalty."""
    for row in range(search.figures.shape[0]):
        for figure in range(search.figures.shape[1]):
            search.figures[row, figure] = 0.0
    while not search_penalty(values, weights, k, guess, search):
        pass
    return search.figures[FOUND, PENALTY]


@inline
def _merge(ordered: Floats, weights: Floats, values: Floats, masses: Floats) -> tuple[int, float]:
    """List the distinct values that have weight. Returns their number, and the total weight."""
    n, count, start, total = len(ordered), 0, 0, 0.0
    while start < n:
        value, stop = ordered[unsigned(start)], start + 1
        while stop < n and ordered[unsigned(stop)] == value:
            stop += 1
        mass = _sum_in_any_order(weights, start, stop) if len(weights) else float(stop - start)
        values[unsigned(count)], masses[unsigned(count)] = value + 0.0, mass
        count, start, total = count + (mass > 0), stop, total + mass
    return count, total


@inline
def _sum_in_any_order(weights: Floats, start: int, stop: int) -> float:
    """Round the terms to a grid on which every partial sum is exact, and add them."""
    if stop - start == 1:
        return weights[unsigned(start)]
    largest = total = 0.0
    for i in range(unsigned(start), unsigned(stop)):
        largest = max(largest, weights[i])
    shift = 2 * largest * (stop - start)
    for i in range(unsigned(start), unsigned(stop)):
        total += (weights[i] + shift) - shift
    return total


@inline
def _coarsen(values: Floats, weights: Floats, bins: int, means: Floats, masses: Floats) -> int:
    """Merge runs of at most 1 / `bins` of the values and of their range. Returns their number."""
    n, count, start = len(values), 0, 0
    longest, widest = n // bins, (values[n - 1] - values[0]) / bins
    while start < n:
        stop = min(start + longest, n)
        while values[stop - 1] - values[start] > widest:
            stop = start + (stop - start) * 3 // 4
        mass = moment = 0.0
        for i in range(unsigned(start), unsigned(stop)):
            mass += weights[i]
            moment += weights[i] * (values[i] - values[start])
        means[count], masses[count] = min(values[start] + moment / mass, values[stop - 1]), mass
        count, start = count + 1, stop
    return count
