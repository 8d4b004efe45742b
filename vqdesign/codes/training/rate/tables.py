"""Estimate the frequency tables, and the levels' offsets, from histograms of indices.

Each pair of a class and an axis shares its tables with those of about the same spread, unless
tables of its own promise shorter codes for new rows. Histograms are smoothed as Pólya trees: each
halving of the levels is pulled towards a prior, as far as chance would explain the difference.
"""

import math
from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Flags, Floats, Ints
from vqdesign.codes.entropy_model import integer_frequencies
from vqdesign.kernels.elementary import binary_logarithms

_WIDEST = 15  # a histogram has up to 2^this bins on each side
_LEAST_SPREAD = 1 / 16  # in steps: all that are narrower count as equal
_GROUPS_PER_OCTAVE = 5
_WORTHWHILE = 12.0, 0.003  # the bits that own tables must save: in all, and for each value
_LARGEST_OFFSET = 0.45


class Estimate(NamedTuple):
    tables: list[Ints]
    offsets: list[Floats]
    choice: Ints  # (classes, d, 2): the tables for even states and for odd
    bits: Floats  # (classes, d): about the mean length of an index


class _Batch(NamedTuple):
    """Histograms of one shape: first one for each group, then one for each of the `separate`."""

    start: int
    shape: tuple[int, int, int]  # the histograms, their halves, and the bins in each
    pairs: Ints  # numbered through (classes, d)
    groups: Ints  # of each pair
    spreads: Floats  # of each group
    separate: Ints  # places in `pairs`


