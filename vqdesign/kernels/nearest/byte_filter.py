"""The exact nearest codeword in many dimensions: filter in int8, then refine in float64.

There the triangle inequality rules out little, so every row meets every codeword, in a blocked
product of bytes. That gives each pair a score: a lower bound on (|c|² + bias) ÷ 2 − x·c, which
orders the codewords as their costs do (see `byte_codebook.py`). The codeword of least score is
measured in float64. Its cost sets a limit, and only the few whose scores are within that can win.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vqdesign.arrays import Floats, Indices, Numbers
from vqdesign.kernels.columns import Rows, in_place
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.nearest.byte_codebook import LONGEST, ByteCodebook, round_vector
from vqdesign.kernels.nearest.int8 import CHUNK, OFFSET, PANEL, ROWS, load_columns, score_panel
from vqdesign.kernels.simd import (
    DOUBLE_LANES,
    LANES,
    aligned_zeros,
    lanes_at_most,
    lesser,
    load,
    load_some,
    lowest_bit,
    padded,
    signed,
    splat,
    store,
    total,
    unsigned,
)

BLOCK = 240  # rows that meet a chunk of codewords while that is in the cache
GIVEN_UP = -1  # the label of a row that the filter does not suit

_CHUNK_BYTES = 3 << 18  # smaller chunks suit the cache better, but each costs a few measurements
_ROUNDING = 1e-10  # far more than the relative error of a float64 sum of MOST_COLUMNS squares
_NO_LIMIT = 1e35  # above any codeword's score, and below that of a panel's empty places


class _Block(NamedTuple):
    """The state of up to BLOCK rows."""

    quads: Indices  # (BLOCK, columns ÷ 4): their bytes
    factors: NDArray[np.float32]  # (BLOCK, 2): minus the step, and minus the error to a unit size
    squares: Floats  # |x|²
    costs: Floats  # that of the best codeword so far
    limits: NDArray[np.float32]  # the greatest score that may win
    budgets: Indices  # how many more codewords may be measured
    scores: NDArray[np.float32]  # (ROWS, CHUNK + LANES): see `score_panel`
    moved: Floats  # scratch for `round_vector`


def filter_in_bytes(
    rows: Numbers, codebook: Floats, bias: Floats, table: ByteCodebook, labels: Indices
) -> int:
    """Set the label of each `readable` row, or GIVEN_UP. Returns how many pairs were measured."""
    width = padded(codebook.shape[1])
    block = _Block(
        np.zeros((BLOCK, width // 4), np.int32),
        np.zeros((BLOCK, 2), np.float32),
        np.empty(BLOCK),
        np.empty(BLOCK),
        np.empty(BLOCK, np.float32),
        np.empty(BLOCK, np.int32),
        aligned_zeros((ROWS, CHUNK + LANES), np.float32),
        np.empty(width),
    )
    panels = max(min(CHUNK, _CHUNK_BYTES // width) // PANEL, 1)
    return _filter(in_place(rows), codebook, bias, table, panels, labels, block)


@inline
def _quick_distance(rows: Rows, row: int, codebook: Floats, j: int, weights: Floats) -> float:
    """Return the squared distance, summed in eight lanes: its last bits may differ."""
    d, rest, sums = rows[3], rows[3] % DOUBLE_LANES, splat(0.0)
    for axis in range(0, d - rest, DOUBLE_LANES):
        gaps = load_columns(rows, row, axis, DOUBLE_LANES) - load(codebook, j * d + axis)
        sums = sums + gaps * gaps * load(weights, axis)
    if rest:
        axis = d - rest
        gaps = load_columns(rows, row, axis, rest) - load_some(codebook, j * d + axis, rest)
        sums = sums + gaps * gaps * load(weights, axis)
    return float(total(sums))


@kernel
def _exact_cost(
    rows: Rows, row: int, codebook: Floats, j: int, weights: Floats, bias: Floats
) -> float:
    """Return the cost as `nearest` defines it: summed in column order."""
    cost = 0.0
    for axis in range(rows[3]):
        gap = total(load_columns(rows, row, axis, 1)) - codebook[j, axis]
        cost += gap * gap * weights[axis]
    return cost + bias[j] if len(bias) else cost


@inline
def _round_block(rows: Rows, count: int, table: ByteCodebook, budget: int, block: _Block) -> None:
    for row in range(count):
        quads, rho = block.quads[row], table.relative_error
        step, length, error = round_vector(
            rows, row, table.frame, signed(OFFSET), block.moved, quads
        )
        # The small terms allow for the rounding of a score in float32.
        margin = (error + (rho + 1e-6 * (1 + rho)) * (length + error)) * (1 + 1e-5)
        block.factors[row, 0], block.factors[row, 1] = -step, -margin
        block.squares[row], block.costs[row], block.budgets[row] = length * length, np.inf, budget
        block.limits[row] = _NO_LIMIT if length < LONGEST else np.nan  # no score is within NaN


@kernel
def _try_codeword(
    rows: Rows,
    row: int,
    codebook: Floats,
    j: int,
    bias: Floats,
    table: ByteCodebook,
    labels: Indices,
    block: _Block,
) -> None:
    """Measure codeword j, and keep it if it is the row's best so far."""
    at, weights, low = unsigned(row), table.weights, table.least_bias
    cost = _quick_distance(rows, row, codebook, j, weights) + (bias[j] if len(bias) else 0.0)
    slack = _ROUNDING * (abs(cost) + abs(low))
    block.budgets[at] -= 1
    if block.budgets[at] < 0 or not cost < 1e305:
        labels[at], block.limits[at] = GIVEN_UP, np.nan
        return
    if cost > block.costs[at] + slack:
        return
    if cost >= block.costs[at] - slack:  # too close to call
        block.budgets[at] -= 8
        best = signed(labels[at])
        own = _exact_cost(rows, row, codebook, j, weights, bias)
        other = _exact_cost(rows, row, codebook, best, weights, bias)
        if own > other or (own == other and j > best):
            return
    labels[at], block.costs[at] = j, cost
    limit = ((cost + slack - low) * table.unit - block.squares[at] * (1 - _ROUNDING)) / 2
    block.limits[at] = min(limit + 1e-6 * abs(limit) + 1e-30, _NO_LIMIT)


