"""Our files in the programs that they are for."""

import os
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import vqdesign
from tests.support.codes import CODES, X, random_code
from vqdesign import InputError
from vqdesign.codes.tables import recompose

SPTK_PATH = os.pathsep.join(["/usr/libexec/sptk/bin", os.environ["PATH"]])
needs_gcc = pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")
needs_sptk = pytest.mark.skipif(not shutil.which("ivq", path=SPTK_PATH), reason="no SPTK 3")
GCC = ["gcc", "-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic"]

C_ENCODER = r"""
#include <stdio.h>
#include "cb.h"
#include "cb.h"
#ifdef CB_FRAC_BITS
#define VALUE(v) ((double)(v) / (1L << CB_FRAC_BITS))
#else
#define VALUE(v) (v)
#endif
#ifdef CB_TABLES
#define TABLE(t) cb[t]
#define WIDTH(t) cb_widths[t]
#else
#define CB_TABLES 1
#define TABLE(t) cb
#define WIDTH(t) CB_DIM
#endif

int main(void) {
    double x[CB_DIM];
    while (fread(x, sizeof x, 1, stdin)) {
        long first = 0;
        for (int t = 0; t < CB_TABLES; t++) {
            int best = 0;
            double least = 1e300;
            for (int i = 0; i < CB_K; i++) {
                double error = 0;
                for (int j = 0; j < WIDTH(t); j++) {
                    double gap = x[first + j] - VALUE(TABLE(t)[i * WIDTH(t) + j]);
                    error += gap * gap * WEIGHT;
                }
                if (error < least) least = error, best = i;
            }
            for (int j = 0; j < WIDTH(t); j++) x[first + j] -= VALUE(TABLE(t)[best * WIDTH(t) + j]);
#ifdef CB_STAGES
            if ((t + 1) % CB_STAGES == 0)
#endif
            first = (first + WIDTH(t)) % CB_DIM;
            printf("%d\n", best);
        }
    }
    return 0;
}
"""


@pytest.fixture(autouse=True)
def files(save):
    np.save("x.npy", X)
    for name, code in CODES.items():
        vqdesign.save_code(f"{name}.h5", code)


def output_of(command, given=b""):
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True).stdout


def sptk(program, *arguments, given):
    return output_of([shutil.which(program, path=SPTK_PATH), "-l", "6", *arguments], given)


@needs_gcc
@pytest.mark.parametrize("name", ["plain", "weighted", "weighted product", "greedy", "parts"])
@pytest.mark.parametrize(
    "number", [{}, {"ctype": "double"}, {"frac_bits": 12}, {"ctype": "int8_t", "frac_bits": 2}]
)
def test_a_c_encoder_gives_our_indices(save, name, number):
    rounded = vqdesign.export(CODES[name], "c", "cb.h", name="cb", **number).code
    weight = "cb_column_weights[first + j]" if "weighted" in name else "1"
    output_of([*GCC, f"-DWEIGHT={weight}", save("encoder.c", C_ENCODER), "-o", "encoder"])
    theirs = output_of(["./encoder"], X.astype(float).tobytes()).split()
    assert list(map(int, theirs)) == vqdesign.encode(X, rounded).ravel().tolist()


@needs_gcc
@pytest.mark.parametrize(
    ("ctype", "values"),
    [
        ("float32", [1, 0.1, -3e38, 1e-44, 0, 16777217]),
        ("float64", [1, 0.1, -1e100, 5e-324, 1e16]),
        ("int32", [-(2**31), 2**31 - 1]),
        ("uint32", [0, 2**32 - 1]),
    ],
)
@pytest.mark.parametrize("name", ["int32_t", "9 */ #error\n", "main", "INT8_MAX"])
def test_any_name_compiles_and_values_are_exact(save, ctype, values, name):
    safe = vqdesign.export(values, "c", "cb.h", name=name, ctype=ctype).report()["name"]
    main = f"int main(void) {{ return !fwrite({safe}, sizeof {safe}, 1, stdout); }}"
    output_of(
        [*GCC, save("dump.c", f'#include <stdio.h>\n#include "cb.h"\n{main}\n'), "-o", "dump"]
    )
    assert output_of(["./dump"]) == np.array(values, ctype).tobytes()


