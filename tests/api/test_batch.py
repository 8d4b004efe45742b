import pickle
from itertools import pairwise

import ml_dtypes
import numpy as np
import pytest

import vqdesign
from tests.support.naive import SHAPES, rows_of
from vqdesign import InputError, design_batch
from vqdesign.kernels.intervals import count_below

RNG = np.random.default_rng


def least_error(values, weights, k):
    """The textbook programme, with a layer for each codeword."""
    order = np.argsort(values)
    values, weights, n = values[order], weights[order], len(values)
    errors = np.full((n + 1, n + 1), np.inf)
    for start in range(n):
        gaps, own = values[start:] - values[start], weights[start:]
        mass = np.cumsum(own)
        means = np.cumsum(own * gaps) / mass
        steps = own[1:] * mass[:-1] / mass[1:] * (gaps[1:] - means[:-1]) ** 2
        errors[start, start:] = np.append([0, 0], np.cumsum(steps))
    least = errors[0]
    for _ in range(k - 1):
        least = (least[:, None] + errors).min(axis=0)
    return least[n] / weights.sum()


def decoded(tables):
    return np.take_along_axis(tables.codebooks, tables.indices[:, :, None], axis=1)


def same(one, other):
    return all(np.array_equal(value, vars(other)[name]) for name, value in vars(one).items())


@pytest.mark.parametrize("k", [1, 2, 5, 16, 70])
@pytest.mark.parametrize("spread", [None, 1, 6])
def test_scalar_tables_match_the_naive_optimum(k, spread):
    x = np.array([rows_of(shape, 400, 1)[:, 0] for shape in SHAPES])
    weights = np.ones(x.shape) if spread is None else RNG(1).lognormal(0, spread, x.shape)
    tables = design_batch(x, k, weights=None if spread is None else weights)
    least = [least_error(*row, k) for row in zip(x, weights, strict=True)]
    assert tables.distortions == pytest.approx(least, rel=1e-9, abs=0)
    gaps = np.abs(x[:, :, None] - tables.codebooks[:, None, :, 0])
    assert np.array_equal(np.abs(x - decoded(tables)[:, :, 0]), gaps.min(axis=2))
    measured = np.average(gaps.min(axis=2) ** 2, axis=1, weights=weights)
    assert measured == pytest.approx(least, rel=1e-6, abs=0)


@pytest.mark.parametrize("count", [0, 1, 32, 33, 200])
def test_counting_thresholds_matches_numpy(count):
    thresholds, values = np.arange(count) // 2 * 1.0, RNG(0).integers(-2, count + 2, 2500) / 2
    counts = np.empty(len(values), np.int32)
    count_below(thresholds, values, counts)
    assert np.array_equal(counts, np.searchsorted(thresholds, values))


@pytest.mark.parametrize("d", [1, 3])
def test_few_distinct_values_are_coded_without_error(d):
    pools = [[0], [-3.4e38, 0, 1e-3], [1, np.nextafter(1, 2), np.nextafter(1, 0)], [1, 2, 3, 4]]
    x = np.array([np.resize(pool, 50) for pool in pools])[:, :, None].repeat(d, axis=2)
    for weights in (None, np.arange(50) == 0, np.zeros(50)):
        tables = design_batch(x, 4, weights=weights)
        assert np.array_equal(decoded(tables), x) and not tables.distortions.any()
    assert np.array_equal(decoded(design_batch(x[:, :2], 4)), x[:, :2])


def test_masks_and_tiny_values_cost_no_precision():
    x = RNG(2).normal(size=(1, 600))
    plain = design_batch(x, 7)
    masked = design_batch(np.hstack([x, np.full((1, 600), -3.4e38)]), 8)
    assert np.array_equal(masked.codebooks[:, 1:], plain.codebooks)
    assert np.array_equal(design_batch(x * 2.0**-600, 7).codebooks, plain.codebooks * 2.0**-600)


def test_a_table_depends_on_its_own_row_alone():
    x, weights = RNG(3).integers(-99, 99, (70, 1000)) / 8, RNG(4).random((70, 1000))
    whole = design_batch(x, 16, weights=weights, threads=1)
    assert same(whole, design_batch(np.asfortranarray(x), 16, weights=weights, threads=3))
    for kind in (np.float16, ml_dtypes.bfloat16, ">f4"):
        assert same(whole, design_batch(x.astype(kind), 16, weights=weights))
    order = RNG(5).permutation(1000)
    for start, stop in pairwise([3, 4, 40]):
        part = design_batch(x[start:stop, order], 16, weights=weights[start:stop, order])
        assert np.array_equal(part.codebooks, whole.codebooks[start:stop])
        assert np.array_equal(part.distortions, whole.distortions[start:stop])


