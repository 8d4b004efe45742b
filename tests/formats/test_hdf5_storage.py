"""What HDF5 finds through other files, or makes up, is all there or refused."""

import gzip
import os
import resource
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from h5py import h5d, h5p, h5s, h5t

import vqdesign
from tests.support.reading import refusal, rows_of
from tests.support.streaming import blobs

X = np.random.default_rng(0).normal(100, 20, size=(12, 3))

pytestmark = pytest.mark.usefixtures("save")


def store(path, x, name="x", **settings):
    Path(path).parent.mkdir(exist_ok=True, parents=True)
    with h5py.File(path, "w") as file:
        file.create_dataset(name, data=x, **settings)


def virtual(path, sources, shape=X.shape, spare=0, sliced=False):
    layout, step = h5py.VirtualLayout((shape[0] + spare, shape[1]), "f8"), shape[0] // len(sources)
    for number, name in enumerate(sources):
        source = h5py.VirtualSource(name, "x", (step, shape[1]))
        layout[number * step : (number + 1) * step] = source[:step] if sliced else source
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("x", layout)
    return path


def two_parts(**settings):
    store("set/parts/a.h5", X[:6])
    store("set/parts/b.h5", X[6:])
    return virtual("set/all.h5", ["parts/a.h5", "parts/b.h5"], **settings)


def test_a_source_must_be_where_hdf5_looks():
    assert rows_of(two_parts()) == X.tolist()
    Path("set/parts/b.h5").rename("set/b.h5")
    assert "'parts/b.h5', which is missing; put it at set/parts/b.h5" in refusal("set/all.h5")
    Path("set/b.h5").rename("set/parts/b.h5")
    assert rows_of("set/all.h5") == X.tolist()


def test_a_source_with_an_absolute_name_may_move_with_its_file():
    store("set/a.h5", X)
    assert rows_of(virtual("set/all.h5", [str(Path("gone/a.h5").absolute())])) == X.tolist()


@pytest.mark.parametrize("sliced", [False, True])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: store(path, X[6:], "y"),
        lambda path: store(path, X[7:]),
        lambda path: store(path, None, shape=(6, 3), dtype="f8"),
        lambda path: Path(path).write_bytes(b"no HDF5"),
        lambda path: virtual(path, ["gone.h5"], (6, 3)),
        lambda path: virtual(path, ["b.h5"], (6, 3)),
    ],
)
def test_a_source_must_hold_its_values(spoil, sliced):
    path = two_parts(sliced=sliced)
    spoil("set/parts/b.h5")
    refusal(path)
    store("set/parts/b.h5", X[6:])
    assert rows_of(path) == X.tolist()


def test_every_value_needs_a_source():
    assert "no source for 3 of its values" in refusal(two_parts(spare=1))
    assert rows_of("set/parts/a.h5", "set/parts/b.h5") == X.tolist()


def test_links_and_nesting_lead_to_the_sources():
    Path("link.h5").symlink_to(two_parts())
    assert rows_of("link.h5") == rows_of(virtual("outer.h5", ["link.h5"])) == X.tolist()


def test_a_pipe_cannot_lead_to_other_files(save):
    with h5py.File("link.h5", "w") as file:
        file["train"], file["x"] = h5py.ExternalLink(two_parts(), "x"), X[:2]
    for path in ("link.h5", "set/all.h5"):
        assert "give the file itself" in refusal(
            save("x.gz", gzip.compress(Path(path).read_bytes()))
        )
        assert rows_of(path) == X.tolist()


@pytest.mark.parametrize("series", [False, True])
def test_a_mapping_may_have_no_end(series):
    settings, endless = h5p.create(h5p.DATASET_CREATE), (h5s.UNLIMITED, 3)
    for number in range(2):
        target, source = h5s.create_simple((0, 3), endless), h5s.create_simple((3, 3), endless)
        target.select_hyperslab((3 * number, 0), (h5s.UNLIMITED, 1), (6, 1), (3, 3))
        if series:
            store(f"{number}-0.h5", X[3 * number :][:3])
            store(f"{number}-1.h5", X[3 * number + 6 :][:3])
        else:
            source.select_hyperslab((0, 0), (1, 1), None, endless)
            store(f"{number}-0.h5", X.reshape(2, 2, 3, 3)[:, number].reshape(6, 3))
        settings.set_virtual(target, f"{number}-{'%b' if series else 0}.h5".encode(), b"x", source)
    with h5py.File("all.h5", "w") as file:
        h5d.create(file.id, b"x", h5t.IEEE_F64LE, h5s.create_simple((0, 3), endless), settings)
    assert rows_of("all.h5") == X.tolist()
    Path("1-0.h5").unlink()
    assert "'1-0.h5', which is missing" in refusal("all.h5")


