"""Time whole commands on the samples, and a small Python call, against the start-up targets.

    python -m benchmarks.startup [--wheel dist/NAME.whl] [--baseline FOLDER]

`make wheel` builds the wheel. FOLDER is a checkout of release 0.2.0, as from
`git worktree add FOLDER dc2cc70`. The table that needs either is left out without it.
"""

import argparse
import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from functools import partial
from pathlib import Path

import numpy as np

import vqdesign
from benchmarks.harness import Table

ROOT = Path(__file__).parents[1]
DESIGN = "design blocks.h5 -k 256 -o codebook.h5"
PROOF = "design colours.csv -k 16 --epsilon 0.05 -o colours16.csv"
# In this order, each finds the files that it reads.
COMMANDS = (
    DESIGN,
    f"{PROOF} --certificate proof.vqc",
    "verify colours.csv --certificate proof.vqc",
    "certify colours.csv --codebook colours16.csv --epsilon 0.1",
    "encode blocks.h5 --codebook codebook.h5 -o indices.npy",
    "decode indices.npy --codebook codebook.h5 -o decoded.npy",
    "evaluate blocks.h5 --codebook codebook.h5",
    "export codebook.h5 --format c -o codebook.h",
    "design blocks.h5 -k 16 --split 2 --residual 2 -o code.h5",
    "design --source gaussian --dim 2 -k 8",
    "curve colours.csv --sizes 2,4,8",
    *(f"{stage} colours.csv -k 16" for stage in ("estimate", "partition", "net", "reduce")),
    "metric kcenter colours.csv -k 16",
    "network channel colours.csv -k 8 --ber 0.01 -o channel.h5",
)
FAISS_SCRIPT = """
import faiss, h5py
with h5py.File("blocks.h5") as file:
    x = file["train"][:].astype("float32")
kmeans = faiss.Kmeans(x.shape[1], 256)
kmeans.train(x)
with h5py.File("faiss.h5", "w") as file:
    file["codebook"] = kmeans.centroids
"""


def seconds(folder: Path, source: Path, cache: Path, *arguments: str) -> float:
    """Time Python in `folder`, with the package from `source`."""
    settings = os.environ | {"PYTHONPATH": str(source), "NUMBA_CACHE_DIR": str(cache)}
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=settings, capture_output=True
    )
    if done.returncode:
        sys.exit(f"{' '.join(arguments)} failed:\n{done.stderr.decode()}")
    return time.perf_counter() - started


def runs(folder: Path, source: Path, command: str, count: int) -> list[float]:
    """Time `count` runs of a command, of which the first finds the cache empty."""
    with tempfile.TemporaryDirectory() as cache:
        arguments = "-m", "vqdesign", *command.split()
        return [seconds(folder, source, Path(cache), *arguments) for _ in range(count)]


def from_wheel(folder: Path, wheel: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(installed := folder / "installed")
    compileall.compile_dir(installed, quiet=1)
    table = Table("From the wheel, in seconds", "command", "first", "second", "ratio ≤ 1.2")
    for command in COMMANDS:
        first, second = np.min([runs(folder, installed, command, 2) for _ in range(5)], axis=0)
        table.row(f"`{command}`", first, second, first / second, met=first <= 1.2 * second)


def from_source(folder: Path, baseline: Path) -> None:
    compileall.compile_dir(baseline / "vqdesign", quiet=1)
    table = Table("A first run from source, in seconds", "command", "now", "0.2.0", "ratio ≤ 0.5")
    for command in (DESIGN, PROOF):
        sources = ROOT, baseline
        times = [[runs(folder, source, command, 1)[0] for source in sources] for _ in range(2)]
        ours, theirs = np.min(times, axis=0)
        table.row(f"`{command}`", ours, theirs, ours / theirs, met=ours <= theirs / 2)


def beside_faiss(folder: Path) -> None:
    table = Table("Warm, in seconds", "command", "vqdesign", "h5py and faiss", "ratio ≤ 2")
    ours = min(runs(folder, ROOT, DESIGN, 10)[1:])
    theirs = min(seconds(folder, folder, folder, "-c", FAISS_SCRIPT) for _ in range(9))
    table.row(f"`{DESIGN}`", ours, theirs, ours / theirs, met=ours <= 2 * theirs)


def beside_scikit_learn() -> None:
    from timeit import repeat

    from sklearn.cluster import KMeans

    columns = "rows", "effort", "vqdesign", "scikit-learn", "ratio ≤ 1", "ratio of distortions"
    table = Table("A Python call at K = 16, in milliseconds", *columns)
    for shape, effort in (((1000, 4), "normal"), ((1000, 4), "fast"), ((384, 1), "normal")):
        x = np.random.default_rng(0).normal(size=shape)
        design = partial(vqdesign.design, x, 16, effort=effort)
        fit = partial(KMeans(16, random_state=0).fit, x)
        ours, theirs = (1000 * min(repeat(call, number=1, repeat=50)) for call in (design, fit))
        quality = design().distortion / (fit().inertia_ / len(x))
        met = ours <= theirs if (shape, effort) == ((1000, 4), "normal") else None
        table.row("{:,} × {}".format(*shape), effort, ours, theirs, ours / theirs, quality, met=met)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--wheel", type=Path)
    parser.add_argument("--baseline", type=Path)
    asked = parser.parse_args()
    compileall.compile_dir(ROOT / "vqdesign", quiet=1)  # as pip does
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(ROOT / "sample_data", Path(scratch, "samples")))
        if asked.wheel:
            from_wheel(folder, asked.wheel)
        if asked.baseline:
            from_source(folder, asked.baseline.resolve())
        beside_faiss(folder)
    beside_scikit_learn()


if __name__ == "__main__":
    main()
