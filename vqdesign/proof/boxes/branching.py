"""Branch and bound for the box bound: solve the root's dual, then branch where a gap is left.

A region that holds a fractional number of codewords, say 2.5, has either at most 2 or at least 3.
Each case adds a limit to the relaxation and gets its own dual, and the lesser bound holds. The
weakest nodes are split first. Bounds are shares of the coreset's reference SSE.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.check.boxes import BoxBound, BranchedBound, either_limit
from vqdesign.check.lattice import LatticeBound
from vqdesign.effort import Effort
from vqdesign.kernels.pool import map_items, using_threads
from vqdesign.proof.boxes.annealing import (
    LAG,
    MAX_TEMPERATURE,
    MIN_TEMPERATURE,
    WIDEST_SLACK,
    anneal,
    cheapest_root,
    is_coarse,
    is_outdated,
    try_rounding,
)
from vqdesign.proof.boxes.column_generation import spread_sample
from vqdesign.proof.boxes.coreset import MultilevelCoreset
from vqdesign.proof.boxes.dual import DualSolver, SolverState, root_solver
from vqdesign.proof.boxes.lp_rounding import opened_cells
from vqdesign.proof.context import LEAST_WORK, ContextState, ProofContext, doublings

_DEEPEST = 32
_RETRIES = 2
_MOST_ROUNDS = 32
_MOST_MULTIPLIERS = 1 << 24  # in one certificate
_BATCH = 4  # branches cut at once, for the threads
# Branching ends once doubling the work, or adding the first share of the budget if that is more,
# has not closed the second share of the gap.
_PATIENCE, _PROGRESS = 1 / 16, 1 / 16
_THOROUGH = 5e8  # the work after which the best search for a codebook is cheap beside it
_CENTRES = 128
_STEPS, _MARGIN = 10, 6  # sizes of a region for each radius of a cell, and those that it must span


@dataclass(frozen=True)
class NodeState:
    """A `BranchNode` and all below it, as a checkpoint holds them."""

    solver: SolverState
    cut: "tuple[Floats, int, NodeState, NodeState] | None"
    retried: int
    aim: float


class _Branching(NamedTuple):
    """The checkpoint of `_branch_and_bound`: what it changes, and its loop's variables."""

    context: ContextState
    root_node: NodeState
    each: float
    mark: tuple[float, float]
    doubled: tuple[float, float]


@dataclass(eq=False)
class BranchNode:
    """A node of the search tree. `cut` is its region, the count, and its two children."""

    solver: DualSolver
    cut: "tuple[Floats, int, BranchNode, BranchNode] | None" = None
    retried: int = 0
    aim: float = math.inf  # of its last search

    def leaves(self) -> "list[BranchNode]":
        return [*self.cut[2].leaves(), *self.cut[3].leaves()] if self.cut else [self]

    def split(self, region: Floats, count: int, aim: float) -> "tuple[BranchNode, BranchNode]":
        """Branch on whether `region` holds at most `count` codewords, or more."""
        few, many = (
            BranchNode(self.solver.narrowed(one), aim=aim) for one in either_limit(region, count)
        )
        self.cut = region, count, few, many
        return few, many

    def snapshot(self) -> NodeState:
        cut = self.cut and (*self.cut[:2], self.cut[2].snapshot(), self.cut[3].snapshot())
        return NodeState(self.solver.snapshot(), cut, self.retried, self.aim)

    def restore(self, state: NodeState) -> None:
        self.solver.restore(state.solver)
        self.retried, self.aim = state.retried, state.aim
        if state.cut:
            for child, own in zip(self.split(*state.cut[:2], self.aim), state.cut[2:], strict=True):
                child.restore(own)

    def extract_proof(self, enough: float) -> BoxBound | BranchedBound:
        """Return the smallest step here that proves the bound `enough`."""
        if self.cut is None or self.solver.proven >= enough:
            assert isinstance(self.solver.leaf, BoxBound)
            return self.solver.leaf
        region, count, few, many = self.cut
        return BranchedBound(region, count, few.extract_proof(enough), many.extract_proof(enough))


