"""The best scalar quantizer for a streamed set, by dynamic programming on a shorter list.

A run of adjacent values that no threshold divides acts as its centroid does. So the dynamic
programme runs first on the centroids of many short runs, and then again with the runs near each
threshold opened into their values.
"""

from dataclasses import dataclass

import numpy as np

from vqdesign.arrays import Flags, Floats, Indices, Ints
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.kernels.intervals import count_below
from vqdesign.search.scalar import cell_means, optimal_cuts
from vqdesign.stages.tree import grow, root_tree
from vqdesign.streaming.cells import cell_sums
from vqdesign.streaming.coreset import most_rows
from vqdesign.streaming.dataset import StreamedSet
from vqdesign.streaming.gather import TooManyRows
from vqdesign.streaming.passes import Chunk

_RUNS_PER_CODEWORD = {False: 64, True: 512}
_LEAST_RUNS, _MOST_RUNS = 1 << 14, 1 << 19
_WINDOW = 64  # runs to open on each side of a threshold, if their values fit


def best_scalars(data: StreamedSet, sample: TrainingSet, k: int, exact: bool) -> Floats | None:
    """Return the k codewords, in one pass and another if `exact`; or None if too few runs fit."""
    runs = min(max(_RUNS_PER_CODEWORD[exact] * k, _LEAST_RUNS), _MOST_RUNS, len(sample.rows))
    tree = grow(sample, root_tree(sample), runs)
    anchors = np.sort(tree.centroids[tree.children == 0, 0])
    edges = (anchors[:-1] + anchors[1:]) / 2
    sums = cell_sums(data, sample, _Runs(edges, anchors), anchors[:, None])
    full = np.flatnonzero(sums.masses)
    if len(full) < 4 * k:
        return None
    values, masses = sums.centroids[full], sums.masses[full]
    cuts, penalty = optimal_cuts(values[:, 0].copy(), masses, k)
    if not exact:
        return cell_means(values, masses, cuts)
    room, opened = most_rows(1, k), np.zeros(len(sums.masses), np.bool_)
    opened[full] = _near(cuts[1:-1], masses, room / 2 / data.statistics.distinct)
    try:
        rows, weights = data.gather(
            _InOpenRuns(edges[opened[:-1] != opened[1:]], bool(opened[0])), room
        )
    except TooManyRows:
        return cell_means(values, masses, cuts)
    closed = ~opened[full]
    finer = training_set(np.vstack([rows, values[closed]]), np.append(weights, masses[closed]))
    cuts, _ = optimal_cuts(finer.rows[:, 0], finer.weights, k, penalty)
    return cell_means(finer.rows, finer.weights, cuts)


def _near(cuts: Ints, masses: Floats, share: float) -> Flags:
    """Flag the runs nearest the cuts, up to this share of the weight but one at least each side."""
    middles, ends = np.arange(len(masses)) + 0.5, np.concatenate([[-np.inf], cuts, [np.inf]])
    after = ends.searchsorted(middles)
    away = np.minimum(middles - ends[after - 1], ends[after] - middles).astype(np.int64)
    fitting = np.count_nonzero(np.cumsum(np.bincount(away, masses)) <= share * masses.sum())
    return away < min(max(fitting, 1), _WINDOW)


@dataclass(frozen=True)
class _Runs:
    edges: Floats
    anchors: Floats

    def __call__(self, rows: Floats) -> tuple[Indices, Floats]:
        runs = _passed(self.edges, rows)
        return runs, np.square(rows[:, 0] - self.anchors[runs])


@dataclass(frozen=True)
class _InOpenRuns:
    """Keeps the values in every other interval between `edges`, starting with the first or not."""

    edges: Floats
    first: bool

    def __call__(self, chunk: Chunk) -> tuple[Floats, Floats]:
        return chunk.only(np.flatnonzero(_passed(self.edges, chunk.rows) & 1 != self.first))


def _passed(edges: Floats, rows: Floats) -> Indices:
    """Count the ascending edges that each row has reached."""
    counts = np.empty(len(rows), np.int32)
    count_below(np.nextafter(edges, -np.inf), rows.ravel(), counts)
    return counts