class Histograms:
    """Room for `kernels.coefficients.tally`, given each pair's mean size in steps.

    A pair that is `on_trellis` has two halves: one for even states, and one for odd.
    """

    def __init__(self, spreads: Floats, class_weights: Floats, on_trellis: Flags) -> None:
        self._shape, self._batches = spreads.shape, list[_Batch]()
        weights = np.repeat(class_weights, spreads.shape[1])
        logs = binary_logarithms(spreads.ravel().clip(_LEAST_SPREAD))
        keys = np.floor(logs * _GROUPS_PER_OCTAVE).astype(np.int64)
        powers = (keys // _GROUPS_PER_OCTAVE + 5).clip(4, _WIDEST)  # 16 to 32 times the spread
        kinds = 2 * powers + on_trellis.ravel()
        spans, start = np.empty((spreads.size, 5), np.int64), 0
        for kind in np.unique(kinds).tolist():
            pairs, size, halves = np.flatnonzero(kinds == kind), 2 << kind // 2, 1 + kind % 2
            groups = np.unique(keys[pairs], return_inverse=True)[1]
            means = np.bincount(groups, spreads.ravel()[pairs]) / np.bincount(groups)
            separate, slots = np.flatnonzero(weights[pairs] >= max(size / 8, 32)), groups.copy()
            slots[separate] = len(means) + np.arange(len(separate))
            shape = len(means) + len(separate), halves, size
            self._batches.append(_Batch(start, shape, pairs, groups, means, separate))
            firsts = start + (slots[:, None] * halves + np.array([0, halves - 1])) * size
            spans[pairs] = 0, size // 2 - 1, 0, size // 2 - 1, halves - 1
            spans[pairs, 0:4:2] = firsts + size // 2
            start += math.prod(shape)
        self.spans, self.sums = spans.reshape(*spreads.shape, 5), np.zeros((start, 2))

    def estimate(self, first: int) -> Estimate:
        """Return the tables, numbered from `first`."""
        pairs = math.prod(self._shape)
        found = Estimate([], [], np.empty((pairs, 2), np.int64), np.empty(pairs))
        for batch in self._batches:
            _, halves, size = batch.shape
            sums = self.sums[batch.start :][: math.prod(batch.shape)].reshape(*batch.shape, 2)
            counts, shares, offsets, slots = _fitted(batch, sums[..., 0], sums[..., 1])
            used, places = np.unique(slots, return_inverse=True)
            numbers = first + len(found.tables) + places * halves
            found.choice[batch.pairs] = numbers[:, None] + np.array([0, halves - 1])
            counts, shares, offsets = counts[used], shares[used], offsets[used]
            lengths = -(counts * binary_logarithms(shares)).sum(axis=(1, 2))
            found.bits[batch.pairs] = (lengths / counts.sum(axis=(1, 2)).clip(1e-100))[places]
            _add_tables(found, *(a.reshape(-1, size) for a in (counts, shares, offsets)))
        choice = found.choice.reshape(*self._shape, 2)
        return found._replace(choice=choice, bits=found.bits.reshape(self._shape))


def _fitted(batch: _Batch, counts: Floats, sums: Floats) -> tuple[Floats, Floats, Floats, Ints]:
    """Return each histogram's counts, probabilities and offsets, and the one for each pair."""
    n, owners = len(batch.spreads), batch.groups[batch.separate]
    _, halves, size = batch.shape
    distances = np.abs(np.arange(size) - size // 2 + np.arange(halves)[:, None] / 2)
    tails = 1 / (1 + distances / (3 * batch.spreads[:, None, None] + 0.1))
    prior = np.square(tails * tails)

    def pooled(values: Floats, members: Flags) -> Floats:
        total = values[:n].copy()
        for group in np.unique(owners[members]):
            total[group] += values[n:][members & (owners == group)].sum(axis=0)
        return total

    everyone = np.ones(len(owners), np.bool_)
    all_counts = pooled(counts, everyone)
    of_groups = _smoothed(all_counts, prior)[0]
    if len(batch.pairs) == n or not len(owners):  # no pair has anything to gain by leaving
        offsets = _offsets(all_counts, pooled(sums, everyone), 0.0)
        return all_counts, of_groups, offsets, batch.groups
    shared = of_groups[owners]
    own, freedom = _smoothed(counts[n:], shared)
    # Each degree of freedom flatters these rows, and costs new ones, by about a bit.
    saved = (counts[n:] * binary_logarithms(own / shared)).sum(axis=(1, 2)) - 2 * freedom
    apart = saved > _WORTHWHILE[0] + _WORTHWHILE[1] * counts[n:].sum(axis=(1, 2))
    rest, slots = pooled(counts, ~apart), batch.groups.copy()
    slots[batch.separate[apart]] = n + np.arange(apart.sum())
    usual = _offsets(all_counts, pooled(sums, everyone), 0.0)[owners[apart]]
    moves = (
        _offsets(rest, pooled(sums, ~apart), 0.0),
        _offsets(counts[n:][apart], sums[n:][apart], usual),
    )
    shares = np.concatenate([_smoothed(rest, prior)[0] if apart.any() else of_groups, own[apart]])
    return np.concatenate([rest, counts[n:][apart]]), shares, np.concatenate(moves), slots


def _smoothed(counts: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """Return the probabilities of (n, halves, 2^m) counts, and their n degrees of freedom."""
    freedom, factors = np.zeros(len(counts)), []
    while counts.shape[-1] > 1:
        left, counts = counts[..., ::2], counts[..., ::2] + counts[..., 1::2]
        expected, prior = prior[..., ::2], prior[..., ::2] + prior[..., 1::2]
        expected = (expected / prior).clip(1e-9, 1 - 1e-9)
        gaps = left / counts.clip(1e-100) - expected
        squares = counts * gaps * gaps / (expected * (1 - expected))  # χ², about 1 by chance
        # The beta-binomial's correlation at this depth, by the method of moments.
        excess = ((squares.clip(0, 16) - 1) * (counts > 1.5)).sum(axis=-1, keepdims=True)
        others = (counts - 1).clip(0)
        correlation = (excess / (others.sum(axis=-1, keepdims=True) + 1)).clip(0, 0.5)
        trust = counts * correlation / (1 + others * correlation)
        trust = np.minimum(np.maximum(trust, 1 - 4 / squares.clip(4)), counts / (counts + 0.5))
        freedom += trust.sum(axis=(1, 2))
        factors.append(expected + trust * gaps)
    shares = np.ones(counts.shape)
    for left in reversed(factors):
        shares = np.stack([shares * left, shares * (1 - left)], axis=-1)
        shares = shares.reshape(*left.shape[:2], 2 * left.shape[2])
    return shares.clip(1e-30), freedom


def _offsets(counts: Floats, sums: Floats, usual: Floats | float) -> Floats:
    """Move each level to its centroid, as far as chance would not (James and Stein)."""
    gaps = sums / counts.clip(1e-100) - usual
    trust = 1 - 3 / (12 * counts * gaps * gaps).clip(3)
    return (usual + trust * gaps).clip(-_LARGEST_OFFSET, _LARGEST_OFFSET)


def _add_tables(found: Estimate, counts: Floats, shares: Floats, offsets: Floats) -> None:
    """Put the levels in the order of their indices. Those well past all rows share the escape."""
    half, indices = counts.shape[1] // 2, np.arange(counts.shape[1])
    order = (half + (indices + 1) // 2 * (2 * (indices & 1) - 1)) % (2 * half)
    seen = ((counts[:, order] > 0) * indices).max(axis=1)
    lasts = np.minimum(seen + seen // 4 + 3, 2 * half - 3)
    for last, own, moves in zip(lasts.tolist(), shares[:, order], offsets[:, order], strict=True):
        own[last], moves[last] = own[last:].sum(), 0.0
        found.tables.append(integer_frequencies(own[: last + 1]))
        found.offsets.append(moves[: last + 1])
