"""Lower bounds for a streamed set. Each hands a small weighted set to a bound in memory."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from vqdesign.arrays import LARGEST, Floats, Indices, Ints
from vqdesign.check.step import Step, is_array, malformed, require
from vqdesign.data.dataset import Dataset
from vqdesign.data.rounding import above, below, bound_before_moving
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.formats.limits import held_rows
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.simd import signed
from vqdesign.streaming.dataset import StreamedSet
from vqdesign.streaming.gather import HashRange
from vqdesign.streaming.guided import guided_pairs
from vqdesign.streaming.passes import Chunk
from vqdesign.streaming.variances import COLUMN_STEPS

MOST_NODES = 1 << 22
MOST_GRID_DIMENSIONS = 4
_BITS = 20  # of a row's place between two nodes
_STEPS = 1 << _BITS
# In steps of the grid. Rows are clipped to it: that parts no two points, so it adds no error.
MOST_STEPS = 2.0**30


class StreamedBound(Step):
    """A step that needs a streamed set."""

    def distortion_bound(self, data: Dataset, k: int) -> float:
        if not isinstance(data, StreamedSet):
            raise malformed("a streamed set for this step")
        return self.streamed_bound(data, k)

    def streamed_bound(self, data: StreamedSet, k: int) -> float:
        """Return a rigorous lower bound on the distortion of any k codewords."""
        raise NotImplementedError


@dataclass(frozen=True)
class VarianceBound(StreamedBound, kind="variance"):
    """One codeword leaves at least the variance."""

    def streamed_bound(self, data: StreamedSet, k: int) -> float:
        require(k == 1, "one codeword, for a bound by the variance")
        moved = float(np.square(2 * data.moments_job.widths / COLUMN_STEPS).sum())
        variance = float(data.column_moments.variances.sum())
        return bound_before_moving(below(variance, data.d + 8), above(moved, data.d + 4))


@dataclass(frozen=True)
class SimplexGrid:
    """Shares each row's weight among d + 1 grid nodes, whose weighted mean is the row.

    These are its barycentric coordinates in the Freudenthal (Kuhn) triangulation of its cube. Nodes
    are whole numbers of `step` from `origin`.
    """

    origin: Floats
    step: float

    def __call__(self, chunk: Chunk) -> tuple[Floats, Floats]:
        rows, weights, (n, d) = chunk.rows, chunk.weights, chunk.rows.shape
        nodes, shares = np.empty((n * (d + 1), d)), np.empty(n * (d + 1))
        _share(rows, weights, self.origin, self.step, nodes, shares, np.empty(d, np.int64))
        return nodes, shares

    def nodes(self, data: StreamedSet) -> tuple[TrainingSet, float]:
        """Return the weighted nodes, and the variance that sharing adds, in squared steps."""
        nodes = training_set(*data.gather(self, MOST_NODES))
        return nodes, data.mean_error(_AddedVariance(self), 1)


@dataclass(frozen=True)
class _AddedVariance:
    grid: SimplexGrid

    def __call__(self, rows: Floats) -> tuple[Indices, Floats]:
        variances = np.empty(len(rows))
        _added_variances(rows, self.grid.origin, self.grid.step, variances)
        return np.zeros(len(rows), np.int32), variances


@dataclass(frozen=True)
class GridBound(StreamedBound, kind="grid"):
    """For any codebook, the squared error at x less |x|² is a concave function of x.

    So by Jensen's inequality the rows' error is at least that of the nodes that share them, less
    the variance that sharing adds. `proof` bounds the nodes' error.
    """

    origin: Floats
    step: float
    proof: Any

    def streamed_bound(self, data: StreamedSet, k: int) -> float:
        require(data.d <= MOST_GRID_DIMENSIONS, "few dimensions, for a grid")
        require(is_array(self.origin, np.float64, (data.d,)), "an origin")
        require((np.abs(self.origin) <= LARGEST).all(), "a finite origin")
        require(isinstance(self.step, float) and 1e-140 <= self.step <= 1e120, "a step")
        return self.bound_from(data, *SimplexGrid(self.origin, self.step).nodes(data), k)

    def bound_from(self, data: StreamedSet, nodes: TrainingSet, added: float, k: int) -> float:
        least = _per_vector(data, _inner_bound(self.proof, nodes, k)) - above(added, 2)
        # A row's place was rounded by under one part in _STEPS, on each axis.
        least = bound_before_moving(below(max(least, 0.0), 1), data.d * 2 / _STEPS**2)
        return below(least * self.step * self.step, 2)


@dataclass(frozen=True)
class GroupBounds(StreamedBound, kind="groups"):
    """The rows fall into `count` groups by their hash, and the groups' least errors add.

    `proofs` bound the first groups; the others count as 0.
    """

    count: int
    proofs: tuple[Any, ...]

    def streamed_bound(self, data: StreamedSet, k: int) -> float:
        return total_bound(data, self.group_bounds(data, k))

    def group_bounds(self, data: StreamedSet, k: int) -> list[float]:
        """Return a lower bound on the SSE of each of the first groups."""
        require(isinstance(self.count, int) and 0 < self.count < 2**62, "a number of groups")
        require(
            isinstance(self.proofs, tuple) and len(self.proofs) <= self.count, "a proof a group"
        )
        groups = (group(data, number, self.count, k) for number in range(len(self.proofs)))
        return [*map(_inner_bound, self.proofs, groups, [k] * len(self.proofs))]


@dataclass(frozen=True)
class GuidedBounds(GroupBounds, kind="guided"):
    """The groups that have no room in `proofs`, up to the first `covered`, get `guided_pairs`."""

    covered: int
    guide: Floats
    level: float

    def group_bounds(self, data: StreamedSet, k: int) -> list[float]:
        require(is_array(self.guide, np.float64, (k, data.d)), "a codebook to guide it")
        require((np.abs(self.guide) <= LARGEST).all(), "a finite codebook to guide it")
        require(isinstance(self.level, float) and 0 < self.level <= 1, "a level")
        bounds = super().group_bounds(data, k)
        require(isinstance(self.covered, int) and self.covered <= self.count, "groups that exist")
        for number in range(len(bounds), self.covered):
            bounds.append(guided_bound(group(data, number, self.count, k), self.guide, self.level))
        return bounds


def guided_bound(data: TrainingSet, guide: Floats, level: float) -> float:
    """Return a lower bound on the SSE of as many codewords as `guide` has."""
    return _inner_bound(guided_pairs(data.rows, data.weights, guide, level), data, len(guide))


def group(data: StreamedSet, number: int, count: int, k: int) -> TrainingSet:
    """Return the rows whose hash lies in one of `count` equal ranges."""
    first, stop = ((edge << 64) // count for edge in (number, number + 1))
    most = max(2 * held_rows(data.d), 32 * k, 1024)
    return training_set(*data.gather(HashRange(first, stop - 1), most))


def total_bound(data: StreamedSet, bounds: list[float]) -> float:
    """Return the bound on the distortion, from those on the groups' SSEs."""
    return _per_vector(data, math.fsum(bounds))