def test_more_sources_than_can_be_open_are_refused():
    x = np.arange(1.0, 61)[:, None]
    for number, row in enumerate(x):
        store(f"{number}.h5", row[None])
    path = virtual("all.h5", [f"{number}.h5" for number in range(60)], x.shape)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len([*Path("/dev/fd").iterdir()]) + 20, limits[1]))
    try:
        assert "ulimit -n" in refusal(path)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert rows_of(path) == x.tolist()


def test_a_broken_link_is_not_passed_over():
    store("x.h5", X[:2], "test")
    with h5py.File("x.h5", "a") as file:
        file["data"] = h5py.ExternalLink("other.h5", "/")
    assert "'other.h5', which is missing" in refusal("x.h5")
    assert "'other.h5', which is missing" in refusal("x.h5", dataset="data/x")
    assert rows_of("x.h5", dataset="test") == X[:2].tolist()
    store("other.h5", X)
    assert "'data/x' (12 x 3)" in refusal("x.h5")
    assert rows_of("x.h5", dataset="data/x") == X.tolist()


def test_external_storage_must_be_whole(save):
    store("x.h5", X, external=[("a.bin", 8, 96), ("b.bin", 0, h5py.h5f.UNLIMITED)])
    assert rows_of("x.h5") == X.tolist()
    whole = Path("b.bin").read_bytes()
    save("b.bin", whole[:-8])
    assert "'b.bin', which is cut short" in refusal("x.h5")
    save("b.bin", whole)
    Path("raw").mkdir()
    for name in ("a.bin", "b.bin"):
        Path(name).rename(f"raw/{name}")
    assert "HDF5_EXTFILE_PREFIX" in refusal("x.h5")
    script = "from tests.support.reading import rows_of; print(rows_of('x.h5'))"
    settings = {"HDF5_EXTFILE_PREFIX": "raw", "PYTHONPATH": str(Path(__file__).parents[2])}
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | settings)
    assert printed.decode().strip() == str(X.tolist())


@pytest.mark.parametrize("settings", [{}, {"chunks": (5, 2), "compression": "gzip"}])
def test_parts_that_were_never_written_are_refused(settings):
    with h5py.File("x.h5", "w") as file:
        dataset = file.create_dataset("x", X.shape, "f8", **settings)
        if settings:
            dataset[:10] = X[:10]
        expected = dataset[...].tolist()
    assert "dataset[...] = dataset[...]" in refusal("x.h5")
    with h5py.File("x.h5", "a") as file:
        file["x"][...] = file["x"][...]
    assert rows_of("x.h5") == expected


@pytest.mark.parametrize("way", ["virtual", "link", "storage"])
def test_artifacts_are_not_used_once_a_source_has_changed(small, monkeypatch, way):
    monkeypatch.setenv("VQDESIGN_CHECKPOINT_SECONDS", "0")
    x = blobs(12_000, 2).astype("f8")
    if way == "virtual":
        virtual("all.h5", ["a"], x.shape)
    elif way == "storage":
        store("all.h5", x, external="a")
    else:
        with h5py.File("all.h5", "w") as file:
            file["x"] = h5py.ExternalLink("a", "x")
    for rows in (x, x + 1000):
        rows.tofile("a") if way == "storage" else store("a", rows)
        result = vqdesign.design(vqdesign.files("all.h5"), 1, artifacts="saved")
        fresh = vqdesign.design(vqdesign.files("all.h5"), 1)
        assert result.codebook.tolist() == fresh.codebook.tolist()
        assert result.codebook[0] == pytest.approx(rows.mean(axis=0), abs=10)
