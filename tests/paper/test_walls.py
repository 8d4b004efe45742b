import numpy as np
import pytest

import vqdesign
from tests.support.distributions import GAUSSIAN_OPTIMA, LINE_MIXTURE
from vqdesign.distributions import stages as distribution
from vqdesign.distributions.line import intervals
from vqdesign.paper.sizes import region_cap
from vqdesign.paper.walls import partition, sweep

SPIKES = {"weights": [0.999, 0.001], "means": [0, 1000], "variances": [1e-6, 1]}


@pytest.mark.parametrize("name", ["gaussian", "laplacian", "uniform", LINE_MIXTURE, SPIKES])
@pytest.mark.parametrize(("k", "epsilon"), [(1, 0.5), (4, 0.1), (16, 0.3)])
def test_theorem_3(name, k, epsilon):
    source = vqdesign.source(name)
    cells = partition(source, distribution.estimate(source, k), k, epsilon)
    assert cells.distortions.max() <= epsilon * cells.delta / k
    assert cells.regions <= region_cap(1, k, epsilon)
    assert cells.delta <= vqdesign.design(source, k).distortion
    assert cells.weights.sum() == pytest.approx(1, abs=1e-13)


def test_a_wall_is_swept_until_the_neighbour_reaches_the_limit():
    source = vqdesign.source("laplacian")
    walls = sweep(source, 1e-4, np.inf)
    distortions = intervals(source, walls[:-1], walls[1:])[2]
    assert 1e-4 * (1 - 1e-9) < distortions.max() <= 1e-4
    assert sweep(source, 1e-4, len(distortions) - 1) is None


def test_design_takes_net_points_near_the_optimum():
    source, options = vqdesign.source("gaussian"), {"epsilon": 0.25, "method": "paper"}
    result = vqdesign.design(source, 4, **options)
    assert np.isin(result.codebook, vqdesign.net(source, 4, **options).points).all()
    assert result.lower_bound < GAUSSIAN_OPTIMA[4] < result.distortion < 1.01 * GAUSSIAN_OPTIMA[4]
    assert result.certified


@pytest.mark.parametrize(
    ("d", "k", "epsilon", "way_out"),
    [(2, 2, 0.5, "only in 1 dimension.*method=.adaptive"), (1, 64, 1e-4, "larger epsilon")],
)
def test_refusals(d, k, epsilon, way_out):
    with pytest.raises(vqdesign.InputError, match=way_out):
        vqdesign.design(vqdesign.source("gaussian", d), k, epsilon=epsilon, method="paper")
