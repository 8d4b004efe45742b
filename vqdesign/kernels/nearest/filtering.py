"""The exact nearest codeword for a group of rows: filter in int16, then refine in float64.

The rows, and the codewords that could be nearest to any of them, are rounded to one grid around the
group's middle, where distances are exact in int32. Rounding moves a distance by at most √d steps,
so only a codeword within twice that of the best can win, and float64 decides among those. Codewords
are tried from the middle outwards, until the triangle inequality rules out the rest.
"""

from typing import Any, NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.kernels.columns import TILE, Rows, read_tile, squares_between, tile_space
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.nearest.grid import (
    FAR,
    STEPS,
    CodewordClusters,
    Int16Grid,
    fit_grid,
    round_tile,
)
from vqdesign.kernels.nearest.int16 import AT_ONCE, least_scores, pair_products
from vqdesign.kernels.simd import (
    DOUBLE_LANES,
    LANES,
    aligned_zeros,
    lanes_at_most,
    lesser,
    load,
    lowest_bit,
    signed,
    splat,
    splat_at,
    square_root,
    store,
    to_ints,
    to_singles,
    unsigned,
    where_less,
)

UNSETTLED = -1.0  # the error of a row whose label is only a guess


class FilterScratch(NamedTuple):
    """Room for one tile of rows. A bundle is LANES codewords, and a score is |c|²/2 − x·c."""

    tile: Floats  # (d, TILE): the rows
    rounded: Indices  # the same on the grid
    scores: Indices  # (bundles, TILE): each bundle's least
    limits: Indices  # the greatest score that may win
    hits: Indices  # the number of bundles with such a score
    firsts: Indices  # the first codeword of the last of them
    starts: Indices  # where that bundle lies in the grid; later, a bit for each of its candidates
    found: Indices  # each row's best codeword so far
    errors: Floats  # and its squared distance
    spare: Floats


