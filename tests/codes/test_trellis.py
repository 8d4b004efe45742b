import itertools
from dataclasses import replace

import numpy as np
import pytest

import vqdesign as vq
from tests.release.data import streaming
from vqdesign.codes import registry
from vqdesign.codes.training.levels import allocate_bits
from vqdesign.codes.training.trellis import _hartley
from vqdesign.codes.trellis import PARITY_CHECKS, Trellis
from vqdesign.formats.packed import pack, unpack


def random_trellis(states, rates, seed=0):
    rng, d = np.random.default_rng(seed), len(rates)
    levels = {rate: np.sort(rng.normal(size=2 << rate)) for rate in rates if rate}
    return Trellis(states, np.array(rates), rng.normal(size=d), rng.uniform(0.5, 2, d), levels)


def naive_decode(code, indices):
    (h0, h1), state, vector = PARITY_CHECKS[code.states], 0, code.centres.copy()
    for axis, index in zip(np.flatnonzero(code.rates), indices, strict=True):
        vector[axis] += code.scales[axis] * code.levels[code.rates[axis]][2 * index + state % 2]
        state = (state ^ h0 * (state % 2) ^ h1 * (index % 2)) // 2
    return vector


def correlated(n, d, seed=0):
    mixing = np.random.default_rng(9).normal(size=(d, d)) * 0.8 ** np.arange(d)[:, None]
    return np.random.default_rng(seed).normal(size=(n, d)) @ mixing


@pytest.mark.parametrize("states", PARITY_CHECKS)
@pytest.mark.parametrize("rates", [[1], [1] * 11, [2, 0, 3, 1, 1, 0, 2], [7, 1, 2], [1, 5, 0, 6]])
def test_the_search_finds_the_nearest_of_all_paths(states, rates):
    code = random_trellis(states, rates)
    paths = np.array(list(itertools.product(*map(range, code.sizes))), np.int32)
    outputs = np.array([naive_decode(code, path) for path in paths])
    assert np.array_equal(code.decode(paths), outputs)
    x = 2 * np.random.default_rng(1).normal(size=(37, code.d))
    least = np.square(x[:, None] - outputs).sum(axis=2).min(axis=1)
    for exact in (True, False):
        indices, errors = code.weighted_encoder(None, exact_errors=exact)(x)
        assert np.allclose(errors, least)
        assert np.allclose(np.square(x - code.decode(indices)).sum(axis=1), least)


def test_a_huge_value_does_not_spoil_the_columns_after_it():
    code, x = random_trellis(8, [2] * 20), np.random.default_rng(0).normal(size=(50, 20))
    x[:, 0] = 1e4
    wanted = vq.encode(x, code)
    x[:, 0] = 1e99
    assert np.array_equal(vq.encode(x, code), wanted)


