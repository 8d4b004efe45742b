"""Integrate a source over the regions of a codebook.

A box that lies within one region is integrated exactly. One that a boundary crosses is cut
until little is in doubt, and each piece goes whole to one codeword, which can only add distortion.
"""

from dataclasses import dataclass

import numpy as np

from vqdesign.arrays import Floats, Ints
from vqdesign.distributions.line import intervals, voronoi_walls
from vqdesign.distributions.mixture import Component, Mixture
from vqdesign.distributions.walk import walk, walk_space
from vqdesign.kernels.linalg import product
from vqdesign.kernels.pool import map_items

_ROUGH = 5e-3
_FINER, _GROWTH = {2: 16, 3: 8, 4: 5}, 2.7  # for each d: so much less tolerance, so much more work


@dataclass(frozen=True)
class Regions:
    """The true distortion lies between `distortion` − `doubt` and `distortion`.

    `pulls` is each region's probability × (its centroid − its codeword). `boxes` counts the work,
    and `tolerance` is the most doubt that one box was left with.
    """

    masses: Floats
    pulls: Floats
    distortion: float
    doubt: float
    boxes: int
    tolerance: float

    @property
    def mean_residuals(self) -> Floats:
        """The move from each codeword to its cell's centroid."""
        return self.pulls / np.maximum(self.masses, 1e-300)[:, None]


def regions_within(
    source: Mixture, codebook: Floats, boxes: float, closeness: float = 1e-9, spare: float = 0
) -> Regions:
    """Integrate ever more finely, until the doubt is `closeness` of the distortion.

    No try takes more than about `boxes`, or `spare` more while the result is still rough.
    """
    if source.d == 1:
        return line_regions(source, codebook)
    found, finer = regions(source, codebook, source.variance / len(codebook) / 64), _FINER[source.d]
    while True:
        # Go up to three steps at once, as far as the work and the doubt that they predict allow.
        steps, work, doubt = 0, found.boxes * _GROWTH, found.doubt / found.distortion
        while steps < 3 and doubt > closeness and work < boxes + spare * (doubt > _ROUGH):
            steps, work, doubt = steps + 1, work * _GROWTH, doubt * _GROWTH / finer
        if not steps:
            return found
        tolerance = min(found.tolerance, found.doubt) / finer**steps
        before, found = found, regions(source, codebook, tolerance)
        if found.boxes == before.boxes and found.doubt > found.boxes * tolerance:
            return found  # the boxes in doubt are as small as they get


def line_regions(source: Mixture, codebook: Floats) -> Regions:
    """Integrate exactly, for d = 1. Of equal codewords, the first takes the region."""
    words, firsts = np.unique(codebook[:, 0], return_index=True)
    walls = voronoi_walls(words)
    own, gaps, inner = intervals(source, walls[:-1], walls[1:], words)
    masses, pulls = np.zeros(len(codebook)), np.zeros(codebook.shape)
    masses[firsts], pulls[firsts, 0] = own, own * gaps
    return Regions(masses, pulls, float((inner + own * gaps * gaps).sum()), 0.0, len(words), 0.0)


def regions(source: Mixture, codebook: Floats, tolerance: float) -> Regions:
    """Integrate, for d > 1, until no box leaves more than `tolerance` in doubt."""
    (k, d), tree = codebook.shape, source.shape.tree
    # Threads share out the components, or the orthants of a few.
    level = 1 if len(source.components) < 4 and tolerance < 1e-4 * source.variance / k else 0
    starts = np.indices((1 << level,) * d).reshape(d, -1).T + (1 << level)

    def work(piece: tuple[Component, Ints]) -> tuple[Floats, Floats]:
        part, (stack, rivals, *space) = piece[0], walk_space(k, d)
        words, frame = codebook - part.mean, np.column_stack([part.steps, part.powers])
        scores = np.column_stack([-2 * product(words, part.steps.T), np.square(words).sum(axis=1)])
        stack[0], rivals[0] = (*piece[1], 0, k), np.arange(k)
        sums, totals = np.zeros((k, d + 1)), np.zeros(3)
        walk(
            tree, frame, part.weight, words, scores, tolerance, sums, totals, stack, rivals, *space
        )
        return sums, totals

    found = map_items(work, [(part, start) for part in source.components for start in starts])
    sums, totals = (sum(tables[1:], tables[0]) for tables in zip(*found, strict=True))
    distortion, doubt, boxes = totals.tolist()
    return Regions(sums[:, d].copy(), sums[:, :d].copy(), distortion, doubt, int(boxes), tolerance)
