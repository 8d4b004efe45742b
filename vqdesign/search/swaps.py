"""Leave a local optimum by swaps, in the manner of breathing k-means (Fritzke, 2020).

A swap inserts some codewords at points of the net, descends, removes as many of those that are
missed least, and descends again.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from vqdesign.arrays import Flags, Floats, Indices, Ints
from vqdesign.kernels.columns import compare_all
from vqdesign.kernels.jit import kernel
from vqdesign.search.descent import Descent, DescentState, copy_of
from vqdesign.search.large_k import nearest_for_large_k
from vqdesign.search.state import Clustering
from vqdesign.stages.adaptive import TreeNet

_TOLERANCE = 1e-6
_SETBACK = 0.2  # the most that an accepted swap may lose, as a share of one cell's error
_POINTS_PER_CODEWORD = 48
_REMOVAL_ROUNDS = 10
_RANDOM_AFTER = 12
_FEW_PRODUCTS = 1 << 19  # are computed sooner than a faster search is chosen
_NO_BIAS = np.empty(0)


class _Swapping(NamedTuple):
    """The checkpoint of `swap_search`: the descent, and the variables of its loop."""

    descent: DescentState
    turn: int
    failures: int
    best: Clustering
    current: Clustering
    least: float
    last: float
    generator: Mapping[str, Any]


def swap_search(
    descent: Descent, net: TreeNet, sizes: Sequence[int], passes: int, patience: int
) -> None:
    """Try one swap for each of `sizes`, of that many codewords, with descents of `passes` passes.

    It stops after `patience` swaps in a row that find no new best. As these mount, the choices get
    more random, and a slightly worse result may be accepted. `descent` ends with the best seen.
    """
    rng = np.random.Generator(np.random.PCG64(0))
    k = len(descent.in_use())
    net = _insertion_sites(descent, net, max(_POINTS_PER_CODEWORD * k, 512))
    best = current = copy_of(descent.cells)
    least = last = descent.error
    first, failures, bits = 0, 0, rng.bit_generator
    saved = descent.checkpoint("swaps", _Swapping, sizes, passes, patience)
    if resumed := saved.resume():
        own, first, failures, best, current, least, last, bits.state = resumed
        descent.restore(own)
    for turn, size in enumerate(sizes[first:], first):
        # Greedy choices undo each other at small K, so after many failures try random ones.
        at_random = failures > _RANDOM_AFTER and failures % 2 == 1
        added = _insert(descent, net, size, min(0.5 + failures / 8, 1.0), at_random, rng)
        if not added:
            break
        descent.descend(1 if at_random else passes, _TOLERANCE)
        chance = rng.random(k + added)
        _remove(
            descent,
            added,
            chance * chance * chance if at_random else 1 - 0.6 * min(failures / 16, 1) * chance,
        )
        descent.descend(passes, _TOLERANCE)
        descent.refine(passes // 4, _TOLERANCE)
        error = descent.error
        failures = 0 if error < least * (1 - _TOLERANCE) else failures + 1
        if error < max(last, least * (1 + _SETBACK * rng.random() / k)):
            current, last = copy_of(descent.cells), error
            if error < least:
                best, least = current, error
        else:
            descent.cells = copy_of(current)
        if failures >= patience:
            break
        if saved.due:
            loop = turn + 1, failures, best, current, least, last
            saved.offer(_Swapping(descent.snapshot(), *loop, bits.state))
    saved.settle(
        _Swapping(descent.snapshot(), len(sizes), failures, best, best, least, last, bits.state)
    )
    descent.cells = best


def _insertion_sites(descent: Descent, net: TreeNet, coarse: int) -> TreeNet:
    """Return the net's first `coarse` points, and the later ones far from every codeword.

    Those matter because a tree that grew on a sample gives an outlier its node late.
    """
    chosen = np.arange(len(net.points))
    if len(chosen) > coarse:
        codewords = descent.cells.codewords[descent.in_use()]
        gains = nearest_for_large_k(net.points[coarse:], codewords)[1] * net.weights[coarse:]
        far = np.flatnonzero(gains > descent.error / (8 * len(codewords)))
        chosen = np.append(chosen[:coarse], coarse + far)
    return TreeNet(descent.constraints.snap(net.points[chosen]), net.weights[chosen])


def remove_down_to(descent: Descent, k: int) -> None:
    """Remove the cheapest codewords until k are left, descending after each batch.

    The batches shrink, so that this approximates agglomerative (Ward) merging.
    """
    descent.descend(2, _TOLERANCE)
    for turn in range(_REMOVAL_ROUNDS, 0, -1):
        used = len(descent.in_use())
        if used > k:
            if turn == 1:
                _remove(descent, used - k, np.ones(used))
            else:  # skipping runners-up could make a full batch reach costly codewords
                count = min(-(-(used - k) // 2), -(-used // 4))
                _remove(descent, count, np.ones(used), among=2 * count)
            descent.descend(2, _TOLERANCE)


def _insert(
    descent: Descent,
    net: TreeNet,
    count: int,
    noise: float,
    at_random: bool,
    rng: np.random.Generator,
) -> int:
    """Insert a codeword in each of up to `count` cells of great error, and return how many.

    It goes to the cell's net point whose rows gain most or, `at_random`, to any that gains.
    `noise`, from 0 to 1, perturbs the choice of both the cells and the points.
    """
    cells, k = descent.cells, len(descent.cells.codewords)
    draws, scores, sites = rng.random(len(net.points) + 1 + k), np.zeros(k), np.zeros(k, np.int64)
    gaining = _score_cells(
        *_owners(descent, net.points),
        net.weights,
        cells.masses,
        descent.errors(),
        noise,
        at_random,
        draws,
        scores,
        sites,
    )
    chosen = scores.argsort(kind="stable")[: min(count, gaining)]
    _fill_slots(cells.codewords, net.points, sites[chosen])
    return len(chosen)


def _owners(descent: Descent, points: Floats) -> tuple[Indices, Floats]:
    """Return each point's nearest codeword, and its squared distance."""
    codewords = descent.cells.codewords
    if len(points) * codewords.size > _FEW_PRODUCTS:
        used = descent.in_use()
        labels, distances = nearest_for_large_k(points, codewords[used])
        return used[labels].astype(np.int32), distances
    found = np.empty(len(points), np.int32), np.empty(len(points))
    # A spare slot is infinitely far from every point.
    compare_all(points, codewords, np.ones(points.shape[1]), _NO_BIAS, *found)
    return found


