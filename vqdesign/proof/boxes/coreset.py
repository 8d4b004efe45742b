"""The multilevel coreset on which the dual is optimised: ever finer cells of a split tree.

A cell stands for its rows, which share its multiplier. Coordinates are float32, in units in which
the reference codebook has distortion 1 and the weights sum to K. So a codeword's share of the error
is 1.
"""

import math
from dataclasses import dataclass

import numpy as np

from vqdesign.arrays import Floats, Ints, Singles
from vqdesign.check.boxes import bounding_box
from vqdesign.data.training import TrainingSet
from vqdesign.proof.boxes.tiles import CoresetTiles, tiled
from vqdesign.stages.tree import grow, root_tree

_FIRST_CELLS = 24  # for each codeword
_WIDEST_GAP = 1e7
_SAFE_EXTENT = 2.0**12


@dataclass(frozen=True)
class CoresetLevel:
    """Cells, or at last the rows. Cell i starts at place starts[i] of the tree's order.

    `inner_error` is the SSE inside the cells, as a share of the reference codebook's.
    """

    tiles: CoresetTiles
    weights: Floats
    starts: Ints
    inner_error: float


class AxisScale:
    """Maps a coordinate to units and back, closing gaps that no cell would ever span.

    Without that, groups that lie far apart would use up the digits of float32.
    """

    def __init__(self, values: Floats, extent: Floats, length: float, gap: float) -> None:
        lows, highs = extent[:1], extent[1:]
        middle = float(np.median(values[:: len(values) // 1024 + 1]))
        if extent[1] - extent[0] > _SAFE_EXTENT * length:
            ordered = np.sort(values)
            cuts = np.flatnonzero(np.diff(ordered) > gap * length)
            lows, highs = np.append(lows, ordered[cuts + 1]), np.append(ordered[cuts], highs)
        self._length, self._anchors = length, np.clip(middle, lows, highs)
        ends = np.cumsum((highs - lows) / length + gap) - gap
        places = ends - (highs - self._anchors) / length
        self._cuts = (lows[1:] + highs[:-1]) / 2
        shift = places[np.searchsorted(self._cuts, middle)]
        self._places, self._unit_cuts = places - shift, ends[:-1] + gap / 2 - shift
        self._limits = ends - (highs - lows) / length - gap / 2 - shift, ends + gap / 2 - shift

    def to_units(self, values: Floats) -> Floats:
        part = np.searchsorted(self._cuts, values) if len(self._cuts) else 0
        places = (values - self._anchors[part]) / self._length + self._places[part]
        return places.clip(self._limits[0][part], self._limits[1][part])

    def from_units(self, places: Floats) -> Floats:
        part = np.searchsorted(self._unit_cuts, places)
        return (places - self._places[part]) * self._length + self._anchors[part]


class MultilevelCoreset:
    """`level` is the finest level so far. `sse` is the reference codebook's, and sets the units."""

    def __init__(self, data: TrainingSet, k: int, sse: float) -> None:
        self.data, self.k, self.sse = data, k, sse
        self.multiplier_unit = sse / data.total_weight
        self.box = bounding_box(data.rows)
        # A cell across such a gap would have a greater error than the whole codebook.
        gap = min(4 * math.sqrt(data.total_weight / float(data.weights.min())), _WIDEST_GAP)
        self._axes = [
            AxisScale(column, extent, math.sqrt(self.multiplier_unit), gap)
            for column, extent in zip(data.rows.T, self.box.T, strict=True)
        ]
        self.tree, self._cells = root_tree(data), 0
        self.depth = 0  # how many levels have been made
        self.level = self._finer()
        self.landmarks = self.to_units(self.tree.centroids[self.tree.leaves()[::16]]).astype(float)

    def to_units(self, points: Floats) -> Singles:
        columns = [axis.to_units(x) for axis, x in zip(self._axes, points.T, strict=True)]
        return np.column_stack(columns).astype(np.float32)

    def from_units(self, points: Singles | Floats) -> Floats:
        places = points.astype(np.float64).T
        return np.column_stack([a.from_units(x) for a, x in zip(self._axes, places, strict=True)])

    def refine(self, inner_error: float) -> int:
        """Refine until the cells hold at most this share of the SSE. Returns the work."""
        work = 0
        while self.level.inner_error > inner_error:
            self.level = self._finer()
            work += 100 * len(self.data.rows) + 500 * len(self.level.starts)
        return work

    def restore(self, depth: int) -> None:
        """Make the levels again, as far as a checkpoint had come. They depend on the rows alone."""
        while self.depth < depth:
            self.level = self._finer()

    def prolong(self, multipliers: Singles, source: CoresetLevel) -> Singles:
        """Give each cell of the present level the multiplier of its ancestor in `source`."""
        return tiled(multipliers[np.searchsorted(source.starts, self.level.starts, "right") - 1])

    def row_multipliers(self, multipliers: Singles) -> Floats:
        """Return each row's multiplier from those of `level`, in the data's order and units."""
        starts, spread = self.level.starts, np.empty(len(self.data.rows))
        sizes = np.diff(starts, append=len(spread))
        spread[self.tree.order] = np.repeat(multipliers[: len(starts)].astype(np.float64), sizes)
        return spread * self.multiplier_unit

    def _finer(self) -> CoresetLevel:
        data, n = self.data, len(self.data.rows)
        self.depth += 1
        self._cells = max(3 * self._cells, _FIRST_CELLS * self.k, 512)
        if 2 * self._cells < n:
            self.tree = tree = grow(data, self.tree, self._cells)
            leaves = tree.leaves()
            rows = tree.centroids[leaves]
            weights = tree.masses[leaves]
            starts = tree.spans[leaves, 0]
            inner_error = float(tree.errors[leaves].sum()) / self.sse
        else:
            self.tree = tree = grow(data, self.tree, max(n // 4, min(n, _FIRST_CELLS * self.k)))
            rows, weights = data.rows[tree.order], data.weights[tree.order]
            starts, inner_error = np.arange(n), 0.0
        weights = weights / data.total_weight * self.k
        return CoresetLevel(
            CoresetTiles(self.to_units(rows), weights), weights, starts, inner_error
        )
