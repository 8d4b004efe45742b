"""The net-tree of Har-Peled and Mendel, with τ = 11.

From the top down, the τ^(ℓ+1)-net is filled up to a τ^ℓ-net, skipping the levels that would add
nothing. A row is attached to its nearest in the finest net that lacks it. So for each node v:

- covering: its rows are within 1.1 τ^level(v) of its representative, half of what is allowed;
- packing: it holds every row within 0.3 τ^(level(parent) − 1) of its representative;
- inheritance: unless it is a leaf, it shares its representative with a child.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Ints
from vqdesign.metric.neighbours import Neighbours
from vqdesign.metric.rnet import Nets

TAU = 11
LEAF_LEVEL = -160  # stands for −∞: the square of any distance this small is 0
_SCALES = np.array([TAU ** max(ell, 0) / TAU ** max(-ell, 0) for ell in range(LEAF_LEVEL, 110)])


class NetTree(NamedTuple):
    """Node i < n is the leaf of row i. A parent has a higher number, so the root is last."""

    representative: Ints
    level: Ints
    parent: Ints  # the root is its own
    first_child: Ints  # (nodes + 1,): where each node's children start in `children`
    children: Ints  # by ascending offset
    offsets: Floats  # of each of `children` from its parent's representative
    radius: Floats  # around the representative, holding all the node's rows


def scale(level: Ints) -> Floats:
    """Return τ to the power of each `level`."""
    return _SCALES[level - LEAF_LEVEL]


def _nested_nets(rows: Floats) -> Iterator[tuple[int, Ints, Ints, Floats]]:
    """Yield each level, its new rows, their nearest in the coarser net, and the distances."""
    left, new = np.arange(1, len(rows)), np.zeros(1, np.int64)
    hosts, squares = np.zeros(len(left), np.int64), np.full(len(left), np.inf)
    while len(left):
        waiting = rows.take(left, axis=0)
        found, gaps = Neighbours(rows.take(new, axis=0)).search(waiting)
        hosts, squares = np.where(gaps < squares, new.take(found), hosts), np.minimum(gaps, squares)
        lengths = np.sqrt(squares)
        step = max(int(np.searchsorted(_SCALES, lengths.max(), "right")), 1)
        attached = np.flatnonzero(lengths >= (radius := _SCALES[step - 1] * lengths.any()))
        if radius:
            attached = attached[Nets(waiting.take(attached, axis=0)).at(radius)]
        yield step + LEAF_LEVEL, (new := left[attached]), hosts[attached], lengths[attached]
        stays = np.ones(len(left), np.bool_)
        stays[attached] = False
        left, hosts, squares = left[stays], hosts[stays], squares[stays]


def net_tree(rows: Floats) -> NetTree:
    """Build the net-tree of the distinct `rows`."""
    n = len(rows)
    tops, count = np.arange(n), n  # each row's highest node so far
    representative, level = [np.arange(n)], [np.full(n, LEAF_LEVEL)]
    children, offsets, radius = [np.empty(0, np.int64)], [np.empty(0)], np.zeros(2 * n)
    parent = np.empty(2 * n, np.int64)
    for own, attached, hosts, lengths in [*_nested_nets(rows)][::-1]:
        heads = np.flatnonzero(np.bincount(hosts))
        below, lengths = tops.take(np.append(heads, attached)), np.append(0.0 * heads, lengths)
        tops[heads], count = np.arange(count, count + len(heads)), count + len(heads)
        parent[below] = above = tops.take(np.append(heads, hosts))
        np.maximum.at(radius, above, lengths + radius.take(below))
        order = np.argsort(above + 1j * lengths, kind="stable")  # `lexsort`, in half the time
        representative.append(heads)
        level.append(np.full(len(heads), own))
        children.append(below.take(order))
        offsets.append(lengths.take(order))
    parent[count - 1] = count - 1
    return NetTree(
        np.concatenate(representative),
        np.concatenate(level),
        parent[:count],
        np.append(0, np.cumsum(np.bincount(parent[: count - 1], minlength=count))),
        np.concatenate(children),
        np.concatenate(offsets),
        radius[:count],
    )
