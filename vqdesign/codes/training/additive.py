"""Train a residual code: each stage on what those before it leave, and then all jointly.

With a beam, the stages are trained as one additive code (Babenko and Lempitsky, 2014): first by
annealed steps on mini-batches, which leave the greedy stages' poor local optimum, and then by
least squares on all the rows.
"""

from dataclasses import replace
from itertools import islice

import numpy as np

from vqdesign import progress
from vqdesign.arrays import Floats
from vqdesign.codes.code import Code
from vqdesign.codes.codebook import Codebook
from vqdesign.codes.tables import compose
from vqdesign.codes.training.codebook import train_table
from vqdesign.codes.training.minibatch import MiniBatch, backfit, batches
from vqdesign.data.columns import scale_columns
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.effort import Effort
from vqdesign.formats.artifacts import Artifacts
from vqdesign.formats.checkpoints import Checkpoint
from vqdesign.kernels.nearest import nearest
from vqdesign.search.lloyd import Lloyd, LloydState, Tables
from vqdesign.spec import Spec

_ROWS_PER_CODEWORD = 16  # in a mini-batch
_DAMPING = 0.25
_MANY_ROWS = 1 << 14  # fewer are cheap to refit
_MEDIAN_ROWS = 256
_FAR = 2.0**26  # times the usual squared distance, which costs half the digits


def train_stages(data: TrainingSet, spec: Spec, artifacts: Artifacts | None) -> Code:
    """Return the residual code of one part."""
    stages = [spec.stage(number) for number in range(spec.structure.stages)]
    tables = [*map(initial_table, stages)] if spec.init else _greedy(data, stages, artifacts)
    if spec.structure.beam > 1:
        return _train_additive(data, tuple(tables), spec)
    return compose(refine(data, tuple(tables), spec)[0] if spec.joint else tables, spec.structure)


def _train_additive(data: TrainingSet, start: Tables, spec: Spec) -> Code:
    """Return a code that is no worse than a given start, or than the greedy code."""
    shape = spec.structure
    if spec.init:
        to_beat = data.measure(compose(start, shape)).distortion
    else:
        to_beat = data.measure(compose(start, replace(shape, beam=1))).distortion
        spec = replace(spec, structure=replace(shape, beam=_training_beam(spec)))
    # Annealing leaves little for the refits to gain, and least where it has had many batches.
    brief = 1 if len(data.rows) >= max(4 * _batch_size(spec), _MANY_ROWS) else 3
    refits = None if spec.effort is Effort.BEST else brief
    tables, distortion = refine(data, anneal(data, start, spec), spec, refits)
    if distortion >= to_beat:  # the noise has led it astray
        tables = refine(data, start, spec)[0]
    return compose(tables, shape)


def _training_beam(spec: Spec) -> int:
    """A wider one would slow the training more than it improves the tables."""
    return min(spec.structure.beam, spec.effort.pick(fast=4, normal=8, best=32))


def _batch_size(spec: Spec) -> int:
    return _ROWS_PER_CODEWORD * max(spec.k, 8)


def anneal(data: TrainingSet, tables: Tables, spec: Spec) -> Tables:
    """Refit the stages to one mini-batch after another, with steps that shrink to nothing.

    The batches' sampling noise does the work of the temperature in simulated annealing. This is
    close to competitive quantization (Ozan, Kiranyaz and Gabbouj, 2016).
    """
    size = min(_batch_size(spec), len(data.rows))
    passes, most = spec.effort.pick(fast=(3, 40), normal=(10, 100), best=(80, 1500))
    steps = min(passes * len(data.rows) // size, most)
    shape = replace(spec.structure, beam=_training_beam(spec), icm=False)
    constraints = [spec.stage(number).constraints for number in range(len(tables))]
    with progress.task("anneal", steps, "steps") as task:
        for done, batch in enumerate(islice(batches(data, size), steps)):
            indices = compose(tables, shape).encoder()(batch.rows)[0]
            tables = backfit(tables, batch, indices, constraints, 1 - done / steps, _DAMPING)
            task.advance()
    return tables


def _greedy(data: TrainingSet, stages: list[Spec], artifacts: Artifacts | None) -> list[Floats]:
    """Train each stage on the residuals of those before it."""
    weights, tables = stages[0].structure.column_weights, list[Floats]()
    residuals = data.rows.copy()
    with progress.task("design", len(stages), "stages") as task:
        for spec in stages:
            if tables:
                labels = nearest(residuals, tables[-1], column_weights=weights)[0]
                Codebook(tables[-1]).subtract(residuals, labels[:, None])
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


def refine(
    data: TrainingSet, tables: Tables, spec: Spec, most: int | None = None
) -> tuple[Tables, float]:
    """Alternate encoding with refitting. Return the best tables seen, and their distortion."""
    # The most refits, and the share of the distortion before it that one must gain.
    refits, share = spec.effort.pick(fast=(3, 3e-3), normal=(12, 5e-4), best=(80, 2e-5))
    refits, share = (most, 3e-3) if most else (refits, share)
    constraints = [spec.stage(number).constraints for number in range(len(tables))]
    saved = Checkpoint("refine", LloydState, data.fingerprint, tables, spec, refits)
    # The search is not exhaustive, so a round can lose what the next wins back: hence patience.
    with Lloyd[Tables]("refine", refits + 1, share / (1 - share), patience=2, saved=saved) as lloyd:
        tables = lloyd.resume(tables)
        while True:
            indices, errors = compose(tables, spec.structure).encoder()(data.rows)
            lloyd.record(tables, float((errors * data.weights).sum()))
            if not lloyd.running:
                return lloyd.best, lloyd.least / data.total_weight
            tables = backfit(
                tables, MiniBatch(data.rows, data.weights), indices, constraints, sweeps=2
            )
            lloyd.checkpoint(tables)
