"""The exact optimum of tiny sets, in rational arithmetic. Shares no code with the package."""

from fractions import Fraction
from functools import cache


def cells(rows, weights):
    """Return the (centroid, weighted SSE) of every non-empty subset of the rows, by bit mask."""
    points = [[Fraction(float(value)) for value in row] for row in rows]
    masses = [Fraction(float(weight)) for weight in weights]
    moments = {0: (0, [0] * len(points[0]), 0)}
    found = {}
    for subset in range(1, 1 << len(points)):
        last = subset.bit_length() - 1
        mass, first, second = moments[subset ^ (1 << last)]
        mass += masses[last]
        first = [total + masses[last] * x for total, x in zip(first, points[last], strict=True)]
        second += masses[last] * sum(x * x for x in points[last])
        moments[subset] = mass, first, second
        found[subset] = [x / mass for x in first], second - sum(x * x for x in first) / mass
    return found


def partitions(n, k):
    """Yield every way to cut n rows into at most k non-empty cells, as tuples of bit masks."""

    def extend(row, made):
        if row == n:
            yield made
            return
        for cell in range(len(made)):
            yield from extend(row + 1, (*made[:cell], made[cell] | 1 << row, *made[cell + 1 :]))
        if len(made) < k:
            yield from extend(row + 1, (*made, 1 << row))

    return extend(0, ())


def optimum(rows, weights, k):
    """Return the least weighted SSE of `k` codewords. Weights are positive; up to about 11 rows."""
    sse = {subset: error for subset, (_, error) in cells(rows, weights).items()}

    @cache
    def least(left, words):
        if words == 1 or not left:
            return sse.get(left, Fraction(0))
        lowest = left & -left  # this row is in some cell: try each
        best, others = sse[left], left ^ lowest
        part = others
        while part:
            best = min(best, sse[left ^ part] + least(part, words - 1))
            part = (part - 1) & others
        return best

    return least((1 << len(rows)) - 1, k)


def sse(rows, weights, codebook):
    """Return the weighted SSE of `codebook`, exactly."""
    return sum(
        Fraction(float(weight))
        * min(
            sum(
                (Fraction(float(x)) - Fraction(float(c))) ** 2
                for x, c in zip(row, word, strict=True)
            )
            for word in codebook
        )
        for row, weight in zip(rows, weights, strict=True)
    )
