import errno
import gzip
import os
import pickle
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

from tests.support.reading import read, refusal, rows_of
from vqdesign.formats import table
from vqdesign.formats.reading import read_vectors

pytestmark = pytest.mark.filterwarnings("ignore:serializing objects", "ignore:Writing an empty")

X = np.random.default_rng(0).normal(100, 20, size=(50, 3))


@pytest.fixture(autouse=True)
def several_pieces(save, monkeypatch):
    monkeypatch.setattr(table, "PIECE_VALUES", 28)


def hdf5(datasets, attributes=(), **settings):
    with h5py.File("x.h5", "w") as file:
        for name, data in datasets.items():
            file.create_dataset(name, data=data, **settings)
        file.attrs.update(attributes)
    return "x.h5"


def matlab(**variables):
    """Lay `variables` out as MATLAB 7.3 does: behind a header, with their axes reversed."""
    with h5py.File("x.mat", "w", userblock_size=512) as file:
        for name, value in variables.items():
            file[name] = np.transpose(value)
            file[name].attrs["MATLAB_class"] = np.bytes_("char" if name == "title" else "double")
        file["#refs#/a"] = X
    with Path("x.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    return "x.mat"


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "i1", "u1", "u8", "?"])
@pytest.mark.parametrize("settings", [{}, {"chunks": (7, 1), "compression": "gzip"}])
def test_any_real_type_is_kept(dtype, settings):
    x = X.astype(dtype)
    rows = read_vectors([hdf5({"in/a/group": x}, **settings)]).rows
    assert rows.tolist() == x.tolist() and rows.dtype == x.dtype.newbyteorder("=")


def test_the_default_dataset_is_train_or_the_only_matrix(save):
    assert rows_of(hdf5({"train": X, "test": X[:2], "neighbors": X[:2]})) == X.tolist()
    assert rows_of(hdf5({"x": X, "labels": X[:, 0], "rate": 8000, "by": "me"})) == X.tolist()
    assert rows_of(save("x.h5.gz", gzip.compress(Path("x.h5").read_bytes()))) == X.tolist()
    assert rows_of(hdf5({"signal": X[:, 0]})) == X[:, :1].tolist()
    assert "'a' (50 x 3), 'b' (2 x 3); choose one with --dataset" in refusal(
        hdf5({"a": X, "b": X[:2]})
    )
    assert rows_of("x.h5", dataset="/b") == X[:2].tolist()
    assert "no dataset 'c'; it holds 'a'" in refusal("x.h5", dataset="c")


def test_links_are_followed():
    with h5py.File(hdf5({"a": X}), "a") as file:
        file["b"] = h5py.SoftLink("/a")
    assert rows_of("x.h5") == X.tolist()
    with h5py.File("x.h5", "a") as file:
        file["train"], file["test"] = h5py.SoftLink("/a"), X[:2]
    assert rows_of("x.h5") == X.tolist()


@pytest.mark.parametrize("shape", [(50,), (50, 1), (1, 50)])
def test_weights_are_a_dataset_or_a_column(shape):
    weights = np.arange(50)
    assert read(hdf5({"x": X, "w": weights.reshape(shape)}), weights="w")[:2] == (
        X.tolist(),
        [*weights],
    )
    assert read(hdf5({"x": X}), weights="3")[:2] == (X[:, :2].tolist(), X[:, 2].tolist())
    assert "no dataset 'w'" in refusal("x.h5", weights="w")
    assert "each of its 50 rows" in refusal(hdf5({"x": X, "w": weights[1:]}), weights="w")
    assert "row 41: the weight -1" in refusal(hdf5({"x": X, "w": 39 - weights}), weights="w")


def test_ann_benchmarks_that_are_not_euclidean():
    assert "angular" in read(hdf5({"train": X}, {"distance": "angular"}))[2]
    assert "sparse" in refusal(hdf5({"train": [1, 2], "size_train": [2]}, {"type": "sparse"}))


def test_matlab_axes_are_turned_back():
    square = [[0, 0], [0, 2], [10, 0], [10, 2]]
    assert rows_of(matlab(x=square, title=[[104, 105]], rate=[[8000]])) == square
    assert read(matlab(x=X, w=X[:, :1]), weights="w")[:2] == (X.tolist(), X[:, 0].tolist())
    for signal in (X[:, :1], X[:, :1].T):
        assert rows_of(matlab(signal=signal)) == X[:, :1].tolist()
    assert rows_of(matlab(x=X.reshape(5, 10, 3)), dim=3) == X.tolist()


FRAME = pd.DataFrame(
    {"a": X[:, 0], "n": np.arange(50) * 2, "é": X[:, 1], "f": X[:, 2].astype("f4")}
)


