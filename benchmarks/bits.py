"""Compare --trellis and --bits with published figures and with other quantizers.

Usage: python -m benchmarks.bits [gaussian] [speed] [recall] [SET[:BYTES]]... [--peers PQ,OPQ]
       [--rows N]

Codes train on 50,000 rows, or on N for a SET, and are measured on 20,000 others. All run on one
thread, and the seconds are the processor's. faiss's OPQ, RQ, LSQ and PRQ take minutes each.
"""

import argparse
import sys
import time
from collections.abc import Callable
from typing import Any

import faiss
import numba
import numpy as np

import vqdesign
from benchmarks.harness import Table
from benchmarks.sweep import sets
from benchmarks.workloads import load
from vqdesign.codes.trellis import PARITY_CHECKS

# dB on a unit Gaussian at 1, 2 and 3 bits, from `plain_viterbi` with Lloyd's levels.
GAUSSIAN = {
    4: (5.02, 10.54, 16.18),
    8: (5.18, 10.68, 16.33),
    32: (5.32, 10.82, 16.46),
    256: (5.52, 10.99, 16.61),
}
SETS = ("tokens384d", "sift128", "blocks16d", "bands24d")
PEERS = ("PQ", "OPQ", "RQ", "LSQ", "PRQ")


def seconds(call: Callable[[], Any]) -> tuple[float, Any]:
    started = time.process_time()
    result = call()
    return time.process_time() - started, result


