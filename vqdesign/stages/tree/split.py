"""Principal-direction (PCA) bisection: split a cell by a plane across its widest direction.

The plane is chosen on a few of the cell's rows, the probes, and then divides them all.
"""

from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.moments import cell_moments
from vqdesign.kernels.pool import map_items, shares, thread_count
from vqdesign.kernels.simd import (
    DOUBLE_LANES,
    aligned_zeros,
    load,
    load_some,
    padded,
    prefetch,
    rows_ahead,
    splat,
    store,
    total,
    unsigned,
)

_PROBES = 256  # rows that choose a plane; every row is then placed by it
_CACHED_VALUES = 1 << 14  # a cell this small is fetched whole, at once
_POWER_STEPS = 2
_MEANS_STEPS = 3
_TASK_VALUES = 1 << 18


class TreeArrays(NamedTuple):
    """A `Tree` and its rows, as kernels take them."""

    rows: Floats
    weights: Floats
    order: Indices
    children: Ints
    spans: Ints
    centroids: Floats
    masses: Floats
    errors: Floats
    outliers: Ints


class _SplitScratch(NamedTuple):
    """Each line of values is padded with zeros to whole vectors."""

    probes: Floats  # measured from the cell's centroid, in units of its spread
    masses: Floats  # of the probes
    parts: Floats  # of each probe's mass, below the plane and above it
    sides: Floats  # the probes summed by those parts
    normal: Floats
    sums: Floats
    spare: Indices


