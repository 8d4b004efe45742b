"""How wide `estimate`'s bracket is, and what it costs beside `design --effort fast`.

python -m benchmarks.estimate [--known FOLDER] [SET...]

FOLDER holds a CSV file for each public set, and known.csv (set, k, sse). With it, those sets are
measured in place of the built-in ones. Times are CPU seconds on one thread.
"""

import argparse
import csv
import sys
import time
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import vqdesign
from benchmarks.harness import Table, timed
from benchmarks.workloads import WORKLOADS, load

MOST_SPAN = 3.0
MOST_TIME = 6.0  # in designs at `fast`


def gaussian(n: int, d: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((n, d), np.float32)


def heavy_tails() -> np.ndarray:
    return np.random.default_rng(0).standard_t(1.5, (100_000, 5))


def far_clusters() -> np.ndarray:
    rng = np.random.default_rng(0)
    return gaussian(100_000, 10) + 1e3 * rng.normal(size=(40, 10))[rng.zipf(1.5, 100_000) % 40]


CASES: dict[str, tuple[Callable[[], Any], tuple[int, ...]]] = {
    **{name: (partial(load, name), sizes) for name, (_, sizes) in WORKLOADS.items()},
    "gaussian8d": (partial(gaussian, 100_000, 8), (2, 16, 4096, 50_000)),
    "tails5d": (heavy_tails, (8, 256)),
    "clusters10d": (far_clusters, (20, 40, 80)),
    "streamed2d": (partial(gaussian, 20_000_000, 2), (64,)),
    "streamed32d": (partial(gaussian, 2_000_000, 32), (256,)),
    **{
        f"{name}-source{d}d": (partial(vqdesign.source, name, d), (16, 256))
        for name in ("gaussian", "laplacian")
        for d in (1, 3, 16)
    },
}


Case = tuple[str, Any, int, float]  # a name, the data, K, and a distortion that can be reached


def built_in(names: list[str]) -> Iterator[Case]:
    for name in names or CASES:
        make, sizes = CASES[name]
        x = make()
        yield from ((name, x, k, np.inf) for k in sizes)


def public(folder: Path, names: list[str]) -> Iterator[Case]:
    """Every set at K = 2, 16 and 64, and at each K whose error is published."""
    with (folder / "known.csv").open() as file:
        known = {(row["set"], int(row["k"])): Decimal(row["sse"]) for row in csv.DictReader(file)}
    for name in names or sorted({path.stem for path in folder.glob("*.csv")} - {"known"}):
        x = np.loadtxt(folder / f"{name}.csv", delimiter=",")
        for k in sorted({2, 16, 64} | {k for other, k in known if other == name}):
            listed = known.get((name, k))
            most = listed + Decimal(1).scaleb(listed.as_tuple().exponent) if listed else np.inf
            yield name, x, k, float(most) / len(x)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SET")
    parser.add_argument("--known", type=Path)
    asked = parser.parse_args()
    table = Table("The bracket of estimate", "set", "K", "upper ÷ lower", "seconds", "÷ fast")
    cases = public(asked.known, asked.names) if asked.known else built_in(asked.names)
    for name, x, k, reached in cases:
        design = partial(vqdesign.design, x, k, effort="fast", threads=1)
        fast, _ = timed(design, clock=time.process_time)
        seconds, found = timed(partial(vqdesign.estimate, x, k, threads=1), clock=time.process_time)
        assert found.lower_bound <= reached, f"{found.lower_bound} is above the known {reached}"
        span = found.upper_bound / found.lower_bound
        met = span <= MOST_SPAN and seconds <= MOST_TIME * fast
        table.row(name, k, span, seconds, seconds / fast, met=met)
    return table.missed


if __name__ == "__main__":
    sys.exit(bool(main()))
