"""Options together: each set works with a true report and the same bytes, or is refused."""

import itertools
import random
import shlex

import numpy as np
import pytest

import vqdesign
from tests.support import combinations
from tests.support.combinations import BUDGETS, OPTIONS

# Proofs and the paper's method are slow, and have their own tests beside each option.
QUICK = [name for name in OPTIONS if name not in ("epsilon", "paper")]
PAIRS = list(itertools.combinations(QUICK, 2))


def outcome(data, names, folder):
    """Return the result, which is checked, or None if the options do not go together."""
    (own := folder / "-".join(names)).mkdir()
    if (given := combinations.keywords(data, names, own)) is None:
        return None
    try:
        try:
            result = combinations.designed(data, given)
        except vqdesign.InputError as refusal:
            assert "\n" not in str(refusal) and any(key in str(refusal) for key in given)
            return None
        combinations.check_result(data, given, result, own)
        combinations.check_same_bytes(data, given, result, folder / "shared")
    except Exception as fault:
        fault.add_note(f"with {shlex.join(names)}")
        raise
    return result


def accepted(data, budget, sets, folder):
    return sum(outcome(data, (budget, *names), folder) is not None for names in sets)


def test_every_pair_of_options_with_k(tmp_path):
    # These only vary a value of another option, or need another budget.
    alike = {"widths", "steps", "rotate", "residual", "draft", "artifacts", "validate", "at-most"}
    pairs = [pair for pair in PAIRS if alike.isdisjoint(pair)]
    assert accepted(combinations.rows(100), "k", pairs, tmp_path) >= 60


@pytest.mark.parametrize(("budget", "count"), [("bits", 8), ("rate", 60), ("k+rate", 60)])
def test_a_sample_of_pairs_with_each_budget(tmp_path, budget, count):
    pairs = random.Random(0).sample(PAIRS, count)
    assert accepted(combinations.rows(100), budget, pairs, tmp_path) >= 2


@pytest.mark.parametrize("kind", ["streamed", "source"])
def test_a_sample_of_pairs_on_other_data(tmp_path, small, kind):
    data = combinations.rows(5200) if kind == "streamed" else combinations.gaussian()
    assert accepted(data, "k", random.Random(1).sample(PAIRS, 10), tmp_path) >= 3


@pytest.mark.parametrize("others", [("coarse",), ("column-weights",), ("coarse", "cosine")])
def test_a_rotated_code_is_reported_whole_behind_other_stages(tmp_path, others):
    data = combinations.Data(combinations.rows(400).rows @ (np.eye(4) + 3))
    report = outcome(data, ("k", "opq", *others), tmp_path).report()
    assert report["rotated"] and report["tables"] == 2 + ("coarse" in others)


def test_the_report_says_why_there_is_no_rotation(run):
    np.save("x.npy", combinations.rows(100).rows)
    shown = run("design", "x.npy", "-k", 4, "--rotate").stderr
    assert "only a code in parts can gain from a rotation; give --split" in shown


@pytest.mark.parametrize(
    ("budget", "work"), [("bits", "choice.choose"), ("rate", "rate.design.design_for_rate")]
)
def test_a_budget_reuses_its_artifacts_only_for_the_same_options(
    tmp_path, monkeypatch, budget, work
):
    x, given = combinations.rows(100).rows, BUDGETS[budget] | {"artifacts": tmp_path}
    first = vqdesign.design(x, effort="fast", **given)
    monkeypatch.setattr(f"vqdesign.codes.training.{work}", lambda *_: 1 / 0)
    assert vqdesign.design(x, effort="fast", **given).facts == first.facts
    for other in ("rotate", "column-weights", "cosine"):
        with pytest.raises(ZeroDivisionError):
            vqdesign.design(x, effort="fast", **given, **OPTIONS[other])


def test_a_refusal_names_the_flag_as_it_was_given(run):
    np.save("x.npy", combinations.rows(100).rows)
    shown = run("design", "x.npy", "--rate", 2, "--no-measure", "-o", "c.h5", status=1).stderr
    assert "--rate takes no --no-measure" in shown


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--beam 4", "--rate takes no --beam: a beam searches the stages of a residual code"),
        ("--at-most", "--rate takes no --at-most: it already keeps only"),
        ("-k 8 --at-most", "--rate takes no --at-most"),
        ("--certificate p.vqc", "--rate takes no --certificate"),
        ("--method paper --step 1", "--rate takes no --step"),
    ],
)
def test_a_rate_refuses_an_option_for_its_own_reason(run, flags, reason):
    np.save("x.npy", combinations.rows(100).rows)
    status = 2 if "certificate" in flags else 1
    done = run("design", "x.npy", "--rate", 2, *flags.split(), "-o", "c.h5", status=status)
    assert reason in done.stderr


def test_the_command_lets_a_beam_pin_the_choice_of_a_budget(run):
    np.save("x.npy", x := combinations.rows(400).rows)
    run("design", "x.npy", "--bits", 6, "--beam", 2, "--effort", "fast", "-o", "c.h5")
    expected = vqdesign.design(x, bits=6, beam=2, effort="fast").code
    assert combinations.stored(vqdesign.load_code("c.h5")) == combinations.stored(expected)


@pytest.mark.parametrize("budget", ["--rate", "--bits"])
def test_a_trellis_is_never_reported_as_so_many_codewords(run, budget):
    np.save("x.npy", combinations.rows(400).rows)
    run("design", "x.npy", budget, 8, "--trellis", 4, "--effort", "fast", "-o", "c.h5")
    for command in (
        "encode x.npy --codebook c.h5 -o x.vqz",
        "decode x.vqz --codebook c.h5 -o y.npy",
        "export c.h5 -o c.h",
    ):
        lines = dict(line.split("  ", 1) for line in run(*command.split()).stderr.splitlines())
        assert "codewords" not in lines and "trellis of 4 states" in lines["structure"]
