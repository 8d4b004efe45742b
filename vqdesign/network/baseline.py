"""Keep every decoder at least as good as a constant: the mean at each side level.

The Lloyd algorithm fits the tables to one assignment of the rows, but the finished encoder makes
its own from those tables. That one can cost more where the encoder only estimates the target or
the side level, and anywhere for a decoder of little weight.
"""

from dataclasses import dataclass, replace

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.moments import centroids
from vqdesign.network.code import NetworkCode
from vqdesign.network.encoder import DecoderErrors, NetworkEncoder
from vqdesign.network.groups import DecoderGroup
from vqdesign.network.lloyd import index_errors
from vqdesign.network.observation_model import ModelledSamples
from vqdesign.network.samples import take
from vqdesign.network.transitions import EffectiveCentroids
from vqdesign.progress import Task

_REFITS = 8
_ROUNDING = 1 + 1e-12


@dataclass(frozen=True, eq=False)
class Baseline:
    """The decoders that ignore the index, on the training rows."""

    modelled: ModelledSamples
    groups: list[DecoderGroup]
    task: Task

    def enforce(self, code: NetworkCode) -> tuple[NetworkCode, DecoderErrors]:
        """Return the code and its figures or, if a decoder loses to a constant, the best repair.

        For a remote source, the repairs also refit the tables to it, or to its estimates.
        """
        found = [self._without_losers(code)]
        if found[0][0] is not code and self.modelled.samples.remote:
            for wanted in (self.modelled.samples.targets, self.modelled.observations.estimates):
                refitted = code
                for _ in range(_REFITS):
                    refitted = self._refitted(refitted, wanted)
                    found.append(self._without_losers(refitted))
        return min(found, key=lambda pair: pair[1].distortion)

    @cached_property
    def _means(self) -> Floats:
        """A level that no row has takes the mean of the commonest."""
        rows = self.modelled.samples
        means, masses = centroids(rows.targets, rows.weights, rows.levels, rows.level_count)
        means[masses == 0] = means[masses.argmax()]
        return means

    def _error(self, columns: tuple[int, ...]) -> float:
        rows, means = self.modelled.samples, take(self._means, columns)
        effective = EffectiveCentroids(means[None], np.zeros((1, len(means))))
        even = np.ones(len(columns))
        error = index_errors(
            take(rows.targets, columns), rows.weights, rows.levels, effective, even
        )
        return float(error[0]) / rows.joint.total_weight

    @cached_property
    def _limits(self) -> list[float]:
        wanted = [decoder.columns for decoder in self.groups[0].network.decoders]
        errors = {columns: self._error(columns) for columns in set(wanted)}
        return [errors[columns] * _ROUNDING for columns in wanted]

    def _without_losers(self, code: NetworkCode) -> tuple[NetworkCode, DecoderErrors]:
        """Give each losing decoder the constant. That changes the encoder, so others may follow."""
        left = set(range(len(code.tables)))
        while True:
            measured = NetworkEncoder(code, self.groups).measure(
                [self.modelled.samples], self.modelled.observations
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
        encoder = NetworkEncoder(code, self.groups)
        for group, effective in zip(self.groups, encoder.effective, strict=True):
            rows = replace(self.modelled.rows(group), means=take(wanted, group.columns))
            sent = rows.gather(rows.assign(effective), group.transitions.k)
            tables |= group.unstacked(group.transitions.best_tables(*sent)[0])
        return replace(code, tables=tuple(tables[number] for number in sorted(tables)))
