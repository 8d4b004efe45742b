"""The bounds of `estimate`: sound on tiny sets, and within a factor of 3 on larger ones."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vqdesign
from tests.check.test_reference import weighted_rows
from tests.support import exact
from tests.support.streaming import in_passes
from vqdesign.data.training import training_set
from vqdesign.proof import bracket
from vqdesign.proof.neighbours import NeighbourBound
from vqdesign.stages.tree import grow, root_tree


def neighbours(data, k, leaves, sse):
    found = NeighbourBound(data, grow(data, root_tree(data), leaves), k, sse)
    found.forecast()
    return found


def naive_bound(found, k):
    """Find each level exactly, as the least (P + Σ w q) ÷ Σ w over the row's nearest sets."""
    rows, members, shares, _, scale, groups = found._dealt
    twice = 0.0
    for group in range(groups):
        x, w = rows[members[group::groups]] * scale, shares[group::groups].astype(float)
        squares = np.square(x[:, None] - x).sum(axis=2)
        order = squares.argsort(axis=1)
        sums = found.penalty + (np.take_along_axis(squares, order, 1) * w[order]).cumsum(axis=1)
        twice += (w * (sums / w[order].cumsum(axis=1)).min(axis=1)).sum() - k * found.penalty
    return found._in_data_units(twice)


@pytest.mark.parametrize(
    ("n", "d", "k", "leaves"),
    [(700, 2, 40, 700), (1500, 3, 9, 70), (900, 19, 30, 200), (17, 5, 2, 8)],
)
def test_the_kernel_agrees_with_its_naive_twin(n, d, k, leaves):
    rng = np.random.default_rng(d)
    data = training_set(rng.standard_t(3, (n, d)) + 50, rng.pareto(2, n) + 0.1)
    found = neighbours(data, k, leaves, data.moments[1] / 4)
    wanted = naive_bound(found, k)
    assert 0 < wanted * 0.995 <= found.bound() <= wanted
    shared = np.bincount(found._dealt.members, found._dealt.shares) * found._mass
    assert (shared <= data.weights).all()
    assert shared == pytest.approx(data.weights, rel=1e-6)


@given(
    weighted_rows(8, st.integers(2, 4)),
    st.integers(1, 4),
    st.integers(1, 8),
    st.sampled_from([1e-3, 0.3, 1, 3, 1e3]),
)
def test_no_penalty_or_grouping_lifts_the_bound_above_the_optimum(case, k, leaves, factor):
    data = training_set(*case)
    if len(data.rows) > 1:
        found = neighbours(data, k, min(leaves, len(data.rows)), data.moments[1] / k)
        found.penalty = max(found.penalty * factor, 1e-24)
        assert Fraction(found.bound()) <= exact.optimum(data.rows, data.weights, k)


@pytest.mark.parametrize("offset", [0, 1e3, 1e5, 1e7, 1e12])
def test_the_bound_is_all_but_exact_on_far_pairs_and_allows_for_float32(offset):
    """Here a missing allowance for rounding would show."""
    x = np.array([[0, 0], [0.3, 0.7], [9, 9], [9.1, 9.3]])
    x[2:] += offset
    data, best = training_set(x), exact.optimum(x, np.ones(4), 2)
    bound = neighbours(data, 2, 4, float(best)).bound()
    assert Fraction(bound) <= best
    assert offset or bound > 0.9999 * best
    found = vqdesign.estimate(x, 2)
    assert best / 12 <= found.lower_bound <= best / 4 <= found.upper_bound


@given(weighted_rows(8, st.integers(1, 3)), st.integers(1, 4), st.sampled_from([1, 1e-60, 1e70]))
def test_the_bracket_holds_the_exact_optimum(case, k, scale):
    rows, weights = case[0] * scale, case[1]
    if 0 < np.ptp(rows, axis=0).max() < 1e-100:
        return
    k = min(k, len(training_set(rows, weights).rows))
    found = vqdesign.estimate(rows, k, weights=weights)
    best = exact.optimum(rows, weights, k) / sum(map(Fraction, weights))
    assert Fraction(found.lower_bound) <= best <= Fraction(found.upper_bound)