def filter_scratch(k: int, d: int) -> FilterScratch:
    lines = (d + 3) // 2
    ints = aligned_zeros((5 + lines + -(-k // LANES), TILE), np.int32)
    floats = tile_space(2 * DOUBLE_LANES + d)
    limits, hits, firsts, starts, found = ints[:5]
    rounded, scores = ints[5 : 5 + lines], ints[5 + lines :]
    tile, errors, spare = floats[2 * DOUBLE_LANES :], floats[DOUBLE_LANES], floats[:DOUBLE_LANES]
    return FilterScratch(tile, rounded, scores, limits, hits, firsts, starts, found, errors, spare)


@inline
def _square(halves: Any) -> Any:
    """Return no less than the square whose half, twice rounded down, is `halves`."""
    zero = splat(np.int32(0))
    halves = where_less(halves, zero, zero, halves) + splat(np.int32(1))
    return to_singles(halves & splat(np.int32(FAR))) * splat(np.float32(2.00001))


@inline
def _scan(
    grid: Int16Grid, count: int, pruning_radius: float, scratch: FilterScratch
) -> tuple[int, int]:
    """Set the tile's `scores`, `limits`, `hits` and `firsts`.

    Returns the number of bundles tried, and a bit for each row that needs a wider grid.
    """
    rounded, scores, far = scratch.rounded, scratch.scores, splat(np.int32(FAR))
    pairs, tried, outside = len(rounded) - 1, 0, 0
    rounding = splat(np.float32(2 * np.sqrt(len(grid.origin) - 1) + 0.1))
    for lane in range(0, TILE, 2 * LANES):
        left_half = load(rounded, pairs * TILE + lane)
        right_half = load(rounded, pairs * TILE + lane + LANES)
        left_edge = square_root(_square(left_half)) + rounding
        right_edge = square_root(_square(right_half)) + rounding
        left = right = left_best = right_best = far
        codeword, stop = signed(0), min(TILE, count)
        while True:
            while codeword < stop:
                a, b = least_scores(
                    rounded, lane, grid.codewords, _start(codeword, pairs + 1), pairs
                )
                left, right, codeword = lesser(a, left), lesser(b, right), codeword + AT_ONCE
                if not codeword & (LANES - 1):
                    store(scores, (codeword // LANES - 1) * TILE + lane, left)
                    store(scores, (codeword // LANES - 1) * TILE + lane + LANES, right)
                    left_best, right_best = lesser(left, left_best), lesser(right, right_best)
                    left = right = far
            if stop == count:
                break
            inner = splat(np.float32(grid.inner[unsigned(codeword // TILE)]))
            if not (
                _may_exceed(left_half + left_best, inner - left_edge)
                | _may_exceed(right_half + right_best, inner - right_edge)
            ):
                break
            # This test costs as much as a few codewords, so it is made ever more seldom.
            stop = min(stop + (1 + stop // (8 * TILE)) * TILE, count)
        _set_limits(lane, codeword // LANES, left_half, left_best, rounding, scratch)
        _set_limits(lane + LANES, codeword // LANES, right_half, right_best, rounding, scratch)
        tried, inner = max(tried, codeword // LANES), splat(np.float32(pruning_radius))
        for at, half, best, edge in (
            (lane, left_half, left_best, left_edge),
            (lane + LANES, right_half, right_best, right_edge),
        ):
            beyond = lanes_at_most(splat(np.int32(STEPS * STEPS // 2)), half)
            outside |= (beyond | _may_exceed(half + best, inner - edge)) << at
    return tried, outside


@inline
def _set_limits(
    lane: int, tried: int, half: Any, best: Any, rounding: Any, scratch: FilterScratch
) -> None:
    """Set the greatest score that may win: that of a distance `rounding` above the best."""
    margin = rounding * (square_root(_square(half + best)) + rounding * splat(np.float32(0.5)))
    limit = best + to_ints(margin + splat(np.float32(3)))
    first = codeword = hits = splat(np.int32(0))
    for bundle in range(tried):
        score = load(scratch.scores, bundle * TILE + lane)
        first, codeword = (
            where_less(limit, score, first, codeword),
            codeword + splat(np.int32(LANES)),
        )
        hits = where_less(limit, score, hits, hits + splat(np.int32(1)))
    store(scratch.limits, lane, limit)
    store(scratch.firsts, lane, first)
    store(scratch.hits, lane, hits)


@inline
def _may_exceed(halves: Any, gap: Any) -> int:
    """Return a bit for each row whose best distance so far may be `gap` or more."""
    zero = splat(np.float32(0))
    gap = where_less(gap, zero, zero, gap)
    return lanes_at_most(gap * gap, _square(halves))


@inline
def _start(codeword: int, lines: int) -> int:
    """Return a codeword's offset in the flat array of rounded tiles."""
    return (codeword & -TILE) * lines + (codeword & (TILE - 1))


@inline
def _add_pair(
    sums: Any, codewords: Indices, at: int, rounded: Indices, lane: int, line: int
) -> Any:
    return sums + pair_products(load(codewords, at + line), splat_at(rounded, lane + line))


@inline
def _pick(grid: Int16Grid, scratch: FilterScratch) -> int:
    """Set `found` to a candidate for each row. Returns a bit for each row that has several."""
    codewords, rounded, starts, lines = (
        grid.codewords,
        scratch.rounded,
        scratch.starts,
        len(scratch.rounded),
    )
    last, ambiguous, one = (lines - 1) * TILE, 0, splat(np.int32(1))
    for lane in range(0, TILE, LANES):
        first = load(scratch.firsts, lane)
        whole = first & splat(np.int32(-TILE))
        store(starts, lane, whole * splat(np.int32(lines - 1)) + first)
    for lane in range(0, TILE, 4):  # four at once, since each sum waits for its last step
        i, j, k, m = starts[lane], starts[lane + 1], starts[lane + 2], starts[lane + 3]
        a, b = load(codewords, i + last), load(codewords, j + last)
        c, e = load(codewords, k + last), load(codewords, m + last)
        for pair in range(lines - 1):
            line = pair * TILE
            a = _add_pair(a, codewords, i, rounded, lane, line)
            b = _add_pair(b, codewords, j, rounded, lane + 1, line)
            c = _add_pair(c, codewords, k, rounded, lane + 2, line)
            e = _add_pair(e, codewords, m, rounded, lane + 3, line)
        for own, scores in ((lane, a), (lane + 1, b), (lane + 2, c), (lane + 3, e)):
            starts[own] = within = lanes_at_most(scores, splat_at(scratch.limits, own))
            place = scratch.firsts[own] + lowest_bit(within | 1 << (LANES - 1))
            scratch.found[own] = grid.indices[unsigned(place)]
    for lane in range(0, TILE, LANES):
        within = load(starts, lane)
        others = (within & (within - one)) | (load(scratch.hits, lane) - one)
        ambiguous |= lanes_at_most(one, others) << lane
    return ambiguous


@inline
def _too_coarse(ambiguous: int, d: int, scratch: FilterScratch) -> int:
    """Return the ambiguous rows that are within a few roundings of a codeword, if they are many."""
    close, last = 0, (len(scratch.rounded) - 1) * TILE
    for lane in range(0, TILE, LANES):
        halves = load(scratch.rounded, last + lane) + load(scratch.limits, lane)
        close |= lanes_at_most(halves, splat(np.int32(128 * d))) << lane
    rest = close = close & ambiguous
    for _ in range(TILE // 8):  # clears that many bits
        rest &= rest - 1
    return close if rest else 0


@inline
def _settle(
    lane: int,
    tried: int,
    codebook: Floats,
    weights: Floats,
    bias: Floats,
    grid: Int16Grid,
    scratch: FilterScratch,
) -> None:
    """Compare a row's candidates in float64, unless comparing every codeword costs less."""
    budget, biased = 8 + len(codebook) // 64, len(bias) > 0
    lines, limit = len(scratch.rounded), scratch.limits[lane]
    known, best = (-1, np.inf) if biased else (scratch.found[lane], scratch.errors[lane])
    for bundle in range(tried):
        if scratch.scores[bundle, lane] > limit:
            continue
        at = _start(bundle * LANES, lines)
        scores = load(grid.codewords, at + (lines - 1) * TILE)
        for pair in range(lines - 1):
            scores = _add_pair(
                scores, grid.codewords, at, scratch.rounded, signed(lane), pair * TILE
            )
        within = lanes_at_most(scores, splat(limit))
        while within:
            j = grid.indices[bundle * LANES + lowest_bit(within)]
            within, budget = within & (within - 1), budget - 1
            if budget < 0:
                scratch.errors[lane] = UNSETTLED
                return
            if j != known:
                cost = 0.0
                for axis in range(len(weights) - biased):
                    gap = scratch.tile[axis, unsigned(lane)] - codebook[unsigned(j), axis]
                    cost += gap * gap * weights[axis]
                if biased:
                    cost += bias[unsigned(j)]
                if cost < best or (cost == best and j < scratch.found[lane]):
                    scratch.found[lane], best = j, cost
    if not biased:  # a biased cost can be negative, and pass for UNSETTLED
        scratch.errors[lane] = best


@kernel
def filter_nearest(
    rows: Rows,
    order: Indices,
    cuts: Ints,
    table: Rows,
    codebook: Floats,
    clusters: CodewordClusters,
    weights: Floats,
    bias: Floats,
    final: bool,
    labels: Indices,
    errors: Floats,
    scratch: FilterScratch,
    grid: Int16Grid,
    spare: tuple[Indices, Floats, Indices],
) -> int:
    """Search for each group order[cuts[g] : cuts[g + 1]] of rows, and overwrite `order`.

    `table` is the codebook again. Unless `bias` is empty, the last column stands for it, and only
    the labels are meaningful. Returns the number of rows left UNSETTLED: those with very many
    candidates and, unless this pass is `final`, those that a finer grid would serve better. Raises
    OverflowError if a squared distance is not finite.
    """
    unsettled = 0
    for g in range(len(cuts) - 1):
        group = order[cuts[g] : cuts[g + 1]]
        while len(group):  # rows beyond the grid wait for a wider one
            count, pruning_radius = fit_grid(
                rows, group, table, clusters, weights, grid, scratch.tile, spare
            )
            if not count:
                raise OverflowError
            waiting = 0
            for start in range(0, len(group), TILE):
                size = min(TILE, len(group) - start)
                read_tile(rows, group, start, len(group), scratch.tile)
                round_tile(scratch.tile, grid, 1.0, scratch.rounded, signed(0))
                tried, outside = _scan(grid, count, pruning_radius, scratch)
                ambiguous = _pick(grid, scratch)
                squares_between(
                    scratch.tile, table, scratch.found, weights, scratch.spare, scratch.errors
                )
                outside &= (1 << size) - 1
                ambiguous &= ~outside & ((1 << size) - 1)
                coarse = 0 if final else _too_coarse(ambiguous, len(weights), scratch)
                while ambiguous:
                    lane, ambiguous = lowest_bit(ambiguous), ambiguous & (ambiguous - 1)
                    if coarse >> lane & 1:
                        scratch.errors[lane] = UNSETTLED
                    else:
                        _settle(lane, tried, codebook, weights, bias, grid, scratch)
                    unsettled += scratch.errors[lane] == UNSETTLED
                for lane in range(size):
                    i = unsigned(group[unsigned(start + lane)])
                    labels[i], errors[i] = scratch.found[lane], scratch.errors[lane]
                while outside:
                    group[waiting] = group[start + lowest_bit(outside)]
                    waiting, outside = waiting + 1, outside & (outside - 1)
            if waiting == len(group):  # the sampled rows fit, unless they are not finite
                raise OverflowError
            group = group[:waiting]
    return unsettled
