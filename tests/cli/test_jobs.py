"""Batch jobs: every format in passes, limits on cores and disk, and stops at any moment."""

import gzip
import json
import os
import re
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import vqdesign
from tests.support.streaming import SMALL_MAIN, blobs
from vqdesign import InputError, progress
from vqdesign.cli import progress as display
from vqdesign.formats import limits, table
from vqdesign.kernels.jit import LOG_VARIABLE

X = blobs(12_000, 4)
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(vqdesign.__file__).parents[1])}


@pytest.fixture
def expected(run, small, monkeypatch):
    """The codebook for X, which also leaves the kernels compiled."""
    monkeypatch.setattr(table, "PIECE_VALUES", 3000)
    np.save("x.npy", X)
    result = run("design", "x.npy", "-k", 8)
    assert "streamed" in result.stderr
    return result.stdout


def start(*arguments, script=SMALL_MAIN, environment=(), **more):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env={**ENVIRONMENT, **dict(environment)}, **pipes, **more)


def test_every_format_and_split_streams_to_the_same_bytes(run, save, expected):
    def text(rows):
        return "".join(",".join(map(repr, row)) + "\n" for row in rows.tolist())

    np.save("columns.npy", np.asfortranarray(X))
    np.save("flat.npy", X.reshape(-1, 6))
    X.tofile("x.f32")
    np.hstack([np.full((len(X), 1), 4, "<i4").view("<f4"), X]).tofile("x.fvecs")
    pd.DataFrame(X, columns=list("abcd")).to_hdf("fixed.h5", key="x")
    pd.DataFrame(X, columns=list("abcd")).to_hdf("table.h5", key="x", format="table")
    with h5py.File("x.h5", "w") as file:
        file.create_dataset(
            "train", data=np.vstack([X + 1, X]), chunks=(700, 2), compression="gzip"
        )
        file["w"] = np.repeat([0, 1], len(X))
        file.create_dataset("matlab", data=X.T).attrs["MATLAB_class"] = np.bytes_("single")
    np.save("middle.npy", X[1000:2000])
    save("x.npy.gz", gzip.compress(Path("x.npy").read_bytes(), 1))
    for inputs in (
        "columns.npy",
        "flat.npy --dim 4",
        "x.f32 --dim 4",
        "x.fvecs",
        "fixed.h5",
        "table.h5",
        "x.h5 --weights w",
        "x.h5 --dataset matlab",
        "x.npy.gz",
        f"{save('head.csv', text(X[:1000]))} middle.npy {save('tail.csv', text(X[2000:]))}",
    ):
        assert run("design", *inputs.split(), "-k", 8).stdout == expected, inputs
    assert run("design", "-", "-k", 8, "--threads", 3, stdin=text(X[::-1])).stdout == expected
    weighted = text(np.column_stack([X, np.ones(len(X))]))
    assert run("design", "-", "-k", 8, "--weights", 5, stdin=weighted).stdout == expected


def test_stages_one_by_one_give_the_bytes_of_one_design(run, expected):
    for stage in ("estimate", "partition", "net", "reduce"):
        run(stage, "x.npy", "-k", 8, "--artifacts", "saved")
    done = run("design", "x.npy", "-k", 8, "--artifacts", "saved", "--plot", "x.png")
    assert done.stdout == expected
    assert done.stderr.count("Resuming from the work saved in saved.") == 1
    assert "Resuming" not in run("design", "x.npy", "-k", 8, "--artifacts", "fresh").stderr


