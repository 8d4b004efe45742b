"""Draw a sample for a tree to grow on, and then fill its new nodes with all the rows.

A position is an index into the tree's `order`.
"""

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.moments import sums_space
from vqdesign.kernels.pool import map_blocks, map_items, shares, thread_count
from vqdesign.kernels.simd import unsigned
from vqdesign.stages.tree.route import route, split_planes
from vqdesign.stages.tree.split import TreeArrays, measure_node

_TASK_VALUES = 1 << 18


def draw_sample(nodes: TreeArrays, leaves: Ints, counts: Floats) -> tuple[Ints, Floats]:
    """Return ascending positions, about `counts` (2 or more) from each leaf, and their weights."""
    positions, weights = np.empty(len(nodes.order), np.int64), np.empty(len(nodes.order))
    drawn = _draw_sample(nodes, leaves, counts, nodes.weights.max(), positions, weights)
    return positions[:drawn].copy(), weights[:drawn].copy()


@kernel
def _draw_sample(
    nodes: TreeArrays,
    leaves: Ints,
    counts: Floats,
    heaviest: float,
    positions: Ints,
    weights: Floats,
) -> int:
    """Systematic sampling: half of a row's chance is uniform, and half goes by its weight.

    A drawn row's weight is divided by its chance, and then scaled so that the leaf keeps its mass.
    """
    drawn = 0
    for at, leaf in enumerate(leaves):
        start, stop, mass = nodes.spans[leaf, 0], nodes.spans[leaf, 1], nodes.masses[leaf]
        per_row, half = counts[at] / (2 * (stop - start)), counts[at] / 2
        # Where no row is heavy enough to be certain, most need not be looked at.
        skip = max(int(1 / (per_row + half * min(heaviest / mass, 1.0))), 1)
        first, credit, total = drawn, 0.5, 0.0
        for position in range(start + skip // 2, stop, skip):
            weight = nodes.weights[nodes.order[position]]
            chance = min(skip * (per_row + half * (weight / mass)), 1.0)
            credit += chance
            if credit >= 1:
                positions[drawn], weights[drawn] = position, weight / chance
                credit, total, drawn = credit - 1, total + weight / chance, drawn + 1
        for i in range(first, drawn):
            weights[i] = max(weights[i] / total * mass, 5e-324)
    return drawn


def route_all_rows(
    nodes: TreeArrays, old: Ints, leaves: Ints, positions: Ints, sizes: Ints
) -> None:
    """Set `order`, and the spans and moments of the nodes that grew below the `old` leaves.

    `old` and the present `leaves` are both in the order of their rows. `positions` lists the
    sampled rows leaf by leaf, and `sizes` says how many each leaf has.
    """
    d, first_new = nodes.rows.shape[1], 2 * len(old) - 1
    if d == 1:  # the rows are sorted, and each leaf can start at its first sampled one
        starts = np.sort(positions)[np.cumsum(sizes) - sizes]
        starts[starts.searchsorted(nodes.spans[old, 0])] = nodes.spans[old, 0]
    else:
        starts = _sort_by_leaf(nodes, old, leaves, positions, sizes)
    nodes.spans[leaves, 0], nodes.spans[leaves, 1] = starts, np.append(starts[1:], len(nodes.order))
    measure_leaves(nodes, leaves[leaves >= first_new])
    _join_children(nodes, first_new)


def measure_leaves(nodes: TreeArrays, leaves: Ints) -> None:
    """Set the moments of these leaves from their rows."""
    d = nodes.rows.shape[1]
    tasks = shares((nodes.spans[leaves, 1] - nodes.spans[leaves, 0]) * (d + 8), _TASK_VALUES)
    map_items(lambda task: _measure(nodes, leaves[slice(*task)], sums_space(d)), tasks)


def _sort_by_leaf(nodes: TreeArrays, old: Ints, leaves: Ints, positions: Ints, sizes: Ints) -> Ints:
    """Route the rows, and counting-sort `order` by leaf. Returns each leaf's first position.

    The sort is stable, so the threads change nothing.
    """
    planes, order = split_planes(nodes.children, nodes.centroids), nodes.order.copy()
    ends = np.repeat(old.astype(np.int32), nodes.spans[old, 1] - nodes.spans[old, 0])
    block = _TASK_VALUES // (nodes.rows.shape[1] + 8) + 1
    map_blocks(lambda a, b: route(planes, nodes.rows, order[a:b], ends[a:b]), len(ends), block)
    ends[positions] = np.repeat(leaves, sizes)  # so that no leaf is empty
    block = max(block, len(ends) // thread_count() + 1)
    counts = np.zeros((-(-len(ends) // block), len(nodes.children)), np.int64)
    map_blocks(lambda a, b: _count(ends[a:b], counts[a // block]), len(ends), block)
    by_leaf = counts[:, leaves].T
    counts[:, leaves] = (by_leaf.cumsum().reshape(by_leaf.shape) - by_leaf).T
    starts = counts[0, leaves]
    map_blocks(
        lambda a, b: _scatter(order[a:b], ends[a:b], counts[a // block], nodes.order),
        len(ends),
        block,
    )
    return starts


@kernel
def _count(ends: Indices, counts: Ints) -> None:
    for leaf in ends:
        counts[unsigned(leaf)] += 1


@kernel
def _scatter(rows: Indices, ends: Indices, next_positions: Ints, order: Indices) -> None:
    for i in range(len(rows)):
        order[unsigned(next_positions[unsigned(ends[i])])] = rows[i]
        next_positions[unsigned(ends[i])] += 1


@kernel
def _measure(nodes: TreeArrays, leaves: Ints, sums: Floats) -> None:
    for leaf in leaves:
        measure_node(nodes, leaf, sums)


@kernel
def _join_children(nodes: TreeArrays, first_new: int) -> None:
    """Set the moments and spans of the new inner nodes from their children's, bottom-up."""
    spans, centroids, masses, errors = nodes.spans, nodes.centroids, nodes.masses, nodes.errors
    for node in range(len(masses) - 1, first_new - 1, -1):
        first = nodes.children[node]
        if first:
            heavy = first + 1 if masses[first + 1] > masses[first] else first
            light, between = 2 * first + 1 - heavy, 0.0
            masses[node] = masses[heavy] + masses[light]
            share = masses[light] / masses[node]
            for axis in range(centroids.shape[1]):
                gap = centroids[light, axis] - centroids[heavy, axis]
                centroids[node, axis] = centroids[heavy, axis] + share * gap
                between += gap * gap
            errors[node] = errors[heavy] + errors[light] + masses[heavy] * share * between
            spans[node, 0], spans[node, 1] = spans[first, 0], spans[first + 1, 1]
