"""Each kernel of the engine against its twin."""

from itertools import combinations, permutations

import numpy as np
import pytest

from tests.support.networks import SPEC, costs, least_distortion, reach
from vqdesign.data.training import training_set
from vqdesign.effort import Effort
from vqdesign.network import estimator, scenarios
from vqdesign.network.annealing import anneal_indices
from vqdesign.network.channels import Channel
from vqdesign.network.code import NetworkCode
from vqdesign.network.encoder import NetworkEncoder
from vqdesign.network.groups import groups_of
from vqdesign.network.index_assignment import best_order
from vqdesign.network.lloyd import generalised_lloyd, update_step
from vqdesign.network.observation_model import model_samples, plain_points
from vqdesign.network.observations import estimate
from vqdesign.network.samples import Samples
from vqdesign.progress import Task

NETWORKS = [
    scenarios.multiresolution((2, 2), (1, 3), 2),
    Channel(0.1).carrying(scenarios.multiresolution((2, 2), None, 2)),
    Channel(0.05, gray=True).carrying(scenarios.single("channel", 3, 2)),
    scenarios.broadcast(SPEC, 2),
]


def rows(n, seed=0):
    return np.random.default_rng(seed).normal(size=(n, 2))


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("offset", [0, 1e6])
def test_both_steps_match_their_twins(network, offset):
    x, (group,) = rows(200) + offset, groups_of(network)
    points, labels = (
        plain_points(x, np.ones(200), group),
        np.arange(200, dtype="i4") % group.transitions.k,
    )
    found = update_step(points, group.transitions, labels)
    tables = list(group.unstacked(found.tables).values())
    for decoder, table in zip(network.decoders, tables, strict=True):
        shares = reach(network, decoder)[labels].T
        means = shares @ x[:, list(decoder.columns)] / shares.sum(axis=1, keepdims=True)
        assert table[:, 0] == pytest.approx(means, abs=1e-8)
    expected = costs(network, tables, x, np.zeros(200, int))
    assert found.error == pytest.approx(expected[np.arange(200), labels].sum())
    assert points.assign(found.effective).tolist() == expected.argmin(axis=1).tolist()
    assert (
        generalised_lloyd(points, group.transitions, labels, 20, 0, Task()).error
        < expected.min(axis=1).sum()
    )


@pytest.mark.parametrize("network", NETWORKS)
def test_the_encoder_averages_over_its_cells_side_levels(network):
    x = rows(300)
    levels = (x[:, 0] + rows(300, 1)[:, 0] > 0) + (x[:, 1] > 1) * 1
    samples = Samples(training_set(np.column_stack([x, levels])), 2, 3)
    modelled, rng = model_samples(samples, None, rows(5, 2)), np.random.default_rng(3)
    tables = [rng.normal(size=(network.symbols(d), 3, len(d.columns))) for d in network.decoders]
    code = NetworkCode(network, tuple(tables), 2, None, modelled.observations.side_model)
    sent = NetworkEncoder(code).encode(samples.observed)
    for row, cell, parts in zip(samples.observed, modelled.observations.cells, sent, strict=True):
        own = modelled.observations.cells == cell
        moved = samples.observed[own] + row - samples.observed[own].mean(axis=0)
        best = costs(network, tables, moved, samples.levels[own]).sum(axis=0).argmin()
        assert np.ravel_multi_index(parts, network.sizes) == best


@pytest.mark.parametrize("network", NETWORKS)
def test_annealing_finds_the_best_encoder_of_a_few_rows(network):
    x, (group,) = rows(6), groups_of(network)
    points, own = plain_points(x, np.ones(6), group), np.arange(6, dtype="i4")
    tried = [
        anneal_indices(points, group.transitions, own, 0 * own, 4.0, 4000, seed)
        for seed in range(4)
    ]
    least = min(update_step(points, group.transitions, labels).error for labels in tried)
    assert least / 6 == pytest.approx(least_distortion(network, x))


def test_one_cell_is_least_squares_even_with_a_repeated_column():
    u = rows(500).cumsum(axis=1)[:, [0, 1, 0]] + 100
    samples = Samples(training_set(np.hstack([u, u[:, :2] * 2 + rows(500, 1)])), 3)
    design = np.column_stack([samples.observed, np.ones(500)])
    expected = design @ np.linalg.lstsq(design, samples.targets, rcond=1e-10)[0]
    assert estimate(samples.observed, estimator.fit(samples, u[:1])) == pytest.approx(expected)


def test_more_cells_follow_a_curve():
    u = rows(4000)[:, :1]
    samples = Samples(training_set(np.hstack([u, u * u])), 1)
    fitted = estimator.fit(samples, estimator.choose_sites(samples))
    assert np.square(estimate(u, fitted) - u * u).mean() < 0.01


def assignment_problem(k, seed):
    rng = np.random.default_rng(seed)
    table, channel = rng.random((k, k)), rng.dirichlet(np.ones(k), k)
    return table, channel, lambda order: (table[np.ix_(order, order)] * channel).sum()


@pytest.mark.parametrize(("k", "seeds"), [(1, 1), (2, 10), (4, 60), (6, 60), (8, 1)])
def test_a_small_table_gets_the_best_of_all_orders(k, seeds):
    for seed in range(seeds):
        table, channel, cost = assignment_problem(k, seed)
        found = best_order(table, channel, rows(k), Effort.FAST)
        assert cost(found) == pytest.approx(min(map(cost, permutations(range(k)))), rel=1e-11)


def test_annealing_ends_at_an_order_that_no_swap_improves():
    for seed in range(20):
        table, channel, cost = assignment_problem(10, seed)
        found = best_order(table, channel, rows(10), Effort.NORMAL)
        assert sorted(found) == list(range(10))
        for a, b in combinations(range(10), 2):
            swapped = found.copy()
            swapped[[a, b]] = found[[b, a]]
            assert cost(swapped) > cost(found) * (1 - 1e-3)  # it ignores 0.1% of the errors


def test_many_rows_are_encoded_in_slabs_as_they_are_at_once():
    x, (group,) = rows(200_000), groups_of(NETWORKS[2])
    effective, few = (
        group.transitions.effective_centroids(rows(4, 1)[:, None]),
        slice(None, None, 97),
    )
    labels = plain_points(x, np.ones(len(x)), group).assign(effective)
    assert np.array_equal(labels[few], plain_points(x[few], labels[few], group).assign(effective))


@pytest.mark.parametrize("weights", [None, np.arange(100.0) % 7, np.linspace(0.1, 0.9, 100)])
def test_held_out_rows_are_a_fifth(weights):
    samples = Samples(training_set(rows(100), weights), 2)
    kept, held = samples.split()
    total = samples.joint.total_weight
    assert kept.joint.total_weight + held.joint.total_weight == pytest.approx(total)
    assert held.joint.total_weight == pytest.approx(total / 5, rel=0.1)
