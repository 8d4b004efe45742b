"""Keep every decoder at least as good as a constant: the mean at each side level.

Descent fits the tables to one assignment of the rows, and the encoder then makes its own from the
tables. That can cost more where the encoder only estimates the source or the side level, and it
can cost a decoder of little weight anywhere.
"""

from dataclasses import dataclass, replace

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.moments import centroids
from vqdesign.network.code import NetworkCode
from vqdesign.network.descent import index_errors
from vqdesign.network.encoder import Measured, NetworkEncoder
from vqdesign.network.groups import Group
from vqdesign.network.links import Aims
from vqdesign.network.samples import take
from vqdesign.network.sight import Seen
from vqdesign.progress import Task

_REFITS = 8
_ROUNDING = 1 + 1e-12


@dataclass(frozen=True, eq=False)
class Baseline:
    """The decoders that ignore the index, on the training rows."""

    seen: Seen
    groups: list[Group]
    task: Task

    def upheld(self, code: NetworkCode) -> tuple[NetworkCode, Measured]:
        """Return the code and its figures or, if a decoder loses to a constant, the best repair.

        For a remote source, the repairs also refit the tables to it, or to its estimates.
        """
        found = [self._without_losers(code)]
        if found[0][0] is not code and self.seen.samples.remote:
            for wanted in (self.seen.samples.wanted, self.seen.view.estimates):
                refitted = code
                for _ in range(_REFITS):
                    refitted = self._refitted(refitted, wanted)
                    found.append(self._without_losers(refitted))
        return min(found, key=lambda pair: pair[1].distortion)

    @cached_property
    def _means(self) -> Floats:
        """A level that no row has takes the mean of the commonest."""
        rows = self.seen.samples
        means, masses = centroids(rows.wanted, rows.weights, rows.levels, rows.level_count)
        means[masses == 0] = means[masses.argmax()]
        return means

    def _error(self, columns: tuple[int, ...]) -> float:
        rows, means = self.seen.samples, take(self._means, columns)
        aims, even = Aims(means[None], np.zeros((1, len(means)))), np.ones(len(columns))
        error = index_errors(take(rows.wanted, columns), rows.weights, rows.levels, aims, even)
        return float(error[0]) / rows.joint.total_weight

    @cached_property
    def _limits(self) -> list[float]:
        wanted = [decoder.columns for decoder in self.groups[0].network.decoders]
        errors = {columns: self._error(columns) for columns in set(wanted)}
        return [errors[columns] * _ROUNDING for columns in wanted]

    def _without_losers(self, code: NetworkCode) -> tuple[NetworkCode, Measured]:
        """Give each losing decoder the constant. That changes the encoder, so others may follow."""
        left = set(range(len(code.tables)))
        while True:
            measured = NetworkEncoder(code, self.groups).measure(
                [self.seen.samples], self.seen.view
            )
            self.task.advance()
            losers = {n for n in left if measured.distortions[n] > self._limits[n]}
            if not losers:
                return code, measured
            tables, left = list(code.tables), left - losers
            for n in losers:
                means = take(self._means, code.network.decoders[n].columns)
                tables[n] = np.tile(means, (len(tables[n]), 1, 1))
            code = replace(code, tables=tuple(tables))

    def _refitted(self, code: NetworkCode, wanted: Floats) -> NetworkCode:
        """One step of Lloyd's method: encode, then take the centroids of `wanted`."""
        tables: dict[int, Floats] = {}
        for group, aims in zip(self.groups, NetworkEncoder(code, self.groups).aims, strict=True):
            rows = replace(self.seen.rows(group), means=take(wanted, group.columns))
            sent = rows.gather(rows.choose(aims), group.links.k)
            tables |= group.unstacked(group.links.fit(*sent)[0])
        return replace(code, tables=tuple(tables[number] for number in sorted(tables)))
