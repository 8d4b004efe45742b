"""The split tree: principal-direction (PCA) bisection, applied to the cells of greatest error.

This is tree-structured vector quantization, or bisecting k-means. `grow` extends a tree, and
`best_cut` reads a codebook from it. split.py bisects one cell. For a large set, most splits are
chosen on a sample (sampled.py), and all rows are then sent down them (route.py).
"""

from dataclasses import dataclass, replace

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Flags, Floats, Indices, Ints
from vqdesign.data.training import TrainingSet
from vqdesign.kernels.jit import kernel
from vqdesign.stages.tree.sampled import draw_sample, measure_leaves, route_all_rows
from vqdesign.stages.tree.split import TreeArrays, split

_SAMPLED_PER_CELL = 16
_LEAST_SAMPLE = 2048
_LEAST_STRIDE = 4


@dataclass(frozen=True)
class Tree:
    """Node 0 is the root. Node i holds the rows order[spans[i, 0] : spans[i, 1]].

    Every array but `order` has one entry for each node. A cut is a set of nodes that holds each row
    once.
    """

    order: Indices
    children: Ints  # the first child, which the second follows; 0 for a leaf
    spans: Ints
    centroids: Floats
    masses: Floats  # the total weight of the node's rows
    errors: Floats  # weighted squared error about the centroid
    outliers: Ints  # the index of a row that adds much to that error

    @property
    def size(self) -> int:
        """The number of leaves."""
        return len(self.children) // 2 + 1

    def on(self, data: TrainingSet) -> TreeArrays:
        """Return the tree with its rows, for a kernel. The arrays are shared, not copied."""
        return TreeArrays(data.rows, data.weights, **vars(self))

    def sizes(self, nodes: Ints) -> Ints:
        """Return how many rows each of these nodes holds."""
        spans = self.spans.take(nodes, axis=0)
        return spans[..., 1] - spans[..., 0]

    def leaves(self) -> Ints:
        """Return the leaves in the order of their rows."""
        leaves = (self.children == 0).nonzero()[0]
        return leaves[self.spans[leaves, 0].argsort()]


def root_tree(data: TrainingSet) -> Tree:
    """Return the tree of one node."""
    centre, error = data.moments
    return Tree(
        order=np.arange(len(data.rows), dtype=np.int32),
        children=np.zeros(1, np.int64),
        spans=np.array([[0, len(data.rows)]]),
        centroids=centre[None].copy(),
        masses=np.array([data.total_weight]),
        errors=np.array([error]),
        outliers=np.array([data.outlier]),
    )


