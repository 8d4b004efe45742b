"""Scale rows to length 1. Between such rows, squared error is 2 − 2 × the cosine of their angle.

A row x becomes y ÷ |y|, where y is x ÷ max |x|, rounded to 50 bits. So no square overflows or
vanishes, exact multiples of a row give the same bits, and a row that is scaled again keeps its
bits: the three spare bits absorb the roundings between y and the result. Certificates refer to
these rows, so the recipe may not change.
"""

import math

import numpy as np

from vqdesign.arrays import LARGEST, Floats, Numbers
from vqdesign.data.rounding import margin
from vqdesign.data.validation import as_doubles, check_range
from vqdesign.errors import VECTORS, element
from vqdesign.formats.blocks import Block
from vqdesign.formats.table import piece_rows
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.pool import map_blocks
from vqdesign.kernels.simd import DOUBLE_LANES, least, lesser, load_some, splat, total

_NEGLIGIBLE = 2.0**-500  # of a row's largest value; the square of anything more is a normal number


def unit_rows(rows: Numbers, what: str = VECTORS) -> Floats:
    """Return (n, d) rows of any real type at length 1, or refuse one that has no direction."""
    scaled = np.empty(rows.shape)

    def work(start: int, stop: int) -> bool:
        scaled[start:stop] = rows[start:stop]
        return _scale(scaled[start:stop])

    if not all(map_blocks(work, len(rows), piece_rows(16 * rows.shape[1]))):
        check_scalable(Block(rows, None), 0, what)
    return scaled


def directions(points: Floats) -> Floats:
    """Scale to length 1. Where a centroid is 0, every direction is as good: take the first axis."""
    points = points.copy()
    points[~points.any(axis=1), 0] = 1
    return unit_rows(points)


def unit_block(block: Block) -> Block:
    """As `unit_rows`, but a row of weight 0 may be all zeros: it is about to be dropped."""
    rows, weights = block
    if weights is not None and not weights.all():
        rows = np.where(((weights == 0) & ~rows.any(axis=1))[:, None], 1, rows)
    return Block(unit_rows(rows), weights)


def check_scalable(block: Block, first_row: int, what: str) -> None:
    """Refuse a value out of range or a row of zeros. Messages count rows on from `first_row`."""
    step = piece_rows(block.rows.shape[1])
    for start in range(0, len(block.rows), step):
        rows, weights = block.part(start, start + step)
        check_range(rows := as_doubles(rows), before := first_row + start, what)
        Block(rows, weights).refuse_zeros(lambda row: element(what, before + row))


def length_error(d: int) -> float:
    """Bound how far from 1 the exact |x|² lies, for a scaled row or one that passes `are_unit`."""
    return 3 * margin(d + 4)


def are_unit(rows: Floats) -> bool:
    """Whether every row has length 1, up to rounding."""
    return bool((np.abs((rows * rows).sum(axis=1) - 1) <= 2 * margin(rows.shape[1] + 4)).all())


@kernel
def _scale(rows: Floats) -> bool:
    """Scale the rows in place. Returns False at one that is all zeros, or out of range."""
    d = rows.shape[1]
    for i in range(len(rows)):
        row, lows = rows[i], splat(0.0)
        for at in range(0, d, DOUBLE_LANES):
            values = load_some(row, at, d - at)
            lows = lesser(lesser(values, splat(0.0) - values), lows)
        largest = -least(lows)
        if not 0 < largest <= LARGEST:
            return False
        for axis in range(d):
            ratio = row[axis] / largest
            rounded = 9 * ratio - (9 * ratio - ratio)  # Veltkamp's splitting drops three bits
            row[axis] = 0.0 if abs(rounded) < _NEGLIGIBLE else rounded
        squares = splat(0.0)
        for at in range(0, d, DOUBLE_LANES):
            values = load_some(row, at, d - at)
            squares = squares + values * values
        length = math.sqrt(total(squares))
        if not length >= 1:  # a NaN
            return False
        for axis in range(d):
            row[axis] /= length
    return True
