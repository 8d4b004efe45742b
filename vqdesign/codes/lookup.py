"""Decode a code that is made of codebooks, with one lookup for each stage."""

import numpy as np

from vqdesign.arrays import Floats, Indices
from vqdesign.spec import Structure

_MOST_PADDING = 2  # times the width of a vector; past it, the parts are decoded one by one


class Lookup:
    """All tables as one array, padded to the widest. That is much faster than part by part."""

    def __init__(self, tables: tuple[Floats, ...], structure: Structure) -> None:
        widest, self._stages = max(structure.widths), structure.stages
        self._starts = np.cumsum([0, *map(len, tables[:-1])])
        self._codewords = np.zeros((sum(map(len, tables)), widest))
        for start, table in zip(self._starts, tables, strict=True):
            self._codewords[start : start + len(table), : table.shape[1]] = table
        is_real = np.arange(widest) < np.array(structure.widths)[:, None]
        self._real_columns = None if is_real.all() else np.flatnonzero(is_real)

    @staticmethod
    def pays(structure: Structure) -> bool:
        return max(structure.widths) * structure.parts <= _MOST_PADDING * sum(structure.widths)

    def __call__(self, indices: Indices, out: Floats) -> None:
        """Write the (n, d) vectors into `out`, which is contiguous."""
        chosen, stages, codewords = indices + self._starts, self._stages, self._codewords
        shape = len(indices), indices.shape[1] // stages, codewords.shape[1]
        sums = out.reshape(shape) if self._real_columns is None else np.empty(shape)
        codewords.take(chosen[:, ::stages], 0, sums, "clip")  # any other mode writes to a copy
        for stage in range(1, stages):
            sums += codewords.take(chosen[:, stage::stages], 0)
        if self._real_columns is not None:
            sums.reshape(len(out), -1).take(self._real_columns, 1, out, "clip")
