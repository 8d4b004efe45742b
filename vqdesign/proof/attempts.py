"""Which bounds to try on a training set, and in what order."""

import math
from collections.abc import Iterator

from vqdesign.check.pairs import PairBound
from vqdesign.check.spread import SpreadBound
from vqdesign.effort import Effort
from vqdesign.proof.boxes.branching import box_proof
from vqdesign.proof.context import ProofContext
from vqdesign.proof.pairs.plan import Plan
from vqdesign.proof.pairs.search import PairSearch
from vqdesign.proof.scalar import scalar_proof
from vqdesign.proof.spectral import spectral_proof

# Up to these dimensions, boxes:
BOX_DIMENSIONS = 4  # always serve;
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
        if d <= _BOXES_LATE and (found := box_proof(context, trial=d > BOX_DIMENSIONS)):
            yield context.offer(*found)
    beatable = context.proven < context.incumbent_sse / (1.05 if d > BOX_DIMENSIONS else 1.5)
    if beatable or isinstance(context.proof, PairBound):
        yield from pairs.attempts()


class _Pairs:
    """The pair search's plans that are still worth trying."""

    def __init__(self, context: ProofContext) -> None:
        self._context, self._plans = context, list[Plan]()
        self._search: PairSearch | None = None

    def attempts(self, most: float = math.inf, keep: int = 0) -> Iterator[float]:
        """Try at most `most` more plans, and leave the last `keep` for later."""
        context = self._context
        if self._search is None:
            self._search = PairSearch(context.data, context.incumbent, context.effort)
            self._plans = list(self._search.plans)
            yield from map(context.offer, self._search.fallback_bounds())
        while len(self._plans) > keep and most > 0:
            plan, bound, most = self._plans.pop(0), 0.0, most - 1
            for step in self._search.bounds(plan):
                yield (bound := max(bound, context.offer(step)))
            # Another kind of bound may be ahead by more than the dearest plan could make up.
            foreseen = _FORECAST_MARGIN * bound * self._search.plans[-1].promise
            lead = context.proven * plan.promise
            if lead / 2 < foreseen < lead and not isinstance(context.proof, PairBound):
                self._plans.clear()
