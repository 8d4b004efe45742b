"""The kernels of the exhaustive search's bounds, each against its naive twin."""

import numpy as np
import pytest

from tests.support.naive import squared_distances
from vqdesign.kernels.running import no_moments
from vqdesign.paper.exhaustive import multipliers
from vqdesign.paper.exhaustive.subproblem import Subproblem, group_boxes, settle, settled_values


def three_groups(seed):
    """Return a branch before any row is settled, its places, and rows with their weights."""
    draws = np.random.default_rng(seed)
    places = draws.random((30, 2)) + np.repeat([[0, 0], [3, 0], [0, 3]], [8, 12, 10], axis=0)
    members, everyone = np.arange(30, dtype=np.int32), np.arange(90, dtype=np.int32)
    starts, counts = np.array([0, 8, 20, 30]), np.array([1, 2, 1])
    branch = Subproblem(members, starts, counts, no_moments(3, 2), everyone)
    return branch, places, 4 * draws.random((90, 2)), 0.5 + draws.random(90)


@pytest.mark.parametrize("seed", range(3))
def test_rows_with_no_choice_of_codeword_are_settled(seed):
    branch, places, rows, weights = three_groups(seed)
    groups, boxes = np.split(places, branch.starts[1:-1]), group_boxes(branch, places)
    assert np.array_equal(boxes, [[own.min(axis=0), own.max(axis=0)] for own in groups])

    x, low, high = rows[:, None], boxes[:, 0], boxes[:, 1]
    least = np.square(x - np.clip(x, low, high)).sum(axis=2)
    most = np.maximum(np.square(x - low), np.square(x - high)).sum(axis=2)
    home = least.argmin(axis=1)
    bound = (branch.counts[home] == 1) & (most[np.arange(90), home] <= np.sort(least)[:, 1])
    after, left = settle(branch, boxes, rows, weights)
    assert after.open.tolist() == np.flatnonzero(~bound).tolist()
    assert left.limits == pytest.approx(np.stack([least.min(axis=1), most.min(axis=1)])[:, ~bound])
    errors = [
        weights * bound * (home == g) @ squared_distances(rows, own) for g, own in enumerate(groups)
    ]
    assert settled_values(after, places) == pytest.approx(np.concatenate(errors))


@pytest.mark.parametrize("seed", range(3))
def test_the_ascent_of_the_multipliers_matches_naive_twin(seed, monkeypatch):
    branch, places, rows, weights = three_groups(seed)
    branch, left = settle(branch, group_boxes(branch, places), rows, weights)
    temperature, (rows, weights, (least, most)) = 2.0, left
    unit, values = weights / temperature, settled_values(branch, places) / temperature
    costs = (squared_distances(rows, places) - least[:, None]) * unit[:, None]
    scaled, speed, memory, best = 0.1 * (most - least) * unit, 0.0, np.zeros(30), (-np.inf, None)
    for _ in range(4):
        opened, bound = np.maximum(scaled[:, None] - costs, 0).sum(axis=0) - values, scaled.sum()
        for g, count in enumerate(branch.counts):
            own = branch.group(g)
            top = opened[own].max()
            memory[own] = 0.98 * memory[own] + 0.1 * (opened[own] - top)
            scores = opened[own] + memory[own]
            soft = (1 + np.maximum(scores - scores.max(), -20) / 64) ** 64
            opened[own], bound = count * soft / soft.sum(), bound - count * top
        best = max(best, (bound, scaled), key=lambda pair: pair[0])
        served = (costs < scaled[:, None]) @ np.where(opened > 1e-4, opened, 0)
        step = 4 * (scaled / scaled.sum() + 0.3 * weights / weights.sum())
        speed = 0.6 * speed + step * np.maximum(1 - served, -1)
        scaled = np.clip(scaled + speed, 0, (most - least) * unit)

    # Over all the steps, float32 would in the end put some row on the other side of its price.
    monkeypatch.setattr(multipliers, "STEPS", 4)
    found = multipliers.ascend(branch, places, left, least + 0.1 * (most - least), temperature)
    assert found[0] == pytest.approx(least + best[1] / unit, rel=1e-4)
    assert found[1] == pytest.approx(opened, abs=1e-4)
