from itertools import combinations

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.support.exact import optimum, sse
from tests.support.shapes import squares
from tests.support.weighted_sets import error_of, net_and_reduced, weighted_sets
from vqdesign.data.training import training_set
from vqdesign.effort import Effort
from vqdesign.errors import InputError
from vqdesign.kernels.pool import using_threads
from vqdesign.metric.boxtree import box_tree
from vqdesign.paper import sizes
from vqdesign.paper.exhaustive import search
from vqdesign.paper.exhaustive.codebook import exhaustive
from vqdesign.paper.exhaustive.incumbent import Incumbent
from vqdesign.paper.exhaustive.line import best_on_line
from vqdesign.paper.exhaustive.search import branch_and_bound
from vqdesign.paper.exhaustive.subproblem import savings
from vqdesign.stages.results import Net, Reduced


def enumerated(data, points, k):
    """Return the first of the choices of k points that have the least error, and that error."""
    table, choices = squares(data.rows, points), np.array([*combinations(range(len(points)), k)])
    errors = np.ascontiguousarray(table[:, choices].min(axis=2).T) * (
        data.weights / data.total_weight
    )
    errors = errors.sum(axis=1)
    return choices[errors.argmin()].tolist(), errors.min() * data.total_weight


def small_net(data, k):
    """As many points as can be enumerated: rows, midpoints of rows, and near twins of those."""
    rng, size = np.random.default_rng(k), [0, 400, 150, 45, 25, 18][k]
    points = (rng.choice(data.rows, size) + rng.choice(data.rows, size)) / 2
    points[::3] = points[1::3][np.arange(len(points[::3])) % len(points[1::3])] * (1 + 1e-7)
    points = np.unique(points, axis=0)
    assume(len(set(squares(data.rows, points).argmin(axis=1))) > k)
    return points


def pruned(data, points, k):
    return branch_and_bound(data.rows, data.weights, points, box_tree(points), k).tolist()


@settings(max_examples=120)
@given(weighted_sets(6, 60), st.integers(1, 5))
def test_pruning_does_not_change_the_answer(data, k):
    points = small_net(data, k)
    assert pruned(data, points, k) == enumerated(data, points, k)[0]


@settings(max_examples=60)
@given(weighted_sets(6, 60), st.integers(1, 5))
def test_the_answer_owes_nothing_to_the_heuristic(data, k):
    points = small_net(data, k)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Incumbent, "descend", lambda *_: None)
        assert pruned(data, points, k) == enumerated(data, points, k)[0]


@settings(max_examples=150)
@given(weighted_sets(6, 80, [1]), st.integers(1, 5))
def test_the_programme_on_a_line_matches_enumeration(data, k):
    points = small_net(data, k)
    chosen = best_on_line(data.rows[:, 0], data.weights, points[:, 0], k)
    assert (np.diff(chosen) > 0).all()
    assert error_of(data, points[chosen]) == pytest.approx(
        enumerated(data, points, k)[1], rel=1e-12
    )


@pytest.mark.parametrize("k", [2, 3, 4])
def test_a_far_row_does_not_hide_small_errors_on_a_line(k):
    rng = np.random.default_rng(k)
    for _ in range(300):
        far = rng.normal(size=k - 1) * 10.0 ** rng.integers(0, 60, k - 1)
        data = training_set(np.append(far, rng.normal(size=3)))
        points = np.unique([*far, *(far * rng.normal(size=(2, 1))).ravel(), *rng.normal(size=6)])
        chosen = best_on_line(data.rows[:, 0], data.weights, points, k)
        least = enumerated(data, points[:, None], k)[1]
        assert error_of(data, points[chosen, None]) == pytest.approx(least, rel=1e-11)


@pytest.mark.parametrize("apart", [1.0, 1e6, 1e12])
def test_both_searches_agree_on_a_whole_net(apart):
    rng = np.random.default_rng(0)
    data = training_set(rng.normal(size=300) + apart * rng.integers(0, 3, 300))
    built, reduced = net_and_reduced(data, 5, 0.5)
    expected = built.points[pruned(reduced, built.points, 5)]
    assert exhaustive(data, built, reduced, 5).tolist() == expected.tolist()


@settings(max_examples=60)
@given(weighted_sets(3, 8), st.integers(1, 4), st.sampled_from([1.0, 0.8, 0.6, 0.5, 0.2, 0.1]))
def test_theorem_2_the_codebook_is_within_epsilon_of_the_optimum(data, k, epsilon):
    k, epsilon = min(k, len(data.rows)), max(epsilon, 0.3 * (data.d == 3))
    built, reduced = net_and_reduced(data, k, epsilon)
    codebook = exhaustive(data, built, reduced, k)
    best = optimum(data.rows, data.weights, k)
    assert best <= sse(data.rows, data.weights, codebook) <= (1 + epsilon) * best
    assert codebook.tolist() == np.unique(codebook, axis=0).tolist()
    assert len(set(squares(data.rows, codebook).argmin(axis=1))) == len(codebook) == k
    assert not squares(codebook, built.points).min(axis=1).any()


