"""Ordinary codebooks and partitions, which the network designs build on."""

from collections.abc import Iterator

from vqdesign import progress
from vqdesign.arrays import Floats
from vqdesign.data.training import TrainingSet
from vqdesign.effort import Effort
from vqdesign.pipeline import Pipeline
from vqdesign.spec import Spec
from vqdesign.stages.tree import grow, root_tree


def codebook(data: TrainingSet, k: int, effort: Effort) -> Floats:
    """Return what `design` gives for k codewords, or for as many as there are rows."""
    with progress.listening(progress.Listener()):
        return Pipeline(data, Spec(min(k, len(data.rows)), None, effort)).found.codebook


def cells(data: TrainingSet, count: int) -> tuple[Floats, Floats]:
    """Return a coreset: the centroids and weights of up to `count` leaves of a split tree."""
    if count >= len(data.rows):
        return data.rows, data.weights
    tree = grow(data, root_tree(data), count)
    leaves = tree.leaves()
    return tree.centroids[leaves], tree.masses[leaves]


def nested_cells(data: TrainingSet, most: int) -> Iterator[Floats]:
    """Yield the centroids of 1, 4, 16 and so on cells, up to `most`."""
    tree, count = root_tree(data), 1
    while count <= min(most, len(data.rows)):
        tree = grow(data, tree, count)
        yield tree.centroids[tree.leaves()]
        count *= 4
