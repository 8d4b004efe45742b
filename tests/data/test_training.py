from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.naive import SHAPES, rows_of
from vqdesign import InputError
from vqdesign.codes.facts import entropy
from vqdesign.data.canonical import order_rows
from vqdesign.data.hashing import PRIME, hash_rows, weighted_hash_sum
from vqdesign.data.training import find_extent, placed_training_set, training_set
from vqdesign.kernels.zcurve import ZCurve


def as_bytes(data):
    return data.rows.tobytes(), data.weights.tobytes(), data.fingerprint


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("d", [1, 2, 11])
def test_equal_rows_merge_in_any_order(shape, d):
    draws = np.random.default_rng(0)
    rows = rows_of(shape, 3000, d)[draws.integers(0, 3000, 9000)]
    data = training_set(rows)
    assert dict(zip(map(tuple, data.rows), data.weights, strict=True)) == Counter(map(tuple, rows))
    assert len(data.rows) == len(set(map(tuple, rows)))
    assert as_bytes(training_set(rows[draws.permutation(9000)])) == as_bytes(data)
    assert as_bytes(training_set(data.rows[::-1], data.weights[::-1])) == as_bytes(data)


@pytest.mark.parametrize("d", [1, 3])
def test_fractional_weights_add_up_alike_in_any_order(d):
    draws = np.random.default_rng(0)
    rows, weights = draws.integers(0, 3, (500, d)), draws.random(500)
    assert as_bytes(training_set(rows, weights)) == as_bytes(
        training_set(rows[::-1], weights[::-1])
    )


@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.parametrize("kind", ["u1", "i2", ">i4", "i8", "f2", "f4", ">f8", "g", "O"])
def test_the_number_type_and_layout_do_not_matter(kind, d):
    rows = np.random.default_rng(0).integers(0, 9, (300, d))
    expected = as_bytes(training_set(rows.astype(float)))
    for form in (rows.astype(kind), np.asfortranarray(rows.astype(kind))):
        form.flags.writeable = False
        assert as_bytes(training_set(form)) == expected


@pytest.mark.parametrize("d", [1, 2])
def test_negative_zero_is_zero(d):
    data = training_set(np.repeat([[-0.0], [0.0], [1.0], [-0.0]], d, axis=1))
    assert as_bytes(data) == as_bytes(training_set(np.repeat([[0], [1]], d, axis=1), [3, 1]))


def test_integers_that_round_to_one_float_merge():
    assert training_set(np.array([[2**62, 0], [2**62 + 1, 0], [0, 0]])).weights.sum() == 3
    assert len(training_set(np.array([[2**62, 0], [2**62 + 1, 0], [0, 0]])).rows) == 2


def test_rows_whose_hashes_collide_are_ordered_by_value():
    rows = np.random.default_rng(0).integers(0, 4, (200, 2)).astype(float)
    one_place = ZCurve(np.zeros(2), np.full(2, 1e9))
    order, first = order_rows(rows, np.zeros(200, np.uint64), one_place)
    assert rows[order[first]].tolist() == np.unique(rows, axis=0).tolist()


@pytest.mark.parametrize("distinct", [3, 40, 3000])
def test_the_size_of_a_block_does_not_change_the_order(distinct, monkeypatch):
    draws = np.random.default_rng(0)
    rows = draws.normal(size=(distinct, 2))[draws.integers(0, distinct, 5000)]
    expected = as_bytes(training_set(rows))
    monkeypatch.setattr("vqdesign.data.canonical._BLOCK_VALUES", 1)
    assert as_bytes(training_set(rows)) == expected


@pytest.mark.parametrize("d", [1, 4, 5, 20])
def test_the_extent_matches_naive_twin(d):
    rows, extent = np.random.default_rng(d).normal(size=(50, d)), np.empty((2, d))
    assert find_extent(rows, extent)
    assert extent.tolist() == [rows.min(axis=0).tolist(), rows.max(axis=0).tolist()]
    for bad in (np.nan, -np.inf, 1e101):
        rows[7, -1] = bad
        assert not find_extent(rows, extent)


