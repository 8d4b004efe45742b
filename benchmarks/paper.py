"""Time the published construction, and set it beside the adaptive method.

python -m benchmarks.paper PUBLIC [PART]...

PUBLIC is a folder of public sets, NAME.csv each, with their optimal errors in known.csv.
"""

import argparse
import csv
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

import vqdesign
from benchmarks.harness import Table, timed
from vqdesign.data.training import training_set
from vqdesign.errors import InputError
from vqdesign.paper.estimate import estimate
from vqdesign.paper.partition import partition

TARGETS = [("100000x1", 4, 0.2), ("ruspini", 2, 0.5), ("ruspini", 4, 0.5)]
FRONTIER = [
    ("100000x1", 16, 0.1),
    ("ruspini", 4, 0.1),
    ("ruspini", 10, 0.5),
    ("gr202", 30, 0.5),
    ("gr666", 50, 0.5),
    ("u1060", 60, 0.5),
    ("iris", 10, 0.5),
    ("s1", 15, 0.5),
    ("100000x2", 4, 0.5),
]
TOO_LARGE = [("1000000x2", 16, 0.1), ("1000000x3", 256, 0.5), ("20000x384", 2, 0.5)]
TOO_HARD = [("round 1000x3", 8, 0.5), ("round 2000x2", 20, 0.5)]


def gaussian(n: int, d: int) -> np.ndarray:
    """The deviations fall from 1 to 0.7, so that turning a codebook changes its distortion."""
    return np.random.default_rng(0).normal(size=(n, d)) * np.linspace(1, 0.7, d)


def load(public: Path, name: str) -> np.ndarray:
    if name.startswith("round "):  # any turn of a good codebook is nearly as good
        return np.random.default_rng(0).normal(size=[*map(int, name.split()[1].split("x"))])
    if name[0].isdigit():
        return gaussian(*map(int, name.split("x")))
    return np.loadtxt(public / f"{name}.csv", delimiter=",")


def optimum(public: Path, name: str, x: np.ndarray, k: int) -> float | None:
    """Return the least distortion, if it is published or d = 1."""
    if x.shape[1] == 1:
        return vqdesign.design(x, k).distortion
    with (public / "known.csv").open() as file:
        for row in csv.DictReader(file):
            if (row["set"], row["k"], row["status"]) == (name, str(k), "optimal"):
                return float(row["sse"]) / len(x)
    return None


def time_scaling(_: Path) -> Table:
    columns = "d", "rows", "estimate, s", "partition, s", "ns a row", "M"
    title = "K = 16, ε = 0.1: 10⁶ rows in 10 s; at 10⁷, time a row and M within 1.5 times of that"
    table = Table(title, *columns)
    for d in (2, 3):
        base = None
        for n in (10**6, 10**7):
            data = training_set(gaussian(n, d))
            first, start = timed(partial(estimate, data, 16))
            second, cells = timed(partial(partition, data, start, 16, 0.1), 2.0)
            each = 1e9 * (first + second) / n
            base = base or (each, cells.regions)
            met = max(each / base[0], cells.regions / base[1]) <= 1.5 and base[0] <= 10_000
            table.row(d, n, first, second, each, cells.regions, met=met)
    return table


def time_designs(title: str, cases: list[tuple[str, int, float]], public: Path) -> Table:
    columns = "set", "K", "ε", "seconds", "of which search", "÷ optimum", "proven ratio"
    table = Table(f"{title}: a whole design in a minute, within 1 + ε", *columns)
    for name, k, epsilon in cases:
        x = load(public, name)
        seconds, found = timed(partial(vqdesign.design, x, k, epsilon=epsilon, method="paper"))
        best = optimum(public, name, x, k)
        ratio = found.distortion / best if best else found.ratio
        cells = seconds, found.stage_seconds["search"], f"{ratio:.5f}" if best else "", found.ratio
        table.row(name, k, epsilon, *cells, met=seconds <= 60 and ratio <= 1 + epsilon)
    return table


def compare(public: Path) -> Table:
    columns = "set", "K", "ε", "method", "cells", "net points", "reduced rows", "seconds"
    table = Table("The two methods", *columns, "distortion", "proven ratio")
    for name, k, epsilon in [TARGETS[0], TARGETS[2], ("u1060", 10, 0.5)]:
        x = load(public, name)
        for method in ("paper", "adaptive"):
            given = {"epsilon": epsilon, "method": method}
            stages = vqdesign.partition, vqdesign.net, vqdesign.reduce
            sizes = [len(stage(x, k, **given).points) for stage in stages]
            seconds, found = timed(partial(vqdesign.design, x, k, **given))
            figures = seconds, f"{found.distortion:.7g}", found.ratio
            table.row(name, k, epsilon, method, *sizes, *figures)
    return table


def time_refusals(cases: list[tuple[str, int, float]], limit: int, public: Path) -> Table:
    table = Table(f"A refusal within {limit} seconds", "set", "K", "ε", "seconds")
    for name, k, epsilon in cases:
        x, found, started = load(public, name), None, time.perf_counter()
        with suppress(InputError):
            found = vqdesign.design(x, k, epsilon=epsilon, method="paper")
        seconds = time.perf_counter() - started
        table.row(name, k, epsilon, seconds, met=found is None and seconds <= limit)
    return table


PARTS = {
    "targets": partial(time_designs, "Targets", TARGETS),
    "frontier": partial(time_designs, "Frontier", FRONTIER),
    "compare": compare,
    "refusals": partial(time_refusals, TOO_LARGE, 2),
    "hard": partial(time_refusals, TOO_HARD, 2),
    "scaling": time_scaling,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("public", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    given = parser.parse_args()
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    for d in (1, 2):  # compile first
        vqdesign.design(gaussian(3000, d), 2, epsilon=0.5, method="paper")
    return int(sum(PARTS[part](given.public).missed for part in given.parts or PARTS) > 0)


if __name__ == "__main__":
    sys.exit(main())
