"""Spherical k-means (Dhillon and Modha, 2001): rows and codewords all have length 1.

The best such codeword for a cell is its centroid, scaled to length 1. The ordinary search, which is
far stronger than Lloyd's algorithm, gives the start. Scaling its codewords moves the cells' borders
towards those that had short centroids, and Lloyd's algorithm on the sphere settles them again.
"""

import numpy as np

from vqdesign.arrays import Floats, Ints
from vqdesign.codes.codebook import Codebook
from vqdesign.codes.training.codebook import train_table
from vqdesign.constraints import Constraints
from vqdesign.data.dataset import Dataset
from vqdesign.data.sphere import unit_rows
from vqdesign.formats.artifacts import Artifacts
from vqdesign.kernels.ordering import lexicographic
from vqdesign.search.finish import relocate_unused
from vqdesign.search.lloyd import HeavyBall, Lloyd
from vqdesign.spec import Spec

_SAMPLE_PER_CODEWORD, _LEAST_SAMPLE = 4, 1024  # rows that an unused codeword may move to


def train_spherical(data: Dataset, spec: Spec, artifacts: Artifacts | None) -> Floats:
    """Return K codewords of length 1: sorted, all used, and no worse than any to start from.

    The rows, and the fixed and initial codewords, have length 1 already.
    """
    constraints = spec.constraints
    found = train_table(data, slice(None), spec, artifacts, pad=False)
    codewords = directions(constraints.without_fixed(found))
    if spec.start is not None:
        codewords = min(
            codewords,
            spec.start,
            key=lambda free: data.measure_codebook(constraints.join(free)).distortion,
        )
    return polish_spherical(data, codewords, spec)


def polish_spherical(data: Dataset, codewords: Floats, spec: Spec) -> Floats:
    """Run Lloyd's algorithm from the directions of these free `codewords`."""
    codewords = directions(codewords)
    rounds, tolerance = spec.effort.pick(
        draft=(2, 0.0), fast=(3, 1e-3), normal=(16, 3e-5), best=(100, 1e-6)
    )
    constraints, momentum = spec.constraints, HeavyBall()
    with Lloyd[Floats]("spherical", rounds, tolerance, patience=2) as lloyd:
        while lloyd.running:
            order = lexicographic(joined := constraints.join(codewords))
            codebook, free = joined[order], np.argsort(order)[constraints.n_fixed :]
            sums = data.codeword_sums(Codebook(codebook), [slice(0, data.d)])
            if (unused := np.flatnonzero(sums.weights[0][free] == 0)).size:
                _relocate(data, codewords, unused, constraints)
                momentum = HeavyBall()
                continue
            lloyd.record(codebook, sums.distortion)
            centroids = directions(codewords + sums.mean_residuals[0][free])
            codewords = directions(momentum(centroids, lloyd.improved))
    return lloyd.best


def _relocate(data: Dataset, codewords: Floats, unused: Ints, rules: Constraints) -> None:
    codebook = rules.join(codewords)
    sample = data.sample(max(_SAMPLE_PER_CODEWORD * len(codebook), _LEAST_SAMPLE))
    relocate_unused(sample, codebook, codewords, unused, rules)


def directions(points: Floats) -> Floats:
    """Scale to length 1. Where a centroid is 0, every direction is as good: take the first axis."""
    points = points.copy()
    points[~points.any(axis=1), 0] = 1
    return unit_rows(points)
