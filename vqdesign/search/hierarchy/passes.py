"""The two steps of a pass of Hartigan's method, in which a row meets only a few codewords."""

from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Flags, Floats, Indices, Ints, Singles
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.simd import LANES, as_bits, lesser, load, prefetch, splat, store, unsigned
from vqdesign.search.hierarchy.vectors import (
    FAR,
    LINE,
    RUN,
    Batch,
    Vectors,
    distance_to,
    distances_at,
    multiply,
    round_point,
    set_columns,
)

# A distance carries its column's number in its last bits, so one `min` finds both.
MOST_CANDIDATES = 512


class Lists(NamedTuple):
    """List i is items[starts[i] : starts[i + 1]]."""

    items: Indices
    starts: Ints


class Means(NamedTuple):
    """The moments of K cells."""

    points: Singles  # (K, padded d): the means
    masses: Floats  # the weight of each cell's rows
    counts: Indices  # their number
    changed: Flags  # whether the mean has moved since it was last rounded


class Choices(NamedTuple):
    """What the assignment step finds for each row."""

    targets: Indices  # the best of its candidates
    errors: Singles  # the squared distance to its own codeword
    costs: Singles  # what joining the target would add, for each unit of the row's weight


def by_label(rows: Indices, labels: Indices, k: int) -> Lists:
    """List the `rows` that have each label, in their order."""
    lists = Lists(np.empty(len(rows), np.int32), np.zeros(k + 2, np.int64))
    _counting_sort(rows, labels, lists)
    return lists._replace(starts=lists.starts[:-1])


@kernel
def _counting_sort(rows: Indices, labels: Indices, out: Lists) -> None:
    for row in rows:
        out.starts[unsigned(labels[unsigned(row)] + 2)] += 1
    for label in range(2, len(out.starts)):
        out.starts[label] += out.starts[label - 1]
    for row in rows:
        at = unsigned(labels[unsigned(row)] + 1)
        out.items[unsigned(out.starts[at])] = row
        out.starts[at] += 1


@kernel
def assign(
    rows: Vectors,
    members: Lists,
    first: int,
    last: int,
    codewords: Vectors,
    masses: Floats,
    candidates: Lists,
    breadth: int,
    choices: Choices,
    batch: Batch,
    lanes: Indices,
) -> None:
    """Compare the members of cells `first` to `last` with up to `breadth` of their candidates.

    With no `masses`, a row's target is its nearest candidate. Otherwise the first candidate is the
    cell itself, and the target is the best of the others by Hartigan's rule, for a row of the
    cell's mean weight.
    """
    hartigan, factors = len(masses) > 0, batch.factors
    for cell in range(first, last):
        start, stop = members.starts[cell], members.starts[cell + 1]
        if start == stop:
            continue
        listed = candidates.starts[cell]
        count = min(candidates.starts[cell + 1] - listed, breadth)
        for j in range(count):
            batch.columns[j] = candidates.items[listed + j]
        padded = set_columns(batch, codewords, count)
        factors[:padded] = 1
        own_norm = batch.norms[0]
        if hartigan:
            typical, batch.norms[0] = masses[cell] / (stop - start), FAR
            for j in range(1, count):
                mass = masses[unsigned(batch.columns[j])]
                factors[j] = max(mass / (mass + typical), 1e-6)
        for j in range(padded):
            lanes[RUN + j] = j
        for at in range(start, stop, RUN):
            end = min(at + RUN, stop)
            for row in members.items[at:end]:  # these arrive while the products are worked out
                prefetch(rows.scales, row)
                prefetch(rows.norms, row)
                prefetch(choices.targets, row)
                prefetch(choices.errors, row)
                prefetch(choices.costs, row)
            multiply(batch, rows.values, members.items, at, end, codewords.values, count)
            for i in range(end - at):
                row = unsigned(batch.rows[i])
                scale, norm = rows.scales[row], rows.norms[row]
                best, mask = splat(np.int32(2**31 - 1)), splat(np.int32(-MOST_CANDIDATES))
                for j in range(0, padded, LANES):
                    costs = distances_at(batch, i, j, splat(scale), splat(norm)) * load(factors, j)
                    best = lesser(as_bits(costs) & mask | load(lanes, RUN + j), best)
                store(lanes, 0, best)
                packed = lanes[0]
                for lane in range(LANES):
                    packed = min(packed, lanes[lane])
                choices.targets[row] = batch.columns[packed & (MOST_CANDIDATES - 1)]
                error = cost = max(
                    np.int32(packed & -MOST_CANDIDATES).view(np.float32), np.float32(0)
                )
                if hartigan:
                    own = np.float32(batch.products[i, 0]) * batch.scales[0] * scale
                    error = max(own + own_norm + norm, np.float32(0))
                choices.errors[row], choices.costs[row] = error, cost


