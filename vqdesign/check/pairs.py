"""The pair bound, for any dimension: the dual of a semidefinite-type relaxation of k-means.

Give each row x_i any multiplier b_i and any low-rank factor f_i, and append f_i to x_i to make a
point p_i. With the load of a row defined as L_j = Σ_i w_i (b_i + b_j − ½|p_i − p_j|²)₊,

    SSE of any K codewords  ≥  Σ_i w_i (2 b_i − |f_i|²) − (the sum of the K greatest loads).

That holds for each group of rows alone. The groups' bounds add, if no row has more weight in them
all than it has in the data. docs/bounds.md has the argument.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.check.near_pairs import near_pairs
from vqdesign.check.step import Step, is_array, require
from vqdesign.data.rounding import above, below, margin

LARGEST_MULTIPLIER = 1e300
_LARGEST_UNIT = 1e110
_UNDERFLOW = 1e-310


def member_weights(weights: Floats, members: Indices) -> Floats:
    """Divide each row's weight among its places in `members`, rounding down."""
    places = np.bincount(members)[members]
    return np.where(places > 1, np.nextafter(weights[members] / places, 0), weights[members])


@dataclass(frozen=True)
class PairBound(Step, kind="pairs"):
    """`members` lists rows, in groups of `sizes`. A row may be left out, or shared among groups.

    The other fields have one entry for each member, under their stored names. `prices` are the
    multipliers b, and (`lifts` − 128) × `units` are the factors f, whose rank may be 0.
    """

    members: Indices
    sizes: Ints
    prices: Floats
    lifts: NDArray[np.uint8]
    units: Floats

    def bound(self, rows: Floats, weights: Floats, k: int) -> float:
        """Return a lower bound on the weighted SSE of any `k` codewords."""
        self._validate(len(rows))
        factors = (self.lifts - 128.0) * self.units[:, None]
        weights = member_weights(weights, self.members)
        points = np.hstack([rows[self.members], factors])
        # Raised by this much, the multipliers cover all rounding in a pair's term.
        raised = self.prices + (np.abs(self.prices) * margin(points.shape[1] + 4) + _UNDERFLOW)
        with np.errstate(over="ignore"):
            loads = weights * np.maximum(2 * raised, 0)
            for i, j, halves in near_pairs(points, raised, self.sizes):
                terms = np.maximum(raised[i] + raised[j] - halves, 0)
                np.add.at(loads, i, weights[j] * terms)
                np.add.at(loads, j, weights[i] * terms)
            credits = weights * np.maximum(2 * self.prices, 0)
            squares = np.square(factors).sum(axis=1) + _UNDERFLOW
            debits = weights * (np.maximum(-2 * self.prices, 0) + squares)
            if not float((credits + debits + loads).sum()) < 1e307:
                return 0.0
        bounds = []
        for stop, size in zip(np.cumsum(self.sizes).tolist(), self.sizes.tolist(), strict=True):
            group = slice(stop - size, stop)
            credit = below(math.fsum(credits[group].tolist()), 2)
            debit = above(math.fsum(debits[group].tolist()), factors.shape[1] + 4)
            load = above(math.fsum(np.sort(loads[group])[-k:].tolist()), size + 2)
            bounds.append(max(math.fsum([credit, -debit, -load]), 0.0))
        return below(math.fsum(bounds), 2)

    def _validate(self, rows: int) -> None:
        members, sizes = self.members, self.sizes
        require(is_array(members, np.int32, (None,)) and len(members), "a list of rows")
        n = len(members)
        require(members.min() >= 0 and members.max() < rows, "rows that the data has")
        require(
            is_array(sizes, np.int64, (None,)) and (sizes > 0).all() and sum(sizes.tolist()) == n,
            "groups whose sizes add up to its rows",
        )
        require(
            is_array(self.prices, np.float64, (n,))
            and np.abs(self.prices).max() <= LARGEST_MULTIPLIER,
            "a finite multiplier for each row",
        )
        require(is_array(self.lifts, np.uint8, (n, None)), "a factor for each row")
        require(
            is_array(self.units, np.float64, (n,)) and np.abs(self.units).max() <= _LARGEST_UNIT,
            "a finite unit for each row",
        )
