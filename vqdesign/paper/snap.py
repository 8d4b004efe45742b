"""The maps ζ and η: the point of C(Z) of least distance plus penalty, without listing C(Z)."""

import math

import numpy as np

from vqdesign.arrays import Floats, Indices
from vqdesign.kernels.distance import squared_distance
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.pool import map_blocks
from vqdesign.metric.boxsearch import search_boxes
from vqdesign.metric.boxtree import BoxTree, box_tree
from vqdesign.metric.boxwalk import nearest_between, new_stack, next_leaf
from vqdesign.paper.clouds import directions, shell_radii
from vqdesign.progress import task


def snap(rows: Floats, centres: Floats, tree: BoxTree, distances: Floats, epsilon: float) -> Floats:
    """Return, for each row x, a point y of C(`centres`) with the least |x − y| + π(y).

    `tree` indexes the centres, and `distances` is their set L. π is 0 at a centre, and εℓ in a
    cloud of parameter ℓ.
    """
    lines = directions(rows.shape[1], epsilon)
    direction_index, shape = box_tree(lines, 8), (lines, shell_radii(epsilon), distances, epsilon)
    nearest = search_boxes(tree, rows)[0]
    snapped = centres[nearest]
    with task("reduce", len(rows), "rows") as progress:

        def work(start: int, stop: int) -> None:
            block = slice(start, stop)
            walk = direction_index, new_stack(direction_index), np.empty((1, rows.shape[1]))
            _snap(
                rows[block],
                nearest[block],
                centres,
                tree,
                new_stack(tree),
                shape,
                walk,
                snapped[block],
            )
            progress.advance(stop - start)

        map_blocks(work, len(rows), 4096)
    return snapped


CloudShape = tuple[Floats, Floats, Floats, float]  # directions, shell radii, L and ε
DirectionIndex = tuple[
    BoxTree, Indices, Floats
]  # the directions' tree, its stack, and a unit vector


@kernel
def _snap(
    rows: Floats,
    nearest: Indices,
    centres: Floats,
    tree: BoxTree,
    stack: Indices,
    shape: CloudShape,
    direction_index: DirectionIndex,
    snapped: Floats,
) -> None:
    epsilon = shape[3]
    for i in range(len(rows)):
        best = math.sqrt(squared_distance(rows, i, centres, nearest[i]))
        best = _try_clouds(rows, i, centres, nearest[i], best, shape, direction_index, snapped)
        height, stack[0] = 1, 0
        while height:
            # Whatever ℓ, a cloud whose centre is r away costs at least ε²r.
            farthest = best / epsilon / epsilon
            start, stop, height = next_leaf(tree, rows, i, farthest * farthest, stack, height)
            for j in tree.members[start:stop]:
                if j >= 0 and squared_distance(rows, i, centres, j) < farthest * farthest:
                    best = _try_clouds(rows, i, centres, j, best, shape, direction_index, snapped)


@kernel
def _try_clouds(
    rows: Floats,
    i: int,
    centres: Floats,
    j: int,
    best: float,
    shape: CloudShape,
    direction_index: DirectionIndex,
    snapped: Floats,
) -> float:
    """Move snapped[i] to any point about centre `j` that beats `best`. Returns its cost."""
    lines, radii, distances, epsilon = shape
    d, away, line, chord = rows.shape[1], math.sqrt(squared_distance(rows, i, centres, j)), -1, 0.0
    for scale in distances:
        if epsilon * scale >= best:
            break
        if away - scale / epsilon >= best - epsilon * scale:
            continue
        if line < 0:  # one direction is nearest on every shell of every cloud
            tree, stack, unit = direction_index
            for axis in range(d):
                unit[0, axis] = (rows[i, axis] - centres[j, axis]) / away
            wide = d * epsilon  # over twice the way to the nearest direction
            line, chord = nearest_between(tree, lines, unit, 0, -1.0, wide * wide, stack)
        radius = _nearest_shell(radii, away * (1 - chord / 2) / scale)
        radial = away - scale * radius
        cost = epsilon * scale + math.sqrt(radial * radial + away * scale * radius * chord)
        if cost < best:
            best = cost
            for axis in range(d):
                snapped[i, axis] = centres[j, axis] + scale * (radius * lines[line, axis])
    return best


@inline
def _nearest_shell(radii: Floats, radius: float) -> float:
    low, high = 0, len(radii) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (
            (middle + 1, high) if radii[middle] + radii[middle + 1] < 2 * radius else (low, middle)
        )
    return radii[low]
