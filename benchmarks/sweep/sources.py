"""Continuous sources. A source has no rows, so the sizes here raise K instead.

The peers draw samples with numpy. A design's peer is default faiss on the 256 rows for each
codeword that it would keep. It then reports its distortion, as we do, from 2¹⁸ fresh rows, which
is good to about 0.2%.
"""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import vqdesign
from benchmarks.peers import PEERS
from benchmarks.sweep.case import Case, command, script
from vqdesign.codes.code import Code
from vqdesign.codes.tables import compose
from vqdesign.spec import Structure

SOURCES = [
    ("laplacian", 1),
    ("mixture", 2),
    ("gauss-markov:0.5", 3),
    ("gaussian", 4),
    ("uniform", 5),
    ("mixture", 12),
    ("gauss-markov:0.9", 24),
    ("laplacian", 100),
    ("gauss-markov:0.9", 256),
]
SIZES = {"small": 8, "large": 256, "tenfold": 2560}
MEASURED = 1 << 18

_FAISS = """
import faiss, numpy as np
draw = lambda n: np.random.default_rng(n).standard_normal((n, {d}), "f4")
model = faiss.Kmeans({d}, {k})
model.train(draw(256 * {k}))
np.save("theirs.npy", model.centroids)
print(model.assign(draw(1 << 18))[0].mean())
"""


def _mixture(d: int) -> dict:
    """Twelve turned components of unequal weights and widths."""
    random = np.random.default_rng(d)
    roots = random.normal(size=(12, d, d)) * random.uniform(0.1, 1, (12, 1, 1)) / np.sqrt(d)
    return {
        "weights": random.dirichlet(np.ones(12)),
        "means": random.normal(0, 3, (12, d)),
        "covariances": roots @ roots.transpose(0, 2, 1) + 0.01 * np.eye(d),
    }


def _source(name: str, d: int):
    """A new one for each call, as a source remembers its last measurements."""
    return vqdesign.source(_mixture(d) if name == "mixture" else name, d)


def _draw(name: str, d: int, n: int) -> np.ndarray:
    random = np.random.default_rng(n)
    if name == "uniform":
        return random.random((n, d), "f4")
    if name == "laplacian":
        return random.laplace(0, 0.5**0.5, (n, d)).astype("f4")
    x = random.standard_normal((n, d), "f4")
    if name == "mixture":
        weights, means, covariances = _mixture(d).values()
        pieces = np.split(x, np.cumsum(random.multinomial(n, weights))[:-1])
        for piece, mean, covariance in zip(pieces, means, covariances, strict=True):
            piece[:] = mean + piece @ np.linalg.cholesky(covariance).T
    elif name != "gaussian":
        lags = np.abs(np.arange(d)[:, None] - np.arange(d))
        x = x @ np.linalg.cholesky(float(name.partition(":")[2]) ** lags).T.astype("f4")
    return x


def _sampled(name: str, d: int, words: np.ndarray) -> float:
    import faiss

    return float(faiss.knn(_draw(name, d, MEASURED), words.astype("f4"), 1)[0].mean())


def _by_faiss(name: str, d: int, k: int) -> np.ndarray:
    words = PEERS["faiss"]()(_draw(name, d, 256 * k), k)
    _sampled(name, d, words)
    return words


def _design(name: str, d: int, k: int, effort: str, **layout):
    return vqdesign.design(_source(name, d), k, effort=effort, **layout).codebook


def _distortion(name: str, d: int, words) -> float:
    return vqdesign.evaluate(_source(name, d), words).distortion


def _plain(name: str, d: int, k: int) -> Iterator[Case]:
    given, loss = f"{name}, d = {d}, K = {k}", partial(_distortion, name, d)
    for effort in ("fast", "normal"):
        ours, theirs = partial(_design, name, d, k, effort), partial(_by_faiss, name, d, k)
        if effort == "fast" or k <= 256:
            yield Case(f"design {effort}", given, ours, "faiss", theirs, loss)
    words = _draw(name, d, k) / 2
    yield Case("evaluate", given, partial(loss, words), "faiss", partial(_sampled, name, d, words))


