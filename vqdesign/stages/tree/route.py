"""Send rows down a split tree: at each node, to the nearer child."""

from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.simd import (
    DOUBLE_LANES,
    aligned_zeros,
    lesser,
    load,
    load_some,
    padded,
    prefetch,
    rows_ahead,
    splat,
    store,
    total,
    unsigned,
    where_less,
)

_BATCH_VALUES = 1 << 12
_NARROW, _RUN = 4, 32  # with so few columns, the canonical order keeps near rows together


class SplitPlanes(NamedTuple):
    """Each split as the plane halfway between its children's centroids.

    A row x goes from plane p to node 2p + 2 if x · normals[p] > offsets[p], and else to 2p + 1.
    """

    normals: Floats  # (splits, d padded to whole vectors)
    offsets: Floats
    plane_of: Indices  # by node: its plane or, for a leaf, ~node


def split_planes(children: Ints, centroids: Floats) -> SplitPlanes:
    """Return the planes of a `Tree` with these arrays."""
    low, gaps = centroids[1::2], centroids[2::2] - centroids[1::2]
    normals = aligned_zeros((len(gaps), padded(centroids.shape[1])))
    normals[:, : centroids.shape[1]] = gaps
    plane_of = np.where(children, children // 2, ~np.arange(len(children))).astype(np.int32)
    return SplitPlanes(normals, ((low + gaps / 2) * gaps).sum(axis=1), plane_of)


def route(planes: SplitPlanes, rows: Floats, chosen: Indices, nodes: Indices) -> None:
    """Send rows[chosen] down the tree. nodes[i] is where chosen[i] starts, and becomes its leaf."""
    width = planes.normals.shape[1]
    batch = aligned_zeros((max(min(_BATCH_VALUES // width, 256), 8), width))
    if rows.shape[1] <= _NARROW:
        _route_runs(planes, rows, chosen, nodes)
    _route(planes, rows, chosen, nodes, batch, *np.empty((2, len(batch)), np.int32))


@kernel
def _route_runs(planes: SplitPlanes, rows: Floats, chosen: Indices, nodes: Indices) -> None:
    """Take each run of rows down together while its box is on one side. No row's leaf changes."""
    (normals, offsets, plane_of), d, zero = planes, rows.shape[1], splat(0.0)
    for first in range(0, len(chosen) - _RUN + 1, _RUN):
        node, mixed = nodes[first], False
        low = high = load_some(rows, chosen[first] * d, d)
        for position in range(unsigned(first), unsigned(first + _RUN)):
            row, mixed = load_some(rows, chosen[position] * d, d), mixed | (nodes[position] != node)
            low, high = lesser(row, low), where_less(high, row, row, high)
        while not mixed and plane_of[node] >= 0:
            plane = plane_of[node]
            normal = load(normals, plane * DOUBLE_LANES)
            above = total(where_less(normal, zero, high, low) * normal) > offsets[plane]
            if above != (total(where_less(normal, zero, low, high) * normal) > offsets[plane]):
                break
            node = 2 * plane + 1 + above
        for position in range(unsigned(first), unsigned(first + _RUN * (not mixed))):
            nodes[position] = node


@kernel
def _route(
    planes: SplitPlanes,
    rows: Floats,
    chosen: Indices,
    nodes: Indices,
    batch: Floats,
    lines: Indices,
    next_planes: Indices,
) -> None:
    (normals, offsets, plane_of), d, width = planes, rows.shape[1], batch.shape[1]
    ahead, last = rows_ahead(d), len(chosen) - 1
    # A batch descends a level at a time, so that no step waits for the one before it. Each loop
    # knows early where it will store: a store whose address waits on a sum stalls every load.
    for first in range(0, len(chosen), len(batch)):
        count, ends = 0, nodes[first:]
        for line in range(min(len(batch), len(chosen) - first)):
            if plane_of[unsigned(ends[line])] < 0:
                continue
            i, soon = (
                chosen[unsigned(first + line)],
                chosen[unsigned(min(first + line + ahead, last))],
            )
            lines[count], next_planes[count], count = (
                line,
                plane_of[unsigned(ends[line])],
                count + 1,
            )
            prefetch(rows, soon * d)
            store(batch, line * width, load_some(rows, i * d, d))
            for at in range(DOUBLE_LANES, d, DOUBLE_LANES):
                prefetch(rows, soon * d + at)
                store(batch, line * width + at, load_some(rows, i * d + at, d - at))
        while count:
            ended = 0
            for position in range(count):
                line, next_plane = lines[position], next_planes[position]
                plane = max(next_plane, 0)
                along = load(batch, line * width) * load(normals, plane * width)
                for at in range(DOUBLE_LANES, width, DOUBLE_LANES):
                    along = along + load(batch, line * width + at) * load(
                        normals, plane * width + at
                    )
                step = plane_of[unsigned(2 * plane + 1 + (total(along) > offsets[unsigned(plane)]))]
                next_planes[position] = next_plane = step ^ (
                    (step ^ next_plane) & (next_plane >> 31)
                )  # a leaf stays
                ended += next_plane < 0
            if 2 * ended >= count:
                kept = 0
                for position in range(count):
                    line, next_plane = lines[position], next_planes[position]
                    lines[unsigned(kept)], next_planes[unsigned(kept)] = line, next_plane
                    ends[unsigned(line)] = ~next_plane
                    kept += next_plane >= 0
                count = kept
