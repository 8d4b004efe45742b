"""Rows with their nearest codewords, kept exact while a few codewords move."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints, Numbers
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.nearest import NearestSearch
from vqdesign.kernels.ordering import lexicographic
from vqdesign.kernels.pool import map_blocks

_BLOCK_VALUES = 1 << 21  # of rows that are copied at a time


@dataclass(frozen=True)
class Problem:
    """What stays the same while a codebook is balanced."""

    rows: Numbers
    weights: Floats
    cap: float  # the most weight that a cell may have
    column_weights: Floats | None
    allowed: Callable[[Floats], Floats]  # returns the nearest points where a codeword may lie
    prior_rows: float = 0.0  # if they are a sample, how many rows a codeword in place is worth

    def search(self, chosen: Ints, codebook: Floats) -> tuple[Indices, Floats]:
        """Return `nearest` for the chosen rows."""
        search = NearestSearch(codebook, self.column_weights)
        labels, errors = np.empty(len(chosen), np.int32), np.empty(len(chosen))

        def work(a: int, b: int) -> None:
            labels[a:b], errors[a:b] = search(self.rows.take(chosen[a:b], axis=0))

        map_blocks(work, len(chosen), _BLOCK_VALUES // codebook.shape[1] + 1)
        return labels, errors


@dataclass(frozen=True)
class VoronoiCells:
    """A sorted codebook, with the labels and errors that `nearest` gives, bit for bit."""

    problem: Problem
    codebook: Floats
    fixed: np.ndarray  # (K,) bool: which codewords must stay
    labels: Indices
    errors: Floats

    @cached_property
    def counts(self) -> Floats:
        return np.bincount(self.labels, self.problem.weights, len(self.codebook)).astype(float)

    @cached_property
    def unused(self) -> Ints:
        """The codewords that could move, and that no row is nearest to."""
        return np.flatnonzero((self.counts == 0) & ~self.fixed)

    @cached_property
    def excess(self) -> float:
        """The weight above the cap, over all cells."""
        return float(np.maximum(self.counts - self.problem.cap, 0).sum())

    @cached_property
    def error(self) -> float:
        return float((self.errors * self.problem.weights).sum())

    def rank(self) -> tuple[int, float, float]:
        """Return a key by which better cells come first."""
        return len(self.unused), self.excess, self.error

    def members(self, cells: Ints) -> list[Ints]:
        """Return the rows of each of these distinct cells."""
        places = np.full(len(self.codebook), -1)
        places[cells] = np.arange(len(cells))
        rows = np.flatnonzero((own := places[self.labels]) >= 0)
        ends = np.cumsum(np.bincount(own[rows], minlength=len(cells)))
        return np.split(rows[np.argsort(own[rows], kind="stable")], ends)[:-1]

    def runners_up(self, rows: Ints, groups: int) -> tuple[Indices, Floats]:
        """Return the next nearest codeword in use of these rows, and how much more its error is.

        Codewords are dealt into `groups`, and a row skips the whole group of its own. So about one
        answer in `groups` is the third nearest, or worse. At least two codewords must be in use.
        """
        used = np.setdiff1d(np.arange(len(self.codebook)), self.unused)
        dealt = np.searchsorted(used, self.labels[rows]) % groups
        labels, errors = np.empty(len(rows), np.int32), np.empty(len(rows))
        for group in range(min(groups, len(used))):
            own, others = dealt == group, np.delete(used, slice(group, None, groups))
            found, errors[own] = self.problem.search(rows[own], self.codebook[others])
            labels[own] = others[found]
        return labels, errors - self.errors[rows]

    def moved(self, which: Ints, codewords: Floats) -> "VoronoiCells":
        """Return the cells after these codewords have moved.

        Only the rows of those that moved meet every codeword. The others meet those that moved.
        """
        problem, codebook = self.problem, self.codebook.copy()
        codebook[which] = problem.allowed(codewords) + 0.0
        order = lexicographic(codebook)
        renumbered = np.argsort(order, kind="stable").astype(np.int32)
        codebook, which = codebook[order], np.sort(renumbered[which])
        labels, errors = renumbered[self.labels], self.errors
        orphans = np.flatnonzero(np.isin(labels, which, kind="table"))
        if len(which) / len(codebook) + len(orphans) / len(labels) > 0.8:
            labels, errors = NearestSearch(codebook, problem.column_weights)(problem.rows)
        elif len(which):
            places, gaps = NearestSearch(codebook[which], problem.column_weights)(problem.rows)
            rivals = which[places].astype(np.int32)
            # No codeword that stayed is nearer to a row than its old one was.
            orphans = orphans[gaps[orphans] >= errors[orphans]]
            won = (gaps < errors) | ((gaps == errors) & (rivals < labels))
            labels, errors = np.where(won, rivals, labels), np.where(won, gaps, errors)
            labels[orphans], errors[orphans] = problem.search(orphans, codebook)
        return VoronoiCells(problem, codebook, self.fixed[order], labels, errors)
