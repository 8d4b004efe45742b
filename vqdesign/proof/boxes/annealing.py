"""Solve the root's dual by annealing: lower the smoothing's temperature as the multipliers settle.

The coreset gets finer as the temperature falls, and the fractional solution is rounded now and then
to improve the incumbent. Bounds and temperatures are shares of the coreset's reference SSE.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from vqdesign.effort import Effort
from vqdesign.proof.boxes.coreset import MultilevelCoreset
from vqdesign.proof.boxes.dual import DualSolver, SolverState, root_solver
from vqdesign.proof.boxes.lattice import LatticeSolver, suits_lattice
from vqdesign.proof.boxes.lp_rounding import round_solution
from vqdesign.proof.context import BOX_DIMENSIONS, LEAST_WORK, ContextState, ProofContext

MAX_TEMPERATURE = 0.2
MIN_TEMPERATURE = 2e-6  # float32 savings are too rough for less
LAG = 0.3  # temperatures by which the proven bound trails the smoothed, besides the boxes' slack
WIDEST_SLACK = 0.25
_COOLING, _QUICK_COOLING = 0.7, 0.5
_LEAST_ROOM = 0.8  # temperatures above the target, from which a cover costs less than another round
_MOST_HOLDS = 24
_QUENCH_LOSS = 0.003  # the most that cooling too fast seems to cost
_MANY_CODEWORDS = 32
_NEGLIGIBLE_WORK = 2e8
_OVERDRAFT = 2  # budgets that a last cover may take, if that proves epsilon
_PILOT = 12  # a first cover costs this many times less than the one that it measures for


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
        futile = (
            4 * context.spent > LEAST_WORK
            and context.worthwhile > _QUENCH_LOSS
            and context.out_of_reach(root.estimate * unit, _QUENCH_LOSS * unit)
        )
        if futile or not near or not context.affords(4 * context.spent):
            return
        _cool(root, context, min(max(30 * root.temperature, 0.003), MAX_TEMPERATURE), thoroughness)
        if aim - root.proven > 0.75 * (aim - before):
            return


def is_coarse(root: DualSolver, context: ProofContext) -> bool:
    """Return whether boxes that would prove a higher bound cost too much."""
    gap = context.sse / root.coreset.sse - root.proven
    return context.gave_up or not context.affords(
        8 * root.certify_work(max(gap / 4, MIN_TEMPERATURE))
    )


def is_outdated(root: DualSolver, context: ProofContext) -> bool:
    """Return whether a far better codebook has shown the solver's units to be too coarse."""
    return context.incumbent_sse < root.coreset.sse / 2


def cheapest_root(coreset: MultilevelCoreset, context: ProofContext) -> DualSolver | None:
    """Return the solver whose covers cost least, if a rough one leaves work for a finer one."""
    d, best = context.data.d, None
    allowed = context.budget / (2 if d <= 10 else 16)  # beyond that, it seldom passes
    for kind in (LatticeSolver, DualSolver) if suits_lattice(coreset) else (DualSolver,):
        root = root_solver(coreset, context.incumbent, kind)
        context.spent += root.probe(WIDEST_SLACK, allowed)
        if root.certify_work(WIDEST_SLACK) < allowed:
            # Boxes are walked twice, and their work grows faster as the slack shrinks.
            best, allowed = root, root.certify_work(WIDEST_SLACK) / 4
    return best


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
    # In few dimensions, a second cover costs more than a somewhat finer first one.
    caution, lag = (0.95, LAG) if context.data.d > BOX_DIMENSIONS else (0.85, 1.5 * LAG)
    rounds, holds, last = 0, 0, False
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
            and (root.estimate < target or context.failures < 2)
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
        # A dear cover waits while one more round would save more, by allowing it more slack.
        early = (
            not last
            and context.data.d > BOX_DIMENSIONS
            and room > 0
            and root.certify_work(room) > max(6 * work * room / temperature, LEAST_WORK)
        )
        if room > _LEAST_ROOM * temperature and not early:
            slack = caution * (room + coreset.level.inner_error / 2 - lag * temperature)
            caution = 0.85 * caution
            last |= not _certify(root, context, slack)
        elif last:
            _certify(root, context, max(temperature / 2, -room / 16))
        elif not coreset.level.inner_error and root.certify_work(temperature / 2) < work / 2 + 2e7:
            _certify(root, context, temperature / 2)  # this finds the peaks that climbing misses
        context.show(max(root.proven, root.smoothed - temperature) * coreset.sse, estimate=True)
        # A bound that has settled above the target only waits for a lower temperature.
        settled = 0 < room < temperature and abs(root.smoothed - before) < room / 4
        cooling = _QUICK_COOLING if settled else _COOLING
        temperature, holds = (temperature, holds + 1) if moving else (temperature * cooling, holds)
        saved.offer(state(last))
    saved.settle(state(True))


