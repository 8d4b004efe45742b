"""M-best search of a residual code: after each stage, only the best partial sums go on.

Every sum runs along the columns in order, unfused, so any CPU gives the same indices.
"""

from typing import Any

import numpy as np

from vqdesign.arrays import Floats, Indices, Numbers
from vqdesign.codes.sums import SumErrors
from vqdesign.data.columns import stretch
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.pool import map_blocks
from vqdesign.kernels.simd import (
    DOUBLE_LANES,
    aligned_zeros,
    lanes_at_most,
    least,
    lesser,
    load,
    lowest_bit,
    signed,
    splat,
    splat_at,
    store,
    unsigned,
    where_less,
)

_PANEL = 2 * DOUBLE_LANES  # codewords that are multiplied together
_MOST_PAIRS = 1 << 24  # products of two codewords that are worth keeping
_BLOCK_VALUES = 1 << 18
_MOST_GAINS = 1 << 20  # products of a path and a codeword that are held at once
_TILE = 4  # rows that are multiplied together


class Beam:
    """Adding codeword c to a path with residual r changes its error by |c|² − 2r·c.

    Where they fit, tables of the products between stages give r·c from the row's own x·c, so a
    wider beam costs no more work in d.
    """

    def __init__(self, tables: tuple[Floats, ...], weights: Floats | None, beam: int) -> None:
        self._tables, self._weights, self._beam = tables, weights, beam
        self._errors = SumErrors(tables, weights)
        # Measured from one of its own codewords, an offset in the data costs no digits.
        self._origin = tables[0][0]
        self._words = [stretch(t, weights) for t in (tables[0] - self._origin, *tables[1:])]
        self._panels = [_panels(-2 * words) for words in self._words]
        self._norms = [_padded((words * words).sum(axis=1), np.inf) for words in self._words]
        sizes = [len(table) for table in tables]
        self._starts = np.cumsum([0, *sizes]).astype(np.int32)
        self._pairs: list[Floats] | None = None
        if len(self._origin) > len(tables) and self._starts[:-1] @ sizes <= _MOST_PAIRS:
            earlier = -np.vstack(self._words)
            self._pairs = [
                products(earlier[:start], panels)
                for start, panels in zip(self._starts, self._panels, strict=False)
            ]

    def search(self, rows: Numbers) -> tuple[Indices, Floats]:
        """Return each row's indices and squared error."""
        indices, errors = np.empty((len(rows), len(self._tables)), np.int32), np.empty(len(rows))

        def work(start: int, stop: int) -> None:
            own = np.array(rows[start:stop], np.float64, order="C")
            indices[start:stop] = self._paths(stretch(own - self._origin, self._weights))
            errors[start:stop] = self._errors(own, indices[start:stop])

        d, lines = len(self._origin), 1 if self._pairs else self._beam
        per_row = max(lines * max(d, *map(len, self._norms)), self._beam * len(self._tables))
        fewest = _TILE if lines * d <= _BLOCK_VALUES else 1
        map_blocks(work, len(rows), max(_BLOCK_VALUES // per_row, fewest))
        return indices, errors

    def _paths(self, rows: Floats) -> Indices:
        n, d = rows.shape
        paths, errors = np.empty((n, 1, 0), np.int32), (rows * rows).sum(axis=1)[:, None]
        rest, scores = rows[:, None], np.empty(DOUBLE_LANES)
        for stage, (words, norms) in enumerate(zip(self._words, self._norms, strict=True)):
            last, count = stage == len(self._words) - 1, errors.shape[1]
            kept = 1 if last else min(self._beam, count * len(words))
            parents, labels = np.zeros((2, n, kept), np.int32)
            pairs = self._pairs[stage] if self._pairs else np.empty((0, 0))
            known = paths + self._starts[:stage] if self._pairs else paths[:, :, :0].copy()
            before, errors = errors, np.empty((n, kept))
            # A few paths at a time, so that memory does not grow as the beam times the table.
            step = count if self._pairs else max(_MOST_GAINS // (n * len(norms)), -(-_TILE // n))
            for low in range(0, count, step):
                lines = np.ascontiguousarray(rest[:, low : low + step]).reshape(-1, d)
                gains = products(lines, self._panels[stage]).reshape(n, -1, len(norms))
                own = np.ascontiguousarray(before[:, low : low + step])
                _select(own, gains, norms, pairs, known, low, errors, parents, labels, scores)
            survivors = np.arange(n)[:, None], parents
            paths = np.concatenate([paths[survivors], labels[:, :, None]], axis=2)
            if not self._pairs and not last:
                rest = rest[survivors] - words[labels]
        return paths[:, 0]


def _padded(values: Floats, filler: float) -> Floats:
    extra = np.full((-len(values) % _PANEL, *values.shape[1:]), filler)
    return np.concatenate([values, extra])


def _panels(words: Floats) -> Floats:
    """Lay the words out as (panels, d, _PANEL)."""
    laid = _padded(words, 0.0).reshape(-1, _PANEL, words.shape[1]).transpose(0, 2, 1)
    panels: Floats = aligned_zeros(laid.shape)
    panels[:] = laid
    return panels


def products(rows: Floats, panels: Floats) -> Floats:
    """Return the product of each row with each word of `panels`."""
    out = np.empty((len(rows), len(panels) * _PANEL))
    _multiply(rows, panels, out)
    return out


@kernel
def _multiply(rows: Floats, panels: Floats, out: Floats) -> None:
    (n, d), width = rows.shape, out.shape[1]
    for first in range(0, n, 64):
        for panel in range(len(panels)):
            for a in range(first, min(first + 64, n), 4):
                b, c, e = min(a + 1, n - 1), min(a + 2, n - 1), min(a + 3, n - 1)
                a0 = a1 = b0 = b1 = c0 = c1 = e0 = e1 = splat(0.0)
                for axis in range(d):
                    at = (panel * d + axis) * _PANEL
                    left, right = load(panels, at), load(panels, at + DOUBLE_LANES)
                    value = splat_at(rows, a * d + axis)
                    a0, a1 = a0 + value * left, a1 + value * right
                    value = splat_at(rows, b * d + axis)
                    b0, b1 = b0 + value * left, b1 + value * right
                    value = splat_at(rows, c * d + axis)
                    c0, c1 = c0 + value * left, c1 + value * right
                    value = splat_at(rows, e * d + axis)
                    e0, e1 = e0 + value * left, e1 + value * right
                for row, left, right in ((a, a0, a1), (b, b0, b1), (c, c0, c1), (e, e0, e1)):
                    store(out, row * width + panel * _PANEL, left)
                    store(out, row * width + panel * _PANEL + DOUBLE_LANES, right)


@kernel
def _select(
    before: Floats,
    gains: Floats,
    norms: Floats,
    pairs: Floats,
    known: Indices,
    done: int,
    errors: Floats,
    parents: Indices,
    labels: Indices,
    scores: Floats,
) -> None:
    """Keep each row's least errors, ascending. Ties go to the better parent, then lower label.

    A path's new error is the sum of `before`, `norms`, `gains` (one line for each path, or one
    for all) and the lines of `pairs` that `known` names. These paths follow `done` others, whose
    survivors the results already hold.
    """
    width, kept = len(norms), errors.shape[1]
    for i in range(len(before)):
        if not done:
            # The best parent's lanes bound the last survivor, which spares most insertions.
            lows = splat(np.inf)
            for first in range(0, width, DOUBLE_LANES):
                lows = lesser(
                    _extended(before, gains, norms, pairs, known, i, signed(0), first), lows
                )
            for _ in range(min(kept - 1, DOUBLE_LANES)):
                lows = where_less(splat(least(lows)), lows, lows, splat(np.inf))
            for place in range(kept):
                errors[i, place] = least(lows) + abs(least(lows)) * 1e-15 + 1e-300
        for path in range(before.shape[1]):
            for first in range(0, width, DOUBLE_LANES):
                sums = _extended(before, gains, norms, pairs, known, i, path, first)
                close = lanes_at_most(sums, splat(errors[i, kept - 1]))
                if close:
                    store(scores, 0, sums)
                while close:
                    lane, close = lowest_bit(close), close & (close - 1)
                    score, place = scores[lane], kept - 1
                    if score < errors[i, place]:
                        while place and score < errors[i, place - 1]:
                            errors[i, place] = errors[i, place - 1]
                            parents[i, place] = parents[i, place - 1]
                            labels[i, place] = labels[i, place - 1]
                            place -= 1
                        errors[i, place], parents[i, place] = score, done + path
                        labels[i, place] = first + lane


@inline
def _extended(
    before: Floats,
    gains: Floats,
    norms: Floats,
    pairs: Floats,
    known: Indices,
    i: int,
    path: int,
    first: int,
) -> Any:
    """Return a path's errors with each of eight codewords added."""
    width, lines = len(norms), gains.shape[1]
    sums = load(gains, (i * lines + min(path, lines - 1)) * width + first) + load(norms, first)
    for stage in range(known.shape[2]):
        sums = sums + load(pairs, known[unsigned(i), unsigned(path), stage] * width + first)
    return sums + splat(before[unsigned(i), unsigned(path)])
