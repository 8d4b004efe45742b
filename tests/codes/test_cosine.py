"""Codes for cosine similarity: rows of length 1, spherical k-means, and proofs about them."""

import math
from contextlib import nullcontext
from dataclasses import replace
from fractions import Fraction
from itertools import product

import numpy as np
import pytest

import vqdesign as vq
from tests.release.data import streaming
from vqdesign.check.sphere import unit_codeword_bound
from vqdesign.codes.training.spherical import polish_spherical
from vqdesign.data.sphere import are_unit, length_error, unit_rows
from vqdesign.data.training import training_set
from vqdesign.errors import InputError
from vqdesign.spec import Spec


def embeddings(n, d, seed=0):
    """Loose and tight clusters of directions, at very different lengths."""
    rng = np.random.default_rng(seed)
    centres, which = rng.normal(size=(12, d)), rng.integers(12, size=n)
    rows = centres[which] + rng.normal(size=(n, d)) * (0.2 + which[:, None] / 6)
    return rows * rng.uniform(0.01, 100, (n, 1))


def naive_unit(rows):
    scaled = rows / np.abs(rows).max(axis=1, keepdims=True)
    return scaled / np.sqrt((scaled * scaled).sum(axis=1, keepdims=True))


@pytest.mark.parametrize("d", [1, 2, 7, 8, 9, 100])
@pytest.mark.parametrize("size", [1e-310, 1e-200, 1, 1e95])
def test_rows_of_any_size_get_length_one_and_then_keep_their_bits(d, size):
    rows = embeddings(2000, d) * size
    scaled = unit_rows(rows)
    np.testing.assert_allclose(scaled, naive_unit(rows), rtol=1e-14)
    assert np.array_equal(unit_rows(scaled), scaled)
    assert are_unit(scaled)
    for row in scaled[:20].tolist():
        assert abs(sum(Fraction(value) ** 2 for value in row) - 1) <= length_error(d)


def test_multiples_and_types_of_a_row_are_one_row():
    rows = np.random.default_rng(0).integers(1, 18, (300, 5))
    for other in (rows * 7, rows.astype(np.uint8), rows.astype(np.float16), rows / 1024):
        assert np.array_equal(unit_rows(other), unit_rows(rows))
    x = [[3, 4], [6, 8], [9, 12], [0, 5]]
    result = vq.design(x, 2, cosine=True, epsilon=0.01)
    assert result.codebook.tolist() == [[0, 1], [0.6, 0.8]]
    assert (result.distortion, result.certified, result.facts["distinct_rows"]) == (0, True, 2)
    with pytest.raises(InputError, match="only 2 distinct rows"):
        vq.design(x, 3, cosine=True)
    assert vq.design(x, 3, cosine=True, at_most=True).codebook.tolist() == [[0, 1], [0.6, 0.8]]


@pytest.mark.parametrize("effort", ["draft", "fast", "normal"])
def test_spherical_k_means_beats_scaling_afterwards(effort):
    x = embeddings(3000, 16)
    result = vq.design(x, 20, cosine=True, effort=effort)
    codebook, similarities = result.codebook, naive_unit(x) @ result.codebook.T
    assert are_unit(codebook) and result.counts.min() > 0
    assert codebook.tolist() == sorted(codebook.tolist())
    assert result.distortion == pytest.approx(2 - 2 * similarities.max(axis=1).mean())
    assert np.array_equal(vq.encode(x, result), similarities.argmax(axis=1))
    afterwards = vq.design(unit_rows(x), 20, effort=effort)
    assert result.distortion < vq.evaluate(x, afterwards, cosine=True).distortion
    shuffled = vq.design(x[::-1] * 4, 20, cosine=True, effort=effort, threads=1)
    assert np.array_equal(shuffled.codebook, codebook)


@pytest.mark.parametrize("streamed", [False, True])
def test_a_large_codebook_is_exact_whether_or_not_it_is_measured(streamed):
    x = embeddings(6000, 64)
    with streaming() if streamed else nullcontext():
        result = vq.design(x, 1024, cosine=True, effort="fast")
        bounded = vq.design(x, 1024, cosine=True, effort="fast", measure=False)
        assert vq.evaluate(x, result).distortion == result.distortion
    assert are_unit(result.codebook) and result.counts.min() > 0
    assert np.array_equal(bounded.codebook, result.codebook)
    assert bounded.distortion_upper_bound >= result.distortion


