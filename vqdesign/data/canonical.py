"""The canonical order: sort rows by their values alone, and merge equal ones into weights.

For d = 1 the order is ascending. Otherwise it is by a 64-bit key, then by value. The key starts
with the row's Z-order (Morton) code, so that near rows are near in memory, and ends with its hash.
"""

from itertools import pairwise

import numpy as np

from vqdesign.arrays import Bits, Flags, Floats, Ints, Numbers
from vqdesign.data.validation import as_doubles
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.pool import map_blocks, map_items
from vqdesign.kernels.simd import aligned_zeros, prefetch, unsigned
from vqdesign.kernels.zcurve import CURVE_AXES, ZCurve, sort_in_halves

_BLOCK_VALUES = 1 << 17
_U = np.uint64


def block_rows(width: int) -> int:
    """Return how many rows of `width` values make one block of work."""
    return max(_BLOCK_VALUES // width, 64)


def merge_scalars(values: Numbers) -> tuple[Floats, Floats]:
    """Return the distinct `values` in ascending order, as (m, 1) rows, and their counts."""
    ordered = values.astype(np.float32 if np.can_cast(values.dtype, np.float32) else np.float64)
    sort_in_halves(ordered)
    first = np.ones(len(ordered), np.bool_)
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    ordered = (ordered if first.all() else ordered[first]).astype(np.float64, copy=False)
    ordered += 0.0
    return ordered.reshape(-1, 1), _run_weights(first, None)


def merge_rows(
    rows: Numbers, weights: Floats | None, order: Ints, first: Flags
) -> tuple[Floats, Floats]:
    """Return the distinct `rows` and their weights, given the result of `order_rows`."""
    block = block_rows(rows.shape[1])
    if weights is not None:
        weights = weights[order]
        if not first.all() and (weights != np.floor(weights)).any() | (weights.sum() > 2**53):
            # Such weights round as they are added, so add them in an order of their own.
            weights = weights[np.lexsort((weights, np.cumsum(first)))]
    kept = order if first.all() else order.compress(first)
    merged = aligned_zeros((len(kept), rows.shape[1]))
    map_blocks(
        lambda a, b: np.add(rows.take(kept[a:b], axis=0), 0.0, out=merged[a:b]), len(kept), block
    )
    return merged, _run_weights(first, weights)


def _run_weights(first: Flags, weights: Floats | None) -> Floats:
    if first.all():
        return np.ones(len(first)) if weights is None else weights
    totals = np.zeros(np.count_nonzero(first))
    _sum_runs(first, np.empty(0) if weights is None else weights, totals)
    return totals


def order_rows(rows: Numbers, keys: Bits, curve: ZCurve) -> tuple[Ints, Flags]:
    """Return the canonical order, and where each run of equal rows starts in it.

    Equal rows keep their order. `keys` come in as the rows' hashes, and are overwritten.
    """
    n, block = len(rows), block_rows(min(rows.shape[1], CURVE_AXES))
    # Sorting keys that end in their row's number is several times faster than an argsort.
    packed, row_mask = np.empty(n, np.uint64), _U((1 << n.bit_length()) - 1)

    def pack(start: int, stop: int) -> None:
        values = as_doubles(rows[start:stop, :CURVE_AXES])
        if rows.shape[1] == 1:
            keys[start:stop] = _ascending_keys(values[:, 0])
        else:
            curve.prefix(values, keys[start:stop])
        np.bitwise_and(keys[start:stop], ~row_mask, out=packed[start:stop])
        packed[start:stop] |= np.arange(start, stop, dtype=np.uint64)

    map_blocks(pack, n, block)
    sort_in_halves(packed)
    first, raw = np.ones(n, np.bool_), rows.view(np.uint8 if rows[0].nbytes % 4 else np.uint32)
    raw.flags.writeable = False  # one compiled form, whether or not the caller's array is
    tied = np.zeros(n, np.bool_)

    def unpack(part: slice) -> None:
        _mark_repeats(raw, packed[part], row_mask, first[part])
        _unpack(packed[part], keys, row_mask, first[part], tied[part])

    # Each part starts where a run of equal packed keys does.
    starts = packed.searchsorted(packed[::block] & ~row_mask).tolist()
    map_items(unpack, [slice(*ends) for ends in pairwise([*starts, n])])
    order = packed.view(np.int64)
    if tied.any():
        _order_ties(rows, keys, np.flatnonzero(tied), order, first)
    return order, first


def _ascending_keys(values: Floats) -> Bits:
    """Return whole numbers in the order of the values: their bits, inverted where negative."""
    bits = (values + 0.0).view(np.int64)
    return (bits ^ (bits >> 63 | np.int64(-(1 << 63)))).view(np.uint64)


def _order_ties(rows: Numbers, keys: Bits, tied: Ints, order: Ints, first: Flags) -> None:
    """Order the `tied` positions by key and then by value."""
    values = as_doubles(rows[order[tied]])
    ranking = np.lexsort((*values.T[::-1], keys[order[tied]]))
    order[tied], values = order[tied[ranking]], values[ranking]
    first[tied[1:]] = (values[1:] != values[:-1]).any(axis=1)


@kernel
def _mark_repeats(raw: Numbers, packed: Bits, row_mask: np.uint64, first: Flags) -> None:
    """Clear first[i] where the row at position i has the bytes of the row before it."""
    last = len(packed) - 1
    for i in range(1, len(packed)):
        if packed[i] ^ packed[i - 1] <= row_mask:
            row, before, differences = packed[i] & row_mask, packed[i - 1] & row_mask, 0
            prefetch(raw, (packed[min(i + 16, last)] & row_mask) * unsigned(raw.shape[1]))
            for word in range(raw.shape[1]):
                differences |= raw[row, word] ^ raw[before, word]
            first[i] = differences != 0


@kernel
def _unpack(packed: Bits, keys: Bits, row_mask: np.uint64, first: Flags, tied: Flags) -> None:
    """Strip `packed` to row numbers, and order by whole key where the packed parts were equal.

    Flags as `tied` each such run that is long, or in which two keys are equal.
    """
    start = 0
    while start < len(packed):
        head, stop, mixed = packed[start], start + 1, False
        packed[start] &= row_mask
        while stop < len(packed) and packed[stop] ^ head <= row_mask:
            packed[stop] &= row_mask
            mixed |= first[stop]
            stop += 1
        if mixed:
            unsettled = stop - start > 64
            for i in range(start + 1, start if unsettled else stop):
                row, position = packed[i], i
                while position > start and keys[packed[position - 1]] > keys[row]:
                    packed[position] = packed[position - 1]
                    position -= 1
                packed[position] = row
                unsettled |= position > start and keys[packed[position - 1]] == keys[row]
            for i in range(start, stop):
                tied[i] = unsettled
        start = stop


@kernel
def _sum_runs(first: Flags, weights: Floats, totals: Floats) -> None:
    """Add up each run's weights. Proofs allow for one rounding, so the sums are compensated."""
    run = -1
    if not len(weights):
        for i in range(len(first)):
            run += first[i]
            totals[run] += 1.0
        return
    total = lost = 0.0
    for i in range(len(first)):
        if first[i]:
            run, total, lost = run + 1, 0.0, 0.0
        lesser, greater = min(total, weights[i]), max(total, weights[i])
        total = greater + lesser
        lost += lesser - (total - greater)
        totals[run] = total + lost
