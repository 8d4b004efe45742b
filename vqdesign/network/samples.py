"""Training rows with their side information and targets, and the choice of rows to hold out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vqdesign.arrays import Flags, Floats, Indices
from vqdesign.data.dataset import Dataset
from vqdesign.data.hashing import hashes_of
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.kernels.cached import cached_property
from vqdesign.kernels.moments import moments
from vqdesign.network.code import NetworkCode

HELD_OUT = 5  # one row in this many


@dataclass(frozen=True, eq=False)
class Samples:
    """The training rows. Each row of `joint` is the input, then any target, then any side level."""

    joint: TrainingSet
    width: int  # of what the encoder sees
    level_count: int = 1

    @property
    def weights(self) -> Floats:
        return self.joint.weights

    @property
    def remote(self) -> bool:
        return self.joint.d > self.width + (self.level_count > 1)

    @cached_property
    def observed(self) -> Floats:
        return np.ascontiguousarray(self.joint.rows[:, : self.width])

    @cached_property
    def targets(self) -> Floats:
        """The source that the decoders rebuild."""
        stop = self.joint.d - (self.level_count > 1)
        rows = self.joint.rows[:, self.width : stop] if self.remote else self.observed
        return np.ascontiguousarray(rows)

    @cached_property
    def levels(self) -> Indices:
        if self.level_count == 1:
            return np.zeros(len(self.weights), np.int32)
        return self.joint.rows[:, -1].astype(np.int32)

    @cached_property
    def inputs(self) -> TrainingSet:
        """The distinct things that the encoder sees."""
        alone = self.joint.d == self.width
        return self.joint if alone else training_set(self.observed, self.weights)

    @cached_property
    def repeats(self) -> Floats | None:
        """The weights, if they can be counts of rows."""
        whole = (self.weights == np.rint(self.weights)).all() and self.joint.total_weight < 2**53
        return self.weights if whole else None

    @property
    def count(self) -> int:
        """How many observations the rows stand for."""
        return len(self.weights) if self.repeats is None else int(self.joint.total_weight)

    # What a report and a bound ask of the data. `ObservedSource` answers the same.

    @property
    def fingerprint(self) -> str:
        return self.joint.fingerprint

    @property
    def roundings(self) -> int:
        """More than the roundings behind a sum over the rows."""
        return 4 * self.joint.rows.size

    def facts(self, code: NetworkCode) -> dict[str, Any]:
        return {**self.joint.facts(), "d": code.width}

    def variance(self, columns: tuple[int, ...]) -> float:
        return moments(take(self.targets, columns), self.weights)[1] / self.joint.total_weight

    def floor(self, columns: tuple[int, ...]) -> float:
        """Return the error in these columns that is known to be left in any estimate: none."""
        return 0.0

    def by_level(self, columns: tuple[int, ...]) -> list[tuple[float, Dataset]]:
        """Return the distribution of some columns at each side level, with its probability."""
        rows = take(self.targets, columns)
        masks = (self.levels == y for y in np.unique(self.levels))
        sets = [training_set(rows[mask], self.weights[mask]) for mask in masks]
        return [(own.total_weight / self.joint.total_weight, own) for own in sets]

    # Holding rows out.

    def split(self) -> "tuple[Samples, Samples] | None":
        """Return the rows to train on and those to hold out, or None if there are too few.

        Of each five neighbours the one of least hash is held out, so both parts cover the source.
        """
        if self.count < 4 * HELD_OUT:
            return None
        repeats = np.ones(len(self.weights)) if self.repeats is None else self.repeats
        held, odd = np.divmod(repeats.astype(np.int64), HELD_OUT)
        owners = np.repeat(np.arange(len(odd)), odd)
        hashes = hashes_of(self.joint.rows)
        # Each copy of a row gets other bits of its hash.
        copies = np.arange(len(owners)) - (np.cumsum(odd) - odd)[owners]
        draws = (hashes[owners] >> (16 * copies).astype(np.uint64)).astype(np.uint16)
        if self.width == 1:  # the other columns would part neighbours
            order = np.argsort(self.observed[owners, 0], kind="stable")
            owners, draws = owners[order], draws[order]
        runs = draws[: len(draws) - len(draws) % HELD_OUT].reshape(-1, HELD_OUT)
        chosen = owners[HELD_OUT * np.arange(len(runs)) + runs.argmin(axis=1)]
        held += np.bincount(chosen, minlength=len(odd))
        unit = self.weights if self.repeats is None else 1.0
        return self._part((repeats - held) * unit), self._part(held * unit)

    def _part(self, weights: Floats) -> "Samples":
        kept: Flags = weights > 0
        return replace(self, joint=TrainingSet(self.joint.rows[kept], weights[kept], ""))


def take(rows: Floats, columns: Sequence[int]) -> Floats:
    """Return those columns, without a copy if they are all."""
    return rows if list(columns) == list(range(rows.shape[1])) else rows.take(columns, axis=1)
