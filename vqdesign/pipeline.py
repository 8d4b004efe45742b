"""The design of one codebook: five stages and a proof, the same for every kind of data.

    coreset → estimate → partition → net → reduce → search → prove

The stages work on a coreset: weighted rows in memory that stand for the data. Rows in memory are
their own coreset. For other data, a `Solver` makes one, and carries the results back to the whole.
"""

from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.data.dataset import Dataset
from vqdesign.data.quantizer import Quantizer
from vqdesign.data.training import TrainingSet
from vqdesign.effort import Effort
from vqdesign.kernels.cached import cached_property
from vqdesign.search.draft import draft, sampling_pays
from vqdesign.search.finish import MeasuredCodebook
from vqdesign.search.hierarchy.plans import allows_hierarchy, needs_hierarchy
from vqdesign.search.local import CodebookSearch, cells_hide_all, few_scalars
from vqdesign.spec import Spec
from vqdesign.stages import adaptive
from vqdesign.stages.adaptive import TreeEstimate, TreeNet, TreePartition, TreeReduced
from vqdesign.stages.results import SPAN, Estimate, Net, Partition, Reduced, UpperEnd
from vqdesign.staging import Staged, stage

if TYPE_CHECKING:  # the proofs take long to import, and most designs ask for none
    from vqdesign.proof.prove import Proof


class Coreset(NamedTuple):
    """The rows that the stages work on, how finely to cut them, and how hard to search them."""

    rows: TrainingSet
    epsilon: float | None
    effort: Effort


class Pipeline(Staged):
    """Each attribute is computed when first asked for, after those that it builds on."""

    @cached_property
    def solver(self) -> "Solver":
        return solver_for(self.data)

    @cached_property
    def coreset(self) -> Coreset:
        return self.solver.coreset(self)

    @stage("estimate")
    def tree(self) -> TreeEstimate:
        """Split the rows into k cells. Their error is a first estimate of the optimum."""
        return adaptive.estimate(self.coreset.rows, self.spec.k)

    @stage("partition")
    def cells(self) -> TreePartition:
        """Split on, until the cells are much finer than the codewords' will be."""
        rows, epsilon, effort = self.coreset
        cells = adaptive.partition(rows, self.tree, self.spec.k, epsilon, effort)
        self.release("tree")  # its list of the rows is as long as the partition's
        return cells

    @stage("net")
    def candidates(self) -> TreeNet:
        """The data net: the places that a codeword may jump to."""
        return adaptive.net(self.cells)

    @stage("reduce")
    def centroids(self) -> TreeReduced:
        """One weighted row for each cell, on which the search is cheap."""
        return adaptive.reduce(self.cells)

    @cached_property
    def search(self) -> CodebookSearch:
        return CodebookSearch(
            self.coreset.rows, self.cells, self.candidates, self.centroids, self.spec.k
        )

    def search_coreset(self) -> MeasuredCodebook:
        """Run the local search on the centroids, and then on the coreset's rows."""
        (rows, _, effort), spec = self.coreset, self.spec
        afresh = spec.constraints.free and spec.start is None
        if effort is Effort.DRAFT and afresh and sampling_pays(rows, spec.k):
            return draft(rows, self.tree, spec.k)
        if afresh and (optimal := few_scalars(rows, spec.k, effort)) is not None:
            return optimal
        if effort is Effort.FAST and afresh and cells_hide_all(rows, self.tree, spec.k):
            cells = adaptive.leaves_of(rows, self.tree.tree)
            return CodebookSearch.on_cells(rows, cells, spec.k).find(effort)
        return self.search.from_start(spec.start, effort, spec.constraints)

    @stage("search")
    def found(self) -> MeasuredCodebook:
        """The codebook, measured on the whole data or, if the spec allows, bounded from above."""
        large = self.solver.uses_hierarchy(self.spec)
        return (large and self.solver.search_hierarchy(self)) or self.solver.search(self)

    @cached_property
    def proof(self) -> "Proof":
        from vqdesign.proof.prove import Proof

        return self.run_stage("prove", Proof, self._prove)

    def _prove(self) -> "Proof":
        """A lower bound on the optimum, as close to the codebook's distortion as epsilon asks."""
        codebook, spec = self.found.codebook, self.spec
        assert spec.epsilon is not None, "no proof was asked for"
        self.release("search")
        return self.solver.prove(codebook, spec.epsilon, spec.effort, improve=spec.improvable)

    @cached_property
    def final(self) -> MeasuredCodebook:
        """The codebook, after any better one that the proof came upon."""
        if self.spec.epsilon is None or np.array_equal(self.proof.codebook, self.found.codebook):
            return self.found
        return MeasuredCodebook(
            self.proof.codebook, self.data.measure_codebook(self.proof.codebook)
        )

    # What the commands `estimate`, `partition`, `net` and `reduce` give: figures of the whole data.

    @stage("bounds")
    def estimate(self) -> Estimate:
        """Bounds on the optimum. They cost more than the tree, and the search needs neither."""
        return self.solver.estimate(self)

    @cached_property
    def upper_end(self) -> UpperEnd:
        def design_quickly() -> UpperEnd:
            codebook = Pipeline(self.data, Spec(self.spec.k, effort=Effort.FAST)).found.codebook
            ceiling = self.data.bound_codebook(codebook).ceiling
            in_memory = self.data.in_memory is not None
            return UpperEnd(codebook, min(ceiling, self.tree.upper_bound) if in_memory else ceiling)

        return self.run_stage("bounds", UpperEnd, design_quickly, "upper")

    @cached_property
    def partition(self) -> Partition:
        return self.solver.partition(self)

    @cached_property
    def net(self) -> Net:
        return self.solver.net(self)

    @cached_property
    def reduced(self) -> Reduced:
        return self.solver.reduced(self)

    def reduction_error(self) -> tuple[float | None, bool]:
        """Return the rows' mean squared distance from `reduced`, and whether that is centroids."""
        return float(self.partition.distortions.sum()), True