@pytest.mark.parametrize("d", [1, 2])
def test_weights_act_as_repeats(d):
    x, counts = RNG(6).normal(size=(3, 80, d)), RNG(7).integers(0, 4, 80)
    weighted, repeated = design_batch(x, 5, weights=counts), design_batch(x.repeat(counts, 1), 5)
    assert np.array_equal(weighted.codebooks, repeated.codebooks)
    assert same(design_batch(x, 5, weights=0 * counts), design_batch(x, 5))


def test_vector_tables_are_those_of_design():
    x = RNG(8).normal(size=(5, 300, 2))
    tables = design_batch(x, 8, threads=2)
    for row, table, indices, distortion in zip(x, *vars(tables).values(), strict=True):
        alone = vqdesign.design(row, 8)
        assert np.array_equal(table, alone.codebook) and distortion == alone.distortion
        assert np.array_equal(indices, vqdesign.encode(row, table))


def test_no_rows_give_no_tables():
    assert design_batch(np.empty((0, 5)), 3, weights=np.ones(5)).codebooks.shape == (0, 3, 1)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([1, 2], {}, r"need an \(m, n\)"),
        ([[], []], {}, "no empty row"),
        ([[1, 2], [3, np.nan]], {}, r"x\[1, 1\]: nan"),
        (np.float16([[[1, np.inf]]]), {}, r"x\[0, 0, 1\]: inf"),
        ([[1, 2]], {"weights": [1]}, "need shape"),
        ([[1, 2]], {"weights": [[1, -1]]}, r"weights\[0, 1\]: -1"),
        ([[1, 2]], {"weights": [1e-200, 0]}, "rescale"),
        ([[1, 2]], {"k": 0}, "k must be"),
    ],
)
def test_refusals(x, options, message):
    with pytest.raises(InputError, match=message):
        design_batch(x, **{"k": 2} | options)


@pytest.mark.parametrize("kind", [np.float16, np.float32, np.int8])
def test_a_palette_has_the_weights_type_and_full_size(kind):
    weight = np.array([[3, -1, 3], [0, 3, -1]], kind).T
    table, indices = pickle.loads(pickle.dumps(vqdesign.coreml_lut(3)))(weight)
    assert (table.dtype, table.shape, indices.dtype) == (kind, (8,), np.uint8)
    assert np.array_equal(table[indices], weight.ravel())


def test_palette_refusals():
    with pytest.raises(InputError, match="for Core ML"):
        vqdesign.coreml_lut(5)
    with pytest.raises(InputError, match=r"weight\[1, 0\]: -inf"):
        vqdesign.coreml_lut(2)(np.float16([[1], [-np.inf]]))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("precision", "granularity"), [("FLOAT16", "per_tensor"), ("FLOAT32", "per_grouped_channel")]
)
def test_coremltools_palettizes_with_no_more_error_than_its_own(precision, granularity):
    pytest.importorskip("coremltools")
    from benchmarks.coreml import linear_model, palettized, weights_of

    model = linear_model([RNG(9).normal(size=(64, 160)).astype(np.float32)], precision)
    (original,) = weights_of(model)
    (ours,), (theirs,) = (
        weights_of(palettized(model, granularity, **mode))
        for mode in (
            {"mode": "custom", "lut_function": vqdesign.coreml_lut(4)},
            {"mode": "kmeans", "nbits": 4},
        )
    )
    assert len(np.unique(ours)) == (16 if granularity == "per_tensor" else 32)
    assert 0 < np.square(ours - original).sum() <= np.square(theirs - original).sum()


@pytest.mark.parametrize("k", [1, 9])
def test_the_scalar_parts_of_a_product_code_are_those_of_design(k):
    x, weights = RNG(10).standard_t(3, (2000, 3)), RNG(11).integers(0, 4, 2000)
    product = vqdesign.design(x, k, split=3, weights=weights).code
    for column, table in zip(x.T, product.tables, strict=True):
        assert np.array_equal(table, vqdesign.design(column, k, weights=weights).codebook)
