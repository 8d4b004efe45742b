"""How much searching each effort buys. Work is counted from the data's size, never timed."""

import math
from dataclasses import dataclass, replace

from vqdesign.constraints import Constraints
from vqdesign.data.training import TrainingSet


@dataclass(frozen=True)
class Plan:
    cell_jumps: int
    row_jumps: int
    jump_passes: int  # after adding codewords, and again after dropping some
    patience: int
    cell_passes: int
    row_passes: int
    period: int  # passes from one survey to the next
    tolerance: float
    breadth: float  # of a survey; see `reach.candidates`


def plan_for(
    effort: str,
    k: int,
    cells: int,
    data: TrainingSet,
    constraints: Constraints,
    light: bool = False,
) -> Plan:
    """Return the plan for k codewords. A `light` one leaves the search to the reduced set."""
    # A pass costs about this much; a small set can afford many more jumps.
    cell_cost, row_cost = cells * (data.d + 8), len(data.rows) * (data.d + 8)
    # With fewer rows to a codeword than columns, the first survey brings most of the gain.
    one_survey = len(data.rows) < k * data.d and row_cost > 1_000_000
    if effort == "draft":
        plan = Plan(
            cell_jumps=3 if cells >= 8 * k else 0,
            row_jumps=0,
            jump_passes=2,
            patience=1,
            cell_passes=8,
            row_passes=5 if data.d >= 16 else 14,
            period=5,
            tolerance=7e-4,
            breadth=4.0,
        )
    elif effort == "fast":
        plan = Plan(
            cell_jumps=min(row_cost // (8 * cell_cost), 6) if cells >= 16 * k else 0,
            row_jumps=min(60_000 // row_cost, 4),
            jump_passes=3,
            patience=2,
            cell_passes=12,
            row_passes=8 if one_survey else 14,
            period=8 if one_survey else 6,
            tolerance=4e-4,
            breadth=6.0,
        )
    elif effort == "normal":
        row_jumps = _within(1 if one_survey else min(k // 4, 3), 400_000 // row_cost, 12)
        plan = Plan(
            cell_jumps=20 if cells >= 8 * k and row_jumps < 12 else 0,
            row_jumps=row_jumps,
            jump_passes=4,
            patience=min(k, 8),
            cell_passes=28,
            row_passes=40 if data.d < 16 else 28,
            period=4 if data.d < 32 else 7,
            tolerance=2e-5,
            breadth=10.0,
        )
    else:
        least = min(40 + k // 8, 160)
        row_jumps = _within(least, 8_000_000 // row_cost, 1200)
        # Coarse cells are soon searched out; fine ones can stand in for the rows.
        cell_jumps = _within(least, 2_000_000 // cell_cost, 100) if cells >= 32 * k else 12
        plan = Plan(
            cell_jumps=cell_jumps if cells >= 8 * k else 0,
            row_jumps=row_jumps,
            jump_passes=12,
            patience=max(row_jumps // 2, 30),
            cell_passes=200,
            row_passes=200,
            period=4,
            tolerance=1e-7,
            breadth=math.inf,
        )
    if not constraints.free:  # the start ignores the constraints, so jumps must mend it
        plan = replace(plan, row_jumps=max(plan.row_jumps, 3))
    if light:
        plan = replace(
            plan,
            row_jumps=0,
            row_passes=plan.row_passes // 3,
            period=8,
            tolerance=20 * plan.tolerance,
        )
    return plan


def most_jumpers(k: int) -> int:
    """Return the most codewords that jump at once."""
    return max(k // 8, min(k, 5))


def jump_sizes(k: int, jumps: int) -> list[int]:
    """Return how many codewords each jump moves: many, then ever fewer, in cycles."""
    return [max(most_jumpers(k) * 2 // (2 + turn % 12), 1) for turn in range(jumps)]


def _within(low: int, value: int, high: int) -> int:
    return max(low, min(value, high))
