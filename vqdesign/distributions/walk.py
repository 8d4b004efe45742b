"""Walk one component's boxes, each with the codewords that may be nearest somewhere in it.

A box that a boundary crosses is halved until little is in doubt, and then shared out by a grid.
"""

import math
from typing import Any

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.distributions.grid import (
    AXES,
    MOST_RIVALS,
    grid_space,
    lay_grid,
    mean_at_corners,
    share_out,
)
from vqdesign.distributions.shapes import DEPTH, HIGH, LOW, MASS, MEAN, VARIANCE
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.simd import unsigned

_GRID_GAIN = 64  # about how many times less doubt a grid leaves


def walk_space(k: int, d: int) -> tuple[Any, ...]:
    """Return the working arrays of `walk`, from `stack` on."""
    height = d * DEPTH + 2
    stack, rivals = np.empty((height, d + 2), np.int64), np.empty((height, k), np.int32)
    held = np.empty((MOST_RIVALS, AXES + 1))
    return stack, rivals, np.empty((6, d)), np.empty(k), held, *grid_space()


@kernel
def walk(
    tree: Floats,
    frame: Floats,
    weight: float,
    words: Floats,
    scores: Floats,
    tolerance: float,
    sums: Floats,
    totals: Floats,
    stack: Ints,
    rivals: Indices,
    box: Floats,
    gaps: Floats,
    held: Floats,
    grid: Floats,
    sizes: Ints,
    lines: Floats,
) -> None:
    """Add each codeword's pull and probability to `sums`; the error, doubt and work to `totals`.

    A row of `stack` is a box's intervals, its row of `rivals` and their number. A row of `scores`
    is linear in the standard coordinates, and least for the nearest codeword.
    """
    d, top = words.shape[1], 0
    means, variances, downs, ups, parts, blames = box[0], box[1], box[2], box[3], box[4], box[5]
    while top >= 0:
        mass, level, count = weight, stack[top, d], stack[top, d + 1]
        for j in range(d):
            node = unsigned(stack[top, j])
            mass *= tree[node, MASS]
            means[j], variances[j], blames[j] = tree[node, MEAN], tree[node, VARIANCE], 0.0
            downs[j], ups[j] = tree[node, LOW] - means[j], tree[node, HIGH] - means[j]
        best, least = unsigned(0), np.inf
        for place in range(count):
            word = unsigned(rivals[level, place])
            value = scores[word, d]
            for j in range(d):
                value += scores[word, j] * means[j]
            gaps[place] = value
            best, least = (word, value) if value < least else (best, least)
        kept, doubt, near = 0, 0.0, rivals[level + 1]
        for place in range(count):
            word, gap = unsigned(rivals[level, place]), gaps[place] - least
            lowest, spread = gap, 0.0
            for j in range(d):
                slope = scores[word, j] - scores[best, j]
                lowest += min(slope * downs[j], slope * ups[j])
                parts[j] = slope * slope * variances[j]
                spread += parts[j]
            near[kept], gaps[kept] = word, gap
            kept += lowest < 0 or word == best
            if lowest < 0 and spread > 0:
                # The most that this rival can save, given the mean, variance and least of its gap.
                root, fall = math.sqrt(gap * gap + spread), gap - lowest
                share = -lowest / (spread + fall * fall) if -lowest < root else 0.5 / (root + gap)
                doubt += share * spread
                for j in range(d):
                    blames[j] += share * parts[j]
        totals[2] += 1 + count // 8
        axis, blame = 0, 0.0
        for j in range(d):
            if blames[j] > blame and stack[top, j] < 1 << DEPTH:
                axis, blame = j, blames[j]
        worth_it = mass * doubt > tolerance and 16 * blame > doubt
        if worth_it and (kept > MOST_RIVALS or mass * doubt > _GRID_GAIN * tolerance):
            stack[top, d], stack[top, d + 1] = level + 1, kept
            stack[top, axis] *= 2
            for j in range(d + 2):
                stack[top + 1, j] = stack[top, j]
            stack[top, axis] += 1
            top += 1
            continue
        if worth_it:
            lay_grid(tree, stack[top, :d], axis, grid, sizes)
            for place in range(kept):
                for j in range(AXES):
                    own = (axis + j) % d
                    held[place, j] = (scores[unsigned(near[place]), own] - scores[best, own]) * (
                        j < d
                    )
                held[place, AXES] = gaps[place]
            least = mean_at_corners(grid, sizes, held, kept, lines)
            doubt = min(doubt, max(share_out(grid, sizes, held, kept, lines) - least, 0.0))
            totals[2] += 2 + kept * (1 + sizes[0, 1] * sizes[0, 2] * sizes[0, 3] // 24)
        else:
            kept, near[0] = 1, best
            for j in range(AXES + 1):
                held[0, j] = j == AXES
        for i in range(d):
            centre = 0.0
            for j in range(d):
                centre += means[j] * frame[j, i]
            error = frame[i, d] * variances[i]
            for place in range(kept):
                word, share, shift = unsigned(near[place]), held[place, AXES], 0.0
                for j in range(d):
                    shift += held[place, j] * frame[axis + j - d * (axis + j >= d), i]
                offset = centre - words[word, i]
                error += (share * offset + 2 * shift) * offset
                sums[word, i] += mass * (share * offset + shift)
            totals[0] += mass * error
        for place in range(kept):
            sums[unsigned(near[place]), d] += mass * held[place, AXES]
        totals[1] += mass * doubt
        top -= 1
