"""Descend from a codebook to a local optimum by Hartigan's method, with momentum.

A pass is an assignment step (assignment.py) and an update step (update.py). Every few passes comes
a full reassignment, which considers all codewords. The passes in between try only each tile's
shortlist, and skip a tile if no codeword on it has moved. The loop itself is in passes.py.
"""

import threading
from functools import reduce
from typing import NamedTuple, TypeVar

import numpy as np

from vqdesign.arrays import Flags, Floats, Indices, Ints
from vqdesign.constraints import Constraints
from vqdesign.formats.checkpoints import Checkpoint
from vqdesign.kernels.columns import TILE
from vqdesign.kernels.pool import map_items, shares
from vqdesign.progress import Task
from vqdesign.search.candidates import NO_INDEX, index_of, index_pays
from vqdesign.search.passes import Limits, LoopState, Workspace, run_passes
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
from vqdesign.search.update import cell_errors, update_codewords

_TASK_COST = 1 << 17
_MOST_TASKS = 16
_CALL_COST = 1 << 28  # at most a few hundredths of a second pass without progress or Ctrl-C
_NO_FLOATS, _NO_INTS = np.empty(0), np.empty(0, np.int64)
_NO_LIMITS = 0, 0.0, 0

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
    state: LoopState
    last_means: Floats


