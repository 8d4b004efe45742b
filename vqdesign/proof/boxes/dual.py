"""The Lagrangian dual of one node of branch and bound: improve it in rounds, and certify it.

Bounds are shares of the reference codebook's SSE, and savings are in units of that SSE ÷ K.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Singles
from vqdesign.check.boxes import BoxBound, CountLimit, zones
from vqdesign.check.lattice import LatticeBound
from vqdesign.check.saving import make_table
from vqdesign.kernels.nearest import nearest
from vqdesign.proof.boxes.ascent import Iterate, LinearLimits, ascend
from vqdesign.proof.boxes.column_generation import generate_columns
from vqdesign.proof.boxes.coreset import MultilevelCoreset
from vqdesign.proof.boxes.cover import cover, foreseen_work
from vqdesign.proof.boxes.tiles import tiled
from vqdesign.proof.resumable import Resumable

_ROUND_WORK = 1.5e6  # of a round, beyond its kernels


class SolverState(NamedTuple):
    """The attributes of a `DualSolver` that change, for the coreset's present level."""

    iterate: Iterate
    leaf: BoxBound | LatticeBound | None
    proven: float
    smoothed: float
    temperature: float
    saving: float
    hints: Singles
    inherited: float
    last_cover: tuple[float, float]
    dimensions: int
    turn: int


