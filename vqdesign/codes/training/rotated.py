"""Train a rotation for a product code: optimised product quantization (OPQ; Ge et al., 2013).

Each round encodes a mini-batch, moves the tables towards their centroids, and takes the rotation
that brings the rows nearest to what they decoded to (orthogonal Procrustes). That finds only a
local optimum, so it starts twice: from the given axes, and from balanced principal axes.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from vqdesign import progress
from vqdesign.arrays import LARGEST, Floats
from vqdesign.codes.code import Code
from vqdesign.codes.rotation import Rotated, Rotation
from vqdesign.codes.scaling import Scaling
from vqdesign.codes.tables import compose, transformed
from vqdesign.codes.training.minibatch import MiniBatch, backfit, batches
from vqdesign.codes.transformed import Transformed
from vqdesign.constraints import FREE
from vqdesign.data.columns import scale_columns, spans_of, weights_in
from vqdesign.data.dataset import Dataset
from vqdesign.data.holdout import split
from vqdesign.data.training import TrainingSet, training_set
from vqdesign.effort import Effort
from vqdesign.kernels.eigen import symmetric_eigen
from vqdesign.kernels.elementary import binary_logarithms
from vqdesign.kernels.linalg import product, scatter
from vqdesign.kernels.procrustes import nearest_orthogonal
from vqdesign.search.lloyd import Tables
from vqdesign.spec import Spec, Structure

Train = Callable[[Dataset, Spec], Code]

_WORTHWHILE = 0.999  # of the unrotated distortion; a smaller gain does not repay d² steps a vector
_CLEAR_WIN = 0.9
_ROWS_PER_AXIS = 32  # with fewer, a rotation's d² values can fit the noise
_MOST_HELD_OUT = 500
_LONG_JOB = 1 << 32  # rows × columns × codewords


def train_rotated(data: Dataset, spec: Spec, train: Train) -> Code:
    """Return the rotated code or, if that is no better, the unrotated one. `train` trains both."""
    spec, shape = replace(spec, rotate=False), spec.structure
    if shape.parts == 1:  # turning the rows and the codewords together changes nothing
        return train(data, spec)
    rows = data.coreset(spec.k * shape.stages, spec.effort)
    # A long job first searches the rotated rows at less effort, and stops if that clearly wins.
    is_long = rows.rows.size * spec.k * shape.stages > _LONG_JOB and spec.effort is Effort.NORMAL
    unrotated = train(data, spec)
    if not (to_beat := data.measure(unrotated).distortion) or _could_overflow(rows, shape):
        return unrotated
    if len(rows.rows) >= _ROWS_PER_AXIS * rows.d:
        rotation, tables = _learn(rows, spec, unrotated, train)
    elif learned := _learn_from_few(rows, spec, train):
        rotation, tables = learned
    else:
        return unrotated
    view = _Turning(shape.column_weights, rotation)
    turned = (data if data.has_rows else rows).mapped(view)
    del rows

    def finish(effort: Effort) -> tuple[Code, float]:
        # Greedy stages are not improved from a start, and the paper's method takes none.
        init = tables if shape.stages == 1 and spec.method == "adaptive" else None
        plain = replace(shape, column_weights=None)
        inner = train(turned, replace(spec, effort=effort, structure=plain, init=init))
        code: Code = Rotated(rotation, inner)
        if shape.column_weights is not None:
            code = Transformed(Scaling(np.sqrt(shape.column_weights)), code)
        code = transformed(code, shape.column_weights, False)
        return code, data.measure(code).distortion

    code, distortion = finish(Effort.FAST if is_long else spec.effort)
    if is_long and distortion > _CLEAR_WIN * to_beat:
        code, distortion = finish(spec.effort)
    return code if distortion < _WORTHWHILE * to_beat else unrotated


def _could_overflow(data: TrainingSet, shape: Structure) -> bool:
    """Whether a rotation could gather a row's length into one value that is out of range."""
    extent = np.maximum(data.rows.max(axis=0), -data.rows.min(axis=0))[None]
    return bool(scale_columns(extent, shape.column_weights).sum() > LARGEST)


@dataclass(frozen=True)
class _Turning:
    column_weights: Floats | None
    rotation: Rotation

    def __call__(self, rows: Floats) -> Floats:
        return self.rotation.apply(scale_columns(rows, self.column_weights))


class _State(NamedTuple):
    """A rotation, and the tables for the rows that it turns about their mean."""

    matrix: Floats
    tables: Tables


