"""The search at `Effort.DRAFT`: on a sample that is stratified by the estimate's k cells."""

from dataclasses import replace

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.constraints import FREE
from vqdesign.data.training import TrainingSet
from vqdesign.effort import Effort
from vqdesign.search.finish import MeasuredCodebook, finish
from vqdesign.search.local import CodebookSearch, no_worse_than_cut
from vqdesign.stages.adaptive import TreeEstimate
from vqdesign.stages.tree import Tree, many_outliers, outlier_errors, sample_leaves, sample_misleads

_LEAST_PER_CODEWORD, _MOST_PER_CODEWORD = 96, 512


def _sample_size(data: TrainingSet, k: int) -> int:
    return max(_LEAST_PER_CODEWORD * k, min(_MOST_PER_CODEWORD * k, len(data.rows) // 4))


def sampling_pays(data: TrainingSet, k: int) -> bool:
    """Return whether the sample would be much smaller than the data."""
    return k > 1 and data.d > 1 and 1.5 * _sample_size(data, k) < len(data.rows)


def _rows_for_tails(data: TrainingSet, tree: Tree) -> Floats:
    """Return how many rows each leaf must give, so that luck does not place its codewords.

    A far row is either missed or weighted as many. Both mislead, unless the sample is dense.
    """
    leaves = tree.leaves()
    errors = outlier_errors(data, tree, leaves)
    median = np.sort(tree.errors[leaves])[len(leaves) // 2]  # far rows would inflate a mean
    # The most error that one sampled row may stand for.
    allowed = max(median / 8 if many_outliers(tree, leaves) else median, 1e-300)
    # Half of the draws go by weight, so it takes twice a leaf's rows to be sure of each.
    return tree.sizes(leaves) * (np.minimum(errors, 2 * allowed) / allowed)


def draft(data: TrainingSet, start: TreeEstimate, k: int) -> MeasuredCodebook:
    """Search on the sample, and measure the codebook on every row.

    The estimate has seen every row, so a far cluster has a cell and the sample includes it.
    """
    least = _rows_for_tails(data, start.tree)
    sample, tree, _ = sample_leaves(data, start.tree, _sample_size(data, k), least)
    if sample_misleads(tree, start.tree):
        sample, tree = data, start.tree
    search = CodebookSearch.from_estimate(sample, replace(start, tree=tree), k, Effort.DRAFT)
    found = finish(data, search.free_codewords(k, Effort.DRAFT, FREE))
    return no_worse_than_cut(data, found, start.tree, start.tree.leaves())
