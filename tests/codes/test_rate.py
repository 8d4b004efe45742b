"""Entropy-constrained codes: `design(rate=)` and `curve(rates=)`."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import vqdesign as vq
from tests.release.data import streaming
from tests.support.coefficients import random_coefficients
from vqdesign.codes import registry
from vqdesign.codes.entropy_codebook import entropy_codebook
from vqdesign.codes.entropy_coded import innermost


def correlated(n, d, seed=0):
    mixing = np.random.default_rng(9).normal(size=(d, d)) * 0.8 ** np.arange(d)[:, None]
    return np.random.default_rng(seed).normal(size=(n, d)) @ mixing


def figures(x, code, weights=None, metric=1.0):
    """The mean code length and the distortion, from the indices themselves."""
    x = np.reshape(x, (len(x), -1))
    indices = vq.encode(x, code).reshape(len(x), -1)
    errors = (np.square(x - vq.decode(indices, code)) * metric).sum(axis=1)
    bits = code.entropy_model.bits(indices)
    return np.average(bits, weights=weights), np.average(errors, weights=weights)


def lower_hull(values, weights, most):
    """The (entropy, distortion) of every partition into runs that lies on the lower hull."""
    n, shares, points = len(values), weights / weights.sum(), []
    for count in range(most or n):
        for inner in itertools.combinations(range(1, n), count):
            masses = np.add.reduceat(shares, [0, *inner])
            means = np.add.reduceat(shares * values, [0, *inner]) / masses
            gaps = values - np.repeat(means, np.diff([0, *inner, n]))
            points.append((-masses @ np.log2(masses) + 0.0, shares @ gaps**2))
    hull = []
    for r, d in sorted(points, key=lambda point: (round(point[0], 9), point[1])):
        if hull and d >= hull[-1][1] - 1e-12:
            continue
        while len(hull) > 1:
            (r0, d0), (r1, d1) = hull[-2:]
            if (d1 - d0) * (r - r0) <= (d - d0) * (r1 - r0) + 1e-12:
                break
            hull.pop()
        hull.append((r, d))
    return hull


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("most", [None, 3])
def test_one_dimension_gives_the_best_point_of_the_hull(seed, most):
    rng = np.random.default_rng(seed)
    values = np.sort(rng.standard_t(3, 8)) if seed else np.arange(8.0)
    weights = rng.integers(1, 9, 8).astype(float) if seed % 2 else np.ones(8)
    hull = lower_hull(values, weights, most)
    for rate in (0.3, 1, 1.4, 2, 2.3, 2.6, 5):
        result = vq.design(values, most, rate=rate, weights=weights)
        wanted = [point for point in hull if point[0] <= rate + 1e-9][-1]
        assert (result.code_length, result.distortion) == pytest.approx(wanted, abs=1e-6)
        assert result.report()["exact"]
        assert not result.report()["certified"]


@pytest.mark.parametrize(
    ("name", "rate", "floor"),
    [("gaussian", 0.5, 2.10), ("gaussian", 3, 16.53), ("laplacian", 1, 5.82)],
)
def test_a_source_reaches_the_best_dead_zone_quantizer(name, rate, floor):
    report = vq.design(vq.source(name), rate=rate).report()
    assert 0.998 * rate <= report["rate"] <= rate
    assert report["snr_db"] >= floor - 0.03
    assert report["estimated"]
    assert not report["exact"]


CASES = {
    "values": (1, {"rate": 3.3}),
    "few levels": (1, {"rate": 2.2, "k": 6}),
    "pairs": (2, {"rate": 3}),
    "few codewords": (3, {"rate": 4, "k": 32}),
    "transform": (10, {"rate": 17.5}),
    "low rate": (10, {"rate": 1.2}),
    "high rate": (6, {"rate": 60}),
    "trellis": (10, {"rate": 20, "trellis": 4, "rotate": True}),
    "column weights": (4, {"rate": 9, "column_weights": np.array([1, 9, 0.1, 2])}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_rate_is_met_closely_and_the_report_is_true(case, tmp_path):
    d, options = CASES[case]
    x, rate = correlated(6000, d), options["rate"]
    weights = np.random.default_rng(1).uniform(0.5, 1.5, len(x))
    unseen = correlated(40_000, d, seed=5)
    result = vq.design(x, weights=weights, effort="fast", validate=unseen, **options)
    report, metric = result.report(), options.get("column_weights", 1.0)
    assert figures(x, result.code, weights, metric) == pytest.approx(
        (report["rate"], result.distortion)
    )
    assert 0.97 * rate <= report["rate"] <= rate == report["target_rate"]
    assert figures(unseen, result.code, None, metric) == pytest.approx(
        (report["held_out_rate"], report["held_out_distortion"])
    )
    # The training rows' own luck is worth about a fiftieth of a bit.
    assert report["held_out_rate"] <= 1.005 * rate + 0.04
    file = vq.encode(unseen, result, format="vqz")
    assert 8 * len(file) == pytest.approx(
        report["held_out_rate"] * len(unseen), rel=0.002, abs=1600
    )
    assert np.array_equal(vq.decode(file, result), vq.decode(vq.encode(unseen, result), result))
    assert result.code.k <= options.get("k", np.inf)
    vq.save_code(tmp_path / "code.h5", result)
    again = vq.evaluate(x, tmp_path / "code.h5", weights=weights).report()
    assert (again["rate"], again["distortion"]) == (report["rate"], result.distortion)


def test_the_rate_holds_on_new_rows_when_the_axes_are_overfitted():
    mixing = np.random.default_rng(0).normal(size=(48, 48))
    x, unseen = np.split(np.random.default_rng(1).normal(size=(5000, 48)) @ mixing, [500])
    report = vq.design(x, rate=96, rotate=True, effort="fast", validate=unseen).report()
    assert report["rate"] < 0.99 * report["held_out_rate"]
    assert 0.96 * 96 < report["held_out_rate"] <= 1.005 * 96


def test_a_trellis_is_within_0_55_db_of_the_limit_and_gets_no_idle_aids():
    x, unseen = np.random.default_rng(0).normal(size=(2, 1500, 200))
    for bits in (1, 3):
        code = vq.design(x, rate=200 * bits, trellis=8, effort="fast").code
        length, error = figures(unseen, code)
        assert 10 * np.log10(error / unseen.var(axis=0).sum()) + 6.0206 * length / 200 < 0.55
        assert code.kind == "entropy-coded trellis"
        assert code.cells == 1
        assert len(code.model.lengths) <= 8


def test_axes_and_classes_are_used_where_they_help():
    sizes = np.random.default_rng(3).choice([0.1, 3], (8000, 1))
    code = vq.design(correlated(8000, 8) * sizes, rate=16, effort="fast").code
    assert code.kind.startswith("rotated")
    assert innermost(code).cells > 1


@pytest.mark.parametrize(("d", "options"), [(1, {}), (2, {}), (8, {}), (8, {"trellis": 8})])
def test_values_far_beyond_the_training_range_keep_a_small_error(d, options):
    x = correlated(3000, d)
    if d == 2:  # a hollow ring, which a codebook suits
        x = np.random.default_rng(0).normal(size=x.shape)
        x /= np.linalg.norm(x, axis=1, keepdims=True)
    result = vq.design(x, rate=2 * d, effort="fast", **options)
    assert (d > 2) != bool(result.code.tables)
    far = correlated(60, d, 7) * np.repeat([30, 1e3, 1e5], 20)[:, None]
    errors = np.square(far - vq.decode(vq.encode(far, result), result)).sum(axis=1)
    assert errors.max() < 100 * (result.distortion or 1)
    decoded = vq.decode(vq.encode(far, result, format="vqz"), result)
    assert np.array_equal(np.square(far - decoded).sum(axis=1), errors)
    assert figures(far, result.code)[0] < 90 * (d + 1)
    assert np.isfinite(vq.evaluate(np.full((1, d), -1e99), result).report()["rate"])


def test_new_values_between_far_levels_keep_a_small_error():
    x, unseen = np.split(np.random.default_rng(0).standard_cauchy(130_000), [30_000])
    result = vq.design(x, rate=3)
    length, error = figures(unseen, result.code)
    assert error < 1.1 * result.distortion
    assert length < 3.06


def test_an_exact_code_spends_few_bits_on_the_gaps_between_its_levels():
    x, unseen = np.split(np.random.default_rng(0).standard_cauchy(101_500), [1500])
    code = vq.design(x, rate=3).code
    inside = unseen[(unseen > x.min()) & (unseen < x.max())]
    length, error = figures(inside, code)
    assert error < vq.evaluate(inside, code.tables[0]).distortion / 4
    assert length < 3.3


def test_whole_numbers_that_fit_the_rate_stay_exact_where_none_was_seen():
    code = vq.design(np.repeat([0, 1, 2, 50, 51], 40), rate=3).code
    new = np.array([[-1000.0], [-1], [3], [25], [49], [52], [10**6]])
    assert np.array_equal(vq.decode(vq.encode(new, code), code), new)


@pytest.mark.parametrize(("rate", "k"), [(0.8, None), (2.4, None), (2.4, 32)])
def test_a_codebook_does_not_collapse_on_a_uniform_cube(rate, k):
    x = np.random.default_rng(0).random((2000, 8))
    result = vq.design(x, k, rate=rate, effort="fast")
    assert 0.9 * rate < result.code_length <= rate
    # Halving one axis takes a bit, and saves 1/16.
    assert result.distortion < 8 / 12 - 0.9 * rate / 16


def test_rows_of_equal_weight_are_merged_to_fit_the_rate():
    result = vq.design([[1, 2, 3], [4, 5, 7], [9, 1, 1]], rate=1)
    assert result.distortion == pytest.approx(17 / 3)


def test_a_peak_at_zero_gets_a_level_of_its_own():
    x, unseen = np.maximum(np.random.default_rng(0).normal(size=(2, 4000, 8)) - 0.3, 0)
    length, error = figures(unseen, vq.design(x, rate=24, effort="fast").code)
    rounded = np.rint(unseen * 25) / 25
    shares = np.unique(rounded, return_counts=True)[1] / rounded.size
    assert [length, -8 * shares @ np.log2(shares)] == pytest.approx([24, 24], abs=0.5)
    assert error < 1.2 * np.square(unseen - rounded).sum(axis=1).mean()


def test_one_wild_training_row_changes_little():
    x, unseen = correlated(4000, 6), correlated(4000, 6, 1)
    clean = figures(unseen, vq.design(x, rate=12, effort="fast").code)
    x[0] = 1e6
    length, error = figures(unseen, vq.design(x, rate=12, effort="fast").code)
    assert length <= 12.1
    assert error < 1.1 * clean[1]


@pytest.mark.parametrize(
    "x",
    [[5.0], [[1, 2]] * 9, [[0, 0], [0, 2], [9, 0], [9, 2]], np.tile(correlated(100, 5), (20, 1))],
)
def test_rows_that_fit_the_rate_are_coded_exactly(x):
    result = vq.design(x, rate=7, effort="fast")
    assert result.distortion == 0
    assert result.code_length < 7


@pytest.mark.parametrize("scale", [1e-90, 1e90])
@pytest.mark.parametrize("d", [1, 5])
def test_the_units_do_not_matter(scale, d):
    x = correlated(2500, d)
    plain, scaled = (vq.design(own, rate=2 * d, effort="fast") for own in (x, x * scale))
    assert scaled.report()["snr_db"] == pytest.approx(plain.report()["snr_db"], abs=0.15)


@pytest.mark.parametrize("d", [1, 4])
def test_streamed_rows_in_any_order_on_any_threads(d):
    x = correlated(24_000 // d, d)
    with streaming():
        first = vq.design(x, rate=2.5 * d, effort="fast", threads=1)
        second = vq.design(x[::-1], rate=2.5 * d, effort="fast", threads=3)
    assert first.report()["streamed"]
    assert first.facts == second.facts
    assert figures(x, first.code) == pytest.approx((first.code_length, first.distortion))
    assert 0.98 * 2.5 * d <= first.code_length <= 2.5 * d


def test_cosine_codes_directions():
    x = correlated(2000, 6)
    result = vq.design(x, rate=10, cosine=True, effort="fast")
    unit = x / np.linalg.norm(x, axis=1, keepdims=True)
    assert figures(unit, result.code) == pytest.approx((result.code_length, result.distortion))
    assert np.array_equal(vq.encode(4 * x, result), vq.encode(x, result))


@pytest.mark.parametrize(
    "options",
    [
        *({name: 2} for name in ("bits", "split", "residual", "coarse", "balance", "step")),
        *({name: [[0.0, 0.0]]} for name in ("init", "fix")),
        {"range": (0, 1)},
        {"epsilon": 0.1},
        {"for_format": "c"},
        {"method": "paper"},
        {"measure": False},
        {"trellis": 8, "k": 4},
        {"rotate": True, "k": 4},
        {"trellis": 5},
        *({"rate": rate} for rate in (0, -1, np.nan, np.inf, True, "2")),
    ],
)
def test_what_a_rate_cannot_have_is_refused_by_name(options):
    with pytest.raises(vq.InputError, match=next(iter(options))):
        vq.design(correlated(50, 2), **{"rate": 2} | options)


def test_nothing_is_proven_or_exported_without_its_code_lengths():
    x = correlated(50, 1)
    result = vq.design(x, rate=2)
    with pytest.raises(vq.InputError, match="has no proof"):
        vq.certify(x, result, epsilon=0.1)
    with pytest.raises(vq.InputError, match="one each"):
        vq.design(x, rate=2, trellis=8)
    for format in ("npy", "csv", "faiss", "sptk", "codec2"):
        with pytest.raises(vq.InputError, match="cannot hold an entropy-coded"):
            vq.export(result, format)


@pytest.mark.parametrize(
    "code",
    [
        random_coefficients(8, 3, 4),
        entropy_codebook(np.eye(3), np.ones(3), 0.1, 0.5),
        entropy_codebook(np.arange(3.0)[:, None], np.ones(3), 0.1, 0.5),
    ],
)
def test_a_damaged_file_is_refused(code):
    record = code.record()
    assert registry.build(record).describe() == code.describe()
    for name, array in record.arrays.items():
        with pytest.raises(vq.InputError):
            registry.build(record._replace(arrays={**record.arrays, name: array[:-1]}))
    for name in record.attributes:
        with pytest.raises(vq.InputError, match="damaged"):
            registry.build(record._replace(attributes={**record.attributes, name: -1.0}))
    other = replace(code, model=random_coefficients(4, 2, 5).model)
    with pytest.raises(vq.InputError, match="damaged"):
        registry.build(other.record())


def test_a_curve_of_rates_has_the_limit_of_a_gaussian_alone():
    points = vq.curve(vq.source("gaussian"), rates=[2, 0.5]).report()["points"]
    assert [point["target_rate"] for point in points] == [0.5, 2]
    for point in points:
        assert point["shannon_limit"] == pytest.approx(4 ** -point["rate"])
        assert point["shannon_limit"] < point["distortion"]
    assert vq.source("laplacian").least_distortions([1]) is None
    # The eigenvalues are 1.9 and 0.1, so the first bit goes to one axis.
    limits = vq.source("gauss-markov:0.9", 2).least_distortions([0, 1, 4])
    assert limits == pytest.approx([2, 1.9 / 4 + 0.1, 2 * 0.19**0.5 / 16])
    rows = vq.curve(correlated(300, 1), rates=[1, 2], validate=correlated(300, 1, 1))
    assert rows.sizes == [1, 2]
    assert rows.table()[0][-2:] == ["held_out_distortion", "held_out_rate"]
