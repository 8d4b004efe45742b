"""The lattice bound: the dual of the box bound, with the codewords confined to a lattice.

Take m cubic grids of one step, each shifted from the last by 1/m of a step on every axis. Every
point of space is within a squared distance ρ = d (1/12 + 1/(6m²)) steps² of one of them. Moving the
codewords there adds at most ρ to the distortion, so for any multipliers λ ≥ 0,

    SSE  ≥  Σ w (λ − ρ) − K · max S(z),    where  S(z) = Σ w (λ − |x − z|²)₊

and z runs over the grids. docs/bounds.md has the argument. All lengths here are in steps.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Floats, Indices, Ints, Singles
from vqdesign.check.boxes import bounding_box
from vqdesign.check.step import Step, is_array, require
from vqdesign.data.rounding import above, below
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.pool import map_items
from vqdesign.kernels.simd import DOUBLE_LANES, lesser, load, splat, store, total, unsigned

MOST_STEPS = 1000  # across the rows, on any axis
MOST_GRIDS = 8
MOST_DIMENSIONS = 16
_SLAB_WORK = 30_000
# Each multiplier gets d + 1 times this share of 1 + λ added, which is more than rounding can take.
_ROUNDING = 2.0**-40


def covering_square(d: int, grids: int) -> Fraction:
    """Return ρ, which is at least the squared distance from any point to the nearest grid's."""
    return d * (Fraction(1, 12) + Fraction(1, 6 * grids * grids))


class Slab(NamedTuple):
    """What the scan of one grid's points found, at one place on the last axis."""

    saving: float  # the greatest, or the level
    peak: Floats  # where that is, if it is above the level
    work: float


@dataclass(frozen=True)
class LatticeBound(Step, kind="lattice"):
    """`grids` is m, and the first grid has a point at the low corner of the rows' bounding box.

    The `multipliers` are in squared steps. A saving below `level` counts as that much, which lets
    the check pass over most of the points.
    """

    multipliers: Singles
    step: float
    grids: int
    level: float

    def bound(self, rows: Floats, weights: Floats, k: int) -> float:
        """Return a lower bound on the weighted SSE of any `k` codewords."""
        greatest = max(slab.saving for slab in self.scan(rows, weights))
        return self.bound_from(greatest, weights, rows.shape[1], k)

    def bound_from(self, greatest: float, weights: Floats, d: int, k: int) -> float:
        """Return the bound, given the greatest saving that `scan` found."""
        n = len(weights)
        with np.errstate(over="ignore"):
            row_term = below(float((weights * self.multipliers).sum()), n)
        mass, greatest = above(float(weights.sum()), n), above(greatest, n + 4)
        if not row_term + mass + greatest < math.inf:
            return 0.0
        losses = covering_square(d, self.grids) * Fraction(mass) + k * Fraction(greatest)
        exact = (Fraction(row_term) - losses) * Fraction(self.step) ** 2
        return below(float(min(max(exact, Fraction(0)), Fraction(1e308))), 1)

    def scan(self, rows: Floats, weights: Floats, budget: float = math.inf) -> list[Slab]:
        """Find each slab's greatest saving. It is infinite past the slab's share of `budget`."""
        self._validate(*rows.shape)
        (low, high), d = bounding_box(rows), rows.shape[1]
        require((high - low <= MOST_STEPS * self.step).all(), "a step that spans the rows")
        # Each grid's places on an axis run from one below the rows to one above them.
        sizes = ((high - low) / self.step).astype(np.int64) + 3
        firsts = [grid / self.grids - 1 for grid in range(self.grids)]
        table = np.vstack([weights, ((rows - low) / self.step).T])
        raised = self.multipliers + (d + 1) * _ROUNDING * (1 + self.multipliers.astype(np.float64))
        crossings = 2 * self.grids * float(np.sqrt(raised).sum())  # of a row's ball and a slab

        def slab(place: tuple[float, int]) -> Slab:
            first, peak = place[0], np.full(d, place[0] + place[1])
            terms = raised - np.square(table[d] - peak[-1])
            near = np.flatnonzero(terms > 0)
            walk = _new_walk(table[:d].take(near, axis=1), terms[near], sizes[:-1])
            allowed = budget * ((len(near) + 1) / crossings)
            saving, work = _scan(walk, first, self.level, allowed, peak)
            task.advance()
            return Slab(saving, low + peak * self.step, work + len(terms) + _SLAB_WORK)

        places = [(first, j) for j in range(sizes[-1]) for first in firsts]
        with progress.task("lattice", len(places), "slabs") as task:
            return map_items(slab, places)

    def _validate(self, n: int, d: int) -> None:
        require(2 <= d <= MOST_DIMENSIONS, f"2 to {MOST_DIMENSIONS} dimensions, for a lattice")
        require(is_array(self.multipliers, np.float32, (n,)), "a multiplier for each distinct row")
        require(
            ((self.multipliers >= 0) & (self.multipliers < np.inf)).all(),
            "multipliers of 0 or more",
        )
        require(isinstance(self.step, float) and 1e-140 <= self.step <= 1e120, "a step")
        require(type(self.grids) is int and 1 <= self.grids <= MOST_GRIDS, "a number of grids")
        require(isinstance(self.level, float) and 0 <= self.level < math.inf, "a level")


