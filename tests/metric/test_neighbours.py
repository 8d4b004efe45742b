import numpy as np
import pytest

from tests.support.shapes import SHAPES, queries_near, squares
from vqdesign.metric.boxsearch import search_boxes
from vqdesign.metric.boxtree import box_tree
from vqdesign.metric.neighbours import Neighbours
from vqdesign.metric.netsearch import NetSearch

SEARCHES = {
    "boxes": lambda rows, queries, *rest: search_boxes(box_tree(rows, 8), queries, *rest),
    "net-tree": lambda rows, queries, *rest: NetSearch(rows, *rest).search(queries),
    "fastest": lambda rows, queries, *rest: Neighbours(rows, *rest).search(queries),
}


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("name", SHAPES)
def test_exact_search_matches_brute_force_and_breaks_ties_by_rank(search, name):
    rows, queries = SHAPES[name], queries_near(SHAPES[name])
    table, order = squares(queries, rows), np.random.default_rng(0).permutation(len(rows))
    found, gaps = SEARCHES[search](rows, queries)
    assert found.tolist() == table.argmin(axis=1).tolist()
    assert gaps.tolist() == table.min(axis=1).tolist()
    ranked, _ = SEARCHES[search](rows, queries, 0.0, np.argsort(order))
    assert ranked.tolist() == order[table[:, order].argmin(axis=1)].tolist()


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("slack", [0.05, 2.0, 1e100])
def test_every_answer_is_within_the_slack(search, name, slack):
    rows, queries = SHAPES[name], queries_near(SHAPES[name])
    table = squares(queries, rows)
    found, gaps = SEARCHES[search](rows, queries, slack)
    assert gaps.tolist() == table[np.arange(len(queries)), found].tolist()
    assert (np.sqrt(gaps) <= (1 + slack) * np.sqrt(table.min(axis=1)) * (1 + 1e-14)).all()


def nearest_within(rows, queries, slack):
    return Neighbours(rows, slack).search(queries)[0]


def test_a_codebook_with_repeats_gives_the_lowest_index():
    codebook = np.tile(SHAPES["plane"][:5], (2000, 1))
    queries = queries_near(codebook)
    expected = squares(queries, codebook[:5]).argmin(axis=1)
    assert nearest_within(codebook, queries, 0.0).tolist() == expected.tolist()


def test_an_answer_does_not_depend_on_the_other_queries():
    rows, queries = np.random.default_rng(0).normal(size=(2, 20_000, 4))
    together = nearest_within(rows, queries, 1.0)
    assert nearest_within(rows, queries[99::-1].copy(), 1.0).tolist() == together[99::-1].tolist()


def test_the_tree_is_kept_for_data_of_few_true_dimensions():
    random = np.random.default_rng(0)
    assert not Neighbours(random.normal(size=(20_000, 32))).prunes
    assert Neighbours(random.normal(size=(20_000, 2)) @ random.normal(size=(2, 32))).prunes


def test_box_tree_depth_does_not_grow_with_the_spread():
    assert box_tree(2.0 ** -np.linspace(0, 300, 5000)[:, None]).depth <= 6


def test_queries_sorted_for_a_large_tree_are_answered_in_their_own_order():
    random = np.random.default_rng(0)
    rows, wanted = random.normal(size=(140_000, 2)), random.integers(140_000, size=5000)
    assert nearest_within(rows, rows[wanted], 0.0).tolist() == wanted.tolist()
