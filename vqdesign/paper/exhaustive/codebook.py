"""The best K net points for a reduced set: every choice is either tried or proven worse."""

import numpy as np

from vqdesign.arrays import Floats, Ints
from vqdesign.data.training import TrainingSet
from vqdesign.effort import Effort
from vqdesign.errors import InputError, option
from vqdesign.kernels.nearest import nearest
from vqdesign.metric.boxsearch import search_boxes
from vqdesign.metric.boxtree import BoxTree, box_tree
from vqdesign.paper.exhaustive.line import best_on_line
from vqdesign.paper.exhaustive.search import branch_and_bound
from vqdesign.stages.results import Net, Reduced


def exhaustive(
    data: TrainingSet, net: Net, reduced: Reduced, k: int, effort: Effort = Effort.NORMAL
) -> Floats:
    """Return the (k, d) codebook of net points that has the least distortion on `reduced`.

    The codewords are distinct and in lexicographic order, and each is nearest to a row of `data`.
    Net points and reduced rows are distinct and in that order too.
    """
    tree = box_tree(net.points)
    chosen = np.unique(search_boxes(tree, reduced.rows)[0]).astype(np.int64)
    if len(chosen) > k and data.d == 1:
        chosen = best_on_line(reduced.rows[:, 0], reduced.weights, net.points[:, 0], k)
    elif len(chosen) > k:
        chosen = branch_and_bound(reduced.rows, reduced.weights, net.points, tree, k, effort)
    return net.points[_all_in_use(data, net.points, tree, chosen, k)]


def _all_in_use(data: TrainingSet, points: Floats, tree: BoxTree, chosen: Ints, k: int) -> Ints:
    """Replace unused or missing codewords by points that serve a row better."""
    own = None
    while True:
        labels, errors = nearest(data.rows, points[chosen])
        chosen = chosen[np.bincount(labels, minlength=len(chosen)) > 0]
        if len(chosen) == k:
            return chosen
        own = search_boxes(tree, data.rows)[0] if own is None else own
        savings = data.weights * (errors - np.square(data.rows - points[own]).sum(axis=1))
        savings[np.isin(own, chosen)] = 0.0
        if savings.max() <= 0:
            raise InputError(
                f"{option('k')} is {k}, but only {len(chosen)} points of the net tell the rows "
                f"apart; lower {option('k')}"
            )
        chosen = np.sort(np.append(chosen, own[savings.argmax()]))
