"""The stages for a set that is read in passes."""

import math
from dataclasses import replace
from typing import Any

from vqdesign.data.measurement import measure
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.pipeline import Adaptive
from vqdesign.proof.prove import Proof
from vqdesign.routes.stand_ins import ByStandIns
from vqdesign.search.finish import Found
from vqdesign.stages.results import Estimate, Partition
from vqdesign.staging import stage
from vqdesign.streaming import cells
from vqdesign.streaming.coreset import sample, wanted_rows
from vqdesign.streaming.dataset import StreamedSet
from vqdesign.streaming.polish import check_step, polish_streamed
from vqdesign.streaming.prove import prove_streamed
from vqdesign.streaming.regions import divide, region_count, search_regions
from vqdesign.streaming.scalar import best_scalars


class Streamed(ByStandIns[StreamedSet]):
    """Search a weighted sample, then polish on every row."""

    def key(self, stage: str) -> dict[str, Any]:
        """The effort sets the sample's size, and so bears on every stage."""
        return {**super().key(stage), "effort": self.settings.search_effort}

    @stage("sample")
    def sample(self) -> TrainingSet:
        return sample(
            self.data, self.k, wanted_rows(self.data, self.k, self.settings.search_effort)
        )

    @property
    def inner(self) -> Adaptive:
        """The proof uses no cells, so the search needs none as fine as epsilon asks."""
        return Adaptive(self.sample, replace(self.settings, epsilon=None), self.artifacts)

    @stage("estimate")
    def estimate(self) -> Estimate:
        return cells.estimate(self.data, self.inner.estimate, self.k)

    @stage("bracket")
    def bracket(self) -> Estimate:
        return cells.bracket(self.data, self.estimate, self.k)

    @stage("partition")
    def partition(self) -> Partition:
        epsilon = self.settings.epsilon
        limit = math.inf if epsilon is None else epsilon * self.estimate.upper_bound / self.k
        tree = self.inner.partition.tree
        return cells.partition(self.data, self.sample, tree, self.k, limit * (1 - 1e-6))

    @stage("search")
    def found(self) -> Found:
        settings, effort, rules = self.settings, self.settings.search_effort, self.settings.rules
        check_step(self.sample, self.k, rules)
        sample, rough = self._rough()
        return polish_streamed(self.data, sample, rough, settings.start, effort, rules)

    def _rough(self) -> tuple[TrainingSet, Found]:
        """Return some of the rows, and the codebook to polish as it codes them."""
        data, k, effort = self.data, self.k, self.settings.search_effort
        free = self.settings.rules.free and k > 1 and effort != "draft"
        if free and data.d == 1:
            if (words := best_scalars(data, self.sample, k, effort != "fast")) is not None:
                return self.sample, Found(words, measure(self.sample, words))
        elif free and self.settings.start is None and (count := region_count(data, k)) > 1:
            regions = divide(self.sample, k, count, effort)
            few = training_set(self.sample.rows[::8], self.sample.weights[::8])
            self.release("sample")
            words = search_regions(data, regions, effort)
            return few, Found(words, measure(few, words))
        elif effort == "draft":  # the sample is thin enough already
            search, settings = self.inner.search, self.settings
            return self.sample, search.from_start(settings.start, effort, settings.rules)
        return self.sample, self.inner.found

    @stage("prove")
    def proof(self) -> Proof:
        codebook = self.found.codebook
        self.release("sample")
        return prove_streamed(self.data, codebook, self.epsilon, self.settings.effort)
