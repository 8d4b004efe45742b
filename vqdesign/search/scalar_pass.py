"""One pass of the dynamic programme in `scalar.py`: the best cells at one penalty."""

from typing import Any

import numpy as np

from vqdesign.arrays import Floats, Indices
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.llvm import intrinsic
from vqdesign.kernels.simd import (
    DOUBLE_LANES,
    least,
    lesser,
    load,
    signed,
    splat,
    store,
    unsigned,
    where_less,
)

# The rows of the scratch. Each side of a run's first value has three: weights, means and errors.
_COSTS, _BEFORE, _AFTER, _COUNTING, _FOUND = 0, 1, 4, 7, 8


def pass_scratch(n: int) -> Floats:
    """Return room for n values. Only as much of it is touched as the longest cell needs."""
    scratch = np.empty((9, n + 1 + 2 * DOUBLE_LANES))
    scratch[_COUNTING, :DOUBLE_LANES] = np.arange(DOUBLE_LANES)
    return scratch


@intrinsic
def _divided(typing: Any, a: Any, b: Any) -> Any:
    return a(a, a), lambda _, builder, __, args: builder.fdiv(*args)


@inline
def _accumulate(
    values: Floats, weights: Floats, first: int, step: int, count: int, origin: float, out: Floats
) -> None:
    """Set out[:, m] to the weight, mean less `origin` and error of m values from `first` on."""
    mass = moment = mean = error = 0.0
    out[0, 0] = out[1, 0] = out[2, 0] = 0.0
    for m in range(count):
        i, to = unsigned(first + m * step), unsigned(m + 1)
        value, weight = values[i] - origin, weights[i]
        error += mass / (mass + weight) * weight * (value - mean) * (value - mean)
        mass += weight
        moment += weight * value
        mean = moment / mass
        out[0, to], out[1, to], out[2, to] = mass, mean, error


@inline
def _joined(mass: Any, mean: Any, cost: Any, other_mass: Any, other_mean: Any) -> Any:
    """Return `cost` plus what it costs to join two cells (Ward's formula), lane by lane."""
    gap = other_mean - mean
    return cost + _divided(mass, mass + other_mass) * other_mass * gap * gap


@inline
def _cheapest(scratch: Floats, near: int, far: int, m: int) -> tuple[float, int]:
    """Join m values after the origin to `near` to `far` before it. Return the best cost and count.

    The lanes are different starts. Of equal costs, the shortest cell wins.
    """
    width, end, nothing = scratch.shape[1], unsigned(m), splat(np.inf)
    mass, mean = splat(scratch[_AFTER, end]), splat(scratch[_AFTER + 1, end])
    backs = load(scratch, _COUNTING * width) + splat(float(near))
    best, chosen = nothing, backs
    for back in range(near, far + 1, DOUBLE_LANES):
        at = _BEFORE * width + back
        own = load(scratch, at), load(scratch, at + width), load(scratch, at + 2 * width)
        cost = _joined(own[0], own[1], own[2], mass, mean)
        cost = where_less(splat(float(far)), backs, nothing, cost)
        chosen, best = where_less(cost, best, backs, chosen), lesser(cost, best)
        backs = backs + splat(float(DOUBLE_LANES))
    lowest = least(best)
    return lowest + scratch[_AFTER + 2, end], signed(
        least(where_less(splat(lowest), best, nothing, chosen))
    )


@inline
def _cheapest_of_each(scratch: Floats, near: int, far: int, m: int) -> None:
    """As `_cheapest`, with the ends m, m + 1, … in the lanes. Stores their costs, then counts."""
    width = scratch.shape[1]
    at = _AFTER * width + m
    mass, mean = load(scratch, at), load(scratch, at + width)
    best, chosen = splat(np.inf), splat(float(near))
    for back in range(unsigned(near), unsigned(far + 1)):
        own = scratch[_BEFORE, back], scratch[_BEFORE + 1, back], scratch[_BEFORE + 2, back]
        cost = _joined(splat(own[0]), splat(own[1]), splat(own[2]), mass, mean)
        chosen, best = where_less(cost, best, splat(float(back)), chosen), lesser(cost, best)
    store(scratch, _FOUND * width, best + load(scratch, at + 2 * width))
    store(scratch, _FOUND * width + DOUBLE_LANES, chosen)


@kernel
def best_starts(
    values: Floats, weights: Floats, penalty: float, starts: Indices, scratch: Floats
) -> None:
    """Set starts[j] to the best i in the recurrence for cost[j], for every j.

    The j are solved a run at a time. While a run costs less than one penalty more than the solved
    part, no best cell starts inside it, so its entries do not depend on each other. The best i
    never falls as j grows (the errors are Monge), so divide and conquer finds them, down to gaps
    that one vector fills. Moments are taken outwards from the run's first value, so nothing
    cancels.
    """
    n, done, run, base = len(values), 0, 1, 0  # costs[i] is that of the prefix base + i
    costs, found = scratch[_COSTS], scratch[_FOUND]
    before, after = scratch[_BEFORE : _BEFORE + 3], scratch[_AFTER : _AFTER + 3]
    costs[0], starts[0] = 0.0, 0
    while done < n:
        first = signed(starts[done])
        window = done - first
        run = min(run, n - done, window // 2 + 4096)  # the last keeps the scratch small
        _accumulate(values, weights, done - 1, -1, window, values[done], before)
        _accumulate(values, weights, done, 1, run, values[done], after)
        for i in range(window + 1):
            costs[unsigned(i)] = cost = costs[unsigned(first - base + i)]
            before[2, unsigned(window - i)] += cost
        base = first
        lowest, back = _cheapest(scratch, 0, window, run)
        while run > 1 and lowest > costs[window]:
            run = run * 5 // 8
            lowest, back = _cheapest(scratch, back, window, run)
        costs[window + run], starts[done + run] = lowest + penalty, done - back
        gap = DOUBLE_LANES + 1
        while gap < run:
            gap *= 2
        while gap > DOUBLE_LANES + 1:
            gap //= 2
            for m in range(gap, run, 2 * gap):
                near = done - starts[unsigned(done + min(m + gap, run))]
                far = done - starts[unsigned(done + m - gap)]
                lowest, back = _cheapest(scratch, near, far, m)
                costs[unsigned(window + m)] = lowest + penalty
                starts[unsigned(done + m)] = done - back
        for m in range(1, run, DOUBLE_LANES + 1):
            stop = min(m + DOUBLE_LANES, run)
            near, far = done - starts[unsigned(done + stop)], done - starts[unsigned(done + m - 1)]
            _cheapest_of_each(scratch, near, far, m)
            for lane in range(stop - m):
                costs[unsigned(window + m + lane)] = found[unsigned(lane)] + penalty
                starts[unsigned(done + m + lane)] = done - signed(
                    found[unsigned(DOUBLE_LANES + lane)]
                )
        used = (costs[window + run] - costs[window]) / penalty
        done += run
        run = signed(run * (0.85 / used if used > 0.2 else 4.0)) + 1