@kernel
def move_rows(
    rows: Vectors,
    weights: Floats,
    movers: Indices,
    choices: Choices,
    labels: Indices,
    means: Means,
    slack: float,
) -> None:
    """Move each row in turn to its target, if that lowers the error as the means then stand.

    A move may also raise it, by the share `slack` of the row's own part (threshold accepting). No
    cell is emptied. `movers` lists the rows to consider, and is overwritten.
    """
    count, width, targets = 0, rows.values.shape[1], choices.targets
    for row in movers:
        mass, movers[count] = means.masses[labels[row]], row
        count += choices.errors[row] * mass * (1 + slack) > choices.costs[row] * (
            mass - weights[row]
        )
    for at in range(count):
        soon = movers[min(at + 2, count - 1)]
        for axis in range(0, width, LINE):
            prefetch(rows.values, soon * width + axis)
            prefetch(means.points, targets[soon] * width + axis)
            prefetch(means.points, targets[soon] * width + axis + LINE // 2)
        row = movers[at]
        old, new, weight, scale = labels[row], targets[row], weights[row], rows.scales[row]
        rest, joined = means.masses[old] - weight, means.masses[new] + weight
        # The mean of a far lighter rest would be lost in rounding.
        if new == old or means.counts[old] == 1 or rest < 1e-3 * weight:
            continue
        saved = distance_to(rows.values, row, scale, means.points, old) * means.masses[old] / rest
        cost = distance_to(rows.values, row, scale, means.points, new) * means.masses[new] / joined
        if cost < saved * (1 + slack):
            _shift(means, old, rows, row, -weight / rest)
            _shift(means, new, rows, row, weight / joined)
            means.masses[old], means.masses[new], labels[row] = rest, joined, new
            means.counts[old] -= 1
            means.counts[new] += 1


@inline
def _shift(means: Means, cell: int, rows: Vectors, row: int, share: float) -> None:
    point, values, scale, step = (
        means.points[cell],
        rows.values[row],
        rows.scales[row],
        np.float32(share),
    )
    for axis in range(len(point)):
        point[axis] += (np.float32(values[axis]) * scale - point[axis]) * step
    means.changed[cell] = True


@kernel
def find_means(
    rows: Vectors,
    weights: Floats,
    members: Lists,
    first: int,
    last: int,
    means: Means,
    errors: Singles,
) -> None:
    """Set the moments of cells `first` to `last`, and their rows' `errors`."""
    width = rows.values.shape[1]
    for cell in range(first, last):
        start, stop, mass, point = (
            members.starts[cell],
            members.starts[cell + 1],
            0.0,
            means.points[cell],
        )
        for at in range(start, stop):
            mass += weights[members.items[at]]
        point[:] = 0
        for at in range(start, stop):
            row, soon = members.items[at], members.items[min(at + 4, len(members.items) - 1)]
            for axis in range(0, width, LINE):
                prefetch(rows.values, soon * width + axis)
            values, share = rows.values[row], np.float32(weights[row] / mass * rows.scales[row])
            for axis in range(width):
                point[axis] += np.float32(values[axis]) * share
        means.masses[cell], means.counts[cell], means.changed[cell] = mass, stop - start, True
        find_errors(rows, members, cell, cell + 1, means.points, errors)


@kernel
def find_errors(
    rows: Vectors, members: Lists, first: int, last: int, points: Singles, errors: Singles
) -> None:
    """Set the `errors` of the rows in cells `first` to `last`: each to its cell's point."""
    for cell in range(first, last):
        for row in members.items[members.starts[cell] : members.starts[cell + 1]]:
            errors[row] = distance_to(rows.values, row, rows.scales[row], points, cell)


@kernel
def round_means(means: Means, first: int, last: int, codewords: Vectors) -> None:
    """Bring the `codewords` of cells `first` to `last` up to date with their means."""
    for cell in range(first, last):
        if means.changed[cell]:
            round_point(means.points, cell, codewords, cell)
            means.changed[cell] = False


@kernel
def sum_by_cell(
    rows: Indices, labels: Indices, weights: Floats, values: Singles, sums: Floats
) -> None:
    """Add each row's weight × value to its cell's sum."""
    for row in rows:
        sums[unsigned(labels[unsigned(row)])] += weights[unsigned(row)] * values[unsigned(row)]