def rows(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the training rows and the held-out ones."""
    x = sets.rows(name, "large") if name in sets.SETS else load(name)
    order = np.random.default_rng(0).permutation(len(x))
    x = x[order[:70_000]].astype(np.float32)
    return x[:-20_000], x[-20_000:]


def gaussian() -> Table:
    table = Table("A Gaussian of 1,000 dimensions", "states", "bits per value", "dB", "reference")
    source = vqdesign.source("gaussian", 1000)
    for states, figures in GAUSSIAN.items():
        for rate, wanted in enumerate(figures, 1):
            snr = vqdesign.design(source, bits=1000 * rate, trellis=states).report()["snr_db"]
            table.row(states, rate, snr, wanted, met=snr >= wanted - 0.05)
    return table


@numba.njit
def plain_viterbi(x: np.ndarray, levels: np.ndarray, h0: int, h1: int, states: int) -> np.ndarray:
    """The textbook search, one row at a time. Returns the chosen levels."""
    n, d = x.shape
    chosen = np.empty((n, d), np.int64)
    back, best = np.empty((d, states), np.int64), np.empty((d, 4), np.int64)
    for i in range(n):
        cost = np.full(states, np.inf)
        cost[0] = 0
        for t in range(d):
            errors, new = np.full(4, np.inf), np.full(states, np.inf)
            for j in range(len(levels)):
                error = (x[i, t] - levels[j]) ** 2
                if error < errors[j & 3]:
                    errors[j & 3], best[t, j & 3] = error, j
            for state in range(states):
                for bit in range(2):
                    total = cost[state] + errors[2 * bit + (state & 1)]
                    to = (state ^ h0 * (state & 1) ^ h1 * bit) >> 1
                    if total < new[to]:
                        new[to], back[t, to] = total, 2 * state + bit
            cost = new
        state = cost.argmin()
        for t in range(d - 1, -1, -1):
            state, bit = divmod(back[t, state], 2)
            chosen[i, t] = best[t, 2 * bit + (state & 1)]
    return chosen


def speed() -> Table:
    table = Table("Encoding with 8 states, in ns per value", "bits", "ours", "textbook", "ratio")
    x = np.random.default_rng(0).normal(size=(2000, 1000))
    h0, h1 = PARITY_CHECKS[8]

    def per_value(call: Callable[[], Any]) -> float:
        return min(seconds(call)[0] for _ in range(5)) / x.size * 1e9

    def compare(rate: int) -> None:
        source = vqdesign.source("gaussian", 1000)
        code = vqdesign.design(source, bits=1000 * rate, trellis=8, effort="fast").code
        ours = per_value(lambda: vqdesign.encode(x, code, threads=1))
        theirs = 10 * per_value(lambda: plain_viterbi(x[:200], code.levels[rate], h0, h1, 8))
        table.row(rate, ours, theirs, theirs / ours, met=theirs >= 20 * ours)

    for rate in (1, 2, 3):
        compare(rate)
    return table


def factories(d: int, size: int) -> dict[str, str]:
    """Return faiss's codes of `size` bytes that fit d, and that train within minutes."""
    found = {}
    if d % size == 0:  # "np" turns off a reordering that only Hamming filters need
        found |= {"PQ": f"PQ{size}np", "OPQ": f"OPQ{size},PQ{size}np"}
    if size <= 16:
        found |= {"RQ": f"RQ{size}x8", "LSQ": f"LSQ{size}x8"}
    if size > 4 and size % 4 == 0 and d % (size // 4) == 0:
        found["PRQ"] = f"PRQ{size // 4}x4x8"
    return found


def budgets(name: str, only: int | None, peers: list[str], count: int) -> Table:
    x, held_out = rows(name)
    x = x[:count]
    d, table = x.shape[1], Table(name, "bytes", "code", "training, s", "held-out distortion")
    vqdesign.design(x[:9000], bits=16, effort="fast")  # compiles

    def compare(size: int) -> None:
        results = {}
        for peer, factory in factories(d, size).items():
            if peer in peers:
                index = faiss.index_factory(d, factory)
                spent = seconds(lambda index=index: index.train(x))[0]
                gaps = held_out.astype(float) - index.sa_decode(index.sa_encode(held_out))
                results[peer] = float(np.square(gaps).sum(axis=1).mean()), spent
                table.row(size, f"faiss {factory}", *results[peer][::-1])
        spent, result = seconds(lambda: vqdesign.design(x, bits=8 * size, threads=1))
        error, met = vqdesign.evaluate(held_out, result).distortion, None
        if results:
            least, their_time = min(results.values())
            met = error <= least and spent <= max(their_time / 2, 10)
        if (name, size) == ("tokens384d", 48) and "OPQ" in results:
            met = met and error <= 0.88 * results["OPQ"][0]
        table.row(size, result.code.describe(), spent, error, met=met)

    for size in [only] if only else sorted({8, 16, 32, d // 8, d // 4, d // 2}):
        compare(size)
    return table


def recall() -> Table:
    """Search 20,000 coded unit vectors for the ten nearest to each of 1,000 exact ones."""
    import turbovec

    x, base = (own / np.linalg.norm(own, axis=1, keepdims=True) for own in rows("tokens384d"))
    queries, x, d = x[:1000], x[1000:], x.shape[1]
    truth = faiss.knn(queries, base, 10)[1]
    table = Table("tokens384d", "bits per value", "code", "bytes", "recall@10")

    def share(found: np.ndarray) -> float:
        return float((found[:, :, None] == truth[:, None]).any(axis=2).mean())

    for rate in (1, 2, 4):
        rabitq = faiss.index_factory(d, f"RR,RaBitQ{rate if rate > 1 else ''}")
        rabitq.train(x)
        rabitq.add(base)
        peers = {"RaBitQ": (rabitq.sa_code_size(), share(rabitq.search(queries, 10)[1]))}
        if rate > 1:  # it has 2 to 4 bits
            turbo = turbovec.TurboQuantIndex(dim=d, bit_width=rate)
            turbo.calibrate(x[:4096])
            turbo.add(base)
            size = round(len(turbo.to_bytes()) / len(base))
            peers["TurboQuant"] = size, share(turbo.search(queries, 10)[1])
        for name, figures in peers.items():
            table.row(rate, name, *figures)
        code = vqdesign.design(x, bits=rate * d, trellis=256).code
        decoded = vqdesign.decode(vqdesign.encode(base, code), code).astype(np.float32)
        decoded /= np.linalg.norm(decoded, axis=1, keepdims=True)  # so they rank by cosine
        own = rate * d // 8, share(faiss.knn(queries, decoded, 10)[1])
        met = all(own[0] <= size and own[1] > found for size, found in peers.values())
        table.row(rate, code.describe(), *own, met=met)
    return table


def main() -> int:
    named = {"gaussian": gaussian, "speed": speed, "recall": recall}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*named, *SETS])
    parser.add_argument("--peers", default=",".join(PEERS))
    parser.add_argument("--rows", type=int, default=50_000)
    given, missed = parser.parse_args(), 0
    faiss.omp_set_num_threads(1)
    for case in given.cases:
        name, _, size = case.partition(":")
        if name in named:
            missed += named[name]().missed
        else:
            missed += budgets(name, int(size or 0), given.peers.split(","), given.rows).missed
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
