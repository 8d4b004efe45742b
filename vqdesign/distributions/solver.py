"""The stages for a distribution."""

import math
from dataclasses import replace

from vqdesign.data.measurement import measure
from vqdesign.data.training import training_set
from vqdesign.distributions import stages as distribution
from vqdesign.distributions.polish import polish
from vqdesign.distributions.prove import no_proof, prove_source
from vqdesign.distributions.source import Source
from vqdesign.kernels.cached import cached_property
from vqdesign.pipeline import Adaptive
from vqdesign.proof.prove import Proof
from vqdesign.routes.stand_ins import ByStandIns
from vqdesign.search.finish import Found, finish
from vqdesign.stages.results import Estimate, Partition
from vqdesign.staging import stage


class OnSource(ByStandIns[Source]):
    """Search a weighted set that stands for the source, then polish on the source itself."""

    @property
    def estimated(self) -> bool:
        """Whether boxes are too coarse for this source."""
        return not self.data.fits_boxes(self.k)

    @stage("estimate")
    def bracket(self) -> Estimate:
        return distribution.estimate(self.data, self.k)

    @stage("partition")
    def partition(self) -> Partition:
        if self.estimated:
            cells = self.inner.partition
            return Partition(cells.centroids, cells.weights, cells.distortions)
        epsilon = self.settings.epsilon
        limit = math.inf if epsilon is None else epsilon * self.bracket.upper_bound / self.k
        return distribution.partition(self.data, self.k, limit, self.settings.effort)

    @cached_property
    def inner(self) -> Adaptive:
        effort = distribution.search_effort(self.data, self.k, self.settings.effort)
        if self.estimated:
            points = distribution.stand_ins(self.data, self.k, self.settings.effort)
            return Adaptive(points, replace(self.settings, effort=effort), None)
        cells = training_set(self.reduced.rows, self.reduced.weights)
        return Adaptive(cells, replace(self.settings, epsilon=None, effort=effort), None)

    @stage("search")
    def found(self) -> Found:
        codebook, rules, start = self.inner.found.codebook, self.settings.rules, self.settings.start
        books = [polish(self.data, codebook, self.settings.effort) if rules.free else codebook]
        if start is not None:  # better on the cells need not be better on the source
            books.append(finish(self.inner.data, start, rules).codebook)
        found = [Found(words, measure(self.data, words)) for words in books]
        return min(found, key=lambda each: each.measured.distortion)

    @cached_property
    def proof(self) -> Proof:
        if self.estimated:  # not a stage: there is nothing to save
            return no_proof(self.found.codebook, self.found.measured.distortion)
        return self._proof

    @stage("prove")
    def _proof(self) -> Proof:
        codebook, settings = self.found.codebook, self.settings
        return prove_source(
            self.data, codebook, self.epsilon, settings.effort, improve=settings.rules.free
        )