@needs_sptk
def test_sptk_vq_and_ivq(run):
    run("export", "plain.h5", "-o", "cb.f32")
    ours = run("encode", "x.npy", "--codebook", "plain.h5", "--format", "int32").stdout_bytes
    assert sptk("vq", "cb.f32", given=X.tobytes()) == ours
    options = "--codebook", "plain.h5", "--format", "int32", "--dtype", "float32"
    assert (
        sptk("ivq", "cb.f32", given=ours) == run("decode", "-", *options, stdin=ours).stdout_bytes
    )


@needs_sptk
@pytest.mark.parametrize("name", ["greedy", "product"])
def test_sptk_msvq_and_imsvq(run, name):
    run("export", f"{name}.h5", "-o", "cb.f32")
    stages = [word for stage in "123" for word in ("-s", "8", f"cb-{stage}.f32")]
    ours = run("encode", "x.npy", "--codebook", f"{name}.h5", "--format", "int32").stdout_bytes
    assert sptk("msvq", *stages, given=X.tobytes()) == ours
    theirs = np.frombuffer(sptk("imsvq", *stages, given=ours), np.float32).reshape(-1, 6)
    assert np.allclose(
        theirs, vqdesign.decode(vqdesign.encode(X, CODES[name]), CODES[name]), atol=1e-6
    )


@needs_sptk
def test_we_read_the_codebook_of_sptks_lbg(run, save):
    save("lbg.f32", sptk("lbg", "-e", "4", given=X.tobytes()))
    ours = run("encode", "x.npy", "--codebook", "lbg.f32", "--format", "int32").stdout_bytes
    assert sptk("vq", "lbg.f32", given=X.tobytes()) == ours


def test_faiss_searches_our_flat_index(run):
    faiss = pytest.importorskip("faiss")
    run("export", "plain.h5", "-o", "cb.faiss")
    theirs = faiss.read_index("cb.faiss").search(X, 1)[1][:, 0]
    assert np.array_equal(theirs, vqdesign.encode(X, CODES["plain"]))


@pytest.mark.parametrize("k", [8, 256, 512])
@pytest.mark.parametrize(
    ("kind", "beam"), [("product", 1), ("residual", 1), ("residual", 4), ("parts", 1), ("parts", 3)]
)
def test_faiss_gives_our_codes_and_decodes_them_to_our_vectors(run, kind, beam, k):
    faiss = pytest.importorskip("faiss")
    vqdesign.save_code("c.h5", code := random_code(kind, k=k, beam=beam))
    run("export", "c.h5", "-o", "cb.faiss")
    index = faiss.read_index("cb.faiss")
    packed = run("encode", "x.npy", "--codebook", "c.h5", "--format", "packed-lsb").stdout_bytes
    ours = np.frombuffer(packed, np.uint8).reshape(len(X), -1)
    vectors = vqdesign.decode(vqdesign.encode(X, code), code)
    assert np.allclose(index.sa_decode(ours), vectors, atol=1e-6)
    # faiss has the beam, but no conditional modes after it.
    code = recompose(code, structure=replace(code.structure, icm=False))
    vqdesign.save_code("c.h5", code)
    packed = run("encode", "x.npy", "--codebook", "c.h5", "--format", "packed-lsb").stdout_bytes
    assert index.sa_encode(X).tobytes() == packed
    vectors = vqdesign.decode(vqdesign.encode(X, code), code)
    index.add(X)
    assert np.allclose(index.search(X, 1)[0][:, 0].mean(), ((X - vectors) ** 2).sum(1).mean(), 0.1)
    assert vqdesign.load_code("cb.faiss").facts() == code.facts()


def test_what_faiss_cannot_hold_or_read_is_refused(save):
    pytest.importorskip("faiss")
    with pytest.raises(InputError, match="power of 2"):
        vqdesign.export(random_code("product", k=6), "faiss")
    with pytest.raises(InputError, match="one width"):
        vqdesign.export(vqdesign.design(X, 2, split=[2, 4]), "faiss")
    with pytest.raises(InputError, match="cut short"):
        vqdesign.load_code(save("c", vqdesign.export(CODES["product"], "faiss").contents[0][:60]))
