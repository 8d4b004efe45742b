"""The update step of Hartigan's method: move the chosen rows, and then the codewords."""

import numpy as np

from vqdesign.arrays import Flags, Floats, Indices
from vqdesign.kernels.columns import TILE
from vqdesign.kernels.distance import distance_by_lanes
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.simd import DOUBLE_LANES, lowest_bit, prefetch, rows_ahead, signed, unsigned
from vqdesign.search.state import HARTIGAN_BATCH, HARTIGAN_SERIAL, Clustering, Shortlists
from vqdesign.search.tiles import Tiles


@inline
def _shift(rows: Floats, i: int, weight: float, cell: int, cells: Clustering) -> None:
    """Add row i to a cell, or with a negative weight take it out.

    This is Welford's update, with weights: for mass m, mean c and a row x of weight w, the error
    grows by |x − c|² m w / (m + w), and c by (x − c) w / (m + w).
    """
    means, before = cells.means, cells.masses[cell]
    cells.counts[cell] += 1 if weight > 0 else -1
    if cells.counts[cell] == 0:
        cells.masses[cell] = cells.errors[cell] = 0.0
    elif before == 0:
        cells.masses[cell] = abs(weight)
        for axis in range(rows.shape[1]):
            means[cell, axis] = rows[i, axis]
    elif before + weight > 1e-9 * before:  # else rounding has lost the rows that stay
        cells.masses[cell], share = before + weight, weight / (before + weight)
        change = before * share * distance_by_lanes(rows, i, means, cell)
        cells.errors[cell] = max(cells.errors[cell] + change, 0.0)
        for axis in range(rows.shape[1]):
            means[cell, axis] += share * (rows[i, axis] - means[cell, axis])


@kernel
def move_rows(
    tiles: Tiles, cells: Clustering, lists: Shortlists, rule: int, moved: Flags, queue: Indices
) -> int:
    """Move the rows that the assignment step chose, in order, and return how many moved.

    Sets `moved` for each cell that changes. A cell's last row stays, unless its codeword has been
    removed. `queue` is working space, with an entry for each row.
    """
    rows, order, masses, waiting, moves = tiles.rows, tiles.order, cells.masses, 0, 0
    for group in range(len(tiles.radii)):
        for tile in range(tiles.first_tiles[group], tiles.first_tiles[group + 1]):
            start = tiles.first_positions[group] + (tile - tiles.first_tiles[group]) * TILE
            to_reassign = lists.to_reassign[tile]
            while to_reassign:
                queue[waiting] = start + lowest_bit(to_reassign)
                to_reassign &= to_reassign - 1
                waiting += 1
    for turn in range(waiting):
        soon = order[unsigned(queue[min(turn + rows_ahead(rows.shape[1]), waiting - 1)])]
        prefetch(tiles.weights, soon)
        for axis in range(0, rows.shape[1], DOUBLE_LANES):
            prefetch(rows, soon * rows.shape[1] + axis)
        position = unsigned(queue[turn])
        i, old, new = (
            signed(order[position]),
            signed(cells.labels[position]),
            signed(lists.targets[position]),
        )
        weight = tiles.weights[i]
        free = old < 0 or cells.codewords[old, 0] == np.inf
        # Rounding would lose the rows left behind by one that is nearly all of its cell.
        if not free and (cells.counts[old] == 1 or weight > (1 - 1e-9) * masses[old]):
            continue
        # A heavy row shifts both means so far that the scan's view of them is soon stale.
        heavy = rule == HARTIGAN_BATCH and not free and 4 * weight > min(masses[old], masses[new])
        if rule == HARTIGAN_SERIAL or heavy:
            saved = distance_by_lanes(rows, i, cells.means, old) * masses[old]
            added = distance_by_lanes(rows, i, cells.means, new) * masses[new]
            if not added / (masses[new] + weight) * (1 + 1e-9) < saved / (masses[old] - weight):
                continue
        if old >= 0:
            _shift(rows, i, -weight, old, cells)
            moved[old] = True
        _shift(rows, i, weight, new, cells)
        cells.labels[position], moved[new] = new, True
        moves += 1
    return moves


@inline
def _allowed(value: float, steps: Floats, axis: int) -> float:
    """As `Constraints.snap`. Each column has three entries: its step or 0, and its two limits."""
    step = steps[3 * axis]
    if step:
        value = np.rint(value / step) * step
    return min(max(value, steps[3 * axis + 1]), steps[3 * axis + 2])


@inline
def cell_error(cells: Clustering, j: int, steps: Floats, n_fixed: int) -> float:
    """Return a cell's error about its mean or, with `steps`, about the nearest allowed point."""
    offset = 0.0
    for axis in range(len(steps) // 3 if j >= n_fixed else 0):
        gap = _allowed(cells.means[j, axis], steps, axis) - cells.means[j, axis]
        offset += gap * gap
    return cells.errors[j] + cells.masses[j] * offset


@kernel
def cell_errors(cells: Clustering, steps: Floats, n_fixed: int, errors: Floats) -> None:
    for j in range(len(errors)):
        errors[j] = cell_error(cells, j, steps, n_fixed)


@kernel
def update_codewords(
    cells: Clustering,
    last_means: Floats,
    momentum: float,
    steps: Floats,
    n_fixed: int,
    moved: Flags,
) -> None:
    """Set each codeword to mean + momentum × (mean − last mean), and update `last_means`.

    If `steps` is not empty, each value is rounded and clipped by `_allowed`. The first `n_fixed`
    codewords stay. Sets `moved` for each codeword that changes.
    """
    codewords, means = cells.codewords, cells.means
    for j in range(n_fixed, len(codewords)):
        if cells.counts[j]:
            changed = False
            for axis in range(codewords.shape[1]):
                codeword = means[j, axis] + momentum * (means[j, axis] - last_means[j, axis])
                if len(steps):
                    codeword = _allowed(codeword, steps, axis)
                changed |= codeword != codewords[j, axis]
                codewords[j, axis], last_means[j, axis] = codeword, means[j, axis]
            moved[j] |= changed
