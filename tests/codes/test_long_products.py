"""Below normal effort, the tables of a product code are trained on a sample of a long set."""

import numpy as np

import vqdesign as vq
from vqdesign import progress
from vqdesign.data.training import training_set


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


def test_measuring_a_long_set_shows_progress_and_counts_every_row():
    x, steps = np.random.default_rng(0).normal(size=(70_000, 2)), []

    class Log(progress.Listener, progress.Task):
        def start(self, name, total, unit):
            return self

        def advance(self, count=1, note=None):
            steps.append(count)

    with progress.listening(Log()):
        measured = training_set(x).measure(vq.load_code([np.array([[-1.0], [1.0]])] * 2, dim=2))
    assert len(steps) > 1 and sum(steps) == len(x)
    assert np.isclose(measured.distortion, np.square(np.abs(x) - 1).sum(axis=1).mean())
