"""Dual ascent on a subproblem's Lagrangian bound. Any multipliers are sound, so they may be rough.

Log-sum-exp smoothing opens each group's codewords in fractions, by a softmax of the values over a
sample of its points. A row that is then served less than once gets a higher multiplier, and one
that is served more a lower one.
"""

import numpy as np

from vqdesign.arrays import Flags, Floats, Ints, Singles
from vqdesign.kernels.distance import squared_distance
from vqdesign.kernels.elementary import rough_exp
from vqdesign.kernels.jit import inline, kernel
from vqdesign.paper.exhaustive.subproblem import OpenRows, Subproblem, settled_values

STEPS = 50
_MOMENTUM = 0.6
_FAR = 1e18  # a clip that keeps float32 sums finite


def promising(branch: Subproblem, excess: Floats, within: float, size: int) -> Flags:
    """Mark about `size`, well spread, of the members whose `excess` is at most `within`."""
    near = np.flatnonzero(excess <= within)
    starts, chosen = near.searchsorted(branch.starts), np.zeros(len(excess), bool)
    for g, count in enumerate(branch.counts):
        own = near[starts[g] : starts[g + 1]]
        run = -(-len(own) * branch.counts.sum() // (size * count))
        runs = np.append(own, np.full(-len(own) % run, own[-1])).reshape(-1, run)
        chosen[runs[np.arange(len(runs)), excess[runs].argmin(axis=1)]] = True
    return chosen


def rounded(branch: Subproblem, places: Floats, opened: Floats) -> Floats:
    """Return a codebook of places that are well opened and far apart."""
    codewords = []
    for g, count in enumerate(branch.counts):
        own, shares = places[branch.group(g)], opened[branch.group(g)]
        apart = np.ones(len(own))
        for taken in range(count):
            codewords.append(own[(shares * apart).argmax()])
            gaps = np.square(own - codewords[-1]).sum(axis=1)
            apart = np.minimum(apart, gaps) if taken else gaps
    return np.array(codewords)


def ascend(
    branch: Subproblem, places: Floats, left: OpenRows, multipliers: Floats, temperature: float
) -> tuple[Floats, Floats]:
    """Return better multipliers for the open rows, and how much of a codeword each place opens.

    `temperature` is the difference in value that the softmax just tells apart.
    """
    (rows, weights, limits), settled = left, settled_values(branch, places)
    # The kernel's multiplier is w (λ − the row's least error) ÷ the temperature.
    costs = np.empty((len(rows), len(places)), np.float32)
    _costs(rows, weights / temperature, limits[0], places, costs)
    scaled, most = np.minimum(
        (np.stack([multipliers, limits[1]]) - limits[0]) * weights / temperature, _FAR
    )
    opened, served = np.zeros(len(places)), np.empty(len(rows), np.float32)
    space = np.zeros(len(rows)), np.zeros(len(places)), np.empty(len(places), np.float32), served
    shares = weights / weights.sum()
    by_place = np.ascontiguousarray(costs.T)
    _ascend(
        STEPS,
        costs,
        by_place,
        settled / temperature,
        branch.starts,
        branch.counts,
        shares,
        most,
        scaled.copy(),
        scaled,
        opened,
        *space,
    )
    return limits[0] + scaled * temperature / weights, opened


@kernel
def _costs(rows: Floats, scales: Floats, least: Floats, places: Floats, costs: Singles) -> None:
    for i in range(len(rows)):
        for j in range(len(places)):
            costs[i, j] = min((squared_distance(rows, i, places, j) - least[i]) * scales[i], _FAR)


@inline
def _open(scores: Floats, memory: Floats, count: int) -> float:
    """Turn one group's scores into shares of its `count` codewords. Returns the top score."""
    top, remembered, total = -np.inf, -np.inf, 0.0
    for score in scores:
        top = max(top, score)
    for j in range(len(scores)):
        # Memory sharpens the softmax without a smaller step.
        memory[j] = 0.98 * memory[j] + 0.1 * (scores[j] - top)
        scores[j] += memory[j] - top
        remembered = max(remembered, scores[j])
    for j in range(len(scores)):
        scores[j] = rough_exp(scores[j] - remembered)
        total += scores[j]
    for j in range(len(scores)):
        scores[j] *= count / total
    return top


@kernel
def _ascend(
    steps: int,
    costs: Singles,
    by_place: Singles,
    settled: Floats,
    starts: Ints,
    counts: Ints,
    shares: Floats,
    most: Floats,
    scaled: Floats,
    best: Floats,
    opened: Floats,
    speed: Floats,
    memory: Floats,
    savings: Singles,
    served: Singles,
) -> None:
    """Move the `scaled` multipliers uphill, and leave in `best` those of the highest bound."""
    zero, k, best_bound = np.float32(0), 0, -np.inf
    for count in counts:
        k += count
    for _ in range(steps):
        total = 1e-30
        for j in range(len(savings)):
            savings[j] = zero
        for i in range(len(scaled)):
            multiplier, served[i] = np.float32(scaled[i]), zero
            total += scaled[i]
            for j in range(len(savings)):
                savings[j] += max(multiplier - costs[i, j], zero)
        for j in range(len(savings)):
            opened[j] = savings[j] - settled[j]
        bound = total
        for g in range(len(counts)):
            own = slice(starts[g], starts[g + 1])
            bound -= counts[g] * _open(opened[own], memory[own], counts[g])
        if bound > best_bound:
            best_bound = bound
            for i in range(len(scaled)):
                best[i] = scaled[i]
        for j in range(len(savings)):
            if opened[j] > 1e-4:
                share = np.float32(opened[j])
                for i in range(len(scaled)):
                    served[i] += share if by_place[j, i] < np.float32(scaled[i]) else zero
        for i in range(len(scaled)):
            # A whole step moves a codeword's saving by about the temperature.
            step = k * (scaled[i] / total + 0.3 * shares[i])
            speed[i] = _MOMENTUM * speed[i] + step * max(1 - served[i], -1.0)
            scaled[i] = min(max(scaled[i] + speed[i], 0.0), most[i])
