"""Cool the softmax until the bound meets the target or stalls, improving the codebook too."""

from typing import NamedTuple

import numpy as np

from vqdesign.proof.boxes.pricing import Pricer, PricerState
from vqdesign.proof.boxes.rounding_off import round_off
from vqdesign.proof.goal import Goal, GoalState

HOTTEST = 0.2
COLDEST = 2e-6  # float32 gains are too rough for less
LAG = 0.3  # heats by which the proven bound trails the smoothed one, besides the boxes' slack
WIDEST_SLACK = 0.25
_COOLING = 0.7
_MOST_HOLDS = 24
_FROZEN = 0.003  # the most that cooling too fast seems to cost
_MANY_CODEWORDS = 32
_TRIFLE = 2e8  # work


class _Cooling(NamedTuple):
    """The checkpoint of `_cool`: what it changes, and the variables of its loop."""

    goal: GoalState
    depth: int
    root: PricerState
    variables: tuple[float, float, int, int, bool]


def anneal(root: Pricer, goal: Goal) -> None:
    """Find the best prices that need no branching."""
    _cool(root, goal, HOTTEST, 1)
    # Fast cooling can freeze short of the best prices and codebook, so cool slower while it pays.
    for care in (3, 9, 27):
        unit = root.ground.sse
        if root.proven * unit >= goal.target or goal.refuted or is_coarse(root, goal):
            return
        aim, before = goal.aim(root.hope * unit) / unit, root.proven
        near = aim - root.hope < _FROZEN or goal.spent < _TRIFLE
        if not near or not goal.affords(4 * goal.spent):
            return
        _cool(root, goal, min(max(30 * root.heat, 0.003), HOTTEST), care)
        if aim - root.proven > 0.75 * (aim - before):
            return


def is_coarse(root: Pricer, goal: Goal) -> bool:
    """Return whether the work left is too little for boxes that would show a better price."""
    gap = goal.sse / root.ground.sse - root.proven
    return not goal.affords(8 * root.settling_work(max(gap / 4, COLDEST)))


def is_outdated(root: Pricer, goal: Goal) -> bool:
    """Return whether a far better codebook has shown the pricer's units to be too coarse."""
    return goal.rival_sse < root.ground.sse / 2


def is_feasible(root: Pricer, goal: Goal) -> bool:
    """Return whether a rough cover at the first prices would leave room for a finer one."""
    allowed = goal.budget / (2 if goal.data.d <= 10 else 16)  # beyond that, it seldom passes
    goal.spent += root.probe(WIDEST_SLACK, allowed)
    return root.settling_work(WIDEST_SLACK) < allowed


def suggest(pricer: Pricer, goal: Goal, effort: str = "normal") -> bool:
    """Search for a codebook near the opened points, unless that has had its share of the work."""
    if goal.spent_searching > goal.spent / (3 + goal.failures / 8):
        return False
    start, candidates = round_off(pricer.ground, pricer.market, goal.searches)
    if goal.failures % 4 and len(start) >= _MANY_CODEWORDS:
        # A new start is seldom better everywhere at once, so keep most of the rival.
        centre, count = start[goal.searches % len(start)], len(start) // 4
        kept, new = (
            words[np.argsort(np.square(words - centre).sum(axis=1), kind="stable")]
            for words in (goal.rival, start)
        )
        start = np.vstack([new[:count], kept[count:]])
    goal.search(start, effort, candidates)
    return True


def _cool(root: Pricer, goal: Goal, heat: float, care: int) -> None:
    ground, saved = root.ground, goal.checkpoint(f"cooling{care}", _Cooling)
    caution, rounds, holds, last = 0.95, 0, 0, False
    if resumed := saved.resume():
        goal.restore(resumed.goal)
        ground.restore(resumed.depth)
        root.restore(resumed.root)
        heat, caution, rounds, holds, last = resumed.variables

    def state(finished: bool) -> _Cooling:
        variables = heat, caution, rounds, holds, finished
        return _Cooling(goal.snapshot(), ground.depth, root.snapshot(), variables)

    while not last and root.proven * ground.sse < goal.target and not is_outdated(root, goal):
        goal.spent += ground.resolve(heat / 2)
        root.hints = np.vstack([root.hints, ground.to_units(goal.rival)])
        before = root.smoothed if root.heat else goal.rival_sse / ground.sse
        goal.spent += (work := root.step(heat, care))
        # Cooling now would freeze prices that are still on their way.
        moving = abs(root.smoothed - before) > heat and holds < _MOST_HOLDS
        rounds += 1
        target, gap = goal.target / ground.sse, goal.rival_sse / ground.sse - root.hope
        if heat < gap and root.hope - target < goal.epsilon / 3 and suggest(root, goal):
            target = goal.target / ground.sse
        gap, room = goal.sse / ground.sse - root.hope, root.smoothed - target
        stalled = rounds > 2 and target - root.hope > heat / 2 and heat < gap / 8
        coldest = heat < max(COLDEST, min(goal.epsilon, 1) / 100)
        # Where the boxes must stay coarse, finer prices would be wasted.
        coarse = root.hope - root.smoothed < heat and root.settling_work(3 * heat) > goal.left
        last = ((stalled or coldest or coarse) and not moving) or not goal.affords(4 * work)
        if room > 1.3 * heat:
            slack, caution = caution * (room + ground.level.hidden / 2 - LAG * heat), 0.85 * caution
            last |= not _settle(root, goal, slack)
        elif last:
            _settle(root, goal, max(heat / 2, -room / 16))
        elif not ground.level.hidden and root.settling_work(heat / 2) < work / 2 + 2e7:
            _settle(root, goal, heat / 2)  # this finds the peaks that climbing misses
        goal.show(max(root.proven, root.smoothed - heat) * ground.sse, estimate=True)
        heat, holds = (heat, holds + 1) if moving else (heat * _COOLING, holds)
        saved.offer(state(last))
    saved.settle(state(True))


def _settle(root: Pricer, goal: Goal, slack: float) -> bool:
    """Settle with this slack, or as near to it as the work allows. Returns whether it got there."""
    slack, reached = min(slack, WIDEST_SLACK), 2 * WIDEST_SLACK
    while reached > slack:
        # The checker will need about as much again.
        allowed, step = max(goal.left, goal.budget / 4) / 3, slack
        while step < WIDEST_SLACK and root.settling_work(step) > allowed:
            step = min(1.1 * step, WIDEST_SLACK)
        if step > max(reached / 1.25, slack) or root.proven * root.ground.sse >= goal.target:
            goal.exhausted = True
            return False
        goal.spent += root.settle(step, allowed)
        reached = step
    return True
