"""What the codes achieve, and how they are stored."""

from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16, finfo
from safetensors.numpy import load_file

import vqdesign
from benchmarks.tensors import nf4
from tests.support.models import bell, manual_decoder, relative_error, round_trip, same_arrays
from vqdesign.tensors import blocks, groups, scales
from vqdesign.tensors.importance import weigher
from vqdesign.tensors.values import Values, assign

MODES = [
    {},
    {"bits": 3, "block": 10, "axis": 1},
    {"bits": 9, "block": 1000},
    {"bits": 1, "group": 1},
    {"bits": 5, "group": 3, "axis": -1},
    {"dim": 3},
    {"bits": 2, "dim": 4, "group": 7},
]


@pytest.mark.parametrize("options", MODES, ids=str)
def test_the_manuals_decoder_and_the_report_agree_with_restore(options):
    model = {
        "single": bell(37, 45),
        "half": bell(9, 5, 3, 3, dtype=np.float16),
        "brain": bell(20, 33, dtype=bfloat16),
        "double": bell(11, 70, dtype=np.float64),
        "column": bell(29, 1),
        "one": bell(1, 1),
        "masked": np.where(np.tri(13, 21) > 0, bell(13, 21), np.float32(-1e9)),
    }
    result, again = round_trip(model, **options)
    decode, stored = manual_decoder(), load_file("small.safetensors")
    assert same_arrays(again, {name: decode("small.safetensors", name) for name in model})
    for line in result.tensors:
        given, found = model[line["name"]], again[line["name"]]
        assert (found.dtype, found.shape) == (given.dtype, given.shape)
        ordinary = given.astype(float) > -1e9
        error = relative_error(given[ordinary], found[ordinary])
        assert line["relative_error"] == pytest.approx(error, rel=1e-9, abs=0) and error < 0.8
        assert line["snr_db"] == (pytest.approx(-10 * np.log10(error)) if error else None)
        size = sum(a.nbytes for key, a in stored.items() if key.startswith(line["name"] + ":"))
        assert line["bits_per_weight"] == 8 * size / given.size
    errors = [line["relative_error"] for line in result.tensors]
    assert errors == sorted(errors, reverse=True) and len(errors) == len(model)
    size, count = sum(a.nbytes for a in stored.values()), sum(a.size for a in model.values())
    assert result.bits_per_weight == 8 * size / count


def test_four_bits_cost_four_and_a_quarter_and_beat_nf4():
    weight = bell(300, 640) * np.random.default_rng(1).uniform(0.5, 2, (300, 1)).astype("f4")
    result, again = round_trip({"w": weight})
    assert result.bits_per_weight == 4.25 + 16 * 32 / weight.size
    assert relative_error(weight, again["w"]) < 0.8 * relative_error(weight, nf4(weight))
    assert np.array_equal(manual_decoder()("small.safetensors", "w"), again["w"])


def test_vector_tables_beat_scalar_ones_at_the_same_rate():
    model = {"w": bell(64, 256)}
    scalar, vector = (round_trip(model, 2 * dim, dim=dim)[0] for dim in (1, 2))
    assert vector.relative_error < 0.95 * scalar.relative_error


def test_groups_have_the_optimal_tables():
    weight = bell(10, 400)
    result, again = round_trip({"w": weight}, group=4)
    for rows in (slice(0, 4), slice(4, 8), slice(8, 10)):
        least = vqdesign.design(weight[rows].ravel(), 16).distortion
        assert least <= np.square(again["w"][rows] - weight[rows]).mean() <= 1.001 * least
    assert result.bits_per_weight == 4 + 3 * 16 * 16 / weight.size


@pytest.mark.parametrize("options", [{}, {"group": 2}, {"dim": 2}], ids=str)
def test_the_magnitude_of_the_weights_changes_nothing(options):
    powers = {"f4": (0, -110, -30, 30, 127), "f8": (-1000, 1023)}
    model = {
        f"{kind} {power}": np.ldexp(bell(16, 100).astype(kind), power)
        for kind in powers
        for power in powers[kind]
    }
    errors = [line["relative_error"] for line in round_trip(model, **options)[0].tensors]
    assert errors == pytest.approx([errors[0]] * 7, rel=0.01) and 0 < errors[0] < 0.12


