"""The assignment step's inner loop: the two nearest codewords to each row of a tile, in float32.

It computes |x|² + |c|² − 2 x·c. Rows and codewords are measured from an origin near the rows, so
that a large offset in the data costs no precision.
"""

from typing import Any

import numpy as np

from vqdesign.arrays import Indices, Singles
from vqdesign.kernels.columns import TILE
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.simd import (
    DOUBLE_LANES,
    LANES,
    aligned_zeros,
    as_bits,
    lesser,
    load,
    multiply_add,
    splat,
    splat_at,
    store,
    unsigned,
    where_less,
)

# A distance carries its codeword's number in its last 8 bits, so one `min` tracks both.
_RUN = 256
FAR = np.float32(1e37)  # the second distance where there is one codeword
_FAR_BITS = int(FAR.view(np.int32))


@inline
def _rank(distances: Any, number: int, best: Any, second: Any) -> tuple[Any, Any]:
    """Update the two least distances with those of the codeword `number`."""
    packed = as_bits(distances) & splat(np.int32(-_RUN)) | splat(np.int32(number))
    loser = where_less(packed, best, best, packed)
    return lesser(packed, best), lesser(loser, second)


@inline
def _merge(found: Indices, lane: int, packed: Any, first: int) -> None:
    """Merge a result of the run of slots that starts at `first` into `found`."""
    position = (packed & splat(np.int32(_RUN - 1))) + splat(np.int32(first))
    best, second = load(found, lane), load(found, TILE + lane)
    best_position, second_position = load(found, 2 * TILE + lane), load(found, 3 * TILE + lane)
    second_position = where_less(packed, second, position, second_position)
    store(found, 3 * TILE + lane, where_less(packed, best, best_position, second_position))
    store(found, 2 * TILE + lane, where_less(packed, best, position, best_position))
    second = lesser(packed, second)
    store(found, TILE + lane, where_less(packed, best, best, second))
    store(found, lane, lesser(packed, best))


@kernel
def scan_tile(
    tiles: Singles,
    tile: int,
    codewords: Singles,
    norms: Singles,
    slots: Indices,
    count: int,
    found: Indices,
) -> None:
    """Compare the rows of tiles[tile] with the codewords in slots[:count].

    `codewords` holds −2 × each codeword and `norms` its squared length. Slot 0 of both must be a
    zero vector of norm FAR, and slots[count : count + 3] must be 0. Sets the (5, TILE) `found`:

    - lines 0 and 1: the float32 bits of each row's least and second least squared distance;
    - lines 2 and 3: the positions of those codewords in `slots`;
    - line 4: the float32 bits of the row's squared length.
    """
    d = codewords.shape[1]
    far, zero = splat(np.int32(_FAR_BITS)), splat(np.int32(0))
    for lane in range(0, TILE, 2 * LANES):
        base = tile * d * TILE + lane
        left_norm = right_norm = splat(np.float32(0))
        for axis in range(d):
            left, right = load(tiles, base + axis * TILE), load(tiles, base + axis * TILE + LANES)
            left_norm = multiply_add(left, left, left_norm)
            right_norm = multiply_add(right, right, right_norm)
        for line in range(4):
            store(found, line * TILE + lane, far if line < 2 else zero)
            store(found, line * TILE + lane + LANES, far if line < 2 else zero)
        store(found, 4 * TILE + lane, as_bits(left_norm))
        store(found, 4 * TILE + lane + LANES, as_bits(right_norm))
        for first in range(0, count, _RUN):
            left_best = left_second = right_best = right_second = far
            for number in range(0, min(_RUN, count - first), 4):
                at = unsigned(first + number)
                a, b = slots[at], slots[at + unsigned(1)]
                c, e = slots[at + unsigned(2)], slots[at + unsigned(3)]
                # Eight sums at once keep both multiply-add units busy.
                a0, a1 = left_norm + splat_at(norms, a), right_norm + splat_at(norms, a)
                b0, b1 = left_norm + splat_at(norms, b), right_norm + splat_at(norms, b)
                c0, c1 = left_norm + splat_at(norms, c), right_norm + splat_at(norms, c)
                e0, e1 = left_norm + splat_at(norms, e), right_norm + splat_at(norms, e)
                for axis in range(d):
                    left = load(tiles, base + axis * TILE)
                    right = load(tiles, base + axis * TILE + LANES)
                    codeword = splat_at(codewords, a * d + axis)
                    a0, a1 = multiply_add(left, codeword, a0), multiply_add(right, codeword, a1)
                    codeword = splat_at(codewords, b * d + axis)
                    b0, b1 = multiply_add(left, codeword, b0), multiply_add(right, codeword, b1)
                    codeword = splat_at(codewords, c * d + axis)
                    c0, c1 = multiply_add(left, codeword, c0), multiply_add(right, codeword, c1)
                    codeword = splat_at(codewords, e * d + axis)
                    e0, e1 = multiply_add(left, codeword, e0), multiply_add(right, codeword, e1)
                left_best, left_second = _rank(a0, number, left_best, left_second)
                right_best, right_second = _rank(a1, number, right_best, right_second)
                left_best, left_second = _rank(b0, number + 1, left_best, left_second)
                right_best, right_second = _rank(b1, number + 1, right_best, right_second)
                left_best, left_second = _rank(c0, number + 2, left_best, left_second)
                right_best, right_second = _rank(c1, number + 2, right_best, right_second)
                left_best, left_second = _rank(e0, number + 3, left_best, left_second)
                right_best, right_second = _rank(e1, number + 3, right_best, right_second)
            _merge(found, lane, left_best, first)
            _merge(found, lane, left_second, first)
            _merge(found, lane + LANES, right_best, first)
            _merge(found, lane + LANES, right_second, first)


def scan_space(k: int, d: int) -> tuple[Singles, Singles, Indices, Indices]:
    """Return the arrays `codewords`, `norms`, `slots` and `found` of a scan of k codewords."""
    # The spare rows let a whole vector be stored at the end of the last one.
    codewords, norms = np.empty((k + 1 + DOUBLE_LANES, d), np.float32), np.empty(k + 1, np.float32)
    codewords[0], norms[0] = 0, FAR
    return codewords, norms, np.zeros(k + 3, np.int32), aligned_zeros((5, TILE), np.int32)
