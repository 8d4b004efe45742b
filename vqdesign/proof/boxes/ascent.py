"""Raise the bound Σ wλ − K · max G over a fixed net, with the max smoothed by a softmax.

The softmax opens K codewords in fractions. A row that they cover less than once gets a higher
price, and a row that they cover more than once a lower one.
"""

from dataclasses import dataclass

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints, Singles
from vqdesign.kernels.elementary import rough_exp, rough_log
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.pool import map_items, shares
from vqdesign.kernels.simd import LANES, splat, splat_at, store, unsigned, where_less
from vqdesign.proof.boxes.tiles import TILE, Tiles, gain_at, savings, scratch

_MOMENTUM = 0.8
# The softmax remembers past gains, which sharpens it without a smaller step.
_KEPT, _LEARNT = 0.985, 0.1
_FULL = 1.0  # the logarithm of the greatest share
_TASK_LINKS = 60_000
_F = np.float32


@dataclass(frozen=True)
class Quotas:
    """A branch's limits, as sums over codewords: Σ charges(codewords)[t] ≤ allowed[t]."""

    regions: Singles
    signs: Floats
    allowed: Floats

    def charges(self, points: Singles) -> Floats:
        inside = np.ones((len(self.signs), len(points)), np.bool_)
        for column, (low, high) in zip(points.T.copy(), self.regions.T, strict=True):
            inside &= (column >= low[:, None]) & (column < high[:, None])
        return inside * self.signs[:, None]


@dataclass(frozen=True)
class Market:
    """A price for each row, a toll for each limit, and the share of a codeword at each point."""

    prices: Singles
    tolls: Floats
    points: Singles
    opened: Floats


def ascend(
    tiles: Tiles, market: Market, quotas: Quotas, k: int, heat: float, steps: int
) -> tuple[Market, Floats, int]:
    """Return the mean market over the later steps, each point's gain in it, and the work done."""
    points, prices, tolls = market.points, market.prices.copy(), market.tolls.copy()
    caps = prices * _F(1 + min(0.25, 0.03 + 10 * heat)) + _F(min(heat, 0.1))
    caps[tiles.count :] = 0
    forward = tiles.near(points, caps)
    back = forward.reversed(len(tiles.values))
    by_point, by_tile = (shares(np.diff(one.starts) + 4, _TASK_LINKS) for one in (forward, back))
    gains, opened = np.empty(len(points)), market.opened * (k / market.opened.sum())
    offers = np.empty((len(points), 2), _F)
    speeds, drifts = np.zeros_like(prices), np.zeros_like(tolls)
    payers = np.argwhere(quotas.charges(points)).copy()
    # Tolls that act on the same few codewords must share one step, or they overshoot.
    rates = heat * min(k / (8 * len(tolls) + 1), 1) / np.abs(quotas.allowed).clip(1)
    near, far = (forward.starts, forward.targets), (back.starts, back.targets)

    def survey(share: tuple[int, int]) -> None:
        _survey(tiles.values, prices, points, *near, gains, offers, scratch(), *share)

    def adjust(share: tuple[int, int]) -> None:
        _adjust(
            tiles.values, prices, points, *far, offers, caps, speeds, heat, pace, scratch(), *share
        )

    sums, first = [np.zeros(len(array)) for array in (prices, tolls, opened)], steps // 2
    for step in range(steps):
        map_items(survey, by_point)
        _charge(gains, payers, quotas.signs, tolls)
        if step == 0:  # so that the softmax starts from the market's shares
            level = float((gains * opened).sum()) / k
            favour, pace = rough_log(opened) - (gains - level) / heat, 0.6 / (1 + max(level, 0))
        _open(gains, favour, heat, k, opened, offers)
        map_items(adjust, by_tile)
        _adjust_tolls(opened, payers, quotas.signs, quotas.allowed.copy(), tolls, drifts, rates)
        if step >= first:
            sums[0] += prices
            sums[1] += tolls
            sums[2] += opened
    prices[:], tolls[:], opened[:] = (total / (steps - first) for total in sums)
    map_items(survey, by_point)
    _charge(gains, payers, quotas.signs, tolls)
    links = len(forward.targets) + 4 * len(points) + 4 * len(tiles.values)
    work = (steps + 10) * (links * (points.shape[1] + 2) + 15_000)
    return Market(prices, tolls, points, opened), gains, work


