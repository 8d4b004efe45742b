"""Branch and bound over the choices of K net points, depth first.

Reduced-cost fixing does most of the work: a point is dropped when opening it would raise the
Lagrangian bound above the incumbent's error. The `slack` is how far the bound is below that error,
and a point's `excess` is what opening it would add.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Flags, Floats, Ints
from vqdesign.effort import Effort
from vqdesign.formats.checkpoints import Checkpoint
from vqdesign.kernels.nearest import nearest
from vqdesign.metric.boxtree import BoxTree
from vqdesign.paper.exhaustive.cut import choose_cut
from vqdesign.paper.exhaustive.incumbent import Incumbent, IncumbentState
from vqdesign.paper.exhaustive.multipliers import STEPS, ascend, promising, rounded
from vqdesign.paper.exhaustive.subproblem import (
    OpenRows,
    Subproblem,
    group_boxes,
    savings,
    settle,
    settled_values,
    whole_search,
)
from vqdesign.paper.sizes import check_steps
from vqdesign.progress import task

_PROGRESS = 0.8  # a pass that leaves more of the slack than this has stalled
_STALLS = 3
_FIRST_STEP = 1e-4  # of the error: a new branch may need a long move, however small its slack
_WITHIN = 6  # temperatures: a point whose value is further from the best would hardly be opened
_SAMPLE = 24  # points a codeword, in the ascent
_POOL = 400  # points a codeword, in the rounds between passes over all of them
_ROUNDS = 4
_HARD = 5e7  # the work after which a better incumbent is worth a local search
_TINY = 1e-300  # stands for a divisor that underflowed
_PASS_WORK = 300_000  # what the interpreter's part of a pass costs, in distances
_POINT_WORK = 30
_PILOT_POINTS = 600  # points a codeword, in the pilot run
_LEAST_STRIDE = 3
_PASSES = 200  # over the points that its root keeps: about what a search was measured to take

# A branch, its division, and multipliers.
_Visit = tuple[Subproblem, tuple[int, Flags, int] | None, Floats]


class _Searching(NamedTuple):
    """The checkpoint of `branch_and_bound`."""

    pending: list[_Visit]  # siblings share one array of multipliers, and still do once it is loaded
    incumbent: IncumbentState
    opened: Floats
    steps: float


def branch_and_bound(
    rows: Floats,
    weights: Floats,
    points: Floats,
    tree: BoxTree,
    k: int,
    effort: Effort = Effort.NORMAL,
) -> Ints:
    """Return the indices, ascending, of the `k` points of least squared error; of ties, the first.

    `tree` indexes the points. Raises InputError if the work, done or predicted, is too much.
    """
    shares = np.maximum(weights / weights.sum(), _TINY)
    search = _BranchAndBound(Incumbent(rows, shares, points, tree, k), effort)
    root = whole_search(rows, tree.members[tree.members >= 0], k)
    saved = Checkpoint("choices", _Searching, rows, shares, points, k)
    # A multiplier may overflow where weights differ vastly, but `within_limits` makes it sound.
    with task("search", None, "branches") as progress, np.errstate(over="ignore", invalid="ignore"):
        if resumed := saved.resume():
            pending, incumbent, search.opened, search.steps = resumed
            search.best.restore(incumbent)
        else:
            pending = [(root, None, search.pilot_run(root))]
        while pending:
            parent, division, multipliers = pending.pop()
            if branch := search.narrow(
                parent.divided(*division) if division else parent, multipliers
            ):
                pending += reversed(list(search.divide(branch, multipliers)))
                progress.advance()
                saved.offer(
                    _Searching(pending, search.best.snapshot(), search.opened, search.steps)
                )
    return np.array(search.best.chosen)


class _BranchAndBound:
    """What the subproblems share: the incumbent, the opened fractions, and the steps counted."""

    def __init__(self, best: Incumbent, effort: Effort) -> None:
        self.best, self.rows, self.weights, self.k = best, best.rows, best.weights, best.k
        self.opened = np.zeros(len(best.points))  # by the last ascent that met each point
        self.effort, self.steps = effort, 0.0

    def pilot_run(self, root: Subproblem) -> Floats:
        """Return multipliers set on a sample of the net. What they leave predicts the work."""
        labels, errors = nearest(self.rows, self.best.codewords)
        # At these multipliers, each of the incumbent's codewords saves alike.
        multipliers = errors + self.best.error / self.k / np.bincount(labels, self.weights)[labels]
        stride = len(root.members) // (_PILOT_POINTS * (self.k + 8))
        if stride < _LEAST_STRIDE:
            return multipliers
        if left := self.narrow(
            root.keeping(np.arange(len(root.members)) % stride == 0), multipliers
        ):
            distances = savings(self._places(left), self.rows, self.weights, multipliers)[1]
            ahead = _PASSES * stride * (distances + _POINT_WORK * len(left.members))
            check_steps(ahead, f"about {ahead:.1e}", self.k, len(root.members), self.effort)
        return multipliers

    def narrow(self, branch: Subproblem, multipliers: Floats) -> Subproblem | None:
        """Drop the points that cannot match the incumbent. Returns None if no choice is left.

        Improves `multipliers`, one for each row, in place.
        """
        least_slack, stalls = np.inf, 0
        while (spare := np.diff(branch.starts) - branch.counts).min() >= 0:
            if not spare.any():
                self.best.offer(branch.members)
                break
            if stalls >= _STALLS:
                return branch
            places = self._places(branch)
            branch, left = settle(branch, group_boxes(branch, places), self.rows, self.weights)
            self._count(20 * len(left.rows) * len(spare))
            slack, excess = self._bound(branch, places, left, multipliers)
            if slack < 0:
                break
            kept = excess <= slack
            branch = branch.keeping(kept)
            stalls += slack >= _PROGRESS * least_slack
            first_step = _FIRST_STEP * self.best.error if least_slack == np.inf else 0.0
            least_slack = min(least_slack, slack)
            if stalls == _STALLS and kept.mean() < 0.5:
                stalls -= 1
            if stalls < _STALLS and len(left.rows):
                step = max(first_step, least_slack / (1 << stalls))
                self._improve_multipliers(branch, excess[kept], left, multipliers, step)
        return None

    def divide(self, branch: Subproblem, multipliers: Floats) -> Iterator[_Visit]:
        """Cut one group in two, and yield each way to share its codewords between the halves."""
        places, opened = self._places(branch), self.opened[branch.members]
        g, axis, value = choose_cut(branch, places, group_boxes(branch, places), opened)
        is_left, count = places[branch.group(g), axis] <= value, int(branch.counts[g])
        likely = min(round(opened[branch.group(g)][is_left].sum()), count)
        # The bound is convex in the count, so one count's multipliers tend to rule out the next.
        for counts in (range(likely, count + 1), range(likely - 1, -1, -1)):
            handed = multipliers.copy()
            for left in counts:
                yield branch, (g, is_left, left), handed

    def _places(self, branch: Subproblem) -> Floats:
        return self.best.points.take(branch.members, axis=0)

    def _bound(
        self, branch: Subproblem, places: Floats, left: OpenRows, multipliers: Floats
    ) -> tuple[float, Floats]:
        """Return how far the bound is below the incumbent, and what each member would add to it."""
        own = left.within_limits(multipliers[branch.open])
        saved, distances = savings(places, left.rows, left.weights, own)
        self._count(_PASS_WORK + distances + _POINT_WORK * len(places))
        values, row_term = settled_values(branch, places) - saved, float((left.weights * own).sum())
        least = np.minimum.reduceat(values, branch.starts[:-1])
        bound = row_term + float((branch.counts * least).sum())
        # Each of k values sums a term for each row, and saves no more than Σ wλ.
        rounding = (len(self.rows) + 1000) * 2.0**-50 * (self.best.error + self.k * row_term)
        return self.best.error + rounding - bound, values - branch.each(least)

    def _improve_multipliers(
        self, branch: Subproblem, excess: Floats, left: OpenRows, multipliers: Floats, slack: float
    ) -> None:
        """Ascend, by steps that suit `slack`, and offer the rounded fractional solution."""
        temperature, rounds = max(min(slack, self.best.error) / self.k, _TINY), 1
        if len(excess) > _ROUNDS * _POOL * self.k:
            pool = promising(branch, excess, np.inf, _POOL * self.k)
            pool |= self.opened[branch.members] > 0
            branch, excess, rounds = branch.keeping(pool), excess[pool], _ROUNDS
        for done in range(rounds):
            if done:
                slack, excess = self._bound(branch, self._places(branch), left, multipliers)
                temperature = max(min(0.7 * temperature, slack / self.k), temperature / 4)
            sample = promising(branch, excess, _WITHIN * temperature, 64 + _SAMPLE * self.k)
            # Rows that no sampled point is near would raise their multipliers unchecked.
            sample |= promising(branch, excess, np.inf, _SAMPLE * self.k // 3)
            few = branch.keeping(sample | (self.opened[branch.members] > 0))
            places, own = self._places(few), left.within_limits(multipliers[branch.open])
            multipliers[branch.open], opened = ascend(few, places, left, own, temperature)
            self.opened[few.members] = np.where(opened > 1e-3, opened, 0.0)
            self._count(STEPS * len(places) * (len(own) / 8 + 20))
        self.best.descend(rounded(few, places, opened))

    def _count(self, steps: float) -> None:
        """Count work, and refuse the search once it is past the limit."""
        steps += 20 * self.best.passes * len(self.rows)
        self.best.passes = 0
        if self.steps <= _HARD < self.steps + steps:
            self.best.search_locally()
        self.steps += steps
        check_steps(self.steps, "too many", self.k, len(self.best.points), self.effort)
