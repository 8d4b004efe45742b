"""Polish a codebook on a source itself, by the integrals over its Voronoi cells.

For d = 1, Newton's method solves the Lloyd–Max conditions. Otherwise it is Lloyd's algorithm.
"""

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Floats
from vqdesign.distributions.line import density, thresholds
from vqdesign.distributions.source import Source
from vqdesign.distributions.voronoi import (
    VoronoiIntegrals,
    integrate_cells,
    integrate_intervals,
    integrate_within,
)
from vqdesign.effort import Effort
from vqdesign.kernels.linalg import solve_tridiagonal
from vqdesign.kernels.ordering import lexicographic
from vqdesign.search.lloyd import Lloyd, Nesterov

_BOXES_PER_CODEWORD = {2: 150, 3: 600, 4: 2000}  # in a coarse pass
_DAMPINGS = (0.0, 1e-9, 1e-6, 1e-4, 1e-3, 1e-2, 0.1, 1.0)  # from Newton's step to Lloyd's


def polish(source: Source, codebook: Floats, effort: Effort) -> Floats:
    """Return the local optimum near a codebook of distinct codewords, in lexicographic order."""
    if len(codebook) == 1:
        return source.mean[None] + 0.0
    if not source.fits_boxes(len(codebook)):
        return codebook
    if source.d == 1:
        with progress.task("refine", None, "rounds") as task:
            return _lloyd_max(source, np.sort(codebook, axis=0), task) + 0.0
    budget = effort.pick(fast=1.5e5, normal=3e6, best=5e7)  # boxes, over all rounds
    boxes = _BOXES_PER_CODEWORD[source.d] * max(len(codebook), 8)
    for fineness in (1, 8):
        fewest = 0 if effort.at_least_fast is Effort.FAST else 4 // fineness
        if rounds := min(max(int(budget / 2 / (fineness * boxes)), fewest), 500):
            codebook = _lloyd(source, codebook, fineness * boxes, rounds)
    return codebook[lexicographic(codebook)] + 0.0


def _lloyd(source: Source, codebook: Floats, boxes: float, rounds: int) -> Floats:
    """Run Lloyd's algorithm with momentum, on integrals over about so many boxes."""
    cells, momentum = integrate_within(source, codebook, boxes), Nesterov(codebook)
    with Lloyd[Floats]("refine", rounds, 1e-12) as lloyd:
        lloyd.best = codebook
        while True:
            centroids = codebook + cells.mean_residuals
            gain = float((cells.residual_sums * cells.mean_residuals).sum())
            lloyd.record(
                centroids if cells.masses.all() else None,
                cells.distortion - gain,
                gain=gain if gain > 1e-5 * cells.error_bound else 0.0,  # too small to be real
                noise=cells.error_bound / 20,
            )
            if not lloyd.running:
                return lloyd.best
            codebook = momentum(centroids, cells.residual_sums)
            cells = integrate_cells(source, codebook, cells.tolerance)


def _lloyd_max(source: Source, codewords: Floats, task: progress.Task) -> Floats:
    """Make each codeword its cell's centroid by Newton's method, damped until no step loses."""
    codewords = _symmetrised(source, codewords)
    found = integrate_intervals(source, codewords)
    for _ in range(60):
        couplings = (
            density(source, thresholds(codewords[:, 0])[1:-1]) * np.diff(codewords[:, 0]) / 4
        )
        for damping in _DAMPINGS:
            step = _newton_step(found, (1 - damping) * couplings)
            if step is None:
                continue
            trial = _symmetrised(source, codewords + step)
            if (np.diff(trial[:, 0]) > 0).all():
                after = integrate_intervals(source, trial)
                if after.masses.all() and after.distortion <= found.distortion * (1 + 1e-14):
                    break
        else:
            break
        gain = float((found.residual_sums * (trial - codewords)).sum())
        codewords = trial
        found = after
        task.advance()
        if gain <= 1e-20 * found.distortion:
            break
    return codewords


def _symmetrised(source: Source, codewords: Floats) -> Floats:
    """A log-concave density has one optimum, so that of a symmetric one is symmetric."""
    return (
        codewords if len(source.components) > 1 else source.mean + (codewords - codewords[::-1]) / 2
    )


def _newton_step(found: VoronoiIntegrals, couplings: Floats) -> Floats | None:
    """Solve H·step = residual sums, or return None if H is not positive definite.

    H is half the distortion's Hessian. With t the threshold between two neighbours c and c′, their
    coupling is density(t)·(c′ − c) ÷ 4. H has minus that beside its diagonal, and on it each cell's
    probability less its two couplings.
    """
    diagonal = found.masses - np.append(couplings, 0) - np.append(0, couplings)
    step = solve_tridiagonal(diagonal, -couplings, found.residual_sums[:, 0])
    return None if step is None else step[:, None]
