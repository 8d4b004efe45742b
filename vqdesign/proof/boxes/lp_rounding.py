"""LP rounding: turn codewords that are opened in fractions into a whole codebook."""

import numpy as np

from vqdesign.arrays import Floats
from vqdesign.data.hashing import hashes_of
from vqdesign.proof.boxes.ascent import Iterate
from vqdesign.proof.boxes.column_generation import grid_cells
from vqdesign.proof.boxes.coreset import MultilevelCoreset


def opened_cells(coreset: MultilevelCoreset, iterate: Iterate) -> tuple[Floats, Floats, Floats]:
    """Return the points that hold a share of a codeword, their shares, and their cells' radii."""
    live = iterate.opened > 1e-3
    points, savings, masses = coreset.level.tiles.mean_shift(
        iterate.points[live], iterate.multipliers, None, 0
    )
    radii = np.sqrt((savings + 1e-9) / masses.clip(1e-20))
    return points.astype(np.float64), iterate.opened[live], radii


def round_solution(
    coreset: MultilevelCoreset, iterate: Iterate, turn: int
) -> tuple[Floats, Floats]:
    """Return K points whose cells overlap little, and the likeliest places for a codeword.

    Each `turn` weighs the points a little differently.
    """
    points, opened, radii = opened_cells(coreset, iterate)
    _, cluster = np.unique(grid_cells(points, radii / 3), return_inverse=True)
    shares = np.bincount(cluster, opened).astype(np.float64)
    *columns, squares = (
        np.bincount(cluster, opened * x) / shares for x in (*points.T, radii * radii)
    )
    means = np.column_stack(columns)
    hashes = hashes_of(np.column_stack([means, np.full(len(means), turn)]))
    scores, chosen = shares * (1 + (hashes >> 56) / 256), []
    for _ in range(coreset.k):
        chosen.append(best := int(scores.argmax()))
        apart = sum(np.square(column - column[best]) for column in columns)
        scores *= np.square(np.minimum(apart / (squares + squares[best]), 1))
    likely = np.argsort(-shares, kind="stable")[: 4 * coreset.k]
    return coreset.from_units(means[chosen]), coreset.from_units(means[likely])
