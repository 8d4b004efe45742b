"""A group of decoders as arrays: which table entries each index reaches, and how often.

All their entries form one array of shape (entries, side levels, columns).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.simd import DOUBLE_LANES, load, load_some, padded, splat, store, unsigned


class Aims(NamedTuple):
    """At side level y, index i costs offsets[i, y] + Σ importance × (x − centres[i, y])²."""

    centres: Floats
    offsets: Floats

    def of(self, indices: Ints) -> "Aims":
        return Aims(self.centres[indices], self.offsets[indices])


@dataclass(frozen=True, eq=False)
class Links:
    """Index i reaches entries[n] with chances[n], for n from starts[i] up to starts[i + 1]."""

    sizes: tuple[int, ...]
    starts: Ints
    entries: Indices
    chances: Floats
    owners: Indices  # each entry's decoder
    weights: Floats  # (decoders, columns): 0 where a decoder does not want a column

    @property
    def k(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def importance(self) -> Floats:
        return self.weights.sum(axis=0)

    @cached_property
    def senders(self) -> Ints:
        return np.repeat(np.arange(self.k), np.diff(self.starts))

    @property
    def noisy(self) -> bool:
        return len(self.entries) > self.k * len(self.weights)

    @property
    def arrays(self) -> tuple[Ints, Indices, Floats, Indices, Floats]:
        return self.starts, self.entries, self.chances, self.owners, self.weights

    def fit(self, means: Floats, masses: Floats) -> tuple[Floats, Floats]:
        """Return the best tables and each entry's mass, given those of each index and level."""
        shape = len(self.owners), *means.shape[1:]
        tables, arrived = np.zeros(shape), np.zeros(shape[:2])
        _fit(self.starts, self.entries, self.chances, means, masses, tables, arrived)
        if not arrived.all():
            spare = np.zeros(means.shape[1:]), np.zeros(means.shape[1]), np.zeros(len(tables))
            _fill(*self.arrays, means, masses, tables, arrived, *spare)
        return tables, arrived

    def aim(self, tables: Floats) -> Aims:
        """Return what each index costs with these tables."""
        (_, levels, d), k = tables.shape, self.k
        aims = Aims(np.empty((k, levels, d)), np.empty((k, levels)))
        scratch = np.empty((len(self.weights) + 2, padded(levels * d)))
        _aim(*self.arrays, self.importance, tables, scratch, *aims)
        return aims

    def flattened(self, quarters: int) -> "Links":
        """Return a noisier network: each chance and weight to the power of quarters ÷ 4."""

        def power(values: Floats) -> Floats:
            root = np.sqrt(np.sqrt(values))
            return np.prod([root] * quarters, axis=0)

        weights = power(self.weights)
        weights *= self.importance / weights.sum(axis=0)
        return replace(self, chances=self._scaled(power(self.chances)), weights=weights)

    def strongest(self) -> "Links":
        """Return the network without the errors that are far rarer than its commonest."""
        if not self.noisy:
            return self
        kept = self.chances >= 0.12 * self.chances.max(initial=0.0, where=self.chances <= 0.5)
        likeliest = np.maximum.reduceat(self.chances, self._runs)
        kept |= self.chances == likeliest.repeat(self._run_sizes)
        starts = np.append(0, np.cumsum(kept))[self.starts]
        return replace(self, starts=starts, entries=self.entries[kept], chances=self.chances[kept])

    @cached_property
    def _runs(self) -> Ints:
        """Where the links of each index and decoder start."""
        pairs = self.senders * len(self.weights) + self.owners[self.entries]
        return np.flatnonzero(np.diff(pairs, prepend=-1))

    @property
    def _run_sizes(self) -> Ints:
        return np.diff(self._runs, append=len(self.entries))

    def _scaled(self, chances: Floats) -> Floats:
        runs = np.arange(len(self._runs)).repeat(self._run_sizes)
        return chances / np.bincount(runs, chances)[runs]


@inline
def _blend(mean: Floats, mass: float, other: Floats, added: float) -> float:
    """Mix `other` into a running mean, which keeps a lone vector exact. Returns the new mass."""
    share = added / (mass + added)
    for axis in range(len(mean)):
        mean[axis] += share * (other[axis] - mean[axis])
    return mass + added


