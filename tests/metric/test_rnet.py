import math

import numpy as np
import pytest

from tests.support.shapes import SHAPES, distances
from vqdesign import progress
from vqdesign.metric import rnet
from vqdesign.metric.rnet import Nets, closer_than


def naive_net(table, radius):
    net = []
    for i in range(len(table)):
        if (table[i, net] >= radius).all():
            net.append(i)
    return net


def radii(table):
    """Return distances that occur, so that some rows are exactly a radius apart."""
    lengths = np.unique(table)[1:]
    return [
        1.0,
        *(
            lengths[int(share * (len(lengths) - 1))]
            for share in (0, 0.002, 0.03, 0.4, 1)
            if len(lengths)
        ),
    ]


@pytest.mark.parametrize("name", SHAPES)
def test_net_packs_covers_and_matches_naive_twin(name):
    table, nets = distances(SHAPES[name], SHAPES[name]), Nets(SHAPES[name])
    for radius in radii(table):
        net = nets.at(radius)
        assert (table[np.ix_(net, net)][np.triu_indices(len(net), 1)] >= radius).all()
        assert (table[net].min(axis=0) < radius).all()
        assert net.tolist() == naive_net(table, radius)
        assert nets.at(radius, 5).tolist() == net[:5].tolist()


@pytest.mark.parametrize("name", SHAPES)
def test_blocks_match_naive_twin(name):
    rows = SHAPES[name]
    table, net = distances(rows, rows), np.empty(len(rows), np.int64)
    for radius in radii(table):
        left = np.arange(len(rows))
        count = rnet._by_blocks(rows, left, closer_than(radius), net, progress.Task())
        assert net[:count].tolist() == naive_net(table, radius)


@pytest.mark.parametrize("name", SHAPES)
def test_the_tree_matches_naive_twin(name):
    rows = SHAPES[name]
    table, net = distances(rows, rows), np.empty(len(rows), np.int64)
    for radius in radii(table):
        count = Nets(rows)._by_tree(closer_than(radius), net)
        assert net[:count].tolist() == naive_net(table, radius)


def test_going_from_blocks_to_the_tree_and_back_keeps_the_net(monkeypatch):
    rows, calls = np.random.default_rng(0).normal(size=(1500, 60)), []
    mark_balls = rnet._mark_balls
    monkeypatch.setattr(rnet, "_mark_balls", lambda *args: calls.append(1) or mark_balls(*args))
    monkeypatch.setattr(rnet, "_SMALL_NET", 50)
    expected = naive_net(distances(rows, rows), 8.5)
    assert Nets(rows).at(8.5).tolist() == expected
    assert Nets(rows).at(8.5, 100).tolist() == expected[:100]
    assert len(calls) == 2


@pytest.mark.parametrize("radius", [1e-150, 0.1, 0.3, 1.0, math.sqrt(2), 1e150])
def test_threshold_agrees_with_comparing_distances(radius):
    square = closer_than(radius)
    assert math.sqrt(square) < radius <= math.sqrt(math.nextafter(square, math.inf))
