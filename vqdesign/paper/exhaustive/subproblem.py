"""A subproblem of branch and bound over net points, and the Lagrangian bound that prunes it.

A subproblem, or branch, puts a fixed number of codewords in each of some disjoint groups of points.
A row that must go to a group's only codeword is settled: it is kept as that group's moments. Each
row still open has a multiplier λ. For any λ, a codebook in the branch has at least the squared
error

    Σ w·λ + Σ value(z) over its codewords z, where
    value(z) = (the settled rows' error about z) − Σ w·max(λ − |x − z|², 0).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Flags, Floats, Indices, Ints
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.running import add_row, error_about, no_moments

_RUN = 64  # neighbouring points that share one test of which rows reach them


@dataclass(frozen=True)
class Subproblem:
    """Group g is members[starts[g] : starts[g + 1]], and holds counts[g] codewords.

    `settled` has the moments of each group's settled rows, and `open` the indices of the others.
    """

    members: Indices
    starts: Ints
    counts: Ints
    settled: Floats
    open: Indices

    def group(self, g: int) -> slice:
        return slice(self.starts[g], self.starts[g + 1])

    def each(self, of_group: Floats) -> Floats:
        """Return, for each member, its group's entry."""
        return np.repeat(of_group, self.starts[1:] - self.starts[:-1])

    def keeping(self, kept: Flags) -> "Subproblem":
        places = np.flatnonzero(kept)
        return replace(self, members=self.members[places], starts=places.searchsorted(self.starts))

    def divided(self, g: int, is_left: Flags, left_count: int) -> "Subproblem":
        """Return the branch with `left_count` of group g's codewords among its `is_left` points."""
        own, members = self.group(g), self.members
        halves = (
            (members[own][is_left], left_count),
            (members[own][~is_left], self.counts[g] - left_count),
        )
        parts, counts = zip(*(half for half in halves if half[1]), strict=True)
        sizes = np.diff(self.starts).tolist()
        sizes[g : g + 1] = map(len, parts)
        return Subproblem(
            members=np.concatenate([members[: own.start], *parts, members[own.stop :]]),
            starts=np.cumsum([0, *sizes]),
            counts=np.concatenate([self.counts[:g], counts, self.counts[g + 1 :]]),
            # A group that becomes two had several codewords, so no row was settled on it.
            settled=self.settled[[*range(g), *[g] * len(parts), *range(g + 1, len(self.counts))]],
            open=self.open,
        )


class OpenRows(NamedTuple):
    """The rows that still have a choice of codeword."""

    rows: Floats
    weights: Floats
    limits: Floats  # (2, rows): the least and the greatest squared error that each can have

    def within_limits(self, multipliers: Floats) -> Floats:
        """Clip the multipliers, NaN too, to the limits, beyond which the bound cannot rise."""
        return np.fmin(np.fmax(multipliers, self.limits[0]), self.limits[1])


def whole_search(rows: Floats, members: Indices, k: int) -> Subproblem:
    """Return the root. `members` lists every point, near ones together."""
    return Subproblem(
        members=members,
        starts=np.array([0, len(members)]),
        counts=np.array([k]),
        settled=no_moments(1, rows.shape[1]),
        open=np.arange(len(rows), dtype=np.int32),
    )


def group_boxes(branch: Subproblem, places: Floats) -> Floats:
    """Return each group's low and high corner. `places` holds the members' coordinates."""
    boxes = np.empty((len(branch.counts), 2, places.shape[1]))
    _enclose_groups(places, branch.starts, boxes)
    return boxes


def settle(
    branch: Subproblem, boxes: Floats, rows: Floats, weights: Floats
) -> tuple[Subproblem, OpenRows]:
    """Settle the rows that have no choice of codeword. Returns the branch, and its open rows."""
    settled, still_open = branch.settled.copy(), branch.open.copy()
    limits = np.empty((2, len(still_open)))
    left = _settle(rows, weights, boxes, branch.counts, settled, still_open, limits)
    branch = replace(branch, settled=settled, open=still_open[:left])
    return branch, OpenRows(rows.take(branch.open, axis=0), weights[branch.open], limits[:, :left])


