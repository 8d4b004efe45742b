"""The first two stages for a source. The later ones run on its cells, as on any weighted set."""

from decimal import Context, Decimal, localcontext

import numpy as np

from vqdesign.check.moved import bound_before_moving
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.distributions.cells import MOST_CELLS, box_cells
from vqdesign.distributions.sobol import sobol_points
from vqdesign.distributions.source import Component, Source
from vqdesign.stages import adaptive
from vqdesign.stages.results import Estimate, Partition

_CELLS_PER_CODEWORD = {"fast": 64, "normal": 256, "best": 1024}
_LEAST_CELLS = {1: 4096, 2: 4096, 3: 4096, 4: 8192}
_MOST_VALUES = 1 << 24


def estimate(source: Source, k: int) -> Estimate:
    """Bracket Δ between Shannon's lower bound and the distortion of k groups of boxes."""
    if k == 1:
        return Estimate(source.variance * (1 - 1e-9), source.variance * (1 + 1e-9))
    count = max(min(16 * k, _MOST_VALUES // (8 * source.d)), 2 * k, 8 * len(source.components))
    cells = box_cells(source, count)
    grouped = adaptive.estimate(training_set(cells.centroids, cells.weights), k).upper_bound
    misfit = max(part.misfit for part in source.components)
    root = np.sqrt(grouped + cells.distortions.sum()) + misfit
    least = sum(part.weight * _shannon_bound(source, part, k) for part in source.components)
    return Estimate(least * (1 - 1e-9), float(root * root) * (1 + 1e-6))


def _shannon_bound(source: Source, part: Component, k: int) -> float:
    """Share log k among the axes by reverse water-filling on their entropy powers."""
    powers = sorted((source.shape.entropy_power * part.powers).tolist(), reverse=True)
    with localcontext(Context(prec=24)):  # Decimal's logarithms are the same on any machine
        logs, level = -2 * Decimal(k).ln(), np.inf
        for count, power in enumerate(powers, 1):
            if count > 1 and power <= level:
                break
            logs += Decimal(power).ln()
            level = float((logs / count).exp())
    return bound_before_moving(sum(min(level, p) for p in powers), part.misfit * part.misfit)


def partition(source: Source, k: int, limit: float, effort: str) -> Partition:
    """Cut as finely as `effort` asks, and until no cell's distortion is above `limit`."""
    count = _CELLS_PER_CODEWORD[effort] * k * max(source.d - 1, 1)
    count = max(count, _LEAST_CELLS[source.d], 64 * len(source.components))
    most = MOST_CELLS // 2 if source.d > 1 else max(1 << 17, 8 * k)
    return Partition(**vars(box_cells(source, min(count, most), limit)))


def search_effort(source: Source, k: int, effort: str) -> str:
    """Return how hard to search the stand-ins. For a few codewords, more jumps cost little."""
    if effort == "fast" and k <= 16:  # without jumps, a symmetric source holds them at a saddle
        return "normal"
    return "best" if effort == "normal" and k <= 128 and source.fits_boxes(k) else effort


def stand_ins(source: Source, k: int, effort: str) -> TrainingSet:
    """Return evenly spread points to design on, where boxes are too coarse."""
    count = _CELLS_PER_CODEWORD[effort] * max(2 * k, min(8 * k, 2048), 256)
    return training_set(*sobol_points(source, max(min(count, _MOST_VALUES // source.d), 4 * k)))
