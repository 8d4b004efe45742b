"""Index assignment: give a table's codewords the indices that make a channel's errors cost least.

It is a quadratic assignment problem: minimise Σ_ij channel[i, j] × costs[order[i], order[j]].
A small table tries every order; a larger one gets simulated annealing by swaps (Farvardin, 1990).
"""

from functools import cache, partial
from itertools import permutations

import numpy as np

from vqdesign.arrays import Floats, Ints
from vqdesign.effort import Effort
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.pool import map_items
from vqdesign.kernels.simd import unsigned
from vqdesign.network.annealing import STAGES, cooling, random_move

MOST_EXACT = 8  # codewords, whose 40,320 orders take a few milliseconds
_TEMPERATURES = (0.1, 0.3, 1.0, 0.0)
_ERRORS_KEPT = 0.9  # the share of the channel's errors that the annealing looks at


def best_order(costs: Floats, channel: Floats, codewords: Floats, effort: Effort) -> Ints:
    """Return the old index of each new one; the result is never worse than the given order.

    costs[a, b] is the error that decoding a as b would add, times how often a is sent.
    """
    k, both = len(costs), np.dstack([costs, costs.T])
    # The swaps tried for each pair of codewords, and the most errors that one start may visit.
    tries, work = effort.pick(fast=(4, 6e6), normal=(40, 6e7), best=(400, 2e9))

    def cost_of(order: Ints) -> float:
        return float((costs[np.ix_(order, order)] * channel).sum())

    def anneal(errors: tuple[Ints, Ints, Floats], length: float, start: tuple[Ints, float]) -> Ints:
        order, temperature = start[0].copy(), start[1]
        steps = int(length * min(tries * k * k + 4096, work / (len(errors[1]) / k + 4))) // STAGES
        _swap(
            both,
            *errors,
            order,
            cost_of(order),
            cooling(temperature / k),
            steps + 1,
            int(temperature * 100),
        )
        return order

    given = np.arange(k)
    if k <= MOST_EXACT:
        found = _best_of_all(costs, channel)
    else:
        nested = _nested(codewords, given)
        starts = [*((nested, temperature) for temperature in _TEMPERATURES), (given, 0.0)]
        likely, nearly_all = _likely_errors(channel, _ERRORS_KEPT), _likely_errors(channel, 0.999)
        found = min(map_items(partial(anneal, likely, 1), starts), key=cost_of)
        found = anneal(nearly_all, 0.25, (min(found, given, key=cost_of), 0.0))
    return found if cost_of(found) < cost_of(given) * (1 - 1e-12) else given


def _best_of_all(costs: Floats, channel: Floats) -> Ints:
    """Try every order. Of equally good ones, return the first in dictionary order."""
    k, orders = len(costs), _all_orders(len(costs))
    totals = np.zeros(orders.shape[1])
    for sent, received in zip(*np.nonzero(channel), strict=True):
        totals += (channel[sent, received] * costs).take(orders[sent] * k + orders[received])
    return orders[:, totals.argmin()].copy()


@cache
def _all_orders(k: int) -> Ints:
    """Return a (k, k!) array with an order in each column."""
    return np.array(list(permutations(range(k)))).T.copy()


def _likely_errors(channel: Floats, share: float) -> tuple[Ints, Ints, Floats]:
    """Return the likeliest errors, which make up `share` of all, and each index's intact arrival.

    For n from starts[i] up to starts[i + 1], index i is confused with others[n]. Row n of the last
    array has the probability of that error, and of the reverse one.
    """
    errors = channel + channel.T
    np.fill_diagonal(errors, 0)
    sizes = np.sort(errors, axis=None)[::-1]
    least = sizes[np.searchsorted(running := np.cumsum(sizes), share * running[-1])] * (1 - 1e-9)
    own, others = np.nonzero((errors > least) | np.eye(len(errors), dtype=bool))
    probabilities = np.column_stack([channel[own, others], channel[others, own] * (own != others)])
    return np.searchsorted(own, np.arange(len(errors) + 1)), others.copy(), probabilities


def _nested(codewords: Floats, members: Ints) -> Ints:
    """Halve the codewords across their long axis, again and again, so that each bit is a side."""
    if len(members) < 2:
        return members
    gaps = codewords[members] - codewords[members].mean(axis=0)
    gaps /= max(float(np.abs(gaps).max()), 1e-300)
    along = (gaps * gaps[np.square(gaps).sum(axis=1).argmax()]).sum(axis=1)
    axis = (gaps * along[:, None]).sum(axis=0)
    along = (gaps * axis).sum(axis=1) * np.sign(axis[np.abs(axis).argmax()])
    halves = np.array_split(members[np.argsort(along, kind="stable")], 2)
    return np.concatenate([_nested(codewords, half) for half in halves])


@inline
def _change(
    costs: Floats,
    starts: Ints,
    others: Ints,
    probabilities: Floats,
    order: Ints,
    place: int,
    other: int,
) -> float:
    """Return what the errors of index `place` would add if it swapped codewords with `other`."""
    old, new, added = unsigned(order[place]), unsigned(order[other]), 0.0
    for arc in range(unsigned(starts[place]), unsigned(starts[place + 1])):
        end = others[arc]
        was = unsigned(order[unsigned(end)])
        now = new if end == place else old if end == other else was
        # The error between the two is also in the other's list, which counts the reverse one.
        back = probabilities[arc, 1] * (end != other) * (costs[new, now, 1] - costs[old, was, 1])
        added += probabilities[arc, 0] * (costs[new, now, 0] - costs[old, was, 0]) + back
    return added


@kernel
def _swap(
    costs: Floats,
    starts: Ints,
    others: Ints,
    probabilities: Floats,
    order: Ints,
    cost: float,
    temperatures: Floats,
    steps: int,
    seed: int,
) -> None:
    """Anneal by swaps. costs[a, b] holds that of decoding a as b, then that of b as a."""
    k = len(order)
    for step in range(steps * len(temperatures)):
        first, second, tolerance = random_move(seed, step)
        a, b = (first * k) >> 24, (second * k) >> 24
        added = _change(costs, starts, others, probabilities, order, a, b)
        added += _change(costs, starts, others, probabilities, order, b, a)
        if added < temperatures[step // steps] * abs(cost) * tolerance and a != b:
            cost += added
            order[a], order[b] = order[b], order[a]
