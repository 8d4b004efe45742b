import numpy as np
import pytest

import vqdesign as vq
from vqdesign.codes import registry
from vqdesign.codes.codebook import Codebook
from vqdesign.codes.rotation import Rotation
from vqdesign.codes.transformed import Transformed


def rotated_codebook():
    rng = np.random.default_rng(0)
    matrix, table = np.linalg.qr(rng.normal(size=(19, 19)))[0], rng.normal(size=(8, 19))
    return Transformed(Rotation(matrix), Codebook(table)), table @ matrix, rng.normal(size=(70, 19))


def test_a_rotated_codebook_codes_as_its_codewords_turned_back(tmp_path):
    code, table, x = rotated_codebook()
    vq.save_code(tmp_path / "code.h5", code)
    indices = vq.encode(x, tmp_path / "code.h5")
    assert np.array_equal(indices, vq.encode(x, table))
    assert np.allclose(vq.decode(indices, code), table[indices])
    assert vq.evaluate(x, code).distortion == pytest.approx(vq.evaluate(x, table).distortion)


def test_a_matrix_that_is_not_orthogonal_is_refused():
    record = rotated_codebook()[0].record()
    record.arrays["rotation"][3, 4] += 0.1
    with pytest.raises(vq.InputError, match="not orthogonal"):
        registry.build(record)
