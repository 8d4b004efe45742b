"""Tell whether storing codewords as float32 would add distortion.

A codeword is its cell's centroid, so moving it by e adds |e|² to the cell's mean error.
"""

from collections.abc import Sequence

import numpy as np

from vqdesign.arrays import Floats

_TOLERANCE = 1e-3  # of the distortion
_SAMPLED = 32


def float32_harms(
    parts: Sequence[Sequence[Floats]], column_weights: Sequence[Floats], distortion: float | None
) -> bool:
    """Whether it would add over 0.1%. `parts` lists each part's stages, with its column weights.

    Without a known `distortion`, the spacing of the codewords stands for it.
    """
    added = typical = cells = size = 0.0
    loses_units = False
    for stages, weights in zip(parts, column_weights, strict=True):
        for table in stages:
            errors = table.astype(np.float32) - table
            squares = (errors * errors * weights).sum(axis=1)
            added, typical = added + squares.mean(), typical + np.quantile(squares, 0.75)
            size += np.median((table * table * weights).sum(axis=1))
            # The spacing says nothing about tight clusters, such as bursts of timestamps. Their
            # mark is an offset: whole units are lost, though the column's spread is small.
            worst = np.abs(errors).max(axis=0)
            loses_units |= bool(((worst > 0.5) & (worst > 1e-6 * table.std(axis=0))).any())
        cells += min(_cell_error(table, weights) for table in stages)
    if distortion is not None and distortion > 1e-24 * size:  # and so more than float64's noise
        return bool(added > _TOLERANCE * distortion)
    return loses_units or bool(0 < _TOLERANCE * cells < typical)


def _cell_error(table: Floats, weights: Floats) -> float:
    """Estimate it as a uniform quantizer's step² / 12, from the steps to nearest codewords."""
    steps = []
    for codeword in table[:: -(-len(table) // _SAMPLED)]:
        squares = (np.square(table - codeword) * weights).sum(axis=1)
        steps += [squares[squares > 0].min()] if squares.any() else []
    return float(np.quantile(steps, 0.75)) / 12 if steps else 0.0
