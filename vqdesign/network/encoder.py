"""Encode rows with a network code, and measure its decoders' distortion on them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from vqdesign.arrays import Floats, Indices
from vqdesign.network.code import NetworkCode
from vqdesign.network.groups import DecoderGroup, groups_of
from vqdesign.network.lloyd import index_errors
from vqdesign.network.observations import Observations, observe
from vqdesign.network.samples import Samples, take


@dataclass(frozen=True)
class DecoderErrors:
    """The weighted mean `distortion`, and how it comes about.

    For each decoder, `distortions` has its own, and `unused` the number of entries that no row can
    reach. For each part of the index, `counts` has the weight of the rows that send each value.
    """

    distortion: float
    distortions: list[float]
    unused: list[int]
    counts: list[Floats]


class NetworkEncoder:
    """Sends the index of least expected cost. `effective` has each group's effective centroids.

    Passing the `groups`, if they are at hand, saves computing their transitions again.
    """

    def __init__(self, code: NetworkCode, groups: list[DecoderGroup] | None = None) -> None:
        self.code, self.groups = code, groups or groups_of(code.network)
        self.effective = [
            group.transitions.effective_centroids(group.stacked(code.tables))
            for group in self.groups
        ]

    def encode(self, observed: Floats) -> Indices:
        """Return one column of indices for each part."""
        observations = self._observe(observed)
        indices = np.zeros((len(observed), len(self.code.network.sizes)), np.int32)
        for group, labels in zip(self.groups, self._labels(observations), strict=True):
            indices[:, group.parts] = group.digits.take(labels, axis=0)
        return indices

    def _observe(self, observed: Floats) -> Observations:
        return observe(observed, self.code.estimator, self.code.side_model)

    def _labels(self, observations: Observations) -> list[Indices]:
        return [
            observations.assignment(group)(effective)
            if group.parts
            else np.zeros(len(observations.estimates), np.int32)
            for group, effective in zip(self.groups, self.effective, strict=True)
        ]

    def measure(
        self, blocks: Iterable[Samples], observations: Observations | None = None
    ) -> DecoderErrors:
        """Encode the rows, and take each decoder's exact expected error over its channels.

        If there is one block, passing its `observations` saves computing them again.
        """
        network, tables = self.code.network, self.code.tables
        alone = [DecoderGroup(network, d.parts, (n,)) for n, d in enumerate(network.decoders)]
        effective = [
            own.transitions.effective_centroids(table)
            for own, table in zip(alone, tables, strict=True)
        ]
        errors, total, levels = np.zeros(len(tables)), 0.0, tables[0].shape[1]
        sent = [np.zeros((group.transitions.k, levels)) for group in self.groups]
        for samples in blocks:
            total += samples.joint.total_weight
            chosen = self._labels(observations or self._observe(samples.observed))
            for group, labels, masses in zip(self.groups, chosen, sent, strict=True):
                bins = labels if levels == 1 else labels * np.int32(levels) + samples.levels
                masses += np.bincount(bins, samples.weights, masses.size).reshape(masses.shape)
                for n in group.members:
                    own = effective[n].take(group.received_index(network.decoders[n].parts))
                    rows = take(samples.targets, alone[n].columns), samples.weights, bins
                    errors[n] += index_errors(*rows, own, alone[n].transitions.column_weights).sum()
        distortions, unused = (errors / total).tolist(), np.zeros(len(tables), np.int64)
        counts = [np.empty(0)] * len(network.sizes)
        for group, masses in zip(self.groups, sent, strict=True):
            entry_masses = group.transitions.best_tables(
                np.zeros((*masses.shape, 1)), np.sign(masses)
            )[1]
            unused[[*group.members]] = np.bincount(
                group.transitions.owners, (entry_masses == 0).sum(axis=1)
            )
            for part, digits in zip(group.parts, group.digits.T, strict=True):
                counts[part] = np.bincount(digits, masses.sum(axis=1)).astype(float)
        return DecoderErrors(network.objective(distortions), distortions, unused.tolist(), counts)