@kernel
def _charge(gains: Floats, payers: Ints, signs: Floats, tolls: Floats) -> None:
    for i in range(len(payers)):
        limit = payers[i, 0]
        gains[payers[i, 1]] -= signs[limit] * tolls[limit]


@kernel
def _adjust_tolls(
    opened: Floats,
    payers: Ints,
    signs: Floats,
    spare: Floats,
    tolls: Floats,
    drifts: Floats,
    rates: Floats,
) -> None:
    for i in range(len(payers)):
        spare[payers[i, 0]] -= signs[payers[i, 0]] * opened[payers[i, 1]]
    for limit in range(len(tolls)):
        push = -rates[limit] * min(max(spare[limit], -1.0), 1.0)
        drifts[limit] = _MOMENTUM * drifts[limit] + push
        tolls[limit] = max(tolls[limit] + push + _MOMENTUM * drifts[limit], 0.0)


@kernel
def _survey(
    values: Singles,
    prices: Singles,
    points: Singles,
    starts: Ints,
    near: Indices,
    gains: Floats,
    offers: Singles,
    sums: Singles,
    start: int,
    stop: int,
) -> None:
    for j in range(start, stop):
        found = gain_at(values, prices, near, starts[j], starts[j + 1], points, j, sums)
        gains[j], offers[j, 1] = found


@kernel
def _open(
    gains: Floats, favour: Floats, heat: float, k: int, opened: Floats, offers: Singles
) -> None:
    """Share k codewords among the points. offers[j] becomes its share, and that × its weight.

    A share is exp(lag + favour), but never much over 1: a new peak must not starve the rest.
    """
    level, whole = 0.0, 1e-300
    for j in range(len(gains)):
        level += opened[j] * gains[j]
    for j in range(len(gains)):
        lag = (gains[j] - level / k) * (1 / heat)
        favour[j] = min(_KEPT * favour[j] + _LEARNT * min(lag, 10.0), _FULL - lag)
        opened[j] = rough_exp(lag + favour[j])
    for j in range(len(gains)):
        whole += opened[j]
    for j in range(len(gains)):
        opened[j] *= k / whole
        favour[j] -= 2 * (whole - k) / (whole + k)  # about log(whole ÷ k)
        offers[j, 0] = opened[j]
        offers[j, 1] *= opened[j]


@kernel
def _adjust(
    values: Singles,
    prices: Singles,
    points: Singles,
    starts: Ints,
    near: Indices,
    offers: Singles,
    caps: Singles,
    speeds: Singles,
    heat: float,
    pace: float,
    sums: Singles,
    start: int,
    stop: int,
) -> None:
    zero = splat(_F(0))
    for tile in range(start, stop):
        for lane in range(0, TILE, LANES):
            covers, masses = zero, zero
            for link in range(starts[tile], starts[tile + 1]):
                j = near[unsigned(link)]
                saved = savings(values, prices, tile, lane, points, j)
                covers = where_less(zero, saved, covers + splat_at(offers, 2 * j), covers)
                masses = where_less(zero, saved, masses + splat_at(offers, 2 * j + 1), masses)
            store(sums, lane, covers)
            store(sums, TILE + lane, masses)
        for place in range(TILE):
            i, cover = unsigned(tile * TILE + place), sums[place]
            # Either scale of step moves the gains of the points that serve the row by about
            # `heat`. The second lets a light row far from heavy ones keep up.
            mass = (sums[TILE + place] + _F(0.1) / (prices[i] + _F(0.1))) / (cover + _F(0.1))
            scale = max(_F(1) / mass, prices[i] * _F(pace))
            push = _F(heat) * scale * max(_F(1) - cover, _F(-1))
            speeds[i] = _F(_MOMENTUM) * speeds[i] + push
            move = push + _F(_MOMENTUM) * speeds[i]
            prices[i] = min(max(prices[i] + move, _F(0)), caps[i])
