import numpy as np
import pytest

import vqdesign
from tests.support.streaming import blobs, in_passes, shrink
from vqdesign.data.training import training_set
from vqdesign.streaming.coreset import draw_coreset, sample, sampling_rule

pytestmark = pytest.mark.usefixtures("small")


@pytest.mark.parametrize("d", [1, 3, 12])
def test_a_sample_has_the_size_asked_for_and_the_sets_weight_and_spread(d):
    x = blobs(40_000, d)
    drawn, whole = sample(in_passes(x), 8, 900), training_set(x)
    assert len(drawn.rows) == pytest.approx(900, rel=0.25)
    assert drawn.total_weight == pytest.approx(len(x), rel=0.15)
    assert drawn.variance == pytest.approx(whole.variance, rel=0.15)
    assert set(map(tuple, drawn.rows.tolist())) < set(map(tuple, x.tolist()))


def test_outliers_and_repeated_rows_are_kept_with_their_own_weights():
    x = blobs(40_000, 2).astype(float)
    x[:20] *= 1000
    drawn = sample(in_passes(np.vstack([x, np.repeat(x[20:25], 4000, axis=0)])), 8, 2500)
    weights = dict(zip(map(tuple, drawn.rows.tolist()), drawn.weights.tolist(), strict=True))
    assert [weights.get(tuple(row)) for row in x[:25].tolist()] == [1] * 20 + [4001] * 5


def test_a_draw_that_keeps_too_many_rows_is_thinned():
    x = blobs(40_000, 2)
    draw = sampling_rule(in_passes(x), 8, 500)
    drawn = draw_coreset(in_passes(x + 1e6), draw, None, 2)  # to this draw, every row is an outlier
    assert 1000 < len(drawn.rows) < 5000
    assert drawn.total_weight == pytest.approx(len(x), rel=0.1)


@pytest.mark.parametrize("k", [2, 9, 12, 16])
def test_tight_clusters_far_apart_all_get_their_share(k):
    draws = np.random.default_rng(k)
    x = draws.normal(size=40_000) + 1e9 * draws.integers(9, size=40_000) ** 2
    drawn = sample(in_passes(x), k, 2000)
    _, codeword_regions = np.unique(np.rint(drawn.rows[:, 0] / 1e9), return_inverse=True)
    assert np.bincount(codeword_regions, drawn.weights) == pytest.approx([40_000 / 9] * 9, rel=0.45)


@pytest.mark.parametrize("effort", ["draft", "fast", "normal", "best"])
@pytest.mark.parametrize(
    "options", [{}, {"split": 2}, {"residual": 2}, {"column_weights": np.arange(1.0, 13)}], ids=str
)
def test_one_codeword_is_the_mean(monkeypatch, effort, options):
    shrink(monkeypatch.setattr)
    for seed in range(8):
        x = blobs(2000, 12, seed).astype(float) + 1e6 * (seed % 2)
        result = vqdesign.design(x, 1, effort=effort, **options)
        assert result.report()["streamed"]
        decoded = vqdesign.decode(vqdesign.encode(x[:1], result), result)
        assert np.abs(decoded - x.mean(axis=0)).max() < 1e-6


@pytest.mark.parametrize("seed", range(8))
def test_one_codeword_is_proven_optimal(monkeypatch, seed):
    shrink(monkeypatch.setattr)
    assert vqdesign.design(blobs(2000, 12, seed).astype(float) + 1e6, 1, epsilon=1e-6).certified
