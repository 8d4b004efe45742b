import errno
import fcntl
import os
import stat
import subprocess
import sys
import threading
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.support.codes import read_codebook
from tests.support.reading import read
from vqdesign.errors import InputError
from vqdesign.formats.artifacts import Artifacts
from vqdesign.formats.matrices import matrix_bytes
from vqdesign.formats.output import SamePlace, check_outputs, write_files, writing
from vqdesign.formats.row_output import write_rows

CODEBOOK = np.array([[0.0, 1.0, 2.0], [0.1, -1 / 3, 1e22]])
REPORT = {"k": 2, "ratio": None, "certified": False, "counts": [1] * 9000, "by": {"a": 1}}


def folder():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def test_a_failed_write_leaves_the_old_file_and_nothing_else(save):
    save("x", "old")
    with pytest.raises(KeyboardInterrupt), writing("x") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    with pytest.raises(InputError, match="missing/y: cannot be written"):
        write_files({"x": b"new", "missing/y": b"new"})
    assert folder() == {"x": b"old"}


@pytest.mark.parametrize("name", ["x", "checkpoint-gather-part-" + "0" * 40 + ".npz"])
def test_a_killed_jobs_file_is_swept_and_a_live_ones_is_not(save, name):
    script = (
        "import sys; from vqdesign.formats.output import writing\n"
        "with writing(sys.argv[1]): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    settings = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    with subprocess.Popen([sys.executable, "-c", script, name], env=settings, **pipes) as job:
        job.stdout.readline()
        (hidden,) = folder()
        os.utime(hidden, (0, 0))
        Artifacts(Path())
        assert hidden in folder()
        os.utime(hidden)
        job.kill()
    save(".x.notes.part", "mine")
    check_outputs({"-o": name}) if name == "x" else Artifacts(Path())
    assert folder() == {".x.notes.part": b"mine"}


def test_without_a_lock_to_go_by_a_file_is_swept_after_a_day(save, monkeypatch):
    def cannot_lock(*_):
        raise OSError(errno.ENOTSUP, "not supported")

    elsewhere = save(f".y.{'0' * 20}.part", "of another machine")
    Artifacts(Path())
    monkeypatch.setattr(fcntl, "flock", cannot_lock)
    with writing("x"):
        Artifacts(Path())
    assert set(folder()) == {"x", elsewhere}
    os.utime(elsewhere, (0, 0))
    Artifacts(Path())
    assert set(folder()) == {"x"}


def test_a_link_is_written_through_and_the_mode_is_kept(save):
    Path(save("x", "old")).chmod(0o640)
    Path("link").symlink_to("x")
    write_files({"link": b"new"})
    assert Path("link").is_symlink() and Path("x").read_bytes() == b"new"
    assert stat.S_IMODE(Path("x").stat().st_mode) == 0o640


def test_a_pipe_is_written_not_replaced(save):
    os.mkfifo("pipe")
    check_outputs({"-o": "pipe"})  # must not wait for a reader
    writer = threading.Thread(target=write_files, args=[{"pipe": b"data"}])
    writer.start()
    assert Path("pipe").read_bytes() == b"data"
    writer.join()
    assert Path("pipe").is_fifo()


@pytest.mark.parametrize("name", ["x", "./x", "soft", "hard", "here/x"])
def test_no_name_of_an_input_is_an_output(save, name):
    Path("soft").symlink_to(save("x", "data"))
    Path("hard").hardlink_to("x")
    Path("here").symlink_to(".")
    with pytest.raises(InputError, match="would overwrite the input x"):
        check_outputs({"-o": name}, ["x"])
    with pytest.raises(SamePlace):
        check_outputs({"-o": name, "--report": "x"})


def test_paths_are_checked_without_leaving_a_trace(save):
    check_outputs({"a": "new", "b": os.devnull, "c": os.devnull, "d": None, "e": "-"})
    assert folder() == {}
    with pytest.raises(SamePlace):
        check_outputs({"a": "new", "b": "./new"})
    for path, cause in [(".", "is a folder"), ("new/", "is a folder"), ("no/x", "no folder")]:
        with pytest.raises(InputError, match=cause):
            check_outputs({"a": path})


def test_an_empty_name_is_refused():
    with pytest.raises(InputError, match="--report has an empty name"):
        check_outputs({"--report": ""})


@pytest.mark.parametrize("name", ["c", "c.csv", "c.TSV", "c.csv.gz", "c.npy", "c.h5"])
def test_a_codebook_reads_back_exactly(save, name):
    assert (
        read_codebook(save(name, matrix_bytes(name, CODEBOOK, REPORT))).tolist()
        == CODEBOOK.tolist()
    )


def test_csv_has_the_shortest_digits():
    assert matrix_bytes("-", CODEBOOK, {}) == b"0.0,1.0,2.0\n0.1,-0.3333333333333333,1e+22\n"


@pytest.mark.parametrize("name", ["c.csv", "c.h5", "c.npy"])
def test_a_table_keeps_its_column_names(save, name):
    save(name, matrix_bytes(name, CODEBOOK, {}, names=["x1", "weight", "distortion"]))
    with pytest.raises(InputError, match="nothing but codewords"):
        read_codebook(name)
    save(name, matrix_bytes(name, abs(CODEBOOK), {}, names=["x1", "weight", "distortion"]))
    assert read(name, weights="weight")[:2] == ([[0], [0.1]], [1, 1 / 3])


def test_bytes_do_not_depend_on_the_clock_or_the_input_file():
    first = [matrix_bytes(name, CODEBOOK, REPORT) for name in ("a.h5", "a.csv.gz")]
    time.sleep(1.1)
    timed = {**REPORT, "seconds": 1.0, "stage_seconds": {"net": 1.0}, "notes": ["x.csv: read"]}
    assert first == [matrix_bytes(name, CODEBOOK, timed) for name in ("b.h5", "b.csv.gz")]


def test_hdf5_holds_the_report_and_a_version(save):
    with h5py.File(save("c.h5", matrix_bytes("c.h5", CODEBOOK, REPORT)), "r+") as file:
        stored = {key: np.asarray(value).tolist() for key, value in file.attrs.items()}
        assert stored == {
            **{"format": "vqdesign", "format_version": 1},
            **{"k": 2, "certified": False, "counts": [1] * 9000, "by": '{"a": 1}'},
        }
        file.attrs["format_version"] = 2
    with pytest.raises(InputError, match="format version 2"):
        read_codebook("c.h5")


def test_a_large_table_is_spelled_as_python_does():
    random = np.random.default_rng(0)
    x = random.normal(size=(20_000, 7)) * 10.0 ** random.integers(-12, 24, (20_000, 7))
    x[::3, 2], x[0] = x[::3, 2].round(), [0.0, -0.0, 1e-4, 1e9, np.inf, np.nan, 5e-324]
    expected = "".join("\t".join(map(repr, row)) + "\n" for row in x.tolist())
    assert matrix_bytes("x.tsv", np.asfortranarray(x), {}) == expected.encode()


@pytest.mark.parametrize("kind", ["csv", "tsv", "npy", "h5"])
@pytest.mark.parametrize("shape", [(70_000,), (300, 500), (9, 2), (300, 2)])
def test_streamed_rows_depend_on_neither_their_blocks_nor_the_kind_of_file(save, kind, shape):
    x = np.random.default_rng(0).normal(size=shape)
    assert write_rows(f"x.{kind}", kind, [x], "rows") == len(x)
    assert np.ravel(read(f"x.{kind}")[0]).tolist() == x.ravel().tolist()
    os.mkfifo("pipe")
    writer = threading.Thread(target=write_rows, args=["pipe", kind, np.array_split(x, 7), "rows"])
    writer.start()
    assert Path("pipe").read_bytes() == Path(f"x.{kind}").read_bytes()
    writer.join()


@pytest.mark.parametrize("count", [0, 1, 85, 86, 5000])
def test_hdf5_rows_of_any_number_open_in_h5py(save, count):
    x, names = np.arange(3.0 * count).reshape(count, 3), ("a", "b", "c")
    write_rows("x.h5", "h5", np.array_split(x, 7), "rows", names)
    with h5py.File("x.h5") as file:
        assert np.array_equal(file["rows"], x) and tuple(file["rows"].attrs["columns"]) == names
        assert file["rows"].chunks is None and file.attrs["format"] == "vqdesign"
