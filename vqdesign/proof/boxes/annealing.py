"""Solve the root's dual by annealing: lower the smoothing's temperature as the multipliers settle.

The coreset gets finer as the temperature falls, and the fractional solution is rounded now and then
to improve the incumbent. Bounds and temperatures are shares of the coreset's reference SSE.
"""

from typing import NamedTuple

import numpy as np

from vqdesign.effort import Effort
from vqdesign.proof.boxes.dual import DualSolver, SolverState
from vqdesign.proof.boxes.lp_rounding import round_solution
from vqdesign.proof.context import ContextState, ProofContext

MAX_TEMPERATURE = 0.2
MIN_TEMPERATURE = 2e-6  # float32 savings are too rough for less
LAG = 0.3  # temperatures by which the proven bound trails the smoothed, besides the boxes' slack
WIDEST_SLACK = 0.25
_COOLING = 0.7
_MOST_HOLDS = 24
_QUENCH_LOSS = 0.003  # the most that cooling too fast seems to cost
_MANY_CODEWORDS = 32
_NEGLIGIBLE_WORK = 2e8


class _Cooling(NamedTuple):
    """The checkpoint of `_cool`: what it changes, and the variables of its loop."""

    context: ContextState
    depth: int
    root: SolverState
    variables: tuple[float, float, int, int, bool]


def anneal(root: DualSolver, context: ProofContext) -> None:
    """Find the best multipliers that need no branching."""
    _cool(root, context, MAX_TEMPERATURE, 1)
    # Fast cooling can freeze short of the optimum, so cool more slowly while that pays.
    for thoroughness in (3, 9, 27):
        unit = root.coreset.sse
        if root.proven * unit >= context.target or context.refuted or is_coarse(root, context):
            return
        aim, before = context.aim(root.estimate * unit) / unit, root.proven
        near = aim - root.estimate < _QUENCH_LOSS or context.spent < _NEGLIGIBLE_WORK
        if not near or not context.affords(4 * context.spent):
            return
        _cool(root, context, min(max(30 * root.temperature, 0.003), MAX_TEMPERATURE), thoroughness)
        if aim - root.proven > 0.75 * (aim - before):
            return


def is_coarse(root: DualSolver, context: ProofContext) -> bool:
    """Return whether the work left is too little for boxes that would prove a higher bound."""
    gap = context.sse / root.coreset.sse - root.proven
    return not context.affords(8 * root.certify_work(max(gap / 4, MIN_TEMPERATURE)))


def is_outdated(root: DualSolver, context: ProofContext) -> bool:
    """Return whether a far better codebook has shown the solver's units to be too coarse."""
    return context.incumbent_sse < root.coreset.sse / 2


def is_feasible(root: DualSolver, context: ProofContext) -> bool:
    """Return whether a rough cover at the first multipliers leaves work for a finer one."""
    allowed = context.budget / (2 if context.data.d <= 10 else 16)  # beyond that, it seldom passes
    context.spent += root.probe(WIDEST_SLACK, allowed)
    return root.certify_work(WIDEST_SLACK) < allowed


def try_rounding(solver: DualSolver, context: ProofContext, effort: Effort = Effort.NORMAL) -> bool:
    """Round the fractional solution and search on from it, unless that has had its share of work.

    Returns whether it did.
    """
    if context.spent_searching > context.spent / (3 + context.failures / 8):
        return False
    start, candidates = round_solution(solver.coreset, solver.iterate, context.searches)
    if context.failures % 4 and len(start) >= _MANY_CODEWORDS:
        # A new start is seldom better everywhere at once, so keep most of the incumbent.
        centre, count = start[context.searches % len(start)], len(start) // 4
        kept, new = (
            codewords[np.argsort(np.square(codewords - centre).sum(axis=1), kind="stable")]
            for codewords in (context.incumbent, start)
        )
        start = np.vstack([new[:count], kept[count:]])
    context.improve_incumbent(start, effort, candidates)
    return True


def _cool(root: DualSolver, context: ProofContext, temperature: float, thoroughness: int) -> None:
    """Ascend at falling temperatures, until the target is proven or the bound stalls.

    `thoroughness` multiplies the steps of a round. A round holds the temperature while the bound
    moves.
    """
    coreset, saved = root.coreset, context.checkpoint(f"cooling{thoroughness}", _Cooling)
    caution, rounds, holds, last = 0.95, 0, 0, False
    if resumed := saved.resume():
        context.restore(resumed.context)
        coreset.restore(resumed.depth)
        root.restore(resumed.root)
        temperature, caution, rounds, holds, last = resumed.variables

    def state(finished: bool) -> _Cooling:
        variables = temperature, caution, rounds, holds, finished
        return _Cooling(context.snapshot(), coreset.depth, root.snapshot(), variables)

    while (
        not last and root.proven * coreset.sse < context.target and not is_outdated(root, context)
    ):
        context.spent += coreset.refine(temperature / 2)
        root.hints = np.vstack([root.hints, coreset.to_units(context.incumbent)])
        before = root.smoothed if root.temperature else context.incumbent_sse / coreset.sse
        context.spent += (work := root.step(temperature, thoroughness))
        # Cooling now would freeze multipliers that are still on their way.
        moving = abs(root.smoothed - before) > temperature and holds < _MOST_HOLDS
        rounds += 1
        target = context.target / coreset.sse
        gap = context.incumbent_sse / coreset.sse - root.estimate
        if (
            temperature < gap
            and root.estimate - target < context.epsilon / 3
            and try_rounding(root, context)
        ):
            target = context.target / coreset.sse
        gap, room = context.sse / coreset.sse - root.estimate, root.smoothed - target
        stalled = rounds > 2 and target - root.estimate > temperature / 2 and temperature < gap / 8
        coldest = temperature < max(MIN_TEMPERATURE, min(context.epsilon, 1) / 100)
        # Where the boxes must stay coarse, finer multipliers would be wasted.
        coarse = (
            root.estimate - root.smoothed < temperature
            and root.certify_work(3 * temperature) > context.left
        )
        last = ((stalled or coldest or coarse) and not moving) or not context.affords(4 * work)
        if room > 1.3 * temperature:
            slack = caution * (room + coreset.level.inner_error / 2 - LAG * temperature)
            caution = 0.85 * caution
            last |= not _certify(root, context, slack)
        elif last:
            _certify(root, context, max(temperature / 2, -room / 16))
        elif not coreset.level.inner_error and root.certify_work(temperature / 2) < work / 2 + 2e7:
            _certify(root, context, temperature / 2)  # this finds the peaks that climbing misses
        context.show(max(root.proven, root.smoothed - temperature) * coreset.sse, estimate=True)
        temperature, holds = (temperature, holds + 1) if moving else (temperature * _COOLING, holds)
        saved.offer(state(last))
    saved.settle(state(True))


def _certify(root: DualSolver, context: ProofContext, slack: float) -> bool:
    """Certify with this slack, or as near to it as the work allows. Returns whether it did."""
    slack, reached = min(slack, WIDEST_SLACK), 2 * WIDEST_SLACK
    while reached > slack:
        # The checker will need about as much again.
        allowed, step = max(context.left, context.budget / 4) / 3, slack
        while step < WIDEST_SLACK and root.certify_work(step) > allowed:
            step = min(1.1 * step, WIDEST_SLACK)
        if step > max(reached / 1.25, slack) or root.proven * root.coreset.sse >= context.target:
            context.exhausted = True
            return False
        context.spent += root.certify(step, allowed)
        reached = step
    return True
