"""One exchange: drop codewords of small cells, and use them to split the cells above the cap."""

import heapq

import numpy as np

from vqdesign.arrays import Floats, Ints
from vqdesign.data.columns import scale_columns
from vqdesign.kernels.moments import moments
from vqdesign.kernels.pool import map_items
from vqdesign.search.balance.cells import VoronoiCells

_GROUPS = 5
_POWER_STEPS = 2


def exchange(cells: VoronoiCells, limit: float, strictness: float) -> tuple[Ints, Floats]:
    """Return the codewords to move, and where to, so as to split the cells heavier than `limit`.

    `strictness` is how much it counts, beside the distortion, that a drop overfills other cells.
    """
    counts, k = cells.counts, len(cells.codebook)
    sizes = np.bincount(cells.labels, minlength=k)
    aim = (counts.mean() + cells.problem.cap) / 2
    pieces = np.where(counts > limit, np.minimum(np.maximum(np.ceil(counts / aim), 2), sizes), 1)
    wanted = min(int((pieces - 1).sum()), k // 4 + 1) - len(cells.unused)
    spare = np.append(cells.unused, _drops(cells, wanted, limit, strictness)).astype(np.int64)
    sizes[spare] = 0
    shares = _share_out(counts, sizes, len(spare))
    split = np.flatnonzero(shares > 1)
    problem = cells.problem

    def cut(job: tuple[int, Ints]) -> Floats:
        rows = problem.rows[job[1]].astype(float, copy=False)
        return _split(rows, problem.weights[job[1]], shares[job[0]], problem.column_weights)

    which, codewords, free = list[int](), [cells.codebook[:0]], spare.tolist()
    found = map_items(cut, list(zip(split.tolist(), cells.members(split), strict=True)))
    for cell, points in zip(split.tolist(), found, strict=True):
        if problem.prior_rows:
            # The mean of a few sampled rows lies far off, and would draw none of the other rows.
            shrinkage = problem.prior_rows / (problem.prior_rows + sizes[cell] / len(points))
            points += shrinkage * (cells.codebook[cell] - points)
        if cells.fixed[cell]:  # it stands in for the piece that is nearest to it
            points = np.delete(points, np.square(points - cells.codebook[cell]).sum(1).argmin(), 0)
        which += [cell] * (not cells.fixed[cell]) + [free.pop() for _ in range(shares[cell] - 1)]
        codewords.append(points)
    return np.array(which, np.int64), np.concatenate(codewords)


def _share_out(counts: Floats, sizes: Ints, spare: int) -> Ints:
    """Return each cell's number of pieces: a spare codeword goes where the pieces are heaviest."""
    shares = np.ones(len(counts), np.int64)
    heap = [(-counts[cell], cell) for cell in np.flatnonzero(sizes > 1).tolist()]
    heapq.heapify(heap)
    while spare and heap:
        cell, spare = heapq.heappop(heap)[1], spare - 1
        shares[cell] += 1
        if shares[cell] < sizes[cell]:
            heapq.heappush(heap, (-counts[cell] / shares[cell], cell))
    return shares


def _drops(cells: VoronoiCells, wanted: int, limit: float, strictness: float) -> Ints:
    """Choose up to `wanted` small cells, whose rows can go elsewhere at the least cost."""
    problem, counts, k = cells.problem, cells.counts, len(cells.codebook)
    small = np.flatnonzero((counts > 0) & (counts <= limit) & ~cells.fixed)
    small = small[np.argsort(counts[small], kind="stable")[: 2 * wanted + 8]]
    if wanted <= 0 or not len(small) or k - len(cells.unused) < 2:
        return small[:0]
    members, losses, start = cells.members(small), np.empty(len(small)), 0
    labels, margins = cells.runners_up(np.concatenate(members), _GROUPS)
    flows = []  # for each, the cells that would take its rows, and how much weight
    for place, rows in enumerate(members):
        own, weights = slice(start, start := start + len(rows)), problem.weights[rows]
        losses[place] = (margins[own] * weights).sum()
        takers, inverse = np.unique(labels[own], return_inverse=True)
        flows.append((takers, np.bincount(inverse, weights)))
    price, filled = strictness * losses.mean() / counts.mean(), counts.copy()

    def cost(place: int) -> float:
        takers, amounts = flows[place]
        overflow = np.clip(filled[takers] + amounts - problem.cap, 0, amounts)
        return float(losses[place] + price * overflow[counts[takers] <= limit].sum())

    heap = sorted((cost(place), place) for place in range(len(small)))
    dropped, count = np.zeros(k, np.bool_), 0
    while heap and count < wanted:
        was, place = heapq.heappop(heap)
        cell, (takers, amounts) = small[place], flows[place]
        # A cell is kept if it takes over much from a dropped one, or would hand much to one.
        if filled[cell] > 1.2 * counts[cell] or amounts[dropped[takers]].sum() > 0.2 * counts[cell]:
            continue
        if (now := cost(place)) > was:
            heapq.heappush(heap, (now, place))
        else:
            filled[takers] += amounts
            dropped[cell], count = True, count + 1
    return np.flatnonzero(dropped)


def _split(rows: Floats, weights: Floats, count: int, column_weights: Floats | None) -> Floats:
    """Return a codeword for each of `count` pieces of equal weight."""
    pieces = equal_pieces(rows, weights, count, column_weights)
    points = np.array([moments(rows[own], weights[own])[0] for own in pieces])
    if count == 2 and (apart := points[1] - points[0]).any():
        # The border lies midway between the two. Shift them, so that it halves the weight.
        axis = apart / np.abs(apart).max() * (1 if column_weights is None else column_weights)
        along = ((rows - points.mean(axis=0)) * axis).sum(axis=1)
        order = np.argsort(along, kind="stable")
        cut = _cut(weights[order], 1, 2)
        points += apart * (along[order[cut - 1 : cut + 1]].mean() / (apart * axis).sum())
    return points


def equal_pieces(
    rows: Floats, weights: Floats, count: int, column_weights: Floats | None
) -> list[Ints]:
    """Return the rows of `count` pieces of equal weight, by cuts across principal axes."""
    if count == 1:
        return [np.arange(len(rows))]
    gaps = scale_columns(rows - moments(rows, weights)[0], column_weights)
    gaps = gaps / (np.abs(gaps).max() or 1)
    along = (gaps * gaps[np.square(gaps).sum(axis=1).argmax()]).sum(axis=1)
    for _ in range(_POWER_STEPS):
        axis = (gaps * (along * (weights / weights.sum()))[:, None]).sum(axis=0)
        along = (gaps * (axis / (np.abs(axis).max() or 1))).sum(axis=1)
    del gaps
    order, few = np.argsort(along, kind="stable"), count // 2
    cut, pieces = _cut(weights[order], few, count), list[Ints]()
    for own, share in ((order[:cut], few), (order[cut:], count - few)):
        if share == 1:
            pieces.append(own)
        else:
            pieces += [
                own[part] for part in equal_pieces(rows[own], weights[own], share, column_weights)
            ]
    return pieces


def _cut(weights: Floats, few: int, pieces: int) -> int:
    """Return how many rows hold `few` of the pieces' weight, with a row or more for each piece."""
    sums = np.cumsum(weights)
    cut = int(np.abs(sums - sums[-1] * few / pieces).argmin()) + 1
    return min(max(cut, few), len(weights) - pieces + few)
