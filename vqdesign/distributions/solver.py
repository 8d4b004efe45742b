"""The design for a source: search a coreset, then polish by integrals over the Voronoi cells."""

import math
from functools import partial
from typing import Any

from vqdesign.arrays import Floats
from vqdesign.data.quantizer import Quantizer
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.distributions import stages
from vqdesign.distributions.polish import polish
from vqdesign.distributions.prove import beyond_boxes, prove_source
from vqdesign.distributions.source import Source
from vqdesign.effort import Effort
from vqdesign.errors import option
from vqdesign.pipeline import Coreset, Pipeline, Solver
from vqdesign.proof.prove import Proof
from vqdesign.search.finish import MeasuredCodebook, finish
from vqdesign.spec import Spec
from vqdesign.stages.results import Estimate, Net, Partition, Reduced


class SourceSolver(Solver):
    """The coreset is a partition into boxes or, where boxes are too coarse, Sobol points."""

    data: Source
    shares_coreset = False  # the boxes are cut for one k

    def facts(self, k: int) -> dict[str, Any]:
        return {} if self.data.fits_boxes(k) else {"estimated": True}

    def why_unprovable(self, quantizer: Quantizer) -> str:
        if (parts := quantizer.parts()) is None:
            return (
                "on a source, the distortion of a residual, rotated or trellis code is an "
                f"estimate: use no {option('epsilon')}"
            )
        return next(filter(None, (beyond_boxes(*part.codebook.shape) for part in parts)), "")

    def coreset(self, run: Pipeline) -> Coreset:
        spec = run.spec
        effort = stages.search_effort(self.data, spec.k, spec.effort)
        if not self.data.fits_boxes(spec.k):
            return Coreset(self.data.coreset(spec.k, spec.effort), spec.epsilon, effort)
        boxes = self._boxes(run, self._limit(spec, lowered=False))
        return Coreset(training_set(boxes.centroids, boxes.weights), None, effort)

    def estimate(self, run: Pipeline) -> Estimate:
        source, k = self.data, run.spec.k
        return stages.narrowed(source, stages.lowered(source, stages.estimate(source, k), k), k)

    def partition(self, run: Pipeline) -> Partition:
        if not self.data.fits_boxes(run.spec.k):
            return Partition(run.cells.centroids, run.cells.weights, run.cells.distortions)
        boxes = self._boxes(run, self._limit(run.spec, lowered=False))
        limit = self._limit(run.spec, lowered=True)
        return boxes if boxes.distortions.max() <= limit else self._boxes(run, limit, "finer boxes")

    def _limit(self, spec: Spec, lowered: bool) -> float:
        """Return εΔ̂ ÷ K. The search's Δ̂ is the first upper end, and not `estimate`'s last."""
        if spec.epsilon is None:
            return math.inf
        found = stages.estimate(self.data, spec.k)
        found = stages.lowered(self.data, found, spec.k) if lowered else found
        return spec.epsilon * found.upper_bound / spec.k

    def _boxes(self, run: Pipeline, limit: float, what: str = "boxes") -> Partition:
        cut = partial(stages.partition, self.data, run.spec.k, limit, run.spec.effort)
        return run.run_stage("partition", Partition, cut, what)

    def net(self, run: Pipeline) -> Net:
        return run.candidates

    def reduced(self, run: Pipeline) -> Reduced:
        return Reduced(run.partition.centroids, run.partition.weights)

    def polish(self, coreset: TrainingSet, rough: MeasuredCodebook, spec: Spec) -> MeasuredCodebook:
        codebook = rough.codebook
        if spec.constraints.free:
            codebook = polish(self.data, codebook, spec.effort.at_least_fast)
        choices = [codebook]
        if spec.start is not None:  # better on the coreset need not be better on the source
            choices.append(finish(coreset, spec.start, spec.constraints).codebook)
        found = [
            MeasuredCodebook(codewords, self.data.measure_codebook(codewords))
            for codewords in choices
        ]
        return min(found, key=lambda each: each.measured.distortion)

    def prove(self, codebook: Floats, epsilon: float, effort: Effort, *, improve: bool) -> Proof:
        return prove_source(self.data, codebook, epsilon, effort.at_least_fast, improve=improve)
