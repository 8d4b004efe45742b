"""The lower end of `estimate` on a streamed set."""

import math

from vqdesign import progress
from vqdesign.arrays import Floats
from vqdesign.effort import Effort
from vqdesign.formats.limits import held_rows
from vqdesign.proof import bracket
from vqdesign.stages.results import SPAN, cells_for_bracket
from vqdesign.stages.tree import grow, root_tree
from vqdesign.streaming import cells
from vqdesign.streaming.bounds import MOST_GRID_DIMENSIONS, VarianceBound, group, total_bound
from vqdesign.streaming.dataset import StreamedSet

_SPARE = 1.03  # each group aims this much higher, since it has codewords of its own


def lower_end(data: StreamedSet, codebook: Floats, upper: float) -> float:
    """Bound the optimum by one pass into small cells if d is low, or else a pass for each group."""
    k, least = len(codebook), 0.0
    if k == 1:
        return VarianceBound().streamed_bound(data, 1)
    if data.d <= MOST_GRID_DIMENSIONS:
        sample = data.coreset(k, Effort.NORMAL)
        count = min(cells_for_bracket(data.d) * k, cells.CELL_VALUES // (data.d + 4))
        tree = grow(sample, root_tree(sample), min(count, len(sample.rows)))
        found = cells.partition(data, sample, tree, k, math.inf)
        if SPAN * (least := bracket.lower_end_from_cells(found, k, upper)) >= upper:
            return least
    count, bounds = -(-data.statistics.distinct // max(held_rows(data.d) // 2, 16 * k, 64)), []
    with progress.task("bounds", count, "groups") as task:
        for number in range(count):
            rows = group(data, number, count, k)
            wanted = rows.measure_codebook(codebook).distortion * _SPARE / SPAN
            bounds.append(bracket.lower_end(rows, codebook, wanted) * rows.total_weight)
            task.advance()
    return max(least, total_bound(data, bounds) * (1 - 1e-9))
