"""One level of the hierarchy: its cells, and the steps that improve, split and remove them."""

from collections.abc import Callable

import numpy as np

from vqdesign.arrays import Flags, Floats, Indices, Ints, Singles
from vqdesign.kernels.pool import map_blocks, map_items, shares, thread_count
from vqdesign.kernels.simd import aligned_zeros
from vqdesign.progress import Task
from vqdesign.search.hierarchy.graph import MOST_COUSINS, cousins_of, neighbours
from vqdesign.search.hierarchy.passes import (
    MOST_CANDIDATES,
    Choices,
    Lists,
    Means,
    assign,
    by_label,
    find_errors,
    find_means,
    move_rows,
    round_means,
    sum_by_cell,
)
from vqdesign.search.hierarchy.seeding import seeds_for
from vqdesign.search.hierarchy.vectors import RUN, Vectors, new_batch, new_vectors

_TASK_VALUES = 1 << 19
_LEAST_SIGNAL = 0.15
_NEAREST = np.empty(0)  # in place of masses: no Hartigan's rule


class Level:
    """K cells, none of them empty, of the rows that `active` lists in a pseudo-random order.

    `labels` gives each of those rows' cells. Each cell was split from one of the level above, its
    parent, and `above` is the graph over the parents. The methods work in place.
    """

    def __init__(self, rows: Vectors, weights: Floats, active: Indices, task: Task) -> None:
        """Start as one cell, whose codeword is the rows' origin. Each pass advances `task`."""
        self.rows, self.weights, self.active, self._task = rows, weights, active, task
        self.labels, self.parents = np.zeros(len(weights), np.int32), np.zeros(1, np.int32)
        self.above = Lists(np.zeros(1, np.int32), np.arange(2))
        self.choices = Choices(self.labels.copy(), rows.norms.copy(), np.zeros_like(rows.norms))
        self._make_room()

    @property
    def k(self) -> int:
        return len(self.parents)

    def members(self) -> Lists:
        return by_label(self.active, self.labels, self.k)

    def children(self) -> Lists:
        """List the cells of each parent."""
        return by_label(np.arange(self.k, dtype=np.int32), self.parents, len(self.above.starts) - 1)

    def recentre(self) -> None:
        """Work out the means and the rows' errors afresh, from the labels alone."""
        if len(self.means.masses) != self.k:
            self._make_room()
        members = self.members()
        self._on_cells(
            members,
            lambda a, b: find_means(
                self.rows, self.weights, members, a, b, self.means, self.choices.errors
            ),
        )

    def remeasure(self) -> None:
        """Work out the rows' errors afresh, after the codewords were moved off the means."""
        members, points, errors = self.members(), self.means.points, self.choices.errors
        self._on_cells(members, lambda a, b: find_errors(self.rows, members, a, b, points, errors))

    def errors(self) -> Floats:
        """Return each cell's weighted squared error, as of the last `recentre` or assignment."""
        return self._sums(self.choices.errors)

    def graph(self, degree: int, tried: int, hartigan: bool = True) -> Lists:
        """Return each codeword's neighbours, from among `tried` of its cousins."""
        children, counts = self.children(), self.means.counts
        errors = self.errors() / self.means.masses
        # A cell of a few rows has little error, yet its rows lie as far out as any.
        errors = np.maximum(errors, np.sort(errors)[self.k // 2]).astype(np.float32)
        factors = (counts / (counts + hartigan)).astype(np.float32)
        cousins = cousins_of(children, self.above, tried)
        return neighbours(self._rounded(), errors, factors, children, cousins, degree)

    def improve(self, graph: Lists, breadth: int, slack: float) -> None:
        """Make a pass of Hartigan's method, over the first `breadth` neighbours of each cell."""
        members = self.members()
        self._assign(members, graph, breadth, self.means.masses)
        move_rows(
            self.rows, self.weights, members.items, self.choices, self.labels, self.means, slack
        )
        self._task.advance()

    def reassign(self, graph: Lists, breadth: int) -> None:
        """Make the assignment step of Lloyd's algorithm. A cell that all would leave keeps them."""
        members = self.members()
        self._assign(members, graph, breadth, _NEAREST)
        old, new = self.labels[members.items], self.choices.targets[members.items]
        stayers = np.bincount(old[old == new], minlength=self.k)
        self.labels[members.items] = np.where(stayers[old] > 0, new, old)
        self._task.advance()

    def split(self, counts: Ints, pool: int, sample: int) -> None:
        """Cut each cell into its `counts` of cells, which share its parent.

        Only the first `sample` rows and the seeds stay active; the others keep their old labels.
        """
        starts, old = np.append(0, np.cumsum(counts)), self.means.points
        origins = np.repeat(np.arange(self.k, dtype=np.int32), counts)
        cut = counts[origins] > 1
        seeded = np.append(0, np.cumsum(np.where(counts > 1, counts, 0)))
        members = self.members()
        seeds, left = seeds_for(self.rows, self.weights, self.choices.errors, members, seeded, pool)
        if sample < len(self.active):
            chosen = np.zeros(len(self.labels), np.bool_)
            chosen[self.active[:sample]] = chosen[seeds] = True
            chosen[members.items[members.starts[:-1]]] = True
            self.active = self.active[chosen[self.active]]
        whole = counts[self.labels[self.active]] == 1
        members = by_label(self.active[~whole], self.labels, self.k)
        self.parents = self.parents[origins]
        self._make_room()
        # A seed is its cluster's mean plus noise, and in many dimensions mostly noise: the shortest
        # would win nearly every row. So it is shrunk towards the old mean (James–Stein). Rows lie
        # twice as far from a seed as from its cluster's mean, which tells how much is noise.
        signal = np.maximum(1 - left / 2, _LEAST_SIGNAL).astype(np.float32)[origins[cut], None]
        points = self.rows.values[seeds] * (self.rows.scales[seeds, None] * signal)
        points += old[origins[cut]] * (1 - signal)
        self.means.points[cut], self.means.changed[:] = points, True
        children = Lists(np.arange(self.k, dtype=np.int32), starts)
        self._assign(members, children, MOST_CANDIDATES, _NEAREST)
        self.labels[self.active[whole]] = starts[self.labels[self.active[whole]]]
        self.labels[members.items] = self.choices.targets[members.items]
        self.labels[seeds] = np.flatnonzero(cut)

    def admit(self, rows: Indices, breadth: int) -> None:
        """Make these rows active. A new one goes to the nearest cell in or near its parent."""
        if len(rows) == len(self.active):
            return
        new = np.ones(len(self.labels), np.bool_)
        new[self.active] = False
        children = self.children()
        members = by_label(rows[new[rows]], self.labels, len(children.starts) - 1)
        self._assign(members, cousins_of(children, self.above, breadth), MOST_CANDIDATES, _NEAREST)
        self.labels[members.items], self.active = self.choices.targets[members.items], rows

    def insert(self, count: int, pool: int) -> None:
        """Cut in two up to `count` cells: those of greatest error."""
        crowded = np.bincount(self.parents)[self.parents] >= MOST_COUSINS // 2
        errors = np.where((self.means.counts < 2) | crowded, 0, self.errors())
        worst = np.argsort(-errors, kind="stable")[:count]
        counts = np.ones(self.k, np.int64)
        counts[worst[errors[worst] > 0]] = 2
        self.split(counts, pool, len(self.active))

    def remove(self, count: int, graph: Lists, breadth: int) -> int:
        """Remove up to `count` cells that are missed least, and return how many are left."""
        self._assign(self.members(), graph, breadth, self.means.masses)
        losses = self._sums(self.choices.costs) - self.errors()
        kept = self._survivors(np.argsort(losses, kind="stable"), count, graph)
        orphans = by_label(self.active[~kept[self.labels[self.active]]], self.labels, self.k)
        listed = kept[graph.items]
        others = Lists(graph.items[listed], np.append(0, np.cumsum(listed))[graph.starts])
        self._assign(orphans, others, breadth, _NEAREST)
        self.labels[orphans.items] = self.choices.targets[orphans.items]
        self.labels[self.active] = (np.cumsum(kept) - 1)[self.labels[self.active]]
        self.parents = self.parents[kept]
        return self.k

    def _survivors(self, ranking: Ints, count: int, graph: Lists) -> Flags:
        """A removed cell's nearest neighbour must stay, as its loss counted on that one."""
        kept, needed = np.ones(self.k, np.bool_), np.zeros(self.k, np.bool_)
        siblings = np.bincount(self.parents)
        for cell in ranking.tolist():
            if not count:
                break
            near = graph.items[graph.starts[cell] + 1 : graph.starts[cell + 1]]
            near = near[kept[near]]
            if len(near) and not needed[cell] and siblings[self.parents[cell]] > 1:
                kept[cell], needed[near[0]], count = False, True, count - 1
                siblings[self.parents[cell]] -= 1
        return kept

    def _make_room(self) -> None:
        k, width = self.k, self.rows.values.shape[1]
        points = aligned_zeros((k, width), np.float32)
        self.means = Means(points, np.zeros(k), np.zeros(k, np.int32), np.zeros(k, np.bool_))
        self._codewords = new_vectors(k, width)

    def _rounded(self) -> Vectors:
        map_blocks(lambda a, b: round_means(self.means, a, b, self._codewords), self.k, 1024)
        return self._codewords

    def _sums(self, values: Singles) -> Floats:
        sums = np.zeros(self.k)
        sum_by_cell(self.active, self.labels, self.weights, values, sums)
        return sums

    def _assign(self, members: Lists, candidates: Lists, breadth: int, masses: Floats) -> None:
        codewords = self._rounded()

        def work(first: int, last: int) -> None:
            room = new_batch(breadth), np.empty(breadth + 2 * RUN, np.int32)
            assign(
                self.rows,
                members,
                first,
                last,
                codewords,
                masses,
                candidates,
                breadth,
                self.choices,
                *room,
            )

        self._on_cells(members, work)

    def _on_cells(self, members: Lists, work: Callable[[int, int], None]) -> None:
        least = max(
            _TASK_VALUES // self.rows.values.shape[1], len(members.items) // (4 * thread_count()), 1
        )
        map_items(lambda share: work(*share), shares(np.diff(members.starts), least))
