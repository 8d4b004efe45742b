from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import vqdesign
from tests.support.awkward import awkward_set
from tests.support.exact import optimum
from vqdesign.check import moments, reference
from vqdesign.check.moments import MomentBound, feature_moments
from vqdesign.data.training import training_set
from vqdesign.effort import Effort
from vqdesign.errors import InputError
from vqdesign.proof import context
from vqdesign.proof.moments import moment_proof


def naive_moments(points, weights, shares, gain):
    first, second = np.triu_indices(points.shape[1], 1)
    diagonal = points**2 - np.outer(np.square(points).sum(axis=1), shares)
    crosses = 2**0.5 * points[:, first] * points[:, second]
    features = np.column_stack([np.full(len(points), gain), gain * points, diagonal, crosses])
    return features.T * weights @ features


def with_least_cap(step, data):
    points = (data.rows - step.centre) @ step.axes.T
    matrix = naive_moments(points, data.weights / data.total_weight, step.shares, step.gain)
    return replace(step, cap=float(np.linalg.eigvalsh(matrix)[-1] * (1 + 1e-9)))


def by_reference(step, rows, weights, k):
    with np.errstate(all="ignore"):
        return reference.least_sse({"kind": "moments", **vars(step)}, rows, weights, k)


def shares_of_the_optimum(seeds, bound=MomentBound.bound):
    """Yield the bound ÷ the optimum, for found and for arbitrary fields on tiny sets."""
    for seed in seeds:
        data, k, rng = awkward_set(seed, d=(1, 2, 4, 9)[seed % 4], most=7)
        if seed % 3 == 0:  # near the corners of a simplex, the bound is nearly exact
            rows = np.eye(7) + rng.normal(size=(7, 7)) / 300 + rng.choice([0, 1e12])
            data = training_set(np.vstack([rows, rows[:2]]), [1, 1, 2, 2, 2, 2, 2, 1, 1])
        k, d, best = min(k, 3), data.d, optimum(data.rows, data.weights, min(k, 3))
        centre, spread = data.moments
        axes = np.eye(d) / np.sqrt(spread / data.total_weight)
        plain = MomentBound(centre, axes, np.full(d, 1 / d), 10 ** rng.uniform(-2, 1), 1.0)
        found = moment_proof(data, k, Effort.NORMAL, -np.inf) or with_least_cap(plain, data)
        edits = [
            plain,
            replace(found, axes=found.axes * rng.uniform(0.5, 3, (d, 1))),
            replace(found, axes=rng.normal(size=(d, d)) @ found.axes),
            replace(found, shares=rng.dirichlet(np.ones(d)) * rng.uniform(0, 1.9)),
            replace(found, centre=data.rows[0]),
        ]
        steps = [found, replace(found, cap=found.cap / 4)]
        for step in steps + [with_least_cap(edit, data) for edit in edits]:
            if step.cap <= 1e30:
                yield Fraction(bound(step, data.rows, data.weights, k)) / best


@pytest.mark.parametrize("bound", [MomentBound.bound, by_reference])
def test_found_and_arbitrary_fields_never_pass_the_optimum(bound):
    found = list(shares_of_the_optimum(range(120), bound))
    assert min(found) >= 0 and max(found) <= 1
    assert sum(share > 0.8 for share in found) > 20


@pytest.mark.parametrize("fault", ["cap", "codewords", "shares", "stretch"])
def test_that_test_fails_when_the_bound_is_broken(monkeypatch, fault):
    removed = moments.most_removed
    name, broken = {
        "cap": ("is_capped", lambda *_: True),
        "codewords": ("most_removed", lambda k, *rest: removed(k - 1, *rest)),
        "shares": ("most_removed", lambda k, cap, gain, *_: removed(k, cap, gain, 0.0)),
        "stretch": ("scatter", lambda axes, _: np.diag(np.square(axes).sum(axis=0)) / 2),
    }[fault]
    monkeypatch.setattr(moments, name, broken)
    assert any(share > 1 for share in shares_of_the_optimum(range(120)))


