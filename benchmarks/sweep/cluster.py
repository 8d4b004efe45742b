"""Streamed sets: beside peers, and beside the same rows held in memory.

The small sets are made to stream. The large ones are just past the size at which a set streams,
and the tenfold ones have ten times their rows.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import vqdesign
from benchmarks.cluster import in_passes, mixture
from benchmarks.peers import PEERS
from benchmarks.sweep.case import Case, command, script
from benchmarks.sweep.sets import rows
from benchmarks.workloads import FOLDER
from vqdesign.data.training import training_set
from vqdesign.formats.limits import held_rows

K = 256
CODES = {"product": {"split": 4}, "residual": {"residual": 2}}
_MINIBATCH = """
import numpy as np
from sklearn.cluster import MiniBatchKMeans
x = np.memmap({file!r}, "f4", "r").reshape(-1, {d})
model = MiniBatchKMeans({k}, random_state=0, compute_labels=False)
for start in range(0, len(x), 1 << 18):
    model.partial_fit(x[start : start + (1 << 18)])
np.savetxt("/dev/stdout", model.cluster_centers_, delimiter=",")
"""


def _held(function: Any, x: np.ndarray, *arguments: Any, **options: Any) -> Any:
    return function(training_set(x), *arguments, **options)


def _beside_held(feature: str, given: str, x: Any, loss: Any, *call: Any, **options: Any) -> Case:
    function, *arguments = call
    ours = partial(function, x if len(x) > held_rows(x.shape[1]) else in_passes(x), *arguments)
    theirs = partial(_held, function, x, *arguments, **options)
    return Case(feature, given, partial(ours, **options), "in memory", theirs, loss)


def _distortion(x: Any, found: Any) -> float:
    if isinstance(found, bytes):
        found = np.loadtxt(found.decode().splitlines(), delimiter=",", ndmin=2)
    return getattr(found, "distortion", None) or vqdesign.evaluate(x, found).distortion


def _minibatch(x: np.ndarray, k: int) -> np.ndarray:
    from sklearn.cluster import MiniBatchKMeans

    return MiniBatchKMeans(k, random_state=0, compute_labels=False).fit(x).cluster_centers_


def _search(x: np.ndarray, codebook: np.ndarray) -> float:
    import faiss

    return float(faiss.knn(x, codebook.astype(np.float32), 1)[0].mean())


def _wide(name: str, size: str) -> Iterator[Case]:
    x = rows(name, "large" if size == "small" else "tenfold")
    data = x if size == "large" else in_passes(x)
    given, loss = f"{name}, K = {K}", partial(_distortion, x)
    fast = partial(vqdesign.design, data, K, effort="fast")
    yield Case("design fast", given, fast, "faiss-all", partial(PEERS["faiss-all"](), x, K), loss)
    yield Case("design fast", given, fast, "MiniBatchKMeans", partial(_minibatch, x, K), loss)
    words = fast().codebook
    ours = partial(vqdesign.evaluate, data, words)
    yield Case("evaluate", given, ours, "faiss.knn", partial(_search, x, words))
    if size == "large":  # a small set streams only when made to
        for effort in ("fast", "normal"):
            yield _beside_held(
                f"design {effort}", given, x, loss, vqdesign.design, K, effort=effort
            )
        for kind, shape in CODES.items():
            yield _beside_held(kind, given, x, loss, vqdesign.design, K, effort="fast", **shape)
        for stage in ("estimate", "partition", "net", "reduce"):
            yield _beside_held(stage, given, x, None, getattr(vqdesign, stage), K)
    if name == "patches100d" and size == "small":  # at full size, each side takes a while
        call = vqdesign.certify, words, 0.5
        yield _beside_held("certify", given, x, lambda found: found.ratio, *call, effort="fast")


def _narrow(d: int, size: str) -> Iterator[Case]:
    n = held_rows(d) * (12 if size == "tenfold" else 1.2)
    file, given = mixture(FOLDER.resolve(), n, d, 8 if d == 1 else 4), f"mixture{d}d, K = {K}"
    if d == 1:
        x = np.fromfile(file).reshape(-1, d)
        yield _beside_held("design normal", given, x, partial(_distortion, x), vqdesign.design, K)
        return
    ours, data = command(f"design {file} --dim {d} -k {K} -q"), vqdesign.files(file, dim=d)
    theirs = script(_MINIBATCH.format(file=str(file), d=d, k=K))
    yield Case("$ design", given, ours, "MiniBatchKMeans", theirs, partial(_distortion, data))
    if size == "large":
        x = np.fromfile(file, np.float32).reshape(-1, d)
        yield _beside_held("design normal", given, x, partial(_distortion, x), vqdesign.design, K)


def cases(size: str) -> Iterator[Case]:
    if size != "tenfold":
        for name in ("patches100d", "embed768d"):
            yield from _wide(name, size)
    if size != "small":
        yield from _narrow(4, size)
    if size == "large":
        yield from _narrow(1, size)
