"""A coarse stage before any code, and the IVF indexes that faiss gets from it."""

import subprocess

import numpy as np
import pytest

import vqdesign as vq
from tests.codes.test_cosine import embeddings, naive_unit
from tests.release.data import streaming
from vqdesign.errors import InputError
from vqdesign.formats.packed import pack

X = embeddings(2000, 8) / 50
FINE = {
    "IndexIVFPQ": {"split": 4},
    "IndexIVFPQ, one part": {},
    "IndexIVFResidualQuantizer": {"residual": 2},
    "IndexIVFResidualQuantizer, beam": {"residual": 3, "beam": 4},
    "IndexIVFProductResidualQuantizer": {"split": 2, "residual": 2, "beam": 2},
}


@pytest.mark.parametrize("weights", [None, np.arange(1, 9)])
@pytest.mark.parametrize("fine", FINE.values())
def test_it_is_a_plain_design_and_then_a_design_on_the_residuals(fine, weights, tmp_path):
    shared = {"effort": "fast", "column_weights": weights}
    result = vq.design(X, 8, coarse=20, **fine, **shared)
    first = vq.design(X, 20, **shared)
    lists = vq.encode(X, first)
    second = vq.design(X - first.codebook[lists], 8, **fine, **shared)
    for own, table in zip(result.code.tables, first.code.tables + second.code.tables, strict=True):
        assert np.array_equal(own, table)
    assert result.distortion == pytest.approx(second.distortion)
    report = result.report()
    assert (report["code"], report["coarse"], report["k"]) == ("coarse", 20, 8)
    vq.save_code(tmp_path / "code.h5", result)
    indices = vq.encode(X, tmp_path / "code.h5")
    assert np.array_equal(indices[:, 0], lists)
    errors = np.square(X - vq.decode(indices, tmp_path / "code.h5")) @ (
        np.ones(8) if weights is None else weights
    )
    assert errors.mean() == pytest.approx(result.distortion)
    assert vq.design(X[::2], 8, init=result).distortion <= vq.evaluate(X[::2], result).distortion


@pytest.mark.parametrize("cosine", [False, True])
def test_a_streamed_set_does_about_as_well(cosine):
    x, options = embeddings(6000, 4), {"coarse": 6, "split": 2, "cosine": cosine}
    with streaming():
        result = vq.design(x, 4, **options)
        assert vq.design(x[::-1], 4, **options, threads=1).distortion == result.distortion
    assert result.facts["streamed"]
    assert result.distortion == pytest.approx(vq.evaluate(x, result).distortion)
    assert result.distortion < 1.1 * vq.design(x, 4, **options).distortion


def test_a_source_gets_an_estimate_and_rows_a_bound_with_no_certificate():
    source = vq.source("gaussian", 2)
    result = vq.design(source, 4, coarse=4, split=2, effort="fast")
    assert result.facts["estimated"] and 2 / 64 < result.distortion < 0.15
    proven = vq.design(X[:300, :2], 2, coarse=3, epsilon=0.1)
    assert 0 < proven.lower_bound <= vq.design(X[:300, :2], 6).distortion
    assert proven.certificate is None
    assert proven.facts["bound_among"] == "all codebooks of 6 codewords"


def test_fixed_codewords_and_steps_and_few_rows():
    result = vq.design(X, 4, coarse=3, split=2, fix=X[:3].round(), step=0.5)
    assert result.code.tables[0].tolist() == sorted(X[:3].round().tolist())
    assert all((table % 0.5 == 0).all() for table in result.code.tables)
    assert vq.design(X[:5], 4, coarse=5).distortion == 0
    assert vq.design(X[:5], 4, coarse=9, split=2, at_most=True).code.sizes == (5, 1, 1)
    with pytest.raises(InputError, match="coarse is 9, but the data has only 5"):
        vq.design(X[:5], 4, coarse=9)
    with pytest.raises(InputError, match="has no coarse table, but coarse is 4"):
        vq.design(X, 4, coarse=4, init=X[:4])


@pytest.mark.parametrize("options", [{}, {"cosine": True}, {"column_weights": np.arange(1, 9)}])
def test_a_bit_budget_includes_the_coarse_index(options, tmp_path):
    result = vq.design(X, bits=24, trellis=4, coarse=20, effort="fast", **options)
    assert (result.facts["code_bytes"], result.facts["coarse"]) == (3, 20)
    vq.save_code(tmp_path / "code.h5", result)
    assert vq.evaluate(X, tmp_path / "code.h5").distortion == result.distortion
    assert result.distortion < vq.design(X, 20, effort="fast", **options).distortion / 4
    with pytest.raises(InputError, match="alone takes 8"):
        vq.design(X, bits=8, trellis=4, coarse=20)


