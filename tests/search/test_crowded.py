"""Codebooks with nearly as many codewords as rows."""

import numpy as np
import pytest

import vqdesign
from tests.support.naive import SHAPES, rows_of
from vqdesign.kernels.nearest import nearest
from vqdesign.search import reach
from vqdesign.search.closest import closest


@pytest.mark.parametrize("shape", SHAPES)
def test_the_tree_gives_the_bits_of_the_plain_search(shape, monkeypatch):
    rows, words = np.split(rows_of(shape, 10_000, 2), [1000])
    monkeypatch.delattr("vqdesign.search.closest.nearest")
    for found, expected in zip(closest(rows, words), nearest(rows, words), strict=True):
        assert np.array_equal(found, expected)


@pytest.mark.parametrize("k", [2700, 2999])
def test_an_index_of_the_codewords_costs_no_distortion(k, monkeypatch):
    rows = rows_of("normal", 3000, 3)
    found = vqdesign.design(rows, k, effort="fast", threads=1)
    again = vqdesign.design(rows, k, effort="fast", threads=3)
    assert found.codebook.tobytes() == again.codebook.tobytes()
    monkeypatch.setattr(reach, "_INDEXED_WORDS", 10**9)
    assert found.distortion <= 1.01 * vqdesign.design(rows, k, effort="fast").distortion
