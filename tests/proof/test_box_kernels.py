"""The optimiser's kernels, against naive twins."""

import numpy as np
import pytest

from vqdesign.check.boxes import bounding_box
from vqdesign.check.saving import make_table
from vqdesign.check.walk import greatest_saving
from vqdesign.proof.boxes.ascent import Iterate, LinearLimits, ascend
from vqdesign.proof.boxes.coreset import AxisScale
from vqdesign.proof.boxes.cover import cover
from vqdesign.proof.boxes.tiles import TILE, CoresetTiles, tiled

NO_LIMITS = LinearLimits(np.zeros((0, 2, 1), np.float32), np.zeros(0), np.zeros(0))


def scene(n, d):
    rng = np.random.default_rng(n)
    rows = rng.normal(size=(n, d)).astype(np.float32)
    rows = rows[np.argsort(rows[:, 0])]
    weights, multipliers = rng.uniform(0.5, 2, n), rng.uniform(0.1, 0.6, n).astype(np.float32)
    points = rng.normal(size=(600, d)).astype(np.float32)
    row_savings = multipliers - np.square(rows - points[:, None]).sum(axis=2)
    return rows, weights, multipliers, points, row_savings


@pytest.mark.parametrize(("n", "d"), [(1, 2), (300, 1), (9000, 3)])
def test_links_are_the_tiles_with_a_row_in_reach(n, d):
    rows, weights, multipliers, points, row_savings = scene(n, d)
    tiles = CoresetTiles(rows, weights)
    links = tiles.near(points, tiled(multipliers))
    sources = np.repeat(np.arange(len(points)), np.diff(links.starts))
    found = set(zip(sources, links.targets, strict=True))
    sure, possible = (
        {(j, i // TILE) for j, i in np.argwhere(row_savings > s)} for s in (1e-5, -1e-5)
    )
    assert sure <= found <= possible
    back = links.reversed(len(tiles.values))
    targets = np.repeat(np.arange(len(tiles.values)), np.diff(back.starts))
    assert sorted(zip(back.targets, targets, strict=True)) == sorted(found)


@pytest.mark.parametrize(("n", "d"), [(50, 2), (5000, 4)])
def test_mean_shift_goes_to_the_centroid_of_the_rows_served_within_its_box(n, d):
    rows, weights, multipliers, points, row_savings = scene(n, d)
    tiles, served = CoresetTiles(rows, weights), (row_savings > 0) * weights
    _, savings, masses = tiles.mean_shift(points, tiled(multipliers), None, 0)
    assert savings == pytest.approx((served * row_savings).sum(axis=1), abs=1e-4)
    assert masses == pytest.approx(served.sum(axis=1), rel=1e-5)
    confines = np.stack([points - 0.2, points + 9], axis=1)
    moved, _, _ = tiles.mean_shift(points, tiled(multipliers), confines, 1)
    means = np.where(masses[:, None] > 0, served @ rows / masses.clip(1e-9)[:, None], points)
    assert moved == pytest.approx(np.maximum(means, confines[:, 0]), abs=1e-5)


@pytest.mark.parametrize(
    ("limited", "least", "opened"), [(False, 1, [1, 0, 1]), (True, 2, [0, 1, 1])]
)
def test_ascent_solves_a_small_choice_of_points(limited, least, opened):
    # Without the point 0.5, the rows 0 and 1 are served from 0 at twice the cost.
    rows, points = np.float32([[0], [1], [9], [10]]), np.float32([[0.5], [0], [9.5]])
    linear_limits = (
        LinearLimits(np.float32([[[0.4], [0.6]]]), np.ones(1), np.zeros(1))
        if limited
        else NO_LIMITS
    )
    iterate = Iterate(tiled(np.ones(4)), np.zeros(int(limited)), points, np.ones(3))
    for temperature in (0.1, 0.1, 0.03, 0.01, 0.003):
        iterate, savings, _ = ascend(
            CoresetTiles(rows, np.ones(4)), iterate, linear_limits, 2, temperature, 300
        )
    assert iterate.opened == pytest.approx(opened, abs=0.02)
    assert iterate.multipliers.sum() - 2 * savings.max() == pytest.approx(0.5 + least / 2, abs=0.02)


@pytest.mark.parametrize("budget", [1e9, 1e3])
def test_a_cover_lowers_multipliers_until_the_checker_finds_no_saving_above_its_top(budget):
    rows, weights, multipliers, _, _ = scene(9000, 2)
    rows = rows.astype(np.float64)
    table, box = make_table(rows, weights, multipliers.astype(np.float64)), bounding_box(rows)
    before = table[2].copy()
    done = cover(table, [box], np.array([200.0]), 2.0, budget)
    assert (table[2] <= before).all()
    assert table[2].sum() > 0.5 * before.sum()
    assert len(done.peaks)
    assert greatest_saving(table, box, done.splits) <= done.tops[0] * (1 + 1e-12) <= 200.001


def test_an_axis_closes_wide_gaps_and_keeps_the_digits_within_each_group():
    values = np.array([-1e12, -1e12 + 0.5, 0, 0.25, 1, 7e14, 7e14 + 0.125])
    axis = AxisScale(values, values[[0, -1]], 0.5, 100)
    places = axis.to_units(values)
    assert np.diff(places).tolist() == [1, 100, 0.5, 1.5, 100, 0.25]
    assert axis.from_units(places).tolist() == values.tolist()
