"""Prove the root's dual on a lattice, which in 6 dimensions or more is far cheaper than boxes.

A lattice is equally fine everywhere, lowers no multipliers and allows no branches. So it suits
smooth sets with many rows to a codeword, and boxes suit the others.
"""

import math
from dataclasses import replace

import numpy as np

from vqdesign.check.lattice import MOST_DIMENSIONS, MOST_STEPS, LatticeBound, Slab, covering_square
from vqdesign.errors import InputError
from vqdesign.proof.boxes.coreset import MultilevelCoreset
from vqdesign.proof.boxes.dual import DualSolver

_LEAST_DIMENSIONS = 6
_LEAST_ROWS = 300  # for each codeword; with fewer, the saving has peaks, which boxes close in on
_GRIDS = 3  # more would cover space hardly more thinly
_FINE_SLACK = 0.02  # a lattice this fine must span the rows
_PROBE_ROWS, _MOST_STRIDE = 100, 16
_UNEVENNESS = 3  # how far a slab's work may pass its share


def suits_lattice(coreset: MultilevelCoreset) -> bool:
    """Return whether a lattice is worth a trial."""
    n, d = coreset.data.rows.shape
    spans = _least_step(coreset) < _step(coreset, _FINE_SLACK)
    return spans and _LEAST_DIMENSIONS <= d <= MOST_DIMENSIONS and n >= _LEAST_ROWS * coreset.k


def _step(coreset: MultilevelCoreset, slack: float) -> float:
    """Return the step that costs the bound this share of the codebook's error."""
    return math.sqrt(slack * coreset.multiplier_unit / covering_square(coreset.data.d, _GRIDS))


def _least_step(coreset: MultilevelCoreset) -> float:
    return max(float((coreset.box[1] - coreset.box[0]).max()) / (MOST_STEPS - 1), 1e-140)


class LatticeSolver(DualSolver):
    """A root's solver whose `leaf` is a `LatticeBound`, with the greatest saving as its level."""

    def certify(self, slack: float, budget: float) -> float:
        """Scan a lattice, to prove `smoothed` less about `slack`. Returns the work done."""
        coreset, data = self.coreset, self.coreset.data
        step, slabs = self._scan(slack, 1, 4 * budget)
        if not slabs:
            self.last_cover = slack, math.inf
            return 0.0
        work, greatest = math.fsum(slab.work for slab in slabs), max(slab.saving for slab in slabs)
        peaks = [slab.peak for slab in slabs if slab.saving > step.level]
        self.hints = coreset.to_units(np.reshape(peaks, (-1, data.d)))
        value = step.bound_from(greatest, data.weights, data.d, coreset.k) / coreset.sse
        if value > self.proven:
            self.leaf, self.proven = replace(step, level=greatest), value
        self._note_cover(slack, work)
        return work

    def probe(self, slack: float, budget: float) -> float:
        """Learn what `certify` would cost, from some of the rows. Returns its work."""
        data = self.coreset.data
        stride = min(len(data.rows) // (_PROBE_ROWS * self.coreset.k) + 1, _MOST_STRIDE)
        _, slabs = self._scan(slack, stride, budget / stride)
        work = math.fsum(slab.work for slab in slabs)
        whole = max((slab.saving for slab in slabs), default=math.inf) < math.inf
        self.last_cover = slack, work * stride if whole else math.inf
        self.dimensions = self.most_dimensions = data.d - 1  # most places on an axis are ruled out
        return work

    def _scan(self, slack: float, stride: int, budget: float) -> tuple[LatticeBound, list[Slab]]:
        """Scan every `stride`-th row. There are no slabs if the multipliers have overflowed."""
        coreset, data = self.coreset, self.coreset.data
        side = max(_step(coreset, slack), _least_step(coreset))
        multipliers = coreset.row_multipliers(self.iterate.multipliers)[::stride] / (side * side)
        level = max(self.saving, 0.0) * coreset.sse / coreset.k / (side * side)
        step = LatticeBound(multipliers.astype(np.float32), side, _GRIDS, float(level))
        rows, weights = data.rows[::stride], data.weights[::stride] * stride
        try:
            return step, step.scan(rows, weights, _UNEVENNESS * budget)
        except InputError:
            return step, []
