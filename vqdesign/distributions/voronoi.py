"""Integrate a source over the Voronoi cells of a codebook, by adaptive subdivision.

A box that lies within one cell is integrated exactly. One that a boundary crosses is cut until its
error bound is small, and each piece goes whole to one codeword, which can only add distortion.
"""

from dataclasses import dataclass

import numpy as np

from vqdesign.arrays import Floats, Ints
from vqdesign.distributions.line import intervals, thresholds
from vqdesign.distributions.mixture import Component, Mixture
from vqdesign.distributions.walk import walk, walk_scratch
from vqdesign.kernels.linalg import product
from vqdesign.kernels.pool import map_items

_ROUGH = 5e-3
_FINER, _GROWTH = {2: 16, 3: 8, 4: 5}, 2.7  # for each d: so much less tolerance, so much more work


@dataclass(frozen=True)
class VoronoiIntegrals:
    """The true distortion lies between `distortion` − `error_bound` and `distortion`."""

    masses: Floats  # (K,): each cell's probability
    residual_sums: Floats  # (K, d): that probability × (its centroid − its codeword)
    distortion: float
    error_bound: float
    boxes: int  # counts the work
    tolerance: float  # the greatest error bound that one box was allowed

    @property
    def mean_residuals(self) -> Floats:
        """The move from each codeword to its cell's centroid."""
        return self.residual_sums / np.maximum(self.masses, 1e-300)[:, None]


def integrate_within(
    source: Mixture, codebook: Floats, boxes: float, closeness: float = 1e-9, spare: float = 0
) -> VoronoiIntegrals:
    """Integrate ever more finely, until the error bound is the share `closeness` of the distortion.

    No try takes more than about `boxes`, or `spare` more while the result is still rough.
    """
    if source.d == 1:
        return integrate_intervals(source, codebook)
    found = integrate_cells(source, codebook, source.variance / len(codebook) / 64)
    finer = _FINER[source.d]
    while True:
        # Go up to three steps at once, as far as the predicted work and error bound allow.
        steps, work, error_bound = 0, found.boxes * _GROWTH, found.error_bound / found.distortion
        while (
            steps < 3 and error_bound > closeness and work < boxes + spare * (error_bound > _ROUGH)
        ):
            steps, work, error_bound = steps + 1, work * _GROWTH, error_bound * _GROWTH / finer
        if not steps:
            return found
        tolerance = min(found.tolerance, found.error_bound) / finer**steps
        before, found = found, integrate_cells(source, codebook, tolerance)
        if found.boxes == before.boxes and found.error_bound > found.boxes * tolerance:
            return found  # the boxes on the boundaries are as small as they get


def integrate_intervals(source: Mixture, codebook: Floats) -> VoronoiIntegrals:
    """Integrate exactly, for d = 1. Of equal codewords, the first takes the cell."""
    codewords, firsts = np.unique(codebook[:, 0], return_index=True)
    edges = thresholds(codewords)
    own, gaps, inner = intervals(source, edges[:-1], edges[1:], codewords)
    masses, residual_sums = np.zeros(len(codebook)), np.zeros(codebook.shape)
    masses[firsts], residual_sums[firsts, 0] = own, own * gaps
    return VoronoiIntegrals(
        masses, residual_sums, float((inner + own * gaps * gaps).sum()), 0.0, len(codewords), 0.0
    )


def integrate_cells(source: Mixture, codebook: Floats, tolerance: float) -> VoronoiIntegrals:
    """Integrate, for d > 1, until no box has an error bound above `tolerance`."""
    (k, d), tree = codebook.shape, source.shape.tree
    # Threads share out the components, or the orthants of a few.
    level = 1 if len(source.components) < 4 and tolerance < 1e-4 * source.variance / k else 0
    starts = np.indices((1 << level,) * d).reshape(d, -1).T + (1 << level)

    def work(piece: tuple[Component, Ints]) -> tuple[Floats, Floats]:
        part, (stack, candidates, *space) = piece[0], walk_scratch(k, d)
        codewords, frame = codebook - part.mean, np.column_stack([part.steps, part.squared_steps])
        scores = np.column_stack(
            [-2 * product(codewords, part.steps.T), np.square(codewords).sum(axis=1)]
        )
        stack[0], candidates[0] = (*piece[1], 0, k), np.arange(k)
        sums, totals = np.zeros((k, d + 1)), np.zeros(3)
        walk(
            tree,
            frame,
            part.weight,
            codewords,
            scores,
            tolerance,
            sums,
            totals,
            stack,
            candidates,
            *space,
        )
        return sums, totals

    found = map_items(work, [(part, start) for part in source.components for start in starts])
    sums, totals = (sum(tables[1:], tables[0]) for tables in zip(*found, strict=True))
    distortion, error_bound, boxes = totals.tolist()
    return VoronoiIntegrals(
        sums[:, d].copy(), sums[:, :d].copy(), distortion, error_bound, int(boxes), tolerance
    )
