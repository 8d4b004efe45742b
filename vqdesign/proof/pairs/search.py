"""Find pair bounds: for small groups first, then for larger ones with factors of higher rank."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.check.near_pairs import near_pairs
from vqdesign.check.pairs import LARGEST_MULTIPLIER, PairBound, member_weights
from vqdesign.data.training import TrainingSet
from vqdesign.effort import Effort
from vqdesign.formats.checkpoints import Checkpoint
from vqdesign.kernels.nearest import nearest
from vqdesign.kernels.pool import map_items
from vqdesign.proof.pairs.ascent import AscentState, PairAscent
from vqdesign.proof.pairs.plan import FACTOR_ROUNDS, CellStatistics, Plan

_BATCH_ROWS = 2048  # at least; longer batches spend less of their time in the interpreter
_MOST_BLIND_ROUNDS = 3
_MOST_ROUNDS = 24
_STALL = 2e-3


class _Climbing(NamedTuple):
    """The checkpoint of a loop of rounds. `converge` also keeps its best step and last value."""

    batches: list[AscentState]
    done: int
    best: tuple[float, PairBound] | None = None
    previous: float = 0.0


class PairSearch:
    """The codebook, of fewer codewords than there are rows, only guides the search.

    Extreme weights can overflow a step, so run it with numpy's warnings off, and check each bound.
    """

    def __init__(self, data: TrainingSet, codebook: Floats, effort: Effort) -> None:
        self._data, self._k = data, len(codebook)
        labels, errors = nearest(data.rows, codebook)
        self._cells = cells = CellStatistics(labels, data.weights, errors, self._k)
        self._level = level = 0.3 * cells.sse / max(int((cells.counts > 1).sum()), 1)
        # At these multipliers, each row's own cell alone brings its load to the level.
        self._multipliers = np.minimum(
            (errors + level / cells.masses[labels]) / 2, LARGEST_MULTIPLIER / 2
        )
        self.plans = cells.plans(data.d, effort) if 0 < level < np.inf else []

    def best_promise(self) -> float:
        """Return the promise of the dearest plan at the best effort."""
        return self._cells.plans(self._data.d, Effort.BEST)[-1].promise

    def fallback_bounds(self) -> Iterator[PairBound]:
        """Yield weak bounds that are never zero. One very light row spoils all but the last."""
        largest = np.argsort(-self._data.weights * self._multipliers, kind="stable")
        for count in (2 * self._k, self._k + 1):
            yield _without_positive_pairs(self._data, largest[:count])

    def bounds(self, plan: Plan) -> Iterator[PairBound]:
        """Yield the bound of one of `plans` without factors, and then with them."""
        chosen = self._cells.members(plan)
        with progress.task("prove", None, "rounds") as task:
            multipliers, level = self._multipliers, self._level
            groups = _Groups(self._data, chosen, plan.groups, self._k, multipliers, level, task)
            closely = plan.spare > 2 or (plan == self.plans[-1] and not plan.rank)
            yield groups.converge(_STALL if closely else 10 * _STALL)
            if plan.rank:
                yield from groups.add_factors(plan.rank, plan.spare)


def _without_positive_pairs(data: TrainingSet, rows_wanted: Ints) -> PairBound:
    """Return a bound on these rows, at multipliers so low that no pair's term is positive."""
    chosen = np.sort(rows_wanted).astype(np.int32)
    rows, weights, sizes = data.rows[chosen], data.weights[chosen], np.array([len(chosen)])
    # Any scale gives the same multipliers, and this one cannot overflow.
    lightness = math.sqrt(weights.min()) * math.sqrt(weights.max()) / weights
    steps = np.square(np.diff(rows, axis=0)).sum(axis=1) / 2
    level = float((steps / (lightness[1:] + lightness[:-1])).min())
    for i, j, halves in near_pairs(rows, level * lightness, sizes):
        level = float((halves / (lightness[i] + lightness[j])).min(initial=level))
    multipliers = np.fmin(level * (1 - 2.0**-36) * lightness, LARGEST_MULTIPLIER)
    no_factors = np.zeros((len(chosen), 0), np.uint8), np.zeros(len(chosen))
    return PairBound(chosen, sizes, multipliers, *no_factors)


