import math
import os
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vqdesign
from tests.support.awkward import awkward_set
from tests.support.exact import optimum, sse
from vqdesign import progress
from vqdesign.check.boxes import BranchedBound
from vqdesign.data.training import training_set
from vqdesign.effort import Effort
from vqdesign.errors import Message
from vqdesign.kernels.nearest import nearest
from vqdesign.proof import context
from vqdesign.proof.boxes.coreset import MultilevelCoreset
from vqdesign.proof.boxes.dual import root_solver
from vqdesign.proof.prove import prove


def normal(n, d, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d))


def ring(corners):
    turns = 2 * np.pi * np.arange(corners) / corners
    return np.column_stack([np.sin(turns), np.cos(turns)]).round(6)


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.booleans(), st.sampled_from([0.5, 0.01, 1e-4]))
def test_a_proof_is_sound_finite_and_verifies(monkeypatch, seed, improve, epsilon):
    monkeypatch.setattr(context, "work_budget", lambda *_: 3e8)
    data, k, rng = awkward_set(seed)
    proof = prove(data, rng.permutation(data.rows)[:k], epsilon, Effort.FAST, improve=improve)
    least = optimum(data.rows, data.weights, k)
    assert 0 < Fraction(proof.lower_bound) * sum(map(Fraction, data.weights)) <= least
    if proof.certified:
        assert sse(data.rows, data.weights, proof.codebook) <= (1 + Fraction(epsilon)) * least
    assert proof.certified == (proof.ratio <= 1 + epsilon) == (not proof.advice)
    checked = vqdesign.verify(data, proof.certificate)
    assert (checked.lower_bound, checked.certified) == (proof.lower_bound, proof.certified)


@pytest.mark.parametrize(("rings", "k"), [(2, 5), (4, 10)])
def test_branching_closes_the_gap_that_multipliers_leave(rings, k):
    # In fractions, 2½ codewords serve a pentagon in pairs; whole ones must come as 2 and 3.
    rows = np.vstack([ring(5) + 9 * place for place in range(rings)])
    result = vqdesign.design(rows, k, epsilon=1e-4)
    assert result.certified
    assert isinstance(result.certificate.proof, BranchedBound)
    least = sum(optimum(ring(5), np.ones(5), words) for words in (2, 3)) * rings / 2
    assert result.lower_bound * len(rows) <= least


