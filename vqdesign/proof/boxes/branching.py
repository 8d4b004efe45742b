"""The search for a box proof: prices first, then branches on the codewords in a region."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.check.boxes import BoxBound, Branch, either_limit
from vqdesign.kernels.pool import map_items, using_threads
from vqdesign.proof.boxes.annealing import (
    COLDEST,
    HOTTEST,
    LAG,
    WIDEST_SLACK,
    anneal,
    is_coarse,
    is_feasible,
    is_outdated,
    suggest,
)
from vqdesign.proof.boxes.ground import Ground
from vqdesign.proof.boxes.netting import spread_sample
from vqdesign.proof.boxes.pricing import Pricer, PricerState, first_pricer
from vqdesign.proof.boxes.rounding_off import opened_cells
from vqdesign.proof.goal import Goal, GoalState

_DEEPEST = 32
_RETRIES = 2
_MOST_ROUNDS = 32
_MOST_PRICES = 1 << 24  # in one certificate
_BATCH = 4  # branches cut at once, for the threads
# Branching ends once doubling the work, or adding the first share of the budget if that is more,
# has not closed the second share of the gap.
_PATIENCE, _PROGRESS = 1 / 16, 1 / 16
_THOROUGH = 5e8  # the work after which the best search for a codebook is cheap beside it
_CENTRES = 128
_STEPS, _MARGIN = 10, 6  # sizes of a region for each radius of a cell, and those that it must span


@dataclass(frozen=True)
class TwigState:
    """A `Twig` and all below it, as a checkpoint holds them."""

    pricer: PricerState
    cut: "tuple[Floats, int, TwigState, TwigState] | None"
    retried: int
    aim: float


class _Growing(NamedTuple):
    """The checkpoint of `_grow`: what it changes, and the variables of its loop."""

    goal: GoalState
    trunk: TwigState
    each: float
    mark: tuple[float, float]


@dataclass(eq=False)
class Twig:
    """A branch under search, and the two that it was cut into."""

    pricer: Pricer
    cut: "tuple[Floats, int, Twig, Twig] | None" = None
    retried: int = 0
    aim: float = math.inf  # of its last search

    def leaves(self) -> "list[Twig]":
        return [*self.cut[2].leaves(), *self.cut[3].leaves()] if self.cut else [self]

    def split(self, region: Floats, count: int, aim: float) -> "tuple[Twig, Twig]":
        """Branch on whether `region` holds at most `count` codewords, or more."""
        few, many = (
            Twig(self.pricer.narrowed(one), aim=aim) for one in either_limit(region, count)
        )
        self.cut = region, count, few, many
        return few, many

    def snapshot(self) -> TwigState:
        cut = self.cut and (*self.cut[:2], self.cut[2].snapshot(), self.cut[3].snapshot())
        return TwigState(self.pricer.snapshot(), cut, self.retried, self.aim)

    def restore(self, state: TwigState) -> None:
        self.pricer.restore(state.pricer)
        self.retried, self.aim = state.retried, state.aim
        if state.cut:
            for child, own in zip(self.split(*state.cut[:2], self.aim), state.cut[2:], strict=True):
                child.restore(own)

    def harvest(self, enough: float) -> BoxBound | Branch:
        """Return the smallest proof here of the value `enough`."""
        if self.cut is None or self.pricer.proven >= enough:
            assert self.pricer.leaf is not None
            return self.pricer.leaf
        region, count, few, many = self.cut
        return Branch(region, count, few.harvest(enough), many.harvest(enough))


def box_proof(goal: Goal, trial: bool) -> tuple[BoxBound | Branch, Floats] | None:
    """Return the best proof found, if any, and the net points that its prices were set on.

    With `trial`, give up at once if even a rough cover would need too many boxes.
    """
    ground = Ground(goal.data, len(goal.codebook), goal.rival_sse)
    root = first_pricer(ground, goal.rival)
    if trial and not is_feasible(root, goal):
        return None
    anneal(root, goal)
    if is_outdated(root, goal) and goal.left > 0:
        return box_proof(goal, trial)
    if root.leaf is None:
        return None
    trunk = Twig(root)
    # Every branch needs a cover of its own, as fine as the root's or finer.
    return trunk.harvest(0.0 if is_coarse(root, goal) else _grow(trunk, goal)), ground.from_units(
        root.market.points
    )


def _grow(trunk: Twig, goal: Goal) -> float:
    """Cut the weakest branches in two for as long as that narrows the gap, whatever the target.

    Returns the value that every branch is proven to have.
    """
    ground, saved = trunk.pricer.ground, goal.checkpoint("branches", _Growing)
    # `each` is the work of a branch, and `mark` the gap and the work at the last progress.
    each, mark = goal.spent / 8, (math.inf, goal.spent)
    if resumed := saved.resume():
        goal.restore(resumed.goal)
        trunk.restore(resumed.trunk)
        each, mark = resumed.each, resumed.mark
    leaves = trunk.leaves()
    while not goal.refuted and len(leaves) * len(goal.data.rows) < _MOST_PRICES:
        hope = min(twig.pricer.hope for twig in leaves) * ground.sse
        if goal.sse - hope < (1 - _PROGRESS) * mark[0]:
            mark = goal.sse - hope, goal.spent
        aim = goal.aim(hope) / ground.sse
        weak = [twig for twig in leaves if twig.pricer.proven < aim]
        weak = sorted(weak, key=lambda twig: twig.pricer.hope)[:_BATCH]
        if not weak or goal.spent + 2 * each - mark[1] > max(_PATIENCE * goal.budget, mark[1]):
            break
        if not goal.affords(each * (2 * _BATCH + len(leaves) / 8)):
            break
        batches = [_next_tasks(twig, aim) for twig in weak]
        leaves = trunk.leaves()
        if not all(batches):
            break
        tasks = [task for batch in batches for task in batch]
        heat = min(max((goal.sse / ground.sse - trunk.pricer.hope) / 2, 10 * COLDEST), HOTTEST)
        work = sum(map_items(partial(_explore, goal, heat, aim), tasks))
        goal.spent, each = goal.spent + work, work / len(tasks)
        for pricer, _ in tasks:
            if pricer.hope * ground.sse < goal.target:
                suggest(pricer, goal, "best" if goal.spent > _THOROUGH else "normal")
        goal.show(hope, estimate=True)
        if saved.due:
            saved.offer(_Growing(goal.snapshot(), trunk.snapshot(), each, mark))
    pricers = [twig.pricer for twig in leaves]
    return _settle_all(pricers, goal) if trunk.cut or trunk.retried else trunk.pricer.proven


def _next_tasks(twig: Twig, aim: float) -> list[tuple[Pricer, int]]:
    """Cut a weak branch if that is needed and possible. Returns what to cool, and how carefully."""
    pricer, risen, twig.aim = twig.pricer, twig.aim < aim, aim
    if risen and pricer.smoothed > aim:
        return [(pricer, 1)]
    if len(pricer.limits) < _DEEPEST and (choice := _choose_region(pricer)):
        few, many = twig.split(*choice, aim)
        return [(few.pricer, 1), (many.pricer, 1)]
    twig.retried += 1  # whole codewords alone are open, so only the prices fall short
    return [(pricer, 3 * twig.retried)] if twig.retried <= _RETRIES else []


def _settle_all(pricers: list[Pricer], goal: Goal) -> float:
    """Bring what each branch has proven near to what the weakest may be worth."""
    unit = pricers[0].ground.sse
    least = min(max(pricer.smoothed, pricer.proven) for pricer in pricers)
    slack = min(max((goal.sse / unit - least) / 32, COLDEST), WIDEST_SLACK)
    wanted = min(goal.target / unit, least - slack)
    weak = [pricer for pricer in pricers if pricer.proven < wanted]

    def polish(pricer: Pricer) -> None:
        work = 0.0
        while pricer.proven < wanted and pricer.heat > slack and work < allowed:
            work += pricer.step(pricer.heat / 2, 2) + pricer.settle(pricer.heat / 4, allowed)

    allowed = goal.budget / 8 / max(len(weak), 1)
    map_items(polish, weak)
    return min(goal.target / unit, *(pricer.proven for pricer in pricers))


def _explore(goal: Goal, heat: float, aim: float, task: tuple[Pricer, int]) -> float:
    """Cool a new branch until it is proven or plainly must be cut again. Returns the work done."""
    (pricer, care), work, before = task, 0.0, -math.inf
    final, whole = goal.target / pricer.ground.sse, goal.sse / pricer.ground.sse
    with using_threads(1):
        if pricer.heat and care == 1:  # it goes on where it left off
            heat = min(heat, pricer.heat)
        for rounds in range(_MOST_ROUNDS):
            work += pricer.step(heat, 2 * care)
            # A branch that can meet the target now need not be cooled again as the aim rises.
            target = final if pricer.smoothed > final + LAG * heat else aim
            spare = whole - target
            room, change = pricer.smoothed - target, abs(pricer.smoothed - before)
            # Even where it cannot succeed, this finds the peaks on the regions' faces.
            slack = room / 4 if room > LAG * heat else heat / 4
            work += pricer.settle(min(slack, WIDEST_SLACK), max(goal.left, 1e8) / 64)
            moving = rounds > 0 and change > heat / 2
            short = room < (heat / 50 if heat < spare and care == 1 else -max(heat / 8, change))
            cold = heat < max(COLDEST, spare / 16 / care)
            ended = rounds > 0 and not moving and (short or cold)
            if pricer.proven >= target or ended or work > goal.left / (2 * _BATCH):
                break
            heat, before = heat if moving else heat / 2, pricer.smoothed
    return work


def _choose_region(pricer: Pricer) -> tuple[Floats, int] | None:
    """Return a cube that holds a fractional number of codewords, and that number rounded down.

    The number should stay fractional while the cube grows or shrinks, or the codewords would
    escape both limits by moving just across a face.
    """
    points, opened, radii = opened_cells(pricer.ground, pricer.market)
    centres, sizes = spread_sample(opened, _CENTRES), 6 * _STEPS
    reaches = np.max([np.abs(column - column[centres, None]) for column in points.T], axis=0)
    steps = (reaches * (_STEPS / radii[centres, None])).clip(None, sizes).astype(np.int64)
    slots = (steps + (sizes + 1) * np.arange(len(centres))[:, None]).ravel()
    rings = np.bincount(slots, np.tile(opened, len(centres)), len(centres) * (sizes + 1))
    held = np.pad(rings.reshape(len(centres), -1).cumsum(axis=1), ((0, 0), (_MARGIN, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(held[:, :-1], 2 * _MARGIN + 1, axis=1)
    counts = np.floor(windows[:, :, _MARGIN])
    over = (windows[:, :, :_MARGIN] - counts[:, :, None]).clip(0).sum(axis=2)
    under = (counts[:, :, None] + 1 - windows[:, :, _MARGIN + 1 :]).clip(0).sum(axis=2)
    # Nothing escapes from a group that lies apart, however many codewords it has.
    beyond = windows[:, 2 * _STEPS :, _MARGIN] - windows[:, : -2 * _STEPS, 0]
    scores = np.minimum(over, under)[:, : -2 * _STEPS]
    scores *= np.where(beyond < 0.02, 2, 1 / (1 + counts[:, : -2 * _STEPS] / 2))
    row, size = divmod(int(scores.argmax()), scores.shape[1])
    centre, half = points[centres[row]], (size + 1) * radii[centres[row]] / _STEPS
    region = pricer.ground.from_units(np.array([centre - half, centre + half]))
    usable = scores[row, size] > 0.02 and (region[0] < region[1]).all()
    return (region, int(counts[row, size])) if usable else None
