"""Starting the command, and reading and writing each format.

A reader's peer does the same job: it makes a matrix, and checks that its values are finite. A
writer's peer also waits for the disk.
"""

import compileall
import gzip
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.csv

import vqdesign
from benchmarks.sweep.case import Case, command, script
from benchmarks.sweep.sets import SIZES, rows
from vqdesign.formats.matrices import matrix_bytes
from vqdesign.formats.output import write_files
from vqdesign.formats.reading import read_vectors
from vqdesign.formats.row_output import write_rows

NAMES = "islands2d", "cepstra12d", "embed768d"
MOST_VALUES = 12_000_000

_FAISS = """
import faiss, numpy as np
x = {}
model = faiss.Kmeans(x.shape[1], 16)
model.train(x)
np.savetxt("theirs.csv", model.centroids, delimiter=",")
"""
_LOADS = {
    "x.npy": 'np.load("x.npy")',
    "x.csv": 'np.loadtxt("x.csv", np.float32, delimiter=",")',
    "x.h5": '__import__("h5py").File("x.h5")["train"][:]',
}


def _by_arrow(path: str, separator: str = ",") -> np.ndarray:
    names = pa.csv.ReadOptions(autogenerate_column_names=True)
    table = pa.csv.read_csv(path, names, pa.csv.ParseOptions(delimiter=separator))
    return np.column_stack([column.to_numpy() for column in table.columns])


def _by_h5py(path: str) -> np.ndarray:
    with h5py.File(path) as file:
        return file["train"][:]


def _fvecs(path: str) -> np.ndarray:
    values = np.fromfile(path, np.float32)
    return values.reshape(-1, 1 + values[:1].view(np.int32)[0])[:, 1:].copy()


def _arrow_csv(path: str, x: np.ndarray) -> None:
    table = pa.table(list(x.T), names=list(map(str, range(x.shape[1]))))
    pa.csv.write_csv(table, path, pa.csv.WriteOptions(include_header=False))


def _save_hdf5(path: str, x: np.ndarray, **options: str) -> None:
    with h5py.File(path, "w") as file:
        file.create_dataset("train", data=x, **options)


def _save_commented(path: str, x: np.ndarray) -> None:
    """As a logger writes: a remark before every thousand rows."""
    _arrow_csv(path, x)
    lines = Path(path).read_bytes().splitlines(keepends=True)
    runs = (b"".join(lines[start : start + 1000]) for start in range(0, len(lines), 1000))
    Path(path).write_bytes(b"".join(b"# the next run\n" + run for run in runs))


def _save_gzip(path: str, x: np.ndarray) -> None:
    _arrow_csv(path, x.round(3))
    Path(path).write_bytes(gzip.compress(Path(path).read_bytes(), 1))


def _save_fvecs(path: str, x: np.ndarray) -> None:
    np.insert(x.view(np.int32), 0, x.shape[1], axis=1).tofile(path)


# Each file's name, how to make it, and the peer that reads it. The last three are slow to make.
READERS: dict[str, tuple[Callable, str, Callable]] = {
    "17-digits.csv": (lambda path, x: _arrow_csv(path, x.astype(float)), "pyarrow", _by_arrow),
    "8-digits.csv": (_arrow_csv, "pyarrow", _by_arrow),
    "x.npy": (np.save, "numpy.load", np.load),
    "x.fvecs": (_save_fvecs, "numpy.fromfile", _fvecs),
    "x.h5": (_save_hdf5, "h5py", _by_h5py),
    "comments.csv": (_save_commented, "numpy.loadtxt", partial(np.loadtxt, delimiter=",")),
    "gzip.h5": (partial(_save_hdf5, compression="gzip"), "h5py", _by_h5py),
    "x.csv.gz": (_save_gzip, "pyarrow", _by_arrow),
    "aligned.txt": (partial(np.savetxt, fmt="%10.4f"), "numpy.loadtxt", np.loadtxt),
}
WRITERS: dict[str, tuple[str, Callable]] = {
    "csv": ("pyarrow", _arrow_csv),
    "npy": ("numpy.save", np.save),
    "h5": ("h5py", _save_hdf5),
}


def _checked(read: Callable, path: str) -> None:
    assert np.isfinite(read(path)).all()


