"""The nearest-neighbour graph over the codewords, which tells a row where else to look.

A codeword's neighbours are sought among the children of the cells near its parent, so the graph of
each level comes from that of the level above, at a fixed cost for each codeword.
"""

import numpy as np

from vqdesign.arrays import Indices, Singles
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.pool import map_items, shares
from vqdesign.kernels.simd import LANES, as_bits, load, signed, splat, store, unsigned
from vqdesign.search.hierarchy.passes import Lists
from vqdesign.search.hierarchy.vectors import (
    RUN,
    Batch,
    Vectors,
    distances_at,
    multiply,
    new_batch,
    set_columns,
)

MOST_COUSINS = 1 << 13  # a cousin's place in its list is kept in the last bits of a distance
_NONE = 2**31 - 1


def cousins_of(children: Lists, above: Lists, count: int) -> Lists:
    """List each parent's children, and then those of its neighbours in `above`, up to `count`."""
    parents = len(children.starts) - 1
    count = min(max(count, int(np.diff(children.starts).max())), len(children.items))
    found = Lists(np.empty(parents * count, np.int32), np.zeros(parents + 1, np.int64))
    _list_cousins(children, above, count, found)
    return found


@kernel
def _list_cousins(children: Lists, above: Lists, count: int, out: Lists) -> None:
    at = 0
    for parent in range(len(children.starts) - 1):
        for near in above.items[above.starts[parent] : above.starts[parent + 1]]:
            room, start = out.starts[parent] + count - at, children.starts[near]
            for child in children.items[start : min(children.starts[near + 1], start + room)]:
                out.items[at] = child
                at += 1
        out.starts[parent + 1] = at


def neighbours(
    codewords: Vectors,
    errors: Singles,
    factors: Singles,
    children: Lists,
    cousins: Lists,
    degree: int,
) -> Lists:
    """List each codeword itself, and then its nearest cousins in order: `degree` in all, or fewer.

    From a, codeword b is as far as (|a − b|² + errors[a]) × factors[b]. With a's mean squared error
    and Hartigan's factor for b, that is what joining b would cost a typical row of a.
    """
    longest = int(np.diff(cousins.starts).max())
    keys = np.empty((len(children.items), min(degree, longest)), np.int32)
    found = np.empty_like(keys)

    def work(share: tuple[int, int]) -> None:
        batch, own = new_batch(longest), keys[slice(*children.starts[[*share]])]
        room = np.empty((2, len(batch.columns)), np.int32)
        own[:] = _NONE
        _nearest(codewords, errors, factors, children, cousins, *share, batch, room, keys)
        own.sort(axis=1)  # the keys differ, so any sort gives the same
        _look_up(children, cousins, *share, keys, found)

    map_items(work, shares(np.diff(children.starts), 256))
    listed = found >= 0
    return Lists(found[listed], np.append(0, np.cumsum(listed.sum(axis=1))))


@kernel
def _nearest(
    codewords: Vectors,
    errors: Singles,
    factors: Singles,
    children: Lists,
    cousins: Lists,
    first: int,
    last: int,
    batch: Batch,
    room: Indices,
    keys: Indices,
) -> None:
    """Fill a line of `keys` for each child of the parents `first` to `last`, with its least keys.

    A key is a distance that ends in a cousin's place.
    """
    line, kept = room[0], room[1]
    for parent in range(first, last):
        own = cousins.items[cousins.starts[parent] : cousins.starts[parent + 1]]
        for j in range(len(own)):
            batch.columns[j], batch.factors[j] = own[j], factors[own[j]]
        padded, wanted = set_columns(batch, codewords, len(own)), min(keys.shape[1], len(own))
        start, stop = children.starts[parent], children.starts[parent + 1]
        for at in range(start, stop, RUN):
            end = min(at + RUN, stop)
            multiply(batch, codewords.values, children.items, at, end, codewords.values, len(own))
            for i in range(end - at):
                child = batch.rows[i]
                scale, norm = codewords.scales[child], codewords.norms[child] + errors[child]
                for j in range(0, padded, LANES):
                    distances = distances_at(batch, i, j, splat(scale), splat(norm))
                    store(line, j, as_bits(distances * load(batch.factors, j)))
                for j in range(len(own)):
                    line[j] = max(line[j], MOST_COUSINS) & -MOST_COUSINS | j
                line[at + i - start] = at + i - start  # itself, as its parent's children come first
                limit, size = _least_bound(line[: len(own)], wanted), unsigned(0)
                for j in range(len(own)):
                    kept[size] = line[j]
                    size += unsigned(line[j] <= limit)
                for j in range(wanted):
                    keys[at + i, j] = kept[j]


@kernel
def _least_bound(keys: Indices, wanted: int) -> int:
    """Return a number that exactly `wanted` of the distinct `keys` do not exceed, by bisection."""
    low, high = signed(0), signed(_NONE)
    while True:
        middle, below = np.int32((low + high) // 2), np.int32(0)
        for j in range(len(keys)):
            below = np.int32(below + np.int32(keys[j] <= middle))
        if below == wanted:
            return int(middle)
        low, high = (middle + 1, high) if below < wanted else (low, middle - 1)


@kernel
def _look_up(
    children: Lists, cousins: Lists, first: int, last: int, keys: Indices, found: Indices
) -> None:
    for parent in range(first, last):
        own = cousins.items[cousins.starts[parent] :]
        for at in range(children.starts[parent], children.starts[parent + 1]):
            for j in range(keys.shape[1]):
                place = keys[at, j] & (MOST_COUSINS - 1)
                found[children.items[at], j] = -1 if keys[at, j] == _NONE else own[place]
