"""Choose the rows, the groups and the factors' rank that promise most within each budget.

A codebook's cells foretell both what a choice loses and how many pairs it has to handle.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from vqdesign.arrays import Floats, Indices
from vqdesign.effort import Effort
from vqdesign.proof.pairs.ascent import MOST_PAIRS, STEPS

_PLAIN_ROUNDS = 5
FACTOR_ROUNDS = 6
_STEP = 4  # from one plan's budget to the next
_LEAST_BUDGET = 1e7
_LEAST_PROMISE = 0.6  # of the last plan's
_RANKS = (0, 8, 16, 24, 32, 48, 64, 96, 128, 192, 256)
_MOST_FACTORS = 1 << 25
_STEP_WORK = 2e5  # what a step costs however small the set


@dataclass(frozen=True)
class Plan:
    """Deal at most `cap` rows of each cell into `groups`, and give them factors of this `rank`.

    `promise` is in proportion to the bound foreseen, and `spare` is how many more rounds with
    factors the budget would allow. `work` leaves those out.
    """

    cap: int
    groups: int
    rank: int
    promise: float
    spare: int = 0
    work: float = 0.0


class CellStatistics:
    """The cells of k codewords, given each row's cell, weight and squared error.

    In a group, a row pulls its cell's centroid towards itself, which hides part of its error. So a
    row that is heavy, far out or in a sparse cell is shared among several groups.
    """

    def __init__(self, labels: Indices, weights: Floats, errors: Floats, k: int) -> None:
        self._labels, self.counts = labels, np.bincount(labels, minlength=k)
        self.masses = np.bincount(labels, weights, k)
        self.sse = float((weights * errors).sum())
        pulls, shares = weights / self.masses[labels], weights * errors / self.sse
        # A lone row has no error, but it keeps a codeword from the others.
        needs = np.sqrt(pulls * (shares + 0.1 * pulls / k))
        self._copies = np.fmax(np.rint(needs / needs.mean()), 1).astype(np.int64)
        self._shares, self._sizes, self._hidden, self._own = (
            np.bincount(labels, each, k)
            for each in (shares, self._copies, shares * pulls / self._copies, shares * pulls)
        )

    def members(self, plan: Plan) -> Indices:
        """Return evenly spaced rows of each cell, cell by cell, once for each of their groups."""
        counts, order = self.counts, np.argsort(self._labels, kind="stable").astype(np.int32)
        size = np.repeat(counts, counts)
        place = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
        chosen = order[(place + 1) * plan.cap // size > place * plan.cap // size]
        return np.repeat(chosen, np.minimum(self._copies[chosen], plan.groups))

    def plans(self, d: int, effort: Effort) -> list[Plan]:
        """Return ever dearer plans, up to the dearest that the effort allows."""
        n, k = len(self._labels), len(self.counts)
        # Work is counted in units of about a nanosecond.
        budget = effort.pick(fast=1 / 8, normal=1.0, best=8.0) * max(
            1e10, 6.0 * n * (k + 32) * (d + 128)
        )
        options, plans = list(self._options(d)), list[Plan]()
        while not plans or budget > _LEAST_BUDGET:
            work, each, plan = min(options, key=lambda o: (max(o[0], budget), -o[2].promise, o[0]))
            if not plans:
                plans.append(replace(plan, spare=max(int((budget - work) / each), 0)))
            elif _LEAST_PROMISE * plans[0].promise < plan.promise < plans[-1].promise:
                plans.append(plan)
            budget /= _STEP
        return plans[::-1]

    def _options(self, d: int) -> Iterator[tuple[float, float, Plan]]:
        """Yield each plan that fits in memory, after its work and that of one more round."""
        counts, n, k = self.counts, len(self._labels), len(self.counts)
        for cap in sorted({min(int(counts.max()), size) for size in _ladder(2 * n) if size > 1}):
            kept = np.minimum(counts, cap)
            share, most_groups = np.maximum(kept, 1) / np.maximum(counts, 1), kept.sum() // (4 * k)
            if kept.sum() < min(n, 4 * k):
                continue
            for groups in _ladder(max(int(most_groups), 1)):
                sizes = np.minimum(self._sizes * share, groups * kept)
                rows, pairs = float(sizes.sum()), 1.5 * float(np.square(sizes).sum()) / groups
                if 2 * pairs / groups > MOST_PAIRS and 2 * groups <= most_groups:
                    continue
                hidden = (groups * self._hidden - self._own).clip(0, share * self._shares)
                # A cell that is thinned, or is missing from a group, frees its codeword.
                freed = 0.4 * (1 - share) + np.maximum(1 - sizes / groups, 0) * (counts > 0)
                held = float((share * self._shares - hidden - freed / k).sum())
                plain = _round_work(rows, groups, pairs, d, 0)
                for rank in _RANKS:
                    if rank * rows > _MOST_FACTORS or rank > max(rows // groups, 8):
                        break
                    factored = _round_work(rows, groups, pairs, d, rank)
                    work = _PLAIN_ROUNDS * plain + (FACTOR_ROUNDS + 1) * factored * (rank > 0)
                    promise = held + abs(held) * _factor_gain(rank, rows / groups / k)
                    yield work, factored, Plan(cap, groups, rank, promise, work=work)


def _ladder(top: int) -> Iterator[int]:
    """Yield 1, 2, 4, 6, 8, 12, 16, 24 and so on, up to `top`."""
    sizes = (1, 2, *(base << shift for shift in range(top.bit_length()) for base in (4, 6)))
    return (size for size in sizes if size <= top)


def _round_work(rows: float, groups: int, pairs: float, d: int, rank: int) -> float:
    """Predict the work of a round: listing the pairs, and the steps on them."""
    listing = rows * (rows / groups / 2 + 64) * (d + rank + 16) / 35
    return listing + (STEPS + 2) * (_STEP_WORK + pairs * (3 + rank / 10) + rows * (40 + 2 * rank))


def _factor_gain(rank: int, cell: float) -> float:
    """Return the share that factors add, as measured: up to 3% a doubling, less in full cells."""
    return 0.17 * (float(np.sqrt(np.sqrt(1 + min(rank / np.sqrt(cell), 16)))) - 1)
