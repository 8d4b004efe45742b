"""The functions of a C header, compiled and run."""

import shutil
import subprocess

import numpy as np
import pytest

import vqdesign as vq
from tests.support.codes import CODES, X
from tests.support.coefficients import random_coefficients
from vqdesign.codes.additive import Additive
from vqdesign.codes.coarse import Coarse
from vqdesign.codes.codebook import Codebook
from vqdesign.codes.entropy_codebook import entropy_codebook
from vqdesign.codes.gain import GainShape
from vqdesign.codes.product import Product
from vqdesign.codes.rotation import Rotated, Rotation
from vqdesign.codes.scaling import Scaling
from vqdesign.codes.tables import transformed
from vqdesign.codes.transformed import Transformed
from vqdesign.codes.trellis import Trellis

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")
GCC = ["gcc", "-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-O1"]

# The header is called x, as a user's table might be.
MAIN = r"""
#include <stdio.h>
#include "x.h"
int main(void) {
    REAL row[6], out[6] = {0};
    int32_t indices[COUNT];
    while (fread(row, sizeof row, 1, stdin) && fread(indices, sizeof indices, 1, stdin)) {
        STATEMENTS;
        fwrite(out, sizeof out, 1, stdout);
        fwrite(indices, sizeof indices, 1, stdout);
    }
    return 0;
}
"""


def run_c(tmp_path, exported, real, indices, statements):
    """Return the vectors and the indices after the statements have run on each row of X."""
    (tmp_path / "x.h").write_bytes(exported.contents[0])
    (tmp_path / "main.c").write_text(MAIN.replace("STATEMENTS", statements))
    macros = f"-DREAL={real}", f"-DCOUNT={indices.shape[1]}"
    subprocess.run([*GCC, *macros, "main.c", "-o", "main", "-lm"], check=True, cwd=tmp_path)
    vector = "f4" if real == "float" else "f8", (6,)
    given = np.empty(len(X), [("vector", *vector), ("indices", "i4", indices.shape[1:])])
    given["vector"], given["indices"] = X, indices
    done = subprocess.run(
        [tmp_path / "main"], input=given.tobytes(), capture_output=True, check=True
    )
    found = np.frombuffer(done.stdout, given.dtype)
    return found["vector"], found["indices"]


def trellis(states):
    rates, levels = np.array([2, 0, 1, 3, 1, 2]), {r: np.linspace(-2, 2, 2 << r) for r in (1, 2, 3)}
    return Trellis(states, rates, np.arange(6) / 7, np.linspace(0.5, 1.5, 6), levels)


RANDOM, WEIGHTS = np.random.default_rng(0), np.arange(1.0, 7)
TURN, TABLE = (
    Rotation(np.linalg.qr(RANDOM.normal(size=(6, 6)))[0]),
    Codebook(RANDOM.normal(size=(5, 6))),
)
ROTATED = Rotated(TURN, CODES["product"])
WITH_ENCODER = {
    **{name: CODES[name] for name in ("plain", "weighted", "product", "weighted product")},
    "rotated": ROTATED,
    "weighted rotated": transformed(
        Transformed(Scaling(np.sqrt(WEIGHTS)), ROTATED), WEIGHTS, False
    ),
    "cosine": transformed(TABLE, None, True),
    "cosine rotated": transformed(ROTATED, None, True),
}
OF_TABLES = {
    **CODES,
    **WITH_ENCODER,
    "coarse": Coarse((TABLE, CODES["product"])),
    "coarse plain": Coarse((TABLE, CODES["plain"])),
    "coarse rotated": Coarse((TABLE, Rotated(TURN, CODES["parts"]))),
    "unlike stages": Additive((CODES["product"], TABLE)),
    "unlike parts": Product(
        (
            Codebook(RANDOM.normal(size=(3, 2))),
            Additive(tuple(map(Codebook, RANDOM.normal(size=(2, 4, 4))))),
        )
    ),
    "coarse trellis": Coarse((TABLE, trellis(8))),
}
EVERY = {
    **OF_TABLES,
    **{f"trellis {states}": trellis(states) for states in (4, 32, 256)},
    "gain": Transformed(
        TURN, GainShape(WEIGHTS / 9, np.ones(6), np.array([0.5, 1, 3]), trellis(8))
    ),
    "entropy-coded": entropy_codebook(TABLE.codewords, WEIGHTS[:5], 0.3),
    "refined": entropy_codebook(TABLE.codewords, WEIGHTS[:5], 0.3, 0.25),
    "coefficients": random_coefficients(1, 1, 6),
    "classified trellis": Transformed(TURN, random_coefficients(8, 3, 6)),
    "extended levels": Product(
        (entropy_codebook(np.array([[-0.3], [0.2]]), WEIGHTS[:2], 1e-3, 0.1),) * 6
    ),
}


@pytest.mark.parametrize(
    ("name", "number"),
    [(name, {"ctype": ctype}) for name in EVERY for ctype in ("float", "double")]
    + [(name, {"frac_bits": 7}) for name in ("plain", "parts", "rotated", "coarse trellis")],
)
def test_c_gives_our_vectors_and_indices(tmp_path, name, number):
    exported, real = vq.export(EVERY[name], "c", name="x", **number), number.get("ctype", "double")
    indices = vq.encode(X, exported.code).reshape(len(X), -1)
    encodes = name in WITH_ENCODER
    statements = "x_encode(row, indices); " * encodes + "x_decode(indices, out)"
    vectors, theirs = run_c(tmp_path, exported, real, indices * (not encodes), statements)
    assert np.array_equal(theirs, indices)
    error = 1e-5 if real == "float" else 1e-13
    assert np.allclose(vectors, vq.decode(indices, exported.code), rtol=0, atol=error)
    assert np.allclose(vectors, vq.decode(indices, EVERY[name]), rtol=0, atol=0.02)


def test_a_network_has_a_function_for_each_decoder(tmp_path):
    code = vq.descriptions(X, [2, 3], 0.1, effort="fast").code
    exported, indices = vq.export(code, "c", name="x", ctype="double"), vq.encode(X, code)
    for number, (decoder, table) in enumerate(zip(code.network.decoders, code.tables, strict=True)):
        vectors, _ = run_c(
            tmp_path, exported, "double", indices, f"x_decode{number + 1}(indices, 0, out)"
        )
        if len(decoder.parts) == 2:
            assert np.array_equal(vectors, vq.decode(indices, code))
        else:
            symbols = indices[:, decoder.parts].sum(axis=1)
            assert np.array_equal(vectors, table[symbols, 0])