@pytest.mark.parametrize(
    "settings",
    [{}, {"format": "table"}, {"format": "table", "data_columns": ["n"], "complevel": 1}],
    ids=str,
)
def test_pandas_frames_keep_their_columns_in_order(monkeypatch, settings):
    times = pd.date_range("2024", periods=50)
    FRAME.assign(kind="text", at=times).set_axis(times).to_hdf("a.h5", key="a/frame", **settings)
    FRAME.set_axis([3, 1, 0, 7], axis=1).to_hdf("b.h5", key="b", format=settings.get("format"))
    FRAME["a"].to_hdf("c.h5", key="c", format=settings.get("format"))
    FRAME.set_index(["n", "f"]).to_hdf("d.h5", key="d", format=settings.get("format"))
    monkeypatch.delattr(pickle, "loads")
    rows, _, notes = read("a.h5")
    assert rows == FRAME.to_numpy().tolist() == rows_of("b.h5")
    assert "('kind')" in notes and "('at')" in notes
    assert read("a.h5", columns="é,a", weights="n")[:2] == (
        X[:, 1::-1].tolist(),
        [*range(0, 100, 2)],
    )
    assert rows_of("c.h5") == X[:, :1].tolist()
    assert rows_of("d.h5") == X[:, :2].tolist()


@pytest.mark.parametrize("layout", ["fixed", "table"])
def test_an_empty_frame_is_refused(layout):
    FRAME[:0].to_hdf("x.h5", key="x", format=layout)
    refusal("x.h5")


def test_a_missing_filter_is_named():
    pd.DataFrame(np.zeros((1000, 3))).to_hdf("x.h5", key="x", complib="blosc", complevel=5)
    # A new process, since importing netCDF4 gives this one the plugin.
    script = "from tests.support.reading import refusal; print(refusal('x.h5'))"
    settings = {"HDF5_PLUGIN_PATH": "none", "PYTHONPATH": str(Path(__file__).parents[2])}
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | settings)
    assert b"blosc" in printed


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (X + 1j, "complex"),
        (X[:0], "no vectors"),
        (["a", "b"], "no dense array"),
        (np.where(X[30, 1] == X, np.inf, X), "dataset 'x', row 31, column 2: inf"),
    ],
    ids=range(4),
)
def test_bad_datasets(data, cause):
    assert cause in refusal(hdf5({"x": data}))


def test_a_cut_file_is_refused(save):
    assert "truncated" in refusal(save("cut.h5", Path(hdf5({"x": X})).read_bytes()[:-100]))


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOTSUP, errno.EINVAL, errno.EIO, 45, 524])
def test_a_file_system_without_locks(monkeypatch, code):
    path, real = hdf5({"x": X}), h5py.File

    def open_without_locks(*arguments, locking=None, **settings):
        if locking is not False:
            raise OSError(code, "unable to lock file")
        return real(*arguments, locking=locking, **settings)

    monkeypatch.setattr(h5py, "File", open_without_locks)
    assert rows_of(path) == X.tolist()


@pytest.mark.skipif("HDF5_USE_FILE_LOCKING" in os.environ, reason="locking is overridden")
def test_a_live_writer_is_named():
    script = (
        "import h5py, sys; f = h5py.File(sys.argv[1], 'a'); print(flush=True); sys.stdin.read()"
    )
    command = [sys.executable, "-c", script, hdf5({"x": X})]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        assert "another program is writing" in refusal("x.h5")


def test_odd_links_names_and_attributes_do_not_hide_the_matrix():
    with h5py.File("x.h5", "w") as file:
        file[b"mesur\xe9"] = X
        file["loop"], file["lost"] = h5py.SoftLink("/loop"), h5py.SoftLink("/nothing")
        file.attrs["format"] = "vqdesign"
    assert rows_of("x.h5") == X.tolist()


def test_netcdf_values_are_unpacked_and_missing_ones_refused():
    with h5py.File(hdf5({"x": np.int16([[2, 4], [6, 8]]), "w": np.int8([2, 4])}), "r+") as file:
        file["x"].attrs.update(scale_factor=[0.5], add_offset=[100.0], _FillValue=[-999])
        file["w"].attrs.update(scale_factor=0.25)
    rows, weights, notes = read("x.h5", weights="w")
    assert (rows, weights) == ([[101, 102], [103, 104]], [0.5, 1])
    assert "scale_factor and add_offset" in notes
    with h5py.File("x.h5", "r+") as file:
        file["x"][1, 0] = -999
    assert "row 2, column 1: is missing" in refusal("x.h5")
