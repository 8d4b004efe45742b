"""Section VII-A: the partition of a source on the line, with walls swept by its integrals."""

import math

import numpy as np

from vqdesign.arrays import Flags, Floats
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.distributions.cells import box_cells
from vqdesign.distributions.line import intervals
from vqdesign.distributions.source import Source
from vqdesign.errors import InputError, command, option
from vqdesign.paper.partition import PaperPartition
from vqdesign.paper.sizes import construction_epsilon, region_cap
from vqdesign.stages.results import Estimate


def check_source(source: Source) -> None:
    if source.d > 1:
        raise InputError(
            f"{option('method', 'paper')} takes a source only in 1 dimension, not {source.d}; use "
            f"{option('method', 'adaptive')}, or give it the weighted set that "
            f"{command('reduce')} makes of this source"
        )


def fine_intervals(source: Source, k: int, epsilon: float) -> TrainingSet:
    """Return the centroids of intervals that are much finer than the partition's."""
    count = 16 * region_cap(1, k, construction_epsilon(epsilon))
    cells = box_cells(source, int(min(max(count, 1 << 13), 1 << 18)))
    return training_set(cells.centroids, cells.weights)


def partition(source: Source, estimate: Estimate, k: int, epsilon: float) -> PaperPartition:
    """Return the partition for the least Δ̂ = Δ̂₀ ÷ 2^i that fits the cap on M.

    The halving ends below the estimate's lower end, so Δ̂ ≤ Δ unless the cap stops it.
    """
    epsilon, deltas = construction_epsilon(epsilon), [estimate.upper_bound]
    while deltas[-1] > estimate.lower_bound and len(deltas) < 64:
        deltas.append(deltas[-1] / 2)
    for delta in reversed(deltas):
        cap = region_cap(1, k, epsilon) if delta < deltas[0] else math.inf
        if (walls := sweep(source, epsilon * delta / k, cap)) is not None:
            break
    assert walls is not None
    weights, centroids, distortions = intervals(source, walls[:-1], walls[1:])
    held = weights > 0
    cells = centroids[held, None], weights[held], distortions[held]
    return PaperPartition(*cells, delta=delta, regions=len(weights))


def sweep(source: Source, limit: float, cap: float) -> Floats | None:
    """Return walls between which no distortion is above `limit`, or None past `cap` regions."""

    def heavy(ends: Floats, other_ends: Floats) -> Flags:
        lows, highs = np.minimum(ends, other_ends), np.maximum(ends, other_ends)
        return intervals(source, lows, highs)[2] > limit

    lows, highs = _bounding_interval(source, limit)
    walls = np.concatenate([[-np.inf, np.inf], lows, highs])
    while (due := heavy(lows, highs)).any():
        lows, highs = lows[due], highs[due]
        if len(walls) - 1 + len(lows) > cap:
            return None
        middles = lows / 2 + highs / 2
        left, right = heavy(lows, middles), heavy(middles, highs)
        # The shrink step: a wall moves into a lone heavy half, while the other half stays light.
        lone = left != right
        corners, backs = np.where(left, lows, highs)[lone], np.where(left, highs, lows)[lone]
        short, far = middles[lone], corners
        for _ in range(52 if lone.any() else 0):
            trial = short / 2 + far / 2
            stops = heavy(backs, trial) | ~heavy(trial, corners)
            short, far = np.where(stops, short, trial), np.where(stops, trial, far)
        middles[lone] = np.where(heavy(backs, far), short, far)
        walls = np.append(walls, middles)
        lows, highs = np.append(lows, middles), np.append(middles, highs)
    return np.unique(walls)


def _bounding_interval(source: Source, limit: float) -> Floats:
    """Figure 1, step 1: an interval whose outside has less than `limit` about the mean."""
    mean, half_side = float(source.mean[0]), math.sqrt(source.variance)
    while True:
        lows, highs = np.array([[-np.inf, mean + half_side], [mean - half_side, np.inf]])
        masses, gaps, inner = intervals(source, lows, highs, mean)
        if (inner + masses * gaps * gaps).sum() < limit:
            return np.array([[mean - half_side], [mean + half_side]])
        half_side *= 1.25
