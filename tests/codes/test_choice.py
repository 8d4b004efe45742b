import json

import numpy as np
import pytest

import vqdesign as vq
from tests.release.data import streaming
from vqdesign import progress
from vqdesign.codes.training.candidates import OFFERS, Budget, Candidate
from vqdesign.codes.training.choice import Trial, _clear_winner, _is_too_deep
from vqdesign.data.holdout import split
from vqdesign.data.training import training_set
from vqdesign.formats.packed import row_bytes
from vqdesign.spec import Spec, Structure


def clusters(n=3000, seed=0):
    """Two halves, each near one of eight points: a product code's ideal."""
    rng, points = np.random.default_rng(seed), np.random.default_rng(7).normal(size=(8, 4))
    return points[rng.integers(8, size=(n, 2))].reshape(n, 8) + rng.normal(size=(n, 8)) / 100


def gaussian(n=2000, d=48):
    return np.random.default_rng(0).normal(size=(n, d))


def chosen(x, bits, **options):
    return vq.design(x, bits=bits, effort="fast", **options)


def test_tables_win_on_clusters_and_a_trellis_on_a_gaussian():
    assert chosen(clusters(), 6, validate=clusters(seed=1)).held_out_distortion < 0.002
    assert chosen(gaussian(), 96).report()["options"] == {"bits": 96, "trellis": 8}


@pytest.mark.parametrize(("x", "bits"), [(clusters(), 11), (gaussian(d=12), 30)])
def test_the_reported_options_give_the_same_code(x, bits):
    result = chosen(x, bits)
    report = result.report()
    direct = vq.design(x[::-1], effort="fast", threads=3, **report["options"])
    assert direct.distortion == result.distortion
    assert np.array_equal(vq.encode(x, direct), vq.encode(x, result))
    assert report["trials"][0]["options"] == report["options"]
    assert len(report["trials"]) > 1
    assert report["rate"] <= report["bits"] == bits
    assert report["code_bytes"] <= -(-bits // 8)
    assert report["table_bytes"] > 0


@pytest.mark.parametrize("d", [1, 2, 13, 128])
@pytest.mark.parametrize("rows", [3, 100, 5000, 10**6])
def test_every_candidate_fits_the_budget_and_the_rows(d, rows):
    for bits in (1, 7, 8, 9, 37, 64, 1000, 10**9):
        budget = Budget(Spec(1, structure=Structure((d,)), bits=bits), d, rows)
        specs = [candidate.spec for offer in OFFERS for candidate in offer(budget)]
        assert specs
        for spec in specs:
            shape = spec.structure
            assert sum(shape.widths) == d
            assert min(shape.widths) > 0
            assert 32 * max(shape.coarse, 0 if spec.trellis else spec.k) <= rows
            assert (spec.bits or shape.tables * (spec.k.bit_length() - 1)) <= bits


@pytest.mark.parametrize(
    "pins",
    [
        {"split": 2},
        {"split": [3, 5]},
        {"residual": 3},
        {"residual": 2, "beam": 3},
        {"coarse": 5},
        {"rotate": True},
    ],
)
def test_other_options_pin_the_choice(pins):
    result = chosen(clusters(), 18, **pins)
    assert all(pins.items() <= trial["options"].items() for trial in result.report()["trials"])
    assert row_bytes(result.code.sizes) <= 3


def test_a_step_leaves_only_tables():
    tables = chosen(gaussian(d=8), 16, step=0.5).code.tables
    assert tables
    assert all((table % 0.5 == 0).all() for table in tables)


@pytest.mark.parametrize("format", ["faiss", "sptk", "c", "npy"])
def test_the_format_carries_the_chosen_code(format):
    x = gaussian(d=10)
    result = chosen(x, 21, for_format=format)
    exported = vq.export(result, format)
    lacks_icm = format == "faiss" and "icm" in result.report()
    assert ["by the beam alone" in said for said in exported.warnings] == [True] * lacks_icm
    assert exported.contents


def test_our_own_format_rules_out_no_code():
    free, held = (chosen(gaussian(d=8), 16, **given) for given in ({}, {"for_format": "h5"}))
    assert any("trellis" in trial["options"] for trial in free.report()["trials"])
    assert held.report()["trials"] == free.report()["trials"]


def test_a_few_rows_that_recur_are_coded_exactly():
    x = np.repeat(gaussian(11, 3), 100, axis=0)
    assert chosen(x, 4).distortion == 0


@pytest.mark.parametrize("x", [np.ones((1, 3)), gaussian(3, 2), gaussian(40, 1)])
def test_very_few_rows_still_get_a_code(x):
    assert chosen(x, 100).distortion <= 1e-3


@pytest.mark.parametrize("options", [{"cosine": True}, {"column_weights": [1, 9] * 4}])
def test_the_metric_is_kept(options):
    x = clusters()
    result = chosen(x, 20, **options)
    assert vq.evaluate(x, result).distortion == result.distortion
    assert options.items() <= result.report().items()


def test_streamed_sets_and_sources_get_a_choice():
    with streaming():
        assert chosen(clusters(9000), 6).distortion < 0.002
    assert chosen(vq.source("gaussian"), 2).distortion == pytest.approx(0.1175, abs=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bits": 3, "split": 4}, "too few for the tables of split"),
        ({"bits": 8, "coarse": 4}, "coarse alone takes 8"),
        ({"bits": 8, "for_format": "zip"}, "for_format"),
        ({"k": 8, "for_format": "c"}, "needs bits"),
        ({"bits": 8, "for_format": "faiss", "split": [3, 5]}, "faiss"),
    ],
)
def test_options_that_contradict_the_budget_are_refused(options, message):
    with pytest.raises(vq.InputError, match=message):
        vq.design(clusters(), effort="fast", **options)


