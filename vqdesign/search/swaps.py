"""Leave a local optimum by swaps, in the manner of breathing k-means (Fritzke, 2020).

A swap inserts some codewords at points of the net, descends, removes as many of those that are
missed least, and descends again.
"""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.search.descent import Descent, DescentState, copy_of
from vqdesign.search.large_k import nearest_for_large_k
from vqdesign.search.state import Clustering
from vqdesign.stages.adaptive import TreeNet

_TOLERANCE = 1e-6
_SETBACK = 0.2  # the most that an accepted swap may lose, as a share of one cell's error
_POINTS_PER_CODEWORD = 48
_REMOVAL_ROUNDS = 10
_RANDOM_AFTER = 12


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
        saved.offer(
            _Swapping(
                descent.snapshot(), turn + 1, failures, best, current, least, last, bits.state
            )
        )
    saved.settle(
        _Swapping(descent.snapshot(), len(sizes), failures, best, best, least, last, bits.state)
    )
    descent.cells = best


def _insertion_sites(descent: Descent, net: TreeNet, coarse: int) -> TreeNet:
    """Return the net's first `coarse` points, and the later ones far from every codeword.

    Those matter because a tree that grew on a sample gives an outlier its node late.
    """
    codewords, chosen = descent.cells.codewords[descent.in_use()], np.arange(len(net.points))
    if len(chosen) > coarse:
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
    cells, used = descent.cells, descent.in_use()
    labels, distances = nearest_for_large_k(net.points, cells.codewords[used])
    owners = used[labels]
    # The gain of splitting off the point's rows, unless they are most of the cell.
    rest = cells.masses[owners] - net.weights
    balance = np.minimum(net.weights, rest) / np.maximum(net.weights, rest)
    gains = distances * balance * cells.masses[owners]
    gains = np.sign(gains) if at_random else gains
    gains *= 1 - noise * rng.random(len(gains))
    best = np.zeros(len(cells.codewords))
    np.maximum.at(best, owners, gains)
    point_of = np.zeros(len(best), np.int64)
    winners = np.flatnonzero(gains == best[owners])
    np.maximum.at(point_of, owners[winners], winners)
    # A cell's error predicts its gain better in a smooth density; the net does among outliers.
    priorities = best if rng.random() < 0.5 else descent.errors() * (best > 0)
    priorities = priorities * (1 - noise * rng.random(len(best)))
    chosen = np.argsort(-priorities, kind="stable")[: min(count, np.count_nonzero(priorities))]
    free = np.flatnonzero(np.isinf(cells.codewords[:, 0]))[: len(chosen)]
    cells.codewords[free] = net.points[point_of[chosen]]
    return len(chosen)


def _remove(descent: Descent, count: int, discounts: Floats, among: int | None = None) -> None:
    """Remove the `count` codewords of least removal cost × discount.

    A cost assumes that the codeword's runner-up stays, so removing both is avoided. With `among`,
    only that many of the cheapest may go, and fewer than `count` may be removed.
    """
    used, (removal_costs, runners_up) = descent.in_use(), descent.removal_costs()
    ranking = used[np.argsort(removal_costs[used] * discounts, kind="stable")]
    ranking = ranking[ranking >= descent.constraints.n_fixed][:among]
    dropped: set[int] = set()
    needed: set[int] = set()
    for codeword, runner_up in zip(ranking.tolist(), runners_up[ranking].tolist(), strict=True):
        if len(dropped) == count:
            break
        if codeword not in needed and runner_up not in dropped:
            dropped.add(codeword)
            needed.add(runner_up)
    others = (
        codeword for codeword in ranking.tolist() if codeword not in dropped and among is None
    )
    descent.cells.codewords[[*dropped, *islice(others, count - len(dropped))]] = np.inf
