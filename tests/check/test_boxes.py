"""No box bound is above the exact optimum, and these tests notice when that is broken."""

import importlib.util
import math
import sys
from dataclasses import replace
from fractions import Fraction
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.awkward import awkward_set
from tests.support.exact import cells, optimum, partitions
from vqdesign.check import boxes, walk
from vqdesign.check import saving as saving
from vqdesign.data.training import training_set
from vqdesign.errors import InputError
from vqdesign.proof.boxes.coreset import MultilevelCoreset
from vqdesign.proof.boxes.dual import DualSolver, root_solver

SEEDS = st.integers(0, 2**32)


def tiny(seed):
    return awkward_set(seed, d=1 + seed % 3, most=7)


def best_codebook(data, k):
    table = cells(data.rows, data.weights)
    best = min(partitions(len(data.rows), k), key=lambda cut: sum(table[cell][1] for cell in cut))
    return np.array([table[cell][0] for cell in best], float)


def best_within(data, k, limits):
    """The least SSE of k cells whose centroids obey the limits."""
    table = cells(data.rows, data.weights)

    def obeys(cut, limit):
        low, high = limit.region.tolist()
        inside = sum(
            all(a <= x < b for a, x, b in zip(low, table[cell][0], high, strict=True))
            for cell in cut
        )
        return inside <= limit.count if limit.sign > 0 else inside >= limit.count

    cuts = [cut for cut in partitions(len(data.rows), k) if len(cut) == k]
    allowed = [cut for cut in cuts if all(obeys(cut, limit) for limit in limits)]
    return min((sum(table[cell][1] for cell in cut) for cut in allowed), default=math.inf)


def random_region(data, rng):
    """A region whose faces often pass through rows, where it matters which side they are on."""
    ends = np.sort(data.rows[rng.integers(len(data.rows), size=2)], axis=0)
    span = np.ptp(data.rows, axis=0) * rng.choice([0, 0, 0.2, 1], (2, data.d))
    low, high = ends[0] - span[0], ends[1] + span[1]
    return np.array([low, np.maximum(high, np.nextafter(low, np.inf))])


@cache
def optimised(seed, regions=()):
    """The optimiser's leaves for a tiny set: one with coarse boxes, and one with fine."""
    data, k, _ = tiny(seed)
    coreset = MultilevelCoreset(data, k, max(float(optimum(data.rows, data.weights, k)), 1e-290))
    limits = tuple(
        boxes.CountLimit(np.array(region), sign, count) for region, sign, count in regions
    )
    iterate = replace(
        root_solver(coreset, best_codebook(data, k)).iterate,
        branch_multipliers=np.zeros(len(limits)),
    )
    solver, leaves = DualSolver(coreset, iterate, limits), []
    for temperature in 0.3 * 0.5 ** np.arange(8):
        solver.step(temperature)
        solver.certify(temperature, 1e7)
        leaves.append(solver.leaf)
    return [leaf for leaf in (leaves[2], leaves[-1]) if leaf is not None]


def arbitrary(data, k, limits, rng):
    """A leaf with multipliers of about the right size, and any tree."""
    sse = max(float(optimum(data.rows, data.weights, k)), 1e-290)
    shares = rng.exponential(size=len(data.rows)) * data.weights.min() / data.weights
    splits, room = [], 0
    for _ in boxes.zones(boxes.bounding_box(data.rows), limits):
        pending, room = 1, rng.choice([0, 10, 300])
        while pending:
            splits.append(room > 0 and rng.random() < 0.6)
            pending, room = pending + (1 if splits[-1] else -1), room - 1
    tolls = rng.exponential(sse, len(limits)) * rng.integers(2, size=len(limits))
    unit = float(sse / data.weights.min())
    return boxes.BoxBound(shares.astype(np.float32), unit, np.packbits(splits), tolls)


def assert_leaves_sound(module, seed):
    data, k, rng = tiny(seed)
    least = optimum(data.rows, data.weights, k)
    for leaf in [*optimised(seed), *(arbitrary(data, k, (), rng) for _ in range(4))]:
        assert module.BoxBound(**vars(leaf)).bound(data.rows, data.weights, k) <= least


def assert_branches_sound(module, seed):
    """Branch twice, and check every node against the best codebook that its limits allow."""
    data, k, rng = tiny(seed)

    words = best_codebook(data, k)

    def grow(limits, depth):
        if depth:
            # One side of the branch just admits the optimal codebook, and the other just bars it.
            region = random_region(data, rng)
            held = int(((words >= region[0]) & (words < region[1])).all(axis=1).sum())
            count = max(held - int(rng.integers(2)), 0)
            few, many = module.either_limit(region, count)
            sides = grow((*limits, few), depth - 1), grow((*limits, many), 0)
            nodes = [module.BranchedBound(region, count, *sides)]
        else:
            key = tuple((tuple(map(tuple, one.region)), one.sign, one.count) for one in limits)
            leaves = arbitrary(data, k, limits, rng), *optimised(seed, key)
            nodes = [module.BoxBound(**vars(leaf)) for leaf in leaves]
        least = best_within(data, k, limits)
        for node in nodes:
            assert node.bound(data.rows, data.weights, k, limits) <= least
        return nodes[-1]

    grow((), 2)


def assert_zones_cover(module, seed):
    data, _, rng = tiny(seed)
    limits = tuple(boxes.CountLimit(random_region(data, rng), 1, 0) for _ in range(4))
    box = boxes.bounding_box(data.rows)
    zones = module.zones(box, limits)
    marks = np.vstack([data.rows, *(limit.region for limit in limits)]).clip(*box)
    for point in marks[rng.integers(len(marks), size=(40, data.d)), np.arange(data.d)]:
        held = [(one.region[0] <= point).all() and (point < one.region[1]).all() for one in limits]
        homes = [inside for (low, high), inside in zones if (point.clip(low, high) == point).all()]
        assert tuple(np.flatnonzero(held)) in homes


