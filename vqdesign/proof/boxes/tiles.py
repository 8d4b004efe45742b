"""Rows in tiles of 16 neighbours, and float32 passes over the tiles near each point of a net.

Each of a tile's 16 places is summed on its own, so the width of the CPU's vectors changes no bits.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints, Singles
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.pool import map_blocks
from vqdesign.kernels.simd import (
    LANES,
    load,
    signed,
    splat,
    splat_at,
    store,
    total,
    unsigned,
    where_less,
)

TILE = 16
_FAN = 16  # tiles in a group, and groups in a group of groups
_BLOCK = 512
_F = np.float32


@dataclass(frozen=True)
class TileLinks:
    """Item i is linked to targets[starts[i] : starts[i + 1]]."""

    starts: Ints
    targets: Indices

    def reversed(self, count: int) -> "TileLinks":
        starts, sources = np.zeros(count + 2, np.int64), np.empty_like(self.targets)
        _reverse(self.starts, self.targets, starts, sources)
        return TileLinks(starts[:-1], sources)


def tiled(values: Floats | Singles) -> Singles:
    """Return one value for each row in tiles, padded with zeros."""
    padded = np.zeros(len(values) + -len(values) % TILE, _F)
    padded[: len(values)] = values
    return padded


def scratch() -> Singles:
    """Return room for a kernel to spill two sums of a tile."""
    return np.empty(2 * TILE, _F)


class CoresetTiles:
    """`values[t]` holds tile t's d coordinates and its weights, each as a line of 16."""

    def __init__(self, rows: Singles, weights: Floats) -> None:
        self.count, d = rows.shape
        columns = np.pad(rows, ((0, -self.count % TILE), (0, 0)), "edge")
        columns = columns.reshape(-1, TILE, d).transpose(0, 2, 1)
        self.values = np.concatenate([columns, tiled(weights).reshape(-1, 1, TILE)], axis=1).copy()
        self._corners = columns.min(axis=2), columns.max(axis=2)

    def rows(self) -> Floats:
        columns = self.values[:, :-1].transpose(0, 2, 1)
        return columns.reshape(-1, columns.shape[2])[: self.count].astype(np.float64, order="C")

    def near(self, points: Singles, thresholds: Singles) -> TileLinks:
        """Link each point to the tiles with a row whose squared distance is below its threshold."""
        index = self._index(thresholds)

        def work(start: int, stop: int) -> tuple[Ints, Indices]:
            sizes, found = np.zeros(stop - start, np.int64), []
            done, room = 0, np.empty(max(len(self.values), 1 << 16) * 2, np.int32)
            while done < len(sizes):
                rest = points[start + done : stop], sizes[done:]
                more, used = _link(self.values, thresholds, *index, *rest, room, scratch())
                done += more
                found.append(room[:used].copy())
            return sizes, np.concatenate(found)

        sizes, targets = zip(*map_blocks(work, len(points), _BLOCK), strict=True)
        return TileLinks(np.concatenate([[0], *sizes]).cumsum(), np.concatenate(targets))

    def mean_shift(
        self, points: Singles, multipliers: Singles, confines: Singles | None, steps: int
    ) -> tuple[Singles, Floats, Floats]:
        """Move each point `steps` times to the centroid of the rows that it would serve.

        `confines` is (points, 2, d): a box that each must stay in. Returns the points, and the
        saving and the weight served at each.
        """
        (fine, coarse), points = self._index(multipliers), points.copy()
        bounds = np.stack([points, points], axis=1) if confines is None else confines
        savings, masses = np.empty((2, len(points)))

        def work(start: int, stop: int) -> None:
            near, pulls = np.empty(len(self.values) + 1, np.int32), np.empty_like(self.values[0])
            parts = points[start:stop], bounds[start:stop], savings[start:stop], masses[start:stop]
            _mean_shift(
                self.values,
                multipliers,
                fine,
                coarse,
                *parts,
                steps,
                near,
                scratch(),
                pulls.ravel(),
            )

        map_blocks(work, len(points), _BLOCK)
        return points, savings, masses

    def _index(self, thresholds: Singles) -> tuple[Singles, Singles]:
        """Return the extents of the tiles and of groups of them, laid out like tiles."""
        (low, high), threshold, levels = self._corners, thresholds.reshape(-1, TILE).max(axis=1), []
        for _ in range(2):
            spare = ((0, -len(low) % _FAN), (0, 0))
            lines = np.pad(np.column_stack([low, high, threshold]), spare, "edge")
            lines[len(low) :, -1] = 0
            lines = lines.reshape(-1, _FAN, lines.shape[1])
            levels.append(lines.transpose(0, 2, 1).copy())
            d = low.shape[1]
            low, high = lines[:, :, :d].min(axis=1), lines[:, :, d:-1].max(axis=1)
            threshold = lines[:, :, -1].max(axis=1)
        return levels[0], levels[1]


@inline
def row_savings(
    values: Singles, multipliers: Singles, tile: int, lane: int, points: Singles, j: int
) -> Singles:
    """Return a vector of λ − |row − points[j]|², from place `lane` of a tile on."""
    d = points.shape[1]
    result = load(multipliers, tile * TILE + lane)
    for axis in range(d):
        gap = load(values, (tile * (d + 1) + axis) * TILE + lane) - splat_at(points, j * d + axis)
        result = result - gap * gap
    return result


