"""The search for one codebook: choose a start, optimise on the reduced set, then on all rows.

`CodebookSearch.find` is the usual way in, and `_from_cells` is its main path.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Floats, Ints
from vqdesign.constraints import FREE, Constraints
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.effort import Effort
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.moments import centroids
from vqdesign.search.descent import Descent, unassigned
from vqdesign.search.finish import MeasuredCodebook, finish
from vqdesign.search.plans import SearchPlan, largest_swap, plan_for, swap_sizes
from vqdesign.search.scalar import cell_means, central_penalty, optimal_cuts
from vqdesign.search.state import Clustering
from vqdesign.search.swaps import remove_down_to, swap_search
from vqdesign.search.tiles import Tiles, lay_out
from vqdesign.stages import adaptive
from vqdesign.stages.adaptive import TreeEstimate, TreeNet, TreePartition, TreeReduced
from vqdesign.stages.tree import Tree, best_cut, has_late_gains, many_outliers

_LONG_ROWS, _MANY_ROWS, _LITTLE = 64, 1024, 0.05  # columns; rows to a codeword; of the variance
_FINE_ENOUGH = 0.03  # with less of the error inside the leaves, swaps on rows find no more
_LITTLE_CLIPPED = 0.02  # of the distortion
EXACT_FOR_SCALARS = Effort.NORMAL, Effort.BEST
_FEW_SCALARS = 512  # too few for a reduced set, of 64 rows or more, to give a cheap first guess


@dataclass(frozen=True)
class CodebookSearch:
    """Searches `data`, using the results of the stages for k codewords.

    `cells` holds the split tree, `net` the points where a swap may insert a codeword, and `reduced`
    one weighted row for each leaf. A smaller codebook may be found from the same stages.
    """

    data: TrainingSet
    cells: TreePartition
    net: TreeNet
    reduced: TreeReduced
    k: int

    @staticmethod
    def from_estimate(
        data: TrainingSet, start: TreeEstimate, k: int, effort: Effort
    ) -> "CodebookSearch":
        """Run the stages that follow the estimate."""
        return CodebookSearch.on_cells(data, adaptive.partition(data, start, k, None, effort), k)

    @staticmethod
    def on_cells(data: TrainingSet, cells: TreePartition, k: int) -> "CodebookSearch":
        return CodebookSearch(data, cells, adaptive.net(cells), adaptive.reduce(cells), k)

    def find(
        self, effort: Effort, constraints: Constraints = FREE, k: int | None = None
    ) -> MeasuredCodebook:
        """Return a codebook of k codewords, by default the size that the stages were run for."""
        data, tree, k = self.data, self.cells.tree, k or self.k
        if constraints.n_fixed == k:
            return finish(data, data.rows[:0], constraints)
        if not constraints.n_fixed and k in (1, len(data.rows)):
            return finish(data, data.rows if k > 1 else data.moments[0][None], constraints)
        if data.d == 1 and not constraints.n_fixed:
            found = finish(data, self._scalars(k, exact=effort in EXACT_FOR_SCALARS), constraints)
            if constraints.free:
                return found
            found = self.improve(found.codebook, effort, constraints)
        else:
            found = finish(data, self.free_codewords(k, effort, constraints), constraints)
        if constraints.limits is not None and k == self.k:
            return self._or_from_clipped(found, effort, constraints)
        return no_worse_than_cut(data, found, tree, self._cut(k)) if constraints.free else found

    def _or_from_clipped(
        self, found: MeasuredCodebook, effort: Effort, constraints: Constraints
    ) -> MeasuredCodebook:
        """Where a range cuts off much of the data, also start from a codebook for the clipped rows.

        The usual start spends codewords outside the range, and they end up crowded on its border.
        """
        data, k = self.data, self.k
        rows = np.clip(data.rows, *np.asarray(constraints.limits))
        cut_off = float((np.square(rows - data.rows).sum(axis=1) * data.weights).sum())
        if cut_off <= _LITTLE_CLIPPED * found.measured.distortion * data.total_weight:
            return found
        if len((clipped := training_set(rows, data.weights)).rows) <= k:
            return found
        search = CodebookSearch.from_estimate(clipped, adaptive.estimate(clipped, k), k, effort)
        start = search.free_codewords(k, effort, constraints.only_fixed)
        return _better(found, self.improve(start, effort, constraints))

    def from_start(
        self, start: Floats | None, effort: Effort, constraints: Constraints
    ) -> MeasuredCodebook:
        """Improve `start`. Search afresh too if that ends worse than the tree's own k cells.

        With no `start`, this is `find`.
        """
        if start is None:
            return self.find(effort, constraints)
        found = self.improve(start, effort, constraints)
        if found.measured.distortion <= self._cut_distortion(self.k):
            return found
        return _better(found, self.find(effort, constraints))

    def free_codewords(self, k: int, effort: Effort, constraints: Constraints) -> Floats:
        """Choose a start, search, and return the codewords that are not fixed, unmeasured."""
        plan = plan_for(effort, k, len(self.reduced.rows), self.data, constraints, light=k < self.k)
        # With a few rows to a codeword, merging cells bottom-up beats the tree's splits.
        if k == self.k and len(self.data.rows) <= effort.pick(fast=1.5, normal=4, best=4) * k:
            return self._from_cells(self.reduced.rows, k, plan, constraints)
        tree, cut = self.cells.tree, self._cut(k - constraints.n_fixed)
        # Merging also wins among outliers, which the tree often splits off badly or late.
        if k == self.k and (many_outliers(tree, cut) or has_late_gains(tree, cut)):
            cut = self._cut(min(2 * len(cut), tree.size))
        return self._from_cells(tree.centroids[cut], k, plan, constraints)

    def improve(
        self, codebook: Floats, effort: Effort, constraints: Constraints = FREE
    ) -> MeasuredCodebook:
        """Search on all rows from `codebook`, given without the fixed codewords. It never loses."""
        data, k = self.data, self.k
        given = finish(data, codebook, constraints)
        if given.measured.distortion == 0 or constraints.n_fixed == k:
            return given
        if k == 1 or (data.d == 1 and constraints.free):
            found = self.find(Effort.BEST, constraints)
        else:
            plan = plan_for(effort, k, len(self.reduced.rows), data, constraints)
            movable = constraints.without_fixed(given.codebook)
            start = unassigned(
                self._row_tiles(plan.group_rows), movable, largest_swap(k), constraints
            )
            with progress.task("search", None, "passes") as task:
                descent = Descent(
                    self._row_tiles(plan.group_rows),
                    start,
                    constraints.only_fixed,
                    task,
                    plan.breadth,
                )
                codewords = self._polish(descent, plan, plan.row_swaps, constraints)
            found = finish(data, codewords, constraints)
        return _better(given, found)

    def _from_cells(
        self, start: Floats, k: int, plan: SearchPlan, constraints: Constraints
    ) -> Floats:
        """Optimise on the reduced set and then on all rows. `start` may exceed k codewords."""
        tiles, off_grid = self._cell_tiles(plan.group_rows), constraints.only_fixed
        cells = unassigned(tiles, start, largest_swap(k), constraints)
        with progress.task("search", None, "passes") as task:
            coarse = Descent(tiles, cells, off_grid, task, plan.breadth)
            if len(start) + constraints.n_fixed > k:
                remove_down_to(coarse, k)
            self._optimise(coarse, plan, plan.cell_swaps, plan.cell_passes)
            within_cells = float(self.reduced.errors.sum())
            searched = (
                plan.cell_swaps >= plan.row_swaps and within_cells <= _FINE_ENOUGH * coarse.error
            )
            swaps = 0 if searched and constraints.free else plan.row_swaps
            # Where codewords explain little of the variance, the gains to wait for are small too.
            explained = self.data.moments[1] / max(coarse.error + within_cells, 1e-300) - 1
            plan = replace(plan, tolerance=plan.tolerance * min(max(explained, 0.01), 1))
            fine = Descent(
                self._row_tiles(plan.group_rows),
                self._on_rows(coarse.cells),
                off_grid,
                task,
                plan.breadth,
            )
            return self._polish(fine, plan, swaps, constraints)

    def _optimise(self, descent: Descent, plan: SearchPlan, swaps: int, passes: int) -> None:
        """Try up to `swaps` swaps, and then descend for up to `passes` passes."""
        if swaps:
            descent.descend(2 * plan.swap_passes, plan.tolerance, plan.period, long=True)
            sizes = swap_sizes(len(descent.in_use()), swaps)
            swap_search(descent, self.net, sizes, plan.swap_passes, plan.patience)
        descent.descend(passes, plan.tolerance, plan.period, long=True)
        descent.refine(passes // 8, plan.tolerance)

    def _polish(
        self, descent: Descent, plan: SearchPlan, swaps: int, constraints: Constraints
    ) -> Floats:
        """Search on all rows, and return the exact centroids of the cells that are not fixed."""
        self._optimise(descent, plan, swaps, plan.row_passes)
        if constraints.snaps:
            descent.adopt(constraints)
            self._optimise(descent, plan, swaps, plan.row_passes)
        data, cells, labels = self.data, descent.cells, descent.labels_by_row()
        means, masses = centroids(data.rows, data.weights, labels, len(cells.codewords))
        codewords = np.where(masses[:, None] > 0, means, cells.codewords)
        return codewords[descent.in_use()[constraints.n_fixed :]]

    def _on_rows(self, coarse: Clustering) -> Clustering:
        """Carry a clustering of the reduced set over to the rows: each goes with its leaf."""
        labels, k = coarse.labels, len(coarse.codewords)
        sizes = self.cells.tree.sizes(self.cells.leaves)
        return coarse._replace(
            labels=np.repeat(labels, sizes),
            errors=coarse.errors + np.bincount(labels, self.reduced.errors, k),
            counts=coarse.counts + np.bincount(labels, sizes - 1, k).astype(np.int32),
        )

    def _scalars(self, k: int, exact: bool) -> Floats:
        """Return optimal scalar codewords: for the rows if `exact`, else for the reduced set."""
        data, guess = self.data, None
        ascending = np.argsort(self.reduced.rows[:, 0], kind="stable")
        values, weights = self.reduced.rows[ascending, 0], self.reduced.weights[ascending]
        if exact:
            if 8 * len(values) < len(data.rows):
                guess = central_penalty(values, weights, k)
            values, weights = data.rows[:, 0], data.weights
        return _optimal_scalars(values, weights, k, guess)

    def _cut_distortion(self, k: int) -> float:
        """Return the distortion of the tree's own k cells, which the search starts from."""
        return float(self.cells.tree.errors[self._cut(k)].sum()) / self.data.total_weight

    @cached_property
    def _cut(self) -> Callable[[int], Ints]:
        return cache(partial(best_cut, self.cells.tree))

    @cached_property
    def _distortion(self) -> float:
        """The scale of the distances that the search must tell apart."""
        n = len(self.data.rows)
        # A scale near 0 gives each row a group of its own, which only a small set can afford.
        return self._cut_distortion(min(self.k, n - 1 if n <= 4096 else n - n // 8))

    @cached_property
    def _cell_tiles(self) -> Callable[[int], Tiles]:
        """The reduced set in tiles, given the most rows to a group."""
        tree, reduced = self.cells.tree, self.reduced
        spans = np.searchsorted(tree.spans[self.cells.leaves, 0], tree.spans)
        order = np.arange(len(reduced.rows), dtype=np.int32)
        return cache(
            partial(lay_out, reduced.rows, reduced.weights, order, tree, spans, self._distortion)
        )

    @cached_property
    def _row_tiles(self) -> Callable[[int], Tiles]:
        """All rows in tiles, given the most rows to a group."""
        data, tree = self.data, self.cells.tree
        return cache(
            partial(
                lay_out, data.rows, data.weights, tree.order, tree, tree.spans, self._distortion
            )
        )


def few_scalars(data: TrainingSet, k: int, effort: Effort) -> MeasuredCodebook | None:
    """Return the optimal codebook, if there are so few scalars that no stage would help find it."""
    if data.d > 1 or effort not in EXACT_FOR_SCALARS or not 1 < k < len(data.rows) <= _FEW_SCALARS:
        return None
    return finish(data, _optimal_scalars(data.rows[:, 0], data.weights, k, None), FREE)


def _optimal_scalars(values: Floats, weights: Floats, k: int, penalty: float | None) -> Floats:
    cuts, _ = optimal_cuts(values, weights, k, penalty)
    return cell_means(values[:, None], weights, cuts)


def cells_hide_all(data: TrainingSet, start: TreeEstimate, k: int) -> bool:
    """Return whether a few cells of long rows explain so little that finer ones cannot pay.

    Cutting them reads every row twice, and the reduced set would still hide most of the error.
    """
    large = k > 1 and data.d >= _LONG_ROWS and len(data.rows) >= _MANY_ROWS * k
    return large and start.upper_bound > (1 - _LITTLE) * data.variance


def _better(one: MeasuredCodebook, other: MeasuredCodebook) -> MeasuredCodebook:
    return other if other.measured.distortion < one.measured.distortion else one


def no_worse_than_cut(
    data: TrainingSet, found: MeasuredCodebook, tree: Tree, cut: Ints
) -> MeasuredCodebook:
    """Return `found`, or the centroids of the tree's nodes `cut` if they are better.

    Batch passes can raise the error, and on a very few rows they need not win that back.
    """
    if found.measured.distortion * data.total_weight <= tree.errors[cut].sum():
        return found
    return _better(finish(data, tree.centroids[cut]), found)


def improve(
    data: TrainingSet, codebook: Floats, effort: Effort, extra_sites: Floats | None = None
) -> Floats:
    """Run the stages, and return a codebook of the same size as this one that is no worse.

    `extra_sites` are more points where a swap may insert a codeword.
    """
    search = CodebookSearch.from_estimate(
        data, adaptive.estimate(data, len(codebook)), len(codebook), effort
    )
    if extra_sites is not None:
        net, shares = search.net, np.full(len(extra_sites), data.total_weight / (2 * search.k))
        net = TreeNet(np.vstack([extra_sites, net.points]), np.append(shares, net.weights))
        search = replace(search, net=net)
    return search.improve(codebook, effort).codebook