@kernel
def _score_cells(
    owners: Indices,
    distances: Floats,
    weights: Floats,
    masses: Floats,
    errors: Floats,
    noise: float,
    at_random: bool,
    draws: Floats,
    scores: Floats,
    sites: Ints,
) -> int:
    """Set each cell's best net point in `sites`, and minus its priority in the zeroed `scores`.

    The first three arrays describe the points, and the next two the cells. `draws` holds a uniform
    number for each point, one more, and one for each cell. Returns how many cells would gain.
    """
    for point in range(len(owners)):
        # The gain of splitting off the point's rows, unless they are most of the cell.
        j, weight = owners[point], weights[point]
        rest = masses[j] - weight
        gain = distances[point] * (min(weight, rest) / max(weight, rest)) * masses[j]
        if gain > 0:
            gain = (1.0 if at_random else gain) * (1 - noise * draws[point])
            if gain >= scores[j]:
                scores[j], sites[j] = gain, point
    # A cell's error predicts its gain better in a smooth density; the net does among outliers.
    by_error, gaining = draws[len(owners)] >= 0.5, 0
    for j in range(len(scores)):
        priority = errors[j] if by_error and scores[j] > 0 else scores[j]
        scores[j] = -priority * (1 - noise * draws[len(owners) + 1 + j])
        gaining += scores[j] != 0
    return gaining


@kernel
def _fill_slots(codewords: Floats, points: Floats, chosen: Ints) -> None:
    """Copy the chosen points into the first spare slots."""
    filled = 0
    for j in range(len(codewords)):
        if filled < len(chosen) and codewords[j, 0] == np.inf:
            for axis in range(points.shape[1]):
                codewords[j, axis] = points[chosen[filled], axis]
            filled += 1


def _remove(descent: Descent, count: int, discounts: Floats, among: int | None = None) -> None:
    """Remove the `count` codewords of least removal cost × discount.

    A cost assumes that the codeword's runner-up stays, so removing both is avoided. With `among`,
    only that many of the cheapest may go, and fewer than `count` may be removed.
    """
    used, (removal_costs, runners_up) = descent.in_use(), descent.removal_costs()
    ranking = used[(removal_costs[used] * discounts).argsort(kind="stable")]
    if n_fixed := descent.constraints.n_fixed:
        ranking = ranking[ranking >= n_fixed]
    needed = np.zeros(len(runners_up), np.bool_)
    _empty_slots(descent.cells.codewords, ranking[:among], runners_up, count, not among, needed)


@kernel
def _empty_slots(
    codewords: Floats, ranking: Ints, runners_up: Ints, count: int, insist: bool, needed: Flags
) -> None:
    """Remove the first `count` codewords of `ranking`, but never one along with its runner-up.

    If that leaves too few, `insist` takes the first of the others too. `needed` comes in as zeros.
    """
    for sweep in range(1 + insist):
        for j in ranking:
            if count == 0 or codewords[j, 0] == np.inf:
                continue
            runner_up = runners_up[j]
            known = runner_up < len(codewords)  # a codeword without rows has none
            if sweep or not (needed[j] or (known and codewords[runner_up, 0] == np.inf)):
                count -= 1
                for axis in range(codewords.shape[1]):
                    codewords[j, axis] = np.inf
                if known:
                    needed[runner_up] = True
