"""Walk down a tree of boxes, with a ceiling on each box's saving.

Halving a box changes one product in each row's term, so a half's terms cost one step and not d.
Their rounding errors add up, so they only rule boxes out: `box_saving` computes the rest afresh.
"""

from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Flags, Floats, Ints
from vqdesign.check.saving import box_saving, narrow, near_part, split, terms_at
from vqdesign.data.rounding import TINY
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.simd import DOUBLE_LANES, aligned_zeros, load, splat, store, total, where_less

_SLOTS = 8
_MANY = 10  # boxes for each dimension, which repay setting columns aside
_MOST_STEPS = 12
# Fresh terms get d + 80 times this share of λ + r² added, which covers that many steps.
_ROUNDING = 2.0**-48


class BoxStack(NamedTuple):
    """The boxes yet to visit. Only the first counts[i] columns of `table` matter to box i."""

    table: Floats
    boxes: Floats
    counts: Ints
    ceilings: Floats  # on each box's saving, and the weight that adds to it
    steps: Ints  # the halvings since each box's terms were fresh
    terms: Floats  # line i % _SLOTS has box i's, if that line's owner is i
    owners: Ints
    term_bounds: Floats
    moves: Ints


def new_stack(table: Floats, box: Floats, height: int) -> BoxStack:
    """Return a stack that holds `box`, with a copy of the columns near it."""
    part = near_part(table, box)
    width, boxes = part.shape[1], np.empty((height, *box.shape))
    boxes[0] = box
    sizes = np.full(height, width), np.full((height, 2), np.inf), np.zeros(height, np.int64)
    terms = aligned_zeros((_SLOTS, width)), np.full(_SLOTS, -1)
    return BoxStack(part, boxes, *sizes, *terms, np.empty(width), np.empty(width + 1, np.int64))


def greatest_saving(table: Floats, box: Floats, splits: Flags) -> float:
    """Return the greatest saving among the leaves of a tree of boxes, before rounding of the sum.

    `splits` lists the tree depth first, lower half first: True where a box is halved.
    """
    height = int(np.cumsum(np.where(splits, 1, -1)).max()) + 2
    return _walk(new_stack(table, box, height), splits)


@kernel
def _walk(stack: BoxStack, splits: Flags) -> float:
    greatest, top = 0.0, 0
    for node in range(len(splits)):
        if splits[node]:
            ahead, pending = node, 1
            while pending and ahead < node + _MANY * stack.boxes.shape[2]:
                ahead, pending = ahead + 1, pending + (1 if splits[ahead] else -1)
            halve(stack, top, pending > 0)
            top += 1
            continue
        if not stack.ceilings[top, 0] <= greatest:
            found, _ = box_saving(stack.table, stack.counts[top], stack.boxes[top])
            greatest = max(greatest, found if found < np.inf else np.inf)
        top -= 1
    return greatest


@kernel
def halve(stack: BoxStack, top: int, many: bool) -> int:
    """Replace box `top` by its upper half, and stack its lower half on that. Returns the passes.

    If `many` boxes lie below it, first set aside the columns that add to none.
    """
    table, boxes, counts, ceilings, steps, terms, owners, term_bounds, moves = stack
    box, count, (lines, width) = boxes[top], counts[top], table.shape
    d, upper, lower, passes = lines - 3, top % _SLOTS * width, (top + 1) % _SLOTS * width, 1
    if many:
        count, passes = narrow(table, count, box, term_bounds, moves), passes + d // 2 + 1
        if count < counts[top]:
            passes += lines
            for slot in range(_SLOTS):
                owners[slot] = -1
    if owners[top % _SLOTS] != top or steps[top] >= _MOST_STEPS:
        share, square = (d + 80) * _ROUNDING, 0.0
        for axis in range(d):
            square += 0.25 * (box[1, axis] - box[0, axis]) * (box[1, axis] - box[0, axis])
        for at in range(0, count, DOUBLE_LANES):
            fresh = terms_at(table, at, box, share * square + TINY)
            store(terms, upper + at, fresh + splat(share) * load(table, d * width + at))
        steps[top], passes = 0, passes + d // 2
    axis = split(boxes, top)
    low, middle, high = boxes[top + 1, 0, axis], box[0, axis], box[1, axis]
    zero = upper_saving = upper_mass = lower_saving = lower_mass = splat(0.0)
    for at in range(0, count, DOUBLE_LANES):
        x, weights = load(table, axis * width + at), load(table, (d + 1) * width + at)
        whole = load(terms, upper + at)
        above = whole - (splat(high) - x) * splat(middle - low)
        below = whole - (x - splat(low)) * splat(high - middle)
        store(terms, upper + at, above)
        store(terms, lower + at, below)
        served = where_less(above, zero, zero, weights)
        upper_saving, upper_mass = upper_saving + served * above, upper_mass + served
        served = where_less(below, zero, zero, weights)
        lower_saving, lower_mass = lower_saving + served * below, lower_mass + served
    ceilings[top, 0], ceilings[top, 1] = total(upper_saving), total(upper_mass)
    ceilings[top + 1, 0], ceilings[top + 1, 1] = total(lower_saving), total(lower_mass)
    counts[top] = counts[top + 1] = count
    steps[top] = steps[top + 1] = steps[top] + 1
    owners[top % _SLOTS], owners[(top + 1) % _SLOTS] = top, top + 1
    return passes
