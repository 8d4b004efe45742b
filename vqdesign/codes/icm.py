"""Iterated conditional modes (ICM), which improve the indices that a beam search found.

With all the other stages fixed, a stage's best codeword is the nearest to what they leave. Taking
that, stage by stage, never raises the error.
"""

from collections.abc import Sequence

import numpy as np

from vqdesign.arrays import Floats, Indices, Numbers
from vqdesign.codes.sums import SumErrors
from vqdesign.data.quantizer import Encoder
from vqdesign.kernels.nearest import NearestSearch
from vqdesign.kernels.pool import map_blocks

_SWEEPS = 3  # part of the file format: another number would give other indices
_BLOCK_VALUES = 1 << 17


class ConditionalModes:
    """Starts each row from the best result of the `starts`, so it is never worse than any."""

    def __init__(
        self, tables: tuple[Floats, ...], weights: Floats | None, starts: Sequence[Encoder]
    ) -> None:
        self._tables, self._starts, self._errors = tables, starts, SumErrors(tables, weights)
        self._searches = [NearestSearch(table, weights) for table in tables]

    def search(self, rows: Numbers) -> tuple[Indices, Floats]:
        """Return the (n, stages) indices and the n squared errors."""
        indices, errors = np.empty((len(rows), len(self._tables)), np.int32), np.empty(len(rows))

        def work(start: int, stop: int) -> None:
            own = np.array(rows[start:stop], np.float64, order="C")
            best, least = indices[start:stop], errors[start:stop]

            def offer(found: Indices, squares: Floats) -> None:
                better = squares < least
                best[better], least[better] = found[better], squares[better]

            best[:], least[:] = self._starts[0](own)
            for encode in self._starts[1:]:
                offer(*encode(own))
            # Beside a huge value the residuals lose digits, so only the decoded error decides.
            improved = self._improved(own, best)
            offer(improved, self._errors(own, improved))

        map_blocks(work, len(rows), max(_BLOCK_VALUES // rows.shape[1], 512))
        return indices, errors

    def _improved(self, rows: Floats, start: Indices) -> Indices:
        indices, active, residuals = start.copy(), np.arange(len(rows)), rows.copy()
        for table, chosen in zip(self._tables, start.T, strict=True):
            residuals -= table[chosen]
        for _ in range(_SWEEPS):
            before = indices[active]
            after = before.copy()
            for stage, (table, search) in enumerate(zip(self._tables, self._searches, strict=True)):
                targets = table.take(before[:, stage], axis=0)
                targets += residuals
                after[:, stage] = labels = search(targets)[0]
                moved = np.flatnonzero(labels != before[:, stage])
                residuals[moved] = targets[moved] - table[labels[moved]]
            indices[active], changed = after, (after != before).any(axis=1)
            if not changed.any():
                break
            active, residuals = active[changed], residuals[changed]
        return indices
