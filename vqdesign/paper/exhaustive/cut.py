"""Where to cut a branch in two. Any cut is sound; a good one leaves little to search."""

from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.paper.exhaustive.subproblem import Subproblem

_LEAST_SPREAD = 0.03  # of the widest group's side


class Cut(NamedTuple):
    """The left half of `group` is its points that are at most `value` on `axis`."""

    group: int
    axis: int
    value: float


def choose_cut(branch: Subproblem, places: Floats, boxes: Floats, opened: Floats) -> Cut:
    """Cut where the fractions of a codeword are most spread, or else across the widest group.

    `opened` is how much of a codeword each member opened. Some group has two points or more.
    """
    sides = (boxes[:, 1] - boxes[:, 0]).max(axis=1)
    widest = int((sides * branch.counts).argmax())
    most, cut = _LEAST_SPREAD * sides[widest], None
    for g in np.flatnonzero(sides > most).tolist():
        shares = opened[branch.group(g)]
        own, shares = places[branch.group(g)][shares > 0], shares[shares > 0]
        for axis in range(places.shape[1] if len(own) > 1 else 0):
            spread, value = _widest_spread(own[:, axis], shares * (branch.counts[g] / shares.sum()))
            if spread > most:
                most, cut = spread, Cut(g, axis, value)
    return cut or Cut(widest, *_widest_gap(places[branch.group(widest)]))


def _widest_spread(values: Floats, shares: Floats) -> tuple[float, float]:
    """Return how widely the most scattered codeword is spread along an axis, and its middle."""
    order = values.argsort(kind="stable")
    values, (codeword, part) = values[order], np.divmod(np.cumsum(shares[order])[:-1], 1)
    spans = np.minimum(part, 1 - part) * np.diff(values)
    spread = np.cumsum(spans * (codeword == np.bincount(codeword.astype(np.int64), spans).argmax()))
    return float(spread[-1]), _between(values, int(spread.searchsorted(spread[-1] / 2)))


def _widest_gap(places: Floats) -> tuple[int, float]:
    """Return an axis and a value: near the middle, and between clumps if possible."""
    ordered = np.sort(places.T, axis=1)
    along = ordered - ordered[:, :1]
    along /= along.max()
    gaps, middles = np.diff(along), (along[:, 1:] + along[:, :-1]) / 2
    scores = np.where(gaps > 0, (gaps + 0.05) * middles * (along[:, -1:] - middles), -1.0)
    axis, place = divmod(int(scores.argmax()), scores.shape[1])
    return axis, _between(ordered[axis], place)


def _between(values: Floats, place: int) -> float:
    """Return a value from values[place] up to, but not including, the next."""
    middle = (values[place] + values[place + 1]) / 2
    return float(middle if middle < values[place + 1] else values[place])