def test_the_command_reports_its_choice_and_packs_the_budget(run, tmp_path):
    x, code, report = (tmp_path / name for name in ("x.npy", "code.h5", "report.json"))
    np.save(x, gaussian())
    shown = run(
        "design", x, "--bits", 77, "--effort", "fast", "-o", code, "--report", report
    ).stderr
    assert "--bits 77 --trellis 8" in shown
    assert "runner-up" in shown
    for layout in ("text", "int32", "packed-lsb", "packed-msb"):
        stream, back = tmp_path / layout, tmp_path / "back.npy"
        run("encode", x, "--codebook", code, "--format", layout, "-o", stream)
        run("decode", stream, "--codebook", code, "--format", layout, "-o", back)
        error = np.square(np.load(back) - gaussian()).sum(axis=1).mean()
        assert error == pytest.approx(json.loads(report.read_text())["distortion"])
    assert stream.stat().st_size == 2000 * 10


def test_one_stray_row_does_not_hide_the_rows_that_recur():
    x = np.vstack([np.repeat(gaussian(6, 5), 150, axis=0), np.ones((1, 5))])
    result = chosen(x, 7)
    assert result.distortion == 0
    stray = np.square(x[:-1] - 1).sum(axis=1).min()
    assert result.report()["trials"][0]["held_out_distortion"] == pytest.approx(stray / len(x))
    assert "trellis" in chosen(x, 80).report()["options"]  # which serves new rows too


def test_a_frequent_row_is_both_trained_on_and_judged():
    weights = np.r_[[500.0] * 8, [1.0] * 400]
    _, training, held_out = split(training_set(gaussian(408, 3), weights), 1000, 1000)
    assert sorted(training.weights) == [1] * 300 + [375] * 8
    assert sorted(held_out.weights) == [1] * 100 + [125] * 8


def test_a_beam_alone_pins_residual_codes():
    trials = chosen(clusters(), 12, beam=3).report()["trials"]
    assert all(t["options"]["beam"] == 3 and t["options"]["residual"] > 1 for t in trials)


def test_an_ivf_index_gets_its_lists():
    result = chosen(clusters(), 20, for_format="faiss-ivf")
    assert result.report()["options"]["coarse"] == 64
    assert row_bytes(result.code.sizes) <= 3
    assert vq.export(result, "faiss-ivf").contents


def test_trials_stop_early_only_for_a_clear_lead():
    def trial(trained, held_out):
        return Trial(None, 1, trained, held_out)

    small, rows = trial(10, 10), 10**9
    assert _clear_winner([small, trial(9.4, 9.6)], rows) == [trial(9.4, 9.6)]
    assert _clear_winner([small, trial(6, 10.4)], rows) == [trial(6, 10.4)]
    assert not _clear_winner([small, trial(8.6, 10.4)], rows)
    assert not _clear_winner([small, trial(9.9, 9.9)], rows)


def test_more_stages_are_not_tried_once_they_hurt():
    def code(stages, k=256):
        return Candidate(Spec(k, None, structure=Structure(stages=stages)), k, 1)

    two, rows = Trial(code(2), 1, 6, 10), 10**9
    assert _is_too_deep(code(8), [two, Trial(code(4), 1, 6, 13)], rows)
    assert not _is_too_deep(code(8), [two, Trial(code(4), 1, 2, 13)], rows)  # more rows would help
    assert not _is_too_deep(code(8, k=16), [two, Trial(code(4), 1, 6, 13)], rows)


@pytest.mark.parametrize(
    ("n", "format", "said"),
    [(50, "faiss", "50 distinct rows are too few"), (600, "faiss-ivf", "no code of 6 bits fits")],
)
def test_a_format_that_no_code_fits_is_refused_with_the_cause(n, format, said):
    with pytest.raises(vq.InputError, match=said):
        chosen(gaussian(n, 8), 6, for_format=format)


def test_each_round_counts_its_trials_and_ticks_within_them():
    class Log(progress.Listener, progress.Task):
        def __init__(self):
            self.totals, self.steps = [], []

        def start(self, name, total, unit):
            if name != "choose":
                return progress.Task()
            self.totals.append(total)
            return self

        def advance(self, steps=1, note=None):
            self.steps.append(steps)

    with progress.listening(log := Log()):
        chosen(clusters(), 12)
    assert sum(log.steps) == sum(log.totals) > 1
    assert log.steps.count(0) > 5 * sum(log.totals)
