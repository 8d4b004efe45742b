"""Spherical k-means (Dhillon and Modha, 2001): rows and codewords all have length 1.

The best such codeword for a cell is its centroid, scaled to length 1. The ordinary search, which is
far stronger than Lloyd's algorithm, gives the start. Scaling its codewords moves the cells' borders
towards those that had short centroids, and Lloyd's algorithm on the sphere settles them again.
The hierarchical search does that itself, with no exact pass.
"""

from dataclasses import replace

from vqdesign.arrays import Floats
from vqdesign.codes.codebook import Codebook
from vqdesign.codes.training.codebook import check_size, pipeline_for
from vqdesign.constraints import Constraints
from vqdesign.data.dataset import Dataset
from vqdesign.data.sphere import are_unit, directions
from vqdesign.formats.artifacts import Artifacts
from vqdesign.kernels.ordering import lexicographic
from vqdesign.search.finish import MeasuredCodebook, relocate_unused
from vqdesign.search.hierarchy.plans import needs_hierarchy
from vqdesign.search.lloyd import HeavyBall, Lloyd
from vqdesign.spec import Spec

_SAMPLE_PER_CODEWORD, _LEAST_SAMPLE = 4, 1024  # rows that an unused codeword may move to


def train_spherical(data: Dataset, spec: Spec, artifacts: Artifacts | None) -> MeasuredCodebook:
    """Return K codewords of length 1: sorted, all used, and no worse than any to start from.

    The rows, and the fixed and initial codewords, have length 1 already.
    """
    constraints = spec.constraints
    check_size(data, spec.k, constraints)
    found = pipeline_for(data, replace(spec, measure=False), artifacts).found
    free = constraints.without_fixed(found.codebook)
    if spec.start is None and are_unit(free):  # as the hierarchical search leaves them
        return _finish(data, free, constraints) if spec.measure else found
    polished = polish_spherical(data, free, spec)
    if spec.start is None:
        return polished
    given = _finish(data, spec.start.copy(), constraints)
    if polished.measured.distortion <= given.measured.distortion:
        return polished
    again = polish_spherical(data, spec.start, spec)
    return min(given, again, key=lambda each: each.measured.distortion)


def polish_spherical(data: Dataset, codewords: Floats, spec: Spec) -> MeasuredCodebook:
    """Run Lloyd's algorithm from the directions of these free `codewords`, and measure it."""
    rounds, tolerance = spec.effort.pick(
        draft=(1, 0.0), fast=(2, 1e-3), normal=(15, 3e-5), best=(100, 1e-6)
    )
    if needs_hierarchy(data.d, len(codewords)):  # one exact pass then costs as much as the search
        rounds = spec.effort.pick(draft=1, fast=1, normal=3, best=24)
    constraints, momentum = spec.constraints, HeavyBall()
    best = codewords = directions(codewords)
    with Lloyd[Floats]("spherical", rounds, tolerance, patience=2) as lloyd:
        while lloyd.running:
            sums = data.codeword_sums(Codebook(constraints.join(codewords)), [slice(0, data.d)])
            centroids = directions(codewords + sums.mean_residuals[0][constraints.n_fixed :])
            lloyd.record(centroids if sums.distortion else codewords, sums.distortion)
            best, codewords = lloyd.best, directions(momentum(centroids, lloyd.improved))
    return _finish(data, best, constraints)


def _finish(data: Dataset, codewords: Floats, constraints: Constraints) -> MeasuredCodebook:
    """Sort and measure. Centroids on one ray have become one codeword, so move any unused one."""
    while True:
        order = lexicographic(joined := constraints.join(codewords))
        measured = data.measure_codebook(joined[order])
        unused = order[measured.counts == 0] - constraints.n_fixed
        if not (unused := unused[unused >= 0]).size:
            return MeasuredCodebook(joined[order], measured)
        sample = data.sample(_SAMPLE_PER_CODEWORD * len(joined) + _LEAST_SAMPLE)
        relocate_unused(sample, joined, codewords, unused, constraints)
