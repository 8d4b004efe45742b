"""Work that is stopped just after a checkpoint, again and again, ends with the same bytes."""

import itertools
import os
import zipfile
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from click.testing import CliRunner

import vqdesign
from tests.support.streaming import blobs
from vqdesign import progress
from vqdesign.arrays import Floats
from vqdesign.check.spread import ZeroBound
from vqdesign.check.step import Step
from vqdesign.cli.main import cli
from vqdesign.effort import Effort
from vqdesign.formats.artifacts import Artifacts
from vqdesign.formats.checkpoints import Checkpoint, keeping


class Stopped(Exception):
    pass


class Steps(progress.Listener, progress.Task):
    count = 0

    def start(self, name, total, unit):
        return self

    def warn(self, message):
        pytest.fail(message)  # starting afresh would give the right bytes too

    def advance(self, steps=1, note=None):
        self.count += steps  # not calls: the number of tasks follows the threads


@pytest.fixture(autouse=True)
def always_due(monkeypatch):
    monkeypatch.setenv("VQDESIGN_CHECKPOINT_SECONDS", "0")
    monkeypatch.setattr("os.fsync", lambda _: None)


def outcome(result):
    facts = {key: value for key, value in result.report().items() if "seconds" not in key}
    return (
        [t.tobytes() for t in result.code.tables],
        facts,
        result.certificate and result.certificate.to_bytes(),
    )


def check_resumes(monkeypatch, folder, work, name, every):
    """Stop after each `every`th checkpoint of this name, four times, and then let it finish."""
    with progress.listening(whole := Steps()):
        expected = outcome(work(None))
    save, saves, stops = Artifacts.save, itertools.count(1), 0

    def save_and_stop(self, stage, key, result):
        save(self, stage, key, result)
        if stage.startswith(f"checkpoint-{name}") and stops < 4 and next(saves) % every == 0:
            raise Stopped

    monkeypatch.setattr(Artifacts, "save", save_and_stop)
    while True:
        try:
            with progress.listening(last := Steps()):
                resumed = work(folder)
            break
        except Stopped:
            stops += 1
    assert stops and outcome(resumed) == expected
    assert last.count <= whole.count - stops * (every - 1)
    assert {path.name.split("-")[1] for path in folder.glob("checkpoint-*")} <= {"statistics"}


@pytest.mark.parametrize(("name", "every"), [("descent", 2), ("swaps", 5)])
def test_a_search_resumes(monkeypatch, tmp_path, name, every):
    x = blobs(20_000, 3)
    check_resumes(
        monkeypatch, tmp_path, lambda to: vqdesign.design(x, 40, artifacts=to), name, every
    )


@pytest.mark.parametrize(("name", "every"), [("cooling", 3), ("branches", 1)])
def test_a_box_proof_resumes(monkeypatch, tmp_path, name, every):
    turns = np.arange(5) * 2 * np.pi / 5  # prices alone leave a gap on a pentagon
    corners = np.column_stack([np.cos(turns), np.sin(turns)])
    x = np.vstack([corners, corners + 9])

    def work(folder):
        return vqdesign.design(x, 5, epsilon=1e-4, artifacts=folder)

    check_resumes(monkeypatch, tmp_path, work, name, every)


def test_a_box_proof_resumes_on_a_finer_coreset(monkeypatch, tmp_path):
    x = np.random.default_rng(0).random((8000, 2))

    def work(folder):
        return vqdesign.design(x, 30, epsilon=0.03, artifacts=folder)

    check_resumes(monkeypatch, tmp_path, work, "cooling", 2)


def test_a_lattice_proof_resumes(monkeypatch, tmp_path):
    x = np.random.default_rng(0).normal(size=(1200, 6))

    def work(folder):
        return vqdesign.design(x, 4, epsilon=0.1, artifacts=folder)

    assert work(None).certificate.proof.kind == "lattice"
    check_resumes(monkeypatch, tmp_path, work, "cooling", 2)


def test_the_exact_search_on_a_line_resumes(monkeypatch, tmp_path):
    x = blobs(3000, 1)
    check_resumes(
        monkeypatch, tmp_path, lambda to: vqdesign.design(x, 200, artifacts=to), "scalars", 1
    )


def test_refining_a_residual_code_resumes(monkeypatch, tmp_path):
    x = blobs(3000, 4)

    def work(folder):
        return vqdesign.design(x, 8, residual=2, beam=2, artifacts=folder)

    check_resumes(monkeypatch, tmp_path, work, "refine", 2)


def test_a_streamed_code_resumes(monkeypatch, tmp_path, small):
    np.save(tmp_path / "x.npy", blobs(20_000, 4))

    def work(folder):
        return vqdesign.design(vqdesign.files(tmp_path / "x.npy"), 4, residual=2, artifacts=folder)

    check_resumes(monkeypatch, tmp_path / "saved", work, "sum-part", 9)


def test_the_papers_search_resumes(monkeypatch, tmp_path):
    x = np.argwhere(np.ones((4, 4)))  # many codebooks tie, so the search must branch

    def work(folder):
        return vqdesign.design(x, 3, epsilon=1, method="paper", artifacts=folder)

    check_resumes(monkeypatch, tmp_path, work, "choices", 2)


@pytest.mark.parametrize("name", ["levels", "region"])
def test_a_search_by_regions_resumes(monkeypatch, tmp_path, small, name):
    monkeypatch.setattr("vqdesign.streaming.regions.REGION_VALUES", 1 << 19)
    x, k = blobs(20_000, 6), 150
    check_resumes(
        monkeypatch, tmp_path, lambda to: vqdesign.design(x, k, artifacts=to), f"{name}-", 1
    )


