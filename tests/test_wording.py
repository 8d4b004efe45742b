from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vqdesign.wording import excess, percent


@pytest.mark.parametrize(
    ("share", "text"), [(5, "500%"), (0.07, "7%"), (0.012345, "1.2345%"), (1e-12, "1e-10%")]
)
def test_a_share_keeps_its_digits(share, text):
    assert percent(share) == text


@given(st.floats(1, 1e30))
def test_a_ratio_is_rounded_up(ratio):
    shown = Fraction(excess(ratio).removesuffix("%")) / 100
    assert Fraction(ratio) - 1 <= shown <= 1.011 * (ratio - 1) + 2e-9


def test_a_proof_that_falls_short_says_what_it_did_prove(run, save):
    np.save("x.npy", [0.0, 2.0])  # the optimum is 1, and this codeword gives 2
    given = "x.npy", "--codebook", save("c.csv", "0.0\n"), "--certificate", "p"
    said = run("certify", *given, "--epsilon", 5).stderr
    assert "at most 101% above the optimum; within 500% of the optimum: proven" in said
    said = run("certify", *given, "--epsilon", 0.05, "-q", status=3).stderr
    assert "within 5% of the optimum: not proven; only within 101% was proven" in said
    assert "only within 101%" in run("verify", *given, "--epsilon", 0.05, status=1).stderr
    run("verify", *given, "--epsilon", 1.01)
