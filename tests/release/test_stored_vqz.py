"""Version 1 of the .vqz stream is fixed for good: these files must never be written again.

Those of stored/vqz-1 come from the hand-made codes below, and from the codes that 0.2.0 stored.
"""

from pathlib import Path

import numpy as np
import pytest

import vqdesign as vq
from tests.release.data import whole
from tests.support.vqz import Verbatim, by_the_manual, in_chunks, indices_in
from vqdesign.codes.entropy_model import stored_model
from vqdesign.codes.gain import GainShape
from vqdesign.codes.rotation import Rotation
from vqdesign.codes.tables import transformed
from vqdesign.codes.transformed import Transformed
from vqdesign.codes.trellis import Trellis
from vqdesign.formats.code_file import Record
from vqdesign.formats.vqz import ArrayShape, PictureShape

STORED = Path(__file__).with_name("stored")
OLD = "plain", "product-unequal", "product-residual", "beam", "broadcast", "side-labels", "remote"


def nested():
    levels = {1: np.arange(4.0), 2: np.arange(8.0)}
    trellis = Trellis(8, np.array([2, 1]), np.zeros(2), np.ones(2), levels)
    gains = GainShape(np.zeros(2), np.ones(2), np.array([0.5, 1, 3]), trellis)
    return transformed(
        Transformed(Rotation(np.array([[0.6, 0.8], [-0.8, 0.6]])), gains), None, True
    )


def sample(name):
    """Return a code, its rows of indices and their shape."""
    if name == "rans":
        model = stored_model(Record("", dict(np.load(STORED / "vqz-1/rans.npz")), {}))
        rows = whole((60, 7), 2**31, 1) >> whole((60, 7), 32, 2)
        for j in range(7):  # an index decides the tables of those after it
            tables = model.tables_of(rows * (np.arange(7) < j))[:, j]
            rows[:, j] %= np.where(model.escapes[tables], 2**31, model.lengths[tables])
        return Verbatim(model=model), rows.astype(np.int32), ArrayShape((3, 7))
    own = {"radix": Verbatim((1, 3, 256, 65537, 2**31, 5)), "nested": nested()}
    code = own.get(name) or vq.load_code(STORED / f"0.2.0/{name}.h5")
    rows = whole((60, len(code.sizes)), 2**31, 1) % code.sizes
    shape = PictureShape(10, 11, 3, 16, 1, 2) if name == "radix" else None
    return code, rows.astype(np.int32), shape


@pytest.mark.parametrize("name", ["radix", "rans", "nested", *OLD])
def test_a_stored_file_is_read_and_written_as_it_was(name):
    (code, rows, shape), data = sample(name), (STORED / f"vqz-1/{name}.vqz").read_bytes()
    assert indices_in(data, code).tolist() == by_the_manual(data, code) == rows.tolist()
    assert in_chunks(code, rows, 25, shape) == data
