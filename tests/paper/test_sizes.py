import numpy as np
import pytest

from tests.support.weighted_sets import cells_of
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.errors import InputError
from vqdesign.paper import sizes
from vqdesign.paper.net import net


def shaped(n, d):
    """A set that has a shape but no memory: the checks must not read it."""
    return TrainingSet(np.broadcast_to(np.nan, (n, d)), np.broadcast_to(1.0, n), "")


@pytest.mark.parametrize(
    ("check", "n", "d", "k", "epsilon", "size"),
    [
        (sizes.check_partition, 10**9, 384, 2, 0.5, r"2\^384"),
        (sizes.check_partition, 10**9, 2, 1024, 0.1, "about 2,179,072 cells"),
        (sizes.check_net, 10**9, 3, 16, 0.1, r"about [\d,]{13} net points"),
        (sizes.check_net, 100, 10, 2, 0.1, r"about 10\^15 net points"),
        (sizes.check_net, 100, 1, 2, 1e-300, r"about 10\^30\d net points"),
        (sizes.check_net, 100, 2, 2, 5e-324, r"about 10\^6\d\d net points"),
        (sizes.check_design, 10**8, 1, 4, 0.2, r"about 400,[\d,]{7} states"),
        (sizes.check_design, 10**7, 2, 4, 0.5, r"about [\d,]{15} pairs"),
        (sizes.check_design, 200, 2, 65, 0.5, r"every choice of 65 among about [\d,]+ net points"),
    ],
)
def test_a_refusal_gives_the_size_and_the_way_out(check, n, d, k, epsilon, size):
    with pytest.raises(InputError, match=f"{size}.*limit.*method=.adaptive"):
        check(shaped(n, d), k, epsilon)


def test_the_net_checks_its_exact_size(monkeypatch):
    cells = cells_of(training_set(np.random.default_rng(0).normal(size=(50, 2))), 2, 0.5)
    size = len(net(cells, 0.5).points)
    monkeypatch.setattr(sizes, "MOST_NET_POINTS", size - 1)
    with pytest.raises(InputError, match=f"about {size:,} net points"):
        net(cells, 0.5)


@pytest.mark.parametrize(("d", "k", "epsilon"), [(1, 4, 0.2), (2, 4, 0.5), (3, 2, 0.7)])
def test_the_predicted_net_is_within_a_factor_of_three(d, k, epsilon, monkeypatch):
    data = training_set(np.random.default_rng(0).normal(size=(5000, d)))
    size = len(net(cells_of(data, k, epsilon), epsilon).points)
    monkeypatch.setattr(sizes, "MOST_NET_POINTS", 3 * size)
    sizes.check_net(data, k, epsilon)
    monkeypatch.setattr(sizes, "MOST_NET_POINTS", size // 3)
    with pytest.raises(InputError, match=r"net points|points in"):
        sizes.check_net(data, k, epsilon)