def split(nodes: TreeArrays, parents: Ints) -> None:
    """Split each parent, of two rows or more, into the nodes children[parent] and the next."""
    n, width = len(nodes.order), padded(nodes.rows.shape[1])

    def work(own: Ints, largest: int) -> None:
        count = min(largest, _PROBES) + 1
        lines, masses = aligned_zeros((count + 4, width)), np.empty((3, count))
        spare = np.empty(largest, np.int32)
        scratch = lines[4:], masses[0], masses[1:], lines[:2], lines[2:3], lines[3], spare
        _split(nodes, own, _SplitScratch._make(scratch))

    if 5 * n * (width + 8) <= _TASK_VALUES:  # the most that the costs below can come to
        return work(parents, n)
    parents = parents[np.argsort(nodes.spans[parents, 0])]
    sizes = nodes.spans[parents, 1] - nodes.spans[parents, 0]
    costs = (sizes + 4 * np.minimum(sizes, _PROBES)) * (width + 8)
    runs = shares(costs, max(_TASK_VALUES, costs.sum() // (4 * thread_count())))
    map_items(lambda run: work(parents[slice(*run)], sizes[slice(*run)].max()), runs)


@kernel
def _split(nodes: TreeArrays, parents: Ints, scratch: _SplitScratch) -> None:
    rows, spans, centroids = nodes.rows, nodes.spans, nodes.centroids
    for parent in parents:
        start, stop = spans[parent, 0], spans[parent, 1]
        scale = 1 / np.sqrt(max(nodes.errors[parent] / nodes.masses[parent], 1e-300))
        offset = _choose_plane(_take_probes(nodes, parent, scale, scratch), scratch) / scale
        low = _divide(rows, nodes.order[start:stop], centroids[parent], offset, scratch)
        middle = start + (low if 0 < low < stop - start else (stop - start) // 2)
        for side in range(2):
            node = nodes.children[parent] + side
            spans[node, 0], spans[node, 1] = (middle, stop) if side else (start, middle)
            for axis in range(rows.shape[1]):
                centroids[node, axis] = centroids[parent, axis]
            measure_node(nodes, node, scratch.sums)


@inline
def measure_node(nodes: TreeArrays, node: int, sums: Floats) -> None:
    """Set a node's moments from its rows. Its centroid comes in as a guess."""
    chosen = nodes.order[nodes.spans[node, 0] : nodes.spans[node, 1]]
    found = cell_moments(nodes.rows, nodes.weights, chosen, nodes.centroids[node], sums)
    nodes.masses[node], nodes.errors[node], nodes.outliers[node] = found


@inline
def _take_probes(nodes: TreeArrays, parent: int, scale: float, scratch: _SplitScratch) -> int:
    """Take evenly spaced rows and last the outlier, which may hold most of the error."""
    start, d = nodes.spans[parent, 0], nodes.rows.shape[1]
    size = nodes.spans[parent, 1] - start
    count = min(size, max(min(size // 4, _PROBES), 16))
    width, step, unit = scratch.probes.shape[1], size / count, 1 / nodes.masses[parent]
    for position in range(start, start + size * (size * d <= _CACHED_VALUES)):
        prefetch(nodes.weights, nodes.order[position])
        for at in range(0, d, DOUBLE_LANES):
            prefetch(nodes.rows, nodes.order[position] * d + at)
    for probe in range(count + 1):
        i, share = nodes.outliers[parent], 1.0 * (count < size)
        if probe < count:
            i, share = nodes.order[start + int((probe + 0.5) * step)], step
        scratch.masses[probe] = nodes.weights[i] * unit * share
        for at in range(0, d, DOUBLE_LANES):
            centre = load_some(nodes.centroids, parent * d + at, d - at)
            gap = load_some(nodes.rows, i * d + at, d - at) - centre
            store(scratch.probes, probe * width + at, gap * splat(scale))
    return count + 1


@inline
def _dot(table: Floats, line: int, other: Floats, other_line: int) -> float:
    width = table.shape[1]
    sums = load(table, line * width) * load(other, other_line * width)
    for at in range(DOUBLE_LANES, width, DOUBLE_LANES):
        sums = sums + load(table, line * width + at) * load(other, other_line * width + at)
    return total(sums)


@kernel
def _choose_plane(count: int, scratch: _SplitScratch) -> float:
    """Set `scratch.normal`, and return the plane's offset from the centroid.

    Power iteration, started from the outlier, approximates the first principal component. A few
    steps of 2-means on the probes then adjust the plane.
    """
    probes, masses, parts, sides, normal, _, _ = scratch
    width = probes.shape[1]
    sign = splat(-1.0 if probes[count - 1, 0] < 0 else 1.0)  # so that scalars stay in order
    for at in range(0, width, DOUBLE_LANES):
        store(normal, at, load(probes, (count - 1) * width + at) * sign)
    for _ in range(_POWER_STEPS):
        for i in range(count):
            parts[0, i], parts[1, i] = 0.0, masses[i] * _dot(probes, i, normal, 0)
        _sum_sides(count, scratch)
        length = np.sqrt(_dot(sides, 1, sides, 1))
        if length > 0:
            for at in range(0, width, DOUBLE_LANES):
                store(normal, at, load(sides, width + at) * splat(1 / length))
    offset = 0.0
    for _ in range(_MEANS_STEPS):
        low = high = 0.0
        for i in range(count):
            parts[1, i] = masses[i] * (_dot(probes, i, normal, 0) > offset)
            parts[0, i] = masses[i] - parts[1, i]
            low, high = low + parts[0, i], high + parts[1, i]
        if min(low, high) <= 1e-100:
            break
        _sum_sides(count, scratch)
        for at in range(0, width, DOUBLE_LANES):
            above, below = load(sides, width + at), load(sides, at)
            store(normal, at, above * splat(1 / high) - below * splat(1 / low))
        offset = (_dot(sides, 1, normal, 0) / high + _dot(sides, 0, normal, 0) / low) / 2
        if 2 * min(low, high) > max(low, high):  # only a lopsided split gains from more steps
            break
    return offset


@inline
def _sum_sides(count: int, scratch: _SplitScratch) -> None:
    probes, parts, width = scratch.probes, scratch.parts, scratch.probes.shape[1]
    for at in range(0, width, DOUBLE_LANES):
        low = high = splat(0.0)
        for i in range(count):
            probe = load(probes, i * width + at)
            low, high = low + probe * splat(parts[0, i]), high + probe * splat(parts[1, i])
        store(scratch.sides, at, low)
        store(scratch.sides, width + at, high)


@inline
def _divide(
    rows: Floats, chosen: Indices, centre: Floats, offset: float, scratch: _SplitScratch
) -> int:
    """Put the rows below the plane first, in their order, and return how many they are."""
    d, normal, spare, last = rows.shape[1], scratch.normal, scratch.spare, len(chosen) - 1
    ahead, low = rows_ahead(d), 0
    # Two loops: a store whose address waits on a sum would stall every load.
    for position in range(len(chosen)):
        i, soon = chosen[position], chosen[unsigned(min(position + ahead, last))]
        prefetch(rows, soon * d)
        along = (load_some(rows, i * d, d) - load_some(centre, 0, d)) * load(normal, 0)
        for at in range(DOUBLE_LANES, d, DOUBLE_LANES):
            prefetch(rows, soon * d + at)
            gap = load_some(rows, i * d + at, d - at) - load_some(centre, at, d - at)
            along = along + gap * load(normal, at)
        spare[position] = i ^ -(total(along) > offset)
    for position in range(len(chosen)):
        marked = spare[position]
        chosen[unsigned(low)], spare[unsigned(position - low)] = marked, ~marked
        low += marked >= 0
    for position in range(low, len(chosen)):
        chosen[unsigned(position)] = spare[unsigned(position - low)]
    return low
