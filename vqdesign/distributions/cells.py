"""Cut a source into fine cells, each with its exact probability, centroid and distortion."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vqdesign.arrays import Floats, Ints
from vqdesign.distributions.line import intervals, support
from vqdesign.distributions.mixture import BOX_LIMITS, Mixture
from vqdesign.distributions.shapes import DEPTH, MASS, MEAN, VARIANCE
from vqdesign.distributions.sobol import sobol_points
from vqdesign.errors import InputError, option

MOST_CELLS = 1 << 22


@dataclass(frozen=True)
class SourceCells:
    """`weights` sum to 1, and `distortions` are the cells' parts of the distortion per vector."""

    centroids: Floats
    weights: Floats
    distortions: Floats


def fine_cells(source: Mixture, count: int) -> SourceCells:
    """Return about `count` cells; where boxes are too coarse, points with no inner distortion."""
    if source.d in BOX_LIMITS:
        return box_cells(source, count)
    points, weights = sobol_points(source, count)
    return SourceCells(points, weights, np.zeros(len(weights)))


def box_cells(source: Mixture, count: int, limit: float = np.inf) -> SourceCells:
    """Halve the worst boxes until there are `count`, and none has a distortion above `limit`.

    For d = 1 they are ascending intervals. Otherwise each component has its own, in its own axes.
    """
    if source.d == 1:
        edges = line_edges(source, count, limit)
        weights, centroids, distortions = intervals(source, edges[:-1], edges[1:])
        kept = weights > 0
        return SourceCells(centroids[kept, None], weights[kept], distortions[kept])
    tree, parts = source.shape.tree, source.components
    squared_steps = np.array([p.squared_steps for p in parts])
    shares = np.array([p.weight for p in parts])

    def moments(boxes: Ints) -> tuple[Floats, Floats]:
        """A box is its component, then its interval on each axis."""
        masses = shares[boxes[:, 0]]
        for nodes in boxes.T[1:]:
            masses = masses * tree[nodes, MASS]
        return masses, masses[:, None] * squared_steps[boxes[:, 0]] * tree[boxes[:, 1:], VARIANCE]

    def divisible(boxes: Ints) -> Floats:
        return moments(boxes)[1] * (boxes[:, 1:] < 2**DEPTH)

    def halve(boxes: Ints) -> tuple[Ints, Floats]:
        axes = np.repeat(divisible(boxes).argmax(axis=1) + 1, 2)
        halves, places = np.repeat(boxes, 2, axis=0), np.arange(len(axes))
        halves[places, axes] = 2 * halves[places, axes] + places % 2
        return halves, divisible(halves).sum(axis=1)

    roots = np.column_stack([np.arange(len(parts)), np.ones((len(parts), source.d), np.int64)])
    boxes = _refine(roots, divisible(roots).sum(axis=1), halve, count, limit)
    boxes = boxes[np.argsort(boxes[:, 0], kind="stable")]
    own = np.split(boxes[:, 1:], np.searchsorted(boxes[:, 0], np.arange(1, len(parts))))
    places = [part.place(tree[nodes, MEAN]) for part, nodes in zip(parts, own, strict=True)]
    weights, spreads = moments(boxes)
    return SourceCells(np.vstack(places), weights, spreads.sum(axis=1))


def line_edges(source: Mixture, count: int, limit: float = np.inf) -> Floats:
    """Return the ascending ends of the intervals that `box_cells` gives for d = 1."""

    def halve(spans: Floats) -> tuple[Floats, Floats]:
        halves = np.repeat(spans, 2, axis=0)
        halves[::2, 1] = halves[1::2, 0] = intervals(source, *spans.T)[1].clip(*spans.T)
        return halves, intervals(source, *halves.T)[2]

    whole = np.array([support(source)])
    return np.unique(_refine(whole, np.array([source.variance]), halve, count, limit))


def _refine(
    cells: np.ndarray,
    errors: Floats,
    halve: Callable[[np.ndarray], tuple[np.ndarray, Floats]],
    count: int,
    limit: float,
) -> np.ndarray:
    """Halve cells in rounds. Equal cells are halved together, which keeps any symmetry."""
    while (worst := errors.max()) > (limit if len(cells) >= count else 0):
        due = errors > limit
        if len(cells) < count:
            last = max(len(cells) * 2 - count, 0)
            due |= errors >= max(worst / 3, np.partition(errors, last)[last]) * (1 - 1e-9)
        halves, their_errors = halve(cells[due])
        cells = np.concatenate([cells[~due], halves])
        errors = np.append(errors[~due], their_errors)
        if len(cells) > 2 * MOST_CELLS:
            raise InputError(
                f"that needs over {2 * MOST_CELLS:,} cells; use a larger {option('epsilon')}"
            )
    return cells
