"""The Viterbi search of trellis-coded quantization, on several rows at once.

Each lane of a vector holds another row and lanes never mix, so a row's result depends neither on
its neighbours nor on the CPU. `codes/trellis.py` describes the code.
"""

from functools import cache
from typing import Any

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints, Numbers
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.pool import map_blocks
from vqdesign.kernels.simd import (
    DOUBLE_LANES,
    aligned_zeros,
    lanes_at_most,
    lesser,
    load,
    prefetch,
    signed,
    splat,
    splat_at,
    store,
    store_whole,
    unsigned,
    where_less,
)

_SCANNED = 64  # up to this many levels, a scan in all lanes beats a binary search in each
_FARTHEST = 1e12  # in scales: a value beyond has the same nearest levels, and its square overflows
_BLOCK_VALUES = 1 << 17


class Viterbi:
    """Finds each row's path of least squared error from state 0, and follows paths.

    `checks` is the trellis's pair of parity-check polynomials. Step t codes column `axes[t]` as
    `centres[t] + scales[t] × level`, by one of the ascending `levels[spans[t, 0] : spans[t, 1]]`.
    """

    def __init__(
        self,
        checks: tuple[int, int],
        axes: Ints,
        centres: Floats,
        scales: Floats,
        levels: Floats,
        spans: Ints,
    ) -> None:
        self._checks, self._unit = checks, float(scales.max())
        steps = np.column_stack([centres, 1 / scales, np.square(scales / self._unit), scales])
        self._tables = axes, np.ascontiguousarray(steps), spans, levels
        # Above threshold j, level j + 4 is nearer than level j, which is in the same subset.
        self._thresholds = (levels + np.roll(levels, -4)) / 2

    def search(self, rows: Numbers, shift: int) -> tuple[Indices, Floats]:
        """Return the (n, steps) chosen levels, and the paths' squared errors.

        A level is counted within its span. A `shift` of 1 turns it into its index.
        """
        butterflies = butterflies_of(*self._checks)
        steps, states = len(self._tables[0]), 2 * len(butterflies)
        chosen, errors = np.empty((len(rows), steps), np.int32), np.empty(len(rows))
        trellis = *self._tables, self._thresholds, butterflies, origins_of(*self._checks), shift

        def work(a: int, b: int) -> None:
            block = np.require(rows[a:b], np.float64, ["C", "W", "A"])
            values = aligned_zeros((steps + 4, DOUBLE_LANES))
            costs = aligned_zeros((2 * states, DOUBLE_LANES))
            windows = np.empty((steps + 1, DOUBLE_LANES), np.int32)
            scratch = values, costs, windows, np.empty((steps, states), np.uint8)
            _search(block, *trellis, *scratch, chosen[a:b], errors[a:b])

        map_blocks(work, len(rows), DOUBLE_LANES * max(_BLOCK_VALUES // (DOUBLE_LANES * steps), 4))
        return chosen, errors * self._unit * self._unit

    def follow(self, indices: Indices, out: Floats) -> None:
        """Write the values along the paths of (n, steps) indices into their columns of `out`."""

        def work(a: int, b: int) -> None:
            block = np.require(indices[a:b], np.int32, ["C", "W", "A"])
            _follow(block, *self._tables, *self._checks, out[a:b])

        map_blocks(work, len(indices), _BLOCK_VALUES // out.shape[1] + 1)


@kernel
def _follow(
    indices: Indices,
    axes: Ints,
    steps: Floats,
    spans: Ints,
    levels: Floats,
    h0: int,
    h1: int,
    out: Floats,
) -> None:
    for i in range(len(indices)):
        state = signed(0)
        for t in range(len(axes)):
            index, odd = signed(indices[i, t]), state & 1
            level = levels[unsigned(spans[t, 0] + 2 * index + odd)]
            out[i, unsigned(axes[t])] = steps[t, 0] + steps[t, 3] * level
            state = (state ^ (h0 & -odd) ^ (h1 & -(index & 1))) >> 1


@cache
def butterflies_of(h0: int, h1: int) -> Ints:
    """Return rows (s, s′, a, a′), even states first: bit 0 takes s to a and s′ to a′; 1 crosses."""
    states = range(1 << h0.bit_length() - 1)
    pairs = [(s, s ^ h1) for s in sorted(states, key=lambda s: s & 1) if s < s ^ h1]
    return np.array([[*pair, *((s ^ h0 * (s & 1)) >> 1 for s in pair)] for pair in pairs], np.int64)


@cache
def origins_of(h0: int, h1: int) -> Ints:
    """Entry 2a + 1 − bit is 4 × the state that this bit takes to a, plus the branch's subset."""
    origins = np.empty(2 << h0.bit_length() - 1, np.int64)
    for s, other, straight, crossed in butterflies_of(h0, h1).tolist():
        for to, by_0, by_1 in ((straight, s, other), (crossed, other, s)):
            origins[2 * to : 2 * to + 2] = 4 * by_1 + 2 + (s & 1), 4 * by_0 + (s & 1)
    return origins


@kernel
def _search(
    rows: Floats,
    axes: Ints,
    steps: Floats,
    spans: Ints,
    levels: Floats,
    thresholds: Floats,
    butterflies: Ints,
    origins: Ints,
    shift: int,
    values: Floats,
    costs: Floats,
    windows: Indices,
    decisions: Numbers,
    chosen: Indices,
    errors: Floats,
) -> None:
    """cost′[next] = min over its two branches of cost[state] + error[the branch's subset].

    The nearest levels of the four subsets are adjacent, and `windows` keeps the first of them.
    Bit `lane` of `decisions[t, next]` says that the branch of bit 0 won.
    """
    (n, count), states, lanes = chosen.shape, decisions.shape[1], DOUBLE_LANES
    half, spare, flat = len(butterflies) // 2, count * lanes, windows.reshape(windows.size)
    for first in range(0, n, lanes):
        height = min(lanes, n - first)
        for lane in range(lanes):
            own_row = rows[unsigned(min(first + lane, n - 1))]
            for t in range(count):
                values[t, lane] = own_row[unsigned(axes[t])]
        old, new, paid = signed(0), states, splat(0.0)
        for state in range(states):
            store(costs, state * lanes, splat(np.inf if state else 0.0))
        ahead = min(first + lanes, max(n - lanes, 0)) * rows.shape[1]
        for t in range(count):
            prefetch(rows, ahead + t * lanes)  # the next rows
            x = (load(values, t * lanes) - splat(steps[t, 0])) * splat(steps[t, 1])
            x = where_less(x, splat(-_FARTHEST), splat(-_FARTHEST), lesser(x, splat(_FARTHEST)))
            low, high = spans[t, 0], spans[t, 1]
            if high - low <= _SCANNED:
                l0, l1 = splat_at(levels, low), splat_at(levels, low + 1)
                l2, l3 = splat_at(levels, low + 2), splat_at(levels, low + 3)
                window, zero, one = splat(0.0), splat(0.0), splat(1.0)
                for j in range(low, high - 4, 4):
                    t0, t1 = splat_at(thresholds, j), splat_at(thresholds, j + 1)
                    t2, t3 = splat_at(thresholds, j + 2), splat_at(thresholds, j + 3)
                    l0 = where_less(t0, x, splat_at(levels, j + 4), l0)
                    l1 = where_less(t1, x, splat_at(levels, j + 5), l1)
                    l2 = where_less(t2, x, splat_at(levels, j + 6), l2)
                    l3 = where_less(t3, x, splat_at(levels, j + 7), l3)
                    passed = where_less(t0, x, one, zero) + where_less(t1, x, one, zero)
                    passed = passed + (where_less(t2, x, one, zero) + where_less(t3, x, one, zero))
                    window = window + passed
                store_whole(windows, t * lanes, window)
            else:
                store(values, t * lanes, x)
                _bisect(values, t, thresholds, levels, low, high, windows)
                l0, l1 = load(values, spare), load(values, spare + lanes)
                l2, l3 = load(values, spare + 2 * lanes), load(values, spare + 3 * lanes)
            e0, e1 = (x - l0) * (x - l0), (x - l1) * (x - l1)
            e2, e3 = (x - l2) * (x - l2), (x - l3) * (x - l3)
            # All paths pay the least error, and an outlier's would swamp the later steps.
            least, weight = lesser(lesser(e0, e1), lesser(e2, e3)), splat(steps[t, 2])
            paid = paid + least * weight
            e0, e1 = (e0 - least) * weight, (e1 - least) * weight
            e2, e3 = (e2 - least) * weight, (e3 - least) * weight
            before, after, won = costs[old:], costs[new:], decisions[t]
            if states == 8:  # the usual trellis, with its butterflies spelled out
                butterfly(before, after, won, signed(0), signed(4), signed(0), signed(2), e0, e2)
                butterfly(before, after, won, signed(2), signed(6), signed(1), signed(3), e0, e2)
                butterfly(before, after, won, signed(1), signed(5), signed(5), signed(7), e1, e3)
                butterfly(before, after, won, signed(3), signed(7), signed(4), signed(6), e1, e3)
            else:
                for i in range(2 * half):
                    straight, crossed = (e0, e2) if i < half else (e1, e3)
                    s, other = butterflies[i, 0], butterflies[i, 1]
                    a, b = butterflies[i, 2], butterflies[i, 3]
                    butterfly(before, after, won, s, other, a, b, straight, crossed)
            old, new = new, old
        store(values, spare, paid)
        for lane in range(lanes):
            best = 0
            for state in range(1, states):
                best = state if costs[old + state, lane] < costs[old + best, lane] else best
            windows[count, lane] = best
            if lane < height:
                errors[first + lane] = values[count, lane] + costs[old + best, lane]
        _trace_back(decisions, origins, windows)
        for i in range(count * lanes):
            flat[i] >>= shift
        for lane in range(height):
            row = chosen[first + lane]
            for t in range(count):
                row[t] = flat[unsigned(t * lanes + lane)]


@inline
def butterfly(
    old: Floats, new: Floats, won: Numbers, s: int, other: int, a: int, b: int, e0: Any, e1: Any
) -> None:
    """Add, compare and select for two states that lead to the same two. Bit 0 costs `e0`."""
    first, second = load(old, s * DOUBLE_LANES), load(old, other * DOUBLE_LANES)
    store(new, a * DOUBLE_LANES, lesser(first + e0, second + e1))
    store(new, b * DOUBLE_LANES, lesser(second + e0, first + e1))
    won[unsigned(a)] = lanes_at_most(first + e0, second + e1)
    won[unsigned(b)] = lanes_at_most(second + e0, first + e1)


@inline
def _bisect(
    values: Floats, t: int, thresholds: Floats, levels: Floats, low: int, high: int, found: Indices
) -> None:
    """Find step t's windows, and put each subset's nearest level in the last 4 rows of `values`."""
    spare, last = len(values) - 4, high - low - 4
    x, windows, stride = load(values, t * DOUBLE_LANES), splat(0.0), (high - low) >> 1
    while stride:
        probes = lesser(windows + splat(float(stride)), splat(float(last)))
        store_whole(found, t * DOUBLE_LANES, probes)
        for lane in range(DOUBLE_LANES):
            values[spare, lane] = thresholds[unsigned(low + found[t, lane] - 1)]
        windows = where_less(load(values, spare * DOUBLE_LANES), x, probes, windows)
        stride >>= 1
    store_whole(found, t * DOUBLE_LANES, windows)
    for lane in range(DOUBLE_LANES):
        window = signed(found[t, lane])
        for j in range(window, window + 4):
            values[unsigned(spare + (j & 3)), lane] = levels[unsigned(low + j)]


@inline
def _trace_back(decisions: Numbers, origins: Ints, windows: Indices) -> None:
    """Replace each window by the level on the best path. The last row holds the final states.

    A step waits on the one before, so the lanes take turns, each with its state in a register.
    """
    ends = windows[len(decisions)]
    a, b, c, d = unsigned(ends[0]), unsigned(ends[1]), unsigned(ends[2]), unsigned(ends[3])
    e, f, g, h = unsigned(ends[4]), unsigned(ends[5]), unsigned(ends[6]), unsigned(ends[7])
    for back in range(len(decisions)):
        t = unsigned(len(decisions) - 1 - back)
        won, own = decisions[t], windows[t]
        a, b = _step(won, origins, own, a, signed(0)), _step(won, origins, own, b, signed(1))
        c, d = _step(won, origins, own, c, signed(2)), _step(won, origins, own, d, signed(3))
        e, f = _step(won, origins, own, e, signed(4)), _step(won, origins, own, f, signed(5))
        g, h = _step(won, origins, own, g, signed(6)), _step(won, origins, own, h, signed(7))


@inline
def _step(won: Numbers, origins: Ints, windows: Indices, state: Any, lane: int) -> Any:
    branch = unsigned(2 * signed(state) + (signed(won[state]) >> lane & 1))
    origin = origins[branch]
    windows[lane] += (origin - windows[lane]) & 3
    return unsigned(origin >> 2)
