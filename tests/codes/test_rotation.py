from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import vqdesign as vq
from tests.release.data import streaming
from vqdesign.codes import registry
from vqdesign.codes.codebook import Codebook
from vqdesign.codes.rotation import Rotated, Rotation
from vqdesign.codes.tables import compose
from vqdesign.codes.transformed import Transformed
from vqdesign.spec import Structure


def rotated_codebook():
    rng = np.random.default_rng(0)
    matrix, table = np.linalg.qr(rng.normal(size=(19, 19)))[0], rng.normal(size=(8, 19))
    return Transformed(Rotation(matrix), Codebook(table)), table @ matrix, rng.normal(size=(70, 19))


def test_a_rotated_codebook_codes_as_its_codewords_turned_back(tmp_path):
    code, table, x = rotated_codebook()
    vq.save_code(tmp_path / "code.h5", code)
    indices = vq.encode(x, tmp_path / "code.h5")
    assert np.array_equal(indices, vq.encode(x, table))
    assert np.allclose(vq.decode(indices, code), table[indices])
    assert vq.evaluate(x, code).distortion == pytest.approx(vq.evaluate(x, table).distortion)


def test_a_matrix_that_is_not_orthogonal_is_refused():
    record = rotated_codebook()[0].record()
    record.arrays["rotation"][3, 4] += 0.1
    with pytest.raises(vq.InputError, match="not orthogonal"):
        registry.build(record)


def correlated(n=600, d=6, seed=0):
    """Rows whose columns all follow two causes, which suits no product code as they stand."""
    mixing, rng = np.random.default_rng(9).normal(size=(2, d)), np.random.default_rng(seed)
    return rng.normal(size=(n, 2)) @ mixing + 0.05 * rng.normal(size=(n, d)) + 3


OPTIONS = [
    {},
    {"split": [1, 5]},
    {"residual": 2},
    {"residual": 2, "beam": 3},
    {"column_weights": [1, 9, 2, 1, 0.25, 3]},
    {"weights": 1 + np.arange(600) % 7},
    {"coarse": 2},
    {"cosine": True},
]


@pytest.mark.parametrize("options", OPTIONS)
def test_a_rotation_helps_and_its_file_gives_the_reported_distortion(tmp_path, options):
    x, options = correlated(), {"split": 2, **options}
    result = vq.design(x, 4, rotate=True, **options)
    assert result.distortion < 0.95 * vq.design(x, 4, **options).distortion
    assert "rotated" in result.report()["structure"]
    vq.save_code(tmp_path / "code.h5", result)
    code = vq.load_code(tmp_path / "code.h5")
    rows = x / np.linalg.norm(x, axis=1)[:, None] if "cosine" in options else x
    squares = np.square(rows - vq.decode(vq.encode(x, code), code))
    errors = (squares * options.get("column_weights", 1)).sum(axis=1)
    assert np.average(errors, weights=options.get("weights")) == pytest.approx(result.distortion)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("options", [{}, {"residual": 2}, {"split": 2}, {"split": 4}])
def test_it_is_never_worse_than_no_rotation(seed, options):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 3, (200, 4)) + rng.normal(size=(200, 4)) * 0.05 * seed
    plain = vq.design(x, 3, **options).distortion
    assert vq.design(x, 3, rotate=True, **options).distortion <= plain


def test_threads_and_row_order_change_no_bytes():
    x = correlated(9000)
    given = (x, 1), (x[::-1], 3)
    codes = [vq.design(rows, 8, split=3, rotate=True, threads=t).code for rows, t in given]
    assert len({vq.export(code, "h5").contents[0] for code in codes}) == 1


def test_a_source_is_rotated_but_gets_no_bound():
    source = vq.source("gauss-markov:0.9", 4)
    result = vq.design(source, 4, rotate=True, epsilon=0.1, split=2, effort="fast")
    assert result.distortion < vq.design(source, 4, split=2, effort="fast").distortion
    assert result.lower_bound is None


@pytest.mark.parametrize("options", [{"step": 0.5}, {"fix": [[0] * 6]}])
def test_rules_on_the_codewords_are_refused(options):
    with pytest.raises(vq.InputError, match="rotate would turn"):
        vq.design(correlated(), 4, split=2, rotate=True, **options)


def test_another_beam_reaches_the_stages_behind_a_rotation():
    x = correlated()
    code = vq.design(x, 4, split=2, residual=2, rotate=True).code
    assert vq.evaluate(x, code, beam=4).distortion < vq.evaluate(x, code).distortion


@pytest.mark.parametrize("cosine", [False, True])
def test_a_proof_is_verified_from_the_original_rows(cosine):
    x = correlated(300, 4)
    result = vq.design(x, 3, split=2, rotate=True, epsilon=0.1, cosine=cosine)
    checked = vq.verify(x, result.certificate.to_bytes(), codebook=result, epsilon=0.1)
    assert (
        "product codes with these 2 parts, under this rotation" in checked.report()["bound_among"]
    )
    assert checked.lower_bound == result.lower_bound <= result.distortion
    assert np.array_equal(vq.encode(x, checked.code), vq.encode(x, result))
    with pytest.raises(vq.InputError, match="not for a product code"):
        vq.verify(x, result.certificate, codebook=vq.design(x, 3, split=2))


