"""Small codes of every kind, and slow, obvious ways to use them."""

import numpy as np

import vqdesign
from vqdesign.codes.tables import compose
from vqdesign.spec import Structure


def read_codebook(path):
    return vqdesign.load_code(path).codebook


def random_code(kind, d=6, k=8, tables=3, weighted=False, beam=1, seed=0):
    draws = np.random.default_rng(seed)
    if kind == "parts":
        parts = [random_code("residual", d // 2, k, tables, seed=seed + part) for part in (1, 2)]
        weights = draws.uniform(0.1, 9, d) if weighted else None
        return compose(parts[0].tables + parts[1].tables, Structure((), tables, beam, weights))
    shape = (k, d // tables if kind == "product" else d)
    shrink = 0.6 if kind == "residual" else 1.0
    words = [draws.normal(size=shape) * shrink**i for i in range(1 if kind == "plain" else tables)]
    weights = draws.uniform(0.1, 9, d) if weighted else None
    stages = tables if kind == "residual" else 1
    return compose(words, Structure((), stages, beam if stages > 1 else 1, weights))


def full_width(code):
    """Return the tables as stages that add up, whatever the kind."""
    count = code.structure.stages
    stages, start = [], 0
    for number, table in enumerate(code.tables, 1):
        stages.append(np.pad(table, [(0, 0), (start, code.d - start - table.shape[1])]))
        start += 0 if number % count else table.shape[1]
    return stages


def naive_encode(x, code):
    weights = 1 if code.column_weights is None else code.column_weights
    count, beam = code.structure.stages, code.structure.beam
    if 1 < count < len(code.tables):
        found, start = [], 0
        for first in range(0, len(code.tables), count):
            span = slice(start, start := start + code.tables[first].shape[1])
            own = Structure(
                (), count, beam, (np.ones(code.d) * weights)[span], icm=code.structure.icm
            )
            part = compose(code.tables[first : first + count], own)
            found.append(naive_encode(np.asarray(x)[:, span], part))
        return np.hstack(found)
    stages, found = full_width(code), []
    for row in np.asarray(x, float):
        path = naive_beam(row, stages, beam, weights)
        if beam > 1 and code.structure.icm:
            path = naive_modes(row, stages, [path, naive_beam(row, stages, 1, weights)], weights)
        found.append(path)
    return np.array(found)[:, 0] if len(stages) == 1 else np.array(found)


def naive_beam(row, stages, beam, weights):
    paths = [((), row)]
    for stage in stages:
        paths = [((*p, j), rest - word) for p, rest in paths for j, word in enumerate(stage)]
        paths = sorted(paths, key=lambda path: (path[1] ** 2 * weights).sum())[:beam]
    return paths[0][0]


def naive_modes(row, stages, starts, weights):
    def error(path):
        return (
            (row - sum(stage[i] for stage, i in zip(stages, path, strict=True))) ** 2 * weights
        ).sum()

    path = start = min(starts, key=error)
    for at in [*range(len(stages))] * 3:
        path = min(((*path[:at], i, *path[at + 1 :]) for i in range(len(stages[at]))), key=error)
    return min(start, path, key=error)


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
