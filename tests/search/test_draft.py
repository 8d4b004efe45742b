import numpy as np
import pytest

import vqdesign
from tests.support.naive import SHAPES, rows_of
from vqdesign.data.training import training_set
from vqdesign.search.draft import sampling_pays
from vqdesign.stages.tree import grow, root_tree, sample_leaves


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("spread", [0, 5])
def test_the_sample_keeps_each_leaf_and_its_heavy_rows(shape, spread):
    data = training_set(
        rows_of(shape, 20_000, 3), np.random.default_rng(1).lognormal(0, spread, 20_000)
    )
    tree = grow(data, root_tree(data), 12)
    sample, small, positions = sample_leaves(data, tree, 600)
    assert np.array_equal(sample.rows, data.rows[tree.order[positions]])
    assert len(positions) < 1000
    for leaf in tree.leaves():
        (start, stop), own = tree.spans[leaf], slice(*small.spans[leaf])
        assert sample.weights[own].sum() == pytest.approx(tree.masses[leaf])
        assert start <= positions[own].min() <= positions[own].max() < stop
        heavy = start + np.flatnonzero(
            data.weights[tree.order[start:stop]] > 0.99 * tree.masses[leaf]
        )
        assert set(heavy) <= set(positions)


def test_a_few_codewords_on_long_noisy_rows_need_no_finer_cells(monkeypatch):
    x = np.random.default_rng(0).normal(size=(5000, 64))
    normal = vqdesign.design(x, 4).distortion
    monkeypatch.setattr("vqdesign.stages.adaptive.partition", None)
    assert vqdesign.design(x, 4, effort="fast").distortion <= 1.002 * normal


def test_a_draft_does_not_miss_a_small_far_cluster():
    rows = rows_of("normal", 200_000, 4)
    rows[:5] += 1e5
    assert sampling_pays(training_set(rows), 16)
    rough, fast = (vqdesign.design(rows, 16, effort=e).distortion for e in ("draft", "fast"))
    assert rough <= 1.05 * fast


def heavy_tails(kind, n, d, seed):
    """Only products and sums shape these rows: NumPy's `**` and `exp` differ by processor."""
    rng = np.random.default_rng(seed)
    if kind in ("Cauchy", "cubed Cauchy"):
        c = rng.standard_cauchy((n, d))
        return c if kind == "Cauchy" else c * c * c
    if kind == "nearly lognormal":
        return 1 / (1 - rng.random((3, n, d))).prod(axis=0)
    rows = rng.normal(size=(n, d))
    if kind == "outliers":
        rows[:30] *= 300
    else:
        rows[:120] += np.repeat(100 * rng.normal(size=(24, d)), 5, axis=0)
    return rows


def excess(rows, k, efforts, reference):
    data = training_set(rows)
    assert sampling_pays(data, k)
    worst = max(vqdesign.design(data, k, effort=effort).distortion for effort in efforts)
    return worst / vqdesign.design(data, k, effort=reference).distortion


def test_a_draft_is_near_the_best_on_the_heaviest_tails():
    for seed in range(40):
        rows = heavy_tails("cubed Cauchy", 20_000, 2, seed)
        assert excess(rows, 37, ["draft"], "best") <= 1.1, seed


@pytest.mark.parametrize(
    "kind", ["cubed Cauchy", "Cauchy", "nearly lognormal", "outliers", "tiny clusters"]
)
@pytest.mark.parametrize(("n", "d", "k"), [(20_000, 2, 37), (40_000, 3, 16), (12_000, 8, 64)])
def test_quick_efforts_keep_up_on_heavy_tails(kind, n, d, k):
    for seed in range(6):
        assert excess(heavy_tails(kind, n, d, seed), k, ["draft", "fast"], "normal") <= 1.1, seed


@pytest.mark.parametrize(
    "options",
    [{"epsilon": 0.5}, {"split": 2, "epsilon": 0.5}, {"residual": 2, "beam": 2}, {"step": 0.1}],
)
def test_every_kind_of_design_takes_a_draft(options):
    rows = rows_of("normal", 3000, 2)
    rough = vqdesign.design(rows, 4, effort="draft", **options)
    assert rough.report()["effort"] == "draft"
    assert rough.distortion <= 1.1 * vqdesign.design(rows, 4, **options).distortion
