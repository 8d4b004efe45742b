"""The generalised Lloyd algorithm: encode with the code fixed, then refit it with the cells fixed.

Each kind of code and of data has its own two steps, which its trainer writes as a plain loop.
`Lloyd` does the rest: it counts the rounds, keeps the best result, says when to stop, shows
progress and saves checkpoints.

    with Lloyd[Floats]("refine", rounds=12, tolerance=1e-4) as lloyd:
        while lloyd.running:
            distortion, centroids = assign(codebook)
            lloyd.record(codebook, distortion)
            codebook = centroids
    return lloyd.best

A plain codebook on rows in memory is searched by Hartigan's method instead: see `local.py`.
"""

import math
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Self, TypeVar

from vqdesign import progress
from vqdesign.arrays import Floats
from vqdesign.formats.checkpoints import NOT_KEPT, Checkpoint

Result = TypeVar("Result")
Tables = tuple[Floats, ...]

_HEAVY_BALL = 0.8


class LloydState(NamedTuple):
    """What a checkpoint holds between two rounds of a loop over tables."""

    tables: tuple[Floats, ...]  # to encode with next
    best: tuple[Floats, ...]
    least: float
    rounds: int
    stalls: int


@dataclass
class Lloyd(Generic[Result]):
    """The state of one run. A round stalls if it gains at most `tolerance` × its distortion."""

    name: str  # of the progress line
    rounds: int  # the most that are still to run
    tolerance: float
    patience: int = 1  # so many stalls in a row end the run
    step_back: bool = False  # whether a round that loses halves `stride`, and is no stall
    stride: float = 1.0  # the share of its full update that a loop which steps back takes
    saved: Checkpoint[LloydState] = NOT_KEPT

    best: Result = field(init=False)  # set by the first round that is kept
    least: float = field(init=False, default=math.inf)  # the least distortion so far
    improved: bool = field(init=False, default=False)  # whether the last round gave `best`
    _stalls: int = field(init=False, default=0)

    def __enter__(self) -> Self:
        self._exits = ExitStack()
        self._task = self._exits.enter_context(progress.task(self.name, None, "rounds"))
        return self

    def __exit__(self, *_: Any) -> None:
        self._exits.close()

    @property
    def running(self) -> bool:
        """Whether another round is worth its cost."""
        return self.rounds > 0 and self._stalls < self.patience and self.least != 0

    def record(
        self,
        result: Result | None,
        distortion: float,
        *,
        gain: float | None = None,
        noise: float | None = None,
    ) -> None:
        """End a round, whose `result` has this distortion. None is a result not fit to keep.

        `gain` is what the update step is worth, if that is known; by default it is the fall from
        the least distortion so far. Where distortions are known only to within `noise`, the later
        result wins unless it is worse by more than that.
        """
        gain = self.least - distortion if gain is None else gain
        better = distortion < self.least if noise is None else distortion - noise <= self.least
        self.improved = better and result is not None
        if better and result is not None:
            self.best, self.least = result, min(self.least, distortion)
        if self.step_back and not self.improved:
            self.stride /= 2
        else:
            self._stalls = self._stalls + 1 if gain <= self.tolerance * distortion else 0
        self.rounds -= 1
        self._task.advance()

    def resume(self: "Lloyd[Tables]", start: Tables) -> Tables:
        """Return the tables to go on from: those of a checkpoint, or else `start`."""
        if (state := self.saved.resume()) is None:
            return start
        tables, self.best, self.least, self.rounds, self._stalls = state
        return tables

    def checkpoint(self: "Lloyd[Tables]", tables: Tables) -> None:
        """Offer to save the run, with the tables that the next round starts from."""
        self.saved.offer(LloydState(tables, self.best, self.least, self.rounds, self._stalls))


class HeavyBall:
    """Polyak's momentum: go past the centroids, by a fixed share of their last move."""

    def __init__(self) -> None:
        self._last: Floats | None = None

    def __call__(self, centroids: Floats, improved: bool) -> Floats:
        """Return the next codewords. After a round that lost, they are the centroids."""
        last, self._last = self._last, centroids
        if last is None or not improved:
            return centroids
        return centroids + _HEAVY_BALL * (centroids - last)


class Nesterov:
    """Nesterov's momentum, restarted whenever it leads uphill (O'Donoghue and Candès, 2015)."""

    def __init__(self, start: Floats) -> None:
        self._last, self._run = start, 0

    def __call__(self, centroids: Floats, downhill: Floats) -> Floats:
        """Return the next codewords. `downhill` is any positive multiple of minus the gradient."""
        move, self._last = centroids - self._last, centroids
        self._run = self._run + 1 if (downhill * move).sum() > 0 else 0
        return centroids + self._run / (self._run + 3) * move