def test_a_streamed_set_is_rotated_and_proven():
    x = correlated(9000, 4)
    with streaming():
        result = vq.design(x, 3, split=2, rotate=True, epsilon=0.3)
        assert result.report()["streamed"] and result.report()["rotated"]
        assert vq.verify(x, result.certificate).certified
    held = vq.design(x, 3, split=2, rotate=True).distortion
    assert result.distortion == pytest.approx(held, rel=0.02)


def scalars_behind(matrix, x):
    """The best code of two levels on each axis, for the rows that the decoder inverts."""
    seen = x @ np.linalg.inv(matrix)
    tables = [vq.design(column, 2).codebook for column in seen.T]
    return Rotated(Rotation(matrix), compose(tables, Structure()))


@pytest.mark.parametrize("offset", [0, 1e3, 1e13])
@pytest.mark.parametrize("skew", [0, 1e-7, 1e-4, -1e-2, 1e-2])
def test_the_bound_allows_for_rounding_and_for_a_matrix_that_is_not_quite_orthogonal(offset, skew):
    x = correlated(40, 2) + offset
    code = scalars_behind(np.array([[0.6, 0.8], [-0.8, 0.6]]) * (1 + skew), x)
    result = vq.certify(x, code, 1e-6)
    # The exact error, in rationals, of the code's best output for each row.
    exact = np.vectorize(Fraction)
    outputs = exact(code.inner.decode(np.indices((2, 2)).reshape(2, -1).T)) @ exact(
        code.transform.matrix
    )
    attained = sum(min(((row - outputs) ** 2).sum(axis=1)) for row in exact(x)) / len(x)
    assert result.lower_bound <= attained
    assert result.certified or skew or offset > 1e3


@pytest.mark.parametrize("rotation", [np.eye(3), np.ones((4, 4)), np.full((4, 4), np.nan), None])
def test_a_certificate_with_a_bad_rotation_is_refused(rotation):
    x = correlated(100, 4)
    certificate = vq.design(x, 2, split=2, rotate=True, epsilon=0.5).certificate
    with pytest.raises(vq.InputError, match="needs a rotation"):
        vq.verify(x, replace(certificate, claim=replace(certificate.claim, rotation=rotation)))


@pytest.mark.parametrize("options", [{}, {"residual": 2}, {"coarse": 3}, {"cosine": True}])
def test_faiss_rotates_as_we_do_and_its_index_reads_back(tmp_path, options):
    faiss = pytest.importorskip("faiss")
    x, path = correlated().astype(np.float32), tmp_path / "code.faiss"
    code = vq.design(x, 4, split=2, rotate=True, **options).code
    exported, index = vq.export(code, "faiss", path, data=x), faiss.read_index(str(path))
    assert isinstance(index, faiss.IndexPreTransform)
    indices = vq.encode(x, code)
    assert np.allclose(index.sa_decode(index.sa_encode(x)), vq.decode(indices, code), atol=1e-4)
    assert np.array_equal(vq.encode(x, path), indices)
    assert vq.load_code(path).packed_sizes == code.packed_sizes
    assert exported.distortion == vq.evaluate(x, path).distortion


@pytest.mark.parametrize(("format", "k"), [("csv", 4), ("sptk", 4), ("codec2", 4), ("faiss", 3)])
def test_a_format_that_cannot_carry_it_says_how_to_choose_a_code(format, k):
    pytest.importorskip("faiss")
    with pytest.raises(vq.InputError, match=f"for_format=.{format}"):
        vq.export(vq.design(correlated(), k, split=2, rotate=True), format)


@pytest.mark.parametrize("seed", range(3))
def test_a_rotation_that_only_fits_the_noise_of_few_rows_is_dropped(seed):
    x = np.random.default_rng(seed).normal(size=(4200, 48)) * np.tile([3, 1, 1, 1], 12)
    x[:, ::4] = np.sign(x[:, ::4]) * 3  # which only the given axes code well
    few, unseen = x[:100], x[100:]
    plain, rotated = (vq.design(few, 4, split=12, rotate=each) for each in (False, True))
    assert vq.evaluate(unseen, rotated).distortion <= vq.evaluate(unseen, plain).distortion


def test_a_rotation_that_helps_is_kept_on_few_rows():
    few, unseen = correlated(120, 8), correlated(2000, 8, seed=1)
    plain, rotated = (vq.design(few, 4, split=2, rotate=each) for each in (False, True))
    assert vq.evaluate(unseen, rotated).distortion < 0.8 * vq.evaluate(unseen, plain).distortion