class DualSolver(Resumable[SolverState]):
    """Maximises Σ wλ − Σ ±μ·count − K · max (S(z) − Σ ±μ), under a node's `limits`.

    `smoothed` is that value on the net at the last `temperature`, so only an estimate, and `saving`
    is the mean saving of the opened points. `proven` is the value of `leaf`, the best step so far.
    `hints` are places that the next net should try.
    """

    state_type = SolverState

    def __init__(
        self, coreset: MultilevelCoreset, iterate: Iterate, limits: tuple[CountLimit, ...] = ()
    ) -> None:
        self.coreset, self.iterate, self.limits = coreset, iterate, limits
        d = coreset.data.d
        corners = np.array([limit.region for limit in limits]).reshape(-1, d)
        signs = np.array([limit.sign for limit in limits], np.float64)
        counts = np.array([limit.count for limit in limits], np.float64)
        self._linear_limits = LinearLimits(
            coreset.to_units(corners).reshape(-1, 2, d), signs, signs * counts
        )
        self.leaf: BoxBound | LatticeBound | None = None
        self.proven, self.smoothed, self.temperature, self.saving = 0.0, 0.0, 0.0, 0.0
        self.inherited = 0.0
        # The last cover's slack and work; until there is one, what evenly spread rows would need.
        self.last_cover = 3.0, 4.0 * len(coreset.data.rows)
        # The dimensions in which the boxes multiply as the slack shrinks.
        self.dimensions = self.most_dimensions = min(d, 16)
        self.hints: Singles = np.empty((0, d), np.float32)
        self._level, self.turn = coreset.level, 3 * len(limits)

    @property
    def estimate(self) -> float:
        """What the bound may come to, once the coreset is as fine as the rows."""
        return max(self.smoothed + self._level.inner_error, self.inherited, self.proven)

    def restore(self, state: SolverState) -> None:
        super().restore(state)
        self._level = self.coreset.level

    def narrowed(self, limit: CountLimit) -> "DualSolver":
        """Return the solver of a child with one more limit, in which this one's proof holds too."""
        iterate = replace(
            self.iterate, branch_multipliers=np.append(self.iterate.branch_multipliers, 0.0)
        )
        child = DualSolver(self.coreset, iterate, (*self.limits, limit))
        child.leaf, child.proven, child.hints = self.leaf, self.proven, self.hints
        child.inherited = min(self.estimate, self.smoothed)
        return child

    def step(self, temperature: float, thoroughness: int = 1) -> float:
        """Renew the net and ascend, for `thoroughness` times the usual steps. Returns the work."""
        coreset, iterate, k = self.coreset, self.iterate, self.coreset.k
        if self._level is not coreset.level:
            iterate = replace(
                iterate, multipliers=coreset.prolong(iterate.multipliers, self._level)
            )
            self._level = coreset.level
        if self.temperature:
            iterate = replace(
                iterate, multipliers=np.maximum(iterate.multipliers, self._floors(iterate))
            )
        iterate = generate_columns(
            coreset, iterate, self._linear_limits, self.hints, temperature, self.turn
        )
        steps = thoroughness * int(30 * max(1, math.sqrt(math.sqrt(0.02 / temperature))))
        iterate, savings, work = ascend(
            self._level.tiles, iterate, self._linear_limits, k, temperature, steps
        )
        row_term = (iterate.multipliers[: len(self._level.weights)] * self._level.weights).sum()
        limit_term = (iterate.branch_multipliers * self._linear_limits.allowed).sum()
        self.saving = float((savings * iterate.opened).sum()) / k
        self.smoothed = float(row_term - limit_term) / k - self.saving
        self.iterate, self.temperature, self.hints = iterate, temperature, self.hints[:0]
        self.turn += 1
        return work + _ROUND_WORK

    def _floors(self, iterate: Iterate) -> Singles:
        """Return the λ at which each row reaches an opened point, or repays a codeword alone.

        The ascent would take hundreds of rounds to bring a far outlier there.
        """
        opened = iterate.points[iterate.opened > 1e-3].astype(np.float64)
        alone = max(self.saving + iterate.branch_multipliers.sum(), 0) / self._level.weights
        return tiled(np.fmin(nearest(self._level.tiles.rows(), opened)[1], alone))

    def certify(self, slack: float, budget: float) -> float:
        """Cover space with boxes, to prove `smoothed` less about `slack`. Returns the work done."""
        coreset, data, unit = self.coreset, self.coreset.data, self.coreset.sse / self.coreset.k
        table = self._table()
        branch_multipliers = self.iterate.branch_multipliers * unit
        boxes, insides = zip(*zones(coreset.box, self.limits), strict=True)
        signed = branch_multipliers * self._linear_limits.signs
        penalties = np.array([signed[list(inside)].sum() for inside in insides])
        levels = np.maximum(self.saving * unit + penalties, 0) + slack * unit
        done = cover(table, list(boxes), levels, slack * unit, budget)
        self.hints = coreset.to_units(done.peaks)
        # Rounding to float32 must not raise a multiplier, or a saving could pass its level.
        lowered = table[data.d, : len(data.rows)] / coreset.multiplier_unit * (1 - 2.0**-23)
        multipliers = lowered.astype(np.float32)
        row_term = float((multipliers * data.weights).sum()) * coreset.multiplier_unit
        costs = float(
            (branch_multipliers * self._linear_limits.allowed).sum()
            + coreset.k * (done.tops - penalties).max()
        )
        margins = (len(data.rows) + 100) * 2.0**-49 * row_term
        if (value := (row_term - costs - margins) / coreset.sse) > self.proven:
            self.leaf = BoxBound(
                multipliers, coreset.multiplier_unit, np.packbits(done.splits), branch_multipliers
            )
            self.proven = value
        self._note_cover(slack, float(done.work))
        return done.work + 30 * len(data.rows)

    def _note_cover(self, slack: float, work: float) -> None:
        (known, before), d = self.last_cover, self.coreset.data.d
        if d > 4 and 1.2 * slack < known < 1:  # a small set's boxes fill few dimensions
            growths = np.cumprod(np.full(min(d, 16) - 2, math.sqrt(known / slack)))
            self.dimensions = min(2 + int((before * growths < work).sum()), self.most_dimensions)
        self.last_cover = slack, work

    def probe(self, slack: float, budget: float) -> float:
        """Learn what `certify` would cost, for a share of `budget`. Returns its work."""
        unit = self.coreset.sse / self.coreset.k
        level = (self.saving + slack) * unit
        whole, work = foreseen_work(self._table(), self.coreset.box, level, slack * unit, budget)
        self.last_cover = slack, whole
        return work

    def _table(self) -> Floats:
        data = self.coreset.data
        return make_table(
            data.rows, data.weights, self.coreset.row_multipliers(self.iterate.multipliers)
        )

    def certify_work(self, slack: float) -> float:
        """Predict the work of `certify`, erring on the high side for a slack below the last."""
        known, work = self.last_cover
        return math.prod([math.sqrt(known / slack)] * self.dimensions, start=work)

    def affordable_slack(self, least: float, widest: float, work: float) -> float:
        """Return the finest slack from `least` to `widest` at which `certify` is within `work`."""
        while least < widest and self.certify_work(least) > work:
            least *= 1.02
        return min(least, widest)


def root_solver(
    coreset: MultilevelCoreset, codebook: Floats, kind: type[DualSolver] = DualSolver
) -> DualSolver:
    """Start from multipliers at which each codeword saves what one more codeword would."""
    level, k = coreset.level, coreset.k
    codewords = coreset.to_units(codebook)
    labels, errors = nearest(level.tiles.rows(), codewords.astype(np.float64))
    masses = np.bincount(labels, level.weights, k).clip(1e-15)
    # A cell of one row has no error, so with K near n a few cells hold all of it.
    saving = 2 / coreset.data.d * k / max(int((np.bincount(labels) > 1).sum()), 1)
    flat = (np.bincount(labels, level.weights * errors, k) + saving) / masses
    multipliers = tiled(np.maximum(errors, flat[labels]))
    solver = kind(coreset, Iterate(multipliers, np.zeros(0), codewords, np.ones(k)))
    solver.saving = float(level.tiles.mean_shift(codewords, multipliers, None, 0)[1].mean())
    return solver
