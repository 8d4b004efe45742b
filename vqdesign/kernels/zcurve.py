"""Places on a Z-curve through a box. Rows that are near on the curve are near in space."""

import numpy as np

from vqdesign.arrays import Bits, Floats, Indices, Numbers
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.pool import map_blocks, map_items, thread_count
from vqdesign.kernels.simd import unsigned

CURVE_BITS = 24
CURVE_AXES = 8  # later columns are ignored


class ZCurve:
    def __init__(self, low: Floats, high: Floats) -> None:
        axes = min(len(low), CURVE_AXES)
        self._bits = CURVE_BITS // axes
        self._low = low[:axes].copy()
        self._scale = (1 << self._bits) / np.maximum(high - low, 1e-200)[:axes]
        # Half a coordinate's bits, each moved to its place among those of the other axes.
        half = (self._bits + 1) // 2
        steps = np.arange(1 << half, dtype=np.uint64)[:, None]
        bits = np.arange(half, dtype=np.uint64)
        self._spread = ((steps >> bits & 1) << bits * np.uint64(axes)).sum(axis=1)

    def prefix(self, rows: Floats, keys: Bits) -> None:
        """Shift each key down by CURVE_BITS, and put its row's place in the top bits."""
        _prefix(rows, self._low, self._scale, self._bits, self._spread, keys)


def sort_in_halves(keys: Numbers) -> None:
    """Sort in place, on two threads if that pays."""
    if len(keys) < 1 << 17 or thread_count() == 1:
        return keys.sort()
    half = len(keys) // 2
    keys.partition(half)
    map_items(np.ndarray.sort, [keys[:half], keys[half:]])


def near_together(rows: Floats) -> Indices:
    """Return an order of the rows in which most neighbours are near each other."""
    # A few stray rows should not squeeze the rest into one place.
    probes = np.sort(rows[:: len(rows) // 1024 + 1, :CURVE_AXES], axis=0)
    curve = ZCurve(probes[len(probes) // 512], probes[-1 - len(probes) // 512])
    keys = np.arange(len(rows), dtype=np.uint64) << np.uint64(CURVE_BITS)
    map_blocks(
        lambda start, stop: curve.prefix(rows[start:stop], keys[start:stop]), len(rows), 1 << 16
    )
    sort_in_halves(keys)
    return keys.astype(np.int32)


@kernel
def _prefix(rows: Floats, low: Floats, scale: Floats, bits: int, spread: Bits, keys: Bits) -> None:
    axes, half, top = len(low), (bits + 1) // 2, (1 << bits) - 1.0
    for i in range(len(rows)):
        place = unsigned(0)
        for axis in range(axes):
            step = int(min(max((rows[i, axis] - low[axis]) * scale[axis], 0.0), top))
            upper, lower = spread[unsigned(step >> half)], spread[unsigned(step & len(spread) - 1)]
            place |= (upper << unsigned(half * axes) | lower) << unsigned(axis)
        keys[i] = place << unsigned(64 - CURVE_BITS) | keys[i] >> unsigned(CURVE_BITS)
