"""Certificates that an earlier release wrote, one of each kind. Never write these files again."""

from pathlib import Path

import numpy as np
import pytest

import vqdesign
from tests.check.test_certificate import PENTAGONS
from tests.support.steps import KINDS
from tests.support.streaming import in_passes
from vqdesign.check.certificate import Certificate

STORED = Path(__file__).with_name("stored")
ROWS = np.loadtxt(STORED / "rows.csv", delimiter=",")
DATA = {
    **dict.fromkeys(("boxes", "pairs", "parts", "spectral", "spread", "zero"), lambda: ROWS),
    **dict.fromkeys(("grid", "groups", "guided", "variance"), lambda: in_passes(ROWS)),
    "branch": lambda: PENTAGONS,
    "corners": lambda: vqdesign.source("gaussian", 1),
    "lattice": lambda: ROWS,
    "moments": lambda: ROWS,
    "scalar": lambda: ROWS[:, 0],
}


@pytest.mark.parametrize("kind", DATA)
def test_a_file_of_version_1_still_proves_what_it_claims(kind):
    stored = Certificate.from_bytes((STORED / f"{kind}.vqc").read_bytes())
    assert type(stored.proof) is KINDS[kind]
    checked = vqdesign.verify(DATA[kind](), STORED / f"{kind}.vqc")
    assert checked.lower_bound == pytest.approx(stored.claim.lower_bound, rel=1e-9)
    assert checked.epsilon == stored.claim.epsilon