@kernel
def _fit(
    starts: Ints,
    entries: Indices,
    chances: Floats,
    means: Floats,
    masses: Floats,
    tables: Floats,
    arrived: Floats,
) -> None:
    for i in range(len(masses)):
        for y in range(masses.shape[1]):
            if masses[i, y] > 0:
                for link in range(starts[i], starts[i + 1]):
                    entry, added = unsigned(entries[link]), chances[link] * masses[i, y]
                    if added > 0:
                        mass = arrived[entry, y]
                        arrived[entry, y] = _blend(tables[entry, y], mass, means[i, y], added)


@kernel
def _fill(
    starts: Ints,
    entries: Indices,
    chances: Floats,
    owners: Indices,
    weights: Floats,
    means: Floats,
    masses: Floats,
    tables: Floats,
    arrived: Floats,
    level_means: Floats,
    level_masses: Floats,
    reached: Floats,
) -> None:
    """Give each entry that no row reaches a likely value.

    That is its value at another side level, the nearest to this level's mean; or else what the
    other decoders make of an index that reaches it; or else the level's mean.
    """
    k, levels, d = means.shape
    for y in range(levels):
        for i in range(k):
            if masses[i, y] > 0:
                level_masses[y] = _blend(level_means[y], level_masses[y], means[i, y], masses[i, y])
    commonest = 0
    for y in range(levels):
        commonest = y if level_masses[y] > level_masses[commonest] else commonest
    for entry in range(len(tables)):
        for y in range(levels):
            reached[entry] += arrived[entry, y]
            if arrived[entry, y] > 0:
                continue
            usual = level_means[y if level_masses[y] > 0 else commonest]
            nearest, least = usual, np.inf
            for other in range(levels):
                if arrived[entry, other] > 0:
                    distance = 0.0
                    for axis in range(d):
                        gap = tables[entry, other, axis] - usual[axis]
                        distance += gap * gap
                    if distance < least:
                        nearest, least = tables[entry, other], distance
            for axis in range(d):
                tables[entry, y, axis] = nearest[axis]
    for i in range(k):
        wanting = False
        for link in range(starts[i], starts[i + 1]):
            wanting |= reached[entries[link]] == 0
        for y in range(levels if wanting else 0):
            for axis in range(d):
                total = origin = shift = 0.0
                for link in range(starts[i], starts[i + 1]):
                    other = entries[link]
                    weight = chances[link] * weights[owners[other], axis]
                    if reached[other] > 0 and weight > 0:
                        origin = origin if total else tables[other, y, axis]
                        shift += weight * (tables[other, y, axis] - origin)
                        total += weight
                if total == 0:
                    continue
                mean = origin + shift / total
                for link in range(starts[i], starts[i + 1]):
                    if reached[entries[link]] == 0:
                        tables[entries[link], y, axis] = mean


@kernel
def _aim(
    starts: Ints,
    entries: Indices,
    chances: Floats,
    owners: Indices,
    weights: Floats,
    importance: Floats,
    tables: Floats,
    lines: Floats,
    centres: Floats,
    offsets: Floats,
) -> None:
    """Take the mean and the variance of what each index arrives as, all levels side by side.

    `lines` holds each decoder's share of each column, then one index's means and variances.
    """
    k, levels, d = centres.shape
    width, last, stride = levels * d, len(weights), lines.shape[1]
    for decoder in range(last):
        for at in range(stride):
            lines[decoder, at] = weights[decoder, at % d] / importance[at % d]
    for i in range(k):
        for at in range(0, width, DOUBLE_LANES):
            origin = load_some(tables, entries[starts[i]] * width + at, width - at)
            shift = spread = splat(0.0)
            for link in range(unsigned(starts[i]), unsigned(starts[i + 1])):
                entry = entries[link]
                share = splat(chances[link]) * load(lines, owners[unsigned(entry)] * stride + at)
                shift = shift + share * (load_some(tables, entry * width + at, width - at) - origin)
            centre = origin + shift
            for link in range(unsigned(starts[i]), unsigned(starts[i + 1])):
                entry = entries[link]
                share = splat(chances[link]) * load(lines, owners[unsigned(entry)] * stride + at)
                gap = load_some(tables, entry * width + at, width - at) - centre
                spread = spread + share * gap * gap
            store(lines, last * stride + at, centre)
            store(lines, (last + 1) * stride + at, spread)
        for y in range(levels):
            offset = 0.0
            for axis in range(d):
                centres[i, y, axis] = lines[last, unsigned(y * d + axis)]
                offset += importance[axis] * lines[last + 1, unsigned(y * d + axis)]
            offsets[i, y] = offset
