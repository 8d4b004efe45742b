"""Gradient ascent with momentum on the dual Σ wλ − K · max S(z), over a fixed net of points z.

Log-sum-exp smoothing replaces max S by T log Σ exp(S(z) ÷ T), at the temperature T. Its gradient
opens K codewords in fractions y(z) ∝ exp(S(z) ÷ T), a softmax, and for each row

    ∂/∂λ  =  w (1 − Σ y(z) over the points with |x − z|² < λ)

So a row that is served less than once gets a higher multiplier, and one served more a lower one. A
branch's limits have multipliers μ ≥ 0 too, which rise while the fractions break the limit.
"""

from dataclasses import dataclass

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints, Singles
from vqdesign.kernels.elementary import rough_exp, rough_log
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.pool import map_items, shares
from vqdesign.kernels.simd import LANES, splat, splat_at, store, unsigned, where_less
from vqdesign.proof.boxes.tiles import TILE, CoresetTiles, row_savings, saving_at, scratch

_MOMENTUM = 0.8
# The softmax remembers past savings, which sharpens it without a smaller step.
_KEPT, _LEARNT = 0.985, 0.1
_FULL = 1.0  # the logarithm of the greatest share
_TASK_LINKS = 60_000
_F = np.float32


@dataclass(frozen=True)
class LinearLimits:
    """A branch's t limits, as linear constraints: coefficients(points) @ y ≤ allowed.

    `regions` is (t, 2, d), the low and high corners. `signs` is 1 for "at most" and −1 for "at
    least".
    """

    regions: Singles
    signs: Floats
    allowed: Floats

    def coefficients(self, points: Singles) -> Floats:
        """Return a (t, points) array: each limit's sign for a point in its region, else 0."""
        inside = np.ones((len(self.signs), len(points)), np.bool_)
        for column, (low, high) in zip(points.T.copy(), self.regions.T, strict=True):
            inside &= (column >= low[:, None]) & (column < high[:, None])
        return inside * self.signs[:, None]


@dataclass(frozen=True)
class Iterate:
    """The dual variables, and the fractional solution that goes with them.

    `multipliers` has λ for each row of the coreset, padded to whole tiles, and `branch_multipliers`
    has μ for each limit. `opened` is the fraction y of a codeword at each of the (m, d) `points`.
    """

    multipliers: Singles
    branch_multipliers: Floats
    points: Singles
    opened: Floats


def ascend(
    tiles: CoresetTiles,
    iterate: Iterate,
    linear_limits: LinearLimits,
    k: int,
    temperature: float,
    steps: int,
) -> tuple[Iterate, Floats, int]:
    """Return the mean iterate over the later steps, each point's saving at it, and the work done.

    Multipliers may rise only so far in one call, so the tiles near each point are listed just once.
    """
    points, multipliers, branch_multipliers = (
        iterate.points,
        iterate.multipliers.copy(),
        iterate.branch_multipliers.copy(),
    )
    caps = multipliers * _F(1 + min(0.25, 0.03 + 10 * temperature)) + _F(min(temperature, 0.1))
    caps[tiles.count :] = 0
    forward = tiles.near(points, caps)
    back = forward.reversed(len(tiles.values))
    by_point, by_tile = (shares(np.diff(one.starts) + 4, _TASK_LINKS) for one in (forward, back))
    savings, opened = np.empty(len(points)), iterate.opened * (k / iterate.opened.sum())
    openings = np.empty((len(points), 2), _F)
    speeds, drifts = np.zeros_like(multipliers), np.zeros_like(branch_multipliers)
    memberships = np.argwhere(linear_limits.coefficients(points)).copy()
    # Multipliers that act on the same few codewords must share one step, or they overshoot.
    rates = (
        temperature
        * min(k / (8 * len(branch_multipliers) + 1), 1)
        / np.abs(linear_limits.allowed).clip(1)
    )
    near, far = (forward.starts, forward.targets), (back.starts, back.targets)

    def evaluate(share: tuple[int, int]) -> None:
        _point_savings(
            tiles.values, multipliers, points, *near, savings, openings, scratch(), *share
        )

    def step_rows(share: tuple[int, int]) -> None:
        _step_row_multipliers(
            tiles.values,
            multipliers,
            points,
            *far,
            openings,
            caps,
            speeds,
            temperature,
            pace,
            scratch(),
            *share,
        )

    sums, first = (
        [np.zeros(len(array)) for array in (multipliers, branch_multipliers, opened)],
        steps // 2,
    )
    for step in range(steps):
        map_items(evaluate, by_point)
        _subtract_penalties(savings, memberships, linear_limits.signs, branch_multipliers)
        if step == 0:  # so that the softmax starts from the iterate's shares
            level = float((savings * opened).sum()) / k
            memory, pace = (
                rough_log(opened) - (savings - level) / temperature,
                0.6 / (1 + max(level, 0)),
            )
        _softmax(savings, memory, temperature, k, opened, openings)
        map_items(step_rows, by_tile)
        _step_branch_multipliers(
            opened,
            memberships,
            linear_limits.signs,
            linear_limits.allowed.copy(),
            branch_multipliers,
            drifts,
            rates,
        )
        if step >= first:
            sums[0] += multipliers
            sums[1] += branch_multipliers
            sums[2] += opened
    multipliers[:], branch_multipliers[:], opened[:] = (total / (steps - first) for total in sums)
    map_items(evaluate, by_point)
    _subtract_penalties(savings, memberships, linear_limits.signs, branch_multipliers)
    links = len(forward.targets) + 4 * len(points) + 4 * len(tiles.values)
    work = (steps + 10) * (links * (points.shape[1] + 2) + 15_000)
    return Iterate(multipliers, branch_multipliers, points, opened), savings, work


