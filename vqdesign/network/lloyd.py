"""The generalised Lloyd algorithm for a network: alternate the best encoder and the best tables.

It has its own loop, apart from `search.lloyd`: a search runs it hundreds of times in threads, under
one progress line, and abandons each run that cannot beat the best.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Indices
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.moments import centroids, moments
from vqdesign.kernels.simd import unsigned
from vqdesign.network.transitions import EffectiveCentroids, Transitions
from vqdesign.progress import Task

_MOMENTUM = 0.8


@dataclass(frozen=True, eq=False)
class LloydPoints:
    """The rows, or the cells of a coreset, to which `assign` gives one index each.

    A cell's rows may have several side levels, so a point consists of atoms, one for each level.
    Atom n has the mass masses[n], the mean target means[n] and the level levels[n], and belongs to
    the point owners[n]. Without `owners`, each point is one atom.
    """

    assign: Callable[[EffectiveCentroids], Indices]
    means: Floats
    masses: Floats
    levels: Indices
    level_count: int
    owners: Indices | None = None

    def bins(self, labels: Indices) -> Indices:
        """Return each atom's place in an array of shape (labels, levels)."""
        own = labels if self.owners is None else labels[self.owners]
        return own if self.level_count == 1 else own * np.int32(self.level_count) + self.levels

    def gather(self, labels: Indices, k: int) -> tuple[Floats, Floats]:
        """Return the mean and the mass of the source for each of k labels and each level."""
        means, masses = centroids(self.means, self.masses, self.bins(labels), k * self.level_count)
        return means.reshape(k, self.level_count, -1), masses.reshape(k, -1)

    def errors(
        self, labels: Indices, effective: EffectiveCentroids, column_weights: Floats
    ) -> Floats:
        return index_errors(self.means, self.masses, self.bins(labels), effective, column_weights)

    @cached_property
    def centre(self) -> Floats:
        return moments(self.means, self.masses)[0]

    @cached_property
    def spreads(self) -> Floats:
        """The weighted squared error about `centre`, in each column."""
        return (np.square(self.means - self.centre) * self.masses[:, None]).sum(axis=0)

    @cached_property
    def merged(self) -> tuple[Floats, Floats]:
        """The mean and the mass of each point."""
        if self.owners is None:
            return self.means, self.masses
        return centroids(self.means, self.masses, self.owners, int(self.owners.max()) + 1)


class Solution(NamedTuple):
    """An encoder, as each point's label, with the tables that are best for it.

    `tables` is (entries, levels, columns), and `entry_masses` is the mass that reaches each of
    those. `errors` is each index's part of the total weighted `error`.
    """

    error: float
    labels: Indices
    tables: Floats
    entry_masses: Floats
    effective: EffectiveCentroids
    errors: Floats


def update_step(points: LloydPoints, transitions: Transitions, labels: Indices) -> Solution:
    """Return the best tables for the encoder `labels`, with their error."""
    tables, entry_masses = transitions.best_tables(*points.gather(labels, transitions.k))
    effective = transitions.effective_centroids(tables)
    errors = points.errors(labels, effective, transitions.column_weights)
    return Solution(float(errors.sum()), labels, tables, entry_masses, effective, errors)


def index_errors(
    means: Floats,
    masses: Floats,
    bins: Indices,
    effective: EffectiveCentroids,
    column_weights: Floats,
) -> Floats:
    """Return each index's weighted error. bins[n] is atom n's index × the levels + its level."""
    errors = np.zeros(effective.offsets.size)
    flat = effective.centres.reshape(len(errors), -1), effective.offsets.ravel()
    _add_errors(means, masses, bins, *flat, column_weights, errors)
    return errors.reshape(effective.offsets.shape).sum(axis=1)


def generalised_lloyd(
    points: LloydPoints,
    transitions: Transitions,
    labels: Indices,
    passes: int,
    tolerance: float,
    task: Task,
    to_beat: float = np.inf,
) -> Solution:
    """Return the best solution met in up to `passes` passes, starting from the encoder `labels`.

    While the error falls, the tables are extrapolated along their last step (momentum). It stops
    when a pass gains under `tolerance` of the error, or too little to reach the error `to_beat` in
    time.
    """
    best = last = update_step(points, transitions, labels)
    effective, extrapolated = last.effective, False
    for step in range(passes):
        now = update_step(points, transitions, points.assign(effective))
        task.advance()
        gain = last.error - now.error
        best = now if now.error < best.error else best
        slow = gain <= tolerance * now.error or gain * (passes - step) < now.error - to_beat
        if slow and not (extrapolated and gain < 0):
            break
        effective, extrapolated = now.effective, gain > 0
        if extrapolated:
            kept = ((now.entry_masses > 0) & (last.entry_masses > 0))[:, :, None]
            effective = transitions.effective_centroids(
                now.tables + _MOMENTUM * kept * (now.tables - last.tables)
            )
        last = now
    return best


@kernel
def _add_errors(
    means: Floats,
    masses: Floats,
    bins: Indices,
    centres: Floats,
    offsets: Floats,
    column_weights: Floats,
    errors: Floats,
) -> None:
    for n in range(len(bins)):
        place = unsigned(bins[n])
        error = offsets[place]
        for axis in range(len(column_weights)):
            gap = means[n, axis] - centres[place, axis]
            error += column_weights[axis] * gap * gap
        errors[place] += masses[n] * error
