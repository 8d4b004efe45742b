"""The best tables by exhaustive search: among a data net's points, or among all points.

For a given encoder, an entry's best net point is the one nearest its centroid. So trying every
encoder tries every choice of net points that could be best, and there are far fewer encoders.
"""

import math

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.errors import InputError, option
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.nearest import nearest
from vqdesign.network.lloyd import LloydPoints, Solution
from vqdesign.network.transitions import Transitions

MOST_ENCODERS = 10**13
MOST_WORK = 4 * 10**9
_WAYS_OUT = f"use fewer rows, smaller sizes, or {option('method', 'adaptive')}"

# The columns of a source among those of the tables, and its net.
DecoderNets = list[tuple[list[int], Floats]]


def count_encoders(inputs: int, k: int, scalar: bool) -> int:
    """Return how many encoders there are to try, or a number past the limit."""
    if not scalar:
        return int(k ** min(inputs, 64))
    # On a line, each index takes one interval.
    runs = range(1, min(k, inputs, 24) + 1)
    return sum(math.comb(inputs - 1, used - 1) * math.perm(k, used) for used in runs)


def check_encoders(inputs: int, k: int, scalar: bool) -> None:
    if count_encoders(inputs, k, scalar) > MOST_ENCODERS:
        raise InputError(
            f"{option('method', 'paper')} would try over {MOST_ENCODERS:.0e} ways, its limit, to "
            f"give {k:,} indices to {inputs:,} distinct rows; {_WAYS_OUT}"
        )


def snapped(tables: Floats, nets: DecoderNets) -> Floats:
    """Return the tables with each source's columns moved to the nearest point of its net."""
    flat = tables.reshape(-1, tables.shape[2]).copy()
    for columns, net in nets:
        flat[:, columns] = net[nearest(flat.take(columns, axis=1), net)[0]]
    return flat.reshape(tables.shape)


def best_labels(
    points: LloydPoints, transitions: Transitions, start: Solution, nets: DecoderNets, scalar: bool
) -> Indices:
    """Return the best encoder. `scalar` says that the points are scalars, in ascending order."""
    count, (entries, levels, d) = len(start.labels), start.tables.shape
    effective = transitions.effective_centroids(snapped(start.tables, nets))
    error = float(points.errors(start.labels, effective, transitions.column_weights).sum())
    owners = np.arange(count) if points.owners is None else points.owners
    firsts = np.searchsorted(owners, np.arange(count + 1))
    spans, net_points = np.zeros((len(nets), 2), np.int64), np.zeros((0, d))
    masks = np.zeros((len(nets), d))
    for source, (columns, net) in enumerate(nets):
        spans[source], masks[source, columns] = (len(net_points), len(net_points) + len(net)), 1
        net_points = np.vstack([net_points, np.zeros((len(net), d))])
        net_points[-len(net) :, columns] = net
    most = int(np.diff(firsts).max() * np.diff(transitions.starts).max())
    state = np.zeros((entries, levels, d + 1)), np.empty((count, most, d + 1)), np.zeros(count + 1)
    path, uses, best = (
        np.full(count, -1, np.int32),
        np.zeros(transitions.k, np.int64),
        start.labels.copy(),
    )
    atoms = firsts, points.levels, points.masses, points.means
    net_arrays = spans, masks, net_points
    if not _branch_and_bound(
        *transitions.arrays, *atoms, *net_arrays, scalar, error, *state, path, uses, best
    ):
        raise InputError(
            f"{option('method', 'paper')} stopped after {MOST_WORK:.0e} steps, its limit; use a "
            f"larger {option('epsilon')}, or {_WAYS_OUT.removeprefix('use ')}"
        )
    return best


@kernel
def _branch_and_bound(
    starts: Ints,
    entries: Indices,
    probabilities: Floats,
    owners: Indices,
    weights: Floats,
    firsts: Ints,
    levels: Indices,
    masses: Floats,
    means: Floats,
    spans: Ints,
    masks: Floats,
    net_points: Floats,
    scalar: bool,
    least: float,
    tables: Floats,
    saved: Floats,
    errors: Floats,
    path: Indices,
    uses: Ints,
    best: Indices,
) -> bool:
    """Label the points depth first, and prune once their error about the centroids reaches `least`.

    Adding a point never lowers that error. The last column of `tables` is each entry's mass, and
    `saved` undoes a step. At a leaf, the distance from each centroid to its net is added. The best
    labels go to `best`. Returns whether the search ended within `MOST_WORK`.
    """
    depth, work, d = 0, 0, means.shape[1]
    while depth >= 0 and work < MOST_WORK:
        i = path[depth]
        if i >= 0:
            uses[i] -= 1
            slot = 0
            for atom in range(firsts[depth], firsts[depth + 1]):
                for arc in range(starts[i], starts[i + 1]):
                    for axis in range(d + 1):
                        tables[entries[arc], levels[atom], axis] = saved[depth, slot, axis]
                    slot += 1
        i += 1
        while scalar and i < len(uses) and uses[i] > 0 and i != path[depth - 1]:
            i += 1
        if i == len(uses):
            path[depth] = -1
            depth -= 1
            continue
        path[depth], error, slot = i, errors[depth], 0
        uses[i] += 1
        for atom in range(firsts[depth], firsts[depth + 1]):
            for arc in range(starts[i], starts[i + 1]):
                entry, added = tables[entries[arc], levels[atom]], probabilities[arc] * masses[atom]
                for axis in range(d + 1):
                    saved[depth, slot, axis] = entry[axis]
                slot += 1
                share = added / (entry[d] + added) if added > 0 else 0.0
                for axis in range(d):
                    gap = means[atom, axis] - entry[axis]
                    error += weights[owners[entries[arc]], axis] * entry[d] * share * gap * gap
                    entry[axis] += share * gap
                entry[d] += added
        work += 4 * slot * (d + 1)
        if error >= least:
            continue
        if depth + 1 < len(path):
            depth += 1
            errors[depth] = error
            continue
        for number in range(len(tables)):
            for y in range(tables.shape[1]):
                entry, wanted = tables[number, y], weights[owners[number]]
                for source in range(len(spans) if entry[d] > 0 and error < least else 0):
                    closest = np.inf
                    for point in range(spans[source, 0], spans[source, 1]):
                        distance = 0.0
                        for axis in range(d):
                            gap = net_points[point, axis] - entry[axis]
                            distance += masks[source, axis] * wanted[axis] * gap * gap
                        closest = min(closest, distance)
                    error += entry[d] * closest
                    work += d * (spans[source, 1] - spans[source, 0])
        if error < least:
            least = error
            for point in range(len(path)):
                best[point] = path[point]
    return depth < 0
