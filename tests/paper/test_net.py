import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.shapes import squares
from tests.support.weighted_sets import assert_least_cost, cells_of, weighted_sets
from vqdesign.data.training import training_set
from vqdesign.paper.clouds import (
    GREEDY_POINTS,
    cloud_size,
    directions,
    distance_set,
    unit_cloud,
)
from vqdesign.paper.net import PaperNet, in_region, net, zeta

# The constants that docs/paper.md states.
ADDITIVE = 4
MULTIPLICATIVE = 7
SMALL_EPSILONS = st.sampled_from([0.1, 0.05])


def assert_covers(points, distances):
    assert len(distances) < len(points)
    for i in range(1, len(points), 1 + len(points) // 200):
        ratios = np.sqrt(squares(points[:i], points[i : i + 1])) / distances
        assert np.maximum(ratios, 1 / ratios).min(axis=1).max() <= np.sqrt(2) * (1 + 1e-12)


@settings(max_examples=60)
@given(weighted_sets(2, 120))
def test_every_distance_is_within_root_two_of_l(data):
    assert_covers(data.rows, distance_set(data.rows))


@pytest.mark.parametrize("d", [1, 2, 3])
def test_l_of_many_points_starts_at_the_closest_pair(d):
    points = np.random.default_rng(d).standard_cauchy((GREEDY_POINTS + 1, d))
    distances = distance_set(points)
    assert_covers(points, distances)
    gaps = squares(points, points)
    assert distances[0] == pytest.approx(np.sqrt(2 * gaps[gaps > 0].min()))


def test_l_skips_the_scales_that_no_pair_has():
    assert distance_set(np.array([[0.0], [1], [1000]])) == pytest.approx(np.sqrt(2) * np.r_[1, 999])


@pytest.mark.parametrize(
    ("d", "epsilon"), [(1, 0.1), (2, 0.1), (2, 1), (3, 0.2), (4, 0.5), (5, 0.7)]
)
def test_a_cloud_fills_its_shell_at_the_polar_spacing(d, epsilon):
    cloud, lines = unit_cloud(d, epsilon), directions(d, epsilon)
    assert len(np.unique(cloud.round(9), axis=0)) == len(cloud) == cloud_size(d, epsilon)
    radii = np.unique(np.linalg.norm(cloud, axis=1).round(12))
    assert radii[[0, -1]] == pytest.approx([min(epsilon, 0.5), 1 / epsilon])
    assert (radii[1:] <= radii[:-1] * (1 + epsilon + 1e-9)).all()
    probes = np.random.default_rng(0).normal(size=(500, d))
    probes /= np.linalg.norm(probes, axis=1)[:, None]
    assert squares(probes, lines).min(axis=1).max() <= (d - 1) * epsilon**2 / 4 + 1e-20


def test_the_net_of_two_centroids():
    built = net(cells_of(training_set([0, 1]), 1, 0.9), 0.9)
    radii = np.sqrt(2) * np.array([-1 / 0.9, -0.95, -0.5, 0.5, 0.95, 1 / 0.9])
    assert built.points[:, 0] == pytest.approx(sorted([0, 1, *radii, *(1 + radii)]))
    assert built.centres.tolist() == [[0], [1]]
    assert set(built.penalties) == {0, 0.9 * np.sqrt(2)}


def probes_near(centres, rng, count):
    """Places at every scale of distance from the centres, from far inside the clouds to beyond."""
    gaps = np.linalg.norm(rng.choice(centres, count) - rng.choice(centres, count), axis=1)
    steps = rng.normal(size=(count, centres.shape[1])) * 10 ** rng.uniform(-3, 2, (count, 1))
    return rng.choice(centres, count) + gaps[:, None] * steps


@settings(max_examples=30)
@given(weighted_sets(4, 14), st.sampled_from([1.0, 0.6, 0.35]))
def test_zeta_has_the_least_distance_plus_penalty(data, epsilon):
    built = net(cells_of(data, 1, epsilon), epsilon)
    places = probes_near(built.centres, np.random.default_rng(0), 25)
    assert_least_cost(places, zeta(built, places), built.points, built.penalties)


def unlisted_net(data, k, epsilon):
    """ζ and A_z need only Z and L, which lets these tests reach nets too large to list."""
    cells = cells_of(data, k, epsilon)
    centres = np.unique(cells.centroids, axis=0)
    return cells, PaperNet(centres, np.zeros(len(centres)), distance_set(centres), epsilon)


@settings(max_examples=30)
@given(weighted_sets(6, 1500), st.integers(1, 2), SMALL_EPSILONS)
def test_theorem_6_the_additive_property(data, k, epsilon):
    cells, built = unlisted_net(data, k, epsilon)
    places = probes_near(built.centres, np.random.default_rng(0), 100)
    for point in zeta(built, places):
        inside = in_region(built, point, data.rows)
        error = (data.weights[inside] * squares(data.rows[inside], point[None])[:, 0]).sum()
        assert error / data.total_weight <= ADDITIVE**data.d * epsilon * cells.delta / k


@settings(max_examples=30)
@given(weighted_sets(4, 200), st.integers(1, 2), SMALL_EPSILONS)
def test_theorem_7_the_multiplicative_property(data, k, epsilon):
    built, rng = unlisted_net(data, k, epsilon)[1], np.random.default_rng(0)
    places = probes_near(built.centres, rng, 100)
    for place, point in zip(places, zeta(built, places), strict=True):
        # The worst x lie beyond the place, as seen from its net point.
        rows = np.vstack([places, point + (place - point) * np.geomspace(0.1, 1e4, 100)[:, None]])
        outside = rows[~in_region(built, point, rows)]
        to_point, to_place = np.sqrt(squares(outside, np.array([point, place]))).T
        assert ((1 - MULTIPLICATIVE * epsilon) * to_point <= to_place).all()


def test_the_three_shapes_of_a_region():
    built = PaperNet(np.array([[0.0], [8]]), np.zeros(2), np.array([8 * np.sqrt(2)]), 0.1)

    def region(point, rows):
        return in_region(built, np.array([point]), np.array(rows)[:, None]).tolist()

    assert region(0.0, [-2.1, -2, 2, 2.1]) == [False, True, True, False]  # a ball
    assert region(100.0, [53.9, 54.1, 1e9]) == [False, True, True]  # a half-space
    assert region(1.0, [0.4, 0.6, 3, 3.1]) == [False, True, True, False]  # both
