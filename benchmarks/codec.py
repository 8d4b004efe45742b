"""Time encoding, product and residual codes, whole commands and curves beside their peers.

Usage: python -m benchmarks.codec [encode] [product] [long] [residual] [lbg] [curve]
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import faiss
import numpy as np

import vqdesign
from benchmarks.harness import Table, timed
from benchmarks.workloads import load

THREADS = 2
ENCODINGS = [
    *[(name, 256) for name in ("weights1d", "pairs2d", "colours3d", "blocks4d", "subvec8d")],
    *[(name, 4096) for name in ("colours3d", "subvec8d")],
    *[(name, 1024) for name in ("subvec8d", "blocks16d")],
    *[(name, 512) for name in ("patches64d", "embed384d")],
]


def encode() -> Table:
    table = Table(
        "encode beside faiss's IndexFlatL2", "set", "K", "ours, s", "faiss, s", "speed-up"
    )
    for name, k in ENCODINGS:
        x = load(name)
        words = vqdesign.design(x[::8], k, effort="fast").codebook.astype(np.float32)
        index = faiss.IndexFlatL2(x.shape[1])
        index.add(words)
        vqdesign.encode(x[:5000], words)
        ours, _ = timed(lambda: vqdesign.encode(x, words, threads=THREADS))  # noqa: B023
        theirs, _ = timed(lambda: index.search(x, 1))  # noqa: B023
        table.row(name, k, ours, theirs, theirs / ours, met=theirs / ours >= 1 + (x.shape[1] <= 8))
    return table


def beside_faiss(title: str, quantizer: faiss.Quantizer, **options: int) -> Table:
    x = load("embed384d")
    table = Table(title, "trainer", "s", "distortion", "time ratio", "distortion ratio")
    their_time, _ = timed(lambda: quantizer.train(x), budget=1e-9)
    gaps = x - quantizer.decode(quantizer.compute_codes(x)).astype(float)
    theirs = float((gaps * gaps).sum(axis=1).mean())
    table.row("faiss", their_time, theirs, "", "")
    vqdesign.design(x[:2000], 16, **options)
    for effort in ("fast", "normal"):
        seconds, result = timed(
            lambda: vqdesign.design(x, 256, effort=effort, threads=THREADS, **options)  # noqa: B023
        )
        ratios = seconds / their_time, result.distortion / theirs
        met = ratios[0] <= 0.5 and ratios[1] < 1 if effort == "fast" else None
        table.row(effort, seconds, result.distortion, *ratios, met=met)
    return table


def product() -> Table:
    return beside_faiss("48 parts of 256", faiss.ProductQuantizer(384, 48, 8), split=48)


def long() -> Table:
    """faiss trains on 65,536 of the rows. `design` also encodes them all, for its report."""
    columns = "rows", "trainer", "CPU s", "÷ faiss's training", "÷ that and encoding", "distortion"
    table, tokens = (
        Table("4 parts of 256, on 32 columns of tokens384d", *columns),
        load("tokens384d"),
    )
    rows = np.vstack(np.hsplit(tokens[:, :128], 4)).astype(np.float32)
    vqdesign.design(rows[:200_000], 256, split=4, effort="fast")  # compiles
    faiss.omp_set_num_threads(1)
    for x, efforts in ((rows[: len(tokens)], ("fast", "normal")), (rows, ("fast",))):
        quantizer, started = faiss.ProductQuantizer(32, 4, 8), time.process_time()
        quantizer.train(x)
        training, codes = time.process_time() - started, quantizer.compute_codes(x)
        both = time.process_time() - started
        theirs = float(np.square(x - quantizer.decode(codes)).sum(axis=1, dtype=float).mean())
        table.row(len(x), "faiss", training, "", "", theirs)
        for effort in efforts:
            started = time.process_time()
            ours = vqdesign.design(x, 256, split=4, effort=effort, threads=1).distortion
            spent = time.process_time() - started
            met = spent <= both and ours < theirs if effort == "fast" else None
            table.row(len(x), effort, spent, spent / training, spent / both, ours, met=met)
    faiss.omp_set_num_threads(THREADS)
    return table


def residual() -> Table:
    quantizer = faiss.ResidualQuantizer(384, 4, 8)
    return beside_faiss("4 stages of 256", quantizer, residual=4, beam=quantizer.max_beam_size)


def lbg() -> Table:
    table = Table(
        "Whole commands on blocks16d, K = 256", "command", "s", "distortion", "time ratio"
    )
    program = shutil.which("lbg", path=f"/usr/libexec/sptk/bin{os.pathsep}{os.environ['PATH']}")
    if program is None:
        table.row("SPTK is not installed", "", "", "")
        return table
    x = load("blocks16d")

    def measured(command: list[str], given: bytes) -> tuple[float, bytes]:
        return timed(
            lambda: subprocess.run(command, input=given, capture_output=True, check=True).stdout, 3
        )

    their_time, words = measured([program, "-l", "16", "-e", "256"], x.tobytes())
    theirs = vqdesign.evaluate(x, np.frombuffer(words, np.float32).reshape(-1, 16)).distortion
    table.row("SPTK lbg", their_time, theirs, "")
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "codebook.npy")
        command = "-m vqdesign design - --dim 16 --dtype float32 -k 256 --effort fast"
        command += f" --threads {THREADS} -o"
        for _ in range(2):  # the first may compile
            seconds, _ = measured([sys.executable, *command.split(), str(output)], x.tobytes())
        ours = vqdesign.evaluate(x, output).distortion
    ratio = seconds / their_time
    table.row("design --effort fast", seconds, ours, ratio, met=ratio <= 0.1 and ours < theirs)
    return table


def curve() -> Table:
    columns = "set", "curve, s", "design, s", "ratio", "distortion at 64 ÷ design's"
    table, sizes = Table("curve over K = 2, 4, … 1024", *columns), [2**i for i in range(1, 11)]
    for name in ("weights1d", "pairs2d", "colours3d", "subvec8d", "blocks16d", "embed384d"):
        x = load(name)
        alone = vqdesign.design(x, 64).distortion
        one, _ = timed(lambda: vqdesign.design(x, 1024, threads=THREADS))  # noqa: B023
        whole, result = timed(lambda: vqdesign.curve(x, sizes, threads=THREADS))  # noqa: B023
        table.row(
            name, whole, one, whole / one, result.distortions[5] / alone, met=whole <= 2 * one
        )
    return table


if __name__ == "__main__":
    faiss.omp_set_num_threads(THREADS)
    parts = {part.__name__: part for part in (encode, product, long, residual, lbg, curve)}
    sys.exit(any([parts[name]().missed for name in sys.argv[1:] or parts]))  # noqa: C419
