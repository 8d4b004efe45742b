"""The bound for d = 1, from a penalty per codeword. docs/bounds.md has the argument.

Let floors[0] = 0 and floors[j] ≤ floors[i] + SSE(values[i:j]) + penalty for all i < j. The cells
of an optimal scalar quantizer are intervals, so its SSE is at least floors[n] − K × penalty.
"""

import math
from dataclasses import dataclass

import numpy as np

from vqdesign.arrays import Floats, Ints
from vqdesign.check.step import Step, require
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.simd import signed

_MARGIN = 2.0**-43  # 1,024 roundings
_UNDERFLOW = 1e-310
_LIGHTEST = 1e-280
_LARGEST = 1e306


@dataclass(frozen=True)
class ScalarBound(Step, kind="scalar"):
    """`penalty` is the Lagrange multiplier of the limit on K: the SSE charged for a codeword."""

    penalty: float

    def bound(self, rows: Floats, weights: Floats, k: int) -> float:
        """Return a lower bound on the weighted SSE of any `k` codewords."""
        require(rows.shape[1] == 1, "vectors of one component")
        require(
            isinstance(self.penalty, float) and 0 <= self.penalty < math.inf,
            "a finite penalty of at least 0",
        )
        kept = weights >= _LIGHTEST  # leaving rows out can only lower the optimum
        values, weights = rows[kept, 0], weights[kept]
        require((values[1:] >= values[:-1]).all(), "values in ascending order")
        n = len(values)
        if n <= k:
            return 0.0
        span = float(values[-1] - values[0])
        if float(weights.sum()) * span * span + self.penalty > _LARGEST:
            return 0.0
        floors, backs = np.zeros(n + 1), np.empty(n + 1, np.int64)
        _fill_floors(values, weights, self.penalty, floors, backs, *np.empty((2, n + 1, 3)))
        charge = math.nextafter(k * self.penalty, math.inf)
        return max(math.nextafter(float(floors[n]) - charge, -math.inf), 0.0)


@inline
def _add(total: tuple[float, float], term: float) -> tuple[float, float]:
    """Add to a sum held as (rounded value, what rounding lost), so that errors do not pile up."""
    value = total[0] + term
    return value, total[1] + (min(total[0], term) - (value - max(total[0], term)))


@kernel
def _describe(
    values: Floats, weights: Floats, first: int, step: int, count: int, origin: float, out: Floats
) -> None:
    """Set out[m] to (1 ÷ weight, |mean − origin|, SSE) of the m values from `first` outwards.

    No term is negative, so nothing cancels. The first two columns are kept monotone.
    """
    masses = moments = lags = errors = (0.0, 0.0)
    out[0, 0], out[0, 1], out[0, 2] = np.inf, 0.0, 0.0
    for m in range(count):
        i = first + m * step
        value, weight = values[i], weights[i]
        if m:
            # The lag is Σ w |value − x| over the earlier values x.
            lags = _add(lags, (masses[0] + masses[1]) * abs(value - values[i - step]))
            gap = (lags[0] + lags[1]) * out[m, 0]
            errors = _add(errors, gap / (out[m, 0] + 1 / weight) * gap)
        masses, moments = _add(masses, weight), _add(moments, weight * abs(value - origin))
        out[m + 1, 0] = min(1 / (masses[0] + masses[1]), out[m, 0])
        out[m + 1, 1] = max((moments[0] + moments[1]) * out[m + 1, 0], out[m, 1])
        out[m + 1, 2] = errors[0] + errors[1]


@inline
def _cheapest(before: Floats, near: int, far: int, after: Floats, m: int) -> tuple[float, int]:
    """Join after[m] to each of before[near : far + 1]; return the least cost and its place."""
    least, place = np.inf, near
    for back in range(near, far + 1):
        gap = before[back, 1] + after[m, 1]
        cost = before[back, 2] + gap / (before[back, 0] + after[m, 0]) * gap
        if cost < least:
            least, place = cost, back
    return least + after[m, 2], place


@kernel
def _fill_floors(
    values: Floats,
    weights: Floats,
    penalty: float,
    floors: Floats,
    backs: Ints,
    before: Floats,
    after: Floats,
) -> None:
    """Fill `floors` a run at a time. A cell that ends in the run starts `back` values before it."""
    n, done, window, run = len(values), 0, 0, 1
    while done < n:
        base, depth, run = floors[done], 0.0, min(2 * run, n - done)
        _describe(values, weights, done - 1, signed(-1), window, values[done], before)
        _describe(values, weights, done, signed(1), run, values[done], after)
        for back in range(window + 1):
            depth = max(depth, abs(base - floors[done - back]))
            before[back, 2] += floors[done - back] - base
        slack = _MARGIN * (depth + penalty) + _UNDERFLOW
        # A start that is already dearer than starting at `done` stays dearer.
        while before[window, 2] > slack:
            window -= 1
        # In a run that adds at most one penalty, no cell gains by starting inside it.
        while run > 1 and _cheapest(before, 0, window, after, run)[0] > 0:
            run //= 2
        # A later end never prefers an earlier start, so each end confines those around it.
        stride = 1
        while 2 * stride <= run:
            stride *= 2
        while stride:
            for m in range(stride, run + 1, 2 * stride):
                near = backs[m + stride] if m + stride <= run else 0
                far = backs[m - stride] if m > stride else window
                least, backs[m] = _cheapest(before, near, far, after, m)
                floor = base + (min(least, 0.0) + penalty - slack)
                floors[done + m] = max(floor * (1 - 2.0**-52), base)
            stride //= 2
        done, window = done + run, window + run
