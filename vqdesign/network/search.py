"""Search for the best encoder of some cells: several starts, then kicks to the best of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from random import Random

import numpy as np

from vqdesign.arrays import Floats, Indices
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.moments import centroids
from vqdesign.kernels.nearest import nearest
from vqdesign.kernels.pool import map_items
from vqdesign.network import ordinary
from vqdesign.network.descent import Points, Solution, descend
from vqdesign.network.exchange import exchange
from vqdesign.network.links import Aims, Links
from vqdesign.progress import Task

# For each effort: kicks on a small problem, and the nanoseconds of work after which fewer are made.
_PLANS = {"fast": (16, 3e8), "normal": (192, 3e9), "best": (2048, 4e10)}
_CHEAP_PASS = 2e6
# For each effort: the most nanoseconds that annealing may spend in place of one pass.
_DEAR_PASS = {"fast": 4e6, "normal": 2.5e7, "best": 2.5e8}
_CHAINS = 2
_ROUNDS = 4
_SETTLED = 1e-4  # a round of kicks that gains less ends the search


@dataclass(frozen=True, eq=False)
class Search:
    """`wants[p]` weighs the columns that part p should refine, given the parts before it."""

    points: Points
    links: Links
    wants: list[Floats]
    effort: str
    task: Task

    def run(self, known: list[Aims]) -> Solution:
        """Return the best solution found. `known` are more starts."""
        starts = [partial(self._descend_from, aims) for aims in known] + self._starts()
        found = map_items(lambda start: start(), starts)
        most, work = _PLANS[self.effort]
        kicks = int(min(most, work / (16 * self._pass_cost)))
        for turn in range(_ROUNDS):
            found = sorted(found, key=lambda solution: solution.error)
            found = found[: 2 * _CHAINS] if turn == 0 else found[:_CHAINS]
            if turn == _ROUNDS - 1:
                found = found[:1] * _CHAINS
            before = found[0].error
            jobs = [(start, 16 * turn + number) for number, start in enumerate(found)]
            found = map_items(partial(self._chain, kicks // _ROUNDS // len(jobs)), jobs)
            if self.effort != "best" and min(s.error for s in found) >= before * (1 - _SETTLED):
                break
        return min(found, key=lambda solution: solution.error)

    @cached_property
    def _places(self) -> tuple[Floats, Floats]:
        means, masses = self.points.merged
        return means * np.sqrt(self.links.importance), masses

    @cached_property
    def _quick_links(self) -> Links:
        return self.links.strongest()

    @cached_property
    def _pass_cost(self) -> float:
        """About how many nanoseconds a pass takes."""
        (atoms, d), links, levels = self.points.means.shape, self.links, self.points.level_count
        scan = links.k / 8 if levels > 1 else min(links.k, 64 * d) / 24
        return 1e5 + (d + 2) * (atoms * (4 + scan) + 4 * len(links.entries) * levels)

    def _moves(self, links: Links, blocks: int, passes: float) -> int:
        """Return how many moves of blocks are useful, and cost no more than `passes` passes."""
        useful = passes * blocks * max(blocks, links.k)
        affordable = passes * self._pass_cost / self._move_cost(self._quick_links)
        most = passes * _DEAR_PASS[self.effort] / self._move_cost(links)
        return int(min(useful, affordable, most))

    def _move_cost(self, links: Links) -> float:
        d, levels = self.points.means.shape[1], self.points.level_count
        return 20 + levels + 2 * len(links.entries) / links.k * min(levels, 8) * (d + 2)

    def _descend(self, labels: Indices, passes: int = 40, rival: float = np.inf) -> Solution:
        return descend(self.points, self.links, labels, passes, 3e-5, self.task, rival)

    def _descend_from(self, aims: Aims) -> Solution:
        return self._descend(self.points.choose(aims))

    def _starts(self) -> list[Callable[[], Solution]]:
        """Trees, noise annealed down, and ordinary codebooks of several sizes, given indices."""
        k, levels, cells = self.links.k, self.points.level_count, len(self._places[1])
        counts = [k, k * 2 // 3, k * 2 // 5]
        if levels > 1:
            counts = [k * times for times in (1, 2, 3, 4, 6, 8, 12, 16, 32) if times <= levels]
        counts = sorted({min(count, cells) for count in counts if count > 1})
        if self.effort == "fast":
            counts = counts[::2]
        # Kicks seldom rearrange a shared part, least of all if its decoders want different columns.
        tries, wanted = 1, self.links.weights > 0
        if len(wanted) > 1 and self._pass_cost < _CHEAP_PASS:
            tries = 2 if wanted.all() else 12
        seeds = range({"fast": 1, "normal": tries, "best": 4 + 4 * tries}[self.effort])
        data = training_set(*self._places)
        makers = [partial(self._tree), *(partial(self._regions, data, count) for count in counts)]
        tree, *regions = map_items(lambda make: make(), makers)
        return [
            partial(self._descend, tree),
            partial(self._cooled, tree),
            *(partial(self._assigned, blocks, seed) for blocks in regions for seed in seeds),
        ]

    def _tree(self) -> Indices:
        """Let each part divide the regions of the parts before it."""
        means, masses = self.points.merged
        labels = np.zeros(len(masses), np.int32)
        for size, want in zip(self.links.sizes, self.wants, strict=True):
            places, order = means * np.sqrt(want), np.argsort(labels, kind="stable")
            regions = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
            labels *= size
            for region in (region for region in regions if len(region) > 1):
                self.task.advance(0)
                data = training_set(places[region], masses[region])
                if len(regions) <= 16 and not self.links.noisy:
                    words = ordinary.codebook(data, size, "fast")
                else:
                    words = np.ascontiguousarray(ordinary.cells(data, size)[0])
                labels[region] += nearest(places[region], words)[0]
        return labels

    def _regions(self, data: TrainingSet, count: int) -> Indices:
        return nearest(self._places[0], ordinary.codebook(data, count, "fast"))[0]

    def _cooled(self, labels: Indices) -> Solution:
        """Design for a much worse network, then for ever better ones."""
        luck = Random(0)
        for quarters in (1, 2, 3):
            links = self.links.flattened(quarters)
            labels = descend(self.points, links, labels, 10, 1e-3, self.task).labels
            labels = self._regrouped(labels, links.strongest(), 0.0, luck)
        labels = self._descend(labels, 10).labels
        return self._descend(self._regrouped(labels, self._quick_links, 0.0, luck))

    def _assigned(self, blocks: Indices, seed: int) -> Solution:
        """Anneal the indices of an ordinary codebook's regions."""
        homes = (np.arange(blocks.max() + 1) % self.links.k).astype(np.int32)
        moves = self._moves(self._quick_links, len(homes), 60)
        labels = exchange(self.points, self._quick_links, blocks, homes, 2.0, moves, seed)
        return self._descend(labels)

    def _chain(self, kicks: int, job: tuple[Solution, int]) -> Solution:
        best, luck = job[0], Random(job[1])
        for _ in range(kicks):
            if luck.random() < 0.6:
                labels = self._jumped(best, luck)
            else:
                labels = self._regrouped(best.labels, self._quick_links, 0.5 * luck.random(), luck)
            if best.error > 0 and not np.array_equal(labels, best.labels):
                found = self._descend(labels, 24, best.error)
                best = found if found.error < best.error else best
        return best

    def _halves(self, blocks: Indices, count: int, luck: Random) -> Indices:
        """Return 0 or 1 for each point: its side of a plane across its block's long axis."""
        places, masses = self._places
        gaps = places - centroids(places, masses, blocks, count)[0][blocks]
        gaps /= max(float(np.abs(gaps).max()), 1e-300)
        along = (gaps * [luck.random() - 0.5 for _ in range(gaps.shape[1])]).sum(axis=1)
        axes = centroids(gaps * along[:, None], masses, blocks, count)[0]
        return ((gaps * axes[blocks]).sum(axis=1) > 0).astype(np.int32)

    def _regrouped(self, labels: Indices, links: Links, heat: float, luck: Random) -> Indices:
        """Cut the indices' regions into blocks, and anneal the indices of those."""
        depth = 1 + int(luck.random() * min(self.points.level_count.bit_length(), 5))
        if heat and self.points.level_count == 1 and luck.random() < 0.5:
            depth = 0
        blocks = labels
        for level in range(depth):
            blocks = 2 * blocks + self._halves(blocks, links.k << level, luck)
        used = np.bincount(blocks) > 0
        blocks = (np.cumsum(used, dtype=np.int32) - np.int32(1))[blocks]
        homes = (np.flatnonzero(used) >> depth).astype(np.int32)
        moves, seed = self._moves(links, len(homes), 8), int(luck.random() * 2**30)
        return exchange(self.points, links, blocks, homes, heat, moves, seed)

    def _jumped(self, now: Solution, luck: Random) -> Indices:
        """Take an index from a region of little error, and give it half of one with much."""
        k, sizes = self.links.k, self.links.sizes
        if self.links.noisy and len(sizes) == 1 and k & (k - 1) == 0:
            sizes = (2,) * (k.bit_length() - 1)

        def pick(count: int) -> list[int]:
            return [int(luck.random() * k) for _ in range(count)]

        donor = max(pick(3), key=now.errors.__getitem__)
        near = []
        for other in pick(3):  # each keeps all but one of the donor's parts
            part = int(luck.random() * len(sizes))
            stride = math.prod(sizes[part + 1 :])
            near.append(donor + (other % sizes[part] - donor // stride % sizes[part]) * stride)
        mover = min(near, key=now.errors.__getitem__)
        if mover == donor:
            return now.labels
        aims, halves = now.aims, self._halves(now.labels, k, luck)
        centres, offsets = aims.centres.copy(), aims.offsets.copy()
        centres[mover], offsets[mover] = centres[donor], offsets[donor]
        labels = self.points.choose(Aims(centres, offsets))
        labels[labels == mover] = donor
        labels[(now.labels == donor) & (halves == 1)] = mover
        return labels
