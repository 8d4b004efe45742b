"""Descend from a codebook to a local optimum by Hartigan's method, with momentum.

A pass is an assignment step (assignment.py) and an update step (update.py). Every few passes comes
a full reassignment, which considers all codewords. The passes in between try only each tile's
shortlist, and skip a tile if no codeword on it has moved.
"""

import threading
from typing import NamedTuple, TypeVar

import numpy as np

from vqdesign.arrays import Flags, Floats, Indices, Ints
from vqdesign.constraints import Constraints
from vqdesign.formats.checkpoints import NOT_KEPT, Checkpoint
from vqdesign.kernels.columns import TILE
from vqdesign.kernels.pool import map_items, shares
from vqdesign.progress import Task
from vqdesign.search.assignment import assign_rows
from vqdesign.search.candidates import NO_INDEX, index_of
from vqdesign.search.scan import scan_space
from vqdesign.search.state import (
    HARTIGAN_BATCH,
    HARTIGAN_SERIAL,
    LLOYD,
    REMOVAL_COSTS,
    Clustering,
    PassScratch,
    Shortlists,
)
from vqdesign.search.tiles import Tiles
from vqdesign.search.update import move_rows, update_codewords

_TASK_COST = 1 << 17
_MOST_TASKS = 16
_MOMENTUM = 0.9
_FEW_ROWS = 3  # to a codeword; with fewer, moves made in a batch undo each other
_NO_FLOATS, _NO_INTS = np.empty(0), np.empty(0, np.int64)

State = TypeVar("State")


class DescentState(NamedTuple):
    """All that the passes of a `Descent` change."""

    cells: Clustering
    lists: Shortlists
    moved: Flags
    passes: int


class _Descending(NamedTuple):
    """The checkpoint of `Descent.descend`: the descent, and the variables of its loop."""

    descent: DescentState
    step: int
    last_means: Floats
    error: float
    since: int
    momentum: float
    rule: int


def unassigned(tiles: Tiles, codewords: Floats, spare: int, constraints: Constraints) -> Clustering:
    """Return empty cells for the fixed codewords, these ones, and `spare` unused slots."""
    codewords = np.vstack(
        [constraints.join(codewords), np.full((spare, codewords.shape[1]), np.inf)]
    )
    labels, means = (
        np.full(len(tiles.order), -1, np.int32),
        np.where(np.isfinite(codewords), codewords, 0),
    )
    # A fixed codeword's cell starts with one row there, too heavy for the others to shift.
    counts = (np.arange(len(codewords)) < constraints.n_fixed).astype(np.int32)
    masses = counts * (tiles.weights.sum() * 2.0**60 if constraints.n_fixed else 0.0)
    return Clustering(labels, codewords, means, masses, np.zeros(len(codewords)), counts)


def copy_of(cells: Clustering) -> Clustering:
    return Clustering._make(array.copy() for array in cells)