def _inner_bound(proof: Any, rows: TrainingSet, k: int) -> float:
    require(isinstance(proof, Step), "a proof for each part")
    return float(proof.bound(rows.rows, rows.weights, k))


def _per_vector(data: StreamedSet, sse: float) -> float:
    """A gathered weight is at most four roundings above the true one."""
    return below(sse / data.total_weight, 8)


@inline
def _place(rows: Floats, i: int, axis: int, origin: Floats, step: float) -> int:
    steps = (rows[i, axis] - origin[axis]) / step
    return signed(np.rint(max(min(steps, MOST_STEPS), -MOST_STEPS) * _STEPS))


@kernel
def _added_variances(rows: Floats, origin: Floats, step: float, variances: Floats) -> None:
    for i in range(len(rows)):
        total = 0
        for axis in range(rows.shape[1]):
            part = _place(rows, i, axis, origin, step) & (_STEPS - 1)
            total += part * (_STEPS - part)
        variances[i] = total / _STEPS**2


@kernel
def _share(
    rows: Floats,
    weights: Floats,
    origin: Floats,
    step: float,
    nodes: Floats,
    shares: Floats,
    parts: Ints,
) -> None:
    """Walk from the cube's low corner to its high one, taking the row's greatest offset first."""
    d, count = rows.shape[1], 0
    for i in range(len(rows)):
        for axis in range(d):
            place = _place(rows, i, axis, origin, step)
            nodes[count, axis], parts[axis] = place >> _BITS, place & (_STEPS - 1)
        weight, level = (weights[i] if len(weights) else 1.0) / _STEPS, _STEPS
        for _ in range(d):
            lead = 0
            for axis in range(d):
                nodes[count + 1, axis] = nodes[count, axis]
                lead = axis if parts[axis] > parts[lead] else lead
            shares[count], level, parts[lead] = weight * (level - parts[lead]), parts[lead], -1
            nodes[count + 1, lead] += 1
            count += 1
        shares[count] = weight * level
        count += 1
