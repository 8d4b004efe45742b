"""Train a residual code: each stage on what those before it leave, and then all jointly."""

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Floats, Indices
from vqdesign.codes.code import Code
from vqdesign.codes.codebook import Codebook
from vqdesign.codes.tables import compose
from vqdesign.codes.training.codebook import train_table
from vqdesign.codes.training.polish import moved_table
from vqdesign.constraints import Constraints
from vqdesign.data.columns import scale_columns
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.formats.artifacts import Artifacts
from vqdesign.formats.checkpoints import Checkpoint
from vqdesign.kernels.moments import centroids
from vqdesign.kernels.nearest import nearest
from vqdesign.search.lloyd import Lloyd, LloydState, Tables
from vqdesign.spec import Spec

_SWEEPS = 2
_MEDIAN_ROWS = 256
_FAR = 2.0**26  # times the usual squared distance, which costs half the digits


def train_stages(data: TrainingSet, spec: Spec, artifacts: Artifacts | None) -> Code:
    """Return the residual code of one part."""
    stages = [spec.stage(number) for number in range(spec.structure.stages)]
    tables = [*map(initial_table, stages)] if spec.init else _greedy(data, stages, artifacts)
    return refine(data, tuple(tables), spec) if spec.joint else compose(tables, spec.structure)


def _greedy(data: TrainingSet, stages: list[Spec], artifacts: Artifacts | None) -> list[Floats]:
    """Train each stage on the residuals of those before it."""
    weights, tables = stages[0].structure.column_weights, list[Floats]()
    residuals = data.rows.copy()
    with progress.task("design", len(stages), "stages") as task:
        for spec in stages:
            if tables:
                labels = nearest(residuals, tables[-1], column_weights=weights)[0]
                _subtract(residuals, tables[-1], labels)
            left = training_set(residuals, data.weights) if tables else data
            table = train_table(left, slice(None), spec, artifacts, pad=True)
            tables.append(table if tables else inlier_first(table, data.rows, weights))
            task.advance()
    return tables


def initial_table(spec: Spec) -> Floats:
    """Return the given table of one stage, made to obey the constraints."""
    assert spec.init and spec.start is not None
    return (
        spec.init[0]
        if spec.constraints.free
        else spec.constraints.join(spec.constraints.snap(spec.start))
    )


def inlier_first(table: Floats, rows: Floats, weights: Floats | None) -> Floats:
    """Return a first stage that does not start with a far outlier, such as a fill value.

    A beam search measures every row from that codeword, and would lose all their digits.
    """
    some = rows[:: len(rows) // _MEDIAN_ROWS + 1]
    middle = np.median(some, axis=0)
    spreads, gaps = (
        np.square(scale_columns(p - middle, weights)).sum(axis=1) for p in (some, table)
    )
    if not spreads.any() or gaps[0] <= _FAR * np.median(spreads[spreads > 0]):
        return table
    central = int(gaps.argmin())
    return np.vstack([table[central], np.delete(table, central, axis=0)])


def refine(data: TrainingSet, tables: Tables, spec: Spec) -> Code:
    """Alternate encoding with refitting the stages. The code gets no worse under its own search."""
    # The most refits, and the share of the distortion before it that one must gain.
    refits, share = spec.effort.pick(fast=(3, 3e-3), normal=(12, 5e-4), best=(80, 2e-5))
    constraints = [spec.stage(number).constraints for number in range(len(tables))]
    saved = Checkpoint("refine", LloydState, data.fingerprint, tables, spec)
    # The search is not exhaustive, so a round can lose what the next wins back: hence patience.
    with Lloyd[Tables]("refine", refits + 1, share / (1 - share), patience=2, saved=saved) as lloyd:
        tables = lloyd.resume(tables)
        while True:
            indices, errors = compose(tables, spec.structure).encoder()(data.rows)
            lloyd.record(tables, float((errors * data.weights).sum()))
            if not lloyd.running:
                return compose(lloyd.best, spec.structure)
            tables = _backfit(data, tables, indices, constraints)
            lloyd.checkpoint(tables)


def _backfit(
    data: TrainingSet, start: Tables, indices: Indices, constraints: list[Constraints]
) -> Tables:
    """Backfitting: keep the indices, and move each stage to the mean of what the others leave."""
    tables, labels, residuals = list(start), np.ascontiguousarray(indices.T), data.rows.copy()
    for table, chosen in zip(tables, labels, strict=True):
        _subtract(residuals, table, chosen)
    for stage in [*range(len(tables))] * _SWEEPS:
        table = tables[stage]
        moves = centroids(residuals, data.weights, labels[stage], len(table))[0]
        tables[stage] = moved_table(table, moves, constraints[stage])
        _subtract(residuals, tables[stage] - table, labels[stage])
    return tuple(tables)


def _subtract(rows: Floats, table: Floats, labels: Indices) -> None:
    Codebook(table).subtract(rows, labels[:, None])
