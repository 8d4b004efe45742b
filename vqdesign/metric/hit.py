"""ε-nets of ranges (Haussler and Welzl): a sample that meets every range of enough weight."""

from bisect import bisect_left
from decimal import Context, Decimal, localcontext

import numpy as np

from vqdesign.arrays import Floats, Ints
from vqdesign.metric.draws import uniform_draws

# The VC dimension of each family in d dimensions. Boxes are parallel to the axes.
VC_DIMENSIONS = {"halfspaces": lambda d: d + 1, "balls": lambda d: d + 1, "boxes": lambda d: 2 * d}


def draws_needed(vc: int, mass: float, delta: float) -> int:
    """Return the least m ≥ 8 vc ÷ mass with 2 (2em ÷ vc)^vc exp(−mass × m ÷ 4) ≤ delta.

    That bounds the chance that m independent draws miss a heavy range: Shalev-Shwartz and
    Ben-David, Understanding Machine Learning, proof of Theorem 28.3.
    """
    with localcontext(Context(prec=30)):  # decimal logarithms are the same on every machine
        share, allowed = Decimal(mass), (Decimal(delta) / 2).ln()

        def enough(m: int) -> bool:
            return vc * ((Decimal(2 * m) / vc).ln() + 1) - share * m / 4 <= allowed

        least = most = int(8 * vc / share) + 1
        while not enough(most):
            most *= 2
        return least + bisect_left(range(least, most), True, key=enough)


def hitting_set(rows: Floats, weights: Floats, draws: int, seed: int) -> Ints:
    """Return the distinct rows among `draws` draws by weight, or all rows if they are no more."""
    if draws >= len(rows):
        return np.arange(len(rows))
    ends = np.cumsum(weights)
    return np.unique(
        np.searchsorted(ends[:-1], uniform_draws(rows, seed, draws) * ends[-1], "right")
    )