def test_that_test_fails_when_the_reference_takes_the_cap_on_trust(monkeypatch):
    monkeypatch.setattr(np.linalg, "cholesky", lambda matrix: matrix)
    assert any(share > 1 for share in shares_of_the_optimum(range(120), by_reference))


@pytest.mark.parametrize(("n", "d"), [(1, 1), (300, 3), (700, 22)])
def test_the_moments_are_those_of_the_features(n, d):
    rng = np.random.default_rng(n)
    inputs = rng.normal(size=(n, d)), rng.random(n), rng.dirichlet(np.ones(d)), 1.5
    assert feature_moments(*inputs) == pytest.approx(naive_moments(*inputs), abs=1e-9)


def test_the_allowance_covers_what_the_moments_lose_to_rounding(monkeypatch):
    # Two heavy rows come first, so the sums lose the light ones that follow in their chunk.
    rows, weights = np.tile([[-1.0], [1.0]], (128, 1)), np.full(256, 2.0**-55)
    weights[:2] = 0.5
    whole = sum(map(Fraction, np.nextafter(weights / weights.sum(), 0)))
    step = MomentBound(np.zeros(1), np.eye(1), np.ones(1), 1.0, float(whole) - 2.0**-49)
    verdicts, is_capped = [], moments.is_capped
    monkeypatch.setattr(moments, "is_capped", lambda *given: verdicts.append(is_capped(*given)))
    step.bound(rows, weights, 1)
    monkeypatch.setattr(moments, "margin", lambda steps: 0.0)
    step.bound(rows, weights, 1)
    assert verdicts == [False, True]


@pytest.mark.parametrize(("scale", "offset"), [(1, 1e9), (1e-90, 0), (1e90, 0)])
def test_a_cloud_gets_the_same_bound_at_any_scale(scale, offset):
    rows = np.random.default_rng(0).normal(size=(3000, 16)) / np.arange(1, 17) ** 0.1
    bounds = [
        moment_proof(data, 8, Effort.FAST, 0.0).bound(data.rows, data.weights, 8)
        for data in (training_set(rows), training_set(rows * scale + offset))
    ]
    assert bounds[0] > 0.65 * np.square(rows).sum()
    assert bounds[1] / scale**2 == pytest.approx(bounds[0], rel=1e-4)


def test_design_uses_it_for_a_cloud_and_both_verifiers_agree(monkeypatch):
    monkeypatch.setattr(context, "work_budget", lambda *_: 1e8)
    rows = np.random.default_rng(0).normal(size=(12_000, 24))
    result = vqdesign.design(rows, 12, epsilon=0.14, effort="fast")
    assert result.certified and isinstance(result.certificate.proof, MomentBound)
    assert vqdesign.verify(rows, result.certificate.to_bytes()).lower_bound == result.lower_bound
    slow = vqdesign.verify(rows, result.certificate, reference=True).lower_bound
    assert result.lower_bound <= slow <= result.lower_bound * (1 + 1e-9)


def test_no_moments_are_summed_for_a_bound_that_could_not_lead(monkeypatch):
    monkeypatch.delattr("vqdesign.proof.moments.feature_moments")
    data = training_set(np.random.default_rng(0).normal(size=(2000, 16)))
    assert moment_proof(data, 100, Effort.BEST, 0.3 * data.moments[1]) is None


@pytest.mark.parametrize(
    "fields",
    [
        {"centre": np.full(3, np.nan)},
        {"axes": np.eye(2)},
        {"axes": np.full((3, 3), np.nan)},
        {"shares": np.array([1, 0, -0.1])},
        {"shares": np.full(3, np.nan)},
        {"gain": 0.0},
        {"cap": np.nan},
        {"cap": "1"},
    ],
)
def test_malformed_fields_are_refused(fields):
    step = MomentBound(np.zeros(3), np.eye(3), np.full(3, 1 / 3), 1.0, 9.0)
    with pytest.raises(InputError, match="malformed"):
        replace(step, **fields).bound(np.eye(3), np.ones(3), 2)
