"""The first two stages for a source. The later ones run on its cells, as on any weighted set."""

from decimal import Context, Decimal, localcontext

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.data.rounding import bound_before_moving
from vqdesign.data.training import training_set
from vqdesign.distributions.cells import MOST_CELLS, box_cells
from vqdesign.distributions.mixture import Component
from vqdesign.distributions.source import MOST_VALUES, Source, points_per_codeword
from vqdesign.effort import Effort
from vqdesign.pipeline import Pipeline
from vqdesign.spec import Spec
from vqdesign.stages import adaptive
from vqdesign.stages.results import SPAN, Estimate, Partition, cells_for_bracket

_LEAST_CELLS = {1: 4096, 2: 4096, 3: 4096, 4: 8192}


def estimate(source: Source, k: int) -> Estimate:
    """Bracket the optimum between Shannon's lower bound and the distortion of k groups of boxes."""
    if k == 1:
        return Estimate(source.variance * (1 - 1e-9), source.variance * (1 + 1e-9))
    cells = box_cells(source, _rough_count(source, k))
    grouped = adaptive.estimate(training_set(cells.centroids, cells.weights), k).upper_bound
    least = sum(part.weight * _shannon_bound(source, part, k) for part in source.components)
    return Estimate(least * (1 - 1e-9), _ceiling(source, cells.distortions, grouped))


def _ceiling(source: Source, inner: Floats, grouped: float) -> float:
    """Turn the distortion of boxes' centroids into the source's, given the boxes' own."""
    rounding_error = max(part.rounding_error for part in source.components)
    root = np.sqrt(grouped + inner.sum()) + rounding_error
    return float(root * root) * (1 + 1e-6)


def _rough_count(source: Source, k: int) -> int:
    return max(min(16 * k, MOST_VALUES // (8 * source.d)), 2 * k, 8 * len(source.components))


def lowered(source: Source, found: Estimate, k: int) -> Estimate:
    """Lower an upper end that is far from the lower, by a quick design on the boxes' centroids."""
    if found.upper_bound <= SPAN * found.lower_bound:
        return found
    cells = box_cells(source, _rough_count(source, k))
    small = training_set(cells.centroids, cells.weights)
    grouped = Pipeline(small, Spec(min(k, len(small.rows)))).upper_end.ceiling
    upper = _ceiling(source, cells.distortions, grouped)
    return Estimate(found.lower_bound, min(upper, found.upper_bound))


def narrowed(source: Source, found: Estimate, k: int) -> Estimate:
    """Raise a lower end that is far from the upper, by a bound on the centroids of small boxes."""
    if found.upper_bound <= SPAN * found.lower_bound:
        return found
    from vqdesign.proof.bracket import lower_end_from_cells  # few runs need it

    count = _rough_count(source, k)
    if source.fits_boxes(k):
        count = max(min(cells_for_bracket(source.d) * k, MOST_CELLS // 2), count)
    cells = Partition(**vars(box_cells(source, count)))
    rounding_error = max(part.rounding_error for part in source.components)
    least = lower_end_from_cells(cells, k, found.upper_bound)
    least = bound_before_moving(least, rounding_error * rounding_error) * (1 - 1e-6)
    return Estimate(max(found.lower_bound, least), found.upper_bound)


def _shannon_bound(source: Source, part: Component, k: int) -> float:
    """Share log k among the axes by reverse water-filling on their entropy powers."""
    powers = sorted((source.shape.entropy_power * part.squared_steps).tolist(), reverse=True)
    with localcontext(Context(prec=24)):  # Decimal's logarithms are the same on any machine
        logs, level = -2 * Decimal(k).ln(), np.inf
        for count, power in enumerate(powers, 1):
            if count > 1 and power <= level:
                break
            logs += Decimal(power).ln()
            level = float((logs / count).exp())
    return bound_before_moving(
        sum(min(level, p) for p in powers), part.rounding_error * part.rounding_error
    )


def partition(source: Source, k: int, limit: float, effort: Effort) -> Partition:
    """Cut as finely as `effort` asks, and until no cell's distortion is above `limit`."""
    count = points_per_codeword(effort) * k * max(source.d - 1, 1)
    count = max(count, _LEAST_CELLS[source.d], 64 * len(source.components))
    most = MOST_CELLS // 2 if source.d > 1 else max(1 << 17, 8 * k)
    return Partition(**vars(box_cells(source, min(count, most), limit)))


def search_effort(source: Source, k: int, effort: Effort) -> Effort:
    """Return how hard to search the coreset. For a few codewords, more swaps cost little."""
    if effort is Effort.FAST and k <= 16:  # without swaps, symmetry holds them at a saddle
        return Effort.NORMAL
    return Effort.BEST if effort is Effort.NORMAL and k <= 128 and source.fits_boxes(k) else effort
