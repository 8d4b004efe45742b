"""Cover the data with boxes whose savings are at most a level, lowering multipliers where needed.

This is spatial branch and bound on max S(z). A box that is small enough but still saves too much
has the multipliers of its rows lowered by the excess. That costs the bound the excess once, where a
higher level would cost it K times, and it can only lower the savings of the boxes already done.
`check/saving.py` describes boxes and tables.
"""

from dataclasses import dataclass

import numpy as np

from vqdesign.arrays import Flags, Floats, Ints
from vqdesign.check.saving import allowance, box_saving, halves, radius_squared, terms_at
from vqdesign.check.walk import BoxStack, halve, new_stack
from vqdesign.kernels.jit import inline, kernel
from vqdesign.kernels.pool import map_items
from vqdesign.kernels.simd import DOUBLE_LANES, lesser, load, splat, store, where_less

_DEPTH = 4096
_PIECE_ROWS = 2048  # up to 4 dimensions; in more, each row needs far more boxes
_PIECES = 24
_PEAKS = 1024
_PAUSE = 1 << 20
_BOX_WORK = 12  # what halving a box costs beyond its rows, for each line of the table


@dataclass(frozen=True)
class Cover:
    """A tree of boxes for each zone, in turn. `peaks` are places where multipliers were lowered."""

    splits: Flags
    tops: Floats  # the greatest saving left in each zone
    peaks: Floats
    work: int


def cover(table: Floats, zones: list[Floats], levels: Floats, slack: float, budget: float) -> Cover:
    """Halve each zone until each part saves at most its level. Changes the table's multipliers.

    They are lowered where weight × r² is at most `slack`. Past `budget`, the slack grows, and at
    four times that, the search ends with whatever it has.
    """
    plan = [(zone, step) for zone, box in enumerate(zones) for step in _plan(table, box)]
    pieces = [(zone, *step) for zone, step in plan if step is not None]

    def work(piece: tuple[int, Floats, float]) -> tuple[Cover, Floats]:
        zone, box, share = piece
        return _cover_piece(table, box, levels[zone], slack, budget * (share + 1 / len(pieces)))

    results, tops = map_items(work, pieces), np.zeros(len(zones))
    for (zone, box, _), (done, (multipliers, _, numbers)) in zip(pieces, results, strict=True):
        places = box.shape[1], numbers.astype(np.int64)
        table[places] = np.minimum(table[places], multipliers)
        tops[zone] = max(tops[zone], done.tops[0])
    covers = [done for done, _ in results]
    trees = (done.splits for done in covers)
    return Cover(
        np.concatenate([np.ones(1, np.bool_) if step is None else next(trees) for _, step in plan]),
        tops,
        np.concatenate([done.peaks for done in covers]),
        sum(done.work for done in covers) + len(pieces) * (table.shape[1] + 50_000),
    )


def foreseen_work(
    table: Floats, box: Floats, level: float, slack: float, budget: float
) -> tuple[float, int]:
    """Return the work of a cover, going by a few of its pieces, and the work that those took.

    If it would far pass `budget`, the first figure is too low, but still above the budget.
    """
    pieces = [piece for piece in _plan(table, box) if piece is not None]
    shares = np.cumsum([share for _, share in pieces])
    tried = [pieces[place] for place in np.unique((shares / shares[-1]).searchsorted([0.3, 0.7]))]
    share = sum(share for _, share in tried) / shares[-1]
    allowed = budget * share / len(tried)
    covers = map_items(lambda piece: _cover_piece(table, piece[0], level, slack, allowed), tried)
    work = sum(done.work for done, _ in covers)
    return work / share, work


