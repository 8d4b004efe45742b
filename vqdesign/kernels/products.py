"""Matrix products whose sums run in one fixed order: BLAS's bits vary by machine."""

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.pool import map_blocks
from vqdesign.kernels.simd import DOUBLE_LANES, load, load_some, splat_at, store, unsigned

_ROWS = 4  # summed side by side
_BLOCK_VALUES = 1 << 15


def product(left: Floats, right: Floats, start: Floats | float = 0.0) -> Floats:
    """Return start + left × right. Each entry adds its terms in turn, whatever the other rows."""
    total, right = np.empty((len(left), right.shape[1])), np.require(right, float, ["C", "W"])
    total[:] = start

    def work(low: int, high: int) -> None:
        own = np.require(left[low:high], float, ["C", "W"])
        _add_product(own, right, total[low:high], np.zeros((_ROWS, 2 * DOUBLE_LANES)))

    map_blocks(work, len(left), max(_BLOCK_VALUES // max(len(right), 1), 32))
    return total


@kernel
def _add_product(left: Floats, right: Floats, total: Floats, tile: Floats) -> None:
    (n, inner), m, lanes = left.shape, right.shape[1], DOUBLE_LANES
    for column in range(0, m, 2 * lanes):
        width = min(m - column, 2 * lanes)
        for row in range(0, n, _ROWS):
            height = min(n - row, _ROWS)
            for i in range(height):
                for j in range(width):
                    tile[i, j] = total[unsigned(row + i), unsigned(column + j)]
            a0, a1, b0, b1 = load(tile, 0), load(tile, 8), load(tile, 16), load(tile, 24)
            c0, c1, d0, d1 = load(tile, 32), load(tile, 40), load(tile, 48), load(tile, 56)
            b, c, d = min(row + 1, n - 1), min(row + 2, n - 1), min(row + 3, n - 1)
            for term in range(inner):
                low = load_some(right, term * m + column, width)
                high = load_some(right, term * m + column + lanes, width - lanes)
                factor = splat_at(left, row * inner + term)
                a0, a1 = a0 + factor * low, a1 + factor * high
                factor = splat_at(left, b * inner + term)
                b0, b1 = b0 + factor * low, b1 + factor * high
                factor = splat_at(left, c * inner + term)
                c0, c1 = c0 + factor * low, c1 + factor * high
                factor = splat_at(left, d * inner + term)
                d0, d1 = d0 + factor * low, d1 + factor * high
            for place, sums in enumerate((a0, a1, b0, b1, c0, c1, d0, d1)):
                store(tile, place * lanes, sums)
            for i in range(height):
                for j in range(width):
                    total[unsigned(row + i), unsigned(column + j)] = tile[i, j]
