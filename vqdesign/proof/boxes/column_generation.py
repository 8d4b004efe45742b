"""Column generation: keep the net where the saving is highest.

Each point of the net is a column of the linear program. A round drops the points that are hardly
opened, and adds local maxima of the saving, which mean shift finds.
"""

import numpy as np

from vqdesign.arrays import Floats, Ints, Singles
from vqdesign.kernels.nearest import nearest
from vqdesign.proof.boxes.ascent import Iterate, LinearLimits
from vqdesign.proof.boxes.coreset import MultilevelCoreset

_NEW_POINTS = 30  # for each codeword and round, of each kind
_LEAST_NEW = 256
_IDLE = 2e-4
_SHIFTS = 3


def generate_columns(
    coreset: MultilevelCoreset,
    iterate: Iterate,
    linear_limits: LinearLimits,
    hints: Singles,
    temperature: float,
    turn: int,
) -> Iterate:
    """Return the iterate on a fresh net. `hints` are places where peaks were seen.

    Mean shift also starts from the opened points, and from nodes of the tree, which vary with
    `turn`.
    """
    tiles, nodes = coreset.level.tiles, coreset.tree.centroids
    count = max(_NEW_POINTS * coreset.k, _LEAST_NEW)
    stride = -(-min(len(nodes), 8 * count) // count)
    probes = coreset.to_units(nodes[turn % stride : 8 * count : stride])
    new = np.vstack([iterate.points[spread_sample(iterate.opened, count)], probes, hints])
    stayed = tiles.mean_shift(iterate.points, iterate.multipliers, None, 0)
    moved = tiles.mean_shift(new, iterate.multipliers, _confines(linear_limits, new), _SHIFTS)
    points = np.vstack([stayed[0], moved[0]])
    savings, masses = np.append(stayed[1], moved[1]), np.append(stayed[2], moved[2])
    coefficients = linear_limits.coefficients(points)
    savings -= (iterate.branch_multipliers[:, None] * coefficients).sum(axis=0)
    shares = np.append(iterate.opened, np.zeros(len(new)))
    lags = (savings - (savings * shares).sum() / shares.sum()) / temperature

    # Of points too close to differ by `temperature`, the best takes the shares of the others.
    order = np.argsort(-savings, kind="stable")
    keys = grid_cells(points, np.sqrt(0.25 * temperature / masses.clip(1e-20)))
    for coefficient in coefficients:
        keys = keys * 3 + (coefficient != 0)
    _, first, cluster = np.unique(keys[order], return_index=True, return_inverse=True)
    best, shares = order[first], np.bincount(cluster, shares[order]).astype(np.float64)
    kept = (shares > _IDLE) | (lags[best] > -3)
    # A newcomer starts small, however high its saving, to avoid a jolt.
    starts = 0.03 / np.square(np.square(1 - lags[best].clip(-3, 0)))
    points = points[best[kept]]
    shares = np.maximum(shares, np.where(shares > 0, 0.01 * starts, starts))[kept]

    # Neighbours read the same tiles, so they should follow each other.
    order = np.argsort(nearest(points.astype(np.float64), coreset.landmarks)[0], kind="stable")
    return Iterate(iterate.multipliers, iterate.branch_multipliers, points[order], shares[order])


def spread_sample(shares: Floats, count: int) -> Ints:
    """Return at most `count` indices, at equal steps of the running total of `shares`."""
    totals = np.cumsum(shares)
    return np.unique(np.searchsorted(totals, (np.arange(count) + 0.5) * (totals[-1] / count)))


def grid_cells(points: Singles | Floats, sides: Floats) -> Ints:
    """Return a key for each point's cell in a grid whose side is about its own of `sides`."""
    exponents = np.frexp(sides)[1]
    keys = exponents.astype(np.int64)
    for column in np.ldexp(points.astype(np.float64), -exponents[:, None]).T:
        keys = keys * 1_000_003 + np.floor(column).clip(-1e18, 1e18).astype(np.int64)
    return keys


def _confines(linear_limits: LinearLimits, points: Singles) -> Singles:
    """Return a box around each point, in which it stays on its side of every region's faces."""
    lows, highs = np.full((2, *points.shape), np.inf, np.float32)
    lows *= -1
    everyone = np.arange(len(points))
    for (low, high), coefficient in zip(
        linear_limits.regions, linear_limits.coefficients(points), strict=True
    ):
        inside = coefficient != 0
        lows[inside] = np.maximum(lows[inside], low)
        highs[inside] = np.minimum(highs[inside], np.nextafter(high, -np.inf))
        axes = np.maximum(low - points, points - high).argmax(axis=1)
        places = points[everyone, axes]
        under, over = np.flatnonzero(places < low[axes]), np.flatnonzero(places >= high[axes])
        np.minimum.at(highs, (under, axes[under]), np.nextafter(low, -np.inf)[axes[under]])
        np.maximum.at(lows, (over, axes[over]), high[axes[over]])
    return np.stack([lows, highs], axis=1)
