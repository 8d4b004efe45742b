"""Rows laid out for the scan: in groups of near rows, each cut into tiles of TILE rows.

A group is a node of the split tree, and shares one origin and one set of candidate codewords. Each
value is measured from that origin and rounded to 12 bits. The product of two such values is exact
in float32, so the scan gives the same bits with and without fused multiply-add.
"""

from typing import Any, NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints, Singles
from vqdesign.kernels.columns import TILE, Rows, in_place, read_tile, tile_space
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.pool import map_items, shares
from vqdesign.kernels.simd import (
    DOUBLE_LANES,
    aligned_zeros,
    greatest,
    load,
    load_some,
    prefetch,
    splat,
    store_narrowed,
    total,
    unsigned,
    where_less,
)
from vqdesign.stages.tree import Tree, highest_cut

GROUP_ROWS = 1024
_GROUP_SPREAD = 256.0  # in distortions: keeps the 12-bit rounding under 1% of a typical error
_LIMIT = 2.0**50  # squares stay finite in float32
_FLUSH = 1.5 * 2.0**12  # adding this rounds to a multiple of 2⁻⁴⁰, so no product underflows


class Tiles(NamedTuple):
    """The (n, d) `rows` and their `weights`, with a rounded copy in groups and tiles."""

    rows: Floats
    weights: Floats
    order: Indices  # the rows' indices, group after group; an index into this is a position
    values: Singles  # (tiles, d, TILE); a group's last tile is padded with its last row
    first_positions: Ints  # (groups + 1,): where each group starts in `order`
    first_tiles: Ints  # (groups + 1,): where each group starts in `values`
    origins: Floats  # (groups, d)
    radii: Floats  # (groups,): no row is farther from its group's origin
    heaviest: Floats  # each tile's greatest weight
    scale: float  # from the data's units to those of `values`


def lay_out(
    rows: Floats,
    weights: Floats,
    order: Indices,
    tree: Tree,
    spans: Ints,
    distortion: float,
    group_rows: int = GROUP_ROWS,
) -> Tiles:
    """Tile the rows. Node i of `tree` holds order[spans[i, 0] : spans[i, 1]].

    `distortion` is a typical squared error, which sets how tight a group must be. No group has more
    than `group_rows` rows.
    """
    nodes = _compact_nodes(tree, spans, distortion, group_rows)
    starts = spans[nodes, 0]
    pieces = -((starts - spans[nodes, 1]) // group_rows)
    piece = np.arange(pieces.sum()) - (pieces.cumsum() - pieces).repeat(pieces)
    nodes, (first_positions, first_tiles) = nodes.repeat(pieces), np.zeros((2, len(piece) + 1), int)
    first_positions[:-1], first_positions[-1] = spans[nodes, 0] + piece * group_rows, len(order)
    sizes = first_positions[1:] - first_positions[:-1]
    first_tiles[1:] = ((sizes + (TILE - 1)) // TILE).cumsum()
    d = rows.shape[1]
    values = aligned_zeros((int(first_tiles[-1]), d, TILE), np.float32)
    scale = 1 / float(np.sqrt(max(distortion, 1e-300)))
    groups = first_positions, first_tiles, tree.centroids[nodes], np.empty(len(nodes))
    tiles = Tiles(rows, weights, order, values, *groups, np.zeros(len(values)), scale)
    map_items(
        lambda share: _fill(tiles, in_place(rows), *share, tile_space(d)),
        shares(sizes * (d + 8), 1 << 19),
    )
    return tiles


def _compact_nodes(tree: Tree, spans: Ints, distortion: float, group_rows: int) -> Ints:
    """Return the largest nodes that are small and tight enough to share an origin, in order."""
    fits = spans[:, 1] - spans[:, 0] <= group_rows
    fits &= tree.errors <= _GROUP_SPREAD * distortion * tree.masses
    nodes = highest_cut(tree, fits)
    return nodes[spans[nodes, 0].argsort()]


@inline
def _twelve_bits(value: Any) -> Any:
    high, low = splat(_LIMIT), splat(-_LIMIT)
    value = where_less(value, high, value, high)
    value = where_less(low, value, value, low) + splat(_FLUSH) - splat(_FLUSH)
    wide = value * splat(2.0**41 + 1)  # Veltkamp's split
    return wide - (wide - value)


@inline
def narrow(
    rows: Floats, i: int, origins: Floats, group: int, scale: float, out: Singles, at: int
) -> float:
    """Write (rows[i] − origins[group]) × scale, in 12 bits, at the flat `out`[at].

    Returns its squared length. Up to 7 more values are overwritten.
    """
    d, squares = rows.shape[1], splat(0.0)
    for axis in range(0, d, DOUBLE_LANES):
        gap = load_some(rows, i * d + axis, d - axis) - load_some(
            origins, group * d + axis, d - axis
        )
        value = _twelve_bits(gap * splat(scale))
        store_narrowed(out, at + axis, value)
        squares = squares + value * value
    return total(squares)


@kernel
def _fill(tiles: Tiles, rows: Rows, first: int, last: int, turned: Floats) -> None:
    """Set the values, radii and heaviest weights of the groups from `first` up to `last`."""
    order, d, end = tiles.order, tiles.rows.shape[1], tiles.first_positions[last]
    for group in range(first, last):
        stop, farthest, tile = (
            tiles.first_positions[group + 1],
            splat(0.0),
            tiles.first_tiles[group],
        )
        for start in range(tiles.first_positions[group], stop, TILE):
            read_tile(rows, order, start, stop, turned)
            for position in range(start, min(start + TILE, stop)):
                prefetch(tiles.weights, order[unsigned(min(position + TILE, end - 1))])
                weight = tiles.weights[unsigned(order[unsigned(position)])]
                tiles.heaviest[tile] = max(tiles.heaviest[tile], weight)
            for lane in range(0, TILE, DOUBLE_LANES):
                squares = splat(0.0)
                for axis in range(d):
                    gap = load(turned, axis * TILE + lane) - splat(tiles.origins[group, axis])
                    value = _twelve_bits(gap * splat(tiles.scale))
                    store_narrowed(tiles.values, (tile * d + axis) * TILE + lane, value)
                    squares = squares + value * value
                farthest = where_less(farthest, squares, squares, farthest)
            tile += 1
        tiles.radii[group] = 1.001 * np.sqrt(greatest(farthest)) / tiles.scale
