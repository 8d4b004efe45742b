"""Polish a codebook on a source itself, by the integrals over its regions."""

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Floats
from vqdesign.distributions.line import density, voronoi_walls
from vqdesign.distributions.source import Source
from vqdesign.distributions.voronoi import Regions, line_regions, regions, regions_within
from vqdesign.kernels.ordering import lexicographic

_BOXES = {"fast": 1.5e5, "normal": 3e6, "best": 5e7}  # over all passes
_BOXES_PER_CODEWORD = {2: 150, 3: 600, 4: 2000}  # in a coarse pass
_DAMPINGS = (0.0, 1e-9, 1e-6, 1e-4, 1e-3, 1e-2, 0.1, 1.0)  # from Newton's step to Lloyd's


def polish(source: Source, codebook: Floats, effort: str) -> Floats:
    """Return the local optimum near a codebook of distinct words, in lexicographic order."""
    if len(codebook) == 1:
        return source.mean[None] + 0.0
    if not source.fits_boxes(len(codebook)):
        return codebook
    with progress.task("polish", None, "passes") as task:
        if source.d == 1:
            return _polish_line(source, np.sort(codebook, axis=0), task) + 0.0
        boxes = _BOXES_PER_CODEWORD[source.d] * max(len(codebook), 8)
        for fineness in (1, 8):
            passes = int(_BOXES[effort] / 2 / (fineness * boxes))
            passes = min(max(passes, 4 // fineness * (effort != "fast")), 500)
            codebook = _descend(source, codebook, fineness * boxes, passes, task)
    return codebook[lexicographic(codebook)] + 0.0


def _shifts(found: Regions) -> Floats:
    """Return the move from each codeword to its region's centroid."""
    return found.pulls / np.maximum(found.masses, 1e-300)[:, None]


def _descend(
    source: Source, words: Floats, boxes: float, passes: int, task: progress.Task
) -> Floats:
    """Take Lloyd's steps with momentum, which is dropped whenever it leads uphill."""
    if not passes:
        return words
    found = regions_within(source, words, boxes)
    best, least, ahead, run = words, np.inf, words, 0
    for turn in range(passes):
        found = regions(source, ahead, found.tolerance) if turn else found
        shifts = _shifts(found)
        moved, gain = ahead + shifts, float((found.pulls * shifts).sum())
        # The doubt varies from pass to pass, so a later pass wins unless it is clearly worse.
        if found.masses.all() and found.distortion - gain - found.doubt / 20 <= least:
            best, least = moved, min(least, found.distortion - gain)
        task.advance()
        if gain <= max(1e-12 * found.distortion, 1e-5 * found.doubt):
            break
        run = run + 1 if (found.pulls * (moved - words)).sum() > 0 else 0
        words, ahead = moved, moved + run / (run + 3) * (moved - words)
    return best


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
    pivots = (found.masses - np.append(links, 0) - np.append(0, links)).tolist()
    steps, ties = found.pulls[:, 0].tolist(), links.tolist()
    for i, tie in enumerate(ties):
        if pivots[i] <= 0:
            return None
        pivots[i + 1] -= tie * tie / pivots[i]
        steps[i + 1] += tie * steps[i] / pivots[i]
    if pivots[-1] <= 0:
        return None
    steps[-1] /= pivots[-1]
    for i in reversed(range(len(ties))):
        steps[i] = (steps[i] + ties[i] * steps[i + 1]) / pivots[i]
    return np.array(steps)[:, None]