@given(SEEDS)
def test_every_point_is_in_a_zone_with_just_the_regions_that_hold_it(seed):
    assert_zones_cover(boxes, seed)


@settings(max_examples=60)
@given(SEEDS)
def test_no_leaf_is_above_the_optimum(seed):
    assert_leaves_sound(boxes, seed)


@settings(max_examples=40)
@given(SEEDS)
def test_no_branch_is_above_the_best_codebook_within_it(seed):
    assert_branches_sound(boxes, seed)


def test_the_optimised_leaves_are_sharp_enough_to_test_with():
    shares = []
    for seed in range(20):
        data, k, _ = tiny(seed)
        bounds = [leaf.bound(data.rows, data.weights, k) for leaf in optimised(seed)]
        shares.append(Fraction(max(bounds, default=0)) / optimum(data.rows, data.weights, k))
    assert np.median(shares) > 0.99


def mutant(module, right, wrong, folder, monkeypatch):
    source = Path(module.__file__).read_text(encoding="utf-8")
    assert source.count(right) == 1
    folder.mkdir(exist_ok=True)
    (folder / "mutant.py").write_text(source.replace(right, wrong), encoding="utf-8")
    spec = importlib.util.spec_from_file_location("mutant", folder / "mutant.py")
    monkeypatch.setitem(sys.modules, "mutant", made := importlib.util.module_from_spec(spec))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(folder))
    spec.loader.exec_module(made)
    return made


def test_the_tests_fail_without_the_r_squared_term(tmp_path, monkeypatch):
    right = "zero, spare = splat(0.0), allowance(box)"
    broken = mutant(saving, right, f"{right} - radius_squared(box)", tmp_path, monkeypatch)
    monkeypatch.setitem(sys.modules, saving.__name__, broken)
    broken = mutant(walk, "_SLOTS = 8", "_SLOTS = 8", tmp_path / "walk", monkeypatch)
    monkeypatch.setattr(boxes, "greatest_saving", broken.greatest_saving)
    with pytest.raises(AssertionError):
        for seed in range(40):
            assert_leaves_sound(boxes, seed)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("-1, count + 1)", "-1, count + 2)"),
        ("CountLimit(region, 1, count)", "CountLimit(region, 1, count - 1)"),
        ("return min(side.bound", "return max(side.bound"),
        ("Fraction(row_term) - limit_term", "Fraction(row_term)"),
        ("k * max(reduced)", "k * reduced[-1]"),
        ("(part[1] > box[0]).all()", "(part[1] > box[0]).all() and not inside"),
        ("(part[0] <= box[1]).all()", "(part[0] < box[1]).all()"),
    ],
)
def test_the_tests_fail_when_branching_is_broken(right, wrong, tmp_path, monkeypatch):
    broken = mutant(boxes, right, wrong, tmp_path, monkeypatch)
    with pytest.raises(AssertionError):
        for seed in range(60):
            assert_zones_cover(broken, seed)
            assert_branches_sound(broken, seed)


def test_a_large_tree_gives_the_same_bound_in_pieces(monkeypatch):
    rng = np.random.default_rng(0)
    data = training_set(rng.normal(size=(500, 2)))
    splits = [False]
    for _ in range(13):
        splits = [True, *splits, *splits]
    leaf = boxes.BoxBound(np.ones(500, np.float32), 0.1, np.packbits(splits), np.zeros(0))
    pieces = leaf.bound(data.rows, data.weights, 8)
    monkeypatch.setattr(boxes, "_LEAST_PIECE", len(splits))
    assert 0 < pieces == pytest.approx(leaf.bound(data.rows, data.weights, 8), rel=1e-12)


LEAF = boxes.BoxBound(np.ones(3, np.float32), 1.0, np.zeros(9, np.uint8), np.zeros(0))
REGION = np.array([[0.0], [1.0]])


@pytest.mark.parametrize(
    "node",
    [
        replace(LEAF, prices=np.ones(2, np.float32)),
        replace(LEAF, prices=np.ones(3)),
        replace(LEAF, prices=np.array([1, np.nan, 1], np.float32)),
        replace(LEAF, prices=np.array([1, -1, 1], np.float32)),
        replace(LEAF, prices=np.full(3, 1e30, np.float32), unit=1e240),
        replace(LEAF, unit=math.nan),
        replace(LEAF, unit="1"),
        replace(LEAF, splits=np.zeros(0, np.uint8)),
        replace(LEAF, splits=np.array([0b11110000], np.uint8)),
        replace(LEAF, tolls=np.ones(1)),
        boxes.BranchedBound(REGION, 0, LEAF, replace(LEAF, tolls=-np.ones(1))),
        boxes.BranchedBound(REGION, 0, LEAF, replace(LEAF, tolls=np.array([np.inf]))),
        boxes.BranchedBound(REGION, 0.5, LEAF, LEAF),
        boxes.BranchedBound(REGION, 0, LEAF, None),
        boxes.BranchedBound(REGION[::-1], 0, LEAF, LEAF),
        boxes.BranchedBound(REGION * np.nan, 0, LEAF, LEAF),
    ],
)
def test_malformed_fields_are_refused(node):
    with pytest.raises(InputError, match="malformed"):
        node.bound(np.array([[0.0], [1.0], [3.0]]), np.ones(3), 2)
