"""Random draws that depend only on the rows' values and a seed."""

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.data.canonical import block_rows
from vqdesign.data.hashing import hash_rows, mix
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.pool import map_blocks


def uniform_draws(rows: Floats, seed: int, count: int) -> Floats:
    """Return `count` numbers in [0, 1), from a stream keyed by `seed` and the rows' hashes."""
    draws, hashes = np.empty(count), np.empty(len(rows), np.uint64)
    map_blocks(lambda a, b: hash_rows(rows[a:b], hashes[a:b]), len(rows), block_rows(rows.shape[1]))
    _fill(hashes.sum(), np.uint64(seed), draws)
    return draws


@kernel
def _fill(content: np.uint64, seed: np.uint64, draws: Floats) -> None:
    state = mix(content + mix(seed))
    for i in range(len(draws)):
        state += np.uint64(0x9E3779B97F4A7C15)
        draws[i] = (mix(state) >> np.uint64(11)) * 2.0**-53