class Solver:
    """What the pipeline does differently for each kind of data. This one is for rows in memory."""

    shares_coreset = True  # whether one coreset serves every smaller k too

    def __init__(self, data: Dataset) -> None:
        self.data = data

    def coreset(self, run: Pipeline) -> Coreset:
        spec = run.spec
        return Coreset(self.data.coreset(spec.k, spec.effort), spec.epsilon, spec.effort)

    def estimate(self, run: Pipeline) -> Estimate:
        return Estimate(self.lower_end(run), run.upper_end.ceiling)

    def lower_end(self, run: Pipeline) -> float:
        from vqdesign.proof.bracket import lower_end

        return lower_end(run.coreset.rows, run.upper_end.codebook, run.upper_end.ceiling / SPAN)

    def partition(self, run: Pipeline) -> Partition:
        """The search's cells, split further if epsilon asks that of `estimate`'s upper end."""
        (rows, epsilon, effort), k = run.coreset, run.spec.k
        if epsilon is None:
            return run.cells

        def split_further() -> TreePartition:
            start = TreeEstimate(0.0, run.upper_end.ceiling, run.cells.tree)
            return adaptive.partition(rows, start, k, epsilon, effort)

        return run.run_stage("partition", TreePartition, split_further, "within the estimate")

    def net(self, run: Pipeline) -> Net:
        finer = run.spec.epsilon is not None
        return adaptive.net(cast(TreePartition, run.partition)) if finer else run.candidates

    def reduced(self, run: Pipeline) -> Reduced:
        finer = run.spec.epsilon is not None
        return adaptive.reduce(cast(TreePartition, run.partition)) if finer else run.centroids

    def uses_hierarchy(self, spec: Spec) -> bool:
        """Whether the codebook is so large that it is grown in levels, without the stages."""
        rows = self.data.in_memory
        if rows is None or not needs_hierarchy(rows.d, spec.k):
            return False
        return allows_hierarchy(len(rows.rows), spec)

    def search_hierarchy(self, run: Pipeline) -> MeasuredCodebook | None:
        """Return None if the rows turn out to need the flat search's precision."""
        from vqdesign.search.hierarchy.codebook import search_rows  # small designs need none of it

        return search_rows(run.coreset.rows, run.spec)

    def search(self, run: Pipeline) -> MeasuredCodebook:
        return self.polish(run.coreset.rows, run.search_coreset(), run.spec)

    def polish(self, coreset: TrainingSet, rough: MeasuredCodebook, spec: Spec) -> MeasuredCodebook:
        """Improve on the whole data a codebook that was found on its coreset."""
        return rough

    def prove(self, codebook: Floats, epsilon: float, effort: Effort, *, improve: bool) -> "Proof":
        """Prove any codebook. With `improve`, a better one met on the way may take its place."""
        assert self.data.in_memory is not None
        from vqdesign.proof.prove import prove

        return prove(self.data.in_memory, codebook, epsilon, effort.at_least_fast, improve=improve)

    def why_unprovable(self, quantizer: Quantizer) -> str:
        """Return advice if a code's distortion on this data is only an estimate."""
        return ""

    def facts(self, k: int) -> dict[str, Any]:
        """Return what a stage's report must add about how its figures were found."""
        return {}


def solver_for(data: Dataset) -> Solver:
    return data.solver() or Solver(data)
