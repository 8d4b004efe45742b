"""A box's saving: a bound on Σ wλ − SSE, for any cell whose centroid lies in the box.

A box is a (2, d) array of its low and high corners, l and h, and r is its half-diagonal. It saves

    U = Σ w (λ + (x − l)·(h − x))₊,    where (x − l)·(h − x) = r² − |x − centre|².

A table holds one row of the data in each column: d coordinates, the multiplier λ, the weight w and
the row's number. Columns of weight 0 pad it to whole vectors.
"""

import numpy as np

from vqdesign.arrays import Floats, Ints
from vqdesign.data.rounding import TINY
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.simd import (
    DOUBLE_LANES,
    aligned_zeros,
    lesser,
    load,
    splat,
    splat_at,
    store,
    total,
    unsigned,
    where_less,
)

# Each term gets d + 6 times this share of λ + r² added, which is more than rounding can take.
_ROUNDING = 2.0**-51


def make_table(rows: Floats, weights: Floats, multipliers: Floats) -> Floats:
    """Return the (d + 3, padded n) table. Its multipliers include their allowance for rounding."""
    n, d = rows.shape
    table = np.zeros((d + 3, n + -n % DOUBLE_LANES))
    table[:d, :n], table[d + 1, :n], table[d + 2, :n] = rows.T, weights, np.arange(n)
    table[d, :n] = multipliers * (1 + (d + 6) * _ROUNDING)
    return table


def near_part(table: Floats, box: Floats) -> Floats:
    """Return a copy of the columns that can add to the saving of any box inside `box`."""
    term_bounds = np.empty(table.shape[1])
    _bound_terms(table, table.shape[1], box, term_bounds)
    near = np.flatnonzero(term_bounds > 0)
    padded = np.append(near, np.zeros(-len(near) % DOUBLE_LANES, np.int64))
    part = table.take(padded, axis=1, out=aligned_zeros((len(table), len(padded))), mode="clip")
    part[box.shape[1] + 1, len(near) :] = 0
    return part


def halves(box: Floats) -> Floats:
    """Return the lower and upper halves of a box, cut across its longest side."""
    pair = np.stack([box, box])
    split(pair, 0)
    return pair[::-1]


@inline
def _side(low: float, high: float) -> float:
    """A side with no float strictly inside cannot be halved, and adds to no row's term."""
    return high - low if low < 0.5 * (low + high) < high else 0.0


@inline
def radius_squared(box: Floats) -> float:
    result = 0.0
    for axis in range(box.shape[1]):
        half = 0.5 * _side(box[0, axis], box[1, axis])
        result += half * half
    return result


@inline
def allowance(box: Floats) -> float:
    """Return what each term of this box gets added, for the rounding of r² and for underflow."""
    return (box.shape[1] + 6) * _ROUNDING * radius_squared(box) + TINY


@inline
def terms_at(table: Floats, at: int, box: Floats, spare: float) -> Floats:
    """Return a vector of λ + (x − l)·(h − x), from column `at` on, with `spare` added."""
    d, width = box.shape[1], table.shape[1]
    terms = load(table, d * width + at) + splat(spare)
    for axis in range(d):
        x = load(table, axis * width + at)
        terms = terms + (x - splat_at(box, axis)) * (splat_at(box, d + axis) - x)
    return terms


@inline
def box_saving(table: Floats, count: int, box: Floats) -> tuple[float, float]:
    """Return the saving of `box` over the first `count` columns, and the weight that adds to it."""
    zero, spare = splat(0.0), allowance(box)
    savings, masses = zero, zero
    for at in range(0, count, DOUBLE_LANES):
        terms = terms_at(table, at, box, spare)
        weights = load(table, (box.shape[1] + 1) * table.shape[1] + at)
        weights = where_less(terms, zero, zero, weights)
        savings, masses = savings + weights * terms, masses + weights
    return total(savings), total(masses)


@kernel
def split(boxes: Floats, top: int) -> int:
    """Replace boxes[top] by its upper half, and put its lower half in boxes[top + 1].

    Returns the axis that was cut.
    """
    longest, length = 0, 0.0
    for axis in range(boxes.shape[2]):
        low, high = boxes[top, 0, axis], boxes[top, 1, axis]
        boxes[top + 1, 0, axis], boxes[top + 1, 1, axis] = low, high
        if _side(low, high) > length:
            longest, length = axis, high - low
    middle = 0.5 * (boxes[top, 0, longest] + boxes[top, 1, longest])
    boxes[top, 0, longest] = boxes[top + 1, 1, longest] = middle
    return longest


@kernel
def _bound_terms(table: Floats, count: int, box: Floats, term_bounds: Floats) -> float:
    """Bound each column's term over all boxes inside `box`. Returns how many are positive."""
    d, width = box.shape[1], table.shape[1]
    zero, spare = splat(0.0), splat(allowance(box))
    positive = zero
    for at in range(0, count, DOUBLE_LANES):
        term_bound = load(table, d * width + at) + spare
        for axis in range(d):
            x = load(table, axis * width + at)
            over, under = x - splat_at(box, axis), splat_at(box, d + axis) - x
            least = lesser(over, under)
            term_bound = term_bound + where_less(least, zero, zero - least * least, over * under)
        store(term_bounds, at, term_bound)
        positive = positive + where_less(zero, term_bound, splat(1.0), zero)
    return total(positive)


@kernel
def narrow(table: Floats, count: int, box: Floats, term_bounds: Floats, moves: Ints) -> int:
    """Move to the front those of the first `count` columns that matter inside `box`.

    Returns how many columns to keep. Columns only change places, so none is ever lost, and they do
    so only if fewer are kept.
    """
    kept = int(_bound_terms(table, count, box, term_bounds))
    whole = kept + -kept % DOUBLE_LANES
    if 4 * whole >= 3 * count:
        return count
    found = 0
    for i in range(kept):
        moves[unsigned(found)] = i
        found += not term_bounds[unsigned(i)] > 0
    pairs = found
    for i in range(kept, count):
        moves[unsigned(found)] = i
        found += term_bounds[unsigned(i)] > 0
    for line in range(len(table)):
        for move in range(pairs):
            a, b = unsigned(moves[move]), unsigned(moves[unsigned(pairs + move)])
            table[line, a], table[line, b] = table[line, b], table[line, a]
    return whole
