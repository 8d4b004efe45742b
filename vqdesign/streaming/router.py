"""A split tree as a rule that sends any row to a cell: at each node, to the nearer child."""

from dataclasses import dataclass

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.distance import squared_distance
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.simd import unsigned
from vqdesign.stages.tree import Tree
from vqdesign.stages.tree.route import SplitPlanes, route, split_planes


@dataclass(frozen=True)
class Router:
    """Node 0 is the root. The cells are the leaves, in the order of their nodes."""

    children: Ints  # the first child, which the second follows; 0 for a leaf
    centroids: Floats

    @staticmethod
    def of(tree: Tree) -> "Router":
        return Router(tree.children, tree.centroids)

    @cached_property
    def leaves(self) -> Ints:
        return np.flatnonzero(self.children == 0)

    @cached_property
    def anchors(self) -> Floats:
        """The (cells, d) centroids of the leaves."""
        return self.centroids[self.leaves]

    def __getstate__(self) -> dict[str, object]:
        return {"children": self.children, "centroids": self.centroids}

    def __call__(self, rows: Floats) -> tuple[Indices, Floats]:
        """Return each row's cell, and its squared distance to that cell's anchor."""
        labels, errors = np.zeros(len(rows), np.int32), np.empty(len(rows))
        route(self._planes, rows, np.arange(len(rows), dtype=np.int32), labels)
        _nodes_to_cells(rows, self.centroids, self._cells, labels, errors)
        return labels, errors

    @cached_property
    def _planes(self) -> SplitPlanes:
        return split_planes(self.children, self.centroids)

    @cached_property
    def _cells(self) -> Ints:
        """The number of each leaf node's cell."""
        return np.cumsum(self.children == 0) - 1

    def grafted(self, grafts: dict[int, Tree]) -> "Router":
        """Return the router with a tree in the place of each of these cells."""
        children, centroids, size = [self.children.copy()], [self.centroids], len(self.children)
        for cell, tree in grafts.items():
            moved = np.where(tree.children, tree.children + size - 1, 0)
            children[0][self.leaves[cell]] = moved[0]
            children.append(moved[1:])
            centroids.append(tree.centroids[1:])
            size += len(moved) - 1
        return Router(np.concatenate(children), np.concatenate(centroids))


@kernel
def _nodes_to_cells(
    rows: Floats, centroids: Floats, cells: Ints, labels: Indices, errors: Floats
) -> None:
    for i in range(len(rows)):
        errors[i] = squared_distance(rows, i, centroids, labels[i])
        labels[i] = cells[unsigned(labels[i])]
