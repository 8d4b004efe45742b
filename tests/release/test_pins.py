"""Results keep their bytes. pins.py says what to do after a deliberate change."""

import numpy as np
import pytest

from tests.release import pins
from tests.release.cases import CASES

PINNED = pins.load()


@pytest.mark.parametrize("name", CASES)
def test_a_result_has_its_pinned_bytes(name):
    assert not pins.changes(PINNED[name], pins.pins_of(name))


def test_every_pin_has_a_case():
    assert PINNED.keys() == CASES.keys()


def test_a_change_in_the_last_bit_is_noticed(monkeypatch):
    found = CASES["rows/plain"]()
    found["codebook"] = np.nextafter(found["codebook"], np.inf)
    monkeypatch.setitem(CASES, "rows/plain", lambda: found)
    (change,) = pins.changes(PINNED["rows/plain"], pins.pins_of("rows/plain"))
    assert change.startswith("codebook")
