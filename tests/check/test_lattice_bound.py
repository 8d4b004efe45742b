"""No lattice bound is above the exact optimum, and these tests notice when that is broken."""

from dataclasses import replace
from fractions import Fraction
from functools import cache
from itertools import product

import numpy as np
import pytest

import vqdesign
from tests.check.test_boxes import best_codebook
from tests.support.awkward import awkward_set
from tests.support.exact import optimum
from vqdesign.check import lattice, reference
from vqdesign.check.lattice import LatticeBound, covering_square
from vqdesign.data.training import training_set
from vqdesign.errors import InputError
from vqdesign.proof import context
from vqdesign.proof.boxes import annealing
from vqdesign.proof.boxes.coreset import MultilevelCoreset
from vqdesign.proof.boxes.dual import root_solver
from vqdesign.proof.boxes.lattice import LatticeSolver


def by_reference(step, rows, weights, k):
    with np.errstate(all="ignore"):
        return reference.least_sse({"kind": "lattice", **vars(step)}, rows, weights, k)


def found_step(data, k, slack):
    sse = max(float(optimum(data.rows, data.weights, k)), 1e-290)
    solver = root_solver(MultilevelCoreset(data, k, sse), best_codebook(data, k), LatticeSolver)
    with np.errstate(all="ignore"):
        for temperature in 0.3 * 0.4 ** np.arange(5):
            solver.step(temperature)
        solver.certify(slack, 1e9)
    return solver.leaf


@cache
def cases():
    """Tiny sets with their optimum, and steps that were found, edited or made to be tight."""
    made = []
    for seed in range(40):
        data, k, rng = awkward_set(seed, d=2 + seed % 3, most=6)
        if seed % 2:
            data = training_set(rng.normal(size=(6, data.d)) + rng.choice([0, 1e12]))
        if step := found_step(data, k, rng.choice([0.03, 0.1])):
            jolts = rng.uniform(0.5, 2, len(data.rows)).astype(np.float32)
            loose = replace(step, multipliers=step.multipliers * jolts, grids=1 + seed % 8)
            made += [(data, k, one) for one in (step, replace(step, level=0.0), loose)]
    for d, grids in product((2, 3, 5), (1, 2, 3, 4)):
        # The centroid is as far from every grid as can be, so the bound is the optimum.
        data = training_set(np.array([[0.0] * d, [4 + 1 / grids] * d]))
        if grids < 3 or d == 2:
            made.append((data, 1, LatticeBound(np.full(2, 99, np.float32), 1.0, grids, 0.0)))
    return [(*case, optimum(case[0].rows, case[0].weights, case[1])) for case in made]


def shares_of_the_optimum(bound=LatticeBound.bound):
    for data, k, step, best in cases():
        yield Fraction(bound(step, data.rows, data.weights, k)) / best


@pytest.mark.parametrize("bound", [LatticeBound.bound, by_reference])
def test_found_and_edited_steps_never_pass_the_optimum(bound):
    found = list(shares_of_the_optimum(bound))
    assert min(found) >= 0 and 1 - 1e-9 < max(found) <= 1
    assert sum(share > 0.8 for share in found) > 30


