"""The adaptive method's stages. All four read one split tree, grown as far as the data needs.

Δ is the least distortion of any k codewords, and Δ̂ the estimate's upper bound on it.
"""

from dataclasses import dataclass

import numpy as np

from vqdesign.arrays import Floats, Ints
from vqdesign.data.training import TrainingSet
from vqdesign.effort import Effort
from vqdesign.stages.results import Estimate, Net, Partition, Reduced
from vqdesign.stages.tree import Tree, grow, root_tree

_ROWS_PER_CELL = 24  # finer cells cost more to make than they save


@dataclass(frozen=True)
class TreeEstimate(Estimate):
    tree: Tree


@dataclass(frozen=True)
class TreePartition(Partition):
    tree: Tree
    leaves: Ints  # the node of each cell


@dataclass(frozen=True)
class TreeNet(Net):
    weights: Floats  # of the rows that each point is the centroid of


@dataclass(frozen=True)
class TreeReduced(Reduced):
    errors: Floats  # the weighted squared error inside each cell


def estimate(data: TrainingSet, k: int) -> TreeEstimate:
    """Grow the tree to k leaves. Their centroids are a codebook, so their distortion is ≥ Δ."""
    tree = grow(data, root_tree(data), k)
    distortion = float(tree.errors[tree.children == 0].sum()) / data.total_weight
    return TreeEstimate(0.0, distortion * (1 + 1e-9), tree)


def partition(
    data: TrainingSet, start: TreeEstimate, k: int, epsilon: float | None, effort: Effort
) -> TreePartition:
    """Grow the tree as far as `effort` asks, and until no cell's distortion is above εΔ̂/k."""
    n = len(data.rows)
    # The least and the most cells for each codeword.
    least, most = effort.pick(draft=(2, 8), fast=(3, 32), normal=(3, 128), best=(3, 512))
    cells = min(n, max(least * k, min(most * k, max(n // _ROWS_PER_CELL, 64))))
    limit = np.inf if epsilon is None else epsilon * start.upper_bound / k * (1 - 1e-9)
    return leaves_of(data, grow(data, start.tree, cells, limit * data.total_weight))


def leaves_of(data: TrainingSet, tree: Tree) -> TreePartition:
    """Return the tree's leaves as a partition."""
    leaves = tree.leaves()
    distortions = tree.errors[leaves] / data.total_weight
    return TreePartition(tree.centroids[leaves], tree.masses[leaves], distortions, tree, leaves)


def net(cells: TreePartition) -> TreeNet:
    """Return the centroid of every node: the points where a swap may insert a codeword."""
    return TreeNet(cells.tree.centroids, cells.tree.masses)


def reduce(cells: TreePartition) -> TreeReduced:
    """Return the reduced set: each cell's centroid, weighted by the cell's mass."""
    return TreeReduced(cells.centroids, cells.weights, cells.tree.errors[cells.leaves])
