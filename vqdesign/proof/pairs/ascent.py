"""Raise the pair bound of some groups of rows, by moving their multipliers and factors.

With a_i = b_i − ½|f_i|², a pair's term is t_ij = a_i + a_j − ½|x_i − x_j|² + ⟨f_i, f_j⟩, and a
row's load is Σ_i w_i (t_ij)₊. Damped Newton steps on the multipliers a bring every load to one
level, which is the multiplier of the limit on K. Each row opens a share of a codeword, such that
its pairs cover it once, and the level moves until K are open. The factors f follow the bound's
gradient. Few pairs have a positive term, so the steps run on a list of those that nearly do.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vqdesign.arrays import Floats, Ints
from vqdesign.check.near_pairs import Pairs, near_pairs
from vqdesign.check.pairs import LARGEST_MULTIPLIER
from vqdesign.kernels.simd import aligned_zeros
from vqdesign.proof.pairs.sums import PairSums, move_factors, remove_factor_distances
from vqdesign.proof.resumable import Resumable

MOST_PAIRS = 1 << 25
STEPS = 10
_BATCH_PAIRS = 1 << 18
_DAMPING = 0.6  # both rows of a pair move, so a whole Newton step would go twice as far
_SLACK = 0.5
_PULL = 0.4
_TRUST = 0.03  # the most that a factor's step may be, squared, as a share of the row's spread


class AscentState(NamedTuple):
    """The attributes of a `PairAscent` that change."""

    multipliers: Floats
    level: float
    factors: Floats
    squares: Floats
    speed: Floats
    slack: Floats
    opened: Floats
    spread: Floats
    pull: float
    drift: float


class PairAscent(Resumable[AscentState]):
    """The dual variables of rows that lie in runs of `sizes`, each a group with `k` codewords.

    `multipliers` is (n,), `factors` is (n, rank), and `squares` holds each factor's squared length.
    """

    state_type = AscentState

    def __init__(
        self, rows: Floats, weights: Floats, sizes: Ints, k: int, multipliers: Floats, level: float
    ) -> None:
        self.rows, self.weights, self.sizes, self.k = rows, weights, sizes, k
        self.multipliers, self.level = multipliers, level
        self.pull, self.drift = _PULL, 0.0
        self.factors = self.speed = np.zeros((len(rows), 0))
        # `spread` is a row's mean positive term: the scale on which its variables move.
        self.slack, self.opened, self.spread, self.squares = np.zeros((4, len(rows)))

    def add_factors(self, rank: int) -> None:
        """Give each row a factor of length `rank`, a multiple of 8, from a fixed noise."""
        shape = len(self.rows), rank
        noise = (np.random.PCG64(0).random_raw(shape) >> 40) / 2**23 - 1
        self.factors, self.speed = aligned_zeros(shape), aligned_zeros(shape)
        self.factors += noise * np.sqrt(self.spread[:, None] * (2 / rank))
        self.squares = np.square(self.factors).sum(axis=1)

    def round_factors(self) -> tuple[NDArray[np.uint8], Floats]:
        """Round the factors to bytes, as a certificate holds them. Returns bytes and units."""
        units = np.nan_to_num(np.abs(self.factors).max(axis=1, initial=0) / 127, posinf=0)
        steps = np.nan_to_num(np.rint(self.factors / units[:, None]), posinf=0, neginf=0)
        self.factors[:] = steps * units[:, None]
        self.squares = np.square(self.factors).sum(axis=1)
        return (steps + 128).astype(np.uint8), units

    def climb(self, rate: float = 0.0, last: bool = False) -> float:
        """List near pairs and step on them. The factors move at `rate`; the level, unless `last`.

        Returns the bound. It is only an estimate if the factors move, and 0 if it is not known.
        """
        ceiling = np.minimum(self.multipliers + self.slack, LARGEST_MULTIPLIER / 2)
        pull = 0.0 if last else 1.0
        sums, batches, listed = self._new_sums(moving=False), [], 0
        for batch in self._near_batches(ceiling):
            sums.add(batch)
            listed += len(batch[0])
            if listed <= MOST_PAIRS:
                batches.append(batch)
        if listed > MOST_PAIRS:
            self._step(sums, ceiling, pull, rate)
            self.slack[:] = 0
            return 0.0
        for step in range(STEPS):
            self._step(sums, ceiling, pull * min(2 - 2 * step / (STEPS - 2), 1), rate)
            sums = self._new_sums(moving=rate > 0 and step < STEPS - 1)
            for batch in batches:
                sums.add(batch)
        loads, mass = self._with_own(sums)
        wanted = np.minimum((self.level - loads) / mass, 2 * self.slack)
        self.slack = np.maximum(wanted, np.where(sums.mass > 0, _SLACK * self.spread, 0))
        alone = (sums.mass == 0) & (self.slack == 0)
        self.slack[alone] = np.maximum((self.level - loads) / mass / 2, 0)[alone]
        groups = np.split(loads, np.cumsum(self.sizes)[:-1])
        greatest = np.array([np.sort(group)[-self.k :].sum() for group in groups])
        return float(2 * (self.weights * self.multipliers).sum() - greatest.sum())

    def _near_batches(self, ceiling: Floats) -> Iterator[Pairs]:
        """Yield the pairs whose term is positive at the multipliers `ceiling`."""
        points = np.hstack([self.rows, self.factors])
        threshold = ceiling + self.squares / 2
        parts, held = [], 0
        for part in near_pairs(points, threshold, self.sizes):
            if self.factors.size:
                remove_factor_distances(*part, self.factors)
            parts.append(part)
            held += len(part[0])
            if held >= _BATCH_PAIRS:
                yield _joined(parts)
                parts, held = [], 0
        if parts:
            yield _joined(parts)

    def _new_sums(self, moving: bool) -> PairSums:
        return PairSums(self.multipliers, self.opened, self.weights, self.factors, moving)

    def _with_own(self, sums: PairSums) -> tuple[Floats, Floats]:
        """Return each row's load and the weight behind it, its pair with itself included."""
        own = np.maximum(2 * self.multipliers + self.squares, 0)
        counted = (own > 0) | (sums.mass == 0)
        return sums.load + self.weights * own, sums.mass + self.weights * counted

    def _step(self, sums: PairSums, ceiling: Floats, pull: float, rate: float) -> None:
        """Move the opened shares, the level (by `pull`), the multipliers, and the factors."""
        loads, mass = self._with_own(sums)
        own_share = (mass - sums.mass) * self.opened
        cover = (sums.cover + sums.mass * self.opened) / 2 + own_share
        opened = np.divide(self.opened, cover, out=1 / mass, where=cover > 0)
        self.opened = np.clip(opened, 0.1 / mass, np.minimum(2 / mass, 1 / self.weights))
        self._move_level(loads, max(pull, 0.0))
        np.divide(sums.load, sums.mass, out=self.spread, where=sums.mass > 0)
        # Without the floor, light rows can drive a heavy one so far down that it never returns.
        moved = np.maximum(
            self.multipliers + _DAMPING * (self.level - loads) / mass, -self.level / self.weights
        )
        self.multipliers = np.minimum(moved, ceiling)
        if sums.slope.size:
            # A row with many pairs has a smoother gradient, and can take longer steps.
            pairs = mass * mass / (sums.squares + self.weights * self.weights)
            length = np.fmin(np.fmax(pairs / 64, 0.2), 1.6)
            steps = rate * length / np.maximum(cover, 1), rate * rate * _TRUST * self.spread
            move_factors(self.factors, self.speed, sums.slope, own_share, *steps, self.squares)

    def _move_level(self, loads: Floats, pull: float) -> None:
        """Raise the level if more than K codewords are open in a group, else lower it."""
        n, wanted = len(loads), self.k * len(self.sizes)
        count = float((self.weights * self.opened).sum())
        # These compare odds, so that the level moves as briskly for K near n as for K near 1.
        more, fewer = count * (n - wanted), wanted * max(n - count, 0.0)
        # The count says little until the loads have followed the level.
        settled = np.count_nonzero(np.abs(loads - self.level) < self.level / 4) / n
        # A level that swings to and fro is slowed down.
        swung, self.drift = self.drift * (more - fewer) < 0, float(np.sign(more - fewer))
        self.pull = self.pull / 2 if swung else min(1.1 * self.pull, _PULL)
        self.level *= 1 + pull * self.pull * settled * settled * (more - fewer) / (more + fewer)


def _joined(parts: list[Pairs]) -> Pairs:
    first, second, halves = zip(*parts, strict=True)
    return np.concatenate(first), np.concatenate(second), np.concatenate(halves)