def box_proof(context: ProofContext, trial: bool) -> float | None:
    """Offer the best proof found, if any, and return its bound.

    With `trial`, a lattice may replace the boxes, and it gives up at once if both cost too much.
    """
    coreset = MultilevelCoreset(context.data, len(context.codebook), context.incumbent_sse)
    root = cheapest_root(coreset, context) if trial else root_solver(coreset, context.incumbent)
    if root is None:
        return None
    context.gave_up = False  # an earlier bound's search may have
    anneal(root, context)
    if is_outdated(root, context) and context.left > 0:
        return box_proof(context, trial)
    if root.leaf is None:
        return None
    if isinstance(step := root.leaf, LatticeBound):  # the checker's own scan found its level
        bound = step.bound_from(step.level, context.data.weights, context.data.d, coreset.k)
        return context.keep(step, bound, coreset.from_units(root.iterate.points))
    root_node = BranchNode(root)
    # Every branch needs a cover of its own, as fine as the root's or finer.
    enough = 0.0 if is_coarse(root, context) else _branch_and_bound(root_node, context)
    return context.offer(root_node.extract_proof(enough), coreset.from_units(root.iterate.points))


def _branch_and_bound(root_node: BranchNode, context: ProofContext) -> float:
    """Split the weakest nodes for as long as that narrows the gap, whatever the target.

    Returns the bound that is proven for every node.
    """
    coreset, saved = root_node.solver.coreset, context.checkpoint("branches", _Branching)
    # `each` is the work of a branch, and `mark` the gap and the work at the last progress.
    each, mark = context.spent / 8, (math.inf, context.spent)
    # The estimate and the work when that last doubled.
    doubled = root_node.solver.estimate * coreset.sse, max(context.spent, LEAST_WORK)
    if resumed := saved.resume():
        context.restore(resumed.context)
        root_node.restore(resumed.root_node)
        each, mark, doubled = resumed.each, resumed.mark, resumed.doubled
    leaves = root_node.leaves()
    while not context.refuted and len(leaves) * len(context.data.rows) < _MOST_MULTIPLIERS:
        estimate = min(node.solver.estimate for node in leaves) * coreset.sse
        if context.sse - estimate < (1 - _PROGRESS) * mark[0]:
            mark = context.sse - estimate, context.spent
        if context.spent > 2 * doubled[1]:
            if _gives_up(context, estimate, estimate - doubled[0], doubled[1]):
                break
            doubled = estimate, context.spent
        aim = context.aim(estimate) / coreset.sse
        weak = [node for node in leaves if node.solver.proven < aim]
        weak = sorted(weak, key=lambda node: node.solver.estimate)[:_BATCH]
        patience = max(_PATIENCE * context.budget, mark[1])
        if not weak or context.spent + 2 * each - mark[1] > patience:
            break
        if not context.affords(each * (2 * _BATCH + len(leaves) / 8)):
            break
        batches = [_next_tasks(node, aim) for node in weak]
        leaves = root_node.leaves()
        if not all(batches):
            break
        tasks = [task for batch in batches for task in batch]
        gap = context.sse / coreset.sse - root_node.solver.estimate
        temperature = min(max(gap / 2, 10 * MIN_TEMPERATURE), MAX_TEMPERATURE)
        work = sum(map_items(partial(_explore, context, temperature, aim), tasks))
        context.spent, each = context.spent + work, work / len(tasks)
        for solver, _ in tasks:
            if solver.estimate * coreset.sse < context.target:
                try_rounding(
                    solver, context, Effort.BEST if context.spent > _THOROUGH else Effort.NORMAL
                )
        context.show(estimate, estimate=True)
        if saved.due:
            saved.offer(_Branching(context.snapshot(), root_node.snapshot(), each, mark, doubled))
    if root_node.cut or root_node.retried:
        return _certify_all([node.solver for node in leaves], context)
    return root_node.solver.proven


def _gives_up(context: ProofContext, estimate: float, gain: float, before: float) -> bool:
    """Return whether to stop, since the work from `before` on gained little, and too slowly."""
    gain = max(gain, 0) / max(doublings(before, context.spent) - 1, 1)
    # The first doublings close about twice the share of the gap that later ones do.
    gap = max(context.incumbent_sse - estimate, MIN_TEMPERATURE * estimate)
    shares = [1 - gain / (gap + gain) / 2] * doublings(context.spent, context.best_budget)
    context.foresee(context.incumbent_sse - math.prod(shares, start=gap))
    context.gave_up = gain < context.worthwhile * estimate and context.out_of_reach(
        estimate, gain * doublings(context.spent, context.budget)
    )
    return context.gave_up


