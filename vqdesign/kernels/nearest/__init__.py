"""The exact nearest codeword, by the fastest way for the shape at hand.

With few codewords, every distance is computed (`kernels/columns.py`). Otherwise distances in int16
leave a few candidates, and float64 decides among them (`filtering.py`, on `grid.py` and
`int16.py`). The filter skips codewords that the triangle inequality rules out for a whole group of
rows, so with many codewords the rows are first grouped by the nearest of √K pivots. In many
dimensions that skips little, and a filter in int8 takes its place (`byte_filter.py`, on
`byte_codebook.py` and `int8.py`). Only the speed depends on these choices, so they may follow the
threads and the CPU.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints, Numbers
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.columns import TILE, compare_all, distances_to_labels, in_place, readable
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.nearest.byte_codebook import ByteCodebook, byte_codebook
from vqdesign.kernels.nearest.byte_filter import BLOCK, GIVEN_UP, filter_in_bytes
from vqdesign.kernels.nearest.filtering import UNSETTLED, filter_nearest, filter_scratch
from vqdesign.kernels.nearest.grid import MOST_COLUMNS, CodewordClusters, grid_scratch
from vqdesign.kernels.nearest.int8 import NATIVE
from vqdesign.kernels.pool import map_blocks, map_items, thread_count
from vqdesign.kernels.simd import unsigned

_TASK_CYCLES = 1 << 18  # less work is not worth another thread
_FILTER_CYCLES, _PIVOT_CYCLES = 100_000, 400_000  # to set up each, in Python
_BYTE_CYCLES = 300_000 if NATIVE else math.inf
_SLAB_VALUES = 1 << 20
_BANDS = 32


def nearest(
    rows: Numbers,
    codebook: Floats,
    column_weights: Floats | None = None,
    *,
    bias: Floats | None = None,
) -> tuple[Indices, Floats]:
    """Return each row's nearest codeword and its squared distance. A tie goes to the lowest index.

    The distance is the float64 sum of squared differences, each times its column's weight, in
    column order. The (n, d) rows may have any real type and layout; floats are read in place.

    With a (K,) `bias`, the codeword is the one of least float64 distance + bias[j]. For bias = λ ×
    code length, that is the encoder of entropy-constrained quantization. The distance that is
    returned leaves the bias out.
    """
    return NearestSearch(codebook, column_weights, bias=bias)(rows)


class NearestSearch:
    """`nearest` for one codebook, which is prepared once for any number of calls."""

    def __init__(
        self, codebook: Floats, column_weights: Floats | None = None, *, bias: Floats | None = None
    ) -> None:
        k, d = codebook.shape
        self.codebook = np.require(codebook, np.float64, ["C", "W", "A", "E"])
        self.weights = np.ones(d) if column_weights is None else np.array(column_weights, float)
        self.bias = np.empty(0) if bias is None else np.array(bias, np.float64)
        if bias is not None and not (self.bias.shape == (k,) and (np.abs(self.bias) < 1e300).all()):
            raise ValueError(f"bias must be {k} numbers within ±1e300, one for each codeword")

    def __call__(self, rows: Numbers) -> tuple[Indices, Floats]:
        (k, d), n = self.codebook.shape, len(rows)
        if rows.shape[1] != d or not k:
            raise ValueError(f"cannot search {self.codebook.shape} codewords for {rows.shape} rows")
        labels, errors = np.empty(n, np.int32), np.empty(n)

        def work(a: int, b: int) -> None:
            slab, found = readable(rows[a:b]), (labels[a:b], errors[a:b])
            search = _Search(slab, self.codebook, self.weights, self.bias, *found)
            if search.suits_bytes() and (table := self._in_bytes):
                search.run_in_bytes(table)
            else:
                search.run()

        # A slab stays in the cache between its passes, and has enough rows to repay its grids.
        slabs = n // max(_SLAB_VALUES // (d + 3), 32 * k, 4096)
        if slabs > 1 and slabs >= 2 * (threads := thread_count()):
            map_blocks(work, n, -(-n // (slabs - slabs % threads)))
        elif n:
            work(0, n)
        return labels, errors

    @cached_property
    def _in_bytes(self) -> ByteCodebook | None:
        return byte_codebook(self.codebook, self.weights, self.bias)


@dataclass
class _Search:
    """Fills `labels` and `errors` for one slab."""

    rows: Numbers
    codebook: Floats
    weights: Floats
    bias: Floats
    labels: Indices
    errors: Floats

    def run(self) -> None:
        n, (k, d) = len(self.rows), self.codebook.shape
        filtered = _FILTER_CYCLES + _grid_cycles(k, d) + n * _row_cycles(k, d)
        filtered += n * (40 + 2 * d) * bool(len(self.bias))  # to copy the rows
        code = self.codebook, self.weights, self.bias
        if n * _direct_cycles(k, d) <= filtered or d >= MOST_COLUMNS or k * (d + 4) >= 2**31:
            _directly(self.rows, *code, self.labels, self.errors)
        elif len(rest := (self._lifted() if len(self.bias) else self)._filter()):
            found = np.empty(len(rest), np.int32), np.empty(len(rest))
            _directly(self.rows.take(rest, axis=0), *code, *found)
            self.labels[rest], self.errors[rest] = found
        if len(self.bias):
            distances_to_labels(self.rows, self.codebook, self.weights, self.labels, self.errors)

    def suits_bytes(self) -> bool:
        """Whether the filter in int8 promises to be the quickest way."""
        n, (k, d) = len(self.rows), self.codebook.shape
        cycles = _BYTE_CYCLES + k * (60 + 3 * d) + n * _byte_cycles(k, d)
        rival = min(n * _direct_cycles(k, d), _grid_cycles(k, d) + n * _row_cycles(k, d))
        return cycles < rival and d < MOST_COLUMNS and self._pivots(cycles) is None

    def run_in_bytes(self, table: ByteCodebook) -> None:
        """Filter in int8. Rows whose codewords lie too close for that go the other ways."""
        n, (k, d) = len(self.rows), self.codebook.shape
        affordable = 8 + k / 64  # codewords to measure for each row, in the time that int8 saves
        self.labels[:] = GIVEN_UP

        def work(start: int, end: int) -> None:
            stop = min(start + BLOCK, end)  # a short trial comes first
            while start < end:
                rows, labels = self.rows[start:stop], self.labels[start:stop]
                measured = filter_in_bytes(rows, self.codebook, self.bias, table, labels)
                found = np.maximum(labels, 0), self.errors[start:stop]
                distances_to_labels(rows, self.codebook, self.weights, *found)
                if measured > affordable * len(rows):
                    break
                start, stop = stop, min(stop + 8 * BLOCK, end)

        map_blocks(work, n, -(-n // _tasks(n * _byte_cycles(k, d), BLOCK * _byte_cycles(k, d))))
        if len(rest := np.flatnonzero(self.labels == GIVEN_UP)):
            found = np.empty(len(rest), np.int32), np.empty(len(rest))
            _Search(self.rows.take(rest, 0), self.codebook, self.weights, self.bias, *found).run()
            self.labels[rest], self.errors[rest] = found

    def _lifted(self) -> "_Search":
        """Turn the bias into distance: add a column of √(bias + constant), and of 0 to the rows.

        The constant keeps each lifted square above 2⁻¹¹ |bias|, so that the rounding of
        distance + bias is far inside the filter's margins. The true costs still decide.
        """
        n, d = self.rows.shape
        rows, low = np.zeros((n, d + 1), self.rows.dtype), self.bias.min()
        rows[:, :d] = self.rows
        heights = np.sqrt(self.bias - low + abs(low) / 1024)
        codebook = np.ascontiguousarray(np.column_stack([self.codebook, heights]))
        return replace(self, rows=rows, codebook=codebook, weights=np.append(self.weights, 1.0))

    def _filter(self) -> Ints:
        """Filter once, and again on finer grids. Returns the rows that are still unsettled."""
        try:
            pivots = self._pivots()
            clusters = self._clusters(pivots)
            if self._filter_groups(*self._groups(pivots), clusters, final=False) and (
                self._filter_groups(*self._unsettled_groups(clusters), clusters, final=True)
            ):
                return np.flatnonzero(self.errors == UNSETTLED)
        except OverflowError:
            return np.arange(len(self.rows))
        return np.empty(0, np.int64)

    def _filter_groups(
        self, order: Indices, cuts: Ints, clusters: CodewordClusters, final: bool
    ) -> int:
        (k, d), groups = self.codebook.shape, len(cuts) - 1
        table = in_place(self.codebook), self.codebook, clusters, self.weights, self.bias

        def work(own: Ints) -> int:
            found, (grid, spare) = (self.labels, self.errors), grid_scratch(k, d)
            return filter_nearest(
                in_place(self.rows),
                order,
                own,
                *table,
                final,
                *found,
                filter_scratch(k, d),
                grid,
                spare,
            )

        step = -(-groups // _tasks(len(order) * _row_cycles(k, d) + groups * _grid_cycles(k, d)))
        return sum(map_items(work, [cuts[g : g + step + 1] for g in range(0, groups, step)]))

    def _pivots(self, rival: float = math.inf) -> Indices | None:
        """Return the codewords to group the rows by, if that promises to save time.

        It must beat the filter without groups, and also a `rival` way of so many cycles.
        """
        n, (k, d) = len(self.rows), self.codebook.shape
        count, scan = min(math.isqrt(k), n // 128), n * (_row_cycles(k, d) - _row_cycles(0, d))
        grouping = _PIVOT_CYCLES + (n + k) * (_row_cycles(count, d) + 12 + d / 2)
        if count < 8 or grouping > min(0.6 * scan, rival):
            return None
        pivots = (np.arange(count) * k // count).astype(np.int32)
        codewords = self.codebook[pivots]
        own, squares = nearest(self.rows[n // 32 :: n // 16 + 1], codewords, self.weights)
        apart = (np.square(codewords[own, None] - codewords) * self.weights).sum(axis=2)
        share = float((apart <= 4 * squares[:, None]).mean())  # what the triangle inequality leaves
        rest = share * scan + min(2 * share, 1) * count * _grid_cycles(k, d)
        return pivots if grouping + rest < min(0.9 * scan, rival) else None

    def _clusters(self, pivots: Indices | None) -> CodewordClusters:
        k = len(self.codebook)
        if pivots is None or k < 2048:
            everything = np.array([0, k]), np.arange(k, dtype=np.int32)
            return CodewordClusters(np.zeros(1, np.int32), np.array([np.inf]), *everything)
        labels, squares = nearest(self.codebook, self.codebook[pivots], self.weights)
        members, cuts = _grouped(labels, squares, len(pivots), 1)
        radii = np.sqrt(np.maximum.reduceat(squares[members], cuts[:-1]))
        return CodewordClusters(pivots[labels[members[cuts[:-1]]]], radii, cuts, members)

    def _groups(self, pivots: Indices | None) -> tuple[Indices, Ints]:
        """Return an order of the rows, and where it is cut into groups that share a grid."""
        n, (k, d) = len(self.rows), self.codebook.shape
        if pivots is not None:
            found = nearest(self.rows, self.codebook[pivots], self.weights)
            return _grouped(*found, len(pivots), _BANDS)
        parts = min(_tasks(n * _row_cycles(k, d), 30 * _grid_cycles(k, d)), -(-n // TILE))
        return np.arange(n, dtype=np.int32), np.arange(parts + 1) * n // parts

    def _unsettled_groups(self, clusters: CodewordClusters) -> tuple[Indices, Ints]:
        """Group the rows that need a finer grid: by label, or if that is rare by its cluster."""
        rest, k = np.flatnonzero(self.errors == UNSETTLED).astype(np.int32), len(self.codebook)
        cluster, labels = np.empty(k, np.int32), self.labels[rest]
        cluster[clusters.members] = k + np.repeat(
            np.arange(len(clusters.pivots)), np.diff(clusters.cuts)
        )
        common = np.bincount(labels, minlength=k) >= TILE
        keys = np.where(common, np.arange(k, dtype=np.int32), cluster).take(labels)
        order, cuts = _grouped(keys, self.errors, k + len(clusters.pivots), 1)
        return rest.take(order), cuts


def _directly(
    rows: Numbers, codebook: Floats, weights: Floats, bias: Floats, labels: Indices, errors: Floats
) -> None:
    def work(a: int, b: int) -> None:
        compare_all(rows[a:b], codebook, weights, bias, labels[a:b], errors[a:b])

    map_blocks(
        work, len(rows), -(-len(rows) // _tasks(len(rows) * _direct_cycles(*codebook.shape)))
    )


def _direct_cycles(k: int, d: int) -> float:
    return k * (d + 1) / 7 + d / 2


def _row_cycles(k: int, d: int) -> float:
    """Estimate what the filter spends on a row that it compares with k codewords."""
    return 20 + 2 * d + k * (d + d % 2 + 1) / 64


def _byte_cycles(k: int, d: int) -> float:
    """As `_row_cycles`, for the filter in int8."""
    return 350 + 2 * d + k * (d + -d % 8 + 44) / 128


def _grid_cycles(k: int, d: int) -> float:
    return 4000 + k * (20 + 1.5 * d)


def _tasks(cycles: float, least: float = 0.0) -> int:
    """Return one task for each thread that is worth waking, or a few if each has `least` work."""
    if cycles < 2 * _TASK_CYCLES or (threads := thread_count()) == 1:
        return 1
    rounds = int(cycles / (threads * max(least, 4 * _TASK_CYCLES)))
    return min(int(cycles / _TASK_CYCLES), threads * min(max(rounds, 1), 8))


def _grouped(labels: Indices, squares: Floats, count: int, bands: int) -> tuple[Indices, Ints]:
    """Sort by label, then by band of distance. Returns the order, and its cuts between labels."""
    order, ends = np.empty(len(labels), np.int32), np.zeros(count * bands, np.int64)
    _sort(labels, squares.view(np.int64), bands, ends, order)
    cuts = np.append(0, ends[bands - 1 :: bands])
    return order, cuts[np.append(True, np.diff(cuts) > 0)]


@kernel
def _sort(labels: Indices, squares: Ints, bands: int, ends: Ints, order: Indices) -> None:
    """A band is the last bits of the square's exponent, so like distances lie together."""
    for i in range(len(labels)):
        ends[unsigned(labels[i] * bands + (squares[i] >> 52 & bands - 1))] += 1
    before = 0
    for key in range(len(ends)):
        ends[key], before = before, before + ends[key]
    for i in range(len(labels)):
        key = unsigned(labels[i] * bands + (squares[i] >> 52 & bands - 1))
        order[unsigned(ends[key])] = i
        ends[key] += 1
