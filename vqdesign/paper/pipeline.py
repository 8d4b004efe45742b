"""The stages as the paper builds them, for rows or for a distribution on a line."""

from vqdesign.data.measurement import measure
from vqdesign.data.training import TrainingSet
from vqdesign.distributions import stages as distribution
from vqdesign.distributions.prove import prove_source
from vqdesign.distributions.source import Source
from vqdesign.kernels.cached import cached_property
from vqdesign.paper import estimate, net, partition, reduce, sizes, walls
from vqdesign.paper.exhaustive.codebook import exhaustive
from vqdesign.paper.net import PaperNet
from vqdesign.paper.partition import PaperPartition
from vqdesign.proof.prove import Proof, prove
from vqdesign.search.finish import Found
from vqdesign.stages.results import Estimate, Reduced
from vqdesign.staging import Given, Pipeline, stage


class Construction(Pipeline[Given]):
    """The paper's stages after its partition, on `rows`.

    Each checks its predicted size before it asks for the stages that it builds on.
    """

    rows: "cached_property[TrainingSet]"
    partition: "cached_property[PaperPartition]"

    @stage("net")
    def net(self) -> PaperNet:
        sizes.check_net(self.rows, self.k, self.epsilon)
        return net.net(self.partition, self.epsilon)

    @stage("reduce")
    def reduced(self) -> Reduced:
        return reduce.reduce(self.rows, self.net)

    @stage("search")
    def found(self) -> Found:
        sizes.check_design(self.rows, self.k, self.epsilon)
        effort = self.settings.effort
        codebook = exhaustive(self.rows, self.net, self.reduced, self.k, effort) + 0.0
        return Found(codebook, measure(self.data, codebook))


class Paper(Construction[TrainingSet]):
    @cached_property
    def rows(self) -> TrainingSet:
        return self.data

    @stage("estimate")
    def bracket(self) -> Estimate:
        return estimate.estimate(self.data, self.k)

    @stage("partition")
    def partition(self) -> PaperPartition:
        sizes.check_partition(self.data, self.k, self.epsilon)
        return partition.partition(self.data, self.bracket, self.k, self.epsilon)

    @stage("prove")
    def proof(self) -> Proof:
        effort = self.settings.effort
        return prove(self.data, self.found.codebook, self.epsilon, effort, improve=False)


class PaperOnLine(Construction[Source]):
    """Section VII-A, for d = 1. η moves fine intervals, where it would move rows."""

    @cached_property
    def rows(self) -> TrainingSet:
        return walls.fine_intervals(self.data, self.k, self.epsilon)

    @stage("estimate")
    def bracket(self) -> Estimate:
        return distribution.estimate(self.data, self.k)

    @stage("partition")
    def partition(self) -> PaperPartition:
        sizes.check_partition(self.rows, self.k, self.epsilon)
        return walls.partition(self.data, self.bracket, self.k, self.epsilon)

    @stage("prove")
    def proof(self) -> Proof:
        effort = self.settings.effort
        return prove_source(self.data, self.found.codebook, self.epsilon, effort, improve=False)
