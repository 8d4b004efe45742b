"""Find rows of the canonical order in the caller's own array, by a hash table."""

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints, Numbers
from vqdesign.data.canonical import block_rows
from vqdesign.data.validation import as_doubles
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.pool import map_blocks
from vqdesign.kernels.simd import unsigned


def first_positions(wanted: Floats, x: Numbers, weights: Floats | None) -> Ints:
    """Return for each of the distinct `wanted` rows the first equal row of `x` that has weight."""
    # A small table can afford to be sparse, so that most rows are turned away at once.
    heads = np.zeros(max(2 << len(wanted).bit_length(), 1 << 16), np.int32)
    links = np.empty(len(wanted) + 1, np.int32)
    _enter(wanted, heads, links)

    def match(start: int, stop: int) -> tuple[Ints, Indices]:
        matches = np.empty(stop - start, np.int32)
        _look_up(wanted, heads, links, as_doubles(x[start:stop]), matches)
        found = np.flatnonzero(matches > 0)
        if weights is not None:
            found = found[weights[start + found] > 0]
        return start + found, matches[found]

    positions = np.full(len(wanted) + 1, len(x))
    for found, matches in map_blocks(match, len(x), block_rows(x.shape[1])):
        np.minimum.at(positions, matches, found)
    return positions[1:]


@inline
def _bucket(rows: Floats, i: int, heads: Indices) -> int:
    """A much cheaper hash than the fingerprint's: a collision costs only a comparison."""
    key = unsigned(0)
    for axis in range(rows.shape[1]):
        key += np.float64(rows[i, axis] + 0.0).view(np.uint64)
        key = (key ^ key >> unsigned(32)) * unsigned(0x9E3779B97F4A7C15)
    return key >> unsigned(32) & unsigned(len(heads) - 1)


@kernel
def _enter(wanted: Floats, heads: Indices, links: Indices) -> None:
    for i in range(len(wanted)):
        bucket = _bucket(wanted, i, heads)
        links[i + 1], heads[bucket] = heads[bucket], i + 1


@kernel
def _look_up(
    wanted: Floats, heads: Indices, links: Indices, block: Floats, matches: Indices
) -> None:
    """Set each match to the equal wanted row, counted from 1, or to 0."""
    # A loop of its own lets the cache misses overlap.
    for i in range(len(block)):
        matches[i] = heads[_bucket(block, i, heads)]
    for i in range(len(block)):
        while matches[i]:
            equal = True
            for axis in range(block.shape[1]):
                equal &= block[i, axis] == wanted[unsigned(matches[i] - 1), axis]
            if equal:
                break
            matches[i] = links[matches[i]]
