import numpy as np
import pytest

import vqdesign
from tests.support.streaming import blobs, in_passes
from vqdesign import InputError
from vqdesign.constraints import FREE
from vqdesign.data.training import training_set
from vqdesign.effort import Effort
from vqdesign.streaming.gather import RowTable
from vqdesign.streaming.polish import _polish

pytestmark = pytest.mark.usefixtures("small")


def errors_of(x, codebook):
    return ((x[:, None].astype(float) - codebook) ** 2).sum(axis=2)


def timeless(result):
    return {key: value for key, value in result.report().items() if "seconds" not in key}


@pytest.mark.parametrize("d", [1, 2, 4, 20])
def test_the_report_is_that_of_the_codebook_and_near_the_one_in_memory(d):
    x = blobs(30_000, d)
    result, held = vqdesign.design(x, 16), vqdesign.design(training_set(x), 16)
    errors, report = errors_of(x, result.codebook), result.report()
    assert report["streamed"] and "streamed" not in held.report()
    assert result.distortion == pytest.approx(errors.min(axis=1).mean(), rel=1e-12)
    assert report["counts"] == np.bincount(errors.argmin(axis=1)).tolist()
    assert result.codebook.tolist() == sorted(result.codebook.tolist())
    assert result.distortion < 1.02 * held.distortion
    assert (report["n"], report["fingerprint"]) == (30_000, held.report()["fingerprint"])
    snr = 10 * np.log10(x.astype(float).var(axis=0).sum() / result.distortion)
    assert report["snr_db"] == pytest.approx(snr, abs=1e-7)
    measured = timeless(vqdesign.evaluate(x, result.codebook))
    assert measured.items() <= report.items()


