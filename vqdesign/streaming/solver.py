"""The design for a streamed set: search a coreset, then run Lloyd's algorithm on every row."""

import math
from dataclasses import replace

from vqdesign.arrays import Floats
from vqdesign.data.training import TrainingSet
from vqdesign.effort import Effort
from vqdesign.pipeline import Coreset, Pipeline, Solver
from vqdesign.proof.prove import Proof
from vqdesign.search.finish import MeasuredCodebook
from vqdesign.search.hierarchy.plans import allows_hierarchy, needs_hierarchy
from vqdesign.spec import Spec
from vqdesign.stages.results import Net, Partition, Reduced
from vqdesign.streaming import cells
from vqdesign.streaming.dataset import StreamedSet
from vqdesign.streaming.polish import check_step, polish_streamed
from vqdesign.streaming.prove import prove_streamed
from vqdesign.streaming.regions import search_regions, wants_regions
from vqdesign.streaming.scalar import best_scalars

_ON_THE_CORESET = "coreset", "tree", "cells", "candidates", "centroids", "search"


class StreamedSolver(Solver):
    data: StreamedSet

    def coreset(self, run: Pipeline) -> Coreset:
        """The proof uses no cells, so the search needs none as fine as epsilon asks."""
        k, effort = run.spec.k, run.spec.effort
        rows = run.run_stage("sample", TrainingSet, lambda: self.data.coreset(k, effort))
        return Coreset(rows, None, effort)

    def lower_end(self, run: Pipeline) -> float:
        from vqdesign.streaming.bracket import lower_end

        return lower_end(self.data, run.upper_end.codebook, run.upper_end.ceiling)

    def partition(self, run: Pipeline) -> Partition:
        def sum_cells() -> Partition:
            k, epsilon = run.spec.k, run.spec.epsilon
            limit = math.inf if epsilon is None else epsilon * run.upper_end.ceiling / k
            tree = run.cells.tree
            return cells.partition(self.data, run.coreset.rows, tree, k, limit * (1 - 1e-6))

        return run.run_stage("partition", Partition, sum_cells, "every row")

    def net(self, run: Pipeline) -> Net:
        return run.candidates

    def reduced(self, run: Pipeline) -> Reduced:
        return Reduced(run.partition.centroids, run.partition.weights)

    def uses_hierarchy(self, spec: Spec) -> bool:
        return allows_hierarchy(self.data.statistics.distinct, spec) and wants_regions(
            self.data, spec.k
        )

    def search_hierarchy(self, run: Pipeline) -> MeasuredCodebook | None:
        spec = run.spec
        wide = needs_hierarchy(self.data.d, spec.k)
        spherical = wide and spec.structure.cosine
        rough, complete = search_regions(self.data, spec.k, spec.effort, spherical)
        if rough is None:
            return None
        if not wide:  # so exact passes are cheap
            return self.polish(self.data.sample(4 * spec.k + 1024), rough, spec)
        if complete and not spec.measure:
            return rough
        measured = self.data.measure_codebook(rough.codebook)
        if measured.counts.all():
            return MeasuredCodebook(rough.codebook, measured)
        return self.polish(run.coreset.rows, rough, replace(spec, effort=Effort.DRAFT))

    def search(self, run: Pipeline) -> MeasuredCodebook:
        spec = run.spec
        check_step(run.coreset.rows, spec.k, spec.constraints)
        sample, rough = self._rough(run)
        run.release(*_ON_THE_CORESET)
        return self.polish(sample, rough, spec)

    def polish(self, coreset: TrainingSet, rough: MeasuredCodebook, spec: Spec) -> MeasuredCodebook:
        return polish_streamed(self.data, coreset, rough, spec.start, spec.effort, spec.constraints)

    def _rough(self, run: Pipeline) -> tuple[TrainingSet, MeasuredCodebook]:
        """Return a sample of the rows, and the codebook to polish, measured on that sample."""
        data, spec = self.data, run.spec
        k, effort, sample = spec.k, spec.effort, run.coreset.rows
        if effort is Effort.DRAFT:  # the coreset is thin enough already
            return sample, run.search.from_start(spec.start, effort, spec.constraints)
        scalars = spec.constraints.free and k > 1 and data.d == 1
        codewords = best_scalars(data, sample, k, effort is not Effort.FAST) if scalars else None
        if codewords is not None:
            return sample, MeasuredCodebook(codewords, sample.measure_codebook(codewords))
        return sample, run.run_stage("search", MeasuredCodebook, run.search_coreset, "coreset")

    def prove(self, codebook: Floats, epsilon: float, effort: Effort, *, improve: bool) -> Proof:
        return prove_streamed(self.data, codebook, epsilon, effort.at_least_fast)
