"""Fit a scale to each block of values, for a given table.

The error is far from convex in the scale. So each of several trial scales chooses codewords, least
squares refits the scale to those, and the best wins. A scale may be negative, which mirrors the
table, so a lopsided table gives each block two fits to choose from.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from vqdesign.arrays import Floats
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.llvm import I32, intrinsic, pointer
from vqdesign.kernels.simd import DOUBLE_LANES, load, splat, store
from vqdesign.tensors.values import Weighted, assign

_REACH = 2.0  # no trial takes a block's peak so far
_SAME_SIDE, _OTHER_SIDE = 16, 8  # trials


def peaks(blocks: Floats) -> Floats:
    """Return each block's value of greatest magnitude, with its sign."""
    return np.take_along_axis(blocks, np.abs(blocks).argmax(axis=1)[:, None], 1)[:, 0]


def root_mean_squares(blocks: Weighted) -> Floats:
    squares = (blocks.values * blocks.values).sum(axis=1)
    return np.sqrt(squares / np.count_nonzero(blocks.weights, axis=1))


def divided(blocks: Floats, scales: Floats) -> Floats:
    """A block whose scale is 0 becomes zeros."""
    return blocks / np.where(scales == 0, np.inf, scales)[:, None]


class ScalarScales:
    """The search for a (k, 1) table, in whose units a block's peak is about +1."""

    def __init__(self, table: Floats) -> None:
        # Trials read their codewords off a fine grid, so their cost does not grow with k.
        cells = max(2048, 64 * len(table))
        centres = (np.arange(cells) + 0.5) * (2 * _REACH / cells) - _REACH
        self._grid = table[assign(centres[:, None], table), 0]
        spread = min(0.25, 0.04 + 3 / len(table))  # a fine table gains little by clipping
        same, other = (1 + spread * np.linspace(-1, 1, n) for n in (_SAME_SIDE, _OTHER_SIDE))
        self._trials = np.append(same, -other)

    def __call__(self, blocks: Weighted) -> Floats:
        scales = np.empty(len(blocks.values))
        _fit_scales(*blocks, self._grid, self._trials, np.empty(2 * DOUBLE_LANES), scales)
        return scales


class VectorScales:
    """The search for a (k, d) table, in whose units a block's root mean square is about 1."""

    def __init__(self, table: Floats) -> None:
        self._table = table

    def __call__(self, blocks: Weighted) -> Floats:
        values, weights = blocks
        start, d = root_mean_squares(blocks), self._table.shape[1]
        scales, gains = np.zeros((2, len(values)))
        for trial in (1, -1, 0.9, -0.9, 1.1, -1.1):
            vectors = divided(values, trial * start).reshape(-1, d)
            words = self._table[assign(vectors, self._table, weights.reshape(-1, d))]
            words = words.reshape(values.shape)
            along = (weights * words * values).sum(axis=1)
            fitted = along / np.maximum((weights * words * words).sum(axis=1), 1e-300)
            better = fitted * along > gains
            scales[better], gains[better] = fitted[better], (fitted * along)[better]
        return scales


@intrinsic
def _look_up(typing: Any, table: Any, places: Any) -> Any:
    """Return the table's entry at each lane's place, rounded down."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        whole, found = builder.fptosi(args[1], ir.VectorType(I32, DOUBLE_LANES)), args[1]
        for lane in map(I32, range(DOUBLE_LANES)):
            at = builder.extract_element(whole, lane)
            entry = pointer(context, builder, table, args[0], at, ir.DoubleType())
            found = builder.insert_element(found, builder.load(entry), lane)
        return found

    return places(table, places), emit


@kernel
def _fit_scales(
    blocks: Floats, weights: Floats, grid: Floats, trials: Floats, sums: Floats, scales: Floats
) -> None:
    """Try each block with its peak at each of the `trials`, which share the lanes.

    With codewords q, the best scale is Σ w q x ÷ Σ w q², and it saves (Σ w q x)² ÷ Σ w q².
    """
    middle = len(grid) / 2
    for block in range(len(blocks)):
        values, own, peak = blocks[block], weights[block], 0.0
        for value in values:
            peak = value if abs(value) > abs(peak) else peak
        scales[block] = saved = 0.0
        if abs(peak) < 1e-100:
            continue
        for first in range(0, len(trials), DOUBLE_LANES):
            factors = load(trials, first) * splat(middle / _REACH / peak)
            along = energy = splat(0.0)
            for i in range(len(values)):
                words = _look_up(grid, splat(values[i]) * factors + splat(middle))
                weighted = words * splat(own[i])
                along, energy = along + weighted * splat(values[i]), energy + weighted * words
            store(sums, 0, along)
            store(sums, DOUBLE_LANES, energy)
            for lane in range(DOUBLE_LANES):
                scale = sums[lane] / max(sums[DOUBLE_LANES + lane], 1e-300)
                if scale * sums[lane] > saved:
                    scales[block], saved = scale, scale * sums[lane]
