from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.streaming import blobs, in_passes
from vqdesign.data.dataset import Nearest
from vqdesign.data.training import training_set
from vqdesign.kernels.exact_sums import (
    accumulate,
    add_int128,
    as_floats,
    exact_total,
    new_accumulator,
)
from vqdesign.stages.tree import grow, root_tree
from vqdesign.streaming.gather import HashRange
from vqdesign.streaming.router import Router

SIZES = st.floats(0, 1e300)


@given(st.lists(st.tuples(SIZES, SIZES), min_size=1), st.booleans())
def test_products_add_exactly(pairs, weighted):
    values, weights = np.array(pairs).T.copy()
    total, part = new_accumulator(), new_accumulator()
    accumulate(part, values, weights if weighted else weights[:0])
    for _ in range(3):
        add_int128(total, part)
    assert exact_total(total) == 3 * sum(
        Fraction(v) * Fraction(w if weighted else 1) for v, w in pairs
    )


@given(st.integers(-(2**125), 2**125), st.integers(-(2**125), 2**125))
def test_wide_numbers_carry(a, b):
    total, more = (
        np.frombuffer(bytearray(n.to_bytes(16, "little", signed=True)), "<i8")[None] for n in (a, b)
    )
    add_int128(total, more)
    assert as_floats(total)[0] == pytest.approx(a + b, rel=1e-15)


@pytest.mark.parametrize("d", [1, 3, 9])
def test_cell_sums_match_a_naive_twin_in_any_order(d):
    draws = np.random.default_rng(d)
    x, weights = blobs(2000, d).astype(float) + 1e6, draws.random(2000) ** 4
    anchors, order = np.vstack([x[:5], np.zeros(d)]), draws.permutation(2000)
    sets = in_passes(x, weights), in_passes(x[order], weights[order], pieces=7)
    one, other = (data.sum_cells(Nearest(anchors), anchors, np.ones(6)) for data in sets)
    assert all(
        np.array_equal(a, b) for a, b in zip(vars(one).values(), vars(other).values(), strict=True)
    )
    labels = ((x[:, None] - anchors) ** 2).sum(axis=2).argmin(axis=1)
    for cell in range(5):
        rows, masses = x[labels == cell], weights[labels == cell]
        mean = np.average(rows, 0, masses)
        assert one.masses[cell] == pytest.approx(masses.sum(), rel=1e-12)
        assert one.centroids[cell] == pytest.approx(mean, abs=1e-8)
        assert one.errors[cell] == pytest.approx(
            masses @ ((rows - mean) ** 2).sum(axis=1), rel=1e-8
        )
    assert (one.masses[5], one.farthest[5]) == (0, -1) and not one.overflowed.any()
    variances = np.average((x - np.average(x, 0, weights)) ** 2, 0, weights)
    assert sets[0].variances == pytest.approx(variances, rel=1e-8)


@pytest.mark.parametrize("d", [3, 11])
def test_rows_without_weights_add_up_to_the_same_bits(d):
    x = blobs(2000, d).astype(float)
    x[0] *= 1e5
    sets = in_passes(np.repeat(x, 2, axis=0)), in_passes(x, np.full(2000, 2))
    one, other = (data.sum_cells(Nearest(x[1:6]), x[1:6], np.ones(5)) for data in sets)
    assert np.array_equal(one.centroids, other.centroids)
    assert np.array_equal(sets[0].variances, sets[1].variances)
    assert sets[0].variances == pytest.approx(x.var(axis=0), rel=1e-8)


def test_gathering_matches_a_naive_twin():
    draws = np.random.default_rng(0)
    x, weights = draws.integers(-40, 40, (20_000, 2)) * -1.0, draws.random(20_000) ** 3
    totals = Counter()
    for row, weight in zip(map(tuple, x.tolist()), weights.tolist(), strict=True):
        totals[row] += Fraction(weight)
    data, found = in_passes(x, weights, pieces=3), {}
    for half in (HashRange(0, 2**63), HashRange(2**63 + 1, 2**64 - 1)):
        rows, masses = data.gather(half, 9999)
        assert 0.45 < len(rows) / len(totals) < 0.55
        found |= zip(map(tuple, rows.tolist()), masses.tolist(), strict=True)
    assert found == pytest.approx({row: float(total) for row, total in totals.items()}, rel=1e-15)
    assert (data.statistics.distinct, data.statistics.weight) == (len(totals), totals.total())
    assert data.fingerprint == training_set(x, weights).fingerprint


def test_the_sketch_counts_many_distinct_rows_closely():
    x = np.arange(400_000) // 2
    counts = {
        in_passes(rows, pieces=pieces).statistics.distinct
        for rows, pieces in ((x, 1), (x[::-1], 9))
    }
    assert len(counts) == 1 and counts.pop() == pytest.approx(200_000, rel=0.02)


@pytest.mark.parametrize(("d", "cells"), [(1, 1), (2, 50), (8, 9), (21, 30)])
def test_the_router_matches_a_naive_twin(d, cells):
    data = training_set(blobs(500, d))
    router, x = Router.of(grow(data, root_tree(data), cells)), blobs(700, d, 1).astype(float)
    for row, label, error in zip(x, *router(x), strict=True):
        node = 0
        while first := router.children[node]:
            node = first + ((router.centroids[first : first + 2] - row) ** 2).sum(axis=1).argmin()
        assert router.leaves[label] == node
        assert error == pytest.approx(((router.centroids[node] - row) ** 2).sum())
