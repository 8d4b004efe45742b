"""The optimal scalar quantizer, by a Lagrangian dynamic programme.

Optimal cells are runs of the sorted values. Instead of fixing K, charge a penalty λ (a Lagrange
multiplier) for each cell. The least cost of the first j values is then

    cost[j] = min over i < j of cost[i] + error(values[i:j]) + λ,

which takes one number per value whatever K is. The least error is convex in K, so some λ makes K
cells optimal, and `_solve` searches for it. See Aggarwal, Schieber and Tokuyama (1994), and
Grønlund et al., "Fast exact k-means, k-medians and Bregman divergence clustering in 1D" (2017).
"""

from typing import NamedTuple

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.formats.checkpoints import Checkpoint
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.moments import centroids
from vqdesign.kernels.simd import signed, unsigned


class _Cuts(NamedTuple):
    """Cell c is values[cuts[c] : cuts[c + 1]]. These cells are optimal at this `penalty`."""

    cuts: Ints
    error: float
    penalty: float

    @property
    def k(self) -> int:
        return len(self.cuts) - 1


class _PenaltySearch(NamedTuple):
    """The checkpoint of `_solve`: solutions on either side of k, and the next penalty to try."""

    few: _Cuts
    many: _Cuts
    penalty: float
    trust_model: bool


def optimal_cuts(
    values: Floats, weights: Floats, k: int, guess: float | None = None
) -> tuple[Ints, float]:
    """Return the k + 1 boundaries of the best k cells, and a penalty at which they are optimal.

    `values` are distinct and ascending. `guess` is a penalty to try first.
    """
    best = _solve(values, weights, k, guess)
    return best.cuts, best.penalty


def cell_means(rows: Floats, weights: Floats, cuts: Ints) -> Floats:
    """Return the centroids of the (n, 1) `rows` between these cuts."""
    labels = np.repeat(np.arange(len(cuts) - 1, dtype=np.int32), np.diff(cuts))
    return centroids(rows, weights, labels, len(cuts) - 1)[0]


def central_penalty(values: Floats, weights: Floats, k: int) -> float:
    """Return a penalty well inside the range in which k codewords are optimal."""
    best = _solve(values, weights, k, None)
    if not 1 < k < len(values):
        return best.penalty
    fewer, more = (_solve(values, weights, size, best.penalty) for size in (k - 1, k + 1))
    return min((fewer.error - more.error) / 2, best.error)


def _solve(values: Floats, weights: Floats, k: int, guess: float | None) -> _Cuts:
    """Search for the penalty, between solutions with too `few` and too `many` cells.

    The next guess comes from the high-resolution law λ ∝ 1/K³ while that narrows the interval, and
    otherwise is the slope of the chord between the two. If the chord finds nothing new, they tie.
    """
    n = len(values)
    if k == n:
        return _Cuts(np.arange(n + 1), 0.0, 0.0)
    whole = np.array([0, n])
    few = _Cuts(whole, _error(values, weights, whole), np.inf)
    if k == 1:
        return few._replace(penalty=few.error)
    many = _Cuts(np.arange(0), 0.0, 0.0)  # every value alone; listed only if it is needed
    penalty, trust_model = guess or few.error / k**3, True
    saved = Checkpoint("scalars", _PenaltySearch, values, weights, k, guess)
    few, many, penalty, trust_model = saved.resume() or (few, many, penalty, trust_model)
    with progress.task("search", None, "passes") as task:
        while True:
            most = many.k if len(many.cuts) else n
            by_chord = not (trust_model and many.penalty < penalty < few.penalty)
            if by_chord:
                penalty = (few.error - many.error) / (most - few.k)
            found = _penalised(values, weights, penalty)
            task.advance()
            if found.k == k:
                return _lower_penalty(values, weights, found)
            trust_model = few.k < found.k < most
            if by_chord and not trust_model:
                cuts = _splice(few.cuts, many.cuts if len(many.cuts) else np.arange(n + 1), k)
                return _Cuts(cuts, _error(values, weights, cuts), penalty)
            if few.k <= found.k < k:
                few = found
            elif k < found.k <= most:
                many = found
            excess = found.k / k  # for a smooth density, the penalty falls as 1 / K³
            penalty *= excess * excess * excess
            saved.offer(_PenaltySearch(few, many, penalty, trust_model))


def _lower_penalty(values: Floats, weights: Floats, found: _Cuts) -> _Cuts:
    """Beside a far greater penalty the error loses its digits, so solve again at a lower one.

    One more codeword cannot save twice the error, so the number of codewords stays.
    """
    while found.penalty > 16 * found.error > 0:
        again = _penalised(values, weights, 2 * found.error)
        if again.k != found.k:
            break
        found = again
    return found


def _splice(few: Ints, many: Ints, k: int) -> Ints:
    """Join two solutions that tie at one penalty into a third, of k cells, that ties too."""
    shift = k - (len(few) - 1)
    nested = int(np.argmax(many[shift + 1 : k + 1] <= few[1:]))
    return np.concatenate([many[: nested + shift + 1], few[nested + 1 :]])