def _cover_piece(
    table: Floats, box: Floats, level: float, slack: float, budget: float
) -> tuple[Cover, Floats]:
    """Return the cover, and the multiplier, weight and number of each row that it lowered."""
    stack, d = new_stack(table, box, _DEPTH), box.shape[1]
    peaks, counters = np.zeros((_PEAKS, d + 1)), np.zeros(2, np.int64)
    part, chunks, height, top = stack.table, [], 1, 0.0
    while height:
        splits, overrun = np.empty(1 << 14, np.bool_), max(counters[0] / budget, 1.0)
        allowed = slack * overrun * overrun if overrun < 4 else np.inf
        used, height, found = _grow(stack, level, allowed, height, splits, peaks, counters)
        chunks.append(splits[:used])
        top = max(top, found)
    done = Cover(
        np.concatenate(chunks), np.array([top]), peaks[peaks[:, d] > 0, :d], int(counters[0])
    )
    multipliers, weights, numbers = part[d:]
    return done, part[
        d:, np.flatnonzero((multipliers < table[d, numbers.astype(int)]) & (weights > 0))
    ]


def _plan(table: Floats, box: Floats) -> list[tuple[Floats, float] | None]:
    """Return the top of the tree, depth first: None for a split, else a box and its share."""
    d = box.shape[1]
    step = max(table.shape[1] // 512, 1)
    sample = table[:d, ::step].T
    most = max(len(sample) / _PIECES * 2, _PIECE_ROWS / 4 ** min(max(d - 4, 0), 4) / step)
    plan: list[tuple[Floats, float] | None] = []
    pending = [(box, sample[((sample >= box[0]) & (sample <= box[1])).all(axis=1)])]
    while pending:
        part, rows = pending.pop()
        if len(rows) <= most or len(plan) > 8 * _PIECES:
            plan.append((part, len(rows) / len(sample)))
            continue
        lower, upper = halves(part)
        first = (rows <= lower[1]).all(axis=1)
        plan.append(None)
        pending += [(upper, rows[~first]), (lower, rows[first])]
    return plan


@inline
def _lower_multipliers(table: Floats, count: int, box: Floats, cut: float) -> None:
    zero, most, spare = splat(0.0), splat(cut), allowance(box)
    for at in range(0, count, DOUBLE_LANES):
        terms, place = terms_at(table, at, box, spare), box.shape[1] * table.shape[1] + at
        multipliers = load(table, place) - where_less(terms, zero, zero, lesser(terms, most))
        store(table, place, where_less(multipliers, zero, zero, multipliers))


@kernel
def _grow(
    stack: BoxStack,
    level: float,
    slack: float,
    height: int,
    splits: Flags,
    peaks: Floats,
    counters: Ints,
) -> tuple[int, int, float]:
    """Go on depth first for a while. `counters` has the work, and how often it lowered multipliers.

    Returns the splits made, the boxes still stacked, and the greatest saving of a leaf.
    """
    table, boxes = stack.table, stack.boxes
    used, greatest, d, pause = 0, 0.0, boxes.shape[2], counters[0] + _PAUSE
    while height and used < len(splits) and counters[0] < pause:
        top = height - 1
        box, count, square = boxes[top], stack.counts[top], radius_squared(boxes[top])
        found, mass = stack.ceilings[top, 0], stack.ceilings[top, 1]
        # A ceiling knows nothing of the cuts since it was found.
        if not found <= level and not (slack < mass * square < np.inf and height < len(boxes)):
            found, mass = box_saving(table, count, box)
            counters[0] += count * (d + 4) // 32
        looseness = mass * square
        splits[used] = found > level and looseness > slack and height < len(boxes)
        if splits[used]:
            many = looseness > 6 * slack and found - level > 0.25 * looseness
            counters[0] += count * halve(stack, top, many) // 4 + _BOX_WORK * len(table)
            height += 1
        else:
            if found > level:
                slot = counters[1] // 4 % len(peaks)
                counters[1] += 1
                if found - level > peaks[slot, d]:
                    peaks[slot, d] = found - level
                    for axis in range(d):
                        peaks[slot, axis] = 0.5 * (box[0, axis] + box[1, axis])
            for _ in range(6):
                if found > level and mass > 0:
                    _lower_multipliers(
                        table, count, box, (1.1 * (found - level) + 0.02 * slack) / mass
                    )
                    found, mass = box_saving(table, count, box)
                    counters[0] += count * (d + 4) // 16
            greatest = max(greatest, found)
            height -= 1
        used += 1
    return used, height, greatest
