"""When the hierarchical search is used, and how much of it each effort buys."""

from typing import NamedTuple

from vqdesign.effort import Effort
from vqdesign.spec import Spec

# With fewer columns, the triangle inequality keeps the flat search's candidates few at any K.
LEAST_CODEWORDS, LEAST_COLUMNS = 1024, 32
_LEAST_ROWS = 4  # to a codeword; with fewer, merging rows bottom-up is much better


def allows_hierarchy(rows: int, spec: Spec) -> bool:
    """Return whether the hierarchical search can do this job on so many distinct rows."""
    return spec.constraints.free and spec.start is None and rows >= _LEAST_ROWS * spec.k > 4


def needs_hierarchy(d: int, k: int) -> bool:
    """Return whether the flat search would compare each row with much of a large codebook."""
    return k >= LEAST_CODEWORDS and d >= LEAST_COLUMNS


class Mending(NamedTuple):
    """The work on one level, once it has been split."""

    passes: int
    breadth: int  # the neighbours that a row meets in a pass
    swaps: int = 0
    slack: float = 0.0  # of the first passes; see `move_rows`


class HierarchyPlan(NamedTuple):
    coarse_rows: int  # to a codeword, in the sample of a level before the last
    coarse: Mending
    early_rows: int  # likewise, for the first passes of the last level
    early: Mending
    late: Mending  # of the last level, on all rows
    spherical: Mending  # after that, if the codewords must have length 1
    cousins: int  # among which a codeword's neighbours are sought
    most_rows: int  # to a codeword, that are kept of a streamed set


_PLANS = {
    Effort.DRAFT: HierarchyPlan(
        48, Mending(4, 32, 0, 0.03), 32, Mending(2, 32), Mending(2, 32), Mending(2, 128), 256, 256
    ),
    Effort.FAST: HierarchyPlan(
        256,
        Mending(8, 64, 6, 0.03),
        48,
        Mending(2, 48),
        Mending(8, 64, 2, 0.05),
        Mending(2, 256),
        1024,
        512,
    ),
    Effort.NORMAL: HierarchyPlan(
        512,
        Mending(8, 64, 12, 0.03),
        64,
        Mending(4, 64),
        Mending(16, 128, 8, 0.05),
        Mending(6, 512),
        2048,
        1024,
    ),
    Effort.BEST: HierarchyPlan(
        4096,
        Mending(16, 64, 40, 0.03),
        64,
        Mending(4, 64),
        Mending(80, 256, 48, 0.05),
        Mending(24, 512),
        4096,
        4096,
    ),
}


def hierarchy_plan(effort: Effort, d: int) -> HierarchyPlan:
    """In few dimensions a cell borders on few others, so a row need meet no more than those."""
    plan = _PLANS[effort]
    if d >= LEAST_COLUMNS:
        return plan
    most = 16 if d <= 4 else 32 if d <= 8 else 64
    coarse, early, late = (
        work._replace(breadth=min(work.breadth, most))
        for work in (plan.coarse, plan.early, plan.late)
    )
    return plan._replace(
        coarse=coarse, early=early, late=late, cousins=min(plan.cousins, 32 * most)
    )
