"""A quasi-Monte Carlo sample of a source, for dimensions in which boxes are too coarse.

It is a digitally shifted Sobol sequence, mapped through each axis's quantile function.
"""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from hashlib import shake_128
from typing import NamedTuple

import numpy as np

from vqdesign.arrays import Floats, Indices
from vqdesign.distributions.mixture import Component, Mixture
from vqdesign.distributions.shapes import GAUSSIAN, Shape
from vqdesign.kernels.pool import map_items

_BITS = 24
_BLOCK_BITS = 13


class SobolBlock(NamedTuple):
    """Some points, which `draw` makes, and the weight of each."""

    draw: Callable[[], Floats]
    size: int
    weight: float


def sobol_points(
    source: Mixture, count: int, purpose: str = "train", noise: float = 0.0
) -> tuple[Floats, Floats]:
    """Return the points of `sobol_blocks`, and their weights, which sum to 1."""
    blocks = sobol_blocks(source, count, purpose, noise)
    sizes = [block.size for block in blocks]
    points = np.empty((sum(sizes), source.d * (2 if noise else 1)))
    pairs = list(zip(np.split(points, np.cumsum(sizes)[:-1]), blocks, strict=True))
    map_items(lambda pair: np.copyto(pair[0], pair[1].draw()), pairs)
    return points, np.repeat([block.weight for block in blocks], sizes)


def sobol_blocks(source: Mixture, count: int, purpose: str, noise: float = 0.0) -> list[SobolBlock]:
    """Return at least about `count` points. Sets for different purposes are unrelated.

    With `noise`, each row has the point plus Gaussian noise of that deviation, then the point.
    """
    d, blocks = source.d, []
    # Only the columns of one Sobol set are independent, so the noise takes its later half.
    directions = _directions(2 * d if noise else d, purpose)

    def draw(part: Component, bits: int, first: Indices, steps: Indices) -> Floats:
        places = _spans(first, steps)
        points = part.place(_levels(source.shape, bits).take(places[:, :d]))
        if not noise:
            return points
        return np.hstack([points + noise * _levels(GAUSSIAN, bits).take(places[:, d:]), points])

    for part in source.components:
        bits = max(int(count * part.weight) - 1, 15).bit_length()
        steps = directions[: bits + 1] >> (_BITS - bits)
        inner, outer = steps[1 : _BLOCK_BITS + 1], steps[_BLOCK_BITS + 1 :]
        blocks += [
            SobolBlock(
                partial(draw, part, bits, first, inner), 1 << len(inner), part.weight / 2**bits
            )
            for first in _spans(steps[0], outer)
        ]
    return blocks


@lru_cache(maxsize=16)
def _levels(shape: Shape, bits: int) -> Floats:
    """Return the values that the points take on each axis, each once."""
    values = shape.quantiles((np.arange(1 << bits) + 0.5) / (1 << bits))
    return values * np.sqrt(shape.variance / np.square(values).mean())


def _spans(start: Indices, steps: Indices) -> Indices:
    """Return `start` combined with every subset of `steps`, by exclusive or."""
    points = np.empty((1 << len(steps), len(start)), np.int32)
    points[0] = start
    for bit, step in enumerate(steps):
        np.bitwise_xor(points[: 1 << bit], step, out=points[1 << bit : 2 << bit])
    return points


@cache
def _directions(d: int, purpose: str) -> Indices:
    """Return a first point, then Sobol's direction numbers, whose free bits come from a hash.

    Starting at 0 would put one point far out in the tail of every axis at once.
    """
    noise = np.frombuffer(shake_128(purpose.encode()).digest(4 * d * _BITS), "<u4").reshape(d, -1)
    columns = []
    for polynomial, free in zip(_irreducibles(d), noise.tolist(), strict=True):
        degree = polynomial.bit_length() - 1
        numbers = [free[i] % (2 << i) | 1 for i in range(degree)]
        for i in range(degree, _BITS):
            number = numbers[i - degree]
            for lag in range(1, degree + 1):
                number ^= (polynomial >> (degree - lag) & 1) * numbers[i - lag] << lag
            numbers.append(number)
        scaled = [number << (_BITS - 1 - i) for i, number in enumerate(numbers)]
        columns.append([free[-1] % (1 << _BITS), *scaled])
    return np.array(columns, np.int32).T.copy()


def _irreducibles(count: int) -> list[int]:
    """Return the first irreducible polynomials over GF(2), as bits, leaving out x itself."""

    def divides(factor: int, rest: int) -> bool:
        while (shift := rest.bit_length() - factor.bit_length()) >= 0:
            rest ^= factor << shift
        return rest == 0

    found, polynomial = list[int](), 3
    while len(found) < count:
        if not any(divides(factor, polynomial) for factor in found[:40]):  # enough to degree 15
            found.append(polynomial)
        polynomial += 2
    return found
