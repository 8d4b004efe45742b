"""How large the construction will be, and the limits past which it is refused."""

import math

from vqdesign.data.training import TrainingSet
from vqdesign.effort import Effort
from vqdesign.errors import InputError, option
from vqdesign.paper.clouds import cloud_size

MOST_DIMENSIONS = 10
MOST_CELLS = 100_000
MOST_NET_POINTS = 8_000_000
MOST_STATES = 100_000_000  # d = 1: codewords × (net points + rows)
MOST_PAIRS = 20_000_000_000  # d > 1: net points × rows
MOST_CODEWORDS = 64  # d > 1
MOST_STEPS, MOST_STEPS_AT_BEST = 2e10, 5e11  # of the search, each about one distance

_WAYS_OUT = (
    f"a larger {option('epsilon')}, a smaller {option('k')}, or {option('method', 'adaptive')}"
)


def construction_epsilon(epsilon: float) -> float:
    """A cloud runs from radius εℓ out to ℓ/ε, so it cannot be built with ε above 1."""
    return min(float(epsilon), 1.0)


def region_cap(d: int, k: int, epsilon: float) -> float:
    """Return Theorem 3's cap on M, taking its factor e^(d log d + O(d)) as d^d."""
    return 2 ** (d + 2) * k / epsilon + k * k * d**d


def predicted_cells(data: TrainingSet, k: int, epsilon: float) -> int:
    """The search on Δ̂ stops within a halving of the cap, or when rows have cells of their own."""
    return math.ceil(min(len(data.rows), region_cap(data.d, k, construction_epsilon(epsilon)) / 2))


def check_partition(data: TrainingSet, k: int, epsilon: float) -> None:
    """Refuse a partition that would be too large. Reads no rows."""
    if len(data.rows) <= k:
        return
    if data.d > MOST_DIMENSIONS:
        raise InputError(
            f"{option('method', 'paper')} cuts each cube into 2^{data.d} in {data.d} dimensions, "
            f"and its limit is 2^{MOST_DIMENSIONS}; use fewer columns, or "
            f"{option('method', 'adaptive')}"
        )
    _check(predicted_cells(data, k, epsilon), MOST_CELLS, "make about {} cells")


def check_net(data: TrainingSet, k: int, epsilon: float) -> int:
    """Return the net's predicted size, or refuse it or the partition. Reads no rows."""
    check_partition(data, k, epsilon)
    if len(data.rows) <= k:
        return k
    cells = predicted_cells(data, k, epsilon)
    # Evenly spread cells span the fewest doublings of distance.
    distances = min(cells - 1, 2 + math.ceil(math.log2(cells) / data.d))
    return check_net_points(cells, distances, data.d, construction_epsilon(epsilon))


def check_design(data: TrainingSet, k: int, epsilon: float) -> None:
    """Refuse a design of which any stage, or the search, would be too large. Reads no rows."""
    points, (rows, d) = check_net(data, k, epsilon), data.rows.shape
    if rows <= k:
        return
    if d == 1:
        _check(k * (points + rows), MOST_STATES, "search about {} states")
    else:
        _check(points * rows, MOST_PAIRS, "search about {} pairs of a row and a net point")
        _check(k, MOST_CODEWORDS, f"try every choice of {{}} among about {points:,} net points")


def check_net_points(cells: int, distances: int, d: int, epsilon: float) -> int:
    """Return the size of a net, given those of Z and L, or refuse it."""
    work, digits = "make about {} net points", _cloud_digits(d, epsilon)
    if digits > math.log10(MOST_NET_POINTS):  # too many even to count
        digits += math.log10(cells * distances)
        raise _refusal(work.format(f"10^{digits:.0f}"), MOST_NET_POINTS)
    return _check(cells * (1 + distances * cloud_size(d, epsilon)), MOST_NET_POINTS, work)


def check_steps(steps: float, size: str, k: int, points: int, effort: Effort) -> None:
    """Refuse a search whose steps, taken or predicted, are too many. `size` says how many."""
    limit = MOST_STEPS_AT_BEST if effort is Effort.BEST else MOST_STEPS
    if steps > limit:
        more = "" if effort is Effort.BEST else f"{option('effort', 'best')}, "
        raise InputError(
            f"{option('method', 'paper')} would take {size} steps to rule out the other choices "
            f"of {k} among {points:,} net points, and its limit is {limit:.0e}; "
            f"use {more}{_WAYS_OUT}"
        )


def _check(size: int, limit: int, work: str) -> int:
    if size > limit:
        raise _refusal(work.format(f"{size:,}"), limit)
    return size


def _refusal(work: str, limit: int) -> InputError:
    return InputError(
        f"{option('method', 'paper')} would {work}, and its limit is {limit:,}; use {_WAYS_OUT}"
    )


def _cloud_digits(d: int, epsilon: float) -> float:
    """Return about log₁₀ of a cloud's size: its shells, times the sphere's area over ε^(d−1)."""
    shells = math.log(math.log1p(epsilon) - 2 * math.log(epsilon)) - math.log(math.log1p(epsilon))
    area = math.log(2) + d / 2 * math.log(math.pi) - math.lgamma(d / 2)
    return (shells + area - (d - 1) * math.log(epsilon)) / math.log(10)