class _Walk(NamedTuple):
    """A depth-first walk that fixes z one axis at a time. Entry f is for when f axes are free.

    `terms` has each row's λ less its squared distance on the fixed axes. Rows whose term is not
    positive are dropped, and a table holds the weights and free coordinates of the `counts` others.
    """

    tables: Floats
    terms: Floats
    counts: Ints
    ranges: Ints  # the places still open on each free axis
    savings: Floats  # at each place on the next axis to fix
    kept: Indices


def _new_walk(table: Floats, terms: Floats, sizes: Ints) -> _Walk:
    free, count = len(sizes), len(terms)
    width = count + DOUBLE_LANES - count % DOUBLE_LANES
    walk = _Walk(
        np.zeros((free + 1, free + 1, width)),  # pages cost nothing until they are used
        np.zeros((free + 1, width)),
        np.full(free + 1, count),
        np.zeros((free + 1, free, 2), np.int64),
        np.zeros((free + 1, int(sizes.max()) + 1)),
        np.empty(width, np.int32),
    )
    walk.tables[free, :, :count], walk.terms[free, :count] = table, terms
    walk.ranges[free, :, 1] = sizes
    return walk


@kernel
def _scan(
    walk: _Walk, first: float, greatest: float, budget: float, peak: Floats
) -> tuple[float, float]:
    """Return the greatest saving, if that is above `greatest`, and the work. Sets its `peak`.

    Place j on an axis is at `first` + j. Leaving an axis out of the distance can only raise a
    saving, so a place is ruled out once the axes so far bring it down to the greatest yet.
    """
    tables, terms, counts, ranges, savings, _ = walk
    free = top = len(counts) - 1
    fresh, work = True, 0.0
    while free <= top:
        table, spans, sums = tables[min(max(free, 2), top)], ranges[free], savings[free]
        for axis in range(free if fresh else 0):
            low, high = spans[axis, 0], spans[axis, 1]
            for j in range(low, high, 2):
                places = first + j, first + (j + 1)
                sums[j], sums[j + 1] = _savings(table, terms[free], counts[free], axis, places)
            work += (high - low + 1) * (counts[free] + 64) / 10
            while low < high and sums[low] <= greatest:
                low += 1
            while low < high and sums[high - 1] <= greatest:
                high -= 1
            spans[axis, 0], spans[axis, 1] = low, high
            if low == high:
                spans[free - 1, 1] = 0
                break
        j, fresh = spans[free - 1, 0], False
        spans[free - 1, 0] += 1
        if j >= spans[free - 1, 1]:
            free += 1
        elif work > budget:
            return np.inf, work
        elif sums[j] > greatest and free == 1:
            greatest = sums[j]
            for axis in range(top):
                peak[axis] = first + ranges[axis + 1, axis, 0] - 1
        elif sums[j] > greatest:
            _fix(walk, table, free, first + j)
            work += counts[free] / 4 + (free > 2) * (counts[free] + free * counts[free - 1]) / 3
            free, fresh = free - 1, True
    return greatest, work


@inline
def _savings(
    table: Floats, terms: Floats, count: int, axis: int, z: tuple[float, float]
) -> tuple[float, float]:
    """Return Σ w (term − (x − z)²)₊ on this axis, at two places z."""
    here = there = zero = splat(0.0)
    for at in range(0, count, DOUBLE_LANES):
        x, weights = load(table, (axis + 1) * table.shape[1] + at), load(table, at)
        term, near, far = load(terms, at), x - splat(z[0]), x - splat(z[1])
        here = here - weights * lesser(near * near - term, zero)
        there = there - weights * lesser(far * far - term, zero)
    return total(here), total(there)


@kernel
def _fix(walk: _Walk, table: Floats, free: int, z: float) -> None:
    """Fix the last free axis at z. With one axis left, dropping rows would not repay its cost."""
    tables, terms, counts, ranges, _, kept = walk
    count, before, after = counts[free], terms[free], terms[free - 1]
    for at in range(0, count, DOUBLE_LANES):
        gap = load(table, free * table.shape[1] + at) - splat(z)
        store(after, at, load(before, at) - gap * gap)
    for axis in range(free - 1):
        ranges[free - 1, axis, 0] = ranges[free, axis, 0]
        ranges[free - 1, axis, 1] = ranges[free, axis, 1]
    if free > 2:
        found = 0
        for i in range(count):
            kept[unsigned(found)] = i
            found += after[unsigned(i)] > 0
        count = found
        _take(after, kept, count, after)
        for line in range(free):
            _take(table[line], kept, count, tables[free - 1, line])
        for i in range(count, count + -count % DOUBLE_LANES):
            after[i] = 0
    counts[free - 1] = count


@inline
def _take(values: Floats, kept: Indices, count: int, taken: Floats) -> None:
    for i in range(count):
        taken[unsigned(i)] = values[unsigned(kept[unsigned(i)])]