def shapes():
    rng = np.random.default_rng(0)
    yield "line", rng.laplace(size=(9000, 1)), 20
    yield "plane", rng.random((5000, 2)), 50
    yield "tails", rng.standard_t(1.5, (5000, 5)), 24
    yield "wide", rng.normal(size=(2000, 70)), 32
    yield "crowded", rng.normal(size=(500, 8)), 300
    yield "clusters", rng.normal(size=(4000, 6)) + 1e3 * np.eye(6)[rng.zipf(1.5, 4000) % 6], 6


@pytest.mark.parametrize(("x", "k"), [pytest.param(*case, id=name) for name, *case in shapes()])
def test_it_spans_at_most_3_with_no_full_proof(x, k, monkeypatch):
    best = vqdesign.design(x, k).distortion
    monkeypatch.delattr("vqdesign.proof.prove.attempts")
    found = vqdesign.estimate(x, k)
    assert found.upper_bound / 3 <= found.lower_bound <= best <= found.upper_bound * 1.01
    again = vqdesign.estimate(x[::-1], k, threads=3)
    assert (again.lower_bound, again.upper_bound) == (found.lower_bound, found.upper_bound)


@pytest.mark.parametrize("d", [1, 2, 6])
def test_a_streamed_set_spans_at_most_3(d, small):
    x = np.random.default_rng(d).normal(size=(9000, d))
    found = vqdesign.estimate(in_passes(x), 4)
    assert found.upper_bound / 3 <= found.lower_bound <= vqdesign.design(x, 4).distortion


def test_a_source_of_far_components_spans_at_most_3():
    """Shannon's bound gives each component all the codewords."""
    given = vqdesign.source(
        {"means": [[0, 0], [0, 50], [50, 0], [50, 50]], "variances": [[1, 1]] * 4}
    )
    found = vqdesign.estimate(given, 4)
    assert found.upper_bound / 3 <= found.lower_bound <= 2 <= found.upper_bound


def test_so_does_one_in_many_dimensions_with_fewer_codewords_than_components():
    given = vqdesign.source({"means": (40 * np.eye(8)).tolist(), "variances": [[1] * 8] * 8})
    found = vqdesign.estimate(given, 2)
    # Any two groups of whole components leave 6 × 40² ÷ 8, and each its own variance.
    assert found.upper_bound / 3 <= found.lower_bound <= 1208


def test_a_far_light_component_does_not_spoil_a_sources_upper_end():
    shape = {"means": [[0], [30], [1e4]], "variances": [[1], [1], [100]]}
    given = vqdesign.source(shape | {"weights": [0.9, 0.0999, 1e-4]})
    found, best = vqdesign.estimate(given, 2), vqdesign.design(given, 2).distortion
    assert found.upper_bound / 3 <= found.lower_bound <= best <= found.upper_bound
    cells = vqdesign.partition(given, 2, epsilon=1e-12)
    assert cells.distortions.max() <= 1e-12 * found.upper_bound / 2


def test_cells_bound_the_rows_that_they_cut_up():
    x = np.random.default_rng(0).normal(size=(3000, 1))
    cells, best = vqdesign.partition(x, 4), vqdesign.design(x, 4).distortion
    found = bracket.Partition(cells.points, cells.weights, cells.distortions)
    assert 0.8 * best < bracket.lower_end_from_cells(found, 4, best) <= best


@pytest.mark.parametrize("d", [2, 9])
def test_a_partition_keeps_to_its_share_of_the_upper_end(d):
    x = np.random.default_rng(0).standard_t(3, (3000, d))
    cells = vqdesign.partition(x, 8, epsilon=0.002)
    assert cells.distortions.max() <= 0.002 * vqdesign.estimate(x, 8).upper_bound / 8
    assert np.array_equal(vqdesign.reduce(x, 8, epsilon=0.002).points, cells.points)
