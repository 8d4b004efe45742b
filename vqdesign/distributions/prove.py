"""Prove a bound for a source: lay a grid on it, and prove one for the grid's corners."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from vqdesign.arrays import Floats, Ints
from vqdesign.check.claim import Claim, proves
from vqdesign.check.spread import ZeroBound
from vqdesign.check.step import Step
from vqdesign.check.verdict import Verdict
from vqdesign.distributions.bounds import CornerBound, Corners, corners, knot_weights
from vqdesign.distributions.mixture import BOX_LIMITS
from vqdesign.distributions.polish import polish
from vqdesign.distributions.shapes import Shape
from vqdesign.distributions.source import Source
from vqdesign.effort import Effort
from vqdesign.errors import command, either, option
from vqdesign.kernels.nearest import nearest
from vqdesign.proof.advice import cause_of, with_more_effort, with_way_out
from vqdesign.proof.prove import Proof, conclude, prove

_LEAST_KNOTS = 6
_ROUNDS = 3


def beyond_boxes(k: int, d: int) -> str:
    """Return advice if the distortion of k codewords of length d is only an estimate."""
    if k <= BOX_LIMITS.get(d, 0):
        return ""
    way = (
        f"a {option('k')} of at most {BOX_LIMITS[d]}"
        if d in BOX_LIMITS
        else f"{option('split')} into parts of 4 columns or fewer"
    )
    loose = f"{either(command('estimate'), 'the estimate command')} proves a loose bound"
    return (
        f"at this size the distortion is only an estimate ({loose}): use {way}, or no "
        f"{option('epsilon')}"
    )


def prove_source(
    source: Source, codebook: Floats, epsilon: float, effort: Effort, *, improve: bool
) -> Proof:
    """Do for a source what `prove` does for a training set."""
    k = len(codebook)
    if not source.fits_boxes(k):
        distortion, advice = source.measure_codebook(codebook).distortion, beyond_boxes(k, source.d)
        return Proof(**vars(Verdict.unproven(distortion, advice)), codebook=codebook, net=codebook)
    measured, ceiling = source.bound_codebook(codebook)
    best: Step = ZeroBound()
    lower_bound, net, cause = 0.0, codebook, ""
    # The share of the distortion that the grid may cost the bound.
    share = min(max(epsilon / 4, 1e-10), 0.025 if source.d > 1 else 1e-4)
    most_corners = effort.pick(fast=1 << 16, normal=1 << 19, best=1 << 22)
    for _ in range(_ROUNDS):
        scale = min(ceiling, source.variance)
        grid = _lay_grid(source, codebook, share, scale, most_corners)
        data = grid.corners.training_set(grid.kept)
        sse = data.measure_codebook(codebook).distortion * data.total_weight
        loss = ceiling - grid.corners.source_bound(source, sse)
        room = (ceiling - ceiling / (1 + epsilon) - loss) * (1 - 1e-6)
        # With no room, prove as much as this grid is worth.
        wanted = room / (sse - room) if room > 0 else max(loss / ceiling, share)
        inner = prove(data, codebook, wanted, effort, improve=improve)
        node = CornerBound(grid.knots, grid.sizes, grid.kept, inner.step)
        if (bound := node.source_bound(source, k)) > lower_bound:
            best, lower_bound, net = node, bound, inner.net
        if improve and not np.array_equal(inner.codebook, codebook):
            candidate = polish(source, inner.codebook, effort)
            if (coded := source.bound_codebook(candidate))[1] < ceiling and coded[0].counts.all():
                codebook, (measured, ceiling) = candidate, coded
        shortfall = ceiling / (1 + epsilon) - lower_bound
        cause = cause_of(inner.advice)
        if proves(ceiling, lower_bound, epsilon) or (cause and shortfall > 0.75 * loss):
            break
        cause = with_more_effort("the grid is as fine as the work allows", effort)
        if grid.is_finest:
            break
        share /= 4
    found = Claim(source.fingerprint, codebook, measured.distortion, lower_bound, None)
    return conclude(found, ceiling, epsilon, best, partial(with_way_out, cause), net)


@dataclass(frozen=True)
class _CornerGrid:
    knots: Floats
    sizes: Ints
    corners: Corners
    kept: NDArray[np.uint8]
    is_finest: bool


def _lay_grid(
    source: Source, codebook: Floats, share: float, distortion: float, most: int
) -> _CornerGrid:
    """Return a grid of at most about `most` corners that costs about `share` of the distortion."""
    allowed = share * distortion
    most = max(most, 16 * len(codebook))
    sizes, added = _sizes(source, allowed, most)
    share = max(share, added / distortion)
    knots = np.concatenate([_knots(source.shape, size, share) for size in sizes.ravel().tolist()])
    laid = corners(source, knots, sizes)
    # Far corners of next to no weight would cost the proof much work and add nothing to it.
    parts = laid.weights * (nearest(laid.rows, codebook)[1] + distortion)
    order = np.argsort(parts, kind="stable")
    kept = laid.weights > 1e-90
    kept[order[np.cumsum(parts[order]) < min(share, 0.1) * distortion / 20]] = False
    return _CornerGrid(knots, sizes, laid, np.packbits(kept), added > allowed)


def _sizes(source: Source, allowed: float, most: int) -> tuple[Ints, float]:
    """Add knots where they save most, until the added variance is `allowed`. Returns it too."""
    trial = _added_variance(source.shape)
    variances = trial * np.array([part.weight * part.squared_steps for part in source.components])
    sizes = np.full(variances.shape, _LEAST_KNOTS)
    while True:
        added, counts = variances / np.square(sizes - 1), sizes.prod(axis=1, keepdims=True)
        if added.sum() <= allowed or counts.sum() >= most:
            return sizes, float(added.sum())
        gains = added / counts
        sizes += (gains >= gains.max() * 0.9) * (sizes // 32 + 1)


def _added_variance(shape: Shape) -> float:
    """Return the variance that a fine grid adds along one axis, times its intervals squared."""
    return 256 * 256 * knot_weights(shape, _knots(shape, 257, 1.0))[1]


def _knots(shape: Shape, size: int, share: float) -> Floats:
    """Spread knots over an axis, so far out that what lies beyond is well below `share`."""
    shares = np.arange(size) / (size - 1)
    if shape.linear or shape.square:
        end = min(0.25 / size, math.sqrt(share) / 8)
        shares = end + (1 - 2 * end) * shares
    return shape.knots(shares)
