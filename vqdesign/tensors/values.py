"""A tensor's values as the methods read them: a run at a time, in float64, and within ±1."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Indices, Numbers
from vqdesign.kernels.intervals import count_below
from vqdesign.kernels.pool import map_blocks

RUN = 1 << 16  # values, which stay in the cache
Weigh = Callable[[int, int], Floats]  # gives the importance of the values from start to stop


def in_rows(tensor: Numbers, axis: int) -> Numbers:
    """Return the values with `axis` first, flat and in the machine's byte order."""
    rows = np.moveaxis(tensor, axis, 0)
    return np.ascontiguousarray(rows, rows.dtype.newbyteorder("=")).reshape(-1)


def widened(values: Numbers) -> Numbers:
    """Return them in float32 or float64, on which NumPy is fast."""
    return values.astype(np.promote_types(values.dtype, np.float32), copy=False)


class Weighted(NamedTuple):
    """Rows of values, and a weight on the squared error of each."""

    values: Floats
    weights: Floats


@dataclass(frozen=True)
class Values:
    """The `flat` tensor, in its own type. It is read in a `unit`, a power of 2, which is exact."""

    flat: Numbers
    unit: float
    weigh: Weigh | None = None

    def __len__(self) -> int:
        return len(self.flat)

    def part(self, start: int, stop: int) -> "Values":
        weigh = self.weigh
        shifted = (lambda a, b: weigh(start + a, start + b)) if weigh else None
        return Values(self.flat[start:stop], self.unit, shifted)

    def rows(self, start: int, stop: int, width: int) -> Weighted:
        """Cut a run into rows. Past the tensor's end, the last has zeros of no weight."""
        stop = min(stop, len(self))
        count = stop - start
        values, weights = np.empty((2, -(-count // width) * width))
        values[:count], values[count:] = self.flat[start:stop], 0
        values /= self.unit
        weights[:count], weights[count:] = self.weigh(start, stop) if self.weigh else 1, 0
        return Weighted(values.reshape(-1, width), weights.reshape(-1, width))

    def sample(self, width: int, count: int) -> Weighted:
        """Return about `count` rows, or all if there are no more, weighted to stand for all.

        This is systematic importance sampling. Half of a row's chance follows its energy, so the
        rare large values, which make much of the error, are not missed.
        """
        rows, run = -(-len(self) // width), max(RUN // width, 1) * width
        if rows <= count:
            return self.rows(0, len(self), width)

        def energies(own: Weighted) -> Floats:
            return (own.weights * own.values * own.values).sum(axis=1)

        totals = map_blocks(lambda a, b: energies(self.rows(a, b, width)).sum(), len(self), run)
        mean = float(np.sum(totals)) / rows or 1.0

        def drawn(start: int, stop: int) -> Weighted:
            own = self.rows(start, stop, width)
            chances = np.minimum((1 + energies(own) / mean) * (count / rows / 2), 1)
            phase = start // run * 0.6180339887498949 % 1  # so that runs do not draw alike
            kept = np.diff(np.floor(phase + np.cumsum(chances)), prepend=0) > 0
            return Weighted(own.values[kept], own.weights[kept] / chances[kept, None])

        return Weighted(*map(np.vstack, zip(*map_blocks(drawn, len(self), run), strict=True)))

    def few_distinct(self, dim: int, k: int) -> Floats | None:
        """Return a table of k vectors that has every vector in it, if there is one."""
        seen, start, step = np.empty((0, dim)), 0, 4 * k * dim
        while start < len(self):
            vectors = self.rows(start, start + step, dim).values + 0.0
            if len(seen):
                vectors = vectors[(seen[assign(vectors, seen)] != vectors).any(axis=1)]
            if len(seen := np.unique(np.vstack([seen, vectors]), axis=0)) > k:
                return None
            start, step = start + step, max(step, RUN // dim * dim)
        return np.pad(seen, ((0, k - len(seen)), (0, 0)), "edge")


def assign(vectors: Floats, table: Floats, weights: Floats | None = None) -> Indices:
    """Return the best codeword for each vector, with `weights` on its values' squared errors."""
    if table.shape[1] == 1:
        low, high = table[:-1, 0], table[1:, 0]
        middles, indices = (low + high) / 2, np.empty(len(vectors), np.int32)
        count_below(np.where(middles < high, middles, low), vectors.ravel(), indices)
        return indices
    from vqdesign.kernels.nearest import nearest  # scalars need none of it

    if weights is None or (weights == weights[:, :1]).all():
        return nearest(vectors, table)[0]
    # Σ w (c² − 2 x c) is an inner product: a distance in twice the dimensions, less a bias.
    reach = float(np.abs(table).max()) or 1.0
    words, shares = table / reach, weights / np.maximum(weights.max(axis=1, keepdims=True), 1e-300)
    lifted = np.hstack([words * words, words])
    queries = np.hstack([-shares / 2, shares * vectors / reach])
    return nearest(queries, lifted, bias=-(lifted * lifted).sum(axis=1))[0]