def test_reduced_shards_join(run, expected):
    for number in range(2):
        np.save(f"{number}.npy", X[number::2])
        run("reduce", f"{number}.npy", "-k", 8, "-o", f"{number}.h5")
    run("design", "0.h5", "1.h5", "--weights", "weight", "-k", 8, "-o", "joined.csv")
    joined = float(run("evaluate", "0.npy", "1.npy", "--codebook", "joined.csv").stdout)
    assert joined < 1.03 * vqdesign.design(X, 8).distortion


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_one_core_means_one_thread_and_the_same_bytes(run):
    np.save("x.npy", blobs(200_000, 4))
    expected = run("design", "x.npy", "-k8", "--threads", 2).stdout
    main = "\nfrom vqdesign.cli.main import main\nmain()"
    count = "import atexit, os, sys\n"
    count += "atexit.register(lambda: print(len(os.listdir('/proc/self/task')), file=sys.stderr))"
    one_core = {"preexec_fn": lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])}
    quota = {"environment": {"SLURM_CPUS_PER_TASK": "1"}}  # like a cgroup's, BLAS does not see it
    for limit in (one_core, quota):
        job = start("design", "x.npy", "-k8", "-q", script=count + main, **limit)
        assert job.communicate() == (expected, "2\n")  # the second only waits for signals


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_stopped_job_resumes_to_the_same_bytes(expected, stop):
    command = "design", "x.npy", "-k8", "--artifacts", "saved", "-o", "out.csv"
    settings = {"VQDESIGN_CHECKPOINT_SECONDS": "0"}
    job = start(*command, environment=settings)
    while job.poll() is None and not any(Path("saved").glob("checkpoint-sum-part*")):
        time.sleep(0.001)
    job.send_signal(stop)
    job.communicate()
    assert job.returncode in (128 + stop, -signal.SIGKILL) and not Path("out.csv").exists()
    for job in [start(*command, environment=settings) for _ in range(2 if stop == 9 else 1)]:
        job.communicate()
        assert job.returncode == 0 and Path("out.csv").read_text() == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("x.csv", "set TMPDIR"), ("x.npy --artifacts saved", "cannot be written")],
)
def test_a_full_disk_is_one_line_and_spares_the_old_output(save, expected, arguments, message):
    np.savetxt("x.csv", X)
    command = "design", *arguments.split(), "-k8", "-q", "-o", save("out.csv", "old")
    job = start(
        *command,
        environment={LOG_VARIABLE: ""},  # the test run's own log may be past the limit
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999)),
    )
    (line,) = job.communicate()[1].splitlines()
    assert job.returncode == 1 and message in line and Path("out.csv").read_text() == "old"


@pytest.mark.parametrize("rows", [X + 1, X[:9000]], ids=["rewritten", "cut short"])
def test_an_input_that_changes_is_refused(expected, rows):
    class Rewriter(progress.Listener):
        def start(self, name, total, unit):
            if name == "sum":
                np.save("x.npy", rows)
            return progress.Task()

    os.utime("x.npy", (1e9, 1e9))
    with progress.listening(Rewriter()), pytest.raises(InputError, match="changed during the run"):
        vqdesign.design(vqdesign.files("x.npy"), 8)


def test_a_log_gets_a_few_plain_lines(run, expected, monkeypatch):
    monkeypatch.setattr(display, "_FIRST_LINE_SECONDS", 1e-4)
    log = run("design", "x.npy", "-k", 8).stderr
    lines = [line for line in log.splitlines() if line.startswith("[")]
    assert 2 <= len(lines) <= 20 and not re.search("[\x1b\r]", log)
    assert any(re.fullmatch(r"\[\d+ s\] \w+: [\d,]+ of 12,000 rows", line) for line in lines)


def test_a_command_that_holds_every_row_refuses_too_many(run, expected, monkeypatch):
    monkeypatch.setattr(limits, "memory_limit", lambda: 1e5)
    assert "every row must be held" in run("metric", "kcenter", "x.npy", "-k", 2, status=1).stderr


def test_one_among_many_zeros(run, small):
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", data=np.zeros(2**20 + 8, np.uint8), chunks=(4096,))[-1] = 1
    run("design", "x.h5", "-k", 1, "-o", "out.csv", "--report", "report.json")
    assert json.loads(Path("report.json").read_text())["n"] == 2**20 + 8
    assert float(Path("out.csv").read_text()) == pytest.approx(1 / (2**20 + 8), rel=1e-14)


def test_limits_are_refused_before_any_row_is_read(run, save):
    with h5py.File("x.h5", "w") as file:
        for name, shape in {"long": (2**40 + 1, 1), "wide": (2, 2**30), "fine": (2**39, 3)}.items():
            file.create_dataset(name, shape, np.uint8, chunks=True)
    for name, k in (("long", 1), ("wide", 1), ("fine", 2**24)):
        assert "but the limit" in run("design", "x.h5", "--dataset", name, "-k", k, status=1).stderr
    text = save("x.csv", "0.5,1.5,2.5\n" * 1000 + "0.5,bad,2.5\n")
    for command in ("design", "estimate", "reduce"):
        assert "but the limit" in run(command, text, "-k", 2**24, status=1).stderr