def _settled(write: Callable, path: str, x: np.ndarray) -> None:
    write(f"new-{path}", x)
    with Path(f"new-{path}").open("rb") as file:
        os.fsync(file.fileno())
    Path(f"new-{path}").replace(path)


def _write_table(path: str, x: np.ndarray) -> None:
    write_files({path: matrix_bytes(path, x, {})})


def _formats(name: str, size: str) -> Iterator[Case]:
    x = rows(name, size)
    x = x[: MOST_VALUES // x.shape[1] // (10 if size == "large" else 1)]
    for path, (save, peer, read) in list(READERS.items())[: -3 if size == "tenfold" else None]:
        save(path, x)
        ours, theirs = partial(read_vectors, [path]), partial(_checked, read, path)
        yield Case(f"read {path}", name, ours, peer, theirs)
        Path(path).unlink()
    x = x.astype(np.float64)
    blocks = np.array_split(x, 1 + (x.size >> 20))
    for kind, (peer, write) in WRITERS.items():
        theirs = partial(_settled, write, f"theirs.{kind}", x)
        streamed = partial(write_rows, f"ours.{kind}", kind, blocks, "vectors")
        yield Case(f"write rows .{kind}", name, streamed, peer, theirs)
        if size != "tenfold":
            whole = partial(_write_table, f"ours.{kind}", x)
            yield Case(f"write a table .{kind}", name, whole, peer, theirs)


def _start_up() -> Iterator[Case]:
    compileall.compile_dir(Path(vqdesign.__file__).parent, quiet=1)  # as pip does
    x = rows("cepstra12d", "small")[:1000]
    np.save("x.npy", x)
    np.save("words.npy", x[:16])
    np.save("indices.npy", np.arange(1000) % 16)
    _arrow_csv("x.csv", x)
    _save_hdf5("x.h5", x)
    yield Case("$ --help", "", command("--help"), "import numpy", script("import numpy"))
    for path, load in _LOADS.items():
        ours, theirs = command(f"design {path} -k 16"), script(_FAISS.format(load))
        yield Case("$ design", f"1,000 rows, {path}", ours, "faiss script", theirs)
    by_numpy = "import numpy as np; np.savetxt('out.csv', np.load('words.npy'){}, delimiter=',')"
    ours = command("decode indices.npy --codebook words.npy -o out.csv")
    theirs = script(by_numpy.format("[np.load('indices.npy')]"))
    yield Case("$ decode", "1,000 rows", ours, "numpy script", theirs)
    ours, theirs = command("export words.npy -o out.csv"), script(by_numpy.format(""))
    yield Case("$ export", "16 codewords", ours, "numpy script", theirs)


def _pictures(size: str) -> Iterator[Case]:
    """A photograph, enlarged to 12 million pixels at the tenfold size."""
    from PIL import Image
    from skimage.data import astronaut

    side = round((12e6 * SIZES[size]) ** 0.5)
    photo = Image.fromarray(astronaut()).resize((side, side), Image.Resampling.BICUBIC)
    photo.save("x.png", compress_level=1)
    ours = partial(vqdesign.read_picture, "x.png", block=8)
    yield Case("read x.png in blocks", "photo", ours, "Pillow", lambda: Image.open("x.png").load())

    def by_us() -> str:
        picture = vqdesign.read_picture("x.png")
        palette = vqdesign.design(picture, 256, step=1)
        packed = vqdesign.encode(picture, palette, format="vqz")
        vqdesign.decode_picture(packed, palette, "ours.png")
        return "ours.png"

    def by_pillow() -> str:
        Image.open("x.png").quantize(256, dither=Image.Dither.NONE).save("theirs.png")
        return "theirs.png"

    def error(path: str) -> float:
        gaps = np.subtract(Image.open(path).convert("RGB"), photo, dtype=np.float32)
        return float(np.square(gaps).mean(dtype=float))

    yield Case("an indexed PNG", "photo", by_us, "Pillow's median cut", by_pillow, error)


def cases(size: str) -> Iterator[Case]:
    if size == "small":
        yield from _start_up()
    yield from _pictures(size)
    for name in NAMES:
        yield from _formats(name, size)
