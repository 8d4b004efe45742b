"""The exact nearest codeword for a group of rows, by an int16 filter.

The rows and the codewords within their reach are rounded to one grid around the group's middle,
where distances are exact in int32. Rounding moves a distance by at most √d steps, so only a
codeword within twice that of the best can win, and float64 decides among those. Codewords are
tried from the middle outwards, until the triangle inequality rules out the rest.
"""

from typing import Any, NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.kernels.columns import TILE, Rows, read_tile, squares_between, tile_space
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.nearest.grid import FAR, STEPS, Cells, Grid, lay_grid, round_tile
from vqdesign.kernels.nearest.shorts import AT_ONCE, least_scores, pair_products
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


class Space(NamedTuple):
    """Room for one tile of rows. A bundle is LANES codewords, and a score is |c|²/2 − x·c."""

    tile: Floats
    rounded: Indices
    scores: Indices  # (bundles, TILE): each bundle's least
    limits: Indices  # the greatest score that may win
    hits: Indices  # the number of bundles with such a score
    firsts: Indices  # the first word of the last of them
    starts: Indices  # where that bundle lies in the grid; later, a bit for each of its candidates
    found: Indices
    errors: Floats
    spare: Floats


def sieve_space(k: int, d: int) -> Space:
    lines = (d + 3) // 2
    ints = aligned_zeros((5 + lines + -(-k // LANES), TILE), np.int32)
    floats = tile_space(2 * DOUBLE_LANES + d)
    limits, hits, firsts, starts, found = ints[:5]
    rounded, scores = ints[5 : 5 + lines], ints[5 + lines :]
    tile, errors, spare = floats[2 * DOUBLE_LANES :], floats[DOUBLE_LANES], floats[:DOUBLE_LANES]
    return Space(tile, rounded, scores, limits, hits, firsts, starts, found, errors, spare)


@inline
def _square(halves: Any) -> Any:
    """Return no less than the square whose half, twice rounded down, is `halves`."""
    zero = splat(np.int32(0))
    halves = where_less(halves, zero, zero, halves) + splat(np.int32(1))
    return to_singles(halves & splat(np.int32(FAR))) * splat(np.float32(2.00001))


@inline
def _scan(grid: Grid, count: int, reach: float, space: Space) -> tuple[int, int]:
    """Set the tile's `scores`, `limits`, `hits` and `firsts`.

    Returns the number of bundles tried, and a bit for each row that needs a wider grid.
    """
    rounded, scores, far = space.rounded, space.scores, splat(np.int32(FAR))
    pairs, tried, outside = len(rounded) - 1, 0, 0
    blur = splat(np.float32(2 * np.sqrt(len(grid.origin) - 1) + 0.1))
    for lane in range(0, TILE, 2 * LANES):
        left_half = load(rounded, pairs * TILE + lane)
        right_half = load(rounded, pairs * TILE + lane + LANES)
        left_edge = square_root(_square(left_half)) + blur
        right_edge = square_root(_square(right_half)) + blur
        left = right = left_best = right_best = far
        word, stop = signed(0), min(TILE, count)
        while True:
            while word < stop:
                a, b = least_scores(rounded, lane, grid.words, _start(word, pairs + 1), pairs)
                left, right, word = lesser(a, left), lesser(b, right), word + AT_ONCE
                if not word & (LANES - 1):
                    store(scores, (word // LANES - 1) * TILE + lane, left)
                    store(scores, (word // LANES - 1) * TILE + lane + LANES, right)
                    left_best, right_best = lesser(left, left_best), lesser(right, right_best)
                    left = right = far
            if stop == count:
                break
            inner = splat(np.float32(grid.inner[unsigned(word // TILE)]))
            if not (
                _may_reach(left_half + left_best, inner - left_edge)
                | _may_reach(right_half + right_best, inner - right_edge)
            ):
                break
            # Looking costs as much as a few words, so it is done ever more seldom.
            stop = min(stop + (1 + stop // (8 * TILE)) * TILE, count)
        _narrow(lane, word // LANES, left_half, left_best, blur, space)
        _narrow(lane + LANES, word // LANES, right_half, right_best, blur, space)
        tried, inner = max(tried, word // LANES), splat(np.float32(reach))
        for at, half, best, edge in (
            (lane, left_half, left_best, left_edge),
            (lane + LANES, right_half, right_best, right_edge),
        ):
            beyond = lanes_at_most(splat(np.int32(STEPS * STEPS // 2)), half)
            outside |= (beyond | _may_reach(half + best, inner - edge)) << at
    return tried, outside


@inline
def _narrow(lane: int, tried: int, half: Any, best: Any, blur: Any, space: Space) -> None:
    """A codeword may win if it is within `blur` of the best: that much more in its score."""
    margin = blur * (square_root(_square(half + best)) + blur * splat(np.float32(0.5)))
    limit = best + to_ints(margin + splat(np.float32(3)))
    first = word = hits = splat(np.int32(0))
    for bundle in range(tried):
        score = load(space.scores, bundle * TILE + lane)
        first, word = where_less(limit, score, first, word), word + splat(np.int32(LANES))
        hits = where_less(limit, score, hits, hits + splat(np.int32(1)))
    store(space.limits, lane, limit)
    store(space.firsts, lane, first)
    store(space.hits, lane, hits)


@inline
def _may_reach(halves: Any, gap: Any) -> int:
    """Return a bit for each row whose best distance so far may be `gap` or more."""
    zero = splat(np.float32(0))
    gap = where_less(gap, zero, zero, gap)
    return lanes_at_most(gap * gap, _square(halves))


@inline
def _start(word: int, lines: int) -> int:
    """Return the word's place in the flat array of rounded tiles."""
    return (word & -TILE) * lines + (word & (TILE - 1))


@inline
def _more(sums: Any, words: Indices, at: int, rounded: Indices, lane: int, line: int) -> Any:
    return sums + pair_products(load(words, at + line), splat_at(rounded, lane + line))


@inline
def _pick(grid: Grid, space: Space) -> int:
    """Set `found` to a candidate for each row. Returns a bit for each row that has several."""
    words, rounded, starts, lines = grid.words, space.rounded, space.starts, len(space.rounded)
    last, doubtful, one = (lines - 1) * TILE, 0, splat(np.int32(1))
    for lane in range(0, TILE, LANES):
        first = load(space.firsts, lane)
        whole = first & splat(np.int32(-TILE))
        store(starts, lane, whole * splat(np.int32(lines - 1)) + first)
    for lane in range(0, TILE, 4):  # four at once, since each sum waits for its last step
        i, j, k, m = starts[lane], starts[lane + 1], starts[lane + 2], starts[lane + 3]
        a, b = load(words, i + last), load(words, j + last)
        c, e = load(words, k + last), load(words, m + last)
        for pair in range(lines - 1):
            line = pair * TILE
            a = _more(a, words, i, rounded, lane, line)
            b = _more(b, words, j, rounded, lane + 1, line)
            c = _more(c, words, k, rounded, lane + 2, line)
            e = _more(e, words, m, rounded, lane + 3, line)
        for own, scores in ((lane, a), (lane + 1, b), (lane + 2, c), (lane + 3, e)):
            starts[own] = within = lanes_at_most(scores, splat_at(space.limits, own))
            place = space.firsts[own] + lowest_bit(within | 1 << (LANES - 1))
            space.found[own] = grid.names[unsigned(place)]
    for lane in range(0, TILE, LANES):
        within = load(starts, lane)
        others = (within & (within - one)) | (load(space.hits, lane) - one)
        doubtful |= lanes_at_most(one, others) << lane
    return doubtful


@inline
def _too_coarse(doubtful: int, d: int, space: Space) -> int:
    """Return the doubtful rows that are within a few blurs of a codeword, if they are many."""
    close, last = 0, (len(space.rounded) - 1) * TILE
    for lane in range(0, TILE, LANES):
        halves = load(space.rounded, last + lane) + load(space.limits, lane)
        close |= lanes_at_most(halves, splat(np.int32(128 * d))) << lane
    rest = close = close & doubtful
    for _ in range(TILE // 8):  # clears that many bits
        rest &= rest - 1
    return close if rest else 0


@inline
def _settle(
    lane: int, tried: int, codebook: Floats, weights: Floats, grid: Grid, space: Space
) -> None:
    """Compare a row's candidates in float64, unless comparing every codeword costs less."""
    budget = 8 + len(codebook) // 64
    lines, known, limit = len(space.rounded), space.found[lane], space.limits[lane]
    for bundle in range(tried):
        if space.scores[bundle, lane] > limit:
            continue
        at = _start(bundle * LANES, lines)
        scores = load(grid.words, at + (lines - 1) * TILE)
        for pair in range(lines - 1):
            scores = _more(scores, grid.words, at, space.rounded, signed(lane), pair * TILE)
        within = lanes_at_most(scores, splat(limit))
        while within:
            j = grid.names[bundle * LANES + lowest_bit(within)]
            within, budget = within & (within - 1), budget - 1
            if budget < 0:
                space.errors[lane] = UNSETTLED
                return
            if j != known:
                error = 0.0
                for axis in range(len(weights)):
                    gap = space.tile[axis, unsigned(lane)] - codebook[unsigned(j), axis]
                    error += gap * gap * weights[axis]
                best = space.errors[lane]
                if error < best or (error == best and j < space.found[lane]):
                    space.found[lane], space.errors[lane] = j, error


@kernel
def sift(
    rows: Rows,
    order: Indices,
    cuts: Ints,
    table: Rows,
    codebook: Floats,
    cells: Cells,
    weights: Floats,
    final: bool,
    labels: Indices,
    errors: Floats,
    space: Space,
    grid: Grid,
    spare: tuple[Indices, Floats, Indices],
) -> int:
    """Search for each group order[cuts[g] : cuts[g + 1]] of rows, and overwrite `order`.

    `table` is the codebook again. Returns the number of rows left UNSETTLED: those with very many
    candidates and, unless this pass is `final`, those that a finer grid would serve better. Raises
    OverflowError if a squared distance is not finite.
    """
    unsettled = 0
    for g in range(len(cuts) - 1):
        group = order[cuts[g] : cuts[g + 1]]
        while len(group):  # rows beyond the grid wait for a wider one
            count, reach = lay_grid(rows, group, table, cells, weights, grid, space.tile, spare)
            if not count:
                raise OverflowError
            waiting = 0
            for start in range(0, len(group), TILE):
                size = min(TILE, len(group) - start)
                read_tile(rows, group, start, len(group), space.tile)
                round_tile(space.tile, grid, 1.0, space.rounded, signed(0))
                tried, outside = _scan(grid, count, reach, space)
                doubtful = _pick(grid, space)
                squares_between(space.tile, table, space.found, weights, space.spare, space.errors)
                outside &= (1 << size) - 1
                doubtful &= ~outside & ((1 << size) - 1)
                coarse = 0 if final else _too_coarse(doubtful, len(weights), space)
                while doubtful:
                    lane, doubtful = lowest_bit(doubtful), doubtful & (doubtful - 1)
                    if coarse >> lane & 1:
                        space.errors[lane] = UNSETTLED
                    else:
                        _settle(lane, tried, codebook, weights, grid, space)
                    unsettled += space.errors[lane] == UNSETTLED
                for lane in range(size):
                    i = unsigned(group[unsigned(start + lane)])
                    labels[i], errors[i] = space.found[lane], space.errors[lane]
                while outside:
                    group[waiting] = group[start + lowest_bit(outside)]
                    waiting, outside = waiting + 1, outside & (outside - 1)
            if waiting == len(group):  # the sampled rows fit, unless they are not finite
                raise OverflowError
            group = group[:waiting]
    return unsettled