class _Groups:
    """The `chosen` rows, dealt in turn into `count` groups, which climb a batch to a thread."""

    def __init__(
        self,
        data: TrainingSet,
        chosen: Indices,
        count: int,
        k: int,
        multipliers: Floats,
        level: float,
        task: progress.Task,
    ) -> None:
        dealt = [chosen[group::count] for group in range(count)]
        self.members, self._task = np.concatenate(dealt), task
        self._sizes = np.array([len(group) for group in dealt])
        self._fingerprint, self._batches = data.fingerprint, []
        weights = np.empty(len(data.rows))
        weights[chosen] = member_weights(data.weights, chosen)
        step = -(-min(max(len(chosen) // 16, _BATCH_ROWS), 8 * _BATCH_ROWS) // len(dealt[0]))
        for start in range(0, count, step):
            own, sizes = np.concatenate(dealt[start : start + step]), self._sizes[start:][:step]
            batch = PairAscent(
                data.rows[own], weights[own], sizes, k, multipliers[own], level / count
            )
            self._batches.append(batch)

    def multipliers(self) -> Floats:
        return np.concatenate([batch.multipliers for batch in self._batches])

    def level(self) -> float:
        """Return the multiplier of the limit on K, summed over the groups."""
        return float(np.array([batch.level * len(batch.sizes) for batch in self._batches]).sum())

    def converge(self, stall: float) -> PairBound:
        """Climb until a round changes the bound by less than the share `stall`; return the best."""
        saved, (_, first, best, previous) = self._resume(stall)
        for done in range(first, _MOST_ROUNDS):
            level, value = self.level(), self._climb()
            if best is None or not value <= best[0]:
                best = value, self._as_step()
            if (
                abs(value - previous) < stall * value
                and abs(self.level() - level) < 8 * stall * level
            ):
                break
            if done >= _MOST_BLIND_ROUNDS and best[0] == value == 0:
                break  # the pairs are still too many to hold, and listing them is dear
            previous = value
            saved.offer(_Climbing(self._snapshot(), done + 1, best, previous))
        saved.settle(_Climbing(self._snapshot(), _MOST_ROUNDS, best, previous))
        assert best is not None
        return best[1]

    def add_factors(self, rank: int, spare: int) -> Iterator[PairBound]:
        """Climb with factors, then again for longer and more finely while `spare` rounds last."""
        for batch in self._batches:
            batch.add_factors(rank)
        rounds, rate, previous = FACTOR_ROUNDS, 1.0, 0.0
        while True:
            saved, start = self._resume(rank, rounds, rate)
            for left in range(rounds - start.done, 0, -1):
                self._climb(rate * min(2 * left / rounds, 1))
                saved.offer(_Climbing(self._snapshot(), rounds - left + 1))
            saved.settle(_Climbing(self._snapshot(), rounds))
            map_items(PairAscent.round_factors, self._batches)
            value = self._climb(last=True)
            yield self._as_step()
            rounds, rate = min(2 * rounds, spare - 1), 0.7 * rate
            if rounds < FACTOR_ROUNDS or not value > max(previous, 0) * (1 + _STALL / 8):
                return
            spare, previous = spare - rounds - 1, value

    def _resume(self, *settings: float) -> tuple[Checkpoint[_Climbing], _Climbing]:
        """Return the checkpoint of a loop that starts now, and the state to go on from."""
        start = self._fingerprint, self.members, self._sizes, self.multipliers(), self.level()
        saved = Checkpoint("pairs", _Climbing, start, settings)
        state = saved.resume() or _Climbing(self._snapshot(), 0)
        for batch, own in zip(self._batches, state.batches, strict=True):
            batch.restore(own)
        return saved, state

    def _snapshot(self) -> list[AscentState]:
        return [batch.snapshot() for batch in self._batches]

    def _climb(self, rate: float = 0.0, last: bool = False) -> float:
        values = map_items(partial(PairAscent.climb, rate=rate, last=last), self._batches)
        self._task.advance()
        return float(np.array(values).sum())

    def _as_step(self) -> PairBound:
        """Return the present multipliers and rounded factors, in the certificate's form."""
        factors, units = zip(*map_items(PairAscent.round_factors, self._batches), strict=True)
        squares = np.concatenate([batch.squares for batch in self._batches])
        multipliers = np.clip(
            self.multipliers() + squares / 2, -LARGEST_MULTIPLIER, LARGEST_MULTIPLIER
        )
        return PairBound(
            self.members, self._sizes, multipliers, np.concatenate(factors), np.concatenate(units)
        )
