"""Balance a codebook: no codeword may be the nearest to more than a cap of the rows' weight.

The encoder stays the plain nearest codeword, so only the codewords' places can even out the cells.

1. `exchange.py` drops codewords of small cells, and splits the large cells with them. In many
   dimensions that costs next to no distortion, and is all that is needed.
2. Otherwise `borders.py` runs Lloyd's algorithm under the cap. It wins distortion back, and reaches
   caps that are too tight for halving cells.

`cells.py` keeps the rows' labels exact meanwhile.
"""

import numpy as np

from vqdesign.effort import Effort
from vqdesign.search.balance.borders import constrained_step
from vqdesign.search.balance.cells import VoronoiCells
from vqdesign.search.balance.exchange import equal_pieces, exchange
from vqdesign.search.lloyd import Lloyd

_LEAST_SPLIT = 1.45  # × the mean weight: halving lighter cells makes them no more even
_LEAST_SAMPLED = 48  # rows to a codeword
_MOST_EXCHANGES, _MOST_REPAIRS = 100, 120
_PATIENCE = 10  # repairs in vain, before any cell above the cap is split


def balance_cells(cells: VoronoiCells, effort: Effort) -> VoronoiCells:
    """Return cells within the cap or else, of those that were met, the ones least above it."""
    if not (cells.excess or len(cells.unused)) or len(cells.codebook) - len(cells.unused) < 2:
        return cells
    # An exchange of a few codewords costs little beside a step, which meets them all.
    best = latest = _exchanged(cells, patience=6 + len(cells.codebook) // 128)
    if cells.problem.prior_rows and len(cells.labels) < _LEAST_SAMPLED * len(cells.codebook):
        # Borders that are fitted to so few sampled rows would suit no others.
        return _exchanged(cells, least_split=0) if best is cells else best
    # A small loss is not worth passes over every row. With few rows to a codeword, part of it is
    # only the loss of overfitting.
    small = 0.015 + 0.3 * len(cells.codebook) / len(cells.labels)
    if best.error > (1 + effort.pick(fast=small, normal=small, best=0.0)) * cells.error:
        latest = _polished(best, effort)
    found = [cells, best, _repaired(latest)]
    if min(found, key=VoronoiCells.rank).excess:
        found.append(_repaired(_by_density(cells)))
        if not found[-1].excess:
            found.append(_repaired(_polished(found[-1], effort)))
    return min(found, key=VoronoiCells.rank)


def _by_density(cells: VoronoiCells) -> VoronoiCells:
    """Start afresh from the medians of equal pieces, which far rows cannot draw out of a clump."""
    problem, free = cells.problem, np.flatnonzero(~cells.fixed)
    if not 0 < len(free) <= len(problem.rows):
        return cells
    rows = problem.rows.astype(float, copy=False)
    pieces = equal_pieces(rows, problem.weights, len(free), problem.column_weights)
    return cells.moved(free, np.array([np.median(rows[own], axis=0) for own in pieces]))


def _exchanged(
    cells: VoronoiCells, patience: int = 6, least_split: float = _LEAST_SPLIT
) -> VoronoiCells:
    """Exchange until no cell is worth splitting, or `patience` rounds in a row have not helped."""
    limit = max(cells.problem.cap, least_split * cells.counts.mean())
    best, strictness, stalls = cells, 4.0, 0
    for _ in range(_MOST_EXCHANGES):
        if stalls == patience or (cells.counts.max() <= limit and not len(cells.unused)):
            break
        cells = cells.moved(*exchange(cells, limit, strictness))
        if cells.rank() < best.rank():
            best, stalls = cells, 0
        else:
            strictness, stalls = 2 * strictness, stalls + 1
    return best


def _step(cells: VoronoiCells, stride: float, trust: float, number: int) -> VoronoiCells:
    """Aim a little below the cap, since the step's model of the cells is only rough."""
    cap, mean, free = cells.problem.cap, cells.counts.mean(), np.flatnonzero(~cells.fixed)
    limit = cap - min(0.04 * mean, (cap - mean) / 3)
    return cells.moved(free, constrained_step(cells, limit, stride, trust, 7 + number % 3)[free])


def _polished(cells: VoronoiCells, effort: Effort) -> VoronoiCells:
    """Lower the distortion. Some cells may end a little above the cap."""
    rounds, tolerance = effort.pick(
        draft=(4, 2e-3), fast=(10, 2e-3), normal=(40, 3e-4), best=(200, 2e-5)
    )
    with Lloyd[VoronoiCells]("balance", rounds, tolerance, patience=1 + rounds // 8) as lloyd:
        while lloyd.running:
            cells = _step(cells, 1.0, 0.5, lloyd.rounds)
            if len(cells.unused) or cells.counts.max() > 1.2 * cells.problem.cap:
                cells = _exchanged(cells, patience=1)
            lloyd.record(cells, cells.error)
    return cells


def _repaired(cells: VoronoiCells) -> VoronoiCells:
    """Remove the last excess by the least moves, and exchange where those do not help."""
    best, trust, stalls = cells, 0.5, 0
    for number in range(_MOST_REPAIRS):
        if stalls == 3 * _PATIENCE or not (best.excess or len(best.unused)):
            break
        before, cells = cells, _step(cells, 0.0, trust, number)
        if cells.excess > 0.8 * before.excess or len(cells.unused):
            # A cluster on its own has no border to move, so it must be split, however light.
            lone = stalls % _PATIENCE == _PATIENCE - 1
            cells = _exchanged(cells, least_split=0 if lone else _LEAST_SPLIT)
        trust = max(trust / 2, 1e-3) if cells.excess > before.excess else min(1.3 * trust, 0.5)
        best, stalls = (cells, 0) if cells.rank() < best.rank() else (best, stalls + 1)
    return best