def _penalised(values: Floats, weights: Floats, penalty: float) -> _Cuts:
    """Solve the dynamic programme at one penalty."""
    n = len(values)
    starts = np.empty(n + 1, np.int32)
    # Only as much of the scratch is touched as the longest cell needs.
    _best_starts(values, weights, penalty, np.empty(n + 1), starts, *np.empty((2, n + 1, 3)))
    cuts = np.empty(n + 1, np.int64)
    cuts = cuts[: _trace(starts, cuts)][::-1].copy()
    return _Cuts(cuts, _error(values, weights, cuts), penalty)


@kernel
def _trace(starts: Indices, cuts: Ints) -> int:
    """Follow `starts` back from the end, writing the cuts in reverse. Returns their number."""
    count, cuts[0] = 1, len(starts) - 1
    while cuts[count - 1]:
        cuts[count] = starts[cuts[count - 1]]
        count += 1
    return count


@kernel
def _error(values: Floats, weights: Floats, cuts: Ints) -> float:
    error = 0.0
    for cell in range(len(cuts) - 1):
        anchor, mass, moment = values[cuts[cell]], 0.0, 0.0
        for i in range(unsigned(cuts[cell]), unsigned(cuts[cell + 1])):
            mass += weights[i]
            moment += weights[i] * (values[i] - anchor)
        for i in range(unsigned(cuts[cell]), unsigned(cuts[cell + 1])):
            gap = values[i] - anchor - moment / mass
            error += weights[i] * gap * gap
    return error


@kernel
def _accumulate(
    values: Floats, weights: Floats, first: int, step: int, count: int, origin: float, out: Floats
) -> None:
    """Set out[m] to the weight, mean less `origin` and error of m values from `first` on."""
    mass = moment = mean = error = 0.0
    out[0, 0] = out[0, 1] = out[0, 2] = 0.0
    for m in range(count):
        i = unsigned(first + m * step)
        value, weight = values[i] - origin, weights[i]
        error += mass / (mass + weight) * weight * (value - mean) * (value - mean)
        mass += weight
        moment += weight * value
        mean = moment / mass
        out[m + 1, 0], out[m + 1, 1], out[m + 1, 2] = mass, mean, error


@inline
def _cheapest(before: Floats, near: int, far: int, after: Floats, m: int) -> tuple[float, int]:
    """Join after[m] to each of before[near : far + 1]; return the least cost and its index."""
    mass, mean, least, at = after[unsigned(m), 0], after[unsigned(m), 1], np.inf, near
    for back in range(unsigned(near), unsigned(far + 1)):
        gap = mean - before[back, 1]
        cost = before[back, 2] + before[back, 0] / (before[back, 0] + mass) * mass * gap * gap
        at = signed(back) if cost < least else at
        least = cost if cost < least else least
    return least + after[unsigned(m), 2], at


@kernel
def _best_starts(
    values: Floats,
    weights: Floats,
    penalty: float,
    costs: Floats,
    starts: Indices,
    before: Floats,
    after: Floats,
) -> None:
    """Set starts[j] to the best i in the recurrence for cost[j], for every j.

    The j are solved a run at a time. While a run costs less than one penalty more than the solved
    part, no best cell starts inside it, so its entries do not depend on each other. The best i
    never falls as j grows (the errors are Monge), so divide and conquer finds them. `before` and
    `after` hold moments taken outwards from the run's first value, so nothing cancels.
    """
    n, done, run, base = len(values), 0, 1, 0  # costs[i] is that of the prefix base + i
    costs[0], starts[0] = 0.0, 0
    while done < n:
        window = done - starts[done]
        run = min(run, n - done, window // 2 + 4096)  # the last keeps the scratch small
        for i in range(window + 1):
            costs[unsigned(i)] = costs[unsigned(starts[done] - base + i)]
        base = starts[done]
        _accumulate(values, weights, done - 1, signed(-1), window, values[done], before)
        _accumulate(values, weights, done, signed(1), run, values[done], after)
        for back in range(window + 1):
            before[back, 2] += costs[unsigned(window - back)]
        least, back = _cheapest(before, 0, window, after, run)
        while run > 1 and least > costs[window]:
            run = run * 5 // 8
            least, back = _cheapest(before, back, window, after, run)
        costs[window + run], starts[done + run] = least + penalty, done - back
        stride = 1
        while 2 * stride < run:
            stride *= 2
        while stride:
            for m in range(stride, run, 2 * stride):
                near = done - starts[unsigned(done + min(m + stride, run))]
                far = done - starts[unsigned(done + m - stride)]
                least, back = _cheapest(before, near, far, after, m)
                costs[unsigned(window + m)] = least + penalty
                starts[unsigned(done + m)] = done - back
            stride //= 2
        used = (costs[window + run] - costs[window]) / penalty
        done += run
        run = signed(run * (0.85 / used if used > 0.2 else 4.0)) + 1
