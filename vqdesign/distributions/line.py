"""Exact integrals of a source with d = 1."""

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.distributions.mixture import Mixture
from vqdesign.kernels.pool import map_blocks

_BLOCK = 1 << 15


def intervals(
    source: Mixture, lows: Floats, highs: Floats, origins: Floats | float = 0.0
) -> tuple[Floats, Floats, Floats]:
    """Return each interval's probability, centroid less its origin, and part of the distortion.

    The distortion is about the centroid. Ends may be infinite.
    """
    table = [(part.weight, part.mean[0], part.scales[0]) for part in source.components]
    weights, means, scales = np.array(table).T[:, :, None]
    origins, found = np.broadcast_to(origins, len(lows)), np.empty((3, len(lows)))

    def work(start: int, stop: int) -> None:
        ends = (((side[start:stop] - means) / scales).ravel() for side in (lows, highs))
        own = np.reshape(source.shape.integrate(*ends)[:3], (3, len(table), -1))
        masses, places = weights * own[0], (means - origins[start:stop]) + scales * own[1]
        mass = masses.sum(axis=0)
        centroids = (masses * places).sum(axis=0) / np.maximum(mass, 1e-300)
        spreads = scales * scales * own[2] + np.square(places - centroids)
        found[:, start:stop] = mass, centroids, (masses * spreads).sum(axis=0)

    map_blocks(work, len(lows), _BLOCK // len(table))
    return found[0], found[1], found[2]


def density(source: Mixture, places: Floats) -> Floats:
    """Return the probability density at each place."""
    heights = np.zeros(len(places))
    for part in source.components:
        standard = (places - part.mean[0]) / part.scales[0]
        heights += part.weight / part.scales[0] * source.shape.density(standard)
    return heights


def support(source: Mixture) -> tuple[float, float]:
    """Return the ends of an interval outside which the probability is negligible."""
    cutoff = np.array([-1, 1]) * source.shape.cutoff
    ends = np.array([part.mean[0] + part.scales[0] * cutoff for part in source.components])
    return float(ends.min()), float(ends.max())


def thresholds(codewords: Floats) -> Floats:
    """Return the K + 1 ends of the intervals of K ascending codewords."""
    return np.concatenate([[-np.inf], codewords[:-1] / 2 + codewords[1:] / 2, [np.inf]])