def grow(data: TrainingSet, tree: Tree, cells: int, limit: float = np.inf) -> Tree:
    """Return `tree` grown to `cells` leaves, and until no leaf's error is above `limit`.

    It stops short when each leaf is one row. Most of the leaves of a large set come from a sample;
    the last are left for what the sample missed.
    """
    with progress.task("partition", cells - tree.size, "cells") as task:
        early = min(cells - cells // 8, len(data.rows) // (_LEAST_STRIDE * _SAMPLED_PER_CELL))
        tree = replace(tree, order=tree.order.copy())
        if early >= 4 * tree.size and len(data.rows) >= _LEAST_STRIDE * _LEAST_SAMPLE:
            tree = _grow_by_sample(data, tree, early, task)
        return _grow_in_rounds(data, tree, cells, limit, task)


def _grow_in_rounds(
    data: TrainingSet, tree: Tree, cells: int, limit: float, task: progress.Task
) -> Tree:
    """Split the worst leaves first. This rearranges `tree.order`."""
    size = len(tree.children)
    tree = _resized(tree, max(2 * cells - 1, size))
    leaves = np.flatnonzero(tree.children[:size] == 0)
    while (parents := _next_splits(tree, leaves, cells, limit)).size:
        new_nodes = np.arange(size, size + 2 * len(parents))
        size += len(new_nodes)
        if size > len(tree.children):
            tree = _resized(tree, min(2 * size, 2 * len(data.rows)))
        tree.children[parents] = new_nodes[::2]
        split(tree.on(data), parents)
        leaves = np.concatenate([leaves[tree.children[leaves] == 0], new_nodes])
        task.advance(len(parents))
    return tree if size == len(tree.children) else _resized(tree, size)


def _grow_by_sample(data: TrainingSet, tree: Tree, cells: int, task: progress.Task) -> Tree:
    """Choose the splits on a sample, or return `tree` as it is if a sample cannot be trusted."""
    old, size = tree.leaves(), len(tree.children)
    # With such a row, a sample whose error is right is so only by luck.
    if outlier_errors(data, tree, old).max() > tree.errors[old].sum() / 20:
        return tree
    sample, start, positions = sample_leaves(
        data, tree, max(_SAMPLED_PER_CELL * cells, _LEAST_SAMPLE)
    )
    if sample_misleads(start, tree):
        return tree
    small = _grow_in_rounds(sample, start, cells, np.inf, task)
    leaves = small.leaves()
    sizes, grown = small.sizes(leaves), replace(small, order=tree.order)
    for name in ("spans", "centroids", "masses", "errors", "outliers"):
        getattr(grown, name)[:size] = getattr(tree, name)
    route_all_rows(grown.on(data), old, leaves, positions[small.order], sizes)
    return grown


def sample_leaves(
    data: TrainingSet, tree: Tree, count: int, least: Floats | float = 0.0
) -> tuple[TrainingSet, Tree, Ints]:
    """Return a weighted sample of about `count` rows, the tree on it, and its positions in `order`.

    The sample is stratified by leaf. A leaf gives rows in proportion to the root of its error, but
    no fewer than about `least`, and keeps its mass.
    """
    leaves = tree.leaves()
    roots = np.sqrt(tree.errors[leaves])
    counts = np.maximum(roots / max(roots.sum(), 1e-300) * count, np.maximum(least, 2.0))
    positions, weights = draw_sample(tree.on(data), leaves, counts)
    sample = TrainingSet(data.rows.take(tree.order[positions], axis=0), weights, data.fingerprint)
    order, spans = np.arange(len(positions), dtype=np.int32), positions.searchsorted(tree.spans)
    small = _resized(replace(tree, order=order, spans=spans), len(spans))  # a copy
    measure_leaves(small.on(sample), leaves)
    return sample, small, positions


def outlier_errors(data: TrainingSet, tree: Tree, leaves: Ints) -> Floats:
    """Return the error that each leaf's outlier adds to it."""
    far = tree.outliers[leaves]
    gaps = data.rows[far] - tree.centroids[leaves]
    return data.weights[far] * (gaps * gaps).sum(axis=1)


def sample_misleads(small: Tree, tree: Tree) -> bool:
    """Return whether the tree on a sample, `small`, has far from the true error.

    That happens when a few rows hold much of it.
    """
    leaves = tree.leaves()
    return not 0.75 < small.errors[leaves].sum() / max(tree.errors[leaves].sum(), 1e-300) < 1.33


def best_cut(tree: Tree, k: int) -> Ints:
    """Return a cut of k nodes, by the splits that gain most or, if better, the earliest."""
    children, errors, gains = tree.children, tree.errors, _gains(tree)
    # A split's turn comes no sooner than its parent's.
    _cap_by_ancestors(children, gains)
    greedy = (-gains).argsort(kind="stable")[: k - 1]
    earliest = ((children > 0) & (children < 2 * k - 1)).nonzero()[0]
    return min(
        _cut_after(tree, greedy), _cut_after(tree, earliest), key=lambda cut: errors[cut].sum()
    )


def highest_cut(tree: Tree, fits: Flags) -> Ints:
    """Return the cut of the first node that `fits`, or else the leaf, on each way down."""
    is_split = (~fits & (tree.children > 0)).astype(np.float64)
    _cap_by_ancestors(tree.children, is_split)
    return _cut_after(tree, is_split.nonzero()[0])


@kernel
def _cap_by_ancestors(children: Ints, values: Floats) -> None:
    """Lower each node's value to the least on its way from the root. Parents precede children."""
    for node in range(len(children)):
        first = children[node]
        if first:
            values[first] = min(values[first], values[node])
            values[first + 1] = min(values[first + 1], values[node])


def many_outliers(tree: Tree, cut: Ints) -> bool:
    """Return whether an eighth of these nodes hold next to none of the weight."""
    masses = tree.masses[cut]
    return bool(8 * np.count_nonzero(masses < masses.mean() / 64) >= len(cut))


def has_late_gains(tree: Tree, cut: Ints) -> bool:
    """Return whether splits below `cut` gain far more than some that it had to make.

    It compares the cut with as many splits chosen freely, without their ancestors.
    """
    leaves = tree.children == 0
    unused = np.sort(_gains(tree)[~leaves])[: tree.size - len(cut)]
    return bool(tree.errors[cut].sum() > 1.1 * (tree.errors[leaves].sum() + unused.sum()))


def _gains(tree: Tree) -> Floats:
    """Return the error that each node's split removes."""
    children, errors = tree.children, tree.errors
    return np.where(
        children > 0, errors - errors[children] - errors[children + (children > 0)], -np.inf
    )


def _cut_after(tree: Tree, splits: Ints) -> Ints:
    """Return the nodes that these splits leave."""
    ends = np.zeros(len(tree.children), np.bool_)
    firsts = tree.children[splits]
    ends[0] = ends[firsts] = ends[firsts + 1] = True
    ends[splits] = False
    return ends.nonzero()[0]


def _resized(tree: Tree, size: int) -> Tree:
    """Return a copy whose arrays are cut, or padded with zeros, to `size` nodes."""
    order, *arrays = vars(tree).values()
    resized = [np.zeros((size, *old.shape[1:]), old.dtype) for old in arrays]
    for new, old in zip(resized, arrays, strict=True):
        new[: len(old)] = old[:size]
    return Tree(order, *resized)


def _next_splits(tree: Tree, leaves: Ints, cells: int, limit: float) -> Ints:
    """Return the leaves to split in the next round, or none if the tree is done."""
    wanted = cells - len(leaves)
    leaves = leaves[tree.sizes(leaves) > 1]
    errors = tree.errors[leaves]
    if wanted <= 0 or not len(leaves):
        return leaves[errors > limit]
    # A leaf with twice its share of the error would be split in the end anyway.
    due = (errors >= min(errors[errors.argmax()] / 2, 2 * errors.sum() / cells)).nonzero()[0]
    if len(due) > wanted:
        due = due[(-errors[due]).argsort(kind="stable")[:wanted]]
    return leaves[due]