@kernel
def _subtract_penalties(
    savings: Floats, memberships: Ints, signs: Floats, branch_multipliers: Floats
) -> None:
    """Take ±μ from the saving of each point in a region. `memberships` lists (limit, point)."""
    for i in range(len(memberships)):
        limit = memberships[i, 0]
        savings[memberships[i, 1]] -= signs[limit] * branch_multipliers[limit]


@kernel
def _step_branch_multipliers(
    opened: Floats,
    memberships: Ints,
    signs: Floats,
    spare: Floats,
    branch_multipliers: Floats,
    drifts: Floats,
    rates: Floats,
) -> None:
    """Take a projected Nesterov step on μ. `spare` comes in as what each limit allows."""
    for i in range(len(memberships)):
        spare[memberships[i, 0]] -= signs[memberships[i, 0]] * opened[memberships[i, 1]]
    for limit in range(len(branch_multipliers)):
        push = -rates[limit] * min(max(spare[limit], -1.0), 1.0)
        drifts[limit] = _MOMENTUM * drifts[limit] + push
        branch_multipliers[limit] = max(
            branch_multipliers[limit] + push + _MOMENTUM * drifts[limit], 0.0
        )


@kernel
def _point_savings(
    values: Singles,
    multipliers: Singles,
    points: Singles,
    starts: Ints,
    near: Indices,
    savings: Floats,
    openings: Singles,
    sums: Singles,
    start: int,
    stop: int,
) -> None:
    """Set the saving of each point from `start` to `stop`, and the weight that it serves."""
    for j in range(start, stop):
        found = saving_at(values, multipliers, near, starts[j], starts[j + 1], points, j, sums)
        savings[j], openings[j, 1] = found


@kernel
def _softmax(
    savings: Floats, memory: Floats, temperature: float, k: int, opened: Floats, openings: Singles
) -> None:
    """Share k codewords among the points. openings[j] becomes its share, and that × its weight.

    A share is exp(lag + memory), where the lag is the point's saving above the mean, ÷ T. It is
    never much over 1, so that a new peak does not starve the rest.
    """
    level, whole = 0.0, 1e-300
    for j in range(len(savings)):
        level += opened[j] * savings[j]
    for j in range(len(savings)):
        lag = (savings[j] - level / k) * (1 / temperature)
        memory[j] = min(_KEPT * memory[j] + _LEARNT * min(lag, 10.0), _FULL - lag)
        opened[j] = rough_exp(lag + memory[j])
    for j in range(len(savings)):
        whole += opened[j]
    for j in range(len(savings)):
        opened[j] *= k / whole
        memory[j] -= 2 * (whole - k) / (whole + k)  # about log(whole ÷ k)
        openings[j, 0] = opened[j]
        openings[j, 1] *= opened[j]


@kernel
def _step_row_multipliers(
    values: Singles,
    multipliers: Singles,
    points: Singles,
    starts: Ints,
    near: Indices,
    openings: Singles,
    caps: Singles,
    speeds: Singles,
    temperature: float,
    pace: float,
    sums: Singles,
    start: int,
    stop: int,
) -> None:
    """Take a Nesterov step on λ, within 0 and `caps`, for the tiles from `start` to `stop`."""
    zero = splat(_F(0))
    for tile in range(start, stop):
        for lane in range(0, TILE, LANES):
            covers, masses = zero, zero
            for link in range(starts[tile], starts[tile + 1]):
                j = near[unsigned(link)]
                saved = row_savings(values, multipliers, tile, lane, points, j)
                covers = where_less(zero, saved, covers + splat_at(openings, 2 * j), covers)
                masses = where_less(zero, saved, masses + splat_at(openings, 2 * j + 1), masses)
            store(sums, lane, covers)
            store(sums, TILE + lane, masses)
        for place in range(TILE):
            i, cover = unsigned(tile * TILE + place), sums[place]
            # Either scale of step moves the savings of the points that serve the row by about
            # `temperature`. The second lets a light row far from heavy ones keep up.
            mass = (sums[TILE + place] + _F(0.1) / (multipliers[i] + _F(0.1))) / (cover + _F(0.1))
            scale = max(_F(1) / mass, multipliers[i] * _F(pace))
            push = _F(temperature) * scale * max(_F(1) - cover, _F(-1))
            speeds[i] = _F(_MOMENTUM) * speeds[i] + push
            move = push + _F(_MOMENTUM) * speeds[i]
            multipliers[i] = min(max(multipliers[i] + move, _F(0)), caps[i])
