"""Compare rotated and additive codes with faiss's PQ, OPQ and LSQ, on held-out rows.

Usage: python -m benchmarks.additive [rotate[:SET]] [additive] ...

Each trains on 50,000 rows and is measured on 20,000 others. All run on one thread, and the seconds
are the processor's. OPQ and LSQ take minutes.
"""

import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import faiss
import numpy as np

import vqdesign
from benchmarks.harness import Table
from benchmarks.workloads import load

PARTS = {"sift128": 8, "tokens384d": 48, "blocks16d": 4}


class Figures(NamedTuple):
    training: float
    encoding: float
    distortion: float


def rows(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the training rows and the held-out ones."""
    x = load(name)
    order = np.random.default_rng(0).permutation(len(x))
    return x[order[:50_000]], x[order[50_000:70_000]]


def measure(name: str, train: Callable[[np.ndarray], tuple[Callable, Callable]]) -> Figures:
    """`train` returns an encoder and a decoder."""
    x, held_out = rows(name)
    started = time.process_time()
    encode, decode = train(x)
    trained = time.process_time()
    indices = encode(held_out)
    encoded = time.process_time()
    error = np.square(held_out.astype(float) - decode(indices)).sum(axis=1).mean()
    return Figures(trained - started, encoded - trained, float(error))


def theirs(name: str, factory: str) -> Figures:
    def train(x: np.ndarray) -> tuple[Callable, Callable]:
        index = faiss.index_factory(x.shape[1], factory)
        index.train(x)
        return index.sa_encode, index.sa_decode

    return measure(name, train)


def ours(name: str, **options: object) -> Figures:
    def train(x: np.ndarray, k: int = 256) -> tuple[Callable, Callable]:
        code = vqdesign.design(x, k, threads=1, **options).code
        return (
            lambda x: vqdesign.encode(x, code, threads=1),
            lambda indices: vqdesign.decode(indices, code),
        )

    train(rows(name)[0][:2000], 64)  # compiles
    return measure(name, train)


def rotate(name: str) -> Table:
    parts = PARTS[name]
    table = Table(f"{name} in {parts} bytes", "code", "training, s", "encoding, s", "distortion")
    # "np" turns off the reordering of the codewords, which only Hamming filters need.
    table.row("faiss PQ", *(pq := theirs(name, f"PQ{parts}np")))
    table.row("faiss OPQ", *(opq := theirs(name, f"OPQ{parts},PQ{parts}np")))
    own = ours(name, split=parts, rotate=True)
    met = own.distortion <= min(pq.distortion, opq.distortion) and own.training <= opq.training / 10
    table.row(f"--split {parts} --rotate", *own, met=met)
    return table


def additive(name: str) -> Table:
    table = Table(f"{name} in 8 bytes", "code", "training, s", "encoding, s", "distortion")
    table.row("faiss LSQ", *(lsq := theirs(name, "LSQ8x8")))
    own = ours(name, residual=8, beam=32)
    limits = lsq.training / 5, lsq.encoding / 2, lsq.distortion
    table.row("--residual 8 --beam 32", *own, met=all(np.less_equal(own, limits)))
    return table


if __name__ == "__main__":
    faiss.omp_set_num_threads(1)
    missed = 0
    for case in sys.argv[1:] or ["rotate", "additive"]:
        part, _, name = case.partition(":")
        run, names = {"rotate": (rotate, PARTS), "additive": (additive, ["sift128"])}[part]
        missed += sum(run(name).missed for name in ([name] if name else names))
    sys.exit(bool(missed))
