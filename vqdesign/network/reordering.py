"""Index assignment for a whole code: reorder each table, and measure it over the channel."""

import math
from dataclasses import dataclass

import numpy as np

from vqdesign.arrays import Floats, Indices, Ints
from vqdesign.codes.code import Code
from vqdesign.codes.tables import recompose, structure_of
from vqdesign.data.training import TrainingSet
from vqdesign.effort import Effort
from vqdesign.errors import InputError, option
from vqdesign.formats.table import piece_rows
from vqdesign.kernels.linalg import product
from vqdesign.kernels.moments import centroids
from vqdesign.kernels.pool import map_blocks
from vqdesign.network import scenarios
from vqdesign.network.channels import MOST_SYMBOLS, Channel
from vqdesign.network.groups import groups_of
from vqdesign.network.index_assignment import best_order


@dataclass(frozen=True, eq=False)
class Reordering:
    """orders[t][i] is the old index of the new index i in table t."""

    code: Code
    orders: list[Ints]
    before: float
    after: float
    noiseless: float


def reorder(code: Code, data: TrainingSet | None, channel: Channel, effort: Effort) -> Reordering:
    """Without `data`, all codewords count alike, and the error is that of the channel alone."""
    matrices = [_square(channel, k) for k in code.sizes]
    scale = np.sqrt(np.ones(code.d) if code.column_weights is None else code.column_weights)
    if data is not None:
        indices, errors = code.encoder()(data.rows)
        noiseless = float((errors * data.weights).sum()) / data.total_weight
        residuals = code.decode(indices)
        np.subtract(data.rows, residuals, out=residuals)
    orders, befores, afters = [], [], []
    for number, (span, matrix) in enumerate(zip(structure_of(code).spans, matrices, strict=True)):
        table, k = code.tables[number], len(matrix)
        cell_means = codewords = (table - table[0]) * scale[span]
        shares = np.full(k, 1 / k)
        if data is not None:
            own = np.ascontiguousarray(residuals[:, span])
            shifts, counts = centroids(own, data.weights, indices[:, number].copy(), k)
            cell_means, shares = codewords + shifts * scale[span], counts / data.total_weight
        costs = product(-2 * cell_means, codewords.T, np.square(codewords).sum(axis=1))
        costs = shares[:, None] * (costs - costs.diagonal()[:, None])
        orders.append(best_order(costs, matrix, codewords, effort))
        befores.append(float((costs * matrix).sum()))
        afters.append(float((costs[np.ix_(orders[-1], orders[-1])] * matrix).sum()))
    new = recompose(code, [t[o] for t, o in zip(code.tables, orders, strict=True)])
    if data is None:
        return Reordering(new, orders, sum(befores), sum(afters), 0.0)
    before = _expected(code, data, indices, channel, scale)
    after = _expected(new, data, new.encoder()(data.rows)[0], channel, scale)
    if after > before:  # the stages' errors interact a little, and ties may fall otherwise
        return Reordering(code, [np.arange(k) for k in code.sizes], before, before, noiseless)
    return Reordering(new, orders, before, after, noiseless)


def _square(channel: Channel, k: int) -> Floats:
    matrix = channel.for_size(k)
    if matrix is not None and matrix.shape[1] != k:
        raise InputError(
            f"a table has {k} codewords, but its index can arrive as {matrix.shape[1]} values; "
            f"reordering needs a square {option('matrix')}, or a power of two with {option('ber')}"
        )
    if matrix is None and k > MOST_SYMBOLS:
        raise InputError(f"a table has {k:,} codewords, and the limit is {MOST_SYMBOLS:,}")
    return np.eye(k) if matrix is None else matrix


def _expected(
    code: Code, data: TrainingSet, indices: Indices, channel: Channel, scale: Floats
) -> float:
    """The tables' errors are independent: take the error of the mean output, plus each variance."""
    means, spreads = [], []
    for table, span, sent in zip(code.tables, structure_of(code).spans, indices.T, strict=True):
        (group,) = groups_of(channel.carrying(scenarios.single("channel", *table.shape)))
        means.append(group.transitions.effective_centroids(table[:, None]).centres[:, 0])
        offsets = group.transitions.effective_centroids(
            ((table - table[0]) * scale[span])[:, None]
        ).offsets
        spreads.append((offsets[:, 0] * np.bincount(sent, data.weights, len(table))).sum())
    outputs = recompose(code, means)

    def add_up(low: int, high: int) -> float:
        residuals = (data.rows[low:high] - outputs.decode(indices[low:high])) * scale
        return float((np.square(residuals) * data.weights[low:high, None]).sum())

    errors = map_blocks(add_up, len(indices), piece_rows(8 * code.d))
    return math.fsum([*spreads, *errors]) / data.total_weight