@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32, np.float64])
def test_the_ends_of_a_type_come_back_finite(dtype):
    limits, unit = finfo(dtype), np.random.default_rng(0).uniform(-1, 1, (16, 64))
    model = {
        "huge": (np.clip(1.2 * unit, -1, 1) * float(limits.max)).astype(dtype),
        "subnormal": (np.rint(100 * unit) * float(limits.smallest_subnormal)).astype(dtype),
    }
    _, again = round_trip(model)
    assert all(relative_error(model[name], again[name]) < 0.005 for name in model)


def test_a_faint_row_keeps_its_precision_and_zeros_stay_zeros():
    weight = bell(32, 128)
    weight[3] *= 1e-7
    weight[5], weight[6, :64] = 0, 0
    for options in ({}, {"group": 1}):
        again = round_trip({"w": weight, "zeros": 0 * weight}, **options)[1]
        assert relative_error(weight[3], again["w"][3]) < 0.02
        assert not again["w"][5].any() and not again["zeros"].any()


@pytest.mark.parametrize("options", [{}, {"group": 1}, {"dim": 2}], ids=str)
@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32, np.float64])
def test_masks_are_exact_and_spare_their_neighbours(dtype, options):
    lowest, plain = finfo(dtype).min, bell(24, 200, dtype=dtype)
    mixed = plain.copy()
    mixed[::5, ::7], mixed[1, 1] = lowest, -1e4
    causal = np.where(np.tri(40) > 0, 0, lowest).astype(dtype)[None, None]
    _, again = round_trip({"plain": plain, "mixed": mixed, "causal": causal}, **options)
    ordinary = mixed > -9000
    assert np.array_equal(again["causal"], causal)
    assert np.array_equal(again["mixed"][~ordinary], mixed[~ordinary])
    error = relative_error(mixed[ordinary], again["mixed"][ordinary])
    assert error < 1.2 * relative_error(plain, again["plain"])


@pytest.mark.parametrize("options", [{}, {"group": 8}], ids=str)
def test_a_mask_with_more_patterns_than_codewords_is_exact(options):
    causal = np.where(np.tri(37) > 0, 0, finfo("f4").min).astype("f4")
    has_mask = []
    for bits in (2, 4):
        result, again = round_trip({"causal": causal}, bits, dim=4, **options)
        assert np.array_equal(again["causal"], causal) and result.relative_error == 0
        has_mask.append("causal:mask" in load_file("small.safetensors"))
    assert has_mask == [True, False]


@pytest.mark.parametrize("options", [{}, {"group": 500}, {"dim": 2}], ids=str)
def test_few_distinct_values_are_exact_even_if_one_comes_late(options, monkeypatch):
    monkeypatch.setattr(groups, "MOST_AT_ONCE", 1000)
    weight = np.random.default_rng(0).choice(np.float32([-0.3, 0, 1e-3]), (300, 300))
    weight[-1, -1] = 0.7
    assert np.array_equal(round_trip({"w": weight}, **options)[1]["w"], weight)


@pytest.mark.parametrize("options", [{}, {"group": 200}], ids=str)
def test_a_sample_does_nearly_as_well_despite_a_rare_outlier(options, monkeypatch):
    weight = bell(200, 512)
    weight[77, 77] = 30
    whole = round_trip({"w": weight}, **options)[0].relative_error
    monkeypatch.setattr(groups, "MOST_AT_ONCE", 1 << 14)
    monkeypatch.setattr(blocks, "_SAMPLE", 1 << 14)
    assert whole != round_trip({"w": weight}, **options)[0].relative_error < 1.05 * whole


@pytest.mark.parametrize("options", [{}, {"group": 8}, {"dim": 2}, {"dim": 2, "group": 8}], ids=str)
def test_importance_lowers_the_error_that_it_weighs(options):
    model, channels = {"w": bell(32, 128)}, np.random.default_rng(1).lognormal(0, 2, 128)
    plain, weighted = (round_trip(model, 4, by, **options)[1] for by in (None, {"w": channels}))
    before, after = (relative_error(model["w"], each["w"], channels) for each in (plain, weighted))
    assert after < 0.9 * before


