"""Memory follows the job, and a size past a limit is refused with a way out."""

import re
import tracemalloc

import numpy as np
import pytest

import vqdesign
from tests.support.codes import naive_encode, random_code
from vqdesign import InputError
from vqdesign.codes import beam
from vqdesign.formats import limits

X = np.random.default_rng(0).normal(size=(200, 4))


@pytest.mark.parametrize(
    ("n", "d", "k", "stages", "most"), [(4, 4, 8192, 2, 40e6), (150, 12, 4, 8, 8e6)]
)
def test_a_wide_beam_takes_little_memory(n, d, k, stages, most):
    code = random_code("residual", d, k, stages, beam=1024)
    x = np.random.default_rng(1).normal(size=(n, d))
    vqdesign.encode(x[:1], code)  # compiles
    tracemalloc.start()
    try:
        vqdesign.encode(x, code, threads=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < most


@pytest.mark.parametrize("gains", [1, 3000])
def test_a_beam_searched_a_few_paths_at_a_time_matches_its_twin(gains, monkeypatch):
    monkeypatch.setattr(beam, "_MOST_INNER", gains)
    code = random_code("residual", 2, 9, 3, beam=11)
    code.tables[1][5] = code.tables[1][2]  # ties
    assert np.array_equal(vqdesign.encode(X[:41, :2], code), naive_encode(X[:41, :2], code))


def advised_k(x, k, **options):
    with pytest.raises(InputError, match="lower k to") as refusal:
        vqdesign.design(x, k, **options)
    return int(re.search(r"lower k to (\d+)", str(refusal.value))[1])


@pytest.mark.parametrize(
    ("k", "options"),
    [
        (6_000_000, {"residual": 256}),
        (6_000_000, {"split": 4}),
        (1_000_000, {"split": 2, "residual": 3}),
        (100_000, {"residual": 2, "beam": 1024}),
    ],
)
def test_a_code_far_larger_than_its_data_is_refused(k, options):
    assert vqdesign.design(X, advised_k(X, k, **options), **options).distortion == 0


def test_a_code_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MOST_CODE_VALUES", 100)
    assert vqdesign.design(X, advised_k(X, 8, residual=3), residual=3).code.sizes == (6, 6, 6)
    assert vqdesign.design(X, 8, residual=2).code.sizes == (8, 8)


def test_too_many_stages_of_a_source_are_refused(monkeypatch):
    source = vqdesign.source("gaussian")
    assert advised_k(source, 65536, residual=256) == 512
    monkeypatch.setattr(limits, "MOST_SOURCE_CODEWORDS", 8)
    k = advised_k(source, 4, residual=3)
    assert vqdesign.design(source, k, residual=3, effort="fast").code.sizes == (2, 2, 2)
    assert vqdesign.design(source, 4, residual=2, effort="fast").code.sizes == (4, 4)


def test_a_curve_of_too_many_sizes_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MOST_CODE_VALUES", 400)
    with pytest.raises(InputError, match="powers of two"):
        vqdesign.curve(X, range(1, 33))
    assert len(vqdesign.curve(X, [1, 2, 4, 8, 16, 32]).distortions) == 6
