"""The stages as the paper builds them, for rows in memory or for a distribution on a line."""

from vqdesign.data.dataset import Dataset
from vqdesign.data.training import TrainingSet
from vqdesign.distributions import stages as source_stages
from vqdesign.distributions.source import Source
from vqdesign.errors import InputError, option
from vqdesign.formats.artifacts import Artifacts
from vqdesign.kernels.cached import cached_property
from vqdesign.paper import estimate, net, partition, reduce, sizes, walls
from vqdesign.paper.exhaustive.codebook import exhaustive
from vqdesign.paper.net import PaperNet
from vqdesign.paper.partition import PaperPartition
from vqdesign.paper.reduce import PaperReduced
from vqdesign.pipeline import Pipeline
from vqdesign.search.finish import MeasuredCodebook
from vqdesign.spec import Spec
from vqdesign.stages.results import Estimate
from vqdesign.staging import stage


class PaperPipeline(Pipeline):
    """Each stage checks its predicted size before it asks for the stages that it builds on.

    On a `line`, Section VII-A applies: η moves fine intervals, where it would move rows.
    """

    def __init__(self, data: Dataset, spec: Spec, artifacts: Artifacts | None = None) -> None:
        super().__init__(data, spec, artifacts)
        self.k, self.line = spec.k, data if isinstance(data, Source) else None
        if self.line is not None:
            walls.check_source(self.line)
        elif data.in_memory is None:
            raise InputError(
                f"{option('method', 'paper')} cannot stream a set this large; use "
                f"{option('method', 'adaptive')}"
            )

    @property
    def epsilon(self) -> float:
        if self.spec.epsilon is None:
            raise InputError(f"{option('method', 'paper')} needs {option('epsilon')}, such as 0.5")
        return self.spec.epsilon

    @cached_property
    def rows(self) -> TrainingSet:
        if self.line is not None:
            return walls.fine_intervals(self.line, self.k, self.epsilon)
        return self.data.coreset(self.k, self.spec.effort)

    @stage("estimate")
    def estimate(self) -> Estimate:
        if self.line is not None:
            return source_stages.estimate(self.line, self.k)
        return estimate.estimate(self.rows, self.k)

    @stage("partition")
    def partition(self) -> PaperPartition:
        sizes.check_partition(self.rows, self.k, self.epsilon)
        if self.line is not None:
            return walls.partition(self.line, self.estimate, self.k, self.epsilon)
        return partition.partition(self.rows, self.estimate, self.k, self.epsilon)

    @stage("net")
    def net(self) -> PaperNet:
        sizes.check_net(self.rows, self.k, self.epsilon)
        return net.net(self.partition, self.epsilon)

    @stage("reduce")
    def reduced(self) -> PaperReduced:
        return reduce.reduce(self.rows, self.net)

    def reduction_error(self) -> tuple[float | None, bool]:
        """On a line, η moves fine intervals, whose own error is not known."""
        return None if self.line else self.reduced.moved, False

    @stage("search")
    def found(self) -> MeasuredCodebook:
        sizes.check_design(self.rows, self.k, self.epsilon)
        effort = self.spec.effort.at_least_fast
        codebook = exhaustive(self.rows, self.net, self.reduced, self.k, effort) + 0.0
        return MeasuredCodebook(codebook, self.data.measure_codebook(codebook))
