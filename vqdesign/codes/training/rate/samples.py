"""The rows on which entropy-constrained codes are fitted and judged.

Code lengths are estimated from counts, so here a weight of 1 is one independent observation.
"""

from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.data.dataset import Dataset
from vqdesign.data.hashing import hashes_of
from vqdesign.data.holdout import Sample, hashed

_HELD_OUT = 0.25
_FEWEST = 64  # observations, below which none is held out


class Rows(NamedTuple):
    """`whole` is for the final code. Trials train on `training`, and are judged on `held_out`."""

    whole: Sample
    training: Sample
    held_out: Sample
    share: float  # of the data's weight that `whole` holds; 0 for a source

    @property
    def can_flatter(self) -> bool:
        """Whether some are held out, and they are enough of the data to sway its figures."""
        return self.held_out is not self.training and self.share > 0.02


def observations(weights: Floats) -> Floats:
    """Whole numbers count repeats. Other weights get the effective size of their sample (Kish)."""
    if np.array_equal(weights, np.floor(weights)):
        return weights / weights.min()
    shares = weights / weights.sum()
    return shares / (shares * shares).sum()


def thinned(sample: Sample, count: int) -> Sample:
    """As `Sample.thinned`. A row that stands for others is still one observation."""
    if len(sample.rows) <= count:
        return sample
    kept = sample.thinned(count)
    return kept._replace(weights=kept.weights / max(kept.weights.min(), 1.0))


def draw_rows(data: Dataset, most: int) -> Rows:
    """Divide up to `most` distinct rows. Each repeat of a row falls on a side of its own."""
    given = data.sample(most)
    whole = hashed(given.rows, observations(given.weights))
    if (fresh := data.fresh_sample(most // 4)) is not None:
        whole = thinned(whole, most)
        return Rows(whole, whole, hashed(fresh.rows, observations(fresh.weights)), 0.0)
    repeats = np.array_equal(given.weights, np.floor(given.weights))
    share = min(most / len(whole.rows), 1.0) * given.total_weight / data.facts()["n"]
    whole = thinned(whole, most)
    # The low bits of a hash, since thinning goes by the high ones.
    draws = (hashes_of(whole.rows) & np.uint64(0xFFFFFFFF)) * 2.0**-32
    if repeats:
        counts = np.floor(whole.weights)
        held = np.floor(counts * _HELD_OUT + draws) * (whole.weights / counts)
    else:
        held = whole.weights * (draws < _HELD_OUT)
    sides = [whole._replace(weights=w).where(w > 1e-9) for w in (whole.weights - held, held)]
    if max(len(whole.rows), whole.weights.sum()) < _FEWEST or min(len(s.rows) for s in sides) < 2:
        return Rows(whole, whole, whole, share)
    return Rows(whole, sides[0], sides[1], share)


def without_outliers(sample: Sample) -> Sample:
    """Leave out the few rows that lie very far out, which would decide the axes and the tables.

    The code still reaches them, by its escapes.
    """
    some = sample.thinned(4096).rows
    if len(some) < _FEWEST:
        return sample
    rank = max(len(some) // 200, 1)
    low, high = np.partition(some, [rank, -rank - 1], axis=0)[[rank, -rank - 1]]
    room = 8 * float((high - low).max())
    near = ((sample.rows >= low - room) & (sample.rows <= high + room)).all(axis=1)
    far = sample.weights[~near].sum() / sample.weights.sum()
    return sample.where(near) if room and 0 < far < 0.01 else sample
