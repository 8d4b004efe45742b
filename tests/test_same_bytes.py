"""The same data gives the same bytes, whatever the threads, order, files or CPU."""

import os
import subprocess
import sys

import h5py
import numpy as np
import pytest

import vqdesign
from tests.support.naive import rows_of


def outcome(*args, **options):
    result = vqdesign.design(*args, **options)
    return result.codebook.tobytes(), result.facts


@pytest.mark.parametrize("effort", ["draft", "fast", "normal", "best"])
@pytest.mark.parametrize(("n", "d"), [(200_000, 1), (60_000, 3), (12_000, 48)])
def test_threads_order_and_repeats(effort, n, d):
    draws = np.random.default_rng(0)
    rows, repeats = rows_of("normal", n, d), draws.integers(0, 4, n)
    repeated = np.repeat(rows, repeats, axis=0)
    expected = outcome(rows, 20, weights=repeats, effort=effort, threads=1)
    assert outcome(repeated, 20, effort=effort, threads=2) == expected
    assert outcome(draws.permutation(repeated), 20, effort=effort, threads=5) == expected


@pytest.mark.parametrize("d", [1, 3])
def test_sums_that_cancel(d):
    rows = np.tile([[1e16], [1], [-1e16], [1]], (25_000, d))
    assert len({outcome(rows, 1, threads=threads)[0] for threads in (1, 2, 3)}) == 1


def run(folder, *arguments, environment=None):
    output = folder / "codebook.h5"
    command = [sys.executable, "-m", "vqdesign", "design", *map(str, arguments), "-q", "-o", output]
    subprocess.run(command, check=True, env={**os.environ, **(environment or {})})
    return output.read_bytes()


def test_formats_and_split_files(tmp_path):
    rows = np.repeat(rows_of("normal", 2000, 3), 2, axis=0)
    with h5py.File(tmp_path / "all.h5", "w") as file:
        file["train"] = rows
    np.savetxt(tmp_path / "a.csv", rows[1001:], delimiter=",")
    np.save(tmp_path / "b.npy", rows[:1001])
    np.savetxt(tmp_path / "w.csv", np.insert(rows[::2], 0, 2, axis=1), delimiter=",")
    expected = run(tmp_path, tmp_path / "all.h5", "-k", 12)
    assert run(tmp_path, tmp_path / "a.csv", tmp_path / "b.npy", "-k", 12) == expected
    assert run(tmp_path, tmp_path / "w.csv", "--weights", 1, "-k", 12) == expected


@pytest.mark.parametrize("d", [1, 3, 21])
def test_another_cpu(tmp_path, d):
    np.save(tmp_path / "rows.npy", rows_of("normal", 8000, d))
    arguments = tmp_path / "rows.npy", "-k", 40
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "OPENBLAS_CORETYPE": "Prescott"}
    features = np._core._multiarray_umath.__cpu_dispatch__
    plain["NPY_DISABLE_CPU_FEATURES"] = " ".join(features)
    assert run(tmp_path, *arguments, environment=plain) == run(tmp_path, *arguments)