def _learn_from_few(data: TrainingSet, spec: Spec, train: Train) -> tuple[Rotation, Tables] | None:
    """As `_learn`, on most of the rows. Returns None if the rotation loses on the others."""
    _, training, held_out = split(data, len(data.rows), _MOST_HELD_OUT)
    if not len(held_out.rows) or len(training.rows) <= spec.k:
        return None
    fitted, unseen = (training_set(own.rows, own.weights) for own in (training, held_out))
    shape = spec.structure
    unrotated = train(fitted, Spec(spec.k, None, Effort.FAST, structure=shape))
    rotation, tables = _learn(fitted, spec, unrotated, train)
    turned = unseen.mapped(_Turning(shape.column_weights, rotation))
    distortion = turned.measure(compose(tables, replace(shape, column_weights=None))).distortion
    return (rotation, tables) if distortion < unseen.measure(unrotated).distortion else None


def _learn(data: TrainingSet, spec: Spec, given: Code, train: Train) -> tuple[Rotation, Tables]:
    """Return a rotation and tables to start from. `given` is the code for the unrotated rows."""
    weights = spec.structure.column_weights
    data = data.project(slice(None), weights)
    d, mean = data.d, data.moments[0]
    shape = Structure(spec.structure.widths, spec.structure.stages)
    size = max(4096, 16 * spec.k, 8 * d)
    stream = (MiniBatch(rows - mean, shares) for rows, shares in batches(data, size))
    work, most = spec.effort.pick(fast=(1e10, 16), normal=(2e10, 40), best=(1e12, 400))
    each = min(size, len(data.rows)) * d * (2 * d + spec.k * shape.stages) + 10 * d**3
    rounds = min(max(int(work / each), most // 4), most)

    tables = [
        scale_columns(t, weights_in(weights, s))
        for t, s in zip(given.tables, shape.spans, strict=True)
    ]
    states = [_State(np.eye(d), _shifted(tuple(tables), -mean, shape))]
    first = next(stream)
    axes = _balanced_axes(scatter(*first), shape.widths)
    turned = training_set(Rotation(axes).apply(first.rows), first.weights * size)
    states.append(
        _State(axes, train(turned, Spec(spec.k, None, Effort.DRAFT, structure=shape)).tables)
    )

    with progress.task("rotate", rounds, "rounds") as task:
        for done, batch in enumerate(islice(stream, rounds)):
            stride = min(2 * (1 - done / rounds), 1.0)  # shorter steps average the last batches
            steps = sorted(
                (_round(own, batch, shape, stride) for own in states), key=lambda s: s[0]
            )
            # The start that is behind may trail by less with each round, and by nothing at halfway.
            allowed = steps[0][0] * (1 + 0.1 * (1 - 2 * done / rounds))
            states = [steps[0][1], *(own for error, own in steps[1:] if error < allowed)]
            task.advance()
    rotation = Rotation(states[0].matrix)
    return rotation, _shifted(states[0].tables, rotation.apply(mean[None])[0], shape)


def _round(
    state: _State, batch: MiniBatch, shape: Structure, stride: float
) -> tuple[float, _State]:
    """Return the distortion of a batch, and the state after one step on it."""
    rows, code = Rotation(state.matrix).apply(batch.rows), compose(state.tables, shape)
    indices, errors = code.weighted_encoder(None, exact_errors=False)(rows)
    tables: Tables = ()
    for part, span in enumerate(spans_of(shape.widths)):
        own, columns = (
            slice(part * shape.stages, (part + 1) * shape.stages),
            MiniBatch(rows[:, span], batch.weights),
        )
        tables += backfit(
            state.tables[own], columns, indices[:, own], [FREE] * shape.stages, stride, 0.25
        )
    targets = rows + stride * (code.decode(indices) - rows)
    cross = product((targets * batch.weights[:, None]).T, batch.rows)
    # A slight pull keeps the axes in place along which this batch does not vary.
    matrix = nearest_orthogonal(cross + 1e-7 * np.abs(cross).max() * state.matrix)
    return float((errors * batch.weights).sum()), _State(matrix, tables)


def _shifted(tables: Tables, offset: Floats, shape: Structure) -> Tables:
    """Return the tables of the code whose every output is moved by `offset`."""
    return tuple(
        table if number % shape.stages else table + offset[span]
        for number, (table, span) in enumerate(zip(tables, shape.spans, strict=True))
    )


def _balanced_axes(covariance: Floats, widths: tuple[int, ...]) -> Floats:
    """Deal out the principal axes, so that the parts' products of variances are about equal.

    That is eigenvalue allocation. Greatest first, each axis goes to the part that has the fewest so
    far, and among those the least product.
    """
    variances, axes = symmetric_eigen(covariance)
    logs = binary_logarithms(np.maximum(variances / max(variances[0], 1e-300), 1e-15))
    dealt, sums = [list[int]() for _ in widths], [0.0] * len(widths)
    for axis, log in enumerate(logs):
        with_room = (part for part, width in enumerate(widths) if len(dealt[part]) < width)
        part = min(with_room, key=lambda part: (len(dealt[part]), sums[part]))
        dealt[part].append(axis)
        sums[part] += log
    return axes[np.concatenate(dealt)]
