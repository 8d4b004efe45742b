"""The Viterbi search of trellis-coded quantization, on several rows at once.

Each lane of a vector holds another row and lanes never mix, so a row's result depends neither on
its neighbours nor on the CPU. `codes/trellis.py` describes the code.
"""

from functools import cache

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
        butterflies = _butterflies(*self._checks)
        steps, states = len(self._tables[0]), 2 * len(butterflies)
        chosen, errors = np.empty((len(rows), steps), np.int32), np.empty(len(rows))
        trellis = *self._tables, self._thresholds, butterflies, *self._checks, shift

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
def _butterflies(h0: int, h1: int) -> Ints:
    """Return rows (s, s′, a, a′), even states first: bit 0 takes s to a and s′ to a′; 1 crosses."""
    states = range(1 << h0.bit_length() - 1)
    pairs = [(s, s ^ h1) for s in sorted(states, key=lambda s: s & 1) if s < s ^ h1]
    return np.array([[*pair, *((s ^ h0 * (s & 1)) >> 1 for s in pair)] for pair in pairs], np.int64)


@kernel
def _search(
    rows: Floats,
    axes: Ints,
    steps: Floats,
    spans: Ints,
    levels: Floats,
    thresholds: Floats,
    butterflies: Ints,
    h0: int,
    h1: int,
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
    half, spare = len(butterflies) // 2, count * lanes
    for first in range(0, n, lanes):
        height = min(lanes, n - first)
        for t in range(count):
            axis = unsigned(axes[t])
            for lane in range(lanes):
                values[t, lane] = rows[unsigned(min(first + lane, n - 1)), axis]
        old, new, paid = signed(0), states, splat(0.0)
        for state in range(states):
            store(costs, state * lanes, splat(np.inf if state else 0.0))
        for t in range(count):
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
            for i in range(2 * half):
                straight, crossed = (e0, e2) if i < half else (e1, e3)
                own = load(costs, (old + butterflies[i, 0]) * lanes)
                other = load(costs, (old + butterflies[i, 1]) * lanes)
                to, by_0, by_1 = butterflies[i, 2], own + straight, other + crossed
                store(costs, (new + to) * lanes, lesser(by_0, by_1))
                decisions[t, unsigned(to)] = lanes_at_most(by_0, by_1)
                to, by_0, by_1 = butterflies[i, 3], other + straight, own + crossed
                store(costs, (new + to) * lanes, lesser(by_0, by_1))
                decisions[t, unsigned(to)] = lanes_at_most(by_0, by_1)
            old, new = new, old
        store(values, spare, paid)
        for lane in range(lanes):
            best = 0
            for state in range(1, states):
                best = state if costs[old + state, lane] < costs[old + best, lane] else best
            windows[count, lane] = best
            if lane < height:
                errors[first + lane] = values[count, lane] + costs[old + best, lane]
        _trace_back(decisions, h0, h1, windows)
        for lane in range(height):
            for t in range(count):
                chosen[unsigned(first + lane), t] = windows[t, lane] >> shift


@inline
def _bisect(
    values: Floats, t: int, thresholds: Floats, levels: Floats, low: int, high: int, found: Indices
) -> None:
    """Find step t's windows, and put each subset's nearest level in the last 4 rows of `values`."""
    for lane in range(DOUBLE_LANES):
        found[t, lane] = 0
    stride = (high - low) >> 1
    while stride:
        for lane in range(DOUBLE_LANES):
            window = signed(found[t, lane])
            step = min(stride, high - low - 4 - window)
            passed = thresholds[unsigned(low + window + step - 1)] < values[t, lane]
            found[t, lane] = window + (step & -signed(passed))
        stride >>= 1
    for lane in range(DOUBLE_LANES):
        window = signed(found[t, lane])
        for j in range(window, window + 4):
            values[unsigned(len(values) - 4 + (j & 3)), lane] = levels[unsigned(low + j)]


@inline
def _trace_back(decisions: Numbers, h0: int, h1: int, windows: Indices) -> None:
    """Replace each window by the level on the best path. The last row holds the final states."""
    count, states = decisions.shape
    for back in range(count):
        t = unsigned(count - 1 - back)
        for lane in range(DOUBLE_LANES):
            state = signed(windows[unsigned(count), lane])
            bit = ~(signed(decisions[t, unsigned(state)]) >> lane) & 1
            state = (state << 1) ^ (h1 & -bit)
            state ^= h0 if state >= states else 0
            windows[unsigned(count), lane], window = state, signed(windows[t, lane])
            windows[t, lane] = window + ((2 * bit + (state & 1) - window) & 3)