AWKWARD = {
    "offset": lambda x: x + 1e9,
    "tiny": lambda x: x * 1e-90,
    "huge": lambda x: x * 1e90,
    "far groups": lambda x: x + 1e10 * (np.arange(len(x)) % 2)[:, None],
    "outlier": lambda x: np.vstack([x, [[1e30, -1e20]]]),
    "heavy tails": lambda x: x**5,
    "line": lambda x: x[:, :1] * [1, 2, 3],
    "constant column": lambda x: np.insert(x, 1, 1e80, axis=1),
    "lattice": lambda x: (3 * x).round(),
    "plane in 12 dimensions": lambda x: np.pad(x, ((0, 0), (5, 5))),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_sets_are_proven_like_any_other(name):
    assert vqdesign.design(AWKWARD[name](normal(1500, 2)), 8, epsilon=0.02).certified


def test_rows_that_are_adjacent_floats_end_quickly_with_a_bound():
    rows = 1 + np.column_stack([np.arange(12), np.arange(12) ** 2 % 7]) * 2.0**-52
    assert vqdesign.design(rows, 3, epsilon=0.5).ratio < 2


def test_errors_that_underflow_prove_nothing():
    result = vqdesign.design([[0, 0], [1e-200, 0], [2e-200, 0], [1, 1]], 2, epsilon=0.5)
    assert not result.certified
    assert "rescale" in result.advice


def test_weights_of_very_different_sizes():
    weights = 10 ** np.random.default_rng(0).uniform(-6, 6, 1500)
    assert vqdesign.design(normal(1500, 2), 8, weights=weights, epsilon=0.02).certified


@pytest.mark.parametrize("seed", range(12))
def test_very_light_rows_do_not_spoil_the_bound(monkeypatch, seed):
    monkeypatch.setattr(context, "work_budget", lambda *_: 5e7)
    data = training_set(normal(7, 40, seed), 10 ** np.random.default_rng(seed).uniform(-60, 60, 7))
    least = optimum(data.rows, data.weights, 4) / Fraction(data.total_weight)
    result = vqdesign.certify(data, data.rows[np.argsort(-data.weights)[:4]], 0.05, effort="fast")
    # The bound from K + 1 rows counts the error of one row alone.
    assert least / len(data.rows) < result.lower_bound <= least


@pytest.mark.parametrize("d", [1, 3, 40])
@pytest.mark.parametrize("light", [2e-310, 5e-324])
def test_a_subnormal_weight_that_carries_the_error_gets_a_finite_ratio(monkeypatch, d, light):
    monkeypatch.setattr(context, "work_budget", lambda *_: 5e7)
    data = training_set(1e60 * normal(4, d), [light, 1, 1, 1e50])
    result = vqdesign.design(data, 3, epsilon=0.1, effort="fast")
    least = optimum(data.rows, data.weights, 3) / Fraction(data.total_weight)
    assert least / 2 < result.lower_bound <= least


@pytest.mark.parametrize(("d", "k"), [(1, 9), (1, 1), (2, 1), (50, 1)])
def test_one_dimension_and_one_codeword_are_exact(d, k):
    assert vqdesign.design(normal(3000, d), k, epsilon=1e-9).certified


@pytest.mark.parametrize("d", [5, 8, 40])
def test_any_dimension_gets_a_useful_ratio(d, monkeypatch):
    monkeypatch.setattr(context, "work_budget", lambda *_: 1e9)
    result = vqdesign.design(normal(600, d), 10, epsilon=1e-3, effort="fast")
    assert 1 < result.ratio < 1.6
    assert vqdesign.verify(normal(600, d), result.certificate).ratio == result.ratio


def test_zero_distortion_has_ratio_1():
    result = vqdesign.design([[1, 2], [3, 4], [1, 2]], 2, epsilon=1e-12)
    assert (result.lower_bound, result.ratio, result.certified) == (0, 1, True)
    assert vqdesign.verify([[3, 4], [1, 2]], result.certificate, weights=[1, 2]).certified


def test_an_imperfect_codebook_for_too_few_rows_has_no_finite_ratio():
    result = vqdesign.certify([[1, 2], [3, 4]], [[1, 2], [3, 5], [0, 0]], 0.5)
    assert (result.lower_bound, result.ratio, result.certified) == (0, math.inf, False)
    assert Message(result.advice).endswith("run vqdesign.design() with k=2")


@pytest.mark.parametrize(("d", "k"), [(1, 3), (2, 1), (2, 3), (40, 3)])
def test_codewords_that_float64_cannot_hold_are_named_as_the_cause(d, k):
    rows = np.random.default_rng(1).integers(0, 8, (40, d))
    assert "centre the data" in vqdesign.design(rows + 2.0**52, k, epsilon=0.001).advice


@pytest.mark.parametrize("d", [1, 3, 5])
def test_an_epsilon_below_rounding_costs_no_more_than_the_finest(d):
    finest, finer = (
        vqdesign.design(normal(30, d), 4, epsilon=e) for e in (context.MIN_EPSILON, 1e-15)
    )
    assert (finest.certified, finer.certified) == (True, False)
    assert finer.lower_bound == finest.lower_bound
    assert "rounding hides" in finer.advice


@pytest.mark.parametrize(("n", "d", "k"), [(40, 3, 39), (400, 5, 388), (400, 2, 360), (99, 3, 70)])
def test_k_near_n_is_proven_with_little_work(monkeypatch, n, d, k):
    monkeypatch.setattr(context, "work_budget", lambda *_: 1e9)
    assert vqdesign.design(normal(n, d, 1), k, epsilon=0.01).certified


@pytest.mark.parametrize("d", [1, 2, 12])
def test_certify_keeps_the_codebook_and_says_when_a_better_one_exists(d):
    rows = normal(500, d) + 9 * (np.arange(500) % 4)[:, None]
    words = rows[[4, 0, 4, 8]]
    result = vqdesign.certify(rows, words, 0.1)
    assert np.array_equal(result.codebook, words)
    assert result.distortion == vqdesign.evaluate(rows, words).distortion
    assert not result.certified
    assert "less distortion exists" in result.advice
    assert result.lower_bound > 0.5 * vqdesign.design(rows, 4).distortion


def test_a_poor_start_is_improved_until_it_can_be_proven():
    data = training_set(normal(2000, 2))
    proof = prove(data, data.rows[:12], 0.02, Effort.NORMAL, improve=True)
    assert proof.certified
    assert proof.codebook.tolist() == sorted(proof.codebook.tolist())
    assert len(proof.net) > 12


def test_a_spent_budget_still_gives_a_bound_and_says_so(monkeypatch):
    monkeypatch.setattr(context, "work_budget", lambda *_: 1e8)
    result = vqdesign.design(normal(20_000, 3), 30, epsilon=1e-3)
    assert not result.certified
    assert result.ratio < 1.3
    assert "raise effort" in Message(result.advice)


def test_a_hopeless_epsilon_proves_what_a_larger_one_does(monkeypatch):
    monkeypatch.setattr(context, "work_budget", lambda *_: 3e9)
    rows = np.random.default_rng(3).random((300, 2))
    larger, tiny = (vqdesign.design(rows, 20, epsilon=e, effort="fast") for e in (1e-4, 1e-9))
    assert larger.certified and isinstance(larger.certificate.proof, BranchedBound)
    assert tiny.ratio <= larger.ratio


def test_far_rows_get_their_multipliers_without_slow_cooling():
    data = training_set(np.random.default_rng(1).standard_t(2, (3000, 4)))
    found = vqdesign.design(data, 12)
    sse = found.distortion * 3000
    coreset = MultilevelCoreset(data, 12, sse)
    solver = root_solver(coreset, found.codebook)
    for temperature in 0.2 * 0.7 ** np.arange(10):
        coreset.refine(temperature / 2)
        solver.step(temperature)
    errors = nearest(coreset.level.tiles.rows(), solver.iterate.points.astype(float))[1]
    assert (solver.iterate.multipliers[:3000] > 0.9 * errors).all()


@pytest.mark.parametrize(("d", "k"), [(12, 16), (24, 2), (300, 4)])
def test_a_rough_epsilon_in_many_dimensions_tries_no_boxes(monkeypatch, d, k):
    monkeypatch.delattr("vqdesign.proof.attempts.box_proof")
    assert vqdesign.design(normal(1000, d) / np.arange(1, d + 1), k, epsilon=0.7).certified


def test_progress_shows_the_ratio():
    notes = []

    class Recorder(progress.Listener, progress.Task):
        def start(self, name, total, unit):
            return self if name == "prove" else progress.Task()

        def advance(self, steps=1, note=None):
            notes.append(note)

    with progress.listening(Recorder()):
        result = vqdesign.design(normal(2000, 2), 8, epsilon=0.01)
    ratios = [1 + float(note.split()[-1].removesuffix("%")) / 100 for note in notes]
    assert ratios[0] > 1.01
    assert ratios[-1] == pytest.approx(result.ratio, abs=1e-5)


@pytest.mark.parametrize(("n", "d", "k", "epsilon"), [(40_000, 3, 20, 0.05), (36, 2, 7, 1e-4)])
def test_the_certificate_ignores_threads_order_and_repeats(n, d, k, epsilon):
    rng = np.random.default_rng(0)
    rows = normal(n, d) if n > 1000 else np.argwhere(np.ones((6, 6))) + 0.0
    repeats = rng.integers(1, 3, len(rows))
    repeated = rng.permutation(np.repeat(rows, repeats, axis=0))
    first = vqdesign.design(rows, k, weights=repeats, epsilon=epsilon, effort="fast", threads=1)
    second = vqdesign.design(repeated, k, epsilon=epsilon, effort="fast", threads=3)
    assert first.certificate.to_bytes() == second.certificate.to_bytes()


def test_the_certificate_is_the_same_on_another_cpu(tmp_path):
    rows = np.vstack([normal(600, 2), 400 + 100 * ring(5), 900 + 100 * ring(5)])
    np.save(tmp_path / "rows.npy", rows)
    features = " ".join(np._core._multiarray_umath.__cpu_dispatch__)
    plain = {**os.environ, "NUMBA_CPU_NAME": "generic", "NPY_DISABLE_CPU_FEATURES": features}
    options = "-k", "6", "--epsilon", "0.001", "--certificate", tmp_path / "proof"
    command = [sys.executable, "-m", "vqdesign", "design", tmp_path / "rows.npy", *options]
    subprocess.run(command, env=plain, capture_output=True, check=True)
    expected = vqdesign.design(rows, 6, epsilon=0.001).certificate
    assert isinstance(expected.proof, BranchedBound)
    assert (tmp_path / "proof").read_bytes() == expected.to_bytes()
