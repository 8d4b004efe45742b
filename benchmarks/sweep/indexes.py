"""The steps to a search index: spherical, balanced and unmeasured k-means, IVF-PQ, and Parquet.

Losses are distortions on held-out rows.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import faiss
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.cluster import KMeans

import vqdesign
from benchmarks.peers import PEERS, faiss_index
from benchmarks.sweep.case import Case, command, script
from benchmarks.sweep.sets import distortion, held_out, rows

# The number of cells. The embeddings have a sixth as many rows as the other sets.
CELLS = {"small": 8, "large": 256, "tenfold": 1024}
PARTS = {"bands24d": 6, "patches100d": 10, "embed768d": 48}

_LOAD = """
import faiss, numpy as np, pyarrow as pa, pyarrow.parquet as pq
table = pq.read_table("x.parquet")
x = table["embedding"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
"""
_TRAIN = """
index = faiss.index_factory(x.shape[1], {factory!r})
index.train(x)
faiss.write_index(index, "theirs.faiss")
"""
_ASSIGN = """
squares, cells = faiss.knn(x, np.load("words.npy").astype("f4"), 1)
kept = {"id": table["id"], "index": cells[:, 0], "squared_error": squares[:, 0]}
pq.write_table(pa.table(kept), "theirs.parquet")
"""


def _codebook(x: np.ndarray, k: int, **options: Any) -> np.ndarray:
    return vqdesign.design(x, k, effort="fast", **options).codebook


def _spherical(x: np.ndarray, k: int) -> np.ndarray:
    x = x.copy()
    faiss.normalize_L2(x)
    model = faiss.Kmeans(x.shape[1], k, spherical=True, min_points_per_centroid=1)
    model.train(x)
    return model.centroids


def _cells(name: str, size: str) -> Iterator[Case]:
    x, k = rows(name, size), CELLS[size]
    given, loss = name, partial(distortion, held_out(name))

    def angles(codebook: np.ndarray) -> float:
        return vqdesign.evaluate(held_out(name), codebook, cosine=True).distortion

    ours = partial(_codebook, x, k, cosine=True)
    yield Case("design, cosine", given, ours, "faiss", partial(_spherical, x, k), angles)
    ours = partial(_codebook, x, k, measure=False)
    yield Case("design, unmeasured", given, ours, "faiss", partial(PEERS["faiss"](), x, k), loss)
    ours = partial(_codebook, x, k, balance=1.5)
    yield Case("design, balanced", given, ours, "faiss", partial(PEERS["faiss"](), x, k))
    ours, theirs = (
        partial(lambda kind: kind(16, random_state=0).fit(x).cluster_centers_, kind)
        for kind in (vqdesign.KMeans, KMeans)
    )
    yield Case("KMeans.fit, K = 16", given, ours, "sklearn", theirs, loss)


def _save_parquet(x: np.ndarray) -> None:
    lists = pa.FixedSizeListArray.from_arrays(x.ravel(), x.shape[1])
    pq.write_table(pa.table({"id": np.arange(len(x)), "embedding": lists}), "x.parquet")


def _inverted_file(name: str, size: str) -> Iterator[Case]:
    x, lists, parts = rows(name, size), CELLS[size], PARTS[name]
    bits = 4 if size == "small" else 8
    factory = f"IVF{lists},PQ{parts}x{bits}np"
    ours = partial(vqdesign.design, x, 2**bits, coarse=lists, split=parts, effort="fast")
    loss = partial(distortion, held_out(name))
    yield Case("design IVF-PQ", name, ours, "faiss", partial(faiss_index, x, factory), loss)

    _save_parquet(x)
    np.save("words.npy", x[:lists])
    options = f"--coarse {lists} -k {2**bits} --split {parts} --effort fast"
    ours = command(f"design x.parquet {options} -o code.h5 -q")
    theirs = script(_LOAD + _TRAIN.format(factory=factory))
    yield Case("$ design IVF-PQ", f"{name}, Parquet", ours, "faiss", theirs)
    ours = command("encode x.parquet --codebook words.npy --keep id --distances -o a.parquet -q")
    yield Case("$ encode --keep", f"{name}, Parquet", ours, "faiss", script(_LOAD + _ASSIGN))


def cases(size: str) -> Iterator[Case]:
    for name in PARTS:
        yield from _cells(name, size)
        yield from _inverted_file(name, size)