def faiss_index(code, format):
    faiss = pytest.importorskip("faiss")
    exported = vq.export(code, format)
    lacks_icm = "icm" in exported.report()
    assert ["by the beam alone" in said for said in exported.warnings] == [True] * lacks_icm
    return faiss, faiss.deserialize_index(np.frombuffer(exported.contents[0], np.uint8)), exported


def check_search(faiss, index, code, lists, stored):
    """faiss must find the nearest stored vectors in the query's three nearest lists."""
    queries = embeddings(50, 8, 1) / 50
    index.add(X.astype(np.float32))
    faiss.extract_index_ivf(index).nprobe = 3
    distances, found = index.search(queries.astype(np.float32), 5)
    seen = naive_unit(queries) if code.cosine else queries
    for query, own, rows in zip(seen, distances, found, strict=True):
        probed = np.square(code.tables[0] - query).sum(axis=1).argsort()[:3]
        true = np.where(np.isin(lists, probed), np.square(stored - query).sum(axis=1), np.inf)
        np.testing.assert_allclose(own, np.sort(true)[:5], rtol=1e-4, atol=1e-5)
        np.testing.assert_allclose(own, true[rows], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("cosine", [False, True])
@pytest.mark.parametrize("name", FINE)
def test_faiss_adds_and_searches_raw_vectors_as_our_codes_imply(name, cosine, tmp_path):
    result = vq.design(X, 8, coarse=20, cosine=cosine, effort="fast", **FINE[name])
    faiss, index, exported = faiss_index(result, "faiss")
    assert type(faiss.downcast_index(faiss.extract_index_ivf(index))).__name__ == name.split(",")[0]
    assert index.is_trained and index.ntotal == 0
    code, theirs = exported.code, index.sa_encode(X.astype(np.float32))
    indices = vq.encode(X, code)
    packed, decoded = pack(indices, code.packed_sizes, "little"), vq.decode(indices, code)
    assert (packed == theirs).all(axis=1).mean() > 0.995  # but for ties in float32
    np.testing.assert_allclose(index.sa_decode(packed), decoded, atol=1e-5)
    check_search(faiss, index, code, theirs[:, 0], index.sa_decode(theirs))
    faiss.write_index(index, str(tmp_path / "full.faiss"))
    read = vq.load_code(tmp_path / "full.faiss")
    assert read.facts() == code.facts() and np.array_equal(vq.encode(X, read), indices)


@pytest.mark.parametrize("cosine", [False, True])
def test_a_plain_codebook_gives_the_lists_of_an_ivf_index(cosine, tmp_path):
    faiss, index, exported = faiss_index(vq.design(X, 20, cosine=cosine), "faiss-ivf")
    lists = vq.encode(X, exported.code)
    assert np.array_equal(index.sa_encode(X.astype(np.float32))[:, 0], lists)
    check_search(faiss, index, exported.code, lists, naive_unit(X) if cosine else X)
    (tmp_path / "ivf.faiss").write_bytes(exported.contents[0])
    read = vq.load_code(tmp_path / "ivf.faiss")
    assert read.cosine == cosine and np.array_equal(read.codebook, exported.code.codebook)


def test_a_cosine_code_without_lists_scales_what_faiss_is_given():
    _, index, exported = faiss_index(
        vq.design(X, 256, split=2, cosine=True, effort="draft"), "faiss"
    )
    same = index.sa_encode(X.astype(np.float32)) == vq.encode(X, exported.code)
    assert same.mean() > 0.995


def test_other_formats_carry_it_or_say_that_they_cannot(tmp_path):
    code = vq.design(X, 4, coarse=3, split=2, cosine=True).code
    for format in ("npy", "csv", "codec2"):
        with pytest.raises(InputError, match="the first is a coarse one"):
            vq.export(code, format)
    with pytest.raises(InputError, match="no lists for an IVF index"):
        vq.export(vq.design(X, 4, split=2), "faiss-ivf")
    stages = vq.export(code, "sptk", sptk_version=4)
    assert "scaled to length 1" in stages.warnings[0]
    tables = [np.frombuffer(content).reshape(-1, 8) for content in stages.contents]
    assert np.array_equal(vq.encode(X, tables, cosine=True), vq.encode(X, code))
    vq.export(code, "c", tmp_path / "cb.h", name="cb", ctype="double")
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "cb.h"\nint main(void) { printf("%d %d %.17g", CB_COSINE, '
        "CB_COARSE, cb_coarse[2 * CB_DIM + 5] + cb[1][3 * cb_widths[1] + 1]); return 0; }\n"
    )
    subprocess.run(["gcc", "-std=c99", "main.c"], cwd=tmp_path, check=True)
    printed = subprocess.run(["./a.out"], cwd=tmp_path, capture_output=True, check=True).stdout
    assert list(map(float, printed.split())) == [1, 3, vq.decode([[2, 0, 3]], code)[0, 5]]