def test_unusual_columns_count_more_unless_importance_says_otherwise():
    weight, odd = bell(256, 128), [5, 70]
    weight[:, odd] *= np.float32([0.3, 3])
    guessed, alike = (round_trip({"w": weight}, 4, by) for by in (None, {"w": np.ones(128)}))
    for column in odd:
        less, more = (
            relative_error(weight[:, column], r[1]["w"][:, column]) for r in (guessed, alike)
        )
        assert less < 0.85 * more
    assert 1 < guessed[0].relative_error / alike[0].relative_error < 1.15
    turned = round_trip({"w": weight.T.copy()}, axis=1)[1]["w"]
    assert np.array_equal(turned.T, guessed[1]["w"])


def test_nothing_is_guessed_from_few_rows_or_dead_columns():
    model = {"few": bell(63, 128), "dead": bell(64, 128) * (np.arange(128) % 3 == 0)}
    alike = dict.fromkeys(model, np.ones(128))
    assert same_arrays(round_trip(model)[1], round_trip(model, 4, alike)[1])


@pytest.mark.parametrize(("start", "stop"), [(0, 7), (2, 4), (5, 40), (13, 15)])
def test_the_weights_of_a_row_repeat(start, stop):
    weights = np.arange(7.0)
    expected = np.tile(weights / 3 + 1e-3, 6)[start:stop]
    assert weigher(weights)(start, stop) == pytest.approx(expected)


def test_importance_means_the_same_in_every_shape_and_on_every_axis():
    weight, channels = bell(8, 16, 2, 2), np.arange(16.0) % 4
    spread = np.broadcast_to(channels[:, None, None], weight.shape)
    expected = round_trip({"w": weight}, 2, {"w": channels})[1]["w"]
    for given in (spread, spread[:1], spread[0].ravel(), 2.0**-200 * channels, np.int8(channels)):
        assert np.array_equal(round_trip({"w": weight}, 2, {"w": given})[1]["w"], expected)
    turned = {"w": weight.swapaxes(0, 1).copy()}
    for given in (channels, spread.swapaxes(0, 1)):
        found = round_trip(turned, 2, {"w": given}, axis=1)[1]["w"]
        assert np.array_equal(found.swapaxes(0, 1), expected)
    plain = round_trip({"w": weight}, 2)[1]
    assert same_arrays(round_trip({"w": weight}, 2, {"w": np.zeros(16)})[1], plain)


@pytest.mark.parametrize("options", [{}, {"group": 1}, {"dim": 2}], ids=str)
def test_threads_change_no_byte(options):
    files = []
    for threads in (1, 3):
        round_trip({"w": bell(300, 500)}, 3, threads=threads, **options)
        files.append([Path(f"{name}.safetensors").read_bytes() for name in ("small", "again")])
    assert files[0] == files[1]


def test_the_scale_search_matches_its_naive_twin():
    rng = np.random.default_rng(2)
    values, weights = rng.normal(size=(50, 21)), rng.random((50, 21))
    values[7], found = 0, np.empty(50)
    grid, trials = np.sort(rng.uniform(-1, 1, 64)), rng.uniform(-1.3, 1.3, 16)
    scales._fit_scales(values, weights, grid, trials, np.empty(16), found)
    for x, w, scale in zip(values, weights, found, strict=True):
        peak = x[np.abs(x).argmax()] or 1
        words = [grid[((x / peak * trial + 2) * 16).astype(int)] for trial in trials]
        fits = [(w * q * x).sum() / (w * q * q).sum() for q in words]
        errors = [(w * (x - fit * q) ** 2).sum() for fit, q in zip(fits, words, strict=True)]
        assert scale == pytest.approx(fits[np.argmin(errors)])


def test_weighted_assignment_is_the_best_for_each_vector():
    rng = np.random.default_rng(3)
    vectors, table, weights = (
        rng.normal(size=(200, 3)),
        rng.normal(size=(9, 3)),
        rng.random((200, 3)),
    )
    errors = (weights[:, None] * (vectors[:, None] - table) ** 2).sum(axis=2)
    assert np.array_equal(assign(vectors, table, weights), errors.argmin(axis=1))


def test_a_sample_stands_for_the_whole():
    flat = bell(200_000).astype(float)
    values, weights = Values(flat, 1.0).sample(1, 5000)
    assert len(values) == pytest.approx(5000, rel=0.02)
    assert weights.sum() == pytest.approx(len(flat), rel=0.05)
    assert (weights * values**2).sum() == pytest.approx((flat**2).sum(), rel=0.05)
