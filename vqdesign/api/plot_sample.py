"""A sample of the data, and a plane to show it on: the numerics of `cli/plots.py`."""

from dataclasses import dataclass

import numpy as np

from vqdesign.api.datasets import Vectors, as_dataset
from vqdesign.arrays import Floats, Ints

_SAMPLE = 20_000


@dataclass(frozen=True)
class PlotSample:
    """`rows` are drawn by weight; `chosen` are their places in a training set."""

    rows: Floats
    chosen: Ints
    axes: Floats  # (d, 1 or 2): the columns themselves, or the two principal directions
    share: float  # of the variance, along the axes

    def project(self, points: Floats) -> Floats:
        return points @ self.axes


def plot_sample(vectors: Vectors, cosine: bool = False) -> PlotSample:
    data = as_dataset(vectors, cosine=cosine).sample(4 * _SAMPLE)
    rows, weights = data.rows, data.weights
    running = np.cumsum(weights)
    chosen = np.searchsorted(running, (np.arange(_SAMPLE) + 0.5) / _SAMPLE * running[-1])
    # Shuffled, so that no region is always drawn on top.
    chosen = np.random.default_rng(0).permutation(chosen)
    rows = rows[chosen]
    if data.d <= 2:
        return PlotSample(rows, chosen, np.eye(data.d), 1.0)
    centred = rows[: max(4_000_000 // data.d, 500)] - rows.mean(axis=0)
    _, lengths, directions = np.linalg.svd(centred, full_matrices=False)
    axes = directions[:2].T * np.where(directions[:2].sum(axis=1) < 0, -1, 1)
    powers = lengths * lengths
    return PlotSample(
        rows, chosen, axes, float(powers[:2].sum() / powers.sum()) if powers.any() else 1.0
    )
