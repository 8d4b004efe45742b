"""What all attempts at one proof share: the codebook, the best bound so far, and the work left."""

import math
from typing import NamedTuple, TypeVar

from vqdesign import progress
from vqdesign.arrays import Floats
from vqdesign.check.claim import ratio
from vqdesign.check.spread import ZeroBound
from vqdesign.check.step import Step
from vqdesign.data.quantizer import Measurement
from vqdesign.data.rounding import above
from vqdesign.data.training import TrainingSet
from vqdesign.effort import Effort
from vqdesign.errors import InputError
from vqdesign.formats.checkpoints import Checkpoint
from vqdesign.proof.resumable import Resumable
from vqdesign.search import local
from vqdesign.wording import excess

BOX_DIMENSIONS = 4  # up to here, boxes are cheap and always serve
# Multipliers are float32. Aiming finer, a search would branch until its work ran out.
MIN_EPSILON = 1e-6

# An epsilon is far out of reach only if the bound is short by this share, or by this many epsilons.
_FAR_SHARE, _FAR_EPSILONS = 0.002, 20
LEAST_WORK = 1e9  # about a second: no search gives up sooner

State = TypeVar("State")


def work_budget(effort: Effort, values: int) -> float:
    """Return the work allowed on data of this many values, in steps of about a nanosecond."""
    fixed, each = effort.pick(fast=(8e9, 2e3), normal=(5e10, 1e4), best=(1e12, 1e5))
    return fixed + each * values


def doublings(work: float, more: float) -> int:
    """Return about how many times `work` must double to become `more`."""
    return max(math.frexp(more / work)[1], 0)


class ContextState(NamedTuple):
    """The attributes of a `ProofContext` that change between one `offer` and the next."""

    codebook: Floats
    measured: Measurement
    ceiling: float
    incumbent: Floats
    incumbent_sse: float
    spent: float
    spent_searching: float
    exhausted: bool
    gave_up: bool
    outlook: float
    searches: int
    failures: int


class ProofContext(Resumable[ContextState]):
    """The state of one call of `prove`. The optimal SSE is between `proven` and `incumbent_sse`.

    `codebook` is under proof, and `ceiling` is a rigorous upper bound on its distortion. The
    `incumbent` is the best codebook seen, which replaces `codebook` only if `improve` is set.
    `proof` is the step that gives `proven`. Work is counted and never timed, so results ignore the
    load.
    """

    state_type = ContextState

    def __init__(
        self,
        data: TrainingSet,
        codebook: Floats,
        epsilon: float,
        effort: Effort,
        improve: bool,
        task: progress.Task,
    ) -> None:
        self.data, self.epsilon, self.effort, self.improve = data, epsilon, effort, improve
        self.codebook = self.incumbent = codebook
        self.measured, self.ceiling = data.bound_codebook(codebook)
        self.incumbent_sse, self.proven = self.sse, 0.0  # the optimum lies between these
        self.proof: Step = ZeroBound()
        self.net: Floats | None = None  # the points that the proof's multipliers were set on
        self.budget = work_budget(effort, data.rows.size)
        self.spent = 0.0
        self.spent_searching = 0.0
        self.exhausted = False  # whether some search stopped for lack of work
        self.gave_up = False  # whether one stopped because more work would gain too little
        self.outlook = 0.0  # a forecast of the bound at the best effort, never a proof
        self.searches, self.failures, self._task = 0, 0, task  # failures in a row

    @property
    def sse(self) -> float:
        """An upper bound on the SSE of `codebook`."""
        return self.ceiling * self.data.total_weight

    @property
    def target(self) -> float:
        """The lower bound on the SSE that would prove epsilon."""
        return above(self.sse / (1 + max(self.epsilon, MIN_EPSILON)), 2 * len(self.data.rows) + 16)

    @property
    def refuted(self) -> bool:
        """Whether the incumbent is so much better than `codebook` that no proof exists."""
        return self.incumbent_sse * (1 + self.epsilon) < self.sse

    @property
    def left(self) -> float:
        """The work that may still be done."""
        return self.budget - self.spent

    @property
    def worthwhile(self) -> float:
        """The share by which doubling the work must raise a bound that is far from its target."""
        return self.effort.pick(fast=0.01, normal=0.01, best=0.0005)

    @property
    def best_budget(self) -> float:
        """The work that the best effort would allow."""
        return work_budget(Effort.BEST, self.data.rows.size)

    def out_of_reach(self, bound: float, foreseen_gain: float) -> bool:
        """Return whether the target is far above what all the work left could add to `bound`."""
        far = min(_FAR_SHARE, _FAR_EPSILONS * self.epsilon) * self.sse
        return self.target - bound > max(foreseen_gain, far)

    def foresee(self, bound: float) -> None:
        """Note a bound that the best effort is forecast to reach."""
        self.outlook = max(self.outlook, min(bound, self.incumbent_sse))

    def aim(self, estimate: float) -> float:
        """Return the next bound to aim for: the target, or one a little above this `estimate`.

        So a search for a tiny epsilon takes about the same steps as one for any larger.
        """
        return min(self.target, estimate + (self.sse - estimate) / 10)

    def offer(self, step: Step, net: Floats | None = None) -> float:
        """Check a step, and keep it if it is the best so far. Returns its bound on the SSE."""
        try:
            bound = step.bound(self.data.rows, self.data.weights, len(self.codebook))
        except InputError:  # its search overflowed
            return 0.0
        return self.keep(step, bound, net)

    def keep(self, step: Step, bound: float, net: Floats | None) -> float:
        """As `offer`, for a step in which the checker has already found this `bound`."""
        if bound > self.proven:
            self.proven, self.proof, self.net = bound, step, net
            self.show(bound)
        return bound

    def checkpoint(self, name: str, kind: type[State]) -> Checkpoint[State]:
        """Return a checkpoint for a loop that starts now."""
        settings = self.data.fingerprint, self.epsilon, self.effort
        return Checkpoint(name, kind, settings, self.codebook, self.incumbent, self.spent)

    def affords(self, work: float) -> bool:
        """Return whether this much work is left, and note it for the advice if not."""
        self.exhausted |= work > self.left
        return work <= self.left

    def show(self, bound: float, estimate: bool = False) -> None:
        """Report a bound on the SSE as progress."""
        if bound > 0:
            shown = max(ratio(self.sse, bound), 1)  # an estimate can overshoot
            self._task.advance(1, f"within {'about ' * estimate}{excess(shown)}")

    def improve_incumbent(
        self, start: Floats, effort: Effort, candidates: Floats | None = None
    ) -> None:
        """Run the local search from `start`, and keep the result if it is the best so far.

        `candidates` are further places at which the search may try a codeword.
        """
        found = local.improve(self.data, start, effort, candidates)
        measured, ceiling = self.data.bound_codebook(found)
        work = (1000 if effort is Effort.BEST else 200) * (
            self.data.rows.size + 20_000 + 250 * found.size
        )
        self.spent, self.spent_searching = self.spent + work, self.spent_searching + work
        gained = ceiling * self.data.total_weight < self.incumbent_sse * (1 - MIN_EPSILON)
        self.searches, self.failures = self.searches + 1, 0 if gained else self.failures + 1
        if ceiling * self.data.total_weight < self.incumbent_sse:
            self.incumbent, self.incumbent_sse = found, ceiling * self.data.total_weight
            if self.improve:
                self.codebook, self.measured, self.ceiling = found, measured, ceiling
