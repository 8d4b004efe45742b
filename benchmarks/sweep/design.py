"""`design` and its stages."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import vqdesign
from benchmarks.peers import PEERS
from benchmarks.sweep.case import Case, command, script
from benchmarks.sweep.sets import SETS, distortion, path, rows

SIZES = {"small": (2, 16), "large": (2, 32, 1024), "tenfold": (2, 32, 1024)}
# superkmeans 0.2.0, the only peer quick enough for these, corrupts the heap on islands2d at 65,536.
HUGE = {"tails1d": 65_536, "islands2d": 16_384, "pixels5d": 16_384, "cepstra12d": 8192}
RIVALS = {"draft": ("faiss", "superkmeans"), "fast": ("faiss-all",), "normal": ("sklearn",)}
# Rows × K × (d + 8), beyond which a peer takes minutes.
MOST_WORK = {"faiss": 2e10, "faiss-all": 4e9, "superkmeans": 3e11, "sklearn": 2e9}

_FAISS = """
import faiss, numpy as np
x = np.load({file!r})
model = faiss.Kmeans(x.shape[1], {k}, max_points_per_centroid=2**30)
model.train(x)
np.save("theirs.npy", model.centroids)
"""


def _codebook(x: np.ndarray, k: int, effort: str) -> np.ndarray:
    return vqdesign.design(x, k, effort=effort).codebook


def _designs(name: str, size: str) -> Iterator[Case]:
    x = rows(name, size)
    huge = (HUGE[name],) if name in HUGE and size != "small" else ()
    for k in SIZES[size] + huge:
        for effort, peers in RIVALS.items():
            for peer in peers:
                trained = min(len(x), 256 * k) if peer == "faiss" else len(x)
                if trained * k * (x.shape[1] + 8) <= MOST_WORK[peer]:
                    ours, theirs = partial(_codebook, x, k, effort), partial(PEERS[peer](), x, k)
                    given, loss = f"{name}, K = {k}", partial(distortion, x)
                    yield Case(f"design {effort}", given, ours, peer, theirs, loss)


def _stages(name: str, size: str) -> Iterator[Case]:
    x, file, k = rows(name, size), str(path(name, size)), 16
    whole = partial(PEERS["faiss-all"](), x, k)
    by_script = script(_FAISS.format(file=file, k=k))
    for stage in ("estimate", "partition", "net", "reduce"):
        ours = partial(getattr(vqdesign, stage), x, k)
        yield Case(stage, f"{name}, K = {k}", ours, "faiss-all", whole)
    for stage in ("estimate", "partition", "net", "reduce", "design"):
        ours = command(f"{stage} {file} -k {k} -q")
        yield Case(f"$ {stage}", f"{name}, K = {k}", ours, "faiss-all", by_script)


def cases(size: str) -> Iterator[Case]:
    for name in SETS:
        yield from _designs(name, size)
    for name in ("islands2d", "bands24d"):
        yield from _stages(name, size)
