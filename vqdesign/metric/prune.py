"""Net-and-prune for K-center (Har-Peled and Raichel), in expected linear time in low dimensions.

Here f is the least radius with which K rows cover the rest.
"""

import math

import numpy as np

from vqdesign.arrays import Flags, Floats, Ints
from vqdesign.kernels.nearest import nearest
from vqdesign.metric.draws import uniform_draws
from vqdesign.metric.neighbours import Neighbours
from vqdesign.metric.rnet import Nets, closer_than

_GAP = 38.0  # a net step's radius is so far below f that all the drift stays a small part of it
_WIDER = 2.125
_FINEST = 1e-150
_FULL_ENOUGH = 0.75


def decide(nets: Nets, k: int, radius: float) -> tuple[float, float]:
    """Return an interval that holds f: below `radius`, above it, or of ratio 4.25 around it."""
    if len(nets.at(radius, k + 1)) <= k:
        return 0.0, radius
    if len(nets.at(_WIDER * radius, k + 1)) <= k:
        return radius / 2, _WIDER * radius
    return _WIDER * radius / 2, math.inf


def bracket(nets: Nets, k: int, seed: int) -> tuple[float, float]:
    """Return an interval of bounded ratio that holds f, for more than `k` distinct rows.

    Each round takes a random row's distance to its nearest neighbour. If f is below it, rows with
    no neighbour that close must be centres, and are pruned. If f is far above, a net replaces the
    rows.
    """
    turn = 0
    while True:
        rows, turn = nets.rows, turn + 1
        pick = int(uniform_draws(rows, seed, turn)[-1] * len(rows))
        radius = max(math.sqrt(np.partition(nearest(rows, rows[[pick]])[1], 1)[1]), _FINEST)
        low, high = decide(nets, k, radius)
        if low == 0:
            has_neighbour = _has_neighbour(nets, radius)
            if has_neighbour.all():  # only where squares underflow
                return 0.0, 2 * radius
            nets, k = Nets(rows[has_neighbour]), k - int(np.count_nonzero(~has_neighbour))
            continue
        if high == math.inf:
            far_low, high = decide(nets, k, _GAP * radius)
            low = max(low, far_low)
        if high < math.inf:
            return low / 2, 2 * high
        nets = Nets(rows[nets.at(3 * radius)])


def _has_neighbour(nets: Nets, radius: float) -> Flags:
    """Say which rows have another closer than `radius`. Only the rows of a net can lack one."""
    net, has_neighbour = nets.at(radius), np.ones(len(nets.rows), np.bool_)
    others = Neighbours(np.delete(nets.rows, net, axis=0))
    has_neighbour[net] = others.search(nets.rows[net])[1] <= closer_than(radius)
    return has_neighbour


def first_centres(rows: Floats, k: int, seed: int) -> Ints:
    """Return a net of at most `k` rows, and nearly as many unless the count jumps past them.

    Its rows are farther apart than any row is from them, so farthest-first may go on from it and
    still end with K + 1 rows that prove the factor 2.
    """
    nets = Nets(rows)
    low, high = bracket(nets, k, seed)
    # A net wider than 2f has at most K rows, and one narrower than f has more.
    high, best = _WIDER * high, None
    while high > 1.02 * low > 0 and (best is None or len(best) < _FULL_ENOUGH * k):
        middle = math.sqrt(low) * math.sqrt(high)
        if len(net := nets.at(middle, k + 1)) <= k:
            high, best = middle, net
        else:
            low = middle
    return nets.at(high, k) if best is None else best
