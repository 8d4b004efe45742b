import json
import socket
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import vqdesign
from benchmarks.loopback import Loopback
from tests.support.streaming import blobs
from vqdesign import InputError, progress
from vqdesign.streaming import cluster as mapping
from vqdesign.streaming.dataset import streamed_set
from vqdesign.streaming.gather import HashRange, TooManyRows

X = blobs(40_000, 3)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Loopback(tmp_path_factory.mktemp("dask")) as started:
        started.add_workers(2)
        yield started


@pytest.fixture
def shards(save, small):
    np.save("a.npy", X[:25_000])
    np.savetxt("b.csv.gz", X[25_000:30_000].astype(float), "%.17g", ",")
    with h5py.File("c.h5", "w") as file:
        file["train"] = X[30_000:]
    return "c.h5", "a.npy", "b.csv.gz"


class OnFirstSums(progress.Listener, progress.Task):
    """Acts when the first of the tasks of a long pass comes back."""

    def __init__(self, action):
        self.actions = [action]

    def start(self, name, total, unit):
        return self if name == "sum" else progress.Task()

    def advance(self, steps=1, note=None):
        while self.actions:
            self.actions.pop()()


def test_the_bytes_are_those_of_one_machine(run, shards, cluster):
    np.save("all.npy", X[::-1])
    outputs = []
    for inputs in (["all.npy"], [*shards, "--scheduler", cluster.file]):
        proof = "--epsilon", 0.5, "--certificate", "proof.vqc", "--report", "report.json"
        codebook = run("design", *inputs, "-k", 6, *proof).stdout_bytes
        report = json.loads(Path("report.json").read_text())
        assert report["streamed"]
        del report["seconds"], report["stage_seconds"]
        outputs.append((codebook, report, Path("proof.vqc").read_bytes()))
    assert outputs[0] == outputs[1]
    remote = *shards, "--scheduler", cluster.client.scheduler.address
    Path("words.csv").write_bytes(codebook)
    assert float(run("evaluate", *remote, "--codebook", "words.csv").stdout) == report["distortion"]
    run("verify", *remote, "--certificate", "proof.vqc")


@pytest.mark.parametrize("room", [1 << 19, 1 << 27], ids=["regions", "one"])
def test_the_workers_search_a_large_codebook(shards, cluster, monkeypatch, room):
    monkeypatch.setattr("vqdesign.streaming.regions.REGION_VALUES", room)
    here = vqdesign.design(X, 400, effort="fast", measure=False)
    monkeypatch.setattr("vqdesign.streaming.regions._Dealing.search", None)
    remote = vqdesign.files(shards, scheduler=cluster.client)
    there = vqdesign.design(remote, 400, effort="fast", measure=False)
    assert there.codebook.tobytes() == here.codebook.tobytes()
    assert there.distortion_upper_bound == here.distortion_upper_bound


@pytest.mark.parametrize("rows", [X[:50], np.tile(X[:50], (900, 1))], ids=["few", "repeated"])
def test_a_set_that_fits_is_designed_in_memory(save, small, cluster, rows):
    np.save("x.npy", rows)
    result = vqdesign.design(vqdesign.files("x.npy", scheduler=cluster.client), 4)
    assert result.codebook.tobytes() == vqdesign.design(rows, 4).codebook.tobytes()
    assert result.report()["distinct_rows"] == 50


def test_a_worker_that_gathers_too_much_lets_the_caller_try_less(shards, cluster):
    data = streamed_set(vqdesign.files(shards, scheduler=cluster.client))
    with pytest.raises(TooManyRows):
        data.gather(HashRange.share(1), 10)


def test_what_a_worker_cannot_read_is_one_line(run, shards, cluster):
    def failure(*inputs, **more):
        shown = run(
            "design", *inputs, "-k", 2, "--scheduler", cluster.file, status=1, **more
        ).stderr
        assert shown.count("\n") == 1
        return shown

    assert "workers can read only files" in failure("-", stdin="1\n2\n")
    np.save("bad.npy", np.where(np.arange(len(X))[:, None] == 31_000, np.nan, X))
    assert "bad.npy, row 31001, column 1: nan" in failure("bad.npy")
    if sys.platform == "linux":  # this path names another folder in each process
        assert "every worker must see the inputs" in failure("/proc/self/cwd/a.npy")


def test_a_worker_that_dies_in_a_pass_changes_nothing(shards, cluster):
    with progress.listening(killer := OnFirstSums(cluster.workers[0].kill)):
        result = vqdesign.design(vqdesign.files(shards, scheduler=cluster.file), 6)
    assert not killer.actions and cluster.workers[0].wait() < 0
    assert result.codebook.tobytes() == vqdesign.design(X, 6).codebook.tobytes()


def test_no_worker_another_version_and_a_lost_scheduler(shards, tmp_path, monkeypatch):
    monkeypatch.setattr(mapping, "WORKER_SECONDS", 0.2)
    monkeypatch.setattr(mapping, "CONNECT_SECONDS", 2)
    (old := tmp_path / "old" / "vqdesign").mkdir(parents=True)
    (old / "__init__.py").touch()
    (old / "version.py").write_text("VERSION = '0.0.0'")
    with Loopback(tmp_path) as cluster:
        remote = vqdesign.files(shards, scheduler=cluster.file)
        with pytest.raises(InputError, match="has had no worker"):
            vqdesign.design(remote, 2)
        cluster.add_workers(1, old.parent)
        with pytest.raises(InputError, match=r"has vqdesign 0\.0\.0, but this is"):
            vqdesign.design(remote, 2)
        cluster.workers[0].terminate()
        cluster.workers[0].wait()
        cluster.add_workers(1)
        cluster.client.close()
        with (
            progress.listening(OnFirstSums(cluster.scheduler.kill)),
            pytest.raises(InputError, match="lost the scheduler"),
        ):
            vqdesign.design(remote, 2)


def test_an_unreachable_scheduler_is_one_line(run, save, monkeypatch):
    monkeypatch.setattr(mapping, "CONNECT_SECONDS", 0.3)
    command = "design", save("x.csv", "1\n2\n"), "-k", 1, "--scheduler"
    with socket.socket() as held:  # bound, and never listening
        held.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        assert f"cannot reach a scheduler at {address};" in run(*command, address, status=1).stderr
    assert "is neither an address" in run(*command, "missing.json", status=1).stderr
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "vqdesign[dask]" in run(*command, "missing.json", status=1).stderr