@pytest.mark.parametrize("bits", [1, 5, 13, 37, 192])
def test_the_budget_is_met_to_the_bit_and_survives_a_file(bits, tmp_path):
    x = correlated(600, 12) * np.random.default_rng(1).exponential(size=(600, 1))
    result = vq.design(x, bits=bits, trellis=8, effort="fast")
    vq.save_code(tmp_path / "code.h5", result)
    code = vq.load_code(tmp_path / "code.h5")
    indices = vq.encode(x, code).reshape(len(x), -1)
    packed = pack(indices, code.sizes, "big")
    assert (result.report()["rate"], packed.shape[1]) == (bits, -(-bits // 8))
    errors = np.square(x - vq.decode(unpack(packed, code.sizes, "big"), code)).sum(axis=1)
    assert errors.mean() == pytest.approx(result.distortion)


def test_a_gaussian_is_coded_well_beyond_a_scalar_quantizer_and_with_no_aids():
    result = vq.design(vq.source("gaussian", 260), bits=520, trellis=8, effort="fast")
    assert isinstance(result.code, Trellis)
    assert 10.55 < result.report()["snr_db"] < 12.04  # Lloyd–Max has 9.30; the limit is 12.04


def test_each_aid_is_taken_where_it_helps():
    rng = np.random.default_rng(0)
    plain = rng.normal(size=(3000, 32))
    sized = plain * rng.exponential(size=(3000, 1))
    found = [
        vq.design(x, bits=96, trellis=4, effort="fast").code.describe()
        for x in (correlated(3000, 32), sized)
    ]
    assert "rotated" in found[0]
    assert "gains" in found[1]


def test_the_code_depends_on_neither_order_nor_threads_nor_repeats():
    x, counts = correlated(900, 9), np.random.default_rng(0).integers(1, 4, 900)
    one = vq.design(x, bits=20, trellis=8, weights=counts, threads=1)
    other = vq.design(np.repeat(x, counts, axis=0)[::-1], bits=20, trellis=8, threads=3)
    assert one.distortion == other.distortion
    assert np.array_equal(vq.encode(x, one), vq.encode(np.asfortranarray(x), other))


def test_a_streamed_set_is_coded_as_well_as_one_in_memory():
    x = correlated(9000, 6)
    with streaming():
        streamed = vq.design(x, bits=15, trellis=8, effort="fast")
    assert streamed.report()["streamed"]
    held = vq.design(x, bits=15, trellis=8, effort="fast")
    assert streamed.distortion == pytest.approx(held.distortion, rel=0.03)


def test_column_weights_steer_the_bits(tmp_path):
    x, weights = np.random.default_rng(0).normal(size=(2000, 8)), np.array([256] * 2 + [1] * 6)
    result = vq.design(x, bits=16, trellis=8, column_weights=weights)
    vq.save_code(tmp_path / "code.h5", result)
    code = vq.load_code(tmp_path / "code.h5")
    errors = np.square(x - vq.decode(vq.encode(x, code), code)).mean(axis=0)
    assert errors @ weights == pytest.approx(result.distortion)
    assert errors[:2].max() < errors[2:].min() / 10


@pytest.mark.parametrize(
    "x",
    [
        np.ones((5, 3)),
        np.array([[1.0, 2.0], [3.0, 2.0]]),
        np.arange(50.0),
        correlated(200, 4) * 1e98,
        correlated(200, 4) * 1e-95,
        correlated(200, 4) + 1e12,
        correlated(6, 40),
    ],
)
def test_awkward_rows_get_a_code_that_is_no_worse_than_their_mean(x):
    result = vq.design(x, bits=9, trellis=8)
    assert result.distortion <= np.var(x, axis=0).sum() / 2
    assert np.array_equal(vq.encode(x, registry.build(result.code.record())), vq.encode(x, result))


def test_a_trellis_behind_a_coarse_table_expects_outliers_that_the_table_has_not_seen():
    rng = np.random.default_rng(0)
    x, others = rng.normal(size=(2, 3000, 6)) * (1 + 9 * (rng.random((2, 3000, 1)) < 0.02))
    result = vq.design(x, bits=56, trellis=8, coarse=256, effort="fast", validate=others)
    assert result.report()["code_bytes"] == 7
    assert result.held_out_distortion < 0.01 * vq.evaluate(others, result.code.tables[0]).distortion


def test_bits_go_where_the_variance_is():
    assert allocate_bits(np.array([1, 64, 0, 4.0]), 7).tolist() == [1, 4, 0, 2]
    assert allocate_bits(np.zeros(3), 48).tolist() == [16] * 3


@pytest.mark.parametrize("n", [1, 2, 7, 64])
def test_mixing_is_orthogonal(n):
    assert np.allclose(_hartley(n) @ _hartley(n).T, np.eye(n), rtol=0, atol=1e-14)


@pytest.mark.parametrize(
    "change",
    [
        {"rates": np.array([2, 17])},
        {"rates": np.array([2, 2.5])},
        {"scales": np.array([1, 0.0])},
        {"centres": np.array([1, np.nan])},
        {"levels": np.arange(7.0)},
        {"levels": -np.arange(8.0)},
    ],
)
def test_a_damaged_trellis_is_refused(change):
    record = random_trellis(4, [2, 2]).record()
    with pytest.raises(vq.InputError, match="damaged"):
        registry.build(record._replace(arrays=record.arrays | change))
    with pytest.raises(vq.InputError, match="16 states"):
        registry.build(replace(random_trellis(4, [2, 2]), states=16).record())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give k, the number of codewords, or bits"),
        ({"k": 4, "bits": 4}, "not both"),
        ({"k": 4, "trellis": 4}, "trellis needs bits"),
        ({"bits": 0}, "whole number"),
        ({"bits": 2.5}, "whole number"),
        ({"bits": 4, "trellis": 16}, "4, 8, 32 or 256"),
        ({"bits": 65, "trellis": 4}, "lower it to 64"),
        ({"bits": 4, "trellis": 4, "split": 2}, "no split"),
        ({"bits": 4, "trellis": 4, "at_most": True}, "needs k"),
    ],
)
def test_a_budget_that_cannot_be_met_is_refused(options, message):
    with pytest.raises(vq.InputError, match=message):
        vq.design(correlated(20, 4), **options)