def test_the_order_and_fingerprint_never_change():
    # Stored certificates give their prices in this order, and name their data by this fingerprint.
    data = training_set(
        [[0, 0], [9, 1], [3, 7], [3, 7], [0.5, 1e-9], [0.5, 2e-9], [0.5, 3e-9], [8, 8]]
    )
    assert (data.rows.tolist(), data.fingerprint) == (
        [[0.0, 0.0], [0.5, 3e-09], [0.5, 1e-09], [0.5, 2e-09], [9.0, 1.0], [3.0, 7.0], [8.0, 8.0]],
        "0f31ece05afa2a07",
    )


def naive_mix(bits):
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits % 2**64 ^ bits % 2**64 >> shift) * factor % 2**64
    return bits ^ bits >> 31


@given(st.lists(st.tuples(st.floats(-1e9, 1e9), st.floats(-9, 9), st.floats(0, 1e100)), min_size=1))
def test_hashes_match_naive_twin(lines):
    rows, weights = np.array(lines)[:, :2].copy(), np.array(lines)[:, 2].copy()
    hashes = np.empty(len(rows), np.uint64)
    hash_rows(rows, hashes)
    naive = [
        naive_mix(
            sum(naive_mix(bits + axis * 0x9E3779B97F4A7C15) for axis, bits in enumerate(row, 1))
        )
        for row in (rows + 0.0).view(np.uint64).tolist()
    ]
    assert hashes.tolist() == naive
    total = sum(Fraction(weight) * value for weight, value in zip(weights, naive, strict=True))
    residue = total.numerator * pow(total.denominator, -1, PRIME) % PRIME
    assert weighted_hash_sum(hashes, weights) == residue


@pytest.mark.parametrize(
    ("x", "weights", "message"),
    [
        ([[1, 2], [3, np.nan]], None, r"x\[1, 1\]: nan"),
        ([[1, 2], [np.inf, 4]], [1, 0], r"x\[1, 0\]: inf"),
        ([1, np.inf], None, r"x\[1\]: inf"),
        ([1e200, -1e200], None, r"between -1e\+100 and 1e\+100"),
        ([0, 1e-200], None, "rescale"),
        ([0, 10], [2, -1], r"weights\[1\]"),
        ([0, 10], [0, 0], "all are zero"),
        ([0, 10], [1], "one for each of 2 rows"),
        ([], None, "non-empty"),
        ([[1, 2], [3]], None, "equal length"),
        ({"a": 1}, None, "an array, not dict"),
        (["a"], None, "real numbers"),
        ([1j], None, "real numbers"),
        (np.ma.masked_equal([1, 2], 2), None, "masked"),
    ],
)
def test_bad_input_is_named(x, weights, message):
    with pytest.raises(InputError, match=message):
        training_set(x, weights)


def test_entropy():
    assert entropy(np.array([4.0, 2, 0, 1, 1])) == 1.75
    assert str(entropy(np.array([3.0]))) == "0.0"


@pytest.mark.parametrize("d", [1, 2, 9])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("offset", "spacing"), [(0, 1), (-1e9, 1e-6)])
def test_each_row_is_placed_where_it_first_has_a_weight(d, weighted, offset, spacing):
    draws = np.random.default_rng(d)
    distinct = offset + spacing * draws.integers(-90, 90, (150, d)) * draws.choice(
        [-1.0, 1], (1, d)
    )
    x = distinct[draws.integers(150, size=2000)]
    weights = draws.integers(0, 3, len(x)) / 7 if weighted else None
    data, places = placed_training_set(x, weights)
    assert as_bytes(data) == as_bytes(training_set(x, weights))
    counted = weights > 0 if weighted else True
    assert places.tolist() == [((x == row).all(axis=1) & counted).argmax() for row in data.rows]
    assert d > 1 or (np.diff(data.rows[:, 0]) > 0).all()
