import numpy as np
import pytest

import vqdesign
from tests.support.distributions import CASES, samples
from vqdesign.distributions.cells import box_cells, fine_cells
from vqdesign.distributions.sobol import sobol_blocks, sobol_points


@pytest.mark.parametrize(("name", "d"), [*CASES, ("gauss-markov:0.7", 9), ("laplacian", 6)])
def test_cells_keep_the_moments(name, d):
    source = vqdesign.source(name, d)
    cells, rows = fine_cells(source, 30_000), samples(name, d, 400_000)
    gaps = cells.centroids - source.mean
    spread = (gaps.T * cells.weights) @ gaps
    assert 30_000 <= len(gaps) < 40_000
    assert cells.weights.sum() == pytest.approx(1, abs=1e-12)
    assert cells.weights @ gaps == pytest.approx(0, abs=1e-12)
    exactness = 1e-12 if d <= 4 else 2e-3
    assert spread.trace() + cells.distortions.sum() == pytest.approx(source.variance, exactness)
    assert source.mean == pytest.approx(rows.mean(axis=0), abs=0.01)
    assert spread == pytest.approx(np.cov(rows.T).reshape(d, d), abs=0.02)


@pytest.mark.parametrize(("name", "d"), CASES)
def test_no_cell_is_above_the_limit(name, d):
    assert 1e-7 < box_cells(vqdesign.source(name, d), 10, 1e-6).distortions.max() <= 1e-6


def test_sobol_points_fill_every_stratum():
    points, _ = sobol_points(vqdesign.source("uniform", 40), 1 << 15)
    strata = (points * 16).astype(int).clip(0, 15)
    assert all(np.bincount(axis).tolist() == [2048] * 16 for axis in strata.T)
    # The first axes have polynomials of low degree, so their pairs are exactly even too.
    assert np.bincount(strata[:, 0] * 16 + strata[:, 3]).tolist() == [128] * 256
    assert np.abs(np.corrcoef(points.T) - np.eye(40)).max() < 0.02


def test_measuring_points_are_not_the_training_points():
    source = vqdesign.source("gaussian", 6)
    measuring = np.vstack([block.draw() for block in sobol_blocks(source, 4096, "measure")])
    assert len(np.unique(np.vstack([measuring, sobol_points(source, 4096)[0]]), axis=0)) == 8192
