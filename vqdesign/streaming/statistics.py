"""The statistics pass: a set's fingerprint, weight and extent, and how many rows are distinct.

The count comes from a KMV (k minimum values) sketch. If the kth smallest distinct hash is the share
h of all possible hashes, there are about (k − 1) ÷ h distinct rows.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from vqdesign.arrays import LARGEST, SMALLEST, Bits, Floats
from vqdesign.data.hashing import PRIME, fingerprint, weighted_hash_sum
from vqdesign.data.training import find_extent
from vqdesign.data.validation import check_range
from vqdesign.errors import InputError
from vqdesign.formats.shards import Shards
from vqdesign.kernels.exact_sums import accumulate, add_int128, exact_total, new_accumulator
from vqdesign.streaming.passes import UNWEIGHTED, Chunk, PassJob, Sums, run_pass

_SKETCH = 1 << 15  # hashes in the sketch, which give a standard error of 0.6%


@dataclass(frozen=True)
class SetStatistics:
    rows: int  # of positive weight
    weight: Fraction  # the exact total
    distinct: int  # an estimate, once the sketch is full
    fingerprint: str
    low: Floats  # (d,): each column's least value
    high: Floats

    @property
    def weight_unit(self) -> float:
        """The power of two in which all weights add up to under 2⁶²."""
        return math.ldexp(1.0, math.frexp(float(self.weight))[1] - 62)


def statistics_pass(shards: Shards) -> SetStatistics:
    """Read every row once, refuse bad values, and describe the set."""
    (rows, hash_sum), weight, (low, high), smallest_hashes = run_pass(
        shards, _Describing(shards.d), None
    )
    if not rows:
        raise InputError("weights: all are zero; give at least one row a positive weight")
    if exact_total(weight) < SMALLEST:
        raise InputError(f"weights: all are below {SMALLEST:g}; rescale them")
    if 0 < (high - low).max() < SMALLEST:
        raise InputError(f"{shards.name}: all lie within {SMALLEST:g} of each other; rescale them")
    distinct = (
        len(smallest_hashes)
        if len(smallest_hashes) < _SKETCH
        else ((_SKETCH - 1) << 64) // int(smallest_hashes[-1])
    )
    found = fingerprint([int(hash_sum)])
    return SetStatistics(int(rows), exact_total(weight), distinct, found, low + 0.0, high + 0.0)


@dataclass(frozen=True)
class _Describing(PassJob[Sums]):
    """The state is (rows, sum of hashes), the weight's accumulator, the extent, and the sketch."""

    name = "statistics"

    d: int

    def start(self) -> Sums:
        extent = np.array([[np.inf], [-np.inf]]).repeat(self.d, axis=1)
        return [np.zeros(2, np.int64), new_accumulator(), extent, np.empty(0, np.uint64)]

    def add(self, state: Sums, chunk: Chunk) -> None:
        rows, weights, extent = chunk.rows, chunk.weights, np.empty((2, self.d))
        if not find_extent(rows, extent):
            check_range(rows, chunk.start, chunk.name)
        if not weights.max(initial=0) <= LARGEST:
            raise InputError(f"{chunk.name}: has a weight above {LARGEST:g}; rescale the weights")
        masses = weights if len(weights) else np.array([float(len(rows))])
        accumulate(state[1], masses, UNWEIGHTED)
        hashes = chunk.hashes
        self._join(state, len(rows), int(weighted_hash_sum(hashes, weights)), extent, hashes)

    def join(self, state: Sums, sums: Sums) -> None:
        add_int128(state[1], sums[1])
        self._join(state, int(sums[0][0]), int(sums[0][1]), sums[2], sums[3])

    @staticmethod
    def _join(state: Sums, rows: int, hash_sum: int, extent: Floats, hashes: Bits) -> None:
        counts, _, (low, high), smallest_hashes = state
        counts[:] = counts[0] + rows, (int(counts[1]) + hash_sum) % PRIME
        np.minimum(low, extent[0], out=low)
        np.maximum(high, extent[1], out=high)
        if len(smallest_hashes) == _SKETCH:
            hashes = hashes[hashes < smallest_hashes[-1]]
        # The stable sort merges two sorted runs in one sweep.
        joined = np.sort(
            np.concatenate([smallest_hashes, _distinct(np.sort(hashes))]), kind="stable"
        )
        state[3] = _distinct(joined)


def _distinct(ordered: Bits) -> Bits:
    first = np.ones(len(ordered), np.bool_)
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    return (ordered if first.all() else ordered[first])[:_SKETCH]