def test_centroids_on_one_ray_do_not_leave_a_codeword_unused():
    data = training_set(unit_rows(embeddings(200, 3)))
    found = polish_spherical(data, np.array([[0.5, 0, 0], [0.25, 0, 0]]), Spec(2))
    assert are_unit(found.codebook) and found.measured.counts.min() > 0


def test_a_cell_whose_centroid_is_zero_gets_some_direction():
    result = vq.design([[1, 2], [-1, -2]], 1, cosine=True, epsilon=0.01)
    assert are_unit(result.codebook) and result.certified
    assert result.lower_bound <= result.distortion == pytest.approx(2)


@pytest.mark.parametrize("options", [{}, {"split": 2}, {"residual": 2, "beam": 2}, {"coarse": 5}])
def test_the_code_remembers_it(options, tmp_path):
    x, held_out = embeddings(800, 6), embeddings(100, 6, 1)
    result = vq.design(x, 4, cosine=True, validate=held_out, **options)
    vq.save_code(tmp_path / "code.h5", result)
    code = vq.load_code(tmp_path / "code.h5")
    assert code.cosine and result.report()["cosine"] and code.kind == result.code.kind
    for rows, distortion in ((x, result.distortion), (held_out, result.held_out_distortion)):
        errors = naive_unit(rows) - vq.decode(vq.encode(rows, code), code)
        assert np.square(errors).sum(axis=1).mean() == pytest.approx(distortion)
        assert vq.evaluate(rows, code).distortion == distortion
    again = vq.design(x, 4, init=code, effort="draft")
    assert again.code.cosine and again.distortion <= result.distortion


def test_fixed_codewords_are_scaled_and_kept():
    result = vq.design(embeddings(500, 2), 5, cosine=True, fix=[[3, 4], [6, 8]])
    assert [0.6, 0.8] in result.codebook.tolist() and are_unit(result.codebook)


def test_a_curve_has_codewords_of_length_one():
    x = embeddings(1000, 4)
    found = vq.curve(x, [1, 4, 16], cosine=True, epsilon=0.5, validate=x)
    for codebook, point in zip(found.codebooks, found.facts["points"], strict=True):
        assert are_unit(codebook)
        assert vq.evaluate(x, codebook, cosine=True).distortion == point["distortion"]
        assert point["lower_bound"] <= point["distortion"] == point["held_out_distortion"]


@pytest.mark.parametrize("seed", range(6))
def test_the_bound_is_below_the_best_codebook_of_length_one(seed):
    x = np.random.default_rng(seed).normal(size=(9, 2 + seed % 3))
    rows, sides = naive_unit(x), np.array(list(product((0, 1), repeat=9)))
    lengths = sum(np.linalg.norm(side @ rows, axis=1) for side in (sides, 1 - sides))
    best = 2 - 2 * lengths.max() / 9
    result = vq.design(x, 2, cosine=True, epsilon=0.05)
    assert 0.9 * best < result.lower_bound <= best <= result.distortion * (1 + 1e-12)


def test_the_bound_for_length_one_is_exact_for_equal_cells():
    assert unit_codeword_bound(0.0, 3) == 0
    for length in (0, 0.3, 0.9):  # of every centroid
        bound = unit_codeword_bound(1 - length * length, 3)
        assert 2 - 2 * length - 1e-6 < bound <= 2 - 2 * length


@pytest.mark.parametrize("options", [{}, {"split": [1, 2]}])
def test_a_certificate_verifies_from_the_original_rows(options):
    x = embeddings(400, 3)
    weights = np.random.default_rng(0).random(500)
    x = np.vstack([x, x[:100]])
    result = vq.design(x, 6, weights=weights, cosine=True, epsilon=0.05, **options)
    checked = vq.verify(x, result.certificate.to_bytes(), weights=weights, codebook=result)
    assert checked.certified and checked.code.cosine
    assert checked.lower_bound == result.lower_bound
    among = checked.report()["bound_among"]
    assert among.endswith("on the rows scaled to length 1")
    assert ("codewords of length 1" in among) == (not options)
    with pytest.raises(InputError, match="it is for cosine"):
        vq.verify(
            x,
            result.certificate,
            weights=weights,
            codebook=list(result.code.tables) if options else result.codebook,
        )


