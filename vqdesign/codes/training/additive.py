"""Refine a residual code's stages together: encode, then fit each to what the others leave."""

from dataclasses import replace

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Floats, Indices
from vqdesign.codes.code import TableCode
from vqdesign.codes.encoders import subtract
from vqdesign.data.training import TrainingSet
from vqdesign.formats.checkpoints import Checkpoint
from vqdesign.kernels.moments import centroids
from vqdesign.kernels.nearest import nearest
from vqdesign.search.constraints import Rules

# The most rounds, and the share of the distortion that one must gain.
_ROUNDS = {"fast": (3, 3e-3), "normal": (12, 5e-4), "best": (80, 2e-5)}
_SWEEPS = 2
_PATIENCE = 2


def refine(data: TrainingSet, code: TableCode, rules: list[Rules], effort: str) -> TableCode:
    """Return a code that is no worse under its own search."""
    rounds, tolerance = _ROUNDS[effort]
    saved = Checkpoint("refine", data.fingerprint, code, rules, effort)
    first, tables, kept, least, failures = saved.resume((0, code.tables, code.tables, np.inf, 0))
    code, best = replace(code, tables=tables), replace(code, tables=kept)
    with progress.task("refine", None, "rounds") as task:
        for turn in range(first, rounds + 1):
            indices, errors = code.encoder()(data.rows)
            error = float((errors * data.weights).sum())
            # The search is not exhaustive, so a round can lose what the next wins back.
            failures = 0 if error < least * (1 - tolerance) else failures + 1
            if error < least:
                best, least = code, error
            if turn == rounds or failures == _PATIENCE or not error:
                break
            code = replace(code, tables=_fit(data, code.tables, indices, rules))
            task.advance()
            saved.offer((turn + 1, code.tables, best.tables, least, failures))
    return best


def _fit(
    data: TrainingSet, start: tuple[Floats, ...], indices: Indices, rules: list[Rules]
) -> tuple[Floats, ...]:
    tables, labels, rest = list(start), np.ascontiguousarray(indices.T), data.rows.copy()
    for table, chosen in zip(tables, labels, strict=True):
        subtract(rest, table, chosen)
    for stage in [*range(len(tables))] * _SWEEPS:
        table, own = tables[stage], rules[stage]
        moved = moved_table(table, centroids(rest, data.weights, labels[stage], len(table))[0], own)
        subtract(rest, moved - table, labels[stage])
        tables[stage] = moved
    return tuple(tables)


def moved_table(table: Floats, moves: Floats, rules: Rules) -> Floats:
    """Return the codewords after these moves, as far as the rules allow them."""
    moved = rules.snap(table + moves)
    if rules.fixed is not None:
        pinned = nearest(rules.fixed, table)[0]
        moved[pinned] = table[pinned]
    return moved
