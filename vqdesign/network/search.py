"""Iterated local search for the best encoder of a coreset.

The Lloyd algorithm runs from several starts. The best results are then perturbed, by relocating an
index or by annealing, and a perturbation is kept if the Lloyd algorithm then ends lower. Work is
counted in estimated nanoseconds, never by the clock, so that the result is always the same.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from random import Random

import numpy as np

from vqdesign.arrays import Floats, Indices
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.effort import Effort
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.moments import centroids
from vqdesign.kernels.nearest import nearest
from vqdesign.kernels.pool import map_items
from vqdesign.network import ordinary
from vqdesign.network.annealing import anneal_indices
from vqdesign.network.lloyd import LloydPoints, Solution, generalised_lloyd
from vqdesign.network.transitions import EffectiveCentroids, Transitions
from vqdesign.progress import Task

_CHEAP_PASS = 2e6  # nanoseconds: below this, more starts are affordable
_CHAINS = 2
_ROUNDS = 4
_SETTLED = 1e-4  # a round of perturbations that gains less ends the search


@dataclass(frozen=True, eq=False)
class EncoderSearch:
    """One search. part_weights[p] weighs the columns that part p should refine, in a tree start."""

    points: LloydPoints
    transitions: Transitions
    part_weights: list[Floats]
    effort: Effort
    task: Task

    def run(self, known: list[EffectiveCentroids]) -> Solution:
        """Return the best solution found. `known` has more starts, such as an earlier design."""
        starts = [partial(self._lloyd_from, effective) for effective in known] + self._starts()
        found = map_items(lambda start: start(), starts)
        # The perturbations of a small problem, and the nanoseconds of work that limit a large one.
        most, work = self.effort.pick(fast=(16, 3e8), normal=(192, 3e9), best=(2048, 4e10))
        perturbations = int(min(most, work / (16 * self._pass_cost)))
        for turn in range(_ROUNDS):
            found = sorted(found, key=lambda solution: solution.error)
            found = found[: 2 * _CHAINS] if turn == 0 else found[:_CHAINS]
            if turn == _ROUNDS - 1:
                found = found[:1] * _CHAINS
            before = found[0].error
            jobs = [(start, 16 * turn + number) for number, start in enumerate(found)]
            found = map_items(
                partial(self._iterated_search, perturbations // _ROUNDS // len(jobs)), jobs
            )
            settled = min(solution.error for solution in found) >= before * (1 - _SETTLED)
            if settled and self.effort is not Effort.BEST:
                break
        return min(found, key=lambda solution: solution.error)

    @cached_property
    def _scaled(self) -> tuple[Floats, Floats]:
        means, masses = self.points.merged
        return means * np.sqrt(self.transitions.column_weights), masses

    @cached_property
    def _pruned(self) -> Transitions:
        return self.transitions.pruned()

    @cached_property
    def _pass_cost(self) -> float:
        """About how many nanoseconds a pass takes."""
        atoms, d = self.points.means.shape
        transitions = self.transitions
        levels = self.points.level_count
        scan = transitions.k / 8 if levels > 1 else min(transitions.k, 64 * d) / 24
        return 1e5 + (d + 2) * (atoms * (4 + scan) + 4 * len(transitions.entries) * levels)

    def _moves(self, transitions: Transitions, blocks: int, passes: float) -> int:
        """Return how many moves of blocks are useful, and cost no more than `passes` passes."""
        useful = passes * blocks * max(blocks, transitions.k)
        affordable = passes * self._pass_cost / self._move_cost(self._pruned)
        nanoseconds = self.effort.pick(fast=4e6, normal=2.5e7, best=2.5e8)  # in place of one pass
        most = passes * nanoseconds / self._move_cost(transitions)
        return int(min(useful, affordable, most))

    def _move_cost(self, transitions: Transitions) -> float:
        d, levels = self.points.means.shape[1], self.points.level_count
        return 20 + levels + 2 * len(transitions.entries) / transitions.k * min(levels, 8) * (d + 2)

    def _lloyd(self, labels: Indices, passes: int = 40, to_beat: float = np.inf) -> Solution:
        return generalised_lloyd(
            self.points, self.transitions, labels, passes, 3e-5, self.task, to_beat
        )

    def _lloyd_from(self, effective: EffectiveCentroids) -> Solution:
        return self._lloyd(self.points.assign(effective))

    def _starts(self) -> list[Callable[[], Solution]]:
        """Trees, noise annealed down, and ordinary codebooks of several sizes, given indices."""
        k, levels, cells = self.transitions.k, self.points.level_count, len(self._scaled[1])
        counts = [k, k * 2 // 3, k * 2 // 5]
        if levels > 1:
            counts = [k * times for times in (1, 2, 3, 4, 6, 8, 12, 16, 32) if times <= levels]
        counts = sorted({min(count, cells) for count in counts if count > 1})
        if self.effort is Effort.FAST:
            counts = counts[::2]
        # Kicks seldom rearrange a shared part, least of all if its decoders want different columns.
        tries, wanted = 1, self.transitions.weights > 0
        if len(wanted) > 1 and self._pass_cost < _CHEAP_PASS:
            tries = 2 if wanted.all() else 12
        seeds = range(self.effort.pick(fast=1, normal=tries, best=4 + 4 * tries))
        data = training_set(*self._scaled)
        makers = [partial(self._tree), *(partial(self._regions, data, count) for count in counts)]
        tree, *regions = map_items(lambda make: make(), makers)
        return [
            partial(self._lloyd, tree),
            partial(self._from_noisier, tree),
            *(partial(self._from_codebook, blocks, seed) for blocks in regions for seed in seeds),
        ]

    def _tree(self) -> Indices:
        """Tree-structured VQ: let each part divide the regions of the parts before it."""
        means, masses = self.points.merged
        labels = np.zeros(len(masses), np.int32)
        for size, want in zip(self.transitions.sizes, self.part_weights, strict=True):
            scaled, order = means * np.sqrt(want), np.argsort(labels, kind="stable")
            regions = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
            labels *= size
            for region in (region for region in regions if len(region) > 1):
                self.task.advance(0)
                data = training_set(scaled[region], masses[region])
                if len(regions) <= 16 and not self.transitions.noisy:
                    codewords = ordinary.codebook(data, size, Effort.FAST)
                else:
                    codewords = np.ascontiguousarray(ordinary.cells(data, size)[0])
                labels[region] += nearest(scaled[region], codewords)[0]
        return labels

    def _regions(self, data: TrainingSet, count: int) -> Indices:
        return nearest(self._scaled[0], ordinary.codebook(data, count, Effort.FAST))[0]

    def _from_noisier(self, labels: Indices) -> Solution:
        """Noisy-channel relaxation: design for a much noisier network, then ever better ones."""
        rng = Random(0)
        for quarters in (1, 2, 3):
            transitions = self.transitions.noisier(quarters)
            labels = generalised_lloyd(self.points, transitions, labels, 10, 1e-3, self.task).labels
            labels = self._regrouped(labels, transitions.pruned(), 0.0, rng)
        labels = self._lloyd(labels, 10).labels
        return self._lloyd(self._regrouped(labels, self._pruned, 0.0, rng))

    def _from_codebook(self, blocks: Indices, seed: int) -> Solution:
        """Anneal the indices of an ordinary codebook's regions."""
        block_indices = (np.arange(blocks.max() + 1) % self.transitions.k).astype(np.int32)
        moves = self._moves(self._pruned, len(block_indices), 60)
        labels = anneal_indices(self.points, self._pruned, blocks, block_indices, 2.0, moves, seed)
        return self._lloyd(labels)

    def _iterated_search(self, perturbations: int, job: tuple[Solution, int]) -> Solution:
        """Perturb a solution again and again, keeping each gain. `job` has it, and a seed."""
        best, rng = job[0], Random(job[1])
        for _ in range(perturbations):
            if rng.random() < 0.6:
                labels = self._relocated(best, rng)
            else:
                labels = self._regrouped(best.labels, self._pruned, 0.5 * rng.random(), rng)
            if best.error > 0 and not np.array_equal(labels, best.labels):
                found = self._lloyd(labels, 24, best.error)
                best = found if found.error < best.error else best
        return best

    def _halves(self, blocks: Indices, count: int, rng: Random) -> Indices:
        """Return 0 or 1 for each point: its side of a plane across its block's long axis."""
        scaled, masses = self._scaled
        gaps = scaled - centroids(scaled, masses, blocks, count)[0][blocks]
        gaps /= max(float(np.abs(gaps).max()), 1e-300)
        along = (gaps * [rng.random() - 0.5 for _ in range(gaps.shape[1])]).sum(axis=1)
        axes = centroids(gaps * along[:, None], masses, blocks, count)[0]
        return ((gaps * axes[blocks]).sum(axis=1) > 0).astype(np.int32)

    def _regrouped(
        self, labels: Indices, transitions: Transitions, temperature: float, rng: Random
    ) -> Indices:
        """Cut the indices' regions into blocks, and anneal the indices of those."""
        depth = 1 + int(rng.random() * min(self.points.level_count.bit_length(), 5))
        if temperature and self.points.level_count == 1 and rng.random() < 0.5:
            depth = 0
        blocks = labels
        for level in range(depth):
            blocks = 2 * blocks + self._halves(blocks, transitions.k << level, rng)
        used = np.bincount(blocks) > 0
        blocks = (np.cumsum(used, dtype=np.int32) - np.int32(1))[blocks]
        block_indices = (np.flatnonzero(used) >> depth).astype(np.int32)
        moves, seed = self._moves(transitions, len(block_indices), 8), int(rng.random() * 2**30)
        return anneal_indices(
            self.points, transitions, blocks, block_indices, temperature, moves, seed
        )

    def _relocated(self, now: Solution, rng: Random) -> Indices:
        """Take an index from a region of little error, and give it half of one with much."""
        k, sizes = self.transitions.k, self.transitions.sizes
        if self.transitions.noisy and len(sizes) == 1 and k & (k - 1) == 0:
            sizes = (2,) * (k.bit_length() - 1)

        def pick(count: int) -> list[int]:
            return [int(rng.random() * k) for _ in range(count)]

        donor = max(pick(3), key=now.errors.__getitem__)
        near = []
        for other in pick(3):  # each keeps all but one of the donor's parts
            part = int(rng.random() * len(sizes))
            stride = math.prod(sizes[part + 1 :])
            near.append(donor + (other % sizes[part] - donor // stride % sizes[part]) * stride)
        mover = min(near, key=now.errors.__getitem__)
        if mover == donor:
            return now.labels
        effective, halves = now.effective, self._halves(now.labels, k, rng)
        centres, offsets = effective.centres.copy(), effective.offsets.copy()
        centres[mover], offsets[mover] = centres[donor], offsets[donor]
        labels = self.points.assign(EffectiveCentroids(centres, offsets))
        labels[labels == mover] = donor
        labels[(now.labels == donor) & (halves == 1)] = mover
        return labels
