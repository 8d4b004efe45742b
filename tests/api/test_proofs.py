import gzip

import numpy as np
import pytest

import vqdesign

ROWS = np.random.default_rng(0).normal(size=(200, 2))
WEIGHTS = np.arange(200) % 3


@pytest.fixture(scope="module")
def result():
    words = vqdesign.design(ROWS, 5, weights=WEIGHTS, effort="best").codebook.astype(np.float32)
    return vqdesign.certify(ROWS, words, 0.05, weights=WEIGHTS)


def test_a_certificate_may_be_an_object_bytes_or_a_file(result, tmp_path):
    content = result.certificate.to_bytes()
    (tmp_path / "proof").write_bytes(content)
    (tmp_path / "proof.gz").write_bytes(gzip.compress(content))
    for given in (result.certificate, content, tmp_path / "proof", str(tmp_path / "proof.gz")):
        checked = vqdesign.verify(ROWS.repeat(WEIGHTS, axis=0), given)
        assert (checked.ratio, checked.certified) == (result.ratio, True)
        assert np.array_equal(checked.codebook, result.codebook)


def test_other_weights_are_other_data(result):
    with pytest.raises(vqdesign.InputError, match="other data"):
        vqdesign.verify(ROWS, result.certificate)


def test_a_design_without_epsilon_has_nothing_to_verify():
    with pytest.raises(vqdesign.InputError, match="with an epsilon"):
        vqdesign.verify(ROWS, vqdesign.design(ROWS, 5).certificate)


@pytest.mark.parametrize(
    ("codebook", "epsilon", "cause"),
    [(ROWS[:3], 0, "above 0"), (ROWS[:3, :1], 0.1, "1 columns"), ([[0, np.nan]], 0.1, r"\[0, 1\]")],
)
def test_certify_refuses_bad_arguments(codebook, epsilon, cause):
    with pytest.raises(vqdesign.InputError, match=cause):
        vqdesign.certify(ROWS, codebook, epsilon)
