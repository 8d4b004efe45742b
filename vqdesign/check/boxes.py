"""The box bound, which is the Lagrangian dual of the facility-location LP relaxation.

Give each row a multiplier λ ≥ 0, and each limit of a branch a multiplier μ ≥ 0 and its sign s. Then

    SSE  ≥  Σ w λ − Σ μ s count − K · max (U(box) − Σ μ s over the regions that hold the box)

for any boxes that cover the data's bounding box. U is the box's saving: see `saving.py`. With no
branches, this is Σ w λ − K · max U. docs/proof.md has the argument.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from vqdesign.arrays import Flags, Floats, Singles
from vqdesign.check.saving import halves, make_table
from vqdesign.check.step import Step, is_array, require
from vqdesign.check.walk import greatest_saving
from vqdesign.data.rounding import above, below
from vqdesign.kernels.pool import map_items

LARGEST_MULTIPLIER = 1e250
_PIECES = 32
_LEAST_PIECE = 2048


@dataclass(frozen=True)
class CountLimit:
    """At most (sign 1) or at least (sign −1) `count` codewords c have low ≤ c < high.

    `region` is (2, d): low and high.
    """

    region: Floats
    sign: int
    count: int


@dataclass(frozen=True)
class BoxBound(Step, kind="boxes"):
    """The multipliers and the boxes of one leaf of branch and bound, under their stored names.

    `prices` × `unit` are the rows' multipliers λ, and `tolls` are the multipliers μ of the first
    limits above the leaf. `splits` holds one tree of boxes for each of the `zones`, packed in bits.
    """

    prices: Singles
    unit: float
    splits: NDArray[np.uint8]
    tolls: Floats

    def bound(
        self, rows: Floats, weights: Floats, k: int, limits: tuple[CountLimit, ...] = ()
    ) -> float:
        """Return a lower bound on the weighted SSE of k cells whose centroids obey `limits`."""
        multipliers = self._checked_multipliers(len(rows), len(limits))
        limits = limits[: len(self.tolls)]
        signed = [Fraction(mu) * one.sign for mu, one in zip(self.tolls, limits, strict=True)]
        table = make_table(rows, weights, multipliers)
        splits, reduced = np.unpackbits(self.splits).view(np.bool_), []
        for box, inside in zones(bounding_box(rows), limits):
            tree, splits = first_tree(splits)
            savings = map_items(lambda piece: greatest_saving(table, *piece), _pieces(box, tree))
            greatest = above(max(savings), len(rows) + 4)
            if greatest == math.inf:
                return 0.0
            reduced.append(Fraction(greatest) - sum(signed[place] for place in inside))
        with np.errstate(over="ignore"):
            row_term = below(float((weights * multipliers).sum()), len(rows))
        if row_term == math.inf:
            return 0.0
        limit_term = sum(mu * limit.count for mu, limit in zip(signed, limits, strict=True))
        exact = Fraction(row_term) - limit_term - k * max(reduced)
        return below(float(min(max(exact, Fraction(0)), Fraction(1e308))), 1)

    def _checked_multipliers(self, n: int, limits: int) -> Floats:
        require(is_array(self.prices, np.float32, (n,)), "one multiplier for each distinct row")
        require(isinstance(self.unit, float) and 0 < self.unit < LARGEST_MULTIPLIER, "a unit")
        require(is_array(self.splits, np.uint8, (None,)), "a tree of boxes")
        require(is_array(self.tolls, np.float64, (None,)), "multipliers for its limits")
        require(len(self.tolls) <= limits, "a branch for each limit")
        require(((self.tolls >= 0) & (self.tolls < math.inf)).all(), "multipliers of 0 or more")
        multipliers = self.prices.astype(np.float64) * self.unit
        require(
            ((multipliers >= 0) & (multipliers <= LARGEST_MULTIPLIER)).all(),
            "multipliers of 0 or more",
        )
        return multipliers


@dataclass(frozen=True)
class BranchedBound(Step, kind="branch"):
    """A node of branch and bound: the lesser of two cases' bounds holds.

    `few` is the proof for at most `count` codewords in `region`, and `many` the proof for more.
    """

    region: Floats
    count: int
    few: "BoxBound | BranchedBound"
    many: "BoxBound | BranchedBound"

    def bound(
        self, rows: Floats, weights: Floats, k: int, limits: tuple[CountLimit, ...] = ()
    ) -> float:
        """Return a lower bound on the weighted SSE of k cells whose centroids obey `limits`."""
        require(is_array(self.region, np.float64, (2, rows.shape[1])), "a region to branch on")
        require((self.region[0] < self.region[1]).all(), "a region that is not empty")
        require(isinstance(self.count, int), "a whole number of codewords to branch on")
        sides = self.few, self.many
        require(
            all(isinstance(side, BoxBound | BranchedBound) for side in sides), "boxes in a branch"
        )
        cases = zip(sides, either_limit(self.region, self.count), strict=True)
        return min(side.bound(rows, weights, k, (*limits, limit)) for side, limit in cases)


def either_limit(region: Floats, count: int) -> tuple[CountLimit, CountLimit]:
    """Return two limits, of which every codebook obeys one."""
    return CountLimit(region, 1, count), CountLimit(region, -1, count + 1)


def bounding_box(rows: Floats) -> Floats:
    return np.array([(column.min(), column.max()) for column in rows.T]).T.copy()


def zones(box: Floats, limits: tuple[CountLimit, ...]) -> list[tuple[Floats, tuple[int, ...]]]:
    """Cut `box` at the regions' faces. Returns each part, and the limits whose region holds it."""
    # Until the last line, a part includes its low faces but not its high ones, as regions do.
    parts: list[tuple[Floats, tuple[int, ...]]] = [
        (np.array([box[0] - np.inf, box[1] + np.inf]), ())
    ]
    for place, limit in enumerate(limits):
        (low, high), whole, parts = limit.region, parts, []
        for part, inside in whole:
            if (part[1] <= low).any() or (part[0] >= high).any():
                parts.append((part, inside))
                continue
            for side, cuts in enumerate((part[0] < low, part[1] > high)):
                for axis in np.flatnonzero(cuts):
                    outer = part.copy()
                    outer[1 - side, axis] = part[side, axis] = limit.region[side, axis]
                    parts.append((outer, inside))
            parts.append((part, (*inside, place)))
    return [
        (part.clip(box[0], box[1]), inside)
        for part, inside in parts
        if (part[0] <= box[1]).all() and (part[1] > box[0]).all()
    ]


def first_tree(splits: Flags) -> tuple[Flags, Flags]:
    """Return the first whole tree in a list of splits, and what follows it."""
    ended = np.cumsum(splits.view(np.int8) * 2 - 1, dtype=np.int32) < 0
    require(ended.any(), "boxes that cover the data")
    end = int(ended.argmax()) + 1
    return splits[:end], splits[end:]


def _pieces(box: Floats, tree: Flags) -> list[tuple[Floats, Flags]]:
    """Cut a tree into subtrees for the threads."""
    pieces, pending = [], [(box, tree)]
    while pending:
        part, splits = pending.pop()
        if len(splits) <= max(len(tree) // _PIECES, _LEAST_PIECE):
            pieces.append((part, splits))
        else:
            pending += zip(halves(part), first_tree(splits[1:]), strict=True)
    return pieces
