"""A continuous source as a network's encoder sees it, and a code's distortion on it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.data.dataset import Dataset
from vqdesign.data.training import TrainingSet
from vqdesign.distributions.cells import box_cells
from vqdesign.distributions.line import intervals
from vqdesign.distributions.measurement import measuring_blocks
from vqdesign.distributions.shapes import GAUSSIAN
from vqdesign.distributions.source import Source, mixture
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.linalg import product
from vqdesign.network.code import Estimator, NetworkCode
from vqdesign.network.encoder import DecoderErrors, NetworkEncoder
from vqdesign.network.groups import DecoderGroup, groups_of
from vqdesign.network.model import MOST_TRANSITIONS, Network
from vqdesign.network.samples import Samples
from vqdesign.network.transitions import EffectiveCentroids

EXACT_DIMENSIONS = 2  # beyond, boxes are too coarse, and figures are estimates
_FEWEST_CELLS, _MOST_CELLS, _CELLS_PER_INDEX = 1 << 18, 1 << 21, 512


@dataclass(frozen=True, eq=False)
class ObservedSource:
    """A source, which the encoder sees through Gaussian noise of this deviation in each column."""

    source: Source
    noise: float = 0.0

    @cached_property
    def _wiener(self) -> tuple[Estimator, Source, Floats] | None:
        """For one Gaussian: the Wiener filter, its output's distribution, and its errors."""
        source, part = self.source, self.source.components[0]
        if not self.noise or source.shape is not GAUSSIAN or len(source.components) > 1:
            return None
        axes, variances = part.steps / part.scales[:, None], np.square(part.scales)
        gains = variances / (variances + self.noise * self.noise)

        def along_axes(values: Floats) -> Floats:
            matrix = product(axes.T * values, axes)
            return (matrix + matrix.T) / 2

        estimator = Estimator(part.mean[None], part.mean[None], along_axes(gains)[None])
        spread = along_axes(gains * variances)[None]
        estimates = mixture(source.name, GAUSSIAN, np.ones(1), part.mean[None], spread).rounded()
        return estimator, estimates, along_axes(gains * self.noise * self.noise).diagonal()

    @property
    def estimator(self) -> Estimator | None:
        """The best estimate through the noise, where that is known."""
        return self._wiener[0] if self._wiener else None

    @property
    def coded(self) -> Source | None:
        """The distribution of the encoder's estimate, where that is known."""
        return self._wiener[1] if self._wiener else None if self.noise else self.source

    @property
    def fingerprint(self) -> str:
        return self.source.fingerprint

    @property
    def roundings(self) -> int:
        """More than the roundings behind a sum over the cells."""
        return 4 * MOST_TRANSITIONS

    def facts(self, code: NetworkCode) -> dict[str, Any]:
        facts = {**self.source.facts(), "estimated": not self.integrates(code)}
        return facts | ({"noise": self.noise} if self.noise else {})

    def variance(self, columns: tuple[int, ...]) -> float:
        return float(self.source.variances[list(columns)].sum())

    def by_level(self, columns: tuple[int, ...]) -> list[tuple[float, Dataset]]:
        """As for `Samples`. A source has no side information, so there is one level."""
        return [(1.0, (self.coded or self.source).marginal(columns))]

    def floor(self, columns: tuple[int, ...]) -> float:
        """Return the error in these columns that is known to be left in any estimate."""
        return float(self._wiener[2][list(columns)].sum()) if self._wiener else 0.0

    def integrates(self, code: NetworkCode) -> bool:
        """Whether the code's figures come from integrals, and not from points."""
        widths = (len(group.columns) for group in groups_of(code.network) if group.parts)
        return self._suits(code) and max(widths) <= EXACT_DIMENSIONS

    def _suits(self, code: NetworkCode) -> bool:
        """Whether the code's estimates have the distribution `coded`."""
        if code.estimator and self.estimator:
            return all(map(np.array_equal, code.estimator, self.estimator))
        return code.estimator is None and not self.noise

    def measure(self, code: NetworkCode) -> DecoderErrors:
        """Exact for groups of one column; for two, a close upper end; otherwise an estimate."""
        if self.coded is None or not self._suits(code):
            return NetworkEncoder(code).measure(_points(self.source, code.network, self.noise))
        network = code.network
        errors = [self.floor(decoder.columns) for decoder in network.decoders]
        unused, counts = [0] * len(errors), [np.ones(1)] * len(network.sizes)
        for group in groups_of(network):
            source, tables = self.coded.marginal(group.columns), code.tables
            own = NetworkCode(own_network(group), tuple(tables[n] for n in group.members), source.d)
            found, inner = _measure_group(source, NetworkEncoder(own))
            for place, number in enumerate(group.members):
                errors[number] += found.distortions[place] + inner[place]
                unused[number] = found.unused[place]
            for part in group.parts:
                counts[part] = found.counts[part]
        return DecoderErrors(network.objective(errors), errors, unused, counts)


def own_network(group: DecoderGroup) -> Network:
    """Return the network of a group's decoders, on its columns alone."""
    moved = [replace(d, columns=tuple(map(group.columns.index, d.columns))) for d in group.decoders]
    return replace(group.network, decoders=tuple(moved), sources=())


def _points(source: Source, network: Network, noise: float = 0.0) -> Iterator[Samples]:
    for draw, size, weight in measuring_blocks(source, max(network.sizes), noise):
        yield Samples(TrainingSet(draw(), np.full(size, weight), ""), source.d)


def _measure_group(source: Source, encoder: NetworkEncoder) -> tuple[DecoderErrors, list[float]]:
    """Measure a code of one group on cells or points. Also return each decoder's error inside."""
    (group,) = encoder.groups
    if not group.parts:
        rows, weights = source.mean[None], np.ones(1)
    elif source.d == 1:
        rows, weights, inner = interval_cells(source, encoder.effective[0])
    elif source.d <= EXACT_DIMENSIONS:
        count = min(max(_FEWEST_CELLS, _CELLS_PER_INDEX * group.transitions.k), _MOST_CELLS)
        cells = box_cells(source, count)
        rows, weights, inner = cells.centroids, cells.weights, float(cells.distortions.sum())
    else:
        return encoder.measure(_points(source, group.network)), [0.0] * len(group.members)
    found = encoder.measure([Samples(TrainingSet(rows, weights, ""), source.d)])
    return found, [inner if group.parts else source.variance] * len(group.members)


def interval_cells(source: Source, effective: EffectiveCentroids) -> tuple[Floats, Floats, float]:
    """Return the centroids and probabilities of a scalar encoder's intervals, and the error inside.

    The costs are parabolas of equal curvature, so one sweep finds their lower envelope.
    """
    kept: list[tuple[float, float, float]] = []  # a centre, its offset, and where it starts to win
    for centre, offset in sorted(
        zip(effective.centres.ravel(), effective.offsets.ravel(), strict=True)
    ):
        if kept and centre == kept[-1][0]:
            continue
        threshold = -math.inf
        while kept:
            last, its_offset, its_threshold = kept[-1]
            threshold = (centre + last) / 2 + (offset - its_offset) / (2 * (centre - last))
            if threshold > its_threshold:
                break
            kept.pop()
        kept.append((centre, offset, threshold))
    thresholds = np.array([*(threshold for _, _, threshold in kept), math.inf])
    weights, centroids, errors = intervals(source, thresholds[:-1], thresholds[1:])
    return centroids[weights > 0, None], weights[weights > 0], float(errors.sum())
