"""`design` with thousands of codewords beside its peers, on embeddings, scored on held-out rows.

Usage: python -m benchmarks.large_k [peers] [memory] [--sets NAME...] [-k K...] [--efforts E...]

For AVX2 on a newer processor, set NUMBA_CPU_NAME=haswell, NUMBA_CPU_FEATURES=+avx,+avx2,+fma and
OPENBLAS_CORETYPE=Haswell.
"""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import vqdesign
from benchmarks.cluster import command
from benchmarks.harness import Table
from benchmarks.peers import PEERS
from benchmarks.workloads import FOLDER, LARGE, load

HELD_OUT, QUERIES, NEIGHBOURS, SCANNED = 10_000, 1000, 10, 0.01
LEAST_ROWS = 10  # to a codeword
# By effort: the peers that it must match in distortion, and the share of their time it may take.
TARGETS = {
    "draft": {"superkmeans": 1 / 2},
    "fast": {"qgkmeans": 1 / 4, "faiss": 1 / 4},
    "normal": {"qgkmeans": 1, "faiss": np.inf, "superkmeans": np.inf},
}
LONG_ROWS, LONG_D, LONG_K, MOST_MB = 5_000_000, 128, 65_536, 2000


class Score(NamedTuple):
    seconds: float
    distortion: float
    recall: float


class Case:
    """A set, split into training rows and held-out ones. The first of those are also queries."""

    def __init__(self, name: str, asked: argparse.Namespace) -> None:
        rows = np.random.default_rng(0).permutation(load(name))
        self.train, self.held_out, self.asked = rows[HELD_OUT:], rows[:HELD_OUT], asked
        self.truth = np.vstack(
            [
                self.ranks(queries, self.train).argpartition(NEIGHBOURS)[:, :NEIGHBOURS]
                for queries in np.split(rows[:QUERIES], 10)
            ]
        )

    @staticmethod
    def ranks(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return the squared distances, less each query's own squared length."""
        return np.einsum("ij,ij->i", points, points) - 2 * queries @ points.T

    def recall(self, codebook: np.ndarray) -> float:
        """Return the share of true neighbours that an IVF index finds in SCANNED of the rows.

        It scans cells from the nearest on. A cell that it scans in part counts in proportion.
        """
        labels = vqdesign.encode(self.train, codebook).ravel()
        sizes = np.bincount(labels, minlength=len(codebook))
        order = self.ranks(self.held_out[:QUERIES], codebook.astype(np.float32)).argsort(axis=1)
        before = np.empty_like(order)
        np.put_along_axis(before, order, np.cumsum(sizes[order], axis=1) - sizes[order], axis=1)
        cells = labels[self.truth]
        room = SCANNED * len(labels) - np.take_along_axis(before, cells, axis=1)
        return float(np.clip(room / sizes[cells], 0, 1).mean())

    def score(self, fit: Callable[[], np.ndarray], recall: bool) -> Score:
        """The time is the least of up to three calls, stopping after a second."""
        clock, times = (
            time.process_time if self.asked.cpu_time else time.perf_counter,
            list[float](),
        )
        with threadpool_limits(self.asked.threads):
            while len(times) < 3 and sum(times) < 1:
                start, codebook = clock(), np.asarray(fit())
                times.append(clock() - start)
        distortion = vqdesign.evaluate(self.held_out, codebook).distortion
        return Score(min(times), distortion, self.recall(codebook) if recall else np.nan)

    def ours(self, k: int, effort: str) -> np.ndarray:
        options = {"measure": effort == "normal", "threads": self.asked.threads}
        return vqdesign.design(self.train, k, effort=effort, **options).codebook


def peers(asked: argparse.Namespace) -> Table:
    """`fast` must also have the recall of each peer. `draft` and `fast` run with --no-measure."""
    columns = "set", "K", "effort", "s", "distortion", "peer", "time ÷ its", "distortion ÷ its"
    table = Table("Large codebooks", *columns, "recall@10", "its")
    for name in asked.sets:
        case = Case(name, asked)
        vqdesign.design(case.train, 1024, effort="draft", measure=False)  # compiles
        for k in (k for k in asked.k if len(case.train) >= LEAST_ROWS * k):
            theirs: dict[str, Score] = {}
            for effort in asked.efforts:
                own = case.score(partial(case.ours, k, effort), effort == "fast")
                more = {"superkmeans": None} if effort == "fast" else {}
                for peer, share in (TARGETS[effort] | more).items():
                    if peer in asked.without:
                        continue
                    if peer not in theirs:
                        fit = partial(PEERS[peer](), case.train, k)
                        theirs[peer] = case.score(fit, "fast" in asked.efforts)
                    other = theirs[peer]
                    slower, worse = own.seconds / other.seconds, own.distortion / other.distortion
                    met = share is None or (slower <= share and worse <= 1)
                    met &= effort != "fast" or own.recall >= other.recall
                    recalls = (own.recall, other.recall) if effort == "fast" else ("", "")
                    table.row(name, k, effort, *own[:2], peer, slower, worse, *recalls, met=met)
    return table


def long_set(rows: int) -> Path:
    """Return a Parquet file of a mixture of 10,000 Gaussians, in 100 groups."""
    import pyarrow as pa
    from pyarrow import parquet

    path, draws = FOLDER / f"mixture-{rows}x{LONG_D}.parquet", np.random.default_rng(0)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        groups, own = 2 * draws.normal(size=(100, 1, LONG_D)), draws.normal(size=(100, 100, LONG_D))
        centres = (groups + own).reshape(-1, LONG_D).astype(np.float32)
        schema = pa.schema({"embedding": pa.list_(pa.float32(), LONG_D)})
        plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
        with parquet.ParquetWriter(part := path.with_suffix(".part"), schema, **plain) as file:
            for start in range(0, rows, 50_000):
                x = centres[draws.integers(len(centres), size=min(50_000, rows - start))]
                x += draws.standard_normal(x.shape, np.float32)
                file.write(
                    pa.table([pa.FixedSizeListArray.from_arrays(x.ravel(), LONG_D)], schema=schema)
                )
        part.rename(path)
    return path


def memory(asked: argparse.Namespace) -> Table:
    columns = "rows", "effort", "seconds", "seconds ÷ a fifth's", "MB", "distortion"
    table = Table(f"From Parquet, d = {LONG_D}, K = {LONG_K:,}: near linear, under 2 GB", *columns)
    for effort in asked.efforts:
        fifth = 0.0
        for rows in (LONG_ROWS // 5, LONG_ROWS):
            options = "-k", LONG_K, "--effort", effort, *["--no-measure"] * (effort != "normal")
            report, peak, _ = command(long_set(rows), *options, "--threads", asked.threads)
            fifth = fifth or report["seconds"]
            growth = report["seconds"] / fifth
            distortion = report["distortion"] or report["distortion_upper_bound"]
            met = peak < MOST_MB and growth <= 6
            table.row(rows, effort, report["seconds"], growth, peak, distortion, met=met)
    return table


def main() -> bool:
    parts = {"peers": peers, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="peers, memory, or by default both")
    parser.add_argument("--sets", nargs="+", default=[*LARGE])
    parser.add_argument("-k", nargs="+", type=int, default=[1024, 4096, 16_384, 65_536])
    parser.add_argument("--efforts", nargs="+", default=[*TARGETS], choices=[*TARGETS])
    parser.add_argument("--without", nargs="+", default=[], help="peers; faiss takes minutes")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy")
    asked = parser.parse_args()
    return any([parts[name](asked).missed for name in asked.parts or parts])  # noqa: C419


if __name__ == "__main__":
    sys.exit(main())