class Descent:
    """Runs passes over tiled rows, and changes `cells` in place.

    Each pass advances `task`. `breadth` limits the codewords that a full reassignment tries: see
    `candidates.group_candidates`.
    """

    def __init__(
        self,
        tiles: Tiles,
        cells: Clustering,
        constraints: Constraints,
        task: Task,
        breadth: float = np.inf,
    ) -> None:
        self.tiles, self.cells, self.constraints, self._task = tiles, cells, constraints, task
        self._breadth = breadth
        count, (k, d) = len(tiles.values), cells.codewords.shape
        # A shortlist must hold each row's nearest codeword, or that would seem unused.
        longest = min(k, 2 * TILE, max(4 * d + 8, TILE))
        self._lists = Shortlists(
            candidates=np.empty((count, longest + 1), np.int32),
            lengths=np.zeros(count, np.int32),
            to_reassign=np.zeros(count, np.int64),
            targets=np.empty(len(tiles.order), np.int32),
        )
        self._queue = np.empty(len(tiles.order), np.int32)
        costs = np.diff(tiles.first_positions) * (d + 8)
        tasks = min(max(int(costs.sum()) // _TASK_COST, 1), _MOST_TASKS)
        self._shares = shares(costs, int(costs.sum()) // tasks + 1)
        self._moved = np.ones(k, np.bool_)
        self._threads = threading.local()
        self._passes = 0

    def checkpoint(self, name: str, kind: type[State], *settings: object) -> Checkpoint[State]:
        """Return a checkpoint for a loop of passes that starts from here."""
        start = len(self.cells.labels), self._passes, self.cells[1:], self.constraints
        return Checkpoint(name, kind, start, settings)

    def snapshot(self) -> DescentState:
        return DescentState(self.cells, self._lists, self._moved, self._passes)

    def restore(self, state: DescentState) -> None:
        self.cells, self._lists, self._moved, self._passes = state

    @property
    def error(self) -> float:
        """The weighted sum of squared errors."""
        return float(np.add.reduce(self.errors()))

    def errors(self) -> Floats:
        """Return each cell's error about its mean or, with a grid, about the nearest grid point."""
        cells = self.cells
        if self.constraints.step is None:
            return cells.errors
        gaps = (self.constraints.snap(cells.means) - cells.means)[self.constraints.n_fixed :]
        offsets = np.append(np.zeros(self.constraints.n_fixed), (gaps * gaps).sum(axis=1))
        return cells.errors + cells.masses * offsets

    def labels_by_row(self) -> Indices:
        """Return each row's cell, in the data's order. No pass may follow: it reuses a buffer."""
        labels = self._lists.targets
        for start in range(0, len(labels), _TASK_COST):
            positions = slice(start, start + _TASK_COST)
            labels[self.tiles.order[positions]] = self.cells.labels[positions]
        return labels

    def in_use(self) -> Ints:
        """Return the indices of the codewords, leaving out the spare slots."""
        return np.flatnonzero(np.isfinite(self.cells.codewords[:, 0]))

    def adopt(self, constraints: Constraints) -> None:
        """Go on under other constraints, with the same fixed codewords."""
        self.constraints = constraints
        self._update_codewords(self.cells.means, 0.0)

    def descend(self, passes: int, tolerance: float, period: int = 4, long: bool = False) -> None:
        """Make up to `passes` passes, of which every `period`-th is a full reassignment.

        It stops once a full reassignment changes the error by less than the share `tolerance`. A
        shortlist pass that gains so little brings the next full one forward. While the error falls,
        codewords overshoot their means (momentum), which saves passes. A `long` descent keeps
        checkpoints.
        """
        last_means, error, since, momentum = self.cells.means.copy(), np.inf, period, 0.0
        rule = usual = HARTIGAN_BATCH if self.constraints.step is None else LLOYD
        sparse = usual == HARTIGAN_BATCH and len(self.cells.labels) < _FEW_ROWS * len(
            self.cells.codewords
        )
        saved = NOT_KEPT
        if long:
            saved = self.checkpoint("descent", _Descending, passes, tolerance, period)
        first = 0
        if resumed := saved.resume():
            own, first, last_means, error, since, momentum, rule = resumed
            self.restore(own)
        for step in range(first, passes):
            full = since >= period
            since = 1 if full else since + 1
            moves = self._pass(rule, full)
            previous, error = error, self.error
            # If the error rose without momentum, the batch's moves conflict: go serial.
            clash = error > previous and not momentum and rule == HARTIGAN_BATCH
            rule = HARTIGAN_SERIAL if clash or sparse else usual
            momentum = _MOMENTUM if step and error < previous and not sparse else 0.0
            self._update_codewords(last_means, momentum)
            if step and (not moves or abs(previous - error) <= tolerance * error):
                if full or (not moves and step < period):
                    break
                since = period
            if long:
                saved.offer(
                    _Descending(self.snapshot(), step + 1, last_means, error, since, momentum, rule)
                )
        saved.settle(_Descending(self.snapshot(), passes, last_means, error, since, momentum, rule))
        self._update_codewords(last_means, 0.0)

    def refine(self, passes: int, tolerance: float) -> None:
        """After a descent, make serial Hartigan passes, which cannot raise the error.

        It stops when one gains less than the share `tolerance`.
        """
        self._moved[:] = True
        for _ in range(passes if self.constraints.step is None else 0):
            previous = self.error
            self._pass(HARTIGAN_SERIAL, False)
            self._update_codewords(self.cells.means, 0.0)
            if previous - self.error <= tolerance * previous:
                break

    def removal_costs(self) -> tuple[Floats, Ints]:
        """After a descent, return two arrays with an entry for each codeword.

        The first is how much the error would rise if its rows went to their second-nearest
        codewords. The second is its runner-up: the other codeword that comes closest to one of its
        rows.
        """
        self._moved[:] = True
        removal_costs, runners_up = zip(*self._assign(REMOVAL_COSTS, False), strict=True)
        unit = self.tiles.scale * self.tiles.scale
        return np.sum(removal_costs, axis=0) / unit - self.errors(), np.min(
            runners_up, axis=0
        ) & 0xFFFFFFFF

    def _update_codewords(self, last_means: Floats, momentum: float) -> None:
        steps = (
            _NO_FLOATS
            if self.constraints.step is None
            else np.full(len(last_means.T), self.constraints.step)
        )
        update_codewords(
            self.cells, last_means, momentum, steps, self.constraints.n_fixed, self._moved
        )

    def _pass(self, rule: int, full: bool) -> int:
        """Make one pass, and return how many rows changed cell."""
        self._assign(rule, full)
        self._moved[:] = False
        self._passes += 1
        self._task.advance()
        return move_rows(self.tiles, self.cells, self._lists, rule, self._moved, self._queue)

    def _assign(self, rule: int, full: bool) -> list[tuple[Floats, Ints]]:
        """Run the assignment step. Returns each task's removal costs and runners-up."""
        k, d = self.cells.codewords.shape
        columns = np.ascontiguousarray(self.cells.codewords.T) if full else self.cells.codewords
        index = index_of(self.cells.codewords, len(self.tiles.radii)) if full else NO_INDEX

        def work(share: tuple[int, int]) -> tuple[Floats, Ints]:
            if not hasattr(self._threads, "scratch"):
                per_codeword = np.empty((5, k + 1), np.int32)
                self._threads.scratch = PassScratch._make(
                    [*scan_space(k, d), *per_codeword, np.empty(k), np.empty(k * d)]
                )
            removal_costs, runners_up = _NO_FLOATS, _NO_INTS
            if rule == REMOVAL_COSTS:
                removal_costs, runners_up = np.zeros(k), np.full(k, 2**63 - 1)
            state = self.tiles, self.cells, self._lists
            assign_rows(
                *state,
                *share,
                rule,
                full,
                self._breadth,
                columns,
                index,
                self._moved,
                removal_costs,
                runners_up,
                self._threads.scratch,
            )
            return removal_costs, runners_up

        return map_items(work, self._shares)
