"""Encode rows with a network code, and measure its decoders' distortion on them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from vqdesign.arrays import Floats, Indices
from vqdesign.network.code import NetworkCode
from vqdesign.network.descent import index_errors
from vqdesign.network.groups import Group, groups_of
from vqdesign.network.samples import Samples, take
from vqdesign.network.view import View, view_of


@dataclass(frozen=True)
class Measured:
    """The objective, each decoder's distortion and unused entries, and each part's counts."""

    distortion: float
    distortions: list[float]
    unused: list[int]
    counts: list[Floats]


class NetworkEncoder:
    """`aims` holds what each index of each group costs. Known `groups` lend their links."""

    def __init__(self, code: NetworkCode, groups: list[Group] | None = None) -> None:
        self.code, self.groups = code, groups or groups_of(code.network)
        self.aims = [group.links.aim(group.stacked(code.tables)) for group in self.groups]

    def encode(self, observed: Floats) -> Indices:
        """Return one column of indices for each part."""
        view = self._view(observed)
        indices = np.zeros((len(observed), len(self.code.network.sizes)), np.int32)
        for group, labels in zip(self.groups, self._labels(view), strict=True):
            indices[:, group.parts] = group.digits.take(labels, axis=0)
        return indices

    def _view(self, observed: Floats) -> View:
        return view_of(observed, self.code.estimator, self.code.partition)

    def _labels(self, view: View) -> list[Indices]:
        return [
            view.choice(group)(aims) if group.parts else np.zeros(len(view.estimates), np.int32)
            for group, aims in zip(self.groups, self.aims, strict=True)
        ]

    def measure(self, blocks: Iterable[Samples], view: View | None = None) -> Measured:
        """Encode the rows, and take each decoder's exact expected error over its channels.

        `view` is that of the only block, if it is known.
        """
        network, tables = self.code.network, self.code.tables
        alone = [Group(network, d.parts, (n,)) for n, d in enumerate(network.decoders)]
        aims = [own.links.aim(table) for own, table in zip(alone, tables, strict=True)]
        errors, total, levels = np.zeros(len(tables)), 0.0, tables[0].shape[1]
        sent = [np.zeros((group.links.k, levels)) for group in self.groups]
        for samples in blocks:
            total += samples.joint.total_weight
            chosen = self._labels(view or self._view(samples.observed))
            for group, labels, masses in zip(self.groups, chosen, sent, strict=True):
                bins = labels if levels == 1 else labels * np.int32(levels) + samples.levels
                masses += np.bincount(bins, samples.weights, masses.size).reshape(masses.shape)
                for n in group.members:
                    own = aims[n].of(group.heard(network.decoders[n].parts))
                    rows = take(samples.wanted, alone[n].columns), samples.weights, bins
                    errors[n] += index_errors(*rows, own, alone[n].links.importance).sum()
        distortions, unused = (errors / total).tolist(), np.zeros(len(tables), np.int64)
        counts = [np.empty(0)] * len(network.sizes)
        for group, masses in zip(self.groups, sent, strict=True):
            arrived = group.links.fit(np.zeros((*masses.shape, 1)), np.sign(masses))[1]
            unused[[*group.members]] = np.bincount(group.links.owners, (arrived == 0).sum(axis=1))
            for part, digits in zip(group.parts, group.digits.T, strict=True):
                counts[part] = np.bincount(digits, masses.sum(axis=1)).astype(float)
        return Measured(network.objective(distortions), distortions, unused.tolist(), counts)
