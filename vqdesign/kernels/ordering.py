"""The order in which codewords and chosen rows are listed."""

import numpy as np

from vqdesign.arrays import Floats, Ints


def lexicographic(rows: Floats) -> Ints:
    """Return the stable order of the rows, by their first value, then their second, and so on."""
    order = np.argsort(rows[:, 0], kind="stable")
    if (equal := np.diff(rows[order, 0]) == 0).any():  # only those rows need their other values
        tied = np.append(equal, False) | np.append(False, equal)
        order[tied] = order[tied][np.lexsort(rows[order[tied]].T[::-1])]
    return order
