"""Sections III-A and IV-B: cut space into cells of small distortion, searching on Δ̂."""

import math
from dataclasses import dataclass

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.data.training import TrainingSet
from vqdesign.kernels.pool import map_items
from vqdesign.kernels.running import ERROR, WEIGHT, centroids_of
from vqdesign.paper.sizes import check_partition, construction_epsilon, region_cap
from vqdesign.paper.split import Cube, split
from vqdesign.progress import task
from vqdesign.stages.results import Estimate, Partition


@dataclass(frozen=True)
class PaperPartition(Partition):
    """The cells that hold weight. Each has distortion at most ε·`delta` ÷ K (property A)."""

    delta: float  # Δ̂, where the binary search ended
    regions: int  # M, which counts the empty regions too


def partition(data: TrainingSet, estimate: Estimate, k: int, epsilon: float) -> PaperPartition:
    """Return the partition for the least Δ̂ = Δ̂₀ ÷ 2^i, i up to 2 + lg n, that fits the cap on M.

    Raises InputError if the predicted number of cells is past the limit.
    """
    check_partition(data, k, epsilon)
    if estimate.upper_bound == 0:
        return PaperPartition(
            centroids=data.rows,
            weights=data.weights,
            distortions=np.zeros(len(data.rows)),
            delta=0.0,
            regions=len(data.rows),
        )
    epsilon = construction_epsilon(epsilon)
    cap = region_cap(data.d, k, epsilon)
    cube = _bounding_cube(data)

    def attempt(halvings: int, cap: float) -> PaperPartition | None:
        delta = max(math.ldexp(estimate.upper_bound, -halvings), math.ulp(0.0))
        cut = _cut(cube, epsilon * delta / k * data.total_weight, cap)
        if cut is None:
            return None
        cells, regions = cut
        return PaperPartition(
            centroids=centroids_of(cells),
            weights=cells[:, WEIGHT].copy(),
            distortions=cells[:, ERROR] / data.total_weight,
            delta=delta,
            regions=regions,
        )

    fits, fails, best = -1, _most_halvings(data) + 1, None
    with task("partition", (fails - fits - 1).bit_length(), "trials") as progress:
        while fails - fits > 1:
            halvings = (fits + fails) // 2
            if found := attempt(halvings, cap):
                fits, best = halvings, found
            else:
                fails = halvings
            progress.advance()
    # Δ̂₀ ≥ Δ, so if even that passes the cap, it is the cap that is wrong.
    best = best or attempt(0, math.inf)
    assert best is not None
    return best


def _most_halvings(data: TrainingSet) -> int:
    """Return 2 + ⌈lg n⌉, where n is 1 ÷ the least share of the weight."""
    total, least = math.frexp(data.total_weight), math.frexp(float(data.weights.min()))
    return 2 + total[1] - least[1] + (total[0] > least[0])


def _bounding_cube(data: TrainingSet) -> Cube:
    """Return the least cube about the centroid that holds every row."""
    centre = data.moments[0]
    half_side = max(
        max(column.max() - middle, middle - column.min())
        for column, middle in zip(data.rows.T, centre, strict=True)
    )
    return Cube(centre - half_side, centre + half_side, data.rows, data.weights)


def _cut(cube: Cube, limit: float, cap: float) -> tuple[Floats, int] | None:
    """Figure 1: return the cells' moments and M, or None for "Δ̂ < Δ/2" once M passes `cap`."""
    heavy, cells, regions = [cube], [], 1
    while heavy:
        regions += len(heavy) * (2 ** len(cube.low) - 1)
        if regions > cap:
            return None
        level = map_items(lambda parent: split(parent, limit), heavy)
        cells += [light for light, _ in level]
        heavy = [child for _, children in level for child in children]
    return np.vstack(cells), regions
