"""Turn codewords that are opened in fractions into a whole codebook."""

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.data.hashing import hashes_of
from vqdesign.proof.boxes.ascent import Market
from vqdesign.proof.boxes.ground import Ground
from vqdesign.proof.boxes.netting import grid_cells


def opened_cells(ground: Ground, market: Market) -> tuple[Floats, Floats, Floats]:
    """Return the points that hold a share of a codeword, their shares, and their cells' radii."""
    live = market.opened > 1e-3
    points, gains, masses = ground.level.tiles.climb(market.points[live], market.prices, None, 0)
    radii = np.sqrt((gains + 1e-9) / masses.clip(1e-20))
    return points.astype(np.float64), market.opened[live], radii


def round_off(ground: Ground, market: Market, turn: int) -> tuple[Floats, Floats]:
    """Return K points whose cells overlap little, and the likeliest places for a codeword.

    Each `turn` weighs the points a little differently.
    """
    points, opened, radii = opened_cells(ground, market)
    _, bunch = np.unique(grid_cells(points, radii / 3), return_inverse=True)
    shares = np.bincount(bunch, opened).astype(np.float64)
    *columns, squares = (
        np.bincount(bunch, opened * x) / shares for x in (*points.T, radii * radii)
    )
    means = np.column_stack(columns)
    hashes = hashes_of(np.column_stack([means, np.full(len(means), turn)]))
    scores, chosen = shares * (1 + (hashes >> 56) / 256), []
    for _ in range(ground.k):
        chosen.append(best := int(scores.argmax()))
        apart = sum(np.square(column - column[best]) for column in columns)
        scores *= np.square(np.minimum(apart / (squares + squares[best]), 1))
    likely = np.argsort(-shares, kind="stable")[: 4 * ground.k]
    return ground.from_units(means[chosen]), ground.from_units(means[likely])
