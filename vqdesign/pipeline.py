"""The five stages in order, and the proof. `routes/` has them for other data and methods."""

from vqdesign.data.training import TrainingSet
from vqdesign.kernels.cached import cached_property
from vqdesign.proof.prove import Proof, prove
from vqdesign.search.draft import draft, sampling_pays
from vqdesign.search.finish import Found
from vqdesign.search.local import Search
from vqdesign.stages import adaptive
from vqdesign.stages.adaptive import TreeEstimate, TreeNet, TreePartition, TreeReduced
from vqdesign.stages.results import Estimate
from vqdesign.staging import Pipeline, stage


class Adaptive(Pipeline[TrainingSet]):
    @stage("estimate")
    def estimate(self) -> TreeEstimate:
        return adaptive.estimate(self.data, self.k)

    @stage("bracket")
    def bracket(self) -> Estimate:
        """The estimate with its lower end, which costs more and which no later stage needs."""
        return adaptive.bracket(self.data, self.estimate, self.k)

    @stage("partition")
    def partition(self) -> TreePartition:
        epsilon, effort = self.settings.epsilon, self.settings.search_effort
        cells = adaptive.partition(self.data, self.estimate, self.k, epsilon, effort)
        self.release("estimate")  # its list of the rows is as long as the partition's
        return cells

    @stage("net")
    def net(self) -> TreeNet:
        return adaptive.net(self.partition)

    @stage("reduce")
    def reduced(self) -> TreeReduced:
        return adaptive.reduce(self.partition)

    @cached_property
    def search(self) -> Search:
        return Search(self.data, self.partition, self.net, self.reduced, self.k)

    @stage("search")
    def found(self) -> Found:
        effort, rules, start = self.settings.search_effort, self.settings.rules, self.settings.start
        if effort == "draft" and rules.free and start is None and sampling_pays(self.data, self.k):
            return draft(self.data, self.estimate, self.k)
        return self.search.from_start(start, effort, rules)

    @stage("prove")
    def proof(self) -> Proof:
        codebook, effort, free = self.found.codebook, self.settings.effort, self.settings.rules.free
        self.release("search")
        return prove(self.data, codebook, self.epsilon, effort, improve=free)
