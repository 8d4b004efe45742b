"""Directed rounding: turn a computed float into a rigorous bound. docs/proof.md has the margins."""

import math

from vqdesign.arrays import Floats

# More than underflow can take from one operation, or from a sum of 10²⁰ of them.
TINY = 1e-300


def margin(steps: int) -> float:
    """Return twice the relative error that `steps` + 2 roundings of float64 can add up to."""
    return (steps + 2) * 2.0**-52


def above(value: float, steps: int) -> float:
    """Return an upper bound on a non-negative quantity that `steps` roundings made `value`."""
    return value * (1 + margin(steps)) + TINY


def below(value: float, steps: int) -> float:
    """Return a lower bound on a non-negative quantity that `steps` roundings made `value`."""
    return max(value * (1 - margin(steps)) - TINY, 0.0)


def underflow(column_weights: Floats | None, total_weight: float) -> float:
    """Return more than underflow can take from a mean of weighted squared errors."""
    largest = 1 if column_weights is None else max(float(column_weights.max()), 1)
    return TINY * largest + TINY / total_weight


def bound_before_moving(least: float, moved: float) -> float:
    """Turn a lower bound on the error of perturbed vectors into one on the originals'.

    `moved` is the weighted sum of the squared perturbations. By the triangle inequality, the root
    of any codebook's error changes by at most its root.
    """
    root = below(below(math.sqrt(least), 1) - above(math.sqrt(moved), 1), 1)
    return below(root * root, 1)


def ceiling_before_moving(most: float, moved: float) -> float:
    """As `bound_before_moving`, for an upper bound."""
    root = math.sqrt(most) + math.sqrt(moved)
    return above(root * root, 6)
