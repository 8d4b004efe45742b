"""Scalar quantization of vectors to bytes, and a codebook in that form.

A vector is moved to the codebook's middle, and scaled by the roots of the column weights and by
one factor that makes the codewords about 1 long. The result v is rounded to v̂ = step × bytes, with
a step of its own. For a row x and a codeword c,

    |x·c − x̂·ĉ| ≤ |x − x̂| |c| + |x̂| |c − ĉ| ≤ (|x − x̂| + ρ |x̂|) × size(c),

where size(c) = max(|c|, |c − ĉ| ÷ ρ), and ρ is a typical codeword's relative error.
"""

from typing import Any, NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Indices
from vqdesign.kernels.columns import Rows, in_place
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.nearest.grid import ROUNDER
from vqdesign.kernels.nearest.int8 import (
    OFFSET,
    PANEL,
    RUN,
    RUN_LENGTH,
    SHORT_SUMS,
    load_columns,
    store_bytes,
)
from vqdesign.kernels.pool import map_blocks
from vqdesign.kernels.simd import (
    DOUBLE_LANES,
    aligned_zeros,
    greatest,
    load,
    padded,
    signed,
    splat,
    store,
    total,
    where_less,
)

# With lengths and steps within these, no score overflows or underflows in float32.
LONGEST, _LEAST_STEP = 1e6, 1e-12
_SAMPLE = 256


class ByteFrame(NamedTuple):
    """How a vector is moved and scaled. The columns are filled up to whole vectors with zeros."""

    origin: Floats
    scales: Floats
    first_half: Floats  # (8,): 1 for the columns whose products go to the first int16 of a lane


class ByteCodebook(NamedTuple):
    """A codebook in panels of PANEL codewords, each of which is a column of int32.

    For each run of columns, a panel has a line of the sums to start from, and then a line for each
    four columns. Three lines of float32 end it: the step, the size, and (|c|² + bias) ÷ 2.
    """

    panels: Indices  # (panels, lines, PANEL)
    frame: ByteFrame
    weights: Floats  # filled up with zeros
    unit: float  # turns a squared distance into one within the frame
    least_bias: float  # has been taken from every bias
    relative_error: float  # ρ


def byte_codebook(codebook: Floats, weights: Floats, bias: Floats) -> ByteCodebook | None:
    """Return the codebook in bytes, or None if its values are of too extreme a size for that."""
    (k, d), sample = codebook.shape, codebook[:: len(codebook) // _SAMPLE + 1]
    origin, filled = np.zeros((2, padded(d)))
    with np.errstate(all="ignore"):
        origin[:d], filled[:d] = sample.mean(axis=0), weights
        square = float((np.square(sample - origin[:d]) * weights).sum(axis=1).max())
    if not 1e-200 * max(weights.max(), 1) < square < 1e250:  # so underflow in a distance is slight
        return None
    first_half = np.array([1.0, 1, 0, 0] * 2)
    frame = ByteFrame(origin, np.sqrt(filled) / np.sqrt(square), first_half)
    lines = padded(d) // 4 + -(-d // RUN) + 3
    panels, measures = aligned_zeros((-(-k // PANEL), lines, PANEL), np.int32), np.empty((k, 3))

    def work(a: int, b: int) -> None:
        space = np.empty(padded(d)), np.empty(padded(d) // 4, np.int32)
        _fill_panels(in_place(codebook[a:b]), frame, panels[a // PANEL :], measures[a:b], *space)

    map_blocks(work, k, PANEL * (4096 // d + 1))
    steps, lengths, errors = measures.T
    if not (lengths < LONGEST).all():
        return None
    ratios = errors / np.maximum(lengths, _LEAST_STEP)
    relative_error = max(float(np.partition(ratios, k // 2)[k // 2]), 1e-4)
    least_bias, ends = bias.min() if len(bias) else 0.0, np.zeros((3, len(panels) * PANEL))
    with np.errstate(over="ignore"):
        bases = (lengths * lengths + ((bias - least_bias) / square if len(bias) else 0)) / 2
    sizes = np.maximum(np.maximum(lengths, errors / relative_error), _LEAST_STEP)
    ends[:, :k] = steps, sizes, np.minimum(bases * (1 - 1e-6), 1e30)  # allows for float32
    ends[2, k:] = np.inf
    panels.view(np.float32)[:, -3:] = ends.reshape(3, -1, PANEL).transpose(1, 0, 2)
    return ByteCodebook(panels, frame, filled, 1 / square, float(least_bias), relative_error)


@inline
def _greater(a: Any, b: Any) -> Any:
    return where_less(a, b, b, a)


@kernel
def round_vector(
    rows: Rows, row: int, frame: ByteFrame, offset: int, moved: Floats, quads: Indices
) -> tuple[float, float, float]:
    """Set `quads` to a row's bytes, plus `offset`. Returns its step, its length and its error.

    `moved` is scratch. If the length is not below LONGEST, the rest is meaningless.
    """
    d, peaks, square, widest = rows[3], splat(0.0), 0.0, 0.0
    for first in range(0, d, RUN):
        squares = splat(0.0)
        for axis in range(first, min(first + RUN, d), DOUBLE_LANES):
            if axis + DOUBLE_LANES <= d:
                values = load_columns(rows, row, axis, DOUBLE_LANES)
            else:
                values = load_columns(rows, row, axis, d - axis)
            values = (values - load(frame.origin, axis)) * load(frame.scales, axis)
            store(moved, axis, values)
            squares, peaks = squares + values * values, _greater(peaks, values * values)
        both, half = total(squares), total(squares * load(frame.first_half, 0))
        square, widest = square + both, max(widest, half, both - half)
    step = max(np.sqrt(greatest(peaks)) / (offset - 1 if offset else 127), _LEAST_STEP)
    if SHORT_SUMS:
        step = max(step, np.sqrt(widest) / RUN_LENGTH)
    inverse, rounder, errors = splat(1 / step), splat(ROUNDER + offset), splat(0.0)
    for axis in range(0, d, DOUBLE_LANES):
        values = load(moved, axis) * inverse
        rounded = values + rounder
        store_bytes(quads, axis >> 2, rounded)
        error = rounded - rounder - values
        errors = errors + error * error
    return step, np.sqrt(square), step * np.sqrt(total(errors))


@inline
def _pair_sum(quad: int) -> int:
    """Return the sum of the two lowest bytes, which are signed."""
    return (quad << 56 >> 56) + (quad << 48 >> 56)


@kernel
def _fill_panels(
    codebook: Rows,
    frame: ByteFrame,
    panels: Indices,
    measures: Floats,
    moved: Floats,
    quads: Indices,
) -> None:
    """Write each codeword's bytes and first sums, and its step, length and error in `measures`."""
    for j in range(len(measures)):
        step, length, error = round_vector(codebook, j, frame, signed(0), moved, quads)
        measures[j, 0], measures[j, 1], measures[j, 2] = step, length, error
        panel, lane = panels[j // PANEL], j % PANEL
        for run, first in enumerate(range(0, len(quads), RUN // 4)):
            low = high = 0
            for at in range(first, min(first + RUN // 4, len(quads))):
                panel[run + 1 + at, lane] = quad = signed(quads[at])
                low, high = low - OFFSET * _pair_sum(quad), high - OFFSET * _pair_sum(quad >> 16)
            panel[run + first, lane] = low & 0xFFFF | high << 16 if SHORT_SUMS else low + high
