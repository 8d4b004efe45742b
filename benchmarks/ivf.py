"""Spherical k-means and IVF-PQ training beside faiss's, measured on held-out rows.

Usage: python -m benchmarks.ivf [spherical] [coarse]
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import faiss
import numpy as np

import vqdesign
from benchmarks.harness import Table
from benchmarks.workloads import load
from vqdesign.data.sphere import unit_rows

THREADS = 2
SET = "embed384d"
QUERIES = 1000


def rows() -> tuple[np.ndarray, np.ndarray]:
    """Return the training rows and the held-out ones, which are every tenth, at length 1."""
    x = unit_rows(load(SET))
    return np.delete(x, np.s_[::10], axis=0), x[::10].copy()


def cpu_timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = call()
    return time.process_time() - start, result


def spherical() -> Table:
    x, held_out = rows()
    columns = "K", "trainer", "CPU s", "distortion", "held out"
    table = Table(f"Codewords of length 1 for {SET}", *columns)
    vqdesign.design(x[:3000], 16, cosine=True)

    def row(name: str, seconds: float, codebook: Any, rivals: list[float] | None = None) -> float:
        own, other = (vqdesign.evaluate(r, codebook, cosine=True).distortion for r in (x, held_out))
        met = None if rivals is None else own < min(rivals)
        table.row(len(codebook), name, seconds, f"{own:.5f}", f"{other:.5f}", met=met)
        return own

    for k in (64, 1024):
        means = faiss.Kmeans(x.shape[1], k, spherical=True, max_points_per_centroid=len(x))
        theirs = row("faiss", cpu_timed(partial(means.train, x))[0], means.centroids)
        for effort in ("draft", "fast", "normal"):
            design = partial(vqdesign.design, x, k, effort=effort, threads=THREADS)
            seconds, plain = cpu_timed(design)
            afterwards = row(f"{effort}, scaled afterwards", seconds, plain.codebook)
            seconds, found = cpu_timed(partial(design, cosine=True))
            row(effort, seconds, found.codebook, [afterwards] + [theirs] * (effort != "draft"))
    return table


def coarse() -> Table:
    x, held_out = (each.astype(np.float32) for each in rows())
    columns = "trainer", "CPU s", "held out", "recall@10, 16 lists"
    table = Table(f"IVF256,PQ48 for {SET}", *columns)
    queries = held_out[:QUERIES]
    truth = faiss.knn(queries, x, 10)[1]

    def row(name: str, seconds: float, index: Any, rival: float | None = None) -> float:
        gaps = held_out - index.sa_decode(index.sa_encode(held_out)).astype(float)
        distortion = float((gaps * gaps).sum(axis=1).mean())
        index.add(x)
        faiss.extract_index_ivf(index).nprobe = 16
        recall = (index.search(queries, 10)[1][:, :, None] == truth[:, None]).sum() / truth.size
        table.row(name, seconds, distortion, recall, met=rival and distortion < rival)
        return distortion

    index = faiss.index_factory(x.shape[1], "IVF256,PQ48np")
    theirs = row("faiss", cpu_timed(partial(index.train, x))[0], index)
    vqdesign.design(x[:3000], 256, coarse=16, split=48, effort="fast")
    for effort, cosine in (("fast", False), ("normal", False), ("fast", True)):
        options = {"coarse": 256, "split": 48, "effort": effort, "cosine": cosine}
        seconds, found = cpu_timed(partial(vqdesign.design, x, 256, threads=THREADS, **options))
        content = np.frombuffer(vqdesign.export(found, "faiss").contents[0], np.uint8)
        name, rival = (f"{effort}, cosine", None) if cosine else (effort, theirs)
        row(name, seconds, faiss.deserialize_index(content), rival)
    return table


if __name__ == "__main__":
    faiss.omp_set_num_threads(THREADS)
    parts = {part.__name__: part for part in (spherical, coarse)}
    sys.exit(any([parts[name]().missed for name in sys.argv[1:] or parts]))  # noqa: C419
