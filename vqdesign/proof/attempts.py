"""Which bounds to try on a training set, and in what order."""

import math
from collections.abc import Iterator

from vqdesign.check.pairs import PairBound
from vqdesign.check.spread import SpreadBound
from vqdesign.effort import Effort
from vqdesign.proof.boxes.branching import box_proof
from vqdesign.proof.context import BOX_DIMENSIONS, LEAST_WORK, ProofContext
from vqdesign.proof.moments import moment_proof
from vqdesign.proof.pairs.plan import Plan
from vqdesign.proof.pairs.search import PairSearch
from vqdesign.proof.scalar import scalar_proof
from vqdesign.proof.spectral import spectral_proof

# Up to these dimensions, boxes:
_BOXES_FIRST = 6  # get a trial before any pair bound;
_BOXES_SECOND = 9  # get one after the cheapest;
_BOXES_LATE = 32  # get one before the dearest, as a small or flat set needs few of them.
_CHEAP_AXES = 128  # dimensions in which the spectral bound costs less than any pair bound
_FEW_ROWS = 1.25  # for each codeword: most cells are then one row or a pair
_FORECAST_MARGIN = 1.05  # how far a plan may beat its promise


def attempts(context: ProofContext) -> Iterator[float]:
    """Offer the context one bound after another, the cheapest first, and yield each on the SSE.

    The caller stops iterating once it has enough, so the dearer bounds are never computed.
    """
    data, k, d = context.data, len(context.codebook), context.data.d
    if context.ceiling == 0 or k >= len(data.rows):
        context.incumbent_sse = 0.0
        return
    pairs = _Pairs(context)
    if k == 1 or d == 1:
        yield context.offer(scalar_proof(data, k) if k > 1 else SpreadBound(data.moments[0]))
        # Those bounds are exact, so the codebook is at fault.
        context.improve_incumbent(context.incumbent, Effort.BEST)
        yield context.proven
    else:
        if not context.improve:  # a good codebook guides the bounds better
            context.improve_incumbent(context.incumbent, Effort.FAST)
        if len(data.rows) < _FEW_ROWS * k:
            yield from pairs.attempts()
        if d > _CHEAP_AXES:
            yield from pairs.attempts(most=1)
        if d > BOX_DIMENSIONS and (step := spectral_proof(data, k, context.effort)):
            yield context.offer(step)
        if d > _BOXES_FIRST:
            yield from pairs.attempts(most=1 if d <= _BOXES_SECOND else math.inf, keep=1)
            if moments := moment_proof(data, k, context.effort, context.proven):
                yield context.offer(moments)
        if d <= _BOXES_LATE and (bound := box_proof(context, trial=d > BOX_DIMENSIONS)):
            yield bound
    beatable = context.proven < context.incumbent_sse / (1.05 if d > BOX_DIMENSIONS else 1.5)
    if beatable or isinstance(context.proof, PairBound):
        yield from pairs.attempts()
    pairs.foresee()


class _Pairs:
    """The pair search's plans that are still worth trying."""

    def __init__(self, context: ProofContext) -> None:
        self._context, self._plans = context, list[Plan]()
        self._search: PairSearch | None = None
        self._bound, self._promise = 0.0, 1.0  # of the last plan that was tried

    def attempts(self, most: float = math.inf, keep: int = 0) -> Iterator[float]:
        """Try at most `most` more plans, and leave the last `keep` for later."""
        context = self._context
        if self._search is None:
            self._search = PairSearch(context.data, context.incumbent, context.effort)
            self._plans = list(self._search.plans)
            yield from map(context.offer, self._search.fallback_bounds())
        while len(self._plans) > keep and most > 0 and not self._outclassed():
            plan, bound, most = self._plans.pop(0), 0.0, most - 1
            if self._gives_up(self._bound, self._foreseen(plan), plan.work, doublings=2):
                return
            for number, step in enumerate(self._search.bounds(plan)):
                before, bound = bound, max(bound, context.offer(step))
                yield bound
                self._bound, self._promise = bound, plan.promise
                # From the third step on, each doubles the rounds.
                if number > 1 and self._gives_up(before, bound, plan.work * 2**number, doublings=1):
                    return

    def foresee(self) -> None:
        """Note what the best effort is forecast to prove."""
        if self._search is not None and self._bound:
            self._context.foresee(self._bound * self._search.best_promise() / self._promise)

    def _foreseen(self, plan: Plan) -> float:
        """Return the bound that `plan` should give, going by the last one tried."""
        return self._bound * plan.promise / self._promise

    def _gives_up(self, before: float, after: float, work: float, doublings: int) -> bool:
        """Drop the plans that are left, if this `work` gains little towards a far target."""
        context = self._context
        little = after - before < doublings * context.worthwhile * before
        dearest = max([after, *map(self._foreseen, self._plans)])
        if (
            futile := little
            and work > LEAST_WORK
            and context.out_of_reach(dearest, 2 * (after - before))
        ):
            self._plans.clear()
            context.gave_up |= isinstance(context.proof, PairBound)
        return futile

    def _outclassed(self) -> bool:
        """Return whether another kind of bound leads by more than the dearest plan could gain."""
        lead, foreseen = self._context.proven, _FORECAST_MARGIN * self._foreseen(self._plans[-1])
        return lead / 2 < foreseen < lead and not isinstance(self._context.proof, PairBound)
