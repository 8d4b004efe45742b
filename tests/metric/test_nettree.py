import math

import numpy as np
import pytest

from tests.support.shapes import SHAPES, distances, queries_near
from vqdesign.data.training import training_set
from vqdesign.metric import netsearch
from vqdesign.metric.nettree import TAU, net_tree
from vqdesign.metric.ringtree import ring_tree

SETS = SHAPES | {"repeats": training_set(np.tile(SHAPES["spread"].round(6), (3, 1))).rows}


def members(tree, n):
    """Return which rows lie under each node."""
    under = np.eye(len(tree.level), n, dtype=bool)
    for node in range(len(under) - 1):
        under[tree.parent[node]] |= under[node]
    return under


@pytest.mark.parametrize("name", SETS)
def test_the_three_invariants_hold_at_every_node(name):
    rows = SETS[name]
    tree, table = net_tree(rows), distances(rows, rows)
    under = members(tree, len(rows))
    assert TAU == 11
    assert under[-1].all()
    for node, (row, parent) in enumerate(zip(tree.representative, tree.parent, strict=True)):
        assert under[node, row]
        farthest = table[row, under[node]].max()
        assert farthest <= 2 * TAU / (TAU - 1) * float(TAU) ** tree.level[node]
        assert farthest <= tree.radius[node] * (1 + 1e-12)
        if node < len(under) - 1:
            assert tree.level[node] < tree.level[parent]
            packing = (TAU - 5) / (2 * (TAU - 1)) * float(TAU) ** (tree.level[parent] - 1)
            assert under[node, table[row] <= packing].all()
        if node >= len(rows):
            children = tree.children[tree.first_child[node] : tree.first_child[node + 1]]
            assert (tree.parent[children] == node).all()
            assert len(children) >= 2
            assert row in tree.representative[children]


@pytest.mark.parametrize("name", SETS)
def test_peers_hold_every_row_within_a_stations_reach(name):
    rows = SETS[name]
    index, table = netsearch.NetSearch(rows), distances(rows, rows)
    under = members(index.tree, len(rows))
    for node in np.flatnonzero(index.starts.spans[:, 1]):
        held = under[index.starts.related[slice(*index.starts.spans[node])]].sum(axis=0)
        assert (
            held[table[index.tree.representative[node]] <= index.starts.cover_radius[node]] == 1
        ).all()


@pytest.mark.parametrize("name", ["line", "plane", "clusters", "spread", "mirrored spread"])
def test_ring_tree_is_shallow_and_finds_a_2n_approximate_neighbour(name):
    rows = SHAPES[name]
    order, nodes, squares = ring_tree(rows)
    for lengths in distances(queries_near(rows), rows):
        node, met = 0, []
        while nodes[node, 3]:
            met.append(nodes[node, 2])
            node = nodes[node, 3] + (lengths[met[-1]] ** 2 > squares[node])
        assert len(met) <= 2 * math.log2(len(rows))
        assert (
            lengths[[*met, *order[slice(*nodes[node, :2])]]].min() <= 2 * len(rows) * lengths.min()
        )


def test_nodes_opened_do_not_grow_with_the_spread(monkeypatch):
    opened, search = [], netsearch._search
    monkeypatch.setattr(netsearch, "_search", lambda *args: opened.append(search(*args)))
    for halvings in (25, 400):
        sizes = 2.0 ** -np.arange(halvings)
        rows = np.append(sizes, -sizes)[:, None]
        netsearch.NetSearch(rows).search(sizes[-20:, None] * 1.1)
    assert 0 < opened[1] <= 1.5 * opened[0]
