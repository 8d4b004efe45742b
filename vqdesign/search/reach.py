"""The codewords that a survey compares with a group of rows."""

import numpy as np

from vqdesign.arrays import Floats, Indices
from vqdesign.kernels.distance import distance_by_lanes
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.simd import unsigned
from vqdesign.search.state import Scratch
from vqdesign.search.tiles import Tiles

_DISTRICT = 24  # groups that are pruned together first, which pays when K is large
_NEIGHBOURS = 16


@kernel
def _within_reach(
    origin: Floats, radius: float, columns: Floats, distances: Floats, names: Indices
) -> int:
    """Name the columns that can be nearest or second nearest to a point of a ball."""
    least, second, count = np.inf, np.inf, 0
    for j in range(columns.shape[1]):
        distances[j] = 0.0
    for axis in range(len(origin)):
        value, line = origin[axis], columns[axis]
        for j in range(len(line)):
            distances[j] += (value - line[j]) * (value - line[j])
    for j in range(columns.shape[1]):
        if distances[j] < second:
            least, second = min(least, distances[j]), max(least, distances[j])
    reach = 1.001 * (np.sqrt(second) + 2 * radius)
    for j in range(columns.shape[1]):
        if distances[j] <= reach * reach and distances[j] < np.inf:
            names[count], distances[count] = j, distances[j]
            count += 1
    return count


@inline
def enter_district(
    tiles: Tiles, first: int, last: int, columns: Floats, scratch: Scratch
) -> tuple[int, int]:
    """Put the codewords within reach of some groups from `first` on in `scratch`.

    Returns where those groups end, which is early if they leap away, and the number of codewords.
    """
    origins, radii, end, radius = tiles.origins, tiles.radii, first + 1, 0.0
    while end < min(first + _DISTRICT, last):
        leap = _DISTRICT * (radii[end] + radii[first])
        if distance_by_lanes(origins, end, origins, first) > leap * leap > 0:
            break
        end += 1
    middle = (first + end) // 2
    for group in range(first, end):
        away = np.sqrt(distance_by_lanes(origins, group, origins, middle))
        radius = max(radius, away + radii[group])
    count = _within_reach(origins[middle], radius, columns, scratch.distances, scratch.locals)
    for axis in range(len(columns)):
        for place in range(count):
            scratch.columns[axis * count + place] = columns[axis, unsigned(scratch.locals[place])]
    return end, count


@inline
def candidates(
    tiles: Tiles, group: int, labels: Indices, near: int, breadth: float, scratch: Scratch
) -> int:
    """Name those of the district's `near` codewords that the group should try, and count them.

    In many dimensions nearly all are within reach. So a group keeps only those that its rows have,
    and about `breadth` × (their number + _NEIGHBOURS) of the nearest.
    """
    names, distances, marks = scratch.names, scratch.distances, scratch.slot_of
    columns = scratch.columns[: tiles.origins.shape[1] * near].reshape(
        (tiles.origins.shape[1], near)
    )
    count = _within_reach(tiles.origins[group], tiles.radii[group], columns, distances, names)
    for place in range(count):
        names[place] = scratch.locals[unsigned(names[place])]
    if count <= breadth * _NEIGHBOURS:
        return count
    own, held, kept = labels[tiles.first_places[group] : tiles.first_places[group + 1]], 0, 0
    for label in own:
        held += label < 0 or marks[unsigned(label)] == 0
        marks[unsigned(max(label, 0))] = 1
    limit = _nearly_nth(distances[:count], breadth * (held + _NEIGHBOURS))
    for place in range(count):
        names[unsigned(kept)] = names[place]
        kept += (distances[place] <= limit) | (marks[unsigned(names[place])] != 0)
    for label in own:
        marks[unsigned(max(label, 0))] = 0
    return kept


@inline
def _nearly_nth(values: Floats, n: float) -> float:
    """Return a limit with n of the non-negative values under it, or a few more."""
    low, high = np.inf, 0.0
    for value in values:
        low, high = min(low, value), max(high, value)
    for _ in range(24 * (len(values) > n)):
        middle, under = np.sqrt(low) * np.sqrt(high) if low else high / 64, 0
        for place in range(len(values)):
            under += values[place] <= middle
        low, high = (middle, high) if under < n else (low, middle)
        if n <= under <= 1.1 * n:
            break
    return high
