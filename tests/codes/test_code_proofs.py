import itertools
from dataclasses import replace

import numpy as np
import pytest

import vqdesign
from vqdesign import InputError
from vqdesign.check.certificate import Certificate
from vqdesign.check.claim import Claim
from vqdesign.check.parts import PartProofs

X = np.random.default_rng(0).normal(size=(8, 4))
WEIGHTS = np.array([0.3, 2, 7, 1])


def least_distortion(x, k):
    labels = np.array(list(itertools.product(range(k), repeat=len(x))))
    members = (labels[:, None] == np.arange(k)[:, None]).astype(float)
    explained = ((members @ x) ** 2).sum(axis=2) / np.maximum(members.sum(axis=2), 1)
    return ((x * x).sum() - explained.sum(axis=1).max()) / len(x)


@pytest.fixture(scope="module")
def product():
    return vqdesign.design(X, 3, split=2, column_weights=WEIGHTS, epsilon=0.05)


def test_a_products_bound_is_the_sum_of_its_parts(product):
    best = sum(least_distortion(part, 3) for part in np.hsplit(X * np.sqrt(WEIGHTS), 2))
    assert product.certified and product.lower_bound <= best <= product.distortion * (1 + 1e-12)
    assert "product codes" in product.report()["bound_among"]
    verified = vqdesign.verify(X, product.certificate.to_bytes(), k=3, codebook=product.code)
    assert verified.certified and verified.lower_bound == product.lower_bound
    assert "product codes" in verified.report()["bound_among"]
    assert vqdesign.certify(X, product.code, 0.05).certified


@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_weighted_bound_is_for_the_weighted_error(offset):
    x = X[:, :2] + offset
    result = vqdesign.design(x, 2, column_weights=WEIGHTS[:2], epsilon=0.01)
    best = least_distortion((x - offset) * np.sqrt(WEIGHTS[:2]), 2)
    assert result.certified and result.lower_bound <= best
    assert vqdesign.verify(x, result.certificate).distortion == result.distortion
    with pytest.raises(InputError, match="other column weights"):
        vqdesign.verify(x, result.certificate, codebook=result.codebook)


def test_padded_parts_are_proven_exact():
    result = vqdesign.design([[7, 0], [7, 1]], 4, split=2, column_weights=[3, 5], epsilon=0.01)
    assert result.certified and result.ratio == 1
    assert vqdesign.verify([[7, 0], [7, 1]], result.certificate).certified


def test_a_bound_on_products_proves_nothing_about_plain_codebooks(product):
    own = product.certificate.claim
    distortion = vqdesign.evaluate(X, own.codebook).distortion
    plain = Claim(own.fingerprint, own.codebook, distortion, 1e-9, None)
    with pytest.raises(InputError, match="claim about parts"):
        vqdesign.verify(X, Certificate(plain, product.certificate.proof))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"widths": np.array([1, 3])}, "claims a distortion"),
        ({"widths": np.array([2, 1])}, "parts that cover the columns"),
        ({"widths": np.array([5, -1])}, "parts that cover the columns"),
        ({"widths": "2,2"}, "the widths of its parts"),
        ({"column_weights": None}, "claims a distortion"),
        ({"column_weights": -WEIGHTS}, "the weight of column 0"),
        ({"column_weights": WEIGHTS[:3]}, "a weight for each column"),
        ({"lower_bound": 1e3}, "claims a lower bound"),
    ],
)
def test_an_altered_claim_fails(product, change, message):
    with pytest.raises(InputError, match=message):
        vqdesign.verify(
            X, replace(product.certificate, claim=replace(product.certificate.claim, **change))
        )


def test_each_part_needs_its_own_proof(product):
    first, _ = product.certificate.proof.proofs
    for proof, message in (
        (first, "a proof for each part"),
        (PartProofs((first,)), "a proof for each part"),
        (PartProofs((first, 1.0)), "a proof for each part"),
        (PartProofs((first, first)), "claims a lower bound"),
    ):
        with pytest.raises(InputError, match=message):
            vqdesign.verify(X, replace(product.certificate, proof=proof))


def test_a_residual_code_is_held_to_any_codebook_of_its_rate():
    result = vqdesign.design(X[:, :2], 2, residual=2, beam=2, epsilon=0.01)
    assert 0 < result.lower_bound <= least_distortion(X[:, :2], 4) and result.certificate is None
    assert not result.certified and "of 4 codewords" in result.report()["bound_among"]
    assert vqdesign.certify(X[:, :2], result.code, 2 * result.ratio).certified
    large = vqdesign.design(X, 3, residual=2, epsilon=0.5)
    assert large.lower_bound == 0 and not large.certified
