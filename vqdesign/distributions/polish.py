"""Polish a codebook on a source itself, by the integrals over its regions."""

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Floats
from vqdesign.distributions.line import density, voronoi_walls
from vqdesign.distributions.source import Source
from vqdesign.distributions.voronoi import Regions, line_regions, regions, regions_within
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
        with progress.task("polish", None, "rounds") as task:
            return _polish_line(source, np.sort(codebook, axis=0), task) + 0.0
    budget = effort.pick(fast=1.5e5, normal=3e6, best=5e7)  # boxes, over all rounds
    boxes = _BOXES_PER_CODEWORD[source.d] * max(len(codebook), 8)
    for fineness in (1, 8):
        fewest = 0 if effort.at_least_fast is Effort.FAST else 4 // fineness
        if rounds := min(max(int(budget / 2 / (fineness * boxes)), fewest), 500):
            codebook = _lloyd(source, codebook, fineness * boxes, rounds)
    return codebook[lexicographic(codebook)] + 0.0


def _lloyd(source: Source, codebook: Floats, boxes: float, rounds: int) -> Floats:
    """Run Lloyd's algorithm with momentum, on integrals over about so many boxes."""
    cells, momentum = regions_within(source, codebook, boxes), Nesterov(codebook)
    with Lloyd[Floats]("polish", rounds, 1e-12) as lloyd:
        lloyd.best = codebook
        while True:
            centroids = codebook + cells.mean_residuals
            gain = float((cells.pulls * cells.mean_residuals).sum())
            lloyd.record(
                centroids if cells.masses.all() else None,
                cells.distortion - gain,
                gain=gain if gain > 1e-5 * cells.doubt else 0.0,  # too small to be real
                noise=cells.doubt / 20,
            )
            if not lloyd.running:
                return lloyd.best
            codebook = momentum(centroids, cells.pulls)
            cells = regions(source, codebook, cells.tolerance)


def _polish_line(source: Source, words: Floats, task: progress.Task) -> Floats:
    """Take Newton's steps, each damped until it does no harm."""
    words = _balanced(source, words)
    found = line_regions(source, words)
    for _ in range(60):
        links = density(source, voronoi_walls(words[:, 0])[1:-1]) * np.diff(words[:, 0]) / 4
        for damping in _DAMPINGS:
            step = _newton_step(found, (1 - damping) * links)
            if step is None:
                continue
            trial = _balanced(source, words + step)
            if (np.diff(trial[:, 0]) > 0).all():
                after = line_regions(source, trial)
                if after.masses.all() and after.distortion <= found.distortion * (1 + 1e-14):
                    break
        else:
            break
        gain, words, found = float((found.pulls * (trial - words)).sum()), trial, after
        task.advance()
        if gain <= 1e-20 * found.distortion:
            break
    return words


def _balanced(source: Source, words: Floats) -> Floats:
    """A log-concave density has one optimum, so that of a symmetric one is symmetric."""
    return words if len(source.components) > 1 else source.mean + (words - words[::-1]) / 2


def _newton_step(found: Regions, links: Floats) -> Floats | None:
    """Solve the tridiagonal system in which `links` tie neighbours, if it is positive definite."""
    diagonal = found.masses - np.append(links, 0) - np.append(0, links)
    step = solve_tridiagonal(diagonal, -links, found.pulls[:, 0])
    return None if step is None else step[:, None]