def test_shorter_codewords_cannot_claim_the_bound_for_length_one():
    x = embeddings(300, 3)
    proof = vq.design(x, 3, cosine=True, epsilon=0.02).certificate
    centroids = vq.design(unit_rows(x), 3)
    assert centroids.distortion < proof.claim.lower_bound
    claim = replace(proof.claim, codebook=centroids.codebook, distortion=centroids.distortion)
    with pytest.raises(InputError, match="but proves only"):
        vq.verify(x, replace(proof, claim=claim))


@pytest.mark.parametrize("options", [{}, {"split": 2}])
def test_a_streamed_set_is_scaled_in_every_pass(options):
    x = embeddings(9000, 4)
    held = vq.design(x, 6, cosine=True, **options)
    with streaming():
        result = vq.design(x, 6, cosine=True, epsilon=0.5, **options)
        assert vq.verify(x, result.certificate).lower_bound == result.lower_bound
        assert (
            vq.design(x[::-1] * 2, 6, cosine=True, epsilon=0.5, **options).distortion
            == result.distortion
        )
    assert result.facts["streamed"] and result.facts["fingerprint"] == held.facts["fingerprint"]
    assert result.distortion == pytest.approx(vq.evaluate(x, result).distortion)
    assert result.lower_bound <= held.distortion
    assert result.distortion < 1.03 * held.distortion


def test_the_rows_after_scaling_decide_whether_it_is_streamed():
    few = np.random.default_rng(0).integers(1, 50, (100, 4))
    x = np.vstack([few * times for times in range(1, 91)])
    with streaming():
        result = vq.design(x, 5, cosine=True)
    assert result.facts["distinct_rows"] == 100
    assert np.array_equal(result.codebook, vq.design(x, 5, cosine=True).codebook)


def test_a_row_of_zeros_is_refused_with_its_place(tmp_path):
    x = embeddings(9000, 4)
    code = vq.design(x[:50], 2, cosine=True)
    x[7000] = 0
    np.savetxt(tmp_path / "x.csv", x, delimiter=",", header="a,b,c,d", comments="")
    np.save(tmp_path / "x.npy", x)
    for call, place in (
        (lambda: vq.design(x, 2, cosine=True), r"x\[7000\]"),
        (lambda: vq.evaluate(x, code), r"x\[7000\]"),
        (lambda: list(vq.encode_blocks([x[:5000], x[5000:]], code)), r"x\[7000\]"),
        (lambda: vq.design(x[:50], 2, cosine=True, validate=x), r"validate\[7000\]"),
        (
            lambda: vq.design(vq.files(tmp_path / "x.csv"), 2, cosine=True),
            r"x.csv(, line 7002|\[7000\])",
        ),
        (
            lambda: vq.design(vq.files(tmp_path / "x.npy"), 2, cosine=True),
            r"x.npy(, row 7001|\[7000\])",
        ),
    ):
        with pytest.raises(InputError, match=f"{place}: is all zeros"):
            call()
        with streaming(), pytest.raises(InputError, match=f"{place}: is all zeros"):
            call()
    assert vq.evaluate(x, code, weights=x.any(axis=1)).facts["n"] == 8999
    x[7000, 2] = math.nan
    with streaming(), pytest.raises(InputError, match=r"x\[7000, 2\]: nan"):
        vq.evaluate(x, code)
    with pytest.raises(InputError, match=r"x\[7000, 2\]: nan"):
        vq.design(x, 2, cosine=True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"step": 0.1}, "off the grid"),
        ({"column_weights": [1, 2]}, "takes no column_weights"),
        ({"method": "paper", "epsilon": 0.5}, "the paper's method cannot"),
        ({"fix": [[0, 0]]}, r"fix\[0\]: is all zeros"),
    ],
)
def test_what_contradicts_it_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        vq.design(embeddings(20, 2), 2, cosine=True, **options)


def test_a_source_and_a_matrix_file_are_refused(tmp_path):
    with pytest.raises(InputError, match="need rows"):
        vq.design(vq.source("gaussian", 2), 2, cosine=True)
    with pytest.raises(InputError, match="for cosines"):
        vq.save_code(tmp_path / "code.csv", vq.design(embeddings(20, 2), 2, cosine=True))


def test_saved_stages_give_the_same_code(tmp_path):
    x, options = embeddings(2000, 4), {"cosine": True, "coarse": 6, "split": 2}
    fresh = vq.design(x, 4, **options).code
    vq.design(x, 6, artifacts=tmp_path)  # the rows as they are must not be taken for the scaled
    for _ in range(2):
        saved = vq.design(x, 4, artifacts=tmp_path, **options).code
        assert all(map(np.array_equal, saved.tables, fresh.tables))
