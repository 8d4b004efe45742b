from fractions import Fraction

import numpy as np
import pytest

from vqdesign.check.boxes import bounding_box
from vqdesign.check.saving import halves, make_table
from vqdesign.check.walk import greatest_saving, halve, new_stack


def naive_gain(rows, weights, prices, box):
    """Σ w (λ + r² − |x − centre|²)₊ over every row, exactly."""
    sides = [(Fraction(low), Fraction(high)) for low, high in box.T]
    radius = sum((high - low) ** 2 / 4 for low, high in sides)
    gaps = [
        sum(
            (Fraction(x) - (low + high) / 2) ** 2 for x, (low, high) in zip(row, sides, strict=True)
        )
        for row in rows
    ]
    terms = zip(weights, prices, gaps, strict=True)
    return sum(Fraction(w) * max(Fraction(price) + radius - gap, 0) for w, price, gap in terms)


def random_tree(box, depth, rng):
    """Return a tree's splits and its leaves."""
    if depth == 0 or (depth < 4 and rng.random() < 0.3):
        return [False], [box]
    lower, upper = (random_tree(half, depth - 1, rng) for half in halves(box))
    return [True, *lower[0], *upper[0]], lower[1] + upper[1]


@pytest.mark.parametrize("d", [1, 2, 3, 5])
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e13, 1), (0, 1e-95), (3, 1e95)])
def test_the_greatest_saving_is_the_exact_one_rounded_up(d, offset, scale):
    rng = np.random.default_rng(d)
    rows, weights = (rng.normal(size=(45, d)) + offset) * scale, rng.uniform(0.1, 9, 45)
    prices = rng.exponential(0.2, 45) * scale**2
    splits, leaves = random_tree(bounding_box(rows), 6, rng)
    found = greatest_saving(make_table(rows, weights, prices), bounding_box(rows), np.array(splits))
    exact = max(naive_gain(rows, weights, prices, leaf) for leaf in leaves)
    assert exact <= found <= exact * (1 + 1e-12)


@pytest.mark.parametrize("d", [1, 2, 5])
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (4e15, 1), (0, 1e-95), (3, 1e95)])
def test_every_ceiling_on_a_long_walk_is_just_above_the_exact_saving(d, offset, scale):
    rng = np.random.default_rng(d)
    rows = (rng.normal(size=(21, d)) * 3.0 ** np.arange(d) + offset) * scale
    weights, prices = rng.uniform(0.1, 9, 21), rng.exponential(4, 21) * scale**2
    stack, top = new_stack(make_table(rows, weights, prices), bounding_box(rows), 200), 0
    for _ in range(120):
        halve(stack, top, rng.random() < 0.15)
        for place in (top, top + 1):
            exact = naive_gain(rows, weights, prices, stack.boxes[place])
            above = Fraction(stack.ceilings[place, 0] * (1 + 1e-14)) - exact
            assert (
                0
                <= above
                <= 1e-11 * weights.sum() * np.square(np.ptp(rows, axis=0)).sum()
                + 1e-10 * weights @ prices
            )
        top = max(top + rng.choice([1, 1, 1, 1, 1, 0, 0, 0, -4]), 0)


@pytest.mark.parametrize("n", [3, 9, 30, 200])
def test_no_leaf_of_a_deep_tree_is_passed_over(n):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        rows, weights, prices = rng.normal(size=(n, 2)), rng.random(n), rng.exponential(0.1, n)
        splits, leaves = random_tree(bounding_box(rows), 8, rng)
        low, high = np.array(leaves).transpose(1, 0, 2)[:, :, None]
        naive = (prices + ((rows - low) * (high - rows)).sum(axis=2)).clip(0) @ weights
        table = make_table(rows, weights, prices)
        found = greatest_saving(table, bounding_box(rows), np.array(splits))
        assert found == pytest.approx(naive.max(), rel=1e-12)


def test_a_row_beyond_its_multiplier_from_the_box_is_dropped_only_if_no_part_needs_it():
    # The first row is farther than √λ from the box, and its term there is still positive.
    rows, prices = np.array([[-1.0, 0.0], [1.0, 2.0]]), np.array([0.81, 10.0])
    box = np.array([[-0.1, -1.1], [0.1, 1.1]])
    found = greatest_saving(make_table(rows, np.ones(2), prices), box, np.array([False]))
    assert found == pytest.approx(1.03 + 6.22)


def test_halves_cut_the_longest_side():
    lower, upper = halves(np.array([[0.0, 2.0], [3.0, 6.0]]))
    assert (lower.tolist(), upper.tolist()) == ([[0, 2], [3, 4]], [[0, 4], [3, 6]])