@pytest.mark.parametrize("distinct", [300, 20_000])
def test_order_threads_and_repeats_change_no_bit(distinct):
    draws, rows = np.random.default_rng(1), blobs(distinct, 3)
    weights = draws.integers(0, 100_000 // distinct, distinct)
    repeated = draws.permutation(np.repeat(rows, weights, axis=0))
    one = vqdesign.design(rows, 9, weights=weights, threads=1)
    other = vqdesign.design(repeated.astype(float), 9, threads=3)
    assert one.codebook.tobytes() == other.codebook.tobytes()
    assert timeless(one) == timeless(other)
    assert one.report().get("distinct_rows") == (
        np.count_nonzero(weights) if distinct < 999 else None
    )


@pytest.mark.parametrize("distinct", [300, 20_000])
def test_order_changes_no_bit_with_fractional_weights(distinct):
    draws = np.random.default_rng(2)
    x, weights = blobs(distinct, 2)[draws.integers(distinct, size=40_000)], draws.random(40_000)
    order = draws.permutation(len(x))
    one = vqdesign.design(x, 5, weights=weights)
    other = vqdesign.design(x[order], 5, weights=weights[order])
    assert (one.codebook.tobytes(), timeless(one)) == (other.codebook.tobytes(), timeless(other))
    exact = np.average(errors_of(x, one.codebook).min(axis=1), weights=weights)
    assert one.distortion == pytest.approx(exact, rel=1e-12)


def awkward(kind):
    x, weights, draws = blobs(30_000, 2).astype(float), None, np.random.default_rng(3)
    if kind == "outliers":
        x[:3] = [1e4, 0], [0, -1e5], [9.97e36, 9.97e36]
    elif kind == "atoms":
        x[:15_000] = np.repeat(20 * draws.normal(size=(5, 2)), 3000, axis=0)
    elif kind == "heavy rows":
        weights = np.where(np.arange(len(x)) < 10, 1e7, 1.0)
    elif kind == "light and far":
        x[0], weights = 1e12, np.where(np.arange(len(x)) < 1, 1e-30, 1.0)
    else:
        x = x + 1e9 if kind == "offset" else x * (1e-60 if kind == "tiny" else 1e90)
    return x, weights


@pytest.mark.parametrize(
    "kind", ["outliers", "atoms", "heavy rows", "light and far", "offset", "tiny", "huge"]
)
def test_rows_that_the_sample_misses_or_misjudges(kind):
    x, weights = awkward(kind)
    result = vqdesign.design(x, 24, weights=weights)
    assert result.report()["streamed"] and (result.counts > 0).all()
    assert result.distortion < 1.05 * vqdesign.design(training_set(x, weights), 24).distortion


@pytest.mark.parametrize("kind", ["outliers", "atoms", "offset"])
def test_the_stages_account_for_every_row(kind):
    x, _ = awkward(kind)
    bracket, cells = vqdesign.estimate(x, 8), vqdesign.partition(x, 8, epsilon=0.002)
    assert 0 < bracket.lower_bound < vqdesign.design(x, 8).distortion <= bracket.upper_bound
    assert cells.distortions.max() <= 0.002 * bracket.upper_bound / 8
    assert cells.weights.sum() == len(x)
    mean = np.average(cells.points, axis=0, weights=cells.weights)
    assert mean == pytest.approx(x.mean(axis=0), rel=1e-9)
    between = np.average(((cells.points - mean) ** 2).sum(axis=1), weights=cells.weights)
    assert between + cells.distortions.sum() == pytest.approx(x.var(axis=0).sum(), rel=1e-6)
    reduced = vqdesign.reduce(x, 8, epsilon=0.002)
    assert np.array_equal(reduced.points, cells.points)
    assert len(vqdesign.net(x, 8).points) > 8


@pytest.mark.parametrize("kind", ["normal", "tails", "flat", "weighted", "outlier", "repeats"])
@pytest.mark.parametrize(("k", "most"), [(2, 1e-12), (7, 1e-6), (24, 2e-4)])
def test_a_line_gets_the_optimum_where_its_windows_are_wide(kind, k, most):
    excesses = [abs(excess_on_a_line(kind, k, seed)) for seed in (k, 100, 101)]
    # At K = 7, about one set in fifteen has a threshold of its optimum outside the windows.
    assert max(excesses) <= most and (k > 7 or min(excesses) <= 1e-12)


def excess_on_a_line(kind, k, seed):
    draws = np.random.default_rng(seed)
    x = draws.standard_t(2 if kind == "tails" else 99, 30_000)
    x = draws.random(len(x)) if kind == "flat" else x
    x[0] += 1e30 * (kind == "outlier")
    x = np.append(x, np.repeat(x[:9], 2000 * (kind == "repeats")))
    weights = draws.lognormal(size=len(x)) if kind == "weighted" else None
    result, held = (
        vqdesign.design(x, k, weights=weights),
        vqdesign.design(training_set(x, weights), k),
    )
    assert result.report()["streamed"]
    return result.distortion / held.distortion - 1


@pytest.mark.parametrize("far", [1e12, 1e60])
def test_a_far_row_of_no_weight_leaves_the_snr_right(far):
    x, weights = awkward("light and far")
    x[0], weights[0] = far, far**-2.0
    report, held = (
        vqdesign.evaluate(data, x[1:9]).report()
        for data in (in_passes(x, weights), training_set(x, weights))
    )
    assert report["snr_db"] == pytest.approx(held["snr_db"], abs=1e-9)


@pytest.mark.parametrize("effort", ["fast", "normal"])
def test_regions_beat_one_sample_with_few_rows_for_each_codeword(monkeypatch, effort):
    draws = np.random.default_rng(0)
    x = blobs(9000, 48) / 4 + draws.normal(size=(300, 48))[draws.integers(300, size=9000)] / 4
    monkeypatch.setattr("vqdesign.streaming.regions._TOO_FEW", 64)
    result = vqdesign.design(x, 48, effort=effort)
    assert (result.counts > 0).all() and len(result.codebook) == 48
    again = vqdesign.design(x[::-1], 48, effort=effort, threads=3)
    assert again.codebook.tobytes() == result.codebook.tobytes()
    monkeypatch.setattr("vqdesign.streaming.regions._TOO_FEW", 0)
    assert result.distortion < vqdesign.design(x, 48, effort=effort).distortion


def test_step_fixed_and_initial_codewords():
    x, fixed = blobs(20_000, 2), [[50.0, 50.0], [0.0, 0.5]]
    result = vqdesign.design(x, 8, step=0.5, fix=fixed)
    assert (result.codebook % 0.5 == 0).all() and len(np.unique(result.codebook, axis=0)) == 8
    assert all(word in result.codebook.tolist() for word in fixed)
    best = vqdesign.design(training_set(x), 8, effort="best")
    assert vqdesign.design(x, 8, init=best.codebook, effort="fast").distortion <= best.distortion


SHAPES = [
    {"split": 2},
    {"split": [1, 3], "column_weights": [1, 2, 3, 4]},
    {"residual": 2},
    {"residual": 2, "beam": 3, "column_weights": [4, 2, 3, 1]},
    {"residual": 2, "split": 2},
    {"column_weights": [1, 2, 3, 4]},
]


@pytest.mark.parametrize("shape", SHAPES)
def test_other_codes_are_measured_on_every_row_and_near_those_in_memory(shape):
    x = blobs(20_000, 4)
    result = vqdesign.design(x, 16, validate=x[::-1], **shape)
    held = vqdesign.evaluate(training_set(x), result.code)
    assert result.distortion == result.held_out_distortion == pytest.approx(held.distortion)
    assert result.report()["counts"] == held.report()["counts"]
    assert result.report()["snr_db"] == pytest.approx(held.report()["snr_db"])
    assert result.distortion < 1.03 * vqdesign.design(training_set(x), 16, **shape).distortion
    again = vqdesign.design(x[::-1], 16, weights=np.ones(len(x)), threads=3, **shape)
    assert all(map(np.array_equal, again.code.tables, result.code.tables))


def test_parts_that_fit_memory_get_the_tables_that_they_would_there():
    x = blobs(1500, 24)
    result, held = vqdesign.design(x, 8, split=6), vqdesign.design(training_set(x), 8, split=6)
    assert result.report()["streamed"]
    assert all(map(np.array_equal, result.code.tables, held.code.tables))


@pytest.mark.parametrize("shape", [{"split": 2}, {"residual": 2}])
def test_other_codes_keep_their_rules_and_improve_a_start(shape):
    x, fixed = blobs(20_000, 4), [[50.0, 0.5, 1.0, 2.0]]
    code = vqdesign.design(x, 6, step=0.5, fix=fixed, **shape).code
    assert all((table % 0.5 == 0).all() for table in code.tables)
    assert vqdesign.evaluate(fixed, code).distortion == 0
    start = vqdesign.design(training_set(x), 6, effort="best", **shape)
    better = vqdesign.design(x, 6, init=start.code, effort="fast", **shape)
    assert better.distortion <= start.distortion * (1 + 1e-12)


@pytest.mark.parametrize("rows", [5500, 12_000], ids=["parts held", "parts streamed"])
@pytest.mark.parametrize("shape", [SHAPES[0], SHAPES[1], SHAPES[-1]])
def test_other_codes_are_proven(shape, rows):
    x = blobs(rows, 4)
    result = vqdesign.design(x, 3, epsilon=0.2, **shape)
    assert result.report()["streamed"] and result.certified
    best = vqdesign.design(training_set(x), 3, effort="best", **shape)
    assert result.lower_bound <= best.distortion
    assert vqdesign.verify(x[::-1], result.certificate.to_bytes()).lower_bound == result.lower_bound


def test_a_residual_code_is_bounded_and_an_exact_product_is_certified():
    x = blobs(8000, 3)
    result = vqdesign.design(x, 2, residual=2, epsilon=2.0)
    assert result.certified
    assert result.lower_bound <= vqdesign.design(training_set(x), 4, effort="best").distortion
    bits = np.random.default_rng(0).integers(2, size=(5000, 16))
    result = vqdesign.design(bits, 4, split=8, epsilon=0.01)
    assert result.report()["streamed"] and result.certified and result.distortion == 0


@pytest.mark.parametrize("kind", ["outliers", "heavy rows"])
@pytest.mark.parametrize("shape", [{"split": 2}, {"residual": 2}, {"column_weights": [1, 2]}])
def test_other_codes_serve_the_rows_that_a_sample_misses(kind, shape):
    x, weights = awkward(kind)
    held = vqdesign.design(training_set(x, weights), 8, **shape)
    assert vqdesign.design(x, 8, weights=weights, **shape).distortion < 1.2 * held.distortion


def test_a_small_epsilon_never_gathers_the_whole_set(monkeypatch):
    take, sizes = RowTable.take, []

    def counted(*arguments):
        found = take(*arguments)
        sizes.append(len(found[0]))
        return found

    monkeypatch.setattr(RowTable, "take", counted)
    x = blobs(40_000, 12)
    assert len(vqdesign.partition(x, 8, epsilon=0.02).points) > 100
    with pytest.raises(InputError, match="more than the 500 cells"):
        vqdesign.reduce(x, 8, epsilon=1e-5)
    result = vqdesign.design(x, 1, epsilon=1e-6)
    assert result.certified and max(sizes) <= 2000
    assert np.array_equal(result.codebook, vqdesign.design(x, 1).codebook)


@pytest.mark.parametrize("heavy", [1e25, 1e60])
def test_weights_too_uneven_to_add_are_refused(heavy):
    x = blobs(20_000, 2)
    with pytest.raises(InputError, match="cannot weigh rows below"):
        vqdesign.design(x, 8, weights=np.append(heavy, np.ones(len(x) - 1)))


@pytest.mark.parametrize("weights", [None, [1, 4]])
def test_a_curve_falls(weights):
    x = blobs(20_000, 2)
    curve = vqdesign.curve(x, [1, 2, 7, 8], column_weights=weights)
    assert curve.distortions == sorted(curve.distortions, reverse=True)
    assert curve.distortions == [
        vqdesign.evaluate(x, c, column_weights=weights).distortion for c in curve.codebooks
    ]


def test_a_codeword_that_no_row_uses_is_moved():
    x = blobs(20_000, 2)
    start = np.vstack([vqdesign.design(training_set(x), 3, effort="best").codebook, [1e6, 1e6]])
    found = _polish(in_passes(x), training_set(x[:100]), start, 1.0, Effort.FAST, FREE)
    assert (found.measured.counts > 0).all()


def test_refusals():
    x = blobs(20_000, 2)
    with pytest.raises(InputError, match='method="paper" cannot stream'):
        vqdesign.design(x, 2, method="paper", epsilon=0.5)
    with pytest.raises(InputError, match="only 3 distinct rows"):
        vqdesign.design(np.tile([0.0, -0.0, 5, 9], 10_000), 4)
    with pytest.raises(InputError, match="only 1 distinct rows once rounded to the step"):
        vqdesign.design(x, 2, step=1000)
    with pytest.raises(InputError, match="all are zero"):
        vqdesign.design(x, 2, weights=np.zeros(len(x)))
    x[17_000, 1] = np.nan
    with pytest.raises(InputError, match=r"x\[17000, 1\]"):
        vqdesign.design(x, 2)


def test_limits_are_refused_before_any_row_is_read():
    unread = np.broadcast_to(np.nan, (2**30, 3))
    with pytest.raises(InputError, match="limit in 3 dimensions is 8,388,608"):
        vqdesign.design(unread, 2**23 + 1)
    with pytest.raises(InputError, match="rows, but the limit is"):
        vqdesign.design(np.broadcast_to(np.nan, (2**40 + 1, 1)), 2)
    with pytest.raises(InputError, match="values, but the limit is 1,048,576"):
        vqdesign.design(np.broadcast_to(np.nan, (2, 2**20 + 1)), 2)
