"""A table for each group of rows, with no scales."""

from itertools import pairwise

import numpy as np

from vqdesign.arrays import Floats, Numbers
from vqdesign.codes.training.batch import train_tables
from vqdesign.kernels.pool import map_blocks
from vqdesign.tensors.coded import Coded, Layout, packed
from vqdesign.tensors.values import RUN, Values, assign

MOST_AT_ONCE = 1 << 20  # values. This bounds the memory; a larger group is sampled.
_HARMLESS = 0.01  # the share of a table's error that rounding it to float16 may add


def fit_groups(values: Values, layout: Layout) -> Coded:
    dim, (count, k, _) = layout.dim, layout.tables_shape
    tables = np.zeros(layout.tables_shape, values.flat.dtype)  # as they will be decoded
    indices, fits_half = np.empty(layout.vectors, np.min_scalar_type(k - 1)), True
    # A vector belongs to the group in which it starts, so groups may differ in length.
    firsts = np.minimum(-(-np.arange(count + 1) * layout.group_values // dim), layout.vectors)
    lengths = np.diff(firsts)
    for first, last in pairwise([0, *np.flatnonzero(np.diff(lengths)) + 1, count]):
        if not (length := int(lengths[first])):
            continue
        step = max(MOST_AT_ONCE // (max(length, k) * dim), 1)
        for start in range(first, last, step):
            stop = min(start + step, last)
            own = slice(int(firsts[start]), int(firsts[stop]))
            part = values.part(own.start * dim, own.stop * dim)
            found, distortions = _design(part, stop - start, layout, indices[own])
            tables[start:stop] = found * values.unit
            fits_half &= _fits_half(tables[start:stop], distortions, values.unit)
    return Coded(packed(indices, layout), tables.astype(np.float16) if fits_half else tables)


def _design(values: Values, count: int, layout: Layout, indices: Numbers) -> tuple[Floats, Floats]:
    """Return the tables and distortions of `count` groups of one length, and fill `indices`."""
    dim, sampled = layout.dim, count == 1 and len(values) > MOST_AT_ONCE
    if sampled and (table := values.few_distinct(dim, layout.k)) is not None:
        _assign_all(Values(values.flat, values.unit), table, indices)
        return table[None], np.zeros(1)
    vectors, weights = values.sample(dim, MOST_AT_ONCE // dim if sampled else len(indices))
    means = weights.mean(axis=1).reshape(count, -1) if sampled or values.weigh else None
    found = train_tables(vectors.reshape(count, -1, dim), layout.k, means)
    indices[:] = 0 if sampled else found.indices.ravel()
    if sampled or (dim > 1 and values.weigh):  # the design had one weight for each whole vector
        length = len(indices) // count
        for group in np.flatnonzero((found.distortions > 0) | sampled).tolist():
            start, stop = group * length, (group + 1) * length
            part = values.part(start * dim, stop * dim)
            _assign_all(part, found.codebooks[group], indices[start:stop])
    return found.codebooks, found.distortions


def _assign_all(values: Values, table: Floats, indices: Numbers) -> None:
    dim = table.shape[1]

    def work(start: int, stop: int) -> None:
        vectors, weights = values.rows(start * dim, stop * dim, dim)
        indices[start:stop] = assign(vectors, table, weights if values.weigh else None)

    map_blocks(work, len(indices), max(RUN // dim, 1))


def _fits_half(tables: Numbers, distortions: Floats, unit: float) -> bool:
    exact = tables.astype(np.float64)
    with np.errstate(over="ignore"):
        shifts = np.square((exact.astype(np.float16) - exact) / unit).sum(axis=2).mean(axis=1)
    return bool((shifts <= _HARMLESS * distortions).all())