def test_a_pair_proof_resumes(monkeypatch, tmp_path):
    x = np.random.default_rng(0).normal(size=(120, 40))
    words = vqdesign.design(x, 12).codebook

    def work(folder):
        return vqdesign.certify(x, words, 0.001, effort="fast", artifacts=folder)

    check_resumes(monkeypatch, tmp_path, work, "pairs", 4)


@pytest.mark.parametrize("name", ["statistics-part", "collect-part", "sum-part"])
def test_a_pass_resumes_in_its_middle(monkeypatch, tmp_path, small, name):
    np.save(tmp_path / "x.npy", blobs(30_000, 2))
    threads = itertools.cycle([1, 1, 2])

    def work(folder):
        x = vqdesign.files(tmp_path / "x.npy")
        return vqdesign.design(x, 8, artifacts=folder, threads=next(threads))

    check_resumes(monkeypatch, tmp_path / "saved", work, name, 3)


@pytest.mark.parametrize("room", [1 << 27, 1])
def test_a_proof_by_groups_resumes(monkeypatch, tmp_path, small, room):
    monkeypatch.setattr("vqdesign.streaming.prove.MOST_BYTES", room)
    x = blobs(3000, 12)

    def work(folder):
        return vqdesign.design(x, 3, epsilon=0.2, effort="fast", artifacts=folder)

    check_resumes(monkeypatch, tmp_path, work, "groups", 1)


def test_a_rewritten_file_that_kept_its_date_is_read_again(tmp_path, small):
    path, results = tmp_path / "x.npy", []
    for seed in (0, 1):
        np.save(path, blobs(30_000, 2, seed))
        os.utime(path, ns=(10**18, 10**18))
        results.append(vqdesign.design(vqdesign.files(path), 4, artifacts=tmp_path / "saved"))
    assert outcome(results[1]) == outcome(vqdesign.design(blobs(30_000, 2, 1), 4))


class Loop(NamedTuple):
    values: Floats


class Other(NamedTuple):
    values: Floats


@dataclass
class Everything:
    loops: list[Loop]
    step: Step | None
    effort: Effort
    rest: tuple


def test_a_state_comes_back_with_its_types_and_its_shared_arrays(tmp_path):
    shared, rest = np.arange(3.0), (np.float32(0.1), np.inf, 2**100, b"\0", None, {"a": 1}, [()])
    state = Everything([Loop(shared), Loop(shared)], ZeroBound(), Effort.BEST, rest)
    with keeping(Artifacts(tmp_path), {}):
        Checkpoint("loop", Everything).offer(state)
        back = Checkpoint("loop", Everything).resume()
    assert repr(back) == repr(state)
    assert back.loops[0].values is back.loops[1].values


def test_a_checkpoint_of_other_work_is_passed_over_in_silence(tmp_path):
    artifacts = Artifacts(tmp_path)
    with progress.listening(Steps()):
        with keeping(artifacts, {"version": 1}, tidy=False):
            Checkpoint("loop", Loop, 1).offer(Loop(np.arange(99)))
            assert Checkpoint("loop", Loop, 1).resume().values.sum() == 4851
            assert Checkpoint("loop", Loop, 2).resume() is None
        with keeping(artifacts, {"version": 2}):
            assert Checkpoint("loop", Loop, 1).resume() is None


def with_objects(file):
    with zipfile.ZipFile(file) as archive:
        header = archive.read("header.json")
    np.savez(file, values=np.array([{}]))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("header.json", header)


@pytest.mark.parametrize(
    ("state", "damage"),
    [
        (Loop, lambda file: file.write_bytes(file.read_bytes()[:-9])),
        (Loop, lambda file: file.write_bytes(file.read_bytes().replace(b"b\0\0", b"c\0\0"))),
        (Loop, lambda file: file.write_bytes(b"")),
        (Loop, with_objects),
        (Other, lambda file: None),
    ],
)
def test_a_damaged_or_foreign_checkpoint_is_reported_and_removed(tmp_path, state, damage):
    with keeping(Artifacts(tmp_path), {}, tidy=False):
        Checkpoint("loop", state).offer(state(np.arange(99)))
        (file,) = tmp_path.iterdir()
        damage(file)
        with pytest.warns(RuntimeWarning, match=f"{file.name} cannot be used"):
            assert Checkpoint("loop", Loop).resume() is None
    assert not file.exists()


def test_a_damaged_artifact_is_reported_and_remade(tmp_path):
    x = blobs(500, 2)
    expected = outcome(vqdesign.design(x, 4, artifacts=tmp_path))
    (file,) = tmp_path.glob("search-*")
    sound = file.read_bytes()
    file.write_bytes(sound[:-9])
    with pytest.warns(RuntimeWarning, match=f"{file.name} cannot be used"):
        assert outcome(vqdesign.design(x, 4, artifacts=tmp_path)) == expected
    assert file.read_bytes() == sound


@pytest.mark.parametrize("quiet", [[], ["--quiet"]])
def test_the_command_warns_of_a_damaged_artifact(tmp_path, quiet):
    np.save(tmp_path / "x.npy", blobs(500, 2))
    command = ["design", str(tmp_path / "x.npy"), "-k", "4", "--artifacts", str(tmp_path), *quiet]
    first = CliRunner().invoke(cli, command)
    (file,) = tmp_path.glob("search-*")
    file.write_bytes(b"")
    second = CliRunner().invoke(cli, command)
    assert (second.exit_code, second.stdout) == (0, first.stdout)
    assert f"Warning: {file} cannot be used" in second.stderr
    assert "Warning" not in first.stderr