@pytest.mark.parametrize("fault", ["radius", "grids", "places", "level"])
def test_that_test_fails_when_the_bound_is_broken(monkeypatch, fault):
    cases()
    scan, walk = lattice._scan, lattice._new_walk
    name, broken = {
        "radius": ("covering_square", lambda *given: covering_square(*given) * Fraction(99, 100)),
        "grids": ("_scan", lambda own, first, *rest: scan(own, -1.0, *rest)),
        "places": ("_new_walk", lambda table, terms, sizes: walk(table, terms, sizes // 2)),
        "level": ("_scan", lambda own, first, level, *rest: (level, 0.0)),
    }[fault]
    monkeypatch.setattr(lattice, name, broken)
    assert any(share > 1 for share in shares_of_the_optimum())


def test_that_test_fails_when_the_reference_takes_the_level_on_trust(monkeypatch):
    cases()
    monkeypatch.setattr(reference, "range", lambda _: [], raising=False)
    assert any(share > 1 for share in shares_of_the_optimum(by_reference))


@pytest.mark.parametrize("grids", range(1, lattice.MOST_GRIDS + 1))
def test_the_grids_mean_squared_gap_on_an_axis_is_at_most_that_of_the_formula(grids):
    def mean_square(place):
        gaps = (place - Fraction(grid, grids) for grid in range(grids))
        return sum((gap - round(gap)) ** 2 for gap in gaps) / grids

    places = (Fraction(part, 24 * grids) for part in range(24 * grids))
    assert max(map(mean_square, places)) == covering_square(1, grids)


@pytest.mark.parametrize(("n", "d"), [(1, 2), (50, 2), (67, 3), (200, 4), (90, 5)])
def test_the_scan_finds_the_greatest_saving_of_all_the_points(n, d):
    rng = np.random.default_rng(n)
    rows, weights = rng.random((n, d)) * rng.uniform(1, 4, d), rng.random(n)
    step = LatticeBound(rng.uniform(0, 2, n).astype(np.float32), 1.0, 3, 0.0)
    grid = np.array(list(product(range(-1, 6), repeat=d)))
    points = np.vstack([grid + shift / 3 for shift in range(3)]) + rows.min(axis=0)
    savings = sum(
        weight * np.maximum(multiplier - np.square(points - row).sum(axis=1), 0)
        for row, weight, multiplier in zip(rows, weights, step.multipliers, strict=True)
    )
    for level in (0.0, 0.9 * savings.max()):
        top = max(replace(step, level=float(level)).scan(rows, weights), key=lambda s: s.saving)
        assert savings.max() <= top.saving <= savings.max() * (1 + 1e-9)
        assert top.peak == pytest.approx(points[savings.argmax()])


def test_the_allowance_covers_what_the_places_lose_to_rounding(monkeypatch):
    def shortfalls():
        for place in np.random.default_rng(0).uniform(90, 99, 20):
            rows, weights = np.array([[0.0, 0.0], [place, 0.0]]), np.array([1e-9, 1.0])
            step = LatticeBound(np.full(2, 0.25, np.float32), 0.1, 1, 0.0)
            steps = Fraction(place) / Fraction(0.1)
            found = max(slab.saving for slab in step.scan(rows, weights))
            yield Fraction(1, 4) - (steps - round(steps)) ** 2 - Fraction(found)

    assert max(shortfalls()) < 0
    monkeypatch.setattr(lattice, "_ROUNDING", 0.0)
    assert max(shortfalls()) > 1e-15


def test_a_scan_past_its_budget_proves_nothing():
    rows, weights = np.random.default_rng(0).normal(size=(300, 4)), np.ones(300)
    step = LatticeBound(np.full(300, 20, np.float32), 0.3, 3, 0.0)
    greatest = max(slab.saving for slab in step.scan(rows, weights, 1000))
    assert greatest == np.inf and step.bound_from(greatest, weights, 4, 5) == 0


def test_design_uses_it_for_a_cloud_and_both_verifiers_agree():
    rows = np.random.default_rng(0).normal(size=(2000, 6))
    one, two = (vqdesign.design(rows, 6, epsilon=0.2, effort="fast", threads=t) for t in (1, 2))
    assert one.certified and isinstance(one.certificate.proof, LatticeBound)
    assert one.certificate.to_bytes() == two.certificate.to_bytes()
    assert vqdesign.verify(rows, one.certificate.to_bytes()).lower_bound == one.lower_bound
    slow = vqdesign.verify(rows, one.certificate, reference=True).lower_bound
    assert one.lower_bound <= slow <= one.lower_bound * (1 + 1e-9)


@pytest.mark.parametrize(("scale", "offset"), [(1e-90, 0), (1e90, 0), (1, 1e9)])
def test_a_cloud_is_proven_at_any_scale(scale, offset):
    rows = np.random.default_rng(0).normal(size=(1200, 6)) * scale + offset
    result = vqdesign.design(rows, 4, epsilon=0.15, effort="fast")
    assert result.certified and isinstance(result.certificate.proof, LatticeBound)
    assert vqdesign.verify(rows, result.certificate.to_bytes()).lower_bound == result.lower_bound


@pytest.mark.parametrize("seed", range(3))
def test_a_last_cover_overdraws_the_budget_to_prove_epsilon(seed, monkeypatch):
    monkeypatch.setattr(context, "work_budget", lambda *_: 6e8)
    rows = np.random.default_rng(seed).normal(size=(6000, 6))
    assert vqdesign.design(rows, 8, epsilon=0.078, effort="fast").certified
    monkeypatch.setattr(annealing, "_OVERDRAFT", 0)
    assert not vqdesign.design(rows, 8, epsilon=0.078, effort="fast").certified


def test_a_far_row_leaves_the_proof_to_another_bound():
    rows = np.random.default_rng(0).normal(size=(1200, 6))
    rows[0] += 1e6
    result = vqdesign.design(rows, 4, epsilon=0.15, effort="fast")
    assert result.certified and not isinstance(result.certificate.proof, LatticeBound)


@pytest.mark.parametrize(
    "fields",
    [
        {"multipliers": np.ones(2, np.float32)},
        {"multipliers": np.full(3, np.inf, np.float32)},
        {"multipliers": np.full(3, -1, np.float32)},
        {"step": np.nan},
        {"step": 1e-4},
        {"grids": 0},
        {"grids": 2.0},
        {"level": np.nan},
    ],
)
def test_malformed_fields_are_refused(fields):
    step = replace(LatticeBound(np.ones(3, np.float32), 1.0, 3, 0.0), **fields)
    with pytest.raises(InputError, match="malformed"):
        step.bound(np.eye(3), np.ones(3), 2)
    with pytest.raises(reference.Refused):
        by_reference(step, np.eye(3), np.ones(3), 2)
