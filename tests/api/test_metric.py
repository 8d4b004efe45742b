import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.support.shapes import distances
from vqdesign.api import metric
from vqdesign.data.training import training_set
from vqdesign.errors import InputError

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(90_000, 3)).round(1)
TOOLS = {
    "rnet": lambda x, **given: metric.rnet(x, 0.5, counts=True, **given).table()[1],
    "farthest": lambda x, **given: metric.kcenter(x, 50, **given).codebook,
    "prune": lambda x, **given: metric.kcenter(x, 50, algorithm="prune", **given).codebook,
    "nearest": lambda x, **given: metric.nearest(x, ROWS[:9000] / 3, slack=1, **given).distances,
    "hit": lambda x, **given: metric.hit(x, "balls", 0.3, **given).points,
    "dimension": lambda x, **given: metric.dimension(x, **given).table()[1],
}


@pytest.mark.parametrize("tool", TOOLS)
def test_bytes_ignore_threads_order_and_how_repeats_are_given(tool):
    distinct, repeats = np.unique(ROWS, axis=0, return_counts=True)
    expected = TOOLS[tool](ROWS, threads=1).tobytes()
    assert TOOLS[tool](np.asfortranarray(ROWS[::-1]), threads=3).tobytes() == expected
    padded, weights = np.vstack([distinct, [[99, 0, 0]]]), np.append(repeats, 0)
    assert TOOLS[tool](padded, weights=weights).tobytes() == expected
    assert TOOLS[tool](training_set(ROWS)).tobytes() == expected


@given(st.data(), st.integers(1, 200), st.integers(1, 6), st.sampled_from([0.5, 1, 2, 5**0.5]))
def test_promises_hold_on_small_integer_sets_with_repeats_and_ties(data, n, d, radius):
    x = data.draw(arrays(np.int8, (n, d), elements=st.integers(-3, 3), fill=st.nothing()))
    weights = np.append(1, data.draw(arrays(np.int8, n - 1, elements=st.integers(0, 2))))[::-1]
    table = np.where(weights > 0, distances(x * 1.0, x * 1.0), np.inf)

    net = metric.rnet(x, radius, counts=True, weights=weights)
    assert net.points.tolist() == sorted(net.points.tolist()) == x[net.indices].tolist()
    assert net.indices.tolist() == table[net.indices].argmin(axis=1).tolist()
    assert (table[np.ix_(net.indices, net.indices)] < radius).sum() == len(net.points)
    assert (table[np.ix_(weights > 0, net.indices)].min(axis=1) < radius).all()
    owners = table[:, net.indices].argmin(axis=1)
    assert net.weights.tolist() == np.bincount(owners, weights).tolist()

    for algorithm in ("farthest", "prune"):
        found = metric.kcenter(x, (len(net.points) + 1) // 2, algorithm=algorithm, weights=weights)
        assert found.codebook.tolist() == x[found.indices].tolist()
        worst = table[np.ix_(weights > 0, found.indices)].min(axis=1).max()
        assert found.radius == pytest.approx(worst, rel=1e-15)

    table = np.where(weights > 0, distances(x / 2, x * 1.0), np.inf)
    for algorithm in ("boxes", "net-tree"):
        matches = metric.nearest(x, x / 2, algorithm=algorithm, weights=weights)
        assert matches.indices.tolist() == table.argmin(axis=1).tolist()
        assert matches.distances.tolist() == table.min(axis=1).tolist()


def test_negative_zero_is_the_same_row_as_zero():
    assert metric.nearest([[1.0], [-0.0], [0.0]], [0.1]).indices.tolist() == [1]


def test_a_line_a_plane_and_a_cube_in_twenty_dimensions_come_in_that_order():
    random = np.random.default_rng(1)
    axes = np.linalg.qr(random.normal(size=(20, 3)))[0].T
    found = [metric.dimension(random.random((20_000, m)) @ axes[:m]).estimate for m in (1, 2, 3)]
    assert found == sorted(found)
    assert found == pytest.approx([1, 2, 3], rel=0.2)


def test_each_scale_counts_a_net_of_its_radius():
    scales = metric.dimension(np.arange(1025)).scales
    assert scales[:4] == [(512, 3, 1.58), (256, 5, 0.74), (128, 9, 0.85), (64, 17, 0.92)]


def test_one_distinct_row_serves_every_tool():
    x = [[1.0, 2.0]] * 3
    assert metric.rnet(x, 1, counts=True).table()[1].tolist() == [[1, 2, 3]]
    assert metric.kcenter(x, 1).radius == metric.dimension(x).estimate == 0
    assert metric.hit(x, "boxes", 1).indices.tolist() == [0]


def test_seed_changes_the_sample():
    first, second = (metric.hit(ROWS, "boxes", 0.5, seed=seed) for seed in (0, 2**64 - 1))
    assert first.points.tolist() != second.points.tolist()
    assert first.report()["vc_dimension"] == 6
    assert 0.9 * first.report()["draws"] < len(first.points) <= first.report()["draws"]


def test_reports_are_json_even_with_numpy_arguments():
    x, half = ROWS[:100], np.float32(0.5)
    for result in (
        metric.rnet(x, half),
        metric.kcenter(x, np.int64(3), seed=np.int64(1)),
        metric.nearest(x, x, slack=half),
        metric.hit(x, "balls", half, half),
        metric.dimension(x),
    ):
        assert json.loads(json.dumps(result.report(), allow_nan=False))["n"] == 100


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        *(("rnet", {"radius": bad}, "radius") for bad in (0, -1, np.nan, np.inf, 1e-200, "1")),
        *(
            ("nearest", {"queries": [[0, 0]], "slack": bad}, "slack")
            for bad in (-1, np.nan, np.inf, 10**400)
        ),
        (
            "nearest",
            {"queries": [[0, 0, 0]]},
            "queries have length 3, but the vectors have length 2",
        ),
        ("nearest", {"queries": [[0, np.nan]]}, r"queries\[0, 1\]"),
        ("nearest", {"queries": [[0, 0]], "algorithm": "kd"}, "boxes, net-tree"),
        *(("hit", {"ranges": "balls", "mass": bad}, "mass") for bad in (0, 1.5, np.nan, None)),
        *(("hit", {"ranges": "balls", "mass": 1, "delta": bad}, "delta") for bad in (0, 1, np.nan)),
        ("hit", {"ranges": "discs", "mass": 1}, "halfspaces, balls, boxes"),
        ("kcenter", {"k": 0}, "k must"),
        ("kcenter", {"k": 3}, "only 2 distinct"),
        ("kcenter", {"k": 1, "seed": -1}, "seed"),
        ("kcenter", {"k": 1, "algorithm": "best"}, "farthest, prune"),
    ],
)
def test_bad_arguments_are_named(tool, arguments, message):
    with pytest.raises(InputError, match=message):
        getattr(metric, tool)([[0, 0], [1, 1], [1, 1]], **arguments)
