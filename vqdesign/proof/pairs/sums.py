"""The kernels of the pair bound's ascent: sums over a list of pairs, and the factors' step."""

import numpy as np

from vqdesign.arrays import Floats, Indices
from vqdesign.check.near_pairs import Pairs
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.simd import DOUBLE_LANES, aligned_zeros, load, splat, store, total, unsigned

_CHUNK = 1024
_MOMENTUM = 0.65
# A row's inputs and sums share one cache line.
_MULTIPLIER, _OPENED, _WEIGHT, _LOAD, _MASS, _COVER, _SQUARES = range(7)


class PairSums:
    """For each row j, sums over the other rows i whose term t_ij is positive.

    `load` is Σ w_i t_ij, `mass` is Σ w_i, `squares` is Σ w_i², and `cover` is Σ w_i y_i, for the
    shares y in `opened`. If `moving`, `slope` is Σ w_i f_i (y_i + y_j) ÷ 2, for the factors f.
    """

    def __init__(
        self, multipliers: Floats, opened: Floats, weights: Floats, factors: Floats, moving: bool
    ) -> None:
        self._table, self._factors = aligned_zeros((len(multipliers), 8)), factors
        columns = self._table.T
        columns[_MULTIPLIER], columns[_OPENED], columns[_WEIGHT] = multipliers, opened, weights
        self.load, self.mass, self.cover = columns[_LOAD], columns[_MASS], columns[_COVER]
        self.squares = columns[_SQUARES]
        self.slope = aligned_zeros(factors.shape if moving else (0, 0))

    def add(self, pairs: Pairs) -> None:
        """Count these pairs, each given as (i, j, ½|x_i − x_j|²)."""
        scratch = np.empty(_CHUNK, np.int32), np.empty(_CHUNK)
        _add_pairs(*pairs, self._factors, self._table, self.slope, *scratch)


@kernel
def remove_factor_distances(
    first: Indices, second: Indices, halves: Floats, factors: Floats
) -> None:
    """Subtract ½|f_i − f_j|² from each pair's half squared distance."""
    rank = factors.shape[1]
    for pair in range(len(first)):
        sums = splat(0.0)
        for axis in range(0, rank, DOUBLE_LANES):
            gap = load(factors, first[pair] * rank + axis) - load(
                factors, second[pair] * rank + axis
            )
            sums = sums + gap * gap
        halves[pair] -= total(sums) / 2


@kernel
def move_factors(
    factors: Floats,
    speeds: Floats,
    slopes: Floats,
    own_shares: Floats,
    rates: Floats,
    trusted: Floats,
    squares: Floats,
) -> None:
    """Take a gradient step with momentum on each factor f_i, and set `squares` to |f_i|².

    The gradient is slopes[i] + own_shares[i] × f_i. Its rate is rates[i], or less if the step would
    be longer than √trusted[i].
    """
    rank = factors.shape[1]
    for i in range(len(factors)):
        for at in range(i * rank, (i + 1) * rank, DOUBLE_LANES):
            store(slopes, at, load(slopes, at) + splat(own_shares[i]) * load(factors, at))
        most = np.sqrt(trusted[i] / _inner(slopes, i, i))
        rate = splat(most if most < rates[i] else rates[i])
        for at in range(i * rank, (i + 1) * rank, DOUBLE_LANES):
            speed = splat(_MOMENTUM) * load(speeds, at) - rate * load(slopes, at)
            store(speeds, at, speed)
            store(factors, at, load(factors, at) + speed)
        squares[i] = _inner(factors, i, i)


@inline
def _inner(factors: Floats, i: int, j: int) -> float:
    rank, sums = factors.shape[1], splat(0.0)
    for axis in range(0, rank, DOUBLE_LANES):
        sums = sums + load(factors, i * rank + axis) * load(factors, j * rank + axis)
    return total(sums)


@inline
def _add_to_row(table: Floats, slope: Floats, factors: Floats, j: int, i: int, term: float) -> None:
    """Add row i's part to the sums of row j."""
    to, of = np.uint32(j), np.uint32(i)
    weight, opened = table[of, _WEIGHT], table[of, _OPENED]
    table[to, _LOAD] += weight * term
    table[to, _MASS] += weight
    table[to, _SQUARES] += weight * weight
    table[to, _COVER] += weight * opened
    rank, share = slope.shape[1], splat(weight * (opened + table[to, _OPENED]) / 2)
    for axis in range(0, rank, DOUBLE_LANES):
        at = j * rank + axis
        store(slope, at, load(slope, at) + share * load(factors, i * rank + axis))


@kernel
def _add_pairs(
    first: Indices,
    second: Indices,
    halves: Floats,
    factors: Floats,
    table: Floats,
    slope: Floats,
    positive: Indices,
    terms: Floats,
) -> None:
    # Two loops, because a branch on each term's sign would be mispredicted.
    for start in range(0, len(first), _CHUNK):
        found = unsigned(0)
        for pair in range(unsigned(start), unsigned(min(start + _CHUNK, len(first)))):
            i, j = first[pair], second[pair]
            term = (
                table[np.uint32(i), _MULTIPLIER] + table[np.uint32(j), _MULTIPLIER] - halves[pair]
            )
            if factors.shape[1]:
                term += _inner(factors, i, j)
            positive[found], terms[found] = pair, term
            found += unsigned(term > 0)
        for at in range(found):
            i, j = first[np.uint32(positive[at])], second[np.uint32(positive[at])]
            _add_to_row(table, slope, factors, i, j, terms[at])
            _add_to_row(table, slope, factors, j, i, terms[at])
