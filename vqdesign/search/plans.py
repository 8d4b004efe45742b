"""How much searching each effort buys. Work is counted from the data's size, never timed."""

import math
from dataclasses import dataclass, replace

from vqdesign.constraints import Constraints
from vqdesign.data.training import TrainingSet
from vqdesign.effort import Effort
from vqdesign.search.tiles import GROUP_ROWS


@dataclass(frozen=True)
class SearchPlan:
    """Limits on one search. "Cell" means on the reduced set, and "row" on all rows."""

    cell_swaps: int
    row_swaps: int
    swap_passes: int  # after inserting codewords, and again after removing some
    patience: int  # how many swaps in a row may fail
    cell_passes: int
    row_passes: int
    period: int  # passes from one full reassignment to the next
    tolerance: float  # a descent stops at a relative gain below this
    breadth: float  # of a full reassignment; see `candidates.group_candidates`
    group_rows: int = GROUP_ROWS  # the most rows that share one set of candidates


def plan_for(
    effort: Effort,
    k: int,
    cells: int,
    data: TrainingSet,
    constraints: Constraints,
    light: bool = False,
) -> SearchPlan:
    """Return the plan for k codewords and a reduced set of `cells` rows.

    A `light` plan makes no swaps and few passes on all rows.
    """
    # A pass costs about this much; a small set can afford many more swaps.
    cell_cost, row_cost = cells * (data.d + 8), len(data.rows) * (data.d + 8)
    # With fewer rows to a codeword than columns, one full reassignment brings most of the gain.
    one_full_pass = len(data.rows) < k * data.d and row_cost > 1_000_000
    if effort is Effort.DRAFT:
        plan = SearchPlan(
            cell_swaps=3 if cells >= 8 * k else 0,
            row_swaps=0,
            swap_passes=2,
            patience=1,
            cell_passes=8,
            row_passes=5 if data.d >= 16 else 14,
            period=5,
            tolerance=7e-4,
            breadth=4.0,
        )
    elif effort is Effort.FAST:
        plan = SearchPlan(
            cell_swaps=min(row_cost // (8 * cell_cost), 6) if cells >= 16 * k else 0,
            row_swaps=min(60_000 // row_cost, 4),
            swap_passes=3,
            patience=2,
            cell_passes=12,
            row_passes=8 if one_full_pass else 14,
            period=8 if one_full_pass else 6,
            tolerance=4e-4,
            breadth=6.0,
        )
    elif effort is Effort.NORMAL:
        row_swaps = _within(1 if one_full_pass else min(k // 4, 3), 400_000 // row_cost, 12)
        plan = SearchPlan(
            cell_swaps=20 if cells >= 8 * k and row_swaps < 12 else 0,
            row_swaps=row_swaps,
            swap_passes=4,
            patience=min(k, 8),
            cell_passes=28,
            row_passes=40 if data.d < 16 else 28,
            period=4 if data.d < 32 else 7,
            tolerance=2e-5,
            breadth=10.0,
        )
    else:
        least = min(40 + k // 8, 160)
        row_swaps = _within(least, 8_000_000 // row_cost, 1200)
        if (n := len(data.rows)) < 3 * k:
            # With so few rows to a codeword, the start (a bottom-up merge) is already very good,
            # the more so as K nears n. A swap moves many codewords and is seldom kept, and each
            # pass compares a row with many. So only a small set gets more swaps than at `normal`.
            affordable = 720_000_000 * (n - k) // (row_cost * k * k)
            row_swaps = _within(_within(3, 400_000 // row_cost, 12), affordable, row_swaps)
        # Coarse cells are soon searched out; fine ones can stand in for the rows.
        cell_swaps = _within(least, 2_000_000 // cell_cost, 100) if cells >= 32 * k else 12
        plan = SearchPlan(
            cell_swaps=cell_swaps if cells >= 8 * k else 0,
            row_swaps=row_swaps,
            swap_passes=12,
            patience=max(row_swaps // 2, 30),
            cell_passes=200,
            row_passes=200,
            period=4,
            tolerance=1e-7,
            breadth=math.inf,
        )
    # With few rows to a codeword, a large group's pruning radius takes in much of the codebook, and
    # a pass is quadratic. Tiny groups waste most of each tile, so they pay only on a large set.
    # With fewer columns the groups are tight anyway, and with more no radius prunes well.
    large = 30_000 <= len(data.rows) < 3 * k and 3 <= data.d <= 5
    if large and effort is Effort.BEST:
        plan = replace(plan, group_rows=4)
    if not constraints.free:  # the start ignores the constraints, so swaps must mend it
        plan = replace(plan, row_swaps=max(plan.row_swaps, 3))
    if light:
        plan = replace(
            plan,
            row_swaps=0,
            row_passes=plan.row_passes // 3,
            period=8,
            tolerance=20 * plan.tolerance,
        )
    return plan


def largest_swap(k: int) -> int:
    """Return the most codewords that one swap moves."""
    return max(k // 8, min(k, 5))


def swap_sizes(k: int, swaps: int) -> list[int]:
    """Return how many codewords each swap moves: many, then ever fewer, in cycles of 12."""
    return [max(largest_swap(k) * 2 // (2 + turn % 12), 1) for turn in range(swaps)]


def _within(low: int, value: int, high: int) -> int:
    return max(low, min(value, high))
