"""Section V: move each row to its point of C(C(Z)), and merge the rows that meet."""

from dataclasses import dataclass

import numpy as np

from vqdesign.data.training import TrainingSet
from vqdesign.metric.boxtree import box_tree
from vqdesign.paper.clouds import distance_set
from vqdesign.paper.net import PaperNet, sort_rows
from vqdesign.paper.snap import snap
from vqdesign.stages.results import Reduced


@dataclass(frozen=True)
class PaperReduced(Reduced):
    moved: float  # the mean squared distance from a row to η(row)


def reduce(data: TrainingSet, net: PaperNet) -> PaperReduced:
    """Return the distinct values of η(row), in lexicographic order, each with its rows' weight."""
    moved = data.rows
    if len(net.distances):
        tree = box_tree(net.points)
        moved = snap(data.rows, net.points, tree, distance_set(net.points, tree), net.epsilon)
    order, is_first = sort_rows(moved)
    weights = np.bincount(np.cumsum(is_first) - 1, data.weights[order])
    sse = float((np.square(data.rows - moved).sum(axis=1) * data.weights).sum())
    return PaperReduced(moved[order[is_first]], weights.astype(np.float64), sse / data.total_weight)