@pytest.mark.parametrize("epsilon", [0.5, 0.6, 0.7, 0.8, 0.9, 1.0])
@pytest.mark.parametrize("d", [1, 2, 3])
def test_a_large_epsilon_still_puts_a_codeword_between_two_rows(d, epsilon):
    for rows in np.random.default_rng(d).normal(size=(10, 2, d)):
        data = training_set(rows)
        codebook = exhaustive(data, *net_and_reduced(data, 1, epsilon), 1)
        best = optimum(data.rows, data.weights, 1)
        assert sse(data.rows, data.weights, codebook) < (0.99 + epsilon) * best


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize(
    ("scale", "weight"), [(1e-90, 1e-90), (1e90, 1e90), (1, 5e-324), (1, 1e99)]
)
def test_extreme_values_and_weights(d, scale, weight):
    rows = scale * np.random.default_rng(d).normal(size=(8, d))
    data = training_set(rows, np.repeat([weight, 1 if scale == 1 else weight], 4))
    codebook = exhaustive(data, *net_and_reduced(data, 3, 0.5), 3)
    assert sse(data.rows, data.weights, codebook) <= 1.5 * optimum(data.rows, data.weights, 3)


def test_the_shortcuts_of_large_searches_do_not_change_the_answer(monkeypatch):
    data = training_set(np.random.default_rng(0).normal(size=(150, 2)))
    built, reduced = net_and_reduced(data, 2, 0.5)
    points = built.points[np.sort(np.argsort(np.square(built.points).sum(axis=1))[:6000:4])]
    table, best = squares(reduced.rows, points).T, (np.inf,)
    for first in range(len(points) - 1):
        errors = (np.minimum(table[first], table[first + 1 :]) * reduced.weights).sum(axis=1)
        best = min(best, (errors.min(), first, first + 1 + errors.argmin()))
    monkeypatch.setattr(search, "_POOL", 50)
    monkeypatch.setattr(search, "_HARD", 0)
    monkeypatch.setattr(search, "_PILOT_POINTS", 20)
    assert pruned(reduced, points, 2) == list(best[1:])


def test_savings_match_their_definition():
    rng = np.random.default_rng(0)
    places, rows = np.sort(rng.normal(size=(200, 3)), axis=0), rng.normal(size=(50, 3))
    weights, prices = rng.random((2, 50))
    naive = weights @ np.maximum(prices[:, None] - squares(rows, places), 0)
    assert savings(places, rows, weights, prices)[0] == pytest.approx(naive)


def test_a_symmetric_set_gives_one_codebook_on_any_threads():
    data, found = training_set([[0, 0], [0, 2], [2, 0], [2, 2]]), []
    for threads in (1, 3):
        with using_threads(threads):
            found.append(exhaustive(data, *net_and_reduced(data, 2, 0.2), 2))
    assert found[0].tobytes() == found[1].tobytes()
    assert error_of(data, found[0]) == pytest.approx(4, rel=0.01)


def test_codewords_that_the_reduced_set_cannot_place_go_where_rows_use_them():
    data, points = training_set([0, 1, 10]), Net(np.array([[0.0], [1], [5], [10]]))
    merged = Reduced(np.array([[0.0], [10]]), np.array([2.0, 1]))
    assert exhaustive(data, points, merged, 3).tolist() == [[0], [1], [10]]
    with pytest.raises(InputError, match="only 2 points"):
        exhaustive(data, Net(points.points[[0, 2, 3]]), merged, 3)


def test_the_search_stops_at_the_limit_that_its_effort_sets(monkeypatch):
    data = training_set(np.random.default_rng(0).normal(size=(60, 2)))
    monkeypatch.setattr(sizes, "MOST_STEPS", 1e5)
    with pytest.raises(InputError, match=r"too many steps.*1e\+05; use effort=.best.*adaptive"):
        exhaustive(data, *net_and_reduced(data, 3, 0.5), 3)
    assert len(exhaustive(data, *net_and_reduced(data, 3, 0.5), 3, Effort.BEST)) == 3


def test_a_hard_search_is_refused_on_a_pilot_run_that_costs_a_fiftieth_of_the_limit(monkeypatch):
    data, taken = training_set(np.random.default_rng(0).normal(size=(2000, 2))), []

    def check_steps(steps, size, *job):
        taken.extend([steps] * (size == "too many"))
        sizes.check_steps(steps, size, *job)

    monkeypatch.setattr(search, "check_steps", check_steps)
    with pytest.raises(InputError, match=r"about \S+ steps"):
        exhaustive(data, *net_and_reduced(data, 20, 0.5), 20)
    assert max(taken) < sizes.MOST_STEPS / 50
