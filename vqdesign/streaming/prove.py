"""Prove a bound for a streamed set: on a grid in few dimensions, and otherwise group by group."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Floats
from vqdesign.check.claim import Claim, proves
from vqdesign.check.spread import ZeroBound
from vqdesign.check.step import Step
from vqdesign.data.training import training_set
from vqdesign.effort import Effort
from vqdesign.errors import option
from vqdesign.formats.checkpoints import Checkpoint
from vqdesign.proof.advice import with_way_out
from vqdesign.proof.prove import Proof, conclude, prove
from vqdesign.streaming.bounds import (
    MOST_GRID_DIMENSIONS,
    MOST_STEPS,
    GridBound,
    GroupBounds,
    GuidedBounds,
    SimplexGrid,
    VarianceBound,
    group,
    guided_bound,
    total_bound,
)
from vqdesign.streaming.dataset import StreamedSet
from vqdesign.streaming.gather import TooManyRows

_PROBES = 1 << 20
GROUP_VALUES = 3 << 22  # rows × (d + 4)

_MOST_CLIPPED = 0.01  # of the rows; a grid loses the error of those beyond its reach
MOST_BYTES = 1 << 27  # of a certificate
_LEVELS = 0.1, 0.2, 0.4  # the first group with no room tries each

_Outcome = tuple[Step, float, str]  # a proof, its bound, and why it is no higher


class _GroupsDone(NamedTuple):
    """The checkpoint of `_in_groups`."""

    proofs: list[Step]
    bounds: list[float]
    size: int  # of the proofs, in bytes
    effort: Effort  # for the next group
    level: float  # of the guided bounds, or 0 before the first


def prove_streamed(data: StreamedSet, codebook: Floats, epsilon: float, effort: Effort) -> Proof:
    """As `prove`, for a codebook that is left as it is."""
    measured, ceiling = data.bound_codebook(codebook)
    if len(codebook) == 1:
        node: Step = VarianceBound()
        bound, cause = VarianceBound().streamed_bound(data, 1), "the mean does better"
    else:
        find = _on_grid if data.d <= MOST_GRID_DIMENSIONS else _in_groups
        node, bound, cause = find(data, codebook, ceiling, epsilon, effort)
    found = Claim(data.fingerprint, codebook, measured.distortion, bound, None)
    node = node if bound else ZeroBound()
    return conclude(found, ceiling, epsilon, node, partial(with_way_out, cause))


def _on_grid(
    data: StreamedSet, codebook: Floats, ceiling: float, epsilon: float, effort: Effort
) -> _Outcome:
    k, rows = len(codebook), data.sample(_PROBES).rows
    some = rows[:: len(rows) // 1024 + 1]
    # A row, not the median itself: between far groups, the grid might reach none of them.
    origin = some[np.abs(some - np.sort(some, axis=0)[len(some) // 2]).max(axis=1).argmin()].copy()
    # Sharing adds d × step² ÷ 6 to the error, and the bound loses no more than that.
    step = max(math.sqrt(6 * ceiling * min(epsilon, 1) / (16 * data.d)), 1e-140)
    # The most cubes of the grid that the sample may occupy.
    most = max(effort.pick(fast=1 << 15, normal=1 << 17, best=1 << 19), 8 * k)
    while len(training_set(np.floor(_steps(rows, origin, step))).rows) > most:
        step *= 1.25
    if (np.abs(_steps(rows, origin, step)) == MOST_STEPS).any(axis=1).mean() > _MOST_CLIPPED:
        return _in_groups(data, codebook, ceiling, epsilon, effort)
    while True:
        try:
            nodes, added = SimplexGrid(origin, step).nodes(data)
            break
        except TooManyRows:
            step *= 2
    codewords = _steps(codebook, origin, step)
    wanted = (ceiling / step**2 / (1 + epsilon) * (1 + 2e-6) + added) * data.total_weight
    slack = nodes.measure_codebook(codewords).distortion * nodes.total_weight / wanted - 1
    inner = prove(nodes, codewords, max(slack, epsilon / 16), effort, improve=False)
    node = GridBound(origin, step, inner.step)
    # The nodes' own advice says little about the rows.
    cause = "the grid that stands for a streamed set is too coarse, or the codebook too poor"
    cause += f": raise {option('effort')}" * (effort is not Effort.BEST)
    return node, node.bound_from(data, nodes, added, k), cause


def _steps(points: Floats, origin: Floats, step: float) -> Floats:
    return np.clip((points - origin) / step, -MOST_STEPS, MOST_STEPS)


def _in_groups(
    data: StreamedSet, codebook: Floats, ceiling: float, epsilon: float, effort: Effort
) -> _Outcome:
    """Prove one group after another, with less effort once their proofs would not all fit.

    When the certificate is full, the other groups get a bound that takes no room.
    """
    k, saved = len(codebook), Checkpoint("groups", _GroupsDone, data.fingerprint, codebook)
    count = -(-data.statistics.distinct // max(GROUP_VALUES // (data.d + 4), 16 * k, 64))
    proofs, bounds, size, own, level = saved.resume() or _GroupsDone([], [], 0, effort, 0.0)
    own = Effort(own)  # a checkpoint holds it as text
    with progress.task("prove", count - len(bounds), "groups") as task:
        while len(bounds) < count and not proves(ceiling, total_bound(data, bounds), epsilon):
            rows = group(data, len(bounds), count, k)
            if size < MOST_BYTES:
                inner = prove(rows, codebook, epsilon * 0.999, own, improve=False)
                proofs.append(inner.step)
                bounds.append(proofs[-1].bound(rows.rows, rows.weights, k))
                size += (last := len(inner.certificate_bytes or b"") - codebook.nbytes)
                del inner
                if size + last * (count - len(proofs)) > MOST_BYTES:
                    own = own.pick(fast=Effort.FAST, normal=Effort.FAST, best=Effort.NORMAL)
            else:
                levels = (level,) if level else _LEVELS
                bound, level = max((guided_bound(rows, codebook, one), one) for one in levels)
                bounds.append(bound)
            del rows
            saved.offer(_GroupsDone(proofs, bounds, size, own, level))
            task.advance()
    cause = f"bounds are loose in {data.d} dimensions"
    if data.d <= MOST_GRID_DIMENSIONS:
        cause = "the rows lie too far apart for one grid, and bounds on groups of them are loose"
    cause += f": raise {option('effort')}" * (own is effort is not Effort.BEST)
    step = GroupBounds(count, tuple(proofs))
    if level:
        step = GuidedBounds(count, tuple(proofs), len(bounds), codebook, level)
        cause = (
            f"the certificate had room for only {len(proofs)} of {count} groups of rows, "
            "and the others have a looser bound"
        )
    return step, total_bound(data, bounds), cause
