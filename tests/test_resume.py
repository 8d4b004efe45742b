"""Work that is stopped just after a checkpoint, again and again, ends with the same bytes."""

import itertools
import os
import pickle

import numpy as np
import pytest

import vqdesign
from tests.support.streaming import blobs
from vqdesign import progress
from vqdesign.formats import checkpoints
from vqdesign.formats.artifacts import Artifacts
from vqdesign.formats.checkpoints import Checkpoint, keeping


class Stopped(Exception):
    pass


class Steps(progress.Listener, progress.Task):
    count = 0

    def start(self, name, total, unit):
        return self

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

    def load_or_fail(reader):
        try:
            return pickle.Unpickler.load(reader)
        except Exception as error:  # which `resume` would hide, by starting afresh
            pytest.fail(f"a checkpoint could not be read back: {error}")

    monkeypatch.setattr(Artifacts, "save", save_and_stop)
    monkeypatch.setattr(checkpoints._Reader, "load", load_or_fail)
    while True:
        try:
            with progress.listening(last := Steps()):
                resumed = work(folder)
            break
        except Stopped:
            stops += 1
    assert stops and outcome(resumed) == expected
    assert last.count <= whole.count - stops * (every - 1)
    assert {path.name.split("-")[1] for path in folder.glob("checkpoint-*")} <= {"survey"}


@pytest.mark.parametrize(("name", "every"), [("descent", 2), ("jumps", 5)])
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


def test_a_search_by_regions_resumes(monkeypatch, tmp_path, small):
    x = blobs(6000, 16)
    check_resumes(
        monkeypatch, tmp_path, lambda to: vqdesign.design(x, 40, artifacts=to), "regions", 1
    )


def test_a_pair_proof_resumes(monkeypatch, tmp_path):
    x = np.random.default_rng(0).normal(size=(120, 40))
    words = vqdesign.design(x, 12).codebook

    def work(folder):
        return vqdesign.certify(x, words, 0.001, effort="fast", artifacts=folder)

    check_resumes(monkeypatch, tmp_path, work, "pairs", 4)


@pytest.mark.parametrize("name", ["survey-part", "gather-part", "sum-part"])
def test_a_pass_resumes_in_its_middle(monkeypatch, tmp_path, small, name):
    np.save(tmp_path / "x.npy", blobs(30_000, 2))
    threads = itertools.cycle([1, 1, 2])

    def work(folder):
        x = vqdesign.files(tmp_path / "x.npy")
        return vqdesign.design(x, 8, artifacts=folder, threads=next(threads))

    check_resumes(monkeypatch, tmp_path / "saved", work, name, 3)


def test_a_proof_by_groups_resumes(monkeypatch, tmp_path, small):
    x = blobs(3000, 12)

    def work(folder):
        return vqdesign.design(x, 3, epsilon=0.2, effort="fast", artifacts=folder)

    check_resumes(monkeypatch, tmp_path, work, "groups", 1)


def test_a_rewritten_file_that_kept_its_date_is_surveyed_again(tmp_path, small):
    path, results = tmp_path / "x.npy", []
    for seed in (0, 1):
        np.save(path, blobs(30_000, 2, seed))
        os.utime(path, ns=(10**18, 10**18))
        results.append(vqdesign.design(vqdesign.files(path), 4, artifacts=tmp_path / "saved"))
    assert outcome(results[1]) == outcome(vqdesign.design(blobs(30_000, 2, 1), 4))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_damaged_stale_or_foreign_checkpoint_counts_as_missing(tmp_path):
    artifacts = Artifacts(tmp_path)
    with keeping(artifacts, {"version": 1}, tidy=False):
        Checkpoint("loop", 1).offer([np.arange(99)])
        assert Checkpoint("loop", 1).resume(None)[0].sum() == 4851
        assert Checkpoint("loop", 2).resume(None) is None
    with keeping(artifacts, {"version": 2}):
        assert Checkpoint("loop", 1).resume(None) is None
    (file,) = tmp_path.iterdir()
    sound = file.read_bytes()
    with keeping(artifacts, {"version": 1}):
        for damaged in (sound[:-9], sound[:500] + b"!" + sound[501:], b""):
            file.write_bytes(damaged)
            assert Checkpoint("loop", 1).resume(None) is None
        foreign = Checkpoint("loop", 1)
        trap = checkpoints._Saved(pickle.dumps((Trap(tmp_path / "sprung"), [])))
        artifacts.save(foreign._name, foreign._key, trap)
        assert foreign.resume(None) is None
    assert not list(tmp_path.iterdir())