def _next_tasks(node: BranchNode, aim: float) -> list[tuple[DualSolver, int]]:
    """Split a weak node if needed and possible. Returns what to solve, and how thoroughly."""
    solver, risen, node.aim = node.solver, node.aim < aim, aim
    if risen and solver.smoothed > aim:
        return [(solver, 1)]
    if len(solver.limits) < _DEEPEST and (choice := _choose_region(solver)):
        few, many = node.split(*choice, aim)
        return [(few.solver, 1), (many.solver, 1)]
    node.retried += 1  # whole codewords alone are open, so only the multipliers fall short
    return [(solver, 3 * node.retried)] if node.retried <= _RETRIES else []


def _certify_all(solvers: list[DualSolver], context: ProofContext) -> float:
    """Bring each node's proven bound near to the weakest node's estimate. Returns the least."""
    unit = solvers[0].coreset.sse
    least = min(max(solver.smoothed, solver.proven) for solver in solvers)
    slack = (context.sse / unit - least) / (8 if context.gave_up else 32)
    slack = min(max(slack, MIN_TEMPERATURE), WIDEST_SLACK)
    wanted = min(context.target / unit, least - slack)
    weak = [solver for solver in solvers if solver.proven < wanted]

    def polish(solver: DualSolver) -> None:
        work = 0.0
        while solver.proven < wanted and solver.temperature > slack and work < allowed:
            work += solver.step(solver.temperature / 2, 2) + solver.certify(
                solver.temperature / 4, allowed
            )

    allowed = context.budget / 8 / max(len(weak), 1)
    map_items(polish, weak)
    return min(context.target / unit, *(solver.proven for solver in solvers))


def _explore(
    context: ProofContext, temperature: float, aim: float, task: tuple[DualSolver, int]
) -> float:
    """Anneal a node until it is proven or plainly must be split again. Returns the work done."""
    (solver, thoroughness), work, before = task, 0.0, -math.inf
    final, whole = context.target / solver.coreset.sse, context.sse / solver.coreset.sse
    with using_threads(1):
        if solver.temperature and thoroughness == 1:  # it goes on where it left off
            temperature = min(temperature, solver.temperature)
        for rounds in range(_MOST_ROUNDS):
            work += solver.step(temperature, 2 * thoroughness)
            # A branch that can meet the target now need not be cooled again as the aim rises.
            target = final if solver.smoothed > final + LAG * temperature else aim
            spare = whole - target
            room, change = solver.smoothed - target, abs(solver.smoothed - before)
            # Even where it cannot succeed, this finds the peaks on the regions' faces.
            slack = room / 4 if room > LAG * temperature else temperature / 4
            work += solver.certify(min(slack, WIDEST_SLACK), max(context.left, 1e8) / 64)
            moving = rounds > 0 and change > temperature / 2
            short = room < (
                temperature / 50
                if temperature < spare and thoroughness == 1
                else -max(temperature / 8, change)
            )
            cold = temperature < max(MIN_TEMPERATURE, spare / 16 / thoroughness)
            ended = rounds > 0 and not moving and (short or cold)
            if solver.proven >= target or ended or work > context.left / (2 * _BATCH):
                break
            temperature, before = temperature if moving else temperature / 2, solver.smoothed
    return work


def _choose_region(solver: DualSolver) -> tuple[Floats, int] | None:
    """Return a cube that holds a fractional number of codewords, and that number rounded down.

    The number should stay fractional while the cube grows or shrinks, or the codewords would
    escape both limits by moving just across a face.
    """
    points, opened, radii = opened_cells(solver.coreset, solver.iterate)
    centres, sizes = spread_sample(opened, _CENTRES), 6 * _STEPS
    distances = np.max([np.abs(column - column[centres, None]) for column in points.T], axis=0)
    steps = (distances * (_STEPS / radii[centres, None])).clip(None, sizes).astype(np.int64)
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
    region = solver.coreset.from_units(np.array([centre - half, centre + half]))
    usable = scores[row, size] > 0.02 and (region[0] < region[1]).all()
    return (region, int(counts[row, size])) if usable else None
