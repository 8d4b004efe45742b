"""How well a codebook codes a training set, measured exactly on every row, or a source."""

import math
from dataclasses import dataclass

import numpy as np

from vqdesign.api.datasets import Data
from vqdesign.arrays import Floats, Indices
from vqdesign.data.training import TrainingSet
from vqdesign.distributions.measure import estimated, integrated
from vqdesign.distributions.source import Source
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.nearest import nearest
from vqdesign.kernels.pool import map_blocks
from vqdesign.streaming.dataset import Nearest, StreamedSet

_BLOCK = 1 << 16
_SLAB = 16 * _BLOCK


@dataclass(frozen=True)
class Measurement:
    """`distortion` is the mean squared error per vector; `counts`, each codeword's weight.

    On a source, the true distortion may be lower by `distortion_error`; None marks an estimate.
    """

    distortion: float
    counts: Floats
    distortion_error: float | None = 0.0


def measure(data: Data, codebook: Floats) -> Measurement:
    """Code every row by its nearest codeword."""
    if isinstance(data, Source):
        return _measure_source(data, codebook)
    if isinstance(data, StreamedSet):
        return Measurement(*data.measure(Nearest(codebook), (len(codebook),)))
    counts, parts = np.zeros(len(codebook)), []
    for start in range(0, len(data.rows), _SLAB):  # all the labels could outweigh narrow rows
        rows, weights = data.rows[start : start + _SLAB], data.weights[start : start + _SLAB]
        parts += _add_up(weights, *nearest(rows, codebook), counts)
    return Measurement(math.fsum(parts) / data.total_weight, counts)


def _measure_source(source: Source, codebook: Floats) -> Measurement:
    if not source.fits_boxes(len(codebook)):
        sizes = (len(codebook),)
        return Measurement(*estimated(source, sizes, lambda x: nearest(x, codebook)), None)
    found = integrated(source, codebook)
    return Measurement(found.distortion, found.masses.copy(), found.doubt)


def tally(data: TrainingSet, k: int, labels: Indices, errors: Floats) -> Measurement:
    """Sum up the rows' codewords and squared errors."""
    counts = np.zeros(k)
    parts = _add_up(data.weights, labels, errors, counts)
    return Measurement(math.fsum(parts) / data.total_weight, counts)


def _add_up(weights: Floats, labels: Indices, errors: Floats, counts: Floats) -> list[float]:
    """Add to `counts`, and return the weighted error of each block of rows."""

    def of_block(a: int, b: int) -> tuple[float, Floats]:
        own = np.zeros(len(counts))
        _count(labels[a:b], weights[a:b], own)
        return (errors[a:b] * weights[a:b]).sum(), own

    blocks = map_blocks(of_block, len(errors), _BLOCK)
    for _, own in blocks:
        counts += own
    return [error for error, _ in blocks]


@kernel
def _count(labels: Indices, weights: Floats, counts: Floats) -> None:
    """`np.bincount`, but quick on a run of one label."""
    label, run = labels[0], 0.0
    for i in range(len(labels)):
        if labels[i] != label:
            counts[label] += run
            label, run = labels[i], 0.0
        run += weights[i]
    counts[label] += run
