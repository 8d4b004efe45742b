"""Small codes of every kind, and slow, obvious ways to use them."""

import numpy as np

import vqdesign
from vqdesign.codes.code import TableCode


def read_codebook(path):
    return vqdesign.load_code(path).codebook


def random_code(kind, d=6, k=8, tables=3, weighted=False, beam=1, seed=0):
    draws = np.random.default_rng(seed)
    if kind == "parts":
        parts = [random_code("residual", d // 2, k, tables, seed=seed + part) for part in (1, 2)]
        weights = draws.uniform(0.1, 9, d) if weighted else None
        return TableCode("residual", parts[0].tables + parts[1].tables, weights, beam, 2)
    shape = (k, d // tables if kind == "product" else d)
    shrink = 0.6 if kind == "residual" else 1.0
    words = [draws.normal(size=shape) * shrink**i for i in range(1 if kind == "plain" else tables)]
    return TableCode(kind, tuple(words), draws.uniform(0.1, 9, d) if weighted else None, beam)


def full_width(code):
    """Return the tables as stages that add up, whatever the kind."""
    count = len(code.tables) // code.parts if code.kind == "residual" else 1
    stages, start = [], 0
    for number, table in enumerate(code.tables, 1):
        stages.append(np.pad(table, [(0, 0), (start, code.d - start - table.shape[1])]))
        start += 0 if number % count else table.shape[1]
    return stages


def naive_encode(x, code):
    weights = 1 if code.column_weights is None else code.column_weights
    if code.parts > 1:
        found, start, count = [], 0, len(code.tables) // code.parts
        for first in range(0, len(code.tables), count):
            span = slice(start, start := start + code.tables[first].shape[1])
            own = code.tables[first : first + count], (np.ones(code.d) * weights)[span], code.beam
            found.append(naive_encode(np.asarray(x)[:, span], TableCode("residual", *own)))
        return np.hstack(found)
    stages, found = full_width(code), []
    for row in np.asarray(x, float):
        paths = [((), row)]
        for stage in stages:
            paths = [((*p, j), rest - word) for p, rest in paths for j, word in enumerate(stage)]
            paths = sorted(paths, key=lambda path: (path[1] ** 2 * weights).sum())[: code.beam]
        found.append(paths[0][0])
    return np.array(found)[:, 0] if len(stages) == 1 else np.array(found)


def naive_decode(indices, code):
    columns = np.reshape(indices, (len(indices), -1)).T
    return sum(stage[column] for stage, column in zip(full_width(code), columns, strict=True))


def naive_distortion(x, code, weights=None):
    squares = (x - naive_decode(naive_encode(x, code), code)) ** 2
    errors = (squares * (1 if code.column_weights is None else code.column_weights)).sum(axis=1)
    return np.average(errors, weights=weights)


CODES = {
    "plain": random_code("plain"),
    "weighted": random_code("plain", weighted=True),
    "product": random_code("product"),
    "weighted product": random_code("product", weighted=True),
    "greedy": random_code("residual"),
    "weighted greedy": random_code("residual", weighted=True),
    "beam": random_code("residual", beam=4),
    "weighted beam": random_code("residual", weighted=True, beam=3),
    "parts": random_code("parts"),
    "weighted parts": random_code("parts", weighted=True, beam=2),
}
X = np.random.default_rng(1).normal(size=(150, 6)).astype(np.float32)
