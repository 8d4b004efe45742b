"""Rows to train on and rows to judge by, chosen by their hashes, so in no way by their order."""

from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.data.dataset import Dataset
from vqdesign.data.hashing import hashes_of

_ONE_IN = 4  # at most this share of the rows is held out
_FREQUENT = 32  # times the median weight


class Sample(NamedTuple):
    """(n, d) rows with (n,) weights, and a number in (0, 1) for each, from its hash."""

    rows: Floats
    weights: Floats
    draws: Floats

    def where(self, kept: np.ndarray) -> "Sample":
        return Sample(self.rows[kept], self.weights[kept], self.draws[kept])

    def thinned(self, count: int) -> "Sample":
        """Return at most `count` rows, by priority sampling (Duffield, Lund and Thorup, 2007).

        A heavy row is always kept, and a weighted sum over the result is unbiased.
        """
        if len(self.rows) <= count:
            return self
        priorities = self.weights / self.draws
        threshold = np.partition(priorities, -count - 1)[-count - 1]
        kept = self.where(priorities > threshold)
        weights = np.maximum(kept.weights, threshold)
        return Sample(kept.rows, weights, kept.draws * (weights / kept.weights))


class Split(NamedTuple):
    """`whole` is for the final code. Trials train on `training`, and are judged on `held_out`."""

    whole: Sample
    training: Sample
    held_out: Sample


def split(data: Dataset, most: int, most_held_out: int) -> Split:
    """Divide a sample of up to `most` distinct rows. With fewer than four, none is held out."""
    rows = data.sample(most)
    whole = hashed(rows.rows, rows.weights).thinned(most)
    if (fresh := data.fresh_sample(most_held_out)) is not None:
        return Split(whole, whole, hashed(fresh.rows, fresh.weights))
    # The low bits of a hash, since thinning goes by the high ones.
    order = np.argsort(hashes_of(whole.rows) << np.uint64(32), kind="stable")
    # A frequent row, such as a picture's background, will come again. So both sides get a share.
    frequent = whole.weights > _FREQUENT * np.median(whole.weights)
    order, held = order[~frequent[order]], np.zeros(len(order), np.bool_)
    held[order[: min(len(order) // _ONE_IN, most_held_out)]] = True
    share = np.count_nonzero(held) / len(order)

    def side(own: np.ndarray, share: float) -> Sample:
        weights = np.where(frequent, share, own) * whole.weights
        return whole._replace(weights=weights).where(weights > 0)

    return Split(whole, side(~held, 1 - share), side(held, share))


def hashed(rows: Floats, weights: Floats) -> Sample:
    return Sample(rows, weights, ((hashes_of(rows) >> np.uint64(12)) + 0.5) * 2.0**-52)
