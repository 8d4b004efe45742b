"""Simulated annealing of the indices given to blocks of points.

The Lloyd algorithm moves one boundary at a time, and never swaps the indices of two regions, which
is what noise and shared parts reward. Here a move gives a whole block another index. Each entry of
a table is taken to be its centroid, so its error is a constant less |first moment|² ÷ mass, and a
move changes only the moments of the entries that its two indices reach.
"""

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
from vqdesign.network.lloyd import LloydPoints
from vqdesign.network.transitions import Transitions

STAGES = 32  # of cooling; the last ones accept only gains


@inline
def random_move(seed: int, step: int) -> tuple[int, int, float]:
    """Return two random integers below 2²⁴, and a variate that is roughly exponential, of mean 1.

    Accepting a move that costs less than temperature × variate is Metropolis's rule. The numbers
    are a hash of the seed and the step, with no logarithm, so they are the same on any processor.
    """
    bits = mix(mix(np.uint64(seed)) + np.uint64(step))
    even = signed(bits >> np.uint64(48)) / 65536.0
    first, second = signed(bits & np.uint64(0xFFFFFF)), signed(bits >> np.uint64(24)) & 0xFFFFFF
    return first, second, 0.6 * even / (1.1 - even)


def cooling(temperature: float) -> Floats:
    """Return the temperature of each stage."""
    return np.append(temperature * np.cumprod(np.full(STAGES - 4, 0.85)), np.zeros(4))


def anneal_indices(
    points: LloydPoints,
    transitions: Transitions,
    blocks: Indices,
    block_indices: Indices,
    temperature: float,
    moves: int,
    seed: int,
) -> Indices:
    """Return a label for each point, by annealing from the labels block_indices[blocks].

    `blocks` has each point's block, and `block_indices` each block's index. At a `temperature` of
    1, a move that adds one block's share of the error is at first accepted about half the time. The
    result can be worse than the start.
    """
    means, masses = points.gather(blocks, len(block_indices))
    (count, levels, d), whole = means.shape, float(masses.sum())
    origin, spread = points.centre, float((points.spreads * transitions.column_weights).sum())
    # Each moment ends in a mass, which no decoder wants, and is padded to whole vectors.
    width = padded(d + 1)
    moments, weights = (
        np.zeros((count + 1, levels, width)),
        np.zeros((len(transitions.weights), width)),
    )
    moments[:count, :, :d] = (means - origin) * (masses / whole)[:, :, None]
    moments[:count, :, -1], weights[:, :d] = masses / whole, transitions.weights
    entries, block_indices = len(transitions.owners), block_indices.copy()
    state = aligned_zeros((entries, levels, width)), np.zeros((entries, levels))
    scratch = np.zeros(entries), np.empty(2 * entries, np.int32)
    schedule = cooling(temperature / count), -(-moves // STAGES), seed
    _anneal(
        *transitions.arrays[:4],
        weights,
        moments,
        block_indices,
        spread / whole,
        *schedule,
        *state,
        *scratch,
    )
    return block_indices[blocks]


@kernel
def _anneal(
    starts: Ints,
    entries: Indices,
    probabilities: Floats,
    owners: Indices,
    weights: Floats,
    moments: Floats,
    block_indices: Indices,
    error: float,
    temperatures: Floats,
    steps: int,
    seed: int,
    totals: Floats,
    gains: Floats,
    shares: Floats,
    touched: Indices,
) -> None:
    """A step moves a block to another index, or swaps the indices of two blocks.

    `moments` is (blocks + 1, levels, width): each block's first moment, then its mass in the last
    column. Its last block is empty, and is the partner in a plain move. `totals` holds the same for
    each entry, and `gains` the entry's |first moment|² ÷ mass. `shares` and `touched` are scratch.
    Each move is evaluated once, and once more to commit it if it is accepted.
    """
    count, k, (_, levels, width) = len(block_indices), len(starts) - 1, moments.shape
    # The steps below zero put each block at its first index, as a move from nowhere.
    for step in range(-count, steps * len(temperatures)):
        first, second, tolerance = random_move(seed, step + count)
        block, other = (first * count) >> 24, count
        old, new = block_indices[block], (second * k) >> 24
        if step < 0:
            block, old, new = step + count, -1, block_indices[step + count]
        elif step & 1:
            other = (second * count) >> 24
            new = block_indices[other]
        if old == new:
            continue
        for arc in range(starts[new], starts[new + 1]):
            shares[unsigned(entries[arc])] = probabilities[arc]
            touched[arc - starts[new]] = entries[arc]
        size = starts[new + 1] - starts[new]
        for arc in range(starts[max(old, 0)], starts[old + 1]):
            entry = unsigned(entries[arc])
            touched[size] = entry
            size += shares[entry] == 0
            shares[entry] -= probabilities[arc]
        gained = 0.0
        for commit in range(2):
            for y in range(levels):
                entering, leaving = (block * levels + y) * width, (other * levels + y) * width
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
                        change = load(moments, entering + at) - load(moments, leaving + at)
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
                block_indices[block] = new
                if other < count:
                    block_indices[other] = old
            elif step >= 0 and gained <= -temperatures[step // steps] * max(error, 0.0) * tolerance:
                break
        for place in range(size):
            shares[unsigned(touched[place])] = 0.0
