"""The .vqz reader of a C header agrees with ours, on good files and on fuzzed ones."""

import shutil
import struct
import subprocess

import numpy as np
import pytest

import vqdesign as vq
from tests.codes.test_c_functions import EVERY, GCC
from tests.support.codes import X
from tests.support.vqz import VERBATIM, in_chunks, indices_in, mutants, parts_of
from vqdesign.codes.compressed import c_reader
from vqdesign.codes.entropy_codebook import entropy_codebook
from vqdesign.formats.vqz import PictureShape

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")

# For each file, in a block of its exact size: its status, its rows and a digest of their indices.
READ = r"""
static void read_NAME(const unsigned char *bytes, size_t size) {
    NAME_vqz file;
    int32_t indices[COUNT];
    uint32_t sum = 0, place = 0;
    int status = NAME_vqz_open(&file, bytes, size);
    if (!status)
        while ((status = NAME_vqz_next(&file, indices)) > 0)
            for (int j = 0; j < COUNT; j++) sum += ++place * (uint32_t)indices[j];
    if (NAME_vqz_next(&file, indices) != status) abort();
    printf("%d %lu %lu\n", status, (unsigned long)file.rows, (unsigned long)sum);
}
"""
MAIN = r"""
int main(void) {
    void (*readers[])(const unsigned char *, size_t) = {READERS};
    uint32_t job[2];
    while (fread(job, sizeof job, 1, stdin)) {
        unsigned char *bytes = malloc(job[1]);
        if (fread(bytes, 1, job[1], stdin) != job[1]) return 1;
        readers[job[0]](bytes, job[1]);
        free(bytes);
    }
    return 0;
}
"""
CODES = list(VERBATIM.values())


@pytest.fixture(scope="module")
def read_in_c(tmp_path_factory):
    """Built with the sanitizers, so that a read out of bounds or an overflow stops it."""
    folder = tmp_path_factory.mktemp("c")
    lines = [f"#include <{name}.h>" for name in ("stddef", "stdint", "stdio", "stdlib")]
    for n, code in enumerate(CODES):
        lines += c_reader(code, f"c{n}")
        lines.append(READ.replace("NAME", f"c{n}").replace("COUNT", str(code.d)))
    lines.append(MAIN.replace("READERS", ", ".join(f"read_c{n}" for n in range(len(CODES)))))
    (folder / "main.c").write_text("\n".join(lines))
    checks = "-O0", "-Wshadow", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"
    subprocess.run([*GCC, *checks, "main.c", "-o", "main"], check=True, cwd=folder)

    def read(code, files):
        jobs = b"".join(struct.pack("II", CODES.index(code), len(data)) + data for data in files)
        # The leak checker needs ptrace, which containers often forbid.
        options = {"input": jobs, "capture_output": True, "env": {"ASAN_OPTIONS": "detect_leaks=0"}}
        done = subprocess.run([folder / "main"], check=False, **options)
        assert not done.returncode, done.stderr.decode()
        return [tuple(map(int, line.split())) for line in done.stdout.splitlines()]

    return read


def ours(data, code):
    try:
        rows = indices_in(data, code)
    except vq.InputError:
        return None
    return 0, len(rows), sum(i * index for i, index in enumerate(rows.ravel().tolist(), 1)) % 2**32


@pytest.mark.parametrize("name", VERBATIM)
def test_c_accepts_the_same_files_and_gives_the_same_indices(name, read_in_c):
    code = VERBATIM[name]
    picture = PictureShape(5, 8 * code.d - (code.d > 1), 1, 8, 1, code.d)
    good = [in_chunks(code, code.rows(40), 15, shape) for shape in (None, picture)]
    good += [vq.encode(code.rows(n), code, format="vqz") for n in (0, 5000)]
    files = [*good, *mutants(good[0], 150), *mutants(good[1], 150, seed=1)]
    theirs = [None if found[0] < 0 else found for found in read_in_c(code, files)]
    assert theirs == [ours(data, code) for data in files]
    assert [found[1] for found in theirs[:4]] == [40, 40, 0, 5000]


def test_c_names_the_cause(read_in_c):
    code, other = VERBATIM["trellis"], VERBATIM["3"]
    data = in_chunks(code, code.rows(6), 2)
    first, a, b, *rest = parts_of(data)
    causes = {b"text": -1, data[:4] + b"\2" + data[5:]: -2, in_chunks(other, other.rows(2), 2): -3}
    causes |= {data[:size]: -4 for size in range(len(data))}
    causes |= {data + b"\0": -5, b"".join([first, b, a, *rest]): -5}
    assert read_in_c(code, causes) == [(status, 0, 0) for status in causes.values()]
    flips = [(int.from_bytes(data) ^ 1 << bit).to_bytes(len(data)) for bit in range(8 * len(data))]
    assert all(status < 0 for status, *_ in read_in_c(code, flips))


EXPORTED = r"""
#include <stdio.h>
#include "x.h"
int main(void) {
    static unsigned char bytes[1 << 16];
    x_vqz file;
    int32_t indices[64];
    double out[DIM];
    int status = x_vqz_open(&file, bytes, fread(bytes, 1, sizeof bytes, stdin));
    if (status || file.is_picture || file.shape_count != 2 || file.shape[0] != 3) return 1;
    while ((status = x_vqz_next(&file, indices)) > 0) {
        DECODE;
        fwrite(out, sizeof out, 1, stdout);
    }
    return status;
}
"""
LEVELS = entropy_codebook(np.array([[-0.3], [0.2]]), np.ones(2), 1e-3, 0.1)


@pytest.mark.parametrize("kind", [*EVERY, "levels", "fixed point", "network"])
def test_an_exported_header_turns_a_file_into_vectors(kind, tmp_path):
    code, number = (EVERY | {"levels": LEVELS}).get(kind, EVERY["parts"]), {"ctype": "double"}
    decode = "x_decode(indices, out)"
    if kind == "network":
        code = vq.multiresolution(X, [2, 3], effort="fast").code
        decode = "x_decode2(indices, 0, out)"
    elif kind == "fixed point":
        number = {"frac_bits": 9}
    exported = vq.export(code, "c", tmp_path / "x.h", name="x", **number)
    (tmp_path / "main.c").write_text(EXPORTED.replace("DECODE", decode))
    options = "-O0", f"-DDIM={code.d}"
    subprocess.run([*GCC, *options, "main.c", "-o", "main", "-lm"], check=True, cwd=tmp_path)
    x = np.concatenate([X, 50 * X[:6]]).reshape(-1, code.d)  # far enough to escape any table
    data = vq.encode(x.reshape(-1, 3, code.d), code, format="vqz")
    done = subprocess.run([tmp_path / "main"], input=data, capture_output=True, check=True)
    expected = vq.decode(vq.encode(x, code), exported.code)
    assert np.allclose(np.frombuffer(done.stdout), expected.ravel(), rtol=0, atol=1e-12)