@inline
def add_places(sums: Singles, at: int) -> Any:
    """Sum a tile's 16 places, in an order that no CPU changes."""
    a, b, c, d = _F(0), _F(0), _F(0), _F(0)
    for i in range(at, at + TILE, 4):
        a, b, c, d = (
            a + sums[unsigned(i)],
            b + sums[unsigned(i + 1)],
            c + sums[unsigned(i + 2)],
            d + sums[unsigned(i + 3)],
        )
    return (a + b) + (c + d)


@inline
def saving_at(
    values: Singles,
    multipliers: Singles,
    near: Indices,
    start: int,
    stop: int,
    points: Singles,
    j: int,
    sums: Singles,
) -> tuple[float, float]:
    """Return Σ w (λ − |row − points[j]|²)₊ over near[start:stop], and the weight served."""
    d, zero = points.shape[1], splat(_F(0))
    for lane in range(0, TILE, LANES):
        savings, masses = zero, zero
        for link in range(start, stop):
            tile = near[unsigned(link)]
            saved = row_savings(values, multipliers, tile, lane, points, j)
            weights = where_less(
                zero, saved, load(values, (tile * (d + 1) + d) * TILE + lane), zero
            )
            savings, masses = savings + weights * saved, masses + weights
        store(sums, lane, savings)
        store(sums, TILE + lane, masses)
    return add_places(sums, 0), add_places(sums, TILE)


@inline
def _test_extents(
    extents: Singles, group: int, points: Singles, j: int, out: Singles, at: int
) -> None:
    """For each box of a group, write its threshold less its squared distance from points[j]."""
    d, zero = points.shape[1], splat(_F(0))
    for lane in range(0, _FAN, LANES):
        first = group * (2 * d + 1) * _FAN + lane
        left = load(extents, first + 2 * d * _FAN)
        for axis in range(d):
            z = splat_at(points, j * d + axis)
            under = load(extents, first + axis * _FAN) - z
            over = z - load(extents, first + (d + axis) * _FAN)
            gap = where_less(zero, under, under, where_less(zero, over, over, zero))
            left = left - gap * gap
        store(out, at + lane, left)


@kernel
def _find_tiles(
    fine: Singles, coarse: Singles, points: Singles, j: int, near: Indices, used: int, sums: Singles
) -> int:
    """Append to `near` the tiles whose extent is within reach of points[j]."""
    for top in range(len(coarse)):
        _test_extents(coarse, top, points, j, sums, 0)
        for place in range(_FAN):
            if sums[place] > 0:
                group = top * _FAN + place
                _test_extents(fine, group, points, j, sums, _FAN)
                for tile in range(_FAN):
                    near[unsigned(used)] = group * _FAN + tile
                    used += sums[_FAN + tile] > 0
    return used


@kernel
def _link(
    values: Singles,
    thresholds: Singles,
    fine: Singles,
    coarse: Singles,
    points: Singles,
    sizes: Ints,
    near: Indices,
    sums: Singles,
) -> tuple[int, int]:
    """Returns how many points were linked before `near` ran short, and how much of it they use."""
    used, zero = 0, splat(_F(0))
    for j in range(len(points)):
        if used + len(values) >= len(near):
            return j, used
        start = used
        for link in range(start, _find_tiles(fine, coarse, points, j, near, start, sums)):
            tile, hit = near[unsigned(link)], False
            for lane in range(0, TILE, LANES):
                saved = row_savings(values, thresholds, tile, lane, points, j)
                hit |= total(where_less(zero, saved, splat(_F(1)), zero)) > 0
            near[unsigned(used)] = tile
            used += hit
        sizes[j] = used - start
    return len(points), used


@kernel
def _mean_shift(
    values: Singles,
    multipliers: Singles,
    fine: Singles,
    coarse: Singles,
    points: Singles,
    confines: Singles,
    savings: Floats,
    masses: Floats,
    steps: int,
    near: Indices,
    sums: Singles,
    pulls: Singles,
) -> None:
    d, zero = points.shape[1], splat(_F(0))
    for j in range(len(points)):
        used = _find_tiles(fine, coarse, points, j, near, signed(0), sums)
        for _ in range(steps):
            for place in range(len(pulls)):
                pulls[place] = 0
            for link in range(used):
                tile = near[unsigned(link)]
                for lane in range(0, TILE, LANES):
                    first = tile * (d + 1) * TILE + lane
                    saved = row_savings(values, multipliers, tile, lane, points, j)
                    weights = where_less(zero, saved, load(values, first + d * TILE), zero)
                    store(pulls, d * TILE + lane, load(pulls, d * TILE + lane) + weights)
                    for axis in range(d):
                        gap = load(values, first + axis * TILE) - splat_at(points, j * d + axis)
                        at = axis * TILE + lane
                        store(pulls, at, load(pulls, at) + weights * gap)
            mass = add_places(pulls, d * TILE)
            for axis in range(d if mass > 0 else 0):
                moved = points[j, axis] + add_places(pulls, axis * TILE) / mass
                points[j, axis] = min(max(moved, confines[j, 0, axis]), confines[j, 1, axis])
        savings[j], masses[j] = saving_at(values, multipliers, near, 0, used, points, j, sums)


@kernel
def _reverse(starts: Ints, targets: Indices, places: Ints, sources: Indices) -> None:
    """Transpose the links, by a counting sort."""
    for target in targets:
        places[unsigned(target + 2)] += 1
    for i in range(2, len(places)):
        places[i] += places[i - 1]
    for source in range(len(starts) - 1):
        for link in range(starts[source], starts[source + 1]):
            slot = unsigned(targets[unsigned(link)] + 1)
            sources[unsigned(places[slot])] = source
            places[slot] += 1
