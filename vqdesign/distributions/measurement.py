"""How well a codebook codes a source."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Floats
from vqdesign.check.step import require
from vqdesign.data.dataset import Bounded, Nearest
from vqdesign.data.quantizer import Measurement, Quantizer
from vqdesign.data.rounding import above, ceiling_before_moving
from vqdesign.distributions.mixture import Mixture
from vqdesign.distributions.shapes import ERROR
from vqdesign.distributions.sobol import SobolBlock, sobol_blocks
from vqdesign.distributions.voronoi import VoronoiIntegrals, integrate_within
from vqdesign.kernels.pool import map_items

# For each d, the boxes to spend on a measurement, a fixed number and more for each codeword, and
# the share of the distortion that the error bound may be.
_USUAL = {1: (0, 0, 0), 2: (3e5, 500, 1e-8), 3: (4e5, 2.5e3, 3e-5), 4: (6e5, 1.2e4, 1e-3)}
# At least as close as any release has measured, for the certificates that they wrote.
_FINEST = {1: (0, 0, 0), 2: (6e6, 4e3, 1e-9), 3: (6e6, 1e4, 1e-9), 4: (8e6, 6e4, 1e-9)}
_POINTS = 1 << 18


def integrated(source: Mixture, codebook: Floats, finest: bool = False) -> VoronoiIntegrals:
    """Integrate over the codebook's cells, at the one fineness that every report of it uses."""
    return _integrated(source, codebook.tobytes(), finest)


@lru_cache(maxsize=2)
def _integrated(source: Mixture, values: bytes, finest: bool) -> VoronoiIntegrals:
    codebook = np.frombuffer(values).reshape(-1, source.d)
    fixed, each, closeness = (_FINEST if finest else _USUAL)[source.d]
    boxes = fixed + each * len(codebook)
    with progress.task("measure"):
        return integrate_within(source, codebook, boxes, closeness, spare=16 * boxes)


def measuring_blocks(source: Mixture, k: int, noise: float = 0.0) -> list[SobolBlock]:
    """Return points that no design is trained on, as many as k codewords can afford."""
    count = min(_POINTS, (1 << 24) // source.d, (1 << 33) // (k * source.d))
    return sobol_blocks(source, max(count, _POINTS // 4), "measure", noise)


def of_codebook(source: Mixture, codebook: Floats) -> Measurement:
    """Integrate over the Voronoi cells or, where boxes are too coarse, estimate."""
    if not source.fits_boxes(len(codebook)):
        return estimated(source, Nearest(codebook))
    found = integrated(source, codebook)
    return Measurement(found.distortion, found.masses.copy(), found.error_bound)


def bounded(source: Mixture, codebook: Floats, finest: bool = False) -> Bounded:
    """Integrate over the Voronoi cells, and give a rigorous upper bound on the distortion."""
    require(source.fits_boxes(len(codebook)), "a size at which boxes can measure the source")
    found = integrated(source, codebook, finest)
    measured = Measurement(found.distortion, found.masses.copy(), found.error_bound)
    return Bounded(measured, source_ceiling(source, found.distortion, found.boxes))


def source_ceiling(source: Mixture, distortion: float, boxes: int) -> float:
    """Return an upper bound on a distortion that is a sum of integrals over this many boxes."""
    parts = source.components
    moves = [part.rounding_error + 2 * ERROR * float(part.scales.sum()) for part in parts]
    total = above(distortion * (1 + (source.d + 2) * ERROR), boxes + 8 * len(parts))
    return ceiling_before_moving(total, mean_square(source, moves))


def mean_square(source: Mixture, moves: list[float]) -> float:
    """Bound the mean of the components' squared `moves` from above."""
    pairs = zip(source.components, moves, strict=True)
    return above(sum(part.weight * move * move for part, move in pairs), len(moves) + 8)


def total(parts: Sequence[Measurement]) -> Measurement:
    """Add up the parts of a product code. The sum is an estimate if any of them is."""
    errors = [part.distortion_error for part in parts if part.distortion_error is not None]
    return Measurement(
        math.fsum(part.distortion for part in parts),
        np.concatenate([part.counts for part in parts]),
        math.fsum(errors) if len(errors) == len(parts) else None,
    )


def estimated(source: Mixture, quantizer: Quantizer) -> Measurement:
    """Estimate the distortion on a quasi-Monte Carlo sample."""
    sizes, encode = quantizer.sizes, quantizer.encoder()
    firsts = np.cumsum(sizes) - sizes

    def work(block: SobolBlock) -> tuple[float, Floats]:
        indices, errors = encode(block.draw())
        counts = np.bincount((indices + firsts).ravel(), minlength=sum(sizes))
        return block.weight * float(errors.sum()), block.weight * counts.astype(float)

    with progress.task("measure"):
        distortions, shares = zip(
            *map_items(work, measuring_blocks(source, sum(sizes))), strict=True
        )
    return Measurement(math.fsum(distortions), np.sum(shares, axis=0), None)
