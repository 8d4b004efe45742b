"""Learn what the encoder can tell from its input, and what the decoder's side levels are."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vqdesign.arrays import Floats, Numbers
from vqdesign.data.training import training_set
from vqdesign.data.validation import as_count
from vqdesign.errors import InputError, option
from vqdesign.kernels.moments import centroids
from vqdesign.kernels.nearest import nearest
from vqdesign.network import ordinary
from vqdesign.network.choice import PlainChoice, SideChoice
from vqdesign.network.code import Estimator, Odds, Partition
from vqdesign.network.descent import Points
from vqdesign.network.groups import Group
from vqdesign.network.samples import Samples, take
from vqdesign.network.side import MOST_LEVELS, USUAL_LEVELS, Side
from vqdesign.network.view import View, view_of

_NEIGHBOURS = 8
_MOST_ADDED = 1000
_RAREST = 1e-3  # a level that only the neighbours show is left out below this chance


@dataclass(frozen=True, eq=False)
class Seen:
    """Training rows, the estimator that was fitted to them, and the encoder's view of them."""

    samples: Samples
    estimator: Estimator | None
    view: View

    def rows(self, group: Group) -> Points:
        """Return a point for each row."""
        samples, choice = self.samples, self.view.choice(group)
        wanted = take(samples.wanted, group.columns)
        return Points(choice, wanted, samples.weights, samples.levels, samples.level_count)

    def cells(self, group: Group) -> Points:
        """Return a point for each cell of the partition."""
        assert self.view.partition is not None and self.view.cells is not None
        odds, own = self.view.partition.odds, np.arange(len(self.view.partition.sites), dtype="i4")
        odds = odds._replace(means=take(odds.means, group.columns))
        choice = SideChoice(odds, own, np.empty((len(own), 0)), group.links.importance)
        owners = own.repeat(np.diff(odds.starts))
        masses = odds.chances * np.bincount(self.view.cells, self.samples.weights)[owners]
        return Points(choice, odds.means, masses, odds.levels, self.samples.level_count, owners)


def learn(
    samples: Samples, estimator: Estimator | None, sites: Floats | None, smooth: bool = False
) -> Seen:
    """Count the side levels in the cells about `sites`, of which the empty ones are dropped.

    With `smooth`, each cell also heeds its neighbours, as its own rows miss the rarer levels.
    """
    view = view_of(samples.observed, estimator, None)
    if sites is None:
        return Seen(samples, estimator, view)
    cells, weights = nearest(samples.observed, sites)[0], samples.weights
    used, levels = np.bincount(cells, minlength=len(sites)) > 0, samples.level_count
    sites, cells = sites[used], (np.cumsum(used, dtype=np.int32) - np.int32(1))[cells]
    anchors = centroids(view.estimates, weights, cells, len(sites))[0]
    bins = cells * np.int32(levels) + samples.levels
    counts: Any = np.bincount(bins, weights, len(sites) * levels).reshape(len(sites), levels)
    if smooth:
        counts = _smoothed(counts * (samples.count / samples.joint.total_weight), sites)
    owners, own_levels = np.nonzero(counts)
    atoms = (np.cumsum(counts > 0, dtype=np.int32) - np.int32(1))[bins]
    means, parts = centroids(samples.wanted, weights, atoms, len(owners))
    usual = centroids(samples.wanted, weights, cells, len(sites))[0] if samples.remote else anchors
    means[parts == 0] = usual[owners[parts == 0]]
    starts = np.searchsorted(owners, np.arange(len(sites) + 1))
    chances = counts[owners, own_levels] / counts.sum(axis=1)[owners]
    partition = Partition(sites, anchors, Odds(starts, own_levels.astype(np.int32), chances, means))
    return Seen(samples, estimator, View(view.estimates, partition, cells))


def _smoothed(counts: Floats, sites: Floats) -> Floats:
    """Add to each cell's counts of the levels some rows at its neighbours' odds.

    They are as many as in a Dirichlet prior that explains how far the cells stray from those odds.
    """
    around, rows = np.zeros(counts.shape), counts.sum(axis=1)
    for first in range(min(_NEIGHBOURS, len(sites))):
        groups = nearest(sites, sites[first::_NEIGHBOURS])[0]
        means, sizes = centroids(counts, np.ones(len(counts)), groups, groups.max() + 1)
        around += np.maximum((means * sizes[:, None])[groups] - counts, 0)
    around /= np.maximum(around.sum(axis=1, keepdims=True), 1e-300)
    by_chance = 1 - np.square(around).sum(axis=1)
    excess = (np.square(counts - rows[:, None] * around).sum(axis=1) / rows - by_chance).sum()
    most = (np.maximum(rows - 1, 0) * by_chance).sum()
    added = most / excess - 1 if excess > most / _MOST_ADDED else _MOST_ADDED * (most > 0)
    smoothed = counts + max(added, 0) * around
    return smoothed * ((counts > 0) | (smoothed > _RAREST * smoothed.sum(axis=1, keepdims=True)))


def plain_points(rows: Floats, weights: Floats, group: Group) -> Points:
    """Return points that the encoder sees exactly, with no side information."""
    choice = PlainChoice(rows, group.links.importance)
    return Points(choice, rows, weights, np.zeros(len(rows), np.int32), 1)


def side_of(values: Numbers, weights: Floats | None, count: int | None) -> Side:
    """Choose the levels. Without `count`, text and a few whole numbers are labels."""
    if count is not None and as_count(count, option("side_levels")) > MOST_LEVELS:
        raise InputError(f"{option('side_levels')} is {count:,}, and the limit is {MOST_LEVELS}")
    if values.dtype.kind == "U":
        labels = np.unique(values if weights is None else values[weights > 0])
        if count is not None:
            raise InputError(
                f"{option('side_levels')} quantizes numbers, but the side information is text"
            )
        if len(labels) > MOST_LEVELS:
            raise InputError(
                f"{option('side')}: has {len(labels):,} labels, and the limit is {MOST_LEVELS}; "
                "merge the rare ones"
            )
        return Side(labels=labels)
    data = training_set(values, weights)
    whole = data.d == 1 and (data.rows == np.rint(data.rows)).all()
    if count is None and whole and len(data.rows) <= MOST_LEVELS:
        if np.abs(data.rows).max() >= 2**53:  # neighbouring labels have already been merged
            raise InputError(
                f"{option('side')}: whole numbers this large are not held exactly; "
                f"use smaller labels or text, or quantize them with {option('side_levels')}"
            )
        return Side(labels=data.rows[:, 0].copy())
    return Side(codebook=ordinary.codebook(data, count or USUAL_LEVELS, "fast"))
