from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.shapes import squares
from tests.support.weighted_sets import (
    assert_least_cost,
    cells_of,
    error_of,
    net_and_reduced,
    weighted_sets,
)
from vqdesign.data.training import training_set
from vqdesign.metric.boxtree import box_tree
from vqdesign.paper.clouds import distance_set, unit_cloud
from vqdesign.paper.exhaustive.codebook import exhaustive
from vqdesign.paper.net import net
from vqdesign.paper.reduce import reduce
from vqdesign.paper.snap import snap

REDUCTION = 5  # Theorem 5's constant, as docs/paper.md states it


def coarse_net(data, epsilon):
    """The net of three of the rows: small enough to list, and far from most of the others."""
    few = training_set(data.rows[[0, len(data.rows) // 2, -1]])
    return net(cells_of(few, 1, epsilon), epsilon)


def eta(rows, built):
    tree = box_tree(built.points)
    return snap(rows, built.points, tree, distance_set(built.points), built.epsilon)


@settings(max_examples=20)
@given(weighted_sets(12, 20))
def test_eta_matches_a_listing_of_the_clouds_about_the_net(data):
    epsilon = [0.3, 0.7, 1.0][data.d - 1]
    built = coarse_net(data, epsilon)
    cloud, distances = unit_cloud(data.d, epsilon), distance_set(built.points)
    clouds = [(built.points[:, None] + scale * cloud).reshape(-1, data.d) for scale in distances]
    listed = np.vstack([built.points, *clouds])
    penalties = np.repeat([0, *epsilon * distances], [len(built.points), *map(len, clouds)])
    assert_least_cost(data.rows, eta(data.rows, built), listed, penalties)


def test_rows_that_meet_are_merged_with_their_weights():
    rng = np.random.default_rng(0)
    data = training_set(rng.normal(size=(3000, 1)), rng.integers(1, 5, 3000))
    built, reduced = net_and_reduced(data, 1, 0.9)
    expected = Counter()
    for moved, weight in zip(eta(data.rows, built)[:, 0], data.weights, strict=True):
        expected[moved] += weight
    assert len(reduced.rows) < len(data.rows) / 2
    assert list(zip(reduced.rows[:, 0], reduced.weights, strict=True)) == sorted(expected.items())


@settings(max_examples=12)
@given(weighted_sets(20, 40))
def test_theorem_5_no_row_changes_the_comparison_of_two_net_points_by_much(data):
    built, rng = coarse_net(data, 0.1), np.random.default_rng(0)
    for row, moved in zip(data.rows[::4], eta(data.rows[::4].copy(), built), strict=True):
        near = np.argpartition(squares(row[None], built.points)[0], 8)[:8]
        words = built.points[np.append(near, rng.integers(len(built.points), size=8))]
        before, after = squares(np.array([row, moved]), words)
        change = np.subtract.outer(before - after, before - after)
        assert (change <= REDUCTION * 0.1 * np.add.outer(before, before)).all()


@settings(max_examples=12)
@given(weighted_sets(30, 300), st.integers(1, 3))
def test_theorem_5_the_best_codebook_of_the_reduced_set_is_good_for_the_rows(data, k):
    built = coarse_net(data, 0.1) if data.d > 1 else net(cells_of(data, k, 0.1), 0.1)
    by_reduced = exhaustive(data, built, reduce(data, built), k)
    by_rows = exhaustive(data, built, data, k)
    assert error_of(data, by_reduced) <= (1 + REDUCTION * 0.1) * error_of(data, by_rows)


def test_k_distinct_rows_are_their_own_net_and_reduced_set():
    data = training_set([[0, 0], [0, 1], [0, 0]])
    built, reduced = net_and_reduced(data, 2, 0.1)
    assert built.points.tolist() == reduced.rows.tolist() == [[0, 0], [0, 1]]
    assert reduced.weights == pytest.approx([2, 1])
