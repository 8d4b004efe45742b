"""A search for an epsilon far out of reach ends early, and says what more effort would buy."""

import re

import numpy as np
import pytest

import vqdesign
from vqdesign.proof import attempts, context, prove
from vqdesign.proof.advice import cause_of
from vqdesign.proof.boxes import annealing, branching


@pytest.fixture
def attempt(monkeypatch):
    """Scale the work down, and return a function from (d, epsilon) to a result and its context."""
    made = []

    class Recorded(context.ProofContext):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            made.append(self)

    budget = context.work_budget
    monkeypatch.setattr(prove, "ProofContext", Recorded)
    monkeypatch.setattr(context, "work_budget", lambda *given: budget(*given) / 10)
    for module in (attempts, annealing, branching):
        monkeypatch.setattr(module, "LEAST_WORK", 5e7)

    def run(n, d, epsilon, k=8, **options):
        rows = np.random.default_rng(0).normal(size=(n, d))
        return vqdesign.design(rows, k, epsilon=epsilon, **options), made[-1]

    return run


def forecast(result):
    return 1 + float(re.search(r"forecast: about ([\d.]+)%", result.advice)[1]) / 100


@pytest.mark.parametrize(("d", "k", "ratio"), [(3, 20, 1.03), (5, 8, 1.07)])
def test_boxes_stop_once_twice_the_work_gains_little(attempt, d, k, ratio):
    result, search = attempt(3000, d, 1e-5, k)
    assert search.gave_up and search.spent < search.budget / 2
    assert "twice the work would gain under 1%" in result.advice
    assert 1 < forecast(result) < result.ratio < ratio
    assert "forecast" not in cause_of(result.advice)


def test_an_epsilon_in_reach_gets_the_work_that_a_hopeless_one_does_not(attempt):
    hopeless, _ = attempt(3000, 5, 1e-5)
    halfway = (hopeless.ratio + forecast(hopeless)) / 2
    assert attempt(3000, 5, halfway - 1)[0].certified


def test_pairs_stop_once_twice_the_work_gains_little(attempt, monkeypatch):
    monkeypatch.setattr(attempts, "box_proof", lambda *_, **__: None)
    result, search = attempt(300, 12, 1e-5, effort="fast")
    assert search.gave_up and "forecast" in result.advice
    monkeypatch.setattr(context.ProofContext, "out_of_reach", lambda *_: False)
    patient, _ = attempt(300, 12, 1e-5, effort="fast")
    assert patient.ratio < result.ratio < 1.02 * patient.ratio
