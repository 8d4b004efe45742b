"""Fit the encoder's observation model: what its input tells of the target and the side level.

In Wyner–Ziv coding only the decoder sees the side information. So the encoder's input is cut into
cells, and the distribution of the side level is counted in each.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vqdesign.arrays import Floats, Numbers
from vqdesign.data.training import training_set
from vqdesign.data.validation import as_count
from vqdesign.effort import Effort
from vqdesign.errors import InputError, option
from vqdesign.kernels.moments import centroids
from vqdesign.kernels.nearest import nearest
from vqdesign.network import ordinary
from vqdesign.network.assignment import PlainAssignment, SideAssignment
from vqdesign.network.code import Estimator, LevelDistribution, SideModel
from vqdesign.network.groups import DecoderGroup
from vqdesign.network.lloyd import LloydPoints
from vqdesign.network.observations import Observations, observe
from vqdesign.network.samples import Samples, take
from vqdesign.network.side import MOST_LEVELS, USUAL_LEVELS, SideLevels

_NEIGHBOURS = 8
_MOST_ADDED = 1000
_RAREST = 1e-3  # a level that only the neighbours show is left out below this probability


@dataclass(frozen=True, eq=False)
class ModelledSamples:
    """Training rows, the estimator that was fitted to them, and what the encoder infers of them."""

    samples: Samples
    estimator: Estimator | None
    observations: Observations

    def rows(self, group: DecoderGroup) -> LloydPoints:
        """Return a point for each row."""
        samples, assignment = self.samples, self.observations.assignment(group)
        wanted = take(samples.targets, group.columns)
        return LloydPoints(assignment, wanted, samples.weights, samples.levels, samples.level_count)

    def cells(self, group: DecoderGroup) -> LloydPoints:
        """Return a point for each cell of the side model, with an atom for each of its levels."""
        _, side_model, cells = self.observations
        assert side_model is not None and cells is not None
        distribution, own = side_model.distribution, np.arange(len(side_model.sites), dtype="i4")
        distribution = distribution._replace(means=take(distribution.means, group.columns))
        assignment = SideAssignment(
            distribution, own, np.empty((len(own), 0)), group.transitions.column_weights
        )
        owners = own.repeat(np.diff(distribution.starts))
        masses = distribution.probabilities * np.bincount(cells, self.samples.weights)[owners]
        return LloydPoints(
            assignment,
            distribution.means,
            masses,
            distribution.levels,
            self.samples.level_count,
            owners,
        )


def model_samples(
    samples: Samples, estimator: Estimator | None, sites: Floats | None, smooth: bool = False
) -> ModelledSamples:
    """Count the side levels in the Voronoi cells of `sites`, of which the empty ones are dropped.

    With `smooth`, each cell also borrows from its neighbours, as its own rows miss the rarer
    levels.
    """
    observations = observe(samples.observed, estimator, None)
    if sites is None:
        return ModelledSamples(samples, estimator, observations)
    cells, weights = nearest(samples.observed, sites)[0], samples.weights
    used, levels = np.bincount(cells, minlength=len(sites)) > 0, samples.level_count
    sites, cells = sites[used], (np.cumsum(used, dtype=np.int32) - np.int32(1))[cells]
    mean_estimates = centroids(observations.estimates, weights, cells, len(sites))[0]
    bins = cells * np.int32(levels) + samples.levels
    counts: Any = np.bincount(bins, weights, len(sites) * levels).reshape(len(sites), levels)
    if smooth:
        counts = _smoothed(counts * (samples.count / samples.joint.total_weight), sites)
    owners, own_levels = np.nonzero(counts)
    atoms = (np.cumsum(counts > 0, dtype=np.int32) - np.int32(1))[bins]
    means, parts = centroids(samples.targets, weights, atoms, len(owners))
    usual = (
        centroids(samples.targets, weights, cells, len(sites))[0]
        if samples.remote
        else mean_estimates
    )
    means[parts == 0] = usual[owners[parts == 0]]
    starts = np.searchsorted(owners, np.arange(len(sites) + 1))
    probabilities = counts[owners, own_levels] / counts.sum(axis=1)[owners]
    side_model = SideModel(
        sites,
        mean_estimates,
        LevelDistribution(starts, own_levels.astype(np.int32), probabilities, means),
    )
    return ModelledSamples(
        samples, estimator, Observations(observations.estimates, side_model, cells)
    )


def _smoothed(counts: Floats, sites: Floats) -> Floats:
    """Return the (cells, levels) counts plus a Dirichlet prior centred on each cell's neighbours.

    The prior's strength is the method-of-moments estimate: it explains how much more the cells
    differ from their neighbours than sampling alone would make them.
    """
    around, rows = np.zeros(counts.shape), counts.sum(axis=1)
    for first in range(min(_NEIGHBOURS, len(sites))):
        groups = nearest(sites, sites[first::_NEIGHBOURS])[0]
        means, sizes = centroids(counts, np.ones(len(counts)), groups, groups.max() + 1)
        around += np.maximum((means * sizes[:, None])[groups] - counts, 0)
    around /= np.maximum(around.sum(axis=1, keepdims=True), 1e-300)
    sampling_variance = 1 - np.square(around).sum(axis=1)
    excess = (
        np.square(counts - rows[:, None] * around).sum(axis=1) / rows - sampling_variance
    ).sum()
    most = (np.maximum(rows - 1, 0) * sampling_variance).sum()
    added = most / excess - 1 if excess > most / _MOST_ADDED else _MOST_ADDED * (most > 0)
    smoothed = counts + max(added, 0) * around
    return smoothed * ((counts > 0) | (smoothed > _RAREST * smoothed.sum(axis=1, keepdims=True)))


def plain_points(rows: Floats, weights: Floats, group: DecoderGroup) -> LloydPoints:
    """Return points that the encoder sees exactly, with no side information."""
    assignment = PlainAssignment(rows, group.transitions.column_weights)
    return LloydPoints(assignment, rows, weights, np.zeros(len(rows), np.int32), 1)


def choose_levels(values: Numbers, weights: Floats | None, count: int | None) -> SideLevels:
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
        return SideLevels(labels=labels)
    data = training_set(values, weights)
    whole = data.d == 1 and (data.rows == np.rint(data.rows)).all()
    if count is None and whole and len(data.rows) <= MOST_LEVELS:
        if np.abs(data.rows).max() >= 2**53:  # neighbouring labels have already been merged
            raise InputError(
                f"{option('side')}: whole numbers this large are not held exactly; "
                f"use smaller labels or text, or quantize them with {option('side_levels')}"
            )
        return SideLevels(labels=data.rows[:, 0].copy())
    return SideLevels(codebook=ordinary.codebook(data, count or USUAL_LEVELS, Effort.FAST))
