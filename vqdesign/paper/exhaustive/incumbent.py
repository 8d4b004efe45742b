"""The best choice of net points met so far. The better it is, the more the search can prune."""

from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Indices
from vqdesign.data.training import training_set
from vqdesign.effort import Effort
from vqdesign.kernels.moments import centroids
from vqdesign.kernels.nearest import nearest
from vqdesign.metric.boxsearch import search_boxes
from vqdesign.metric.boxtree import BoxTree
from vqdesign.progress import Listener, listening
from vqdesign.search.local import improve


class IncumbentState(NamedTuple):
    """The attributes of an `Incumbent` that change."""

    chosen: list[int]
    error: float
    passes: int


class Incumbent:
    """`chosen` holds the indices of k distinct points, ascending, and `error` is their error."""

    def __init__(
        self, rows: Floats, weights: Floats, points: Floats, tree: BoxTree, k: int
    ) -> None:
        """More than `k` of the `points` must be nearest to some row."""
        self.rows, self.weights, self.points, self.tree, self.k = rows, weights, points, tree, k
        self.error = np.inf
        self.passes = 0  # over the rows, since the search last counted them
        self.chosen: list[int] = []
        own, errors, chosen = self._nearest_points(rows), np.ones(len(rows)), np.empty(k, np.int32)
        for count in range(k):
            worst = np.where(np.isin(own, chosen[:count]), -1.0, weights * errors).argmax()
            chosen[count] = own[worst]
            errors = nearest(rows, points[chosen[: count + 1]])[1]
        self.offer(chosen)
        self.descend(self.codewords)

    @property
    def codewords(self) -> Floats:
        return self.points[self.chosen]

    def snapshot(self) -> IncumbentState:
        return IncumbentState(self.chosen, self.error, self.passes)

    def restore(self, state: IncumbentState) -> None:
        self.chosen, self.error, self.passes = state

    def offer(self, chosen: Indices) -> None:
        """Keep these points if they are better, or as good and first in order."""
        indices = sorted(set(chosen.tolist()))
        if len(indices) == self.k:
            error = self._assign(self.points[indices])[1]
            self.error, self.chosen = min((self.error, self.chosen), (error, indices))

    def descend(self, codewords: Floats) -> None:
        """Offer the points next to where Lloyd's method leads from here, if that looks good."""
        last = np.inf
        while True:
            labels, error = self._assign(codewords)
            moved, masses = centroids(self.rows, self.weights, labels, self.k)
            codewords = np.where(masses[:, None] > 0, moved, codewords)
            if last - error <= max(0.1 * (error - self.error), 1e-6 * error):
                break
            last = error
        if error < self.error:
            self.offer(self._nearest_points(codewords))

    def search_locally(self) -> None:
        """Offer what the adaptive search makes of the best codebook."""
        with listening(Listener()):
            self.descend(
                improve(training_set(self.rows, self.weights), self.codewords, Effort.BEST)
            )

    def _assign(self, codewords: Floats) -> tuple[Indices, float]:
        self.passes += 1
        labels, errors = nearest(self.rows, codewords)
        return labels, float((self.weights * errors).sum())

    def _nearest_points(self, places: Floats) -> Indices:
        with listening(Listener()):  # too brief, and too frequent, for a bar of its own
            return search_boxes(self.tree, places)[0]
