"""How well a codebook codes a source."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Floats, Indices
from vqdesign.distributions.sobol import Block, sobol_blocks
from vqdesign.distributions.source import Source
from vqdesign.distributions.voronoi import Regions, regions_within
from vqdesign.kernels.pool import map_items

# For each d, the boxes to spend on a measurement, a fixed number and more for each codeword, and
# the share of the distortion that may stay in doubt.
_USUAL = {1: (0, 0, 0), 2: (3e5, 500, 1e-8), 3: (4e5, 2.5e3, 3e-5), 4: (6e5, 1.2e4, 1e-3)}
# At least as close as any release has measured, for the certificates that they wrote.
_FINEST = {1: (0, 0, 0), 2: (6e6, 4e3, 1e-9), 3: (6e6, 1e4, 1e-9), 4: (8e6, 6e4, 1e-9)}
_POINTS = 1 << 18


def integrated(source: Source, codebook: Floats, finest: bool = False) -> Regions:
    """Return the codebook's regions, at the one fineness that every report of it uses."""
    return _integrated(source, codebook.tobytes(), finest)


@lru_cache(maxsize=2)
def _integrated(source: Source, values: bytes, finest: bool) -> Regions:
    codebook = np.frombuffer(values).reshape(-1, source.d)
    fixed, each, closeness = (_FINEST if finest else _USUAL)[source.d]
    boxes = fixed + each * len(codebook)
    with progress.task("measure"):
        return regions_within(source, codebook, boxes, closeness, spare=16 * boxes)


def measuring_blocks(source: Source, k: int, noise: float = 0.0) -> list[Block]:
    """Return points that no design is trained on, as many as k codewords can afford."""
    count = min(_POINTS, (1 << 24) // source.d, (1 << 33) // (k * source.d))
    return sobol_blocks(source, max(count, _POINTS // 4), "measure", noise)


def estimated(
    source: Source, sizes: tuple[int, ...], encode: Callable[[Floats], tuple[Indices, Floats]]
) -> tuple[float, Floats]:
    """Return the distortion, and the shares of each table's codewords in turn.

    `encode` gives the indices and the errors of points.
    """
    firsts = np.cumsum(sizes) - sizes

    def work(block: Block) -> tuple[float, Floats]:
        indices, errors = encode(block.draw())
        counts = np.bincount((indices + firsts).ravel(), minlength=sum(sizes))
        return block.weight * float(errors.sum()), block.weight * counts.astype(float)

    with progress.task("measure"):
        distortions, shares = zip(
            *map_items(work, measuring_blocks(source, sum(sizes))), strict=True
        )
    return math.fsum(distortions), np.sum(shares, axis=0)
