"""Time exact encoding and `--balance` with thousands of codewords, on embeddings.

Usage: python -m benchmarks.many_codewords [encode] [balance] [--sets NAME...] [-k K...]
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import faiss
import numpy as np

import vqdesign
from benchmarks.harness import Table
from benchmarks.workloads import load

Result = TypeVar("Result")

THREADS = 2
HELD_OUT = 20_000


def cases(asked: argparse.Namespace) -> Iterator[tuple[str, int, np.ndarray, np.ndarray]]:
    """Yield a set's name, a K, rows to train on, and held-out rows."""
    for name in asked.sets:
        rows = np.random.default_rng(0).permutation(load(name))
        for k in asked.k:
            yield name, k, rows[HELD_OUT:], rows[:HELD_OUT]


def least_time(call: Callable[[], Result], asked: argparse.Namespace) -> tuple[float, Result]:
    """Return the least time of up to three calls, stopping after two seconds."""
    clock, times = time.process_time if asked.cpu_time else time.perf_counter, list[float]()
    while len(times) < 3 and sum(times) < 2:
        start, result = clock(), call()
        times.append(clock() - start)
    return min(times), result


def encode(asked: argparse.Namespace) -> Table:
    """The codewords are a `draft` design, or a sample of the rows if those are too few for one."""
    columns = "set", "K", "ours, s", "faiss, s", "time ratio", "same index"
    table = Table(f"encode {HELD_OUT:,} held-out rows beside faiss's IndexFlatL2", *columns)
    for name, k, train, rows in cases(asked):
        codebook = train[:k]
        if len(train) >= 3 * k:
            codebook = vqdesign.design(train[: 32 * k], k, effort="draft", measure=False).codebook
        index = faiss.IndexFlatL2(rows.shape[1])
        index.add(codebook := codebook.astype(np.float32))
        vqdesign.encode(rows[:2000], codebook)  # compiles
        ours, found = least_time(
            partial(vqdesign.encode, rows, codebook, threads=asked.threads), asked
        )
        theirs, (_, labels) = least_time(partial(index.search, rows, 1), asked)
        same = float((found.ravel() == labels.ravel()).mean())
        table.row(name, k, ours, theirs, ours / theirs, same, met=ours <= theirs / 2)
    return table


def balance(asked: argparse.Namespace) -> Table:
    columns = "set", "K", "plain, s", "its largest cell", "time ratio", "held-out distortion ratio"
    table = Table(f"--balance 1.5 beside the plain design, at {asked.effort}", *columns)
    design = partial(vqdesign.design, effort=asked.effort, threads=asked.threads)
    for name, k, train, rows in cases(asked):
        if len(train) < 6 * k:
            continue
        design(train[:12_000], 1024, balance=1.2, effort="draft")  # compiles
        plain_time, plain = least_time(partial(design, train, k), asked)
        seconds, even = least_time(partial(design, train, k, balance=1.5), asked)
        loss = vqdesign.evaluate(rows, even).distortion / vqdesign.evaluate(rows, plain).distortion
        figures = plain_time, plain.report()["largest_cell"], seconds / plain_time, loss
        table.row(name, k, *figures, met=even.balanced and figures[2] <= 2 and loss <= 1.02)
    return table


def main() -> bool:
    parts = {"encode": encode, "balance": balance}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="encode, balance, or by default both")
    parser.add_argument("--sets", nargs="+", default=["sift128", "tokens384d", "tokens768d"])
    parser.add_argument("-k", nargs="+", type=int, default=[1024, 4096, 16_384, 65_536])
    parser.add_argument("--effort", default="fast", help="of the designs that are balanced")
    parser.add_argument("--threads", type=int, default=THREADS)
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy")
    asked = parser.parse_args()
    faiss.omp_set_num_threads(asked.threads)
    return any([parts[name](asked).missed for name in asked.parts or parts])  # noqa: C419


if __name__ == "__main__":
    sys.exit(main())
