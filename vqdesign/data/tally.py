"""Sum up the squared errors of encoded rows, and the weight that each codeword gets."""

import math

import numpy as np

from vqdesign.arrays import Floats, Indices
from vqdesign.data.quantizer import Measurement
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.pool import map_blocks

BLOCK = 1 << 16


class Tally:
    """Running sums for a code whose tables have these `sizes`.

    Add rows in multiples of BLOCK, except the last, so that the sums do not depend on the batches.
    """

    def __init__(self, sizes: tuple[int, ...]) -> None:
        self._counts = [np.zeros(size) for size in sizes]
        self._errors: list[float] = []

    def add(self, weights: Floats, indices: Indices, errors: Floats) -> None:
        """Add n rows, by their weights, their (n, tables) indices and their squared errors."""

        def of_block(a: int, b: int) -> tuple[float, list[Floats]]:
            counts = [np.zeros_like(own) for own in self._counts]
            for labels, own in zip(indices[a:b].T, counts, strict=True):
                _count(np.ascontiguousarray(labels), weights[a:b], own)
            return (errors[a:b] * weights[a:b]).sum(), counts

        for error, counts in map_blocks(of_block, len(errors), BLOCK):
            self._errors.append(error)
            for total, own in zip(self._counts, counts, strict=True):
                total += own

    def measurement(self, total_weight: float) -> Measurement:
        return Measurement(math.fsum(self._errors) / total_weight, np.concatenate(self._counts))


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
