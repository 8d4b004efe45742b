"""The registry is complete, so that nothing compiles from the wheel or after `vqdesign compile`.

A run of the whole suite also checks every call that it made: see `record.RegistryCheck`.
"""

import json
import os
import pickle
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.kernels import record
from vqdesign.kernels import ahead, registry
from vqdesign.kernels.helping import offering
from vqdesign.kernels.jit import LOG_VARIABLE, Kernel, internals
from vqdesign.kernels.registry import Form, all_forms, first_run


def test_every_kernel_is_listed_and_every_line_is_current():
    assert not [form.name for form in all_forms() if not record.is_current(form)], record.ADVICE
    assert not record.uncovered(all_forms()), record.ADVICE
    lines = registry.FIRST_RUNS.read_text().splitlines()
    listed = {f"{key}\t{form.name}" for key in record.TYPICAL_RUNS for form in first_run(key)}
    assert lines and set(lines) == listed, record.ADVICE


def test_a_missing_kernel_or_signature_is_noticed(monkeypatch):
    form = first_run("design")[0]
    assert form.name in record.uncovered([each for each in all_forms() if each.name != form.name])
    monkeypatch.setenv(LOG_VARIABLE, "")  # so that the present value is put back
    for listed, status in (([form], 0), ([], 1)):
        check, session = record.RegistryCheck(), SimpleNamespace(exitstatus=0)
        Kernel(form.kernel.py_func)._machine_code(form.signature)
        monkeypatch.setattr(record, "all_forms", listed.copy)
        check.pytest_sessionfinish(session)
        assert session.exitstatus == status


@pytest.fixture
def two(monkeypatch, tmp_path):
    """A registry of two small kernels, and an empty cache."""
    forms = sorted(first_run("design"), key=lambda form: len(form.kernel.py_func.__code__.co_code))
    for module in (ahead, registry):
        monkeypatch.setattr(module, "all_forms", lambda: forms[:2])
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return forms[:2]


def test_compile_fills_the_cache_once(two, run):
    for compiled in (2, 0):
        report = json.loads(run("compile", "--threads", 2, "--report", "-").stdout)
        assert (report["kernels"], report["compiled_now"]) == (2, compiled)
    assert all(form.slot.read() for form in two)


def test_compile_fails_if_it_cannot_save_or_compile(two, run, save, monkeypatch):
    broken = Form(two[0].name, ("bool",) * len(two[0].signature))
    monkeypatch.setattr(ahead, "all_forms", lambda: [broken])
    assert f"{broken.name} does not compile" in run("compile", status=1).stderr
    monkeypatch.setenv("NUMBA_CACHE_DIR", save("file", ""))
    assert "set NUMBA_CACHE_DIR" in run("compile", status=1).stderr


def test_a_worker_drops_its_work_when_its_parent_is_gone():
    form = max(first_run("design"), key=lambda form: len(str(form)))
    settings = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-m", "vqdesign.kernels.workers"]
    done = subprocess.run(command, input=pickle.dumps(form), capture_output=True, env=settings)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


@pytest.mark.parametrize("works", [True, False])
def test_a_run_takes_a_helpers_code_or_else_compiles_for_itself(works, two, monkeypatch):
    monkeypatch.setattr(sys, "executable", sys.executable if works else "/no/such/python")
    own = []
    monkeypatch.setattr(internals, "compile_kernel", lambda *job: own.append(job), raising=False)
    helpers = ahead.Helpers("design", threads=2)
    with offering(lambda: helpers):
        for result in helpers._workers.results.values():
            result.exception()  # waits
        codes = [form.kernel._compile(form.signature) for form in two]
    assert codes == [form.slot.read() for form in two] and len(own) == (0 if works else 2)


def test_a_first_run_reports_compiling_apart_from_its_stages(tmp_path):
    (tmp_path / "x.csv").write_text("0\n1\n5\n")
    command = [sys.executable, "-m", "vqdesign", "evaluate", "x.csv", "--codebook", "x.csv"]
    settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": str(record.ROOT)}
    first, second = (
        subprocess.run(
            [*command, "--report", "-"], cwd=tmp_path, env=settings, capture_output=True, check=True
        )
        for _ in range(2)
    )
    assert b"Compiling" in first.stderr and json.loads(first.stdout)["compile_seconds"] > 0
    assert b"ompiling" not in second.stderr and "compile_seconds" not in json.loads(second.stdout)