def unassigned(tiles: Tiles, codewords: Floats, spare: int, constraints: Constraints) -> Clustering:
    """Return empty cells for the fixed codewords, these ones, and `spare` unused slots."""
    codewords = np.concatenate(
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
    return Clustering._make(map(np.ndarray.copy, cells))


def _steps(constraints: Constraints, d: int) -> Floats:
    """Return the step and the limits in the form that `update._allowed` reads."""
    if not constraints.snaps:
        return _NO_FLOATS
    step, limits = constraints.step, constraints.limits
    rules = np.empty((d, 3))
    rules[:, 0] = 0.0 if step is None else step
    rules[:, 1:] = (-np.inf, np.inf) if limits is None else limits.T
    return rules.ravel()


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
        count, (k, d) = len(tiles.values), cells.codewords.shape
        # A shortlist must hold each row's nearest codeword, or that would seem unused.
        longest = min(k, 2 * TILE, max(4 * d + 8, TILE))
        lists = Shortlists(
            candidates=np.empty((count, longest + 1), np.int32),
            lengths=np.zeros(count, np.int32),
            to_reassign=np.zeros(count, np.int64),
            targets=np.empty(len(tiles.order), np.int32),
        )
        self._work = Workspace(
            tiles,
            lists,
            moved=np.ones(k, np.bool_),
            queue=np.empty(len(tiles.order), np.int32),
            last_means=np.empty((k, d)),
            columns=np.empty((d, k)),
            steps=_steps(constraints, d),
            n_fixed=constraints.n_fixed,
            breadth=breadth,
        )
        cost, groups = len(tiles.order) * (d + 8), len(tiles.radii)
        self._shares = [(0, groups)]
        if (tasks := min(cost // _TASK_COST, _MOST_TASKS)) > 1:
            self._shares = shares(np.diff(tiles.first_positions) * (d + 8), cost // tasks + 1)
        # How many whole passes one call may make; none if Python must prepare or share out each.
        whole = len(self._shares) == 1 and not index_pays(k, groups)
        self._burst = max(_CALL_COST // (cost * k), 1) if whole else 0
        self._threads = threading.local()
        self._passes = 0

    def checkpoint(self, name: str, kind: type[State], *settings: object) -> Checkpoint[State]:
        """Return a checkpoint for a loop of passes that starts from here."""
        start = len(self.cells.labels), self._passes, self.cells[1:], self.constraints
        return Checkpoint(name, kind, start, settings)

    def snapshot(self) -> DescentState:
        return DescentState(self.cells, self._work.lists, self._work.moved, self._passes)

    def restore(self, state: DescentState) -> None:
        self.cells, lists, moved, self._passes = state
        self._work = self._work._replace(lists=lists, moved=moved)

    @property
    def error(self) -> float:
        """The weighted sum of squared errors."""
        return float(np.add.reduce(self.errors()))

    def errors(self) -> Floats:
        """Return each cell's error about its mean or, with a grid, about the nearest grid point."""
        if not self.constraints.snaps:
            return self.cells.errors
        errors = np.empty_like(self.cells.errors)
        cell_errors(self.cells, self._work.steps, self._work.n_fixed, errors)
        return errors

    def labels_by_row(self) -> Indices:
        """Return each row's cell, in the data's order. No pass may follow: it reuses a buffer."""
        labels = self._work.lists.targets
        for start in range(0, len(labels), _TASK_COST):
            positions = slice(start, start + _TASK_COST)
            labels[self.tiles.order[positions]] = self.cells.labels[positions]
        return labels

    def in_use(self) -> Ints:
        """Return the indices of the codewords, leaving out the spare slots."""
        return np.isfinite(self.cells.codewords[:, 0]).nonzero()[0]

    def adopt(self, constraints: Constraints) -> None:
        """Go on under other constraints, with the same fixed codewords."""
        cells, steps = self.cells, _steps(constraints, self.cells.means.shape[1])
        self.constraints, self._work = constraints, self._work._replace(steps=steps)
        update_codewords(cells, cells.means, 0.0, steps, constraints.n_fixed, self._work.moved)

    def descend(self, passes: int, tolerance: float, period: int = 4, long: bool = False) -> None:
        """Make up to `passes` passes, of which every `period`-th is a full reassignment.

        It stops once a full reassignment changes the error by less than the share `tolerance`. A
        shortlist pass that gains so little brings the next full one forward. While the error falls,
        codewords overshoot their means (momentum), which saves passes. A `long` descent keeps
        checkpoints.
        """
        rule = LLOYD if self.constraints.snaps else HARTIGAN_BATCH
        state, limits = (0, 0, rule, 0.0, np.inf, not passes), (passes, tolerance, period)
        if not long:
            while not state[-1]:
                state = self._advance(state, limits, self._burst)
            return
        saved = self.checkpoint("descent", _Descending, *limits)
        if resumed := saved.resume():
            own, state, self._work.last_means[:] = resumed
            self.restore(own)
        while not state[-1]:
            state = self._advance(state, limits, 1 if saved.due else self._burst)
            saved.offer(_Descending(self.snapshot(), state, self._work.last_means))
        saved.settle(_Descending(self.snapshot(), state, self._work.last_means))

    def refine(self, passes: int, tolerance: float) -> None:
        """After a descent, make serial Hartigan passes, which cannot raise the error.

        It stops when one gains less than the share `tolerance`.
        """
        self._work.moved.fill(True)
        ended = not passes or self.constraints.snaps
        state = 0, 1, HARTIGAN_SERIAL, 0.0, 0.0, ended
        while not state[-1]:
            state = self._advance(state, (passes, tolerance, 0), self._burst)

    def removal_costs(self) -> tuple[Floats, Ints]:
        """After a descent, return two arrays with an entry for each codeword.

        The first is how much the error would rise if its rows went to their second-nearest
        codewords. The second is its runner-up: the other codeword that comes closest to one of its
        rows.
        """
        self._work.moved.fill(True)
        removal_costs, runners_up = reduce(_merged, self._assign(REMOVAL_COSTS, False))
        unit = self.tiles.scale * self.tiles.scale
        return removal_costs / unit - self.errors(), runners_up & 0xFFFFFFFF

    def _advance(self, state: LoopState, limits: Limits, count: int) -> LoopState:
        """Make up to `count` passes in one call or, for a large set, one pass on the threads."""
        work, (step, wait, rule, _, _, _) = self._work, state
        groups = self._shares[0]
        if not self._burst:
            self._assign(rule, full=not wait)
            groups, count = (0, 0), 1
        elif not wait:
            work.columns[:] = self.cells.codewords.T
        state = run_passes(
            work, self.cells, state, limits, count, groups,
            NO_INDEX, _NO_FLOATS, _NO_INTS, self._scratch(),
        )  # fmt: skip
        self._passes += state[0] - step
        self._task.advance(state[0] - step)
        return state

    def _assign(self, rule: int, full: bool) -> list[tuple[Floats, Ints]]:
        """Run the assignment step. Returns each task's removal costs and runners-up."""
        cells, index, state = self.cells, NO_INDEX, (0, int(not full), rule, 0.0, 0.0, False)
        if full:
            self._work.columns[:] = cells.codewords.T
            index = index_of(cells.codewords, len(self.tiles.radii))

        def work(groups: tuple[int, int]) -> tuple[Floats, Ints]:
            found = _NO_FLOATS, _NO_INTS
            if rule == REMOVAL_COSTS:
                found = np.zeros(len(cells.errors)), np.empty(len(cells.errors), np.int64)
                found[1].fill(2**63 - 1)
            run_passes(
                self._work, cells, state, _NO_LIMITS, 0, groups, index, *found, self._scratch()
            )
            return found

        return map_items(work, self._shares)

    def _scratch(self) -> PassScratch:
        """Return this thread's working arrays."""
        scratch: PassScratch | None = getattr(self._threads, "scratch", None)
        if scratch is None:
            k, d = self.cells.codewords.shape
            per_codeword = np.empty((5, k + 1), np.int32)
            scratch = self._threads.scratch = PassScratch._make(
                [*scan_space(k, d), *per_codeword, np.empty(k), np.empty(k * d)]
            )
        return scratch


def _merged(one: tuple[Floats, Ints], other: tuple[Floats, Ints]) -> tuple[Floats, Ints]:
    """Combine two tasks' removal costs and runners-up."""
    return one[0] + other[0], np.minimum(one[1], other[1])
