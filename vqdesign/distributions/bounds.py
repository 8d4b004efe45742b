"""A lower bound on a source's distortion, from a bound on the corners of a grid.

Share each vector among the corners of its box, so that their mean is the vector. That adds a known
variance σ to its squared distance from every codeword and so, by Jensen's inequality, at most σ to
the least of them. So the source's optimum Δ is at least the corners' Δ less σ. docs/sources.md
derives the margins.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from vqdesign.arrays import Floats, Ints
from vqdesign.check.step import Step, is_array, require
from vqdesign.data.dataset import Dataset
from vqdesign.data.rounding import above, below, bound_before_moving
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.distributions.measurement import mean_square
from vqdesign.distributions.shapes import ERROR, Shape
from vqdesign.distributions.source import Source
from vqdesign.errors import SOURCE, InputError

MOST_CORNERS = 1 << 23
_LEAST_GAP = 1e-12
_LEAST_WEIGHT = 1e-100  # a product of shares above this has not underflowed


@dataclass(frozen=True)
class Corners:
    """The corners of each component's grid, their weights, and the variance that sharing adds."""

    rows: Floats
    weights: Floats
    added: float

    def training_set(self, kept: NDArray[np.uint8]) -> TrainingSet:
        """Return the corners that are set in these packed bits. Leaving any out only lowers Δ."""
        require(is_array(kept, np.uint8, (-(-len(self.rows) // 8),)), "a bit for each corner")
        chosen = np.unpackbits(kept)[: len(self.rows)].view(np.bool_)
        require(chosen.any() and self.weights[chosen].min() > _LEAST_WEIGHT, "corners with weight")
        return training_set(self.rows[chosen], self.weights[chosen])

    def source_bound(self, source: Source, sse: float) -> float:
        """Turn a lower bound on the corners' weighted SSE into one on the source's distortion."""
        d, parts = source.d, source.components
        sizes = [np.abs(p.mean).sum() + source.shape.cutoff * d * p.scales.sum() for p in parts]
        roundings = [(d + 2) * 2.0**-52 * float(size) for size in sizes]
        sse = below(sse * (1 - (d + 1) * ERROR), len(self.rows))
        sse = bound_before_moving(sse, mean_square(source, roundings))
        least = below(sse - above(self.added * (1 + 2 * ERROR), len(self.rows)), 1)
        return bound_before_moving(
            least, mean_square(source, [part.rounding_error for part in parts])
        )


def corners(source: Source, knots: Floats, sizes: Ints) -> Corners:
    """Lay a grid on each component. `knots` lists sizes[c, j] standard places for each axis."""
    d, parts = source.d, source.components
    require(is_array(sizes, np.int64, (len(parts), d)) and sizes.min() >= 2, "a grid's sizes")
    require(sizes.astype(float).prod(axis=1).sum() <= MOST_CORNERS, "a smaller grid")
    require(is_array(knots, np.float64, (int(sizes.sum()),)), "a grid's knots")
    lines = np.split(knots, np.cumsum(sizes)[:-1])
    rows, weights, added = [], [], 0.0
    for place, part in enumerate(parts):
        own = lines[place * d : (place + 1) * d]
        shares, spreads = zip(*(knot_weights(source.shape, line) for line in own), strict=True)
        rows.append(part.place(np.stack(np.meshgrid(*own, indexing="ij"), -1).reshape(-1, d)))
        weights.append(part.weight * reduce(np.multiply.outer, shares).ravel())
        added += part.weight * float((part.squared_steps * spreads).sum())
    return Corners(np.vstack(rows), np.concatenate(weights), added)


def knot_weights(shape: Shape, knots: Floats) -> tuple[Floats, float]:
    """Return each knot's share of the probability between the knots, and the variance added."""
    require((np.abs(knots) <= shape.cutoff).all(), "knots within the source's reach")
    require(((widths := np.diff(knots)) >= _LEAST_GAP).all(), "ascending knots")
    found = shape.integrate(knots[:-1], knots[1:])
    slopes = found.masses / widths
    shares = np.append(slopes * found.below_high, 0) + np.append(0, slopes * found.above_low)
    spreads = found.masses * (found.above_low * found.below_high - found.variances)
    return shares, float(spreads.sum())


@dataclass(frozen=True)
class CornerBound(Step, kind="corners"):
    """`inner` bounds the `kept` corners of the grid that `knots` and `sizes` describe."""

    knots: Floats
    sizes: Ints
    kept: NDArray[np.uint8]
    inner: Step

    for_distribution = True

    def distortion_bound(self, data: Dataset, k: int) -> float:
        if not isinstance(data, Source):
            raise InputError(f"its proof is for a distribution, not for vectors; give its {SOURCE}")
        return self.source_bound(data, k)

    def source_bound(self, source: Source, k: int) -> float:
        """Return a lower bound on the distortion of any k codewords."""
        require(isinstance(self.inner, Step), "a bound on the corners")
        grid = corners(source, self.knots, self.sizes)
        data = grid.training_set(self.kept)
        return grid.source_bound(source, self.inner.bound(data.rows, data.weights, k))
