"""The prices of one branch: improve them a round at a time, and turn them into a proof.

Values are shares of the reference codebook's error, and gains are in units of that error ÷ K.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Singles
from vqdesign.check.boxes import BoxBound, Limit, zones
from vqdesign.check.gain import make_table
from vqdesign.kernels.nearest import nearest
from vqdesign.proof.boxes.ascent import Market, Quotas, ascend
from vqdesign.proof.boxes.cover import cover, foreseen_work
from vqdesign.proof.boxes.ground import Ground
from vqdesign.proof.boxes.netting import renew
from vqdesign.proof.boxes.tiles import tiled

_ROUND_WORK = 1.5e6  # of a round, beyond its kernels


class PricerState(NamedTuple):
    """The attributes of a `Pricer` that change. Its prices are for the ground's present level."""

    market: Market
    leaf: BoxBound | None
    proven: float
    smoothed: float
    heat: float
    gain: float
    hints: Singles
    inherited: float
    sample: tuple[float, float]
    dimensions: int
    turn: int


class Pricer:
    """`smoothed` estimates what the prices are worth; `proven` is the value of `leaf`."""

    def __init__(self, ground: Ground, market: Market, limits: tuple[Limit, ...] = ()) -> None:
        self.ground, self.market, self.limits = ground, market, limits
        d = ground.data.d
        corners = np.array([limit.region for limit in limits]).reshape(-1, d)
        signs = np.array([limit.sign for limit in limits], np.float64)
        counts = np.array([limit.count for limit in limits], np.float64)
        self._quotas = Quotas(ground.to_units(corners).reshape(-1, 2, d), signs, signs * counts)
        self.leaf: BoxBound | None = None
        self.proven, self.smoothed, self.heat, self.gain = 0.0, 0.0, 0.0, 0.0
        self._inherited = 0.0
        # The last cover's slack and work; until there is one, what evenly spread rows would need.
        self._sample = 3.0, 4.0 * len(ground.data.rows)
        self._dimensions = min(d, 16)  # in which the boxes multiply as the slack shrinks
        self.hints: Singles = np.empty((0, d), np.float32)
        self._level, self._turn = ground.level, 3 * len(limits)

    @property
    def hope(self) -> float:
        """What the prices may be worth once the cells are as fine as the rows."""
        return max(self.smoothed + self._level.hidden, self._inherited, self.proven)

    def snapshot(self) -> PricerState:
        return PricerState(
            self.market,
            self.leaf,
            self.proven,
            self.smoothed,
            self.heat,
            self.gain,
            self.hints,
            self._inherited,
            self._sample,
            self._dimensions,
            self._turn,
        )

    def restore(self, state: PricerState) -> None:
        (
            self.market,
            self.leaf,
            self.proven,
            self.smoothed,
            self.heat,
            self.gain,
            self.hints,
            self._inherited,
            self._sample,
            self._dimensions,
            self._turn,
        ) = state
        self._level = self.ground.level

    def narrowed(self, limit: Limit) -> "Pricer":
        """Return the pricer of a branch with one more limit, in which this one's proof holds."""
        market = replace(self.market, tolls=np.append(self.market.tolls, 0.0))
        child = Pricer(self.ground, market, (*self.limits, limit))
        child.leaf, child.proven, child.hints = self.leaf, self.proven, self.hints
        child._inherited = min(self.hope, self.smoothed)
        return child

    def step(self, heat: float, care: int = 1) -> float:
        """Renew the net and ascend, for `care` times the usual steps. Returns the work done."""
        ground, market, k = self.ground, self.market, self.ground.k
        if self._level is not ground.level:
            market = replace(market, prices=ground.carry(market.prices, self._level))
            self._level = ground.level
        if self.heat:
            market = replace(market, prices=np.maximum(market.prices, self._floors(market)))
        market = renew(ground, market, self._quotas, self.hints, heat, self._turn)
        steps = care * int(30 * max(1, math.sqrt(math.sqrt(0.02 / heat))))
        market, gains, work = ascend(self._level.tiles, market, self._quotas, k, heat, steps)
        income = (market.prices[: len(self._level.weights)] * self._level.weights).sum()
        refund = (market.tolls * self._quotas.allowed).sum()
        self.gain = float((gains * market.opened).sum()) / k
        self.smoothed = float(income - refund) / k - self.gain
        self.market, self.heat, self.hints = market, heat, self.hints[:0]
        self._turn += 1
        return work + _ROUND_WORK

    def _floors(self, market: Market) -> Singles:
        """Return the price at which each row reaches an opened point, or repays a codeword alone.

        The ascent would take hundreds of rounds to bring a far outlier there.
        """
        opened = market.points[market.opened > 1e-3].astype(np.float64)
        alone = max(self.gain + market.tolls.sum(), 0) / self._level.weights
        return tiled(np.fmin(nearest(self._level.tiles.rows(), opened)[1], alone))

    def settle(self, slack: float, budget: float) -> float:
        """Prove what the prices are worth, less about `slack`. Returns the work done."""
        ground, data, unit = self.ground, self.ground.data, self.ground.sse / self.ground.k
        table = self._table()
        tolls = self.market.tolls * unit
        boxes, insides = zip(*zones(ground.box, self.limits), strict=True)
        dues = np.array([(tolls * self._quotas.signs)[list(inside)].sum() for inside in insides])
        levels = np.maximum(self.gain * unit + dues, 0) + slack * unit
        done = cover(table, list(boxes), levels, slack * unit, budget)
        self.hints = ground.to_units(done.peaks)
        # Rounding to float32 must not raise a price, or a gain could pass its level.
        lowered = table[data.d, : len(data.rows)] / ground.price_unit * (1 - 2.0**-23)
        prices = lowered.astype(np.float32)
        income = float((prices * data.weights).sum()) * ground.price_unit
        costs = float((tolls * self._quotas.allowed).sum() + ground.k * (done.tops - dues).max())
        margins = (len(data.rows) + 100) * 2.0**-49 * income
        if (value := (income - costs - margins) / ground.sse) > self.proven:
            self.leaf = BoxBound(prices, ground.price_unit, np.packbits(done.splits), tolls)
            self.proven = value
        known, before = self._sample
        if data.d > 4 and 1.2 * slack < known < 1:  # a small set's boxes fill few dimensions
            growths = np.cumprod(np.full(min(data.d, 16) - 2, math.sqrt(known / slack)))
            self._dimensions = 2 + int((before * growths < done.work).sum())
        self._sample = slack, float(done.work)
        return done.work + 30 * len(data.rows)

    def probe(self, slack: float, budget: float) -> float:
        """Learn what `settle` would cost with no limits, for a share of `budget`. Returns that."""
        unit = self.ground.sse / self.ground.k
        level = (self.gain + slack) * unit
        whole, work = foreseen_work(self._table(), self.ground.box, level, slack * unit, budget)
        self._sample = slack, whole
        return work

    def _table(self) -> Floats:
        data = self.ground.data
        return make_table(data.rows, data.weights, self.ground.row_prices(self.market.prices))

    def settling_work(self, slack: float) -> float:
        """Predict the work of `settle`, erring on the high side for a slack below the last."""
        known, work = self._sample
        return math.prod([math.sqrt(known / slack)] * self._dimensions, start=work)


def first_pricer(ground: Ground, codebook: Floats) -> Pricer:
    """Price each cell of a codebook so that its codeword gains what one more codeword would."""
    level, k = ground.level, ground.k
    words = ground.to_units(codebook)
    labels, errors = nearest(level.tiles.rows(), words.astype(np.float64))
    masses = np.bincount(labels, level.weights, k).clip(1e-15)
    # A cell of one row has no error, so with K near n a few cells hold all of it.
    gain = 2 / ground.data.d * k / max(int((np.bincount(labels) > 1).sum()), 1)
    flat = (np.bincount(labels, level.weights * errors, k) + gain) / masses
    prices = tiled(np.maximum(errors, flat[labels]))
    pricer = Pricer(ground, Market(prices, np.zeros(0), words, np.ones(k)))
    pricer.gain = float(level.tiles.climb(words, prices, None, 0)[1].mean())
    return pricer
