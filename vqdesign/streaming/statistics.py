"""The first pass: a set's fingerprint, weight and extent, and about how many rows are distinct."""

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
from vqdesign.streaming.passes import UNWEIGHTED, Chunk, Job, Sums, run_pass

_SKETCH = 1 << 15  # this many least hashes count the distinct rows to 0.6%


@dataclass(frozen=True)
class Survey:
    rows: int  # of positive weight
    weight: Fraction
    distinct: int
    fingerprint: str
    low: Floats
    high: Floats

    @property
    def weight_unit(self) -> float:
        """The power of two in which all weights add up to under 2⁶²."""
        return math.ldexp(1.0, math.frexp(float(self.weight))[1] - 62)


def survey(shards: Shards) -> Survey:
    (rows, hash_sum), weight, (low, high), least = run_pass(shards, _Surveying(shards.d), None)
    if not rows:
        raise InputError("weights: all are zero; give at least one row a positive weight")
    if exact_total(weight) < SMALLEST:
        raise InputError(f"weights: all are below {SMALLEST:g}; rescale them")
    if 0 < (high - low).max() < SMALLEST:
        raise InputError(f"{shards.name}: all lie within {SMALLEST:g} of each other; rescale them")
    distinct = len(least) if len(least) < _SKETCH else ((_SKETCH - 1) << 64) // int(least[-1])
    found = fingerprint([int(hash_sum)])
    return Survey(int(rows), exact_total(weight), distinct, found, low + 0.0, high + 0.0)


@dataclass(frozen=True)
class _Surveying(Job[Sums]):
    name = "survey"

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
        counts, _, (low, high), least = state
        counts[:] = counts[0] + rows, (int(counts[1]) + hash_sum) % PRIME
        np.minimum(low, extent[0], out=low)
        np.maximum(high, extent[1], out=high)
        if len(least) == _SKETCH:
            hashes = hashes[hashes < least[-1]]
        # The stable sort merges two sorted runs in one sweep.
        joined = np.sort(np.concatenate([least, _distinct(np.sort(hashes))]), kind="stable")
        state[3] = _distinct(joined)


def _distinct(ordered: Bits) -> Bits:
    first = np.ones(len(ordered), np.bool_)
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    return (ordered if first.all() else ordered[first])[:_SKETCH]
