"""The proofs' targets: python -m benchmarks.proof [--known FOLDER] [PART...]

The parts are the names of workloads, reach, tight, expect, hopeless, known and published. The last
two need FOLDER, which holds known.csv (set, k, sse) and a CSV file for each set.
"""

import argparse
import csv
import sys
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from pathlib import Path

import numpy as np

import vqdesign
from benchmarks.harness import Table, timed
from benchmarks.peers import PEERS
from benchmarks.workloads import load

THREADS = 2
VERIFY_SHARE = 1 / 5
COLUMNS = "set", "K", "ε", "ratio", "seconds", "verify ÷ proof"
# Each with K, ε, and the time allowed, in fits of scikit-learn.
WORKLOADS = {
    "weights1d": (4096, 1e-6, None),
    "pairs2d": (64, 0.05, 1),
    "colours3d": (256, 0.05, 2),
    "blocks4d": (256, 0.1, 3),
    "subvec8d": (256, 0.5, 10),
    "blocks16d": (1024, 0.5, 10),
    "patches64d": (512, 0.5, 10),
    "embed384d": (512, 0.5, 10),
}
# Each with K, and the ε to prove within a minute. A shape stands for a Gaussian cloud.
REACH: list[tuple[str | tuple[int, int], int, float]] = [
    ((100_000, 6), 16, 0.05),
    ((100_000, 8), 16, 0.12),
    ((100_000, 64), 16, 0.1),
    ("subvec8d", 256, 0.25),
    ("blocks16d", 1024, 0.2),
    ("patches64d", 512, 0.2),
]
# The cases that Sudoso and Aloise time (github.com/INFORMSJoC/2024.0938).
PUBLISHED = {
    "gr666": (2, 10),
    "u1060": (10, 20, 50),
    "fl3795": (40, 50, 80),
    "rl5934": (60, 80, 100),
}


class Run:
    """One `design` with a proof, and one `verify` of its certificate."""

    def __init__(self, name: str, x: np.ndarray, k: int, epsilon: float) -> None:
        self.seconds, self.result = timed(
            lambda: vqdesign.design(x, k, epsilon=epsilon, threads=THREADS), budget=0.3
        )
        content = self.result.certificate.to_bytes()
        checking, _ = timed(lambda: vqdesign.verify(x, content, threads=THREADS), budget=0.3)
        share = checking / self.seconds
        self.cells = name, k, epsilon, f"{self.result.ratio:.6f}", self.seconds, share
        self.met = self.result.certified and share <= VERIFY_SHARE


def workload(name: str) -> Table:
    table, (k, epsilon, fits) = Table(name, *COLUMNS, "time ÷ scikit-learn"), WORKLOADS[name]
    run = Run(name, x := load(name), k, epsilon)
    if fits is None:
        table.row(*run.cells, "", met=run.result.certified)
    else:
        peer, _ = timed(partial(PEERS["sklearn"](), x, k))
        table.row(*run.cells, run.seconds / peer, met=run.met and run.seconds <= fits * peer)
    return table


def reach() -> Table:
    """What a minute proves beyond 4 dimensions."""
    table = Table("reach", *COLUMNS)
    for name, k, epsilon in REACH:
        x = load(name) if isinstance(name, str) else np.random.default_rng(0).normal(size=name)
        run = Run(str(name), x, k, epsilon)
        table.row(*run.cells, met=run.result.certified and run.seconds <= 60)
    return table


def tight() -> Table:
    """Prove 2% in the time that scikit-learn takes to fit."""
    table = Table("tight", *COLUMNS, "time ÷ scikit-learn")
    for name in ("pairs2d", "colours3d"):
        run = Run(name, x := load(name), k := WORKLOADS[name][0], 0.02)
        peer, _ = timed(partial(PEERS["sklearn"](), x, k))
        table.row(*run.cells, run.seconds / peer, met=run.result.certified and run.seconds <= peer)
    return table


def hopeless() -> Table:
    """A search for an epsilon that is far out of reach gives up early."""
    table = Table("Gaussian clouds", *COLUMNS)
    for n, d in ((20_000, 2), (20_000, 5), (20_000, 12)):
        run = Run(f"{n:,} × {d}", np.random.default_rng(0).normal(size=(n, d)), 16, 1e-5)
        table.row(*run.cells, met=run.seconds <= 15)
    return table


def expect() -> Table:
    """What a proof reaches on a Gaussian cloud, which has no clusters to help it."""
    sizes = 1000, 100_000
    table = Table("ratio (seconds) at K = 16, ε = 0.001, fast", "d", *(f"n = {n:,}" for n in sizes))
    for d in (2, 3, 4, 5, 6, 8, 12, 64):
        cells = []
        for n in sizes:
            x = np.random.default_rng(0).normal(size=(n, d))
            result = vqdesign.design(x, 16, epsilon=0.001, effort="fast", threads=THREADS)
            cells.append(f"{result.ratio:.3f} ({result.report()['seconds']:.1f})")
        table.row(d, *cells)
    return table


def known(folder: Path) -> Table:
    table = Table("known", *COLUMNS, "bound ÷ known")
    with (folder / "known.csv").open() as file:
        for case in csv.DictReader(file):
            x, listed = _read(folder, case["set"]), Decimal(case["sse"])
            ceiling = float(listed + Decimal(1).scaleb(listed.as_tuple().exponent))
            for epsilon in (0.01, 0.001) if len(x) < 5000 else (0.01,):
                run = Run(case["set"], x, int(case["k"]), epsilon)
                bound = run.result.lower_bound * len(x)
                assert bound <= ceiling, f"a bound of {bound} is above the known {listed}"
                met = run.met and run.seconds <= 60
                table.row(*run.cells, f"{bound / float(listed):.6f}", met=met)
    return table


def published(folder: Path) -> Table:
    table = Table("published", *COLUMNS)
    for name, sizes in PUBLISHED.items():
        for k in sizes:
            run = Run(name, _read(folder, name), k, 0.001)
            table.row(*run.cells, met=run.met and run.seconds <= 60)
            table.row(*Run(name, _read(folder, name), k, 0.0001).cells)
    return table


def _read(folder: Path, name: str) -> np.ndarray:
    return np.loadtxt(folder / f"{name}.csv", delimiter=",")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--known", type=Path)
    arguments = parser.parse_args()
    parts: dict[str, Callable[[], Table]] = {name: partial(workload, name) for name in WORKLOADS}
    parts |= {"reach": reach, "tight": tight, "expect": expect, "hopeless": hopeless}
    if folder := arguments.known:
        parts |= {"known": lambda: known(folder), "published": lambda: published(folder)}
    for d in (1, 2, 12):  # compiles the kernels
        vqdesign.design(np.random.default_rng(0).normal(size=(40, d)), 3, epsilon=0.2)
    sys.exit(any([parts[name]().missed for name in arguments.parts or parts]))  # noqa: C419


if __name__ == "__main__":
    main()
