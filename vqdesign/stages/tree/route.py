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


class Forks(NamedTuple):
    """The children of fork f are the nodes 2f + 1 and 2f + 2."""

    normals: Floats
    offsets: Floats
    onward: Indices  # by node: its fork or, for a leaf, ~node


def forks_of(children: Ints, centroids: Floats) -> Forks:
    low, gaps = centroids[1::2], centroids[2::2] - centroids[1::2]
    normals = aligned_zeros((len(gaps), padded(centroids.shape[1])))
    normals[:, : centroids.shape[1]] = gaps
    onward = np.where(children, children // 2, ~np.arange(len(children))).astype(np.int32)
    return Forks(normals, ((low + gaps / 2) * gaps).sum(axis=1), onward)


def route(forks: Forks, rows: Floats, chosen: Indices, nodes: Indices) -> None:
    """Move each chosen row's entry in `nodes` from the node where it starts to its leaf."""
    width = forks.normals.shape[1]
    batch = aligned_zeros((max(min(_BATCH_VALUES // width, 256), 8), width))
    if rows.shape[1] <= _NARROW:
        _route_runs(forks, rows, chosen, nodes)
    _route(forks, rows, chosen, nodes, batch, *np.empty((2, len(batch)), np.int32))


@kernel
def _route_runs(forks: Forks, rows: Floats, chosen: Indices, nodes: Indices) -> None:
    """Take each run of rows down together while its box is on one side. No row's leaf changes."""
    (normals, offsets, onward), d, zero = forks, rows.shape[1], splat(0.0)
    for first in range(0, len(chosen) - _RUN + 1, _RUN):
        node, mixed = nodes[first], False
        low = high = load_some(rows, chosen[first] * d, d)
        for place in range(unsigned(first), unsigned(first + _RUN)):
            row, mixed = load_some(rows, chosen[place] * d, d), mixed | (nodes[place] != node)
            low, high = lesser(row, low), where_less(high, row, row, high)
        while not mixed and onward[node] >= 0:
            fork = onward[node]
            normal = load(normals, fork * DOUBLE_LANES)
            above = total(where_less(normal, zero, high, low) * normal) > offsets[fork]
            if above != (total(where_less(normal, zero, low, high) * normal) > offsets[fork]):
                break
            node = 2 * fork + 1 + above
        for place in range(unsigned(first), unsigned(first + _RUN * (not mixed))):
            nodes[place] = node


@kernel
def _route(
    forks: Forks,
    rows: Floats,
    chosen: Indices,
    nodes: Indices,
    batch: Floats,
    lines: Indices,
    ways: Indices,
) -> None:
    (normals, offsets, onward), d, width = forks, rows.shape[1], batch.shape[1]
    ahead, last = rows_ahead(d), len(chosen) - 1
    # A batch descends a level at a time, so that no step waits for the one before it. Each loop
    # knows early where it will store: a store whose address waits on a sum stalls every load.
    for first in range(0, len(chosen), len(batch)):
        count, ends = 0, nodes[first:]
        for line in range(min(len(batch), len(chosen) - first)):
            if onward[unsigned(ends[line])] < 0:
                continue
            i, soon = (
                chosen[unsigned(first + line)],
                chosen[unsigned(min(first + line + ahead, last))],
            )
            lines[count], ways[count], count = line, onward[unsigned(ends[line])], count + 1
            prefetch(rows, soon * d)
            store(batch, line * width, load_some(rows, i * d, d))
            for at in range(DOUBLE_LANES, d, DOUBLE_LANES):
                prefetch(rows, soon * d + at)
                store(batch, line * width + at, load_some(rows, i * d + at, d - at))
        while count:
            ended = 0
            for place in range(count):
                line, way = lines[place], ways[place]
                fork = max(way, 0)
                along = load(batch, line * width) * load(normals, fork * width)
                for at in range(DOUBLE_LANES, width, DOUBLE_LANES):
                    along = along + load(batch, line * width + at) * load(
                        normals, fork * width + at
                    )
                step = onward[unsigned(2 * fork + 1 + (total(along) > offsets[unsigned(fork)]))]
                ways[place] = way = step ^ ((step ^ way) & (way >> 31))  # a leaf stays
                ended += way < 0
            if 2 * ended >= count:
                kept = 0
                for place in range(count):
                    line, way = lines[place], ways[place]
                    lines[unsigned(kept)], ways[unsigned(kept)] = line, way
                    ends[unsigned(line)] = ~way
                    kept += way >= 0
                count = kept
