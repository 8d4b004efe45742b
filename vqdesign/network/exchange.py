"""Anneal the indices of whole blocks of points, with every table at its best after each move."""

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.data.hashing import mix
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.simd import (
    DOUBLE_LANES,
    aligned_zeros,
    load,
    padded,
    signed,
    splat,
    store,
    total,
    unsigned,
)
from vqdesign.network.descent import Points
from vqdesign.network.links import Links

STAGES = 32  # of cooling; the last ones accept only gains


@inline
def draw(seed: int, step: int) -> tuple[int, int, float]:
    """Return two whole numbers below 2²⁴ and a number with a long tail and a mean near 1."""
    bits = mix(mix(np.uint64(seed)) + np.uint64(step))
    even = signed(bits >> np.uint64(48)) / 65536.0
    first, second = signed(bits & np.uint64(0xFFFFFF)), signed(bits >> np.uint64(24)) & 0xFFFFFF
    return first, second, 0.6 * even / (1.1 - even)


def cooling(heat: float) -> Floats:
    """Return the temperature of each stage."""
    return np.append(heat * np.cumprod(np.full(STAGES - 4, 0.85)), np.zeros(4))


def exchange(
    points: Points,
    links: Links,
    blocks: Indices,
    homes: Indices,
    heat: float,
    moves: int,
    seed: int,
) -> Indices:
    """Return better labels than homes[blocks], or ones that may lead to better.

    A move that adds `heat` times a block's share of the error has even odds at first.
    """
    means, masses = points.gather(blocks, len(homes))
    (count, levels, d), whole = means.shape, float(masses.sum())
    origin, spread = points.centre, float((points.spreads * links.importance).sum())
    # Each line ends in a mass, which no decoder wants, and is padded to whole vectors.
    width = padded(d + 1)
    moments, weights = np.zeros((count + 1, levels, width)), np.zeros((len(links.weights), width))
    moments[:count, :, :d] = (means - origin) * (masses / whole)[:, :, None]
    moments[:count, :, -1], weights[:, :d] = masses / whole, links.weights
    entries, homes = len(links.owners), homes.copy()
    state = aligned_zeros((entries, levels, width)), np.zeros((entries, levels))
    scratch = np.zeros(entries), np.empty(2 * entries, np.int32)
    schedule = cooling(heat / count), -(-moves // STAGES), seed
    _anneal(*links.arrays[:4], weights, moments, homes, spread / whole, *schedule, *state, *scratch)
    return homes[blocks]


@kernel
def _anneal(
    starts: Ints,
    entries: Indices,
    chances: Floats,
    owners: Indices,
    weights: Floats,
    moments: Floats,
    homes: Indices,
    error: float,
    heats: Floats,
    steps: int,
    seed: int,
    totals: Floats,
    gains: Floats,
    shares: Floats,
    touched: Indices,
) -> None:
    """A step moves a block to another index, or swaps two. The last of `moments` is no block.

    `gains` is how much of the spread each entry explains.
    """
    count, k, (_, levels, width) = len(homes), len(starts) - 1, moments.shape
    # The steps below zero put each block in its home, as a move from nowhere.
    for step in range(-count, steps * len(heats)):
        first, second, luck = draw(seed, step + count)
        block, other = (first * count) >> 24, count
        old, new = homes[block], (second * k) >> 24
        if step < 0:
            block, old, new = step + count, -1, homes[step + count]
        elif step & 1:
            other = (second * count) >> 24
            new = homes[other]
        if old == new:
            continue
        for link in range(starts[new], starts[new + 1]):
            shares[unsigned(entries[link])] = chances[link]
            touched[link - starts[new]] = entries[link]
        size = starts[new + 1] - starts[new]
        for link in range(starts[max(old, 0)], starts[old + 1]):
            entry = unsigned(entries[link])
            touched[size] = entry
            size += shares[entry] == 0
            shares[entry] -= chances[link]
        gained = 0.0
        for commit in range(2):
            for y in range(levels):
                come, gone = (block * levels + y) * width, (other * levels + y) * width
                added, taken = moments[block, y, width - 1], moments[other, y, width - 1]
                for place in range(size if added or taken else 0):
                    entry = touched[unsigned(place)]
                    own, share = unsigned(entry), shares[unsigned(entry)]
                    line, wanted, squares = (
                        (entry * levels + y) * width,
                        owners[own] * width,
                        splat(0.0),
                    )
                    mass = totals[own, unsigned(y), unsigned(width - 1)] + share * (added - taken)
                    for at in range(0, width, DOUBLE_LANES):
                        change = load(moments, come + at) - load(moments, gone + at)
                        moment = load(totals, line + at) + splat(share) * change
                        squares = squares + load(weights, wanted + at) * moment * moment
                        if commit:
                            store(totals, line + at, moment)
                    gain = total(squares) / mass if mass > 1e-13 else 0.0
                    if commit:
                        gains[own, unsigned(y)] = gain
                    else:
                        gained += gain - gains[own, unsigned(y)]
            if commit:
                error -= gained
                homes[block] = new
                if other < count:
                    homes[other] = old
            elif step >= 0 and gained <= -heats[step // steps] * max(error, 0.0) * luck:
                break
        for place in range(size):
            shares[unsigned(touched[place])] = 0.0
