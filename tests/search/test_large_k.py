"""Codebooks with nearly as many codewords as rows."""

import numpy as np
import pytest

import vqdesign
from tests.support.naive import SHAPES, rows_of
from vqdesign.kernels.nearest import nearest
from vqdesign.search import candidates as pruning
from vqdesign.search.large_k import nearest_for_large_k


@pytest.mark.parametrize("shape", SHAPES)
def test_the_tree_gives_the_bits_of_the_plain_search(shape, monkeypatch):
    rows, codewords = np.split(rows_of(shape, 10_000, 2), [1000])
    monkeypatch.delattr("vqdesign.search.large_k.nearest")
    for found, expected in zip(
        nearest_for_large_k(rows, codewords), nearest(rows, codewords), strict=True
    ):
        assert np.array_equal(found, expected)


@pytest.mark.parametrize("k", [2700, 2999])
def test_an_index_of_the_codewords_costs_no_distortion(k, monkeypatch):
    rows = rows_of("normal", 3000, 3)
    found = vqdesign.design(rows, k, effort="fast", threads=1)
    again = vqdesign.design(rows, k, effort="fast", threads=3)
    assert found.codebook.tobytes() == again.codebook.tobytes()
    monkeypatch.setattr(pruning, "_INDEXED_CODEWORDS", 10**9)
    assert found.distortion <= 1.01 * vqdesign.design(rows, k, effort="fast").distortion


def test_the_best_effort_keeps_its_lead_where_k_is_half_of_many_rows():
    rows = rows_of("normal", 30_000, 3)
    best, normal = (vqdesign.design(rows, 15_000, effort=e).distortion for e in ("best", "normal"))
    assert best < normal
