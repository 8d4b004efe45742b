"""Below normal effort, the tables of a product code are trained on a sample of a long set."""

import numpy as np

import vqdesign as vq


def long_set():
    return np.random.default_rng(0).normal(size=(60_000, 4))


def test_the_sample_costs_little_and_keeps_rare_far_rows():
    x = long_set()
    x[:3] += 1e3 * np.array([[1, 1, 0, 0], [0, 0, -1, 1], [-1, 0, 1, 0]])
    result = vq.design(x, 8, split=2, effort="fast")
    on_all_rows = sum(vq.design(part, 8).distortion for part in np.hsplit(x, 2))
    assert result.distortion < 1.02 * on_all_rows
    assert vq.design(x[::-1], 8, split=2, effort="fast", threads=3).distortion == result.distortion


def test_rare_values_are_still_coded_exactly():
    x = np.random.default_rng(0).integers(12, size=(60_000, 8)).astype(float)
    x[np.arange(8), np.arange(8)] = 12
    assert vq.design(x, 16, split=8, effort="fast").distortion == 0
