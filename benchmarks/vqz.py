"""Measure .vqz files: their size beside the ideal, and entropy coding beside constriction.

Usage: python -m benchmarks.vqz [size] [speed]
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import constriction
import numpy as np

import vqdesign
from benchmarks.harness import Table
from vqdesign.arrays import Floats, Indices
from vqdesign.codes.code import Code
from vqdesign.codes.compressed import Rans
from vqdesign.codes.entropy_model import TOTAL, EntropyModel

INDICES = 1 << 21
# The length of a vector, and the options of its design.
FIXED: list[tuple[int, dict[str, Any]]] = [
    *[(1, {"k": k}) for k in (2, 3, 16, 17)],
    (4, {"k": 1000}),
    (16, {"k": 5, "split": 8}),
    (32, {"bits": 50, "trellis": 8}),
]
ENTROPY_CODED: list[tuple[int, dict[str, Any]]] = [
    *[(1, {"rate": rate}) for rate in (0.05, 2, 8)],
    (2, {"rate": 5}),
    (64, {"rate": 64}),
    (64, {"rate": 128, "trellis": 8}),
    (1000, {"rate": 2000, "trellis": 8}),
]


def designed(d: int, options: dict[str, Any]) -> tuple[str, Code, Floats]:
    """Return a label, a code for Gaussian columns of falling variance, and held-out rows."""
    draws, scales = np.random.default_rng(0), np.geomspace(1, 0.1, d)
    x = draws.normal(size=(min(20_000, INDICES // d), d)) * scales
    label = ", ".join(f"{key} {value}" for key, value in {"d": d, **options}.items())
    code = vqdesign.design(x, effort="fast", **options).code
    return label, code, draws.normal(size=(INDICES // d, d)) * scales


def cpu_seconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(5):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def theirs(model: EntropyModel, rows: Indices) -> tuple[float, float]:
    """Time the bare library at its best: the symbols already sorted by table, and a call for each.

    A decoder could not sort them so, where earlier indices pick the table. Escapes are left out.
    """
    tables = model.tables_of(rows).ravel()
    symbols = np.minimum(rows.ravel(), model.lengths[tables] - 1).astype(np.int32)
    stops = np.cumsum(np.bincount(tables, minlength=len(model.lengths)))[:-1]
    runs = np.split(symbols[np.argsort(tables, kind="stable")], stops)
    jobs = [
        (run, constriction.stream.model.Categorical(table / TOTAL, perfect=False))
        for run, table in zip(runs, np.split(model.frequencies, model.starts[1:-1]), strict=True)
        if len(table) > 1 and len(run)
    ]

    def encode() -> np.ndarray:
        coder = constriction.stream.stack.AnsCoder()
        for run, table in reversed(jobs):
            coder.encode_reverse(run, table)
        return coder.get_compressed()

    def decode() -> list[np.ndarray]:
        coder = constriction.stream.stack.AnsCoder(words)
        return [coder.decode(table, len(run)) for run, table in jobs]

    words = encode()
    return cpu_seconds(encode), cpu_seconds(decode)


def ours(model: EntropyModel, rows: Indices) -> tuple[float, float]:
    coder, back = Rans(model), np.empty_like(rows)
    chunks = [slice(at, at + coder.chunk_rows) for at in range(0, len(rows), coder.chunk_rows)]
    payloads = [coder.encode(rows[chunk]) for chunk in chunks]
    seconds = (
        cpu_seconds(lambda: [coder.encode(rows[chunk]) for chunk in chunks]),
        cpu_seconds(lambda: [*map(coder.decode, payloads, (back[chunk] for chunk in chunks))]),
    )
    assert np.array_equal(back, rows)
    return seconds


def speed() -> Table:
    title = "entropy coding on one thread, in ns of CPU time for an index"
    table = Table(title, "code", "job", "ours", "constriction", "our speed ÷ its")
    for d, options in ENTROPY_CODED:
        name, code, x = designed(d, options)
        model, rows = code.entropy_model, vqdesign.encode(x, code).reshape(len(x), -1)
        assert model
        times = zip(("encode", "decode"), ours(model, rows), theirs(model, rows), strict=True)
        for job, own, other in times:
            each = own * 1e9 / rows.size, other * 1e9 / rows.size
            table.row(name, job, *each, other / own, met=other / own >= 0.5)
    return table


def size() -> Table:
    title = "the file on held-out Gaussian rows, less its header and end"
    table = Table(title, "code", "ideal, bytes", "file, bytes", "excess, %")
    for d, options in FIXED + ENTROPY_CODED:
        name, code, x = designed(d, options)
        if model := code.entropy_model:
            ideal = model.bits(vqdesign.encode(x, code).reshape(len(x), -1)).sum() / 8
        else:
            ideal = len(x) * np.log2(code.sizes).sum() / 8
        whole, empty = (len(vqdesign.encode(rows, code, format="vqz")) for rows in (x, x[:0]))
        excess = 100 * ((whole - empty) / ideal - 1)
        table.row(name, round(ideal), whole - empty, excess, met=excess <= 0.2)
    return table


if __name__ == "__main__":
    parts = {"size": size, "speed": speed}
    sys.exit(any([parts[name]().missed for name in sys.argv[1:] or parts]))  # noqa: C419