def _certify(root: DualSolver, context: ProofContext, slack: float) -> bool:
    """Certify with this slack, or as near to it as is worth the work. Returns whether it did."""
    slack, reached, unit = min(slack, WIDEST_SLACK), 2 * WIDEST_SLACK, root.coreset.sse
    while reached > slack and root.proven * unit < context.target:
        allowed = max(_cover_work(context, context.left), _finishing_work(root, context, slack))
        work = min(_worthwhile_work(root, context, slack, reached, allowed), allowed)
        step = root.affordable_slack(slack, WIDEST_SLACK, work)
        useless = step > max(min(reached / 1.15, root.smoothed - root.proven), slack)
        if context.gave_up or useless:
            context.exhausted |= not context.gave_up
            last, most = root.last_cover[0], _cover_work(context, context.best_budget)
            gain = last - root.affordable_slack(MIN_TEMPERATURE, last, most)
            context.foresee(min(root.proven + gain, root.smoothed) * unit)
            return False
        dear = context.data.d > BOX_DIMENSIONS and root.certify_work(step) > LEAST_WORK
        if pilot := dear and root.leaf is None:  # the forecast of the work is still rough
            step = root.affordable_slack(slack, WIDEST_SLACK, root.certify_work(step) / _PILOT)
        context.spent += root.certify(step, allowed)
        reached = step
        if pilot:  # it shows most of what is lost besides the slack; a finer cover finds more
            slack = min(slack, max(0.85 * (root.proven + step - context.target / unit), slack / 2))
    return reached <= slack


def _worthwhile_work(
    root: DualSolver, context: ProofContext, slack: float, reached: float, allowed: float
) -> float:
    """Return the work for a cover: all that is `allowed`, unless the target is far out of reach.

    Then it is the least at which twice as much gains little, and the search gives up if the slack
    already `reached` is about as fine.
    """
    slack_for, unit = partial(root.affordable_slack, slack, WIDEST_SLACK), root.coreset.sse
    finest, work = slack_for(allowed), max(context.spent, LEAST_WORK)
    if not context.out_of_reach((root.smoothed - finest) * unit, finest / 2 * unit):
        return allowed
    context.gave_up |= slack_for(work) > max(slack, reached - context.worthwhile)
    while slack_for(work) - slack_for(2 * work) > context.worthwhile:
        work *= 2
    return work


def _finishing_work(root: DualSolver, context: ProofContext, slack: float) -> float:
    """Return the work that a cover may overdraw to, if it is forecast to prove the target, or 0.

    Above 4 dimensions nothing follows it, and falling just short would waste all the work so far.
    """
    if context.data.d <= BOX_DIMENSIONS or root.leaf is None or context.left <= 0:
        return 0.0
    proves = (root.proven + root.last_cover[0] - slack) * root.coreset.sse >= context.target
    most = _OVERDRAFT * context.budget
    return most if proves and root.certify_work(slack) <= most else 0.0


def _cover_work(context: ProofContext, left: float) -> float:
    """Return what one cover may take of the work `left`. The checker needs about as much again."""
    share = 0.7 if context.data.d > BOX_DIMENSIONS else 1 / 3  # branching has a use for the rest
    return share * max(left, context.budget / 12 / share)
