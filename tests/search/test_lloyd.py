import numpy as np
import pytest

import vqdesign
from tests.support.streaming import blobs, in_passes
from vqdesign.codes.tables import compose
from vqdesign.codes.training.polish import polish_tables
from vqdesign.constraints import FREE
from vqdesign.data.training import training_set
from vqdesign.effort import Effort
from vqdesign.search.lloyd import Lloyd
from vqdesign.spec import Structure

WEIGHTS = np.array([1.0, 4.0, 0.25, 2.0])
CODES = {
    "plain": ([4], Structure()),
    "product": ([1, 3], Structure(column_weights=WEIGHTS)),
    "residual": ([4, 4], Structure(stages=2, beam=2)),
}


def code_of(kind):
    widths, structure = CODES[kind]
    draws = np.random.default_rng(0)
    return compose([draws.normal(size=(5, width)) / 2 for width in widths], structure)


def run(distortions, **settings):
    with Lloyd("test", **settings) as lloyd:
        for number, distortion in enumerate(distortions):
            lloyd.record(number, distortion)
            if not lloyd.running:
                return number, lloyd.best, lloyd.stride
    raise AssertionError("it never stopped")


def test_a_run_stops_at_its_limit_on_a_small_gain_or_at_zero():
    assert run([9, 8, 7, 6], rounds=3, tolerance=0.01) == (2, 2, 1)
    assert run([9, 8, 7.99, 6], rounds=9, tolerance=0.01) == (2, 2, 1)
    assert run([9, 0, 0], rounds=9, tolerance=0.01) == (1, 1, 1)


def test_a_loss_is_never_kept():
    assert run([9, 10, 1], rounds=9, tolerance=0.01) == (1, 0, 1)
    assert run([9, 10, 8, 9, 9, 1], rounds=9, tolerance=0.01, patience=2) == (4, 2, 1)
    assert run([9, 11, 10, 8, 7.99], rounds=9, tolerance=0.01, step_back=True) == (4, 4, 0.25)


@pytest.mark.parametrize("kind", CODES)
@pytest.mark.parametrize("dataset", [training_set, in_passes])
def test_codeword_sums_are_those_of_a_plain_loop(dataset, kind):
    code, rows = code_of(kind), blobs(900, 4).astype(float) / 4
    weights = 1 + np.arange(len(rows)) % 3
    sums = dataset(rows, weights).codeword_sums(code, code.structure.spans)
    indices, errors = code.encoder()(rows)
    residuals = (rows - code.decode(indices)) * weights[:, None]
    assert sums.distortion == pytest.approx(np.average(errors, weights=weights))
    for table, span in enumerate(code.structure.spans):
        for j in range(5):
            own = indices[:, table] == j
            assert sums.weights[table][j] == weights[own].sum()
            mean = residuals[own, span].sum(axis=0) / max(weights[own].sum(), 1)
            assert np.allclose(sums.mean_residuals[table][j], mean)


@pytest.mark.parametrize("kind", CODES)
def test_a_source_has_the_codeword_sums_of_its_sample(kind):
    code, source = code_of(kind), vqdesign.source("gaussian", dim=4)
    rows = training_set(np.random.default_rng(0).normal(size=(200_000, 4)))
    own, sampled = (data.codeword_sums(code, code.structure.spans) for data in (source, rows))
    assert own.distortion == pytest.approx(sampled.distortion, rel=0.02)
    for table, shares in enumerate(own.weights):
        assert np.allclose(shares, sampled.weights[table] / 200_000, atol=0.01)
        gaps = own.mean_residuals[table] - sampled.mean_residuals[table]
        assert np.abs(gaps * shares[:, None]).max() < 0.01


def test_one_loop_polishes_on_any_kind_of_data():
    source = vqdesign.source("uniform")
    rows = (np.arange(4000)[:, None] + 0.5) / 4000
    start = compose([np.array([[0.1], [0.4]])], Structure())
    for data in (source, training_set(rows), in_passes(rows)):
        found = polish_tables(data, start, [FREE], Effort.BEST)
        assert np.allclose(found.tables[0], [[0.25], [0.75]], atol=1e-3)
