"""The loop of a descent's passes, as a kernel: which pass comes next, and when to stop.

A pass over a small set takes a few microseconds, less than Python needs to start it. So one call
makes many passes. For a large set, descent.py calls the same kernel for one step at a time, so that
threads can share the assignment step.
"""

from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Flags, Floats, Indices, Ints
from vqdesign.kernels.jit import inline, kernel
from vqdesign.metric.boxtree import BoxTree
from vqdesign.search.assignment import assign_rows
from vqdesign.search.state import (
    HARTIGAN_BATCH,
    HARTIGAN_SERIAL,
    LLOYD,
    Clustering,
    PassScratch,
    Shortlists,
)
from vqdesign.search.tiles import Tiles
from vqdesign.search.update import cell_error, move_rows, update_codewords

_MOMENTUM = 0.9
_FEW_ROWS = 3  # to a codeword; with fewer, moves made in a batch undo each other

# Where a loop stands: the passes made; the shortlist passes that are left before a full
# reassignment; the next pass's rule; the last momentum; the last error; whether it has ended.
LoopState = tuple[int, int, int, float, float, bool]
# The most passes; the relative gain at which to stop; and the passes from one full reassignment to
# the next, or 0 for `Descent.refine`.
Limits = tuple[int, float, int]


class Workspace(NamedTuple):
    """What the passes of one descent use, besides its cells."""

    tiles: Tiles
    lists: Shortlists
    moved: Flags  # (K,): whether a codeword has changed since the last assignment step
    queue: Indices  # (n,): working space of `move_rows`
    last_means: Floats  # (K, d): the means before the last pass, for momentum
    columns: Floats  # (d, K): the codewords, for a full reassignment
    steps: Floats  # (3 d,): each column's step and limits; empty if there are none
    n_fixed: int
    breadth: float


@inline
def _total_error(work: Workspace, cells: Clustering) -> float:
    error = 0.0
    for j in range(len(cells.errors)):
        error += cell_error(cells, j, work.steps, work.n_fixed)
    return error


@inline
def _next_state(
    work: Workspace, state: LoopState, limits: Limits, moves: int, error: float
) -> LoopState:
    """Return the state after a pass that moved so many rows, and left this error."""
    (step, wait, rule, momentum, previous, _), (passes, tolerance, period) = state, limits
    last = step + 1 >= passes
    if not period:
        return step + 1, wait, rule, 0.0, error, last or previous - error <= tolerance * previous
    on_grid = len(work.steps) > 0
    sparse = not on_grid and len(work.queue) < _FEW_ROWS * len(work.moved)
    # If the error rose without momentum, the batch's moves conflict: go serial.
    clash = error > previous and momentum == 0 and rule == HARTIGAN_BATCH
    rule = HARTIGAN_SERIAL if clash or sparse else LLOYD if on_grid else HARTIGAN_BATCH
    momentum = _MOMENTUM if step > 0 and error < previous and not sparse else 0.0
    stalled = step > 0 and (moves == 0 or abs(previous - error) <= tolerance * error)
    settled = stalled and (wait == 0 or (moves == 0 and step < period))
    wait = 0 if stalled else (wait if wait else period) - 1
    return step + 1, wait, rule, momentum, error, last or settled


@kernel
def run_passes(
    work: Workspace,
    cells: Clustering,
    state: LoopState,
    limits: Limits,
    count: int,
    groups: tuple[int, int],
    index: BoxTree,
    removal_costs: Floats,
    runners_up: Ints,
    scratch: PassScratch,
) -> LoopState:
    """Make `count` passes, or fewer if the loop ends, and return its new state.

    Each assignment step covers the range `groups`. If `count` is 0, only one such step is made. If
    the range is empty, only the update step is. `work.columns` must hold the codewords, if the
    first pass is a full reassignment. `assign_rows` describes the last four arguments.
    """
    tiles, lists, moved, queue, last_means, columns, steps, n_fixed, breadth = work
    while True:
        step, wait, rule = state[0], state[1], state[2]
        assign_rows(
            tiles, cells, lists, groups[0], groups[1], rule, wait == 0, breadth,
            columns, index, moved, removal_costs, runners_up, scratch,
        )  # fmt: skip
        if count == 0:
            return state
        for j in range(len(moved)):
            moved[j] = False
            for axis in range(len(columns) if step == 0 else 0):
                last_means[j, axis] = cells.means[j, axis]
        if step == 0 and not limits[2]:  # a refinement's first pass must gain too
            state = step, wait, rule, 0.0, _total_error(work, cells), state[5]
        moves = move_rows(tiles, cells, lists, rule, moved, queue)
        state = _next_state(work, state, limits, moves, _total_error(work, cells))
        update_codewords(cells, last_means, state[3], steps, n_fixed, moved)
        if state[5]:  # end at the means, without momentum
            update_codewords(cells, last_means, np.float64(0), steps, n_fixed, moved)
        count -= 1
        if state[5] or count == 0:
            return state
        for axis in range(len(columns) if state[1] == 0 else 0):
            for j in range(len(moved)):
                columns[axis, j] = cells.codewords[j, axis]
