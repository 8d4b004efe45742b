"""Data that is the same on any processor and any NumPy: integers, and + - * / on floats.

Stored certificates are tied to these values, so never change what a function here returns.
"""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import numpy as np

from tests.support.streaming import shrink


def whole(shape, below, seed):
    """Return whole numbers from 0 to `below` - 1, by SplitMix64."""
    z = np.arange(1, np.prod(shape) + 1, dtype=np.uint64) + np.uint64(seed << 32)
    z *= np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        z = (z ^ (z >> np.uint64(shift))) * np.uint64(factor)
    return ((z ^ (z >> np.uint64(31))) % np.uint64(below)).astype(np.int64).reshape(shape)


def bell(n, d, seed=1):
    """Return nearly normal rows. Their values fill all 53 bits, so the order of a sum shows."""
    return (whole((n, d, 4), 1 << 30, seed).sum(axis=2) - (1 << 31)) / 619_925_131


def blobs(n, d, seed=1):
    return bell(n, d, seed) + 3 * bell(9, d, seed + 100)[whole(n, 9, seed + 200)]


def tails(n, d):
    rows = bell(n, d)
    return rows * rows * rows


def weights(n):
    return (1 + whole(n, 20, 7)) / 3


@contextmanager
def streaming():
    """Within this, a set of over 20,000 values is streamed."""
    with ExitStack() as patches:
        shrink(lambda *change: patches.enter_context(patch.object(*change)))
        yield


# With five codewords, the best prices on two pentagons leave a gap that needs branches.
_PENTAGON = [[0, 100], [95, 31], [59, -81], [-59, -81], [-95, 31]]
PENTAGONS = np.array([[x + shift, y] for x, y in _PENTAGON for shift in (0, 900)], float)