@inline
def _least_place(scores: NDArray[np.float32]) -> int:
    """Return where the least of a row's scores is."""
    lane, least = 0, scores[CHUNK]
    for other in range(1, LANES):
        score = scores[CHUNK + other]
        lane, least = (other, score) if score < least else (lane, least)
    while scores[unsigned(lane)] > least:
        lane += LANES
    return lane


@kernel
def _filter(
    rows: Rows,
    codebook: Floats,
    bias: Floats,
    table: ByteCodebook,
    chunk_panels: int,
    labels: Indices,
    block: _Block,
) -> int:
    (address, stride, size, d), quads = rows, block.quads.shape[1]
    budget, measured = 24 + len(codebook) // 32, 0
    for start in range(0, len(labels), BLOCK):
        own, found = (address + start * stride, stride, size, d), labels[start : start + BLOCK]
        _round_block(own, len(found), table, budget, block)
        for row in range(len(found)):
            found[row] = GIVEN_UP
        for first in range(0, len(table.panels), chunk_panels):
            count = min(chunk_panels, len(table.panels) - first)
            for top in range(0, len(found), ROWS):
                for row in range(ROWS):
                    store(block.scores[row], CHUNK, splat(np.float32(np.inf)))
                ints, factors = block.quads[top:], block.factors[top:]
                for place in range(count):
                    panel = table.panels[first + place]
                    score_panel(ints, panel, factors, block.scores, place * PANEL, quads)
                for row in range(top, min(top + ROWS, len(found))):
                    scores = block.scores[row - top]
                    if not lanes_at_most(load(scores, CHUNK), splat(block.limits[row])):
                        continue
                    place, before = _least_place(scores), first * PANEL
                    _try_codeword(own, row, codebook, before + place, bias, table, found, block)
                    scores[place] = np.inf
                    for at in range(0, count * PANEL, 2 * LANES):
                        left, right = load(scores, at), load(scores, at + LANES)
                        limit = splat(block.limits[unsigned(row)])
                        if not lanes_at_most(lesser(left, right), limit):
                            continue
                        within = lanes_at_most(left, limit) | lanes_at_most(right, limit) << LANES
                        while within:
                            place, within = at + lowest_bit(within), within & (within - 1)
                            if scores[place] <= block.limits[row]:
                                j = before + place
                                _try_codeword(own, row, codebook, j, bias, table, found, block)
        for row in range(len(found)):
            measured += budget - block.budgets[row]
    return measured
