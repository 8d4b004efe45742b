"""The encoder and decoder of `codes/coefficients.py`, and the sums that train it."""

from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints, Numbers
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.pool import map_blocks
from vqdesign.kernels.simd import DOUBLE_LANES, aligned_zeros, load, signed, splat, store, unsigned
from vqdesign.kernels.viterbi import butterflies_of, butterfly, origins_of

_FARTHEST = float(2**30 - 4)  # in steps: the indices end here
_BLOCK_VALUES = 1 << 16


class Levels(NamedTuple):
    """Where the levels lie. Each (class, column) has a table for even states and one for odd."""

    centres: Floats  # (classes, d)
    step: float
    # (classes, d, 5): each table's start in `offsets` and its escape's position, then 1 if the
    # column is on the trellis.
    spans: Ints
    offsets: Floats  # of each symbol's level from the uniform grid, in steps
    h0: int  # the trellis's polynomials, or 0 and 0 without one
    h1: int


def nearest_classes(rows: Numbers, centres: Floats, factors: Floats, biases: Floats) -> Indices:
    """Return each row's class of least bias + Σ ((x − centre) × factor)². Ties go to the lowest."""
    count, classes = len(centres), np.zeros(len(rows), np.int32)
    padding = (0, -count % (2 * DOUBLE_LANES))
    centres, factors = (np.pad(own.T, [(0, 0), padding]).copy() for own in (centres, factors))
    biases = np.pad(biases, padding, constant_values=np.inf)

    def work(a: int, b: int) -> None:
        _classify(
            _doubles(rows[a:b]), centres, factors, biases, np.empty_like(biases), classes[a:b]
        )

    if count > 1:
        map_blocks(work, len(rows), _BLOCK_VALUES // rows.shape[1] + 1)
    return classes


def search(rows: Numbers, classes: Indices, levels: Levels, costs: Floats, out: Indices) -> None:
    """Write each row's path of least squared error + `costs` into the last d columns of `out`.

    `costs` has λ × the length of each symbol, in squared steps.
    """
    d, lanes = rows.shape[1], DOUBLE_LANES

    def work(a: int, b: int) -> None:
        given = _doubles(rows[a:b]), classes[a:b], levels, costs, out[a:b]
        if not levels.h0:
            return _search_each(*given)
        trellis = butterflies_of(levels.h0, levels.h1), origins_of(levels.h0, levels.h1)
        states = 2 * len(trellis[0])
        branches = aligned_zeros((d, 4, lanes)), np.empty((d, 5, lanes), np.int32)
        paths = aligned_zeros((2 * states, lanes)), np.empty((d, states), np.uint8)
        return _search_paths(*given, *trellis, *branches, *paths)

    map_blocks(work, len(rows), lanes * max(_BLOCK_VALUES // (lanes * d), 4))


def follow(indices: Indices, levels: Levels) -> Floats:
    """Return the vectors of rows of indices, which start with the class if there are several."""
    out = np.empty((len(indices), levels.centres.shape[1]))

    def work(a: int, b: int) -> None:
        _follow(np.require(indices[a:b], np.int32, ["C", "W", "A"]), levels, out[a:b])

    map_blocks(work, len(indices), _BLOCK_VALUES // out.shape[1] + 1)
    return out


def _doubles(rows: Numbers) -> Floats:
    return np.require(rows, np.float64, ["C", "W", "A"])


@kernel
def _classify(
    rows: Floats, centres: Floats, factors: Floats, biases: Floats, costs: Floats, classes: Indices
) -> None:
    """The classes lie along the lanes, two vectors of them at a time."""
    count, lanes = len(biases), DOUBLE_LANES
    for i in range(len(rows)):
        for first in range(0, count, 2 * lanes):
            low, high = load(biases, first), load(biases, first + lanes)
            for t in range(rows.shape[1]):
                x, at = splat(rows[i, t]), t * count + first
                a = (x - load(centres, at)) * load(factors, at)
                b = (x - load(centres, at + lanes)) * load(factors, at + lanes)
                low, high = low + a * a, high + b * b
            store(costs, first, low)
            store(costs, first + lanes, high)
        best, least = 0, costs[0]
        for c in range(1, count):
            best, least = (c, costs[c]) if costs[c] < least else (best, least)
        classes[i] = best


@inline
def _whole_steps(index: int) -> int:
    """Indices 0, 1, 2, 3… stand for 0, 1, −1, 2… steps."""
    return ((index + 1) >> 1) * (2 * (index & 1) - 1)


@inline
def _next_state(state: int, steps: int, moves: int, h0: int, h1: int) -> int:
    return (state ^ (h0 & -(state & 1)) ^ (h1 & -(steps & 1))) >> 1 if moves else state


@inline
def _branches(
    x: float, start: int, last: int, offsets: Floats, costs: Floats
) -> tuple[int, float, int, float, int]:
    """Return a branch bit, the least cost and its index for that bit, and those for the other.

    The candidates are the levels on both sides of x, the next one inward, and level 0.
    """
    positive = signed(x > 0)
    size, sign = min(abs(x), _FARTHEST), 2.0 * positive - 1
    below = signed(size)
    near, outer = max(2 * below - positive, 0), 2 * below + 2 - positive
    inner = max(2 * below - 2 - positive, 0) if below else 1 + positive
    a, b = unsigned(start + min(near, last)), unsigned(start + min(outer, last))
    c, zero = unsigned(start + min(inner, last)), unsigned(start)
    rest = size - below
    gap = rest - sign * offsets[a]
    near_cost = gap * gap + costs[a]
    gap = rest - 1 - sign * offsets[b]
    outer_cost = gap * gap + costs[b]
    gap = rest + 1 - sign * offsets[c]
    inner_cost = gap * gap + costs[c]
    other, other_cost = inner if inner_cost < outer_cost else outer, min(inner_cost, outer_cost)
    gap = size - sign * offsets[zero]
    zero_cost = gap * gap + costs[zero] + 1e300 * (below < 2)
    if zero_cost < near_cost + other_cost:  # rare
        if below & 1 and zero_cost < other_cost:
            other, other_cost = signed(0), zero_cost
        elif not below & 1 and zero_cost < near_cost:
            near, near_cost = signed(0), zero_cost
    return below & 1, near_cost, near, other_cost, other


@inline
def _best_level(x: float, start: int, last: int, offsets: Floats, costs: Floats) -> int:
    _, cost, index, other_cost, other = _branches(x, start, last, offsets, costs)
    return other if other_cost < cost else index


@kernel
def _search_each(
    rows: Floats, classes: Indices, levels: Levels, costs: Floats, out: Indices
) -> None:
    d, per_step = rows.shape[1], 1 / levels.step
    for i in range(len(rows)):
        centres, spans = levels.centres[classes[i]], levels.spans[classes[i]]
        chosen = out[i, out.shape[1] - d :]
        for t in range(d):
            x = (rows[i, t] - centres[t]) * per_step
            chosen[t] = _best_level(x, spans[t, 0], spans[t, 1], levels.offsets, costs)


@kernel
def _search_paths(
    rows: Floats,
    classes: Indices,
    levels: Levels,
    costs: Floats,
    out: Indices,
    butterflies: Ints,
    origins: Ints,
    errors: Floats,
    symbols: Indices,
    totals: Floats,
    decisions: Numbers,
) -> None:
    """The Viterbi algorithm, with a row in each lane, as in `viterbi.py`.

    At each stage, `errors` and `symbols` hold the best of each subset, which is 2 × the bit + the
    state's parity. The fifth symbol is the stage's column. A lane with fewer stages than the
    others ends on stages that cost nothing, and have column −1.
    """
    (n, d), states, lanes = rows.shape, decisions.shape[1], DOUBLE_LANES
    half, per_step, offsets = len(butterflies) // 2, 1 / levels.step, levels.offsets
    for first in range(0, n, lanes):
        height, stages = min(lanes, n - first), 0
        for t in range(d):
            for lane in range(lanes):
                symbols[t, 4, lane] = -1
            for subset in range(4):
                store(errors, (4 * t + subset) * lanes, splat(0.0))
        for lane in range(height):
            row, own, stage = rows[first + lane], classes[first + lane], 0
            centres, spans = levels.centres[own], levels.spans[own]
            chosen = out[first + lane, out.shape[1] - d :]
            for t in range(d):
                x, at = (row[t] - centres[t]) * per_step, unsigned(stage)
                if not spans[t, 4]:
                    chosen[t] = _best_level(x, spans[t, 0], spans[t, 1], offsets, costs)
                    continue
                for odd in range(2):
                    bit, cost, index, other_cost, other = _branches(
                        x - 0.5 * odd, spans[t, 2 * odd], spans[t, 2 * odd + 1], offsets, costs
                    )
                    a, b = unsigned(2 * bit + odd), unsigned(2 - 2 * bit + odd)
                    errors[at, a, lane], symbols[at, a, lane] = cost, index
                    errors[at, b, lane], symbols[at, b, lane] = other_cost, other
                symbols[at, 4, lane], stage = t, stage + 1
            stages = max(stages, stage)
        old, new = signed(0), states
        for state in range(states):
            store(totals, state * lanes, splat(np.inf if state else 0.0))
        for t in range(stages):
            e0, e1 = load(errors, 4 * t * lanes), load(errors, (4 * t + 1) * lanes)
            e2, e3 = load(errors, (4 * t + 2) * lanes), load(errors, (4 * t + 3) * lanes)
            before, after, won = totals[old:], totals[new:], decisions[t]
            for i in range(2 * half):
                straight, crossed = (e0, e2) if i < half else (e1, e3)
                s, s2 = butterflies[i, 0], butterflies[i, 1]
                to, to2 = butterflies[i, 2], butterflies[i, 3]
                butterfly(before, after, won, s, s2, to, to2, straight, crossed)
            old, new = new, old
        for lane in range(height):
            best, chosen = 0, out[first + lane, out.shape[1] - d :]
            for state in range(1, states):
                best = state if totals[old + state, lane] < totals[old + best, lane] else best
            for back in range(stages):
                at = unsigned(stages - 1 - back)
                by_zero = signed(decisions[at, unsigned(best)]) >> lane & 1
                origin, column = origins[unsigned(2 * best + by_zero)], symbols[at, 4, lane]
                if column >= 0:
                    chosen[unsigned(column)] = symbols[at, unsigned(origin & 3), lane]
                best = origin >> 2


@kernel
def _follow(indices: Indices, levels: Levels, out: Floats) -> None:
    d = out.shape[1]
    first = indices.shape[1] - d
    for i in range(len(indices)):
        own, state = signed(indices[i, 0]) * first, signed(0)
        centres, spans, given = levels.centres[own], levels.spans[own], indices[i, first:]
        for t in range(d):
            index, odd = signed(given[t]), state & spans[t, 4]
            start, last = spans[t, unsigned(2 * odd)], spans[t, unsigned(2 * odd + 1)]
            steps, offset = _whole_steps(index), levels.offsets[unsigned(start + min(index, last))]
            out[i, t] = centres[t] + levels.step * (steps + 0.5 * odd + offset)
            state = _next_state(state, steps, spans[t, 4], levels.h0, levels.h1)


@kernel
def tally(rows: Floats, weights: Floats, indices: Indices, levels: Levels, sums: Floats) -> None:
    """Add up each symbol's weight, and its weighted distance from the grid, in (bins, 2) `sums`.

    Here `levels.spans` gives the bin of level 0 in each histogram, and its bins on either side.
    """
    d, per_step = rows.shape[1], 1 / levels.step
    first = indices.shape[1] - d
    for i in range(len(rows)):
        own, state, weight = signed(indices[i, 0]) * first, signed(0), weights[i]
        centres, spans, given = levels.centres[own], levels.spans[own], indices[i, first:]
        for t in range(d):
            steps, odd = _whole_steps(signed(given[t])), state & spans[t, 4]
            middle, reach = spans[t, unsigned(2 * odd)], spans[t, unsigned(2 * odd + 1)]
            at = unsigned(middle + max(min(steps, reach), -reach))
            sums[at, 0] += weight
            sums[at, 1] += weight * ((rows[i, t] - centres[t]) * per_step - steps - 0.5 * odd)
            state = _next_state(state, steps, spans[t, 4], levels.h0, levels.h1)


@kernel
def tally_rounded(
    rows: Floats, weights: Floats, classes: Indices, levels: Levels, sums: Floats
) -> None:
    """As `tally`, to start from: weights alone, by plain rounding in both halves of a trellis."""
    per_step = 1 / levels.step
    for i in range(len(rows)):
        centres, spans = levels.centres[classes[i]], levels.spans[classes[i]]
        for t in range(rows.shape[1]):
            x = (rows[i, t] - centres[t]) * per_step
            for odd in range(1 + spans[t, 4]):
                reach = float(spans[t, 2 * odd + 1])
                steps = signed(np.rint(max(min(x - 0.5 * odd, reach), -reach)))
                sums[unsigned(spans[t, 2 * odd] + steps), 0] += weights[i]


@kernel
def class_sums(
    rows: Floats, weights: Floats, classes: Indices, origins: Floats, sums: Floats
) -> None:
    """Add each row's weighted x − origin, its square and its size to (classes, 3, d) `sums`."""
    for i in range(len(rows)):
        row, origin, own, weight = rows[i], origins[classes[i]], sums[classes[i]], weights[i]
        for t in range(len(row)):
            gap = row[t] - origin[t]
            own[0, t] += weight * gap
            own[1, t] += weight * gap * gap
            own[2, t] += weight * abs(gap)
