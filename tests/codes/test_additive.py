from dataclasses import replace

import numpy as np
import pytest

import vqdesign as vq
from tests.release.data import streaming
from tests.support.codes import naive_encode
from vqdesign.codes.tables import compose
from vqdesign.codes.training.minibatch import MiniBatch, backfit, batches
from vqdesign.constraints import FREE
from vqdesign.data.training import training_set
from vqdesign.spec import Structure


def correlated(n, d=8, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d)).cumsum(axis=1)


def errors(x, code, weights=1, **options):
    return (np.square(x - vq.decode(vq.encode(x, code, **options), code)) * weights).sum(axis=1)


@pytest.mark.parametrize("weights", [None, np.arange(1.0, 6)])
def test_conditional_modes_improve_the_better_of_the_beam_and_the_greedy_search(weights):
    rng = np.random.default_rng(0)
    x, tables = rng.normal(size=(300, 5)) * 2, rng.normal(size=(4, 7, 5))
    shape = Structure(stages=4, beam=2, column_weights=weights)
    (beam, of_beam), (greedy, of_greedy) = (
        compose(tables, replace(shape, beam=width, icm=False)).encoder()(x) for width in (2, 1)
    )
    assert (of_greedy < of_beam).any()
    starts = np.where((of_greedy < of_beam)[:, None], greedy, beam)
    found = vq.encode(x, compose(tables, shape))
    assert np.array_equal(found, naive_encode(x, compose(tables, shape)))
    assert (found != starts).any()


@pytest.mark.parametrize(("d", "k", "beam"), [(2, 150, 70), (6, 150, 70), (6, 64, 5), (6, 5, 40)])
def test_wide_tables_and_beams_are_searched_like_their_twin_with_ties(d, k, beam):
    rng = np.random.default_rng(0)
    x, tables = rng.integers(-20, 20, (4, d)), rng.integers(-9, 9, (3, k, d)).astype(float)
    code = compose(tables, Structure(stages=3, beam=beam, icm=False))
    assert np.array_equal(vq.encode(x, code), naive_encode(x, code))


@pytest.mark.parametrize("trained", [None, 4])
def test_a_beam_codes_no_row_worse_than_the_greedy_search(tmp_path, trained):
    x = correlated(600)
    x[::50, 2] = 1e15  # a fill value
    vq.save_code(tmp_path / "code.h5", vq.design(x, 8, residual=3, beam=trained))
    code = vq.load_code(tmp_path / "code.h5")
    assert (errors(x, code, beam=4) <= errors(x, code, beam=1) * (1 + 1e-14)).all()


@pytest.mark.parametrize("icm", [False, True])
@pytest.mark.parametrize("parts", [1, 2])
def test_the_file_says_which_encoder_it_has(tmp_path, icm, parts):
    rng = np.random.default_rng(1)
    code = compose(rng.normal(size=(3 * parts, 6, 4)), Structure(stages=3, beam=2, icm=icm))
    vq.save_code(tmp_path / "code.h5", code)
    x = rng.normal(size=(200, 4 * parts))
    assert np.array_equal(vq.encode(x, tmp_path / "code.h5"), vq.encode(x, code))
    assert vq.evaluate(x, tmp_path / "code.h5").report().get("icm", False) is icm


def test_additive_training_beats_greedy_stages_under_the_same_beam_on_other_rows():
    x, other = correlated(9000), correlated(2000, seed=1)
    greedy = vq.evaluate(other, vq.design(x, 8, residual=4), beam=4).distortion
    assert vq.evaluate(other, vq.design(x, 8, residual=4, beam=4)).distortion < 0.95 * greedy
    with streaming():
        streamed = vq.design(x, 8, residual=4, beam=4)
    assert streamed.report()["streamed"]
    assert vq.evaluate(other, streamed).distortion < 0.98 * greedy


def test_backfitting_converges_to_the_joint_least_squares():
    rng = np.random.default_rng(2)
    batch, indices = (
        MiniBatch(correlated(200), rng.random(200)),
        rng.integers(0, 4, (200, 3), np.int32),
    )
    tables = backfit(tuple(np.zeros((3, 4, 8))), batch, indices, [FREE] * 3, sweeps=30)
    chosen, roots = np.eye(4)[indices].reshape(200, -1), np.sqrt(batch.weights)[:, None]
    best = np.linalg.lstsq(chosen * roots, batch.rows * roots, rcond=None)[0]
    assert np.allclose(chosen @ np.vstack(tables), chosen @ best)


def test_batches_show_the_heavy_rows_and_the_light_ones():
    x, weights = correlated(5000, 2), np.ones(5000)
    weights[7] = 1e6
    for _, (rows, shares) in zip(range(5), batches(training_set(x, weights), 100), strict=False):
        assert 50 <= len(rows) <= 100
        assert shares[(rows == x[7]).all(axis=1)].sum() == pytest.approx(0.995, abs=0.001)
