"""`design --epsilon`, `certify`, `verify` and `--method paper`.

No peer proves anything, so the baseline is scikit-learn's fit, and the remark has the proven ratio.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import vqdesign
from benchmarks.harness import timed
from benchmarks.peers import PEERS
from benchmarks.sweep.case import Case, command, script
from benchmarks.sweep.sets import SETS, path, rows

SIZES = {"small": (2, 16), "large": (4, 256), "tenfold": (4,)}
TENFOLD = ("tails1d", "islands2d", "repeats5d", "pixels5d", "cepstra12d")
HOPELESS = ("pixels5d", "tails12d")
PAPER = {"tails1d": (4, 0.2), "islands2d": (4, 0.5)}

_FIT = """
import numpy as np, sklearn.cluster
np.save("theirs.npy", sklearn.cluster.KMeans({k}).fit(np.load({file!r})).cluster_centers_)
"""


def _epsilon(d: int) -> float:
    """What a user can hope for in d dimensions."""
    return 0.05 if d < 5 else 0.25 if d < 8 else 0.6


def _remark(x: np.ndarray, result: Any) -> str:
    checking, _ = timed(partial(vqdesign.verify, x, result.certificate.to_bytes()), 0.1)
    share = checking / result.report()["seconds"]
    return f"ratio {result.ratio:.3f}{' (short)' * (not result.certified)}, verify {share:.2f}"


def _beside_fit(feature: str, name: str, x: np.ndarray, k: int, **options: Any) -> Case:
    ours, fit = partial(vqdesign.design, x, k, **options), partial(PEERS["sklearn"](), x, k)
    return Case(feature, f"{name}, K = {k}", ours, "sklearn", fit, remark=partial(_remark, x))


def _of_a_fit(name: str, size: str, k: int) -> Iterator[Case]:
    """Certify scikit-learn's codebook and verify that, in Python and on the command line."""
    x, file, given = rows(name, size), str(path(name, size)), f"{name}, K = {k}"
    fit, by_script = partial(PEERS["sklearn"](), x, k), script(_FIT.format(file=file, k=k))
    np.save("fit.npy", fit())
    epsilon = 2 * _epsilon(x.shape[1])
    certify = partial(vqdesign.certify, x, np.load("fit.npy"), epsilon)
    yield Case(f"certify {epsilon}", given, certify, "sklearn", fit, remark=partial(_remark, x))
    verify = partial(vqdesign.verify, x, certify().certificate.to_bytes())
    yield Case("verify", given, verify, "sklearn", fit)
    if size == "small":
        yield Case("verify, reference", given, partial(verify, reference=True), "sklearn", fit)
    Path("proof.vqc").write_bytes(verify.args[1])
    for line in (
        f"design {file} -k {k} --epsilon {epsilon}",
        f"certify {file} --codebook fit.npy --epsilon {epsilon}",
        f"verify {file} --certificate proof.vqc",
    ):
        yield Case(f"$ {line.split()[0]}", given, command(f"{line} -q"), "sklearn", by_script)


def cases(size: str) -> Iterator[Case]:
    for name in TENFOLD if size == "tenfold" else SETS:
        x = rows(name, size)
        epsilon = _epsilon(x.shape[1])
        for k in SIZES[size]:
            yield _beside_fit(f"design {epsilon}", name, x, k, epsilon=epsilon)
    if size == "small":
        for name in HOPELESS:
            yield _beside_fit("design 1e-5", name, rows(name, size), 16, epsilon=1e-5)
    if size != "tenfold":
        for name in ("islands2d", "cepstra12d"):
            yield from _of_a_fit(name, size, 16)
        for name, (k, epsilon) in PAPER.items():
            x, file = rows(name, size), str(path(name, size))
            yield _beside_fit(f"paper {epsilon}", name, x, k, epsilon=epsilon, method="paper")
            ours = command(f"design {file} -k {k} --epsilon {epsilon} --method paper -q")
            by_script = script(_FIT.format(file=file, k=k))
            yield Case(f"$ paper {epsilon}", f"{name}, K = {k}", ours, "sklearn", by_script)
