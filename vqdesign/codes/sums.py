"""The squared error of what a residual code decodes to."""

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints, Numbers
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.simd import DOUBLE_LANES, load_some, splat, total


class SumErrors:
    """Computes |x − decode(indices)|², adding the stages' codewords in the order that `decode`
    does.

    The residual that a search keeps rounds differently: beside a huge value, a small codeword
    changes that residual, but not the decoded sum.
    """

    def __init__(self, tables: tuple[Floats, ...], weights: Floats | None) -> None:
        self._codewords = np.ascontiguousarray(np.vstack(tables), np.float64)
        self._starts = np.cumsum([0, *map(len, tables[:-1])])
        self._weights = np.ones(tables[0].shape[1]) if weights is None else weights.copy()

    def __call__(self, rows: Numbers, indices: Indices) -> Floats:
        rows, errors = np.require(rows, np.float64, ["C", "W", "A"]), np.empty(len(rows))
        _errors(rows, indices, self._codewords, self._starts, self._weights, errors)
        return errors


@kernel
def _errors(
    rows: Floats, indices: Indices, codewords: Floats, starts: Ints, weights: Floats, errors: Floats
) -> None:
    d = len(weights)
    for i in range(len(rows)):
        squares = splat(0.0)
        for at in range(0, d, DOUBLE_LANES):
            decoded = splat(0.0)
            for stage in range(len(starts)):
                codeword = starts[stage] + indices[i, stage]
                decoded = decoded + load_some(codewords, codeword * d + at, d - at)
            gaps = load_some(rows, i * d + at, d - at) - decoded
            squares = squares + gaps * gaps * load_some(weights, at, d - at)
        errors[i] = total(squares)
