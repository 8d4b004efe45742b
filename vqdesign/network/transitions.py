"""The path from an index to the decoders' outputs, and the two conditions for a best code.

Let P(e | i) be the probability that index i reaches the table entry e, whose output is t[e], and
w[e] the weight of its decoder. Then, at each side level and in each column:

    update:      t[e] = Σ_i P(e | i) mass[i] mean[i] ÷ Σ_i P(e | i) mass[i]
    assignment:  cost(x, i) = Σ_e P(e | i) w[e] (x − t[e])² = W (x − c[i])² + v[i]

where W is the sum of the decoders' weights, c[i] is the weighted mean output of index i (its
effective centroid), and v[i] is the weighted variance about that. This is channel-optimised VQ
(Farvardin and Vaishampayan, 1991); layers, packets and receivers only change P and w.

The tables of a group of decoders form one array of shape (entries, side levels, columns).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.simd import DOUBLE_LANES, load, load_some, padded, splat, store, unsigned


class EffectiveCentroids(NamedTuple):
    """At side level y, index i costs offsets[i, y] + Σ column_weights × (x − centres[i, y])².

    `centres` is (k, levels, columns), and `offsets` is (k, levels).
    """

    centres: Floats
    offsets: Floats

    def take(self, indices: Ints) -> "EffectiveCentroids":
        return EffectiveCentroids(self.centres[indices], self.offsets[indices])


@dataclass(frozen=True, eq=False)
class Transitions:
    """P(entry | index) as a sparse matrix in compressed rows. Each of its values is called an arc.

    Index i reaches entries[n] with probabilities[n], for n from starts[i] up to starts[i + 1].
    """

    sizes: tuple[int, ...]
    starts: Ints
    entries: Indices
    probabilities: Floats
    owners: Indices  # each entry's decoder
    weights: Floats  # (decoders, columns): 0 where a decoder does not want a column

    @property
    def k(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def column_weights(self) -> Floats:
        return self.weights.sum(axis=0)

    @cached_property
    def senders(self) -> Ints:
        return np.repeat(np.arange(self.k), np.diff(self.starts))

    @property
    def noisy(self) -> bool:
        return len(self.entries) > self.k * len(self.weights)

    @property
    def arrays(self) -> tuple[Ints, Indices, Floats, Indices, Floats]:
        return self.starts, self.entries, self.probabilities, self.owners, self.weights

    def best_tables(self, means: Floats, masses: Floats) -> tuple[Floats, Floats]:
        """Return the centroid and the mass of each entry, given those of each index and level."""
        shape = len(self.owners), *means.shape[1:]
        tables, entry_masses = np.zeros(shape), np.zeros(shape[:2])
        _centroids(
            self.starts, self.entries, self.probabilities, means, masses, tables, entry_masses
        )
        if not entry_masses.all():
            spare = np.zeros(means.shape[1:]), np.zeros(means.shape[1]), np.zeros(len(tables))
            _fill_unreached(*self.arrays, means, masses, tables, entry_masses, *spare)
        return tables, entry_masses

    def effective_centroids(self, tables: Floats) -> EffectiveCentroids:
        """Return what each index costs with these tables."""
        (_, levels, d), k = tables.shape, self.k
        effective = EffectiveCentroids(np.empty((k, levels, d)), np.empty((k, levels)))
        scratch = np.empty((len(self.weights) + 2, padded(levels * d)))
        _effective_centroids(*self.arrays, self.column_weights, tables, scratch, *effective)
        return effective

    def noisier(self, quarters: int) -> "Transitions":
        """Return a noisier network: each probability and weight to the power of quarters ÷ 4."""

        def power(values: Floats) -> Floats:
            root = np.sqrt(np.sqrt(values))
            return np.prod([root] * quarters, axis=0)

        weights = power(self.weights)
        weights *= self.column_weights / weights.sum(axis=0)
        return replace(self, probabilities=self._scaled(power(self.probabilities)), weights=weights)

    def pruned(self) -> "Transitions":
        """Return the network without the errors that are far rarer than its commonest."""
        if not self.noisy:
            return self
        kept = self.probabilities >= 0.12 * self.probabilities.max(
            initial=0.0, where=self.probabilities <= 0.5
        )
        likeliest = np.maximum.reduceat(self.probabilities, self._runs)
        kept |= self.probabilities == likeliest.repeat(self._run_sizes)
        starts = np.append(0, np.cumsum(kept))[self.starts]
        return replace(
            self, starts=starts, entries=self.entries[kept], probabilities=self.probabilities[kept]
        )

    @cached_property
    def _runs(self) -> Ints:
        """Where the arcs of each pair of an index and a decoder start."""
        pairs = self.senders * len(self.weights) + self.owners[self.entries]
        return np.flatnonzero(np.diff(pairs, prepend=-1))

    @property
    def _run_sizes(self) -> Ints:
        return np.diff(self._runs, append=len(self.entries))

    def _scaled(self, probabilities: Floats) -> Floats:
        runs = np.arange(len(self._runs)).repeat(self._run_sizes)
        return probabilities / np.bincount(runs, probabilities)[runs]


@inline
def _blend(mean: Floats, mass: float, other: Floats, added: float) -> float:
    """Mix `other` into a running mean, which keeps a lone vector exact. Returns the new mass."""
    share = added / (mass + added)
    for axis in range(len(mean)):
        mean[axis] += share * (other[axis] - mean[axis])
    return mass + added


@kernel
def _centroids(
    starts: Ints,
    entries: Indices,
    probabilities: Floats,
    means: Floats,
    masses: Floats,
    tables: Floats,
    entry_masses: Floats,
) -> None:
    for i in range(len(masses)):
        for y in range(masses.shape[1]):
            if masses[i, y] > 0:
                for arc in range(starts[i], starts[i + 1]):
                    entry, added = unsigned(entries[arc]), probabilities[arc] * masses[i, y]
                    if added > 0:
                        mass = entry_masses[entry, y]
                        entry_masses[entry, y] = _blend(tables[entry, y], mass, means[i, y], added)


@kernel
def _fill_unreached(
    starts: Ints,
    entries: Indices,
    probabilities: Floats,
    owners: Indices,
    weights: Floats,
    means: Floats,
    masses: Floats,
    tables: Floats,
    entry_masses: Floats,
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
            reached[entry] += entry_masses[entry, y]
            if entry_masses[entry, y] > 0:
                continue
            usual = level_means[y if level_masses[y] > 0 else commonest]
            nearest, least = usual, np.inf
            for other in range(levels):
                if entry_masses[entry, other] > 0:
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
        for arc in range(starts[i], starts[i + 1]):
            wanting |= reached[entries[arc]] == 0
        for y in range(levels if wanting else 0):
            for axis in range(d):
                total = origin = shift = 0.0
                for arc in range(starts[i], starts[i + 1]):
                    other = entries[arc]
                    weight = probabilities[arc] * weights[owners[other], axis]
                    if reached[other] > 0 and weight > 0:
                        origin = origin if total else tables[other, y, axis]
                        shift += weight * (tables[other, y, axis] - origin)
                        total += weight
                if total == 0:
                    continue
                mean = origin + shift / total
                for arc in range(starts[i], starts[i + 1]):
                    if reached[entries[arc]] == 0:
                        tables[entries[arc], y, axis] = mean


@kernel
def _effective_centroids(
    starts: Ints,
    entries: Indices,
    probabilities: Floats,
    owners: Indices,
    weights: Floats,
    column_weights: Floats,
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
            lines[decoder, at] = weights[decoder, at % d] / column_weights[at % d]
    for i in range(k):
        for at in range(0, width, DOUBLE_LANES):
            origin = load_some(tables, entries[starts[i]] * width + at, width - at)
            shift = spread = splat(0.0)
            for arc in range(unsigned(starts[i]), unsigned(starts[i + 1])):
                entry = entries[arc]
                share = splat(probabilities[arc]) * load(
                    lines, owners[unsigned(entry)] * stride + at
                )
                shift = shift + share * (load_some(tables, entry * width + at, width - at) - origin)
            centre = origin + shift
            for arc in range(unsigned(starts[i]), unsigned(starts[i + 1])):
                entry = entries[arc]
                share = splat(probabilities[arc]) * load(
                    lines, owners[unsigned(entry)] * stride + at
                )
                gap = load_some(tables, entry * width + at, width - at) - centre
                spread = spread + share * gap * gap
            store(lines, last * stride + at, centre)
            store(lines, (last + 1) * stride + at, spread)
        for y in range(levels):
            offset = 0.0
            for axis in range(d):
                centres[i, y, axis] = lines[last, unsigned(y * d + axis)]
                offset += column_weights[axis] * lines[last + 1, unsigned(y * d + axis)]
            offsets[i, y] = offset