def settled_values(branch: Subproblem, places: Floats) -> Floats:
    """Return the error of each member's group's settled rows about it."""
    values = np.empty(len(places))
    _settled_values(places, branch.starts, branch.settled, values)
    return values


def savings(
    places: Floats, rows: Floats, weights: Floats, multipliers: Floats
) -> tuple[Floats, int]:
    """Return Σ w·max(λ − |x − z|², 0) at each place z, and the number of distances that took."""
    d, found = places.shape[1], np.zeros(len(places))
    space = np.empty((1, 2, d)), np.empty((d, _RUN)), np.empty(_RUN)
    return found, _savings(places, rows, weights, multipliers, found, *space)


@inline
def _enclose(places: Floats, start: int, stop: int, boxes: Floats, box: int) -> None:
    for axis in range(places.shape[1]):
        low, high = np.inf, -np.inf
        for j in range(start, stop):
            low, high = min(low, places[j, axis]), max(high, places[j, axis])
        boxes[box, 0, axis], boxes[box, 1, axis] = low, high


@kernel
def _enclose_groups(places: Floats, starts: Ints, boxes: Floats) -> None:
    for g in range(len(boxes)):
        _enclose(places, starts[g], starts[g + 1], boxes, g)


@inline
def _nearest(rows: Floats, i: int, boxes: Floats, box: int) -> float:
    total = 0.0
    for axis in range(rows.shape[1]):
        step = max(boxes[box, 0, axis] - rows[i, axis], rows[i, axis] - boxes[box, 1, axis], 0.0)
        total += step * step
    return total


@inline
def _farthest(rows: Floats, i: int, boxes: Floats, box: int) -> float:
    total = 0.0
    for axis in range(rows.shape[1]):
        step = max(rows[i, axis] - boxes[box, 0, axis], boxes[box, 1, axis] - rows[i, axis])
        total += step * step
    return total


@kernel
def _settle(
    rows: Floats,
    weights: Floats,
    boxes: Floats,
    counts: Ints,
    settled: Floats,
    still_open: Indices,
    limits: Floats,
) -> int:
    left = 0
    for i in still_open:
        nearest, least, second, most = 0, np.inf, np.inf, np.inf
        for g in range(len(boxes)):
            gap = _nearest(rows, i, boxes, g)
            nearest = g if gap < least else nearest
            least, second = min(least, gap), min(second, max(least, gap))
            most = min(most, _farthest(rows, i, boxes, g))
        if counts[nearest] == 1 and _farthest(rows, i, boxes, nearest) <= second:
            add_row(settled, nearest, rows, i, weights[i])
        else:
            still_open[left], limits[0, left], limits[1, left] = i, least, most
            left += 1
    return left


@kernel
def _settled_values(places: Floats, starts: Ints, settled: Floats, values: Floats) -> None:
    for g in range(len(settled)):
        for j in range(starts[g], starts[g + 1]):
            values[j] = error_about(settled, g, places, j)


@kernel
def _savings(
    places: Floats,
    rows: Floats,
    weights: Floats,
    multipliers: Floats,
    found: Floats,
    box: Floats,
    columns: Floats,
    gaps: Floats,
) -> int:
    work = 0
    for start in range(0, len(places), _RUN):
        run = found[start : start + _RUN]
        _enclose(places, start, start + len(run), box, 0)
        for j in range(len(run)):
            for axis in range(len(columns)):
                columns[axis, j] = places[start + j, axis]
        for i in range(len(rows)):
            multiplier, weight = multipliers[i], weights[i]
            if _nearest(rows, i, box, 0) >= multiplier:
                continue
            for j in range(len(run)):
                gaps[j] = 0.0
            for axis in range(len(columns)):
                value = rows[i, axis]
                for j in range(len(run)):
                    gaps[j] += (columns[axis, j] - value) * (columns[axis, j] - value)
            for j in range(len(run)):
                run[j] += weight * max(multiplier - gaps[j], 0.0)
            work += len(run)
        work += len(rows)
    return work
