"""Walk one component's boxes depth first, each with the codewords that may be nearest in it.

This is the filtering algorithm of Kanungo et al., on a density in place of points. A box with one
candidate is done. Any other is halved until its error bound is small, and then `subboxes.py` shares
it among its candidates. A candidate's gap is its squared distance less that of the codeword nearest
the box's mean. It is linear over the box.
"""

import math
from typing import Any

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.distributions.shapes import DEPTH, HIGH, LOW, MASS, MEAN, VARIANCE
from vqdesign.distributions.subboxes import (
    AXES,
    MOST_CANDIDATES,
    assign_subboxes,
    cut_subboxes,
    mean_at_corners,
    subbox_scratch,
)
from vqdesign.kernels.jit import kernel
from vqdesign.kernels.simd import unsigned

_GRID_GAIN = 64  # about how many times smaller sub-boxes make the error bound


def walk_scratch(k: int, d: int) -> tuple[Any, ...]:
    """Return the working arrays of `walk`, from `stack` on."""
    height = d * DEPTH + 2
    stack, candidates = np.empty((height, d + 2), np.int64), np.empty((height, k), np.int32)
    held = np.empty((MOST_CANDIDATES, AXES + 1))
    return stack, candidates, np.empty((6, d)), np.empty(k), held, *subbox_scratch()


@kernel
def walk(
    tree: Floats,
    frame: Floats,
    weight: float,
    codewords: Floats,
    scores: Floats,
    tolerance: float,
    sums: Floats,
    totals: Floats,
    stack: Ints,
    candidates: Indices,
    box: Floats,
    gaps: Floats,
    held: Floats,
    grid: Floats,
    sizes: Ints,
    lines: Floats,
) -> None:
    """Add each codeword's residual sum and probability to `sums`, which is (K, d + 1).

    `totals` gets the distortion, its error bound and the work. `tree` is `Shape.tree`, and a row of
    `frame` is one of the component's steps and its squared length. `codewords` are relative to the
    component's mean. A row of `scores` is a linear function of the standard coordinates, which is
    least for the nearest codeword. A row of `stack` is a box's interval on each axis, its row of
    `candidates`, and their number.
    """
    d, top = codewords.shape[1], 0
    means, variances, downs, ups, parts, axis_bounds = (
        box[0],
        box[1],
        box[2],
        box[3],
        box[4],
        box[5],
    )
    while top >= 0:
        mass, level, count = weight, stack[top, d], stack[top, d + 1]
        for j in range(d):
            node = unsigned(stack[top, j])
            mass *= tree[node, MASS]
            means[j], variances[j], axis_bounds[j] = tree[node, MEAN], tree[node, VARIANCE], 0.0
            downs[j], ups[j] = tree[node, LOW] - means[j], tree[node, HIGH] - means[j]
        best, least = unsigned(0), np.inf
        for place in range(count):
            codeword = unsigned(candidates[level, place])
            value = scores[codeword, d]
            for j in range(d):
                value += scores[codeword, j] * means[j]
            gaps[place] = value
            best, least = (codeword, value) if value < least else (best, least)
        kept, error_bound, near = 0, 0.0, candidates[level + 1]
        for place in range(count):
            codeword, gap = unsigned(candidates[level, place]), gaps[place] - least
            lowest, spread = gap, 0.0
            for j in range(d):
                slope = scores[codeword, j] - scores[best, j]
                lowest += min(slope * downs[j], slope * ups[j])
                parts[j] = slope * slope * variances[j]
                spread += parts[j]
            near[kept], gaps[kept] = codeword, gap
            kept += lowest < 0 or codeword == best
            if lowest < 0 and spread > 0:
                # The most that it can save, given the mean, variance and minimum of its gap.
                root, fall = math.sqrt(gap * gap + spread), gap - lowest
                share = -lowest / (spread + fall * fall) if -lowest < root else 0.5 / (root + gap)
                error_bound += share * spread
                for j in range(d):
                    axis_bounds[j] += share * parts[j]
        totals[2] += 1 + count // 8
        axis, axis_bound = 0, 0.0
        for j in range(d):
            if axis_bounds[j] > axis_bound and stack[top, j] < 1 << DEPTH:
                axis, axis_bound = j, axis_bounds[j]
        worth_it = mass * error_bound > tolerance and 16 * axis_bound > error_bound
        if worth_it and (kept > MOST_CANDIDATES or mass * error_bound > _GRID_GAIN * tolerance):
            stack[top, d], stack[top, d + 1] = level + 1, kept
            stack[top, axis] *= 2
            for j in range(d + 2):
                stack[top + 1, j] = stack[top, j]
            stack[top, axis] += 1
            top += 1
            continue
        if worth_it:
            cut_subboxes(tree, stack[top, :d], axis, grid, sizes)
            for place in range(kept):
                for j in range(AXES):
                    own = (axis + j) % d
                    held[place, j] = (scores[unsigned(near[place]), own] - scores[best, own]) * (
                        j < d
                    )
                held[place, AXES] = gaps[place]
            least = mean_at_corners(grid, sizes, held, kept, lines)
            error_bound = min(
                error_bound, max(assign_subboxes(grid, sizes, held, kept, lines) - least, 0.0)
            )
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
                codeword, share, shift = unsigned(near[place]), held[place, AXES], 0.0
                for j in range(d):
                    shift += held[place, j] * frame[axis + j - d * (axis + j >= d), i]
                offset = centre - codewords[codeword, i]
                error += (share * offset + 2 * shift) * offset
                sums[codeword, i] += mass * (share * offset + shift)
            totals[0] += mass * error
        for place in range(kept):
            sums[unsigned(near[place]), d] += mass * held[place, AXES]
        totals[1] += mass * error_bound
        top -= 1