def _stages(name: str, d: int, k: int) -> Iterator[Case]:
    given, theirs = f"{name}, d = {d}, K = {k}", partial(_by_faiss, name, d, k)
    for stage in ("estimate", "partition", "net", "reduce"):
        ours = partial(getattr(vqdesign, stage), _source(name, d), k)
        yield Case(stage, given, ours, "faiss", theirs)
    sizes = [k // 4, k // 2, k]
    yield Case(
        "curve",
        given,
        lambda: vqdesign.curve(_source(name, d), sizes, effort="fast").codebooks,
        "faiss",
        lambda: [_by_faiss(name, d, size) for size in sizes],
        lambda books: sum(_distortion(name, d, words) for words in books),
    )


def _proofs(name: str, d: int, k: int) -> Iterator[Case]:
    """No tool proves such a bound. The baseline is faiss on all of 10⁶ samples."""
    given, words, made = f"{name}, d = {d}, K = {k}", _design(name, d, k, "fast"), []

    def certify():
        made[:] = [vqdesign.certify(_source(name, d), words, 0.15)]
        return made[0]

    def verify():
        return vqdesign.verify(_source(name, d), made[0].certificate)

    def theirs():
        return PEERS["faiss-all"]()(_draw(name, d, 1_000_000), k)

    for call in (certify, verify):
        yield Case(
            call.__name__, given, call, "faiss-all", theirs, None, lambda r: f"{r.ratio:.3f}"
        )


def _product(name: str, d: int, k: int, parts: int) -> Case:
    def theirs() -> Code:
        columns = np.hsplit(_draw(name, d, 256 * k), parts)
        tables = [PEERS["faiss"]()(np.ascontiguousarray(own), k) for own in columns]
        for table in tables:
            _sampled(name, d // parts, table)
        return compose([table.astype(float) for table in tables], Structure())

    ours, loss = partial(_design, name, d, k, "fast", split=parts), partial(_distortion, name, d)
    return Case("design fast --split", f"{name}, d = {d}, K = {k}", ours, "faiss", theirs, loss)


def _remote(name: str, d: int, k: int) -> Case:
    """The peer fits a linear estimate to samples, and runs faiss on the estimates."""

    def noisy(n: int) -> tuple[np.ndarray, np.ndarray]:
        x = _draw(name, d, n)
        return x + 0.5 * np.random.default_rng(1).standard_normal(x.shape, "f4"), x

    def theirs() -> float:
        (seen, x), (fresh, clean) = noisy(max(256 * k, 1 << 14)), noisy(MEASURED)
        mean = x.mean(axis=0)
        slopes = np.linalg.solve((seen - mean).T @ (seen - mean), (seen - mean).T @ (x - mean))
        words = PEERS["faiss"]()((seen - mean) @ slopes, k)
        chosen = words[vqdesign.encode((fresh - mean) @ slopes, words)]
        return float(np.square(clean - mean - chosen).sum(axis=1).mean(dtype=float))

    def ours() -> float:
        return vqdesign.remote(_source(name, d), k, noise=0.5, effort="fast").distortion

    return Case("remote fast", f"{name}, d = {d}, K = {k}", ours, "faiss", theirs, float)


def _commands(k: int) -> Iterator[Case]:
    Path("mixture.json").write_text(json.dumps({key: a.tolist() for key, a in _mixture(2).items()}))
    for d in (4, 24):
        ours = command(f"design --source gaussian --dim {d} -k {k} --effort fast -o ours.npy -q")
        yield Case(
            "$ design fast",
            f"gaussian, d = {d}, K = {k}",
            ours,
            "faiss",
            script(_FAISS.format(d=d, k=k)),
        )
    theirs, made = (
        script(_FAISS.format(d=2, k=k)),
        vqdesign.design(_source("mixture", 2), k, epsilon=0.15),
    )
    np.save("words.npy", made.codebook)
    Path("proof.vqc").write_bytes(made.certificate.to_bytes())
    for arguments in (
        f"design -k {k} --epsilon 0.15 -o words.npy --certificate proof.vqc",
        "verify --certificate proof.vqc",
        "evaluate --codebook words.npy",
    ):
        ours = command(f"{arguments} --source mixture:mixture.json -q")
        yield Case(f"$ {arguments.split()[0]}", f"mixture, d = 2, K = {k}", ours, "faiss", theirs)


def cases(size: str) -> Iterator[Case]:
    k = SIZES[size]
    for name, d in SOURCES:
        if k * k * d <= 1e8:
            yield from _plain(name, d, k)
    if size == "tenfold":
        return
    for name, d in [("gaussian", 4), ("gauss-markov:0.9", 24)]:
        yield from _stages(name, d, k)
    for name, d in [("laplacian", 1), ("mixture", 2), ("gauss-markov:0.5", 3)]:
        yield from _proofs(name, d, min(k, 64))
    yield _product("gauss-markov:0.9", 24, k, 8)
    for name, d in [("laplacian", 2), ("mixture", 12), ("gauss-markov:0.9", 256)]:
        yield _remote(name, d, k)
    yield from _commands(k)
