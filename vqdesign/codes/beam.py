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
from vqdesign.kernels.linalg import pack_panels, pad_to_panels, panel_product
from vqdesign.kernels.pool import map_blocks
from vqdesign.kernels.simd import (
    DOUBLE_LANES,
    lanes_at_most,
    least,
    lesser,
    load,
    lowest_bit,
    signed,
    splat,
    store,
    unsigned,
    where_less,
)

_MOST_CROSS = 1 << 24  # products of two codewords that are worth precomputing
_BLOCK_VALUES = 1 << 18
_MOST_INNER = 1 << 20  # inner products of a residual and a codeword that are held at once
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
                panel_product(earlier[:start], panels)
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
        residuals, scores = rows[:, None], np.empty(DOUBLE_LANES)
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
                _select(own, inner, norms, cross, chosen, low, errors, parents, labels, scores)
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
) -> None:
    """Extend each row's paths, and keep the best, in ascending order of error.

    A path's new error is the sum of its error `before` (n, paths), `norms` (|c|²), `inner` (−2r·c
    for each path, or −2x·c once for all) and the rows of `cross` for the codewords that it has
    `chosen`. The results are `errors`, `parents` and `labels`, each (n, kept); they already hold
    the survivors of `done` earlier paths. Ties go to the better parent, then the lower label.
    """
    width, kept = len(norms), errors.shape[1]
    for i in range(len(before)):
        if not done:
            # The best parent's lanes bound the worst survivor, which spares most insertions.
            lows = splat(np.inf)
            for first in range(0, width, DOUBLE_LANES):
                lows = lesser(
                    _extended(before, inner, norms, cross, chosen, i, signed(0), first), lows
                )
            for _ in range(min(kept - 1, DOUBLE_LANES)):
                lows = where_less(splat(least(lows)), lows, lows, splat(np.inf))
            for place in range(kept):
                errors[i, place] = least(lows) + abs(least(lows)) * 1e-15 + 1e-300
        for path in range(before.shape[1]):
            for first in range(0, width, DOUBLE_LANES):
                sums = _extended(before, inner, norms, cross, chosen, i, path, first)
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
    inner: Floats,
    norms: Floats,
    cross: Floats,
    chosen: Indices,
    i: int,
    path: int,
    first: int,
) -> Any:
    """Return a path's errors with each of eight codewords added."""
    width, lines = len(norms), inner.shape[1]
    sums = load(inner, (i * lines + min(path, lines - 1)) * width + first) + load(norms, first)
    for stage in range(chosen.shape[2]):
        sums = sums + load(cross, chosen[unsigned(i), unsigned(path), stage] * width + first)
    return sums + splat(before[unsigned(i), unsigned(path)])
