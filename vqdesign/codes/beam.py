"""Beam search (the M-algorithm) for a residual code.

A path is a choice of one codeword from each stage so far. Each stage extends every surviving path
by every codeword, and keeps the `beam` paths of least error. Every sum runs along the columns in
order, unfused, so any CPU gives the same indices.
"""

from typing import Any

import numpy as np

from vqdesign.arrays import Floats, Indices, Numbers
from vqdesign.codes.sums import SumErrors
from vqdesign.data.columns import scale_columns
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.linalg import PANEL, pack_panels, pad_to_panels, panel_product
from vqdesign.kernels.pool import map_blocks
from vqdesign.kernels.simd import (
    DOUBLE_LANES,
    aligned_zeros,
    greatest,
    lanes_at_most,
    least,
    lesser,
    load,
    lowest_bit,
    splat,
    store,
    total,
    unsigned,
    where_less,
)

_MOST_CROSS = 1 << 24  # products of two codewords that are worth precomputing
_BLOCK_VALUES = 1 << 18
_MOST_INNER = 1 << 20  # inner products of a residual and a codeword that are held at once
_GROUP_VALUES = 1 << 13  # errors of extended paths that are ranked together
_BISECTIONS = 6
_TILE = 4  # rows that are multiplied together


class Beam:
    """Adding codeword c to a path with residual r changes its error by |c|² − 2r·c.

    With r = x − Σ cᵢ, that is |c|² − 2x·c + Σ 2cᵢ·c. Where they fit, the cross terms 2cᵢ·c between
    stages are precomputed, so that a wider beam costs no more work in d.
    """

    def __init__(self, tables: tuple[Floats, ...], weights: Floats | None, beam: int) -> None:
        self._tables, self._weights, self._beam = tables, weights, beam
        self._errors = SumErrors(tables, weights)
        # Measured from one of its own codewords, an offset in the data costs no digits.
        self._origin = tables[0][0]
        self._codewords = [
            scale_columns(t, weights) for t in (tables[0] - self._origin, *tables[1:])
        ]
        self._panels = [pack_panels(-2 * codewords) for codewords in self._codewords]
        self._norms = [
            pad_to_panels((codewords * codewords).sum(axis=1), np.inf)
            for codewords in self._codewords
        ]
        sizes = [len(table) for table in tables]
        self._starts = np.cumsum([0, *sizes]).astype(np.int32)
        self._cross: list[Floats] | None = None
        if len(self._origin) > len(tables) and self._starts[:-1] @ sizes <= _MOST_CROSS:
            earlier = -np.vstack(self._codewords)
            self._cross = [
                panel_product(earlier[:start], panels, aligned=True)
                for start, panels in zip(self._starts, self._panels, strict=False)
            ]

    def search(self, rows: Numbers) -> tuple[Indices, Floats]:
        """Return the (n, stages) indices and the n squared errors."""
        indices, errors = np.empty((len(rows), len(self._tables)), np.int32), np.empty(len(rows))

        def work(start: int, stop: int) -> None:
            own = np.array(rows[start:stop], np.float64, order="C")
            indices[start:stop] = self._paths(scale_columns(own - self._origin, self._weights))
            errors[start:stop] = self._errors(own, indices[start:stop])

        d, lines = len(self._origin), 1 if self._cross else self._beam
        per_row = max(lines * max(d, *map(len, self._norms)), self._beam * len(self._tables))
        fewest = _TILE if lines * d <= _BLOCK_VALUES else 1
        map_blocks(work, len(rows), max(_BLOCK_VALUES // per_row, fewest))
        return indices, errors

    def _paths(self, rows: Floats) -> Indices:
        n, d = rows.shape
        paths, errors = np.empty((n, 1, 0), np.int32), (rows * rows).sum(axis=1)[:, None]
        residuals, room = rows[:, None], max(_GROUP_VALUES, *map(len, self._norms))
        scratch = aligned_zeros((room,)), aligned_zeros((room // 2,))
        for stage, (codewords, norms) in enumerate(zip(self._codewords, self._norms, strict=True)):
            last, count = stage == len(self._codewords) - 1, errors.shape[1]
            kept = 1 if last else min(self._beam, count * len(codewords))
            parents, labels = np.zeros((2, n, kept), np.int32)
            cross = self._cross[stage] if self._cross else np.empty((0, 0))
            chosen = paths + self._starts[:stage] if self._cross else paths[:, :, :0].copy()
            before, errors = errors, np.empty((n, kept))
            # A few paths at a time, so that memory does not grow as the beam times the table.
            step = count if self._cross else max(_MOST_INNER // (n * len(norms)), -(-_TILE // n))
            for low in range(0, count, step):
                lines = np.ascontiguousarray(residuals[:, low : low + step]).reshape(-1, d)
                inner = panel_product(lines, self._panels[stage]).reshape(n, -1, len(norms))
                own = np.ascontiguousarray(before[:, low : low + step])
                _select(own, inner, norms, cross, chosen, low, errors, parents, labels, *scratch)
            survivors = np.arange(n)[:, None], parents
            paths = np.concatenate([paths[survivors], labels[:, :, None]], axis=2)
            if not self._cross and not last:
                residuals = residuals[survivors] - codewords[labels]
        return paths[:, 0]


@kernel
def _select(
    before: Floats,
    inner: Floats,
    norms: Floats,
    cross: Floats,
    chosen: Indices,
    done: int,
    errors: Floats,
    parents: Indices,
    labels: Indices,
    scores: Floats,
    lows: Floats,
) -> None:
    """Extend each row's paths, and keep the best, in ascending order of error.

    A path's new error is the sum of its error `before` (n, paths), `norms` (|c|²), `inner` (−2r·c
    for each path, or −2x·c once for all) and the rows of `cross` for the codewords that it has
    `chosen`. The results are `errors`, `parents` and `labels`, each (n, kept); they already hold
    the survivors of `done` earlier paths. Ties go to the better parent, then the lower label.
    `scores` has room for the errors of a group of paths, and `lows` for eight of each path's.
    """
    width, kept, count = len(norms), errors.shape[1], before.shape[1]
    group = len(scores) // width
    for i in range(len(before)):
        for place in range(0 if done else kept):
            errors[i, place] = np.inf
        filled = kept if done else 0
        for low in range(0, count, group):
            size = min(group, count - low)
            for path in range(size):
                own = _extend(before, inner, norms, cross, chosen, i, low + path, scores, path)
                store(lows, path * DOUBLE_LANES, own)
            # A bound on the worst survivor spares most insertions, which branch unpredictably.
            if size * DOUBLE_LANES >= 2 * kept:
                bound = splat(min(_ceiling(lows, size * DOUBLE_LANES, kept), errors[i, kept - 1]))
            else:
                bound = splat(min(_ceiling(scores, size * width, kept), errors[i, kept - 1]))
            for path in range(size):
                if not lanes_at_most(load(lows, path * DOUBLE_LANES), bound):
                    continue
                for first in range(0, width, 64):
                    start, close = path * width + first, 0
                    for at in range(0, min(width - first, 64), DOUBLE_LANES):
                        close |= lanes_at_most(load(scores, start + at), bound) << at
                    while close:
                        lane, close = lowest_bit(close), close & (close - 1)
                        score, parent = scores[unsigned(start + lane)], done + low + path
                        _insert(errors, parents, labels, i, filled, score, parent, first + lane)
                        filled += 1


@inline
def _ceiling(values: Floats, count: int, rank: int) -> float:
    """Return a number a little above the `rank` least of the first `count` values, by bisection."""
    lowest, highest, ceiling = splat(np.inf), splat(-np.inf), np.inf
    for at in range(0, count, DOUBLE_LANES):
        own = load(values, at)
        lowest, highest = lesser(own, lowest), where_less(highest, own, own, highest)
    low, high = least(lowest), greatest(highest)
    for _ in range(_BISECTIONS):
        middle, below = 0.75 * low + 0.25 * high, splat(0.0)  # the rank is a low one
        for at in range(0, count, DOUBLE_LANES):
            below = below + where_less(load(values, at), splat(middle), splat(1.0), splat(0.0))
        is_enough = total(below) >= rank
        low, high = (low, middle) if is_enough else (middle, high)
        ceiling = middle if is_enough else ceiling
    return ceiling


@inline
def _insert(
    errors: Floats,
    parents: Indices,
    labels: Indices,
    i: int,
    filled: int,
    score: float,
    parent: int,
    label: int,
) -> None:
    """Put a path among row i's survivors, of which there are at most `filled` so far."""
    place = min(filled, errors.shape[1] - 1)
    if score < errors[i, place]:
        while place and score < errors[i, unsigned(place - 1)]:
            own, ahead = unsigned(place), unsigned(place - 1)
            errors[i, own], parents[i, own] = errors[i, ahead], parents[i, ahead]
            labels[i, own] = labels[i, ahead]
            place -= 1
        errors[i, place], parents[i, place], labels[i, place] = score, parent, label


@inline
def _extend(
    before: Floats,
    inner: Floats,
    norms: Floats,
    cross: Floats,
    chosen: Indices,
    i: int,
    path: int,
    scores: Floats,
    slot: int,
) -> Any:
    """Fill a slot of `scores` with a path's error for each codeword. Return each lane's least."""
    width, lines = len(norms), inner.shape[1]
    line, lows = (i * lines + min(path, lines - 1)) * width, splat(np.inf)
    error, wide = splat(before[unsigned(i), unsigned(path)]), width - width % 64
    for at in range(0, wide, 64):  # eight sums at once, so that many loads are in flight
        a, b = _plus(load(inner, line + at), load(inner, line + at + 8), norms, at)
        c, d = _plus(load(inner, line + at + 16), load(inner, line + at + 24), norms, at + 16)
        e, f = _plus(load(inner, line + at + 32), load(inner, line + at + 40), norms, at + 32)
        g, h = _plus(load(inner, line + at + 48), load(inner, line + at + 56), norms, at + 48)
        for stage in range(chosen.shape[2]):
            row = chosen[unsigned(i), unsigned(path), unsigned(stage)] * width + at
            a, b = _plus(a, b, cross, row)
            c, d = _plus(c, d, cross, row + 16)
            e, f = _plus(e, f, cross, row + 32)
            g, h = _plus(g, h, cross, row + 48)
        to = slot * width + at
        ab, cd = _put(a + error, b + error, scores, to), _put(c + error, d + error, scores, to + 16)
        ef = _put(e + error, f + error, scores, to + 32)
        gh = _put(g + error, h + error, scores, to + 48)
        lows = lesser(lesser(lesser(ab, cd), lesser(ef, gh)), lows)
    for at in range(wide, width, PANEL):
        a, b = _plus(load(inner, line + at), load(inner, line + at + 8), norms, at)
        for stage in range(chosen.shape[2]):
            a, b = _plus(a, b, cross, chosen[unsigned(i), unsigned(path), stage] * width + at)
        lows = lesser(_put(a + error, b + error, scores, slot * width + at), lows)
    return lows


@inline
def _plus(left: Any, right: Any, values: Floats, at: int) -> Any:
    return left + load(values, at), right + load(values, at + DOUBLE_LANES)


@inline
def _put(left: Any, right: Any, values: Floats, at: int) -> Any:
    """Store two vectors, and return the lesser in each lane."""
    store(values, at, left)
    store(values, at + DOUBLE_LANES, right)
    return lesser(left, right)
